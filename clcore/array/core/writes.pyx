"""Writes. They run at once, and no pending node ever sees one.

Where pending nodes read the target, either they are evaluated first or, if that would cost more, they keep
the old memory and the array moves to new. So overlapping operands behave as copies, as they do in NumPy.
"""

from cpython.object cimport PyObject

from clcore.array.core.engine cimport ITEMSIZES, MAX_RANK, Engine
from clcore.array.core.evaluation cimport LARGE_BYTES, run_node, run_nodes
from clcore.array.core.nodes cimport (
    ASSIGN_OP,
    BUFFER_OP,
    CAST_OP,
    Link,
    buffer_node,
    is_complete,
    pending_node,
    same_engine,
)
from clcore.array.core.strided cimport cast_node, holder, is_dense, storage


cdef int check_writeable(Strided target) except -1:
    if not target._writeable:
        raise ValueError("assignment destination is read-only")
    return 0


cdef bint is_same_view(const Link *link, Strided target) noexcept:
    """For a link of a node over the target's shape."""
    cdef int axis
    for axis in range(target.rank):
        if target.extents[axis] != 1 and link.strides[axis] != target.steps[axis]:
            return False
    return link.offset == target._offset and link.dtype == target.code


cdef list endangered(Strided target, Node value):
    """The pending nodes that a write would spoil. `value` may read each element just where it is written."""
    cdef const Link *link = storage(target).readers
    cdef list readers = []
    while link != NULL:
        # An op that another thread is still recording cannot run, and may as well come after this write.
        if is_complete(<Node>link.reader):
            if link.reader != <PyObject *>value or not is_same_view(link, target):
                readers.append(<Node>link.reader)
        link = link.next
    return readers


cdef void link_dense(Node node, Node source) noexcept:
    cdef Link *link = node.link(source, source.dtype, 0)
    cdef Py_ssize_t step = 1
    cdef int axis
    for axis in reversed(range(node.rank)):
        link.strides[axis] = step if node.domain[axis] != 1 else 0
        step *= node.domain[axis]


cdef Node dense_copy(Node source, int rank, const Py_ssize_t *shape):
    cdef Node node = pending_node(source.engine, CAST_OP, source.dtype, rank, rank, shape, 1)
    link_dense(node, source)
    return node


cdef int protect(Strided target, Node value) except -1:
    """Make the target's storage a buffer that is safe to write. That may evaluate `value`."""
    cdef Node old = storage(target)
    cdef Node fresh
    cdef Py_ssize_t size = old.nbytes // ITEMSIZES[old.dtype]
    cdef size_t cost = 0
    run_node(old)
    readers = endangered(target, value)
    for reader in readers:
        cost += min((<Node>reader).nbytes, old.nbytes)
    if cost < old.nbytes or old.exported or not readers:
        return run_nodes(old.engine, readers)
    fresh = dense_copy(old, 1, &size)
    run_node(fresh)
    holder(target).hold(fresh)
    return 0


cdef Node exclusive_storage(Strided array):
    """An array's storage, as a buffer that no pending node reads. The caller holds the engine's lock."""
    protect(array, None)
    return storage(array)


cdef Node assignment(Node memory, int dtype, Py_ssize_t offset, int rank, const Py_ssize_t *shape,
                     const Py_ssize_t *steps):
    """A write to a view of a buffer. The caller links the value."""
    cdef Node write = pending_node(memory.engine, ASSIGN_OP, dtype, rank, rank, shape, 2)
    link_view(write, memory, offset, steps)
    return write


cdef void link_view(Node node, Node source, Py_ssize_t offset, const Py_ssize_t *steps) noexcept:
    cdef Link *link = node.link(source, node.dtype, offset)
    cdef int axis
    for axis in range(node.rank):
        link.strides[axis] = steps[axis] if node.domain[axis] != 1 else 0


cdef int write_value(Node memory, Strided target, Node value) except -1:
    cdef Node write = assignment(
        memory, target.code, target._offset, target.rank, target.extents, target.steps)
    link_dense(write, value)
    return run_node(write)


cdef list margins(Strided target, Py_ssize_t size):
    """What lies around a box in C order: offsets, with each axis's extent and step. None for other views."""
    cdef Py_ssize_t span = 1, extent, step
    axes = [(target.extents[axis], target.steps[axis]) for axis in range(target.rank)]
    found = []
    while axes:
        extent, step = axes.pop()
        if extent == 1:
            continue
        if step < span or len(axes) + 2 > MAX_RANK:
            return None
        found.append((target._offset + span, [*axes, (extent - 1, step), (step - span, 1)]))
        span += (extent - 1) * step
    found += [(0, [(target._offset, 1)]), (target._offset + span, [(size - target._offset - span, 1)])]
    return [(offset, axes) for offset, axes in found if axes[-1][0]]


cdef bint write_beside(Strided target, Node value) except -1:
    """If the target is most of a large array, as a stencil's is, write to new memory and copy the rest."""
    cdef Node old = storage(target), fresh, copy, write
    cdef Py_ssize_t[<int>MAX_RANK] shape, steps
    cdef int axis
    if old.nbytes < LARGE_BYTES or value.nbytes < old.nbytes // 4 * 3 or old.dtype != target.code:
        return False
    run_node(old)
    regions = margins(target, old.nbytes // ITEMSIZES[old.dtype])
    if regions is None or old.exported or not endangered(target, value):
        return False
    fresh = buffer_node(old.engine, old.dtype, old.engine.pool.take(old.nbytes))
    for offset, axes in regions:
        for axis, (extent, step) in enumerate(axes):
            shape[axis], steps[axis] = extent, step
        copy = pending_node(old.engine, CAST_OP, old.dtype, len(axes), len(axes), shape, 1)
        link_view(copy, old, offset, steps)
        write = assignment(fresh, old.dtype, offset, len(axes), shape, steps)
        link_dense(write, copy)
        run_node(write)
    write_value(fresh, target, value)
    holder(target).hold(fresh)
    return True


cdef int store(Strided target, Node value) except -1:
    """Write a new pending node, of the target's shape and dtype, which nothing else refers to."""
    cdef Engine engine = value.engine
    cdef Node old
    same_engine(storage(target), value)
    if value.nbytes == 0:
        return 0
    engine.lock()
    try:
        old = storage(target)
        if old.op != BUFFER_OP or (old.readers != NULL and endangered(target, value)):
            is_whole = value.nbytes == old.nbytes and value.dtype == old.dtype and is_dense(target)
            if is_whole and not old.exported:
                run_node(value)
                holder(target).hold(value)
                return 0
            if write_beside(target, value):
                return 0
            protect(target, value)
            if value.op == BUFFER_OP:
                value = dense_copy(value, target.rank, target.extents)
        return write_value(storage(target), target, value)
    finally:
        engine.unlock()


cdef int assign_array(Strided target, Strided value) except -1:
    check_writeable(target)
    cdef Node node = cast_node(value, target.code, target.rank, target.extents)
    # `a[1:] += b` ends by assigning the view to itself.
    if <Node>node.links[0].source is storage(target) and is_same_view(&node.links[0], target):
        return 0
    return store(target, node)
