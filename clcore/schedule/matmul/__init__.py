"""Matrix multiplication. docs/matmul.md describes the kernels."""

from __future__ import annotations

from clcore.schedule.expression import Epilogue
from clcore.schedule.matmul.cpu import schedule_on_cpu
from clcore.schedule.matmul.gpu import schedule_on_gpu
from clcore.schedule.matmul.output import Destination
from clcore.schedule.matmul.problem import Problem, is_matmul
from clcore.schedule.plans import Plan, View

__all__ = ["is_matmul", "schedule_matmul"]


def schedule_matmul(plan: Plan, number: int, a: View, b: View, epilogue: Epilogue | None = None) -> None:
    """Store the contraction `number` of `a` and `b`, or else the node that its epilogue makes of it."""
    problem = Problem.of(plan.graph.nodes[number], a, b)
    schedule = schedule_on_gpu if plan.machine.is_gpu else schedule_on_cpu
    schedule(plan, problem, Destination(plan, problem, number, epilogue))
