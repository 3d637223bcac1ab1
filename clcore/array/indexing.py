"""Indexing by arrays and masks, for reading and writing, and the functions that do the same."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clcore.array._indexing.advanced import Key, as_index, element_on_device, in_range, indexed_rows, is_array
from clcore.array._indexing.bounds import bounds_of
from clcore.array._indexing.masks import compacted, mask_identity, true_indices
from clcore.array._indexing.positions import (
    flat_indices,
    gather,
    gather_axes,
    indexed_along,
    indexed_flat,
)
from clcore.array._indexing.updates import write_in_order, write_where
from clcore.array._support.composites import limit_fusion
from clcore.array._support.dtype_rules import BOOL, INT64, KIND, check_cast, common_dtype
from clcore.array._support.operands import (
    ArrayLike,
    Shape,
    as_array,
    as_arrays,
    as_dtype,
    as_operand,
    common_shape,
    from_host,
    where_mask,
)
from clcore.array._support.results import choose_where, into
from clcore.array.core.errors import HostOnlyError
from clcore.array.core.facts import unselected
from clcore.array.core.ndarray import Array
from clcore.array.core.precision import SINGLES
from clcore.array.core.primitives import assign, cast, evaluate, iota
from clcore.array.core.snapshots import forget
from clcore.array.views import align_axes, broadcast_to, diagonal_view, reshape, reshape_strides
from clcore.schedule.sizes import ceil_div

__all__ = [
    "choose", "compress", "copyto", "extract", "fill_diagonal", "place", "put", "put_along_axis", "putmask",
    "take", "take_along_axis",
]  # fmt: skip


def parts_of(x: Array, key: Any) -> list[Any]:
    """The items of a key, each as a basic index or an array."""
    return [as_index(part, x) for part in (key if isinstance(key, tuple) else (key,))]


def get_advanced(x: Array, key: Any) -> Array:
    """Return x[key], for a key that the compiled core cannot handle as basic indexing."""
    if selected := indexed_rows(x, key) or element_on_device(x, key):
        return selected.read()
    parts = parts_of(x, key)
    if not any(map(is_array, parts)):
        # As in NumPy, an integer scalar gives a view, and a 0-d array gives a copy.
        given = key if isinstance(key, tuple) else (key,)
        is_copy = any(is_array(part) and not getattr(part, "_is_scalar", False) for part in given)
        return cast(x[tuple(parts)], x.dtype) if is_copy else x[tuple(parts)]
    parsed = Key(x, parts)
    if len(parsed.axes) == parsed.view.ndim and (mask := parsed.lone_mask()) is not None:
        return compacted(mask, parsed.view)[0]
    return parsed.select().selected.read()


def _stands_for(x: Array) -> Any:
    """Return an array's dtype. Without float64, single precision may stand for `float` or `complex`."""
    if x._engine.float64 or x.dtype not in SINGLES.values():
        return x.dtype
    return float if KIND[x.dtype] == "f" else complex


def as_assigned(target: Array, value: Any, is_element: bool = False) -> Array:
    """A value in the dtype of the array that it is assigned to."""
    if type(value) is Array:
        warn_of_lost_parts(value, target.dtype)
        result = as_dtype(value, target.dtype)
    else:
        result = from_host(value, target._engine, _stands_for(target))
    if is_element and result.ndim:
        raise ValueError("setting an array element with a sequence.")
    return result


def warn_of_lost_parts(x: Array, dtype: np.dtype[Any]) -> None:
    """Warn, as NumPy does, if casting `x` to a dtype drops imaginary parts."""
    if KIND[x.dtype] == "c" and KIND[dtype] not in "bc":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=3)


def fit_rank(value: Array, shape: Shape) -> Array:
    """Check that a value broadcasts to `shape`, and give it the same number of axes."""
    extra = value.ndim - len(shape)
    own = (1,) * -extra + value.shape[max(extra, 0) :]
    if any(extent != 1 for extent in value.shape[: max(extra, 0)]) or any(
        extent not in (1, wanted) for extent, wanted in zip(own, shape, strict=True)
    ):
        raise ValueError(
            f"shape mismatch: value array of shape {value.shape} could not be broadcast to indexing result "
            f"of shape {shape}"
        )
    return reshape(value, own)


def set_advanced(x: Array, key: Any, value: Any) -> None:
    """Do x[key] = value, for a key that the compiled core cannot handle as basic indexing."""
    if (element := element_on_device(x, key)) is not None:
        element.write(as_assigned(x, value, is_element=True))
        return
    parts = parts_of(x, key)
    if not any(map(is_array, parts)):
        x[tuple(parts)] = value
        return
    parsed, value = Key(x, parts), as_assigned(x, value)
    view, start, mask = parsed.view, parsed.start, parsed.lone_mask()
    if mask is not None:
        if mask.ndim == view.ndim and value.ndim > 1:
            raise TypeError(f"boolean array indexing assignment needs 0 or 1 dimensions; got {value.ndim}")
        later = view.ndim - start - mask.ndim
        if value.ndim <= later or value.shape[-later - 1] == 1:
            # Every selected element gets the same value, so there is no need to wait for their number.
            value = fit_rank(value, (*view.shape[:start], 1, *view.shape[start + mask.ndim :]))
            value = reshape(value, (*value.shape[:start], *[1] * mask.ndim, *value.shape[start + 1 :]))
            write_where(view, align_axes(mask, start, view.ndim), value)
            return
        found = unselected(value) if mask.ndim == view.ndim else None
        if found is not None and found[2] == mask_identity(mask):
            write_where(view, found[1], found[0])
            return
    selection = parsed.select()
    value = fit_rank(value, selection.selected.shape)
    varies = any(extent != 1 for extent in value.shape[start : start + len(selection.indexed)])
    if selection.may_repeat and varies:
        write_in_order(selection.selected, value, *selection.combined_index())
    else:
        selection.selected.write(value)


def _integers(indices: ArrayLike, x: Array) -> Any:
    """Indices as an array of integers, which stays on the host if it is there."""
    if not is_array(indices):
        indices = as_index([indices], x)[0, ...]
    check_cast(indices.dtype, INT64, "same_kind", "indices")
    return indices


def _by_mode(indices: Any, extent: int, axis: int, mode: str, x: Array) -> Array:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip'; got {mode!r}")
    if mode == "raise" or not extent:
        return in_range(indices, extent, axis, x)
    index = as_dtype(as_array(indices, x._engine), INT64)
    return index % extent if mode == "wrap" else index.clip(0, extent - 1)


def take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, out: Array | None = None, mode: str = "raise"
) -> Array:
    """The elements at some indices along an axis. The modes "wrap" and "clip" do not wait for a check."""
    x = as_array(a, indices._engine if type(indices) is Array else None)
    if axis is None:
        index = _by_mode(_integers(indices, x), x.size, 0, mode, x)
        return into(out, indexed_flat(x, index).read(), "safe")
    x = x if x.ndim else reshape(x, -1)
    axis = normalize_axis_index(axis, x.ndim)
    index = _by_mode(_integers(indices, x), x.shape[axis], axis, mode, x)
    result = gather_axes(x, {axis: reshape(index, -1)})
    if index.ndim != 1:
        result = reshape(result, (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]))[()]
    return into(out, result, "safe")


def _check_along(x: Array, indices: Any, axis: int) -> None:
    if KIND.get(indices.dtype, "") not in ("i", "u"):
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != x.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    try:
        common_shape((*x.shape[:axis], 1, *x.shape[axis + 1 :]), indices.shape)
    except ValueError:
        raise IndexError(f"shape mismatch: indices of shape {indices.shape} for shape {x.shape}") from None


def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Array:
    """From each 1-D slice along an axis, the elements that the matching slice of `indices` selects."""
    x = as_array(arr, indices._engine if type(indices) is Array else None)
    x = reshape(x, -1) if axis is None else x
    axis = normalize_axis_index(axis or 0, x.ndim)
    indices = indices if is_array(indices) else _integers(indices, x)
    _check_along(x, indices, axis)
    return indexed_along(x, in_range(indices, x.shape[axis], axis, x), axis).read()


def checked_target(a: Any) -> Array:
    """The array that a function writes to. Only NumPy can write to one of its own."""
    if isinstance(a, np.ndarray):
        raise HostOnlyError("the array to write to must be a clcore Array; got a NumPy array")
    if type(a) is not Array:
        raise TypeError(f"the array to write to must be a clcore Array; got {type(a).__name__}")
    return a


def put_along_axis(arr: Array, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    """Write to the elements that take_along_axis() reads."""
    x = checked_target(arr)
    if axis is None:
        x.flat[indices] = values
        return
    axis = normalize_axis_index(axis, x.ndim)
    indices = indices if is_array(indices) else _integers(indices, x)
    _check_along(x, indices, axis)
    index = in_range(indices, x.shape[axis], axis, x)
    selected = indexed_along(x, index, axis)
    value = fit_rank(as_assigned(x, values), selected.shape)
    if value.size == 1:
        selected.write(value)
    else:
        write_in_order(selected, value, broadcast_to(selected.position, selected.shape), selected.span)


def cycled(values: Array, count: int) -> Array:
    """Return the first `count` elements, repeating the values if there are too few."""
    values = reshape(values, -1)
    if len(values) >= count:
        return values[:count]
    if not len(values):
        raise ValueError("cannot repeat an empty array of values")
    return reshape(broadcast_to(values, (ceil_div(count, len(values)), len(values))), -1)[:count]


def put(a: Array, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    """Write values at flat indices. The values are repeated if there are too few."""
    x = checked_target(a)
    index, values = _integers(ind, x).reshape(-1), as_assigned(x, v)
    if values.size:
        _write_flat(x, _by_mode(index, x.size, 0, mode, x), values)


def _write_flat(x: Array, index: Array, values: Array, may_repeat: bool = True) -> None:
    """put(), for a vector of checked indices and at least one value."""
    selected = indexed_flat(x, index)
    if values.size == 1:
        selected.write(reshape(values, 1))
    elif may_repeat:
        write_in_order(selected, cycled(values, len(index)), index, x.size)
    else:
        selected.write(cycled(values, len(index)))


def _safely_assigned(x: Array, values: ArrayLike) -> Array:
    """The values for putmask() and place(), which convert lists and numbers but refuse a lossy array cast."""
    if is_array(values) and not getattr(values, "_is_scalar", False):
        check_cast(values.dtype, np.dtype(_stands_for(x)), "safe")
    return as_assigned(x, values)


def _mask_like(mask: ArrayLike, x: Array) -> Array:
    result = as_dtype(as_array(mask, x._engine), BOOL)
    if result.size != x.size:
        raise ValueError("mask and data must be the same size")
    return reshape(result, x.shape)


def putmask(a: Array, mask: ArrayLike, values: ArrayLike) -> None:
    """Where a mask is true, write the value with the same flat index. Too few values are repeated."""
    x = checked_target(a)
    mask, values = _mask_like(mask, x), _safely_assigned(x, values)
    if values.size:
        write_where(x, mask, reshape(cycled(values, x.size), x.shape))


def place(arr: Array, mask: ArrayLike, vals: ArrayLike) -> None:
    """Write successive values to the elements where a mask is true. Too few values are repeated."""
    x = checked_target(arr)
    mask, values = _mask_like(mask, x), reshape(_safely_assigned(x, vals), -1)
    if values.size:
        turn = reshape(mask.cumsum() - 1, x.shape) % values.size
        write_where(x, mask, gather(values, turn))
    elif mask.any():
        raise ValueError("Cannot insert from an empty array!")


def copyto(dst: Array, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True) -> None:
    """dst[...] = src, under a casting rule and where a mask is true."""
    x = checked_target(dst)
    value = as_operand(src, x._engine)
    dtype = value.dtype if hasattr(value, "dtype") else common_dtype(x._engine, x, value)
    check_cast(dtype, x.dtype, casting)
    if where is True:
        if type(src) is np.ndarray:
            forget(x, src)
        x[...] = value
        return
    mask = where_mask(where, x)
    if common_shape(mask.shape, x.shape) != x.shape:
        raise ValueError(f"could not broadcast where mask from shape {mask.shape} into shape {x.shape}")
    x._is_scalar = False  # As after any assignment, it no longer stands for a NumPy scalar.
    write_where(x, mask, as_assigned(x, value))


def fill_diagonal(a: Array, val: ArrayLike, wrap: bool = False) -> None:
    """Write to the main diagonal. With `wrap`, that of a tall matrix starts again below each square."""
    x = checked_target(a)
    if x.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if x.ndim > 2 and len(set(x.shape)) > 1:
        raise ValueError("All dimensions of input must be of equal length")
    if wrap and x.ndim == 2:
        x.flat[:: x.shape[1] + 1] = val
        return
    while x.ndim > 1:
        x = diagonal_view(x, 0, 0, 1, writeable=True)
    values = as_assigned(x, val)
    if values.size:
        assign(x, cycled(values, len(x)) if values.ndim else values)


def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: Array | None = None) -> Array:
    """The slices along an axis for which a vector is true."""
    x, mask = as_arrays(a, condition)
    if mask.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(x, true_indices(as_dtype(mask, BOOL)), axis, out)


def extract(condition: ArrayLike, arr: ArrayLike) -> Array:
    """The elements, in C order, for which a condition is true."""
    x, mask = as_arrays(arr, condition)
    return compress(reshape(mask, -1), x)


def choose(
    a: ArrayLike, choices: Sequence[ArrayLike], out: Array | None = None, mode: str = "raise"
) -> Array:
    """Build an array whose every element comes from the choice that `a` selects at that position."""
    index = as_arrays(a, *choices)[0]
    options = [as_operand(each, index._engine) for each in choices]
    if not options:
        raise ValueError("choose needs at least one choice")
    index = as_dtype(_integers(index, index), INT64)
    if mode != "raise":
        index = _by_mode(index, len(options), 0, mode, index)
    elif not bounds_of(index).is_within(0, len(options)) and ((index < 0) | (index >= len(options))).any():
        raise ValueError("invalid entry in choice array")
    dtype, result = common_dtype(index._engine, *options), options[0]
    for number, option in enumerate(options):
        result = choose_where(index == number, option, result, dtype)
        limit_fusion(result, number)
    return into(out, result)


def _comparison(name: str) -> Any:
    return lambda flat, other: getattr(operator, name)(flat[:], other)


def _flat_index(x: Array, key: Any) -> Array:
    """The checked indices in C order that a key of `x.flat` selects."""
    parts = parts_of(x, key)
    part: Any = parts[0] if len(parts) == 1 else None
    if type(part) is slice:
        chosen = range(x.size)[part]
        return iota(x._engine, (len(chosen),), (chosen.step if len(chosen) > 1 else 1,), chosen.start)
    if type(part) is int:
        part = np.array(max(min(part, 1 << 62), -1 << 62))
    if is_array(part) and part.dtype != BOOL:
        return in_range(part, x.size, 0, x)
    return flat_indices(x._engine, (x.size,))[key]


class FlatView:
    """`Array.flat`: an iterator over the elements in C order, which can also be indexed and assigned to."""

    index = 0  # The flat index of the element that next() will return.

    def __init__(self, base: Array) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> FlatView:
        return self

    def __next__(self) -> Array:
        if self.index >= self.base.size:
            raise StopIteration
        evaluate(self.base)  # Otherwise each element would need a plan of its own.
        element = self.base[self.coords]
        self.index += 1
        return element

    @property
    def coords(self) -> tuple[int, ...]:
        """The index along each axis of the element that next() will give."""
        rest, found = self.index, []
        for extent in self.base.shape[:0:-1]:
            rest, coordinate = divmod(rest, extent or 1)
            found.append(coordinate)
        return (rest, *reversed(found))[: self.base.ndim]

    def _vector(self) -> Array | None:
        """The elements as a view with one axis, if their strides allow one."""
        x = self.base
        return reshape(x, -1) if reshape_strides(x.shape, x._strides, (x.size,)) else None

    def __getitem__(self, key: Any) -> Array:
        x, vector = self.base, self._vector()
        if vector is not None:
            return cast(vector[key], x.dtype)
        if type(key) is slice and key == slice(None):
            return reshape(x, -1)
        return indexed_flat(x, _flat_index(x, key)).read()

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        x = self.base
        x._is_scalar = False  # As after any assignment, it no longer stands for a NumPy scalar.
        vector, values = self._vector(), as_assigned(x, value)
        if vector is not None and not values.ndim:
            vector[key] = values
            return
        index = _flat_index(x, key)
        if values.size > 1 and not index.ndim:
            raise ValueError("setting an array element with a sequence.")
        if values.size:
            _write_flat(x, reshape(index, -1), values, may_repeat=type(key) is not slice)

    def copy(self) -> Array:
        """All the elements, as a new array with one axis."""
        return self[:]

    _as_array = copy

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self[:].__array__(dtype, copy)

    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_comparison, ("eq", "ne", "lt", "le", "gt", "ge"))
