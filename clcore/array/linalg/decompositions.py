"""The QR, eigenvalue and singular value decompositions. host.py decides where each runs."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, overload

import numpy as np

import clcore.array as xp
from clcore.array._protocols.host_copies import check_allowed
from clcore.array._support.dtype_rules import real_dtype, wide_dtype
from clcore.array._support.operands import as_dtype
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import evaluate, record
from clcore.array.linalg.checks import matrices
from clcore.array.linalg.host import decomposes_on_host, lapack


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


def _decomposed(
    op: str, a: Array, shapes: dict[int, tuple[int, ...]], real: int | None = None
) -> list[Array]:
    """Enqueue some results of an op, given each one's number and its shape for one matrix."""
    dtype = wide_dtype(a)
    stack = as_dtype(a, dtype).reshape(-1, *a.shape[-2:])
    results = [
        record(
            a._engine,
            op,
            real_dtype(dtype) if number == real else dtype,
            (*a.shape[:-2], *shape, *stack.shape),
            [stack],
            stack.ndim,
            number,
        )
        for number, shape in shapes.items()
    ]
    evaluate(*results)
    return results


@overload
def qr(a: Any, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(a: Any, mode: Literal["r"]) -> Array: ...
@overload
def qr(a: Any, mode: Literal["raw"]) -> tuple[Array, Array]: ...
def qr(a: Any, mode: str = "reduced") -> tuple[Array, Array] | Array:
    """The QR decomposition. The mode "raw" gives LAPACK's reflectors and their factors."""
    if mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f'mode must be "reduced", "complete", "r" or "raw"; got {mode!r}')
    a = matrices(a, "qr")
    m, n = a.shape[-2:]
    k = m if mode == "complete" else min(m, n)
    if decomposes_on_host(a):
        found = lapack("qr", a, mode=mode)
    elif mode == "raw":
        found = _decomposed("reflectors", a, {0: (n, m), 1: (k,)})
    else:
        found = _decomposed("qr", a, {1: (k, n)} if mode == "r" else {0: (m, k), 1: (k, n)})
    return found[0] if mode == "r" else (found[0], found[1]) if mode == "raw" else QRResult(*found)


def _hermitian(name: Literal["eigh", "eigvalsh"], a: Any, triangle: str) -> list[Array]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    a = matrices(a, name, square=True)
    if decomposes_on_host(a):
        return lapack(name, a, UPLO=triangle)
    lower = a if triangle.upper() == "L" else adjoint(a)
    return _decomposed("eigh", lower, {0: a.shape[-1:], **({1: a.shape[-2:]} if name == "eigh" else {})}, 0)


def adjoint(a: Array) -> Array:
    return xp.conj(a).mT if a.dtype.kind == "c" else a.mT


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    """The eigenvalues, ascending, and eigenvectors of Hermitian matrices. Only one triangle is read."""
    return EighResult(*_hermitian("eigh", a, UPLO))


def eigvalsh(a: Any, UPLO: str = "L") -> Array:
    """The eigenvalues of eigh()."""
    return _hermitian("eigvalsh", a, UPLO)[0]


def _hermitian_svd(a: Array) -> SVDResult:
    values, vectors = eigh(a)
    order = xp.argsort(abs(values))[..., ::-1]
    values, u = xp.take_along_axis(values, order, -1), xp.take_along_axis(vectors, order[..., None, :], -1)
    return SVDResult(u, abs(values), adjoint(xp.where(values[..., None, :] < 0, -u, u)))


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
    """The singular value decomposition. A matrix that is said to be Hermitian goes through eigh()."""
    a = matrices(a, "svd")
    m, n = a.shape[-2:]
    k = min(m, n)
    if decomposes_on_host(a):
        found = lapack("svd", a, full_matrices=full_matrices, compute_uv=compute_uv, hermitian=hermitian)
    elif hermitian:
        return _hermitian_svd(a) if compute_uv else xp.sort(abs(eigvalsh(a)), descending=True)
    else:
        left, right = (m, n) if full_matrices else (k, k)
        found = _decomposed("svd", a, {0: (m, left), 1: (k,), 2: (right, n)} if compute_uv else {1: (k,)}, 1)
    return SVDResult(*found) if compute_uv else found[0]


def svdvals(a: Any, /) -> Array:
    """The singular values, largest first."""
    return svd(matrices(a, "svdvals"), compute_uv=False)


def _general(name: str, a: Any) -> list[Array]:
    a = matrices(a, name)
    check_allowed(a, f"linalg.{name}")
    return [
        x.astype(np.result_type(x.dtype, np.complex64), copy=False) for x in lapack(name, a, is_copy=True)
    ]


def eig(a: Any) -> EigResult:
    """Eigenvalues and right eigenvectors, on the host. They are always complex, as the standard has it."""
    return EigResult(*_general("eig", a))


def eigvals(a: Any) -> Array:
    """The eigenvalues of eig()."""
    return _general("eigvals", a)[0]
