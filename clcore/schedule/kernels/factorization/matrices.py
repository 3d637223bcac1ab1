"""The planning side: a copy of the operands in a plan's memory, and the launches that factor it in place."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from clcore.ir.dtypes import ITEMSIZES, part_count
from clcore.schedule.expression import FusedLoop, Terms
from clcore.schedule.kernels.factorization.cholesky import CholeskyPanel
from clcore.schedule.kernels.factorization.lu import LuPanel, Swaps
from clcore.schedule.kernels.factorization.serial import Determinant, Panel, Substitution
from clcore.schedule.kernels.factorization.substitution import BlockSubstitution
from clcore.schedule.kernels.maps import schedule_map
from clcore.schedule.kernels.matmul import multiply_into
from clcore.schedule.plans import Argument, KernelSpec, Memory, Plan, View
from clcore.schedule.sizes import ceil_div, ceil_power, dense_strides, floor_power, round_up

SMALL = 32  # The largest order of a small matrix.

_WORK_PER_ITEM = 1 << 15  # On a CPU, fewer multiplications are not worth another thread.
_ITEM_BYTES = 512  # Half the registers that one of NVIDIA's work-items may have.
_LU_PANEL, _CHOLESKY_BYTES = 16, 256  # The widest panels. Wider ones save less in launches than they cost.
_CHOLESKY_GROUP = 128
_SIDES, _SIDE_BYTES = 8, 64  # The most right-hand sides for each work-group, and bytes of them in a row.
_SWAPPED = 4  # The columns in which one work-group swaps rows.
_PADDING = 4  # A product's rows are rounded up to a multiple of this, so that it can use whole vectors.


@dataclass(frozen=True)
class FactorSchedule:
    panel: int  # The most columns that one launch factors.
    team: int  # On a GPU, the most work-items in a group, or 0 for a matrix each.
    items: int  # On a CPU, the work-items for each compute unit.


class Problem(NamedTuple):
    op: str
    dtype: str
    operands: tuple[FusedLoop, ...]  # Square matrices, and any right-hand sides.

    @property
    def batch(self) -> tuple[int, ...]:
        return self.operands[0].shape[:-2]

    @property
    def n(self) -> int:
        return self.operands[0].shape[-1]

    @property
    def width(self) -> int:
        return sum([operand.shape[-1] for operand in self.operands])


def _pitch(length: int, n: int, dtype: str, line_bytes: int) -> int:
    """Between rows, or columns: an odd number of cache lines, which spreads them over the cache."""
    line = line_bytes // ITEMSIZES[dtype]
    return length if n <= SMALL else (ceil_div(length, line) | 1) * line


class Matrices(ABC):
    """Room for square matrices, with any right-hand sides beside them."""

    pitch: int

    def __init__(self, plan: Plan, problem: Problem, chosen: FactorSchedule) -> None:
        self.plan, self.problem, self.chosen, self.dtype = plan, problem, chosen, problem.dtype
        self.count, self.n, self.width = math.prod(problem.batch), problem.n, problem.width
        self.group = min(floor_power(plan.machine.max_work_group_size), 64) if plan.machine.is_gpu else 1
        self.margin = 0  # The columns that are left free before the matrix.
        self.strides = self._arrange()
        self.slot = plan.scratch(self.dtype, self.count * self.strides[0])
        for operand, column in zip(problem.operands, (self.margin, self.n), strict=False):
            schedule_map(plan, operand.stored_to(self.columns_from(column)).collapsed())

    @abstractmethod
    def _arrange(self) -> tuple[int, int, int]:
        """Choose the layout, and give the strides to the next matrix, row and column."""

    @abstractmethod
    def lu(self, status: Memory, pivots: Memory) -> None:
        """Factor the matrices, and solve with L for the right-hand sides."""

    @abstractmethod
    def cholesky(self, status: Memory) -> None: ...

    @abstractmethod
    def substitute(self, *, backward: bool, unit: bool) -> None:
        """Solve with the upper triangle if `backward`, and otherwise with the lower."""

    def determinants(self, status: Memory, *results: Memory) -> None:
        """The kernel reads only the diagonals, so either layout serves it."""
        self._share_out(Determinant(self.dtype, self.group), self.count, 64 * self.n, status, *results)

    def _share_out(self, spec: KernelSpec, tasks: int, cost: int, *own: Argument) -> None:
        """Launch a kernel whose work-items take whole tasks."""
        machine, chunk, group = self.plan.machine, 1, self.group
        if not machine.is_gpu:
            items = self.chosen.items * machine.compute_units
            chunk = max(ceil_div(tasks, items), ceil_div(_WORK_PER_ITEM, cost))
        arguments = [Memory(self.slot), self.n, self.pitch, tasks, chunk, *own]
        self.plan.launch(spec, [ceil_div(tasks, chunk * group) * group], [group], arguments)

    def columns_from(self, column: int) -> View:
        """With the axes of the operands."""
        size, *inner = self.strides
        outer = [stride * size for stride in dense_strides(self.problem.batch)]
        return self._block(0, column)._replace(strides=(*outer, *inner))

    def _block(self, row: int, column: int) -> View:
        whole = View.dense(self.slot, self.dtype, ())._replace(strides=self.strides)
        return whole.moved(row * self.strides[1] + column * self.strides[2])

    def _conjugate(self, block: View, rows: int, columns: int) -> View:
        if part_count(self.dtype) == 1:
            return block
        terms = Terms((self.count, rows, columns))
        copy = self.plan.scratch_view(self.dtype, terms.shape)
        schedule_map(self.plan, terms.stored(terms.apply("conj", terms.load(block)), copy))
        return copy


def _transposed(view: View) -> View:
    return view._replace(strides=(view.strides[0], view.strides[2], view.strides[1]))


def _middle(start: int, stop: int) -> int:
    """A power of two from the start, so that the products have few shapes, and aligned ones."""
    return start + floor_power(stop - start - 1)


class ByRows(Matrices):
    """For a CPU, or tiny matrices on a GPU. A matrix is halved until its panels are narrow."""

    def _arrange(self) -> tuple[int, int, int]:
        machine = self.plan.machine
        self.lanes = 1 if machine.is_gpu else min(max(machine.vector_bytes, 16), 64) // ITEMSIZES[self.dtype]
        self.pitch = _pitch(self.width, self.n, self.dtype, 64)
        return self.n * self.pitch, self.pitch, 1

    def lu(self, status: Memory, pivots: Memory) -> None:
        self._factor(0, self.n, status, pivots)
        if self.width > self.n:
            self.substitute(backward=False, unit=True)

    def cholesky(self, status: Memory) -> None:
        self._factor(0, self.n, status)

    def substitute(self, *, backward: bool, unit: bool) -> None:
        self._substitute(0, self.n, self.n, self.width, backward, unit)

    def _subtract(self, target: View, left: View, right: View, rows: int, columns: int, depth: int) -> None:
        """target -= left @ right."""
        terms = Terms((self.count, rows, columns))
        product = self.plan.scratch_view(self.dtype, terms.shape)
        multiply_into(self.plan, product, left, right, terms.shape, depth)
        difference = terms.apply("subtract", terms.load(target), terms.load(product))
        schedule_map(self.plan, terms.stored(difference, target))

    def _factor(self, start: int, stop: int, *results: Memory) -> None:
        is_cholesky = self.problem.op == "cholesky"
        if stop - start <= self.chosen.panel:
            spec, cost = Panel(self.dtype, is_cholesky, self.group, self.lanes), self.n * (stop - start) ** 2
            self._share_out(spec, self.count, cost, *results, start, stop, self.width)
            return
        middle = _middle(start, stop)
        self._factor(start, middle, *results)
        left, sizes = self._block(middle, start), (stop - middle, middle - start)
        if is_cholesky:
            right = _transposed(self._conjugate(left, *sizes))
        else:
            self._substitute(start, middle, middle, stop, backward=False, unit=True)
            right = self._block(start, middle)
        self._subtract(self._block(middle, middle), left, right, self.n - middle, *sizes)
        self._factor(middle, stop, *results)

    def _substitute(self, start: int, stop: int, first: int, last: int, backward: bool, unit: bool) -> None:
        """Solve with the triangle of rows `start` to `stop`, for columns `first` to `last`."""
        if stop - start <= self.chosen.panel:
            tasks, cost = self.count * ceil_div(last - first, self.lanes), (stop - start) ** 2
            own = start, stop, first, last, int(backward), int(unit)
            self._share_out(Substitution(self.dtype, self.group, self.lanes), tasks, cost, *own)
            return
        middle = _middle(start, stop)
        known, other = [(start, middle), (middle, stop)][:: -1 if backward else 1]
        self._substitute(*known, first, last, backward, unit)
        blocks = self._block(other[0], first), self._block(other[0], known[0]), self._block(known[0], first)
        self._subtract(*blocks, other[1] - other[0], last - first, known[1] - known[0])
        self._substitute(*other, first, last, backward, unit)


class ByColumns(Matrices):
    """For a GPU. Its kernels factor a block of columns, and one matrix product applies that to the rest."""

    def _arrange(self) -> tuple[int, int, int]:
        machine = self.plan.machine
        self.n, self.width = int(self.n), int(self.width)  # The number of launches depends on them.
        most = min(floor_power(machine.max_work_group_size), self.chosen.team)
        self.block = min(most, max(ceil_power(self.n), 32))  # Its columns, and a group's work-items.
        # What a work-item may hold of a matrix, in half its registers.
        nbytes = 2 * machine.registers if machine.registers else _ITEM_BYTES
        self.held = nbytes // ITEMSIZES[self.dtype]
        self.pitch = _pitch(round_up(self.n, _PADDING), self.n, self.dtype, 128)
        if self.problem.op == "cholesky":
            self.margin = self._cholesky_panel().columns
            self.width = self.margin + round_up(self.n, _PADDING)
        return self.width * self.pitch, 1, self.pitch

    def _panel_width(self, most: int, tiles: int) -> int:
        """A power of two, for which so many square tiles, and a few words a column, fit in local memory."""
        width, size = floor_power(min(most, self.chosen.panel)), ITEMSIZES[self.dtype]
        while width > 1 and (tiles * width * size + 32) * width > self.plan.machine.local_mem_size:
            width //= 2
        return width

    def _lu_panel(self, height: int) -> LuPanel:
        rows = ceil_power(ceil_div(height, self.block))
        columns = self._panel_width(min(self.held // rows, _LU_PANEL, self.block), 2)
        return LuPanel(self.dtype, self.block, rows, columns)

    def _cholesky_panel(self) -> CholeskyPanel:
        group, widest = min(self.block, _CHOLESKY_GROUP), _CHOLESKY_BYTES // ITEMSIZES[self.dtype]
        return CholeskyPanel(self.dtype, group, self._panel_width(min(self.held, widest, group // 2), 1))

    def _launch(
        self, spec: LuPanel | CholeskyPanel | Swaps | BlockSubstitution, groups: int, *own: Argument
    ) -> None:
        arguments = [Memory(self.slot), self.n, self.pitch, self.width, groups, *own]
        self.plan.launch(spec, [self.count * groups * spec.group], [spec.group], arguments)

    def _blocks(self) -> list[tuple[int, int]]:
        return [(start, min(start + self.block, self.n)) for start in range(0, self.n, self.block)]

    def _subtract(self, target: View, left: View, right: View, rows: int, columns: int, depth: int) -> None:
        """target -= left @ right, by way of the transposes, whose rows are contiguous."""
        shape = self.count, columns, round_up(rows, _PADDING)
        target, a, b = map(_transposed, (target, right, left))
        multiply_into(self.plan, target, a, b, shape, depth, subtracts=True)

    def lu(self, status: Memory, pivots: Memory) -> None:
        old, new, sources = (Memory(self.plan.scratch("int32", self.count * self.n * k)) for k in (2, 2, 1))
        for start, stop in self._blocks():
            spec = self._lu_panel(self.n - start)
            for first in range(start, stop, spec.columns):
                own = status, sources, old, new, pivots, start, stop, first
                self._launch(spec, ceil_div(stop - first, spec.columns), *own)
                old, new = new, old
            left = 0 if self.problem.op == "lu" else start  # Otherwise earlier blocks of L are finished with.
            swaps, groups = Swaps(self.dtype, self.block, _SWAPPED), ceil_div(self.width - left, _SWAPPED)
            self._launch(swaps, groups, old, sources, start, stop, left, self.width)
            if stop < self.width:
                self._substitute(start, stop, stop, backward=False, unit=True)

    def cholesky(self, status: Memory) -> None:
        spec = self._cholesky_panel()
        for start, stop in self._blocks():
            if start:
                target, left = self._block(start, start + self.margin), self._block(start, 0)
                columns = round_up(stop - start, _PADDING)
                right = _transposed(self._conjugate(left, columns, start))
                self._subtract(target, left, right, self.n - start, columns, start)
            for first in range(start, stop, spec.columns):
                strips = ceil_div(stop - first, spec.columns)
                chunks = max(ceil_div(self.n - first - spec.columns, spec.group - spec.columns), 1)
                self._launch(spec, strips * chunks, status, start, first, chunks)

    def substitute(self, *, backward: bool, unit: bool) -> None:
        for start, stop in self._blocks()[:: -1 if backward else 1]:
            self._substitute(start, stop, self.n, backward, unit)

    def _substitute(self, start: int, stop: int, first: int, backward: bool, unit: bool) -> None:
        """Solve for one block of rows in the columns from `first` on, and eliminate it from the rest."""
        width = self.width - first
        columns = 1 if width == 1 else min(_SIDES, _SIDE_BYTES // ITEMSIZES[self.dtype], self.block)
        spec = BlockSubstitution(self.dtype, self.block, columns, unit)
        self._launch(spec, ceil_div(width, columns), start, stop, first, self.width, int(backward))
        top, bottom = (0, start) if backward else (stop, self.n)
        if top < bottom:
            blocks = self._block(top, first), self._block(top, start), self._block(start, first)
            self._subtract(*blocks, bottom - top, width, stop - start)
