"""A pass on a GPU. A work-group transforms a tile of columns in local memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from clcore import ir
from clcore.schedule.kernels.fft.butterflies import Pass, load, multiply, store
from clcore.schedule.math.complexes import Complex


class Fixed(NamedTuple):
    """What a large transform builds into its kernel, to unroll its loops and be rid of its divisions."""

    radices: tuple[int, ...]
    column_bits: int
    reads_rows: bool  # Whether the source's width is 1.
    writes_rows: bool
    is_first: bool


@dataclass(frozen=True)
class GpuPass:
    """After a Pass's parameters comes log2 of the columns in a tile, which are no more than the group."""

    dtype: str
    group: int
    capacity: int  # The size of the tile, in complex numbers: a multiple of 16.
    fixed: Fixed | None = None

    def __str__(self) -> str:
        radices = f", radices {self.fixed.radices}" if self.fixed else ""
        return f"fft pass, {self.dtype}, groups of {self.group}{radices}"

    def build(self) -> ir.Kernel:
        build, fixed = ir.Builder("fft", local_size=self.group), self.fixed
        work = Pass(build, self.dtype, math.prod(fixed.radices) if fixed else None)
        tile = _Tile(work, self)
        tile.fetch()
        build.barrier("local")
        if fixed:
            for done, radix in enumerate(fixed.radices):
                tile.stage(radix, build.const(math.prod(fixed.radices[done:])))
                build.barrier("local")
        else:
            for radix, length in work.stages(lambda: build.barrier("local")):
                tile.stage(radix, length)
        tile.deliver()
        return build.finish()


class _Tile:
    """Neighbouring work-items take neighbouring columns, except to move columns that lie end to end."""

    def __init__(self, work: Pass, spec: GpuPass) -> None:
        self.work, self.build, self.group, self.fixed = work, work.build, spec.group, spec.fixed
        build, fixed = self.build, self.fixed
        given = build.scalar("column_bits", "int64", bounds=(0, spec.group.bit_length() - 1))
        self.bits = build.const(fixed.column_bits) if fixed else given
        self.memory = build.local("tile", spec.dtype, 2 * spec.capacity)
        self.item = build.local_id(0)
        self.first = build.group_id(0) << self.bits
        self.count = ir.assume(ir.minimum(work.columns - self.first, 1 << self.bits), 1, spec.group)
        self.lane = self.item & (1 << self.bits) - 1

    def _at(self, row: ir.Value, lane: ir.Value) -> ir.Value:
        # Strides of 16 and 256 elements, as of the last stage and of `order`, then meet every bank.
        index = ir.assume((row << self.bits) + lane, 0, 1 << 16)
        return index ^ (index >> 4 ^ index >> 8) & 15

    def _sweep(
        self,
        total: ir.Value,
        by_rows: bool,
        visit: Callable[[ir.Value, ir.Value], Callable[[], None]],
        share: int = 1,
    ) -> None:
        """Share out range(total) for each column; `share` points go to each number.

        visit(number, lane) only reads, and gives what writes. So an unrolled sweep overlaps all its reads.
        """
        build = self.build

        def split(position: ir.Value) -> tuple[ir.Value, ir.Value]:
            return (position % total, position // total) if by_rows else (position >> self.bits, self.lane)

        if not self.fixed:
            with build.loop(self.item, total << self.bits, self.group, unroll=False) as position:
                visit(*split(ir.assume(position, 0, 1 << 16)))()
            return
        size = math.prod(self.fixed.radices) // share << self.fixed.column_bits
        if share > 1:  # Butterflies have work enough to wait on, and would not all fit in registers.
            for start in range(0, size, self.group):
                with build.when(self.item < size - start):
                    visit(*split(self.item + start))()
            return
        starts = range(0, size, self.group)
        writes = [visit(*split(ir.minimum(self.item + start, size - 1))) for start in starts]
        for start, write in zip(starts, writes, strict=True):
            with build.when(self.item < size - start):
                write()

    def _either(self, condition: ir.Value, known: bool | None, emit: Callable[[bool], None]) -> None:
        if known is not None:
            emit(known)
            return
        with self.build.when(condition):
            emit(True)
        with self.build.otherwise():
            emit(False)

    def fetch(self) -> None:
        work, fixed = self.work, self.fixed

        def keep(row: ir.Value, lane: ir.Value, value: Complex) -> Callable[[], None]:
            return lambda: store(self.memory, self._at(row, lane), value)

        def from_row(row: ir.Value, lane: ir.Value) -> Callable[[], None]:
            # Spare lanes repeat the last column, which takes no branch.
            at = self.first * work.points + (ir.minimum(lane, self.count - 1) * work.points + row)
            return keep(row, lane, Complex(*work.read(at, aligned=True)))

        def from_columns(is_first: bool) -> None:
            column = self.first + ir.minimum(self.lane, self.count - 1)
            start, turn = work.start(column, work.source_width), work.turn(column)
            # A root is split so that few differ within a sub-group, whose look-ups would else take turns.
            own_row = ir.minimum(self.item >> self.bits, work.points - 1)
            own_root = None if is_first else work.root(turn * own_row)

            def visit(row: ir.Value, lane: ir.Value) -> Callable[[], None]:
                value = Complex(*work.read(start + row * work.source_width, aligned=True))
                if own_root:
                    value = multiply(value, multiply(own_root, work.root(turn * (row - own_row))))
                return keep(row, lane, value)

            self._sweep(work.points, False, visit)

        def emit(by_rows: bool) -> None:
            if by_rows:
                self._sweep(work.points, True, from_row)
            else:
                self._either(work.done == 1, fixed.is_first if fixed else None, from_columns)

        self._either(work.source_width == 1, fixed.reads_rows if fixed else None, emit)

    def stage(self, radix: int, length: ir.Value) -> None:
        is_binary = self.fixed is not None and all(each % 2 == 0 for each in self.fixed.radices)
        span = ir.assume(length // radix, 1, 1 << 16) if not self.fixed else length // radix

        def visit(number: ir.Value, lane: ir.Value) -> Callable[[], None]:
            j = number % span
            first = number // span * length + j

            def at(row: ir.Value) -> ir.Value:
                if is_binary:  # The two rows share no bit, and _at distributes over xor: one op, not five.
                    return self._at(first, lane) ^ self._at(row, self.build.const(0))
                return self._at(first + row, lane)

            return lambda: self.work.butterfly(
                radix,
                length,
                j,
                lambda row: load(self.memory, at(row)),
                lambda row, x: store(self.memory, at(row), x),
            )

        self._sweep(self.work.points // radix, False, visit, radix)

    def deliver(self) -> None:
        work = self.work

        def emit(by_rows: bool) -> None:
            width = work.target_width
            start = self.first * work.points if by_rows else work.start(self.first + self.lane, width)

            def visit(k: ir.Value, lane: ir.Value) -> Callable[[], None]:
                value = work.scaled(load(self.memory, self._at(work.place(k), lane)))

                def write() -> None:
                    with self.build.when(lane < self.count):
                        store(work.target, start + (lane * work.points + k if by_rows else k * width), value)

                return write

            self._sweep(work.points, by_rows, visit)

        self._either(work.target_width == 1, self.fixed.writes_rows if self.fixed else None, emit)
