from clcore.runtime.sync.failures cimport Position
from clcore.runtime.sync.queue_state cimport QueueBase


cdef void limit_depth(QueueBase queue, bint is_shallow) noexcept
cdef int throttle(QueueBase queue) except -1


cdef inline int before_enqueue(QueueBase queue, Position count) except -1:
    """Count commands that are about to be enqueued. It may wait, so check their handles again afterwards."""
    if queue.state.position >= queue.state.next_checkpoint:
        throttle(queue)
    queue.state.position += count
    return 0
