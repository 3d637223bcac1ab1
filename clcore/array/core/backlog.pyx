"""Launches that queue up behind a missing kernel, so that all the missing ones make one program.

Much of a build's cost is the same for one kernel as for ten. So a write whose kernel is new is held back, and
so is each launch and small upload after it, until something else needs the queue. Only their time changes.
The graph and the pool go on as if they had been enqueued, since they keep the driver's handles, not buffers.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.pythread cimport PyThread_get_thread_ident
from libc.string cimport memcpy

from clcore.array.core cimport engine as settings
from clcore.array.core.nodes cimport Node
from clcore.runtime cimport kernel as launching
from clcore.runtime.cl cimport cl_int
from clcore.runtime.command cimport Command, begin
from clcore.runtime.driver cimport process
from clcore.runtime.handle cimport counters

from collections import deque

from clcore.runtime.sync import held_launches

cdef enum:
    MOST_HELD = 512  # The device is idle meanwhile, and they reach the driver without backpressure.

cdef dict held = held_launches.by_queue
awaited = 0


@cython.final
@cython.internal
cdef class HeldLaunch:
    cdef object spec
    cdef Kernel kernel  # None if it was missing.
    cdef Grid grid
    cdef Argument *frame

    def __dealloc__(self):
        PyMem_Free(self.frame)

    cdef int enqueue(self, Engine engine) except -1:
        self.kernel.enqueue(engine.queue, &self.grid, self.frame, 0, NULL, NULL)
        counters.launches -= 1  # It was counted when it was held.
        return 0


@cython.final
@cython.internal
cdef class HeldUpload:
    cdef void *block
    cdef bytes data

    cdef int enqueue(self, Engine engine) except -1:
        cdef Command command = begin(engine.queue, None)
        cdef char *start = self.data
        cdef size_t nbytes = len(self.data)
        cdef cl_int status = 0
        while command.tries(status):
            with nogil:
                status = command.api.clEnqueueWriteBuffer(
                    command.queue.ptr, self.block, False, 0, nbytes, start, 0, NULL, &command.event)
        command.end(status, "clEnqueueWriteBuffer", False, self.data)
        return 0


@cython.final
@cython.internal
@cython.no_gc_clear
cdef class Backlog:
    cdef Engine engine
    cdef object commands
    cdef readonly list blocks
    cdef bint is_enqueueing

    def __dealloc__(self):
        self.release_blocks()

    cdef void release_blocks(self) noexcept:
        cdef void *block
        while self.blocks and not process.detached:
            block = <void *><size_t>self.blocks.pop()
            with nogil:
                self.engine.queue.api.clReleaseMemObject(block)

    def submit(self):
        """After a failure the rest stay held, so the next command tries again and none can overtake them."""
        cdef Engine engine = self.engine
        cdef bint is_locked = engine.holder == <unsigned long>PyThread_get_thread_ident()
        if is_locked and self.is_enqueueing:
            return False
        if not is_locked:
            engine.lock()
        try:
            # Another thread may have submitted these, and held more, while this one waited for the lock.
            if (current := held.get(engine.queue.state)) is not None:
                (<Backlog>current).enqueue()
        finally:
            if not is_locked:
                engine.unlock()
        return True

    cdef int enqueue(self) except -1:
        cdef HeldLaunch launch
        planner = self.engine.planner
        planner.build_waiting()
        for launch in [each for each in list(self.commands) if type(each) is HeldLaunch]:
            launch.kernel = launch.kernel or planner.kernels[launch.spec]
        self.is_enqueueing = True
        try:
            while self.commands:
                if type(command := self.commands[0]) is HeldLaunch:
                    (<HeldLaunch>command).enqueue(self.engine)
                else:
                    (<HeldUpload>command).enqueue(self.engine)
                self.commands.popleft()
        finally:
            self.is_enqueueing = False
        held.pop(self.engine.queue.state, None)
        self.release_blocks()
        return 0


cdef bint may_hold(Engine engine, const Slot *slots, Py_ssize_t count) except -1:
    """Whether a graph's launches may wait. Nobody else may see their memory or their queue."""
    cdef size_t largest = 0
    cdef Py_ssize_t number
    if awaited or settings.eager or launching.profile_hook != NULL:
        return False
    if engine.queue.state.is_shared or process.pending_user_events:
        return False
    for number in range(count):
        if (<Node>slots[number].node).exported or (<Node>slots[number].node).queue_uses is not None:
            return False
        largest = max(largest, (<Node>slots[number].node).nbytes)
    # A driver may find that memory has run out only at a launch, and a held one cannot be taken back.
    if engine.pool.used_bytes + engine.pool.cached_bytes + 4 * largest > engine.pool.capacity // 2:
        return False
    cdef Backlog backlog = held.get(engine.queue.state)
    return backlog is None or len(backlog.commands) < MOST_HELD


cdef int hold(Engine engine, spec, Kernel kernel, const Grid *grid, Argument *frame, int count) except -1:
    """Keep a launch, whose arguments each fit in 8 bytes. The caller holds the engine's lock."""
    cdef HeldLaunch launch = HeldLaunch.__new__(HeldLaunch)
    cdef Backlog fresh = Backlog.__new__(Backlog)
    cdef Argument *argument
    cdef int index
    launch.spec, launch.kernel, launch.grid = spec, kernel, grid[0]
    launch.frame = <Argument *>PyMem_Malloc(count * sizeof(Argument) + 1)
    if launch.frame == NULL:
        raise MemoryError()
    for index in range(count):
        argument = &launch.frame[index]
        argument[0] = Argument(frame[index].size, &argument.small, 0, NULL, False, False)
        memcpy(&argument.small, frame[index].value, argument.size)
    fresh.engine, fresh.commands, fresh.blocks = engine, deque(), []
    cdef Backlog backlog = held.setdefault(engine.queue.state, fresh)
    engine.queue.state.next_checkpoint = 0
    backlog.commands.append(launch)
    counters.launches += 1
    return 0


cdef bint hold_upload(Engine engine, void *block, bytes data) except -1:
    """Add an upload to the backlog, if there is one with room. The caller holds the engine's lock."""
    cdef Backlog backlog = held.get(engine.queue.state)
    if backlog is None or len(backlog.commands) >= MOST_HELD:
        return False
    cdef HeldUpload upload = HeldUpload.__new__(HeldUpload)
    upload.block, upload.data = block, data
    backlog.commands.append(upload)
    return True
