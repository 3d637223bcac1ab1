"""Writes to arrays. A write runs at once, and no pending node ever sees its effect.

A pending node that reads the target is a write-after-read hazard. Such nodes are evaluated first or,
if that would cost more, they keep the old buffer and the array moves to a new one (copy-on-write). So
operands that overlap the target behave as copies, as they do in NumPy.

Whatever reads elements only to put them back, as a move or a masked write does, holds the engine's lock from
the read to the write. Otherwise it would undo another thread's write to those elements.
"""

from clcore.array.core.engine cimport DTYPES, ITEMSIZES, MAX_RANK, Engine
from clcore.array.core.evaluation cimport LARGE_BYTES, keep_within_bounds, run_node, run_nodes, take_buffer
from clcore.array.core.hazards cimport fusable_hazard, hazards, is_same_view
from clcore.array.core.host_ops cimport compute, compute_inputs, compute_into, has_host_inputs
from clcore.array.core.nodes cimport (
    ASSIGN_OP,
    BUFFER_OP,
    CAST_OP,
    COMPRESS_OP,
    INDEX_OP,
    Link,
    buffer_node,
    operation_id,
    pending_node,
    same_engine,
)
from clcore.array.core.placement cimport is_small_storage, place_write
from clcore.array.core.residence cimport host_node, is_private, written_on_host
from clcore.array.core.strided cimport cast_node, holder, is_dense, link_array, storage, take_back_host_writes

import numpy as np

# For each dtype, the one of the same size in which a copy keeps every bit. A copy made in bool or in a float
# type may normalise bytes that a view of another dtype can see. No integer is as wide as complex128.
cdef list BIT_PATTERNS = [
    DTYPES.index(np.dtype(f"u{dtype.itemsize}") if dtype.itemsize <= 8 else dtype) for dtype in DTYPES]
cdef size_t KEPT_BYTES = 256 << 10  # To store so much costs less than a launch.


cdef int check_writeable(Strided target) except -1:
    if not target._writeable:
        raise ValueError("assignment destination is read-only")
    take_back_host_writes(target, True)
    return 0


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


cdef Node bitwise_copy(Node memory, Py_ssize_t offset, int rank, const Py_ssize_t *shape,
                       const Py_ssize_t *steps):
    """A pending copy of a view of a buffer, in the dtype that keeps its bits."""
    cdef Node copy = pending_node(memory.engine, CAST_OP, BIT_PATTERNS[memory.dtype], rank, rank, shape, 1)
    link_view(copy, memory, offset, steps)
    return copy


cdef int resolve_hazards(Strided target, Node value) except -1:
    """Make the target's storage a buffer that is safe to write. That may evaluate `value`."""
    cdef Node old = storage(target)
    cdef Node moved
    cdef Py_ssize_t step = 1, size = old.nbytes // ITEMSIZES[old.dtype]
    cdef size_t cost = 0
    run_node(old)
    readers = hazards(target, value)
    if readers and old.data != NULL and is_small_storage(old) and is_private(old):
        holder(target).hold(host_node(old.engine, old.dtype, old.nbytes, old.data))
        return 0
    for reader in readers:
        cost += min((<Node>reader).nbytes, old.nbytes)
    if cost < old.nbytes or not readers or not is_private(old):
        return run_nodes(old.engine, readers)
    moved = bitwise_copy(old, 0, 1, &size, &step)
    run_node(moved)
    moved.dtype = old.dtype
    holder(target).hold(moved)
    return 0


cdef Node exclusive_storage(Strided array):
    """An array's storage, as a buffer that no pending node reads. The caller holds the engine's lock."""
    storage(array).facts = None  # They may hold readers.
    resolve_hazards(array, None)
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


cdef Node writing(Node memory, Strided target, Node value):
    """The write of a value to the elements of a buffer that the target has in its own."""
    cdef Node write = assignment(
        memory, target.code, target._offset, target.rank, target.extents, target.steps)
    link_dense(write, value)
    return write


cdef list margins(Strided target, Py_ssize_t size):
    """The regions of the storage that lie outside the target, or None unless that is a box in C order.

    Each region is an offset, and an (extent, step) pair for each axis.
    """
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


cdef bint write_to_new_buffer(Strided target, Node value) except -1:
    """Copy-on-write in one pass: write the value to a new buffer, and copy only the margins around it.

    This applies if the target is most of a large array, as a stencil's is. Returns whether it did.
    """
    cdef Node old = storage(target), fresh, copy, write
    cdef Py_ssize_t[<int>MAX_RANK] shape, steps
    cdef int axis
    if old.nbytes < LARGE_BYTES or value.nbytes < old.nbytes // 4 * 3 or old.dtype != target.code:
        return False
    run_node(old)
    regions = margins(target, old.nbytes // ITEMSIZES[old.dtype])
    if regions is None or not is_private(old) or not hazards(target, value):
        return False
    fresh = buffer_node(old.engine, old.dtype, take_buffer(old.engine, old.nbytes))
    writes = []
    for offset, axes in regions:
        for axis, (extent, step) in enumerate(axes):
            shape[axis], steps[axis] = extent, step
        copy = bitwise_copy(old, offset, len(axes), shape, steps)
        write = assignment(fresh, copy.dtype, offset, len(axes), shape, steps)
        link_dense(write, copy)
        writes.append(write)
    run_nodes(old.engine, writes)
    run_node(writing(fresh, target, value))
    holder(target).hold(fresh)
    return True


cdef bint reads_other_elements(Node value, Strided target) noexcept:
    """Whether a node reads the target's storage, other than each element just before it is replaced."""
    cdef int index
    cdef const Link *link
    for index in range(value.count):
        link = &value.links[index]
        if <Node>link.source is storage(target) and not is_same_view(link, target):
            return True
    return False


cdef bint store_on_host(Strided target, Node value) except -1:
    if storage(target).readers != NULL and hazards(target, value):
        resolve_hazards(target, value)
    cdef Node memory = storage(target)
    if memory.data == NULL or value.op == BUFFER_OP or not has_host_inputs(value):
        return False  # Evaluating the readers has taken them to the device.
    if not compute_into(value, memory.data + target._offset * ITEMSIZES[target.code], target.steps):
        return False
    written_on_host(memory)
    return True


cdef bint holds_long_sums(Node node, double terms, int depth) noexcept:
    """Whether a reduction of so many terms lies at most so many ops below a node."""
    cdef double size = 1
    cdef int at
    if node.op <= INDEX_OP or not depth:
        return False
    if node.rank > node.kept:
        for at in range(node.rank):
            size *= node.domain[at]
        return size >= terms
    for at in range(node.count):
        if holds_long_sums(<Node>node.links[at].source, terms, depth - 1):
            return True
    return False


cdef void keep_costly_operands(Node value) noexcept:
    """Have a write store those of its operands that are costly and small, as `a[i] = b[i] = m @ v` needs."""
    cdef Node source
    cdef int index
    for index in range(value.count):
        source = <Node>value.links[index].source
        if source.owned and source.nbytes <= KEPT_BYTES:
            # The planner stores a node that is marked as computed before.
            source.inlined |= holds_long_sums(source, max(16.0 * source.nbytes, 1 << 16), 4)


cdef int store_locked(Strided target, Node value) except -1:
    """store(), for a caller that holds the engine's lock."""
    storage(target).facts = None  # They may hold readers.
    if place_write(value, storage(target)) and compute_inputs(value):
        if reads_other_elements(value, target) and compute(value):
            value = dense_copy(value, target.rank, target.extents)
        if not reads_other_elements(value, target) and store_on_host(target, value):
            return 0
    cdef Node old = storage(target)
    cdef list readers = hazards(target, value) if old.op == BUFFER_OP and old.readers != NULL else None
    if old.op != BUFFER_OP or readers:
        if value.nbytes == old.nbytes and is_dense(target) and is_private(old):
            run_node(value)
            value.dtype = old.dtype  # The target may be a view of another dtype.
            holder(target).hold(value)
            return 0
        if write_to_new_buffer(target, value):
            return 0
        if readers and (operand := fusable_hazard(target, value, readers)) is not None:
            return run_nodes(old.engine, [operand, writing(old, target, value)])
        readers = None  # Evaluation must be able to free them.
        resolve_hazards(target, value)
        if value.op == BUFFER_OP:
            value = dense_copy(value, target.rank, target.extents)
    keep_costly_operands(value)
    return run_node(writing(storage(target), target, value))


cdef inline bint updates_selection(Strided target, Node value) noexcept:
    """Whether a write replaces all of a pending `a[mask]`, as the middle step of `a[mask] += 1` does.

    Such a write stays pending, so that the last step can do without the selection.
    """
    cdef Node old = storage(target)
    return (old.op == COMPRESS_OP and old.dtype == value.dtype and old.nbytes == value.nbytes
            and is_dense(target))


cdef int store(Strided target, Node value) except -1:
    """Write a new pending node, of the target's shape and dtype, which nothing else refers to."""
    cdef Engine engine = value.engine
    same_engine(storage(target), value)
    if value.nbytes == 0:
        return 0
    engine.lock()
    try:
        if not updates_selection(target, value):
            return store_locked(target, value)
        holder(target).hold(value)
    finally:
        engine.unlock()
    return keep_within_bounds(value)


cdef int assign_array(Strided target, Strided value) except -1:
    check_writeable(target)
    cdef Node node = cast_node(value, target.code, target.rank, target.extents)
    # `a[1:] += b` ends by assigning the view to itself.
    if <Node>node.links[0].source is storage(target) and is_same_view(&node.links[0], target):
        return 0
    return store(target, node)


def assign_together(list pairs):
    """Write each (target, value) pair, in one plan.

    The targets are views that lie apart in one new array, which nothing reads yet.
    """
    cdef Strided target, value
    cdef Node node, memory = storage(<Strided?>pairs[0][0])
    nodes = [(target, cast_node(value, target.code, target.rank, target.extents)) for target, value in pairs]
    for _, node in nodes:
        same_engine(memory, node)
    memory.engine.lock()
    try:
        left = [
            (target, node) for target, node in nodes
            if node.nbytes and not (
                place_write(node, memory) and compute_inputs(node) and store_on_host(target, node))]
        run_nodes(memory.engine, [writing(memory, target, node) for target, node in left])
    finally:
        memory.engine.unlock()


def blend(Strided target not None, Strided mask not None, Strided value not None):
    """target[...] = where(mask, value, target), as one step that no other thread's write can come between.

    The mask is boolean, the value has the target's dtype, and both broadcast to the target. Returns False and
    does nothing if another library shares the memory, since the engine's lock does not hold back its writes.
    """
    check_writeable(target)
    cdef Engine engine = storage(target).engine
    cdef Node node = pending_node(
        engine, operation_id("select", None), target.code, target.rank, target.rank, target.extents, 3)
    link_array(node, mask)
    link_array(node, value)
    if node.nbytes == 0:
        return True
    engine.lock()
    try:
        if storage(target).exported:
            return False
        if storage(target).dtype != target.code:  # Only memory can be read as another dtype.
            run_node(storage(target))
        link_view(node, storage(target), target._offset, target.steps)
        store_locked(target, node)
    finally:
        engine.unlock()
    return True
