"""Views with strides of one's own choosing."""

from __future__ import annotations

from numpy.lib.array_utils import normalize_axis_tuple

from clcore.array._support.operands import ArrayLike, Axes, ShapeLike, as_array, as_shape
from clcore.array.core.ndarray import Array

__all__ = ["as_strided", "sliding_window_view"]


def as_strided(
    x: ArrayLike,
    shape: ShapeLike = None,
    strides: ShapeLike = None,
    subok: bool = False,
    writeable: bool = False,
) -> Array:
    """A read-only view from the same first element, with strides in bytes. It must stay within the memory."""
    if writeable:
        raise ValueError(
            "the view cannot be writeable, since a device writes overlapping elements in any order"
        )
    a = as_array(x)
    steps = a.strides if strides is None else as_shape(strides)
    if any(step % a.itemsize for step in steps):
        raise ValueError(f"strides must be multiples of the {a.itemsize} bytes of an element; got {steps}")
    extents = a.shape if shape is None else as_shape(shape)
    return a._view(extents, [step // a.itemsize for step in steps], a._offset, writeable=False)


def sliding_window_view(
    x: ArrayLike, window_shape: ShapeLike, axis: Axes = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    """A read-only view of every window of a shape. The window's own axes come last."""
    x, window = as_array(x), as_shape(window_shape)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    if len(window) != len(axes):
        raise ValueError(f"window_shape {window} must have one entry for each of {len(axes)} axes")
    shape = list(x.shape)
    for place, extent in zip(axes, window, strict=True):
        if not 0 <= extent <= shape[place]:
            raise ValueError(f"window shape {window} does not fit in shape {x.shape}")
        shape[place] -= extent - 1
    strides = (*x.strides, *[x.strides[place] for place in axes])
    return as_strided(x, (*shape, *window), strides, writeable=writeable)
