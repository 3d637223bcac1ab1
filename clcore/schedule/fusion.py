"""Turns a stored node, and all that can be fused into it, into one expression over one loop.

Nodes are visited from the roots down, so that every place at which a node is read is known before its turn.
Then it is computed at those places, or the loop is reshaped so that it can be, or it is cut: stored by
another kernel and loaded by this one.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from clcore.schedule import costs
from clcore.schedule.expression import ADDRESSED, COUNTER, Fused, Term
from clcore.schedule.graph import Edge, Node
from clcore.schedule.indexing import Loop, Place, Split, covers_once, follow
from clcore.schedule.kernels import reduce as reductions
from clcore.schedule.plans import ITEMSIZES, Plan, View
from clcore.schedule.sizes import dense_strides

_HALVES = ("float16", "bfloat16")
_EMBEDDED_ARGUMENTS = 40
_LONG_ROW = 256  # Times the number of rows.
_OWN_ARGUMENTS = 16  # Beside three for each axis: what a kernel may declare that is not its expression's.


class Fusion(NamedTuple):
    loop: Loop
    fused: Fused
    evaluations: dict[int, int]  # How many elements it computes of each node.
    loads: dict[int, list[Place]]  # Where it reads each node that another kernel stores.
    extras: list[int]  # What it stores beside its roots, which no other kernel reads.

    @property
    def roots(self) -> list[int]:
        return list(dict.fromkeys([number for number, _ in self.loop.roots]))


def writes_by_schedule(node: Node) -> bool:
    """Whether a node is a write whose own kernel takes the fused operands, as a scatter's does."""
    return node.kind == "write" and node.row.schedule is not None


def view_of(plan: Plan, number: int, strides: tuple[int, ...], offset: int) -> View:
    node = plan.graph.nodes[number]
    alignment = node.alignment if node.op == "buffer" else 128 // ITEMSIZES[node.dtype]
    return View(number, node.dtype, strides, offset, math.gcd(alignment, offset))


def fuse(plan: Plan, start: Loop, stored: set[int]) -> Fusion:
    """The kernel for a loop's roots. Its cuts are added to `stored`."""
    while not isinstance(found := attempt(plan, start, stored), Fusion):
        stored.update(found)
    return found


def attempt(plan: Plan, loop: Loop, stored: set[int]) -> Fusion | list[int]:
    """The kernel for a loop's roots, or else the nodes that must be cut first."""
    estimates = costs.estimate(plan.graph, [number for number, _ in loop.roots], stored)
    walk = _Walk(plan, loop, estimates)
    while (reshaped := walk.descend()) is not None:
        walk = _Walk(plan, reshaped, estimates)
    if walk.cuts:
        return walk.cuts
    fused = walk.emit().collapsed()
    cuts = walk.unsuitable_reductions(fused) or walk.excess_arguments(fused)
    return cuts or Fusion(walk.loop, fused, walk.evaluations, walk.loads, walk.extras)


def embed(plan: Plan, edge: Edge, shape: tuple[int, ...], stored: set[int], given: int = -1) -> Fused | None:
    """An edge's value over exactly this shape, for another kind of kernel, which supplies node `given`."""
    strides = tuple([stride if extent > 1 else 0 for stride, extent in zip(edge.strides, shape, strict=True)])
    loop = Loop(shape, ((edge.source, Place(strides, edge.offset)),))
    walk = _Walk(plan, loop, costs.estimate(plan.graph, [edge.source], stored))
    if walk.descend() is not None or walk.cuts:
        return None
    fused = walk.emit(given, stores=False)
    return fused if len(fused.describe(plan)[1]) <= _EMBEDDED_ARGUMENTS else None


class _Walk:
    def __init__(self, plan: Plan, loop: Loop, estimates: dict[int, costs.Estimate]) -> None:
        self.plan, self.nodes, self.loop, self.estimates = plan, plan.graph.nodes, loop, estimates
        self.kept_size = math.prod(loop.shape[: loop.first_row])
        self.row_size = math.prod(loop.shape[loop.first_row :])
        self.roots: dict[int, list[Place]] = {}
        # For each node and each place at which it is read, the places of its inputs.
        self.wanted: dict[int, dict[Place, list[Place]]] = {}
        for number, place in loop.roots:
            self.roots.setdefault(number, []).append(place)
            self.wanted.setdefault(number, {})[place] = []
        self.evaluations: dict[int, int] = {}
        self.loads: dict[int, list[Place]] = {}
        self.extras: list[int] = []
        self.cuts: list[int] = []
        self.terms: dict[Term, int] = {}
        self.views: list[View] = []
        self.scalars: list[int] = []
        self.values: dict[tuple[int, Place], int] = {}
        self.reductions: dict[int, int] = {}  # The node of each reduce term.

    # From the roots down

    def descend(self) -> Loop | None:
        """Decide the fate of every node, unless the loop must first become the one returned."""
        for number in reversed(self.estimates):
            if number in self.wanted:
                outcome = self._admit(number)
                if outcome is True:
                    outcome = self._follow(number)
                if isinstance(outcome, Loop):
                    return outcome
                if not outcome:
                    self.cuts.append(number)
        return None

    def _admit(self, number: int) -> Loop | bool:
        node, loop, estimate = self.nodes[number], self.loop, self.estimates[number]
        places, is_root = self.wanted[number], number in self.roots
        first_row, shape = loop.first_row, loop.shape
        evaluations = self.kept_size * sum(
            [self.row_size if any(at.strides[first_row:]) else 1 for at in places]
        )
        self.evaluations[number] = evaluations
        if is_root and len(places) > len(self.roots[number]):
            return False
        copies = len(places) * len(self.roots) // len(loop.roots)  # An unrolled axis has been allowed for.
        if not is_root and copies > 1 and copies * estimate.terms > costs.MAX_COPIED_TERMS:
            return False
        needs_row = node.kind == "reduction" and not estimate.is_unrolled
        if evaluations <= node.size and not needs_row:
            return True

        still = [axis for axis in range(first_row) if not any(at.strides[axis] for at in places)]
        repeats = math.prod([shape[axis] for axis in still])
        may_reshape = not writes_by_schedule(self.nodes[loop.roots[-1][0]])
        may_add_row = may_reshape and not loop.row_rank
        if may_add_row and repeats > 1 and repeats in estimate.rows:
            return loop.with_row(still)
        if needs_row:
            if may_add_row and repeats == 1 and evaluations <= node.size:
                return loop.with_new_row(node.reduced)
            if loop.row_rank and evaluations <= node.size and repeats == 1:
                is_per_row = not any(any(at.strides[first_row:]) for at in places)
                return is_per_row and self.row_size == math.prod(node.reduced)
        elif not is_root and not costs.is_worth_storing(node, estimate.cost, evaluations, self.plan.machine):
            return True
        # Across a short axis, such as x, y and z, one work-item can share the value among its results.
        if may_reshape and 1 < repeats <= costs.SHORT and self.kept_size >= costs.MANY_ROWS:
            copies = repeats * len(loop.roots) // len(self.roots)
            if copies * len(self.estimates) <= 2 * costs.MAX_COPIED_TERMS:
                return loop.unrolled(still[-1])
        return False

    def _follow(self, number: int) -> Loop | bool:
        node, loop, places = self.nodes[number], self.loop, self.wanted[number]
        domain = node.domain
        for place, inputs in places.items():
            for inside in self._in_domain(number, place):
                for edge in node.inputs:
                    found = follow(inside, loop.shape, domain, edge)
                    if not isinstance(found, Place):
                        return loop.split(*found) if isinstance(found, Split) else False
                    inputs.append(found)
        # The source of these is memory that they address themselves.
        skipped = node.kind in ("lookup", "write")
        for inputs in places.values():
            for at, place in enumerate(inputs[skipped:], skipped):
                self.wanted.setdefault(node.inputs[at % len(node.inputs)].source, {}).setdefault(place, [])
        return True

    def _in_domain(self, number: int, place: Place) -> list[Place]:
        """The places in a node's domain that go into its value at one place."""
        node = self.nodes[number]
        if node.kind != "reduction":
            return [place]
        length, loop = math.prod(node.reduced), self.loop
        strides = tuple([stride * length for stride in place.strides])
        if self.estimates[number].is_unrolled:
            return [Place(strides, place.offset * length + at) for at in range(length)]
        row = dense_strides(loop.shape[loop.first_row :])
        return [Place(strides[: loop.first_row] + row, place.offset * length)]

    # From the leaves up

    def emit(self, given: int = -1, *, stores: bool = True) -> Fused:
        results: list[int] = []
        for number in sorted(self.wanted):
            node = self.nodes[number]
            for place, inputs in self.wanted[number].items():
                if number == given:
                    value = self._term("given", node.dtype)
                elif node.op == "scalar":
                    if number not in self.scalars:
                        self.scalars.append(number)
                    value = self._term("scalar", node.dtype, place=self.scalars.index(number))
                elif number not in self.evaluations:
                    value = self._addressed("index" if node.op == "index" else "load", number, place)
                    if node.kind != "leaf":
                        self.loads.setdefault(number, []).append(place)
                elif writes_by_schedule(node):
                    results += self._operands(node, inputs, 1)
                    continue
                else:
                    value = self._compute(number, inputs)
                    if node.kind == "lookup" and self.nodes[node.inputs[0].source].op != "buffer":
                        self.loads.setdefault(node.inputs[0].source, [])
                self.values[number, place] = value
        for number, place in self.loop.roots:
            node = self.nodes[number]
            if not writes_by_schedule(node):
                value = self.values[number, place]
                if node.op == "assign":
                    number, place = node.inputs[0].source, self.wanted[number][place][0]
                results.append(self._addressed("store", number, place, [value]) if stores else value)
        results += self._keep_totals()
        return Fused(
            self.loop.shape,
            tuple(self.terms),
            tuple(results),
            tuple(self.views),
            tuple(self.scalars),
            self.loop.row_rank if self.reductions else 0,
        )

    def _keep_totals(self) -> list[int]:
        """Store the results of long reductions: it costs little, and the program may want them again."""
        if self.row_size < _LONG_ROW * max(self.kept_size, 16):
            return []
        stores = []
        for number in dict.fromkeys(self.reductions.values()):
            place, *others = self.wanted[number]
            if (
                not others
                and number not in self.roots
                and covers_once(place, self.loop.shape, self.nodes[number].size)
            ):
                self.extras.append(number)
                stores.append(self._addressed("store", number, place, [self.values[number, place]]))
        return stores

    def _term(
        self, op: str, dtype: str, inputs: Iterable[int] = (), place: int = 0, attribute: Hashable = None
    ) -> int:
        return self.terms.setdefault(Term(op, dtype, tuple(inputs), place, attribute), len(self.terms))

    def _addressed(
        self, op: str, number: int, place: Place, inputs: Iterable[int] = (), attribute: Hashable = None
    ) -> int:
        view = View(COUNTER, "int64", *place) if number == COUNTER else view_of(self.plan, number, *place)
        self.views.append(view)
        return self._term(
            op, "int64" if op == "search" else view.dtype, inputs, len(self.views) - 1, attribute
        )

    def _operands(self, node: Node, places: list[Place], first: int = 0) -> list[int]:
        edges = node.inputs
        return [self.values[edges[at % len(edges)].source, places[at]] for at in range(first, len(places))]

    def _cast(self, term: int, source: str, dtype: str) -> int:
        return term if source == dtype else self._term("cast", dtype, [term])

    def _compute(self, number: int, places: list[Place]) -> int:
        node = self.nodes[number]
        source = self.nodes[node.inputs[-1].source].dtype
        if node.kind == "lookup":
            operands = self._operands(node, places, 1)
            return self._addressed(node.op, node.inputs[0].source, places[0], operands, node.attribute)
        if node.op in ("cast", "assign"):
            return self._cast(self._operands(node, places, node.op == "assign")[0], source, node.dtype)
        if node.kind != "reduction":
            return self._term(node.op, node.dtype, self._operands(node, places))

        wide = "float32" if source in _HALVES else source
        operands = [self._cast(term, source, wide) for term in self._operands(node, places)]
        op = node.attribute
        if node.op == "contract":
            op = "add"
            operands = [
                self._term("multiply", wide, operands[at : at + 2]) for at in range(0, len(operands), 2)
            ]
        if op in ("argmax", "argmin"):
            wide = "int32" if math.prod(node.reduced) < 1 << 31 else "int64"
        if self.estimates[number].is_unrolled:
            return self._cast(self._term("fold", wide, operands, attribute=op), wide, node.dtype)
        if op in ("argmax", "argmin"):
            first_row = self.loop.first_row
            counter = Place((0,) * first_row + dense_strides(self.loop.shape[first_row:]))
            operands.append(self._cast(self._addressed("index", COUNTER, counter), "int64", wide))
        term = self._term("reduce", wide, operands, attribute=op)
        self.reductions[term] = number
        return self._cast(term, wide, node.dtype)

    # What only the whole expression shows

    def unsuitable_reductions(self, fused: Fused) -> list[int]:
        if not self.reductions:
            return []
        apart = reductions.better_apart(fused, self.plan.machine)
        # The first node with a term's value is the one that computes it. A contraction's products have none.
        owners = {term: number for (number, _), term in reversed(self.values.items())} | self.reductions
        return [owners[term] for term in apart if owners.get(term) in self.evaluations]

    def excess_arguments(self, fused: Fused) -> list[int]:
        """If there are too many arguments, the node that takes the most with it and still fits a kernel."""
        rank = len(fused.shape)
        limit = self.plan.machine.max_parameter_size // 8 - _OWN_ARGUMENTS - 3 * rank
        if len(fused.views) * (2 + rank) + 2 * len(fused.scalars) <= limit:
            return []
        count = len(fused.describe(self.plan)[1])
        if count <= limit:
            return []
        below: list[int] = []  # For each term, a bit for each term under it that takes arguments.
        for number, term in enumerate(fused.terms):
            bits = (term.op in ADDRESSED or term.op == "scalar") << number
            for source in term.inputs:
                bits |= below[source]
            below.append(bits)
        most = (len(fused.views) + len(fused.scalars)) * limit // count - 1
        taken = [
            (below[term].bit_count(), number)
            for (number, _), term in self.values.items()
            if number in self.evaluations and number not in self.roots
        ]
        return [max([each for each in taken if each[0] <= most] or [min(taken)])[1]] if taken else []
