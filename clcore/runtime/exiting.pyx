"""What happens at the interpreter's exit, in order."""

from clcore.runtime.driver cimport process
from clcore.runtime.ledger cimport Stream, mark, open_streams
from clcore.runtime.sync.event_ref cimport EventRef
from clcore.runtime.sync.keepalive cimport latest_tickets
from clcore.runtime.waiting cimport await_briefly

import atexit
from time import monotonic

from clcore.runtime.callbacks import stop_callbacks
from clcore.runtime.driver import skip_exit_handlers
from clcore.runtime.errors import Error

cdef double PATIENCE_SECONDS = 0.5


cdef bint work_ends_soon() except -1:
    cdef Stream queue
    cdef EventRef ticket
    tickets = latest_tickets()  # These cover the queues that have been released.
    try:
        for queue in open_streams():
            if (queue.live or queue.doomed) and queue.ledger.position != queue.ledger.settled:
                tickets.append(mark(queue))
                queue.api.clFlush(queue.ptr)
    except Error:
        return False
    deadline = monotonic() + PATIENCE_SECONDS
    return all([await_briefly(ticket.api, ticket.event, deadline - monotonic()) for ticket in tickets])


def _at_exit():
    if process.forked:
        return
    is_idle = False
    try:
        is_idle = work_ends_soon()
        stop_callbacks()
    finally:
        process.detached = True
        # With work in flight, Intel's exit handlers wait for it, and PoCL's free a compiler that is in use.
        if not is_idle:
            skip_exit_handlers()


atexit.register(_at_exit)
