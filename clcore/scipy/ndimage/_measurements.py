"""Statistics of labelled regions."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import clcore.array as xp
from clcore import lang
from clcore.array._support.operands import ArrayLike, as_array, as_number, engine_of
from clcore.array.core.ndarray import Array
from clcore.scipy.ndimage._arguments import real_input
from clcore.scipy.ndimage._regions import ManyRegions, OneRegion, Regions, along, position_dtype, regions_of


def _mean(regions: Regions, values: Array) -> Array:
    totals, counts = regions.reduce("sum", values)
    return totals / counts.astype(float)


def sum_labels(input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None) -> Array:
    """The sum over each region that `index` names, which is one label or an array of them.

    Without `index` all positive labels are one region, and without `labels` the whole input is.
    """
    regions = regions_of(input, labels, index)
    return regions.in_order(regions.reduce("sum", regions.values)[0])


def mean(input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None) -> Array:
    """The mean of each region, chosen as in `sum_labels`. That of an empty one is NaN."""
    regions = regions_of(input, labels, index)
    return regions.in_order(_mean(regions, regions.values))


def variance(input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None) -> Array:
    """The mean squared deviation from each region's mean. Regions are chosen as in `sum_labels`."""
    regions = regions_of(input, labels, index)
    deviations = regions.values - regions.spread(_mean(regions, regions.values))
    return regions.in_order(_mean(regions, deviations * deviations.conj()))


def standard_deviation(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Array:
    """The square root of `variance`."""
    return xp.sqrt(variance(input, labels, index))


def center_of_mass(input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None) -> Any:
    """Each region's mean coordinates, weighted by the input: a tuple of floats, or a list of such tuples.

    Regions are chosen as in `sum_labels`. It waits for the result.
    """
    image = as_array(input, engine_of(input, labels, index))
    if not image.ndim:
        raise ValueError("center_of_mass needs an input with at least one axis")
    regions = regions_of(image, labels, index)
    weights = regions.values
    moments = [regions.reduce("sum", weights * along(image, axis, float))[0] for axis in range(image.ndim)]
    masses = regions.reduce("sum", weights)[0]
    return _tuples(regions.in_order(xp.stack(moments, axis=-1) / masses[..., None]))


def _tuples(points: Array) -> Any:
    if points.ndim == 1:
        return tuple(points.tolist())
    return list(map(tuple, points.reshape(-1, points.shape[-1]).tolist()))


def _flipped(bits: Array) -> Array:
    """The bits of floats, changed to sort as the floats do. A second call undoes it."""
    return xp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


class _Extreme:
    """The "min" or "max" of each region, found among integers that sort as the values do."""

    def __init__(self, op: str, regions: Regions) -> None:
        values, is_one = real_input(regions.values), isinstance(regions, OneRegion)
        self.op, self.regions, self.is_float = op, regions, values.dtype.kind not in "biu"
        if self.is_float:
            wide = values.astype(values.dtype if values.itemsize >= 4 else "float32") + 0  # -0.0 becomes 0.0.
            limits = np.iinfo(f"int{8 * wide.itemsize}")
            # In SciPy a NaN is the minimum of a single region, but sorts last when there are many.
            nan = limits.min if is_one and op == "min" else limits.max
            self.keys = xp.where(xp.isnan(wide), nan, _flipped(wide.view(limits.dtype)))
        else:
            self.keys = values if values.itemsize >= 4 else values.astype("int32")
        self.best, self.counts = regions.reduce(op, self.keys)
        if isinstance(regions, OneRegion) and regions.mask is not None and not self.counts.item():
            raise ValueError(f"the region has no elements, so it has no {op}imum")

    def values(self) -> Array:
        best = _flipped(self.best).view(f"float{8 * self.best.itemsize}") if self.is_float else self.best
        return self.regions.in_order(xp.where(self.counts > 0, best, 0).astype(self.regions.values.dtype))

    def positions(self) -> Any:
        regions, keys = self.regions, self.keys
        flat = xp.arange(keys.size, dtype=position_dtype(keys.size), device=keys.device).reshape(keys.shape)
        op, other = (
            ("max", -1) if self.op == "max" and isinstance(regions, ManyRegions) else ("min", keys.size)
        )
        found = regions.reduce(op, xp.where(keys == regions.spread(self.best), flat, other))[0]
        host = xp.to_numpy(regions.in_order(xp.where(self.counts > 0, found, 0)))
        points = np.transpose(np.unravel_index(host.ravel(), keys.shape)).tolist() if keys.ndim else [()]
        return list(map(tuple, points)) if host.ndim else tuple(points[0])


def minimum(input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None) -> Array:
    """The least value of each region, chosen as in `sum_labels`. An empty one among many gives 0."""
    return _Extreme("min", regions_of(input, labels, index)).values()


def maximum(input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None) -> Array:
    """The greatest value of each region, chosen as in `sum_labels`. An empty one among many gives 0."""
    return _Extreme("max", regions_of(input, labels, index)).values()


def minimum_position(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Any:
    """Where each `minimum` first is: a tuple of ints, or a list of such tuples. It waits for the result."""
    return _Extreme("min", regions_of(input, labels, index)).positions()


def maximum_position(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> Any:
    """As `minimum_position`, for the `maximum`. With an array as `index`, the last of equal ones counts."""
    return _Extreme("max", regions_of(input, labels, index)).positions()


def extrema(
    input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None
) -> tuple[Array, Array, Any, Any]:
    """The results of `minimum`, `maximum`, `minimum_position` and `maximum_position`."""
    regions = regions_of(input, labels, index)
    least, greatest = _Extreme("min", regions), _Extreme("max", regions)
    return least.values(), greatest.values(), least.positions(), greatest.positions()


def median(input: ArrayLike, labels: ArrayLike | None = None, index: ArrayLike | None = None) -> Array:
    """The median of each region, chosen as in `sum_labels`. That of an empty one is NaN."""
    regions = regions_of(input, labels, index)
    values = real_input(regions.values)
    if isinstance(regions, OneRegion):
        return xp.median(values if regions.mask is None else values[regions.mask])
    values, slots = values.reshape(-1), regions.slots.reshape(-1)
    counts = xp.bincount(slots, minlength=regions.count + 1)
    starts, order = xp.cumsum(counts) - counts, xp.lexsort((values, slots))
    dtype = float if values.dtype.kind in "biu" else values.dtype
    low, high = (
        values[xp.take(order, starts + at, mode="clip")].astype(dtype)
        if values.size
        else counts.astype(dtype)
        for at in ((counts - 1) // 2, counts // 2)
    )
    counts[-1] = 0  # An index of NaN matches no label, and so has the slot of all others.
    return regions.in_order(xp.where(counts > 0, (low + high) / 2, np.nan))


def histogram(
    input: ArrayLike,
    min: float,
    max: float,
    bins: int,
    labels: ArrayLike | None = None,
    index: ArrayLike | None = None,
) -> Array:
    """Count each region's values in `bins` equal bins from `min` to `max`, along the result's last axis.

    Regions are chosen as in `sum_labels`.
    """
    if labels is None and index is not None:
        raise ValueError("index needs labels to choose from")
    low, high = as_number(min), as_number(max)
    if operator.index(bins) < 1 or not low <= high:
        raise ValueError(f"a histogram needs bins > 0 and min <= max; got {bins} bins from {low} to {high}")
    regions = regions_of(input, labels, index)
    values = real_input(regions.values)
    edges = xp.asarray(
        np.linspace(low, high, bins + 1).astype(values._engine.dtype(float)), device=values.device
    )
    found = xp.searchsorted(edges[:-1], values, side="right") - 1
    is_counted, count = (found >= 0) & (values <= edges[-1]), 1
    if isinstance(regions, ManyRegions):
        found, count = found + regions.slots.astype("int64") * bins, regions.count + 1
        is_counted &= regions.slots < regions.count
    elif regions.mask is not None:
        is_counted &= regions.mask
    cells = xp.where(is_counted, found, count * bins).reshape(-1)
    table = xp.bincount(cells, minlength=count * bins + 1)[:-1]
    return regions.in_order(table.reshape(count, bins)) if isinstance(regions, ManyRegions) else table


@lang.jit(boundscheck=False)
def _bound(lows: Any, highs: Any, rows: Any, shape: Any) -> None:
    """Widen each label's box by the ends of its runs along the last axis."""
    for row, x in lang.prange(rows.shape):
        label, last = rows[row, x], len(shape) - 1
        if 0 < label <= lows.shape[0]:
            box = int(label) - 1
            if x == rows.shape[1] - 1 or rows[row, x + 1] != label:
                lang.atomic_max(highs, (box, last), x + 1)
            if x == 0 or rows[row, x - 1] != label:
                lang.atomic_min(lows, (box, last), x)
                rest = row
                for axis in range(last - 1, -1, -1):
                    rest, at = divmod(rest, shape[axis])
                    lang.atomic_min(lows, (box, axis), at)
                    lang.atomic_max(highs, (box, axis), at + 1)


def find_objects(input: ArrayLike, max_label: int = 0) -> list[tuple[slice, ...] | None]:
    """The bounding box of each label from 1 to `max_label` or the greatest, as slices, or None if absent.

    It waits for the result.
    """
    labels = real_input(input)
    if labels.dtype.kind not in "biu":
        raise TypeError(f"labels must be integers; got {labels.dtype}")
    count = operator.index(max_label)
    count = count if count > 0 else max(int(labels.max().item()), 0)
    if not (labels.ndim and labels.size and count):
        return [() if labels.size and labels.item() == each + 1 else None for each in range(count)]
    shape, dtype = (count, labels.ndim), position_dtype(labels.size)
    lows, highs = (xp.full(shape, start, dtype, device=labels.device) for start in (labels.size, 0))
    _bound(lows, highs, labels.reshape(-1, labels.shape[-1]), labels.shape)
    boxes = zip(lows.tolist(), highs.tolist(), strict=True)
    return [tuple(map(slice, low, high)) if high[0] else None for low, high in boxes]
