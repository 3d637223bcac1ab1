"""Timing every launch of the process, whatever its queue.

A queue's profiling cannot be turned on once it is made. So a launch on such a queue takes a detour: it runs
on a twin queue that has profiling, behind a marker on its own queue, which in turn waits for it.
"""

cimport cython

from clcore.runtime cimport kernel as launching
from clcore.runtime.arguments cimport POINTER, Argument, Grid
from clcore.runtime.cl cimport (
    CL_COMPLETE,
    CL_OUT_OF_HOST_MEMORY,
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE,
    CL_QUEUE_PROFILING_ENABLE,
    cl_event,
    cl_int,
    cl_uint,
    cl_ulong,
    clcore_api,
)
from clcore.runtime.driver cimport entry_index, process
from clcore.runtime.handle cimport Asking
from clcore.runtime.kernel cimport Kernel, enqueue_grid
from clcore.runtime.sync.event_ref cimport EventRef, event_outcome
from clcore.runtime.memory cimport Storage
from clcore.runtime.queue cimport Queue
from clcore.runtime.waiting cimport await_event

from collections import deque
from time import perf_counter_ns

ctypedef cl_int (*Releasing)(void *) noexcept nogil

cdef int PROFILING_INFO = entry_index("clGetEventProfilingInfo")
cdef int RELEASE_CONTEXT = entry_index("clReleaseContext")
cdef int RELEASE_QUEUE = entry_index("clReleaseCommandQueue")
cdef enum:
    QUEUED = 0x1280
    START = 0x1282
    END = 0x1283

cdef list listeners = []
cdef dict twins = {}
# These keep their twins, even after a profile's end: a driver may wait when it frees a busy queue.
cdef object running = deque()


@cython.final
cdef class Twin:
    """What is kept for a queue. These are the driver's own handles, so the user may release theirs."""

    cdef const clcore_api *api
    cdef void *context
    cdef void *queue  # NULL if the user's queue has profiling.
    cdef EventRef nothing  # A complete event. Out of order, a marker with no wait list would wait for all.
    cdef str device
    cdef Py_ssize_t number

    def __dealloc__(self):
        self.nothing = None
        if self.queue != NULL and not process.detached:
            (<Releasing>(<void **>self.api)[RELEASE_QUEUE])(self.queue)
        if self.context != NULL and not process.detached:
            (<Releasing>(<void **>self.api)[RELEASE_CONTEXT])(self.context)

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
        self.nothing = EventRef.__new__(EventRef)
        self.nothing.api, self.nothing.event = self.api, self.api.clCreateUserEvent(self.context, &status)
        return status or self.api.clSetUserEventStatus(self.nothing.event, CL_COMPLETE)


@cython.final
cdef class Traced:
    """One launch. The device's times are 0 until it is over, and stay so if it failed."""

    cdef EventRef ticket
    cdef Twin twin
    cdef bint on_host
    cdef readonly str name, device
    cdef readonly size_t device_ptr, nbytes
    cdef readonly Py_ssize_t queue
    cdef readonly tuple global_size, local_size
    cdef readonly cl_ulong host_ns, queued_ns, start_ns, end_ns

    cdef bint conclude(self) except -1:
        """Read the times and let go of the event, if the launch is over. Tells whether it is."""
        cdef EventRef ticket = self.ticket
        if ticket is None:
            return True
        cdef cl_int outcome = event_outcome(ticket.api, ticket.event)
        if outcome > CL_COMPLETE:
            return False
        cdef Asking ask = <Asking>(<void **>ticket.api)[PROFILING_INFO]
        if outcome or (
            ask(ticket.event, QUEUED, sizeof(cl_ulong), &self.queued_ns, NULL)
            or ask(ticket.event, START, sizeof(cl_ulong), &self.start_ns, NULL)
            or ask(ticket.event, END, sizeof(cl_ulong), &self.end_ns, NULL)
        ):
            self.end_ns = 0
        self.ticket = self.twin = None
        return True

    def wait(self):
        cdef EventRef ticket = self.ticket
        if ticket is not None:
            # A failure is left for the queue's own wait to report.
            await_event(ticket.api, ticket.event, NULL, self.on_host)
            self.conclude()
            reap()


cdef int reap() except -1:
    while running and (<Traced>running[0]).conclude():
        running.popleft()
    return 0


cdef cl_int detour(
    const clcore_api *api, void *queue, void *twin, bint in_order, void *kernel, const Grid *grid,
    cl_uint count, const cl_event *waits, cl_event *timed,
) noexcept nogil:
    cdef cl_event ready = NULL
    cdef cl_int status = api.clEnqueueMarkerWithWaitList(queue, count, waits, &ready)
    if status:
        return status
    status = api.clFlush(queue) or enqueue_grid(api, twin, kernel, grid, 1, &ready, timed)
    api.clReleaseEvent(ready)
    status = status or api.clFlush(twin)
    if in_order:
        return status or api.clEnqueueBarrierWithWaitList(queue, 1, timed, NULL)
    return status or api.clEnqueueMarkerWithWaitList(queue, 1, timed, NULL)


cdef size_t bytes_of(Kernel origin, const Argument *frame, const Grid *grid) except? 0:
    sizes = {}
    for index in range(origin.declared.count):
        if origin.declared.rules[index].role == POINTER and frame[index].value != NULL:
            memory = <Storage>frame[index].handle
            sizes[<size_t>(<Storage>memory).ptr] = memory.nbytes
    return min(sum(sizes.values()), grid.footprint) if grid.footprint else sum(sizes.values())


cdef cl_int record(
    Kernel origin, const Argument *frame, Queue queue, void *kernel, const Grid *grid, cl_uint count,
    const cl_event *waits, cl_event *event,
) except? 1:
    cdef const clcore_api *api = queue.api
    cdef cl_int status
    # A released queue's address may come back, but not that of a context which a twin retains.
    key = (<size_t>queue.ptr, <size_t>queue.context_ptr, <size_t>queue.target.ptr, queue.profiling,
           queue.out_of_order)
    cdef Twin twin = twins.get(key)
    if twin is None:
        twin = Twin.__new__(Twin)
        if status := twin.open(queue):
            return status
        twin.number = len(twins)
        twin = twins.setdefault(key, twin)
    if count == 0 and twin.nothing is not None:
        count, waits = 1, &twin.nothing.event
    cdef Traced launch = Traced.__new__(Traced)
    launch.name, launch.nbytes, launch.on_host = origin.name, bytes_of(origin, frame, grid), queue._on_host
    launch.twin, launch.queue = twin, twin.number
    launch.device, launch.device_ptr = twin.device, <size_t>queue.target.ptr
    launch.global_size = tuple([grid.total[axis] for axis in range(grid.rank)])
    launch.local_size = tuple([grid.group[axis] for axis in range(grid.rank)]) if grid.has_group else None
    cdef EventRef ticket = EventRef.__new__(EventRef)
    ticket.api, launch.ticket, launch.host_ns = api, ticket, perf_counter_ns()
    with nogil:
        if twin.queue == NULL:
            status = enqueue_grid(api, queue.ptr, kernel, grid, count, waits, &ticket.event)
            status = status or api.clFlush(queue.ptr)
        else:
            status = detour(
                api, queue.ptr, twin.queue, not queue.out_of_order, kernel, grid, count, waits, &ticket.event)
    if status:
        return status
    for launches in listeners:
        launches.append(launch)
    running.append(launch)
    reap()
    if event != NULL:
        event[0] = ticket.event
        return api.clRetainEvent(ticket.event)
    return 0


cdef cl_int trace(
    Kernel origin, const Argument *frame, Queue queue, void *kernel, const Grid *grid, cl_uint count,
    const cl_event *waits, cl_event *event,
) noexcept with gil:
    try:
        return record(origin, frame, queue, kernel, grid, count, waits, event)
    except MemoryError:
        return CL_OUT_OF_HOST_MEMORY


def listen(list launches not None):
    """Append a Traced for each launch from now on."""
    listeners.append(launches)
    launching.tracer = trace


def stop_listening(list launches not None):
    listeners[:] = [each for each in listeners if each is not launches]
    if not listeners:
        launching.tracer = NULL
        twins.clear()
    reap()
