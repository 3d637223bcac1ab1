"""Scatters whose updates of one position must happen in order, as those of `ufunc.at` do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from clcore import ir
from clcore.ir.dtypes import part_count, part_dtype
from clcore.schedule.emit.expressions import Point
from clcore.schedule.emit.loops import unravel
from clcore.schedule.emit.monoids import Running
from clcore.schedule.expression import Expression
from clcore.schedule.kernels.scatter.kernels import Operands
from clcore.schedule.math import elements, formulas
from clcore.schedule.math.formulas import Formula


class InOrder(NamedTuple):
    """A scatter's `combine` that applies a formula once for each update, in C order. No steps is a store."""

    formula: Formula = ()  # Its operands are the target's element and the scattered value.
    is_grouped: bool = False  # Equal positions are adjacent, so different ones can be updated in parallel.


@dataclass(frozen=True)
class Ordered:
    """One work-item makes all the updates or, if they are grouped, each takes those of one position."""

    expression: Expression
    combine: InOrder
    dtype: str
    group: int
    is_piece: bool

    def __str__(self) -> str:
        ops = formulas.describe(self.combine.formula) or "store"
        worker = "a work-item for each position" if self.combine.is_grouped else "one work-item"
        return f"scatter in order into {self.dtype}, {worker}: {ops}"

    def build(self) -> ir.Kernel:
        build = ir.Builder("scatter_in_order", local_size=self.group)
        operands, parts = Operands(build, self.expression, self.is_piece), part_count(self.dtype)
        target = build.buffer("target", part_dtype(self.dtype), restrict=True)
        offset = build.scalar("offset", "int64")

        def update(position: ir.Value, value: list[ir.Value], mask: ir.Value) -> None:
            with build.when(mask):
                start = (offset + position) * parts
                old = [target[start + part] for part in range(parts)]
                for part, number in enumerate(self._apply(old, value)):
                    target[start + part] = number

        def at(number: ir.Value) -> tuple[ir.Value, list[ir.Value], ir.Value]:
            return operands.at(Point(unravel(number, operands.extents)))

        if not self.combine.is_grouped:
            operands.walk(1, update)
            return build.finish()
        item = build.global_id()
        first = item if operands.start is None else operands.start + item
        with build.when(first < operands.count):
            own = at(first)[0]
            with build.when((item == 0) | (at(ir.maximum(first - 1, 0))[0] != own)):
                # The element stays in registers, since a GPU would wait for memory at each repeat.
                start = (offset + own) * parts
                element = Running(build, (target[start + part] for part in range(parts)), "element")
                with build.loop(first, operands.count, unroll=False) as number:
                    position, value, mask = at(number)
                    build.break_if(position != own)
                    with build.when(mask):
                        element.value = self._apply(element.value, value)
                for part, each in enumerate(element.variables):
                    target[start + part] = each.value
        return build.finish()

    def _apply(self, old: list[ir.Value], value: list[ir.Value]) -> list[ir.Value]:
        operands, is_gpu = [elements.join(old), elements.join(value)], self.expression.is_gpu
        return elements.parts(formulas.apply(self.combine.formula, operands, is_gpu=is_gpu))
