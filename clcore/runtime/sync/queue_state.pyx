"""How far a queue has got. The state is an object of its own, since an event may outlive its queue."""

cimport cython

from clcore.runtime.handle cimport alive, end_use
from clcore.runtime.sync.event_ref cimport enqueue_marker
from clcore.runtime.sync.waiting cimport await_event

from weakref import ref

from clcore.runtime import causes
from clcore.runtime.sync import held_launches

cdef dict held = held_launches.by_queue
cdef list profiles = causes.listeners
cdef dict queues = {}  # Weak references, by id.
# Work on this many bytes takes longer than a flush, and so do this many of the smallest commands on a GPU.
cdef size_t FLUSH_BYTES = 1 << 20, FLUSH_COMMANDS = 64


@cython.final
cdef class QueueState(FailureTracker):
    cdef int wait(self, const clcore_api *api, cl_event event, void *queue, Position position) except -1:
        """Wait for the command at a position. The caller keeps alive its event, and any queue to flush."""
        if profiles:
            causes.note("waits")
        cdef cl_int status = await_event(api, event, queue, self.on_host)
        if status == 0 and self.in_order:
            note_completed(self, position)
        return self.raise_failures(position, status, "clWaitForEvents")


cdef void note_completed(QueueState state, Position position) noexcept:
    state.completed = max(state.completed, position)
    if state.completed == state.position and not (held and state in held):
        state.unflushed_bytes = 0
        state.next_checkpoint, state.checkpoint, state.is_unthrottled = position + state.period, None, False


@cython.no_gc_clear
cdef class QueueBase(Handle):
    """The part of a Queue that commands and events need, so that they do not import Queue itself."""

    def __cinit__(self):
        self.state = QueueState.__new__(QueueState)

    cdef int register_open(self) except -1:
        queues[id(self)] = ref(self)
        return 0

    cdef void unregister(self) noexcept:
        """This comes first in drop(), or another thread could find the queue during its destructor."""
        queues.pop(id(self), None)
        held.pop(self.state, None)
        self.state.idle_marker = self.state.checkpoint = None  # An event of the queue may keep the state.

    cdef bint may_be_busy(self) noexcept:
        """Whether the driver's queue still exists, and has commands that are not known to be complete."""
        return (self.live or self.release_pending) and self.state.position != self.state.completed

    cdef void start_work(self, size_t nbytes, size_t commands) noexcept:
        """After commands that touch so many bytes, flush if the device has enough work to repay that."""
        cdef QueueState state = self.state
        # On a CPU, small commands would only compete with the thread that enqueues them.
        if not state.needs_flush or not self.live or state.on_host and nbytes < FLUSH_BYTES:
            return
        state.unflushed_bytes += max(nbytes, commands * (FLUSH_BYTES // FLUSH_COMMANDS))
        if state.unflushed_bytes >= FLUSH_BYTES:
            state.unflushed_bytes = 0
            self.in_use += 1
            with nogil:
                self.api.clFlush(self.ptr)  # If this fails, so does the next wait.
            end_use(self)

    cdef cl_int drain(self) except? 1:
        """Wait for every command. Returns the driver's status, for the caller to give to raise_failures()."""
        if held:
            held_launches.submit(self.state)
        cdef Position position = self.state.position
        cdef cl_int status
        cdef EventRef marker
        alive(self)
        self.in_use += 1
        try:
            if position == self.state.completed and not self.state.is_shared:
                with nogil:
                    status = self.api.clFinish(self.ptr)
            else:
                if profiles:
                    causes.note("waits")
                marker = enqueue_marker(self.api, self.ptr, 0, NULL)
                # This releases the previous marker while the device is working, so it adds no latency.
                self.state.idle_marker, self.state.idle_position = marker, position
                status = await_event(self.api, marker.event, self.ptr, self.state.on_host)
        finally:
            end_use(self)
        if status == 0:
            note_completed(self.state, position)
        return status


cdef list open_queues():
    return [queue for reference in list(queues.values()) if (queue := reference()) is not None]
