"""What the planner is asked to compute: plain data, with sizes, but no addresses and no scalar values.

Every node stands for a dense array in C order. A node reads its inputs through edges, which are views: at the
coordinates c of the node's domain (its shape, then its reduced axes), an edge gives the source's element
number `offset + sum(strides * c)`. Strides count elements, and may be zero or negative. No domain is empty.

An op whose operands have other shapes than its result lists their extra axes as reduced ones, and each edge
has stride 0 on the axes that it lacks, as in a matrix product. table.py has a row for each op.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any, Literal, NamedTuple


class Op(NamedTuple):
    """A row of the table of ops. Its kind tells the planner how to treat it:

    leaf         It has no inputs, and its value is known only when a plan runs.
    elementwise  It is fused with its neighbours. math/elements.py emits it.
    lookup       It is fused too, and reads its first input at positions that it computes.
    reduction    It is fused, and combines its inputs over the reduced axes.
    write        It changes the buffer that is its first input, and is a graph's last node. Several assigns
                 may share a graph if their targets lie apart in one buffer, which the graph does not read.
    kernel       It is always stored, by the launches that its `schedule` appends.
    """

    kind: Literal["leaf", "elementwise", "lookup", "reduction", "write", "kernel"]
    inputs: tuple[str, ...]  # Their names. A last one that starts with * stands for any number.
    meaning: str
    # reference(node, *inputs) computes it in NumPy. Each input is broadcast to the node's domain, but a
    # `direct` one is the flat memory from its offset on. A write gives the target's new contents.
    reference: Callable[..., Any] | None = None
    cost: int = 1  # One element's cost, in additions. It decides if a fused value is computed twice.
    # If the attribute decides the cost, measure(attribute) gives it, and the terms of the op's source.
    measure: Callable[[Any], tuple[int, int]] | None = None
    # schedule(plan, number, *operands) appends the launches for a node. Each operand is a View. For a write,
    # the target's View is followed by one fused expression whose results are the other inputs.
    schedule: Callable[..., None] | None = None
    applies: Callable[[Node], bool] | None = None  # If only some nodes use `schedule`, which. The rest fuse.
    # The inputs that are not laid over the domain. Each is a scalar, or memory whose edge has zero strides.
    direct: range = range(0)
    # If not 0, `schedule` gets its other operands as fused expressions over the domain. The elementwise work
    # that only feeds an operand is part of it, if that costs no more than this.
    operand_cost: float = 0
    has_epilogue: bool = False  # Whether `schedule` takes the elementwise work that follows as an Epilogue.
    results: int = 1  # If there are several, each is a node whose attribute is the result's number.
    has_own_shapes: bool = False  # Whether those differ in shape, and inputs vary only on the reduced axes.


OPS: dict[str, Op] = {}


class Edge(NamedTuple):
    source: int  # An earlier node's number.
    strides: tuple[int, ...]
    offset: int = 0


class Node(NamedTuple):
    op: str
    dtype: str  # NumPy's name for it: one of the IR's 13, "complex64" or "complex128".
    shape: tuple[int, ...] = ()  # () for a leaf.
    inputs: tuple[Edge, ...] = ()
    reduced: tuple[int, ...] = ()
    attribute: Hashable = None
    alignment: int = 1  # A power of two that divides a buffer's offset. Element 0 is aligned to 128 bytes.
    reused: bool = False  # An earlier plan computed this without storing it, and here it is needed again.
    # Of a scatter: how many elements of the target, from its offset on, can be hit. Of a sort that
    # narrowing.py has left with a few ranks, and with its rows as a reduced axis: the first of those ranks.
    extent: int = 0

    @property
    def row(self) -> Op:
        return OPS[self.op]

    @property
    def kind(self) -> str:
        return OPS[self.op].kind

    @property
    def domain(self) -> tuple[int, ...]:
        return self.shape + self.reduced

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def call(self) -> Hashable:
        """What the results of one call of an op have in common."""
        skipped = len(self.shape) if self.row.has_own_shapes else 0
        edges = [edge._replace(strides=edge.strides[skipped:]) for edge in self.inputs]
        return self.op, self.domain[skipped:], tuple(edges)


class Graph(NamedTuple):
    nodes: tuple[Node, ...]  # Each after its inputs.
    outputs: tuple[int, ...]  # The nodes that must be stored.

    def depths(self) -> list[int]:
        """For each node, the number of ops on the longest way to it from a leaf."""
        found: list[int] = []
        for node in self.nodes:
            found.append(1 + max([found[edge.source] for edge in node.inputs], default=-1))
        return found

    def results(self, number: int) -> dict[Hashable, int]:
        """The nodes that one call of a schedule stores, by attribute: this one, and those right after it
        that are other results of the same op on the same inputs."""
        first = self.nodes[number]
        found = {first.attribute: number}
        for at, node in enumerate(self.nodes[number + 1 : number + first.row.results], number + 1):
            if node.call != first.call or node.attribute in found:
                break
            found[node.attribute] = at
        return found
