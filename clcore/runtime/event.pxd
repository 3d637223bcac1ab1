from clcore.runtime.cl cimport cl_event
from clcore.runtime.handle cimport Handle
from clcore.runtime.sync.failures cimport Position
from clcore.runtime.sync.queue_state cimport QueueBase, QueueState


cdef class Event(Handle):
    cdef Handle queue  # It is cleared once it has been flushed for this event.
    cdef QueueState state  # Of the queue, if clcore enqueued the command.
    cdef Position position

    cdef int submit(self) except -1


cdef class UserEvent(Event):
    cdef bint unset


cdef Event wrap_event(cl_event event, QueueBase queue, Handle context)
cdef list event_list(events, str what)
