"""Keep the host from running far ahead of a queue.

After each period of commands the host enqueues a marker, the checkpoint, and waits for the previous one.
"""

from clcore.runtime.driver cimport check, process
from clcore.runtime.handle cimport alive, end_use
from clcore.runtime.sync.event_ref cimport EventRef, enqueue_marker
from clcore.runtime.sync.queue_state cimport QueueState
from clcore.runtime.sync.waiting cimport await_briefly, await_event

from clcore.runtime.sync import held_launches

# A driver holds up to 1.5 kB for each waiting command. A shallow queue holds 339 to 1,019 commands.
cdef Position PERIOD = 4096, SHALLOW_PERIOD = 128
# How long to wait for a queue that may be blocked by a user event which only the waiting thread would end.
cdef double TIMEOUT_SECONDS = 1


cdef void limit_depth(QueueBase queue, bint is_shallow) noexcept:
    queue.state.period = queue.state.next_checkpoint = SHALLOW_PERIOD if is_shallow else PERIOD


cdef int throttle(QueueBase queue) except -1:
    """Wait for the previous checkpoint, unless that could deadlock, and enqueue a new one."""
    cdef QueueState state = queue.state
    if state.next_checkpoint == 0 and not held_launches.submit(state):
        return 0
    cdef EventRef previous = state.checkpoint
    alive(queue)
    queue.in_use += 1
    try:
        state.run_checks(state.position)
        if previous is None or previous.is_complete():
            state.is_unthrottled = False
        elif not (process.pending_user_events or state.is_shared):
            await_event(queue.api, previous.event, NULL, state.on_host)  # The next wait reports a failure.
        elif state.is_unthrottled or state.waits_for_external_event():
            state.is_unthrottled = True
        else:
            state.is_unthrottled = not await_briefly(queue.api, previous.event, TIMEOUT_SECONDS)
        if not state.is_unthrottled:
            state.checkpoint = enqueue_marker(queue.api, queue.ptr, 0, NULL)
            check(queue.api.clFlush(queue.ptr), "clFlush")
        state.next_checkpoint = 0 if state in held_launches.by_queue else state.position + state.period
    finally:
        end_use(queue)
    return 0
