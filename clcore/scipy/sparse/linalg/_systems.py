"""What the solvers share: their arguments, and arithmetic on numbers that stay on the device."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import clcore.array as xp
from clcore.array import Array
from clcore.array._support.dtype_rules import default_float
from clcore.array._support.operands import as_array, engine_of
from clcore.scipy.sparse.linalg._operators import LinearOperator, aslinearoperator

STEPS_PER_WAIT = 10
_MODERATE = 2.0**16  # A b is scaled unless its norm is between this and its inverse.


def inner(a: Array, b: Array) -> Array:
    return ((a.conj() if a.dtype.kind == "c" else a) * b).sum()


def squared_norm(x: Array) -> Array:
    return (x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x).sum()


def norm(x: Array) -> Array:
    length: Array = xp.sqrt(squared_norm(x))
    return length


def ratio(a: Array, b: Array, is_wanted: Any = True) -> Array:
    """a / b, but 0 where b is 0 or the solver has finished, so that further steps change nothing."""
    return xp.where((b != 0) & is_wanted, a / b, 0)


def vectors(matrix: LinearOperator, b: Any, x0: Any, like: Any) -> tuple[Array, Array]:
    """The right-hand side and a copy of the first guess, in the solution's dtype."""
    engine = engine_of(b, x0, like, getattr(like, "data", None))
    b = xp.atleast_1d(as_array(b, engine))
    dtype = xp.result_type(matrix.dtype, b.dtype)
    dtype = xp.result_type(dtype, "float32") if dtype.kind in "fc" else default_float(engine)
    if not engine.float64:  # An operator may name a dtype that this device lacks.
        dtype = xp.dtype("complex64" if dtype.kind == "c" else "float32")
    x = xp.zeros(matrix.shape[1], dtype, device=b.device) if x0 is None else as_array(x0, engine)
    for name, vector, length in zip(("b", "x0"), (b, x), matrix.shape, strict=True):
        if vector.shape not in ((length,), (length, 1)):
            raise ValueError(f"the shapes of A, {matrix.shape}, and of {name}, {vector.shape}, do not match")
    return b.astype(dtype, copy=False).ravel(), x.astype(dtype).ravel()


class System(NamedTuple):
    """A square system. It is solved once the residual's norm is at most `tolerance`.

    The vectors and norms are the caller's divided by `unit`, which keeps their squares in range.
    """

    times: Callable[[Array], Array]
    precondition: Callable[[Array], Array]
    b: Array
    x: Array
    b_norm: float
    tolerance: float
    maxiter: int
    unit: float

    def solution(self, x: Array) -> Array:
        """A new array of x in the caller's units."""
        return x.copy() if self.unit == 1 else x * self.unit


def _unit(b: Array) -> float:
    """A power of two near the largest element. Dividing by it rounds nothing."""
    largest, limits = float(abs(b).max(initial=0)), xp.finfo(b.dtype)
    if not math.isfinite(largest):
        raise ValueError(f"b must be finite in {b.dtype}; it holds {largest}")
    most = -math.frexp(limits.tiny)[1]
    return 2.0 ** min(max(math.frexp(largest)[1], -most), most)


def square_system(A: Any, b: Any, x0: Any, M: Any, rtol: float, atol: float, maxiter: int | None) -> System:
    matrix, inverse = aslinearoperator(A), None if M is None else aslinearoperator(M)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"expected a square matrix; got shape {matrix.shape}")
    if inverse is not None and inverse.shape != matrix.shape:
        raise ValueError(f"the preconditioner has shape {inverse.shape}, but A has shape {matrix.shape}")
    if atol is None or not (atol >= 0 and rtol >= 0):
        raise ValueError(f"rtol and atol must be numbers that are not negative; got {rtol} and {atol}")
    if maxiter is not None and operator.index(maxiter) < 1:
        raise ValueError(f"maxiter must be at least 1; got {maxiter}")
    is_named = isinstance(x0, str) and x0 == "Mb"
    b, x = vectors(matrix, b, None if is_named else x0, A)

    def product_with(each: LinearOperator) -> Callable[[Array], Array]:
        return lambda v: each.matvec(v).astype(b.dtype, casting="same_kind", copy=False)

    precondition = (lambda v: v) if inverse is None else product_with(inverse)
    b_norm, unit = float(norm(b)), 1.0
    if not 1 / _MODERATE < b_norm < _MODERATE:
        unit = _unit(b)
        b, x = b * (1 / unit), x * (1 / unit)
        b_norm = float(norm(b))
    x = xp.zeros_like(b) if b_norm == 0 else precondition(b).copy() if is_named else x
    tolerance, maxiter = max(float(atol) / unit, float(rtol) * b_norm), maxiter or max(10 * b.size, 1)
    return System(product_with(matrix), precondition, b, x, b_norm, tolerance, maxiter, unit)
