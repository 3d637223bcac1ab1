"""Plans a sort as a selection, if the graph reads only a few of its ranks.

The narrowed value lies in scratch memory, so the sort itself stays pending. If new work reads it later, it is
`reused`, and is then sorted whole and kept. So many slices of one sort cost at most one sort and a selection.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from clcore.schedule.graph import Edge, Node
from clcore.schedule.kernels.sort import ranks_to_select
from clcore.schedule.plans import Memory, Offset, Plan
from clcore.schedule.sizes import maximum, minimum


@contextmanager
def narrowed_sorts(plan: Plan) -> Iterator[None]:
    """Within this block, the plan's graph has only the ranks of each sort that are worth selecting."""
    graph, nodes = plan.graph, list(plan.graph.nodes)
    sorts = [number for number, node in enumerate(nodes) if node.op in ("sort", "argsort")]
    narrowed = [each for number in sorts for each in _narrow(plan, nodes, number)]
    plan.graph = graph._replace(nodes=tuple(nodes))
    yield
    plan.graph = graph
    scratch = len(nodes) + len(plan.allocations)
    slots = {number: scratch + at for at, number in enumerate(narrowed)}
    plan.allocations = {slots.get(slot, slot): nbytes for slot, nbytes in plan.allocations.items()}
    for at, launch in enumerate(plan.launches if slots else ()):
        arguments = [
            each._replace(slot=slots.get(each.slot, each.slot)) if isinstance(each, Memory | Offset) else each
            for each in launch.arguments
        ]
        plan.launches[at] = launch._replace(arguments=tuple(arguments))


def _readers(nodes: list[Node], number: int) -> list[tuple[int, int]]:
    """Each node that reads this one, with the input's position."""
    edges = [(reader, at, edge) for reader, node in enumerate(nodes) for at, edge in enumerate(node.inputs)]
    return [(reader, at) for reader, at, edge in edges if edge.source == number]


def _narrow(plan: Plan, nodes: list[Node], number: int) -> list[int]:
    """Narrow a sort in `nodes`, if that pays. Gives the nodes whose shapes have changed."""
    sort, readers = nodes[number], _readers(nodes, number)
    length, chain, axis = sort.shape[-1], [number], len(sort.shape) - 1
    if len(readers) == 1 and (moved := _moved_axis(nodes[readers[0][0]], sort)) is not None:
        chain, axis = [number, readers[0][0]], moved
        readers = _readers(nodes, chain[-1])
    is_wanted_whole = any(_needs_whole(sort, nodes[reader], at) for reader, at in readers)
    if is_wanted_whole or any(each in plan.graph.outputs for each in chain):
        return []
    shape = nodes[chain[-1]].shape
    inner = math.prod(shape[axis + 1 :])
    spans = [_span(nodes[reader], at, length * inner) for reader, at in readers]
    least, greatest = minimum(*[low for low, _ in spans]), maximum(*[high for _, high in spans])
    if least < 0 or greatest >= length * inner:
        return []
    dtype = nodes[sort.inputs[0].source].dtype
    ranks = ranks_to_select(plan.machine, dtype, length, least // inner, greatest // inner + 1)
    if ranks is None:
        return []
    first, count = ranks
    for reader, at in readers:
        _redirect(nodes, reader, at, length * inner, first * inner, count * inner)
    if chain[1:]:
        _redirect(nodes, chain[1], 0, length, 0, count)
        nodes[chain[1]] = nodes[chain[1]]._replace(shape=(*shape[:axis], count, *shape[axis + 1 :]))
    (edge,) = sort.inputs
    edge = edge._replace(strides=(*edge.strides[:-1], 0, edge.strides[-1]))
    nodes[number] = sort._replace(
        shape=(*sort.shape[:-1], count), inputs=(edge,), reduced=(length,), extent=first
    )
    return chain


def _needs_whole(sort: Node, reader: Node, at: int) -> bool:
    """A reused sort is narrowed again only for a reused reader, which is then kept unless it broadcasts."""
    axes = zip(reader.domain, reader.inputs[at].strides, strict=True)
    is_kept = reader.reused and all(stride or extent == 1 for extent, stride in axes)
    return at in reader.row.direct or (sort.reused and not is_kept)


def _moved_axis(reader: Node, sort: Node) -> int | None:
    """If a node only copies a sort's rows, as after a sort along another axis, the axis of the ranks."""
    if reader.op == "cast" and not reader.inputs[0].offset:
        strides, length = reader.inputs[0].strides, sort.shape[-1]
        axes = [axis for axis, stride in enumerate(strides) if stride % length]
        if len(axes) == 1 and strides[axes[0]] == 1 and reader.shape[axes[0]] == length:
            return axes[0]
    return None


def _span(reader: Node, at: int, pitch: int) -> tuple[int, int]:
    """The least and greatest column that an edge reads in rows of `pitch`. If it wraps, they lie outside."""
    _, strides, offset = reader.inputs[at]
    moves = [
        stride * (extent - 1) for stride, extent in zip(strides, reader.domain, strict=True) if stride % pitch
    ]
    start = offset % pitch
    return start + sum([minimum(move, 0) for move in moves]), start + sum(
        [maximum(move, 0) for move in moves]
    )


def _redirect(nodes: list[Node], reader: int, at: int, pitch: int, first: int, count: int) -> None:
    """Have an edge read the same elements, once rows of `pitch` keep only `count` columns from `first` on."""
    edges = list(nodes[reader].inputs)
    source, strides, offset = edges[at]
    strides = tuple([stride if stride % pitch else stride // pitch * count for stride in strides])
    edges[at] = Edge(source, strides, offset // pitch * count + offset % pitch - first)
    nodes[reader] = nodes[reader]._replace(inputs=tuple(edges))
