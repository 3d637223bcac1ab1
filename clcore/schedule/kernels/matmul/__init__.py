"""Matrix multiplication. docs/matmul.md describes the kernels."""

from __future__ import annotations

import math
from collections.abc import Callable

from clcore.ir.dtypes import FLOAT32, FLOAT64, part_dtype
from clcore.schedule.expression import Epilogue, FusedLoop, Terms
from clcore.schedule.graph import Edge, Node
from clcore.schedule.kernels.matmul.aligning import copied_bytes
from clcore.schedule.kernels.matmul.cpu import schedule_on_cpu
from clcore.schedule.kernels.matmul.dmma import schedule_dmma
from clcore.schedule.kernels.matmul.gpu import schedule_on_gpu
from clcore.schedule.kernels.matmul.mma import LANES, schedule_mma
from clcore.schedule.kernels.matmul.output import Destination, unchanged
from clcore.schedule.kernels.matmul.problem import Problem, is_matmul
from clcore.schedule.kernels.matmul.wgmma import schedule_wgmma
from clcore.schedule.kernels.reduce import schedule_reduction
from clcore.schedule.plans import Machine, Plan, View

__all__ = ["is_matmul", "multiply_into", "schedule_matmul"]

# For each compute unit, the multiply-adds that repay a launch to align an operand, and a ring's set-up.
_ALIGNING_VOLUME = 1 << 19
_WGMMA_VOLUME = 1 << 19
_WIDENING_SIDE = 24  # From here on, float32 is faster when it is widened for the tensor cores.
_SMALL_AREA, _SHORT_SUM = 256, 32  # Within both, float64 is faster in the portable kernel's small tiles.


def _takes_float64_tensor_cores(problem: Problem, machine: Machine) -> bool:
    part, (_, m, n, k) = part_dtype(problem.dtype), problem.sizes
    if part is FLOAT32:
        return machine.ptx == 90 and machine.has_fast_float64 and min(m, n, k) >= _WIDENING_SIDE
    # Consumer GPUs, which come between and after these, gain nothing.
    return part is FLOAT64 and machine.ptx in (80, 90) and (m * n > _SMALL_AREA or k > _SHORT_SUM)


def _family(problem: Problem, machine: Machine) -> Callable[[Plan, Problem, Destination], None]:
    if not machine.is_gpu:
        return schedule_on_cpu
    if _takes_float64_tensor_cores(problem, machine):
        return schedule_dmma
    if machine.ptx < 80 or not part_dtype(problem.dtype).is_half:
        return schedule_on_gpu
    _, m, n, k = problem.sizes
    volume, copies = math.prod(problem.sizes) // machine.compute_units, copied_bytes(problem, LANES)
    if copies and (volume < _ALIGNING_VOLUME or min(m, n) < 32 or copies > machine.max_alloc_size):
        return schedule_on_gpu
    is_large = volume >= _WGMMA_VOLUME and k >= 64 and m * n >= 64 * 64
    return schedule_wgmma if machine.ptx == 90 and is_large else schedule_mma


def schedule_matmul(plan: Plan, number: int, a: View, b: View, epilogue: Epilogue | None = None) -> None:
    """Store the contraction `number` of `a` and `b`, or else the node that its epilogue makes of it."""
    node = plan.graph.nodes[number]
    number, fused = epilogue or (number, unchanged(node.shape, node.dtype))
    # A reshape may lie between the product and that node, so the node's own shape does not count.
    target = View.dense(plan.store(number), plan.graph.nodes[number].dtype, node.shape)
    _launch(plan, Problem.of(node, a, b), target, fused)


def _launch(plan: Plan, problem: Problem, target: View, epilogue: FusedLoop) -> None:
    _family(problem, plan.machine)(plan, problem, Destination(plan, problem, target, epilogue))


def multiply_into(
    plan: Plan, target: View, a: View, b: View, shape: tuple[int, ...], depth: int, *, subtracts: bool = False
) -> None:
    """target = a @ b, for another schedule. The views are stacks of matrices; `shape` is the target's.

    If it `subtracts`, target -= a @ b, and the target must share no element with a or b.
    """
    a = a._replace(strides=(*a.strides[:2], 0, a.strides[2]))
    b = b._replace(strides=(b.strides[0], 0, b.strides[2], b.strides[1]))
    node = Node("contract", target.dtype, shape, (Edge(a.slot, a.strides), Edge(b.slot, b.strides)), (depth,))
    if is_matmul(node):
        terms = Terms(shape)
        total = terms.include(unchanged(shape, target.dtype))
        result = terms.apply("subtract", terms.load(target), total) if subtracts else total
        _launch(plan, Problem.of(node, a, b), target, terms.giving(result))
        return
    terms, target = Terms(node.domain, row_rank=1), target._replace(strides=(*target.strides, 0))
    total = terms.apply("reduce", terms.apply("multiply", terms.load(a), terms.load(b)), attribute="add")
    result = terms.apply("subtract", terms.load(target), total) if subtracts else total
    schedule_reduction(plan, terms.stored(result, target))
