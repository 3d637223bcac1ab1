"""A pass on a GPU. A work-group transforms a tile of columns in local memory."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES
from clcore.schedule.kernels.fft.butterflies import Column, Ends, Geometry, Pass, dft, load, multiply, store
from clcore.schedule.math.complexes import Complex
from clcore.schedule.plans import Argument, Machine, Plan
from clcore.schedule.sizes import ceil_div, ceil_power, floor_power, round_up

_LEAST_RUN = 4  # So many neighbouring elements fill a memory transaction.
_BEST_RUN_BYTES = 256  # With shorter runs, a tile that is not aligned wastes much of its transactions.
# A tile of rows, one of columns, and one that leaves little room for another on its compute unit.
_ROW_TILE_BYTES, _TILE_BYTES, _LARGE_TILE_BYTES = 16 << 10, 32 << 10, 128 << 10
_BANK_BYTES = 128  # Across all the banks of local memory.


def _capacity(machine: Machine, itemsize: int, most: int = _TILE_BYTES) -> int:
    """The complex numbers in a tile of at most so many bytes. `itemsize` is that of a real number."""
    return floor_power(min(machine.most_local_mem, most) // (2 * itemsize))


def most_points(machine: Machine, itemsize: int, is_fixed: bool) -> tuple[int, int]:
    """The longest row and the longest other column that one pass should take."""
    usual = _capacity(machine, itemsize)
    large = _capacity(machine, itemsize, _LARGE_TILE_BYTES) if is_fixed else usual
    return large, max(usual // _LEAST_RUN, large // (2 * _LEAST_RUN))


def launch(plan: Plan, ends: Ends, geometry: Geometry, arguments: list[Argument], group: int) -> None:
    """Launch the kernel that serves every length. It takes narrow tiles, to reach more of the device."""
    points, columns = geometry.points, geometry.columns
    room = max(_capacity(plan.machine, ITEMSIZES[ends.dtype]), ceil_power(points))
    least = ceil_div(group, points) if geometry.widths[0] == 1 else _LEAST_RUN
    wanted = max(columns // (2 * plan.machine.compute_units), least)
    bits = min(room // points, group, wanted).bit_length() - 1
    items = ceil_div(columns, 1 << bits) * group
    plan.launch(GpuPass(ends, group, room), [items], [group], [*arguments, bits])


def _tile_columns(machine: Machine, itemsize: int, geometry: Geometry, widest: int) -> int:
    """A power of two. A tile of columns grows past the usual size while every compute unit still gets one."""
    points, is_rows = geometry.points, geometry.widths[0] == 1
    usual = _capacity(machine, itemsize, _ROW_TILE_BYTES if is_rows else _TILE_BYTES) // points
    most = min(_capacity(machine, itemsize, _LARGE_TILE_BYTES) // points, _BEST_RUN_BYTES // (2 * itemsize))
    count = floor_power(usual)
    while not is_rows and 2 * count <= most and 2 * count * machine.compute_units <= geometry.columns:
        count *= 2
    return min(count, widest)


def launch_fixed(
    plan: Plan, ends: Ends, geometry: Geometry, arguments: list[Argument], widest: int, inverse: bool
) -> None:
    """Launch a kernel that is built for its radices, with a work-item for each first butterfly if it can."""
    machine, points, radix = plan.machine, geometry.points, geometry.radices[0]
    size, span = 2 * ITEMSIZES[ends.dtype], points // radix
    reads_rows, writes_rows = (width == 1 for width in geometry.widths)
    count = _tile_columns(machine, size // 2, geometry, widest)
    if size * count * points > _TILE_BYTES:
        widest = min(2 * widest, floor_power(machine.max_work_group_size))
    group = min(widest, round_up(span * count, max(count, 32)))
    # These put the points that neighbouring work-items take in different banks.
    skew = 1 - span % 2
    pitch = points + radix * skew
    if not reads_rows or span < _LEAST_RUN:
        step = max(_BANK_BYTES // (size * count), 1)
        pitch += (step - pitch) % (2 * step)
    if size * count * pitch > machine.most_local_mem:
        skew, pitch = 0, points
    facts = reads_rows, writes_rows, geometry.done == 1, inverse, geometry.repeats
    fixed = Fixed(geometry.radices, count.bit_length() - 1, skew, pitch, *facts)
    spec = GpuPass(ends, group, count * pitch, fixed)
    plan.launch(spec, [ceil_div(geometry.columns, count) * group], [group], arguments)


class Fixed(NamedTuple):
    """What a large transform builds into its kernel, to unroll its loops and be rid of its divisions."""

    radices: tuple[int, ...]
    column_bits: int
    skew: int  # The gap in the tile after each block that the first stage leaves.
    pitch: int  # The distance in the tile from one column to the next.
    reads_rows: bool  # Whether the source's width is 1.
    writes_rows: bool
    is_first: bool
    inverse: bool
    repeats: bool  # Whether a result follows the last.


@dataclass(frozen=True)
class GpuPass:
    """A tile's columns divide the group. Unless they are fixed, their log2 follows a Pass's parameters."""

    ends: Ends
    group: int
    capacity: int  # The size of the tile, in complex numbers. If it is not fixed, a multiple of 16.
    fixed: Fixed | None = None

    def __str__(self) -> str:
        radices = f", radices {self.fixed.radices}" if self.fixed else ""
        return f"fft pass, {self.ends.dtype}, groups of {self.group}{radices}: {self.ends}"

    def build(self) -> ir.Kernel:
        build = ir.Builder("fft", local_size=self.group)
        if self.fixed:
            _FixedTile(build, self, self.fixed).emit()
        else:
            work = Pass(build, self.ends)
            bits = build.scalar("column_bits", "int64", bounds=(0, self.group.bit_length() - 1))
            _Tile(self, work, bits, work.results).emit()
        return build.finish()


class _Tile:
    """Serves every length. Neighbouring work-items take neighbouring columns, except to move rows.

    A column is a row if its width is 1.
    """

    def __init__(self, spec: GpuPass, work: Pass, bits: ir.Value, results: ir.Value) -> None:
        self.build, self.work, self.group = work.build, work, spec.group
        self.bits, self.results = bits, results
        self.memory = self.build.local("tile", spec.ends.dtype, 2 * spec.capacity)
        self.item, self.is_first = self.build.local_id(0), work.done == 1
        self.reads_rows, self.writes_rows = work.source_width == 1, work.target_width == 1

    def emit(self) -> None:
        build, work = self.build, self.work
        self.fetch()
        for radix, length in work.stages(lambda: build.barrier("local")):
            span = ir.assume(length // radix, 1, 1 << 16)
            for number, lane in self.sweep(work.points // radix, build.const(False)):
                self._butterfly(radix, length, number // span * length, number % span, lane)
        self.deliver()

    def _butterfly(self, radix: int, length: ir.Value, start: ir.Value, j: ir.Value, lane: ir.Value) -> None:
        self.work.butterfly(
            radix,
            length,
            j,
            lambda row: load(self.memory, self._at(start + j + row, lane)),
            lambda row, x: self.keep(start + j + row, lane, x),
        )

    def _at(self, row: ir.Value, lane: ir.Value) -> ir.Value:
        # Strides of 16 and 256 elements, as of the last stage and of `order`, then meet every bank.
        index = ir.assume((row << self.bits) + lane, 0, 1 << 16)
        return index ^ (index >> 4 ^ index >> 8) & 15

    def keep(self, row: ir.Value, lane: ir.Value, value: Complex) -> None:
        store(self.memory, self._at(row, lane), value)

    def spectrum(self, k: ir.Value, lane: ir.Value) -> Complex:
        return load(self.memory, self._at(self.work.place(k), lane))

    def _split(self, position: ir.Value, count: ir.Value, by_rows: ir.Value) -> tuple[ir.Value, ir.Value]:
        number = ir.select(by_rows, position % count, position >> self.bits)
        return number, ir.select(by_rows, position // count, self.item & (1 << self.bits) - 1)

    def sweep(
        self, count: ir.Value, by_rows: ir.Value, unroll: bool = False
    ) -> Iterator[tuple[ir.Value, ir.Value]]:
        """Share out range(count) for each column. Yields the number, and the column's lane in the tile."""
        total = ir.assume(count << self.bits, 0, 1 << 16)
        with self.build.loop((total + self.group - 1) // self.group, unroll=unroll) as step:
            position = self.item + step * self.group
            with self.build.when(position < total):
                yield self._split(position, count, by_rows)

    def column(self, lane: ir.Value) -> tuple[Column, ir.Value]:
        """A lane's column, and whether it has one. A spare lane repeats the last, which takes no branch."""
        number = self.work.bounded((self.build.group_id(0) << self.bits) + lane)
        return self.work.column(ir.minimum(number, self.work.columns - 1)), number < self.work.columns

    def read(self, column: Column, row: ir.Value) -> Complex:
        return self.work.source.read(column.line, column.source + row * self.work.source_width)

    def write(self, column: Column, k: ir.Value, value: Complex) -> None:
        work = self.work
        work.target.write(column.line, column.target + k * work.target_width, work.scaled(value))

    def fetch(self, unroll: bool = False) -> None:
        build, work = self.build, self.work
        for row, lane in self.sweep(work.points, self.reads_rows, unroll):
            column, _ = self.column(lane)
            value = self.read(column, row)
            with build.when(self.is_first):
                self.keep(row, lane, value)
            with build.otherwise():
                self.keep(row, lane, multiply(value, work.root(column.turn * row)))
        build.barrier("local")

    def deliver(self, unroll: bool = False) -> None:
        work = self.work
        count = work.points // 2 + 1 if work.ends.untangles else self.results
        for k, lane in self.sweep(count, self.writes_rows, unroll):
            column, is_inside = self.column(lane)
            spectrum = partial(self.spectrum, lane=lane)
            values = work.untangled(k, spectrum) if work.ends.untangles else [spectrum(k)]
            with self.build.when(is_inside):
                for at, value in zip((k, work.points - k), values, strict=False):
                    self.write(column, at, value)


class _FixedTile(_Tile):
    """Where it can, the first stage reads the source itself, and the last writes the target.

    A stage deals out its butterflies in the order of the frequencies that they lead to. So
    neighbouring work-items write neighbouring results, and the skew puts their points in different banks.
    The tile holds the two parts of an inverse transform exchanged, which makes it a forward one.
    """

    def __init__(self, build: ir.Builder, spec: GpuPass, fixed: Fixed) -> None:
        self.fixed, self.points = fixed, math.prod(fixed.radices)
        work = Pass(build, spec.ends, self.points, fixed.reads_rows)
        super().__init__(spec, work, build.const(fixed.column_bits), build.const(self.points + fixed.repeats))
        self.reads_rows, self.writes_rows, self.is_first = (
            build.const(each) for each in (fixed.reads_rows, fixed.writes_rows, fixed.is_first)
        )
        self.spans = [math.prod(fixed.radices[at + 1 :]) for at in range(len(fixed.radices))]
        self.steps = [self.spans[0] + fixed.skew, *self.spans[1:]]

    def emit(self) -> None:
        build, fixed, last = self.build, self.fixed, len(self.fixed.radices) - 1
        source, target = self.work.ends.source, self.work.ends.target
        reads = source.is_light and (not fixed.reads_rows or self.spans[0] >= _LEAST_RUN)
        writes = target.is_light and (not fixed.writes_rows or self.points // fixed.radices[-1] >= _LEAST_RUN)
        writes = writes and not fixed.repeats and (last > 0 or not fixed.writes_rows)
        if not reads:
            self.fetch(source.is_light)
        for stage in range(last + 1):
            is_last = stage == last
            self._stage(stage, reads and stage == 0, writes and is_last)
            if not (writes and is_last):
                build.barrier("local")
        if not writes:
            self.deliver(target.is_light)

    def _exchanged(self, value: Complex) -> Complex:
        return Complex(value.im, value.re) if self.fixed.inverse else value

    def _at(self, row: ir.Value, lane: ir.Value) -> ir.Value:
        return lane * self.fixed.pitch + row + row // self.spans[0] * self.fixed.skew

    def keep(self, row: ir.Value, lane: ir.Value, value: Complex) -> None:
        super().keep(row, lane, self._exchanged(value))

    def _block(self, k: ir.Value, lane: ir.Value, stages: int) -> ir.Value:
        """Where so many stages leave the points that frequency k depends on."""
        start = lane * self.fixed.pitch
        for radix, step in zip(self.fixed.radices[:stages], self.steps, strict=False):
            start, k = start + k % radix * step, k // radix
        return start

    def spectrum(self, k: ir.Value, lane: ir.Value) -> Complex:
        return self._exchanged(load(self.memory, self._block(k, lane, len(self.steps))))

    def _stage(self, stage: int, reads: bool, writes: bool) -> None:
        build, radices = self.build, self.fixed.radices
        radix, span, step = radices[stage], self.spans[stage], self.steps[stage]
        count = self.points // radix
        by_rows = self.writes_rows if writes else self.reads_rows
        for number, lane in self.sweep(build.const(count), by_rows, True):
            j = number // (count // span)
            start, (column, is_inside) = self._block(number, lane, stage) + j, self.column(lane)
            if reads:
                values = [self.read(column, j + t * span) for t in range(radix)]
                values = values if self.fixed.is_first else self._turned(values, column.turn, j)
                values = [self._exchanged(value) for value in values]
            else:
                values = [load(self.memory, start + t * step) for t in range(radix)]
            values = dft(values)
            if writes:
                with build.when(is_inside):
                    for t, value in enumerate(values):
                        self.write(column, number + t * count, self._exchanged(value))
            else:
                for t, value in enumerate(self._twiddled(values, span, j) if span > 1 else values):
                    store(self.memory, start + t * step, value)

    def _twiddled(self, values: Sequence[Complex], span: int, j: ir.Value) -> list[Complex]:
        """Most twiddles are products of two others, since the cache has little room beside the tiles."""
        first = self.points - (len(values) + 1) * span + j
        twiddles: dict[int, Complex] = {}
        for t in range(1, len(values)):
            if t > 4 and t % 4:
                twiddles[t] = multiply(twiddles[t % 4], twiddles[t - t % 4])
            else:
                twiddles[t] = load(self.work.twiddles, first + t * span)
        return [values[0], *map(multiply, values[1:], twiddles.values())]

    def _turned(self, values: Sequence[Complex], turn: ir.Value, j: ir.Value) -> list[Complex]:
        """Apply the roots for the rows from j on. Each is the product of two, so that few are looked up."""
        work, span, near = self.work, self.spans[0], math.isqrt(len(values))
        fine = [work.root(turn * (j + t * span)) for t in range(near)]
        roots = list(fine)
        for t in range(near, len(values), near):
            coarse = work.root(turn * (t * span))
            roots += [multiply(root, coarse) for root in fine]
        return [multiply(value, root) for value, root in zip(values, roots, strict=False)]
