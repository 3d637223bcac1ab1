from clcore.runtime.cl cimport cl_ulong
from clcore.runtime.handle cimport Handle, Kind


cdef class Context(Handle):
    cdef tuple members
    cdef size_t max_alloc
    cdef cl_ulong buffer_flags  # Added to the flags of every buffer that has no host memory of its own.
    cdef bint holds_sub_buffers  # Until their commands are over.
    cdef dict kept


cdef Context as_context(value)
cdef list children_of(Handle context, Kind kind)
cdef int reclaim(Handle context) except -1
cdef bytes pack_handles(handles)
