"""What every enqueued command needs: a checked wait list, handles that outlast the call, and an event."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc

from clcore.runtime.cl cimport CL_COMPLETE, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
from clcore.runtime.context cimport reclaim
from clcore.runtime.driver cimport check, failure, is_out_of_memory, process
from clcore.runtime.event cimport event_list, wrap_event
from clcore.runtime.handle cimport alive, same_context, end_use
from clcore.runtime.ledger cimport admit
from clcore.runtime.sync.event_ref cimport event_outcome, event_ref_for
from clcore.runtime.sync.keepalive cimport lend, may_be_filling
from clcore.runtime.memory cimport use_on
from clcore.runtime.stalls cimport is_guarded

from clcore.runtime.errors import Error


cdef extern from *:
    """
    #include "clcore_cl.h"
    typedef struct { const clcore_api *api; cl_event gate; } clcore_relay;

    static void CLCORE_CALL clcore_pass_on(cl_event event, cl_int state, void *data) {
        clcore_relay *relay = data;
        relay->api->clSetUserEventStatus(relay->gate, state);
        relay->api->clReleaseEvent(relay->gate);
        free(relay);
    }

    /* Have a user event end as another event does. */
    static cl_int clcore_end_together(const clcore_api *api, cl_event event, cl_event gate) {
        clcore_relay *relay = malloc(sizeof *relay);
        cl_int status = relay ? api->clRetainEvent(gate) : CL_OUT_OF_HOST_MEMORY;
        if (!status) {
            *relay = (clcore_relay){api, gate};
            if ((status = api->clSetEventCallback(event, CL_COMPLETE, clcore_pass_on, relay)))
                api->clReleaseEvent(gate);
        }
        if (status) free(relay);
        return status;
    }
    """
    cl_int clcore_end_together(const clcore_api *api, cl_event event, cl_event gate) nogil


@cython.final
@cython.no_gc
cdef class Command:
    """One command on its way to a queue. Another thread's release() takes effect once this is dropped."""

    def __dealloc__(self):
        PyMem_Free(self.waits)
        if self.event != NULL and not process.detached:
            self.api.clReleaseEvent(self.event)
        for handle in self.pinned or ():
            end_use(<Handle>handle)

    cdef int pin(self, Handle handle, str role) except -1:
        same_context(handle, self.queue, role)
        self.pinned.append(handle)
        handle.in_use += 1
        return 0

    cdef int use(self, Storage memory, str role, bint writes=False) except -1:
        self.pin(memory, role)
        if writes and memory.frozen:
            raise ValueError(f"{role} would be written, but its memory is a read-only host array's")
        use_on(memory, self.queue)
        self.position = self.queue.ledger.position
        return 0

    cdef int send(self, HostView data) except -1:
        """Before a write. NVIDIA takes a small one's bytes ahead of its turn, unless a user event holds it
        back. So one does, if a read may yet be filling them."""
        # Out of order, a marker with no wait list waits for more than the write would.
        if not (is_guarded(self.api) and may_be_filling(data, self.count or self.queue.ledger.in_order)):
            return 0
        cdef EventRef marker = EventRef.__new__(EventRef), turn = EventRef.__new__(EventRef)
        cdef cl_int status
        marker.api = turn.api = self.api
        check(self.mark(), "clEnqueueMarkerWithWaitList")
        marker.event, self.event = self.event, NULL
        check(self.api.clFlush(self.queue.ptr), "clFlush")
        turn.event = self.api.clCreateUserEvent(self.queue.context_ptr, &status)
        check(status, "clCreateUserEvent")
        with nogil:
            status = clcore_end_together(self.api, marker.event, turn.event)
        check(status, "clSetEventCallback")
        if self.waits == NULL:
            self.waits = <cl_event *>PyMem_Malloc(sizeof(cl_event))
        if self.waits == NULL:
            raise MemoryError()
        self.turn, self.waits[0], self.count = turn, turn.event, 1
        return 0

    cdef bint tries(self, cl_int status) except -1:
        """For `while command.tries(status)`: once, and once more after freeing memory if that has run out."""
        self.attempts += 1
        if self.attempts == 2 and is_out_of_memory(status):
            reclaim(self.context)
            return True
        return self.attempts == 1

    cdef cl_int mark(self) noexcept:
        with nogil:
            return self.api.clEnqueueMarkerWithWaitList(self.queue.ptr, self.count, self.waits, &self.event)

    cdef Event take_event(self):
        cdef cl_event event = self.event
        self.event = NULL
        return wrap_event(event, self.queue, self.context)

    cdef Event end(self, cl_int status, str call, bint blocking, held=None):
        """After the driver's call: wait for the command, or give its event. `held` is host memory it uses."""
        if status:
            sizes = [str(each.nbytes) for each in self.pinned if isinstance(each, Storage)]
            raise failure(status, call, f"The buffers have {' and '.join(sizes)} bytes." if sizes else "")
        if blocking:
            try:
                self.queue.ledger.wait(self.api, self.event, self.queue.ptr, self.position)
            except BaseException:  # The command may still be running.
                if held is not None:
                    lend_event(self, held)
                raise
            return None
        if held is None:
            return self.take_event()
        cdef EventRef ticket = lend_event(self, held)
        check(self.api.clRetainEvent(ticket.event), "clRetainEvent")
        return wrap_event(ticket.event, self.queue, self.context)

    cdef Event skip(self, bint blocking):
        """In place of empty work, which some drivers refuse. It still keeps its place in the order."""
        return self.end(self.mark(), "clEnqueueMarkerWithWaitList", blocking)


cdef EventRef lend_event(Command command, held):
    cdef EventRef ticket = EventRef.__new__(EventRef)
    ticket.api, ticket.event, command.event = command.api, command.event, NULL
    lend(command.queue.ptr, ticket, held)
    return ticket


cdef Command begin(Handle queue, wait_for):
    cdef Command self = Command.__new__(Command)
    cdef Event event
    cdef cl_int outcome
    self.queue = <Stream?>queue
    events = () if wait_for is None else event_list(wait_for, "wait_for")
    admit(self.queue, 1)
    alive(queue)
    self.api = queue.api
    self.context = queue.owner
    self.pinned = []
    self.pin(queue, "the queue")
    if events:
        self.waits = <cl_event *>PyMem_Malloc(len(events) * sizeof(cl_event))
        if self.waits == NULL:
            raise MemoryError()
    for event in events:
        self.pin(event, "an event of wait_for")
        # Behind a failed event PoCL 3 hangs, and PoCL 7 runs the command all the same.
        if (outcome := event_outcome(self.api, event.ptr)) < CL_COMPLETE:
            raise Error(
                f"wait_for[{self.count}] has failed with status {outcome}, so the command was not enqueued",
                CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        if event.ledger is not None:
            self.queue.ledger.follow(event.ledger, event.position)
        elif outcome > CL_COMPLETE:
            self.queue.ledger.add_gate(event_ref_for(self.api, event.ptr))
        if event.queue is not queue:
            event.submit()
        self.waits[self.count] = event.ptr
        self.count += 1
    self.position = self.queue.ledger.position
    return self
