"""Memory that is used on several queues, all of which must finish with it before it is reused."""

cimport cython

from clcore.runtime.driver cimport check, process
from clcore.runtime.sync.event_ref cimport EventRef
from clcore.runtime.sync.keepalive cimport lend


@cython.final
@cython.no_gc
cdef class QueueUses:
    """The queues that have used some memory, which must all be past it before it is reused."""

    def __cinit__(self):
        self.queues = []

    def __dealloc__(self):
        cdef void *queue
        if not process.detached:
            for address in self.queues or ():
                queue = <void *><size_t>address
                with nogil:
                    self.api.clReleaseCommandQueue(queue)

    cdef bint note(self, Handle queue) except -1:
        """Remember a queue, and tell whether it is new."""
        if <size_t>queue.ptr in self.queues:
            return False
        self.api = queue.api
        check(self.api.clRetainCommandQueue(queue.ptr), "clRetainCommandQueue")
        self.queues.append(<size_t>queue.ptr)
        return True

    cdef list markers(self):
        """A (queue address, EventRef) pair for the present end of each queue."""
        cdef EventRef ticket
        pairs = []
        for address in self.queues[:]:
            ticket = EventRef.__new__(EventRef)
            ticket.api = self.api
            check(self.api.clEnqueueMarkerWithWaitList(<void *><size_t>address, 0, NULL, &ticket.event),
                  "clEnqueueMarkerWithWaitList")
            check(self.api.clFlush(<void *><size_t>address), "clFlush")
            pairs.append((address, ticket))
        return pairs

    cdef void hold(self, held) noexcept:
        """Keep an object until every queue is past its present end."""
        cdef void *queue
        try:
            for address, ticket in self.markers():
                lend(<void *><size_t>address, ticket, held)
        except Exception:  # Without a marker, waiting is the only safe way left.
            for address in self.queues:
                queue = <void *><size_t>address
                with nogil:
                    self.api.clFinish(queue)
