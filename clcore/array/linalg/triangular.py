"""Triangular solves, and the LU and Cholesky factors that feed them, with SciPy's names and conventions.

They take stacks of square matrices, and a vector or a stack of matrices for b. No operand is overwritten.
"""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

import clcore.array as xp
from clcore.array._support.dtype_rules import wide_dtype
from clcore.array._support.operands import as_arrays, as_dtype
from clcore.array.core.exchange import download, upload
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, record, run_results
from clcore.array.linalg.checks import matrices
from clcore.array.linalg.decompositions import adjoint
from clcore.array.linalg.factored import cholesky
from clcore.schedule.kernels.factorization import FAILED, Triangle

_TRANSPOSES = {0: 0, "N": 0, 1: 1, "T": 1, 2: 2, "C": 2}


def _operands(name: str, check_finite: bool, *given: Any) -> list[Array]:
    a, *others = as_arrays(*given)
    matrices(a, name, square=True)
    for b in others:
        if b.ndim == 0 or b.shape[max(b.ndim - 2, 0)] != a.shape[-1]:
            raise ValueError(f"{name}() needs as many rows in b as in a; got shapes {a.shape} and {b.shape}")
    if check_finite and not all(download(xp.isfinite(x).all()) for x in (a, *others)):
        raise ValueError("array must not contain infs or NaNs")
    return [a, *others]


def _transposed(a: Array, trans: int | str) -> tuple[Array, bool]:
    """The matrix that `trans` asks for, and whether its triangles have changed places."""
    if trans not in _TRANSPOSES:
        raise ValueError(f'trans must be 0, 1, 2, "N", "T" or "C"; got {trans!r}')
    way = _TRANSPOSES[trans]
    return adjoint(a) if way == 2 else a.mT if way else a, way > 0


def _substituted(a: Array, b: Array, is_lower: bool, is_unit: bool = False) -> Array:
    """The pending solution, for a matrix b."""
    dtype, shape = wide_dtype(a, b), (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    if 0 in shape:
        return allocate(a._engine, shape, dtype)
    inputs = as_dtype(a, dtype)[..., None, :], as_dtype(b, dtype)[..., None]
    triangle = Triangle(bool(is_lower), bool(is_unit))
    return record(a._engine, "triangular", dtype, (*shape, a.shape[-1]), inputs, 1, triangle)


def _columns(b: Array) -> Array:
    return b[:, None] if b.ndim == 1 else b


def _shaped_like(b: Array, solution: Array) -> Array:
    return solution[..., 0] if b.ndim == 1 else solution


def _first_zero(a: Array) -> int | None:
    """Wait for the diagonals, and give the place of the first zero in the first that has one."""
    zeros = np.argwhere(download(xp.diagonal(a, 0, -2, -1)) == 0)
    return int(zeros[0, -1]) if len(zeros) else None


def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """The x with a @ x == b, from one triangle of a. A zero on its diagonal is a LinAlgError."""
    a, b = _operands("solve_triangular", check_finite, a, b)
    a, is_turned = _transposed(a, trans)
    if not unit_diagonal and (zero := _first_zero(a)) is not None:
        raise LinAlgError(f"singular matrix: resolution failed at diagonal {zero}")
    return _shaped_like(b, _substituted(a, _columns(b), bool(lower) != is_turned, unit_diagonal))


def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, Array]:
    """L and U in one matrix, and the row that was swapped with each in turn. A singular matrix warns."""
    (a,) = _operands("lu_factor", check_finite, a)
    dtype = wide_dtype(a)
    if not a.size:
        return allocate(a._engine, a.shape, dtype), allocate(a._engine, a.shape[:-1], "int32")
    results: dict[int, tuple[Any, int]] = {0: (dtype, 0), 1: ("int64", 1), 2: ("int32", 2)}
    factors, pivots, status = run_results(a._engine, "lu", a.shape, [as_dtype(a, dtype)], results)
    if (download(status) & FAILED).any():
        message = f"Diagonal number {(_first_zero(factors) or 0) + 1} is exactly zero. Singular matrix."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return factors, pivots.astype("int32")


def _row_order(pivots: Array, *, undone: bool) -> Array:
    """The permutation that the swaps make, or its inverse. They are sequential, so the host makes them."""
    swaps = download(pivots)
    if swaps.dtype.kind not in "iu" or ((swaps < 0) | (swaps >= swaps.shape[-1])).any():
        raise ValueError(f"the pivots must be integers from 0 to {swaps.shape[-1] - 1}")
    orders = np.empty(swaps.shape, np.int64)
    for at in np.ndindex(swaps.shape[:-1]):
        order = list(range(swaps.shape[-1]))
        for row, other in enumerate(swaps[at].tolist()):
            order[row], order[other] = order[other], order[row]
        orders[at] = order
    return upload(pivots._engine, np.argsort(orders) if undone else orders)


def _reordered(x: Array, order: Array) -> Array:
    rank = max(x.ndim, order.ndim + 1)
    x, order = (each[(None,) * (rank - each.ndim)] for each in (x, order[..., None]))
    return xp.take_along_axis(x, order, axis=-2)


def lu_solve(
    lu_and_piv: tuple[Any, Any],
    b: Any,
    trans: int | str = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """The x with a @ x == b, from the results of lu_factor(a)."""
    factors, b = _operands("lu_solve", check_finite, lu_and_piv[0], b)
    pivots = as_arrays(factors, lu_and_piv[1])[1]
    if pivots.shape != factors.shape[:-1]:
        raise ValueError(
            f"lu_solve() needs a pivot for each row; got shapes {factors.shape} and {pivots.shape}"
        )
    factors, is_turned = _transposed(factors, trans)
    order = _row_order(pivots, undone=is_turned)
    x = _columns(b) if is_turned else _reordered(_columns(b), order)
    x = _substituted(factors, _substituted(factors, x, True, not is_turned), False, is_turned)
    return _shaped_like(b, _reordered(x, order) if is_turned else x)


def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """The Cholesky factor, from that triangle of a, and `lower`. The other triangle is zero."""
    (a,) = _operands("cho_factor", check_finite, a)
    return cholesky(a, upper=not lower), lower


def cho_solve(
    c_and_lower: tuple[Any, bool], b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    """The x with a @ x == b, from the results of cho_factor(a). Only one triangle of the factor is read."""
    factor, b = _operands("cho_solve", check_finite, c_and_lower[0], b)
    lower, upper = (factor, adjoint(factor)) if c_and_lower[1] else (adjoint(factor), factor)
    return _shaped_like(b, _substituted(upper, _substituted(lower, _columns(b), True), False))
