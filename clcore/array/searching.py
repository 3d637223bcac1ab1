"""Finding elements, and choosing between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from clcore.array._indexing.masks import true_indices
from clcore.array._indexing.positions import coordinates_of, gather
from clcore.array._support.comparisons import comparands, is_integer, rounded_toward, whole_numbers
from clcore.array._support.composites import limit_fusion
from clcore.array._support.dtype_rules import BOOL, INT64, common_dtype
from clcore.array._support.operands import (
    ArrayLike,
    as_array,
    as_arrays,
    as_dtype,
    as_operand,
    engine_of,
    promoted,
)
from clcore.array._support.results import choose_where, filled
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, assign, cast, record
from clcore.array.indexing import take

__all__ = ["argwhere", "digitize", "flatnonzero", "nonzero", "piecewise", "searchsorted", "select", "where"]

_ABSENT = object()


def flatnonzero(a: ArrayLike) -> Array:
    """The flat indices of the nonzero elements. This waits for the device to count them."""
    return true_indices(as_dtype(as_array(a), BOOL))


def nonzero(a: ArrayLike) -> tuple[Array, ...]:
    """For each axis, the indices of the nonzero elements. This waits for the device to count them."""
    x = as_array(a)
    if not x.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use atleast_1d(scalar).nonzero().")
    return tuple(coordinates_of(flatnonzero(x), x.shape))


def argwhere(a: ArrayLike) -> Array:
    """A row of indices for each element that is true."""
    x = as_array(a)
    flat = flatnonzero(x)
    result = allocate(x._engine, (len(flat), x.ndim), INT64)
    for axis, index in enumerate(coordinates_of(flat, x.shape)[: x.ndim]):
        assign(result[:, axis], index)
    return result


@overload
def where(condition: ArrayLike, /) -> tuple[Array, ...]: ...
@overload
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> Array: ...
def where(condition: ArrayLike, x: ArrayLike = _ABSENT, y: ArrayLike = _ABSENT, /) -> Any:
    """x where a condition is true, and y elsewhere. Without them, nonzero()."""
    if x is _ABSENT or y is _ABSENT:
        if x is not y:
            raise ValueError("either both or neither of x and y should be given")
        return nonzero(condition)
    mask = condition if type(condition) is Array else as_array(condition, engine_of(x, y))
    engine = mask._engine
    return choose_where(mask, as_operand(x, engine), as_operand(y, engine))


def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0) -> Array:
    """At each position, the element of the first choice whose condition is true there, or else `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select needs as many choices as conditions, and at least one")
    engine = engine_of(*condlist, *choicelist)
    *choices, result = (as_operand(each, engine) for each in (*choicelist, default))
    dtype = common_dtype(engine, *choices, result)
    for done, (condition, choice) in enumerate(reversed(list(zip(condlist, choices, strict=True)))):
        limit_fusion(result, done)
        mask = as_array(condition, engine)
        if mask.dtype != BOOL:
            raise TypeError(f"a condition must be boolean; got {mask.dtype}")
        result = choose_where(mask, choice, result, dtype)
    return as_array(result)


def piecewise(
    x: ArrayLike, condlist: Any, funclist: Sequence[Callable[..., Any] | float], *args: Any, **kw: Any
) -> Array:
    """Apply each function to the elements that meet its condition. An extra function gets the rest."""
    x = as_array(x)
    masks = as_dtype(as_array(condlist, x._engine), BOOL)
    masks = masks[None] if masks.ndim <= x.ndim else masks
    if len(funclist) - len(masks) not in (0, 1):
        raise ValueError(f"with {len(masks)} condition(s), {len(masks)} or one more functions are expected")
    result = filled(x._engine, x.shape, 0, x.dtype)
    for mask, function in zip([*masks, ~masks.any(0)], funclist, strict=False):
        if not callable(function):
            result[mask] = function
        elif (chosen := x[mask]).size:
            result[mask] = function(chosen, *args, **kw)
    return result


def searchsorted(a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike = None) -> Array:
    """The indices at which to insert values in a sorted vector, on that `side` of any equal elements."""
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    table, values = comparands(a, v)
    if type(values) is not Array and values.dtype.kind == "f":
        whole, fits = whole_numbers(values, table.dtype, np.ceil if side == "left" else np.floor)
        return where(fits, searchsorted(table, whole, side, sorter), np.where(values < 0, 0, table.size))
    if type(table) is not Array and table.dtype.kind == "f" and table.ndim == 1 and sorter is None:
        whole, fits = whole_numbers(table, values.dtype, np.floor if side == "left" else np.ceil)
        below = int(np.count_nonzero(~fits & (table < 0)))
        return searchsorted(whole[fits], values, side) + below
    table, values = as_arrays(table, values)
    if not table._engine.float64 and is_integer(table.dtype) != is_integer(values.dtype):
        # Rounded in these directions, integers stay on the same side of every float32.
        sign = 1 if side == "left" else -1
        table, values = rounded_toward(table, -sign), rounded_toward(values, sign)
    table, values = promoted(table, values)
    if table.ndim != 1:
        raise ValueError(f"the sorted array must have one axis; got shape {table.shape}")
    if sorter is not None:
        order = as_array(sorter, table._engine)
        if order.shape != table.shape:
            raise ValueError("sorter.size must equal a.size")
        table = take(table, order)
    if not table.size:
        return filled(table._engine, values.shape, 0, INT64)
    inputs = (table if table._is_dense else cast(table, table.dtype), values, np.int64(table.size))
    return record(table._engine, "search", INT64, values.shape, inputs, 0, side)


def _direction(edges: Any) -> int:
    """Return 1 if the edges rise, -1 if they fall, and 0 if they do both."""
    if type(edges) is not Array:
        lowest, highest = np.digitize([-np.inf, np.inf], edges)
        return 1 if lowest <= highest else -1
    # The first edge that differs from the start gives the direction. As in NumPy, NaN counts as a fall.
    start, earlier, later = edges[0, ...], edges[:-1], edges[1:]
    turn = gather(later, (later != start).argmax())
    rises = start <= turn
    is_broken = choose_where(rises, later < earlier, later > earlier).any()
    return int(choose_where(is_broken, 0, choose_where(rises, 1, -1)))


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Array:
    """The index of the bin that each value falls in. The edges may rise or fall."""
    x, edges = comparands(x, bins)
    if x.dtype.kind == "c":
        raise TypeError("x may not be complex")
    if edges.ndim != 1:
        raise ValueError(f"bins must have one axis; got shape {edges.shape}")
    side = "left" if right else "right"
    if len(edges) < 2:
        return searchsorted(edges, x, side)
    direction = _direction(edges)
    if not direction:
        raise ValueError("bins must be monotonically increasing or decreasing")
    return searchsorted(edges, x, side) if direction > 0 else len(edges) - searchsorted(edges[::-1], x, side)
