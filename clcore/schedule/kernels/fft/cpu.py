"""A pass on a CPU. Each lane of a vector works on a column of its own, in scratch that stays in the cache."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from clcore import ir
from clcore.schedule.kernels.fft.butterflies import Column, Ends, Geometry, Pass, multiply
from clcore.schedule.kernels.fft.ports import Port, deinterleaved, interleaved
from clcore.schedule.math.complexes import Complex
from clcore.schedule.plans import Argument, Machine, Memory, Plan
from clcore.schedule.sizes import ceil_div, minimum

NEAR = 32  # A root is the product of one of the first NEAR and one of every NEAR-th, as few can be looked up.
EXTRA_ROWS = NEAR + 1
_POINTS_PER_ITEM = 1 << 14  # Fewer are not worth another thread.


def lane_count(machine: Machine, itemsize: int) -> int:
    return min(machine.vector_bytes // itemsize, 16)


def launch(
    plan: Plan, ends: Ends, geometry: Geometry, arguments: list[Argument], lanes: int, most: int
) -> None:
    """Launch a pass with at most so many work-items for each compute unit."""
    points, columns = geometry.points, geometry.columns
    wanted = ceil_div(columns, lanes), ceil_div(columns * points, _POINTS_PER_ITEM)
    items = minimum(*wanted, most * plan.machine.compute_units)
    scratch = plan.scratch(ends.dtype, items * (points + EXTRA_ROWS) * 2 * lanes)
    plan.launch(CpuPass(ends, lanes), [items], [1], [*arguments, Memory(scratch)])


def _transposed(vectors: list[ir.Value]) -> list[ir.Value]:
    """By rounds of interleaving, each of which is one shuffle for a vector."""
    count, half = len(vectors), len(vectors) // 2
    for _ in range(count.bit_length() - 1):
        lanes = [list(vector) for vector in vectors]
        vectors = [
            ir.vectorize(
                *[lanes[row + side][lane] for lane in range(start, start + half) for side in (0, half)]
            )
            for row in range(half)
            for start in (0, half)
        ]
    return vectors


@dataclass(frozen=True)
class CpuPass:
    """One kernel for every length. After a Pass's parameters comes the scratch."""

    ends: Ends
    lanes: int

    def __str__(self) -> str:
        return f"fft pass, {self.ends.dtype}, {self.lanes} lanes: {self.ends}"

    def build(self) -> ir.Kernel:
        build = ir.Builder("fft", local_size=1)
        work = Pass(build, self.ends)
        scratch = build.buffer("scratch", self.ends.dtype, restrict=True)
        blocks = (work.columns + (self.lanes - 1)) // self.lanes
        item, items = build.group_id(0), build.group_count(0)
        with build.loop(blocks * item // items, blocks * (item + 1) // items) as number:
            block = _Block(work, scratch, self.lanes, ir.assume(number, 0, 1 << 40) * self.lanes)
            block.fetch()
            with build.when(work.done > 1):
                block.twiddle()
            for radix, length in work.stages():
                with build.loop(0, work.points, length) as start, build.loop(length // radix) as j:
                    block.butterfly(radix, length, start, j)
            block.deliver()
        return build.finish()


class _Ways(NamedTuple):
    """What moves elements from a row of scratch on, for each way in which the columns can lie in memory."""

    side_by_side: Callable[[ir.Value, ir.Value, ir.Value], None]  # One row, at a line and a position.
    end_to_end: Callable[[ir.Value, ir.Array, ir.Array], None]  # lanes / 2 rows. Each lane's line and start.
    singly: Callable[[ir.Value, ir.Value, ir.Value, ir.Value], None]  # One lane, at a line and a position.


class _Block:
    """Columns from `first` on. A row of scratch is a vector of real parts and one of imaginary parts."""

    def __init__(self, work: Pass, scratch: ir.Array, lanes: int, first: ir.Value) -> None:
        self.work, self.build, self.scratch, self.lanes, self.first = work, work.build, scratch, lanes, first
        self.count = ir.minimum(work.columns - first, lanes)
        self.origin = work.build.group_id(0) * (work.points + EXTRA_ROWS)
        self.leader = work.column(first)

    def _at(self, row: ir.Value, part: int) -> ir.Value:
        return ((self.origin + row) * 2 + part) * self.lanes

    def read(self, row: ir.Value) -> Complex:
        return Complex(*[self.scratch.load(self._at(row, part), self.lanes, aligned=True) for part in (0, 1)])

    def write(self, row: ir.Value, value: Complex) -> None:
        for part in (0, 1):
            self.scratch.store(self._at(row, part), value[part], aligned=True)

    def _read_lane(self, row: ir.Value, lane: ir.Value) -> Complex:
        return Complex(*[self.scratch[self._at(row, part) + lane] for part in (0, 1)])

    def _write_lane(self, row: ir.Value, lane: ir.Value, value: Complex) -> None:
        for part in (0, 1):
            self.scratch[self._at(row, part) + lane] = value[part]

    def _clear(self, start: ir.Value, stop: ir.Value) -> None:
        """This pads a column, and rids spare lanes of subnormal leftovers, which would slow the others."""
        zero = self.build.const(0, self.scratch.dtype, self.lanes)
        with self.build.loop(start, stop) as row:
            self.write(row, Complex(zero, zero))

    def _column(self, lane: ir.Value) -> Column:
        return self.work.column(self.first + lane)

    def _move(
        self, port: Port, width: ir.Value, rows: ir.Value, start_of: Callable[[Column], ir.Value], ways: _Ways
    ) -> None:
        """Vectors move the rows that they can, and single elements the rest, up to the end of each line."""
        build, work, lanes, half = self.build, self.work, self.lanes, self.lanes // 2
        start, moved = start_of(self.leader), build.variable(0, "int64", name="moved")
        run = ir.select(port.run > 0, port.run, width)
        with build.when(width > 1), build.when(start % run + lanes <= run):
            moved.value = ir.minimum(ir.maximum(port.whole - start - lanes + width, 0) // width, rows)
            with build.loop(moved.value) as row:
                ways.side_by_side(row, self.leader.line, start + row * width)
        count = ir.minimum(port.whole - start, rows)
        if port.side.form != "pairs":
            with build.when((width == 1) & (self.count == lanes) & (count >= half)):
                lines, starts = (build.register(name, "int64", lanes) for name in ("lines", "starts"))
                lines[0], starts[0] = self.first + build.const(range(lanes)), build.const(0, "int64", lanes)
                with build.when(work.source_width > 1), build.loop(lanes, unroll=False) as lane:
                    column = self._column(lane)
                    lines[lane], starts[lane] = column.line, start_of(column)
                moved.value = count
                with build.loop(0, count, half) as step:
                    row = ir.minimum(step, count - half)  # The last step overlaps the one before.
                    ways.end_to_end(row, lines, starts)
        with build.when(moved.value < rows):
            if port is work.source:
                self._clear(moved.value, rows)
            with build.loop(self.count, unroll=False) as lane:
                column = self._column(lane)
                with build.loop(moved.value, rows, unroll=False) as row:
                    position = work.bounded(start_of(column) + row * width)
                    build.break_if(port.is_past(position))
                    ways.singly(row, lane, column.line, position)

    def fetch(self) -> None:
        build, work, lanes, port = self.build, self.work, self.lanes, self.work.source

        def side_by_side(row: ir.Value, line: ir.Value, position: ir.Value) -> None:
            self.write(row, port.read(line, position, lanes))

        def end_to_end(row: ir.Value, lines: ir.Array, starts: ir.Array) -> None:
            held = build.register("held", self.scratch.dtype, lanes * lanes)
            with build.loop(lanes, unroll=port.side.is_plain) as lane:
                value = port.read(self.first + lane, row, lanes // 2)  # Only whole lines lie like this.
                held[lane * lanes] = ir.vectorize(*interleaved(value))
            parts = _transposed([held.load(lane * lanes, lanes) for lane in range(lanes)])
            for offset in range(lanes // 2):
                self.write(row + offset, Complex(*parts[2 * offset : 2 * offset + 2]))

        def singly(row: ir.Value, lane: ir.Value, line: ir.Value, position: ir.Value) -> None:
            self._write_lane(row, lane, port.read(line, position))

        ways = _Ways(side_by_side, end_to_end, singly)
        self._move(port, work.source_width, work.points, lambda column: column.source, ways)

    def twiddle(self) -> None:
        build, work = self.build, self.work
        turns, far = build.register("turns", "int64", self.lanes), work.points + NEAR
        with build.when(self.count < self.lanes):
            self._clear(work.points, far + 1)
        with build.loop(self.count, unroll=False) as lane:
            turns[lane] = self._column(lane).turn

        def look_up(power: ir.Value, row: ir.Value) -> None:
            with build.loop(self.count, unroll=False) as lane:
                self._write_lane(row, lane, work.root(turns[lane] * power))

        with build.loop(ir.minimum(work.points, NEAR), unroll=False) as power:
            look_up(power, work.points + power)
        with build.loop(0, work.points, NEAR) as start:
            look_up(start, far)
            factor = self.read(far)
            with build.loop(ir.minimum(work.points - start, NEAR)) as offset:
                root = multiply(factor, self.read(work.points + offset))
                self.write(start + offset, multiply(self.read(start + offset), root))

    def butterfly(self, radix: int, length: ir.Value, start: ir.Value, j: ir.Value) -> None:
        first = start + j
        self.work.butterfly(
            radix, length, j, lambda row: self.read(first + row), lambda row, x: self.write(first + row, x)
        )

    def _result(self, k: ir.Value, read: Callable[[ir.Value], Complex]) -> Complex:
        work = self.work

        def spectrum(k: ir.Value) -> Complex:
            return read(work.place(k))

        return work.scaled(work.untangled(k, spectrum)[0] if work.ends.untangles else spectrum(k))

    def deliver(self) -> None:
        build, work, lanes, port = self.build, self.work, self.lanes, self.work.target

        def side_by_side(k: ir.Value, line: ir.Value, position: ir.Value) -> None:
            port.write(line, position, self._result(k, self.read))

        def end_to_end(k: ir.Value, lines: ir.Array, starts: ir.Array) -> None:
            held = build.register("held", self.scratch.dtype, lanes * lanes)
            parts = [part for offset in range(lanes // 2) for part in self._result(k + offset, self.read)]
            for at, vector in enumerate(_transposed(parts)):
                held[at * lanes] = vector
            with build.loop(lanes, unroll=port.side.is_plain) as lane:
                port.write(lines[lane], starts[lane] + k, deinterleaved([*held.load(lane * lanes, lanes)]))

        def singly(k: ir.Value, lane: ir.Value, line: ir.Value, position: ir.Value) -> None:
            port.write(line, position, self._result(k, lambda row: self._read_lane(row, lane)))

        ways = _Ways(side_by_side, end_to_end, singly)
        self._move(port, work.target_width, work.results, lambda column: column.target, ways)
