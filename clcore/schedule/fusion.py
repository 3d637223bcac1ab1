"""Turns a stored node, and all that can be fused into it, into one expression over one loop.

Nodes are visited from the roots down, so that every index at which a node is read is known before its turn.
Then it is computed at those indices, or the loop is reshaped so that it can be, or it is cut: stored by
another kernel and loaded by this one.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from clcore.ir.dtypes import ITEMSIZES, widened
from clcore.schedule import costs
from clcore.schedule.expression import ADDRESSED, COUNTER, FusedLoop, Term
from clcore.schedule.graph import Edge, Node
from clcore.schedule.indexing import AffineIndex, Loop, Split, covers_once, follow
from clcore.schedule.kernels import reduce as reductions
from clcore.schedule.plans import Plan, View
from clcore.schedule.sizes import dense_strides, gcd

_EMBEDDED_ARGUMENTS = 40  # The most that an expression may add to another kind of kernel.
_LONG_ROW = 256  # A row is long if its length is so many times the number of rows.
_OWN_ARGUMENTS = 16  # A kernel may declare so many of its own, and three more for each axis.
# All that a kernel loads is in memory at once, so it may load only a few large results of other kernels.
MOST_TEMPORARIES = 4
_LARGE_TEMPORARY = 16 << 10  # In bytes.


class FusionGroup(NamedTuple):
    """The nodes that share one kernel: its loop, its expression, and what the planner must know of it."""

    loop: Loop
    fused: FusedLoop
    evaluations: dict[int, int]  # How many elements it computes of each node.
    loads: dict[int, list[AffineIndex]]  # Where it reads each node that another kernel stores.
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
    return View(number, node.dtype, strides, offset, gcd(alignment, offset))


def excess_temporaries(plan: Plan, loads: Iterable[int]) -> list[int]:
    """The large intermediate results among those that a kernel loads, if there are too many."""
    nodes, outputs = plan.graph
    found = [number for number in loads if number not in outputs]
    if len(found) > MOST_TEMPORARIES:
        found = [at for at in found if nodes[at].size * ITEMSIZES[nodes[at].dtype] >= _LARGE_TEMPORARY]
    return found if len(found) > MOST_TEMPORARIES else []


def fuse(plan: Plan, start: Loop, stored: set[int]) -> FusionGroup:
    """The kernel for a loop's roots. Its cuts are added to `stored`."""
    while not isinstance(found := attempt(plan, start, stored), FusionGroup):
        stored.update(found)
    return found


def attempt(plan: Plan, loop: Loop, stored: set[int]) -> FusionGroup | list[int]:
    """The kernel for a loop's roots, or else the nodes that must be cut first."""
    estimates = costs.estimate(plan.graph, [number for number, _ in loop.roots], stored)
    walk = _descended(plan, loop, estimates)
    if walk.cuts and all(map(walk.is_shifted, walk.cuts)):
        # Estimates count a shared input once for each way to it. Nested stencils deserve an exact count.
        whole = _descended(plan, loop, estimates, costs.MAX_COPIED_TERMS)
        walk = whole if not whole.cuts and whole.beats_storing() else walk
    if walk.cuts:
        return walk.cuts
    fused = walk.emit().collapsed()
    cuts = walk.unsuitable_reductions(fused) or walk.partial_result() or walk.excess_arguments(fused)
    return cuts or FusionGroup(walk.loop, fused, walk.evaluations, walk.loads, walk.extras)


def _descended(plan: Plan, loop: Loop, estimates: dict[int, costs.Estimate], spare_terms: int = 0) -> _Walk:
    walk = _Walk(plan, loop, estimates, spare_terms)
    while (reshaped := walk.descend()) is not None:
        walk = _Walk(plan, reshaped, estimates, spare_terms)
    return walk


def embed(
    plan: Plan, edge: Edge, shape: tuple[int, ...], stored: set[int], given: int = -1
) -> FusedLoop | None:
    """An edge's value over exactly this shape, for another kind of kernel, which supplies node `given`."""
    strides = tuple([stride if extent > 1 else 0 for stride, extent in zip(edge.strides, shape, strict=True)])
    loop = Loop(shape, ((edge.source, AffineIndex(strides, edge.offset)),))
    walk = _Walk(plan, loop, costs.estimate(plan.graph, [edge.source], stored))
    if walk.descend() is not None or walk.cuts:
        return None
    fused = walk.emit(given, stores=False)
    return fused if len(fused.describe(plan)[1]) <= _EMBEDDED_ARGUMENTS else None


class _Walk:
    def __init__(
        self, plan: Plan, loop: Loop, estimates: dict[int, costs.Estimate], spare_terms: int = 0
    ) -> None:
        self.spare_terms = spare_terms  # What copies of shifted nodes may add, whatever their estimates say.
        self.plan, self.nodes, self.loop, self.estimates = plan, plan.graph.nodes, loop, estimates
        self.kept_size = math.prod(loop.shape[: loop.first_row])
        self.row_size = math.prod(loop.shape[loop.first_row :])
        self.roots: dict[int, list[AffineIndex]] = {}
        # For each node and each index at which it is read, the indices of its inputs.
        self.wanted: dict[int, dict[AffineIndex, list[AffineIndex]]] = {}
        for number, index in loop.roots:
            self.roots.setdefault(number, []).append(index)
            self.wanted.setdefault(number, {})[index] = []
        self.evaluations: dict[int, int] = {}
        self.loads: dict[int, list[AffineIndex]] = {}
        self.extras: list[int] = []
        self.cuts: list[int] = []
        self.terms: dict[Term, int] = {}
        self.views: list[View] = []
        self.scalars: list[int] = []
        self.values: dict[tuple[int, AffineIndex], int] = {}
        self.reductions: dict[int, int] = {}  # The node of each reduce term.

    # From the roots down

    def descend(self) -> Loop | None:
        """Decide whether each node is fused or cut. If the loop must change first, return the new one."""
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
        indices, is_root = self.wanted[number], number in self.roots
        first_row, shape = loop.first_row, loop.shape
        evaluations = self.kept_size * sum(
            [self.row_size if any(at.strides[first_row:]) else 1 for at in indices]
        )
        self.evaluations[number] = evaluations
        if is_root and len(indices) > len(self.roots[number]):
            return False
        copies = len(indices) * len(self.roots) // len(loop.roots)  # An unrolled axis has been allowed for.
        if self.spare_terms > 0 and self.is_shifted(number):
            self.spare_terms -= (len(indices) - 1) * len(node.inputs)
            return self.spare_terms > 0
        if not is_root and copies > 1 and copies * estimate.terms > costs.MAX_COPIED_TERMS:
            return False
        needs_row = node.kind == "reduction" and not estimate.is_unrolled
        if evaluations <= node.size and not needs_row:
            return True

        still = [axis for axis in range(first_row) if not any(at.strides[axis] for at in indices)]
        repeats = math.prod([shape[axis] for axis in still])
        may_reshape = not writes_by_schedule(self.nodes[loop.roots[-1][0]])
        may_add_row = may_reshape and not loop.row_rank
        if may_add_row and repeats > 1 and repeats in estimate.rows:
            return loop.with_row(still)
        if needs_row:
            if may_add_row and repeats == 1 and evaluations <= node.size:
                return loop.with_new_row(node.reduced)
            if loop.row_rank and evaluations <= node.size and repeats == 1:
                is_per_row = not any(any(at.strides[first_row:]) for at in indices)
                return is_per_row and self.row_size == math.prod(node.reduced)
        elif not is_root and not costs.is_worth_storing(node, estimate.cost, evaluations, self.plan.machine):
            return True
        # Across a short axis, such as x, y and z, one work-item can share the value among its results.
        if may_reshape and 1 < repeats <= costs.SHORT and self.kept_size >= costs.MANY_ROWS:
            copies = repeats * len(loop.roots) // len(self.roots)
            if copies * len(self.estimates) <= 2 * costs.MAX_COPIED_TERMS:
                return loop.unrolled(still[-1])
        return False

    def is_shifted(self, number: int) -> bool:
        """Whether a node is read in several places, as by a stencil, none of which broadcasts it."""
        node, count = self.nodes[number], len(self.wanted[number])
        is_map = node.kind == "elementwise" and number not in self.roots and not self.estimates[number].rows
        return is_map and count > 1 and self.evaluations[number] <= count * node.size

    def beats_storing(self) -> bool:
        """Whether this kernel costs less than one for each node that is read through several views."""
        nodes, machine, load = self.nodes, self.plan.machine, costs.cost_of("load", "")
        views: dict[int, set[Edge]] = {}
        extra = 0
        for number, evaluations in self.evaluations.items():
            node = nodes[number]
            extra += (evaluations - node.size) * costs.cost_of(node.op, node.dtype, node.attribute)
            for edge in node.inputs:
                views.setdefault(edge.source, set()).add(edge)
        size = self.kept_size * self.row_size
        for number, edges in views.items():
            if number in self.evaluations and len(edges) > 1:
                extra -= costs.storing(nodes[number], machine) + len(edges) * size * load
            elif number not in self.evaluations and nodes[number].op != "scalar":
                extra += (len(self.wanted.get(number, edges)) - len(edges)) * size * load
        return extra <= 0

    def _follow(self, number: int) -> Loop | bool:
        node, loop, indices = self.nodes[number], self.loop, self.wanted[number]
        domain = node.domain
        for index, inputs in indices.items():
            for inside in self._in_domain(number, index):
                for edge in node.inputs:
                    found = follow(inside, loop.shape, domain, edge)
                    if not isinstance(found, AffineIndex):
                        return loop.split(*found) if isinstance(found, Split) else False
                    inputs.append(found)
        # The source of these is memory that they address themselves.
        skipped = node.kind in ("lookup", "write")
        for inputs in indices.values():
            for at, index in enumerate(inputs[skipped:], skipped):
                self.wanted.setdefault(node.inputs[at % len(node.inputs)].source, {}).setdefault(index, [])
        return True

    def _in_domain(self, number: int, index: AffineIndex) -> list[AffineIndex]:
        """The indices in a node's domain that go into its value at one index."""
        node = self.nodes[number]
        if node.kind != "reduction":
            return [index]
        length, loop = math.prod(node.reduced), self.loop
        strides = tuple([stride * length for stride in index.strides])
        if self.estimates[number].is_unrolled:
            return [AffineIndex(strides, index.offset * length + at) for at in range(length)]
        row = dense_strides(loop.shape[loop.first_row :])
        return [AffineIndex(strides[: loop.first_row] + row, index.offset * length)]

    # From the leaves up

    def emit(self, given: int = -1, *, stores: bool = True) -> FusedLoop:
        results: list[int] = []
        for number in sorted(self.wanted):
            node = self.nodes[number]
            for index, inputs in self.wanted[number].items():
                if number == given:
                    value = self._term("given", node.dtype)
                elif node.op == "scalar":
                    if number not in self.scalars:
                        self.scalars.append(number)
                    value = self._term("scalar", node.dtype, entry=self.scalars.index(number))
                elif number not in self.evaluations:
                    value = self._addressed("index" if node.op == "index" else "load", number, index)
                    if node.kind != "leaf":
                        self.loads.setdefault(number, []).append(index)
                elif writes_by_schedule(node):
                    results += self._operands(node, inputs, 1)
                    continue
                else:
                    value = self._compute(number, inputs)
                    if node.kind == "lookup" and self.nodes[node.inputs[0].source].op != "buffer":
                        self.loads.setdefault(node.inputs[0].source, [])
                self.values[number, index] = value
        for number, index in self.loop.roots:
            node = self.nodes[number]
            if not writes_by_schedule(node):
                value = self.values[number, index]
                if node.op == "assign":
                    number, index = node.inputs[0].source, self.wanted[number][index][0]
                results.append(self._addressed("store", number, index, [value]) if stores else value)
        results += self._keep_totals()
        return FusedLoop(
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
            index, *others = self.wanted[number]
            if (
                not others
                and number not in self.roots
                and covers_once(index, self.loop.shape, self.nodes[number].size)
            ):
                self.extras.append(number)
                stores.append(self._addressed("store", number, index, [self.values[number, index]]))
        return stores

    def _term(
        self, op: str, dtype: str, inputs: Iterable[int] = (), entry: int = 0, attribute: Hashable = None
    ) -> int:
        return self.terms.setdefault(Term(op, dtype, tuple(inputs), entry, attribute), len(self.terms))

    def _addressed(
        self, op: str, number: int, index: AffineIndex, inputs: Iterable[int] = (), attribute: Hashable = None
    ) -> int:
        view = View(COUNTER, "int64", *index) if number == COUNTER else view_of(self.plan, number, *index)
        self.views.append(view)
        return self._term(
            op, "int64" if op == "search" else view.dtype, inputs, len(self.views) - 1, attribute
        )

    def _operands(self, node: Node, indices: list[AffineIndex], first: int = 0) -> list[int]:
        edges = node.inputs
        return [self.values[edges[at % len(edges)].source, indices[at]] for at in range(first, len(indices))]

    def _cast(self, term: int, source: str, dtype: str) -> int:
        return term if source == dtype else self._term("cast", dtype, [term])

    def _compute(self, number: int, indices: list[AffineIndex]) -> int:
        node = self.nodes[number]
        source = self.nodes[node.inputs[-1].source].dtype
        if node.kind == "lookup":
            operands = self._operands(node, indices, 1)
            return self._addressed(node.op, node.inputs[0].source, indices[0], operands, node.attribute)
        if node.op in ("cast", "assign"):
            return self._cast(self._operands(node, indices, node.op == "assign")[0], source, node.dtype)
        if node.kind != "reduction":
            return self._term(node.op, node.dtype, self._operands(node, indices), attribute=node.attribute)

        wide = widened(source)
        operands = [self._cast(term, source, wide) for term in self._operands(node, indices)]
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
            counter = AffineIndex((0,) * first_row + dense_strides(self.loop.shape[first_row:]))
            operands.append(self._cast(self._addressed("index", COUNTER, counter), "int64", wide))
        term = self._term("reduce", wide, operands, attribute=op)
        self.reductions[term] = number
        return self._cast(term, wide, node.dtype)

    # What only the whole expression shows

    def unsuitable_reductions(self, fused: FusedLoop) -> list[int]:
        if not self.reductions:
            return []
        apart = reductions.better_apart(fused, self.plan.machine)
        # The first node with a term's value is the one that computes it. A contraction's products have none.
        owners = {term: number for (number, _), term in reversed(self.values.items())} | self.reductions
        return [owners[term] for term in apart if owners.get(term) in self.evaluations]

    def partial_result(self) -> list[int]:
        """If there are too many temporaries, the node to cut: the one that uses up the most that may meet."""
        below = {number: {number} for number in excess_temporaries(self.plan, self.loads)}
        options = []
        for number in sorted(self.evaluations) if below else ():
            node = self.nodes[number]
            below[number] = used = set().union(*[below.get(edge.source, ()) for edge in node.inputs])
            is_possible = number not in self.roots and 1 < len(used) <= MOST_TEMPORARIES
            if is_possible and node.size < sum([self.nodes[at].size for at in used]):
                options.append((len(used), number))
        return [max(options)[1]] if options else []

    def excess_arguments(self, fused: FusedLoop) -> list[int]:
        """If there are too many arguments, the node to cut: the one with the most that still fit a kernel."""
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
