"""pad(). The common modes are index arithmetic, so they fuse with what reads them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clcore.array._indexing.positions import gather_axes, index_range
from clcore.array._support.dtype_rules import KIND
from clcore.array._support.operands import ArrayLike, as_array, as_dtype
from clcore.array._support.results import check_size, choose_where, filled
from clcore.array.core.errors import HostOnlyError
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import cast
from clcore.array.elementwise import round
from clcore.array.manipulation import concatenate
from clcore.array.quantiles import median
from clcore.array.ranges import linspace
from clcore.array.reductions import amax, amin
from clcore.array.statistics import mean
from clcore.array.views import align_axes, broadcast_to, flip, on_axis

__all__ = ["pad"]

_STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": amax,
    "minimum": amin,
    "mean": mean,
    "median": median,
}
# Each mode's one option, and its default.
_OPTIONS: dict[str, tuple[str, Any]] = {
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
    **dict.fromkeys(("edge", "wrap", "empty"), ("", None)),
    **dict.fromkeys(("reflect", "symmetric"), ("reflect_type", "even")),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
}


def _pairs(value: Any, rank: int) -> list[tuple[Any, Any]]:
    """A value for before and after on each axis, from one, from a pair, or from a pair for each."""
    if not np.iterable(value) and getattr(value, "ndim", 0) == 0:
        return [(value, value)] * rank
    table = broadcast_to(value, (rank, 2)) if type(value) is Array else np.broadcast_to(value, (rank, 2))
    return [(row[0], row[1]) for row in table]


def _source_index(mode: str, index: Array, extent: int, reach: int) -> Array:
    """Map indices that lie up to `reach` outside an axis to those of the elements that they copy."""
    if mode not in ("wrap", "reflect", "symmetric") or extent == 1:
        return index.clip(0, extent - 1)
    if mode == "wrap":
        if reach > extent:
            return index % extent
        return choose_where(index < 0, index + extent, choose_where(index < extent, index, index - extent))
    repeats = int(mode == "symmetric")  # Whether the edge itself is mirrored.
    period = 2 * (extent - 1 + repeats)
    index = index % period if 2 * reach > period else choose_where(index < 0, -repeats - index, index)
    return choose_where(index < extent, index, period - repeats - index)


def _odd_reflection(x: Array, axis: int, width: int, repeats: int, period: int) -> Array:
    """Return as much of the leading border as one odd reflection gives, in whole periods."""
    count = min(width, (x.shape[axis] - 1 + repeats) // period * period)
    return 2 * on_axis(x, axis, slice(1)) - flip(
        on_axis(x, axis, slice(1 - repeats, 1 - repeats + count)), axis
    )


def _border(mode: str, x: Array, axis: int, width: int, option: Any) -> Array:
    """Return the leading border of an axis, for the modes that compute it."""
    if mode == "linear_ramp":
        ramp: Array = linspace(option, on_axis(x, axis, 0), width, False, dtype=x.dtype, axis=axis)
        return ramp
    value = _STATISTICS[mode](on_axis(x, axis, slice(option)), axis, keepdims=True)
    value = as_dtype(round(value) if KIND[x.dtype] in "iu" else value, x.dtype)
    return broadcast_to(value, (*x.shape[:axis], width, *x.shape[axis + 1 :]))


def _pad_axis(mode: str, x: Array, axis: int, widths: tuple[int, int], options: tuple[Any, Any]) -> Array:
    (before, after), repeats = widths, int(mode == "symmetric")
    period = x.shape[axis] - 1 + repeats
    while before or after:
        if mode not in ("reflect", "symmetric"):
            front = _border(mode, x, axis, before, options[0])
            back = _border(mode, flip(x, axis), axis, after, options[1])
        elif period > 1 or x.shape[axis] > 1:
            front = _odd_reflection(x, axis, before, repeats, period)
            back = _odd_reflection(flip(x, axis), axis, after, repeats, period)
        else:
            return gather_axes(x, {axis: filled(x._engine, (before + 1 + after,), 0, np.dtype("int64"))})
        x = concatenate([front, x, flip(back, axis)], axis, dtype=x.dtype, casting="unsafe")
        before, after = before - front.shape[axis], after - back.shape[axis]
    return x


def pad(array: ArrayLike, pad_width: Any, mode: str = "constant", **options: Any) -> Array:
    """The array with a border. The modes and their options are NumPy's."""
    x = as_array(array)
    if callable(mode):
        raise HostOnlyError("pad() with a function for its mode runs only on the host")
    if mode not in _OPTIONS:
        raise ValueError(f"mode {mode!r} is not supported")
    name, default = _OPTIONS[mode]
    if options.keys() - {name}:
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}: {options.keys() - {name}}")
    if isinstance(pad_width, dict):
        given, pad_width = pad_width, [(0, 0)] * x.ndim
        for axis, width in given.items():
            pad_width[axis] = _pairs(width, 1)[0]
    table = np.asarray(pad_width.tolist() if type(pad_width) is Array else pad_width)
    if table.dtype.kind not in "iu":
        raise TypeError("`pad_width` must be of integral type.")
    if (table < 0).any():
        raise ValueError("index can't contain negative values")
    widths = [(int(before), int(after)) for before, after in _pairs(table.tolist(), x.ndim)]
    padded = {axis: pair for axis, pair in enumerate(widths) if any(pair)}
    option = options.get(name, default)
    is_constant = mode in ("constant", "empty")
    if not is_constant and any(not x.shape[axis] for axis in padded):
        raise ValueError("can't extend an empty axis using modes other than 'constant' or 'empty'")
    if not padded:
        return cast(x, x.dtype)
    values = _pairs(0 if mode == "empty" else option, x.ndim)
    if mode in ("linear_ramp", *_STATISTICS) or (name == "reflect_type" and option == "odd"):
        for axis, pair in padded.items():
            x = _pad_axis(mode, x, axis, pair, values[axis])
        return x
    indices = {
        axis: index_range(x._engine, x.shape[axis] + sum(pair), -pair[0]) for axis, pair in padded.items()
    }
    if x.size:
        sources = {
            at: _source_index(mode, index, x.shape[at], max(padded[at])) for at, index in indices.items()
        }
        result = gather_axes(x, sources)
    else:
        shape = tuple(extent + sum(pair) for extent, pair in zip(x.shape, widths, strict=True))
        result = filled(x._engine, shape, 0, x.dtype)
    for axis, index in indices.items() if is_constant else ():
        place = align_axes(index, axis, x.ndim)
        before, after = (v if type(v) is Array else np.array(v).astype(x.dtype)[()] for v in values[axis])
        if widths[axis][0]:
            result = choose_where(place < 0, before, result, x.dtype)
        if widths[axis][1]:
            result = choose_where(place < x.shape[axis], result, after, x.dtype)
    return check_size(result)
