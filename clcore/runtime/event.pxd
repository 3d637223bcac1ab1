from clcore.runtime.cl cimport cl_event, clcore_api
from clcore.runtime.handle cimport Handle


cdef class Event(Handle):
    cdef Handle queue  # Until it has been flushed for this event.

    cdef int submit(self) except -1


cdef class UserEvent(Event):
    cdef bint unset


cdef Event wrap_event(cl_event event, Handle queue)
cdef int wait_for_event(const clcore_api *api, cl_event event) except -1
cdef list event_list(events, str what)
