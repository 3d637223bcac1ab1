"""Signals as rows of a matrix, and coefficients on the host."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import clcore.array as xp
from clcore.array import Array
from clcore.array._support.dtype_rules import narrowed


def on_host(coefficients: Any) -> NDArray[Any]:
    """Coefficients decide how a filter runs, so those on a device are read."""
    found = xp.to_numpy(coefficients) if type(coefficients) is Array else np.asarray(coefficients)
    if found.dtype.kind not in "biufc":
        raise TypeError(f"coefficients must be numbers; got dtype {found.dtype}")
    return found


def filter_dtype(x: Array, *others: Any) -> np.dtype[Any]:
    """The common dtype as floats of 32 bits or more, in single precision if the device has no other."""
    dtype = np.result_type(x.dtype, *(each.dtype for each in others if each is not None))
    return narrowed(np.result_type(dtype, "float64" if dtype.kind in "biu" else "float32"), x._engine)


def beside(x: Array, coefficients: NDArray[Any]) -> Array:
    """Coefficients in the dtype of `x`, and on its device."""
    return xp.asarray(np.ascontiguousarray(coefficients, x.dtype), device=x.device)


def as_rows(x: Array, axis: int) -> Array:
    moved = xp.moveaxis(x, axis, -1)
    return moved.reshape(math.prod(moved.shape[:-1]), moved.shape[-1])


def from_rows(rows: Array, shape: tuple[int, ...], axis: int) -> Array:
    """The inverse of `as_rows` for an array of this shape, but for the length of the rows."""
    others = list(shape)
    del others[axis]
    return xp.moveaxis(rows.reshape(*others, rows.shape[1]), -1, axis)
