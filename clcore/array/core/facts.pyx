"""What the graph tells about an array's elements, with no wait for the device.

A node has a dict of facts, such as the range of its values. It survives evaluation, and every write drops it.
Take the dict before the work that finds a fact, so that a write in between discards the fact too. Nodes are
not garbage collected, so only the fact "while owned", which goes with the node's array, may hold its readers.
"""

from clcore.array.core.engine cimport DTYPES, ITEMSIZES, Engine
from clcore.array.core.links cimport cost_of, is_dense_link, kind_of
from clcore.array.core.nodes cimport (
    CAST_OP,
    COMPRESS_OP,
    INDEX_OP,
    SCALAR_OP,
    Link,
    Node,
    operation,
    pending_node,
)
from clcore.array.core.strided cimport Strided, as_tuple, publish, storage, take_back_host_writes

from collections import namedtuple

cdef enum:
    MOST_NODES = 64  # That a function here looks at, which also bounds its recursion.
    CHEAP = 128  # In additions. Work that costs no more for each element is not worth a compaction to avoid.
    MOST_BYPASSES = 4  # A selection that is used more often is worth compacting.

# A view of a value. Its shape is the domain of the op that reads it.
Input = namedtuple("Input", "source offset shape strides dtype")
# A node. A scalar's attribute is its bytes. A selection, or a node that lies too deep, passes for a buffer.
Value = namedtuple("Value", "op attribute dtype size facts is_owned inputs")


cdef dict facts(Node node):
    if node.exported:  # Another library may write at any time.
        return {}
    if node.facts is None:
        node.facts = {}
    return node.facts


def facts_of(Strided array not None):
    """The facts about the whole of an array's storage."""
    take_back_host_writes(array, False)
    return facts(storage(array))


cdef object value_of(Node node, dict seen):
    cdef const Link *link
    cdef int index
    if node in seen:
        return seen[node]
    op, attribute = operation(node.op)
    inputs = []
    if node.op == SCALAR_OP:
        attribute = (<char *>node.value)[:ITEMSIZES[node.dtype]]
    elif node.op == COMPRESS_OP or (node.op > INDEX_OP and len(seen) >= MOST_NODES):
        op, attribute = "buffer", None
    elif node.op > INDEX_OP:
        seen[node], domain = None, as_tuple(node.rank, node.domain)
        for index in range(node.count):
            link = &node.links[index]
            source, strides = value_of(<Node>link.source, seen), as_tuple(node.rank, link.strides)
            inputs.append(Input(source, link.offset, domain, strides, DTYPES[link.dtype]))
    size = node.nbytes // ITEMSIZES[node.dtype]
    seen[node] = Value(op, attribute, DTYPES[node.dtype], size, facts(node), node.owned, tuple(inputs))
    return seen[node]


def describe(Strided array not None):
    """An array as a view of a Value, under which lies the nearest part of its graph."""
    take_back_host_writes(array, False)
    cdef Engine engine = storage(array).engine
    engine.lock()
    try:
        source = value_of(storage(array), {})
    finally:
        engine.unlock()
    return Input(source, array._offset, array.shape, array._strides, array.dtype)


cdef bint collect(Node node, list maps, list selections) except -1:
    """List the ops between a vector and the selections that it is made of. False if it has other parts."""
    cdef const Link *link
    cdef int index
    if node in maps or node in selections:
        return True
    if node.op == COMPRESS_OP:
        selections.append(node)
        return True
    if node.rank != 1 or node.op <= INDEX_OP or len(maps) == MOST_NODES or kind_of(node) != "elementwise":
        return False
    if operation(node.op)[0] == "call":  # A user's loop might never end for an element that is not selected.
        return False
    maps.append(node)
    for index in range(node.count):
        link = &node.links[index]
        if link.strides[0] and not (is_dense_link(link) and collect(<Node>link.source, maps, selections)):
            return False
    return True


cdef bint is_selection(Strided array) except -1:
    """Whether an array is a pending `a[mask]`, or is made of such, so that unselected() may apply."""
    cdef Node root = storage(array)
    cdef list selections = []
    if root.op <= INDEX_OP or array.rank != 1:
        return False
    root.engine.lock()
    try:
        return collect(root, [], selections) and len(selections) > 0
    finally:
        root.engine.unlock()


cdef object mask_identity(Node selection):
    cdef const Link *link = &selection.links[1]
    origin = facts(<Node>link.source).setdefault("origin", object())
    shape = as_tuple(selection.rank - 1, selection.domain + 1)
    strides = as_tuple(selection.rank - 1, link.strides + 1)
    return origin, link.offset, shape, strides, DTYPES[link.dtype]


cdef Node before_selection(Node selection, int index):
    """A pending copy of the source or of the mask."""
    cdef const Link *old = &selection.links[index]
    cdef int axis, rank = selection.rank - 1
    cdef Node node = pending_node(selection.engine, CAST_OP, old.dtype, rank, rank, selection.domain + 1, 1)
    cdef Link *link = node.link(<Node>old.source, old.dtype, old.offset)
    for axis in range(rank):
        link.strides[axis] = old.strides[axis + 1]
    return node


cdef Node everywhere(Node old, Node mask, dict made):
    """The same op, over all the mask's elements."""
    cdef Node node, source
    cdef Link *link
    cdef Py_ssize_t step
    cdef int index, axis
    if old in made:
        return made[old]
    if old.op == COMPRESS_OP:
        node = before_selection(old, 0)
    else:
        node = pending_node(old.engine, old.op, old.dtype, mask.rank, mask.rank, mask.domain, old.count)
        for index in range(old.count):
            step, source = old.links[index].strides[0], <Node>old.links[index].source
            source = everywhere(source, mask, made) if step else source
            link = node.link(source, old.links[index].dtype, old.links[index].offset)
            for axis in reversed(range(node.rank)):
                link.strides[axis] = step if node.domain[axis] != 1 else 0
                step *= node.domain[axis]
    node.serial, made[old] = old.serial, node
    return node


def unselected(Strided array not None):
    """If a pending vector is f(a[mask], b[mask], ...), for an elementwise f: f(a, b, ...), the mask and its
    identity. None for any other array, and if f is too costly to apply where the mask is mostly false.
    """
    cdef Node root = storage(array), whole, mask
    cdef list maps = [], selections = []
    if root.op <= INDEX_OP or array.rank != 1 or array.extents[0] < 2 or array.steps[0] != 1:
        return None
    take_back_host_writes(array, False)
    root.engine.lock()
    try:
        root = storage(array)
        if root.op <= INDEX_OP or array.code != root.dtype or root.domain[0] != array.extents[0]:
            return None
        if root.kept != 1 or not collect(root, maps, selections) or not selections:
            return None
        identity, mask = mask_identity(selections[0]), before_selection(selections[0], 1)
        for selection in selections:
            known = facts(selection)
            known["bypasses"] = known.get("bypasses", 0) + 1
            if mask_identity(selection) != identity or known["bypasses"] > MOST_BYPASSES:
                return None
        if <size_t>array.extents[0] * 4 < mask.nbytes:
            if sum([cost_of(each) for each in maps]) > CHEAP:
                return None
        whole = everywhere(root, mask, {})
    finally:
        root.engine.unlock()
    return publish(whole), publish(mask), identity
