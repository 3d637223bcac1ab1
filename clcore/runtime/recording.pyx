"""A sequence of commands, recorded once and replayed with one call.

Each launch has an OpenCL kernel object to itself, with its arguments already set, so a replay only enqueues.
Command buffers (cl_khr_command_buffer) are not used: no driver that has them measured faster.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS

from clcore.runtime.arguments cimport Argument, Grid, Signature, end_frame_use, parse_grid, set_argument
from clcore.runtime.cl cimport cl_event, cl_int
from clcore.runtime.command cimport Command, begin
from clcore.runtime.context cimport should_try
from clcore.runtime.driver cimport check, failure, is_out_of_memory, process
from clcore.runtime.handle cimport RECORDING, Handle, alive, counters
from clcore.runtime.kernel cimport Kernel, launch_grid
from clcore.runtime.memory cimport Storage
from clcore.runtime.queue cimport Queue, as_queue
from clcore.runtime.sync.backpressure cimport before_enqueue
from clcore.runtime.sync.event_ref cimport own_event
from clcore.runtime.transfer cimport (
    Span, as_linear, copy_call, copy_span, enqueue_copy, enqueue_fill, fill_call, fill_span,
)

import threading


@cython.final
cdef class Placeholder:
    """Placeholder(name, default)

    An argument of a recorded command that replay(name=value) can replace.
    """

    cdef readonly str name
    cdef readonly object default

    def __init__(self, str name not None, default):
        if not name.isidentifier() or name in ("wait_for", "event"):
            raise ValueError(f"{name!r} cannot be a keyword of replay()")
        self.name = name
        self.default = default

    def __repr__(self):
        return f"Placeholder({self.name!r}, {self.default!r})"


cdef inline object resolve(value, dict replaced):
    if type(value) is Placeholder:
        value = replaced.get((<Placeholder>value).name, (<Placeholder>value).default)
    if not isinstance(value, (Handle, int, float)) and hasattr(type(value), "_kernel_argument"):
        raise TypeError(
            f"a recording takes Buffers; got {type(value).__name__}, whose buffer may change between "
            "replays. Pass array.to_buffer(), of a contiguous array")
    return value


@cython.internal
cdef class Step:
    cdef bint is_launch  # It is a launch, with a global size that is not 0.

    cdef int prepare(self, Command command, dict replaced) except -1:
        """Check and convert what may change from one replay to the next."""
        return 0

    cdef int run(self, Queue queue) except -1:
        return 0


@cython.final
@cython.internal
@cython.no_gc_clear
cdef class Launch(Step):
    cdef Kernel origin
    cdef Signature signature
    cdef void *kernel
    cdef Grid grid
    cdef Argument *frame
    cdef list changing  # (index, Placeholder) pairs.

    def __init__(self, Kernel kernel, Queue queue, global_size, local_size, offset, tuple arguments):
        cdef int index
        kernel.check_queue(queue)
        self.origin = kernel
        self.signature = kernel.declared
        parse_grid(kernel.name, global_size, local_size, offset, &self.grid)
        self.is_launch = not self.grid.is_empty
        self.frame = <Argument *>PyMem_Malloc(self.signature.frame_size + 1)
        if self.frame == NULL:
            raise MemoryError()
        self.changing = [(index, each) for index, each in enumerate(arguments) if type(each) is Placeholder]
        alive(kernel)
        self.kernel = kernel.clone()
        self.signature.convert_all(tuple([resolve(each, {}) for each in arguments]), queue, self.frame)
        try:
            for index in range(self.signature.count):
                self.set(index)
        finally:
            end_frame_use(self.frame, self.signature.count)

    def __dealloc__(self):
        PyMem_Free(self.frame)
        if self.kernel != NULL and not process.detached:
            self.origin.api.clReleaseKernel(self.kernel)

    cdef int set(self, int index) except -1:
        cdef cl_int status = set_argument(self.origin.api, self.kernel, index, &self.frame[index])
        if status:
            raise failure(status, "clSetKernelArg", f"That was {self.signature.label(index)}.")
        return 0

    cdef int prepare(self, Command command, dict replaced) except -1:
        cdef int index
        for index, placeholder in self.changing:
            self.signature.convert(index, resolve(placeholder, replaced), command.queue, self.frame)
            if self.frame[index].handle != NULL:  # The command will end this use of the handle.
                command.held.append(<object>self.frame[index].handle)
            self.set(index)
        return 0

    cdef cl_int enqueue(self, Queue queue, cl_event *event) noexcept nogil:
        return launch_grid(self.origin, self.frame, queue, self.kernel, &self.grid, 0, NULL, event)

    cdef int run(self, Queue queue) except -1:
        cdef cl_event watched = NULL
        cdef cl_event *event = &watched if queue.state.watches_launches else NULL
        cdef cl_int status = 0
        cdef int attempts = 0
        if self.grid.is_empty:
            return 0
        while should_try(&attempts, is_out_of_memory(status), queue):
            with nogil:
                status = self.enqueue(queue, event)
        if status:
            raise self.origin.explain(status, self.signature.count, queue, &self.grid, self.frame)
        counters.launches += 1
        if watched != NULL:
            queue.state.add_launch(own_event(queue.api, watched), self.origin.name)
        return 0


cdef Py_ssize_t run_launches(Queue queue, PyObject **steps, Py_ssize_t count) noexcept:
    """Enqueue the launches that come first, without taking the GIL between them. Returns their number.

    One that fails is left for Launch.run() to try again, and to explain.
    """
    cdef Py_ssize_t done = 0
    with nogil:
        while done < count and (<Step>steps[done]).is_launch:
            if (<Launch>steps[done]).enqueue(queue, NULL):
                break
            done += 1
    counters.launches += done
    return done


@cython.final
@cython.internal
cdef class Copy(Step):
    cdef tuple given
    cdef Storage source, target
    cdef Span span

    def __init__(self, *given):
        self.given = given

    cdef int prepare(self, Command command, dict replaced) except -1:
        given = [resolve(each, replaced) for each in self.given]
        source, target, source_offset, target_offset, nbytes = given
        self.source, self.target = as_linear(source, "the source"), as_linear(target, "the target")
        command.use(self.source, "the source of a recorded copy")
        command.use(self.target, "the target of a recorded copy", True)
        return copy_span(self.source, self.target, source_offset, target_offset, nbytes, &self.span)

    cdef int run(self, Queue queue) except -1:
        cdef cl_int status = 0
        cdef int attempts = 0
        while self.span.size and should_try(&attempts, is_out_of_memory(status), queue):
            status = enqueue_copy(queue, self.source, self.target, &self.span, 0, NULL, NULL)
        if status:
            raise failure(status, copy_call(self.source), f"The copy was of {self.span.size} bytes.")
        self.source = self.target = None
        return 0


@cython.final
@cython.internal
cdef class Fill(Step):
    cdef tuple given
    cdef Storage memory
    cdef bytes pattern
    cdef Span span

    def __init__(self, *given):
        self.given = given

    cdef int prepare(self, Command command, dict replaced) except -1:
        memory, pattern, offset, nbytes = [resolve(each, replaced) for each in self.given]
        self.memory = as_linear(memory, "the first argument")
        command.use(self.memory, "the buffer of a recorded fill", True)
        self.pattern = fill_span(self.memory, pattern, offset, nbytes, &self.span)
        return 0

    cdef int run(self, Queue queue) except -1:
        cdef cl_int status = 0
        cdef int attempts = 0
        while self.span.size and should_try(&attempts, is_out_of_memory(status), queue):
            status = enqueue_fill(queue, self.memory, self.pattern, &self.span, 0, NULL, NULL)
        if status:
            raise failure(status, fill_call(self.memory), f"The fill was of {self.span.size} bytes.")
        self.memory = None
        return 0


@cython.final
@cython.no_gc_clear
cdef class Recording(Handle):
    """Recording(queue)

    Commands that replay() enqueues in the order in which they were recorded. Recording runs nothing.
    """

    cdef readonly Queue queue
    cdef list steps
    cdef dict fixed  # The handles that launches use without a placeholder, by identity.
    cdef set names
    cdef object lock

    def __cinit__(self):
        self.kind = RECORDING
        self.steps, self.fixed, self.names, self.lock = [], {}, set(), threading.Lock()

    def __init__(self, queue):
        self.queue = as_queue(queue)
        self.adopt(NULL, self.queue.owner)

    def __dealloc__(self):
        self.close()

    def launch(self, Kernel kernel not None, global_size, local_size, *arguments, offset=None):
        """Record kernel(queue, global_size, local_size, *arguments)."""
        alive(self)
        add(self, Launch(kernel, self.queue, global_size, local_size, offset, arguments), arguments)

    def copy(self, source, target, *, source_offset=None, target_offset=None, nbytes=None):
        """Record Queue.copy()."""
        given = (source, target, source_offset, target_offset, nbytes)
        add(self, Copy(*given), given)

    def fill(self, buffer, pattern, *, offset=None, nbytes=None):
        """Record Queue.fill()."""
        given = (buffer, pattern, offset, nbytes)
        add(self, Fill(*given), given)

    def replay(self, /, *, wait_for=None, bint event=False, **replaced):
        """Enqueue every command, or none if an argument is wrong. Placeholders are replaced by name."""
        cdef Step step
        cdef Py_ssize_t at = 0, counted = 0
        alive(self)
        if not self.names.issuperset(replaced):
            raise TypeError(
                f"the recording has no placeholder {min(set(replaced) - self.names)!r}; "
                f"it has {', '.join(sorted(self.names)) or 'none'}")
        cdef Queue queue = self.queue
        cdef Command command = begin(queue, wait_for)
        command.hold(self, "the recording")
        with self.lock:
            for handle in self.fixed.values():
                command.hold(handle, "a recorded argument")
            for step in self.steps:
                step.prepare(command, replaced)
            if command.count:
                check(queue.api.clEnqueueBarrierWithWaitList(queue.ptr, command.count, command.waits, NULL),
                      "clEnqueueBarrierWithWaitList")
            while at < len(self.steps):
                if at == counted:
                    if at:  # begin() has throttled the first batch, before the lock was taken.
                        before_enqueue(queue, 0)
                    counted = min(at + <Py_ssize_t>queue.state.period, len(self.steps))
                    queue.state.position += counted - at
                if not (queue.out_of_order or queue.state.watches_launches):
                    at += run_launches(queue, PySequence_Fast_ITEMS(self.steps) + at, counted - at)
                    if at == counted:
                        continue
                (<Step>self.steps[at]).run(queue)
                at += 1
                if queue.out_of_order:
                    check(queue.api.clEnqueueBarrierWithWaitList(queue.ptr, 0, NULL, NULL),
                          "clEnqueueBarrierWithWaitList")
        command.start_work(at)
        return begin(queue, None).skip(False) if event else None

    def __len__(self):
        return len(self.steps)

    cdef void drop(self) noexcept:
        self.steps, self.fixed, self.queue = [], {}, None

    cdef str describe(self):
        return f"of {len(self.steps)} commands"


cdef add(Recording recording, Step step, tuple given):
    alive(recording)
    step.prepare(begin(recording.queue, None), {})
    with recording.lock:
        recording.steps.append(step)
        for value in given:
            if type(value) is Placeholder:
                recording.names.add(value.name)
            elif isinstance(value, Handle):
                recording.fixed[id(value)] = value
