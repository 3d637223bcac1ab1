"""What the planner is asked to compute: plain data, with sizes, but no addresses and no scalar values.

Every node stands for a dense array in C order. A node reads its inputs through edges, which are views: at the
coordinates c of the node's domain (its shape, then its reduced axes), an edge gives the source's element
number `offset + sum(strides * c)`. Strides count elements, and may be zero or negative. No domain is empty.

Leaves have no inputs, and their value is known only when a plan runs:

buffer   Device memory. An edge's offset is 0; the run adds an offset of its own, a multiple of `alignment`.
index    int64: the element number itself, plus an offset that the run adds. It may be any number.
scalar   One value, whatever the coordinates.

The other ops, whose inputs already have the dtype that the op works in:

elementwise  A row of `ir.table.ELEMENTWISE`, or one of the ops that `elements.py` builds from them.
             All take complex64 and complex128 where NumPy does.
cast         To the node's dtype, which may be its input's: then it is a copy.
gather       (source, position): the element `position` places after the source's offset. The source is a
             buffer, whose edge has zero strides. Positions have been checked.
search       (source, value, count): where NumPy's searchsorted puts `value` among the `count` sorted elements
             that start at the source's offset. The source is as for gather. The attribute is the side.
reduce       (x): combined over the reduced axes. The attribute is "add", "multiply", "maximum", "minimum",
             "fmax", "fmin", "bitwise_and", "bitwise_or", "bitwise_xor", "argmax" or "argmin". The last two
             give the int64 position in C order of the first extreme or the first NaN.
contract     (a, b): the sum of a * b over the reduced axes, which may use fused multiply-add.
scan         (x): the inclusive running result. The attribute is (op, axis), with "add", "multiply", "maximum"
             or "minimum".
sort         (x): stably sorted along the last axis, NaN last. The attribute tells whether it is descending,
             which puts NaN first and is stable too.
argsort      (x): the int64 positions that `sort` would take its elements from.

Two ops write to a buffer that exists. Such a node is the graph's last and its only output, and has no value:

assign   (target, value). Nothing else in the graph reads the target's memory, except that the node `value`
         itself may read it through the target's own leaf and strides, so each element is computed just once.
scatter  (target, position, value, mask): where `mask` is true, `position` places after the target's offset.
         The target's edge has zero strides. The attribute is (combine, extent). `combine` is None to store
         any one of a position's values, or "add", "maximum" or "minimum" to combine them all with what is
         there. `extent` is how many elements from the offset on can be hit. Nothing else reads the target.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

LEAVES = ("buffer", "index", "scalar")
WRITES = ("assign", "scatter")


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
    alignment: int = 1  # Of a buffer: a power of two, in elements. Element 0 is aligned to 128 bytes.
    reused: bool = False  # An earlier plan computed this without storing it, and here it is needed again.

    @property
    def domain(self) -> tuple[int, ...]:
        return self.shape + self.reduced

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Graph(NamedTuple):
    nodes: tuple[Node, ...]  # Each after its inputs.
    outputs: tuple[int, ...]  # The nodes that must be stored.
