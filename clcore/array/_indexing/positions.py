"""Reading and writing at positions that are computed on the device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from clcore.array._indexing.bounds import Bounds, bounds_of, note_checked, with_bounds
from clcore.array._support.dtype_rules import INT32, INT64, UINT64, DType
from clcore.array._support.operands import Shape, as_dtype, common_shape
from clcore.array._support.results import choose_where
from clcore.array.core.engine import Engine
from clcore.array.core.facts import describe
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import cast, evaluate, iota, record, scatter
from clcore.array.views import align_axes, dense_strides, ravel, reshape_strides


def index_range(engine: Engine, count: int, start: int = 0) -> Array:
    """Return the vector start, start + 1, ..., which takes no memory."""
    return iota(engine, (count,), (1,), start)


def flat_indices(engine: Engine, shape: Shape) -> Array:
    """Return an array that holds each element's flat index, in C order."""
    return iota(engine, shape, dense_strides(shape))


def counter_dtype(count: int) -> DType:
    """Return a dtype for counts up to `count`. int32 halves the traffic, and every device has its atomics."""
    return INT32 if count < 1 << 31 else INT64


class IndexedView(NamedTuple):
    """Elements of an array that are selected by computed positions, for a gather or a scatter.

    `position` broadcasts to `shape`, and counts elements from the first one of `memory`.
    """

    memory: Array
    shape: Shape
    position: Array

    @property
    def span(self) -> int:
        """A bound above every position."""
        axes = zip(self.memory.shape, self.memory._strides, strict=True)
        return 1 + sum(max((extent - 1) * stride, 0) for extent, stride in axes)

    def read(self) -> Array:
        """Record a gather of the elements."""
        memory = self.memory
        return record(memory._engine, "gather", memory.dtype, self.shape, (memory, self.position))

    def write(self, value: Array, mask: Any = np.True_, combine: str | None = None) -> None:
        """Store or combine in parallel where `mask` holds. Of several stores to one element, any may win."""
        scatter(self.memory, self.shape, self.position, as_dtype(value, self.memory.dtype), mask, combine)


def indexed_view(
    x: Array, shape: Shape, strides: Sequence[int], terms: Sequence[tuple[Array, int]]
) -> IndexedView:
    """Select the elements at sum(strides * coordinates) + sum(index * stride), for checked int64 indices."""
    # Positions count from the lowest address, so that none is negative.
    origin = -sum(min((extent - 1) * stride, 0) for extent, stride in zip(x.shape, x._strides, strict=True))
    if origin and x.size:
        x = x._view(x.shape, [abs(stride) for stride in x._strides], x._offset - origin)
    parts = [index if stride == 1 else index * stride for index, stride in terms]
    if origin or any(strides) or not parts:
        parts.append(iota(x._engine, shape, strides, origin))
    return IndexedView(x, shape, sum(parts[1:], parts[0]))


def gather_axes(x: Array, indices: Mapping[int, Array]) -> Array:
    """Take, along each of some axes, the elements at a vector of checked indices."""
    shape = tuple(len(indices[axis]) if axis in indices else extent for axis, extent in enumerate(x.shape))
    strides = [0 if axis in indices else stride for axis, stride in enumerate(x._strides)]
    terms = [(align_axes(index, axis, x.ndim), x._strides[axis]) for axis, index in indices.items()]
    return indexed_view(x, shape, strides, terms).read()


def gather(vector: Array, index: Array) -> Array:
    """Return vector[index], for checked indices."""
    return indexed_view(vector, index.shape, [0] * index.ndim, [(index, vector._strides[0])]).read()


def indexed_along(x: Array, index: Array, axis: int) -> IndexedView:
    """Select the elements that take_along_axis() reads, for checked indices."""
    others = tuple(1 if place == axis else extent for place, extent in enumerate(x.shape))
    strides = [0 if extent == 1 else stride for extent, stride in zip(others, x._strides, strict=True)]
    return indexed_view(x, common_shape(others, index.shape), strides, [(index, x._strides[axis])])


def checked_index(index: Array, extent: int, axis: int, *, wraps: bool = True) -> Array:
    """Return the indices as non-negative int64. Unless their range is known, this waits to check them.

    If `wraps`, a negative index counts from the end.
    """
    bounds, least = bounds_of(index), -extent if wraps else 0
    if index.size and not bounds.is_within(least, extent):
        view, signed = describe(index), as_dtype(index, INT64)
        is_outside = (signed < least) | (signed >= extent)
        # One read tells whether an index is outside (2), or else whether one is negative (1).
        worst = choose_where(is_outside, 2, signed < 0, INT32).max()
        evaluate(index, worst)
        if (found := int(worst)) == 2:
            first = int(ravel(index)[int(is_outside.argmax())])
            raise IndexError(f"index {first} is out of bounds for axis {axis} with size {extent}")
        bounds = Bounds(least if found else 0, extent - 1)
        if index.dtype != UINT64:  # Its greatest values have just passed as negative ones.
            note_checked(view, bounds.low, extent)
    if bounds.low >= 0 or not index.size:
        return cast(index, INT64)
    signed = as_dtype(index, INT64)
    return choose_where(signed < 0, signed + extent, signed, INT64)


def coordinates_of(flat: Array, shape: Shape) -> list[Array]:
    """Convert checked flat indices to an index array for each axis."""
    found = []
    for extent in shape[:0:-1]:
        quotient = flat // extent
        found.append(with_bounds(flat - quotient * extent, 0, extent - 1))
        flat = quotient
    return [flat, *reversed(found)]


def indexed_flat(x: Array, index: Array) -> IndexedView:
    """Select elements by checked flat indices. `x` may be any view, and is not copied."""
    merged = reshape_strides(x.shape, x._strides, (x.size,))
    indices = [index] if merged else coordinates_of(index, x.shape)
    return indexed_view(
        x, index.shape, [0] * index.ndim, list(zip(indices, merged or x._strides, strict=True))
    )
