"""Medians and quantiles, by selection or sorting. The methods are Hyndman and Fan's, under NumPy's names."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from clcore.array import ufuncs
from clcore.array._indexing.positions import index_range, indexed_along
from clcore.array._support.dtype_rules import (
    INT64,
    KIND,
    common_dtype,
    default_float,
    inexact_dtype,
    narrowed,
    working_dtype,
)
from clcore.array._support.operands import ArrayLike, Axes, as_array, as_dtype, engine_of
from clcore.array._support.results import choose_where, filled, into
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import cast, record
from clcore.array.ranges import arange
from clcore.array.reductions import layout_of, reduced_last
from clcore.array.sorting import argsort, sort
from clcore.array.statistics import aligned_weights
from clcore.array.views import align_axes, broadcast_to, permute_axes, reshape
from clcore.schedule.kernels.sort import select

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]


def _plotting_position(alpha: float, beta: float) -> Callable[[Any, Array], Array]:
    return lambda n, q: q * n + (alpha + q * (1 - alpha - beta)) - 1


def _midpoint(position: Array) -> Array:
    """Keep a whole position, and move any other to half-way between its neighbours."""
    return (ufuncs.floor(position) + ufuncs.ceil(position)) / 2


# Each method maps the number of elements and the quantile to a position among the sorted elements.
_INTERPOLATED: dict[str, Callable[[Any, Array], Array]] = {
    "linear": lambda n, q: q * (n - 1),
    "midpoint": lambda n, q: _midpoint(q * (n - 1)),
    "averaged_inverted_cdf": lambda n, q: _midpoint(q * n) - 0.5,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(0.5, 0.5),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}
_DISCRETE: dict[str, Callable[[Any, Array], Array]] = {
    "lower": lambda n, q: ufuncs.floor(q * (n - 1)),
    "higher": lambda n, q: ufuncs.ceil(q * (n - 1)),
    "nearest": lambda n, q: ufuncs.rint(q * (n - 1)),
    "inverted_cdf": lambda n, q: ufuncs.ceil(q * n) - 1,
    "closest_observation": lambda n, q: ufuncs.rint(q * n) - 1,
}


class _Slices:
    """For each element of a result, the elements that it is computed from, along a last axis.

    They are sorted, unless it is faster to select those that so many `quantiles` need.
    """

    def __init__(
        self, x: Array, axis: Axes, keepdims: bool, skips_nan: bool, quantiles: int, weights: Array | None
    ) -> None:
        layout = layout_of(x, axis, keepdims)
        self.shape, self.length = layout.shape, layout.terms

        def slices(each: Array) -> Array:
            return reshape(reduced_last(each, layout_of(each, axis, keepdims)), (*self.shape, self.length))

        self.selects = (
            weights is None
            and KIND[x.dtype] != "c"
            and x.size > 0
            and select.beats_sorting(x._engine.planner.machine, self.length, quantiles)
        )
        if weights is None:
            self.values = slices(x) if self.selects else sort(slices(x))
        else:
            order = argsort(slices(x))
            self.values, self.weights = (
                indexed_along(slices(each), order, len(self.shape)).read() for each in (x, weights)
            )
        self.skips_nan = skips_nan and KIND[x.dtype] in "fc"
        self.spreads_nan = not skips_nan and KIND[x.dtype] in "fc"
        self.count: Any = (self.values == self.values).sum(-1) if self.skips_nan else self.length

    def at(self, index: Any) -> Array:
        """The elements at ranks that broadcast against the result, clipped to each slice's count."""
        if type(index) is int:
            return self.values[..., index]
        index = ufuncs.maximum(ufuncs.minimum(index, self.count - 1), 0)
        if self.selects:
            return self._selected(index)
        index = index[..., None]
        slices = self.values[(None,) * (index.ndim - self.values.ndim)]
        return indexed_along(slices, index, slices.ndim - 1).read()[..., 0]

    def pair(self, index: Any, step: Any) -> tuple[Array, Array]:
        """The elements at `index` and at `index + step`, which share the passes of a selection."""
        if not self.selects:
            return self.at(index), self.at(index + step)
        if type(index) is int:  # Consecutive ranks need no arithmetic, which a median would wait for.
            ranks = index_range(self.values._engine, 1 + step, index)
            both = self._selected(align_axes(ranks, 0, 1 + len(self.shape)))
            return both[0], both[-1]
        steps = arange(2, dtype=INT64, device=self.values.device)
        both = self.at(index + align_axes(steps, 0, 1 + max(np.ndim(index), len(self.shape))) * step)
        return both[0], both[1]

    def _selected(self, index: Array) -> Array:
        x, shape = self.values, (*index.shape[: index.ndim - len(self.shape)], *self.shape)
        rows = tuple(extent for extent in self.shape if extent != 1)
        ranks = permute_axes(reshape(broadcast_to(index, shape), (-1, *rows)), (*range(1, len(rows) + 1), 0))
        inputs = reshape(x, (*rows, 1, self.length)), ranks[..., None]
        found = record(x._engine, "ranked", x.dtype, (*ranks.shape, self.length), inputs, 1, self.spreads_nan)
        return reshape(permute_axes(found, (len(rows), *range(len(rows)))), shape)

    def weighted_index(self, fraction: Array) -> Array:
        """The index of the first element at which the running weight reaches a fraction of the total."""
        weights = as_dtype(self.weights, default_float(fraction._engine))
        if self.skips_nan:
            weights = choose_where(self.values == self.values, weights, 0)
        running = weights.cumsum(-1)
        total = running[..., -1]
        if (self.weights < 0).any() | ((self.count > 0) & ~(ufuncs.isfinite(total) & (total > 0))).any():
            raise ValueError("weights must be finite and not negative, and must not all be zero")
        share = as_dtype(running / total[..., None], fraction.dtype)
        return ((share < fraction[..., None]) | (share == 0)).sum(-1)

    def propagate_nan(self, result: Array) -> Array:
        if self.spreads_nan and not self.selects:
            last = self.values[..., -1]
            return choose_where(last != last, last, result, result.dtype)
        return cast(result, result.dtype)[()] if result.base is not None else result


def _median(x: Array, axis: Axes, out: Array | None, keepdims: bool, skips_nan: bool) -> Array:
    slices, dtype = _Slices(x, axis, keepdims, skips_nan, 1, None), inexact_dtype(x)
    if not slices.length:
        return into(out, filled(x._engine, slices.shape, math.nan, dtype))
    count, work = slices.count, working_dtype(dtype)
    low, high = (as_dtype(each, work) for each in slices.pair((count - 1) // 2, 1 - count % 2))
    # Adding the middle element to itself could overflow.
    middle = choose_where(low == high, low, (low + high) / 2, dtype)
    return into(out, slices.propagate_nan(middle))


def median(
    a: ArrayLike,
    axis: Axes = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The middle element, or the mean of the middle two."""
    return _median(as_array(a), axis, out, keepdims, skips_nan=False)


def nanmedian(
    a: ArrayLike,
    axis: Axes = None,
    out: Array | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The median, ignoring NaN."""
    return _median(as_array(a), axis, out, keepdims, skips_nan=True)


def _quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes,
    method: str,
    keepdims: bool,
    weights: ArrayLike,
    scale: int,
    skips_nan: bool,
) -> Array:
    engine = engine_of(a, q, weights)
    x, default = as_array(a, engine), default_float(engine)
    if KIND[x.dtype] == "c":
        raise TypeError("a must be an array of real numbers")
    if method not in _INTERPOLATED and method not in _DISCRETE:
        raise ValueError(f"{method!r} is not a valid method. Use one of: {[*_INTERPOLATED, *_DISCRETE]}")
    given = q if type(q) is Array else np.asarray(q)
    if not ((given >= 0) & (given <= scale)).all():
        raise ValueError(f"{'Quantiles' if scale == 1 else 'Percentiles'} must be in the range [0, {scale}]")
    if method == "linear" and scale == 1 and given.dtype.kind in "biu":
        method = "lower"  # The quantiles 0 and 1 are elements, and keep their dtype.
    if weights is not None:
        if method != "inverted_cdf":
            raise ValueError(f"only the method 'inverted_cdf' takes weights; got {method!r}")
        weights = broadcast_to(aligned_weights(as_array(weights, engine), x, axis), x.shape)
    slices = _Slices(x, axis, keepdims, skips_nan, given.size, weights)
    fraction = as_array(given.astype(default), engine) / scale
    fraction = align_axes(fraction, 0, fraction.ndim + len(slices.shape))
    dtype = inexact_dtype(x)
    if type(q) not in (int, float):
        dtype = common_dtype(engine, x, given.dtype.type(0) * 1.0)
    if not slices.length:
        if not skips_nan:
            raise IndexError("there is no quantile of an empty array")
        return filled(engine, (*given.shape, *slices.shape), math.nan, dtype)
    count = as_dtype(slices.count, default) if slices.skips_nan else slices.count
    if weights is not None:
        precision = narrowed(given.dtype, engine) if KIND.get(given.dtype) == "f" else default
        return slices.propagate_nan(slices.at(slices.weighted_index(as_dtype(fraction, precision))))
    if method in _DISCRETE:
        return slices.propagate_nan(slices.at(cast(_DISCRETE[method](count, fraction), INT64)))
    position = _INTERPOLATED[method](count, fraction)
    below, work = ufuncs.floor(position), working_dtype(dtype)
    index, share = cast(below, INT64), as_dtype(position - below, work)
    low, high = (as_dtype(each, work) for each in slices.pair(index, 1))
    # Interpolate from the nearer end, so that the result is exact at both.
    span = high - low
    return slices.propagate_nan(
        choose_where(share < 0.5, low + span * share, high - span * (1 - share), dtype)
    )


def _public(name: str, scale: int, skips_nan: bool) -> Callable[..., Array]:
    def function(
        a: ArrayLike,
        q: ArrayLike,
        axis: Axes = None,
        out: Array | None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: ArrayLike = None,
    ) -> Array:
        return into(out, _quantile(a, q, axis, method, keepdims, weights, scale, skips_nan))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = (
        f"The values below which {'q percent' if scale == 100 else 'a fraction q'} of the elements lie"
        f"{', leaving out NaN' if skips_nan else ''}. Only the method 'inverted_cdf' takes `weights`."
    )
    return function


quantile = _public("quantile", 1, skips_nan=False)
percentile = _public("percentile", 100, skips_nan=False)
nanquantile = _public("nanquantile", 1, skips_nan=True)
nanpercentile = _public("nanpercentile", 100, skips_nan=True)
