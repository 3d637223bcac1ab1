"""Events: waiting, timing, callbacks, and events that the program completes itself."""

cimport cython

from clcore.runtime.cl cimport (
    CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, cl_int,
)
from clcore.runtime.context cimport Context, as_context
from clcore.runtime.driver cimport check, process
from clcore.runtime.handle cimport EVENT, alive, end_use
from clcore.runtime.sync.callbacks cimport call_when_ended
from clcore.runtime.sync.event_ref cimport EventRef, event_outcome, event_ref_for, event_state

from clcore.runtime.enums import ExecutionStatus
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
        return self.submit()

    cdef int submit(self) except -1:
        """Flush the command's queue. Without that, another queue that waits for it might never run."""
        cdef Handle queue = self.queue
        cdef cl_int status
        if queue is not None and queue.live:
            queue.in_use += 1
            with nogil:
                status = queue.api.clFlush(queue.ptr)
            end_use(queue)
            check(status, "clFlush")
        self.queue = None
        return 0

    def release(self):
        """Free this object now. The command still runs."""
        Handle.release(self)
        self.queue = self.state = None

    def wait(self):
        """Block until the command is complete. Raises Error if it failed, or work that it follows did."""
        cdef EventRef ref = submitted(self)
        cdef QueueState state = QueueState.__new__(QueueState) if self.state is None else self.state
        state.wait(ref.api, ref.event, NULL, self.position)

    @property
    def status(self):
        """An ExecutionStatus, which is negative if the command failed. Does not wait."""
        cdef EventRef ref = submitted(self)
        state = EventInfo.status.__get__(self)
        return state or ExecutionStatus(event_outcome(ref.api, ref.event))

    @property
    def done(self):
        """Whether the command has ended, by completing or by failing. Does not wait."""
        cdef EventRef ref = submitted(self)
        cdef cl_int state
        check(self.api.clGetEventInfo(
            ref.event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(state), &state, NULL), "clGetEventInfo")
        return state <= CL_COMPLETE

    def on_complete(self, function):
        """Call function(status) once the command has ended, on clcore's callback thread."""
        if not callable(function):
            raise TypeError(f"on_complete() takes a function; got {type(function).__name__}")
        call_when_ended(submitted(self), function)

    def _copy(self):
        """The same event, with a lifetime of its own."""
        cdef EventRef ref = submitted(self)
        cdef Event copy = Event.__new__(Event)
        alive(self)
        copy.state, copy.position = self.state, self.position
        ref.event = NULL
        copy.adopt(self.ptr, self.owner)
        return copy

    @property
    def duration_ns(self):
        """How long the command ran. Waits for it."""
        return self.elapsed_ns(self)

    def elapsed_ns(self, Event later not None):
        """The time from the start of this command to the end of a later one. Waits for both."""
        wait([self, later])
        try:
            start, stop = self.start_ns, later.end_ns
        except Error as error:
            if error.status != Status.PROFILING_INFO_NOT_AVAILABLE:
                raise
            start = stop = 0
        if not (start and stop):  # rusticl answers with zeros in place of that error.
            raise Error("only the commands of a Queue(context, profiling=True) are timed",
                        Status.PROFILING_INFO_NOT_AVAILABLE, "clGetEventProfilingInfo")
        return stop - start

    cdef str describe(self):
        return f"{self.command_type.name}, {self.status.name}"


@cython.no_gc_clear
cdef class UserEvent(Event):
    """UserEvent(context)

    An event that the program ends itself. Releasing it before then fails it, as nothing else could end it.
    """

    def __init__(self, context):
        cdef Context owner = as_context(context)
        cdef cl_int status
        cdef void *created = owner.api.clCreateUserEvent(owner.ptr, &status)
        check(status, "clCreateUserEvent")
        self.adopt(created, owner)
        self.unset = True
        process.pending_user_events += 1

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
            set_status(self, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        Handle.drop(self)


cdef cl_int set_status(UserEvent event, cl_int state) noexcept:
    cdef cl_int status = 0
    cdef bint was_unset = event.unset  # It is never set for an event that another library made.
    event.unset = False
    # Another wrapper may have ended it, and some drivers would replace that status.
    if event_state(event.api, event.ptr) > CL_COMPLETE:
        with nogil:
            status = event.api.clSetUserEventStatus(event.ptr, state)
    if was_unset:
        event.unset = status != 0 and event_state(event.api, event.ptr) > CL_COMPLETE
        process.pending_user_events -= not event.unset
    return status


cdef end(UserEvent event, cl_int state):
    alive(event)
    if event_state(event.api, event.ptr) <= CL_COMPLETE:
        raise Error("a user event can be ended only once", Status.INVALID_OPERATION, "clSetUserEventStatus")
    event.in_use += 1
    cdef cl_int status = set_status(event, state)
    end_use(event)
    check(status, "clSetUserEventStatus")


cdef EventRef submitted(Event event):
    alive(event)
    cdef EventRef ref = event_ref_for(event.api, event.ptr)
    event.submit()
    return ref


cdef Event wrap_event(cl_event event, QueueBase queue, Handle context):
    cdef Event self = Event.__new__(Event)
    self.queue = queue
    self.state, self.position = queue.state, queue.state.position
    self.adopt(event, context)
    return self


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
