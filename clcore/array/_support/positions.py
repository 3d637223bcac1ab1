"""Reading and writing at positions that are computed on the device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from clcore.array._support.operands import INT32, INT64, DType, Shape, as_dtype, choose_where, common_shape
from clcore.array.core.engine import Engine
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, cast, evaluate, iota, record, scatter
from clcore.array.reductions import scan
from clcore.array.views import dense_strides, lying_along, ravel, restrided


def counting(engine: Engine, count: int, start: int = 0) -> Array:
    """The vector start, start + 1, ..., which takes no memory."""
    return iota(engine, (count,), (1,), start)


def numbered(engine: Engine, shape: Shape) -> Array:
    """An array that holds each element's index in C order."""
    return iota(engine, shape, dense_strides(shape))


def counter_dtype(count: int) -> DType:
    """For numbers up to `count`. 32 bits halve the traffic, and every device has atomics for them."""
    return INT32 if count < 1 << 31 else INT64


class Places(NamedTuple):
    """A selection of an array's elements.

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
        """A pending copy of the elements."""
        memory = self.memory
        return record(memory._engine, "gather", memory.dtype, self.shape, (memory, self.position))

    def write(self, value: Array, mask: Any = np.True_, combine: str | None = None) -> None:
        """Store or combine in parallel where `mask` holds. Of several stores to one element, any may win."""
        scatter(self.memory, self.shape, self.position, as_dtype(value, self.memory.dtype), mask, combine)


def places_in(x: Array, shape: Shape, strides: Sequence[int], terms: Sequence[tuple[Array, int]]) -> Places:
    """The elements at sum(strides * coordinates) + sum(index * stride), for checked int64 indices."""
    # Positions count from the lowest address, so that none is negative.
    origin = -sum(min((extent - 1) * stride, 0) for extent, stride in zip(x.shape, x._strides, strict=True))
    if origin and x.size:
        x = x._view(x.shape, [abs(stride) for stride in x._strides], x._offset - origin)
    parts = [index if stride == 1 else index * stride for index, stride in terms]
    if origin or any(strides) or not parts:
        parts.append(iota(x._engine, shape, strides, origin))
    return Places(x, shape, sum(parts[1:], parts[0]))


def remapped(x: Array, indices: Mapping[int, Array]) -> Array:
    """A new array that takes, along each of some axes, the elements at a vector of checked indices."""
    shape = tuple(len(indices[axis]) if axis in indices else extent for axis, extent in enumerate(x.shape))
    strides = [0 if axis in indices else stride for axis, stride in enumerate(x._strides)]
    terms = [(lying_along(index, axis, x.ndim), x._strides[axis]) for axis, index in indices.items()]
    return places_in(x, shape, strides, terms).read()


def picked(vector: Array, index: Array) -> Array:
    """vector[index], for checked indices."""
    return places_in(vector, index.shape, [0] * index.ndim, [(index, vector._strides[0])]).read()


def places_along(x: Array, index: Array, axis: int) -> Places:
    """What take_along_axis() reads, for checked indices."""
    others = tuple(1 if place == axis else extent for place, extent in enumerate(x.shape))
    strides = [0 if extent == 1 else stride for extent, stride in zip(others, x._strides, strict=True)]
    return places_in(x, common_shape(others, index.shape), strides, [(index, x._strides[axis])])


def checked_index(index: Array, extent: int, axis: int) -> Array:
    """As int64, counted from the start. Waits for the device to tell whether all are in range."""
    signed = as_dtype(index, INT64)
    is_outside = (signed < -extent) | (signed >= extent)
    has_outside = is_outside.any()
    evaluate(index, has_outside)
    if has_outside:
        first = int(ravel(index)[int(is_outside.argmax())])
        raise IndexError(f"index {first} is out of bounds for axis {axis} with size {extent}")
    signed = as_dtype(index, INT64)
    return choose_where(signed < 0, signed + extent, signed, INT64)


def compacted(mask: Array, *sources: Array) -> list[Array]:
    """The elements of each source, which has the mask's shape, where it is true. Waits for their number."""
    engine = mask._engine
    if not mask.size:
        return [allocate(engine, (0,), source.dtype) for source in sources]
    running = scan("add", mask, None, counter_dtype(mask.size))
    evaluate(mask, running)
    count = int(running[-1:].item())
    results = [allocate(engine, (count,), source.dtype) for source in sources]
    position = cast(running.reshape(mask.shape), INT64) - 1
    for result, source in zip(results, sources, strict=True):
        scatter(result, mask.shape, position, source, mask)
    return results


def true_places(mask: Array) -> Array:
    """The places in C order where a mask is true."""
    return compacted(mask, numbered(mask._engine, mask.shape))[0]


def coordinates_of(flat: Array, shape: Shape) -> list[Array]:
    """From checked places in C order to an index for each axis."""
    found = []
    for extent in shape[:0:-1]:
        quotient = flat // extent
        found.append(flat - quotient * extent)
        flat = quotient
    return [flat, *reversed(found)]


def flat_places(x: Array, index: Array) -> Places:
    """The elements that checked indices name, counting in C order. `x` may be any view, and is not copied."""
    merged = restrided(x.shape, x._strides, (x.size,))
    indices = [index] if merged else coordinates_of(index, x.shape)
    return places_in(x, index.shape, [0] * index.ndim, list(zip(indices, merged or x._strides, strict=True)))
