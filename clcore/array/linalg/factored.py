"""The functions that use LU and Cholesky factorisations."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

import clcore.array as xp
from clcore.array._support.dtype_rules import real_dtype, wide_dtype
from clcore.array._support.operands import as_arrays, as_dtype
from clcore.array._support.results import filled
from clcore.array.core.exchange import download
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, record, run_results
from clcore.array.linalg.checks import matrices
from clcore.array.linalg.host import factors_on_host, lapack
from clcore.schedule.kernels.factorization import FAILED

_MANY_STATUSES = 4096  # With more, a launch to combine them costs less than their copy to the host.


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _check(status: Array, message: str) -> None:
    """Wait for a factorisation, and raise if it failed for any matrix."""
    if status.size > _MANY_STATUSES and download(status.max()) < FAILED:
        return
    failed = np.flatnonzero(download(status) & FAILED)
    if failed.size:
        index = tuple(map(int, np.unravel_index(failed[0], status.shape)))
        raise LinAlgError(f"{message}, at index {index} of the stack" if index else message)


def _by_lapack(name: str, *arrays: Array, **options: Any) -> list[Array] | None:
    """The results, if the host should compute them. The kernels tell which matrix of a stack has failed."""
    if not (factors_on_host(name, arrays[0]) and all(x.size for x in arrays)):
        return None
    try:
        return lapack(name, *arrays, **options)
    except LinAlgError:
        if all(x.ndim <= 2 for x in arrays):
            raise
        return None


def _eliminated(a: Array, b: Array) -> list[Array]:
    """The solutions and the statuses, for arrays that are not empty."""
    dtype, batch = wide_dtype(a, b), np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    inputs = as_dtype(a, dtype)[..., None, :], as_dtype(b, dtype)[..., None]
    domain = (*batch, *b.shape[-2:], a.shape[-1])
    return run_results(a._engine, "solve", domain, inputs, {0: (dtype, 1), 1: ("int32", 3)})


def _identity_like(a: Array) -> Array:
    return xp.eye(a.shape[-1], dtype=wide_dtype(a), device=a.device)


def _solve(a: Array, b: Array) -> Array:
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    if 0 in shape[:-1]:
        return allocate(a._engine, shape, wide_dtype(a, b))
    if shape[-1]:
        solution, status = _eliminated(a, b)
    else:  # With no columns there is still a matrix that may be singular.
        solution, domain = allocate(a._engine, shape, wide_dtype(a, b)), (*shape[:-1], a.shape[-1])
        (status,) = run_results(
            a._engine, "determinant", domain, [as_dtype(a, solution.dtype)], {3: ("int32", 2)}
        )
    _check(status, "Singular matrix")
    return solution


def solve(a: Any, b: Any) -> Array:
    """The x with a @ x == b, for one vector b or a stack of matrices. A singular a is a LinAlgError."""
    a, b = as_arrays(a, b)
    a = matrices(a, "solve", square=True)
    if b.ndim == 0 or b.shape[max(b.ndim - 2, 0)] != a.shape[-1]:
        raise ValueError(f"solve() needs as many rows in b as in a; got shapes {a.shape} and {b.shape}")
    if found := _by_lapack("solve", a, b):
        return found[0]
    return _solve(a, b[:, None])[..., 0] if b.ndim == 1 else _solve(a, b)


def inv(a: Any) -> Array:
    """The inverse of each matrix. Raises LinAlgError if one is singular."""
    a = matrices(a, "inv", square=True)
    found = _by_lapack("inv", a)
    return found[0] if found else _solve(a, _identity_like(a))


def unchecked_inverse(a: Array) -> tuple[Array, Array]:
    """Return the inverses of non-empty square matrices, and a mask of the singular ones, without waiting."""
    inverse, status = _eliminated(a, _identity_like(a))
    return inverse, status & FAILED != 0


def cholesky(a: Any, /, *, upper: bool = False) -> Array:
    """The lower triangle L with L @ L^H == a, or L^H. Only that triangle of `a` is read."""
    array = matrices(a, "cholesky", square=True)
    if array.size == 0:
        return allocate(array._engine, array.shape, wide_dtype(array))
    if found := _by_lapack("cholesky", array, upper=upper):
        return found[0]
    # The transpose of a Hermitian matrix is its conjugate, whose factor is the transpose of L^H.
    dtype = wide_dtype(array)
    operand = as_dtype(array.mT if upper else array, dtype)[..., None, :]
    domain = (*array.shape, array.shape[-1])
    lower, status = run_results(
        array._engine, "cholesky", domain, [operand], {0: (dtype, 1), 1: ("int32", 3)}
    )
    _check(status, "Matrix is not positive definite")
    return xp.ascontiguousarray(lower.mT) if upper else lower


def det(a: Any) -> Array:
    """The determinant of each matrix."""
    a = matrices(a, "det", square=True)
    dtype = wide_dtype(a)
    if a.size == 0:
        return filled(a._engine, a.shape[:-2], 1, dtype)
    if found := _by_lapack("det", a):
        return found[0]
    return record(a._engine, "determinant", dtype, a.shape, [as_dtype(a, dtype)], 2, 0)


def slogdet(a: Any) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its magnitude, which do not overflow."""
    a = matrices(a, "slogdet", square=True)
    engine, batch, dtype = a._engine, a.shape[:-2], wide_dtype(a)
    if a.size == 0:
        return SlogdetResult(filled(engine, batch, 1, dtype), filled(engine, batch, 0, real_dtype(dtype)))
    if found := _by_lapack("slogdet", a):
        return SlogdetResult(*found)
    results = {1: (dtype, 2), 2: (real_dtype(dtype), 2)}
    return SlogdetResult(*run_results(engine, "determinant", a.shape, [as_dtype(a, dtype)], results))
