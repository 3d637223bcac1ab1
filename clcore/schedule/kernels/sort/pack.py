"""Brings any view into the one form that the sorting kernels read: evenly spaced rows of neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from clcore import ir
from clcore.schedule.emit.expressions import ExpressionEmitter, Point
from clcore.schedule.emit.loops import declare_counts, unravel
from clcore.schedule.expression import Expression, FusedLoop
from clcore.schedule.kernels.heuristics import group_size
from clcore.schedule.plans import Plan, View
from clcore.schedule.sizes import round_up


@dataclass(frozen=True)
class Pack:
    expression: Expression
    group: int

    def __str__(self) -> str:
        return "copy into rows"

    def build(self) -> ir.Kernel:
        build = ir.Builder("pack", local_size=self.group)
        emitter = ExpressionEmitter(build, self.expression)
        extents = declare_counts(build, ["extent"] * self.expression.rank)
        at = unravel(build.global_id(), extents[1:])
        with build.when(at[0] < extents[0]):
            emitter.results(Point(at))
        return build.finish()


def packed(plan: Plan, x: View, shape: Sequence[int], any_step: bool = False) -> View:
    """`x` or a copy of it, as a view with strides (pitch, step). The step is 1, unless any will do."""
    fused = FusedLoop.of(x, shape)
    rows = fused._replace(row_rank=1).collapsed()
    if len(rows.shape) == 2 and (any_step or x.strides[-1] == 1 or shape[-1] == 1):
        return x._replace(strides=(rows.views[0].strides[0], x.strides[-1] if any_step else 1))
    copy = plan.scratch_view(x.dtype, shape)
    fused = fused.stored_to(copy).collapsed()
    expression, arguments = fused.describe(plan)
    group = group_size(plan.machine)
    plan.launch(Pack(expression, group), [round_up(fused.size, group)], [group], [*arguments, *fused.shape])
    return copy._replace(strides=(shape[-1], 1))
