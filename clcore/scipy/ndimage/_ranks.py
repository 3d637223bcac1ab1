"""Filters that choose an element of each window: the least, the greatest, or one of another rank."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import clcore.array as xp
from clcore.array._sliding import stencil
from clcore.array._support.operands import ArrayLike, Axes, as_dtype
from clcore.array.core.ndarray import Array
from clcore.scipy.ndimage._arguments import checked_axes, on_host, output_dtype, per_axis, real_input
from clcore.scipy.ndimage._stencils import (
    Host,
    Ints,
    Modes,
    converted,
    filter_mode,
    finished,
    footprint_of,
    laid_out,
    reaches,
    running,
    warn_of_size,
    widest_float,
)


def _comparable(x: Array, mode: str, cval: Any) -> Array:
    """The input in a dtype that holds the fill too."""
    if x.dtype.kind not in "biu":
        return x if x.dtype.itemsize >= 4 else as_dtype(x, np.dtype("float32"))
    low, high = (0, 1) if x.dtype.kind == "b" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    fits = mode != "constant" or (low <= cval <= high and cval % 1 == 0)
    return x if fits else as_dtype(x, widest_float(x))


def _line(x: Array, op: str, size: int, axis: int, mode: str, cval: Any, origin: int, flipped: bool) -> Array:
    (before,), mode = reaches((size,), [origin], flipped), filter_mode(mode)
    return running(_comparable(x, mode, cval), op, axis, size, before, mode, cval)


def _extreme1d(
    op: str, input: ArrayLike, size: int, axis: int, output: Any, mode: str, cval: Any, origin: int
) -> Array:
    x = real_input(input)
    axis, dtype = normalize_axis_index(axis, x.ndim), output_dtype(output, x)
    if size < 1:
        raise RuntimeError(f"size must be at least 1; got {size}")
    return finished(output, _line(x, op, operator.index(size), axis, mode, cval, origin, False), dtype, x)


def minimum_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    """The least of `size` neighbours along one axis."""
    return _extreme1d("minimum", input, size, axis, output, mode, cval, origin)


def maximum_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    """The greatest of `size` neighbours along one axis."""
    return _extreme1d("maximum", input, size, axis, output, mode, cval, origin)


def extreme(
    op: str,
    input: ArrayLike,
    size: Ints | None,
    footprint: ArrayLike,
    structure: ArrayLike,
    output: Any,
    mode: Modes,
    cval: Any,
    origin: Ints,
    axes: Axes,
    flipped: bool = False,
) -> Array:
    """The "minimum" of the elements less the structure, or the "maximum" of the elements plus it."""
    warn_of_size(size, footprint)
    result = x = real_input(input)
    dtype, axes = output_dtype(output, x), checked_axes(axes, x.ndim)
    if structure is not None:
        structure = on_host(structure, float)
        footprint = np.ones(structure.shape, bool) if footprint is None else footprint
    if footprint is not None:
        footprint = on_host(footprint, bool)
        if not footprint.any():
            raise ValueError("footprint must have an element that is not zero")
        size = footprint.shape
    elif size is None:
        raise RuntimeError("give a size or a footprint")

    if structure is None and (footprint is None or footprint.all()):  # A box takes one axis at a time.
        lists = [
            per_axis(*each)
            for each in ((size, len(axes), "size"), (mode, len(axes), "mode"), (origin, len(axes), "origin"))
        ]
        for axis, length, own_mode, shift in zip(axes, *lists, strict=True):
            if length > 1:
                result = converted(
                    _line(result, op, int(length), axis, own_mode, cval, shift, flipped), dtype
                )
        return finished(output, result, dtype, x)

    shape, before = laid_out(footprint.shape, origin, axes, x.ndim, "footprint", flipped)
    if structure is not None and structure.shape != footprint.shape:
        raise RuntimeError(f"structure has the shape {structure.shape}, but footprint has {footprint.shape}")
    order, mode = slice(None, None, -1 if flipped else 1), filter_mode(mode)
    chosen = footprint.ravel()[order]
    taps = np.argwhere(chosen.reshape(shape))

    def apply(x: Array, part: slice, fill: Any, heights: Host | None) -> Array:
        return stencil(
            x, op, shape, before, taps[part], mode, fill, None if heights is None else heights[part]
        )

    heights = None if structure is None else structure.ravel()[order][chosen] * (1 if op == "maximum" else -1)
    if heights is None or x.dtype.kind not in "biu":
        return finished(output, apply(_comparable(x, mode, cval), slice(None), cval, heights), dtype, x)
    # SciPy adds the first height in floats, and the others in the input's dtype, where a sum may wrap.
    whole = as_dtype(x, np.dtype("uint8")) if x.dtype.kind == "b" else x
    with np.errstate(invalid="ignore"):
        fill, steps = (np.asarray(each).astype(np.int64).astype(whole.dtype) for each in (cval, heights))
    result = apply(as_dtype(whole, widest_float(x)), slice(1), fill, heights)
    if len(taps) > 1:
        result = getattr(xp, op)(result, as_dtype(apply(whole, slice(1, None), fill, steps), result.dtype))
    return finished(output, result, dtype, x)


def minimum_filter(
    input: ArrayLike,
    size: Ints | None = None,
    footprint: ArrayLike = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The least element of a box or a footprint around each element."""
    return extreme("minimum", input, size, footprint, None, output, mode, cval, origin, axes)


def maximum_filter(
    input: ArrayLike,
    size: Ints | None = None,
    footprint: ArrayLike = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The greatest element of a box or a footprint around each element."""
    return extreme("maximum", input, size, footprint, None, output, mode, cval, origin, axes)


def _ranked(
    rank_among: Callable[[int], int],
    input: ArrayLike,
    size: Ints | None,
    footprint: ArrayLike,
    output: Any,
    mode: Modes,
    cval: Any,
    origin: Ints,
    axes: Axes,
) -> Array:
    x = real_input(input)
    dtype, axes = output_dtype(output, x), checked_axes(axes, x.ndim)
    footprint = footprint_of(size, footprint, len(axes))
    shape, before = laid_out(footprint.shape, origin, axes, x.ndim, "footprint")
    taps = np.argwhere(footprint.reshape(shape))
    rank = rank_among(len(taps))
    if not -len(taps) <= rank < len(taps):
        raise RuntimeError(f"there is no rank {rank} among the {len(taps)} elements of a window")
    rank %= len(taps)
    if rank in (0, len(taps) - 1):
        if not isinstance(mode, str):
            modes = dict(zip(axes, per_axis(mode, len(axes), "mode"), strict=True))
            mode = [modes.get(axis, "constant") for axis in range(x.ndim)]
        origins = [reach - length // 2 for reach, length in zip(before, shape, strict=True)]
        op = "maximum" if rank else "minimum"
        return extreme(op, x, None, footprint.reshape(shape), None, output, mode, cval, origins, None)
    mode = filter_mode(mode)
    return finished(
        output,
        stencil(_comparable(x, mode, cval), "rank", shape, before, taps, mode, cval, rank=rank),
        dtype,
        x,
    )


def rank_filter(
    input: ArrayLike,
    rank: int,
    size: Ints | None = None,
    footprint: ArrayLike = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The element of some rank in a box or a footprint around each element. -1 is the greatest."""
    rank = operator.index(rank)
    return _ranked(lambda _: rank, input, size, footprint, output, mode, cval, origin, axes)


def median_filter(
    input: ArrayLike,
    size: Ints | None = None,
    footprint: ArrayLike = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The median of a box or a footprint around each element. Of two in the middle, it is the greater."""
    return _ranked(lambda count: count // 2, input, size, footprint, output, mode, cval, origin, axes)


def percentile_filter(
    input: ArrayLike,
    percentile: float,
    size: Ints | None = None,
    footprint: ArrayLike = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """A percentile of a box or a footprint around each element. A negative one counts down from 100."""
    if not -100 <= percentile <= 100:
        raise RuntimeError(f"percentile must be from -100 to 100; got {percentile}")
    share = float(percentile) + 100 * (percentile < 0)
    return _ranked(
        lambda count: min(int(count * share / 100), count - 1),
        input,
        size,
        footprint,
        output,
        mode,
        cval,
        origin,
        axes,
    )
