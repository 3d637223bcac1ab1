from clcore.runtime.cl cimport cl_event
from clcore.runtime.handle cimport Handle
from clcore.runtime.ledger cimport Ledger, Position, Stream


cdef class Event(Handle):
    cdef Handle queue  # Until it has been flushed for this event.
    cdef Ledger ledger  # Of the queue, if clcore enqueued the command.
    cdef Position position

    cdef int submit(self) except -1


cdef class UserEvent(Event):
    cdef bint unset


cdef Event wrap_event(cl_event event, Stream queue, Handle context)
cdef list event_list(events, str what)
