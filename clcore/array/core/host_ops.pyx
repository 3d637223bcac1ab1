"""Computes a small pending node on the host, with the meaning that its kernel would have.

The common ops run in compiled loops, and the others in the functions of numpy_ops.py. Each function here
gives False, and changes nothing, if the node has to run on the device after all. The caller holds the
engine's lock.
"""

cimport cython
from libc.string cimport memset

from clcore.array.core.engine cimport DTYPES, ITEMSIZES, MAX_RANK
from clcore.array.core.loops cimport (
    Nest,
    Product,
    Staging,
    Table,
    cast_loop,
    copy_loop,
    gather_loop,
    index_loop,
    numpy_loop,
    product_loop,
    run_nest,
    select_loop,
    staged_loop,
)
from clcore.array.core.nodes cimport BUFFER_OP, INDEX_OP, SCALAR_OP, Link, operation
from clcore.array.core.residence cimport allocate_on_host, host_array
from clcore.array.core.sampling_loops cimport sampling_loop
from clcore.runtime.handle cimport counters

from clcore.array.core import numpy_ops
from clcore.schedule import graph as graphs


cdef extern from "Python.h":
    bint has_succeeded "!PyErr_Occurred"() except 0

cdef dict ROUTES = {
    "cast": CAST, "select": SELECT, "real": PART, "imag": PART, "complex": COMPLEX, "gather": GATHER,
    "reduce": REDUCE, "contract": CONTRACT,
}
cdef list host_ops = []  # By the number of the operation. None until it is needed.


@cython.final
cdef class HostOp:
    """How the host computes one operation, which is an op with its attribute."""

    def __init__(self, str name, attribute):
        row = graphs.OPS[name]
        self.name, self.attribute, self.part = name, attribute, name == "imag"
        self.is_elementwise = row.kind == "elementwise"
        self.first_direct, self.end_direct = row.direct.start, row.direct.stop
        self.ufunc = numpy_ops.ufunc_for(name, attribute)
        self.function = numpy_ops.function_for(name, attribute)
        self.route = ROUTES.get(name, OTHER if self.ufunc is None else UFUNC)
        self.loops[0] = sampling_loop(name)
        if self.loops[0].function != NULL:
            self.route = SAMPLE
        self.is_possible = self.route != OTHER or self.function is not None


cdef HostOp host_op(int op):
    if op >= len(host_ops):
        host_ops.extend([None] * (op + 1 - len(host_ops)))
    if host_ops[op] is None:
        host_ops[op] = HostOp(*operation(op))
    return <HostOp>host_ops[op]


cdef inline bint is_ready(Node source) noexcept:
    return source.data != NULL or source.op == SCALAR_OP or source.op == INDEX_OP


cdef bint is_within_reach(Node node, int *visits) noexcept:
    cdef int index
    cdef Node source
    for index in range(node.count):
        source = <Node>node.links[index].source
        visits[0] -= 1
        if not is_ready(source) and not (
                source.op != BUFFER_OP and source.is_small and visits[0] > 0
                and is_within_reach(source, visits)):
            return False
    return True


cdef bint has_host_inputs(Node node) noexcept:
    """Whether each input is on the host, or is a small pending op of which the same is true."""
    cdef int visits = MOST_VISITS
    return is_within_reach(node, &visits)


cdef bint compute_inputs(Node node) except -1:
    """Compute the pending inputs of a node that has_host_inputs()."""
    cdef int index
    for index in range(node.count):
        if not is_ready(<Node>node.links[index].source) and not compute(<Node>node.links[index].source):
            return False
    return True


cdef bint compute(Node node) except -1:
    """Evaluate a node that has_host_inputs(), to new memory."""
    cdef Py_ssize_t[<int>MAX_RANK] steps
    cdef Py_ssize_t step = 1
    cdef int axis
    cdef bint is_done = False
    if node.op == BUFFER_OP or not compute_inputs(node):
        return False
    for axis in reversed(range(node.kept)):
        steps[axis] = step
        step *= node.domain[axis]
    allocate_on_host(node)
    # A function in Python lets other threads run, which must not take the node for finished.
    cdef char *data = node.data
    node.data = NULL
    try:
        is_done = compute_into(node, data, steps)
    finally:
        if is_done:
            node.data = data
            node.resolve(None)
        else:
            node.host_memory, node.is_small = None, False
    return is_done


cdef inline char *address(const Link *link) noexcept:
    cdef Node source = <Node>link.source
    if source.op == SCALAR_OP:
        return <char *>source.value
    if source.op == INDEX_OP:
        return <char *>link.offset
    return source.data + link.offset * ITEMSIZES[link.dtype]


cdef inline void add_input(Nest *nest, const Link *link) noexcept:
    cdef Py_ssize_t itemsize = 1 if (<Node>link.source).op == INDEX_OP else ITEMSIZES[link.dtype]
    cdef int axis
    for axis in range(nest.rank):
        nest.steps[axis][nest.count] = link.strides[axis] * itemsize
    nest.data[nest.count] = address(link)
    nest.count += 1


cdef inline void add_result(Nest *nest, Node node, char *data, const Py_ssize_t *steps) noexcept:
    cdef int axis
    for axis in range(nest.rank):
        nest.steps[axis][nest.count] = steps[axis] * ITEMSIZES[node.dtype] if axis < node.kept else 0
    nest.data[nest.count] = data
    nest.count += 1


cdef inline void begin(Nest *nest, Node node, int rank) noexcept:
    cdef int axis
    nest.rank, nest.count = rank, 0
    for axis in range(rank):
        nest.extents[axis] = node.domain[axis]


cdef Loop ufunc_loop(HostOp op, int first, int second, int result) except *:
    """NumPy's loop for these dtypes. The second is -1 if there is one input."""
    cdef int signature = 1 + (second + 1) * MAX_DTYPES + result
    if op.signatures[first] != signature:
        dtypes = (DTYPES[first], *([DTYPES[second]] if second >= 0 else []), DTYPES[result])
        is_fit = op.ufunc is not None and numpy_ops.has_loop(op.name, op.attribute, DTYPES[first])
        op.loops[first] = Loop(NULL, NULL)
        if is_fit:
            op.loops[first] = numpy_loop(op.ufunc, dtypes)
        op.signatures[first] = signature
    return op.loops[first]


cdef bint compute_into(Node node, char *data, const Py_ssize_t *steps) except -1:
    """Write a node's value to strided memory. Its inputs are on the host, and are apart from that memory,
    except that an elementwise op may read each element where it writes it."""
    cdef HostOp op = host_op(node.op)
    cdef bint is_done = False
    if op.route == REDUCE:
        is_done = reduce(op, node, data, steps)
    elif op.route == CONTRACT:
        is_done = contract(op, node, data, steps)
    elif op.route == COMPLEX:
        is_done = join_parts(node, data, steps)
    elif op.route != OTHER:
        is_done = map_elements(op, node, data, steps)
    has_succeeded()  # A loop of NumPy's may raise MemoryError.
    if not is_done and op.function is not None:
        is_done = call_function(op, node, data, steps)
    counters.host_ops += is_done
    return is_done


cdef inline bint map_elements(HostOp op, Node node, char *data, const Py_ssize_t *steps) except -1:
    cdef Nest nest
    cdef Loop loop
    cdef Table table
    cdef Staging staging
    cdef const Link *first = node.links
    cdef Py_ssize_t itemsize = ITEMSIZES[node.dtype]
    cdef int index
    begin(&nest, node, node.rank)
    for index in range(op.route == GATHER, node.count):
        add_input(&nest, &node.links[index])
    add_result(&nest, node, data, steps)
    if op.route == UFUNC:
        loop = ufunc_loop(op, first.dtype, node.links[1].dtype if node.count > 1 else -1, node.dtype)
        if node.count == 1 and loop.function != NULL:
            staging = Staging(loop, itemsize)
            loop = staged_loop(&staging)
    elif op.route == CAST:
        loop = index_loop() if (<Node>first.source).op == INDEX_OP else cast_loop(first.dtype, node.dtype)
    elif op.route == SAMPLE:
        loop = op.loops[0]
    elif op.route == SELECT:
        loop = select_loop(itemsize)
    elif op.route == GATHER:
        table = Table(address(first), itemsize)
        loop = gather_loop(&table)
    elif ITEMSIZES[first.dtype] == 2 * itemsize:
        nest.data[0] += op.part * itemsize
        loop = copy_loop(itemsize)
    else:
        return False
    if loop.function != NULL:
        run_nest(loop, &nest)
    return loop.function != NULL


cdef bint join_parts(Node node, char *data, const Py_ssize_t *steps) noexcept:
    cdef Py_ssize_t itemsize = ITEMSIZES[node.dtype] // 2
    cdef Nest nest
    cdef int part
    for part in range(2):
        begin(&nest, node, node.rank)
        add_input(&nest, &node.links[part])
        add_result(&nest, node, data + part * itemsize, steps)
        run_nest(copy_loop(itemsize), &nest)
    return True


cdef bint reduce(HostOp op, Node node, char *data, const Py_ssize_t *steps) except -1:
    """The result is dense. NumPy's loop adds pairwise when its first input is its result, with no step."""
    cdef Loop loop = ufunc_loop(op, node.links[0].dtype, node.dtype, node.dtype)
    cdef Nest nest
    if loop.function == NULL:
        return False
    if op.attribute == "add" or op.attribute == "bitwise_xor":
        memset(data, 0, node.nbytes)
    else:  # The others may take their first element twice.
        begin(&nest, node, node.kept)
        add_input(&nest, node.links)
        add_result(&nest, node, data, steps)
        run_nest(copy_loop(ITEMSIZES[node.dtype]), &nest)
    begin(&nest, node, node.rank)
    add_result(&nest, node, data, steps)
    add_input(&nest, node.links)
    add_result(&nest, node, data, steps)
    run_nest(loop, &nest)
    return True


cdef bint contract(HostOp op, Node node, char *data, const Py_ssize_t *steps) except -1:
    """A sum over one axis is a stack of matrix products. Rows are an axis that only the first input has."""
    cdef Product product
    cdef Nest nest
    cdef int axis, side, last = node.rank - 1
    cdef int[2] axes = [-1, -1]  # The axes of the rows and of the columns.
    product.loop = ufunc_loop(op, node.dtype, node.dtype, node.dtype)
    if product.loop.function == NULL or node.kept != last:
        return False
    begin(&nest, node, node.rank)
    add_input(&nest, &node.links[0])
    add_input(&nest, &node.links[1])
    add_result(&nest, node, data, steps)
    for axis in range(last):
        for side in range(2):
            if nest.steps[axis][side] != 0 and nest.steps[axis][1 - side] == 0:
                axes[side] = axis
    product.extents[2], product.steps[4], product.steps[5] = (
        nest.extents[last], nest.steps[last][0], nest.steps[last][1])
    for side in range(2):
        axis = axes[side]
        product.extents[1 + 2 * side] = 1 if axis < 0 else nest.extents[axis]
        product.steps[3 + 3 * side] = 0 if axis < 0 else nest.steps[axis][side]
        product.steps[7 + side] = 0 if axis < 0 else nest.steps[axis][2]
        if axis >= 0:
            nest.extents[axis] = 1
    nest.rank = last
    run_nest(product_loop(&product), &nest)
    return True


cdef bint call_function(HostOp op, Node node, char *data, const Py_ssize_t *steps) except -1:
    """The inputs are as for an op's reference, which graph.Op describes."""
    cdef const Link *link
    cdef Node source
    cdef Py_ssize_t count, one = 1
    cdef int index
    inputs = []
    for index in range(node.count):
        link = &node.links[index]
        source = <Node>link.source
        if op.first_direct <= index < op.end_direct:
            count = source.nbytes // ITEMSIZES[link.dtype] - link.offset
            inputs.append(host_array(source, address(link), link.dtype, source.op != SCALAR_OP, &count, &one))
        else:
            inputs.append(host_array(source, address(link), link.dtype, node.rank, node.domain, link.strides))
    result = None if data == NULL else host_array(node, data, node.dtype, node.kept, node.domain, steps)
    return numpy_ops.call(op.function, op.attribute, result, inputs)
