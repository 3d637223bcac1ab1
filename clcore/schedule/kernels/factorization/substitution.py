"""A GPU's triangular solve for a block of rows."""

from __future__ import annotations

from dataclasses import dataclass

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES
from clcore.schedule.kernels.factorization.rows import (
    Divisor,
    Numbers,
    ReadAhead,
    Row,
    declare_extents,
)
from clcore.schedule.kernels.factorization.tiles import AHEAD_BYTES, Columns, Tile, solve_column


@dataclass(frozen=True)
class BlockSubstitution:
    """Solves with the triangle of rows and columns `start` to `stop`, for columns `first` to `last`.

    Forward it is the lower triangle; backward, the upper. A work-item holds a row of its group's columns.
    A few rows at a time go through local memory, where a work-item solves each column.
    """

    dtype: str
    group: int
    columns: int
    is_unit: bool

    def __str__(self) -> str:
        return f"triangular solve, {self.dtype}, {self.group}x{self.columns} for each work-group"

    def build(self) -> ir.Kernel:
        build = ir.Builder("substitute_block", local_size=self.group)
        stack, item = Columns(build, self.dtype), build.local_id(0)
        start, stop, first, last = declare_extents(build, "start stop first last")
        is_backward = build.scalar("backward", "int32") != 0
        depth = min(AHEAD_BYTES // ITEMSIZES[self.dtype], 8, self.group)
        # Turns alternate between two halves of each tile, which saves a barrier.
        lower = Tile(build, "lower", self.dtype, 2 * depth, depth)
        sides = Tile(build, "sides", self.dtype, 2 * depth, self.columns)
        divisors = None if self.is_unit else Tile(build, "divisors", self.dtype, 2 * depth, 3)

        def in_turn(step: ir.Value) -> ir.Value:
            return ir.select(is_backward, stop - 1 - step, start + step)

        def load(step: ir.Value) -> Numbers:
            return [stack.elements.load(stack.at(row, in_turn(step)), inside & (item > step))]

        row, inside, slot = in_turn(item), item < stop - start, item % (2 * depth)
        columns = [first + stack.part * self.columns + at for at in range(self.columns)]
        accesses = [(stack.at(row, column), inside & (column < last)) for column in columns]
        own = Row(build, [stack.elements.load(*access) for access in accesses])
        ahead = ReadAhead(build, depth, load)
        divisor = Divisor.of(stack.elements.load(stack.at(row, row), inside))
        with ahead.loop(stop - start) as (step, loaded):
            factors, is_due = [factor for (factor,) in loaded], item // depth == step // depth
            rows = [(step & depth) + at for at in range(depth)]
            with build.when(is_due):
                lower.put_row(slot, factors)
                sides.put_row(slot, own.value)
                if divisors:
                    divisors.put_row(slot, divisor)
            build.barrier("local")
            with build.when(item < self.columns):
                solve_column(lower, sides, rows, item, divisors)
            build.barrier("local")
            with build.when(is_due):
                own.value = sides.row(slot)
            with build.when(inside & (item >= step + depth)):
                for factor, solved in zip(factors, rows, strict=True):
                    own.subtract(factor, sides.row(solved))
        for (at, mask), number in zip(accesses, own.value, strict=True):
            stack.elements.store(at, number, mask)
        return build.finish()
