"""Products of vectors, matrices and tensors. Each is one "contract" of two views."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from clcore.array._support.operands import (
    BOOL,
    ArrayLike,
    DTypeLike,
    Shape,
    as_array,
    as_arrays,
    as_dtype,
    as_shape,
    check_cast,
    common_shape,
    filled,
    into,
    promoted,
)
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import record
from clcore.array.manipulation import stack
from clcore.array.views import diagonal, expand_dims, moveaxis, reshape, with_axes

__all__ = [
    "cross", "dot", "inner", "kron", "matmul", "matvec", "outer", "tensordot", "trace", "vdot", "vecdot",
    "vecmat",
]  # fmt: skip


def contract(a: Array, b: Array, domain: Shape, reduced: int) -> Array:
    """The sum of a * b over the last axes of a domain that both broadcast to. They have one dtype."""
    if not reduced:
        return a * b
    if 0 in domain:
        return filled(a._engine, domain[:-reduced], 0, a.dtype)
    if a.dtype is BOOL:
        return record(a._engine, "reduce", BOOL, domain, (a & b,), reduced, "bitwise_or")
    return record(a._engine, "contract", a.dtype, domain, (a, b), reduced)


def _pair(x1: ArrayLike, x2: ArrayLike, dtype: DTypeLike = None) -> Sequence[Array]:
    if dtype is not None:
        arrays = as_arrays(x1, x2)
        dtype = arrays[0]._engine.dtype(dtype)
        for each in arrays:
            check_cast(each.dtype, dtype, "same_kind")
        return [as_dtype(each, dtype) for each in arrays]
    is_ready = type(x1) is Array and type(x2) is Array and x1.dtype is x2.dtype
    return (x1, x2) if is_ready else promoted(x1, x2)


@lru_cache(1024)
def _matmul_domain(first: Shape, second: Shape) -> Shape:
    if not first or not second:
        raise ValueError(f"matmul: an operand has no dimensions; got shapes {first} and {second}")
    if first[-1] != second[-2:][0]:
        raise ValueError(f"matmul: shapes {first} and {second} not aligned: {first[-1]} != {second[-2:][0]}")
    columns = second[-1:] if len(second) > 1 else ()
    return (*common_shape(first[:-2], second[:-2]), *first[-2:-1], *columns, first[-1])


def matmul(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, dtype: DTypeLike = None) -> Array:
    """The matrix product of the last two axes, broadcast over the others. A vector loses its axis."""
    a, b = _pair(x1, x2, dtype)
    domain = _matmul_domain(a.shape, b.shape)
    if b.ndim > 1:
        *batch, rows, columns = b.shape
        *steps, down, across = b._strides
        if a.ndim > 1:
            a, batch, steps = a[..., None, :], [*batch, 1], [*steps, 0]
        b = b._view((*batch, columns, rows), (*steps, across, down), b._offset)
    result = contract(a, b, domain, 1)
    return result if out is None else into(out, result, "same_kind")


def vecdot(
    x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None, *, axis: int = -1, dtype: DTypeLike = None
) -> Array:
    """The sum along an axis of conj(x1) * x2, broadcast over the others."""
    a, b = (moveaxis(each, axis, -1) for each in _pair(x1, x2, dtype))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the vectors have lengths {a.shape[-1]} and {b.shape[-1]}")
    return into(out, contract(a.conj(), b, common_shape(a.shape, b.shape), 1), "same_kind")


def matvec(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None) -> Array:
    """Matrices times vectors, broadcast over the leading axes."""
    a, b = _pair(x1, x2)
    return into(out, matmul(a.mT.mT, b[..., None])[..., 0], "same_kind")


def vecmat(x1: ArrayLike, x2: ArrayLike, /, out: Array | None = None) -> Array:
    """Conjugated vectors times matrices, broadcast over the leading axes."""
    a, b = _pair(x1, x2)
    return matvec(b.mT, a.conj(), out)


def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Array:
    """The sum of products over pairs of axes: two lists of them, or a count of inner ones."""
    x, y = _pair(a, b)
    if not isinstance(axes, list | tuple):
        if axes < 0:
            raise ValueError(f"the number of axes cannot be negative; got {axes}")
        axes = range(-axes, 0), range(axes)
    left, right = (normalize_axis_tuple(as_shape(each), z.ndim) for each, z in zip(axes, (x, y), strict=True))
    if [x.shape[axis] for axis in left] != [y.shape[axis] for axis in right]:
        raise ValueError(f"shapes {x.shape} and {y.shape} not aligned on axes {left} and {right}")
    x = with_axes(x, [*[axis for axis in range(x.ndim) if axis not in left], *left])
    y = with_axes(y, [*[axis for axis in range(y.ndim) if axis not in right], *right])
    free = x.ndim - len(left)
    return contract(
        expand_dims(x, range(free, free + y.ndim - len(right))), y, (*x.shape[:free], *y.shape), len(left)
    )


def dot(a: ArrayLike, b: ArrayLike, out: Array | None = None) -> Array:
    """The sum of products over the last axis of `a` and the last but one of `b`, or its only one."""
    x, y = _pair(a, b)
    if not x.ndim or not y.ndim:
        return into(out, x * y, "no")
    return into(out, matmul(x, y) if y.ndim <= 2 else tensordot(x, y, (-1, -2)), "no")


def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The sum of products over the last axes."""
    x, y = _pair(a, b)
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The sum of conj(a) * b over all elements."""
    x, y = _pair(a, b)
    return matmul(reshape(x.conj(), -1), reshape(y, -1))


def outer(a: ArrayLike, b: ArrayLike, out: Array | None = None) -> Array:
    """The matrix of every element of one array times every element of another."""
    x, y = as_arrays(a, b)
    return into(out, reshape(x, (x.size, 1)) * reshape(y, -1), "same_kind")


def kron(a: ArrayLike, b: ArrayLike) -> Array:
    """The Kronecker product: blocks of `b`, each scaled by an element of `a`."""
    x, y = as_arrays(a, b)
    rank = max(x.ndim, y.ndim)
    x, y = (each[(*[None] * (rank - each.ndim), ...)] for each in (x, y))
    blocks = expand_dims(x, range(1, 2 * rank, 2)) * expand_dims(y, range(0, 2 * rank, 2))
    return reshape(blocks, [outer * inner for outer, inner in zip(x.shape, y.shape, strict=True)])


def cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    """The cross products of vectors of three elements."""
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = _pair(a, b)
    x, y = moveaxis(x, axisa, -1), moveaxis(y, axisb, -1)
    if (x.shape[-1], y.shape[-1]) != (3, 3):
        raise ValueError(f"cross takes vectors of 3 elements; got {x.shape[-1]} and {y.shape[-1]}")
    pairs = ((1, 2), (2, 0), (0, 1))
    return stack([x[..., i] * y[..., j] - x[..., j] * y[..., i] for i, j in pairs], axisc)


def trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike = None,
    out: Array | None = None,
) -> Array:
    """The sum of a diagonal."""
    return diagonal(as_array(a), offset, axis1, axis2).sum(-1, dtype, out)
