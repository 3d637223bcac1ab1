"""The arguments that many functions of ndimage share. Bad ones raise the types of error that SciPy's do."""

from __future__ import annotations

import operator
import warnings
from typing import Any

import numpy as np

from clcore.array._support.dtype_rules import DType
from clcore.array._support.operands import ArrayLike, Shape, as_array, as_dtype
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import assign

MODES = ("reflect", "constant", "nearest", "mirror", "wrap", "grid-mirror", "grid-constant", "grid-wrap")


def real_input(value: ArrayLike, name: str = "input") -> Array:
    array = as_array(value)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} must be real, and not complex; got {array.dtype}")
    return array


def on_host(value: ArrayLike, dtype: Any = None) -> np.ndarray[Any, Any]:
    """A small parameter that decides which kernels run, such as a footprint, as a NumPy array."""
    if type(value) is Array:
        value = np.array(value.tolist(), value.dtype).reshape(value.shape)
    return np.asarray(value, dtype)


def per_axis(value: Any, count: int, name: str) -> list[Any]:
    """One item for each of `count` axes, from a sequence of them or from one for all."""
    if type(value) is Array:
        value = value.tolist()
    if isinstance(value, str) or not np.iterable(value):
        return [value] * count
    items = list(value)
    if len(items) != count:
        raise RuntimeError(
            f"{name} must have length {count}; got {len(items)}. A sequence argument must have length equal "
            "to input rank, or to len(axes)"
        )
    return items


def checked_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """The axes, counted from 0 and in the order given. None stands for all."""
    if axes is None:
        return tuple(range(ndim))
    if not np.isscalar(axes) and not np.iterable(axes):
        raise ValueError(f"axes takes one int, several ints or None; got {axes!r}")
    listed: Any = axes if np.iterable(axes) else [axes]
    given = [operator.index(axis) for axis in listed]
    for axis in given:
        if not -ndim <= axis < ndim:
            raise ValueError(f"axis {axis} is out of range for an input of {ndim} dimensions")
    found = tuple([axis % ndim for axis in given])
    if len(set(found)) != len(found):
        raise ValueError(f"axes must be unique; got {tuple(given)}")
    return found


def checked_mode(mode: Any) -> str:
    """One of MODES, with "grid-mirror" given as its synonym "reflect"."""
    if not isinstance(mode, str) and np.iterable(mode):
        raise RuntimeError(f"this takes one mode for all axes; got {mode!r}")
    if mode not in MODES:
        raise RuntimeError(f"mode not supported: got {mode!r}, which is not one of {', '.join(MODES)}")
    return "reflect" if mode == "grid-mirror" else str(mode)


def output_dtype(
    output: Any, like: Array, default: Any = None, shape: Shape | None = None, *, is_complex: bool = False
) -> DType:
    """Check `output`, which is None, a dtype or an array, and return the dtype that the result must have.

    `default` and `shape` describe the result, and are those of `like` unless they are given.
    """
    shape = like.shape if shape is None else tuple(shape)
    if output is float or output is complex:  # These mean the device's defaults.
        output = like._engine.dtype(output)
    if isinstance(output, np.ndarray):
        raise TypeError("output must be a dtype or a clcore array; got a NumPy array")
    if output is None:
        dtype = like.dtype if default is None else np.dtype(default)
    elif type(output) is Array:
        if output.shape != shape:
            raise RuntimeError(f"the output shape is {output.shape}, but the result's is {shape}")
        dtype = output.dtype
    else:
        dtype = np.dtype(output)
        if dtype.kind not in "biufcV":
            raise RuntimeError(f"output must hold numbers; got {dtype}")
    if is_complex and dtype.kind != "c":
        if isinstance(output, str | Array):
            raise RuntimeError(f"the result is complex, so output must be too; got {dtype}")
        if output is not None:
            warnings.warn("promoting specified output dtype to complex", stacklevel=3)
        dtype = np.promote_types(dtype, np.complex64)
    return like._engine.dtype(dtype)


def deliver(output: Any, result: Array, dtype: DType) -> Array:
    """Cast the result to the dtype from `output_dtype`. If `output` is an array, fill and return that."""
    result = as_dtype(result, dtype)
    if type(output) is not Array:
        return result
    assign(output, result)
    return output
