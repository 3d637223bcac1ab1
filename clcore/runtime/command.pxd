from clcore.runtime.cl cimport cl_event, cl_int, cl_uint, clcore_api
from clcore.runtime.event cimport Event
from clcore.runtime.handle cimport Handle
from clcore.runtime.host cimport HostView
from clcore.runtime.memory cimport Storage
from clcore.runtime.sync.event_ref cimport EventRef
from clcore.runtime.sync.failures cimport Position
from clcore.runtime.sync.queue_state cimport QueueBase


cdef class Command:
    cdef const clcore_api *api
    cdef QueueBase queue
    cdef Handle context
    cdef cl_uint count
    cdef cl_event *waits
    cdef cl_event event
    cdef list held
    cdef EventRef user_event  # Set by before_write().
    cdef int attempts
    cdef Position position  # Noted before the driver's call, during which other threads may enqueue.

    cdef int hold(self, Handle handle, str role) except -1
    cdef int use(self, Storage memory, str role, bint writes=*) except -1
    cdef int before_write(self, HostView data) except -1
    cdef bint tries(self, cl_int status) except -1
    cdef cl_int mark(self) noexcept
    cdef void start_work(self, size_t commands) noexcept
    cdef Event take_event(self)
    cdef Event end(self, cl_int status, str call, bint blocking, held=*)
    cdef Event skip(self, bint blocking)


cdef Command begin(Handle queue, wait_for)
