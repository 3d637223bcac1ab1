from clcore.runtime.cl cimport cl_event, cl_int, cl_uint
from clcore.runtime.handle cimport Handle
from clcore.runtime.memory cimport Storage

ctypedef struct Span:
    size_t source_offset, target_offset, size

cdef Storage as_linear(value, str role)
cdef size_t host_span(Storage memory, size_t size, offset, str other=*) except? 0
cdef int copy_span(Storage source, Storage target, source_offset, target_offset, nbytes, Span *span) except -1
cdef bytes fill_span(Storage memory, pattern, offset, nbytes, Span *span)

cdef cl_int enqueue_transfer(
    Handle queue, Storage memory, bint to_device, size_t offset, size_t size, void *host,
    cl_uint count, const cl_event *waits, cl_event *event) noexcept
cdef cl_int enqueue_copy(
    Handle queue, Storage source, Storage target, const Span *span,
    cl_uint count, const cl_event *waits, cl_event *event) noexcept
cdef cl_int enqueue_fill(
    Handle queue, Storage memory, bytes pattern, const Span *span,
    cl_uint count, const cl_event *waits, cl_event *event) noexcept
cdef str transfer_call(Storage memory, bint to_device)
cdef str copy_call(Storage memory)
cdef str fill_call(Storage memory)
