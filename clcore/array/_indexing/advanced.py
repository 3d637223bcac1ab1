"""NumPy's rules for a key that holds index arrays or masks."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from clcore.array._indexing.bounds import bounds_of
from clcore.array._indexing.masks import shared_true_indices, true_indices, uploaded_mask
from clcore.array._indexing.positions import (
    IndexedView,
    checked_index,
    coordinates_of,
    index_range,
    indexed_view,
)
from clcore.array._support.dtype_rules import BOOL, INT64, KIND
from clcore.array._support.operands import Shape, as_array, common_shape, nested_array
from clcore.array.core.exchange import upload
from clcore.array.core.ndarray import Array
from clcore.array.views import align_axes, broadcast_to, dense_strides, reshape_strides

_ALL = slice(None)
_VALID = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean arrays "
    "are valid indices"
)


def as_index(part: Any, x: Array) -> Any:
    """Convert one part of a key to a basic index, or to a host or device array of integers or bools."""
    if part is None or part is Ellipsis or type(part) in (int, slice):
        return part
    if type(part) is not Array and not isinstance(part, np.ndarray):
        if hasattr(part, "__index__") and not isinstance(part, bool | np.bool_):
            return operator.index(part)
        if nested_array(part) is not None:
            part = as_array(part, x._engine)
        else:
            part = np.asarray(part)
            part = part if part.size else part.astype(INT64)
    if KIND.get(part.dtype, part.dtype.kind) not in "biu":
        raise IndexError(f"{_VALID}; got {part.dtype}")
    return int(part) if part.ndim == 0 and part.dtype != BOOL else part


def element_on_device(x: Array, key: Any) -> IndexedView | None:
    """The element that a key names, as in a[a.argmax()], if its indices are pending and surely in range."""
    parts = key if type(key) is tuple else (key,)
    if len(parts) != x.ndim or not any(type(part) is Array and part._is_pending for part in parts):
        return None
    if x._is_on_host:  # To fetch the index costs less than to send the array.
        return None
    for part, extent in zip(parts, x.shape, strict=True):
        if type(part) is not int and not (
            type(part) is Array
            and not part.ndim
            and KIND[part.dtype] in "iu"
            and bounds_of(part).is_within(-extent, extent)
        ):
            return None
    return Key(x, list(parts)).select().selected


def indexed_rows(x: Array, key: Any) -> IndexedView | None:
    """What a key selects if it is one array of integers, which is the usual case and needs no parsing."""
    if type(key) is not Array or not (x.ndim and key.ndim and key.size) or KIND[key.dtype] not in "iu":
        return None
    index, (stride, *strides) = checked_index(key, x.shape[0], 0), x._strides
    index = index[(..., *[None] * len(strides))] if strides else index
    return indexed_view(x, key.shape + x.shape[1:], [0] * key.ndim + strides, [(index, stride)])


def is_array(part: Any) -> bool:
    """Whether it is an array, on the device or on the host."""
    return type(part) is Array or isinstance(part, np.ndarray)


def in_range(index: Any, extent: int, axis: int, x: Array) -> Array:
    """Check indices, and return them as an int64 Array. Host indices are checked there, with no wait."""
    if type(index) is Array:
        return checked_index(index, extent, axis)
    index = index.astype(INT64)
    is_outside = (index < -extent) | (index >= extent)
    if is_outside.any():
        raise IndexError(f"index {index[is_outside][0]} is out of bounds for axis {axis} with size {extent}")
    return upload(x._engine, np.where(index < 0, index + extent, index))


class Term(NamedTuple):
    """Checked indices into one axis, with that axis's extent and stride."""

    indices: Array
    extent: int
    stride: int


class Selection(NamedTuple):
    """The elements that a key selects.

    The index arrays broadcast to the shape `indexed`. In the result, its axes stand at `start` among those
    that no array indexes. `may_repeat` is false if no element can be selected twice.
    """

    selected: IndexedView
    terms: list[Term]
    indexed: Shape
    start: int
    may_repeat: bool

    def combined_index(self) -> tuple[Array, int]:
        """Combine the index arrays into one that broadcasts to the result. Also return its upper bound."""
        extents = [term.extent for term in self.terms]
        parts = [term.indices * step for term, step in zip(self.terms, dense_strides(extents), strict=True)]
        index = broadcast_to(sum(parts[1:], parts[0]), self.indexed)
        return align_axes(index, self.start, len(self.selected.shape)), math.prod(extents)


class Key:
    """A key, split into a basic view that keeps the indexed axes, and the arrays that index them."""

    def __init__(self, x: Array, parts: list[Any]) -> None:
        used = [part.ndim if _is_mask(part) else int(part is not None and part is not ...) for part in parts]
        if sum(part is ... for part in parts) > 1:
            raise IndexError("an index can only have a single ellipsis ('...')")
        if sum(used) > x.ndim:
            raise IndexError(
                f"too many indices for array: array is {x.ndim}-dimensional, but {sum(used)} were indexed"
            )
        basic: list[Any] = []
        self.arrays: list[tuple[Any, int, int]] = []  # Each has its first axis in the view and in `x`.
        self.axes: list[int] = []  # The view's axes that are indexed.
        numbers, axis = [], 0
        for number, (part, count) in enumerate(zip(parts, used, strict=True)):
            first = len(basic)
            if part is ...:
                count = x.ndim - sum(used)
                basic += [_ALL] * count
            elif part is None or type(part) is slice:
                basic.append(part)
            else:
                basic += _basic_parts(part, x.shape[axis : axis + count], axis)
                self.axes += range(first, len(basic))
                numbers.append(number)
                if is_array(part):
                    self.arrays.append((part, first, axis))
            axis += count
        self.view = x[(*basic, ...)]
        self.start = self.axes[0] if numbers[-1] - numbers[0] == len(numbers) - 1 else 0

    def lone_mask(self) -> Array | None:
        """The key's mask, if nothing else in it is an array or an integer.

        A sparse mask from the host does not count. Its indices are found there, so that the cost on the
        device follows the number of selected elements.
        """
        part = self.arrays[0][0]
        is_alone = len(self.arrays) == 1 and _is_mask(part) and len(self.axes) == part.ndim
        return _on_device(part, self.view) if is_alone and not _is_sparse_on_host(part) else None

    def select(self) -> Selection:
        """Check the indices, and work out the positions that they select."""
        view = self.view
        masks = {first: _mask_terms(part, view, first) for part, first, _ in self.arrays if _is_mask(part)}
        shapes = [
            (masks[first][0].indices if first in masks else part).shape for part, first, _ in self.arrays
        ]
        try:
            indexed = common_shape(*shapes)
        except ValueError:
            listed = " ".join(map(str, shapes))
            raise IndexError(
                f"shape mismatch: indexing arrays could not be broadcast together with shapes {listed}"
            ) from None
        terms, may_repeat = [], math.prod(indexed) > 1
        for part, first, axis in self.arrays:
            if first in masks:
                terms += masks[first]
                may_repeat &= masks[first][0].indices.shape != indexed
            elif 0 not in indexed:
                index = in_range(part, view.shape[first], axis, view)
                terms.append(Term(index, view.shape[first], view._strides[first]))
                may_repeat &= not (part.shape == indexed and _is_known_distinct(part, view.shape[first]))
        rest = [axis for axis in range(view.ndim) if axis not in self.axes]
        shape, strides = [view.shape[axis] for axis in rest], [view._strides[axis] for axis in rest]
        shape[self.start : self.start] = indexed
        strides[self.start : self.start] = [0] * len(indexed)
        trailing = (..., *[None] * (len(rest) - self.start))
        selected = indexed_view(view, tuple(shape), strides, [(t.indices[trailing], t.stride) for t in terms])
        return Selection(selected, terms, indexed, self.start, may_repeat)


def _is_mask(part: Any) -> bool:
    return is_array(part) and part.dtype == BOOL


def _on_device(mask: Any, x: Array) -> Array:
    return mask if type(mask) is Array else uploaded_mask(np.asarray(mask), x._engine)


def _is_sparse_on_host(mask: Any) -> bool:
    return type(mask) is not Array and 16 * int(np.count_nonzero(mask)) < mask.size


def _is_known_distinct(index: Any, extent: int) -> bool:
    """Whether no index repeats. On the host, that is worth checking only for a few."""
    if type(index) is Array:
        bounds = bounds_of(index)
        return bounds.is_distinct and bounds.high - bounds.low < extent
    return bool(index.size <= 256 and np.unique(index.astype(INT64) % extent).size == index.size)


def _basic_parts(part: Any, extents: Shape, axis: int) -> list[Any]:
    """Return the slices that replace an integer or an array in the basic key."""
    if type(part) is int:
        if not -extents[0] <= part < extents[0]:
            raise IndexError(f"index {part} is out of bounds for axis {axis} with size {extents[0]}")
        return [slice(part, part + 1 or None)]
    if not _is_mask(part):
        return [_ALL]
    for place, (extent, length) in enumerate(zip(extents, part.shape, strict=True), axis):
        if length not in (extent, 0):
            raise IndexError(
                f"boolean index did not match indexed array along axis {place}; size of axis is {extent} "
                f"but size of corresponding boolean axis is {length}"
            )
    return [slice(length) for length in part.shape] or [None]


def _mask_terms(mask: Any, view: Array, first: int) -> list[Term]:
    if mask.ndim == 0:
        return [Term(index_range(view._engine, int(bool(mask))), 1, 0)]
    if _is_sparse_on_host(mask):
        flat = upload(view._engine, np.flatnonzero(mask).astype(INT64))
    elif view.nbytes >= 2 * INT64.itemsize * mask.size:  # It picks rows, beside which indices are small.
        flat = shared_true_indices(_on_device(mask, view))
    else:
        flat = true_indices(_on_device(mask, view))
    strides = view._strides[first : first + mask.ndim]
    merged = reshape_strides(mask.shape, strides, (mask.size,))
    if merged is not None:
        return [Term(flat, mask.size, merged[0])]
    return list(map(Term, coordinates_of(flat, mask.shape), mask.shape, strides))
