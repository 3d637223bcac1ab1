"""Finds the pending nodes that a write would spoil. The caller of each function holds the engine's lock."""

from cpython.object cimport PyObject

from clcore.array.core.links cimport is_dense_link, kind_of
from clcore.array.core.nodes cimport is_complete
from clcore.array.core.strided cimport storage

cdef enum:
    MOST_SPARED = 64  # Every write visits the readers that earlier ones spared, so they must stay few.

ctypedef struct Elements:
    Py_ssize_t offset
    int rank
    const Py_ssize_t *extents
    const Py_ssize_t *steps


cdef inline (Py_ssize_t, Py_ssize_t) reach(const Elements *view, Py_ssize_t period) noexcept:
    """The least and greatest position, without the axes that move by whole periods. 0 is no period."""
    cdef Py_ssize_t low = view.offset, high = view.offset, distance
    cdef int axis
    for axis in range(view.rank):
        if not period or view.steps[axis] % period:
            distance = (view.extents[axis] - 1) * view.steps[axis]
            low, high = low + min(distance, 0), high + max(distance, 0)
    return low, high


cdef bint may_overlap(const Elements *first, const Elements *second) noexcept:
    """False if two views lie apart, outright or modulo one of their strides, as two columns do."""
    cdef Py_ssize_t low, high, other_low, other_high, period, gap
    cdef int axis
    low, high = reach(first, 0)
    other_low, other_high = reach(second, 0)
    if high < other_low or other_high < low:
        return False
    for axis in range(first.rank + second.rank):
        period = abs(first.steps[axis] if axis < first.rank else second.steps[axis - first.rank])
        if period > 1:
            low, high = reach(first, period)
            other_low, other_high = reach(second, period)
            gap = (other_low - low) % period
            gap += period * (gap < 0)
            if high - low < gap and gap + other_high - other_low < period:
                return False
    return True


cdef bint may_read(const Link *link, Strided target) except -1:
    """Whether a link to the target's storage may read one of the target's elements."""
    cdef Node reader = <Node>link.reader
    cdef Elements written = Elements(target._offset, target.rank, target.extents, target.steps)
    cdef Elements read = Elements(link.offset, reader.rank, reader.domain, link.strides)
    if link.dtype != target.code or may_overlap(&written, &read):
        return True
    # Other kinds of op may compute positions of their own.
    return kind_of(reader) not in ("elementwise", "reduction")


cdef bint is_same_view(const Link *link, Strided target) noexcept:
    """Whether a link, of a node with the target's shape, reads each element just where the target has it."""
    cdef int axis
    for axis in range(target.rank):
        if target.extents[axis] != 1 and link.strides[axis] != target.steps[axis]:
            return False
    return link.offset == target._offset and link.dtype == target.code


cdef list hazards(Strided target, Node value):
    """The pending nodes that may read the target's elements, except `value` if it reads what it replaces.

    With no value, they are all the readers of the target's storage.
    """
    cdef const Link *link = storage(target).readers
    cdef list readers = []
    cdef int spared = 0
    while link != NULL:
        # An op that another thread is still recording cannot run, and may as well come after this write.
        if is_complete(<Node>link.reader):
            if link.reader != <PyObject *>value or not is_same_view(link, target):
                if value is None or spared == MOST_SPARED or may_read(link, target):
                    readers.append(<Node>link.reader)
                else:
                    spared += 1
        link = link.next
    return readers


cdef bint is_map_over(Node node, Strided target) except -1:
    cdef int axis
    if not is_complete(node) or node.rank != target.rank:
        return False
    for axis in range(node.rank):
        if node.domain[axis] != target.extents[axis]:
            return False
    return kind_of(node) == "elementwise"


cdef Node fusable_hazard(Strided target, Node value, list readers):
    """The one array through which the hazards reach `value`, if the write's own kernel can store it too.

    In `a[1:] += a[1:] * b` that is the product, which Python holds until the write is over. Each of its
    elements must depend on no element of the target but the one in the same place.
    """
    cdef Node node, found = None, memory = storage(target)
    cdef const Link *link
    cdef list waiting = readers[:]
    cdef set seen = set()
    cdef int index
    while waiting:
        node = waiting.pop()
        if node in seen:
            continue
        seen.add(node)
        if not is_map_over(node, target):
            return None
        for index in range(node.count):
            link = &node.links[index]
            if link.source == <PyObject *>memory and not is_same_view(link, target):
                if may_read(link, target):
                    return None
        if node.owned:
            if found is not None:
                return None
            found = node
        elif node is not value:
            link = node.readers
            if link == NULL:
                return None
            while link != NULL:
                if not is_complete(<Node>link.reader) or not is_dense_link(link):
                    return None
                waiting.append(<Node>link.reader)
                link = link.next
    for index in range(value.count):
        if value.links[index].source == <PyObject *>found and is_dense_link(&value.links[index]):
            return found
    return None
