"""How a pending node reads its inputs, and what the planner's table says of its op."""

from clcore.array.core.engine cimport ITEMSIZES
from clcore.array.core.nodes cimport operation

from clcore.schedule import graph

cdef dict rows = {}  # The kind and the cost, by the number of the operation.


cdef bint is_dense_link(const Link *link) noexcept:
    """Whether an input has as many elements as its reader's domain, and is read in C order."""
    cdef Py_ssize_t step = 1
    cdef int axis
    for axis in reversed(range((<Node>link.reader).rank)):
        if (<Node>link.reader).domain[axis] != 1 and link.strides[axis] != step:
            return False
        step *= (<Node>link.reader).domain[axis]
    return link.offset == 0 and <size_t>step * ITEMSIZES[link.dtype] == (<Node>link.source).nbytes


cdef tuple row_of(int op):
    found = rows.get(op)
    if found is None:
        name, attribute = operation(op)
        row = graph.OPS[name]
        found = rows[op] = row.kind, row.measure(attribute)[0] if row.measure else row.cost
    return found


cdef str kind_of(Node node):
    """Such as "elementwise" or "reduction"."""
    return row_of(node.op)[0]


cdef int cost_of(Node node) except -1:
    """In additions, for one element."""
    return row_of(node.op)[1]
