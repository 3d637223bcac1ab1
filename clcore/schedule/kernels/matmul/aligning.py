"""Copies an operand that a GPU cannot read in aligned vectors into one that it can."""

from __future__ import annotations

from dataclasses import dataclass

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES
from clcore.schedule.kernels.heuristics import group_size
from clcore.schedule.kernels.matmul.operands import (
    Access,
    Form,
    Matrix,
    Operands,
    Side,
    access,
    operand_arguments,
)
from clcore.schedule.kernels.matmul.problem import Axis, Problem
from clcore.schedule.plans import Memory, Plan, View
from clcore.schedule.sizes import ceil_div, round_up

_LANES, _LINES = 4, 4  # A work-item copies the same lanes of several lines.
_MAX_STRIDE = 1 << 39  # The limit of Hopper's copy engine, in elements.
_SIDES: tuple[Side, ...] = ("a", "b")


@dataclass(frozen=True)
class AlignedCopy:
    """Keeps the operand's direction, and pads each line with zeros."""

    form: Form
    side: Side
    group: int

    def __str__(self) -> str:
        return f"matmul, {self.form.dtype}: aligned copy of {self.side}"

    def build(self) -> ir.Kernel:
        build = ir.Builder("matmul_align", local_size=self.group)
        operands = Operands(build, self.form)
        copy = build.buffer("copy", self.form.dtype, restrict=True)
        pitch = build.scalar("pitch", "int64", bounds=(_LANES, 1 << 30))
        how: Access = getattr(self.form, self.side)
        outer = operands.m if self.side == "a" else operands.n
        lines, length = (outer.size, operands.k.size) if how.along_k else (operands.k.size, outer.size)
        across, down = pitch // _LANES, (lines + (_LINES - 1)) // _LINES
        strip = build.global_id(0) // across
        batch, first = strip // down, (build.global_id(0) - strip * across) * _LANES
        with build.when(batch < operands.batch.size):
            matrix, found = Matrix(operands, self.side, batch), []
            for line in ((strip - batch * down) * _LINES + more for more in range(_LINES)):
                parts = []
                for at in (first + lane for lane in range(0, _LANES, how.lanes)):
                    position = matrix.position(line, at) if how.along_k else matrix.position(at, line)
                    inside = (line < lines) & (at < length)
                    parts.append(matrix.array.load(position, how.lanes, aligned=True, where=inside))
                found.append((line, ir.vectorize(*parts)))
            for line, vector in found:
                copy.store((batch * lines + line) * pitch + first, vector, aligned=True, where=line < lines)
        return build.finish()


def _strides(problem: Problem, side: Side, lanes: int) -> list[int] | None:
    """The batch, outer and k strides of an operand that can be read where it is."""
    groups = problem.batch_axes, problem.m_axes if side == "a" else problem.n_axes, problem.k_axes
    if access(problem, side, lanes).lanes < lanes or any(len(axes) > 1 for axes in groups):
        return None
    strides = [getattr(axis, side) if axis.size > 1 else lanes for (axis,) in groups]
    return strides if all(0 < stride < _MAX_STRIDE for stride in strides) else None


def _copy_shape(problem: Problem, side: Side, lanes: int) -> tuple[int, int, int]:
    batch, m, n, k = problem.sizes
    outer, cache_line = m if side == "a" else n, 128 // ITEMSIZES[problem.dtype]
    lines, length = (outer, k) if access(problem, side).along_k else (k, outer)
    return batch, lines, round_up(length, cache_line if length > 4 * cache_line else lanes)


def copied_bytes(problem: Problem, lanes: int) -> int:
    """The size of the larger of the copies that `align` would make, or 0."""
    shapes = [_copy_shape(problem, side, lanes) for side in _SIDES if not _strides(problem, side, lanes)]
    return (
        max([batch * lines * pitch for batch, lines, pitch in shapes], default=0) * ITEMSIZES[problem.dtype]
    )


def align(plan: Plan, problem: Problem, lanes: int) -> Problem:
    """The same product with one axis for each index, positive strides, and lines that start at multiples of
    `lanes`, itself a multiple of 4. A line's last vector ends in zeros."""

    def aligned(side: Side) -> tuple[View, list[int]]:
        if strides := _strides(problem, side, lanes):
            return getattr(problem, side), strides
        batch, lines, pitch = _copy_shape(problem, side, lanes)
        slot = plan.scratch(problem.dtype, batch * lines * pitch)
        group = group_size(plan.machine, most=128)
        plan.launch(
            AlignedCopy(Form.of(problem, _LANES), side, group),
            [round_up(batch * ceil_div(lines, _LINES) * pitch // _LANES, group)],
            [group],
            [*operand_arguments(problem), Memory(slot), pitch],
        )
        steps = (pitch, 1) if access(problem, side).along_k else (1, pitch)
        return View(slot, problem.dtype, (), 0, lanes), [lines * pitch, *steps]

    (a, a_steps), (b, b_steps) = map(aligned, _SIDES)
    batch, m, n, k = problem.sizes
    return problem._replace(
        a=a,
        b=b,
        batch_axes=(Axis(batch, a_steps[0], b_steps[0]),),
        m_axes=(Axis(m, a_steps[1], 0),),
        n_axes=(Axis(n, 0, b_steps[1]),),
        k_axes=(Axis(k, a_steps[2], b_steps[2]),),
        is_padded=True,
    )
