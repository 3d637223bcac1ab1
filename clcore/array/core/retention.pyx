"""Chooses the pending nodes to evaluate so that laziness keeps few arrays alive that NumPy would have freed.

An orphan is a buffer that no array has as its storage any more, but that pending nodes still read. Its
holders are the nearest pending nodes above it that arrays do own. Evaluating all of them frees it.
The caller of each function holds the engine's lock.
"""

from cpython.object cimport PyObject

from clcore.array.core.nodes cimport BUFFER_OP, SMALL_ORPHANS, Link, Node, is_shared_temporary, orphan_size


cdef extern from "clcore_python.h":
    int clcore_bit_length(size_t)


def _serial(Node node):
    return node.serial


def _nbytes(Node node):
    return node.nbytes


cdef list holders(list sources, size_t gain, unsigned long long skipped_mark=0):
    """The holders of some nodes, oldest first, which is the order in which NumPy would have computed them.

    The largest are left out if the results would take more than `gain` bytes.
    """
    cdef set seen = set()
    cdef list found = [], chosen = []
    cdef const Link *link
    cdef Node node, reader
    while sources:
        node = sources.pop()
        link = node.readers
        while link != NULL:  # Nothing in this loop can start the garbage collector, which might unlink.
            reader = <Node>link.reader
            if reader not in seen and not (skipped_mark and reader.mark == skipped_mark):
                seen.add(reader)
                (found if reader.owned else sources).append(reader)
            link = link.next
    for node in sorted(found, key=_nbytes):
        if node.nbytes <= gain:
            gain -= node.nbytes
            chosen.append(node)
    return sorted(chosen, key=_serial)


cdef list orphans(Engine engine, bint with_newest):
    cdef list found = []
    cdef PyObject *orphan = engine.orphans
    while orphan != NULL:
        if with_newest or (<Node>orphan).serial != engine.serial - 1:
            found.append(<Node>orphan)
        orphan = (<Node>orphan).next_orphan
    return found


cdef inline size_t memory_size(Engine engine) noexcept:
    return engine.pool.ceiling or engine.pool.capacity


cdef bint is_over_budget(Engine engine) noexcept:
    """Sizes are judged from the smallest up, so that one large orphan does not excuse many small ones."""
    cdef size_t[65] totals = [0] * 65, largest = [0] * 65
    cdef size_t size, total = 0, most = 0
    cdef int bits
    cdef PyObject *orphan = engine.orphans
    while orphan != NULL:
        size = orphan_size(<Node>orphan)
        bits = clcore_bit_length(size)
        totals[bits] += size
        largest[bits] = max(largest[bits], size)
        orphan = (<Node>orphan).next_orphan
    for bits in range(65):
        total += totals[bits]
        most = max(most, largest[bits])
        if total > max(MOST_RETAINED * most, <size_t>SMALL_ORPHANS):
            return True
    # An evaluation frees the orphans at the price of one more array.
    return total - most > memory_size(engine) // 16


cdef list holders_over_budget(Engine engine):
    """What to evaluate now that an op has been recorded.

    Arrays that were dropped since the previous op are spared. They are likely to be the inputs of an
    expression that is still being written, which should keep its fusion.
    """
    if engine.pool.used_bytes + 2 * engine.orphan_bytes > memory_size(engine):
        # A full pool would have no room even for the small results that must be stored to free an array.
        if found := holders(orphans(engine, True), engine.orphan_bytes // 4):
            return found
    return holders(orphans(engine, False), engine.orphan_bytes) if is_over_budget(engine) else []


cdef list all_holders(Engine engine):
    return holders(orphans(engine, True), engine.orphan_bytes)


cdef bint is_read_outside(Node node) noexcept:
    """Whether a node of the latest walk has a reader that the walk did not reach."""
    cdef const Link *link = node.readers
    while link != NULL and (<Node>link.reader).mark == node.mark:
        link = link.next
    return link != NULL


cdef list earlier_results(Walker walker):
    """The small results that a loop took from the steps of this graph, if there are many, oldest first.

    They go before the graph. Otherwise every step would have to be kept for them, or computed again.
    """
    cdef list steps = []
    cdef size_t nbytes = 0
    cdef unsigned long long newest = 0
    cdef Node node
    for number in range(walker.count):
        node = <Node>walker.slots[number].node
        newest = max(newest, node.serial)
        if is_shared_temporary(node) and is_read_outside(node):
            steps.append(node)
            nbytes += node.nbytes
    if len(steps) <= MOST_RETAINED:
        return []
    found = [node for node in holders(steps, nbytes // 4, walker.mark) if node.serial < newest]
    return found if len(found) > MOST_RETAINED else []


cdef bint forget_reuse(Walker walker) noexcept:
    """Keep a plan from storing many temporaries that nothing will read after it. Tells whether it did."""
    cdef Py_ssize_t count = 0, number
    cdef Node node
    for number in range(walker.count):
        node = <Node>walker.slots[number].node
        count += node.inlined and is_shared_temporary(node) and not is_read_outside(node)
    if count <= MOST_RETAINED:
        return False
    for number in range(walker.count):
        node = <Node>walker.slots[number].node
        if not node.owned and not is_read_outside(node):
            node.inlined = False
    return True


cdef bint forget_all_reuse(Walker walker) noexcept:
    """When memory has run out, have a plan store nothing for later use. Tells whether that changes it."""
    cdef bint has_changed = False
    cdef Py_ssize_t number
    cdef Node node
    for number in range(walker.count):
        node = <Node>walker.slots[number].node
        has_changed |= node.inlined and node.op != BUFFER_OP
        node.inlined = False
    return has_changed
