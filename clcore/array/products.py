"""Products of vectors, matrices and tensors. Each is one "contract" of two views."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clcore.array._support.dtype_rules import BOOL, DTypeLike, check_cast, common_dtype
from clcore.array._support.operands import (
    ArrayLike,
    Shape,
    as_array,
    as_arrays,
    as_dtype,
    as_shape,
    common_shape,
    promoted,
)
from clcore.array._support.results import checked_out, filled, into
from clcore.array.core.errors import HostOnlyError
from clcore.array.core.ndarray import Array
from clcore.array.core.plain_calls import plain_product
from clcore.array.core.primitives import record
from clcore.array.manipulation import stack
from clcore.array.views import (
    MAX_RANK,
    broadcast_to,
    diagonal,
    expand_dims,
    is_fortran,
    moveaxis,
    permute_axes,
    reshape,
    with_rank,
)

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


def _pair(x1: ArrayLike, x2: ArrayLike) -> Sequence[Array]:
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


def _matmul(a: Array, b: Array) -> Array:
    if (product := plain_product(a, b)) is not None:
        return product
    domain = _matmul_domain(a.shape, b.shape)
    if len(domain) > MAX_RANK:  # There is no room for the summed axis, so the leading axes are merged.
        a, b = (broadcast_to(x, (*domain[:-3], *x.shape[-2:])) for x in (a, b))
        a, b = (reshape(x, (math.prod(domain[:-3]), *x.shape[-2:])) for x in (a, b))
        return reshape(_matmul(a, b), domain[:-1])
    if b.ndim > 1:
        *batch, rows, columns = b.shape
        *steps, down, across = b._strides
        if a.ndim > 1:
            a, batch, steps = a[..., None, :], [*batch, 1], [*steps, 0]
        b = b._view((*batch, columns, rows), (*steps, across, down), b._offset)
    return contract(a, b, domain, 1)


def _vecdot(a: Array, b: Array) -> Array:
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the vectors have lengths {a.shape[-1]} and {b.shape[-1]}")
    return contract(a.conj(), b, common_shape(a.shape, b.shape), 1)


def _matvec(a: Array, b: Array) -> Array:
    return _matmul(a, b[..., None])[..., 0]


def _generalized(
    product: Callable[[Array, Array], Array],
    ranks: tuple[int, int],
    operands: Sequence[ArrayLike],
    out: Any,
    axes: Any,
    dtype: DTypeLike,
    *,
    casting: str = "same_kind",
    order: str = "K",
    subok: bool = True,
    signature: Any = None,
) -> Array:
    """A product of the last `ranks` axes of two operands, with the options of a generalized ufunc."""
    if signature is not None:
        raise HostOnlyError("`signature` is supported only on the host; give `dtype`")
    arrays = as_arrays(*operands)
    engine, left = arrays[0]._engine, sum(ranks) - 2
    dtype = common_dtype(engine, *arrays) if dtype is None else engine.dtype(dtype)
    for x, rank in zip(arrays, ranks, strict=True):
        if x.ndim < max(rank, 1):
            raise ValueError(f"an operand of shape {x.shape} does not have enough dimensions")
        if engine.float64 or casting != "safe":
            check_cast(x.dtype, dtype, casting)
    if axes is not None:
        if not isinstance(axes, list):
            raise TypeError(f"axes must be a list; got {type(axes).__name__}")
        if len(axes) != 3 and (left or len(axes) != 2):
            raise ValueError("axes must have an entry for each operand and for the result")
        if any(len(as_shape(own)) != n for own, n in zip(axes, (*ranks, left), strict=False) if n):
            raise np.exceptions.AxisError(f"the entries of axes must name {(*ranks, left)} axes; got {axes}")
        arrays = [moveaxis(x, own, range(-n, 0)) for x, own, n in zip(arrays, axes, ranks, strict=False)]
    result = product(*[as_dtype(x, dtype) for x in arrays])
    if axes is not None and left:
        result = moveaxis(result, range(-left, 0), axes[2]).copy()
    return _into(out, result.copy("F") if is_fortran(order) else result, casting)


def _into(out: Any, result: Array, casting: str) -> Array:
    """into(), but `out` may have further leading axes, as that of a ufunc may."""
    if out is None or (type(out) is tuple and out[0] is None):
        return result
    shape = checked_out(out).shape
    return into(out, broadcast_to(result, shape) if len(shape) > result.ndim else result, casting)


def matmul(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: Array | None = None,
    *,
    axes: Any = None,
    dtype: DTypeLike = None,
    **options: Any,
) -> Array:
    """The matrix product of the last two axes, broadcast over the others. A vector loses its axis.

    `axes` lists other axes to use, for each operand and the result. `casting` and `order` are a ufunc's.
    """
    if out is None and axes is None and dtype is None and not options:
        return _matmul(*_pair(x1, x2))
    a, b = as_arrays(x1, x2)
    return _generalized(_matmul, (min(a.ndim, 2), min(b.ndim, 2)), (a, b), out, axes, dtype, **options)


def vecdot(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: Array | None = None,
    *,
    axis: int = -1,
    axes: Any = None,
    keepdims: bool = False,
    dtype: DTypeLike = None,
    **options: Any,
) -> Array:
    """The sum along an axis of conj(x1) * x2, broadcast over the others. Its options are matmul()'s."""
    if axes is not None and axis != -1:
        raise TypeError("give `axis` or `axes`, not both")
    kept = axis if axes is None or len(axes) < 3 else axes[2]
    product = (lambda a, b: expand_dims(_vecdot(a, b), kept)) if keepdims else _vecdot
    axes = [axis, axis] if axis != -1 else axes
    return _generalized(product, (1, 1), (x1, x2), out, axes, dtype, **options)


def matvec(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: Array | None = None,
    *,
    axes: Any = None,
    dtype: DTypeLike = None,
    **options: Any,
) -> Array:
    """Matrices times vectors, broadcast over the leading axes. Its options are matmul()'s."""
    return _generalized(_matvec, (2, 1), (x1, x2), out, axes, dtype, **options)


def vecmat(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: Array | None = None,
    *,
    axes: Any = None,
    dtype: DTypeLike = None,
    **options: Any,
) -> Array:
    """Conjugated vectors times matrices, broadcast over the leading axes. Its options are matmul()'s."""
    return _generalized(lambda a, b: _matvec(b.mT, a.conj()), (1, 2), (x1, x2), out, axes, dtype, **options)


def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Array:
    """Sum products over pairs of axes. `axes` is two lists, or n for a's last n axes and b's first n."""
    x, y = _pair(a, b)
    if not np.iterable(axes):
        if axes < 0:
            raise ValueError(f"the number of axes cannot be negative; got {axes}")
        axes = range(-axes, 0), range(axes)
    left, right = (normalize_axis_tuple(as_shape(each), z.ndim) for each, z in zip(axes, (x, y), strict=True))
    if [x.shape[axis] for axis in left] != [y.shape[axis] for axis in right]:
        raise ValueError(f"shapes {x.shape} and {y.shape} not aligned on axes {left} and {right}")
    x = permute_axes(x, [*[axis for axis in range(x.ndim) if axis not in left], *left])
    y = permute_axes(y, [*[axis for axis in range(y.ndim) if axis not in right], *right])
    free = x.ndim - len(left)
    if free + y.ndim > MAX_RANK:
        rows, columns, terms = x.shape[:free], y.shape[: y.ndim - len(right)], math.prod(x.shape[free:])
        matrix = _matmul(reshape(x, (math.prod(rows), terms)), reshape(y, (math.prod(columns), terms)).T)
        return reshape(matrix, (*rows, *columns))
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
    x, y = with_rank(x, rank), with_rank(y, rank)
    # Each axis becomes two, the block and the index within it. Those of length 1 are left out.
    pairs = [
        pair for m, n in zip(x.shape, y.shape, strict=True) for pair in ((m, 1), (1, n)) if pair != (1, 1)
    ]
    blocks = reshape(x, [m for m, _ in pairs]) * reshape(y, [n for _, n in pairs])
    return reshape(blocks, [m * n for m, n in zip(x.shape, y.shape, strict=True)]) if rank else blocks


def cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    """The cross product of 3-vectors. A 2-vector has a third component of 0, and two give only that one."""
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = _pair(a, b)
    x, y = moveaxis(x, axisa, -1), moveaxis(y, axisb, -1)
    if not {x.shape[-1], y.shape[-1]} <= {2, 3}:
        raise ValueError(f"cross takes vectors of 2 or 3 elements; got {x.shape[-1]} and {y.shape[-1]}")

    def component(i: int, j: int) -> Array:
        if i >= x.shape[-1] or j >= y.shape[-1]:
            return -(x[..., j] * y[..., i])
        plus = x[..., i] * y[..., j]
        return plus if j >= x.shape[-1] or i >= y.shape[-1] else plus - x[..., j] * y[..., i]

    if x.shape[-1] == y.shape[-1] == 2:
        return component(0, 1)
    return stack([component(1, 2), component(2, 0), component(0, 1)], axisc)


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
