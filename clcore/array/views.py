"""Functions that return views, by changing only an array's shape, strides and offset."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from clcore.array._support.dtype_rules import PARTS, DTypeLike
from clcore.array._support.operands import (
    ArrayLike,
    Axes,
    Shape,
    ShapeLike,
    as_array,
    as_arrays,
    as_shape,
    common_shape,
)
from clcore.array._support.results import part_of
from clcore.array.core.errors import PrecisionError
from clcore.array.core.ndarray import Array
from clcore.array.core.precision import is_double
from clcore.array.core.primitives import cast, constant

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast", "broadcast_arrays", "broadcast_shapes",
    "broadcast_to", "diagonal", "expand_dims", "flip", "fliplr", "flipud", "imag", "matrix_transpose",
    "moveaxis", "permute_dims", "ravel", "real", "reshape", "rollaxis", "rot90", "squeeze", "swapaxes",
    "transpose", "unstack",
]  # fmt: skip

MAX_RANK = 32


def dense_strides(shape: Sequence[int]) -> Shape:
    """Return NumPy's C-order strides, in elements. Unlike the planner's, they are never 0."""
    strides, step = [], 1
    for extent in reversed(shape):
        strides.append(step)
        step *= extent or 1
    return tuple(reversed(strides))


def permute_axes(x: Array, axes: Sequence[int]) -> Array:
    """The view with these axes in this order. Any that is left out must have one element."""
    shape, strides = x.shape, x._strides
    return x._view([shape[axis] for axis in axes], [strides[axis] for axis in axes], x._offset)


def is_only_axis(x: Array, axis: Axes) -> bool:
    """Whether this names the first or last axis of a 0-d array, which some of NumPy's functions allow."""
    return not x.ndim and isinstance(axis, int | np.integer) and axis in (0, -1)


def on_axis(x: Array, axis: int, key: Any) -> Array:
    """Index one non-negative axis with `key`."""
    return x[(*[slice(None)] * axis, key)]


def align_axes(x: Array, axis: int, rank: int) -> Array:
    """Append axes of length 1, so that x's axes start at `axis` when it is broadcast to `rank` axes."""
    return x[(..., *[None] * (rank - axis - x.ndim))]


def with_rank(x: Array, rank: int) -> Array:
    """Return a view with leading axes of length 1 added, so that it has at least `rank` axes."""
    return x[(*[None] * (rank - x.ndim), ...)]


def reshape_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """Return the strides with which a reshape is a view, or None if it needs a copy."""
    if 0 in shape:
        return dense_strides(new_shape)
    runs: list[tuple[int, int]] = []  # The length and step of each evenly spaced run.
    for extent, stride in zip(shape, strides, strict=True):
        if extent != 1:
            joins = runs and runs[-1][1] == extent * stride
            runs.append((runs.pop()[0] * extent if joins else extent, stride))
    result, left, step = [], 1, 1
    for extent in reversed(new_shape):
        if left == 1 and extent != 1:
            left, step = runs.pop()
        if left % extent:
            return None
        result.append(step)
        left, step = left // extent, step * extent
    return tuple(reversed(result))


@lru_cache(1024)
def _reshaped(shape: Shape, strides: Shape, wanted: Shape) -> tuple[Shape, Shape | None]:
    size, known = math.prod(shape), math.prod(extent for extent in wanted if extent >= 0)
    if sum(extent < 0 for extent in wanted) > 1:
        raise ValueError("can only specify one unknown dimension")
    new_shape = tuple(size // known if extent < 0 and known else extent for extent in wanted)
    if math.prod(new_shape) != size or min(new_shape, default=0) < 0:
        raise ValueError(f"cannot reshape array of size {size} into shape {wanted}")
    return new_shape, reshape_strides(shape, strides, new_shape)


def is_fortran(order: str | None, like: Array | None = None) -> bool:
    """Whether an `order` argument means that the first axis varies fastest."""
    if order not in (None, "C", "F", "A", "K", "c", "f", "a", "k"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    if order in ("A", "a") and like is not None:
        return not like._is_dense and transpose(like)._is_dense
    return order in ("F", "f")


def reshape(a: ArrayLike, shape: ShapeLike, order: str = "C", *, copy: bool | None = None) -> Array:
    """The same elements under another shape: a view wherever the strides allow one."""
    x = a if type(a) is Array else as_array(a)
    if order in ("K", "k"):
        raise ValueError("order 'K' is not permitted for reshaping")
    if order != "C" and is_fortran(order, x):
        return transpose(reshape(transpose(x), as_shape(shape)[::-1], copy=copy))
    shape, strides = _reshaped(x.shape, x._strides, as_shape(shape))
    if strides is not None and not copy:
        return x._view(shape, strides, x._offset)
    if copy is False:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return cast(x, x.dtype)._view(shape, dense_strides(shape), 0)


def _memory_order(x: Array) -> list[int]:
    """The axes from the largest stride to the smallest. A stride of 0 decides nothing, as in NumPy."""
    steps = [0 if extent == 1 else abs(stride) for extent, stride in zip(x.shape, x._strides, strict=True)]
    order: list[int] = []
    for axis in reversed(range(x.ndim)):
        place = 0
        for at, other in enumerate(order):
            if 0 < steps[other] <= steps[axis] or not steps[axis]:
                break
            place = at + 1 if steps[other] else place
        order.insert(place, axis)
    return order


def ravel(a: ArrayLike, order: str = "C") -> Array:
    """The elements on one axis: a view if they are contiguous, or else a copy."""
    x = as_array(a)
    if order in ("K", "k"):
        x = permute_axes(x, _memory_order(x))
    elif is_fortran(order, x):
        x = transpose(x)
    x = x if x._is_dense else cast(x, x.dtype)
    return x._view((x.size,), (1,), x._offset)


def transpose(a: ArrayLike, axes: Axes = None) -> Array:
    """A view with the axes in the order given, or reversed."""
    x = as_array(a)
    if axes is None:
        return x._view(x.shape[::-1], x._strides[::-1], x._offset)
    order = as_shape(axes)
    if len(order) != x.ndim:
        raise ValueError("axes don't match array")
    return permute_axes(x, normalize_axis_tuple(order, x.ndim))


permute_dims = transpose


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    """A view with two axes exchanged."""
    x = as_array(a)
    order = list(range(x.ndim))
    first, second = normalize_axis_index(axis1, x.ndim), normalize_axis_index(axis2, x.ndim)
    order[first], order[second] = second, first
    return permute_axes(x, order)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """A view with the last two axes exchanged."""
    x = as_array(x)
    if x.ndim < 2:
        raise ValueError(f"matrix transpose needs at least 2 dimensions; got {x.ndim}")
    return swapaxes(x, -1, -2)


def moveaxis(a: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    """A view with some axes in new places, and the rest in their old order."""
    x = as_array(a)
    sources = normalize_axis_tuple(source, x.ndim, "source")
    places = normalize_axis_tuple(destination, x.ndim, "destination")
    if len(sources) != len(places):
        raise ValueError("`source` and `destination` arguments must have the same number of elements")
    moved = dict(zip(places, sources, strict=True))
    rest = (axis for axis in range(x.ndim) if axis not in sources)
    return permute_axes(x, [moved[place] if place in moved else next(rest) for place in range(x.ndim)])


def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Array:
    """A view with one axis moved to before another."""
    x = as_array(a)
    axis = normalize_axis_index(axis, x.ndim)
    start = start if start == x.ndim else normalize_axis_index(start, x.ndim, "start")
    return moveaxis(x, axis, start - (axis < start))


def expand_dims(a: ArrayLike, axis: int | Sequence[int] = 0) -> Array:
    """A view with new axes of one element."""
    x, axes = as_array(a), as_shape(axis)
    rank = x.ndim + len(axes)
    axes = normalize_axis_tuple(axes, rank)
    return x[(*[None if place in axes else slice(None) for place in range(rank)], ...)]


def squeeze(a: ArrayLike, axis: Axes = None) -> Array:
    """A view without the given axes of one element, or without all such."""
    x = as_array(a)
    axis = None if is_only_axis(x, axis) else axis
    ones = {place for place, extent in enumerate(x.shape) if extent == 1}
    axes = ones if axis is None else set(normalize_axis_tuple(axis, x.ndim))
    if not axes <= ones:
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return permute_axes(x, [place for place in range(x.ndim) if place not in axes])


def flip(m: ArrayLike, axis: Axes = None) -> Array:
    """A view that is reversed along the given axes, or along all."""
    x = as_array(m)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return x[(*[slice(None, None, -1 if place in axes else 1) for place in range(x.ndim)], ...)]


def fliplr(m: ArrayLike) -> Array:
    """A view with the order of the columns reversed."""
    return flip(m, 1)


def flipud(m: ArrayLike) -> Array:
    """A view with the order of the rows reversed."""
    return flip(m, 0)


def rot90(m: ArrayLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    """A view that is rotated k times by 90 degrees, from the first of the axes towards the second."""
    x = as_array(m)
    first, second = normalize_axis_tuple(axes, x.ndim)
    x = flip(x, [(), (second,), (first, second), (first,)][k % 4])
    return swapaxes(x, first, second) if k % 2 else x


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that arrays of these shapes broadcast to."""
    checked = [as_shape(shape) for shape in shapes]
    if any(extent < 0 for shape in checked for extent in shape):
        raise ValueError("negative dimensions are not allowed")
    return common_shape(*checked)


def broadcast_to(array: ArrayLike, shape: ShapeLike, subok: bool = False) -> Array:
    """A read-only view that repeats an array to fill a shape."""
    x, shape = as_array(array), as_shape(shape)
    if common_shape(x.shape, shape) != shape:
        raise ValueError(f"could not broadcast an array of shape {x.shape} to shape {shape}")
    strides = [0 if extent == 1 else stride for extent, stride in zip(x.shape, x._strides, strict=True)]
    return x._view(shape, [0] * (len(shape) - x.ndim) + strides, x._offset, writeable=False)


def broadcast_arrays(*arrays: ArrayLike, subok: bool = False) -> tuple[Array, ...]:
    """The arrays under their common shape. Those that had another are read-only views."""
    values = as_arrays(*arrays)
    shape = common_shape(*[each.shape for each in values])
    return tuple(each if each.shape == shape else broadcast_to(each, shape) for each in values)


class broadcast:
    """The shape that some arrays broadcast to, and an iterator over tuples of their elements."""

    def __init__(self, *arrays: ArrayLike) -> None:
        nested = [each._arrays if isinstance(each, broadcast) else [each] for each in arrays]
        self._arrays: tuple[Array, ...] = broadcast_arrays(*[x for group in nested for x in group])
        self.shape = common_shape(*[x.shape for x in self._arrays])
        self.size, self.numiter, self.index = math.prod(self.shape), len(self._arrays), 0
        self.nd = self.ndim = len(self.shape)

    @property
    def iters(self) -> tuple[Any, ...]:
        """A flat iterator over each array."""
        return tuple(x.flat for x in self._arrays)

    def reset(self) -> None:
        """Start the iteration again."""
        self.index = 0

    def __iter__(self) -> broadcast:
        return self

    def __next__(self) -> tuple[Array, ...]:
        if self.index >= self.size:
            raise StopIteration
        place = np.unravel_index(self.index, self.shape)
        self.index += 1
        return tuple(x[place] for x in self._arrays)


def _at_least(arrays: Iterable[ArrayLike], keys: Sequence[Any]) -> Any:
    """`keys[n]` is the index that adds the missing axes to an array of rank n."""
    results = tuple(x[keys[x.ndim]] if x.ndim < len(keys) else x for x in as_arrays(*arrays))
    return results[0] if len(results) == 1 else results


def atleast_1d(*arrays: ArrayLike) -> Any:
    """Each array with at least one axis."""
    return _at_least(arrays, [None])


def atleast_2d(*arrays: ArrayLike) -> Any:
    """Each array with at least two axes. A vector becomes a row."""
    return _at_least(arrays, [(None, None), None])


def atleast_3d(*arrays: ArrayLike) -> Any:
    """Each array with at least three axes."""
    return _at_least(arrays, [(None, None, None), (None, ..., None), (..., None)])


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The slices along an axis."""
    return tuple(moveaxis(x, axis, 0))


def diagonal_view(x: Array, offset: int, axis1: int, axis2: int, writeable: bool) -> Array:
    if x.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    x = x[..., offset:] if offset >= 0 else x[..., -offset:, :]
    shape, strides = x.shape, x._strides
    return x._view(
        (*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:])), x._offset, writeable=writeable
    )


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A read-only view of a diagonal, as the last axis."""
    return diagonal_view(as_array(a), offset, axis1, axis2, writeable=False)


def _part(z: Array, name: str) -> Array:
    if z._is_scalar:
        return part_of(z, name)
    strides = [2 * stride for stride in z._strides]
    return z._view(z.shape, strides, 2 * z._offset + (name == "imag"), PARTS[z.dtype])


def real(val: ArrayLike) -> Array:
    """A view of the real parts."""
    x = as_array(val)
    return _part(x, "real") if x.dtype in PARTS else x


def imag(val: ArrayLike) -> Array:
    """A view of the imaginary parts. For a real array, read-only zeros."""
    x = as_array(val)
    if x.dtype in PARTS:
        return _part(x, "imag")
    return broadcast_to(constant(x._engine, (), x.dtype.type(0)), x.shape)


def view_as_dtype(x: Array, dtype: DTypeLike) -> Array:
    """The same bytes as another dtype. If its size differs, so does the length of the last axis."""
    if not x._engine.float64 and is_double(np.dtype(dtype)):
        if x.dtype.kind not in "fc":  # Single precision cannot stand in: an int64 would become two floats.
            name = x._engine.queue.device.name
            raise PrecisionError(f"{name} has no double precision, so no view as {np.dtype(dtype)}")
        dtype = x._engine.dtype(dtype)
    old, new = x.itemsize, x._engine.dtype(dtype).itemsize
    if old == new:
        return x._view(x.shape, x._strides, x._offset, dtype)
    if x.ndim == 0:
        raise ValueError("Changing the dtype of a 0d array is only supported if the itemsize is unchanged")
    if x._strides[-1] != 1 and x.shape[-1] != 1 and x.size:
        raise ValueError("To change to a dtype of a different size, the last axis must be contiguous")
    if x.shape[-1] * old % new:
        raise ValueError(f"the last axis has {x.shape[-1] * old} bytes, which is no multiple of {new}")
    steps = [0 if extent == 1 else step for extent, step in zip(x.shape, x.strides, strict=True)][:-1]
    if any(nbytes % new for nbytes in (x._offset * old, *steps)):
        raise ValueError(f"the elements of this view would not be aligned to {new} bytes; copy it first")
    shape = (*x.shape[:-1], x.shape[-1] * old // new)
    return x._view(shape, (*[step // new for step in steps], 1), x._offset * old // new, dtype)
