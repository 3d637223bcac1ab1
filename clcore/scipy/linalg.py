"""Dense linear algebra with SciPy's arguments. No operand is overwritten, and no driver can be chosen."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

import clcore.array as xp
from clcore.array import Array
from clcore.array._support.dtype_rules import wide_dtype
from clcore.array._support.operands import as_arrays
from clcore.array.linalg.decompositions import adjoint
from clcore.array.linalg.triangular import cho_factor, cho_solve, lu_factor, lu_solve, solve_triangular
from clcore.scipy._missing import missing

__all__ = [
    "LinAlgError", "cho_factor", "cho_solve", "cholesky", "det", "eig", "eigh", "eigvals", "eigvalsh", "inv",
    "lstsq", "lu_factor", "lu_solve", "norm", "pinv", "qr", "solve", "solve_triangular", "svd", "svdvals",
]  # fmt: skip
__getattr__ = partial(missing, __name__)


def _checked(check_finite: bool, *given: Any) -> list[Array]:
    arrays = as_arrays(*given)
    if check_finite and not all(xp.isfinite(x).all() for x in arrays):
        raise ValueError("array must not contain infs or NaNs")
    return arrays


def _refuse(name: str, **is_given: bool) -> None:
    if options := [option for option, value in is_given.items() if value]:
        raise NotImplementedError(f"{name}() does not support {' or '.join(options)}")


def _assumed(a: Array, structure: str | None, lower: bool) -> Array:
    """The whole matrix, from the part of it that SciPy reads for a value of `assume_a`."""
    bands = {
        "diagonal": (0, 0),
        "tridiagonal": (1, 1),
        "upper triangular": (0, None),
        "lower triangular": (None, 0),
    }
    if structure in (None, "gen", "general", "banded"):
        return a
    if structure in bands:
        below, above = bands[structure]
        a = a if below is None else xp.triu(a, -below)
        return a if above is None else xp.tril(a, above)
    if structure not in ("sym", "symmetric", "her", "hermitian", "pos", "positive definite"):
        raise ValueError(f"{structure!r} is not a structure of a matrix that assume_a can name")
    part = xp.tril(a, -1) if lower else xp.triu(a, 1)
    if structure.startswith("sym"):
        return part + part.mT + xp.triu(xp.tril(a))
    return part + adjoint(part) + xp.triu(xp.tril(a.real))


def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    """The x with a @ x == b, or with a.T @ x == b. `assume_a` and `lower` say which part of a is read."""
    a, b = _checked(check_finite, a, b)
    a = _assumed(a, assume_a, lower)
    a = a.mT if transposed else a
    if assume_a in ("pos", "positive definite"):
        return cho_solve(cho_factor(a, check_finite=False), b, check_finite=False)
    return xp.linalg.solve(a, b)


def inv(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Array:
    """The inverse of each matrix, of which `assume_a` and `lower` say which part is read."""
    return xp.linalg.inv(_assumed(_checked(check_finite, a)[0], assume_a, lower))


def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The determinant of each matrix, in double precision if the device has that."""
    (a,) = _checked(check_finite, a)
    return xp.linalg.det(a.astype(np.result_type(a.dtype, float)) if a._engine.float64 else a)


def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Array:
    """The norm of a vector or a matrix, or of each along some axes."""
    (a,) = _checked(check_finite, a)
    if a.ndim == 1 and a.size and a.dtype.kind in "fc" and ord in (None, 2):
        # As in SciPy, a vector's length is found even if its square overflows or underflows.
        sizes = abs(a)
        scale = xp.clip(sizes.max(), xp.finfo(sizes.dtype).tiny, xp.finfo(sizes.dtype).max)
        return xp.linalg.norm(sizes / scale, ord, axis, keepdims) * scale
    return xp.linalg.norm(a, ord, axis, keepdims)


def cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The Cholesky factor, by default the upper one. Only that triangle of a is read."""
    return cho_factor(a, lower, check_finite=check_finite)[0]


def qr(
    a: Any,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    """Q and R in the modes "full" and "economic", or a tuple of R alone in the mode "r"."""
    _refuse("qr", pivoting=pivoting)
    if mode not in ("full", "economic", "r"):
        raise ValueError(f'mode must be "full", "economic" or "r"; got {mode!r}')
    (a,) = _checked(check_finite, a)
    if mode == "r":
        r = xp.linalg.qr(a, "r")
        return (xp.pad(r, {r.ndim - 2: (0, a.shape[-2] - r.shape[-2])}),)
    return tuple(xp.linalg.qr(a, "complete" if mode == "full" else "reduced"))


def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    """U, the singular values and V^H, or only the values."""
    (a,) = _checked(check_finite, a)
    return xp.linalg.svd(a, full_matrices) if compute_uv else xp.linalg.svdvals(a)


def svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The singular values of each matrix, in descending order."""
    return xp.linalg.svdvals(_checked(check_finite, a)[0])


def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    """The w and v with a @ v == w * (b @ v), for a Hermitian a and a positive definite b, by default 1."""
    _refuse("eigh", type=type != 1, subset_by_value=subset_by_value is not None)
    (a,), factor = _checked(check_finite, a), None
    if b is not None:
        b = _assumed(_checked(check_finite, a, b)[1], "her", lower)
        factor, a = xp.linalg.cholesky(b), _assumed(a, "her", lower)
        for _ in range(2):
            a = adjoint(solve_triangular(factor, a, lower=True, check_finite=False))
    chosen, triangle = slice(None), "L" if lower else "U"
    if subset_by_index is not None:
        first, last = map(int, subset_by_index)
        if not 0 <= first <= last < a.shape[-1]:
            raise ValueError(
                f"subset_by_index must ascend from 0 to {a.shape[-1] - 1}; got {subset_by_index}"
            )
        chosen = slice(first, last + 1)
    if eigvals_only:
        return xp.linalg.eigvalsh(a, triangle)[..., chosen]
    w, v = (x[..., chosen] for x in xp.linalg.eigh(a, triangle))
    return w, v if factor is None else solve_triangular(factor, v, "C", lower=True, check_finite=False)


def eigvalsh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Array:
    """The eigenvalues that `eigh` gives, without the vectors."""
    subsets = {"subset_by_index": subset_by_index, "subset_by_value": subset_by_value}
    values: Array = eigh(
        a, b, lower=lower, eigvals_only=True, type=type, check_finite=check_finite, **subsets
    )
    return values


def eig(
    a: Any,
    b: Any = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Any:
    """The eigenvalues and, if `right`, the right eigenvectors. They are complex, and come from the host."""
    _refuse("eig", b=b is not None, left=left, homogeneous_eigvals=homogeneous_eigvals)
    (a,) = _checked(check_finite, a)
    return xp.linalg.eig(a) if right else xp.linalg.eigvals(a)


def eigvals(
    a: Any,
    b: Any = None,
    overwrite_a: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Array:
    """The eigenvalues that `eig` gives, without the vectors."""
    values: Array = eig(a, b, right=False, check_finite=check_finite, homogeneous_eigvals=homogeneous_eigvals)
    return values


def lstsq(
    a: Any,
    b: Any,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Array, Array, int, Array]:
    """The least-squares solution, its squared residuals, and the rank and the singular values of a."""
    a, b = _checked(check_finite, a, b)
    cond = float(np.finfo(wide_dtype(a, b)).eps) if cond is None else cond
    x, residuals, rank, values = xp.linalg.lstsq(a, b, cond)
    return x, residuals[0] if b.ndim == 1 and residuals.size else residuals, int(rank), values


def pinv(
    a: Any,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    """The pseudo-inverse, without the singular values of up to `atol` plus `rtol` times the largest."""
    u, values, vh = xp.linalg.svd(_checked(check_finite, a)[0], False)
    rtol = max(u.shape[-2], vh.shape[-1]) * float(np.finfo(values.dtype).eps) if rtol is None else rtol
    if min(atol or 0, rtol) < 0:
        raise ValueError(f"atol and rtol must not be negative; got {atol} and {rtol}")
    is_kept = values > (atol or 0) + rtol * values[..., :1]
    inverse = adjoint((u * xp.where(is_kept, 1 / values, 0)[..., None, :]) @ vh)
    return (inverse, is_kept.sum(-1)) if return_rank else inverse
