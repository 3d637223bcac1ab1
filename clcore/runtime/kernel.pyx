"""Kernels, and the launch."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS

from clcore.runtime.arguments cimport POINTER, SAMPLER_ARG, end_frame_use, parse_grid
from clcore.runtime.cl cimport (
    CL_KERNEL_ARG_INFO_NOT_AVAILABLE, CL_KERNEL_EXEC_INFO_SVM_PTRS, CL_KERNEL_LOCAL_MEM_SIZE,
    CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, CL_MEM_SIZE, CL_OUT_OF_RESOURCES, cl_ulong,
)
from clcore.runtime.command cimport Command, begin
from clcore.runtime.context cimport children_of, pack_handles, should_try
from clcore.runtime.driver cimport check, failure, is_out_of_memory, process
from clcore.runtime.handle cimport KERNEL, alive, counters, end_use, same_context
from clcore.runtime.memory cimport Storage
from clcore.runtime.svm cimport SVM
from clcore.runtime.sync.backpressure cimport before_enqueue
from clcore.runtime.sync.event_ref cimport event_ref_for, own_event
from clcore.runtime.sync.keepalive cimport private_list

from operator import attrgetter

from clcore.runtime import log
from clcore.runtime.build.signature import parse_parameters, read_parameters
from clcore.runtime.errors import Error, ReleasedError, UnsupportedError
from clcore.runtime.info import KernelInfo


cdef extern from "clcore_python.h":
    void clcore_enable_vectorcall(object sample, void *field)
    object clcore_call_with_tuple(object callable, tuple arguments, dict keywords)
    bint clcore_is_only_thread()
    Py_ssize_t PyVectorcall_NARGS(size_t)

cdef enum:
    STACK_ARGUMENTS = 48


@cython.no_gc_clear
cdef class Kernel(Handle, KernelInfo):
    """A kernel of a Program. Threads may share it.

    kernel(queue, global_size, local_size, *arguments, offset=None, wait_for=None, event=False, svm=None)

    enqueues it without waiting, and returns an Event only if event=True. `svm` lists the SVM blocks that it
    reaches through pointers in memory.
    """

    def __cinit__(self):
        self.kind = KERNEL
        self.spares = private_list()
        self.vectorcall = <void *>call_without_tuple
        if type(self) is Kernel:
            clcore_enable_vectorcall(self, &self.vectorcall)

    def __dealloc__(self):
        self.close()

    def __call__(
        self, queue, global_size, local_size, *arguments, offset=None, wait_for=None, bint event=False,
        svm=None,
    ):
        return launch(
            self, queue, global_size, local_size, PySequence_Fast_ITEMS(arguments), len(arguments),
            offset, wait_for, event, svm)

    cdef int check_queue(self, queue) except -1:
        if not self.live and not process.forked:
            raise ReleasedError(f"the kernel {self.name}() has been released")
        alive(self)
        if not isinstance(queue, Queue):
            raise TypeError(f"{self.name}() takes a Queue first; got {type(queue).__name__}")
        if not (<Queue>queue).live or (<Queue>queue).context_ptr != self.context_ptr:
            same_context(queue, self, f"the queue given to {self.name}()")
        if self.declared is None:
            raise undeclared(self)
        return check_fits(self.declared)

    cdef int enqueue(
        self, Queue queue, const Grid *grid, const Argument *frame, cl_uint count, const cl_event *waits,
        cl_event *event, bytes svm=None,
    ) except -1:
        """Set every argument and enqueue, as one step. The caller has marked the arguments as in use."""
        cdef cl_event watched = NULL
        cdef int index = 0, attempts = 0
        cdef cl_int status = 0
        check_fits(self.declared)
        before_enqueue(queue, 1)
        if queue.state.watches_launches and event == NULL:
            event = &watched
        while should_try(&attempts, is_out_of_memory(status), queue):  # A driver may allocate at first use.
            status = attempt(self, queue, grid, frame, count, waits, event, svm, &index)
        if status:
            raise self.explain(status, index, queue, grid, frame)
        counters.launches += 1
        if queue.state.watches_launches and event != NULL:
            ref = event_ref_for(self.api, event[0]) if watched == NULL else own_event(self.api, watched)
            queue.state.add_launch(ref, self.name)
        if queue.state.needs_flush:
            queue.start_work(grid.footprint or bytes_in(frame, self.declared), 1)
        return 0

    cdef object explain(self, cl_int status, int index, Queue queue, const Grid *grid, const Argument *frame):
        """The exception for a failure to set argument `index` or, if that is past the last, to enqueue."""
        if index < self.declared.count:
            call = "clSetKernelArgSVMPointer" if frame[index].is_svm else "clSetKernelArg"
            return failure(status, call, f"That was {self.declared.label(index)}.")
        total = tuple([grid.total[axis] for axis in range(grid.rank)])
        group = tuple([grid.group[axis] for axis in range(grid.rank)]) if grid.has_group else None
        detail = f"That was {self.name}() over {total} in groups of {group}"
        if is_out_of_memory(status):
            detail += f", with buffers of {buffer_sizes(self, frame)} bytes"
        elif self.live and queue.live and status == CL_OUT_OF_RESOURCES:
            needed, room = self.limits(queue.device).local_mem_size, queue.device.local_mem_size
            detail += f", with {needed} bytes of local memory; the device has {room}"
        elif self.live and queue.live:
            limits = self.limits(queue.device)
            required = limits.compile_work_group_size
            detail += f"; it needs groups of {required}" if any(required) else (
                f"; a group may have {limits.work_group_size} items")
        return failure(status, "clEnqueueNDRangeKernel", f"{detail}.")

    cdef void *clone(self) except NULL:
        """Another OpenCL object for this kernel, with no arguments set. clCloneKernel needs OpenCL 2.1."""
        cdef cl_int status
        cdef void *kernel = self.api.clCreateKernel(self.program_ptr, self.name.encode(), &status)
        check(status, "clCreateKernel")
        return kernel

    cdef void drop(self) noexcept:
        while self.spares:
            self.api.clReleaseKernel(<void *><size_t>self.spares.pop())
        Handle.drop(self)
        if self.program_ptr != NULL:
            with nogil:
                self.api.clReleaseProgram(self.program_ptr)

    cdef int attach(self) except -1:
        cdef Kernel other
        self.name = self.function_name
        with self.program as program:
            hold_program(self, program)
            # Another wrapper may have parameters from the disk cache, which the driver does not report.
            for other in children_of(self.owner, KERNEL):
                if other.program_ptr == self.program_ptr and other.name == self.name:
                    self.declared = self.declared or other.declared
            if self.declared is None:
                program._describe(self)
        return 0

    def _reported_parameters(self):
        """The parameters as the driver reports them, or None if it does not."""
        try:
            return read_parameters(self)
        except Error as error:
            if error.status != CL_KERNEL_ARG_INFO_NOT_AVAILABLE:
                raise
        return None

    def _declare(self, parameters, description=None):
        if parameters is None:
            return
        cdef Signature signature = Signature(self.name, parameters)
        signature.description = description
        limit_local_memory(self, signature)
        self.declared = signature

    def declare(self, parameters):
        """Give the parameters of a kernel from a binary or SPIR-V, whose driver may not report them.

        They are a C parameter list, such as "global float *y, float a", or another kernel's `parameters`.
        Returns the kernel.
        """
        listed = parse_parameters(parameters) if isinstance(parameters, str) else tuple(parameters)
        if len(listed) != self.num_args:
            raise ValueError(f"{self.name}() has {self.num_args} parameters; got {len(listed)}")
        if self.in_use:
            raise RuntimeError(f"another thread is launching {self.name}()")
        self._declare(listed)
        return self

    @property
    def parameters(self):
        """The kernel's parameters, as a tuple of Parameter."""
        alive(self)
        if self.declared is None:
            raise undeclared(self)
        return self.declared.parameters

    @property
    def signature(self):
        """The declaration, as in "axpy(global float *y, float a)"."""
        return f"{self.name}({', '.join(map(str, self.parameters))})"

    def sub_group_size(self, local_size, Handle device=None):
        """The largest sub-group in a work-group of this size."""
        cdef Grid grid
        cdef size_t size = 0
        device = self.context.devices[0] if device is None else device
        if not device.summary.has_sub_groups:
            raise UnsupportedError(f"{device.name} does not support sub-groups")
        parse_grid(self.name, local_size, local_size, None, &grid)
        alive(self)
        check(self.api.clGetKernelSubGroupInfo(
            self.ptr, device.ptr, CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, grid.rank * sizeof(size_t),
            grid.group, sizeof(size), &size, NULL), "clGetKernelSubGroupInfo")
        return size

    cdef str describe(self):
        return f"{self.name}(?)" if self.declared is None else self.signature


cdef object call_without_tuple(Kernel self, PyObject **given, size_t flagged_count, PyObject *keywords):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count)
    cdef Py_ssize_t at
    if keywords == NULL and count >= 3:
        return launch(
            self, <object>given[0], <object>given[1], <object>given[2], given + 3, count - 3,
            None, None, False, None)
    names = () if keywords == NULL else <tuple>keywords
    options = {names[at]: <object>given[count + at] for at in range(len(names))}
    return clcore_call_with_tuple(self, tuple([<object>given[at] for at in range(count)]), options)


cdef inline object launch(
    Kernel self, queue, global_size, local_size, PyObject **values, Py_ssize_t given,
    offset, wait_for, bint event, svm,
):
    cdef Argument[STACK_ARGUMENTS] on_stack
    cdef Argument *frame = on_stack
    cdef Grid grid
    self.check_queue(queue)
    cdef Signature signature = self.declared
    parse_grid(self.name, global_size, local_size, offset, &grid)
    if process.log_launches:
        arguments = tuple([<object>values[at] for at in range(given)])
        log.debug("launch", "%s over %s in groups of %s: %r", self.name, global_size, local_size, arguments)
    if signature.frame_size > sizeof(on_stack):
        frame = <Argument *>PyMem_Malloc(signature.frame_size)
        if frame == NULL:
            raise MemoryError()
    try:
        if signature.convert_each(values, given, <Queue>queue, frame):
            return launch_staged(self, queue, global_size, local_size, values, offset, wait_for, event, svm)
        try:
            if event or wait_for is not None or svm is not None:
                return launch_command(self, queue, &grid, frame, wait_for, event, svm)
            if not grid.is_empty:
                self.enqueue(<Queue>queue, &grid, frame, 0, NULL, NULL)
        finally:
            end_frame_use(frame, signature.count)
    finally:
        if frame != on_stack:
            PyMem_Free(frame)


cdef object launch_staged(
    Kernel self, queue, global_size, local_size, PyObject **given, offset, wait_for, bint event, svm,
):
    """Launch on dense copies of the views that need them, and then assign those back."""
    cdef Signature signature = self.declared
    values = [<object>given[at] for at in range(signature.count)]
    writes = [
        signature.rules[at].writes if signature.rules[at].role == POINTER else None
        for at in range(signature.count)]
    array = [value for value in values if hasattr(type(value), "_staging")][0]
    staging = array._staging(queue, values, writes)
    launched = self(
        queue, global_size, local_size, *staging.values, offset=offset, wait_for=wait_for, event=event,
        svm=svm)
    return staging.finish(launched, False)


cdef inline cl_int attempt(
    Kernel self, Queue queue, const Grid *grid, const Argument *frame, cl_uint count, const cl_event *waits,
    cl_event *event, bytes svm, int *reached,
) except? 1:
    """Returns the driver's status, and in `reached` the number of arguments that it took."""
    cdef const clcore_api *api = self.api
    cdef cl_int status = 0
    cdef bint is_own = not self.busy and svm is None
    cdef void *kernel = self.ptr
    if not (self.live and queue.live) or process.forked:
        self.check_queue(queue)
    if is_own:
        self.busy = True
    elif svm is None and self.spares:
        kernel = <void *><size_t>self.spares.pop()
    else:
        kernel = self.clone()
    if svm is not None and len(svm):
        status = api.clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, len(svm), <char *>svm)
        if status:
            api.clReleaseKernel(kernel)
            raise failure(status, "clSetKernelExecInfo")
    self.in_use += 1
    queue.in_use += 1
    # Releasing the GIL costs as much as converting the arguments, so it is kept if there is only one thread.
    if clcore_is_only_thread():
        status = set_and_launch(self, kernel, queue, grid, frame, count, waits, event, reached)
    else:
        with nogil:
            status = set_and_launch(self, kernel, queue, grid, frame, count, waits, event, reached)
    if is_own:
        self.busy = False
    elif svm is None:
        self.spares.append(<size_t>kernel)
    else:  # The object cannot be reused, because it would keep the list of SVM blocks.
        api.clReleaseKernel(kernel)
    end_use(queue)
    end_use(self)
    return status


cdef inline cl_int set_and_launch(
    Kernel self, void *kernel, Queue queue, const Grid *grid, const Argument *frame, cl_uint count,
    const cl_event *waits, cl_event *event, int *reached,
) noexcept nogil:
    cdef cl_int status
    cdef int index
    for index in range(self.declared.count):
        status = set_argument(self.api, kernel, index, &frame[index])
        if status:
            reached[0] = index
            return status
    reached[0] = self.declared.count
    return launch_grid(self, frame, queue, kernel, grid, count, waits, event)


cdef inline size_t bytes_in(const Argument *frame, Signature signature) noexcept:
    cdef size_t total = 0
    cdef int index
    for index in range(signature.count):
        if frame[index].handle != NULL and signature.rules[index].role != SAMPLER_ARG:
            total += (<Storage>frame[index].handle).nbytes
    return total


cdef list buffer_sizes(Kernel kernel, const Argument *frame):
    cdef size_t size
    cdef const Argument *argument
    sizes = []
    for index in range(kernel.declared.count):
        argument = &frame[index]
        if kernel.declared.rules[index].role != POINTER or argument.is_svm or argument.value == NULL:
            continue
        memory = (<void **>argument.value)[0]
        if memory and not kernel.api.clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof(size), &size, NULL):
            sizes.append(size)
    return sizes


cdef limit_local_memory(Kernel kernel, Signature signature):
    """Given too much local memory, one driver aborts and another runs the kernel, so clcore counts it."""
    context = kernel.context
    cdef Handle device = max(context.devices, key=attrgetter("local_mem_size"))
    cdef cl_ulong room = device.local_mem_size
    cdef bint takes_local = any([parameter.kind == "local" for parameter in signature.parameters])
    cdef cl_ulong own = (
        0 if context._quirks.understates_kernel_limits else own_local_memory(kernel, device, takes_local))
    if own > room:
        signature.refusal = f"{kernel.name}() has {own} bytes of local arrays; the device has {room}"
    else:
        signature.local_limit = room - own or 1


cdef cl_ulong own_local_memory(Kernel kernel, Handle device, bint takes_local) except? 0:
    cdef cl_ulong own = 0
    alive(kernel)
    # The answer includes any local arguments that have been set.
    cdef void *asked = kernel.clone() if takes_local else kernel.ptr
    cdef cl_int status = kernel.api.clGetKernelWorkGroupInfo(
        asked, device.ptr, CL_KERNEL_LOCAL_MEM_SIZE, sizeof(own), &own, NULL)
    if takes_local:
        kernel.api.clReleaseKernel(asked)
    check(status, "clGetKernelWorkGroupInfo")
    return own


cdef inline int check_fits(Signature signature) except -1:
    if signature.refusal is not None:
        raise Error(signature.refusal, CL_OUT_OF_RESOURCES)
    return 0


cdef object undeclared(Kernel kernel):
    return UnsupportedError(
        f"the driver does not report the parameters of {kernel.name}(), which was not built from source; "
        "give them with kernel.declare('global float *y, float a')")


cdef object launch_command(
    Kernel kernel, Queue queue, const Grid *grid, const Argument *frame, wait_for, bint event, svm,
):
    cdef Command command = begin(queue, wait_for)
    if svm is not None:
        blocks = list(svm)
        for block in blocks:
            if not isinstance(block, SVM):
                raise TypeError(
                    f"{kernel.name}(): svm must list SVM blocks; it holds a {type(block).__name__}")
            command.use(block, "a block of svm")
        svm = pack_handles([block for block in blocks if block.nbytes])
    if grid.is_empty:
        check(command.mark(), "clEnqueueMarkerWithWaitList")
    else:
        kernel.enqueue(
            queue, grid, frame, command.count, command.waits, &command.event if event else NULL, svm)
    return command.take_event() if event else None


cdef Kernel create_kernel(Handle program, str name):
    cdef Kernel self = Kernel.__new__(Kernel)
    cdef cl_int status
    alive(program)
    cdef void *created = program.api.clCreateKernel(program.ptr, name.encode(), &status)
    if status:
        raise failure(status, "clCreateKernel", f"The kernel was {name}().")
    self.name = name
    self.adopt(created, program.owner)
    hold_program(self, program)
    return self


cdef hold_program(Kernel kernel, Handle program):
    alive(program)
    check(kernel.api.clRetainProgram(program.ptr), "clRetainProgram")
    kernel.program_ptr = program.ptr
