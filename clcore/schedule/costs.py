"""Rough costs, in additions, from which the planner judges what is worth computing twice."""

from __future__ import annotations

import math
from collections.abc import Container, Hashable, Iterable
from typing import NamedTuple

from clcore.ir.dtypes import PARTS
from clcore.schedule.graph import OPS, Graph, Node
from clcore.schedule.plans import Machine

_ACCESS = 4  # To load or store an element.
STORING = 32  # To write an element to memory and read it back.
SHORT = 4  # The longest axis that is unrolled.
MANY_ROWS = 1024  # Below this, nothing is unrolled: a kernel for each length would not repay its build.
MAX_COPIED_TERMS = 96  # What repeating an expression at several places may add to a kernel's source.


def cost_of(op: str, dtype: str, attribute: Hashable = None) -> int:
    """The cost of a graph's op, or of one that only an expression has."""
    if op in OPS and (measure := OPS[op].measure):
        return measure(attribute)[0]
    cost = OPS[op].cost if op in OPS else _ACCESS if op in ("load", "store") else 1
    return cost * (4 if dtype in PARTS else 1)


class Estimate(NamedTuple):
    """For one element of a node, if all that is not stored is fused into it."""

    cost: int
    terms: int
    rows: frozenset[int] = frozenset()  # The lengths of the reductions in it that need a loop.
    is_unrolled: bool = False  # Whether the node is a reduction that needs none.


_LOADED = Estimate(_ACCESS, 1)
_SCALAR = Estimate(0, 0)


def estimate(graph: Graph, roots: Iterable[int], stored: Container[int]) -> dict[int, Estimate]:
    """An estimate for each node that could be fused into the roots."""
    nodes = graph.nodes
    pending = list(roots)
    reached = set(pending)
    while pending:
        for number, _, _ in nodes[pending.pop()].inputs:
            if number not in reached and number not in stored and nodes[number].kind != "leaf":
                reached.add(number)
                pending.append(number)
    found: dict[int, Estimate] = {}
    for number in sorted(reached):
        node = nodes[number]
        measure, rows = node.row.measure, _LOADED.rows
        cost, terms = measure(node.attribute) if measure else (cost_of(node.op, node.dtype), 1)
        for edge in set(node.inputs):
            source = nodes[edge.source]
            part = found.get(edge.source) or (_SCALAR if source.op == "scalar" else _LOADED)
            # An expensive source under a broadcast will be stored in its own right.
            is_broadcast = part.cost > _LOADED.cost and source.size * SHORT < math.prod(node.domain)
            cost += _LOADED.cost if is_broadcast else part.cost
            terms += part.terms
            rows |= part.rows
        if node.kind == "reduction":
            length = math.prod(node.reduced)
            if length <= SHORT and node.size >= MANY_ROWS and terms * length <= MAX_COPIED_TERMS:
                found[number] = Estimate(cost * length, terms * length, rows, True)
            else:
                found[number] = Estimate(cost * length, terms, rows | {length})
        else:
            found[number] = Estimate(cost, terms, rows)
    return found


def storing(node: Node, machine: Machine) -> int:
    """The cost of a launch that stores a node, beyond computing it."""
    return (1 << (22 if machine.is_gpu else 17)) + node.size * STORING


def is_worth_storing(node: Node, cost: int, evaluations: int, machine: Machine) -> bool:
    """Whether a launch that stores the node costs less than evaluating its elements so many times."""
    return max(evaluations - node.size, 0) * (cost - 2 * _ACCESS) > storing(node, machine)


def is_cheap_broadcast(graph: Graph, number: int, stored: Container[int]) -> bool:
    """Whether a node is much larger than what it is made from, and costs less to make than to store."""
    nodes, estimates = graph.nodes, estimate(graph, [number], stored)
    if nodes[number].size < 1 << 14 or estimates[number].cost > STORING:
        return False
    read: dict[int, int] = {}
    for at in estimates:
        node = nodes[at]
        spans = [
            math.prod([extent for extent, stride in zip(node.domain, edge.strides, strict=True) if stride])
            for edge in node.inputs
        ]
        read[at] = max(
            min(span, read.get(edge.source, span)) for span, edge in zip(spans, node.inputs, strict=True)
        )
    return read[number] * 2 <= nodes[number].size
