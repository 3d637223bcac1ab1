"""Events: waiting, timing, callbacks, and events that the program completes itself."""

cimport cython

from clcore.runtime.callbacks cimport call_when_over
from clcore.runtime.cl cimport CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, cl_int
from clcore.runtime.context cimport Context, as_context
from clcore.runtime.driver cimport check, failure
from clcore.runtime.handle cimport EVENT, alive
from clcore.runtime.loans cimport Ticket, collect, event_state, ticket_for

from clcore.runtime.enums import QueueProperties
from clcore.runtime.errors import Error
from clcore.runtime.info import EventInfo
from clcore.runtime.status import Status


@cython.no_gc_clear
cdef class Event(Handle, EventInfo):
    """The progress of one command."""

    def __cinit__(self):
        self.kind = EVENT

    cdef int attach(self) except -1:
        self.queue = self.command_queue
        self.submit()
        return 0

    cdef int submit(self) except -1:
        """Send the command to the device. Until then, whatever waits for it elsewhere may wait for ever."""
        cdef Handle queue = self.queue
        if queue is not None and queue.live:
            check(queue.api.clFlush(queue.ptr), "clFlush")
        self.queue = None
        return 0

    def release(self):
        Handle.release(self)
        self.queue = None

    def wait(self):
        """Block until the command is complete. Raises Error if it failed."""
        alive(self)
        cdef Ticket ticket = ticket_for(self.api, self.ptr)
        wait_for_event(ticket.api, ticket.event)

    @property
    def done(self):
        """Whether the command has ended, well or badly. Does not wait."""
        alive(self)
        self.submit()
        return event_state(self.api, self.ptr) <= 0

    def on_complete(self, function):
        """Call function(status) once the command has ended, on clcore's callback thread."""
        if not callable(function):
            raise TypeError(f"on_complete() takes a function; got {type(function).__name__}")
        alive(self)
        self.submit()
        call_when_over(ticket_for(self.api, self.ptr), function)

    @property
    def duration_ns(self):
        """How long the command ran. Waits for it."""
        return self.elapsed_ns(self)

    def elapsed_ns(self, Event later not None):
        """The time from the start of this command to the end of a later one. Waits for both."""
        for event in (self, later):
            queue = event.command_queue
            if queue is None or not queue.properties & QueueProperties.PROFILING_ENABLE:
                raise Error("only the commands of a Queue(context, profiling=True) are timed",
                            Status.PROFILING_INFO_NOT_AVAILABLE, "clGetEventProfilingInfo")
            event.wait()
        return later.end_ns - self.start_ns

    cdef str describe(self):
        return f"{self.command_type.name}, {self.status.name}"


@cython.no_gc_clear
cdef class UserEvent(Event):
    """UserEvent(context)

    An event that the program ends itself. Releasing it before then fails it, since nothing else could end it.
    """

    def __init__(self, context):
        cdef Context owner = as_context(context)
        cdef cl_int status
        cdef void *created = owner.api.clCreateUserEvent(owner.ptr, &status)
        check(status, "clCreateUserEvent")
        self.adopt(created, owner)
        self.unset = True

    def complete(self):
        """Let the commands that wait for this event run."""
        end(self, 0)

    def fail(self, cl_int status=CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST):
        """Abandon the commands that wait for this event."""
        if status >= 0:
            raise ValueError(f"a failure's status must be negative; got {status}")
        end(self, status)

    cdef void drop(self) noexcept:
        if self.unset:
            with nogil:
                self.api.clSetUserEventStatus(self.ptr, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        Handle.drop(self)


cdef end(UserEvent event, cl_int state):
    alive(event)
    cdef Ticket ticket = ticket_for(event.api, event.ptr)
    cdef cl_int status
    event.unset = False
    with nogil:
        status = ticket.api.clSetUserEventStatus(ticket.event, state)
    if status:
        raise failure(status, "clSetUserEventStatus", "A user event can be ended only once.")


cdef Event wrap_event(cl_event event, Handle queue):
    cdef Event self = Event.__new__(Event)
    self.api = queue.api
    self.queue = queue
    self.adopt(event, queue.owner)
    return self


cdef int wait_for_event(const clcore_api *api, cl_event event) except -1:
    """The one place that waits for an event. The caller keeps the event alive."""
    cdef cl_int status
    with nogil:
        status = api.clWaitForEvents(1, &event)
    # Drivers differ in which of the two reports a failure.
    cdef cl_int state = event_state(api, event)
    collect()
    if status or state < 0:
        detail = f"The command ended with status {state} ({Status(state).name})." if state < 0 else ""
        raise failure(status or CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, "clWaitForEvents", detail)
    return 0


cdef list event_list(events, str what):
    if isinstance(events, Event):
        return [events]
    if not hasattr(events, "__iter__"):
        raise TypeError(f"{what} must be a list of Events; got {type(events).__name__}")
    listed = list(events)
    for event in listed:
        if not isinstance(event, Event):
            hint = " (a launch returns one only with event=True)" if event is None else ""
            raise TypeError(f"{what} must be a list of Events; it holds a {type(event).__name__}{hint}")
    return listed


def wait(events):
    """Block until all the events are complete. They may belong to several contexts."""
    cdef Event event
    listed = event_list(events, "events")
    for event in listed:
        alive(event)
        event.submit()
    for event in listed:
        event.wait()
