"""The operations that the array namespace is written in. They check only what would otherwise be unsafe."""

from cpython.pyport cimport PY_SSIZE_T_MAX

from clcore.array.core cimport backlog
from clcore.array.core.engine cimport BOOL_CODE, INT64_CODE, MAX_RANK, Engine
from clcore.array.core.evaluation cimport evaluate_node, graph_of, keep_within_bounds, run_node, run_nodes
from clcore.array.core.host_ops cimport compute_inputs, compute_into
from clcore.array.core.nodes cimport (
    BUFFER_OP,
    INDEX_OP,
    Link,
    Node,
    checked_bytes,
    leaf_node,
    operation_id,
    pending_node,
    same_engine,
    scalar_node,
)
from clcore.array.core.placement cimport UNUSED, place, place_write, small_size
from clcore.array.core.residence cimport written_on_host
from clcore.array.core.strided cimport (
    Strided,
    copy_of,
    dense_array,
    empty_array,
    link_array,
    link_scalar,
    parse_shape,
    publish,
    size_of,
    storage,
    take_back_host_writes,
)
from clcore.array.core.writes cimport assign_array, check_writeable, exclusive_storage

import numpy as np

from clcore.runtime.errors import OutOfMemoryError
from clcore.runtime.quirks import large_buffers
from clcore.runtime.sync import held_launches
from clcore.schedule import graph as graphs

cdef dict held = held_launches.by_queue
cdef dict OPS = graphs.OPS


cdef Node start(Engine engine, str op, attribute, dtype, domain, int reduced, int room):
    cdef Py_ssize_t[MAX_RANK] extents
    cdef int rank = parse_shape(domain, extents)
    cdef bint is_empty = checked_bytes(rank, extents, BOOL_CODE) == 0
    if not 0 <= reduced <= rank or (is_empty and 0 not in domain[:rank - reduced]):
        raise ValueError(f"{op} cannot reduce the last {reduced} axes of {domain}")
    return pending_node(
        engine, operation_id(op, attribute), engine.code_of(dtype), rank, rank - reduced, extents, room)


cdef link_input(Node node, value):
    if isinstance(value, Strided):
        link_array(node, value)
    elif isinstance(value, np.generic):
        link_scalar(node, scalar_node(node.engine, value, node.engine.code_of(value.dtype)))
    else:
        raise TypeError(f"an input is an Array or a NumPy scalar; got {type(value).__name__}")


cdef link_start(Node node, Node source, Strided array):
    """An input that is addressed by position, from an array's first element."""
    same_engine(node, source)
    cdef Link *link = node.link(source, array.code, array._offset)
    for axis in range(node.rank):
        link.strides[axis] = 0


cdef Node linked(Engine engine, str op, attribute, dtype, tuple domain, int reduced, inputs):
    row = OPS.get(op)
    if row is None:
        raise ValueError(f"the graph has no op {op!r}; its table is clcore/schedule/table.py")
    cdef tuple names = row.inputs
    if len(inputs) != len(names) and not (len(inputs) >= len(names) - 1 >= 0 and names[-1].startswith("*")):
        raise TypeError(f"{op} takes the inputs ({', '.join(names)}); got {len(inputs)}")
    direct = row.direct
    cdef Py_ssize_t index, first_direct = 0, end_direct = 0
    if direct:
        first_direct, end_direct = direct.start, direct.stop
    cdef Node node = start(engine, op, attribute, dtype, domain, reduced, len(inputs))
    for index, value in enumerate(inputs):
        if first_direct <= index < end_direct and isinstance(value, Strided):
            take_back_host_writes(value, False)
            evaluate_node(storage(value))
            link_start(node, storage(value), value)
        else:
            link_input(node, value)
    return node


def record(Engine engine not None, str op, dtype, tuple domain, inputs, int reduced=0, attribute=None):
    """A pending op of schedule/table.py, over arrays that broadcast to `domain`, and NumPy scalars.

    The result's shape is the domain less its last `reduced` axes, which must not be empty unless it is.
    An input that the op's row calls direct is not broadcast: positions count from its first element.
    """
    return publish(linked(engine, op, attribute, dtype, domain, reduced, inputs))


def run_results(Engine engine not None, str op, tuple domain, inputs, dict results):
    """Several results of one op over a domain that is not empty, from {number: (dtype, reduced axes)}.

    They are enqueued at once, since evaluating them apart would repeat the op's work. Does not wait.
    """
    cdef Node node
    cdef Strided array
    arrays = []
    for number, (dtype, reduced) in results.items():
        node = linked(engine, op, number, dtype, domain, reduced, inputs)
        array = dense_array(node, node.kept, node.domain)
        array._is_scalar = array.rank == 0
        place(node)
        arrays.append(array)
    evaluate(*arrays)
    return arrays


cdef Strided created(Node node):
    """The array for an op that reads no memory. Even a small one stays pending: a kernel gets it free."""
    if node.nbytes == 0:
        return publish(node)
    cdef Strided array = dense_array(node, node.kept, node.domain)
    node.is_small = small_size(node) >= 0
    node.debt = 0 if node.is_small else UNUSED
    keep_within_bounds(node)
    return array


def constant(Engine engine not None, tuple shape, value):
    """An array filled with a NumPy scalar. It takes no memory until it must."""
    cdef Node node = start(engine, "cast", None, value.dtype, shape, 0, 1)
    link_input(node, value)
    if node.nbytes > engine.max_bytes:
        raise OutOfMemoryError(
            f"cannot make an array of {node.nbytes} bytes: the device's limit is {engine.max_bytes}"
            f"{large_buffers.advice(engine.queue.context._quirks)}")
    return created(node)


def placeholder(Engine engine not None, dtype):
    """An array of one element, on which ops stay pending, so that formulas.pyx can read them back."""
    cdef Strided array = constant(engine, (1,), dtype.type(0))
    array.node.is_small, array.node.debt = False, -PY_SSIZE_T_MAX
    return array


def iota(Engine engine not None, tuple shape, strides, Py_ssize_t offset=0):
    """The int64 array whose element at c is offset + sum(strides * c). It takes no memory until it must."""
    cdef Node node = start(engine, "cast", None, "int64", shape, 0, 1)
    cdef Link *link = node.link(leaf_node(engine, INDEX_OP, INT64_CODE), INT64_CODE, offset)
    for axis in range(node.rank):
        link.strides[axis] = 0
    for axis in range(node.rank):
        link.strides[axis] = strides[axis] if node.domain[axis] != 1 else 0
    return created(node)


def allocate(Engine engine not None, tuple shape, dtype):
    """An array with undefined contents."""
    cdef Py_ssize_t[MAX_RANK] extents
    cdef int rank = parse_shape(shape, extents)
    return empty_array(engine, engine.code_of(dtype), rank, extents)


def cast(Strided array not None, dtype):
    """A copy in C order, converted as astype() does."""
    cdef Strided copy = copy_of(array, storage(array).engine.code_of(dtype))
    copy._is_scalar = array._is_scalar
    return copy


def assign(Strided target not None, Strided value not None):
    """target[...] = value, with broadcasting and any conversion."""
    assign_array(target, value)


def scatter(Strided target not None, tuple domain, position, value, mask=np.True_, combine=None):
    """Over a domain, where `mask` holds, put `value` at `position` elements after the target's first.

    Positions are int64 and already checked. `combine` is None, "add", "maximum" or "minimum".
    """
    check_writeable(target)
    if 0 in domain or size_of(target) == 0:
        return
    cdef Engine engine = storage(target).engine
    if value.dtype != target.dtype and (combine is None or isinstance(combine, str)):
        raise TypeError(f"cannot scatter {value.dtype} into {target.dtype}")
    extent = 1 + sum([max((size - 1) * stride, 0) for size, stride in zip(target.shape, target._strides)])
    # As pending copies, which cost nothing, views of the target count among its readers.
    given = (position, value, mask)
    inputs = [copy_of(each, (<Strided>each).code) if isinstance(each, Strided) else each for each in given]
    cdef Node memory, node = start(engine, "scatter", combine, target.dtype, domain, 0, 4)
    node.extent = extent
    engine.lock()
    try:
        memory = exclusive_storage(target)
        link_start(node, memory, target)
        for each in inputs:
            link_input(node, each)
        if place_write(node, memory) and compute_inputs(node) and compute_into(node, NULL, NULL):
            written_on_host(memory)
        else:
            run_node(node)
    finally:
        engine.unlock()


cdef dict pending_by_engine(arrays):
    cdef dict groups = {}
    cdef Node node
    for array in arrays:
        if not isinstance(array, Strided):
            raise TypeError(f"expected a clcore Array; got {type(array).__name__}")
        node = storage(array)
        if node.op != BUFFER_OP:
            groups.setdefault(node.engine, []).append(node)
    return groups


def evaluate(*arrays):
    """Enqueue the pending work of these arrays, together, so that they can share kernels. Does not wait."""
    cdef Engine engine
    if len(arrays) == 1 and isinstance(arrays[0], Strided):
        evaluate_node(storage(<Strided>arrays[0]))
    else:
        for engine, nodes in pending_by_engine(arrays).items():
            engine.lock()
            backlog.awaited += 1
            try:
                run_nodes(engine, nodes)
            finally:
                backlog.awaited -= 1
                engine.unlock()
    if held:
        held_launches.submit_all()


def graphs_of(*arrays):
    """An (engine, Graph) pair for each plan that evaluate() would run."""
    groups = pending_by_engine(arrays).items()
    return [(engine, graph) for engine, nodes in groups for graph in graph_of(engine, nodes)]
