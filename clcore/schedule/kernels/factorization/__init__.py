"""LU and Cholesky factorisation, and what follows from them.

A matrix is halved until its panels are narrow, which leaves nearly all the work to matrix products. Each
matrix has an int32 status, in which the bit FAILED tells that it is singular, or not positive definite.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from clcore.ir.dtypes import ITEMSIZES, part_count, part_dtype
from clcore.schedule.expression import FusedLoop, Terms
from clcore.schedule.graph import Node
from clcore.schedule.kernels.factorization.kernels import FAILED, Determinant, Panel, Substitution
from clcore.schedule.kernels.factorization.whole import Whole
from clcore.schedule.kernels.maps import schedule_map
from clcore.schedule.kernels.matmul import multiply_into
from clcore.schedule.plans import Argument, KernelSpec, Memory, Plan, View
from clcore.schedule.sizes import ceil_div, floor_power, size_class

__all__ = ["FAILED"]

_PANEL = 32
_TINY = 8  # Up to this order, with as many right-hand sides, a GPU's work-item takes a matrix by itself.
_WORK_PER_ITEM = 1 << 15  # On a CPU, fewer multiplications are not worth another thread.


@dataclass(frozen=True)
class FactorSchedule:
    panel: int  # The most columns that one launch factors.
    team: int  # On a GPU, the work-items that share a matrix, or 0 for a matrix each.
    items: int  # On a CPU, the work-items for each compute unit.


class Triangle(NamedTuple):
    is_lower: bool
    is_unit: bool  # Whether the diagonal counts as ones, whatever it holds.


def pitch_for(rows: int, width: int, dtype: str) -> int:
    """The elements from row to row: an odd number of cache lines, so a column spreads over the cache."""
    line = 64 // ITEMSIZES[dtype]
    return width if rows <= _PANEL else (ceil_div(width, line) | 1) * line


def _middle(start: int, stop: int) -> int:
    """A power of two from the start, so that the products have few shapes, and aligned ones."""
    return start + floor_power(stop - start - 1)


class _Matrices:
    """Room for a copy of square matrices to factor in place, with any right-hand sides beside them."""

    def __init__(self, plan: Plan, number: int, a: FusedLoop, b: FusedLoop | None = None) -> None:
        node, machine = plan.graph.nodes[number], plan.machine
        self.plan, self.is_cholesky = plan, node.op == "cholesky"
        self.results = plan.graph.results(number) if node.row.results > 1 else {0: number}
        self.dtype = dtype = plan.graph.nodes[node.inputs[0].source].dtype
        *batch, n, _ = a.shape
        self.count, self.n, self.width = math.prod(batch), n, n + (b.shape[-1] if b else 0)
        self.pitch = pitch_for(n, self.width, dtype)
        size = self.count * n * self.pitch
        self.slot = self.result(0, dtype, size) if self.is_cholesky else plan.scratch(dtype, size)
        self.operands, self._status = [a, b] if b else [a], node.row.results - 1
        self.stack = View.dense(self.slot, dtype, (*batch, n, self.pitch))

        most = floor_power(machine.max_work_group_size)
        self.group = min(most, 64) if machine.is_gpu else 1
        self.lanes = 1 if machine.is_gpu else min(max(machine.vector_bytes, 16), 64) // ITEMSIZES[dtype]
        is_tiny = n <= _TINY and self.width <= 2 * _TINY
        team = min(most, 32 if self.width <= 64 else 256) if machine.is_gpu and not is_tiny else 0
        # Cholesky's result holds leftovers that depend on the panels, and a tuner compares whole results.
        panels = (_PANEL,) if self.is_cholesky or n <= _PANEL else (16, _PANEL, 64)
        workers = [(size, 4) for size in (0, 32, 64, 256) if size <= most]
        self.chosen = plan.choose(
            f"{node.op} {dtype} {size_class(self.count)} of {size_class(n)}x{size_class(self.width)}",
            FactorSchedule(_PANEL, team, 4),
            lambda: [
                FactorSchedule(panel, *pair)
                for panel in panels
                for pair in (workers if machine.is_gpu else [(0, 1), (0, 4), (0, 16)])
            ],
        )

    @cached_property
    def status(self) -> Memory:
        return Memory(self.result(self._status, "int32", self.count))

    @property
    def takes_one_launch(self) -> bool:
        return self.plan.machine.is_gpu and self.n <= _PANEL and self.width - self.n <= _PANEL

    def _panel(self) -> Panel:
        team = self.chosen.team
        return Panel(self.dtype, self.is_cholesky, team or self.group, bool(team), self.lanes)

    def launch_whole(self, *results: Memory) -> None:
        described = [operand.describe(self.plan) for operand in self.operands]
        spec = Whole(self._panel(), tuple(expression for expression, _ in described))
        arguments = [*self.operands[0].shape[1:-2], *(each for _, own in described for each in own), *results]
        self.launch(spec, self.count, 1, self.status, *arguments, team=self.chosen.team)

    def fill(self) -> None:
        for operand, column in zip(self.operands, (0, self.n), strict=False):
            schedule_map(self.plan, operand.stored_to(self.stack.moved(column)).collapsed())

    def factor(self, pivots: int | None = None) -> None:
        """`pivots` is the slot for LU's, if they are wanted."""
        self.fill()
        if pivots is None and not self.is_cholesky:
            pivots = self.plan.scratch("int64", self.count * self.n)
        self._factor(0, self.n, [self.status] if pivots is None else [self.status, Memory(pivots)])

    def store(self, first: int, shape: tuple[int, ...]) -> None:
        """Copy the columns from `first` on to result 0."""
        target = View.dense(self.result(0, self.dtype, math.prod(shape)), self.dtype, shape)
        schedule_map(self.plan, FusedLoop.of(self.stack.moved(first), shape).stored_to(target).collapsed())

    def result(self, which: int, dtype: str, size: int) -> int:
        """The slot for one of the op's results, which is scratch if the graph does not want it."""
        plan = self.plan
        return plan.store(self.results[which]) if which in self.results else plan.scratch(dtype, size)

    def launch(self, spec: KernelSpec, tasks: int, cost: int, *arguments: Argument, team: int = 0) -> None:
        machine, chunk, group = self.plan.machine, 1, team or self.group
        if not machine.is_gpu:
            items = self.chosen.items * machine.compute_units
            chunk = max(ceil_div(tasks, items), ceil_div(_WORK_PER_ITEM, cost))
        groups = tasks if team else ceil_div(tasks, chunk * group)
        first: list[Argument] = [Memory(self.slot), self.n, self.pitch, tasks, chunk]
        self.plan.launch(spec, [groups * group], [group], [*first, *arguments])

    def _block(self, row: int, column: int) -> View:
        whole = View.dense(self.slot, self.dtype, (self.count, self.n, self.pitch))
        return whole.moved(row * self.pitch + column)

    def _subtract(self, target: View, left: View, right: View, rows: int, columns: int, depth: int) -> None:
        """target -= left @ right."""
        terms = Terms((self.count, rows, columns))
        product = self.plan.scratch_view(self.dtype, terms.shape)
        multiply_into(self.plan, product, left, right, terms.shape, depth)
        difference = terms.apply("subtract", terms.load(target), terms.load(product))
        schedule_map(self.plan, terms.stored(difference, target))

    def _adjoint(self, block: View, rows: int, columns: int) -> View:
        if part_count(self.dtype) == 2:
            terms = Terms((self.count, rows, columns))
            conjugate = terms.apply("conj", terms.load(block))
            block = self.plan.scratch_view(self.dtype, terms.shape)
            schedule_map(self.plan, terms.stored(conjugate, block))
        return block._replace(strides=(block.strides[0], block.strides[2], block.strides[1]))

    def _factor(self, start: int, stop: int, results: list[Memory]) -> None:
        if stop - start <= self.chosen.panel:
            team, cost = self.chosen.team, self.n * (stop - start) ** 2
            self.launch(self._panel(), self.count, cost, *results, start, stop, self.width, team=team)
            return
        middle = _middle(start, stop)
        self._factor(start, middle, results)
        left, sizes = self._block(middle, start), (stop - middle, middle - start)
        if self.is_cholesky:
            right = self._adjoint(left, *sizes)
        else:
            self.substitute(start, middle, middle, stop, backward=False, unit=True)
            right = self._block(start, middle)
        self._subtract(self._block(middle, middle), left, right, self.n - middle, *sizes)
        self._factor(middle, stop, results)

    def substitute(self, start: int, stop: int, first: int, last: int, backward: bool, unit: bool) -> None:
        """Solve with the triangle of rows `start` to `stop`, for columns `first` to `last`."""
        if stop - start <= self.chosen.panel:
            tasks = self.count * ceil_div(last - first, self.lanes)
            spec = Substitution(self.dtype, self.group, self.lanes)
            self.launch(spec, tasks, (stop - start) ** 2, start, stop, first, last, int(backward), int(unit))
            return
        middle = _middle(start, stop)
        known, other = [(start, middle), (middle, stop)][:: -1 if backward else 1]
        self.substitute(*known, first, last, backward, unit)
        blocks = self._block(other[0], first), self._block(other[0], known[0]), self._block(known[0], first)
        self._subtract(*blocks, other[1] - other[0], last - first, known[1] - known[0])
        self.substitute(*other, first, last, backward, unit)


def _without(x: FusedLoop, axis: int) -> FusedLoop:
    return x.with_axes([other for other in range(len(x.shape)) if other != len(x.shape) + axis])


def schedule_solve(plan: Plan, number: int, a: FusedLoop, b: FusedLoop) -> None:
    b = _without(b, -1)
    work = _Matrices(plan, number, _without(a, -2), b)
    if work.takes_one_launch:
        work.launch_whole(Memory(work.result(0, work.dtype, b.size)))
        return
    work.factor()
    for backward in (False, True):
        work.substitute(0, work.n, work.n, work.width, backward, not backward)
    work.store(work.n, b.shape)


def schedule_determinant(plan: Plan, number: int, a: FusedLoop) -> None:
    work = _Matrices(plan, number, a)
    dtypes = work.dtype, work.dtype, part_dtype(work.dtype)
    results = [Memory(work.result(which, dtype, work.count)) for which, dtype in enumerate(dtypes)]
    if work.takes_one_launch:
        work.launch_whole(*results)
        return
    work.factor()
    work.launch(Determinant(work.dtype, work.group), work.count, 64 * work.n, work.status, *results)


def schedule_cholesky(plan: Plan, number: int, a: FusedLoop) -> None:
    _Matrices(plan, number, _without(a, -2)).factor()


def schedule_lu(plan: Plan, number: int, a: FusedLoop) -> None:
    work = _Matrices(plan, number, a)
    work.factor(work.result(1, "int64", work.count * work.n))
    work.store(0, a.shape)


def schedule_triangular(plan: Plan, number: int, a: FusedLoop, b: FusedLoop) -> None:
    b, triangle = _without(b, -1), plan.graph.nodes[number].attribute
    assert isinstance(triangle, Triangle)
    work = _Matrices(plan, number, _without(a, -2), b)
    work.fill()
    work.substitute(0, work.n, work.n, work.width, not triangle.is_lower, triangle.is_unit)
    work.store(work.n, b.shape)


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
    return np.linalg.cholesky(a[..., 0, :]) @ np.eye(a.shape[-1], node.shape[-1])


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
