"""What every enqueued command needs: a checked wait list, handles that outlast the call, and an event."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc

from clcore.runtime.cl cimport CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
from clcore.runtime.driver cimport check
from clcore.runtime.event cimport event_list, wait_for_event, wrap_event
from clcore.runtime.handle cimport alive, same_context, unpin
from clcore.runtime.loans cimport event_state, lend, ticket_for
from clcore.runtime.memory cimport use_on

from clcore.runtime.errors import Error


@cython.final
@cython.no_gc
cdef class Command:
    """One command on its way to a queue. Another thread's release() takes effect once this is dropped."""

    def __dealloc__(self):
        PyMem_Free(self.waits)
        if self.event != NULL:
            self.api.clReleaseEvent(self.event)
        for handle in self.pinned or ():
            unpin(<Handle>handle)

    cdef int pin(self, Handle handle, str role) except -1:
        same_context(handle, self.queue, role)
        self.pinned.append(handle)
        handle.pins += 1
        return 0

    cdef int use(self, Storage memory, str role) except -1:
        self.pin(memory, role)
        return use_on(memory, self.queue)

    cdef cl_int mark(self) noexcept:
        with nogil:
            return self.api.clEnqueueMarkerWithWaitList(self.queue.ptr, self.count, self.waits, &self.event)

    cdef Event take_event(self):
        cdef cl_event event = self.event
        self.event = NULL
        return wrap_event(event, self.queue)

    cdef Event end(self, cl_int status, str call, bint blocking, held=None):
        """After the driver's call: wait for the command, or give its event. `held` is host memory it uses."""
        check(status, call)
        if held is not None:
            lend(self.queue.ptr, ticket_for(self.api, self.event), held)
        if not blocking:
            return self.take_event()
        wait_for_event(self.api, self.event)
        return None

    cdef Event skip(self, bint blocking):
        """In place of empty work, which some drivers refuse. It still keeps its place in the order."""
        return self.end(self.mark(), "clEnqueueMarkerWithWaitList", blocking)


cdef Command begin(Handle queue, wait_for):
    cdef Command self = Command.__new__(Command)
    cdef Event event
    alive(queue)
    self.api = queue.api
    self.queue = queue
    self.pinned = []
    self.pin(queue, "the queue")
    events = [] if wait_for is None else event_list(wait_for, "wait_for")
    if events:
        self.waits = <cl_event *>PyMem_Malloc(len(events) * sizeof(cl_event))
        if self.waits == NULL:
            raise MemoryError()
    for event in events:
        self.pin(event, "an event of wait_for")
        # Behind a failed event PoCL 3 hangs, and PoCL 7 runs the command all the same.
        state = event_state(self.api, event.ptr)
        if state < 0:
            raise Error(f"wait_for[{self.count}] has failed with status {state}, so the command was not enqueued",
                        CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        if event.queue is not queue:
            event.submit()
        self.waits[self.count] = event.ptr
        self.count += 1
    return self
