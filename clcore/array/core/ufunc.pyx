"""Recording an elementwise op. Python runs only to work out a new pair of dtypes, or for unusual operands."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from clcore.array.core.engine cimport BOOL_CODE, DTYPE_COUNT, DTYPES, KIND_COUNT, MAX_RANK, Engine
from clcore.array.core.host_ufuncs cimport apply_on_host, float_on_host
from clcore.array.core.nodes cimport Node, operation_id, pending_node, scalar_node
from clcore.array.core.strided cimport copy_of, link_array, link_scalar, publish, storage
from clcore.array.core.writes cimport check_writeable, store

import numpy as np

from clcore.array.core.hooks import slow_paths

cdef tuple KINDS = (*DTYPES, int, float, complex)
cdef dict SCALAR_KINDS = {
    **{dtype.type: code for code, dtype in enumerate(DTYPES)},
    np.longlong: DTYPES.index(np.dtype("int64")),
    np.ulonglong: DTYPES.index(np.dtype("uint64")),
    bool: BOOL_CODE,
    int: DTYPE_COUNT,
    float: DTYPE_COUNT + 1,
    complex: DTYPE_COUNT + 2,
}
cdef dict named = {}


cdef int kind_of(value) noexcept:
    """The row of KINDS for an array or a number, or -1."""
    if type(value) is int or type(value) is float:
        return DTYPE_COUNT + (type(value) is float)
    if isinstance(value, Strided):
        return (<Strided>value).code
    return SCALAR_KINDS.get(type(value), -1)


@cython.final
cdef class Ufunc:
    """An elementwise function of one or two arrays, with NumPy's broadcasting, promotion and `out`."""

    def __dealloc__(self):
        PyMem_Free(self.rules)

    def __call__(self, *operands, out=None, **options):
        if len(operands) != self.nin or options or not (out is None or isinstance(out, Strided)):
            return slow_paths.call_ufunc(self, operands, out, options)
        if self.nin == 1 and type(operands[0]) is float and out is None:
            number = float_on_host(operands[0])
            if number is not None:
                return self.apply(number, 0, None)
        return self.apply(operands[0], operands[1] if self.nin == 2 else 0, out)

    def __repr__(self):
        return f"<clcore ufunc {self.__name__!r}>"

    def __reduce__(self):
        return ufunc, (self.__name__, self.nin)

    def __getattr__(self, name):
        """The methods, such as reduce(), and the attributes that NumPy's ufuncs have."""
        return slow_paths.ufunc_method(self, name)

    cdef object apply(self, first, second, Strided out):
        cdef int first_kind = kind_of(first), second_kind = kind_of(second)
        cdef Strided array = None
        cdef Py_ssize_t[MAX_RANK] shape
        if isinstance(first, Strided):
            array = <Strided>first
        elif isinstance(second, Strided):
            array = <Strided>second
        if array is None or first_kind < 0 or second_kind < 0:
            return slow_paths.call_ufunc(self, (first, second)[:self.nin], out, {})
        cdef Engine engine = storage(array).engine
        cdef int row = (engine.float64 * KIND_COUNT + first_kind) * KIND_COUNT + second_kind
        if self.rules == NULL or self.rules[row].op == 0:
            learn(self, row, engine, (KINDS[first_kind], KINDS[second_kind])[:self.nin])
        cdef Rule rule = self.rules[row]
        if rule.op < 0:
            return slow_paths.deliver(self, self.composites[row](*(first, second)[:self.nin]), out)
        if storage(array).data != NULL:
            result = apply_on_host(&rule, self.nin, first, second, array, out)
            if result is not None:
                return result
        cdef int rank = broadcast(first, second, shape)
        cdef bint is_direct = out is not None and out.code == rule.output and out.rank == rank
        for axis in range(rank if is_direct else 0):
            is_direct &= out.extents[axis] == shape[axis]
        cdef Node node = pending_node(engine, rule.op, rule.output, rank, rank, shape, self.nin)
        if not (link(node, first, rule.inputs[0]) and (self.nin == 1 or link(node, second, rule.inputs[1]))):
            return slow_paths.apply_out_of_range(
                self, (first, second), (DTYPES[rule.inputs[0]], DTYPES[rule.inputs[1]]), out)
        if out is None:
            return publish(node)
        if not is_direct:
            return slow_paths.deliver(self, publish(node), out)
        check_writeable(out)
        store(out, node)
        return out


cdef learn(Ufunc self, int row, Engine engine, tuple kinds):
    work, dtypes = slow_paths.resolve(self.__name__, kinds, engine.float64)
    cdef Rule rule = Rule(-1, [0, 0], 0)
    if isinstance(work, str):
        rule.op = operation_id(work, None)
        for index in range(self.nin):
            rule.inputs[index] = engine.code_of(dtypes[index])
        rule.output = engine.code_of(dtypes[self.nin])
    else:
        self.composites[row] = work
    if self.rules == NULL:
        self.rules = <Rule *>PyMem_Calloc(2 * KIND_COUNT * KIND_COUNT, sizeof(Rule))
        if self.rules == NULL:
            raise MemoryError()
    self.rules[row] = rule


cdef inline bint link(Node node, operand, int code) except -1:
    """Gives False for a number that the dtype cannot take."""
    if isinstance(operand, Strided):
        array = <Strided>operand
        link_array(node, array if array.code == code else copy_of(array, code))
        return True
    cdef Node scalar = scalar_node(node.engine, operand, code)
    if scalar is not None:
        link_scalar(node, scalar)
    return scalar is not None


cdef inline int broadcast(first, second, Py_ssize_t *shape) except -1:
    """Gives the rank."""
    cdef Strided longer = <Strided>(first if isinstance(first, Strided) else second)
    cdef Strided shorter = <Strided>(second if isinstance(second, Strided) else first)
    cdef int axis, skipped
    if shorter.rank > longer.rank:
        longer, shorter = shorter, longer
    skipped = longer.rank - shorter.rank
    for axis in range(longer.rank):
        shape[axis] = longer.extents[axis]
        if axis < skipped or shorter.extents[axis - skipped] in (1, shape[axis]):
            continue
        if shape[axis] != 1:
            raise ValueError(
                f"operands could not be broadcast together with shapes {first.shape} {second.shape}")
        shape[axis] = shorter.extents[axis - skipped]
    return longer.rank


def ufunc(str name, int nin):
    """The one Ufunc of this name, which is NumPy's. _support/ufunc_calls.py says what it does."""
    cdef Ufunc self = named.get(name)
    if self is None:
        self = named[name] = Ufunc.__new__(Ufunc)
        self.__name__, self.nin, self.composites = name, nin, {}
    return self
