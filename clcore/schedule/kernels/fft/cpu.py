"""A pass on a CPU. Each lane of a vector works on a column of its own, in scratch that stays in the cache."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clcore import ir
from clcore.schedule.kernels.fft.butterflies import Pass, multiply, store
from clcore.schedule.math.complexes import Complex

NEAR = 32  # A root is the product of one of the first NEAR and one of every NEAR-th, as few can be looked up.
EXTRA_ROWS = NEAR + 1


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
    """One kernel for every length and layout. After a Pass's parameters comes the scratch."""

    dtype: str
    lanes: int

    def __str__(self) -> str:
        return f"fft pass, {self.dtype}, {self.lanes} lanes"

    def build(self) -> ir.Kernel:
        build = ir.Builder("fft", local_size=1)
        work = Pass(build, self.dtype)
        scratch = build.buffer("scratch", self.dtype, restrict=True)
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


class _Block:
    """Columns from `first` on. A row of scratch is a vector of real parts and one of imaginary parts."""

    def __init__(self, work: Pass, scratch: ir.Array, lanes: int, first: ir.Value) -> None:
        self.work, self.build, self.scratch, self.lanes, self.first = work, work.build, scratch, lanes, first
        self.count = ir.minimum(work.columns - first, lanes)
        self.origin = work.build.group_id(0) * (work.points + EXTRA_ROWS)

    def _at(self, row: ir.Value, part: int) -> ir.Value:
        return ((self.origin + row) * 2 + part) * self.lanes

    def read(self, row: ir.Value) -> Complex:
        return Complex(*[self.scratch.load(self._at(row, part), self.lanes, aligned=True) for part in (0, 1)])

    def write(self, row: ir.Value, value: Complex) -> None:
        for part in (0, 1):
            self.scratch.store(self._at(row, part), value[part], aligned=True)

    def _write_lane(self, row: ir.Value, lane: ir.Value, value: Complex) -> None:
        for part in (0, 1):
            self.scratch[self._at(row, part) + lane] = value[part]

    def _clear(self, start: ir.Value | int, stop: ir.Value) -> None:
        """Spare lanes must not hold subnormal leftovers, which would slow the others."""
        zero = self.build.const(0, self.scratch.dtype, self.lanes)
        with self.build.when(self.count < self.lanes), self.build.loop(start, stop) as row:
            self.write(row, Complex(zero, zero))

    def _layouts(self, width: ir.Value) -> Iterator[str]:
        """Yields inside a branch for each way in which the columns can lie in memory."""
        side_by_side = self.first % width + self.lanes <= width
        end_to_end = (width == 1) & (self.count == self.lanes) & (self.work.points * 2 >= self.lanes)
        for name, condition in (
            ("side by side", side_by_side),
            ("end to end", end_to_end),
            ("anyhow", ~(side_by_side | end_to_end)),
        ):
            with self.build.when(condition):
                yield name

    def fetch(self) -> None:
        build, work, lanes, half = self.build, self.work, self.lanes, self.lanes // 2
        width, start = work.source_width, work.start(self.first, work.source_width)
        for layout in self._layouts(width):
            if layout == "side by side":
                with build.loop(work.points) as row:
                    low, high = (work.read(start + row * width + at, lanes) for at in (0, half))
                    numbers = [*low, *high]
                    self.write(row, Complex(ir.vectorize(*numbers[::2]), ir.vectorize(*numbers[1::2])))
            elif layout == "end to end":
                with build.loop(0, work.points, half) as step:
                    row = ir.minimum(step, work.points - half)  # The last step overlaps the one before.
                    starts = [start + work.points * lane + row for lane in range(lanes)]
                    parts = _transposed([work.read(at, lanes) for at in starts])
                    for offset in range(half):
                        self.write(row + offset, Complex(*parts[2 * offset : 2 * offset + 2]))
            else:
                self._clear(0, work.points)
                with build.loop(self.count, unroll=False) as lane:
                    own = work.start(self.first + lane, width)
                    with build.loop(work.points, unroll=False) as row:
                        self._write_lane(row, lane, Complex(*work.read(own + row * width)))

    def twiddle(self) -> None:
        build, work = self.build, self.work
        turns, far = build.register("turns", "int64", self.lanes), work.points + NEAR
        self._clear(work.points, far + 1)
        with build.loop(self.count, unroll=False) as lane:
            turns[lane] = work.turn(self.first + lane)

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

    def deliver(self) -> None:
        build, work, lanes, half = self.build, self.work, self.lanes, self.lanes // 2
        width, start = work.target_width, work.start(self.first, work.target_width)

        def result(k: ir.Value) -> Complex:
            return work.scaled(self.read(work.place(k)))

        for layout in self._layouts(width):
            if layout == "side by side":
                with build.loop(work.points) as k:
                    numbers = [number for pair in zip(*result(k), strict=True) for number in pair]
                    for at in (0, lanes):
                        work.target.store(
                            (start + k * width) * 2 + at, ir.vectorize(*numbers[at : at + lanes])
                        )
            elif layout == "end to end":
                with build.loop(0, work.points, half) as step:
                    k = ir.minimum(step, work.points - half)
                    parts = [part for offset in range(half) for part in result(k + offset)]
                    for lane, vector in enumerate(_transposed(parts)):
                        work.target.store((start + work.points * lane + k) * 2, vector)
            else:
                with build.loop(self.count, unroll=False) as column:
                    own = work.start(self.first + column, width)
                    with build.loop(work.points, unroll=False) as k:
                        value = Complex(
                            *[self.scratch[self._at(work.place(k), part) + column] for part in (0, 1)]
                        )
                        store(work.target, own + k * width, work.scaled(value))
