"""Matrix multiplication. docs/matmul.md describes the kernels."""

from __future__ import annotations

import math
from collections.abc import Callable

from clcore.schedule.expression import Epilogue
from clcore.schedule.kernels.matmul.aligning import copied_bytes
from clcore.schedule.kernels.matmul.cpu import schedule_on_cpu
from clcore.schedule.kernels.matmul.gpu import schedule_on_gpu
from clcore.schedule.kernels.matmul.mma import LANES, schedule_mma
from clcore.schedule.kernels.matmul.output import Destination
from clcore.schedule.kernels.matmul.problem import Problem, is_matmul
from clcore.schedule.kernels.matmul.wgmma import schedule_wgmma
from clcore.schedule.plans import Machine, Plan, View

__all__ = ["is_matmul", "schedule_matmul"]

# For each compute unit, the multiply-adds that repay a launch to align an operand, and a ring's set-up.
_ALIGNING_VOLUME = 1 << 19
_WGMMA_VOLUME = 1 << 19


def _family(problem: Problem, machine: Machine) -> Callable[[Plan, Problem, Destination], None]:
    if not machine.is_gpu:
        return schedule_on_cpu
    if machine.ptx < 80 or problem.dtype not in ("float16", "bfloat16"):
        return schedule_on_gpu
    _, m, n, k = problem.sizes
    volume, copies = math.prod(problem.sizes) // machine.compute_units, copied_bytes(problem, LANES)
    if copies and (volume < _ALIGNING_VOLUME or min(m, n) < 32 or copies > machine.max_alloc_size):
        return schedule_on_gpu
    is_large = volume >= _WGMMA_VOLUME and k >= 64 and m * n >= 64 * 64
    return schedule_wgmma if machine.ptx == 90 and is_large else schedule_mma


def schedule_matmul(plan: Plan, number: int, a: View, b: View, epilogue: Epilogue | None = None) -> None:
    """Store the contraction `number` of `a` and `b`, or else the node that its epilogue makes of it."""
    problem = Problem.of(plan.graph.nodes[number], a, b)
    _family(problem, plan.machine)(plan, problem, Destination(plan, problem, number, epilogue))
