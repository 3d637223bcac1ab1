"""Distinct elements and membership, by sorting. These wait for the device if a length depends on data."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from clcore.array._indexing.masks import compacted, true_indices
from clcore.array._indexing.positions import gather, gather_axes, index_range
from clcore.array._support.comparisons import comparands, whole_numbers
from clcore.array._support.dtype_rules import BOOL, INT64, KIND
from clcore.array._support.operands import ArrayLike, as_array, engine_of, promoted
from clcore.array._support.results import choose_where, filled
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, scatter
from clcore.array.manipulation import concatenate
from clcore.array.searching import searchsorted
from clcore.array.sorting import argsort, lexsort, sort
from clcore.array.views import MAX_RANK, moveaxis, reshape

__all__ = [
    "intersect1d", "isin", "setdiff1d", "setxor1d", "union1d", "unique", "unique_all", "unique_counts",
    "unique_inverse", "unique_values",
]  # fmt: skip

# Up to this many candidates, comparing with each is cheaper than sorting them.
_FEW = 32


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def _starts_of_runs(ordered: Array, equal_nan: bool) -> Array:
    """Marks each element, or each row, that differs from the one before."""
    place = index_range(ordered._engine, len(ordered))
    previous = gather_axes(ordered, {0: (place - 1).clip(0)})
    differs = ordered != previous
    if ordered.ndim > 1:
        differs = differs.any(1)
    elif equal_nan and KIND[ordered.dtype] in "fc":
        differs &= previous == previous
    return differs | (place == 0)


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The sorted distinct elements, or distinct slices along an axis.

    The `return_` options add the first index of each, the indices that rebuild the input, and the counts.
    """
    x = as_array(ar)
    slices = reshape(x, -1) if axis is None else moveaxis(x, axis, 0)
    engine, count = x._engine, len(slices)
    items = slices if slices.ndim == 1 else reshape(slices, (count, math.prod(slices.shape[1:])))
    if items.ndim == 1 and not (return_index or return_inverse):
        ordered = sort(items)
    else:
        if x.size:
            order = argsort(items) if items.ndim == 1 else lexsort(items.T[::-1])
        else:
            order = index_range(engine, count)
        ordered = gather_axes(items, {0: order})
    is_start = _starts_of_runs(ordered, equal_nan)
    starts = true_indices(is_start)
    values = reshape(gather_axes(ordered, {0: starts}), (len(starts), *slices.shape[1:]))
    results = [values if not axis else moveaxis(values, 0, axis)]
    if return_index:
        results.append(gather(order, starts))
    if return_inverse:
        inverse = allocate(engine, (count,), INT64)
        scatter(inverse, (count,), order, is_start.cumsum() - 1)
        results.append(reshape(inverse, x.shape) if axis is None else inverse)
    if return_counts:
        following = index_range(engine, len(starts), 1)
        ends = gather(starts, following.clip(None, len(starts) - 1))
        results.append(choose_where(following < len(starts), ends, count) - starts)
    return tuple(results) if len(results) > 1 else results[0]


def unique_values(x: ArrayLike) -> Array:
    """The distinct elements, in order. Every NaN is distinct."""
    values: Array = unique(x, equal_nan=False)
    return values


def unique_counts(x: ArrayLike) -> UniqueCountsResult:
    """unique_values(), and how often each occurs."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: ArrayLike) -> UniqueInverseResult:
    """The distinct elements, and the indices into them that rebuild the input."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_all(x: ArrayLike) -> UniqueAllResult:
    """The distinct elements, their first indices, the indices that rebuild the input, and the counts."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Array:
    """Whether each element occurs in `test_elements`."""
    if kind not in (None, "sort", "table"):
        raise ValueError(f"kind must be None, 'sort' or 'table'; got {kind!r}")
    x, candidates = comparands(element, test_elements)
    if type(x) is not Array:
        whole, fits = whole_numbers(x, candidates.dtype)
        return (isin(whole, candidates) & fits) != bool(invert)  # type: ignore[no-any-return]
    if type(candidates) is not Array:
        whole, fits = whole_numbers(candidates, x.dtype)
        candidates = as_array(whole[fits], x._engine)
    candidates = reshape(candidates, -1)
    if not candidates.size:
        found = filled(x._engine, x.shape, False, BOOL)
    elif len(candidates) <= _FEW and x.ndim < MAX_RANK:
        found = (x[..., None] == candidates).any(-1)
    else:
        # In the candidates' own dtype the search is exact even where promotion would round. A value that does
        # not survive the conversion is none of them, which the comparison finds.
        is_exact = KIND[x.dtype] in ("iu" if x._engine.float64 else "iuf") and KIND[candidates.dtype] in "iu"
        keys, table = (x.astype(candidates.dtype), candidates) if is_exact else promoted(x, candidates)
        table = sort(table)
        found = gather(table, searchsorted(table, keys).clip(None, len(table) - 1)) == x
    return ~found if invert else found


def union1d(ar1: ArrayLike, ar2: ArrayLike) -> Array:
    """The distinct elements of either array, in order."""
    values: Array = unique(concatenate((ar1, ar2), None))
    return values


def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The sorted distinct elements that are in both arrays, and optionally their first indices in each."""
    first, second = promoted(ar1, ar2)
    if not return_indices:
        values = unique(first)
        return compacted(isin(values, second), values)[0]
    (values, places), (others, other_places) = unique(first, True), unique(second, True)
    shared, places = compacted(isin(values, others), values, places)
    return shared, places, gather(other_places, searchsorted(others, shared))


def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    """The distinct elements of the first array that are not in the second."""
    first = as_array(ar1, engine_of(ar1, ar2))
    values = reshape(first, -1) if assume_unique else unique(first)
    return compacted(isin(values, ar2, invert=True), values)[0]


def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> Array:
    """The distinct elements that are in just one of the arrays, in order."""
    first, second = promoted(ar1, ar2)
    return sort(concatenate((setdiff1d(first, second), setdiff1d(second, first))))
