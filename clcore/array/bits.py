"""Packing and unpacking of bits."""

from __future__ import annotations

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clcore.array._indexing.positions import index_range
from clcore.array._support.dtype_rules import KIND
from clcore.array._support.operands import ArrayLike, as_array
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import cast
from clcore.array.padding import pad
from clcore.array.views import align_axes, on_axis, reshape
from clcore.schedule.sizes import ceil_div

__all__ = ["packbits", "unpackbits"]


def _bit_layout(x: Array, axis: int | None, bitorder: str) -> tuple[Array, int, Array]:
    """Return the array, the axis to work along, and the eight shifts on a new axis after that one."""
    if bitorder not in ("big", "little"):
        raise ValueError(f"bitorder must be 'big' or 'little'; got {bitorder!r}")
    x = reshape(x, -1) if axis is None or not x.ndim else x
    axis = normalize_axis_index(axis or 0, x.ndim)
    shifts = index_range(x._engine, 8)
    shifts = cast(7 - shifts if bitorder == "big" else shifts, np.uint8)
    return x, axis, align_axes(shifts, axis + 1, x.ndim + 1)


def _pad_to(x: Array, axis: int, length: int) -> Array:
    return pad(x, [(0, length - x.shape[axis] if place == axis else 0) for place in range(x.ndim)])


def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Array:
    """Pack the truth of each element into the bits of a uint8 array. Zeros fill the last byte."""
    x = as_array(a)
    if KIND[x.dtype] not in "biu":
        raise TypeError(f"packbits takes integers or booleans; got {x.dtype}")
    x, axis, shifts = _bit_layout(x != 0, axis, bitorder)
    count = ceil_div(x.shape[axis], 8)
    bits = reshape(_pad_to(x, axis, 8 * count), (*x.shape[:axis], count, 8, *x.shape[axis + 1 :]))
    return (bits << shifts).sum(axis + 1, np.uint8)


def unpackbits(
    a: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    """Unpack a uint8 array into 0s and 1s. `count` keeps that many bits or, if negative, drops that many."""
    x = as_array(a)
    if x.dtype != np.uint8:
        raise TypeError(f"unpackbits takes uint8; got {x.dtype}")
    x, axis, shifts = _bit_layout(x, axis, bitorder)
    length = 8 * x.shape[axis]
    bits = reshape(
        (on_axis(x, axis + 1, None) >> shifts) & 1, (*x.shape[:axis], length, *x.shape[axis + 1 :])
    )
    if count is None:
        return bits
    if count < -length:
        raise ValueError(f"cannot leave out {-count} of {length} bits")
    return _pad_to(bits, axis, count) if count > length else on_axis(bits, axis, slice(count)).copy()
