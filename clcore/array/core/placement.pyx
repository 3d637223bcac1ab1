"""The rule for where array work runs. It looks only at sizes and counts, so a program always takes one route.

An op is small if its result and each of its inputs have at most `host_limit` elements. A small op whose
inputs are all on the host runs there at once. Any other is left to the device.

A small op that is left to the device adds its cost to the debt of the arrays that kept it there, and a large
op clears their debts. Once a debt would pay for moving an op's inputs to the host, they move. So a loop of
small ops costs at most about twice what the better of the two places would have.

An array of moderate size whose first use is a small op moves at once, which saves such a loop all its builds.
"""

from cpython.object cimport PyObject

from clcore.array.core.engine cimport Engine
from clcore.array.core.evaluation cimport await_other_queues, holds_lock, run_nodes
from clcore.array.core.host_ops cimport MOST_VISITS, compute, has_host_inputs, host_op
from clcore.array.core.nodes cimport BUFFER_OP, CAST_OP, INDEX_OP, Link, replace_by_scalar
from clcore.array.core.residence cimport can_map, copy_to_host, is_private, map_to_host
from clcore.runtime.driver cimport process

cdef enum:
    # Costs, in microseconds. benchmarks/placement.py measures them.
    FUSED_OP = 1
    LAUNCH = 8
    READ = 30
    ELEMENTS_PER_MICROSECOND = 1024  # On the host.
    BYTES_PER_MICROSECOND = 5000  # To the host and back.
    # A product does more work than it has elements, and so does a reduction of a broadcast.
    MOST_WORK_PER_ELEMENT = 128
    MODERATE_BYTES = 1 << 20

cdef Py_ssize_t wait_cost = 100  # It is more than a read's, since the device also runs out of work.

# The nodes that keep an op from the host: buffers on the device, and pending ops that are not small.
ctypedef struct Obstacles:
    int count, visits
    PyObject *nodes[<int>MOST_VISITS + 1]
    PyObject *payer  # Of these and the op's inputs on the host, the one with the greatest debt.


def set_wait_cost(Py_ssize_t cost):
    """For tests. Gives the previous cost."""
    global wait_cost
    previous, wait_cost = wait_cost, cost
    return previous


cdef Py_ssize_t small_size(Node node) except -2:
    """The elements of a small op's result or largest input. Gives -1 for any other op."""
    cdef double size = 1, largest = 1
    cdef int axis, index
    if node.op == BUFFER_OP:  # Another thread's write has evaluated it.
        return -1
    for axis in range(node.rank):
        size *= node.domain[axis]
        if axis < node.kept:
            largest = size
    if largest > settings.host_limit or size > settings.host_limit * <double>MOST_WORK_PER_ELEMENT:
        return -1
    for index in range(node.count if node.rank > node.kept else 0):
        size = 1
        for axis in range(node.rank):
            size *= node.domain[axis] if node.links[index].strides[axis] else 1
        largest = max(largest, size)
    return <Py_ssize_t>largest if largest <= settings.host_limit and host_op(node.op).is_possible else -1


cdef bint place(Node node) except -1:
    """Compute a new pending node on the host if it belongs there. Tells whether it did."""
    cdef Engine engine = node.engine
    cdef Py_ssize_t elements = small_size(node)
    node.is_small = elements >= 0
    if elements < 0 or holds_lock(engine):
        return leave_to_device(node, None, elements)
    engine.lock()
    try:
        if has_host_inputs(node) or charge(
                node, None, FUSED_OP if host_op(node.op).is_elementwise else LAUNCH, elements, wait_cost):
            if compute(node):
                return True
    finally:
        engine.unlock()
    return leave_to_device(node, None, elements)


cdef bint place_write(Node node, Node target) except -1:
    """Whether a node that writes to a storage belongs on the host. If so, all that it needs is there.

    The caller holds the engine's lock.
    """
    cdef Py_ssize_t elements = small_size(node)
    if elements >= 0 and is_private(target):
        if target.data != NULL and has_host_inputs(node):
            return True
        if charge(node, target, LAUNCH, elements, wait_cost):
            return True
    if target.data != NULL:
        target.debt = 0
    return leave_to_device(node, target, elements)


cdef int place_read(Node node, Py_ssize_t elements, Py_ssize_t times) except -1:
    """Before some elements of a storage are read, once or in each turn of a loop, move it if that pays."""
    cdef Engine engine = node.engine
    if elements > settings.host_limit or holds_lock(engine):
        return 0
    engine.lock()
    try:
        if node.data == NULL:
            charge(None, node, READ if times == 1 else FUSED_OP * times, elements * times, wait_cost)
    finally:
        engine.unlock()
    return 0


cdef bint leave_to_device(Node node, Node target, Py_ssize_t elements) except -1:
    """A single number that the host has enters the kernel as an argument. Gives False."""
    cdef Link *link
    cdef Node source
    cdef int index, axis
    # Another thread's evaluation may be using the node's links.
    cdef bint may_change = node.engine.holder == 0 or holds_lock(node.engine)
    if target is not None and elements < 0:
        target.debt = 0
    for index in range(node.count):
        link = &node.links[index]
        source = <Node>link.source
        if elements < 0:
            source.debt = 0
        if source.data != NULL and may_change and source is not target and host_op(node.op).is_elementwise:
            for axis in range(node.rank):
                if link.strides[axis] != 0:
                    break
            else:
                replace_by_scalar(node, link)
    return False


cdef void visit(Obstacles *found, Node node) noexcept:
    cdef int index
    if 0 < node.op <= INDEX_OP:
        return
    found.visits -= 1
    if found.payer == NULL or node.debt > (<Node>found.payer).debt:
        found.payer = <PyObject *>node
    if node.data != NULL:
        return
    if node.op != BUFFER_OP and node.is_small and found.visits > 0:
        for index in range(node.count):
            visit(found, <Node>node.links[index].source)
        return
    for index in range(found.count):
        if found.nodes[index] == <PyObject *>node:
            return
    if found.count <= MOST_VISITS:
        found.nodes[found.count] = <PyObject *>node
        found.count += 1


cdef bint charge(Node node, Node storage, Py_ssize_t cost, Py_ssize_t elements, Py_ssize_t price) except -1:
    """Add a small op's cost to the debts of its obstacles, and move them to the host if that pays for it.

    The op needs the inputs of `node`, and `storage`. Either may be None. Tells whether they moved.
    """
    cdef Obstacles found
    cdef Node each
    cdef int index
    cdef bint is_movable = not process.pending_user_events  # A wait behind one of those might never end.
    cdef bint are_small = True, are_unused = True
    found.count, found.visits, found.payer = 0, MOST_VISITS, NULL
    if storage is not None:
        visit(&found, storage)
    for index in range(0 if node is None else node.count):
        visit(&found, <Node>node.links[index].source)
    cdef Node payer = <Node>found.payer
    for index in range(found.count):
        each = <Node>found.nodes[index]
        are_unused &= each.debt == UNUSED and each.nbytes <= MODERATE_BYTES
        each.debt += (each.debt == UNUSED) + max(cost - elements // ELEMENTS_PER_MICROSECOND, 0)
        payer = each if each.debt > payer.debt else payer
        price += LAUNCH
        if each.op != BUFFER_OP or not can_map(each):
            price += each.nbytes // BYTES_PER_MICROSECOND
        is_movable &= is_private(each)
        are_small &= is_small_storage(each)
    if cost == READ and node is None and found.count == 1 and are_small and each.op == BUFFER_OP:
        price = 0  # A read waits in any case.
    if are_unused:
        price = 0
    if found.count and (payer.debt < price or not is_movable):
        if node is not None and are_small and payer.data == NULL:
            node.debt = payer.debt  # In a loop over small arrays, each result takes the place of its inputs.
        return False
    if payer.data != NULL and found.count:
        payer.debt -= price  # An array on the host draws others there only while it can pay for them.
    if not move_to_host([<Node>found.nodes[index] for index in range(found.count)]):
        return False
    return (node is None or has_host_inputs(node)) and (
        storage is None or storage.data != NULL or (has_host_inputs(storage) and compute(storage)))


cdef bint move_to_host(list nodes) except -1:
    cdef Node node
    try:
        for node in nodes:
            if node.op == CAST_OP and node.nbytes <= MODERATE_BYTES and has_host_inputs(node):
                compute(node)  # Such as a constant, which would need a kernel.
        if nodes:
            run_nodes((<Node>nodes[0]).engine, nodes)
        for node in nodes:
            if node.data == NULL:
                await_other_queues(node)
                map_to_host(node) if can_map(node) else copy_to_host(node)
    except MemoryError:  # Nobody has asked for this move.
        for node in nodes:
            node.debt = 0
        return False
    return True
