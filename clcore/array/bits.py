"""Bits, eight to a byte."""

from __future__ import annotations

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clcore.array._support.operands import KIND, ArrayLike, as_array
from clcore.array._support.positions import counting
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import cast
from clcore.array.padding import pad
from clcore.array.views import along, lying_along, reshape

__all__ = ["packbits", "unpackbits"]


def _lines(x: Array, axis: int | None, bitorder: str) -> tuple[Array, int, Array]:
    """The array and axis to work along, and each bit's shift, which lies along a new axis after that."""
    if bitorder not in ("big", "little"):
        raise ValueError(f"bitorder must be 'big' or 'little'; got {bitorder!r}")
    x = reshape(x, -1) if axis is None or not x.ndim else x
    axis = normalize_axis_index(axis or 0, x.ndim)
    shifts = counting(x._engine, 8)
    shifts = cast(7 - shifts if bitorder == "big" else shifts, np.uint8)
    return x, axis, lying_along(shifts, axis + 1, x.ndim + 1)


def _lengthened(x: Array, axis: int, length: int) -> Array:
    return pad(x, [(0, length - x.shape[axis] if place == axis else 0) for place in range(x.ndim)])


def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> Array:
    """Whether each element is true, as the bits of uint8. Zeros fill the last byte."""
    x = as_array(a)
    if KIND[x.dtype] not in "biu":
        raise TypeError(f"packbits takes integers or booleans; got {x.dtype}")
    x, axis, shifts = _lines(x != 0, axis, bitorder)
    count = -(-x.shape[axis] // 8)
    bits = reshape(_lengthened(x, axis, 8 * count), (*x.shape[:axis], count, 8, *x.shape[axis + 1 :]))
    return (bits << shifts).sum(axis + 1, np.uint8)


def unpackbits(
    a: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    """The bits of uint8 as 0 and 1: the first `count` of them or, if it is negative, all but the last."""
    x = as_array(a)
    if x.dtype != np.uint8:
        raise TypeError(f"unpackbits takes uint8; got {x.dtype}")
    x, axis, shifts = _lines(x, axis, bitorder)
    length = 8 * x.shape[axis]
    bits = reshape((along(x, axis + 1, None) >> shifts) & 1, (*x.shape[:axis], length, *x.shape[axis + 1 :]))
    if count is None:
        return bits
    if count < -length:
        raise ValueError(f"cannot leave out {-count} of {length} bits")
    return _lengthened(bits, axis, count) if count > length else along(bits, axis, slice(count)).copy()
