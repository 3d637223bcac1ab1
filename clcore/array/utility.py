"""Questions about whole arrays, and checks of them."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcore.array._support.comparisons import comparands
from clcore.array._support.dtype_rules import DType, DTypeLike, narrowed
from clcore.array._support.operands import (
    ArrayLike,
    Axes,
    Shape,
    as_array,
    as_number,
    common_shape,
    engine_of,
    nested_array,
)
from clcore.array.core.ndarray import Array
from clcore.array.core.ufunc import Ufunc
from clcore.array.creation import asarray
from clcore.array.elementwise import isclose
from clcore.array.indexing import FlatView
from clcore.array.ufuncs import isfinite

__all__ = [
    "allclose", "array_equal", "array_equiv", "asarray_chkfinite", "common_type", "flatiter", "iscomplexobj",
    "isfortran", "isrealobj", "isscalar", "may_share_memory", "min_scalar_type", "ndarray", "ndim", "require",
    "shape", "shares_memory", "size", "ufunc",
]  # fmt: skip

ndarray, flatiter, ufunc = Array, FlatView, Ufunc

# The first letter of each is its short name.
_REQUIREMENTS = {
    "C_CONTIGUOUS", "CONTIGUOUS", "F_CONTIGUOUS", "FORTRAN", "ALIGNED", "WRITEABLE", "OWNDATA", "ENSUREARRAY",
}  # fmt: skip


def _metadata(a: ArrayLike) -> Any:
    """Return an object that has the shape and dtype of `a`, without uploading it."""
    return a if type(a) is Array else np.asarray(a) if nested_array(a) is None else as_array(a)


def dummy_like(a: ArrayLike) -> NDArray[Any]:
    """A NumPy array with the same shape and dtype, which takes no memory."""
    x = _metadata(a)
    return np.broadcast_to(np.zeros((), x.dtype), x.shape)


def shape(a: ArrayLike) -> Shape:
    """The length of each axis."""
    return tuple(_metadata(a).shape)


def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: ArrayLike, axis: Axes = None) -> int:
    """The number of elements, in all or along some axes."""
    return np.size(dummy_like(a), axis)  # type: ignore[arg-type]


def isscalar(element: Any) -> bool:
    """Whether this is a number, or an Array where NumPy would have given one."""
    return element._is_scalar if type(element) is Array else np.isscalar(element)


def iscomplexobj(x: ArrayLike) -> bool:
    """Whether the dtype is complex."""
    return bool(_metadata(x).dtype.kind == "c")


def isrealobj(x: ArrayLike) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def isfortran(a: Array) -> bool:
    """Whether the array is contiguous in Fortran order, and not in C order."""
    return bool(a.flags.f_contiguous and not a.flags.c_contiguous)


def common_type(*arrays: ArrayLike) -> Any:
    """The floating-point or complex scalar type that holds all these arrays. Integers count as `float`."""
    common = np.dtype(np.common_type(*map(dummy_like, arrays)))
    return (narrowed(common, engine_of(*arrays)) if Array in map(type, arrays) else common).type


def min_scalar_type(a: ArrayLike, /) -> DType:
    """The smallest dtype that holds a number. For an array with axes, its own dtype."""
    x = _metadata(a)
    return np.min_scalar_type(dummy_like(x) if x.ndim else as_number(x))


def asarray_chkfinite(a: ArrayLike, dtype: DTypeLike = None, order: str | None = None) -> Array:
    """asarray(), but it waits for the device, and raises ValueError for NaN or an infinity."""
    x = asarray(a, dtype, order)
    if not isfinite(x).all():
        raise ValueError("the array must not contain infinities or NaN")
    return x


def require(a: ArrayLike, dtype: DTypeLike = None, requirements: Any = None, *, like: Any = None) -> Array:
    """An array with some flags, such as "C" or "WRITEABLE". It is a copy only if `a` lacks one of them."""
    names = {name.upper() for name in requirements or ()}
    if unknown := names - _REQUIREMENTS - set("CFAWOE"):
        raise ValueError(f"unknown requirements {sorted(unknown)}")
    flags = {name[0] for name in names}
    if {"C", "F"} <= flags:
        raise ValueError("an array cannot be required to have both C and Fortran order")
    order = next(iter(flags & {"C", "F"}), None)
    x = asarray(a, dtype, order, device=like.device if type(like) is Array else None)
    lacks_flag = ("W" in flags and not x.flags.writeable) or ("O" in flags and x.base is not None)
    return asarray(x, None, order, copy=True) if lacks_flag else x


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether isclose() is true for every element. This waits for the device."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    """Whether the shapes and all elements are equal. This waits for the device."""
    if a1 is None or a2 is None:
        return a1 is a2
    x, y = comparands(a1, a2)
    return x.shape == y.shape and bool(((x == y) | ((x != x) & (y != y)) if equal_nan else x == y).all())


def array_equiv(a1: ArrayLike, a2: ArrayLike) -> bool:
    """Whether the shapes broadcast and all elements are equal. This waits for the device."""
    x, y = comparands(a1, a2)
    try:
        common_shape(x.shape, y.shape)
    except ValueError:
        return False
    return bool((x == y).all())


class _MemoryLayout:
    """An array's layout at a made-up address, for NumPy's overlap tests, which never read the memory."""

    def __init__(self, x: Array) -> None:
        start = 4096 + x._offset * x.itemsize
        self.__array_interface__ = {
            "version": 3,
            "data": (start, True),
            "shape": x.shape,
            "strides": x.strides,
            "typestr": f"|V{x.itemsize}",
        }


def _overlap(compare: Any, a: Any, b: Any, max_work: int | None) -> bool:
    compare = partial(compare, max_work=max_work)
    if type(a) is not Array or type(b) is not Array:
        return bool(type(a) is not Array and type(b) is not Array and compare(a, b))
    is_same_storage = (a if a.base is None else a.base) is (b if b.base is None else b.base)
    return is_same_storage and bool(compare(np.asarray(_MemoryLayout(a)), np.asarray(_MemoryLayout(b))))


def shares_memory(a: Any, b: Any, /, max_work: int | None = None) -> bool:
    """Whether two arrays have an element in common."""
    return _overlap(np.shares_memory, a, b, max_work)


def may_share_memory(a: Any, b: Any, /, max_work: int | None = None) -> bool:
    """Whether the address ranges of two arrays overlap."""
    return _overlap(np.may_share_memory, a, b, max_work)
