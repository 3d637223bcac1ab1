"""Reductions and cumulative sums and products, which are the graph's "reduce" and "scan" ops."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from clcore.array._support.dtype_rules import (
    BOOL,
    FLOAT32,
    HALVES,
    INT64,
    KIND,
    UINT64,
    DType,
    DTypeLike,
    as_scalar,
    common_dtype,
    integer_limits,
    working_dtype,
)
from clcore.array._support.operands import (
    ArrayLike,
    Axes,
    Shape,
    as_array,
    as_dtype,
    as_operand,
    as_shape,
    where_mask,
)
from clcore.array._support.results import checked_out, choose_where, filled, into
from clcore.array.core.facts import unselected
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, assign, cast, iota, record
from clcore.array.core.ufunc import ufunc
from clcore.array.views import MAX_RANK, broadcast_to, is_only_axis, on_axis, ravel, reshape

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "cumulative_prod",
    "cumulative_sum", "max", "min", "minmax", "prod", "ptp", "sum",
]  # fmt: skip

SUM_DTYPES = {dtype: {"b": INT64, "i": INT64, "u": UINT64}.get(kind, dtype) for dtype, kind in KIND.items()}
_IDENTITIES = {"add": 0, "multiply": 1, "bitwise_or": 0, "bitwise_xor": 0, "bitwise_and": -1}
_ON_BOOL = {"add": "bitwise_or", "maximum": "bitwise_or", "multiply": "bitwise_and", "minimum": "bitwise_and"}


class Layout(NamedTuple):
    """An array seen with its reduced axes last."""

    domain: Shape
    strides: Shape | None  # None if the array is that view already.
    reduced: int
    shape: Shape  # The result's shape.
    terms: int  # How many elements are combined into each element of the result.


@lru_cache(1024, typed=True)
def _axis_order(rank: int, axis: Any, keepdims: bool) -> tuple[list[int], list[int], int]:
    """The axes of the result and of the domain, and how many are reduced. `rank` stands for a new axis."""
    axes = range(rank) if axis is None else sorted(normalize_axis_tuple(axis, rank))
    kept = [at for at in range(rank) if at not in axes]
    result = [rank if at in axes else at for at in range(rank)] if keepdims else kept
    # If the domain has no room for the axes that `keepdims` keeps, they are put back afterwards.
    return result, [*(result if len(result) + len(axes) <= MAX_RANK else kept), *axes], len(axes)


@lru_cache(1024, typed=True)
def _layout(shape: Shape, strides: Shape, axis: Any, keepdims: bool) -> Layout:
    """A loop over new lengths misses this cache every time, so the work on axes has a cache of its own."""
    if axis is None and not keepdims:
        return Layout(shape, None, len(shape), (), math.prod(shape))
    result, order, reduced = _axis_order(len(shape), axis, keepdims)
    extent = (*shape, 1).__getitem__
    domain, steps = tuple(map(extent, order)), tuple(map((*strides, 0).__getitem__, order))
    moved = None if domain == shape and steps == strides else steps
    return Layout(
        domain, moved, reduced, tuple(map(extent, result)), math.prod(domain[len(order) - reduced :])
    )


def layout_of(x: Array, axis: Axes, keepdims: bool = False) -> Layout:
    if axis is not None and type(axis) is not int:
        axis = as_shape(axis)
    return _layout(x.shape, x._strides, axis, keepdims)


def reduced_last(x: Array, layout: Layout) -> Array:
    return x if layout.strides is None else x._view(layout.domain, layout.strides, x._offset)


def _reduced(op: str, x: Array, dtype: DType, layout: Layout) -> Array:
    result = record(x._engine, "reduce", dtype, layout.domain, (x,), layout.reduced, op)
    return result if result.ndim == len(layout.shape) else reshape(result, layout.shape)


def _identity(op: str, dtype: DType) -> Any:
    if op not in _IDENTITIES:
        raise ValueError(f"zero-size array to reduction operation {op} which has no identity")
    return ~dtype.type(0) if op == "bitwise_and" else _IDENTITIES[op]


def _neutral(op: str, dtype: DType) -> Any:
    """A value that leaves every result of an op as it is, or None."""
    kind = KIND[dtype]
    if kind == "c":
        return 0 if op == "add" else None
    if op in ("maximum", "minimum"):
        least, greatest = integer_limits(dtype) if kind in "biu" else (-math.inf, math.inf)
        return dtype.type(least if op == "maximum" else greatest)
    return _identity(op, dtype) if op in _IDENTITIES else None


def reduce_axes(op: str, x: Array, axis: Axes, keepdims: bool, dtype: DType) -> Array:
    """Combine elements, converted to `dtype`, with one of the ops that the graph's "reduce" takes."""
    domain, strides, reduced, shape, terms = layout = layout_of(x, axis, keepdims)
    if not terms:
        return filled(x._engine, shape, _identity(op, dtype), dtype)
    if reduced and (found := unselected(x)) and (neutral := _neutral(op, dtype)) is not None:
        whole, mask, _ = found  # A reduction of a[mask] needs no compaction.
        total = reduce_axes(op, choose_where(mask, whole, neutral, dtype), None, False, dtype)
        return reshape(total, shape) if shape else total
    if strides is not None:
        x = x._view(domain, strides, x._offset)
    if x.dtype is not dtype or not reduced:
        x = cast(x, dtype)
    if not reduced:
        return x
    if dtype is BOOL:
        op = _ON_BOOL.get(op, op)
    elif dtype in HALVES and op in _IDENTITIES:
        return cast(_reduced(op, cast(x, FLOAT32), FLOAT32, layout), dtype)
    return _reduced(op, x, dtype, layout)


def as_mask(where: ArrayLike, x: Array) -> Array:
    """A `where` argument, in the shape of the array that it selects from."""
    return broadcast_to(where_mask(where, x), x.shape)


def reduce_fully(
    op: str, x: Array, axis: Axes, dtype: DType, out: Any, keepdims: bool, initial: Any, where: ArrayLike
) -> Array:
    """reduce_axes() with the rest of NumPy's options."""
    axis = None if is_only_axis(x, axis) else axis
    if initial is not None:
        initial = as_operand(initial, x._engine)
        initial = as_dtype(initial, dtype) if type(initial) is Array else as_scalar(initial, dtype)
    if where is not True:
        if op not in _IDENTITIES and initial is None:
            raise ValueError(f"reduction operation {op!r} has no identity, so `where` needs `initial`")
        x = choose_where(as_mask(where, x), x, _identity(op, dtype) if op in _IDENTITIES else initial, dtype)
    if initial is not None and op == "multiply" and KIND[dtype] in "fc" and x.size:
        # It goes into the first factor, since the product of the others might overflow without it.
        axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
        is_first = iota(x._engine, x.shape, [int(place in axes) for place in range(x.ndim)]) == 0
        x, initial = choose_where(is_first, as_dtype(x, dtype) * initial, x, dtype), None
    if initial is None:
        result = reduce_axes(op, x, axis, keepdims, dtype)
    elif (layout := layout_of(x, axis, keepdims)).terms:
        result = ufunc(op, 2)(reduce_axes(op, x, axis, keepdims, dtype), initial)
    else:
        result = cast(broadcast_to(as_array(initial, x._engine), layout.shape), dtype)
    return result if out is None else into(out, result)


def sum_dtype(x: Array, dtype: DTypeLike, out: Any = None) -> DType:
    if dtype is not None:
        return x._engine.dtype(dtype)
    return SUM_DTYPES[x.dtype] if out is None else common_dtype(x._engine, x, checked_out(out))


def sum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """The sum over some axes, or over all. Small integers are summed in 64 bits."""
    x = as_array(a)
    return reduce_fully("add", x, axis, sum_dtype(x, dtype, out), out, keepdims, initial, where)


def prod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """The product over some axes, or over all. Small integers are multiplied in 64 bits."""
    x = as_array(a)
    return reduce_fully("multiply", x, axis, sum_dtype(x, dtype, out), out, keepdims, initial, where)


def max(
    a: ArrayLike,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """The greatest element, or NaN if there is one."""
    x = as_array(a)
    return reduce_fully("maximum", x, axis, x.dtype, out, keepdims, initial, where)


def min(
    a: ArrayLike,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """The least element, or NaN if there is one."""
    x = as_array(a)
    return reduce_fully("minimum", x, axis, x.dtype, out, keepdims, initial, where)


amax, amin = max, min


def minmax(
    a: ArrayLike,
    axis: Axes = None,
    out: tuple[Array | None, Array | None] | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> tuple[Array, Array]:
    """The least and the greatest element. `out` is a pair, and `initial` may be one."""
    if out is not None and not (isinstance(out, tuple) and len(out) == 2):
        raise TypeError("`out` must be a tuple of two arrays, for the minimum and the maximum")
    x, (first, second) = as_array(a), initial if isinstance(initial, tuple) else (initial, initial)
    least, greatest = out or (None, None)
    return min(x, axis, least, keepdims, first, where), max(x, axis, greatest, keepdims, second, where)


def ptp(a: ArrayLike, axis: Axes = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """The range of the elements, which is the maximum minus the minimum."""
    x = as_array(a)
    return into(out, max(x, axis, keepdims=keepdims) - min(x, axis, keepdims=keepdims))


def all(
    a: ArrayLike, axis: Axes = None, out: Array | None = None, keepdims: bool = False, *, where: Any = True
) -> Array:
    """Whether every element is true."""
    return reduce_fully("bitwise_and", as_array(a), axis, BOOL, out, keepdims, None, where)


def any(
    a: ArrayLike, axis: Axes = None, out: Array | None = None, keepdims: bool = False, *, where: Any = True
) -> Array:
    """Whether some element is true."""
    return reduce_fully("bitwise_or", as_array(a), axis, BOOL, out, keepdims, None, where)


def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The number of elements that are true."""
    return sum(as_dtype(as_array(a), BOOL), axis, keepdims=keepdims)


def _position(op: str, x: Array, axis: int | None, keepdims: bool) -> Array:
    is_whole = axis is None or is_only_axis(x, axis)
    layout = layout_of(x, None if is_whole else normalize_axis_index(axis or 0, x.ndim), keepdims)
    if not layout.terms:
        raise ValueError(f"attempt to get {op} of an empty sequence")
    if layout.terms == 1:
        return filled(x._engine, layout.shape, 0, INT64)
    return _reduced(op, reduced_last(x, layout), INT64, layout)


def argmax(
    a: ArrayLike, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The index of the first greatest element, or of the first NaN."""
    return into(out, _position("argmax", as_array(a), axis, keepdims))


def argmin(
    a: ArrayLike, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """The index of the first least element, or of the first NaN."""
    return into(out, _position("argmin", as_array(a), axis, keepdims))


def scan(op: str, x: Array, axis: int | None, dtype: DType) -> Array:
    """The running result along an axis, or along all elements, of an op that the graph's "scan" takes."""
    x = ravel(x) if axis is None or not x.ndim else x
    axis = normalize_axis_index(axis or 0, x.ndim)
    if dtype == BOOL:
        op = {"add": "maximum", "multiply": "minimum"}.get(op, op)
    x = as_dtype(as_dtype(x, dtype), working_dtype(dtype))
    return as_dtype(record(x._engine, "scan", x.dtype, x.shape, (x,), 0, (op, axis)), dtype)


def cumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Array | None = None) -> Array:
    """The running sum along an axis, or along all elements."""
    x = as_array(a)
    return into(out, scan("add", x, axis, sum_dtype(x, dtype, out)))


def cumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Array | None = None
) -> Array:
    """The running product along an axis, or along all elements."""
    x = as_array(a)
    return into(out, scan("multiply", x, axis, sum_dtype(x, dtype, out)))


def _cumulative(
    op: str, x: Array, axis: int | None, dtype: DTypeLike, out: Any, include_initial: bool
) -> Array:
    if axis is None and x.ndim > 1:
        raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
    result = scan(op, x, axis, sum_dtype(x, dtype, out))
    if not include_initial:
        return into(out, result)
    axis = (axis or 0) % result.ndim
    shape = tuple(extent + (place == axis) for place, extent in enumerate(result.shape))
    longer = allocate(x._engine, shape, result.dtype)
    on_axis(longer, axis, slice(1))[...] = _IDENTITIES[op]
    assign(on_axis(longer, axis, slice(1, None)), result)
    return into(out, longer)


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    out: Array | None = None,
    include_initial: bool = False,
) -> Array:
    """The running sum along an axis, optionally from 0."""
    return _cumulative("add", as_array(x), axis, dtype, out, include_initial)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    out: Array | None = None,
    include_initial: bool = False,
) -> Array:
    """The running product along an axis, optionally from 1."""
    return _cumulative("multiply", as_array(x), axis, dtype, out, include_initial)
