"""What every enqueued command needs: a checked wait list, handles that outlast the call, and an event."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc

from clcore.runtime.cl cimport CL_COMPLETE, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
from clcore.runtime.context cimport should_try
from clcore.runtime.driver cimport check, failure, is_out_of_memory, process
from clcore.runtime.event cimport event_list, wrap_event
from clcore.runtime.handle cimport alive, end_use, same_context
from clcore.runtime.memory cimport use_on
from clcore.runtime.quirks.early_writes cimport user_event_behind
from clcore.runtime.sync.backpressure cimport before_enqueue
from clcore.runtime.sync.event_ref cimport event_outcome, event_ref_for, own_event
from clcore.runtime.sync.keepalive cimport keep_until, may_be_filling

from clcore.runtime.errors import Error


@cython.final
@cython.no_gc
cdef class Command:
    """One command that is being enqueued. The handles that it uses stay valid until this is dropped."""

    def __dealloc__(self):
        PyMem_Free(self.waits)
        if self.event != NULL and not process.detached:
            self.api.clReleaseEvent(self.event)
        for handle in self.held or ():
            end_use(<Handle>handle)

    cdef int hold(self, Handle handle, str role) except -1:
        same_context(handle, self.queue, role)
        self.held.append(handle)
        handle.in_use += 1
        return 0

    cdef int use(self, Storage memory, str role, bint writes=False) except -1:
        self.hold(memory, role)
        if writes and memory.is_readonly:
            raise ValueError(f"{role} would be written, but its memory is a read-only host array's")
        use_on(memory, self.queue)
        self.position = self.queue.state.position
        return 0

    cdef int before_write(self, HostView data) except -1:
        """Where the driver needs it, make a write wait for any unfinished read that fills its host memory."""
        if not self.queue.state.reads_host_data_early:
            return 0
        # A needless wait is harmless, except out of order, where a marker without a wait list waits for all.
        if not may_be_filling(data, self.count or self.queue.state.in_order):
            return 0
        self.user_event = user_event_behind(self.queue, self.count, self.waits)
        if self.waits == NULL:
            self.waits = <cl_event *>PyMem_Malloc(sizeof(cl_event))
        if self.waits == NULL:
            raise MemoryError()
        self.waits[0], self.count = self.user_event.event, 1
        return 0

    cdef bint tries(self, cl_int status) except -1:
        """For `while command.tries(status)`, which repeats the driver call once if memory ran out."""
        return should_try(&self.attempts, is_out_of_memory(status), self.context)

    cdef cl_int mark(self) noexcept:
        with nogil:
            return self.api.clEnqueueMarkerWithWaitList(self.queue.ptr, self.count, self.waits, &self.event)

    cdef void start_work(self, size_t commands) noexcept:
        cdef size_t nbytes = 0
        if self.queue.state.needs_flush:
            for handle in self.held:
                if isinstance(handle, Storage):
                    nbytes += (<Storage>handle).nbytes
            self.queue.start_work(nbytes, commands)

    cdef Event take_event(self):
        cdef cl_event event = self.event
        self.event = NULL
        return wrap_event(event, self.queue, self.context)

    cdef Event end(self, cl_int status, str call, bint blocking, held=None):
        """After the driver's call, wait for the command or return its event. `held` is its host memory."""
        if status:
            sizes = [str(each.nbytes) for each in self.held if isinstance(each, Storage)]
            raise failure(status, call, f"The buffers have {' and '.join(sizes)} bytes." if sizes else "")
        if blocking:
            try:
                self.queue.state.wait(self.api, self.event, self.queue.ptr, self.position)
            except BaseException:  # The command may still be running.
                if held is not None:
                    keep_until_complete(self, held)
                raise
            return None
        cdef EventRef ref
        if held is None:
            event = self.take_event()
        else:
            ref = keep_until_complete(self, held)
            check(self.api.clRetainEvent(ref.event), "clRetainEvent")
            event = wrap_event(ref.event, self.queue, self.context)
        self.start_work(1)
        return event

    cdef Event skip(self, bint blocking):
        """Enqueue a marker in place of an empty command, which some drivers refuse."""
        return self.end(self.mark(), "clEnqueueMarkerWithWaitList", blocking)


cdef EventRef keep_until_complete(Command command, held):
    cdef EventRef ref = own_event(command.api, command.event)
    command.event = NULL
    keep_until(command.queue.ptr, ref, held)
    return ref


cdef Command begin(Handle queue, wait_for):
    cdef Command self = Command.__new__(Command)
    cdef Event event
    cdef cl_int outcome
    self.queue = <QueueBase?>queue
    events = () if wait_for is None else event_list(wait_for, "wait_for")
    before_enqueue(self.queue, 1)
    alive(queue)
    self.api = queue.api
    self.context = queue.owner
    self.held = []
    self.hold(queue, "the queue")
    if events:
        self.waits = <cl_event *>PyMem_Malloc(len(events) * sizeof(cl_event))
        if self.waits == NULL:
            raise MemoryError()
    for event in events:
        self.hold(event, "an event of wait_for")
        # Behind a failed event, some drivers hang and others run the command anyway.
        if (outcome := event_outcome(self.api, event.ptr)) < CL_COMPLETE:
            raise Error(
                f"wait_for[{self.count}] has failed with status {outcome}, so the command was not enqueued",
                CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        if event.state is not None:
            self.queue.state.add_dependency(event.state, event.position)
        elif outcome > CL_COMPLETE:
            self.queue.state.add_external_event(event_ref_for(self.api, event.ptr))
        if event.queue is not queue:
            event.submit()
        self.waits[self.count] = event.ptr
        self.count += 1
    self.position = self.queue.state.position
    return self
