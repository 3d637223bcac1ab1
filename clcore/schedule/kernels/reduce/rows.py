"""Row kernels: any number of reductions over the same axes, with elementwise work between and after them.

The kernel passes over its row once for each level of reductions, and once more if it stores values that
depend on the last. In a split kernel, the first coordinate tells which part of the row to take.
"""

from __future__ import annotations

from typing import NamedTuple

from clcore import ir
from clcore.schedule.emit.expressions import ExpressionEmitter, Point
from clcore.schedule.emit.monoids import Accumulator, Monoid
from clcore.schedule.expression import Expression, needed_terms
from clcore.schedule.math.elements import Element


class Pass(NamedTuple):
    reductions: list[int]
    stores: list[int]
    operands: list[int]  # The inputs of the reductions and the stores.


class Rows:
    """What the two families share: the passes, and the values that last for a whole row."""

    def __init__(self, build: ir.Builder, expression: Expression, row_rank: int) -> None:
        self.build, self.expression, self.terms = build, expression, expression.terms
        self.emitter = ExpressionEmitter(build, expression)
        self.row_rank, self.kept_rank = row_rank, expression.rank - row_rank
        self.varying = expression.varying(range(self.kept_rank, expression.rank))
        levels: list[int] = []
        passes: dict[int, Pass] = {}
        for number, term in enumerate(self.terms):
            level = max([levels[source] for source in term.inputs], default=0)
            levels.append(level + (term.op == "reduce"))
            if term.op == "reduce" or (term.op == "store" and self.varying[number]):
                each = passes.setdefault(level, Pass([], [], []))
                (each.reductions if term.op == "reduce" else each.stores).append(number)
                each.operands.extend(term.inputs)
        self.passes = [passes[level] for level in sorted(passes)]
        self.last_stores = [number for number in expression.results if not self.varying[number]]

    def prepare(self, each: Pass, point: Point, known: dict[int, Element]) -> None:
        """Evaluate what a pass needs that does not change along the row."""
        needed = needed_terms(self.terms, each.operands, known)
        self.emitter.emit([number for number in needed if not self.varying[number]], point, known)

    def accumulators(self, each: Pass, lanes: int, is_short: bool = False) -> dict[int, Accumulator]:
        found = {}
        for number in each.reductions:
            term = self.terms[number]
            monoid = Monoid.of(term, self.terms[term.inputs[0]].dtype)
            found[number] = Accumulator(self.build, monoid, lanes, is_short)
        return found

    def accumulate(
        self, accumulators: dict[int, Accumulator], known: dict[int, Element], where: ir.Value | None = None
    ) -> None:
        for number, accumulator in accumulators.items():
            accumulator.add([known[source] for source in self.terms[number].inputs], where)
