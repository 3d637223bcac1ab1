"""Transfers and copies of a box within a buffer that holds a 2-D or 3-D array."""

from clcore.runtime.cl cimport cl_int
from clcore.runtime.command cimport Command, begin
from clcore.runtime.handle cimport Handle
from clcore.runtime.host cimport HostView, view_host
from clcore.runtime.memory cimport Buffer

import numpy as np

from clcore.runtime.geometry import as_extent, fastest_first, in_buffer, in_host

ctypedef struct Box:
    size_t[3] origin
    size_t row_pitch, slice_pitch


def transfer_rect(
    Handle queue, Buffer buffer not None, host, bint to_device, shape, origin, bint blocking, wait_for,
):
    cdef HostView data = view_host(host, not to_device, False)
    cdef Command command = begin(queue, wait_for)
    command.use(buffer, "the buffer", to_device)
    extent = tuple([data.view.shape[axis] for axis in range(data.view.ndim)])
    strides = tuple([data.view.strides[axis] for axis in range(data.view.ndim)])
    cdef Box device = in_buffer(extent, origin, shape, data.view.itemsize, buffer.nbytes)._asdict()
    if 0 in extent:
        return command.skip(blocking)
    cdef Box local = in_host(extent, strides, data.view.itemsize)._asdict()
    cdef size_t[3] region = fastest_first(extent, 1, data.view.itemsize)
    cdef cl_int status = 0
    if to_device:
        command.before_write(data)
    while command.tries(status):
        with nogil:
            if to_device:
                status = queue.api.clEnqueueWriteBufferRect(
                    queue.ptr, buffer.ptr, False, device.origin, local.origin, region,
                    device.row_pitch, device.slice_pitch, local.row_pitch, local.slice_pitch, data.view.buf,
                    command.count, command.waits, &command.event)
            else:
                status = queue.api.clEnqueueReadBufferRect(
                    queue.ptr, buffer.ptr, False, device.origin, local.origin, region,
                    device.row_pitch, device.slice_pitch, local.row_pitch, local.slice_pitch, data.view.buf,
                    command.count, command.waits, &command.event)
    call = "clEnqueueWriteBufferRect" if to_device else "clEnqueueReadBufferRect"
    return command.end(status, call, blocking, data)


def copy_rect(
    Handle queue, Buffer source not None, Buffer target not None, region, dtype,
    source_shape, target_shape, source_origin, target_origin, bint blocking, wait_for,
):
    cdef Command command = begin(queue, wait_for)
    command.use(source, "the source")
    command.use(target, "the target", True)
    extent, itemsize = as_extent(region, "region"), np.dtype(dtype).itemsize
    cdef Box first = in_buffer(extent, source_origin, source_shape, itemsize, source.nbytes)._asdict()
    cdef Box second = in_buffer(extent, target_origin, target_shape, itemsize, target.nbytes)._asdict()
    if 0 in extent:
        return command.skip(blocking)
    cdef size_t[3] box = fastest_first(extent, 1, itemsize)
    cdef cl_int status = 0
    while command.tries(status):
        with nogil:
            status = queue.api.clEnqueueCopyBufferRect(
                queue.ptr, source.ptr, target.ptr, first.origin, second.origin, box,
                first.row_pitch, first.slice_pitch, second.row_pitch, second.slice_pitch,
                command.count, command.waits, &command.event)
    return command.end(status, "clEnqueueCopyBufferRect", blocking)
