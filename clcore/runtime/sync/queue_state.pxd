from clcore.runtime.cl cimport cl_event, cl_int, clcore_api
from clcore.runtime.handle cimport Handle
from clcore.runtime.sync.event_ref cimport EventRef
from clcore.runtime.sync.failures cimport FailureTracker, Position


cdef class QueueState(FailureTracker):
    cdef Position completed  # The commands up to this one are known to be complete.
    cdef bint in_order, on_host
    cdef bint is_shared  # Other code has the queue's handle, and may enqueue anything.
    cdef bint reads_host_data_early
    cdef bint needs_flush  # The driver may hold commands back until the queue is flushed.
    cdef size_t unflushed_bytes
    # These four belong to backpressure.pyx.
    cdef Position period, next_checkpoint
    cdef EventRef checkpoint
    cdef bint is_unthrottled  # The queue may be blocked by a user event, so the host does not wait for it.
    # The latest marker that was enqueued to learn whether the queue is idle, and its position.
    cdef EventRef idle_marker
    cdef Position idle_position

    cdef int wait(self, const clcore_api *api, cl_event event, void *queue, Position position) except -1


cdef class QueueBase(Handle):
    cdef QueueState state

    cdef int register_open(self) except -1
    cdef void unregister(self) noexcept
    cdef bint may_be_busy(self) noexcept
    cdef void start_work(self, size_t nbytes, size_t commands) noexcept
    cdef cl_int drain(self) except? 1


cdef list open_queues()
