"""Host memory that a driver may still use. It is held here, beyond the reach of destructors and of the
garbage collector, until the driver is done with it; so nothing has to wait when it is dropped."""

cimport cython

from clcore.runtime.cl cimport (
    CL_COMPLETE,
    CL_EVENT_COMMAND_EXECUTION_STATUS,
    CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
    CL_QUEUED,
    clcore_on_memory,
)
from clcore.runtime.driver cimport check, process

from collections import deque


cdef extern from *:
    """
    #include "clcore_cl.h"
    static volatile int clcore_memory_was_freed;
    static void CLCORE_CALL clcore_note_freed(cl_mem memory, void *flag) {
        *(volatile int *)flag = 1;
        clcore_memory_was_freed = 1;
    }
    """
    int clcore_memory_was_freed
    clcore_on_memory clcore_note_freed
    void PyObject_GC_UnTrack(void *)

cdef Py_ssize_t SEARCHED_LOANS = 1024  # So many pile up only behind a user event.

# For each queue's address, its (ticket, held object) pairs, oldest first.
cdef dict by_queue = {}
# The host arrays that serve as a buffer's memory.
cdef list by_memory = []
cdef int (*last_chore)() except -1


cdef cl_int event_state(const clcore_api *api, cl_event event) noexcept nogil:
    """An event's execution status. If the driver cannot tell, it is not taken to be over."""
    cdef cl_int state = 0
    if api.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(state), &state, NULL):
        return CL_QUEUED
    return state


cdef cl_int event_outcome(const clcore_api *api, cl_event event) noexcept nogil:
    """The same, put right for Intel's runtime, where only a wait shows that a command was abandoned."""
    cdef cl_int state = event_state(api, event)
    if state != CL_COMPLETE:
        return state
    state = api.clWaitForEvents(1, &event)
    return state if state in (CL_COMPLETE, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) else CL_QUEUED


@cython.final
cdef class Ticket:
    """A private reference to an event, which no release() can take away."""

    def __dealloc__(self):
        if self.event != NULL and not process.detached:
            self.api.clReleaseEvent(self.event)

    cdef bint is_over(self) noexcept:
        return event_state(self.api, self.event) <= CL_COMPLETE


cdef Ticket ticket_for(const clcore_api *api, cl_event event):
    cdef Ticket ticket = Ticket.__new__(Ticket)
    check(api.clRetainEvent(event), "clRetainEvent")
    ticket.api = api
    ticket.event = event
    return ticket


@cython.final
@cython.no_gc
cdef class Visitors:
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
        """A (queue address, Ticket) pair for the present end of each queue."""
        cdef Ticket ticket
        pairs = []
        for address in self.queues[:]:
            ticket = Ticket.__new__(Ticket)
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


@cython.final
cdef class MemoryLoan:
    cdef int freed
    cdef object held


cdef int lend(void *queue, Ticket ticket, held) except -1:
    """Hold an object until a command of a queue is over."""
    by_queue.setdefault(<size_t>queue, deque()).append((ticket, held))
    return collect()


cdef int lend_to_memory(Handle memory, held) except -1:
    """Hold an object until the driver has destroyed a memory object."""
    cdef MemoryLoan loan = MemoryLoan.__new__(MemoryLoan)
    loan.held = held
    check(memory.api.clSetMemObjectDestructorCallback(memory.ptr, clcore_note_freed, &loan.freed),
          "clSetMemObjectDestructorCallback")
    by_memory.append(loan)
    return 0


cdef bint may_be_filling(HostView data, bint may_guess) except -1:
    """Whether a read that is not over may yet write to this memory. A guess of yes saves time."""
    for loans in by_queue.values():
        if may_guess and len(loans) > SEARCHED_LOANS:
            return True
        for ticket, held in loans:
            if type(held) is HostView and (<HostView>held).is_target and data.may_overlap(held):
                if not (<Ticket>ticket).is_over():
                    return True
    return False


cdef list latest_tickets():
    return [loans[-1][0] for loans in list(by_queue.values()) if loans]


cdef list private_list():
    """For handles that a destructor must still find: the garbage collector empties other lists before it."""
    cdef list hidden = []
    PyObject_GC_UnTrack(<void *>hidden)
    return hidden


cdef void after_collecting(int (*chore)() except -1) noexcept:
    """Have each collect() end with this function or, given NULL, with none."""
    global last_chore
    last_chore = chore


cdef int collect() except -1:
    """Let go of what the drivers have finished with."""
    global clcore_memory_was_freed
    if process.detached or not (by_queue or clcore_memory_was_freed or last_chore):
        return 0
    # Dropping an object may run any code, in any thread, so that is left until the lists are in order.
    over = []
    for address, loans in list(by_queue.items()):
        while loans and (<Ticket>loans[0][0]).is_over():
            over.append(loans.popleft())
        if not loans and by_queue.get(address) is loans:
            del by_queue[address]
    if clcore_memory_was_freed:
        clcore_memory_was_freed = 0
        for index in reversed(range(len(by_memory))):
            if (<MemoryLoan>by_memory[index]).freed:
                over.append(by_memory.pop(index))
    del over
    return last_chore() if last_chore else 0


def outstanding():
    """How many objects the drivers still have on loan."""
    collect()
    return sum(map(len, by_queue.values())) + len(by_memory)
