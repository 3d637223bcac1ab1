"""The functions that find a rank from the singular values."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import NDArray

import clcore.array as xp
from clcore.array._support.dtype_rules import real_dtype, wide_dtype
from clcore.array._support.operands import as_array, as_arrays, as_dtype
from clcore.array.core.exchange import download, upload
from clcore.array.core.ndarray import Array
from clcore.array.linalg.checks import matrices
from clcore.array.linalg.decompositions import adjoint, qr, svd
from clcore.array.linalg.host import decomposes_on_host, lapack
from clcore.array.linalg.triangular import solve_triangular
from clcore.array.statistics import squared_magnitude

_REFINEMENTS = 2
_FEW_COLUMNS = 32  # So many right-hand sides add little to a QR decomposition of any width.

# A solution, a matrix whose columns are as long as its residuals, the rank and the singular values.
_Fit: TypeAlias = tuple[Array, Array, int, Array]


def _checked(values: Array) -> NDArray[Any]:
    """Wait for singular values. NaNs would pass for a low rank, so they are an error."""
    host = download(values)
    if np.isnan(host).any():
        raise LinAlgError("SVD did not converge")
    return host


def _cutoff(a: Array, rcond: float | None) -> float:
    """NumPy's rule for lstsq, which works in double precision.

    In single precision its default would drop much of a long system's rank, so there it grows more slowly.
    """
    eps, length = float(np.finfo(a.dtype).eps), max(a.shape)
    if rcond is None:
        return eps * (length if a._engine.float64 else 2 * math.sqrt(length))
    return rcond if 0 < rcond < 1 else eps / 2


def _divided(x: Array, values: Array) -> Array:
    """x / values, for real values. A complex division takes a reciprocal, which overflows for a subnormal."""
    return x.real / values + 1j * (x.imag / values) if x.dtype.kind == "c" else x / values


def _by_qr(a: Array, b: Array, cutoff: float) -> _Fit | None:
    """The fit of a tall system, if it has full rank. The R of [a, b] holds that of a, and Q^H b."""
    n, is_finite = a.shape[1], xp.isfinite(b).all(0)
    r = qr(xp.concatenate([a, xp.where(is_finite, b, 0)], 1), "r")  # A NaN would spread to other columns.
    values = svd(r[:n, :n], compute_uv=False)
    host = _checked(values)
    if host[-1] > cutoff * host[0]:
        scaled = _divided(r[:n], values[0])
        with suppress(LinAlgError):  # A tiny cutoff may have passed a singular R.
            solution = solve_triangular(scaled[:, :n], scaled[:, n:], check_finite=False)
            solution, left = (xp.where(is_finite, x, math.nan) for x in (solution, r[n:, n:]))
            return solution, left, n, values
    return None


def _by_svd(a: Array, b: Array, cutoff: float) -> _Fit:
    u, values, vh = svd(a, full_matrices=False)
    host = _checked(values)
    rank = int(np.count_nonzero(host > cutoff * host[0]))
    projected = adjoint(u[:, :rank]) @ b
    solution = adjoint(vh[:rank]) @ _divided(projected, values[:rank, None])
    # The SVD's errors are relative to the largest column. Refinement recovers the coefficients of small ones.
    for _ in range(_REFINEMENTS):
        left = adjoint(u[:, :rank]) @ (b - a @ solution)
        step = adjoint(vh[:rank]) @ _divided(left, values[:rank, None])
        solution = solution + xp.where(xp.isfinite(step).all(0), step, 0)
    return solution, b - u[:, :rank] @ projected, rank, values


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """The least-squares solution of least norm, the squared residuals, the rank and the singular values."""
    a, b = as_arrays(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(
            f"lstsq() needs a matrix a, and as many rows in b; got shapes {a.shape} and {b.shape}"
        )
    if decomposes_on_host(a):
        solution, residuals, count, values = lapack("lstsq", a, b, rcond=rcond)
        return solution, residuals, count, values
    (m, n), dtype = a.shape, wide_dtype(a, b)
    working = np.result_type(dtype, np.float64) if a._engine.float64 else dtype
    a, columns = as_dtype(a, working), as_dtype(b[:, None] if b.ndim == 1 else b, working)
    system = a, columns, _cutoff(a, rcond)
    fit = _by_qr(*system) if n < m and 0 < columns.shape[1] <= max(n, _FEW_COLUMNS) else None
    solution, left, rank, values = fit or _by_svd(*system)
    solution = as_dtype(solution, dtype)
    if rank == n < m:
        residuals = as_dtype(squared_magnitude(left).sum(0), real_dtype(dtype))
    else:
        residuals = xp.empty(0, dtype=real_dtype(dtype), device=a.device)
    count = upload(a._engine, np.array(rank, np.int32))
    return solution[:, 0] if b.ndim == 1 else solution, residuals, count, as_dtype(values, real_dtype(dtype))


def _default_tolerance(a: Array) -> float:
    return max(a.shape[-2:]) * float(np.finfo(wide_dtype(a)).eps)


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Array:
    """The pseudo-inverse, without singular values of up to rtol times the largest.

    `rcond` is NumPy's other name for rtol, which is by default max(M, N) times the dtype's epsilon.
    """
    if rcond is not None and rtol is not None:
        raise ValueError("give rtol or rcond, not both")
    a, rtol = matrices(a, "pinv"), rcond if rtol is None else rtol
    rtol = _default_tolerance(a) if rtol is None else rtol
    if decomposes_on_host(a):
        return lapack(
            "pinv", a, rcond=download(rtol) if isinstance(rtol, Array) else rtol, hermitian=hermitian
        )[0]
    u, values, vh = svd(a, full_matrices=False, hermitian=hermitian)
    is_kept = values > values[..., :1] * as_arrays(values, rtol)[1][..., None]
    return adjoint(vh) @ (xp.where(is_kept, 1 / values, 0)[..., None] * adjoint(u))


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Array:
    """How many singular values exceed tol, or rtol times the largest. The default is pinv()'s."""
    if tol is not None and rtol is not None:
        raise ValueError("give tol or rtol, not both")
    array = as_array(A)
    if array.ndim < 2:
        return xp.any(array != 0).astype("int64")
    if array.size == 0:
        return xp.zeros(array.shape[:-2], dtype="int64", device=array.device)
    values = svd(array, compute_uv=False, hermitian=hermitian)
    _checked(values)
    if tol is None:
        tol = values[..., 0] * (_default_tolerance(array) if rtol is None else rtol)
    return xp.count_nonzero(values > as_arrays(values, tol)[1][..., None], axis=-1)
