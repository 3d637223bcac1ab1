"""A guard for NVIDIA's driver, some of whose calls wait for all the work that a context has running.

No signal ends such a stall, and it holds up every other thread's launches. Frees stall, so the guard replaces
those entries of the platform's table, and keeps the calls for a lull. A build stalls too, and so first waits
for a lull in the usual way. The first use of a buffer made with COPY_HOST_PTR frees the driver's own copy.
"""

cimport cython

from clcore.runtime.cl cimport CL_EVENT_CONTEXT, CL_MEM_CONTEXT, CL_MEM_SIZE, CL_PROGRAM_CONTEXT, cl_uint
from clcore.runtime.driver cimport check, entry_index, process
from clcore.runtime.handle cimport BUFFER, CONTEXT, PROGRAM, SVM_BLOCK, Asking, Kind, alive, end_use
from clcore.runtime.ledger cimport Stream, open_streams
from clcore.runtime.sync.event_ref cimport EventRef
from clcore.runtime.sync.keepalive cimport after_collecting, latest_tickets, lend
from clcore.runtime.waiting cimport await_event, clcore_seconds, clcore_yield

from collections import deque

# A free waits this long for a lull, so that behind short work it takes effect at once.
cdef double PATIENCE_SECONDS = 0.02
# An allocation waits for a lull once this much is yet to be freed.
cdef size_t BACKLOG_BYTES = 256 << 20
# What a postponed call counts as, at least.
cdef size_t OBJECT_BYTES = BACKLOG_BYTES // 4096, CONTEXT_BYTES = BACKLOG_BYTES // 8

cdef const clcore_api *guarded = NULL
cdef clcore_api real
# By the address of their context. Freeing a context waits for all the others, so those calls are under 0.
cdef dict backlogs = {}


@cython.final
@cython.no_gc
cdef class Backlog:
    """The frees that wait for a lull in one context, which this retains."""

    cdef void *context
    cdef object calls
    cdef size_t nbytes

    def __dealloc__(self):
        if self.context != NULL and not process.detached:
            release_context(self.context)

    cdef int clear(self, bint regardless) except -1:
        while self.calls and (regardless or not running(self.context)):
            if self.calls:  # Or another thread has made the last one.
                kind, address, nbytes = self.calls.popleft()
                self.nbytes -= <size_t>nbytes
                free(kind, <void *><size_t>address, self.context)
        if not self.calls and backlogs.get(<size_t>self.context) is self:
            del backlogs[<size_t>self.context]
        if not backlogs:
            after_collecting(NULL)
        return 0


cdef int clear_backlogs() except -1:
    for backlog in list(backlogs.values()):
        (<Backlog>backlog).clear(False)
    return 0


cdef size_t held_back(void *context) except? 0:
    """Make a context's postponed calls if this is a lull. Gives the bytes that are left."""
    cdef Backlog backlog = backlogs.get(<size_t>context)
    if backlog is None:
        return 0
    backlog.clear(False)
    return backlog.nbytes


cdef list streams_of(void *context):
    return [
        queue for queue in open_streams()
        if (<Stream>queue).api == guarded and context in (NULL, (<Stream>queue).context_ptr)]


cdef list running(void *context):
    """Flushed commands of a context, or with NULL of all, that are not over. There are none in a lull."""
    cdef EventRef ticket
    found = [ticket for queue in streams_of(context) if (ticket := (<Stream>queue).pending()) is not None]
    for ticket in latest_tickets():  # These cover the queues that have been released.
        if ticket.api == guarded and not ticket.is_complete():
            if context in (NULL, context_of(<Asking>real.clGetEventInfo, ticket.event, CL_EVENT_CONTEXT)):
                found.append(ticket)
    return found


cdef bint lull_comes_soon(void *context) except -1:
    """It runs no Python code, in which a destructor could swallow a KeyboardInterrupt."""
    cdef double deadline = clcore_seconds() + PATIENCE_SECONDS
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


cdef bint postpone(Kind kind, void *handle, void *context, size_t nbytes) except -1:
    held_back(context)
    if <size_t>context not in backlogs and lull_comes_soon(context):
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
    after_collecting(clear_backlogs)
    return True


cdef cl_int free_in_lull(Kind kind, void *handle, void *context, size_t nbytes) noexcept with gil:
    try:
        if postpone(kind, handle, context, max(nbytes, OBJECT_BYTES)):
            return 0
    except Exception:  # A stall is better than a leak.
        pass
    free(kind, handle, context)
    return 0


cdef void *context_of(Asking ask, void *handle, cl_uint code) noexcept nogil:
    """NULL if the driver cannot tell."""
    cdef void *context = NULL
    ask(handle, code, sizeof(context), &context, NULL)
    return context


cdef cl_int release_memory(void *memory) noexcept nogil:
    cdef size_t nbytes = 0
    real.clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof(nbytes), &nbytes, NULL)
    cdef void *context = context_of(<Asking>real.clGetMemObjectInfo, memory, CL_MEM_CONTEXT)
    return free_in_lull(BUFFER, memory, context, nbytes)


cdef cl_int release_program(void *program) noexcept nogil:
    cdef void *context = context_of(<Asking>real.clGetProgramInfo, program, CL_PROGRAM_CONTEXT)
    return free_in_lull(PROGRAM, program, context, 0)


cdef cl_int release_context(void *context) noexcept nogil:
    return free_in_lull(CONTEXT, context, NULL, CONTEXT_BYTES)


cdef void free_svm(const clcore_api *api, void *context, void *address, size_t nbytes) noexcept nogil:
    """In place of clSVMFree, which is not told the size. Releases a reference to the context as well."""
    if address != NULL and api == guarded:
        free_in_lull(SVM_BLOCK, address, context, nbytes)
        free_in_lull(CONTEXT, context, NULL, 0)
        return
    if address != NULL:
        api.clSVMFree(context, address)
    api.clReleaseContext(context)


cdef bint is_guarded(const clcore_api *api) noexcept:
    return api == guarded


cdef int await_lull(const clcore_api *api, void *context) except -1:
    """Before a call that would stall: wait for the context's work so far, and make the postponed calls."""
    cdef EventRef ticket
    cdef Backlog backlog
    if api != guarded or process.detached:
        return 0
    for queue in streams_of(NULL) if process.open_gates else ():
        (<Stream>queue).ledger.reap((<Stream>queue).ledger.position)  # Forgets the gates that have ended.
    if process.open_gates or any([(<Stream>queue).ledger.exposed for queue in streams_of(context)]):
        lull_comes_soon(context)  # The work may be waiting for this very thread.
    else:
        for _ in range(2):  # The first round may end at a marker that is older than the latest commands.
            for ticket in running(context):
                await_event(api, ticket.event, NULL, False)
    if (backlog := backlogs.get(<size_t>context)) is not None:
        backlog.clear(True)
    return 0


cdef int make_room(const clcore_api *api, void *context) except -1:
    """Before an allocation in a context, or with NULL of one: make the postponed calls if there are many."""
    if backlogs and api == guarded and held_back(context) >= BACKLOG_BYTES:
        await_lull(api, context)
    return 0


cdef int free_all(const clcore_api *api) except -1:
    """Make the postponed calls of every context, since they share the device's memory."""
    for address in sorted(backlogs, reverse=True) if api == guarded else ():
        if held_back(<void *><size_t>address):
            await_lull(api, <void *><size_t>address)
    return 0


cdef cl_int upload(Handle memory, Handle device, HostView data) except? 1:
    """In place of COPY_HOST_PTR: a write on a queue of its own, so that it waits for no other work."""
    cdef const clcore_api *api = memory.api
    cdef EventRef ticket = EventRef.__new__(EventRef)
    cdef cl_int status
    cdef bint is_complete = False
    ticket.api = api
    alive(memory)
    cdef void *queue = api.clCreateCommandQueue(memory.context_ptr, device.ptr, 0, &status)
    check(status, "clCreateCommandQueue")
    memory.in_use += 1
    try:
        with nogil:
            status = api.clEnqueueWriteBuffer(
                queue, memory.ptr, False, 0, data.view.len, data.view.buf, 0, NULL, &ticket.event)
        status = status or await_event(api, ticket.event, queue, False)
        is_complete = status == 0
        return status
    finally:
        if ticket.event != NULL and not is_complete:
            lend(queue, ticket, data)
        api.clReleaseCommandQueue(queue)
        end_use(memory)


def guard(Handle platform not None):
    global guarded, real
    if guarded != NULL:  # There is room for one such driver.
        return
    guarded = platform.api
    real = guarded[0]
    for name, replacement in (
        ("clReleaseMemObject", <size_t><void *>release_memory),
        ("clReleaseProgram", <size_t><void *>release_program),
        ("clReleaseContext", <size_t><void *>release_context),
    ):
        (<void **>guarded)[entry_index(name)] = <void *><size_t>replacement
