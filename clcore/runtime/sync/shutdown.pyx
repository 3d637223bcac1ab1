"""What happens at the interpreter's exit, in order."""

from clcore.runtime.driver cimport process, skip_exit_handlers
from clcore.runtime.sync.event_ref cimport EventRef, enqueue_marker
from clcore.runtime.sync.keepalive cimport latest_events
from clcore.runtime.sync.queue_state cimport QueueBase, open_queues
from clcore.runtime.sync.waiting cimport await_briefly

import atexit
from time import monotonic

from clcore.runtime.errors import Error
from clcore.runtime.sync.callbacks import stop_callbacks

cdef double TIMEOUT_SECONDS = 0.5


cdef bint work_ends_soon() except -1:
    cdef QueueBase queue
    cdef EventRef ref
    refs = latest_events()  # These cover the queues that have been released.
    try:
        for queue in open_queues():
            if queue.may_be_busy():
                refs.append(enqueue_marker(queue.api, queue.ptr, 0, NULL))
                queue.api.clFlush(queue.ptr)
    except Error:
        return False
    deadline = monotonic() + TIMEOUT_SECONDS
    return all([await_briefly(ref.api, ref.event, deadline - monotonic()) for ref in refs])


def _at_exit():
    if process.forked:
        return
    is_idle = False
    try:
        is_idle = work_ends_soon()
        stop_callbacks()
    finally:
        process.detached = True
        # With work in flight, a driver's exit handlers wait for it, or free a compiler that is in use.
        if not is_idle:
            skip_exit_handlers()


atexit.register(_at_exit)
