"""Linear operators, and iterative solvers that wait for the device only every few steps."""

from functools import partial

from clcore.scipy._missing import missing
from clcore.scipy.sparse.linalg._gmres import gmres
from clcore.scipy.sparse.linalg._lsqr import lsqr
from clcore.scipy.sparse.linalg._operators import LinearOperator, aslinearoperator
from clcore.scipy.sparse.linalg._recurrences import bicgstab, cg

__all__ = ["LinearOperator", "aslinearoperator", "bicgstab", "cg", "gmres", "lsqr"]
__getattr__ = partial(missing, __name__)
