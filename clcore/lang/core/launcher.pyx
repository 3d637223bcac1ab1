"""Launches one specialization of a compiled function, without running Python."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from libc.math cimport fabs

from clcore.array.core.evaluation cimport await_other_queues, take_buffer
from clcore.array.core.exchange cimport device_storage
from clcore.array.core.nodes cimport buffer_node
from clcore.array.core.strided cimport Strided, dense_array, take_back_host_writes
from clcore.array.core.writes cimport check_writeable
from clcore.runtime.arguments cimport Argument, Signature, end_frame_use
from clcore.runtime.memory cimport Buffer

from clcore.array.core import kernel_errors

cdef enum:
    CONSTANT, OFFSET, EXTENT, STRIDE, INTEGER, SIZE, ADD, SUBTRACT, MULTIPLY, FLOOR_DIVIDE, MINIMUM, MAXIMUM
cdef tuple OPERATIONS = (
    "constant", "offset", "extent", "stride", "integer", "size", "add", "subtract", "multiply",
    "floor_divide", "minimum", "maximum")

cdef enum:
    FORMULA, NUMBER, ARRAY, SCRATCH, STATUS
cdef tuple ROLES = ("integer", "number", "array", "scratch", "status")

ON_HOST = NotImplemented  # The result for a loop that Python should run, as a loop of launches.
UNMET = object()  # The result if the call does not meet the kernel's preconditions.
REFUSED = object()  # The result if the kernel does not fit the device or the call, so that another must.

cdef long long LARGEST = (1 << 63) - (1 << 20)
cdef dict unchecked = kernel_errors.unchecked


cdef int add_step(formula, dict numbers, list steps) except -1:
    """The number of the step that gives a formula."""
    if formula not in numbers:
        if isinstance(formula, int):
            step = CONSTANT, formula, 0
        elif (operation := OPERATIONS.index(formula[0])) <= SIZE:
            step = (operation, *formula[1:], 0)[:3]
        else:
            first = formula[1] if len(formula) == 3 else formula[:-1]
            step = operation, add_step(first, numbers, steps), add_step(formula[-1], numbers, steps)
        numbers[formula] = len(steps)
        steps.append(step)
    return numbers[formula]


@cython.final
cdef class Launcher:
    """Launcher(program), where `program` is a programs.Program."""

    def __init__(self, program):
        self.program, self.engine, self.guards = program, program.engine, program.guards
        self.captures, self.written, self.collect = program.captures, program.written, program.collect
        machine, numbers, steps = self.engine.planner.machine, {}, []
        self.is_gpu, self.compute_units = machine.is_gpu, machine.compute_units
        self.is_interpreted, self.most_items = program.is_interpreted, machine.max_work_group_size
        self.rank, self.work = len(program.size), add_step(program.excess_work, numbers, steps)
        self.precondition = add_step(program.precondition, numbers, steps)
        self.has_loops = program.has_loops
        self.misfit = add_step(program.misfit, numbers, steps)
        for axis in range(self.rank):
            self.sizes[axis] = add_step(program.size[axis], numbers, steps)
            self.group[axis] = program.kernel.local_size[axis] if program.kernel.local_size else 0
        slots = []
        for role, first, second in program.sources:
            first = add_step(first, numbers, steps) if role in ("integer", "scratch") else first
            slots.append((ROLES.index(role), first, 0 if role == "scratch" else second))
        self.step_count, self.slot_count = len(steps), len(slots)
        self.steps = <Step *>PyMem_Calloc(self.step_count, sizeof(Step))
        self.slots = <Slot *>PyMem_Calloc(self.slot_count + 1, sizeof(Slot))
        if self.steps == NULL or self.slots == NULL:
            raise MemoryError()
        for index, (operation, first, second) in enumerate(steps):
            self.steps[index] = Step(operation, first, second)
        for index, (role, first, second) in enumerate(slots):
            self.slots[index] = Slot(role, first, second)
        if program.status is not None:
            self.status, self.check = program.status.buffer, program.status.check

    def __dealloc__(self):
        PyMem_Free(self.steps)
        PyMem_Free(self.slots)

    cdef object run(self, leaves, const long long *size, originals):
        """Launch the kernel, and give its results if it has any. `originals` are the caller's leaves."""
        cdef Grid grid
        cdef size_t value_bytes = self.step_count * sizeof(long long)
        cdef long long *values = <long long *>PyMem_Malloc(value_bytes + self.slot_count * sizeof(Argument))
        if values == NULL:
            raise MemoryError()
        try:
            evaluate(self.steps, self.step_count, leaves, size, values)
            if values[self.work] > 0:
                return ON_HOST
            if values[self.precondition] < 0:
                return UNMET
            if values[self.misfit] > 0:
                return REFUSED
            if self.kernel is None and not self.is_interpreted:
                self.kernel, self.most_items = self.program.build()
                if self.kernel is None:
                    return REFUSED
            self.choose_grid(values, &grid)
            memory = self.memory_for(leaves, values)
            if self.is_interpreted and not grid.is_empty:
                arguments = [self.argument(index, leaves, memory, values) for index in range(self.slot_count)]
                sizes = [(grid.total[axis], grid.group[axis]) for axis in range(self.rank)]
                self.program.interpret(*zip(*sizes), arguments)
            elif not grid.is_empty:
                self.enqueue(leaves, memory, values, &grid)
        finally:
            PyMem_Free(values)
        if self.check is not None:
            unchecked[self.engine] = self.check
        return None if self.collect is None else self.collect(leaves, originals, memory)

    cdef int choose_grid(self, const long long *values, Grid *grid) except -1:
        """The size is rounded up to whole groups. A kernel that leaves the group to us skips the excess."""
        cdef double total = 1
        cdef size_t room = min(self.most_items, 256 if self.is_gpu else 4096), group, size
        cdef int axis
        grid.rank, grid.has_group, grid.has_offset, grid.footprint = self.rank, True, False, 0
        for axis in range(self.rank):
            grid.total[axis] = max(values[self.sizes[axis]], 0)
            total *= grid.total[axis]
        if total >= 2.0 ** 48:
            raise OverflowError(f"{self.program.kernel.name}() cannot run {total:g} work-items")
        for axis in range(self.rank):
            size, group = grid.total[axis], self.group[axis] or 1
            if not self.group[axis] and self.is_gpu:
                while group < size and 2 * group <= room and (axis or self.rank == 1 or group < 64):
                    group *= 2
                room = 1 if axis else room // group
            elif not self.group[axis] and not axis:
                # PoCL builds a kernel again for each size of group, so there are few. Work-items that
                # may run for long are spread over all threads.
                group = 4096
                while group > 1 and (
                        group > room or (4 * group * self.compute_units > total and self.has_loops)
                        or (size + group - 1) // group * group > size + size // 4 + 12):
                    group //= 4 if group > 16 else 16
            grid.group[axis], grid.total[axis] = group, (size + group - 1) // group * group
        grid.is_empty = total == 0
        return 0

    cdef list memory_for(self, leaves, const long long *values):
        """A Buffer for each parameter that needs one. While they last, the arrays stay on the device."""
        cdef list memory = [None] * self.slot_count
        cdef int index
        for number in self.written:
            check_writeable(<Strided>leaves[number])
        for index in range(self.slot_count):
            if self.slots[index].role == ARRAY:
                take_back_host_writes(<Strided>leaves[self.slots[index].first], False)
        self.engine.lock()
        try:
            for number in self.written:
                device_storage(<Strided>leaves[number], True)
            for index in range(self.slot_count):
                if self.slots[index].role == ARRAY:
                    node = device_storage(<Strided>leaves[self.slots[index].first], False)
                    await_other_queues(node)
                    memory[index] = node.buffer
                elif self.slots[index].role == SCRATCH:
                    memory[index] = take_buffer(self.engine, max(values[self.slots[index].first], 16))
                elif self.slots[index].role == STATUS:
                    memory[index] = self.status
        finally:
            self.engine.unlock()
        return memory

    cdef object argument(self, int index, leaves, list memory, const long long *values):
        cdef const Slot *slot = &self.slots[index]
        if slot.role == FORMULA:
            return values[slot.first]
        if slot.role != NUMBER:
            return memory[index]
        number = leaves[slot.first]
        return number if slot.second < 0 else number.imag if slot.second else number.real

    cdef int enqueue(self, leaves, list memory, long long *values, Grid *grid) except -1:
        cdef Argument *frame = <Argument *>(values + self.step_count)
        cdef Kernel kernel = self.kernel
        cdef Argument *argument
        cdef int index, converted = 0
        kernel.check_queue(self.engine.queue)
        cdef Signature signature = kernel.declared
        try:
            for index in range(self.slot_count):
                if self.slots[index].role == FORMULA:
                    argument = &frame[index]
                    argument.handle, argument.is_svm = NULL, False
                    argument.size, argument.value = signature.rules[index].nbytes, &argument.small
                    argument.small = values[self.slots[index].first]
                    if argument.size == 4:
                        (<int *>&argument.small)[0] = <int>values[self.slots[index].first]
                else:
                    value = self.argument(index, leaves, memory, values)
                    signature.convert(index, value, self.engine.queue, frame)
                converted += 1
            return kernel.enqueue(self.engine.queue, grid, frame, 0, NULL, NULL)
        finally:
            end_frame_use(frame, converted)


cdef int evaluate(const Step *steps, int count, leaves, const long long *size, long long *values) except -1:
    cdef long long a, b
    cdef double exact
    cdef int index, operation
    for index in range(count):
        operation, a, b = steps[index].operation, steps[index].first, steps[index].second
        if operation > SIZE:
            a, b = values[a], values[b]
            exact = <double>a * b if operation == MULTIPLY else a + (1.0 if operation == ADD else -1.0) * b
            if operation <= MULTIPLY and fabs(exact) >= LARGEST:  # Only a loose bound is so large.
                values[index] = LARGEST if exact > 0 else -LARGEST
                continue
        if operation == CONSTANT:
            values[index] = a
        elif operation == OFFSET:
            values[index] = (<Strided>leaves[a])._offset
        elif operation == EXTENT:
            values[index] = (<Strided>leaves[a]).extents[b]
        elif operation == STRIDE:
            values[index] = (<Strided>leaves[a]).steps[b]
        elif operation == INTEGER:
            values[index] = leaves[a]
        elif operation == SIZE:
            values[index] = size[a]
        elif operation <= SUBTRACT:
            values[index] = a + b if operation == ADD else a - b
        elif operation <= FLOOR_DIVIDE:
            values[index] = a * b if operation == MULTIPLY else a // b if b else 0
        else:
            values[index] = min(a, b) if operation == MINIMUM else max(a, b)
    return 0


def array_over(Engine engine not None, Buffer buffer not None):
    """An array of the bytes of scratch memory, which it now owns."""
    cdef Py_ssize_t size = buffer.nbytes
    return dense_array(buffer_node(engine, engine.code_of("uint8"), buffer), 1, &size)
