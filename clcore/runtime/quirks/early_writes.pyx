"""For a driver that takes the bytes of a small write from the host before the write's turn in the queue.

That is wrong if an earlier read is still filling those bytes. The driver does wait if the write depends on a
user event, so such a write is given one, which ends when the earlier commands do.
"""

from clcore.runtime.cl cimport cl_int, clcore_api
from clcore.runtime.driver cimport check
from clcore.runtime.sync.event_ref cimport enqueue_marker, own_event


cdef extern from *:
    """
    #include "clcore_cl.h"
    typedef struct { const clcore_api *api; cl_event user_event; } clcore_relay;

    static void CLCORE_CALL clcore_pass_on(cl_event event, cl_int state, void *data) {
        clcore_relay *relay = data;
        relay->api->clSetUserEventStatus(relay->user_event, state);
        relay->api->clReleaseEvent(relay->user_event);
        free(relay);
    }

    /* Have a user event end as another event does. */
    static cl_int clcore_end_together(const clcore_api *api, cl_event event, cl_event user_event) {
        clcore_relay *relay = malloc(sizeof *relay);
        cl_int status = relay ? api->clRetainEvent(user_event) : CL_OUT_OF_HOST_MEMORY;
        if (!status) {
            *relay = (clcore_relay){api, user_event};
            if ((status = api->clSetEventCallback(event, CL_COMPLETE, clcore_pass_on, relay)))
                api->clReleaseEvent(user_event);
        }
        if (status) free(relay);
        return status;
    }
    """
    cl_int clcore_end_together(const clcore_api *api, cl_event event, cl_event user_event) nogil


cdef EventRef user_event_behind(Handle queue, cl_uint count, const cl_event *waits):
    """A user event that ends when a marker with this wait list does."""
    cdef cl_int status
    cdef EventRef marker = enqueue_marker(queue.api, queue.ptr, count, waits)
    check(queue.api.clFlush(queue.ptr), "clFlush")
    cdef EventRef user_event = own_event(queue.api, queue.api.clCreateUserEvent(queue.context_ptr, &status))
    check(status, "clCreateUserEvent")
    with nogil:
        status = clcore_end_together(queue.api, marker.event, user_event.event)
    check(status, "clSetEventCallback")
    return user_event
