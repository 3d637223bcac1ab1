"""A shortcut for a ufunc of numbers, and of arrays on the host that one loop can walk. It records no node.

Nothing here runs Python between reading an address and using it, so the engine's lock is not needed.
"""

from clcore.array.core cimport engine as settings
from clcore.array.core.engine cimport FLOAT64_CODE, ITEMSIZES, Engine
from clcore.array.core.host_indexing cimport host_address, is_free_to_write, is_on_host, note_write
from clcore.array.core.host_ops cimport UFUNC, HostOp, host_op, ufunc_loop
from clcore.array.core.loops cimport Loop, cast_loop
from clcore.array.core.nodes cimport Node, store_number
from clcore.array.core.residence cimport host_node
from clcore.array.core.strided cimport dense_array, is_dense, size_of, storage
from clcore.runtime.handle cimport alive, counters

from clcore.array.core.engine import engine_for


cdef inline bint is_one_run(Strided x, Strided like) noexcept:
    """Whether an array has the shape of another, and its elements are evenly spaced in C order."""
    cdef int axis
    if x.rank != like.rank:
        return False
    for axis in range(x.rank):
        if x.extents[axis] != like.extents[axis]:
            return False
    return x.rank == 1 or is_dense(x)


cdef inline Py_ssize_t step_of(Strided x) noexcept:
    return ITEMSIZES[x.code] * (x.steps[0] if x.rank == 1 else 1)


cdef inline bint copy_scalar(Strided x, int dtype, char *target) noexcept:
    cdef char *operands[2]
    cdef Py_ssize_t one = 1
    cdef Py_ssize_t[2] steps = [0, 0]
    cdef Loop loop = cast_loop(x.code, dtype)
    operands[0], operands[1] = host_address(x), target
    if loop.function != NULL:
        loop.function(operands, &one, steps, loop.context)
    return loop.function != NULL


cdef Strided apply_on_host(const Rule *rule, int count, first, second, Strided array, Strided out):
    """Gives None for any other call. `array` is the first of the `count` operands that is an array."""
    cdef Engine engine = storage(array).engine
    cdef HostOp op = host_op(rule.op)
    cdef double[4] numbers
    cdef char *operands[3]
    cdef Py_ssize_t[3] steps = [0, 0, 0]
    cdef Strided x
    cdef int at
    if isinstance(second, Strided) and (<Strided>second).rank > array.rank:
        array = <Strided>second
    cdef Py_ssize_t size = size_of(array)
    if op.route != UFUNC or not 0 < size <= settings.host_limit:
        return None
    cdef Loop loop = ufunc_loop(op, rule.inputs[0], rule.inputs[1] if count == 2 else -1, rule.output)
    for at in range(count):
        operand = second if at else first
        operands[at] = <char *>&numbers[2 * at]
        if not isinstance(operand, Strided) and not store_number(operand, rule.inputs[at], operands[at]):
            return None
    for at in range(count):
        operand = second if at else first
        if not isinstance(operand, Strided):
            continue
        x = <Strided>operand
        if not is_on_host(x) or storage(x).engine is not engine:
            return None
        if x.rank == 0:
            if not copy_scalar(x, rule.inputs[at], operands[at]):
                return None
        elif x.code == rule.inputs[at] and is_one_run(x, array) and (
                out is None or x is out or storage(x) is not storage(out)):
            operands[at], steps[at] = host_address(x), step_of(x)
        else:
            return None
    if loop.function == NULL:
        return None
    alive(engine.queue)
    if out is not None:
        if not (out is array and out.code == rule.output and step_of(out) and is_free_to_write(out)):
            return None
        if count == 1 and step_of(out) != ITEMSIZES[out.code]:  # That needs staged_loop().
            return None
        operands[count], steps[count] = host_address(out), step_of(out)
        loop.function(operands, &size, steps, loop.context)
        note_write(out)
        return out
    cdef Node node = host_node(engine, rule.output, size * ITEMSIZES[rule.output], NULL)
    operands[count], steps[count] = node.data, ITEMSIZES[rule.output]
    loop.function(operands, &size, steps, loop.context)
    counters.host_ops += 1
    x = dense_array(node, array.rank, array.extents)
    x._is_scalar = x.rank == 0
    return x


cdef Strided float_on_host(double value):
    """A Python float as a 0-d array of the default device, or None if the host may not have it as float64."""
    cdef Engine engine = engine_for()
    if settings.host_limit <= 0 or not engine.float64:
        return None
    return dense_array(host_node(engine, FLOAT64_CODE, sizeof(value), &value), 0, NULL)
