"""Timing every launch of the process, whatever its queue.

Profiling cannot be turned on for an existing queue. So a launch on a queue without it runs on a companion
queue that has it. The launch waits for a marker on the user's queue, which then waits for the launch.
"""

cimport cython

from clcore.runtime cimport kernel as launching
from clcore.runtime.arguments cimport POINTER, Argument, Grid
from clcore.runtime.cl cimport (
    CL_COMPLETE, CL_OUT_OF_HOST_MEMORY, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROFILING_ENABLE,
    cl_event, cl_int, cl_uint, cl_ulong, clcore_api,
)
from clcore.runtime.driver cimport entry_index, process
from clcore.runtime.handle cimport InfoCall
from clcore.runtime.kernel cimport Kernel, enqueue_grid
from clcore.runtime.memory cimport Storage
from clcore.runtime.queue cimport Queue
from clcore.runtime.sync.event_ref cimport EventRef, event_outcome, own_event
from clcore.runtime.sync.waiting cimport await_event

from collections import deque
from time import perf_counter_ns

from clcore.runtime import causes

cdef int PROFILING_INFO = entry_index("clGetEventProfilingInfo")
cdef enum:
    QUEUED = 0x1280
    START = 0x1282
    END = 0x1283

cdef list listeners = []
cdef dict companions = {}
# Unfinished launches keep their companions after a profile's end, since freeing a busy queue may block.
cdef object running = deque()


@cython.final
@cython.internal
cdef class Companion:
    """The profiling queue for a user's queue. It has its own references, so the user may release theirs."""

    cdef const clcore_api *api
    cdef void *context
    cdef void *queue  # NULL if the user's queue has profiling.
    # Out of order, a marker with no wait list would wait for everything, so it waits for this instead.
    cdef EventRef completed
    cdef str device
    cdef Py_ssize_t number

    def __dealloc__(self):
        self.completed = None
        if self.queue != NULL and not process.detached:
            self.api.clReleaseCommandQueue(self.queue)
        if self.context != NULL and not process.detached:
            self.api.clReleaseContext(self.context)

    cdef cl_int open(self, Queue queue) except? 1:
        self.api, self.device = queue.api, queue.target.name
        cdef cl_int status = self.api.clRetainContext(queue.context_ptr)
        if status:
            return status
        self.context = queue.context_ptr
        if queue.profiling:
            return 0
        self.queue = self.api.clCreateCommandQueue(
            self.context, queue.target.ptr,
            CL_QUEUE_PROFILING_ENABLE | queue.out_of_order * CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, &status)
        if status or not queue.out_of_order:
            return status
        self.completed = own_event(self.api, self.api.clCreateUserEvent(self.context, &status))
        return status or self.api.clSetUserEventStatus(self.completed.event, CL_COMPLETE)


@cython.final
cdef class TimedLaunch:
    """One launch. The device's times are 0 until it has ended, and stay so if it failed."""

    cdef EventRef ref
    cdef Companion companion
    cdef bint on_host
    cdef readonly str name, device
    cdef readonly size_t device_ptr, nbytes
    cdef readonly Py_ssize_t queue
    cdef readonly tuple global_size, local_size
    cdef readonly object place
    cdef readonly cl_ulong host_ns, queued_ns, start_ns, end_ns

    cdef bint read_times(self) except -1:
        """If the launch has ended, read its times and release its event. Returns whether it has."""
        cdef EventRef ref = self.ref
        if ref is None:
            return True
        cdef cl_int outcome = event_outcome(ref.api, ref.event)
        if outcome > CL_COMPLETE:
            return False
        cdef InfoCall ask = <InfoCall>(<void **>ref.api)[PROFILING_INFO]
        if outcome or (
            ask(ref.event, QUEUED, sizeof(cl_ulong), &self.queued_ns, NULL)
            or ask(ref.event, START, sizeof(cl_ulong), &self.start_ns, NULL)
            or ask(ref.event, END, sizeof(cl_ulong), &self.end_ns, NULL)
        ):
            self.end_ns = 0
        self.ref = self.companion = None
        return True

    def wait(self):
        cdef EventRef ref = self.ref
        if ref is not None:
            # A failure is left for the queue's own wait to report.
            await_event(ref.api, ref.event, NULL, self.on_host)
            self.read_times()
            drop_finished()


cdef int drop_finished() except -1:
    while running and (<TimedLaunch>running[0]).read_times():
        running.popleft()
    return 0


cdef cl_int launch_on_companion(
    const clcore_api *api, void *queue, void *companion, bint in_order, void *kernel, const Grid *grid,
    cl_uint count, const cl_event *waits, cl_event *timed,
) noexcept nogil:
    cdef cl_event ready = NULL
    cdef cl_int status = api.clEnqueueMarkerWithWaitList(queue, count, waits, &ready)
    if status:
        return status
    status = api.clFlush(queue) or enqueue_grid(api, companion, kernel, grid, 1, &ready, timed)
    api.clReleaseEvent(ready)
    status = status or api.clFlush(companion)
    if in_order:
        return status or api.clEnqueueBarrierWithWaitList(queue, 1, timed, NULL)
    return status or api.clEnqueueMarkerWithWaitList(queue, 1, timed, NULL)


cdef size_t bytes_of(Kernel origin, const Argument *frame, const Grid *grid) except? 0:
    sizes = {}
    for index in range(origin.declared.count):
        if origin.declared.rules[index].role == POINTER and frame[index].handle != NULL:
            memory = <Storage>frame[index].handle
            sizes[<size_t>(<Storage>memory).ptr] = memory.nbytes
    return min(sum(sizes.values()), grid.footprint) if grid.footprint else sum(sizes.values())


cdef cl_int record(
    Kernel origin, const Argument *frame, Queue queue, void *kernel, const Grid *grid, cl_uint count,
    const cl_event *waits, cl_event *event,
) except? 1:
    cdef const clcore_api *api = queue.api
    cdef cl_int status
    # A released queue's address may come back, but not that of a context which a companion retains.
    key = (<size_t>queue.ptr, <size_t>queue.context_ptr, <size_t>queue.target.ptr, queue.profiling,
           queue.out_of_order)
    cdef Companion companion = companions.get(key)
    if companion is None:
        companion = Companion.__new__(Companion)
        if status := companion.open(queue):
            return status
        companion.number = len(companions)
        companion = companions.setdefault(key, companion)
    if count == 0 and companion.completed is not None:
        count, waits = 1, &companion.completed.event
    cdef TimedLaunch launch = TimedLaunch.__new__(TimedLaunch)
    launch.name, launch.nbytes, launch.on_host = origin.name, bytes_of(origin, frame, grid), queue._on_host
    launch.companion, launch.queue, launch.place = companion, companion.number, causes.place()
    launch.device, launch.device_ptr = companion.device, <size_t>queue.target.ptr
    launch.global_size = tuple([grid.total[axis] for axis in range(grid.rank)])
    launch.local_size = tuple([grid.group[axis] for axis in range(grid.rank)]) if grid.has_group else None
    cdef EventRef ref = own_event(api, NULL)
    launch.ref, launch.host_ns = ref, perf_counter_ns()
    with nogil:
        if companion.queue == NULL:
            status = enqueue_grid(api, queue.ptr, kernel, grid, count, waits, &ref.event)
            status = status or api.clFlush(queue.ptr)
        else:
            status = launch_on_companion(
                api, queue.ptr, companion.queue, not queue.out_of_order, kernel, grid, count, waits,
                &ref.event)
    if status:
        return status
    for launches in listeners:
        launches.append(launch)
    running.append(launch)
    drop_finished()
    if event != NULL:
        event[0] = ref.event
        return api.clRetainEvent(ref.event)
    return 0


cdef cl_int time_launch(
    Kernel origin, const Argument *frame, Queue queue, void *kernel, const Grid *grid, cl_uint count,
    const cl_event *waits, cl_event *event,
) noexcept with gil:
    try:
        return record(origin, frame, queue, kernel, grid, count, waits, event)
    except MemoryError:
        return CL_OUT_OF_HOST_MEMORY


def listen(list launches not None):
    """Append a TimedLaunch for each launch from now on."""
    listeners.append(launches)
    launching.profile_hook = time_launch


def stop_listening(list launches not None):
    listeners[:] = [each for each in listeners if each is not launches]
    if not listeners:
        launching.profile_hook = NULL
        companions.clear()
    drop_finished()
