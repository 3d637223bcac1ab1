"""Transfers, copies and fills of linear memory (buffers and SVM): their ranges, and the driver's calls."""

from cpython.bytes cimport PyBytes_FromStringAndSize

from clcore.runtime.handle cimport BUFFER, SVM_BLOCK, to_size
from clcore.runtime.host cimport HostView, view_host
from clcore.runtime.memory cimport Buffer

import numpy as np


cdef Storage as_linear(value, str role):
    if not isinstance(value, Storage) or (<Storage>value).kind not in (BUFFER, SVM_BLOCK):
        raise TypeError(f"{role} must be a Buffer or SVM; got {type(value).__name__}")
    return value


cdef size_t fit(Storage memory, str role, size_t size, offset) except? 0:
    cdef size_t start = 0 if offset is None else to_size(offset, "the offset")
    if start + size > memory.nbytes:
        raise ValueError(f"{size} bytes at offset {start} do not fit in {role} of {memory.nbytes} bytes")
    return start


cdef size_t rest(Storage memory, offset) except? 0:
    return memory.nbytes - (0 if offset is None else min(to_size(offset, "the offset"), memory.nbytes))


cdef size_t host_span(Storage memory, size_t size, offset, str other="the host array") except? 0:
    """Where a transfer starts. Without an offset it must cover the whole of the memory."""
    if offset is None and size != memory.nbytes:
        raise ValueError(
            f"{other} has {size} bytes and the buffer {memory.nbytes}; give offset= to transfer a part")
    return fit(memory, "a buffer", size, offset)


cdef int copy_span(
    Storage source, Storage target, source_offset, target_offset, nbytes, Span *span,
) except -1:
    span.size = rest(source, source_offset) if nbytes is None else to_size(nbytes, "nbytes")
    if nbytes is None and target_offset is None and span.size != target.nbytes:
        raise ValueError(
            f"the source has {span.size} bytes and the target {target.nbytes}; "
            "give nbytes= or target_offset= to copy a part")
    span.source_offset = fit(source, "a source", span.size, source_offset)
    span.target_offset = fit(target, "a target", span.size, target_offset)
    if source.kind != target.kind:
        raise TypeError(f"cannot copy from a {type(source).__name__} to a {type(target).__name__}")
    cdef size_t first = span.source_offset + ((<Buffer>source).origin if source.kind == BUFFER else 0)
    cdef size_t second = span.target_offset + ((<Buffer>target).origin if target.kind == BUFFER else 0)
    if max(first, second) - min(first, second) < span.size and source._root == target._root:
        raise ValueError(
            f"a copy of {span.size} bytes from offset {first} to {second} of one buffer overlaps")
    return 0


cdef bytes fill_span(Storage memory, pattern, offset, nbytes, Span *span):
    """Check a fill, and return the pattern's bytes."""
    if isinstance(pattern, (int, float, complex)) and not isinstance(pattern, np.generic):
        if type(pattern) is not int or pattern != 0:
            raise TypeError(
                f"the pattern {pattern!r} has no size; give it one, as in np.float32({pattern!r})")
        pattern = b"\0"
    cdef HostView data = view_host(np.asarray(pattern) if isinstance(pattern, np.generic) else pattern, False)
    cdef size_t width = data.view.len
    if width not in (1, 2, 4, 8, 16, 32, 64, 128):
        raise ValueError(f"a pattern must have 1, 2, 4, ... or 128 bytes; got {width}")
    span.size = rest(memory, offset) if nbytes is None else to_size(nbytes, "nbytes")
    span.target_offset = fit(memory, "a buffer", span.size, offset)
    if span.size % width or span.target_offset % width:
        raise ValueError(
            f"a pattern of {width} bytes cannot fill {span.size} bytes at offset {span.target_offset}")
    return PyBytes_FromStringAndSize(<char *>data.view.buf, width)


cdef cl_int enqueue_transfer(
    Handle queue, Storage memory, bint to_device, size_t offset, size_t size, void *host,
    cl_uint count, const cl_event *waits, cl_event *event,
) noexcept:
    cdef char *shared = <char *>memory.ptr + offset
    with nogil:
        if memory.kind == SVM_BLOCK:
            return queue.api.clEnqueueSVMMemcpy(
                queue.ptr, False, shared if to_device else <char *>host,
                <char *>host if to_device else shared, size, count, waits, event)
        if to_device:
            return queue.api.clEnqueueWriteBuffer(
                queue.ptr, memory.ptr, False, offset, size, host, count, waits, event)
        return queue.api.clEnqueueReadBuffer(
            queue.ptr, memory.ptr, False, offset, size, host, count, waits, event)


cdef cl_int enqueue_copy(
    Handle queue, Storage source, Storage target, const Span *span,
    cl_uint count, const cl_event *waits, cl_event *event,
) noexcept:
    with nogil:
        if source.kind == SVM_BLOCK:
            return queue.api.clEnqueueSVMMemcpy(
                queue.ptr, False, <char *>target.ptr + span.target_offset,
                <char *>source.ptr + span.source_offset, span.size, count, waits, event)
        return queue.api.clEnqueueCopyBuffer(
            queue.ptr, source.ptr, target.ptr, span.source_offset, span.target_offset, span.size,
            count, waits, event)


cdef cl_int enqueue_fill(
    Handle queue, Storage memory, bytes pattern, const Span *span,
    cl_uint count, const cl_event *waits, cl_event *event,
) noexcept:
    cdef const char *data = pattern
    cdef size_t width = len(pattern)
    with nogil:
        if memory.kind == SVM_BLOCK:
            return queue.api.clEnqueueSVMMemFill(
                queue.ptr, <char *>memory.ptr + span.target_offset, data, width, span.size,
                count, waits, event)
        return queue.api.clEnqueueFillBuffer(
            queue.ptr, memory.ptr, data, width, span.target_offset, span.size, count, waits, event)


cdef str transfer_call(Storage memory, bint to_device):
    if memory.kind == SVM_BLOCK:
        return "clEnqueueSVMMemcpy"
    return "clEnqueueWriteBuffer" if to_device else "clEnqueueReadBuffer"


cdef str copy_call(Storage memory):
    return "clEnqueueSVMMemcpy" if memory.kind == SVM_BLOCK else "clEnqueueCopyBuffer"


cdef str fill_call(Storage memory):
    return "clEnqueueSVMMemFill" if memory.kind == SVM_BLOCK else "clEnqueueFillBuffer"
