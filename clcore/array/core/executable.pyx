"""A plan in the form that runs without Python: allocate, fill in the arguments, enqueue."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport INT32_MAX, INT32_MIN, UINT32_MAX, int64_t, uint32_t

from clcore.array.core.backlog cimport hold, may_hold
from clcore.array.core.nodes cimport INDEX_OP, Link, Node
from clcore.runtime.arguments cimport (
    SCALAR as SCALAR_ROLE, Argument, Grid, Rule, Signature, end_frame_use, parse_grid,
)
from clcore.runtime.driver cimport process
from clcore.runtime.handle cimport Handle, alive
from clcore.runtime.kernel cimport Kernel
from clcore.runtime.memory cimport Buffer
from clcore.runtime.values cimport INT, LONG, UINT, ULONG

import math

from clcore.runtime import log
from clcore.runtime.sync import held_launches
from clcore.schedule.plans import Memory, Offset, Scalar
from clcore.schedule.symbolic import Size, replaced, value_of

cdef dict held = held_launches.by_queue

cdef enum Source:
    LEAF_MEMORY, NEW_MEMORY, OFFSET, SCALAR

# An argument that changes from run to run.
ctypedef struct Patch:
    Source source
    int index
    Py_ssize_t slot
    Py_ssize_t number  # The bytes of new memory, the addend of an offset, or the part of a scalar.


# The integer parameters that a formula may give, and what each can hold.
cdef dict RANGES = {
    INT: (INT32_MIN, INT32_MAX),
    UINT: (0, UINT32_MAX),
    LONG: (-PY_SSIZE_T_MAX, PY_SSIZE_T_MAX),
    ULONG: (0, PY_SSIZE_T_MAX),
}


cdef int add_field(list fields, value, void *address, size_t nbytes, low, high=PY_SSIZE_T_MAX) except -1:
    """If a number came from the graph's sizes, note where it lies and what it may be."""
    if type(value) is Size:
        value.restrict(low, high)
        fields.append((value, <size_t>address, nbytes))
    return 0


@cython.final
cdef class Step:
    cdef object spec
    cdef Kernel kernel  # None until it has been built.
    cdef Signature declared
    cdef Grid grid
    cdef Argument *frame
    cdef Patch *patches
    cdef int count, arguments
    cdef list last_uses  # The scratch slots that no later step needs.
    cdef list last_reads  # Likewise the stored nodes, other than outputs.

    def __init__(self, Engine engine, kernel, launch, plan, list fields):
        cdef Patch *patch
        cdef int index
        self.spec, self.arguments = launch.spec, len(launch.arguments)
        self.last_uses, self.last_reads = [], []
        if isinstance(kernel, Kernel):
            self.kernel, self.declared = kernel, (<Kernel>kernel).declared
        else:
            self.declared = Signature(kernel.name, kernel.parameters)
        total = replaced(launch.global_size, value_of)
        parse_grid(kernel.name, total, replaced(launch.local_size), None, &self.grid)
        for index, size in enumerate(launch.global_size):
            add_field(fields, size, &self.grid.total[index], sizeof(size_t), 1)
        if type(items := math.prod(launch.global_size)) is Size:
            items.restrict(1, PY_SSIZE_T_MAX)
        footprint = plan.footprint(launch)
        self.grid.footprint = min(value_of(footprint), PY_SSIZE_T_MAX)
        add_field(fields, footprint, &self.grid.footprint, sizeof(size_t), 0)
        self.declared.check_count(self.arguments)
        self.frame = <Argument *>PyMem_Calloc(1, self.declared.frame_size + 1)
        self.patches = <Patch *>PyMem_Calloc(self.arguments + 1, sizeof(Patch))
        if self.frame == NULL or self.patches == NULL:
            raise MemoryError()
        for index, argument in enumerate(launch.arguments):
            patch = &self.patches[self.count]
            if isinstance(argument, Memory):
                self.declared.convert(index, None, engine.queue, self.frame)
                nbytes = plan.allocations.get(argument.slot, 0)
                source = NEW_MEMORY if argument.slot in plan.allocations else LEAF_MEMORY
                patch[0] = Patch(source, index, argument.slot, value_of(nbytes))
                add_field(fields, nbytes, &patch.number, sizeof(Py_ssize_t), 1)
            elif isinstance(argument, Offset) and argument.slot not in plan.allocations:
                self.declared.convert(index, 0, engine.queue, self.frame)
                if self.frame[index].size != sizeof(int64_t):
                    raise TypeError(f"{self.declared.label(index)} is an offset, so it must be int64")
                patch[0] = Patch(OFFSET, index, argument.slot, value_of(argument.plus))
                add_field(fields, argument.plus, &patch.number, sizeof(Py_ssize_t), -PY_SSIZE_T_MAX)
            elif isinstance(argument, Scalar):
                self.declared.convert(index, 0, engine.queue, self.frame)
                patch[0] = Patch(SCALAR, index, argument.slot, argument.part)
            else:
                value = argument.plus if isinstance(argument, Offset) else argument
                self.set_number(engine, index, value, fields)
                continue
            self.count += 1

    cdef int set_number(self, Engine engine, int index, value, list fields) except -1:
        cdef const Rule *rule = &self.declared.rules[index]
        if rule.role == SCALAR_ROLE and rule.element in RANGES:
            low, high = RANGES[rule.element]
            add_field(fields, value, &self.frame[index].small, rule.nbytes, low, high)
            value = value_of(value)
        return self.declared.convert(index, replaced(value), engine.queue, self.frame)

    def __dealloc__(self):
        PyMem_Free(self.frame)
        PyMem_Free(self.patches)

    cdef int run(self, Engine engine, const Slot *slots, list made, bint holds) except -1:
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
            if holds:
                hold(engine, self.spec, self.kernel, &self.grid, self.frame, self.arguments)
            else:
                self.kernel.enqueue(engine.queue, &self.grid, self.frame, 0, NULL, NULL)
        finally:
            end_frame_use(self.frame, self.arguments)
        if process.log_launches:
            log.debug("launch", "%s", self.declared.name)
        for slot in self.last_uses:
            made[slot] = None
        for slot in self.last_reads:
            if not slots[<Py_ssize_t>slot].is_needed:
                made[slot] = None
        return 0


@cython.final
cdef class Executable:
    """The steps of a plan that was made from a traced graph, for any sizes that its formulas accept."""

    def __init__(self, Engine engine, plan, kernels, trace):
        fields = []
        self.steps = [Step(engine, *pair, plan, fields) for pair in zip(kernels, plan.launches)]
        self.lacks_kernels = not all([isinstance(kernel, Kernel) for kernel in kernels])
        self.formulas = Formulas(*trace.formulas([size for size, _, _ in fields]))
        self.fields = <Field *>PyMem_Calloc(len(fields) + 1, sizeof(Field))
        if self.fields == NULL:
            raise MemoryError()
        for index, (_, address, nbytes) in enumerate(fields):
            self.fields[index] = Field(<void *><size_t>address, nbytes)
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
                if nodes[number].kind != "write":
                    raise AssertionError(f"the plan does not store its output, node {number}")
                target = nodes[number].inputs[0].source
                self.first_write = next(
                    step for step, launch in zip(self.steps, plan.launches)
                    if any(isinstance(each, Memory) and each.slot == target for each in launch.arguments))

    def __dealloc__(self):
        PyMem_Free(self.fields)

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

    cdef bint must_hold(self, Engine engine, const Slot *slots) except -1:
        """Whether this run joins the backlog. If it does not, every step now has its kernel."""
        cdef Step step
        cdef bint holds = may_hold(engine, slots, self.node_count)
        if self.lacks_kernels:
            if not holds:
                engine.planner.build_waiting()
            for step in self.steps:
                step.kernel = step.kernel or engine.planner.kernels.get(step.spec)
            self.lacks_kernels = any([step.kernel is None for step in self.steps])
        return holds and (self.lacks_kernels or engine.queue.state in held)

    cdef int run(self, Engine engine, Slot *slots, bytes values) except -1:
        """The graph changes only once every launch is enqueued, so a failure leaves it as it was."""
        cdef list made = [None] * self.slot_count
        cdef Py_ssize_t number
        cdef Node node
        cdef int64_t value
        cdef bint holds = (self.lacks_kernels or len(held) > 0) and self.must_hold(engine, slots)
        if values is not self.values:
            self.values = values
            for number in range(self.formulas.result_count):
                value = (<int64_t *>PyBytes_AS_STRING(values))[number]
                if self.fields[number].nbytes == 8:
                    (<int64_t *>self.fields[number].address)[0] = value
                else:
                    (<uint32_t *>self.fields[number].address)[0] = <uint32_t>value
        if self.stored is not None:
            self.mark_needed(slots)
        self.has_written = False
        for step in self.steps:
            (<Step>step).run(engine, slots, made, holds)
            self.has_written |= step is self.first_write
        for number in range(self.node_count):
            node = <Node>slots[number].node
            if made[number] is not None:
                node.resolve(<Buffer>made[number])  # That can free only earlier nodes.
            elif node.op > INDEX_OP:
                node.inlined = True
        return 0
