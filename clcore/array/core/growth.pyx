"""Decides when the graph under a new node has grown enough. The caller holds the engine's lock.

Most graphs are cut early, since a loop then builds small kernels and uses them again. A formula, which is
elementwise throughout, may grow much longer: each of its pieces would cost a build and a pass of its own.
"""

from libc.stdlib cimport qsort

from clcore.array.core.links cimport cost_of, is_dense_link, kind_of
from clcore.array.core.nodes cimport INDEX_OP, Link
from clcore.array.core.walker cimport Walker, fresh_walker

cdef enum:
    LONGEST_FORMULA = 1280  # In ops. This also bounds the recursion that measures or frees a graph.
    COSTLY = 2048  # In additions. Beside so much work for each element, a pass over memory costs little.

ctypedef struct Step:
    unsigned long long serial
    size_t pattern  # A hash of an op and of those that it reads.


cdef bint is_too_large(Node node, size_t large_bytes) except -1:
    if was_measured_lately(node):
        return False
    cdef Walker walker = fresh_walker(node.engine)
    cdef size_t largest = walker.measure(node)
    node.weight = walker.count
    cdef Py_ssize_t limit = USUAL_NODES * (1 + (largest >= large_bytes))
    if node.nbytes > max(largest, <size_t>1 << 20):
        limit = limit + USUAL_NODES if node.nbytes <= node.engine.max_bytes else 4 * USUAL_NODES
    if node.weight < limit:
        return False
    return not may_grow_as_formula(walker, node, min(largest, node.nbytes) >= large_bytes)


cdef bint was_measured_lately(Node node) except -1:
    """Whether a node only continues a formula. To measure at every op would take quadratic time."""
    cdef unsigned long long until = 0
    cdef Node source
    cdef int index
    for index in range(node.count):
        source = <Node>node.links[index].source
        if source.weight >= USUAL_NODES:
            if source.unmeasured_until <= node.serial:
                return False
            until = min(until, source.unmeasured_until) if until else source.unmeasured_until
    if not until or not is_plain(node):
        return False
    node.unmeasured_until, node.weight = until, USUAL_NODES
    return True


cdef bint is_plain(Node node) except -1:
    """Whether an op is elementwise, and reads pending values in place or broadcast, unlike a stencil."""
    cdef const Link *link
    cdef int index
    for index in range(node.count):
        link = &node.links[index]
        if (<Node>link.source).op > INDEX_OP and not is_dense_link(link):
            if (<Node>link.source).rank and not is_broadcast(link):
                return False
    return kind_of(node) == "elementwise"


cdef bint is_broadcast(const Link *link) noexcept:
    cdef int axis
    for axis in range((<Node>link.reader).rank):
        if link.strides[axis] == 0 and (<Node>link.reader).domain[axis] > 1:
            return True
    return False


cdef bint may_grow_as_formula(Walker walker, Node root, bint is_large) except -1:
    """A formula that repeats itself is a loop. That may grow only while a cut would slow it down."""
    cdef Step[<int>LONGEST_FORMULA] steps
    cdef Py_ssize_t number, count = 0, cost = 0
    cdef Node node
    cdef int index
    for number in range(walker.count):
        node = <Node>walker.slots[number].node
        if node.op > INDEX_OP:
            if count == LONGEST_FORMULA or not is_plain(node):
                return False
            steps[count] = Step(node.serial, node.op)
            for index in range(node.count):
                steps[count].pattern = steps[count].pattern * 1021 + (<Node>node.links[index].source).op
            count += 1
            cost += cost_of(node)
    if (cost >= COSTLY or not is_large) and repeats(steps, count):
        return False
    # The last measurement falls exactly on the limit, so that a loop is cut into equal pieces.
    root.unmeasured_until = root.serial + min(count // 8, LONGEST_FORMULA - count) + 1
    return True


cdef int by_serial(const void *first, const void *second) noexcept nogil:
    cdef unsigned long long a = (<const Step *>first).serial, b = (<const Step *>second).serial
    return (a > b) - (a < b)


cdef bint repeats(Step *steps, Py_ssize_t count) noexcept:
    """Whether the later half of the ops was recorded before, but for the end, where a turn is unfinished."""
    cdef Py_ssize_t middle = count // 2, end = count - count // 8, period, at
    qsort(steps, count, sizeof(Step), by_serial)
    for period in range(1, middle + 1):
        at = middle
        while at < end and steps[at].pattern == steps[at - period].pattern:
            at += 1
        if at == end:
            return True
    return False
