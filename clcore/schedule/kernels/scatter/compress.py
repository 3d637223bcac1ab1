"""The op behind `a[mask]`, which is a scatter to a new array."""

from __future__ import annotations

from clcore.schedule.expression import FusedLoop, Terms
from clcore.schedule.kernels.scatter import scatter_to
from clcore.schedule.plans import Plan


def schedule_compress(plan: Plan, number: int, *operands: FusedLoop) -> None:
    axes = range(1, len(operands[0].shape))
    terms = Terms(operands[0].shape[1:])
    x, mask, position, fits = [terms.include(each.with_axes(axes)) for each in operands]
    fused = terms.giving(position, x, terms.apply("bitwise_and", mask, fits))
    scatter_to(plan, None, plan.result_view(number), plan.graph.nodes[number].size, fused.collapsed())
