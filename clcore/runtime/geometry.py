"""Boxes within arrays: from NumPy's order of axes to the three numbers, fastest first, that OpenCL takes."""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple, SupportsIndex

Extent = SupportsIndex | Sequence[SupportsIndex]


class Rect(NamedTuple):
    """A box within a buffer. The first number of the origin, and both pitches, are in bytes."""

    origin: tuple[int, ...]
    row_pitch: int
    slice_pitch: int


def as_extent(value: Extent, what: str) -> tuple[int, ...]:
    try:
        extent = tuple(map(operator.index, value if isinstance(value, Sequence) else [value]))
    except TypeError:
        raise TypeError(f"{what} must be an integer or a tuple of them; got {value!r}") from None
    if min(extent, default=0) < 0:
        raise ValueError(f"{what} must not be negative; got {extent}")
    return extent


def fastest_first(extent: tuple[int, ...], filler: int, itemsize: int = 1) -> tuple[int, ...]:
    return (extent[-1] * itemsize, *extent[-2::-1], filler, filler)[:3]


def place(region: tuple[int, ...], origin: Extent | None, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Check that a region at an origin lies within a shape, and give the origin."""
    start = (0,) * len(shape) if origin is None else as_extent(origin, "origin")
    if not 1 <= len(shape) <= 3 or not len(region) == len(start) == len(shape):
        raise ValueError(f"region {region}, origin {start} and shape {shape} must all have 1, 2 or 3 axes")
    if any(first + size > limit for first, size, limit in zip(start, region, shape, strict=True)):
        raise ValueError(f"a region of {region} at {start} does not fit in shape {shape}")
    return start


def in_buffer(
    region: tuple[int, ...], origin: Extent | None, shape: Extent, itemsize: int, nbytes: int
) -> Rect:
    """A region of a buffer that holds a C-ordered array of the given shape."""
    whole = as_extent(shape, "shape")
    start = place(region, origin, whole)
    if math.prod(whole) * itemsize > nbytes:
        raise ValueError(
            f"shape {whole} of {itemsize}-byte items takes {math.prod(whole) * itemsize} bytes, "
            f"but the buffer has {nbytes}"
        )
    row, rows, _ = fastest_first(whole, 1, itemsize)
    return Rect(fastest_first(start, 0, itemsize), row, row * rows)


def in_host(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Rect:
    """The whole of a host array, which may be a slice of a larger one."""
    (row, rows, slices), (step, row_pitch, slice_pitch) = fastest_first(shape, 1), fastest_first(strides, 0)
    row_pitch = row_pitch if rows > 1 else row * itemsize
    slice_pitch = slice_pitch if slices > 1 else row_pitch * rows
    spaced = row_pitch >= row * itemsize and slice_pitch >= row_pitch * rows and slice_pitch % row_pitch == 0
    if (row > 1 and step != itemsize) or not spaced:
        raise ValueError(
            "a rect transfer needs contiguous rows, evenly spaced and in order; "
            f"the host array has shape {shape} and strides {strides}"
        )
    return Rect((0, 0, 0), row_pitch, slice_pitch)
