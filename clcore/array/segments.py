"""Records the graph's "segments" op, which `reduceat` and the reductions of vectorized functions use."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clcore.array._indexing.bounds import with_bounds
from clcore.array._indexing.positions import checked_index
from clcore.array._support.dtype_rules import INT64
from clcore.array._support.operands import Axes, as_array, from_host, nested_array
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, record
from clcore.array.views import align_axes, expand_dims, moveaxis
from clcore.schedule.kernels.segments import Segmented


def only_axis(method: str, x: Array, axis: Axes) -> int:
    """The axis for a ufunc's method that takes exactly one."""
    if not x.ndim:
        raise TypeError(f"cannot {method} on a scalar")
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if len(axes) != 1:
        raise ValueError(f"{method} takes exactly one axis; got {len(axes)}")
    return axes[0]


def checked_starts(indices: Any, x: Array, axis: int) -> Array:
    """The indices of `reduceat` as an int64 vector. The check waits only for indices on the device."""
    is_on_device = type(indices) is Array or nested_array(indices) is not None
    if is_on_device:
        indices = as_array(indices)
    elif not isinstance(indices, np.ndarray):
        indices = np.asarray(indices, INT64)
    if indices.dtype.kind not in "biu":
        raise TypeError(f"the indices of reduceat must be integers; got {indices.dtype}")
    if indices.ndim != 1:
        raise ValueError(f"the indices of reduceat must have one axis; got shape {indices.shape}")
    if not is_on_device:
        bounds = (int(indices.min()), int(indices.max())) if indices.size else (0, 0)
        indices = with_bounds(from_host(indices, x._engine), *bounds)
    return checked_index(indices, x.shape[axis], axis, wraps=False)


def reduce_segments(x: Array, starts: Array, attribute: Segmented) -> Array:
    """Combine the elements from each checked start up to the next, as `reduceat` does."""
    axis = attribute.axis
    shape = (*x.shape[:axis], len(starts), *x.shape[axis + 1 :])
    if 0 in shape:
        return allocate(x._engine, shape, x.dtype)
    inputs = expand_dims(moveaxis(x, axis, -1), axis), align_axes(starts, axis, x.ndim + 1)
    return record(x._engine, "segments", x.dtype, (*shape, x.shape[axis]), inputs, 1, attribute)
