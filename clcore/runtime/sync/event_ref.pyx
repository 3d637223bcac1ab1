"""The runtime's own references to events, and the status of an event."""

cimport cython

from clcore.runtime.cl cimport (
    CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, CL_QUEUED,
)
from clcore.runtime.driver cimport check, process


cdef cl_int event_state(const clcore_api *api, cl_event event) noexcept nogil:
    """An event's execution status. If the driver cannot tell, it counts as still queued."""
    cdef cl_int state = 0
    if api.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(state), &state, NULL):
        return CL_QUEUED
    return state


cdef cl_int event_outcome(const clcore_api *api, cl_event event) noexcept nogil:
    """The same, confirmed by a wait. Some drivers report an abandoned command as complete until then."""
    cdef cl_int state = event_state(api, event)
    if state != CL_COMPLETE:
        return state
    state = api.clWaitForEvents(1, &event)
    return state if state in (CL_COMPLETE, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) else CL_QUEUED


@cython.final
cdef class EventRef:
    """A private reference to an event, which no release() can take away."""

    def __dealloc__(self):
        if self.event != NULL and not process.detached:
            self.api.clReleaseEvent(self.event)

    cdef bint is_complete(self) noexcept:
        return event_state(self.api, self.event) <= CL_COMPLETE


cdef EventRef own_event(const clcore_api *api, cl_event event):
    """Take over a reference to an event. Given NULL, the caller has a driver call fill in `event`."""
    cdef EventRef reference = EventRef.__new__(EventRef)
    reference.api, reference.event = api, event
    return reference


cdef EventRef event_ref_for(const clcore_api *api, cl_event event):
    """Take a new reference to an event."""
    check(api.clRetainEvent(event), "clRetainEvent")
    return own_event(api, event)


cdef EventRef enqueue_marker(const clcore_api *api, void *queue, cl_uint count, const cl_event *waits):
    cdef EventRef marker = own_event(api, NULL)
    cdef cl_int status
    with nogil:
        status = api.clEnqueueMarkerWithWaitList(queue, count, waits, &marker.event)
    check(status, "clEnqueueMarkerWithWaitList")
    return marker
