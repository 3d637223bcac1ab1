"""Questions about whole arrays, constants, and the parts of NumPy that have nothing to do with a device."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import (
    e,
    errstate,
    euler_gamma,
    exceptions,
    get_printoptions,
    geterr,
    index_exp,
    inf,
    iterable,
    nan,
    ndindex,
    newaxis,
    pi,
    printoptions,
    s_,
    set_printoptions,
    seterr,
)

from clcore.array._support.operands import (
    KIND,
    ArrayLike,
    Axes,
    Shape,
    as_array,
    as_arrays,
    common_shape,
    nested_array,
)
from clcore.array.core.ndarray import Array
from clcore.array.elementwise import isclose

__all__ = [
    "allclose", "array_equal", "array_equiv", "e", "errstate", "euler_gamma", "exceptions",
    "get_printoptions", "geterr", "index_exp", "inf", "iscomplexobj", "isrealobj", "isscalar", "iterable",
    "may_share_memory", "nan", "ndarray", "ndim", "ndindex", "newaxis", "pi", "printoptions", "s_",
    "set_printoptions", "seterr", "shape", "shares_memory", "size",
]  # fmt: skip

ndarray = Array


def _described(a: ArrayLike) -> Any:
    """Something with a shape and a dtype, without a needless upload."""
    return a if type(a) is Array else np.asarray(a) if nested_array(a) is None else as_array(a)


def shape(a: ArrayLike) -> Shape:
    """The length of each axis."""
    return tuple(_described(a).shape)


def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: ArrayLike, axis: Axes = None) -> int:
    """The number of elements, in all or along some axes."""
    return np.size(np.broadcast_to(False, shape(a)), axis)  # type: ignore[arg-type]


def isscalar(element: Any) -> bool:
    """Whether this is a number, or an Array where NumPy would have given one."""
    return element._is_scalar if type(element) is Array else np.isscalar(element)


def iscomplexobj(x: ArrayLike) -> bool:
    """Whether the dtype is complex."""
    return KIND.get(_described(x).dtype) == "c"


def isrealobj(x: ArrayLike) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether isclose() holds everywhere. Waits."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    """Whether the shapes and all elements are equal. Waits."""
    if a1 is None or a2 is None:
        return a1 is a2
    x, y = as_arrays(a1, a2)
    return x.shape == y.shape and bool(((x == y) | ((x != x) & (y != y)) if equal_nan else x == y).all())


def array_equiv(a1: ArrayLike, a2: ArrayLike) -> bool:
    """Whether the shapes broadcast and all elements are equal. Waits."""
    x, y = as_arrays(a1, a2)
    try:
        common_shape(x.shape, y.shape)
    except ValueError:
        return False
    return bool((x == y).all())


class _Footprint:
    """An array's addresses, counted from a made-up start. NumPy compares them, and never reads there."""

    def __init__(self, x: Array) -> None:
        start = 4096 + x._offset * x.itemsize
        self.__array_interface__ = {
            "version": 3,
            "data": (start, True),
            "shape": x.shape,
            "strides": x.strides,
            "typestr": f"|V{x.itemsize}",
        }


def _overlap(compare: Any, a: Any, b: Any) -> bool:
    if type(a) is not Array or type(b) is not Array:
        return bool(type(a) is not Array and type(b) is not Array and compare(a, b))
    is_same_storage = (a if a.base is None else a.base) is (b if b.base is None else b.base)
    return is_same_storage and bool(compare(np.asarray(_Footprint(a)), np.asarray(_Footprint(b))))


def shares_memory(a: Any, b: Any, /) -> bool:
    """Whether two arrays have an element in common."""
    return _overlap(np.shares_memory, a, b)


def may_share_memory(a: Any, b: Any, /) -> bool:
    """Whether the stretches of memory that two arrays span overlap."""
    return _overlap(np.may_share_memory, a, b)
