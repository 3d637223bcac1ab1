"""What all filters share: laying a window over an array's axes, and delivering the result."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

import clcore.array as xp
from clcore.array._sliding import stencil
from clcore.array._support.dtype_rules import DType
from clcore.array._support.operands import ArrayLike, Shape, as_array, as_dtype, as_number
from clcore.array.core.ndarray import Array
from clcore.schedule.kernels.stencil.windows import PADDINGS
from clcore.scipy.ndimage._arguments import checked_mode, deliver, on_host, per_axis

Host: TypeAlias = np.ndarray[Any, Any]
Ints: TypeAlias = int | Sequence[int]
Modes: TypeAlias = str | Sequence[str]

_LONG = 128  # From this length on, a running sum or extreme repays a second pass.


def filter_mode(mode: Any) -> str:
    """A filter reads only whole positions, so each "grid-" mode is the same as the plain one."""
    return checked_mode(mode).removeprefix("grid-")


def widest_float(x: Array) -> DType:
    return np.dtype("float64" if x._engine.float64 else "float32")


def converted(x: Array, dtype: DType) -> Array:
    """A cast as SciPy's C code makes it: a float is truncated, and then wraps to fit an integer."""
    if x.dtype.kind == "f" and dtype.kind in "biu":
        whole = as_dtype(x, np.dtype("int32" if dtype.itemsize < 4 else "int64"))
        if dtype == np.uint64:
            return xp.where(x < 0, as_dtype(whole, dtype), as_dtype(x, dtype))
        x = as_dtype(whole, np.dtype("uint8")) if dtype.kind == "b" else whole
    return as_dtype(x, dtype)


def finished(output: Any, result: Array, dtype: DType, source: Array) -> Array:
    """Deliver a filter's result, which must be a new array even if there was nothing to do."""
    return deliver(output, converted(result.copy() if result is source else result, dtype), dtype)


def reaches(shape: Shape, origins: Sequence[int], flipped: bool = False) -> Shape:
    """On each axis, how many elements of a window lie before the result's, after any reversal of it."""
    found = []
    for size, origin in zip(shape, origins, strict=True):
        before = size // 2 + operator.index(origin)
        if not 0 <= before < size:
            raise ValueError(
                f"invalid origin {origin}: for a window of {size} it must be from {-(size // 2)} to "
                f"{(size - 1) // 2}"
            )
        found.append(size - 1 - before if flipped else before)
    return tuple(found)


def laid_out(
    shape: Shape, origin: Ints, axes: Shape, ndim: int, name: str, flipped: bool = False
) -> tuple[Shape, Shape]:
    """The shape and the reaches, over all axes, of a window that has only the filtered ones."""
    if len(shape) != len(axes):
        raise RuntimeError(f"{name}.ndim ({len(shape)}) must match len(axes) ({len(axes)})")
    if 0 in shape:
        raise RuntimeError(f"{name} must not be empty; got the shape {shape}")
    # As in SciPy, the window's axes are in the input's order, and so are the origins if all are filtered.
    sizes = dict(zip(sorted(axes), shape, strict=True))
    order = axes if len(axes) < ndim else range(ndim)
    origins = dict(zip(order, per_axis(origin, len(axes), "origin"), strict=True))
    whole = tuple([sizes.get(axis, 1) for axis in range(ndim)])
    return whole, reaches(whole, [origins.get(axis, 0) for axis in range(ndim)], flipped)


def footprint_of(size: Ints | None, footprint: ArrayLike, count: int) -> Host:
    """The footprint that a function's two arguments describe, for `count` axes."""
    if footprint is None:
        if size is None:
            raise RuntimeError("give a size or a footprint")
        return np.ones(per_axis(size, count, "size"), bool)
    warn_of_size(size, footprint)
    return on_host(footprint, bool)


def warn_of_size(size: Ints | None, footprint: ArrayLike) -> None:
    if size is not None and footprint is not None:
        warnings.warn("ignoring size because footprint is set", UserWarning, stacklevel=4)


def along(
    x: Array, combine: str, axis: int, size: int, before: int, mode: str, fill: Any, **options: Any
) -> Array:
    """A stencil along one axis. Its taps are the whole line in order, unless `order` lists them."""
    shape, reach, order = [1] * x.ndim, [0] * x.ndim, options.pop("order", range(size))
    shape[axis], reach[axis] = size, before
    taps = np.zeros((len(order), x.ndim), np.int32)
    taps[:, axis] = order
    return stencil(x, combine, tuple(shape), tuple(reach), taps, mode, fill, **options)


def padded(x: Array, shape: Shape, before: Shape, mode: str, fill: Any) -> Array:
    """The input with all that its windows reach beyond it."""
    widths = [(reach, size - 1 - reach) for size, reach in zip(shape, before, strict=True)]
    options = {"constant_values": x.dtype.type(as_number(fill))} if mode == "constant" else {}
    return xp.pad(x, widths, PADDINGS[mode], **options) if widths else x


def running(x: Array, op: str, axis: int, size: int, before: int, mode: str, fill: Any) -> Array:
    """The "add", "minimum" or "maximum" of a window on one axis. A long one is made of shorter blocks."""
    if not _LONG <= size <= x.shape[axis] or x.size == 0:
        return along(x, op, axis, size, before, mode, fill)
    shape, reach = [1] * x.ndim, [0] * x.ndim
    shape[axis], reach[axis] = size, before
    whole, block = padded(x, tuple(shape), tuple(reach), mode, fill), math.isqrt(size)
    rest, lead = size % block, (slice(None),) * axis
    blocks = along(whole, op, axis, block, 0, "nearest", 0)
    found = along(blocks, op, axis, size, 0, "nearest", 0, order=range(0, size - rest, block))
    found = found[(*lead, slice(x.shape[axis]))]
    if rest:
        ends = along(whole[(*lead, slice(size - rest, None))], op, axis, rest, 0, "nearest", 0)
        return as_array(getattr(xp, op)(found, ends[(*lead, slice(x.shape[axis]))]))
    return found.copy()
