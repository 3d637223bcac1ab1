"""Decides which nodes of a graph are stored and which share a kernel, and hands each to its schedule."""

from __future__ import annotations

import math
from typing import NamedTuple, TypeGuard

from clcore.schedule import costs
from clcore.schedule.expression import Epilogue, FusedLoop, Term
from clcore.schedule.fusion import (
    MOST_TEMPORARIES,
    FusionGroup,
    attempt,
    embed,
    excess_temporaries,
    fuse,
    view_of,
    writes_by_schedule,
)
from clcore.schedule.graph import Edge, Graph, Node
from clcore.schedule.indexing import AffineIndex, Loop, covers_once
from clcore.schedule.kernels.maps import schedule_map, schedule_maps
from clcore.schedule.kernels.reduce import schedule_reduction
from clcore.schedule.narrowing import narrowed_sorts
from clcore.schedule.plans import Plan, View
from clcore.schedule.sizes import dense_strides

_MERGES_TRIED = 3  # For each kernel, which keeps planning linear.


class _Call(NamedTuple):
    """A call of an op's own schedule, with the elementwise work that has been moved into it."""

    roots: list[int]  # The results that it stores.
    operands: dict[int, FusedLoop]  # By the input's position.
    epilogue: Epilogue | None = None


_Step = FusionGroup | _Call


def schedule(plan: Plan) -> None:
    """Append the launches that compute the graph's outputs."""
    with narrowed_sorts(plan):
        _schedule(plan)


def _schedule(plan: Plan) -> None:
    graph, nodes = plan.graph, plan.graph.nodes
    unfused = {number for number, node in enumerate(nodes) if _has_own_kernel(node)}
    kept = set(graph.outputs)
    stored = kept | unfused
    for number, node in enumerate(nodes):
        edges = node.inputs if number in unfused else node.inputs[: node.kind == "lookup"]
        stored.update([edge.source for edge in edges if nodes[edge.source].kind != "leaf"])
    kept |= _worth_keeping(graph, stored)
    stored |= kept
    calls, waiting = {}, sorted(unfused)
    while waiting:
        calls[waiting[0]] = call = _Call(list(graph.results(waiting[0]).values()), {})
        del waiting[: len(call.roots)]
    # An op that copies its operands anyway computes them in that copy, so they must join no other kernel.
    copiers = [nodes[number] for number in calls if nodes[number].row.operand_cost == math.inf]
    apart = {edge.source for node in copiers for edge in node.inputs} - kept
    # Writes of several shapes share a launch but no loop, or each chance pair of equals would take a build.
    writes = [number for number in graph.outputs if nodes[number].op == "assign"]
    if any(nodes[number].shape != nodes[writes[0]].shape for number in writes[1:]):
        apart.update(writes)

    fusions: dict[int, FusionGroup] = {}
    while True:
        _fuse_all(plan, stored, unfused, fusions)
        each: dict[int, _Step] = {**fusions, **calls}
        steps = _merged(plan, _ordered(graph, each), stored, apart)
        repeated = _repeated(plan, steps, stored)
        if not repeated:
            break
        stored.update(repeated)

    last: list[FusedLoop] = []
    for step in _absorbed(plan, steps, stored, kept) if unfused else steps:
        if not isinstance(step, FusionGroup):
            _launch_call(plan, step)
        elif len(writes) > 1 and not step.fused.row_rank and set(step.roots) <= set(writes):
            last.append(step.fused)
        else:
            _launch_fused(plan, step)
    schedule_maps(plan, last)


def _has_own_kernel(node: Node) -> bool:
    return node.kind == "kernel" or (node.row.applies is not None and node.row.applies(node))


def _worth_keeping(graph: Graph, stored: set[int]) -> set[int]:
    """The reused nodes that new work reads. Those that only lead to them are seldom wanted again."""
    nodes = graph.nodes
    pending = {edge.source for node in nodes if not node.reused for edge in node.inputs}
    found = set()
    for number in range(len(nodes) - 1, -1, -1):
        if number in pending and nodes[number].reused and nodes[number].kind != "leaf":
            if _is_plain_copy(graph, nodes[number]) or costs.is_cheap_broadcast(graph, number, stored):
                pending.update([edge.source for edge in nodes[number].inputs])
            else:
                found.add(number)
    return found


def _is_plain_copy(graph: Graph, node: Node) -> bool:
    """Whether a node only repeats a buffer or the counting numbers in order, so storing it gains nothing."""
    source = graph.nodes[node.inputs[0].source]
    is_copy = node.op == "cast" and source.op in ("buffer", "index") and source.dtype == node.dtype
    return is_copy and node.inputs[0].strides == dense_strides(node.shape)


def _fuse_all(plan: Plan, stored: set[int], unfused: set[int], fusions: dict[int, FusionGroup]) -> None:
    """Give every stored node a kernel that computes no other stored node."""
    nodes, count = plan.graph.nodes, -1
    while count != len(stored):
        count = len(stored)
        for number in range(len(nodes) - 1, -1, -1):
            if number in stored and number not in unfused:
                fusion = fusions.get(number)
                if fusion is None or len(stored.intersection(fusion.evaluations)) > 1:
                    fusions[number] = fuse(plan, Loop.over(number, nodes[number].shape), stored)


def _ordered(graph: Graph, steps: dict[int, _Step]) -> list[_Step]:
    """The steps by their nodes' numbers or, if there are many, in an order that keeps few results waiting.

    That order takes each node's deepest input first. For `total = x @ w + total` in a loop, the graph's own
    order would compute every product before the first sum.
    """
    if len(steps) <= 2 * MOST_TEMPORARIES:
        return [steps[number] for number in sorted(steps)]
    depths, positions = graph.depths(), dict[int, int]()
    waiting = list(reversed(graph.outputs))
    while waiting:
        sources = [edge.source for edge in graph.nodes[waiting[-1]].inputs if edge.source not in positions]
        if sources:
            waiting.append(max(sources, key=depths.__getitem__))
        else:
            positions.setdefault(waiting.pop(), len(positions))
    return sorted(steps.values(), key=lambda step: min([positions[number] for number in step.roots]))


def _reads(plan: Plan, step: _Step) -> set[int]:
    if isinstance(step, FusionGroup):
        return set(step.loads)
    return {edge.source for edge in plan.graph.nodes[step.roots[0]].inputs}


def _merged(plan: Plan, steps: list[_Step], stored: set[int], apart: set[int]) -> list[_Step]:
    """The steps, with those over one domain joined where the order of the others allows."""
    done: list[_Step] = []
    for step in steps:
        if not (
            isinstance(step, FusionGroup)
            and step.roots[0] not in apart
            and _merge_into(plan, done, step, stored, apart)
        ):
            done.append(step)
    return done


def _merge_into(plan: Plan, done: list[_Step], late: FusionGroup, stored: set[int], apart: set[int]) -> bool:
    read_between: set[int] = set()
    may_rise, tries = True, 0
    for at in range(len(done) - 1, -1, -1):
        early = done[at]
        may_sink = read_between.isdisjoint(early.roots)
        may_move = (may_rise or may_sink) and early.roots[0] not in apart
        if isinstance(early, FusionGroup) and may_move and (loop := _joint_loop(plan, early, late)):
            joint = attempt(plan, loop, stored)
            if (
                isinstance(joint, FusionGroup)
                and _stores_once(joint.loop)
                and not excess_temporaries(plan, joint.loads)
            ):
                del done[at]
                done.insert(at if may_rise else len(done), joint)
                return True
            tries += 1
            if tries == _MERGES_TRIED:
                break
        may_rise = may_rise and late.loads.keys().isdisjoint(early.roots)
        read_between |= _reads(plan, early)
    return False


def _joint_loop(plan: Plan, early: FusionGroup, late: FusionGroup) -> Loop | None:
    """The later kernel's loop, with an index in it for each root of the earlier."""
    nodes, loop = plan.graph.nodes, late.loop
    last = late.roots[-1]
    if writes_by_schedule(nodes[last]):
        return None
    own = [index for number, index in loop.roots if number == last]
    roots: list[tuple[int, AffineIndex]] = []
    for number in early.roots:
        indices = late.loads.get(number)
        if nodes[number].size == nodes[last].size and (
            indices == own or (indices is None and nodes[number].shape == nodes[last].shape)
        ):
            indices = own
        elif indices is None and early.loop.row_rank and nodes[number].size == math.prod(loop.shape):
            indices = [AffineIndex(dense_strides(loop.shape))]
        elif not indices or len(indices) > 1 or not covers_once(indices[0], loop.shape, nodes[number].size):
            return None
        roots += [(number, index) for index in indices]
    return loop._replace(roots=(*roots, *loop.roots))


def _stores_once(loop: Loop) -> bool:
    """Whether each root has an element for every iteration, or else for every row."""
    for _, (strides, _) in loop.roots:
        row = strides[loop.first_row :]
        if not all(strides[: loop.first_row]) or (any(row) and not all(row)):
            return False
    return True


def _repeated(plan: Plan, steps: list[_Step], stored: set[int]) -> list[int]:
    """The topmost nodes that several kernels compute, where that costs more than storing them."""
    nodes = plan.graph.nodes
    counts: dict[int, list[int]] = {}
    for step in steps if len(steps) > 1 else ():
        if isinstance(step, FusionGroup):
            for number, evaluations in step.evaluations.items():
                counts.setdefault(number, []).append(evaluations)
    shared = [number for number, each in counts.items() if len(each) > 1]
    estimates = costs.estimate(plan.graph, shared, stored)
    found: list[int] = []
    covered: set[int] = set()
    for number, estimate in reversed(estimates.items()):
        node = nodes[number]
        if number not in covered:
            is_long = node.kind == "reduction" and not estimate.is_unrolled
            evaluations = sum(counts.get(number, ()))
            if not (is_long or costs.is_worth_storing(node, estimate.cost, evaluations, plan.machine)):
                continue
            found.append(number)
        covered.update([edge.source for edge in node.inputs])
    return found


def _absorbed(plan: Plan, steps: list[_Step], stored: set[int], kept: set[int]) -> list[_Step]:
    """The steps, with each map that only follows or only feeds a call moved into it, if its op allows."""
    readers: dict[int, list[int]] = {}
    for at, step in enumerate(steps):
        for number in _reads(plan, step):
            readers.setdefault(number, []).append(at)
    result = dict(enumerate(steps))
    for at, step in enumerate(steps):
        number, *others = step.roots
        if others or number in kept or len(readers.get(number, ())) != 1:
            continue
        (later,) = readers[number]
        step, reader, joint = result[at], result[later], None
        if isinstance(step, _Call) and not step.epilogue and _is_map(reader):
            joint = _with_epilogue(plan, step, reader, stored)
        elif isinstance(reader, _Call) and not reader.epilogue and _is_map(step):
            joint = _with_operand(plan, reader, number, stored)
        if joint:
            result[later] = joint
            del result[at]
    return list(result.values())


def _is_map(step: _Step) -> TypeGuard[FusionGroup]:
    return isinstance(step, FusionGroup) and not step.fused.row_rank and len(step.roots) == 1


def _with_epilogue(plan: Plan, call: _Call, reader: FusionGroup, stored: set[int]) -> _Call | None:
    nodes, (number,), (root,) = plan.graph.nodes, call.roots, reader.roots
    if not nodes[number].row.has_epilogue or nodes[root].kind == "write":
        return None
    if (
        reader.loads[number] != [index for _, index in reader.loop.roots]
        or nodes[root].size != nodes[number].size
    ):
        return None
    shape = nodes[number].shape
    fused = embed(plan, Edge(root, dense_strides(shape)), shape, stored, number)
    if fused is None or any(view.slot == number for view in fused.views):
        return None
    return call._replace(epilogue=Epilogue(root, fused))


def _with_operand(plan: Plan, call: _Call, source: int, stored: set[int]) -> _Call | None:
    node, operands = plan.graph.nodes[call.roots[0]], dict(call.operands)
    for at, edge in enumerate(node.inputs):
        if edge.source == source:
            if not node.row.operand_cost or at in node.row.direct:
                return None
            fused = embed(plan, edge, _own_shape(node, edge), stored)
            if fused is None or fused.cost > node.row.operand_cost:
                return None
            operands[at] = fused._replace(shape=node.domain)
    return call._replace(operands=operands)


def _own_shape(node: Node, edge: Edge) -> tuple[int, ...]:
    """The node's domain, with one element on each axis over which an edge is broadcast."""
    return tuple([extent if stride else 1 for extent, stride in zip(node.domain, edge.strides, strict=True)])


def _launch_fused(plan: Plan, fusion: FusionGroup) -> None:
    for number in fusion.roots + fusion.extras:
        node = plan.graph.nodes[number]
        if node.kind != "write":
            plan.store(number)
        elif node.row.schedule:
            node.row.schedule(plan, number, view_of(plan, *node.inputs[0]), fusion.fused)
            return
    (schedule_reduction if fusion.fused.row_rank else schedule_map)(plan, fusion.fused)


def _launch_call(plan: Plan, call: _Call) -> None:
    node = plan.graph.nodes[call.roots[0]]
    operands = [call.operands.get(at) or _operand(plan, node, at) for at in range(len(node.inputs))]
    assert node.row.schedule
    node.row.schedule(plan, call.roots[0], *operands, *([call.epilogue] if call.epilogue else []))


def _operand(plan: Plan, node: Node, at: int) -> View | FusedLoop:
    """A leaf or a stored node as a schedule takes it. An index or a scalar may first go to scratch memory."""
    edge = node.inputs[at]
    view, (op, dtype) = view_of(plan, *edge), plan.graph.nodes[edge.source][:2]
    if at in node.row.direct:
        return view
    fused = FusedLoop.of(view, node.domain)
    if op in ("index", "scalar"):
        fused = fused._replace(terms=(Term(op, dtype),), scalars=(edge.source,)).pruned()
    if node.row.operand_cost:
        return fused
    if op in ("index", "scalar"):
        shape = _own_shape(node, edge) if op == "index" else (1,) * len(node.domain)
        view = plan.scratch_view(dtype, shape)
        schedule_map(plan, fused._replace(shape=shape).stored_to(view).collapsed())
    return view
