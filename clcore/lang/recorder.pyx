"""Records the plain calls of a vectorized function without running Python."""

cimport cython

from clcore.array.core.engine cimport MAX_RANK, Engine
from clcore.array.core.nodes cimport Node, operation_id, pending_node, scalar_node
from clcore.array.core.strided cimport Strided, copy_of, link_array, link_scalar, publish, storage


@cython.final
cdef class Specialization:
    """A function for one combination of operand types, with the check that its globals are unchanged."""

    cdef readonly object function, is_current
    cdef readonly Engine engine
    cdef int op, result
    cdef bytes inputs

    def __init__(self, function, is_current, Engine engine not None):
        self.function, self.is_current, self.engine = function, is_current, engine
        self.op, self.result = operation_id("call", function), engine.code_of(function.result)
        self.inputs = bytes([engine.code_of(dtype) for dtype in function.inputs])


cdef class Recorder:
    """The base of a class whose `_call(operands, options)` takes all the calls that this does not."""

    cdef dict plain  # The specialization for each key_of() that has been noted.
    cdef readonly Specialization _latest

    def __cinit__(self):
        self.plain = {}

    def __call__(self, *operands, **options):
        cdef Strided array = None if options else first_array(operands)
        cdef Specialization found
        if array is not None:
            found = self.plain.get(key_of(storage(array).engine, operands))
            if found is not None and found.is_current():
                result = record(found, storage(array).engine, operands)
                if result is not None:
                    self._latest = found
                    return result
        return self._call(operands, options)

    def _note(self, tuple operands, Specialization found not None):
        """Remember what serves operands of these types, which are arrays and numbers."""
        cdef Strided array = first_array(operands)
        self._latest = found
        if array is not None and len(operands) == len(found.inputs):
            self.plain[key_of(storage(array).engine, operands)] = found


cdef Strided first_array(tuple operands):
    for operand in operands:
        if isinstance(operand, Strided):
            return <Strided>operand
    return None


cdef tuple key_of(Engine engine, tuple operands):
    cdef list key = [engine.float64]
    for operand in operands:
        if isinstance(operand, Strided):
            key.append((<Strided>operand).code)
        else:
            key.append(type(operand))
    return tuple(key)


cdef object record(Specialization found, Engine engine, tuple operands):
    """Gives None if the shapes do not broadcast, or if a number does not fit its dtype."""
    cdef Py_ssize_t[MAX_RANK] shape
    cdef Py_ssize_t *extents
    cdef int axis, index, code, rank = 0
    cdef Strided array
    for operand in operands:
        if isinstance(operand, Strided):
            rank = max(rank, (<Strided>operand).rank)
    for axis in range(rank):
        shape[axis] = 1
    for operand in operands:
        if isinstance(operand, Strided):
            array = <Strided>operand
            extents = &shape[rank - array.rank]
            for axis in range(array.rank):
                if extents[axis] == 1:
                    extents[axis] = array.extents[axis]
                elif array.extents[axis] not in (1, extents[axis]):
                    return None
    cdef Node scalar, node = pending_node(engine, found.op, found.result, rank, rank, shape, len(operands))
    for index, operand in enumerate(operands):
        code = found.inputs[index]
        if isinstance(operand, Strided):
            array = <Strided>operand
            link_array(node, array if array.code == code else copy_of(array, code))
        else:
            scalar = scalar_node(engine, operand, code)
            if scalar is None:
                return None
            link_scalar(node, scalar)
    return publish(node)
