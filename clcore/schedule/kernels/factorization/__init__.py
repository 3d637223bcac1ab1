"""LU and Cholesky factorisation, and what follows from them. docs/linalg.md describes the methods.

Each matrix has an int32 status, in which the bit FAILED tells that it is singular, or not positive definite.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from clcore.ir.dtypes import ITEMSIZES, part_dtype
from clcore.schedule.expression import COUNTER, FusedLoop, Term, Terms
from clcore.schedule.graph import Node
from clcore.schedule.kernels.factorization.matrices import (
    SMALL,
    ByColumns,
    ByRows,
    FactorSchedule,
    Matrices,
    Problem,
)
from clcore.schedule.kernels.factorization.serial import FAILED
from clcore.schedule.kernels.factorization.small import Room, Small
from clcore.schedule.kernels.maps import schedule_map
from clcore.schedule.plans import Memory, Plan, View
from clcore.schedule.sizes import ceil_div, floor_power, size_class

__all__ = ["FAILED"]

_PANEL = 32
_TEAM, _SMALL_TEAM = 256, 128  # A GPU's work-group for large matrices, and for several small ones.
_TINY = 8  # Up to this order, a GPU's work-item is enough for a matrix.
_ROW_BYTES = 512  # The longest row of a small matrix, with its right-hand sides, that registers may hold.


class Triangle(NamedTuple):
    is_lower: bool
    is_unit: bool  # Whether the diagonal counts as ones, whatever it holds.


class _Work:
    """One op's choice of method, and its results."""

    def __init__(self, plan: Plan, number: int, *operands: FusedLoop) -> None:
        node = plan.graph.nodes[number]
        self.plan, self.problem = (
            plan,
            Problem(node.op, plan.graph.nodes[node.inputs[0].source].dtype, operands),
        )
        self.results = plan.graph.results(number) if node.row.results > 1 else {0: number}
        self.dtype, self.count = self.problem.dtype, math.prod(self.problem.batch)
        self.room = self._room()
        self.chosen = self._choose()

    def _room(self) -> Room | None:
        """The local memory for a matrix, if one launch can do everything."""
        machine, op, n, width = self.plan.machine, self.problem.op, self.problem.n, self.problem.width
        if not machine.is_gpu or op in ("lu", "triangular") or n > SMALL or width - n > SMALL:
            return None
        room = Room.of(self.dtype, n, width - n)
        fits = room.nbytes <= machine.local_mem_size and room.order <= machine.max_work_group_size
        return room if fits and (room.order + room.sides) * ITEMSIZES[self.dtype] <= _ROW_BYTES else None

    def _choose(self) -> FactorSchedule:
        machine, op, n, width = self.plan.machine, self.problem.op, self.problem.n, self.problem.width
        most = floor_power(machine.max_work_group_size)
        is_serial = n <= SMALL if op == "triangular" else n <= _TINY and width <= 2 * _TINY
        team = min(most, _SMALL_TEAM if self.room else 0 if is_serial else _TEAM) if machine.is_gpu else 0
        panels = (_PANEL,) if op == "cholesky" or n <= SMALL else (16, _PANEL, 64)
        workers = [(size, 4) for size in (0, 32, 64, 256) if size <= most]
        return self.plan.choose(
            f"{op} {self.dtype} {size_class(self.count)} of {size_class(n)}x{size_class(width)}",
            FactorSchedule(_PANEL, team, 4),
            lambda: [
                FactorSchedule(panel, *pair)
                for panel in panels
                for pair in (workers if machine.is_gpu else [(0, 1), (0, 4), (0, 16)])
            ],
        )

    def result(self, which: int, dtype: str, size: int = 1) -> Memory:
        """One of the op's results, of `size` elements for each matrix. It is scratch if it is not wanted."""
        plan, number = self.plan, self.results.get(which)
        return Memory(plan.scratch(dtype, self.count * size) if number is None else plan.store(number))

    def launch_small(self, room: Room, status: Memory, *results: Memory) -> None:
        problem, machine = self.problem, self.plan.machine
        group = min(self.chosen.team or _SMALL_TEAM, machine.max_work_group_size)
        teams = max(min(group // room.order, machine.local_mem_size // room.nbytes), 1)
        described = [operand.describe(self.plan) for operand in problem.operands]
        spec = Small(problem.op, room, teams, tuple(expression for expression, _ in described))
        sizes = self.count, problem.n, problem.width - problem.n, *problem.batch[1:]
        arguments = [status, *sizes, *(each for _, own in described for each in own), *results]
        group = teams * room.order
        self.plan.launch(spec, [ceil_div(self.count, teams) * group], [group], arguments)

    def copy(self) -> Matrices:
        return (ByColumns if self.chosen.team else ByRows)(self.plan, self.problem, self.chosen)

    def factored(self, status: Memory) -> Matrices:
        matrices = self.copy()
        matrices.lu(status, Memory(self.plan.scratch("int64", self.count * self.problem.n)))
        return matrices

    def store(self, values: FusedLoop) -> None:
        """Store result 0."""
        slot = self.result(0, self.dtype, math.prod(values.shape[-2:])).slot
        schedule_map(self.plan, values.stored_to(View.dense(slot, self.dtype, values.shape)).collapsed())


def _without(x: FusedLoop, axis: int) -> FusedLoop:
    return x.with_axes([other for other in range(len(x.shape)) if other != len(x.shape) + axis])


def _lower_triangles(view: View, shape: tuple[int, ...]) -> FusedLoop:
    terms = Terms(shape)

    def index(*strides: int) -> int:
        counter = View(COUNTER, "int64", (0,) * (len(shape) - 2) + strides)
        return terms.include(FusedLoop(shape, (Term("index", "int64"),), (0,), (counter,), ()))

    is_lower = terms.apply("less_equal", index(0, 1), index(1, 0), dtype="bool")
    zero = terms.apply("cast", index(0, 0), dtype=view.dtype)
    return terms.giving(terms.apply("select", is_lower, terms.load(view), zero, dtype=view.dtype))


def schedule_solve(plan: Plan, number: int, a: FusedLoop, b: FusedLoop) -> None:
    b = _without(b, -1)
    work = _Work(plan, number, _without(a, -2), b)
    status = work.result(1, "int32")
    if work.room:
        work.launch_small(work.room, status, work.result(0, work.dtype, math.prod(b.shape[-2:])))
        return
    matrices = work.factored(status)
    matrices.substitute(backward=True, unit=False)
    work.store(FusedLoop.of(matrices.columns_from(matrices.n), b.shape))


def schedule_determinant(plan: Plan, number: int, a: FusedLoop) -> None:
    work = _Work(plan, number, a)
    dtypes = work.dtype, work.dtype, str(part_dtype(work.dtype)), "int32"
    *results, status = [work.result(which, dtype) for which, dtype in enumerate(dtypes)]
    if work.room:
        work.launch_small(work.room, status, *results)
    else:
        work.factored(status).determinants(status, *results)


def schedule_cholesky(plan: Plan, number: int, a: FusedLoop) -> None:
    a = _without(a, -2)
    work = _Work(plan, number, a)
    status = work.result(1, "int32")
    if work.room:
        work.launch_small(work.room, status, work.result(0, work.dtype, math.prod(a.shape[-2:])))
        return
    matrices = work.copy()
    matrices.cholesky(status)
    work.store(_lower_triangles(matrices.columns_from(0), a.shape))


def schedule_lu(plan: Plan, number: int, a: FusedLoop) -> None:
    work = _Work(plan, number, a)
    matrices = work.copy()
    matrices.lu(work.result(2, "int32"), work.result(1, "int64", matrices.n))
    work.store(FusedLoop.of(matrices.columns_from(0), a.shape))


def schedule_triangular(plan: Plan, number: int, a: FusedLoop, b: FusedLoop) -> None:
    b, triangle = _without(b, -1), plan.graph.nodes[number].attribute
    assert isinstance(triangle, Triangle)
    work = _Work(plan, number, _without(a, -2), b)
    matrices = work.copy()
    matrices.substitute(backward=not triangle.is_lower, unit=triangle.is_unit)
    work.store(FusedLoop.of(matrices.columns_from(matrices.n), b.shape))


# The references, in NumPy.


def determinants(node: Any, a: Any) -> Any:
    sign, logarithm = np.linalg.slogdet(a)
    return [np.linalg.det(a), sign, logarithm, FAILED * (sign == 0)][node.attribute]


def solved(node: Node, a: Any, b: Any) -> Any:
    a = a[..., 0, :]
    return FAILED * (np.linalg.det(a) == 0) if node.attribute else np.linalg.solve(a, b[..., 0])


def factored(node: Node, a: Any) -> Any:
    if node.attribute:
        return FAILED * (np.linalg.eigvalsh(a[..., 0, :])[..., 0] <= 0)
    return np.linalg.cholesky(a[..., 0, :])


def lu_factors(node: Any, a: Any) -> Any:
    a, pivots = a.copy(), np.zeros(a.shape[:-1], int)
    for *batch, j in np.ndindex(pivots.shape):
        x = a[tuple(batch)]
        pivots[(*batch, j)] = row = j + np.argmax(abs(x[j:, j].real) + abs(x[j:, j].imag))
        x[[j, row]] = x[[row, j]]
        x[j + 1 :, j] /= x[j, j] or 1
        x[j + 1 :, j + 1 :] -= np.outer(x[j + 1 :, j], x[j, j + 1 :])
    return [a, pivots, FAILED * (np.diagonal(a, 0, -2, -1) == 0).any(-1)][node.attribute]


def substituted(node: Any, a: Any, b: Any) -> Any:
    a = (np.tril if node.attribute.is_lower else np.triu)(a[..., 0, :])
    return np.linalg.solve(np.where(np.eye(a.shape[-1]) * node.attribute.is_unit, 1, a), b[..., 0])
