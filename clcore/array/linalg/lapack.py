"""The decompositions that run on the host, in NumPy's LAPACK. Their copies count, and can be forbidden."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, overload

import numpy as np

import clcore.array as xp
from clcore.array._protocols.host_copies import implicit_copy
from clcore.array._support.dtype_rules import wide_dtype
from clcore.array._support.operands import as_array, as_arrays
from clcore.array.core.exchange import upload
from clcore.array.core.ndarray import Array
from clcore.array.linalg.checks import matrices


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _on_host(name: str, a: Any, *others: Array, **options: Any) -> list[Array]:
    """NumPy's function of that name, whose results go back to the device."""
    arrays = matrices(a, name), *others
    dtype = wide_dtype(*arrays)
    hosts = [implicit_copy(x, f"linalg.{name}").astype(dtype, copy=False) for x in arrays]
    found = getattr(np.linalg, name)(*hosts, **options)
    return [
        upload(arrays[0]._engine, np.asarray(x)) for x in (found if isinstance(found, tuple) else [found])
    ]


@overload
def svd(
    a: Any, full_matrices: bool = True, compute_uv: Literal[True] = True, hermitian: bool = False
) -> SVDResult: ...
@overload
def svd(
    a: Any, full_matrices: bool = True, *, compute_uv: Literal[False], hermitian: bool = False
) -> Array: ...
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Array:
    """The singular value decomposition, on the host."""
    found = _on_host("svd", a, full_matrices=full_matrices, compute_uv=compute_uv, hermitian=hermitian)
    return SVDResult(*found) if compute_uv else found[0]


def svdvals(a: Any, /) -> Array:
    """The singular values, largest first, on the host."""
    return _on_host("svdvals", a)[0]


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    """The eigenvalues, ascending, and eigenvectors of Hermitian matrices, on the host."""
    return EighResult(*_on_host("eigh", a, UPLO=UPLO))


def eigvalsh(a: Any, UPLO: str = "L") -> Array:
    """The eigenvalues of eigh()."""
    return _on_host("eigvalsh", a, UPLO=UPLO)[0]


def _complex(x: Array) -> Array:
    return x.astype(np.result_type(x.dtype, np.complex64), copy=False)


def eig(a: Any) -> EigResult:
    """Eigenvalues and right eigenvectors, on the host. They are always complex, as the standard has it."""
    return EigResult(*map(_complex, _on_host("eig", a)))


def eigvals(a: Any) -> Array:
    """The eigenvalues of eig()."""
    return _complex(_on_host("eigvals", a)[0])


@overload
def qr(a: Any, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(a: Any, mode: Literal["r"]) -> Array: ...
@overload
def qr(a: Any, mode: Literal["raw"]) -> tuple[Array, Array]: ...
def qr(a: Any, mode: str = "reduced") -> tuple[Array, Array] | Array:
    """The QR decomposition, on the host. The mode "raw" gives LAPACK's reflectors and their factors."""
    if mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f'mode must be "reduced", "complete", "r" or "raw"; got {mode!r}')
    found = _on_host("qr", a, mode=mode)
    return found[0] if mode == "r" else (found[0], found[1]) if mode == "raw" else QRResult(*found)


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """The least-squares solution, the squared residuals, the rank and the singular values, on the host."""
    solution, residuals, rank, values = _on_host("lstsq", *as_arrays(a, b), rcond=rcond)
    return solution, residuals, rank, values


def _default_tolerance(a: Array) -> float:
    return max(a.shape[-2:]) * float(np.finfo(wide_dtype(a)).eps)


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Array:
    """The pseudo-inverse, on the host, without singular values of up to rtol times the largest.

    `rcond` is NumPy's other name for rtol, which is by default max(M, N) times the dtype's epsilon.
    """
    if rcond is not None and rtol is not None:
        raise ValueError("give rtol or rcond, not both")
    a, rtol = matrices(a, "pinv"), rcond if rtol is None else rtol
    if isinstance(rtol, Array):
        rtol = implicit_copy(rtol, "linalg.pinv")
    return _on_host("pinv", a, rcond=_default_tolerance(a) if rtol is None else rtol, hermitian=hermitian)[0]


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
    if tol is None:
        tol = values[..., 0] * (_default_tolerance(array) if rtol is None else rtol)
    return xp.count_nonzero(values > as_arrays(values, tol)[1][..., None], axis=-1)
