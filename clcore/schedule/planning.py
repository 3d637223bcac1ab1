"""Decides which nodes of a graph are stored and which share a kernel, and hands each to its schedule."""

from __future__ import annotations

import math
from typing import NamedTuple, TypeGuard

from clcore.schedule import costs
from clcore.schedule.expression import Epilogue, Fused, Term
from clcore.schedule.fusion import Fusion, attempt, embed, fuse, view_of
from clcore.schedule.graph import LEAVES, WRITES, Edge, Graph, Node
from clcore.schedule.indexing import Loop, Place, covers_once, dense_strides
from clcore.schedule.kernels import maps, matmul, scan, scatter, sort
from clcore.schedule.kernels import reduce as reductions
from clcore.schedule.plans import Plan, View

_MERGES_TRIED = 3  # For each kernel, which keeps planning linear.

# A fused kernel, or the number of a node whose kernel takes its operands from memory.
_Step = Fusion | int


class _Extended(NamedTuple):
    """A matrix product with its epilogue, or a scan with its operand."""

    number: int
    extra: Epilogue | Fused


def schedule(plan: Plan) -> None:
    """Append the launches that compute the graph's outputs."""
    graph, nodes = plan.graph, plan.graph.nodes
    unfused = {number for number, node in enumerate(nodes) if _reads_memory(node)}
    kept = set(graph.outputs)
    stored = kept | unfused
    for number, node in enumerate(nodes):
        edges = node.inputs if number in unfused else node.inputs[: node.op in ("gather", "search")]
        stored.update([edge.source for edge in edges if nodes[edge.source].op not in LEAVES])
    kept |= _worth_keeping(graph, stored)
    stored |= kept

    fusions: dict[int, Fusion] = {}
    while True:
        _fuse_all(plan, stored, unfused, fusions)
        steps = _merged(plan, [fusions.get(number, number) for number in sorted(stored)], stored)
        repeated = _repeated(plan, steps, stored)
        if not repeated:
            break
        stored.update(repeated)

    for step in _absorbed(plan, steps, stored, kept) if unfused else steps:
        if isinstance(step, Fusion):
            _launch_fused(plan, step)
        elif isinstance(step, int):
            _launch_unfused(plan, step)
        elif isinstance(step.extra, Epilogue):
            _launch_unfused(plan, step.number, step.extra)
        else:
            scan.schedule_scan(plan, step.number, step.extra)


def _reads_memory(node: Node) -> bool:
    return node.op in ("scan", "sort", "argsort") or (node.op == "contract" and matmul.is_matmul(node))


def _worth_keeping(graph: Graph, stored: set[int]) -> set[int]:
    """The reused nodes that new work reads. Those that only lead to them are seldom wanted again."""
    nodes = graph.nodes
    pending = {edge.source for node in nodes if not node.reused for edge in node.inputs}
    found = set()
    for number in range(len(nodes) - 1, -1, -1):
        if number in pending and nodes[number].reused and nodes[number].op not in LEAVES:
            if costs.is_cheap_broadcast(graph, number, stored):
                pending.update([edge.source for edge in nodes[number].inputs])
            else:
                found.add(number)
    return found


def _fuse_all(plan: Plan, stored: set[int], unfused: set[int], fusions: dict[int, Fusion]) -> None:
    """Give every stored node a kernel that computes no other stored node."""
    nodes, count = plan.graph.nodes, -1
    while count != len(stored):
        count = len(stored)
        for number in range(len(nodes) - 1, -1, -1):
            if number in stored and number not in unfused:
                fusion = fusions.get(number)
                if fusion is None or len(stored.intersection(fusion.evaluations)) > 1:
                    fusions[number] = fuse(plan, Loop.over(number, nodes[number].shape), stored)


def _reads(plan: Plan, step: _Step) -> set[int]:
    if isinstance(step, Fusion):
        return set(step.loads)
    return {edge.source for edge in plan.graph.nodes[step].inputs}


def _writes(step: _Step) -> list[int]:
    return step.roots if isinstance(step, Fusion) else [step]


def _merged(plan: Plan, steps: list[_Step], stored: set[int]) -> list[_Step]:
    """The steps, with those over one domain joined where the order of the others allows."""
    done: list[_Step] = []
    for step in steps:
        if not (isinstance(step, Fusion) and _merge_into(plan, done, step, stored)):
            done.append(step)
    return done


def _merge_into(plan: Plan, done: list[_Step], late: Fusion, stored: set[int]) -> bool:
    read_between: set[int] = set()
    may_rise, tries = True, 0
    for at in range(len(done) - 1, -1, -1):
        early = done[at]
        may_sink = read_between.isdisjoint(_writes(early))
        if isinstance(early, Fusion) and (may_rise or may_sink) and (loop := _joint_loop(plan, early, late)):
            joint = attempt(plan, loop, stored)
            if isinstance(joint, Fusion) and _stores_once(joint.loop):
                del done[at]
                done.insert(at if may_rise else len(done), joint)
                return True
            tries += 1
            if tries == _MERGES_TRIED:
                break
        may_rise = may_rise and late.loads.keys().isdisjoint(_writes(early))
        read_between |= _reads(plan, early)
    return False


def _joint_loop(plan: Plan, early: Fusion, late: Fusion) -> Loop | None:
    """The later kernel's loop, with a place in it for each root of the earlier."""
    nodes, loop = plan.graph.nodes, late.loop
    last = late.roots[-1]
    if nodes[last].op == "scatter":
        return None
    own = [place for number, place in loop.roots if number == last]
    roots: list[tuple[int, Place]] = []
    for number in early.roots:
        places = late.loads.get(number)
        if nodes[number].size == nodes[last].size and (
            places == own or (places is None and nodes[number].shape == nodes[last].shape)
        ):
            places = own
        elif places is None and early.loop.row_rank and nodes[number].size == math.prod(loop.shape):
            places = [Place(dense_strides(loop.shape))]
        elif not places or len(places) > 1 or not covers_once(places[0], loop.shape, nodes[number].size):
            return None
        roots += [(number, place) for place in places]
    return loop._replace(roots=(*roots, *loop.roots))


def _stores_once(loop: Loop) -> bool:
    """Whether each root has an element for every iteration, or else for every row."""
    for _, (strides, _) in loop.roots:
        row = strides[loop.first_row :]
        if not all(strides[: loop.first_row]) or (any(row) and not all(row)):
            return False
    return True


def _repeated(plan: Plan, steps: list[_Step], stored: set[int]) -> list[int]:
    """The topmost nodes that several kernels compute, where that is dearer than storing them."""
    nodes = plan.graph.nodes
    counts: dict[int, list[int]] = {}
    for step in steps if len(steps) > 1 else ():
        if isinstance(step, Fusion):
            for number, evaluations in step.evaluations.items():
                counts.setdefault(number, []).append(evaluations)
    shared = [number for number, each in counts.items() if len(each) > 1]
    estimates = costs.estimate(plan.graph, shared, stored)
    found: list[int] = []
    covered: set[int] = set()
    for number, estimate in reversed(estimates.items()):
        node = nodes[number]
        if number not in covered:
            is_long = node.op in ("reduce", "contract") and not estimate.is_unrolled
            evaluations = sum(counts.get(number, ()))
            if not (is_long or costs.is_worth_storing(node, estimate.cost, evaluations, plan.machine)):
                continue
            found.append(number)
        covered.update([edge.source for edge in node.inputs])
    return found


def _absorbed(plan: Plan, steps: list[_Step], stored: set[int], kept: set[int]) -> list[_Step | _Extended]:
    """The steps, with each map that only follows a matrix product, or only feeds a scan, moved into it."""
    nodes = plan.graph.nodes
    readers: dict[int, list[int]] = {}
    for at, step in enumerate(steps):
        for number in _reads(plan, step):
            readers.setdefault(number, []).append(at)
    result: dict[int, _Step | _Extended] = dict(enumerate(steps))
    for at, step in enumerate(steps):
        number, *others = _writes(step)
        if others or number in kept or len(readers.get(number, ())) != 1:
            continue
        (later,) = readers[number]
        reader, joint = steps[later], None
        if result[at] is not step or result[later] is not reader:
            continue
        if isinstance(step, int) and nodes[step].op == "contract" and _is_map(reader):
            joint = _with_epilogue(plan, step, reader, stored)
        elif isinstance(reader, int) and nodes[reader].op == "scan" and _is_map(step):
            # A scan may read its operand twice.
            fused = embed(plan, nodes[reader].inputs[0], nodes[reader].shape, stored)
            joint = _Extended(reader, fused) if fused and fused.cost <= costs.STORING else None
        if joint:
            result[later] = joint
            del result[at]
    return list(result.values())


def _is_map(step: _Step) -> TypeGuard[Fusion]:
    return isinstance(step, Fusion) and not step.fused.row_rank and len(step.roots) == 1


def _with_epilogue(plan: Plan, product: int, reader: Fusion, stored: set[int]) -> _Extended | None:
    nodes, (root,) = plan.graph.nodes, reader.roots
    in_step = reader.loads[product] == [place for _, place in reader.loop.roots]
    if not in_step or nodes[root].op in WRITES or nodes[root].size != nodes[product].size:
        return None
    shape = nodes[product].shape
    fused = embed(plan, Edge(root, dense_strides(shape)), shape, stored, product)
    if fused is None or any(view.slot == product for view in fused.views):
        return None
    return _Extended(product, Epilogue(root, fused))


def _launch_fused(plan: Plan, fusion: Fusion) -> None:
    for number in fusion.roots + fusion.extras:
        node = plan.graph.nodes[number]
        if node.op == "scatter":
            scatter.schedule_scatter(plan, number, view_of(plan, *node.inputs[0]), fusion.fused)
            return
        if node.op != "assign":
            plan.store(number)
    (reductions.schedule_reduction if fusion.fused.row_rank else maps.schedule_map)(plan, fusion.fused)


def _launch_unfused(plan: Plan, number: int, epilogue: Epilogue | None = None) -> None:
    node = plan.graph.nodes[number]
    views = [_in_memory(plan, node, edge) for edge in node.inputs]
    if node.op == "contract":
        matmul.schedule_matmul(plan, number, views[0], views[1], epilogue)
    else:
        (scan.schedule_scan if node.op == "scan" else sort.schedule_sort)(plan, number, views[0])


def _in_memory(plan: Plan, node: Node, edge: Edge) -> View:
    """The view for an edge. What it shows of an index or a scalar is first written to scratch memory."""
    op, dtype = plan.graph.nodes[edge.source][:2]
    if op not in ("index", "scalar"):
        return view_of(plan, *edge)
    pairs = zip(node.domain, edge.strides, strict=True)
    shape = tuple([extent if stride and op == "index" else 1 for extent, stride in pairs])
    target = View(plan.scratch(dtype, math.prod(shape)), dtype, dense_strides(shape))
    views = (target, View(edge.source, dtype, edge.strides, edge.offset))
    terms = (Term(op, dtype, place=int(op == "index")), Term("store", dtype, (0,)))
    maps.schedule_map(plan, Fused(shape, terms, (1,), views, (edge.source,)).pruned().collapsed())
    return target
