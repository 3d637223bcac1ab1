"""Joining, splitting and repeating arrays."""

from __future__ import annotations

import itertools
import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from clcore.array._indexing.masks import true_indices
from clcore.array._indexing.positions import gather_axes, index_range, indexed_view
from clcore.array._protocols.host_copies import implicit_copy
from clcore.array._support.dtype_rules import BOOL, INT64, DTypeLike, as_scalar, check_cast, common_dtype
from clcore.array._support.operands import (
    ArrayLike,
    Axes,
    ShapeLike,
    as_array,
    as_arrays,
    as_dtype,
    as_operand,
    as_shape,
    engine_of,
    fill_pieces,
    nested_array,
)
from clcore.array._support.results import check_size, checked_out, choose_where, into
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, cast, constant
from clcore.array.indexing import as_assigned, cycled
from clcore.array.ranges import range_of
from clcore.array.searching import searchsorted
from clcore.array.sorting import argsort
from clcore.array.views import (
    align_axes,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    broadcast_to,
    expand_dims,
    moveaxis,
    on_axis,
    ravel,
    reshape,
    swapaxes,
    with_rank,
)

__all__ = [
    "append", "apply_along_axis", "apply_over_axes", "array_split", "block", "c_", "column_stack", "concat",
    "concatenate", "delete", "dsplit", "dstack", "hsplit", "hstack", "insert", "r_", "repeat", "resize",
    "roll", "row_stack", "split", "stack", "tile", "trim_zeros", "vsplit", "vstack",
]  # fmt: skip


def concatenate(
    arrays: Sequence[ArrayLike],
    /,
    axis: int | None = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> Array:
    """Join arrays along an existing axis. With `axis=None` they are flattened first."""
    given = list(arrays)
    if axis is None and {int, float, complex} & set(map(type, given)):  # These take the arrays' dtype.
        engine = engine_of(*given)
        given = [as_operand(each, engine) for each in given]
        common = common_dtype(engine, *given)
        given = [as_scalar(each, common) if type(each) in (int, float, complex) else each for each in given]
    pieces = as_arrays(*given)
    if not pieces:
        raise ValueError("need at least one array to concatenate")
    if out is not None and dtype is not None:
        raise TypeError("concatenate() takes either `out` or `dtype`, but both were given")
    pieces = [reshape(piece, -1) for piece in pieces] if axis is None else pieces
    engine, shape = pieces[0]._engine, pieces[0].shape
    if not shape:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = normalize_axis_index(axis or 0, len(shape))
    before, after = shape[:axis], shape[axis + 1 :]
    dtype = dtype if out is None else checked_out(out).dtype
    for number, piece in enumerate(pieces):
        if piece.ndim != len(shape) or (piece.shape[:axis], piece.shape[axis + 1 :]) != (before, after):
            raise ValueError(
                f"all the input array dimensions except for the concatenation axis must match exactly, but "
                f"the array at index 0 has shape {shape} and the array at index {number} has {piece.shape}"
            )
        if dtype is not None:
            check_cast(piece.dtype, engine.dtype(dtype), casting)
    ends = [0, *itertools.accumulate(piece.shape[axis] for piece in pieces)]
    dtype = common_dtype(engine, *pieces) if dtype is None else engine.dtype(dtype)
    result = allocate(engine, (*before, ends[-1], *after), dtype)
    fill_pieces([on_axis(result, axis, slice(*bounds)) for bounds in itertools.pairwise(ends)], pieces)
    return into(out, result)


concat = concatenate


def stack(
    arrays: Sequence[ArrayLike],
    axis: int = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> Array:
    """Arrays of one shape, joined along a new axis."""
    pieces = as_arrays(*arrays)
    if len({piece.shape for piece in pieces}) != 1:
        raise ValueError("stack() needs at least one array, and all must have the same shape")
    axis = normalize_axis_index(axis, pieces[0].ndim + 1)
    return concatenate(
        [on_axis(piece, axis, None) for piece in pieces], axis, out, dtype=dtype, casting=casting
    )


def vstack(tup: Sequence[ArrayLike], *, dtype: DTypeLike = None, casting: str = "same_kind") -> Array:
    """Join arrays along the first axis. A vector counts as a row."""
    return concatenate([atleast_2d(piece) for piece in as_arrays(*tup)], 0, dtype=dtype, casting=casting)


row_stack = vstack


def hstack(tup: Sequence[ArrayLike], *, dtype: DTypeLike = None, casting: str = "same_kind") -> Array:
    """Join arrays along the second axis, or vectors along their only one."""
    pieces = [atleast_1d(piece) for piece in as_arrays(*tup)]
    return concatenate(pieces, int(bool(pieces) and pieces[0].ndim > 1), dtype=dtype, casting=casting)


def dstack(tup: Sequence[ArrayLike]) -> Array:
    """Join arrays along the third axis."""
    return concatenate([atleast_3d(piece) for piece in as_arrays(*tup)], 2)


def column_stack(tup: Sequence[ArrayLike]) -> Array:
    """Join arrays along the second axis. A vector counts as a column."""
    return concatenate([x if x.ndim > 1 else reshape(x, (x.size, 1)) for x in as_arrays(*tup)], 1)


def block(arrays: Any) -> Array:
    """An array from nested lists of blocks. The innermost lists join along the last axis."""

    def leaves(value: Any, depth: int) -> list[tuple[Any, int]]:
        if isinstance(value, tuple):
            raise TypeError("only lists can arrange blocks, not tuples")
        if not isinstance(value, list):
            return [(value, depth)]
        if not value:
            raise ValueError("a list of blocks cannot be empty")
        return [leaf for each in value for leaf in leaves(each, depth + 1)]

    values, depths = zip(*leaves(arrays, 0), strict=True)
    if len(set(depths)) > 1:
        raise ValueError("List depths are mismatched")
    blocks = as_arrays(*values)
    rank, remaining = max(depths[0], *[each.ndim for each in blocks]), iter(blocks)

    def joined(value: Any, depth: int) -> Array:
        if depth:
            return concatenate([joined(each, depth - 1) for each in value], -depth)
        return with_rank(next(remaining), rank)

    return joined(arrays, depths[0]) if depths[0] else blocks[0].copy()


class _Concatenator:
    """Index it with arrays, numbers and slices to join them: r_ along the first axis, c_ as columns.

    A string may come first. "axis,ndmin,start" gives the axis to join along, the least rank of each piece,
    and where the axes of a piece of lower rank begin. "r" and "c" give NumPy's matrix, on the host.
    """

    def __init__(self, *defaults: int) -> None:
        self._defaults = defaults

    def __getitem__(self, key: Any) -> Any:
        given = list(key) if isinstance(key, tuple) else [key]
        directive = given.pop(0) if given and isinstance(given[0], str) else None
        if any(isinstance(part, str) for part in given):
            raise ValueError("a string directive must be the first entry")
        if directive in ("r", "c"):
            joined = self[tuple(given)]
            matrix = np.asmatrix(implicit_copy(joined, f"the directive {directive!r}"))
            return matrix.T if directive == "c" and joined.ndim == 1 else matrix
        if directive is not None and not re.fullmatch(r" *-?\d+ *(, *-?\d+ *){0,2}", directive):
            raise ValueError(f"a directive is 'r', 'c' or up to three integers; got {directive!r}")
        numbers = [] if directive is None else [int(each) for each in directive.split(",")]
        axis, rank, start = *numbers, *self._defaults[len(numbers) :]
        engine = engine_of(*given)
        parts = [range_of(part) if isinstance(part, slice) else as_operand(part, engine) for part in given]
        dtype = common_dtype(engine, *parts, False)

        def piece(part: Any, is_range: bool) -> Array:
            x = as_array(part if type(part) is Array else as_scalar(part, dtype), engine)
            added = max(rank - x.ndim, 0)
            own, x = range(added, added + x.ndim), with_rank(x, rank)
            if is_range:
                return swapaxes(x, -1, start) if added else x
            first = start + added + 1 if start < 0 else start
            return moveaxis(x, own, range(first, first + len(own))) if added else x

        pieces = [piece(part, isinstance(each, slice)) for part, each in zip(parts, given, strict=True)]
        return concatenate(pieces, axis, dtype=dtype, casting="unsafe")


r_, c_ = _Concatenator(0, 1, -1), _Concatenator(-1, 2, 0)


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    """Join two arrays along an axis. By default they are flattened first."""
    return concatenate(as_arrays(arr, values), axis)


def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Split along an axis into views, at the given indices or into sections of nearly equal length."""
    x = as_array(ary)
    axis = normalize_axis_index(axis, x.ndim)
    if np.iterable(indices_or_sections):
        ends = [0, *as_shape(indices_or_sections), x.shape[axis]]
    else:
        sections = int(indices_or_sections)
        if sections <= 0:
            raise ValueError("number sections must be larger than 0.")
        length, longer = divmod(x.shape[axis], sections)
        ends = [number * length + min(number, longer) for number in range(sections + 1)]
    return [on_axis(x, axis, slice(*bounds)) for bounds in itertools.pairwise(ends)]


def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """array_split(), but a number of sections must divide the length."""
    pieces = array_split(ary, indices_or_sections, axis)
    if not np.iterable(indices_or_sections) and pieces[0].shape != pieces[-1].shape:
        raise ValueError("array split does not result in an equal division")
    return pieces


def vsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """split() into groups of rows."""
    x = as_array(ary)
    if x.ndim < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return split(x, indices_or_sections, 0)


def hsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """split() along the second axis, or the only one."""
    x = as_array(ary)
    return split(x, indices_or_sections, int(x.ndim > 1))


def dsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """split() along the third axis."""
    return split(ary, indices_or_sections, 2)


def _repeated(x: Array, counts: dict[int, int], *, is_inner: bool) -> Array:
    """Repeat along some axes, either each element or the whole."""
    shape, strides = [], []
    for axis, (extent, stride) in enumerate(zip(x.shape, x._strides, strict=True)):
        pairs = [(extent, stride), (counts.get(axis, 1), 0)][:: 1 if is_inner else -1]
        shape += [length for length, _ in pairs if length != 1]
        strides += [step for length, step in pairs if length != 1]
    result = check_size(x._view(shape, strides, x._offset)).copy()
    return reshape(result, [extent * counts.get(axis, 1) for axis, extent in enumerate(x.shape)])


def tile(A: ArrayLike, reps: ShapeLike) -> Array:
    """Repeat the whole array `reps` times along each axis."""
    x, counts = as_array(A), as_shape(reps)
    x = with_rank(x, len(counts))
    return _repeated(x, dict(enumerate(counts, x.ndim - len(counts))), is_inner=False)


def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> Array:
    """Repeat each element along an axis. `repeats` is one count for all, or a count for each."""
    x = as_array(a, engine_of(a, repeats))
    x = reshape(x, -1) if axis is None or not x.ndim else x
    axis = normalize_axis_index(axis or 0, x.ndim)
    if isinstance(repeats, int | float | np.number):
        return _repeated(x, {axis: int(repeats)}, is_inner=True)
    counts = as_array(repeats, x._engine)
    if counts.size:
        check_cast(counts.dtype, INT64, "same_kind", "repeats")
    if counts.ndim > 1:
        raise ValueError(f"repeats must have at most one axis; got shape {counts.shape}")
    if counts.size == 1:
        return _repeated(x, {axis: int(counts.item())}, is_inner=True)
    counts = as_dtype(broadcast_to(counts, x.shape[axis]), INT64)
    ends = counts.cumsum()
    # The first running total that overflows is negative, although a later one may be positive again.
    total = int(choose_where(((counts < 0) | (ends < 0)).any(), -1, ends[-1])) if len(ends) else 0
    if total < 0:
        raise ValueError("repeats must not be negative, and their total must be less than 2**63")
    return check_size(gather_axes(x, {axis: searchsorted(ends, index_range(x._engine, total), "right")}))


def resize(a: ArrayLike, new_shape: ShapeLike) -> Array:
    """A new array of any shape, filled by repeating the elements."""
    x, shape = as_array(a), as_shape(new_shape)
    if min(shape, default=0) < 0:
        raise ValueError("all elements of `new_shape` must be non-negative")
    if not x.size:
        return constant(x._engine, shape, x.dtype.type(0))
    return reshape(check_size(cycled(x, math.prod(shape))), shape).copy()


def roll(a: ArrayLike, shift: ShapeLike, axis: Axes = None) -> Array:
    """Shift the elements cyclically along some axes, or along the flattened array."""
    x = as_array(a)
    if axis is None:
        return reshape(roll(reshape(x, -1), shift, 0), x.shape)
    shifts = [int(each) for each in (shift if np.iterable(shift) else [shift])]
    axes = normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    totals = dict.fromkeys(axes, 0)
    for amount, place in zip(
        shifts * len(axes) if len(shifts) == 1 else shifts,
        axes * len(shifts) if len(axes) == 1 else axes,
        strict=True,
    ):
        totals[place] += amount
    if not x.size or not totals:
        return cast(x, x.dtype)
    moves = []  # For each axis, the offset in memory from each result to its source.
    for place, amount in totals.items():
        extent, stride = x.shape[place], x._strides[place]
        wraps = align_axes(index_range(x._engine, extent), place, x.ndim) < amount % extent
        back = amount % extent * stride
        moves.append((choose_where(wraps, extent * stride - back, -back, INT64), 1))
    return indexed_view(x, x.shape, x._strides, moves).read()


def _array_and_axis(arr: ArrayLike, axis: int | None) -> tuple[Array, int]:
    x = ravel(arr) if axis is None else as_array(arr)
    return x, normalize_axis_index(axis or 0, x.ndim)


def delete(arr: ArrayLike, obj: Any, axis: int | None = None) -> Array:
    """A copy without the slices along an axis that an index selects."""
    x, axis = _array_and_axis(arr, axis)
    extent = x.shape[axis]
    if isinstance(obj, int | np.integer) and not isinstance(obj, bool) and -extent <= obj < extent:
        place = index_range(x._engine, extent - 1)
        return gather_axes(x, {axis: place + (place >= obj % extent)})
    described = obj if isinstance(obj, slice | Array) or nested_array(obj) is not None else np.asarray(obj)
    if getattr(described, "dtype", None) == BOOL and np.shape(obj) != (extent,):
        raise ValueError(f"a mask must have one axis, of length {extent}; got shape {np.shape(obj)}")
    is_kept = constant(x._engine, (extent,), np.True_)
    is_kept[obj,] = False
    return gather_axes(x, {axis: true_indices(is_kept)})


def insert(arr: ArrayLike, obj: Any, values: ArrayLike, axis: int | None = None) -> Array:
    """A copy with values put in before some indices along an axis."""
    x, axis = _array_and_axis(arr, axis)
    engine, extent = x._engine, x.shape[axis]
    given = index_range(engine, extent)[obj] if isinstance(obj, slice) else as_array(obj, engine)
    if given.size:
        check_cast(given.dtype, INT64, "same_kind", "the indices of insert()")
    if given.dtype == BOOL and given.ndim != 1:
        raise ValueError(f"a mask must have one axis; got shape {given.shape}")
    index = true_indices(given) if given.dtype == BOOL else as_dtype(given, INT64)
    if index.ndim > 1:
        raise ValueError("index array argument obj to insert must be one dimensional or scalar")
    if ((index < -extent) | (index > extent)).any():
        raise IndexError(f"an index is out of bounds for axis {axis} with size {extent}")
    index, new = choose_where(index < 0, index + extent, index), as_assigned(x, values)
    shape = list(x.shape)
    shape[axis] = index.size
    if index.size == 1:  # Any number of slices go in at the one place.
        new = with_rank(new, x.ndim)
        new = new if index.ndim else moveaxis(new, 0, axis)
        shape[axis] = new.shape[axis]
    # The sort is stable, so new slices come before the old one that has their index.
    order = argsort(concatenate([broadcast_to(index, shape[axis]), index_range(engine, extent)]))
    return gather_axes(concatenate([broadcast_to(new, shape), x], axis), {axis: order})


def trim_zeros(filt: ArrayLike, trim: str = "fb", axis: Axes = None) -> Array:
    """A view without the slices of zeros at the front ("f") and the back ("b") of some axes, or of all."""
    x, ends = as_array(filt), trim.lower()
    if ends not in ("fb", "bf", "f", "b"):
        raise ValueError(f"trim must be 'f', 'b' or 'fb'; got {trim!r}")
    is_set = x != 0
    for place in range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim):
        line = is_set.any(tuple(other for other in range(x.ndim) if other != place))
        start = stop = 0
        if line.any():
            start = operator.index(line.argmax()) if "f" in ends else 0
            stop = len(line) - (operator.index(line[::-1].argmax()) if "b" in ends else 0)
        x = on_axis(x, place, slice(start, stop))
    return x


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any
) -> Array:
    """Call a function on each 1-D slice along an axis. The first result decides the dtype."""
    x = as_array(arr)
    axis = normalize_axis_index(axis, x.ndim)
    lines = moveaxis(x, axis, -1)
    results = [as_array(func1d(lines[at], *args, **kwargs), x._engine) for at in np.ndindex(lines.shape[:-1])]
    if not results:
        raise ValueError(f"apply_along_axis() needs at least one line; got shape {x.shape} and axis {axis}")
    shape = results[0].shape
    joined = stack([broadcast_to(each, shape) for each in results], dtype=results[0].dtype, casting="unsafe")
    joined = reshape(joined, (*lines.shape[:-1], *shape))
    return moveaxis(joined, range(-len(shape), 0), range(axis, axis + len(shape)))


def apply_over_axes(func: Callable[[Array, int], Any], a: ArrayLike, axes: int | Sequence[int]) -> Array:
    """func(x, axis) for each of some axes in turn. An axis that it removes is put back, with one element."""
    x = as_array(a)
    for given in as_shape(axes):
        axis = normalize_axis_index(given, x.ndim)
        result = as_array(func(x, axis), x._engine)
        if x.ndim - result.ndim not in (0, 1):
            raise ValueError(f"the function may remove one axis; it made shape {result.shape} of {x.shape}")
        x = result if result.ndim == x.ndim else expand_dims(result, axis)
    return x
