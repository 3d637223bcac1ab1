"""From pending nodes to launches: when a graph is evaluated, and in what pieces."""

from clcore.array.core cimport backlog, engine as settings
from clcore.array.core.growth cimport USUAL_NODES, is_too_large
from clcore.array.core.host_ops cimport compute, has_host_inputs
from clcore.array.core.nodes cimport ASSIGN_OP, BUFFER_OP, INDEX_OP, next_orphan_limit
from clcore.array.core.plan_cache cimport Binding, PlanCache
from clcore.array.core.residence cimport copy_to_device, unmap, written_on_device
from clcore.array.core.retention cimport (
    MOST_RETAINED,
    all_holders,
    earlier_results,
    forget_all_reuse,
    forget_reuse,
    holders_over_budget,
)
from clcore.array.core.walker cimport Walker, fresh_walker
from clcore.runtime.driver cimport check
from clcore.runtime.handle cimport counters
from clcore.runtime.sync.event_ref cimport EventRef

from clcore.runtime.errors import OutOfMemoryError

cdef enum:
    MOST_NODES = 128  # Of several graphs that are evaluated together.


cdef bint try_run(Engine engine, Walker walker) except -1:
    """Run a graph. Gives False if other work has run in its place, so that it must be walked again."""
    cdef Py_ssize_t number, ops = 0
    cdef Node node = None
    if walker.shared > MOST_RETAINED:
        if forget_reuse(walker) or run_each(earlier_results(walker)):
            return False
    for number in range(walker.count):
        node = <Node>walker.slots[number].node
        if node.op == BUFFER_OP and node.buffer is None:
            for node in [<Node>walker.slots[number].node for number in range(walker.count)]:
                if node.op == BUFFER_OP:
                    run_to_device(node)
            return False
        if node.queue_uses is not None:
            await_other_queues(node)
        ops += node.op > INDEX_OP
    # A write is the last node of its graph, and its target is its first input.
    cdef Node target = <Node>node.links[0].source if node.op == ASSIGN_OP or node.extent else None
    if engine.plans is None:
        engine.plans = PlanCache()
    cdef PlanCache plans = <PlanCache>engine.plans
    cdef Binding binding = plans.find(walker)
    if binding is None:
        family = plans.family(engine, walker)
        if family.cuts is not None and run_in_pieces(engine, walker, family.cuts):
            return False
        binding = plans.bind(engine, walker, family)
    try:
        binding.executable.run(engine, walker.slots, binding.values)
    except OutOfMemoryError:
        if binding.executable.has_written or not (forget_all_reuse(walker) or free_orphans(engine)):
            raise
        return False
    finally:
        if target is not None:
            written_on_device(target)
    counters.device_ops += ops
    return True


cdef int run_to_device(Node node) except -1:
    """Evaluate a node, and see that it has a buffer."""
    run_node(node)
    if node.buffer is None and not unmap(node):
        buffer = take_buffer(node.engine, node.nbytes)
        if node.buffer is None:  # Work that ran to free memory may have needed the node too.
            copy_to_device(node, buffer)
    return 0


cdef bint is_for_host(Node node) noexcept:
    """A small op may be pending on the host: a constant, or one whose inputs have moved there since."""
    return node.is_small and settings.host_limit >= 0 and has_host_inputs(node)


cdef inline bint run_on_host(Node node) except -1:
    return is_for_host(node) and compute(node)


cdef bint run_each(list nodes) except -1:
    """Evaluate nodes one at a time, letting go of each. Tells whether there were any."""
    cdef bint has_any = len(nodes) > 0
    nodes.reverse()
    while nodes:
        run_node(nodes.pop())
    return has_any


cdef bint run_in_pieces(Engine engine, Walker walker, cuts) except -1:
    """Evaluate a chain up to its last cut, unless it is better fused whole."""
    cdef list nodes = [<Node>walker.slots[<Py_ssize_t>number].node for number in cuts.numbers]
    sizes = [(<Node>node).nbytes for node in nodes]
    return max(sizes, default=0) <= engine.max_bytes // 4 and cuts.charge(sum(sizes)) and run_each(nodes)


cdef bint run_to_free(Engine engine, list nodes) except -1:
    """Evaluate nodes one at a time, to free what they read. Tells whether any was evaluated.

    Nobody has asked for these values, so one that finds no memory stays pending.
    """
    cdef bint has_run = False
    engine.is_freeing = True
    nodes.reverse()
    try:
        while nodes:
            try:
                run_node(nodes.pop())
                has_run = True
            except OutOfMemoryError:
                pass
    finally:
        engine.is_freeing = False
    return has_run


cdef bint free_orphans(Engine engine) except -1:
    """After an allocation has failed. Tells whether to try again."""
    return not engine.is_freeing and run_to_free(engine, all_holders(engine))


cdef Buffer take_buffer(Engine engine, size_t nbytes):
    """Memory from the engine's pool. Before this fails, it evaluates the work that holds dropped arrays."""
    cdef bint is_locked = holds_lock(engine)
    while True:
        try:
            return engine.pool.take(nbytes)
        except OutOfMemoryError:
            if not is_locked:
                engine.lock()
            try:
                if nbytes > engine.max_bytes or not free_orphans(engine):
                    raise
            finally:
                if not is_locked:
                    engine.unlock()


cdef int run_node(Node node) except -1:
    cdef Walker walker
    while node.op != BUFFER_OP and not run_on_host(node):
        walker = fresh_walker(node.engine)
        walker.walk(node)
        walker.add_output(node)
        if try_run(node.engine, walker):
            break
    return 0


cdef list walk_batch(Walker walker, list waiting):
    """Take as many nodes from the end of a list as fit in one graph. Gives those that were pending."""
    cdef Node node
    roots = []
    while waiting and walker.count < MOST_NODES:
        node = waiting.pop()
        if node.op != BUFFER_OP and node not in roots:
            walker.walk(node)
            roots.append(node)
    for node in roots:
        walker.add_output(node)
    return roots


cdef int run_nodes(Engine engine, list nodes) except -1:
    waiting = [node for node in nodes if (<Node>node).op != BUFFER_OP and not run_on_host(node)][::-1]
    while waiting:
        walker = fresh_walker(engine)
        roots = walk_batch(walker, waiting)
        if roots and not try_run(engine, walker):
            waiting += roots[::-1]
    return 0


cdef object graph_of(Engine engine, list nodes):
    """The graphs that run_nodes() would plan."""
    cdef Node node
    found = []
    engine.lock()
    try:
        waiting = [node for node in nodes[::-1] if not is_for_host(node)]
        while waiting:
            walker = fresh_walker(engine)
            if walk_batch(walker, waiting):
                found.append(walker.decode())
    finally:
        engine.unlock()
    return found


cdef int evaluate_node(Node node) except -1:
    if node.op == BUFFER_OP:
        return 0
    cdef Engine engine = node.engine
    engine.lock()
    backlog.awaited += 1
    try:
        return run_node(node)
    finally:
        backlog.awaited -= 1
        engine.unlock()


cdef int keep_within_bounds(Node node) except -1:
    """Evaluate a new node if it must not wait or its graph is large, and any work that holds much memory."""
    cdef int index
    cdef Engine engine = node.engine
    node.serial = engine.serial = engine.serial + 1
    if settings.eager:
        return evaluate_node(node)
    for index in range(node.count):
        if (<Node>node.links[index].source).exported:
            return evaluate_node(node)
    if (node.weight < USUAL_NODES and engine.orphan_bytes <= engine.orphan_limit) or holds_lock(engine):
        return 0
    engine.lock()
    try:
        if engine.orphan_bytes > engine.orphan_limit:
            run_to_free(engine, holders_over_budget(engine))
            engine.orphan_limit = next_orphan_limit(engine)
        if node.weight >= USUAL_NODES and is_too_large(node, LARGE_BYTES):
            run_node(node)
    finally:
        engine.unlock()
    return 0


cdef int await_other_queues(Node node) except -1:
    """Put the array's queue behind the other queues that have had this node's buffer."""
    if node.queue_uses is not None:
        queue = node.engine.queue
        for _, marker in node.queue_uses.markers():
            check(queue.api.clEnqueueBarrierWithWaitList(queue.ptr, 1, &(<EventRef>marker).event, NULL),
                  "clEnqueueBarrierWithWaitList")
    return 0
