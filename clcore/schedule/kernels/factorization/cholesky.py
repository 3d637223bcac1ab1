"""A GPU's Cholesky factorisation of a block of columns, in panels and strips as for LU."""

from __future__ import annotations

from dataclasses import dataclass

from clcore import ir
from clcore.schedule.kernels.factorization.rows import (
    MAX_EXTENT,
    Numbers,
    ReadAhead,
    Row,
    choose,
    conjugate,
    declare_extents,
)
from clcore.schedule.kernels.factorization.serial import FAILED
from clcore.schedule.kernels.factorization.tiles import Columns, Tile
from clcore.schedule.kernels.matmul.numbers import Number


@dataclass(frozen=True)
class CholeskyPanel:
    """One launch of the Cholesky factorisation of columns `start` to `stop`, for the panel at `first`.

    A strip's rows are shared among `chunks` work-groups, each of which also factors the square on the
    diagonal for itself. They must all find that unchanged, so the factor is stored one panel to the left: the
    matrix begins at column `columns` of its memory, and its factor at column 0.
    """

    dtype: str
    group: int
    columns: int

    def __str__(self) -> str:
        return f"Cholesky panel, {self.dtype}, {self.group}x{self.columns} for each work-group"

    def build(self) -> ir.Kernel:
        build, width = ir.Builder("cholesky_panel", local_size=self.group), self.columns
        stack, item = Columns(build, self.dtype), build.local_id(0)
        status = build.buffer("status", "int32", restrict=True)
        start, first = declare_extents(build, "start first")
        chunks = build.scalar("chunks", "int64", bounds=(1, MAX_EXTENT))
        strip, chunk, memory = stack.part // chunks, stack.part % chunks, stack.elements
        left, is_square = first + strip * width, item < width
        row = left + item + ir.select(is_square, 0, chunk * (self.group - width))
        is_stored = (row < stack.n) & (~is_square | (chunk == 0))
        is_read = (row < stack.n) & (is_stored | (strip == 0))
        accesses = [(stack.at(row, left + width + at), left + at <= row) for at in range(width)]
        own = Row(build, [memory.load(at, is_read & is_lower) for at, is_lower in accesses])
        is_reporter = (stack.part == 0) & (item == 0)
        flags = build.variable(status.load(stack.matrix, where=is_reporter & (first > 0)), name="flags")
        shared = Tile(build, "factors", self.dtype, width, width)

        def load(step: ir.Value) -> Numbers:
            return [memory.load(stack.at(row, first - width + step), is_read & (step < width))]

        with build.when(first > start):
            ahead = ReadAhead(build, min(width, 8), load)
            with build.loop(0, width * width, self.group, unroll=True) as done:
                step, other = (done + item) // width, item % width
                number = memory.load(
                    stack.at(left + other, first - width + step), (step < width) & (left + other < stack.n)
                )
                with build.when(step < width):
                    shared[step, other] = conjugate(number)
            build.barrier("local")
            with ahead.loop(width) as (step, loaded):
                for k, (factor,) in enumerate(loaded):
                    own.subtract(factor, shared.row(step + k))
            build.barrier("local")

        with build.when(strip > 0):
            for (at, is_lower), number in zip(accesses, own.value, strict=True):
                memory.store(at, number, is_stored & is_lower)
        with build.otherwise():
            with build.loop(ir.minimum(stack.n - first, width), unroll=False) as step:
                number = own.value[0]
                with build.when(is_square):
                    shared[step, (item - step) % width] = conjugate(number)
                build.barrier("local")
                pivot_row = shared.row(step)
                square = pivot_row[0][0]
                flags.value |= (square <= 0).astype("int32") * FAILED
                factor, result = _cholesky_quotients(number, square)
                own.subtract(factor, pivot_row, drops_first=True)
                result = [result[0], *choose(item != step, result[1:], [0])]
                memory.store(stack.at(row, first + step), result, is_stored)
            status.store(stack.matrix, flags.value, where=is_reporter)
        return build.finish()


def _cholesky_quotients(number: Number, square: ir.Value) -> tuple[Number, Number]:
    """`number / square` and `number / sqrt(square)`, from one reciprocal root and Newton's method."""
    inverse = ir.rsqrt(square)
    root = square * inverse
    root = ir.multiply_add(ir.multiply_add(-root, root, square), inverse * 0.5, root)
    factors, results = [], []
    for part in number:
        result = part * inverse
        factor = result * inverse
        factors.append(ir.multiply_add(ir.multiply_add(-factor, square, part) * inverse, inverse, factor))
        results.append(ir.multiply_add(ir.multiply_add(-result, root, part), inverse, result))
    return factors, results
