"""New arrays: from host data, from other arrays, and filled with one value."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from clcore.array._protocols.buffers import wrap_buffer
from clcore.array._support.dtype_rules import KIND, DType, DTypeLike, check_cast, default_float, narrowed
from clcore.array._support.operands import ArrayLike, Shape, ShapeLike, as_array, as_shape, from_host
from clcore.array._support.results import check_size
from clcore.array.control import DeviceLike
from clcore.array.core.engine import Engine, engine_for
from clcore.array.core.errors import PrecisionError
from clcore.array.core.exchange import download, upload
from clcore.array.core.ndarray import Array
from clcore.array.core.precision import Origin, is_double, means_default, narrow
from clcore.array.core.primitives import allocate, cast, constant
from clcore.array.indexing import warn_of_lost_parts
from clcore.array.views import broadcast_to, is_fortran, transpose
from clcore.runtime.memory import Buffer

__all__ = [
    "array", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray", "astype", "copy",
    "empty", "empty_like", "frombuffer", "fromiter", "full", "full_like", "loadtxt", "ones", "ones_like",
    "zeros", "zeros_like",
]  # fmt: skip


def engine_and_dtype(device: DeviceLike, dtype: DTypeLike) -> tuple[Engine, DType]:
    engine = engine_for(device)
    return engine, default_float(engine) if dtype is None else engine.dtype(dtype)


def device_of(like: Any, device: DeviceLike) -> DeviceLike:
    """The device that was named, or else that of NumPy's `like` argument."""
    return like.device if device is None and type(like) is Array else device


def stored_dtype(engine: Engine, dtype: DTypeLike) -> DTypeLike:
    """Check a dtype that describes raw bytes. Without float64, `float` could mean either of two sizes."""
    if not engine.float64 and (dtype is None or means_default(dtype)):
        double = np.dtype(dtype)
        raise PrecisionError(
            f"{engine.queue.device.name} has no double precision, so these bytes could be {double} or "
            f"{narrowed(double, engine)}; name the dtype that they were written in"
        )
    return dtype


def numbers_to_device(engine: Engine, host: Any, requested: DTypeLike, origin: Origin = "default") -> Array:
    """What was read from a file or an iterator. Data that are not numbers stay on the host."""
    if requested is not None and is_double(host.dtype):
        engine.dtype(requested)  # This refuses an explicit float64 where the device has none.
    return upload(engine, narrow(engine, host, origin)) if host.dtype.newbyteorder("=") in KIND else host


def _copied(x: Array, dtype: DType, order: str | None) -> Array:
    if order is not None and is_fortran(order, x) and x.ndim > 1:
        return transpose(cast(transpose(x), dtype))
    return cast(x, dtype)


def _has_order(x: Array, order: str | None) -> bool:
    return transpose(x)._is_dense if is_fortran(order) else order not in ("C", "c") or x._is_dense


def asarray(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    like: Any = None,
    copy: bool | None = None,
) -> Array:
    """An Array with these values: `a` itself if it will do, unless `copy` is true.

    A clcore.Buffer is shared, as by frombuffer().
    """
    device = device_of(like, device)
    if type(a) is not Array:
        if isinstance(a, Buffer):
            if dtype is None:
                raise TypeError("a Buffer is untyped, so an array over it needs a dtype")
            return asarray(frombuffer(a, dtype, device=device), None, order, copy=copy)
        if copy is False:
            raise ValueError("Unable to avoid a copy: host data must be copied to the device")
        x = from_host(a, None if device is None else engine_for(device), dtype)
        return x if order is None or _has_order(x, order) else _copied(x, x.dtype, order)
    if dtype is None and order is None and device is None and not copy:
        return a
    engine = a._engine if device is None else engine_for(device)
    wanted = narrowed(a.dtype, engine) if dtype is None else engine.dtype(dtype)
    if engine is a._engine and wanted == a.dtype and not copy and _has_order(a, order):
        return a
    if copy is False:
        raise ValueError("Unable to avoid a copy: the dtype, the order or the device differs")
    warn_of_lost_parts(a, wanted)
    if engine is a._engine:
        x = _copied(a, wanted, order)
    elif (engine.float64 and not a._engine.float64) or dtype is None:
        x = asarray(upload(engine, download(a)), wanted, order)
    else:
        x = asarray(upload(engine, download(asarray(a, wanted))), None, order)
    x._is_scalar = False
    return x


asanyarray = asarray


def array(
    object: ArrayLike,
    dtype: DTypeLike = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int | None = None,
    device: DeviceLike = None,
    like: Any = None,
) -> Array:
    """A new Array with these values, and at least `ndmin` axes."""
    device = device_of(like, device)
    x = asarray(object, dtype, order, device=device, copy=copy)
    if ndmax is not None and x.ndim > ndmax:
        raise ValueError(f"the object has {x.ndim} axes, and ndmax is {ndmax}")
    return x[(None,) * (ndmin - x.ndim)] if x.ndim < ndmin else x


def ascontiguousarray(a: ArrayLike, dtype: DTypeLike = None, *, like: Any = None) -> Array:
    """An array in C order, with at least one axis."""
    return array(a, dtype, copy=None, order="C", ndmin=1, like=like)


def asfortranarray(a: ArrayLike, dtype: DTypeLike = None, *, like: Any = None) -> Array:
    """An array in Fortran order, with at least one axis."""
    return array(a, dtype, copy=None, order="F", ndmin=1, like=like)


def copy(a: ArrayLike, order: str = "K", subok: bool = False) -> Array:
    """A new array with the same values."""
    return asarray(a, None, order, copy=True)


def converted(x: Array, dtype: DTypeLike, order: str, casting: str, copy: bool) -> Array:
    wanted = default_float(x._engine) if dtype is None else x._engine.dtype(dtype)
    if casting != "unsafe":
        check_cast(x.dtype, wanted if wanted == x.dtype else np.dtype(dtype).newbyteorder("="), casting)
    if not copy and wanted == x.dtype and _has_order(x, order):
        return x
    warn_of_lost_parts(x, wanted)
    return _copied(x, wanted, None if order == "K" else order)


def astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike = None) -> Array:
    """The values in another dtype. A float that an integer dtype cannot hold gives the nearest, and NaN 0."""
    if device is not None:
        return asarray(x, dtype, device=device, copy=copy or None)
    return converted(as_array(x), dtype, "K", "unsafe", copy)


def _in_order(make: Callable[[Shape], Array], shape: ShapeLike, order: str | None) -> Array:
    extents = as_shape(shape)
    return transpose(make(extents[::-1])) if order != "C" and is_fortran(order) else make(extents)


def empty(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> Array:
    """An array with undefined contents."""
    engine, dtype = engine_and_dtype(device_of(like, device), dtype)
    x = _in_order(lambda extents: allocate(engine, extents, dtype), shape, order)
    (x if x.base is None else x.base)._is_blank = True  # It takes back what is written to a copy on the host.
    return x


def zeros(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> Array:
    """An array of zeros."""
    engine, dtype = engine_and_dtype(device_of(like, device), dtype)
    return _in_order(lambda extents: constant(engine, extents, dtype.type(0)), shape, order)


def ones(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> Array:
    """An array of ones."""
    engine, dtype = engine_and_dtype(device_of(like, device), dtype)
    return _in_order(lambda extents: constant(engine, extents, dtype.type(1)), shape, order)


def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> Array:
    """An array that holds one value, or an array broadcast to the shape."""
    device = device_of(like, device)
    value = broadcast_to(asarray(fill_value, dtype, device=device), shape)
    return _copied(check_size(value), value.dtype, "F" if is_fortran(order) else None)


def _like(a: ArrayLike, dtype: DTypeLike, order: str, shape: ShapeLike, device: DeviceLike) -> dict[str, Any]:
    x = a if type(a) is Array or isinstance(a, np.ndarray) else as_array(a)
    is_here = type(x) is Array
    if dtype is None and is_double(x.dtype):
        dtype = float if x.dtype.kind == "f" else complex
    return {
        "shape": x.shape if shape is None else shape,
        "dtype": x.dtype if dtype is None else dtype,
        "order": "F" if is_fortran(order, x if isinstance(x, Array) else None) else "C",
        "device": x.device if device is None and is_here else device,
    }


def empty_like(
    prototype: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """empty(), with another array's shape, dtype and device."""
    return empty(**_like(prototype, dtype, order, shape, device))


def zeros_like(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """zeros(), with another array's shape, dtype and device."""
    return zeros(**_like(a, dtype, order, shape, device))


def ones_like(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """ones(), with another array's shape, dtype and device."""
    return ones(**_like(a, dtype, order, shape, device))


def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "K",
    subok: bool = True,
    shape: ShapeLike = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """full(), with another array's shape, dtype and device."""
    return full(fill_value=fill_value, **_like(a, dtype, order, shape, device))


def frombuffer(
    buffer: Any,
    dtype: DTypeLike = float,
    count: int = -1,
    offset: int = 0,
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> Array:
    """A 1-D array that shares the memory of a clcore.Buffer, or a copy of a buffer on the host.

    For a Buffer of your own context, `device` is the Queue on which the array's work should run.
    """
    engine = engine_for(device_of(like, device))
    if isinstance(buffer, Buffer):
        return wrap_buffer(engine, buffer, stored_dtype(engine, dtype), count, offset)
    return upload(engine, np.frombuffer(buffer, stored_dtype(engine, dtype), count, offset))


def fromiter(
    iter: Iterable[Any], dtype: DTypeLike, count: int = -1, *, device: DeviceLike = None, like: Any = None
) -> Array:
    """An array of the numbers that an iterable gives."""
    engine = engine_for(device_of(like, device))
    return numbers_to_device(engine, np.fromiter(iter, dtype, count), dtype)


def loadtxt(
    fname: Any,
    dtype: DTypeLike = None,
    *arguments: Any,
    device: DeviceLike = None,
    like: Any = None,
    **options: Any,
) -> Array:
    """A text file's numbers, read by NumPy's loadtxt()."""
    engine = engine_for(device_of(like, device))
    dtype = float if dtype is None else dtype
    return numbers_to_device(engine, np.loadtxt(fname, dtype, *arguments, **options), dtype)
