"""For a driver whose frees and builds synchronize: they wait for all the work that the context has running.

No signal ends such a wait, and it blocks every other thread's launches. So install() replaces the release
calls in the platform's table with ones that defer the free until the context is idle. A build first waits for
that itself, interruptibly. COPY_HOST_PTR is avoided, because the driver frees its own copy at the first use.
"""

cimport cython

from clcore.runtime.cl cimport (
    CL_COMPLETE, CL_EVENT_CONTEXT, CL_MEM_CONTEXT, CL_MEM_SIZE, CL_PROGRAM_CONTEXT, cl_uint,
)
from clcore.runtime.driver cimport check, entry_index, process
from clcore.runtime.handle cimport BUFFER, CONTEXT, PROGRAM, SVM_BLOCK, InfoCall, Kind, alive, end_use
from clcore.runtime.sync.event_ref cimport EventRef, enqueue_marker, own_event
from clcore.runtime.sync.failures cimport Position
from clcore.runtime.sync.keepalive cimport keep_until, latest_events, set_release_hook
from clcore.runtime.sync.queue_state cimport QueueBase, open_queues
from clcore.runtime.sync.waiting cimport await_event, clcore_seconds, clcore_yield, poll

from collections import deque

from clcore.runtime.errors import Error

# A free waits this long for the context to be idle, so that behind short work it takes effect at once.
cdef double TIMEOUT_SECONDS = 0.02
# Once this much is deferred, an allocation waits for the context to be idle.
cdef size_t BACKLOG_BYTES = 256 << 20
# The least that a deferred free counts towards that.
cdef size_t OBJECT_BYTES = BACKLOG_BYTES // 4096, CONTEXT_BYTES = BACKLOG_BYTES // 8

cdef const clcore_api *patched = NULL
cdef clcore_api real
# By the address of their context. Freeing a context waits for all contexts, so those frees are under 0.
cdef dict backlogs = {}


@cython.final
@cython.internal
@cython.no_gc
cdef class Backlog:
    """The deferred frees of one context, which this retains."""

    cdef void *context
    cdef object calls
    cdef size_t nbytes

    def __dealloc__(self):
        if self.context != NULL and not process.detached:
            release_context(self.context)

    cdef int clear(self, bint even_if_busy) except -1:
        while self.calls and (even_if_busy or not running(self.context)):
            if self.calls:  # Another thread may have made the last call meanwhile.
                kind, address, nbytes = self.calls.popleft()
                self.nbytes -= <size_t>nbytes
                free(kind, <void *><size_t>address, self.context)
        if not self.calls and backlogs.get(<size_t>self.context) is self:
            del backlogs[<size_t>self.context]
        if not backlogs:
            set_release_hook(NULL)
        return 0


cdef int clear_backlogs() except -1:
    for backlog in list(backlogs.values()):
        (<Backlog>backlog).clear(False)
    return 0


cdef size_t deferred_bytes(void *context) except? 0:
    """Make a context's deferred frees if it is idle. Returns the bytes that are left."""
    cdef Backlog backlog = backlogs.get(<size_t>context)
    if backlog is None:
        return 0
    backlog.clear(False)
    return backlog.nbytes


cdef list queues_of(void *context):
    return [
        queue for queue in open_queues()
        if (<QueueBase>queue).api == patched and context in (NULL, (<QueueBase>queue).context_ptr)]


cdef EventRef unfinished_marker(QueueBase queue):
    """A flushed marker that is not complete, or None if the queue is idle or the driver cannot tell."""
    cdef EventRef marker = queue.state.idle_marker
    cdef Position position = queue.state.position
    if not queue.may_be_busy():
        return None
    if marker is not None and not marker.is_complete():
        return marker
    if position == queue.state.idle_position:
        return None
    queue.in_use += 1
    try:
        marker = enqueue_marker(queue.api, queue.ptr, 0, NULL)
        check(queue.api.clFlush(queue.ptr), "clFlush")
        queue.state.idle_marker, queue.state.idle_position = marker, position
    except Error:
        return None
    finally:
        end_use(queue)
    with nogil:
        status = poll(queue.api, marker.event, queue.state.on_host)
    return marker if status > CL_COMPLETE else None


cdef list running(void *context):
    """Flushed, unfinished commands of a context or, given NULL, of all. It is empty if they are idle."""
    cdef EventRef each
    found = [each for queue in queues_of(context) if (each := unfinished_marker(queue)) is not None]
    for each in latest_events():  # These cover the queues that have been released.
        if each.api == patched and not each.is_complete():
            if context in (NULL, context_of(<InfoCall>real.clGetEventInfo, each.event, CL_EVENT_CONTEXT)):
                found.append(each)
    return found


cdef bint becomes_idle_soon(void *context) except -1:
    """This calls no Python code, since a KeyboardInterrupt raised there would be lost in a destructor."""
    cdef double deadline = clcore_seconds() + TIMEOUT_SECONDS
    while running(context):
        if clcore_seconds() >= deadline:
            return False
        with nogil:
            clcore_yield()
    return True


cdef void free(Kind kind, void *handle, void *context) noexcept:
    with nogil:
        if kind == BUFFER:
            real.clReleaseMemObject(handle)
        elif kind == PROGRAM:
            real.clReleaseProgram(handle)
        elif kind == CONTEXT:
            real.clReleaseContext(handle)
        else:
            real.clSVMFree(context, handle)


cdef bint defer(Kind kind, void *handle, void *context, size_t nbytes) except -1:
    deferred_bytes(context)
    if <size_t>context not in backlogs and becomes_idle_soon(context):
        return False
    call = (kind, <size_t>handle, nbytes)
    cdef Backlog fresh = Backlog.__new__(Backlog)
    fresh.calls = deque()
    cdef Backlog backlog = backlogs.get(<size_t>context)  # From here on nothing may let another thread run.
    if backlog is None:
        if context != NULL:
            check(real.clRetainContext(context), "clRetainContext")
        fresh.context = context
        backlog = backlogs[<size_t>context] = fresh
    backlog.calls.append(call)
    backlog.nbytes += nbytes
    set_release_hook(clear_backlogs)
    return True


cdef cl_int free_when_idle(Kind kind, void *handle, void *context, size_t nbytes) noexcept with gil:
    try:
        if defer(kind, handle, context, max(nbytes, OBJECT_BYTES)):
            return 0
    except Exception:  # Blocking is better than a leak.
        pass
    free(kind, handle, context)
    return 0


cdef void *context_of(InfoCall ask, void *handle, cl_uint code) noexcept nogil:
    """Returns NULL if the driver cannot tell."""
    cdef void *context = NULL
    ask(handle, code, sizeof(context), &context, NULL)
    return context


cdef cl_int release_memory(void *memory) noexcept nogil:
    cdef size_t nbytes = 0
    real.clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof(nbytes), &nbytes, NULL)
    cdef void *context = context_of(<InfoCall>real.clGetMemObjectInfo, memory, CL_MEM_CONTEXT)
    return free_when_idle(BUFFER, memory, context, nbytes)


cdef cl_int release_program(void *program) noexcept nogil:
    cdef void *context = context_of(<InfoCall>real.clGetProgramInfo, program, CL_PROGRAM_CONTEXT)
    return free_when_idle(PROGRAM, program, context, 0)


cdef cl_int release_context(void *context) noexcept nogil:
    return free_when_idle(CONTEXT, context, NULL, CONTEXT_BYTES)


cdef void free_svm(const clcore_api *api, void *context, void *address, size_t nbytes) noexcept nogil:
    """Free an SVM block and release its context. A replaced clSVMFree would not be told the size."""
    if address != NULL and api == patched:
        free_when_idle(SVM_BLOCK, address, context, nbytes)
        free_when_idle(CONTEXT, context, NULL, 0)
        return
    if address != NULL:
        api.clSVMFree(context, address)
    api.clReleaseContext(context)


cdef int wait_until_idle(const clcore_api *api, void *context) except -1:
    """Before a call that would synchronize, wait for the context's work and make the deferred frees."""
    cdef EventRef each
    cdef Backlog backlog
    if api != patched or process.detached:
        return 0
    for queue in queues_of(NULL) if process.pending_user_events else ():
        # This stops counting the user events that have ended.
        (<QueueBase>queue).state.run_checks((<QueueBase>queue).state.position)
    is_shared = any([(<QueueBase>queue).state.is_shared for queue in queues_of(context)])
    if process.pending_user_events or is_shared:
        becomes_idle_soon(context)  # The work may be waiting for this very thread.
    else:
        for _ in range(2):  # The first round may end at a marker that is older than the latest commands.
            for each in running(context):
                await_event(api, each.event, NULL, False)
    if (backlog := backlogs.get(<size_t>context)) is not None:
        backlog.clear(True)
    return 0


cdef int limit_deferred_frees(const clcore_api *api, void *context) except -1:
    """Before an allocation, or given NULL before a new context, make the deferred frees if there are many."""
    if backlogs and api == patched and deferred_bytes(context) >= BACKLOG_BYTES:
        wait_until_idle(api, context)
    return 0


cdef int flush_deferred_frees(const clcore_api *api) except -1:
    """Make the deferred frees of every context, since they share the device's memory."""
    for address in sorted(backlogs, reverse=True) if api == patched else ():
        if deferred_bytes(<void *><size_t>address):
            wait_until_idle(api, <void *><size_t>address)
    return 0


cdef cl_int upload(Handle memory, Handle device, HostView data) except? 1:
    """In place of COPY_HOST_PTR, write on a queue of its own, which waits for no other work."""
    cdef const clcore_api *api = memory.api
    cdef EventRef write = own_event(api, NULL)
    cdef cl_int status
    cdef bint is_complete = False
    alive(memory)
    cdef void *queue = api.clCreateCommandQueue(memory.context_ptr, device.ptr, 0, &status)
    check(status, "clCreateCommandQueue")
    memory.in_use += 1
    try:
        with nogil:
            status = api.clEnqueueWriteBuffer(
                queue, memory.ptr, False, 0, data.view.len, data.view.buf, 0, NULL, &write.event)
        status = status or await_event(api, write.event, queue, False)
        is_complete = status == 0
        return status
    finally:
        if write.event != NULL and not is_complete:
            keep_until(queue, write, data)
        api.clReleaseCommandQueue(queue)
        end_use(memory)


def install(Handle platform not None):
    global patched, real
    if patched != NULL:  # Only one platform can be patched.
        return
    patched = platform.api
    real = patched[0]
    (<void **>patched)[entry_index("clReleaseMemObject")] = <void *>release_memory
    (<void **>patched)[entry_index("clReleaseProgram")] = <void *>release_program
    (<void **>patched)[entry_index("clReleaseContext")] = <void *>release_context
