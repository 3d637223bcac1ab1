"""Filters by a user's Python function, which clcore.lang compiles."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import clcore.array as xp
from clcore import lang
from clcore.array._support.operands import ArrayLike, Axes, as_dtype
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import iota
from clcore.schedule.sizes import dense_strides
from clcore.scipy.ndimage._arguments import checked_axes, output_dtype, real_input
from clcore.scipy.ndimage._stencils import (
    Ints,
    filter_mode,
    finished,
    footprint_of,
    laid_out,
    padded,
    reaches,
    widest_float,
)


def _positional(
    function: Callable[..., Any], count: int, extra: Sequence[Any], keywords: Any
) -> tuple[Any, ...]:
    """The arguments that follow the first `count`, all by position, since compiled code has no `**`."""
    if not keywords:
        return tuple(extra)
    bound = inspect.signature(function).bind(*[None] * count, *extra, **keywords)
    if refused := [
        name
        for name in keywords
        if name not in bound.arguments
        or bound.signature.parameters[name].kind is inspect.Parameter.KEYWORD_ONLY
    ]:
        raise TypeError(f"extra_keywords must name parameters that can be given by position; got {refused}")
    bound.apply_defaults()
    return bound.args[count:]


@lru_cache(64)
def _each_window(count: int) -> Callable[..., None]:
    """The loop for windows of one size. As a constant, that lets a window stay in a work-item's memory."""

    @lang.jit
    def each_window(out: Any, whole: Any, starts: Any, offsets: Any, function: Any, extra: Any) -> None:
        for i in lang.prange(out.size):
            values = np.empty(count, whole.dtype)
            for tap in range(count):
                values[tap] = whole[starts[i] + offsets[tap]]
            out[i] = function(values, *extra)

    return each_window


@lang.jit
def _each_line(out: Any, whole: Any, function: Any, extra: Any) -> None:
    for i in lang.prange(out.shape[0]):
        function(whole[i], out[i], *extra)


def generic_filter(
    input: ArrayLike,
    function: Callable[..., Any],
    size: Ints | None = None,
    footprint: ArrayLike = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: dict[str, Any] | None = None,
    *,
    axes: Axes = None,
) -> Array:
    """Call `function(values, ...)` on the elements of each window, as a vector of floats in C order.

    The function must be one that `clcore.jit` code can call. Its calls run in any order.
    """
    x = real_input(input)
    dtype, axes, mode = output_dtype(output, x), checked_axes(axes, x.ndim), filter_mode(mode)
    footprint = footprint_of(size, footprint, len(axes))
    shape, before = laid_out(footprint.shape, origin, axes, x.ndim, "footprint")
    if not footprint.any():
        raise ValueError("footprint must have an element that is not zero")
    result = xp.empty_like(x, widest_float(x), shape=x.size)
    if x.size:
        whole = padded(as_dtype(x, result.dtype), shape, before, mode, cval)
        strides = dense_strides(whole.shape)
        starts = iota(x._engine, x.shape, strides).ravel()
        offsets = xp.asarray(np.argwhere(footprint.reshape(shape)) @ np.array(strides, int), device=x.device)
        _each_window(offsets.size)(
            result,
            whole.ravel(),
            starts,
            offsets,
            function,
            _positional(function, 1, extra_arguments, extra_keywords),
        )
    return finished(output, result.reshape(x.shape), dtype, x)


def generic_filter1d(
    input: ArrayLike,
    function: Callable[..., Any],
    filter_size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: dict[str, Any] | None = None,
) -> Array:
    """Call `function(line, out, ...)` on each line along an axis, padded by `filter_size - 1` elements.

    The function fills `out`. It must be one that `clcore.jit` code can call. Lines run in any order.
    """
    x = real_input(input)
    dtype, axis, mode = output_dtype(output, x), normalize_axis_index(axis, x.ndim), filter_mode(mode)
    if operator.index(filter_size) < 1:
        raise RuntimeError(f"filter_size must be at least 1; got {filter_size}")
    (before,), lines = reaches((filter_size,), [origin]), xp.moveaxis(x, axis, -1)
    result = xp.zeros_like(x, widest_float(x), shape=(math.prod(lines.shape[:-1]), lines.shape[-1]))
    if x.size:
        whole = padded(
            as_dtype(lines, result.dtype).reshape(result.shape), (1, filter_size), (0, before), mode, cval
        )
        _each_line(result, whole, function, _positional(function, 2, extra_arguments, extra_keywords))
    return finished(output, xp.moveaxis(result.reshape(lines.shape), -1, axis), dtype, x)
