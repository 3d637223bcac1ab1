"""Linear algebra on stacks of matrices. docs/linalg.md says what runs where."""

from numpy.linalg import LinAlgError

# Older pickles look for the classes of the results here.
from clcore.array.linalg.decompositions import (  # noqa: F401
    EighResult,
    EigResult,
    QRResult,
    SVDResult,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    qr,
    svd,
    svdvals,
)
from clcore.array.linalg.factored import cholesky, det, inv, slogdet, solve
from clcore.array.linalg.norms import matrix_norm, norm, vector_norm
from clcore.array.linalg.products import (
    cond,
    cross,
    diagonal,
    matrix_power,
    multi_dot,
    outer,
    tensorinv,
    tensorsolve,
    trace,
)
from clcore.array.linalg.ranks import lstsq, matrix_rank, pinv
from clcore.array.products import matmul, tensordot, vecdot
from clcore.array.views import matrix_transpose

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh",
    "inv", "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot",
    "norm", "outer", "pinv", "qr", "slogdet", "solve", "svd", "svdvals", "tensordot", "tensorinv",
    "tensorsolve", "trace", "vecdot", "vector_norm",
]  # fmt: skip
