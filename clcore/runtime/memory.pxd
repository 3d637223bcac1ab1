from clcore.runtime.cl cimport cl_int, cl_uint, cl_ulong
from clcore.runtime.context cimport Context
from clcore.runtime.handle cimport Handle
from clcore.runtime.sync.queue_uses cimport QueueUses


cdef class Storage(Handle):
    cdef readonly size_t nbytes
    # If this is set, a command on any other queue must call record_use() first.
    cdef void *home_queue
    cdef bint is_readonly  # It is the memory of a read-only host array, where a write could crash.

    cdef int record_use(self, Handle queue) except -1


cdef class Memory(Storage):
    cdef cl_uint image_type


cdef class Buffer(Memory):
    cdef Buffer whole  # A sub-buffer's parent, which counts as in use.
    cdef size_t origin
    cdef QueueUses users  # Set for a sub-buffer that must not be freed before its commands end.
    cdef bint uploaded  # It was filled by a write, in place of COPY_HOST_PTR.
    cdef bint aliased  # A sub-buffer, image or mapping may outlive this, so a pool must not reuse it.

    cdef int mark_aliased(self) except -1


cdef class Pipe(Memory):
    pass


cdef void *create_buffer(Context context, cl_ulong flags, size_t nbytes, void *host) except NULL
cdef bint is_exhausted(cl_int status) noexcept
cdef cl_ulong access_flags(flags) except? 0


cdef inline int use_on(Storage memory, Handle queue) except -1:
    if memory.home_queue != NULL and memory.home_queue != queue.ptr:
        memory.record_use(queue)
    return 0
