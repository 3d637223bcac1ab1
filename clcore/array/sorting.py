"""Sorting. Every sort is stable, whatever `kind` or `stable` asks for, and puts NaN last."""

from __future__ import annotations

import operator
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from clcore.array._indexing.positions import indexed_along
from clcore.array._support.dtype_rules import COMPLEX64, COMPLEX128, INT64, KIND, PARTS, narrowed
from clcore.array._support.operands import ArrayLike, as_array, as_arrays, as_shape
from clcore.array._support.results import filled
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import cast, record
from clcore.array.views import is_only_axis, moveaxis, on_axis, reshape

__all__ = ["argpartition", "argsort", "lexsort", "partition", "sort", "sort_complex", "top_k"]


def _ordered(op: str, x: Array, axis: int | None, kind: str | None, order: Any, descending: bool) -> Array:
    if order is not None:
        raise ValueError("`order` names the fields of a structured array, and this array has none")
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise ValueError(f"sort kind must be 'quicksort', 'mergesort', 'heapsort' or 'stable'; got {kind!r}")
    x = reshape(x, -1) if axis is None or (op == "argsort" and not x.ndim) else x
    axis = normalize_axis_index(axis or 0, x.ndim)
    if x.shape[axis] == 1:
        return cast(x, x.dtype) if op == "sort" else filled(x._engine, x.shape, 0, INT64)
    is_last = axis == x.ndim - 1
    lines = x if is_last else moveaxis(x, axis, -1)
    result = record(
        x._engine, op, x.dtype if op == "sort" else INT64, lines.shape, (lines,), 0, bool(descending)
    )
    return result if is_last else moveaxis(result, -1, axis).copy()


def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: Any = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Array:
    """A copy that is sorted stably along an axis, with NaN last. With `axis=None` it is flattened first."""
    return _ordered("sort", as_array(a), axis, kind, order, descending)


def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: Any = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> Array:
    """The indices that sort the array stably along an axis."""
    return _ordered("argsort", as_array(a), axis, kind, order, descending)


def sort_complex(a: ArrayLike) -> Array:
    """A copy that is sorted along the last axis, by real and then imaginary part, as complex numbers."""
    x = sort(a)
    if x.dtype in PARTS:
        return x
    is_small = KIND[x.dtype] in "iu" and x.itemsize <= 2
    return cast(x, COMPLEX64 if is_small else narrowed(COMPLEX128, x._engine))


def _partitioned(
    op: str, x: Array, kth: Any, axis: int | None, kind: str, order: Any, descending: bool
) -> Array:
    if kind != "introselect":
        raise ValueError(f"partition kind must be 'introselect'; got {kind!r}")
    extent = x.size if axis is None or not x.ndim else x.shape[normalize_axis_index(axis, x.ndim)]
    for each in as_shape(kth):
        if x.size and not -extent <= each < extent:
            raise ValueError(f"kth(={each}) out of bounds ({extent})")
    return _ordered(op, x, axis, None, order, descending)


def partition(
    a: ArrayLike,
    kth: Any,
    axis: int | None = -1,
    kind: str = "introselect",
    order: Any = None,
    descending: bool = False,
) -> Array:
    """A copy with the kth elements where sort() puts them, and none greater before. It is a full sort."""
    return _partitioned("sort", as_array(a), kth, axis, kind, order, descending)


def argpartition(
    a: ArrayLike,
    kth: Any,
    axis: int | None = -1,
    kind: str = "introselect",
    order: Any = None,
    descending: bool = False,
) -> Array:
    """The indices that partition() takes its elements from."""
    return _partitioned("argsort", as_array(a), kth, axis, kind, order, descending)


def top_k(
    a: ArrayLike, k: int, /, *, axis: int | None = -1, mode: str = "largest", sorted: bool = True
) -> tuple[Array, Array]:
    """The k largest or smallest elements along an axis, and their indices. They are always sorted."""
    if mode not in ("largest", "smallest"):
        raise ValueError(f"mode must be 'largest' or 'smallest'; got {mode!r}")
    x = reshape(as_array(a), -1) if axis is None else as_array(a)
    axis = normalize_axis_index(axis or 0, x.ndim)
    if not 0 <= operator.index(k) <= x.shape[axis]:
        raise ValueError(f"k must be from 0 to {x.shape[axis]}, the length of the axis; got {k}")
    indices = on_axis(argsort(x, axis, descending=mode == "largest"), axis, slice(k)).copy()
    return indexed_along(x, indices, axis).read(), indices


def lexsort(keys: Any, axis: int = -1) -> Array:
    """The indices that sort by the last key, then among equals by the one before, and so on."""
    columns = as_arrays(*keys)
    if not columns:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    if len({column.shape for column in columns}) > 1:
        raise ValueError("all keys need to be the same shape")
    if is_only_axis(columns[0], axis):
        return filled(columns[0]._engine, (), 0, INT64)
    order = argsort(columns[0], axis)
    axis = normalize_axis_index(axis, order.ndim)
    for column in columns[1:]:
        order = indexed_along(order, argsort(indexed_along(column, order, axis).read(), axis), axis).read()
    return order
