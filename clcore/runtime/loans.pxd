from clcore.runtime.cl cimport cl_event, cl_int, clcore_api
from clcore.runtime.handle cimport Handle
from clcore.runtime.host cimport HostView


cdef class Ticket:
    cdef const clcore_api *api
    cdef cl_event event

    cdef bint is_over(self) noexcept


cdef class Visitors:
    cdef const clcore_api *api
    cdef list queues

    cdef bint note(self, Handle queue) except -1
    cdef list markers(self)
    cdef void hold(self, held) noexcept


cdef cl_int event_state(const clcore_api *api, cl_event event) noexcept nogil
cdef cl_int event_outcome(const clcore_api *api, cl_event event) noexcept nogil
cdef Ticket ticket_for(const clcore_api *api, cl_event event)
cdef int lend(void *queue, Ticket ticket, held) except -1
cdef int lend_to_memory(Handle memory, held) except -1
cdef bint may_be_filling(HostView data, bint may_guess) except -1
cdef list latest_tickets()
cdef list private_list()
cdef void after_collecting(int (*chore)() except -1) noexcept
cdef int collect() except -1
