"""Reductions that ignore NaN. nanmedian, nanquantile and nanpercentile are in quantiles.py."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from clcore.array import reductions, statistics
from clcore.array._support.dtype_rules import KIND, DTypeLike
from clcore.array._support.operands import ArrayLike, Axes, as_array
from clcore.array._support.results import choose_where, into
from clcore.array.core.ndarray import Array
from clcore.array.reductions import as_mask, reduce_fully
from clcore.array.views import is_only_axis

__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod", "nanstd",
    "nansum", "nanvar",
]  # fmt: skip


def _replace_nan(a: ArrayLike, value: float) -> Array:
    x = as_array(a)
    return choose_where(x != x, value, x, x.dtype) if KIND[x.dtype] in "fc" else x


def _not_nan(x: Array, where: ArrayLike) -> Any:
    if KIND[x.dtype] not in "fc":
        return where
    return x == x if where is True else (x == x) & as_mask(where, x)


def nansum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """sum(), with NaN as 0."""
    return reductions.sum(_replace_nan(a, 0), axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """prod(), with NaN as 1."""
    return reductions.prod(_replace_nan(a, 1), axis, dtype, out, keepdims, initial, where)


def nancumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Array | None = None
) -> Array:
    """cumsum(), with NaN as 0."""
    return reductions.cumsum(_replace_nan(a, 0), axis, dtype, out)


def nancumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: Array | None = None
) -> Array:
    """cumprod(), with NaN as 1."""
    return reductions.cumprod(_replace_nan(a, 1), axis, dtype, out)


def nanmax(
    a: ArrayLike,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """The greatest element that is not NaN, or NaN if there is none."""
    x = as_array(a)
    op = "fmax" if KIND[x.dtype] in "fc" else "maximum"
    return reduce_fully(op, x, axis, x.dtype, out, keepdims, initial, where)


def nanmin(
    a: ArrayLike,
    axis: Axes = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """The least element that is not NaN, or NaN if there is none."""
    x = as_array(a)
    op = "fmin" if KIND[x.dtype] in "fc" else "minimum"
    return reduce_fully(op, x, axis, x.dtype, out, keepdims, initial, where)


def _position(find: Callable[..., Array], x: Array, worst: float, axis: int | None, keepdims: bool) -> Array:
    result = find(_replace_nan(x, worst), axis, keepdims=keepdims)
    if KIND[x.dtype] in "fc" and (x != x).all(axis).any():
        raise ValueError("All-NaN slice encountered")
    return result


def nanargmax(
    a: ArrayLike, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """argmax(), ignoring NaN. It waits for the device, to raise ValueError for an all-NaN slice."""
    return into(out, _position(reductions.argmax, as_array(a), -math.inf, axis, keepdims))


def nanargmin(
    a: ArrayLike, axis: int | None = None, out: Array | None = None, *, keepdims: bool = False
) -> Array:
    """argmin(), ignoring NaN. It waits for the device, to raise ValueError for an all-NaN slice."""
    return into(out, _position(reductions.argmin, as_array(a), math.inf, axis, keepdims))


def nanmean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """The arithmetic mean, ignoring NaN."""
    x = as_array(a)
    return statistics.mean(
        x, None if is_only_axis(x, axis) else axis, dtype, out, keepdims, where=_not_nan(x, where)
    )


def _spread(
    function: Callable[..., Array],
    x: Array,
    axis: Axes,
    out: Any,
    keepdims: bool,
    where: ArrayLike,
    **options: Any,
) -> Array:
    mask, axis = _not_nan(x, where), None if is_only_axis(x, axis) else axis
    result = function(x, axis, keepdims=keepdims, where=mask, **options)
    if KIND[x.dtype] in "fc":  # With too few numbers var() gives inf, but here NumPy gives NaN.
        count = mask.sum(axis, keepdims=keepdims)
        result = choose_where(count > (options["correction"] or options["ddof"]), result, math.nan)
    return into(out, result)


def nanvar(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    """The variance, ignoring NaN."""
    options = {"dtype": dtype, "ddof": ddof, "mean": mean, "correction": correction}
    return _spread(statistics.var, as_array(a), axis, out, keepdims, where, **options)


def nanstd(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    """The standard deviation, ignoring NaN."""
    options = {"dtype": dtype, "ddof": ddof, "mean": mean, "correction": correction}
    return _spread(statistics.std, as_array(a), axis, out, keepdims, where, **options)
