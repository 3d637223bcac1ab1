"""Counting elements into bins, with atomics."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clcore.array._indexing.bounds import bounds_of
from clcore.array._indexing.masks import compacted
from clcore.array._indexing.positions import counter_dtype
from clcore.array._support.comparisons import comparands, is_integer
from clcore.array._support.dtype_rules import (
    BOOL,
    INT64,
    KIND,
    PARTS,
    UINT64,
    check_cast,
    common_dtype,
    default_float,
    working_dtype,
)
from clcore.array._support.operands import ArrayLike, as_array, as_arrays, as_dtype, as_number, engine_of
from clcore.array._support.results import complex_from, part_of
from clcore.array.core.errors import HostOnlyError
from clcore.array.core.ndarray import Array
from clcore.array.core.precision import narrow
from clcore.array.core.primitives import cast, constant, scatter
from clcore.array.quantiles import quantile
from clcore.array.ranges import linspace
from clcore.array.searching import searchsorted
from clcore.array.views import align_axes, dense_strides, reshape

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]


def _count_bins(index: Array, length: int, weights: Array | None, mask: Any = np.True_) -> Array:
    """For each bin, the number of indices that name it, or the sum of their weights."""
    engine = index._engine
    if weights is None:
        counts = constant(engine, (length,), counter_dtype(index.size).type(0))
        scatter(counts, index.shape, index, counts.dtype.type(1), mask, "add")
        return as_dtype(counts, INT64)
    if weights.dtype in PARTS:
        return complex_from(
            *[_count_bins(index, length, part_of(weights, part), mask) for part in ("real", "imag")]
        )
    work = (
        default_float(engine) if KIND[weights.dtype] == "f" else UINT64 if weights.dtype == UINT64 else INT64
    )
    sums = constant(engine, (length,), work.type(0))
    scatter(sums, index.shape, index, as_dtype(weights, work), mask, "add")
    return as_dtype(sums, weights.dtype)


def _extremes(x: Array) -> tuple[Any, Any]:
    """The least and the greatest element on the host, with one wait."""
    low, high = as_array([x.min(), x.max()]).tolist()
    return x.dtype.type(low), x.dtype.type(high)


def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> Array:
    """Count each non-negative integer, or sum its weights. This may wait for the device's maximum."""
    index = as_array(x, engine_of(x, weights))
    if index.ndim != 1:
        raise ValueError(f"bincount takes a vector; got shape {index.shape}")
    if operator.index(minlength) < 0:
        raise ValueError("'minlength' must not be negative")
    if index.size:
        check_cast(index.dtype, INT64, "same_kind")
    if weights is not None:
        weights = as_array(weights, index._engine)
        check_cast(weights.dtype, default_float(index._engine), "same_kind", "weights")
        weights = as_dtype(weights, default_float(index._engine))
        if weights.shape != index.shape:
            raise ValueError("The weights and list don't have the same length.")
    is_settled = not index.size or bounds_of(index).is_within(0, operator.index(minlength))
    low, high = (0, -1) if is_settled else map(int, _extremes(index))
    if low < 0:
        raise ValueError("'list' argument must have no negative elements")
    return _count_bins(as_dtype(index, INT64), max(high + 1, operator.index(minlength)), weights)


def _limits(x: Array, given: Any) -> tuple[Any, Any]:
    low, high = map(as_number, given) if given is not None else _extremes(x) if x.size else (0, 1)
    if not (np.isfinite(low) and np.isfinite(high)):
        raise ValueError(f"the range of [{low}, {high}] is not finite")
    if low > high:
        raise ValueError("max must be larger than min in range parameter.")
    return (low - 0.5, high + 0.5) if low == high else (low, high)


def _freedman_diaconis(x: Array, span: float) -> float:
    lower, upper = quantile(x, [0.25, 0.75]).tolist()
    return float(2 * (upper - lower) * x.size ** (-1 / 3))


def _doane(x: Array, span: float) -> float:
    count, spread = x.size, float(x.std())
    if count <= 2 or not spread:
        return 0
    skewness = float((((x - x.mean()) / spread) ** 3).mean())
    error = math.sqrt(6 * (count - 2) / ((count + 1) * (count + 3)))
    return span / (1 + math.log2(count) + math.log2(1 + abs(skewness) / error))


# Each estimator returns a bin width, given the elements and their range.
_WIDTHS: dict[str, Callable[[Array, float], float]] = {
    "sqrt": lambda x, span: span / math.sqrt(x.size),
    "sturges": lambda x, span: span / (math.log2(x.size) + 1),
    "rice": lambda x, span: span / (2 * x.size ** (1 / 3)),
    "scott": lambda x, span: (24 * math.sqrt(math.pi) / x.size) ** (1 / 3) * float(x.std()),
    "doane": _doane,
    "fd": _freedman_diaconis,
    "auto": lambda x, span: min(
        max(_WIDTHS["fd"](x, span), _WIDTHS["sqrt"](x, span) / 2), _WIDTHS["sturges"](x, span)
    ),
}


def _estimated_count(name: str, x: Array, low: Any, high: Any) -> int:
    if name == "stone":
        raise HostOnlyError("the estimator 'stone' tries hundreds of histograms, and runs only on the host")
    if name not in _WIDTHS:
        raise ValueError(f"{name!r} is not a valid estimator for `bins`; use one of {[*_WIDTHS, 'stone']}")
    (inside,) = compacted((x >= low) & (x <= high), x)
    if not inside.size:
        return 1
    least, greatest = map(float, _extremes(inside))
    width = _WIDTHS[name](inside, greatest - least)
    width = max(width, 1) if width and KIND[x.dtype] in "iu" else width
    return math.ceil((float(high) - float(low)) / width) if width else 1


class _Spacing(NamedTuple):
    """Describes uniform bins. Edge i is i * step + low, except that the last edge is `high`."""

    low: Any
    high: Any
    step: Any


def _edges(x: Array, bins: Any, given_range: Any) -> tuple[Any, _Spacing | None]:
    """For integers on a device without float64, the edges may be host doubles, so that no count changes."""
    if not isinstance(bins, str) and np.iterable(bins):
        edges = comparands(x, bins)[1]
        if edges.ndim != 1 or not edges.size or (edges[1:] < edges[:-1]).any():
            raise ValueError("`bins` must be one-dimensional and increase monotonically, when an array")
        return edges, None
    low, high = _limits(x, given_range)
    count = _estimated_count(bins, x, low, high) if isinstance(bins, str) else operator.index(bins)
    if count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if is_integer(x.dtype) and not x._engine.float64:
        edges, step = np.linspace(float(low), float(high), count + 1, retstep=True)
    else:
        dtype = common_dtype(x._engine, low, high, x, 1.0)
        edges, step = linspace(low, high, count + 1, retstep=True, dtype=dtype, device=x.device)
    is_safe = (
        4 * float(np.spacing(edges.dtype.type(max(abs(float(low)), abs(float(high)))))) < step < math.inf
    )
    if not is_safe and not (edges[1:] > edges[:-1]).all():
        raise ValueError(f"Too many bins for data range. Cannot create {count} finite-sized bins.")
    return edges, _Spacing(step.dtype.type(low), step.dtype.type(high), step) if type(
        edges
    ) is Array else None


def _on_device(x: Array, edges: Any) -> Array:
    return edges if type(edges) is Array else as_array(narrow(x._engine, edges, "default"), x._engine)


def _bin_of(x: Array, edges: Any, spacing: _Spacing | None) -> tuple[Array, Array]:
    """Return each element's bin, and whether it is in any bin. The last bin includes its upper edge."""
    last, dtype = len(edges) - 2, edges.dtype
    if spacing is None:
        top = edges[-1, ...]  # If it is NaN, it sorts after every element.
        is_inside = (x <= top) | (top != top)
        index = searchsorted(edges, x, "right") - 1
        return index.clip(None, last), is_inside & (index >= 0)
    low, high, step = spacing

    def edge(index: Array) -> Array:
        return as_dtype(cast(index, step.dtype) * step + low, dtype)

    values = as_dtype(x, dtype)
    scaled = (as_dtype(values, working_dtype(dtype)) - float(low)) / (float(high) - float(low)) * (last + 1)
    guess = cast(scaled, counter_dtype(len(edges) + 1)).clip(0, last)
    # Rounding can leave an element one bin away from where the edges put it.
    guess = guess - (values < edge(guess)) + (values >= edge(guess + 1))
    return as_dtype(guess.clip(0, last), INT64), (values >= dtype.type(low)) & (values <= dtype.type(high))


def _samples(a: ArrayLike, *others: Any) -> Array:
    x = as_array(a, engine_of(a, *others))
    if x.dtype in PARTS:
        raise HostOnlyError("a histogram on a device takes real numbers")
    return cast(x, "uint8") if x.dtype == BOOL else x


def histogram_bin_edges(a: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike = None) -> Array:
    """The edges that histogram() would use."""
    x = _samples(a, bins)
    return _on_device(x, _edges(x, bins, range)[0])


def histogram(
    a: ArrayLike, bins: Any = 10, range: Any = None, density: bool | None = None, weights: ArrayLike = None
) -> tuple[Array, Array]:
    """Count or weigh the elements in each bin, and return the counts and the edges.

    Without `range`, this waits for the device to find the minimum and the maximum.
    """
    x = _samples(a, bins, weights)
    if weights is not None:
        weights = as_array(weights, x._engine)
        if weights.shape != x.shape:
            raise ValueError("weights should have the same shape as a.")
        if isinstance(bins, str):
            raise TypeError("Automated estimation of the number of bins is not supported for weighted data")
    edges, spacing = _edges(x, bins, range)
    index, is_inside = _bin_of(x, edges, spacing)
    counts = _count_bins(index, len(edges) - 1, weights, is_inside)
    if density:
        counts = (
            counts / as_dtype(_on_device(x, edges[1:] - edges[:-1]), default_float(x._engine)) / counts.sum()
        )
    return counts, _on_device(x, edges)


def histogramdd(
    sample: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Array, list[Array]]:
    """histogram() of points: the rows of an array, or a sequence with a vector for each coordinate."""
    points = _samples(sample, weights)
    if points.ndim > 2:
        raise ValueError(f"the sample must have at most two axes; got shape {points.shape}")
    if points.ndim < 2:
        columns = [reshape(points, points.size)]
    else:
        columns = list(points.T if hasattr(sample, "shape") else points)
    engine, rank = points._engine, len(columns)
    bins = list(bins) if np.iterable(bins) else [bins] * rank
    ranges = [None] * rank if range is None else range
    if len(bins) != rank or len(ranges) != rank:
        raise ValueError("`bins` and `range` must have one entry for each dimension of the sample")
    grids = [_edges(*each) for each in zip(columns, bins, ranges, strict=True)]
    shape = [len(edges) - 1 for edges, _ in grids]
    index: Any = 0
    is_inside: Any = True
    for column, grid, stride in zip(columns, grids, dense_strides(shape), strict=True):
        place, has_bin = _bin_of(column, *grid)
        index, is_inside = index + place * stride, is_inside & has_bin
    default = default_float(engine)
    weights = None if weights is None else as_dtype(as_array(weights, engine), default)
    counts = as_dtype(reshape(_count_bins(index, math.prod(shape), weights, is_inside), shape), default)
    if density:
        counts = counts / counts.sum()
        for axis, (edges, _) in enumerate(grids):
            counts = counts / align_axes(_on_device(points, edges[1:] - edges[:-1]), axis, rank)
    return counts, [_on_device(points, edges) for edges, _ in grids]


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike = None,
) -> tuple[Array, Array, Array]:
    """histogramdd() of two coordinates."""
    is_shared = hasattr(bins, "__len__") and len(bins) != 2
    counts, edges = histogramdd(as_arrays(x, y), [bins, bins] if is_shared else bins, range, density, weights)
    return counts, edges[0], edges[1]
