"""A plan in the form that runs without Python: allocate, fill in the arguments, enqueue."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport int64_t

from clcore.array.core.nodes cimport INDEX_OP, Link, Node
from clcore.runtime.arguments cimport Argument, Grid, parse_grid, end_frame_use
from clcore.runtime.driver cimport process
from clcore.runtime.handle cimport Handle, alive
from clcore.runtime.kernel cimport Kernel
from clcore.runtime.memory cimport Buffer

from clcore.runtime import log
from clcore.schedule.plans import Memory, Offset, Scalar

cdef enum Source:
    LEAF_MEMORY, NEW_MEMORY, OFFSET, SCALAR

# An argument that changes from run to run.
ctypedef struct Patch:
    Source source
    int index
    Py_ssize_t slot
    Py_ssize_t number  # The bytes of new memory, the addend of an offset, or the part of a scalar.


@cython.final
cdef class Step:
    cdef Kernel kernel
    cdef Grid grid
    cdef Argument *frame
    cdef Patch *patches
    cdef int count, arguments
    cdef list last_uses  # The scratch slots that no later step needs.
    cdef list last_reads  # Likewise the stored nodes, other than outputs.

    def __init__(self, Engine engine, Kernel kernel, launch, plan):
        cdef Patch *patch
        self.kernel, self.last_uses, self.last_reads, self.arguments = kernel, [], [], len(launch.arguments)
        parse_grid(kernel.name, launch.global_size, launch.local_size, None, &self.grid)
        self.grid.footprint = min(plan.footprint(launch), PY_SSIZE_T_MAX)
        kernel.declared.check_count(self.arguments)
        self.frame = <Argument *>PyMem_Calloc(1, kernel.declared.frame_size + 1)
        self.patches = <Patch *>PyMem_Calloc(self.arguments + 1, sizeof(Patch))
        if self.frame == NULL or self.patches == NULL:
            raise MemoryError()
        for index, argument in enumerate(launch.arguments):
            patch = &self.patches[self.count]
            if isinstance(argument, Memory):
                kernel.declared.convert(index, None, engine.queue, self.frame)
                nbytes = plan.allocations.get(argument.slot, 0)
                patch[0] = Patch(NEW_MEMORY if nbytes else LEAF_MEMORY, index, argument.slot, nbytes)
            elif isinstance(argument, Offset) and argument.slot not in plan.allocations:
                kernel.declared.convert(index, 0, engine.queue, self.frame)
                if self.frame[index].size != sizeof(int64_t):
                    raise TypeError(f"{kernel.declared.label(index)} is an offset, so it must be int64")
                patch[0] = Patch(OFFSET, index, argument.slot, argument.plus)
            elif isinstance(argument, Scalar):
                kernel.declared.convert(index, 0, engine.queue, self.frame)
                patch[0] = Patch(SCALAR, index, argument.slot, argument.part)
            else:
                value = argument.plus if isinstance(argument, Offset) else argument
                kernel.declared.convert(index, value, engine.queue, self.frame)
                continue
            self.count += 1

    def __dealloc__(self):
        PyMem_Free(self.frame)
        PyMem_Free(self.patches)

    cdef int run(self, Engine engine, const Slot *slots, list made) except -1:
        cdef const Patch *patch
        cdef Argument *argument
        cdef Buffer buffer
        cdef int index
        for index in range(self.count):
            patch = &self.patches[index]
            if patch.source == NEW_MEMORY and made[patch.slot] is None:
                made[patch.slot] = engine.pool.take(patch.number)
        for index in range(self.count):
            patch = &self.patches[index]
            argument = &self.frame[patch.index]
            if patch.source == OFFSET:
                argument.small = <int64_t>(slots[patch.slot].offset + patch.number)
            elif patch.source == SCALAR:
                argument.value = <char *>(<Node>slots[patch.slot].node).value + patch.number * argument.size
            else:
                buffer = (
                    <Buffer>made[patch.slot] if patch.source == NEW_MEMORY
                    else (<Node>slots[patch.slot].node).buffer)
                alive(buffer)
                argument.value = &buffer.ptr
                argument.handle = <PyObject *>buffer
        for index in range(self.arguments):
            if self.frame[index].handle != NULL:
                (<Handle>self.frame[index].handle).in_use += 1
        try:
            self.kernel.enqueue(engine.queue, &self.grid, self.frame, 0, NULL, NULL)
        finally:
            end_frame_use(self.frame, self.arguments)
        if process.log_launches:
            log.debug("launch", "%s", self.kernel.name)
        for slot in self.last_uses:
            made[slot] = None
        for slot in self.last_reads:
            if not slots[<Py_ssize_t>slot].is_needed:
                made[slot] = None
        return 0


@cython.final
cdef class Executable:
    def __init__(self, Engine engine, plan, kernels):
        self.steps = [Step(engine, kernel, launch, plan) for kernel, launch in zip(kernels, plan.launches)]
        self.node_count = len(plan.graph.nodes)
        self.slot_count = max(self.node_count, max(plan.allocations, default=0) + 1)
        last_steps = {
            argument.slot: step
            for step, launch in zip(self.steps, plan.launches)
            for argument in launch.arguments
            if isinstance(argument, Memory)
        }
        nodes, outputs = plan.graph
        intermediates = {slot for slot in plan.allocations if slot < len(nodes) and slot not in outputs}
        if len(intermediates) > 2:
            self.stored = bytearray([number in plan.allocations for number in range(len(nodes))])
        for slot, step in last_steps.items():
            if slot >= self.node_count:
                (<Step>step).last_uses.append(slot)
            elif slot not in plan.allocations and nodes[slot].op != "buffer":
                raise AssertionError(f"the plan reads node {slot}, which it has not stored")
            elif slot in intermediates and self.stored is not None:
                (<Step>step).last_reads.append(slot)
        for number in outputs:
            if number not in last_steps:
                if nodes[number].op not in ("assign", "scatter"):
                    raise AssertionError(f"the plan does not store its output, node {number}")
                target = nodes[number].inputs[0].source
                self.first_write = next(
                    step for step, launch in zip(self.steps, plan.launches)
                    if any(isinstance(each, Memory) and each.slot == target for each in launch.arguments))

    cdef void mark_needed(self, Slot *slots) noexcept:
        """A value is needed after the run if an array owns it, or a node that stays pending reads it."""
        cdef Py_ssize_t number
        cdef const Link *link
        cdef Node node, reader
        for number in reversed(range(self.node_count)):
            node = <Node>slots[number].node
            slots[number].is_needed = node.owned
            link = node.readers if node.op > INDEX_OP else NULL
            while link != NULL and not slots[number].is_needed:
                reader = <Node>link.reader
                slots[number].is_needed = reader.mark != node.mark or (
                    slots[reader.number].is_needed and not self.stored[reader.number])
                link = link.next

    cdef int run(self, Engine engine, Slot *slots) except -1:
        """The graph changes only once every launch is enqueued, so a failure leaves it as it was."""
        cdef list made = [None] * self.slot_count
        cdef Py_ssize_t number
        cdef Node node
        if self.stored is not None:
            self.mark_needed(slots)
        self.has_written = False
        for step in self.steps:
            (<Step>step).run(engine, slots, made)
            self.has_written |= step is self.first_write
        for number in range(self.node_count):
            node = <Node>slots[number].node
            if made[number] is not None:
                node.resolve(<Buffer>made[number])  # That can free only earlier nodes.
            elif node.op > INDEX_OP:
                node.inlined = True
        return 0
