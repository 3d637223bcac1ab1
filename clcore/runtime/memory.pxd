from clcore.runtime.cl cimport cl_int, cl_uint, cl_ulong
from clcore.runtime.context cimport Context
from clcore.runtime.handle cimport Handle
from clcore.runtime.sync.queue_uses cimport QueueUses


cdef class Storage(Handle):
    cdef readonly size_t nbytes
    # If set, a command on any other queue must call visit() first.
    cdef void *home
    cdef bint frozen  # It is the memory of a read-only host array, where a write could crash.

    cdef int visit(self, Handle queue) except -1


cdef class Memory(Storage):
    cdef cl_uint image_type


cdef class Buffer(Memory):
    cdef Buffer whole  # Of a sub-buffer, which pins it.
    cdef size_t origin
    cdef QueueUses users  # Of a sub-buffer that must outlast its commands.
    cdef bint uploaded  # It was filled by a write, in place of COPY_HOST_PTR.
    cdef bint aliased  # A sub-buffer, image or mapping may outlive this, so a pool must not reuse it.

    cdef int mark_aliased(self) except -1


cdef class Pipe(Memory):
    pass


cdef void *create_buffer(Context context, cl_ulong flags, size_t nbytes, void *host) except NULL
cdef bint is_exhausted(cl_int status) noexcept
cdef cl_ulong access_flags(flags) except? 0


cdef inline int use_on(Storage memory, Handle queue) except -1:
    if memory.home != NULL and memory.home != queue.ptr:
        memory.visit(queue)
    return 0
