"""PyOpenCL's objects as clcore's, and back. Both then hold the same OpenCL object: nothing is copied."""

from __future__ import annotations

import weakref
from typing import Any

import pyopencl as pcl
import pyopencl.array as pcl_array

import clcore as cl
from clcore.array import Array
from clcore.array.core.engine import engine_for
from clcore.array.core.exchange import export_buffer, import_buffer
from clcore.array.core.primitives import allocate

__all__ = ["from_pyopencl", "to_pyopencl"]

# An Image comes before a Buffer, since PyOpenCL's base class for buffers of all kinds covers images too.
_PAIRS: list[tuple[Any, Any]] = [
    (cl.Device, pcl.Device),
    (cl.Context, pcl.Context),
    (cl.Queue, pcl.CommandQueue),
    (cl.Event, pcl.Event),
    (cl.Image, pcl.Image),
    (cl.Buffer, pcl.MemoryObjectHolder),
]
_KINDS = "a device, a context, a queue, an event, an image, a buffer or an array"


def to_pyopencl(value: Any, /) -> Any:
    """PyOpenCL's object for a Device, Context, Queue, Event, Image, Buffer or contiguous Array."""
    if isinstance(value, Array):
        return _array_to_pyopencl(value)
    if isinstance(value, cl.Buffer):
        if not value.nbytes:
            raise ValueError("PyOpenCL has no empty buffers")
        # A pool's block is larger, and must not be handed out again.
        if type(value) is not cl.Buffer or value.size != value.nbytes:
            value = value.sub_buffer(0)
        return pcl.Buffer.from_int_ptr(value.int_ptr)
    for ours, theirs in _PAIRS:
        if isinstance(value, ours):
            converted = theirs.from_int_ptr(value.int_ptr)
            if isinstance(value, cl.Event) and (queue := value.command_queue) is not None:
                queue.flush()  # Or another queue that waits for the event may wait for ever.
            return converted
    raise TypeError(f"to_pyopencl() takes {_KINDS} of clcore's; got {_name(value)}")


def from_pyopencl(value: Any, /) -> Any:
    """clcore's object for one of PyOpenCL's. An array keeps its queue, which becomes its `device`."""
    if isinstance(value, pcl_array.Array):
        return _array_from_pyopencl(value)
    for ours, theirs in _PAIRS:
        if isinstance(value, theirs):
            _check_platform(value)
            converted = ours._wrapping(value.int_ptr)
            if isinstance(value, pcl.MemoryObjectHolder):
                # PyOpenCL's object may own the host memory, or return the block to a pool when it goes.
                weakref.finalize(converted, id, value).atexit = False
            return converted
    raise TypeError(f"from_pyopencl() takes {_KINDS} of PyOpenCL's; got {_name(value)}")


def _array_to_pyopencl(array: Array) -> Any:
    queue = to_pyopencl(array.queue)
    if not array.size:
        return pcl_array.empty(queue, array.shape, array.dtype)
    start = array._offset * array.itemsize
    alignment = max(device.mem_base_addr_align for device in array.queue.context.devices) // 8
    # PyOpenCL could describe any view, but libraries built on it ignore the offset and the strides.
    if not array._is_dense or start % alignment or not array._writeable:
        raise ValueError(
            f"PyOpenCL can share only a writeable, C-contiguous array that starts at a multiple of "
            f"{alignment} bytes; got shape {array.shape} and strides {array.strides} at byte {start}. "
            "Pass array.copy()"
        )
    buffer = export_buffer(array)
    if start:
        buffer = buffer.sub_buffer(start, array.nbytes)
    return pcl_array.Array(queue, array.shape, array.dtype, data=pcl.Buffer.from_int_ptr(buffer.int_ptr))


def _array_from_pyopencl(array: Any) -> Array:
    if array.queue is None:
        raise ValueError("the PyOpenCL array has no queue; give it one with array.with_queue(queue)")
    if not array.dtype.isnative:
        raise TypeError(f"an array must be in the native byte order; got {array.dtype}")
    engine = engine_for(from_pyopencl(array.queue))
    if not array.size:
        return allocate(engine, array.shape, array.dtype)
    if not isinstance(array.base_data, pcl.MemoryObjectHolder):
        raise TypeError(f"the PyOpenCL array must be in a buffer; it is in {_name(array.base_data)}")
    itemsize = array.dtype.itemsize
    if any(step % itemsize for step in (array.offset, *array.strides)):
        raise ValueError(f"offset {array.offset} and strides {array.strides} must be multiples of {itemsize}")
    if array.events:
        engine.queue.barrier(wait_for=[from_pyopencl(event) for event in array.events])
    whole = import_buffer(
        engine, cl.Buffer.from_int_ptr(array.base_data.int_ptr), array.dtype, array.base_data
    )
    return whole._view(array.shape, [step // itemsize for step in array.strides], array.offset // itemsize)


def _check_platform(value: Any) -> None:
    """PyOpenCL has a loader of its own, and clcore could not call a driver that only that one found."""
    if isinstance(value, pcl.Event):
        value = value.get_info(pcl.event_info.CONTEXT)
    elif isinstance(value, pcl.MemoryObjectHolder):
        value = value.get_info(pcl.mem_info.CONTEXT)
    elif isinstance(value, pcl.CommandQueue):
        value = value.device
    platform = (value.devices[0] if isinstance(value, pcl.Context) else value).platform
    if platform.int_ptr not in [each.int_ptr for each in cl.platforms()]:
        raise ValueError(
            f"clcore has not loaded PyOpenCL's platform {platform.name!r}. Check CLCORE_PLATFORMS, name the "
            "driver in CLCORE_LIBRARY, or make the context in clcore and convert it with to_pyopencl()"
        )


def _name(value: object) -> str:
    return f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"
