"""Memory that is used on several queues, all of which must finish with it before it is reused."""

cimport cython

from clcore.runtime.driver cimport check, process
from clcore.runtime.sync.event_ref cimport EventRef, own_event
from clcore.runtime.sync.keepalive cimport keep_until


@cython.final
@cython.no_gc
cdef class QueueUses:
    """The queues that have used some memory. It serves the purpose of PyTorch's record_stream."""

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
        """Remember a queue, and return whether it is new."""
        if <size_t>queue.ptr in self.queues:
            return False
        self.api = queue.api
        check(self.api.clRetainCommandQueue(queue.ptr), "clRetainCommandQueue")
        self.queues.append(<size_t>queue.ptr)
        return True

    cdef list markers(self):
        """A (queue address, EventRef) pair for a new marker on each queue."""
        cdef EventRef ref
        pairs = []
        for address in self.queues[:]:
            ref = own_event(self.api, NULL)
            check(self.api.clEnqueueMarkerWithWaitList(<void *><size_t>address, 0, NULL, &ref.event),
                  "clEnqueueMarkerWithWaitList")
            check(self.api.clFlush(<void *><size_t>address), "clFlush")
            pairs.append((address, ref))
        return pairs

    cdef void hold(self, held) noexcept:
        """Keep an object until every queue has finished the commands that it has now."""
        cdef void *queue
        try:
            for address, ref in self.markers():
                keep_until(<void *><size_t>address, ref, held)
        except Exception:  # Without a marker, waiting is the only safe way left.
            for address in self.queues:
                queue = <void *><size_t>address
                with nogil:
                    self.api.clFinish(queue)
