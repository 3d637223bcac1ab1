"""DLPack both ways. An OpenCL tensor's data is a cl_mem, and it carries neither a context nor a queue."""

from __future__ import annotations

from enum import IntEnum
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from clcore.array._protocols.host_copies import implicit_copy
from clcore.array.core.capsules import Tensor, pack
from clcore.array.core.engine import Engine, all_dtypes, all_engines, engine_for
from clcore.array.core.exchange import download, export_buffer, import_buffer, upload
from clcore.array.core.primitives import cast
from clcore.array.core.strided import Strided
from clcore.runtime.device_selection import devices
from clcore.runtime.memory import Buffer
from clcore.runtime.queue import Queue

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from clcore.array.control import DeviceLike
    from clcore.array.core.ndarray import Array


class DeviceKind(IntEnum):
    CPU = 1
    OPENCL = 4


_HOST = (DeviceKind.CPU, 0)
_TYPE_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5, "bool": 6}
_TYPES = {each: (_TYPE_CODES[each.name.rstrip("0123456789")], 8 * each.itemsize, 1) for each in all_dtypes()}
_DTYPES = {triple: dtype for dtype, triple in _TYPES.items()}


def device_of(array: Array) -> tuple[DeviceKind, int]:
    """The number is the position in clcore.devices() of the device, or of the one that it is a part of."""
    device = array.queue.device
    while device.parent_device is not None:
        device = device.parent_device
    return DeviceKind.OPENCL, devices().index(device)


def export(
    array: Array,
    stream: object,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    if stream is not None:
        raise ValueError(f"DLPack defines no streams for OpenCL, so stream must be None; got {stream!r}")
    versioned = max_version is not None and max_version[0] >= 1
    own = device_of(array)
    target = own if dl_device is None else (dl_device[0], dl_device[1])
    owner: NDArray[Any] | Buffer
    if target == _HOST:
        if copy is False:
            raise BufferError("an array on an OpenCL device reaches the host only as a copy, but copy=False")
        owner = download(array)
        data, offset, strides = owner.ctypes.data, 0, tuple(step // array.itemsize for step in owner.strides)
        read_only, copy = False, True
    elif target == own:
        array = cast(array, array.dtype) if copy else array
        read_only = not array._writeable
        if read_only and not versioned:
            raise BufferError("DLPack before 1.0 cannot mark an array as read-only; ask for a copy")
        owner = export_buffer(array)
        array.queue.finish()  # The consumer has no way to wait for this queue.
        data = owner.int_ptr if array.size else 0
        offset, strides = array._offset * array.itemsize, array._strides
    else:
        raise BufferError(
            f"an array on DLPack's device (4, {own[1]}) goes only there or to (1, 0); got {target}"
        )
    return pack(
        owner, data, offset, target, _TYPES[array.dtype], array.shape, strides,
        versioned=versioned, read_only=read_only, is_copy=bool(copy),
    )  # fmt: skip


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> Array:
    """The array of any DLPack producer. It shares an OpenCL tensor's memory if they share a context."""
    if isinstance(x, Strided):
        source: Array = x  # type: ignore[assignment]
        shared = source._view(source.shape, source._strides, source._offset)
        return _settle(shared, source._engine if device is None else engine_for(device), copy)
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"from_dlpack() takes an object with __dlpack__; got {type(x).__name__}")
    kind = x.__dlpack_device__()[0]
    if kind != DeviceKind.OPENCL and copy is False:
        raise BufferError(f"a tensor on DLPack's device type {kind} must be copied, but copy=False")
    request = {} if kind in (DeviceKind.CPU, DeviceKind.OPENCL) else {"dl_device": _HOST}
    try:
        tensor = Tensor(x.__dlpack__(max_version=(1, 0), **request))
    except TypeError:  # The standard's way to meet a producer from before DLPack 1.0.
        tensor = Tensor(x.__dlpack__())
    if tensor.dtype not in _DTYPES:
        raise BufferError(f"clcore has no dtype for DLPack's (code, bits, lanes) = {tensor.dtype}")
    dtype = _DTYPES[tensor.dtype]
    if 0 in tensor.shape:
        return upload(engine_for(device), np.empty(tensor.shape, dtype))
    if tensor.device[0] == DeviceKind.OPENCL:
        return _from_opencl(tensor, dtype, device, copy)
    if tensor.device[0] != DeviceKind.CPU:
        raise BufferError(f"cannot read a tensor on DLPack's device type {tensor.device[0]}")
    interface = {
        "version": 3,
        "data": (tensor.data + tensor.byte_offset, True),
        "typestr": f"V{dtype.itemsize}",
        "shape": tensor.shape,
        "strides": tuple(step * dtype.itemsize for step in tensor.strides),
    }
    host = np.asarray(SimpleNamespace(__array_interface__=interface, tensor=tensor))
    return upload(engine_for(device), host.view(dtype))


def _from_opencl(tensor: Tensor, dtype: np.dtype[Any], device: DeviceLike, copy: bool | None) -> Array:
    offset, remainder = divmod(tensor.byte_offset, dtype.itemsize)
    if remainder or not tensor.data:
        raise BufferError(
            f"no {dtype} tensor can start at byte {tensor.byte_offset} of buffer {tensor.data:#x}"
        )
    buffer = Buffer.from_int_ptr(tensor.data)
    candidates = all_engines() if device is None else [engine_for(device)]
    home = next((each for each in candidates if each.queue.context == buffer.context), None)
    target = home or engine_for(device)
    if home is None:
        queue = Queue(buffer.context)
        home = Engine(queue, queue)
    whole = import_buffer(home, buffer, dtype, tensor)
    return _settle(
        whole._view(tensor.shape, tensor.strides, offset, None, not tensor.read_only), target, copy
    )


def _settle(shared: Array, target: Engine, copy: bool | None) -> Array:
    """What from_dlpack() gives for an array that shares the producer's memory."""
    if shared._engine is target:
        return cast(shared, shared.dtype) if copy else shared
    if copy is False:
        raise BufferError(
            "the tensor belongs to another OpenCL context or queue, but copy=False; "
            "pass device=, with a Queue of the tensor's own context"
        )
    return upload(target, implicit_copy(shared, "from_dlpack() from another context"))
