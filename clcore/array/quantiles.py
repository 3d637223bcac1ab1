"""Medians and quantiles, by sorting. The methods are those of Hyndman and Fan, under NumPy's names."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from clcore.array import ufuncs
from clcore.array._support.operands import (
    INT64,
    KIND,
    ArrayLike,
    Axes,
    as_array,
    as_dtype,
    choose_where,
    common_dtype,
    default_float,
    engine_of,
    filled,
    inexact_dtype,
    into,
    narrowed,
    working_dtype,
)
from clcore.array._support.positions import places_along
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import cast
from clcore.array.reductions import layout_of, reduced_last
from clcore.array.sorting import argsort, sort
from clcore.array.statistics import aligned_weights
from clcore.array.views import broadcast_to, lying_along, reshape

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]


def _plotting(alpha: float, beta: float) -> Callable[[Any, Array], Array]:
    return lambda n, q: q * n + (alpha + q * (1 - alpha - beta)) - 1


def _between(place: Array) -> Array:
    """A whole place itself, and any other as half-way between its neighbours."""
    return (ufuncs.floor(place) + ufuncs.ceil(place)) / 2


# From the number of elements and the quantile to a place among the sorted elements.
_INTERPOLATED: dict[str, Callable[[Any, Array], Array]] = {
    "linear": lambda n, q: q * (n - 1),
    "midpoint": lambda n, q: _between(q * (n - 1)),
    "averaged_inverted_cdf": lambda n, q: _between(q * n) - 0.5,
    "interpolated_inverted_cdf": _plotting(0, 1),
    "hazen": _plotting(0.5, 0.5),
    "weibull": _plotting(0, 0),
    "median_unbiased": _plotting(1 / 3, 1 / 3),
    "normal_unbiased": _plotting(3 / 8, 3 / 8),
}
_PICKED: dict[str, Callable[[Any, Array], Array]] = {
    "lower": lambda n, q: ufuncs.floor(q * (n - 1)),
    "higher": lambda n, q: ufuncs.ceil(q * (n - 1)),
    "nearest": lambda n, q: ufuncs.rint(q * (n - 1)),
    "inverted_cdf": lambda n, q: ufuncs.ceil(q * n) - 1,
    "closest_observation": lambda n, q: ufuncs.rint(q * n) - 1,
}


class _Lines:
    """The sorted elements that go into each of a result's."""

    def __init__(
        self, x: Array, axis: Axes, keepdims: bool, skips_nan: bool, weights: Array | None = None
    ) -> None:
        layout = layout_of(x, axis, keepdims)
        self.shape, self.length = layout.shape, layout.terms

        def lines(each: Array) -> Array:
            return reshape(reduced_last(each, layout_of(each, axis, keepdims)), (*self.shape, self.length))

        if weights is None:
            self.sorted = sort(lines(x))
        else:
            order = argsort(lines(x))
            self.sorted, self.weights = (
                places_along(lines(each), order, len(self.shape)).read() for each in (x, weights)
            )
        self.skips_nan = skips_nan and KIND[x.dtype] in "fc"
        self.count: Any = (self.sorted == self.sorted).sum(-1) if self.skips_nan else self.length

    def at(self, index: Any) -> Array:
        """For indices that broadcast against the result, clipped to each line's numbers."""
        if type(index) is int:
            return self.sorted[..., index]
        index = ufuncs.maximum(ufuncs.minimum(index, self.count - 1), 0)[..., None]
        lines = self.sorted[(None,) * (index.ndim - self.sorted.ndim)]
        return places_along(lines, index, lines.ndim - 1).read()[..., 0]

    def weighted_place(self, fraction: Array) -> Array:
        """The index of the first element at which the running weight reaches a fraction of the total."""
        weights = as_dtype(self.weights, default_float(fraction._engine))
        if self.skips_nan:
            weights = choose_where(self.sorted == self.sorted, weights, 0)
        running = weights.cumsum(-1)
        total = running[..., -1]
        if (self.weights < 0).any() | ((self.count > 0) & ~(ufuncs.isfinite(total) & (total > 0))).any():
            raise ValueError("weights must be finite and not negative, and must not all be zero")
        share = as_dtype(running / total[..., None], fraction.dtype)
        return ((share < fraction[..., None]) | (share == 0)).sum(-1)

    def finished(self, result: Array) -> Array:
        if KIND[self.sorted.dtype] in "fc" and not self.skips_nan:
            last = self.sorted[..., -1]
            return choose_where(last != last, last, result, result.dtype)
        return cast(result, result.dtype)[()] if result.base is not None else result


def _median(x: Array, axis: Axes, out: Array | None, keepdims: bool, skips_nan: bool) -> Array:
    lines, dtype = _Lines(x, axis, keepdims, skips_nan), inexact_dtype(x)
    if not lines.length:
        return into(out, filled(x._engine, lines.shape, math.nan, dtype))
    count, work = lines.count, working_dtype(dtype)
    low, high = as_dtype(lines.at((count - 1) // 2), work), as_dtype(lines.at(count // 2), work)
    # Adding the middle element to itself could overflow.
    middle = choose_where(low == high, low, (low + high) / 2, dtype)
    return into(out, lines.finished(middle))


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
    """median(), without NaN."""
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
    x, fine = as_array(a, engine), default_float(engine)
    if KIND[x.dtype] == "c":
        raise TypeError("a must be an array of real numbers")
    if method not in _INTERPOLATED and method not in _PICKED:
        raise ValueError(f"{method!r} is not a valid method. Use one of: {[*_INTERPOLATED, *_PICKED]}")
    given = q if type(q) is Array else np.asarray(q)
    if not ((given >= 0) & (given <= scale)).all():
        raise ValueError(f"{'Quantiles' if scale == 1 else 'Percentiles'} must be in the range [0, {scale}]")
    if method == "linear" and scale == 1 and given.dtype.kind in "biu":
        method = "lower"  # The quantiles 0 and 1 are elements, and keep their dtype.
    if weights is not None:
        if method != "inverted_cdf":
            raise ValueError(f"only the method 'inverted_cdf' takes weights; got {method!r}")
        weights = broadcast_to(aligned_weights(as_array(weights, engine), x, axis), x.shape)
    lines = _Lines(x, axis, keepdims, skips_nan, weights)
    fraction = as_array(given.astype(fine), engine) / scale
    fraction = lying_along(fraction, 0, fraction.ndim + len(lines.shape))
    dtype = inexact_dtype(x)
    if type(q) not in (int, float):
        dtype = common_dtype(engine, x, given.dtype.type(0) * 1.0)
    if not lines.length:
        if not skips_nan:
            raise IndexError("there is no quantile of an empty array")
        return filled(engine, (*given.shape, *lines.shape), math.nan, dtype)
    count = as_dtype(lines.count, fine) if lines.skips_nan else lines.count
    if weights is not None:
        precision = narrowed(given.dtype, engine) if KIND.get(given.dtype) == "f" else fine
        return lines.finished(lines.at(lines.weighted_place(as_dtype(fraction, precision))))
    if method in _PICKED:
        return lines.finished(lines.at(cast(_PICKED[method](count, fraction), INT64)))
    place = _INTERPOLATED[method](count, fraction)
    below, work = ufuncs.floor(place), working_dtype(dtype)
    index, share = cast(below, INT64), as_dtype(place - below, work)
    low, high = as_dtype(lines.at(index), work), as_dtype(lines.at(index + 1), work)
    # From the nearer end, so that each end is met exactly.
    span = high - low
    return lines.finished(choose_where(share < 0.5, low + span * share, high - span * (1 - share), dtype))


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
