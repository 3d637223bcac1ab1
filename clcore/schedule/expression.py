"""A fused loop, split into what decides a kernel's source and what a launch passes.

A `FusedLoop` has all of it: terms, slots, strides and sizes. Its `describe()` gives the `Expression`, which
has no slot or size and so can be part of a kernel's spec, and the arguments that fill in the rest.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from clcore.ir.dtypes import PARTS, part_count
from clcore.schedule.costs import cost_of
from clcore.schedule.plans import Argument, Memory, Offset, Plan, Scalar, View
from clcore.schedule.sizes import merge_axes

ADDRESSED = frozenset({"load", "store", "index", "gather", "search"})
COUNTER = -1  # The slot of an index that counts from 0, and belongs to no leaf.
NARROW_LIMIT = (1 << 31) - (1 << 24)  # This leaves room for the work-items that pass the end.


class Term(NamedTuple):
    """One step of an expression. Beside "cast", "call" and the ops of `elements.py`, its op may be:

    load, index, gather, search   As in a graph, through view number `entry`.
    store                         Writes its input through view number `entry`.
    scalar                        Scalar number `entry`.
    given                         Value number `entry` of those that the kernel supplies.
    reduce                        Its input combined over the row axes. A second input is the position for
                                  an argmax, or an exponent that scales each factor of a product.
    fold                          Its inputs combined, as a reduction over them would.
    """

    op: str
    dtype: str
    inputs: tuple[int, ...] = ()  # Earlier terms.
    entry: int = 0
    attribute: Hashable = None

    @property
    def cost(self) -> int:
        return cost_of(self.op, self.dtype, self.attribute)


def needed_terms(terms: Sequence[Term], wanted: Iterable[int], known: Iterable[int] = ()) -> list[int]:
    """The terms that must be evaluated to get from the known ones to the wanted ones, in order."""
    pending, seen, needed = list(wanted), set(known), []
    while pending:
        number = pending.pop()
        if number not in seen:
            seen.add(number)
            needed.append(number)
            pending += terms[number].inputs
    return sorted(needed)


class Access(NamedTuple):
    """What a kernel's source shows of a view."""

    pointer: int | None  # None for an index, which has no memory.
    layout: int
    has_offset: bool


class Expression(NamedTuple):
    terms: tuple[Term, ...]
    results: tuple[int, ...]
    rank: int
    accesses: tuple[Access, ...]
    layouts: tuple[tuple[int | None, ...], ...]  # Strides: 0, 1, -1, or None for one that is an argument.
    pointers: tuple[str, ...]  # Their dtypes.
    scalars: tuple[str, ...]
    narrow: bool  # Whether a position within a view fits 32 bits, and the device gains by that.
    is_gpu: bool

    def strides(self, term: Term) -> tuple[int | None, ...]:
        return self.layouts[self.accesses[term.entry].layout]

    def varying(self, axes: Iterable[int]) -> list[bool]:
        """For each term, whether it changes along any of the axes, which must include all or no row axes."""
        axes = tuple(axes)
        over_rows = self.rank - 1 in axes
        found: list[bool] = []
        for term in self.terms:
            found.append(
                not (term.op == "reduce" and over_rows)
                and (
                    term.op == "given"
                    or (term.op in ADDRESSED and any(self.strides(term)[axis] != 0 for axis in axes))
                    or any(found[source] for source in term.inputs)
                )
            )
        return found

    def __str__(self) -> str:
        return " ".join(
            str(term.attribute) if term.op in ("reduce", "call") else term.op for term in self.terms
        )


class FusedLoop(NamedTuple):
    shape: tuple[int, ...]  # The loop's extents. The last `row_rank` axes are those that are reduced.
    terms: tuple[Term, ...]
    results: tuple[int, ...]
    views: tuple[View, ...]
    scalars: tuple[int, ...]  # Their slots.
    row_rank: int = 0

    @classmethod
    def of(cls, view: View, shape: Sequence[int]) -> FusedLoop:
        """The expression that loads a view."""
        return cls(tuple(shape), (Term("load", view.dtype),), (0,), (view,), ())

    def stored_to(self, view: View) -> FusedLoop:
        """The same loop, ending in a store of its one result."""
        store = Term("store", view.dtype, self.results, len(self.views))
        return self._replace(
            terms=(*self.terms, store), results=(len(self.terms),), views=(*self.views, view)
        )

    def sliced(self, axis: int, start: int, count: int, step: int = 1) -> FusedLoop:
        views = tuple([view.sliced(axis, start, step) for view in self.views])
        return self._replace(shape=(*self.shape[:axis], count, *self.shape[axis + 1 :]), views=views)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_narrow(self) -> bool:
        """Whether 32 bits hold every coordinate, and every distance within a view."""
        first_row = len(self.shape) - self.row_rank
        return max(
            math.prod(self.shape[:first_row]), math.prod(self.shape[first_row:])
        ) < NARROW_LIMIT and all(
            sum([abs(stride) * extent for stride, extent in zip(view.strides, self.shape, strict=True)])
            < NARROW_LIMIT
            for view in self.views
        )

    @property
    def is_complex(self) -> bool:
        return any(term.dtype in PARTS for term in self.terms)

    @property
    def cost(self) -> int:
        return sum([term.cost for term in self.terms])

    def memory_views(self) -> list[View]:
        """The views that are loaded or stored at the loop's coordinates."""
        return [self.views[term.entry] for term in self.terms if term.op in ("load", "store")]

    def is_aligned(self, lanes: int, axis: int = -1) -> bool:
        """Whether `aligned=True` may be promised for vectors that start at multiples of `lanes` on `axis`."""
        axis %= len(self.shape)
        return all(
            view.alignment % lanes == 0
            and not any(stride % lanes for other, stride in enumerate(view.strides) if other != axis)
            for view in self.memory_views()
            if view.strides[axis] == 1
        )

    def with_axes(self, axes: Sequence[int]) -> FusedLoop:
        """The same loop with its axes reordered. An axis that is left out stays at coordinate 0."""
        views = [view._replace(strides=tuple([view.strides[axis] for axis in axes])) for view in self.views]
        return self._replace(shape=tuple([self.shape[axis] for axis in axes]), views=tuple(views))

    def collapsed(self) -> FusedLoop:
        """The same loop with adjacent axes merged. It keeps at least one axis, and one of its row if any."""
        first_row = len(self.shape) - self.row_rank
        axes = [(n, tuple([view.strides[at] for view in self.views])) for at, n in enumerate(self.shape)]
        kept, row = merge_axes(axes[:first_row]), merge_axes(axes[first_row:])
        # An axis of one element takes the commonest strides, so that it needs no kernel of its own.
        if not kept:
            kept = [(1, (0 if self.row_rank else 1,) * len(self.views))]
        if self.row_rank and not row:
            varying = self._inside_reductions()
            row = [(1, tuple([int(entry in varying) for entry in range(len(self.views))]))]
        axes = kept + row
        views = [
            View(view.slot, view.dtype, tuple([axis[1][entry] for axis in axes]), view.offset, view.alignment)
            for entry, view in enumerate(self.views)
        ]
        shape = tuple([extent for extent, _ in axes])
        return FusedLoop(shape, self.terms, self.results, tuple(views), self.scalars, len(row))

    def _inside_reductions(self) -> set[int]:
        """The entries of the loads that reductions read."""
        operands = [source for term in self.terms if term.op == "reduce" for source in term.inputs]
        inside = needed_terms(self.terms, operands)
        return {self.terms[number].entry for number in inside if self.terms[number].op in ("load", "index")}

    def pruned(self) -> FusedLoop:
        """The same loop without the terms, views and scalars that the results do not need."""
        moved: dict[int, int] = {}
        terms, views, scalars = [], [], []
        for number in needed_terms(self.terms, self.results):
            op, dtype, inputs, entry, attribute = self.terms[number]
            if op in ADDRESSED:
                views.append(self.views[entry])
                entry = len(views) - 1
            elif op == "scalar":
                scalars.append(self.scalars[entry])
                entry = len(scalars) - 1
            terms.append(Term(op, dtype, tuple([moved[source] for source in inputs]), entry, attribute))
            moved[number] = len(moved)
        results = tuple([moved[number] for number in self.results])
        return FusedLoop(self.shape, tuple(terms), results, tuple(views), tuple(scalars), self.row_rank)

    def describe(self, plan: Plan) -> tuple[Expression, list[Argument]]:
        nodes = plan.graph.nodes
        pointers: dict[tuple[int, str], int] = {}
        layouts: dict[tuple[int, ...], int] = {}
        accesses, offsets = [], []
        for slot, dtype, strides, offset, _ in self.views:
            op = "index" if slot == COUNTER else nodes[slot].op if slot < len(nodes) else "scratch"
            has_offset = (op in ("buffer", "index") and slot != COUNTER) or offset != 0
            pointer = None if op == "index" else pointers.setdefault((slot, dtype), len(pointers))
            accesses.append(Access(pointer, layouts.setdefault(strides, len(layouts)), has_offset))
            if has_offset:
                offsets.append(Offset(slot, offset))
        scalars = tuple([nodes[slot].dtype for slot in self.scalars])
        expression = Expression(
            self.terms,
            self.results,
            len(self.shape),
            tuple(accesses),
            tuple([tuple([step if -1 <= step <= 1 else None for step in layout]) for layout in layouts]),
            tuple([dtype for _, dtype in pointers]),
            scalars,
            plan.machine.is_gpu and self.is_narrow,
            plan.machine.is_gpu,
        )
        arguments: list[Argument] = [Memory(slot) for slot, _ in pointers]
        arguments += offsets
        arguments += [stride for layout in layouts for stride in layout if not -1 <= stride <= 1]
        for slot, dtype in zip(self.scalars, scalars, strict=True):
            arguments += [Scalar(slot, part) for part in range(part_count(dtype))]
        return expression, arguments


class Terms:
    """Builds a `FusedLoop` for a schedule's own elementwise work. A value is a term's number."""

    def __init__(self, shape: tuple[int, ...], row_rank: int = 0) -> None:
        self.shape, self._fused = shape, FusedLoop(shape, (), (), (), (), row_rank)

    def include(self, other: FusedLoop) -> int:
        """The result of another expression over the same shape."""
        _, terms, _, views, scalars, _ = self._fused
        moved = [
            term._replace(
                inputs=tuple([source + len(terms) for source in term.inputs]),
                entry=term.entry
                + (len(views) if term.op in ADDRESSED else len(scalars) * (term.op == "scalar")),
            )
            for term in other.terms
        ]
        self._fused = self._fused._replace(
            terms=(*terms, *moved), views=views + other.views, scalars=scalars + other.scalars
        )
        return other.results[0] + len(terms)

    def load(self, view: View) -> int:
        return self.include(FusedLoop.of(view, self.shape))

    def apply(self, op: str, *inputs: int, dtype: str = "", attribute: Hashable = None) -> int:
        """An op's result, which by default has the dtype of its first input."""
        terms = self._fused.terms
        term = Term(op, dtype or terms[inputs[0]].dtype, inputs, 0, attribute)
        self._fused = self._fused._replace(terms=(*terms, term))
        return len(terms)

    def giving(self, *results: int) -> FusedLoop:
        return self._fused._replace(results=results)

    def stored(self, value: int, view: View) -> FusedLoop:
        return self.giving(value).stored_to(view).collapsed()


class Epilogue(NamedTuple):
    """Elementwise work on a product or a stencil. Its one result is node `number`, in C order."""

    number: int
    fused: FusedLoop  # Over the product's shape. The product, in its node's dtype, is the one given value.
