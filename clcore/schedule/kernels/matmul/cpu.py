"""The CPU kernel: each work-item is a small BLAS that packs and multiplies whole blocks of the result.

For each slice of k it packs b's part into panels, which stay in an outer cache. Then it packs one strip
of a's rows at a time, which stays in the first, and multiplies it by every panel in registers.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from clcore import ir
from clcore.ir.dtypes import part_count
from clcore.schedule.emit.loops import declare_counts
from clcore.schedule.kernels.matmul import numbers
from clcore.schedule.kernels.matmul.numbers import Number, Sum
from clcore.schedule.kernels.matmul.operands import Form, Matrix, Operands
from clcore.schedule.kernels.matmul.output import Destination, Output, Writer
from clcore.schedule.kernels.matmul.problem import MAX_EXTENT, Problem
from clcore.schedule.plans import Machine, Memory, Plan
from clcore.schedule.sizes import ceil_div, ceil_power, cheapest, maximum, minimum, round_up

_MAX_BLOCK = 1 << 12
_PANEL_BYTES = 512 << 10  # The size of one packed block of b.
_STRIP_ROW_BYTES = 1 << 10
_MIN_TASK = 1 << 19  # Multiply-adds that are worth waking another core for.


@dataclass(frozen=True)
class Blocks:
    rows: int  # The height of the register tile.
    vectors: int  # Its width.
    lanes: int
    depth: int  # The length of a slice of k.
    block_rows: int  # The most that a task takes. These two are arguments, and not part of the kernel.
    block_columns: int

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes


@dataclass(frozen=True)
class CpuMatmul:
    form: Form
    output: Output
    blocks: Blocks

    def __str__(self) -> str:
        blocks = self.blocks
        return f"matmul, {self.form}: packed panels, register tile {blocks.rows}x{blocks.columns}"

    def build(self) -> ir.Kernel:
        return _Kernel(self).build.finish()


class _Kernel:
    def __init__(self, spec: CpuMatmul) -> None:
        self.build = build = ir.Builder("matmul", local_size=1)
        self.blocks = blocks = spec.blocks
        self.dtype, self.parts = spec.form.dtype, part_count(spec.form.dtype)
        self.operands = operands = Operands(build, spec.form)
        self.panels, self.totals = (
            build.buffer(name, numbers.sum_dtype(self.dtype), restrict=True) for name in ("panels", "totals")
        )
        names = "block_rows", "block_columns", "kept_rows"
        block_rows, block_columns, kept_rows = declare_counts(build, names, _MAX_BLOCK)
        self.writer = Writer(build, operands, spec.output)
        # The padding keeps the strip's rows in different sets of the cache.
        self.pitch = blocks.depth + blocks.lanes
        self.strip = build.register("strip", self.panels.dtype, self.parts * blocks.rows * self.pitch)

        worker = build.group_id(1) * build.group_count(0) + build.group_id(0)
        self.first_panel = worker * block_columns * (blocks.depth * self.parts)
        down = (operands.m.size + block_rows - 1) // block_rows
        across = (operands.n.size + block_columns - 1) // block_columns
        first_k, last_k = self.writer.k_range
        with build.loop(build.group_id(0), operands.batch.size * down * across, build.group_count(0)) as task:
            batch = task // (down * across)
            top = ir.assume(task // across % down * block_rows, 0, MAX_EXTENT)
            left = ir.assume(task % across * block_columns, 0, MAX_EXTENT)
            height = ir.minimum(block_rows, operands.m.size - top)
            width = ir.minimum(block_columns, operands.n.size - left)
            a, b = operands.matrices(batch)
            with build.loop(first_k, last_k, blocks.depth) as k:
                steps = ir.assume(ir.minimum(blocks.depth, last_k - k), 1, blocks.depth)
                self.pack_panels(b, left, width, k, steps)
                with build.loop(0, height, blocks.rows) as row:
                    totals = (worker * kept_rows + row % kept_rows) * block_columns * self.parts
                    self.pack_strip(a, top + row, k, steps)
                    with build.loop(0, width, blocks.columns, unroll=False) as column:
                        self.multiply(a, column, steps, totals, k > first_k)
                    with build.when(k + steps == last_k):
                        self.finish(
                            batch, top + row, ir.minimum(blocks.rows, height - row), left, width, totals
                        )

    # Where things are. The parts of a complex number lie `columns` apart in panels and totals.

    def in_panels(self, column: ir.Value, step: ir.Operand) -> ir.Value:
        columns = self.blocks.columns
        line = column // columns * self.blocks.depth + step
        return self.first_panel + line * (columns * self.parts) + column % columns

    def in_totals(self, start: ir.Value, row: ir.Operand, column: ir.Value) -> ir.Value:
        columns = self.blocks.columns
        line = column // columns * self.blocks.rows + row
        return start + line * (columns * self.parts) + column % columns

    def in_strip(self, a: Matrix, row: ir.Value, step: ir.Value, part: int) -> ir.Value:
        """The strip keeps the direction that a has, so that packing is a plain copy."""
        rows = self.blocks.rows
        return part * rows * self.pitch + (row * self.pitch + step if a.access.along_k else step * rows + row)

    def get(self, array: ir.Array, at: ir.Value, lanes: int) -> Number:
        columns = self.blocks.columns
        return tuple(array.load(at + part * columns, lanes, aligned=True) for part in range(self.parts))

    def put(self, array: ir.Array, at: ir.Value, number: Number) -> None:
        for part, value in enumerate(number):
            array.store(at + part * self.blocks.columns, value, aligned=True)

    def runs(
        self, count: ir.Value, stop: ir.Operand, lanes: int, body: Callable[[ir.Value, int], None]
    ) -> None:
        """Call `body(at, lanes)` for the whole vectors in `count`, and then `body(at, 1)` up to `stop`."""
        whole: ir.Operand = 0
        if lanes > 1:
            whole = count // lanes * lanes
            with self.build.loop(0, whole, lanes, unroll=False) as at:
                body(at, lanes)
        with self.build.loop(whole, stop, unroll=False) as at:
            body(at, 1)

    # The steps

    def pack_panels(self, b: Matrix, left: ir.Value, width: ir.Value, k: ir.Value, steps: ir.Value) -> None:
        build, columns = self.build, self.blocks.columns
        padded = (width + (columns - 1)) // columns * columns
        if not b.access.along_k:
            with build.loop(steps) as step:

                def copy(column: ir.Value, lanes: int) -> None:
                    number = b.load(b.outer.clamp(left + column), k + step, lanes)
                    self.put(self.panels, self.in_panels(column, step), number)

                self.runs(width, padded, self.blocks.lanes if b.is_adjacent else 1, copy)
            return
        side = min(self.blocks.lanes, 8)
        with build.loop(0, padded, side) as column:

            def transpose(step: ir.Value, lanes: int) -> None:
                lines = [b.load(b.outer.clamp(left + column + at), k + step, lanes) for at in range(side)]
                for lane in range(lanes):
                    number = tuple(
                        ir.vectorize(*(x[lane] for x in part)) for part in zip(*lines, strict=True)
                    )
                    self.put(self.panels, self.in_panels(column, step + lane), number)

            self.runs(steps, steps, side if b.is_adjacent else 1, transpose)

    def pack_strip(self, a: Matrix, top: ir.Value, k: ir.Value, steps: ir.Value) -> None:
        build, rows = self.build, self.blocks.rows

        def copy(row: ir.Value, step: ir.Value, lanes: int) -> None:
            for part, value in enumerate(a.load(a.outer.clamp(top + row), k + step, lanes)):
                self.strip.store(self.in_strip(a, row, step, part), value, aligned=True)

        if a.access.along_k:
            lanes = self.blocks.lanes if a.is_adjacent else 1
            with build.loop(rows, unroll=False) as row:
                self.runs(steps, steps, lanes, lambda step, lanes: copy(row, step, lanes))
            return
        lanes = math.gcd(rows, self.blocks.lanes) if a.is_adjacent else 1
        with build.when(top + rows <= a.outer.size), build.loop(steps) as step:
            for at in range(0, rows, lanes):
                copy(build.const(at), step, lanes)
        with build.otherwise(), build.loop(steps) as step, build.loop(rows, unroll=False) as row:
            copy(row, step, 1)

    def multiply(
        self, a: Matrix, column: ir.Value, steps: ir.Value, totals: ir.Value, adds: ir.Value
    ) -> None:
        build, blocks, lanes = self.build, self.blocks, self.blocks.lanes
        starts = range(0, blocks.columns, lanes)
        tile = {(row, at): Sum(build, self.dtype, lanes) for row in range(blocks.rows) for at in starts}
        panel = self.in_panels(column, 0)  # Apart from the step, so that one pointer walks down it.
        with build.loop(steps, unroll=4 if len(tile) * self.parts <= 12 else False) as step:
            line = panel + step * (blocks.columns * self.parts)
            right = {at: self.get(self.panels, line + at, lanes) for at in starts}
            for row in range(blocks.rows):
                places = [self.in_strip(a, build.const(row), step, part) for part in range(self.parts)]
                left = tuple(self.strip[place].broadcast(lanes) for place in places)
                for at in starts:
                    tile[row, at].value = numbers.multiply_add(left, right[at], tile[row, at].value)
        with build.when(adds):
            for (row, at), total in tile.items():
                total.add(self.get(self.totals, self.in_totals(totals, row, column) + at, lanes))
        for (row, at), total in tile.items():
            self.put(self.totals, self.in_totals(totals, row, column) + at, total.value)

    def finish(
        self,
        batch: ir.Value,
        top: ir.Value,
        rows: ir.Value,
        left: ir.Value,
        width: ir.Value,
        totals: ir.Value,
    ) -> None:
        with self.build.loop(rows) as row:

            def store(column: ir.Value, lanes: int) -> None:
                number = self.get(self.totals, self.in_totals(totals, row, column), lanes)
                self.writer.store(batch, top + row, left + column, number)

            self.runs(width, width, self.writer.lanes, store)


def _default(problem: Problem, machine: Machine) -> Blocks:
    _, m, n, _ = problem.sizes
    parts, itemsize = part_count(problem.dtype), numbers.sum_dtype(problem.dtype).itemsize
    lanes = min(max(machine.vector_bytes // itemsize, 1), 16)
    # Three quarters of the registers hold sums. There are 32 of them with AVX-512, and 16 before it.
    sums = (24 if machine.vector_bytes >= 64 else 12) // parts
    while lanes >= 2 * n:
        lanes //= 2
    # Wide tiles need the fewest loads, unless much of the last panel would be padding.
    choices = range(1, sums // 6 + 1) if sums >= 12 else (1, 2)
    vectors = int(cheapest(choices, [round_up(n, count * lanes) * (48 + 12 // count) for count in choices]))
    rows = min(sums // vectors, 12)
    if m < 4 * rows:
        rows = int(minimum(round_up(ceil_div(m, ceil_div(m, rows)), 2), rows))
    depth = _STRIP_ROW_BYTES // (itemsize * parts) * (2 if itemsize * parts > 4 else 1)
    # Narrow vectors use up a panel slowly enough for the third-level cache, so a's strips serve more columns.
    panel_bytes = _PANEL_BYTES * (1 if machine.vector_bytes >= 64 else 2)
    return Blocks(rows, vectors, lanes, depth, 1024, panel_bytes // (depth * itemsize * parts))


def _others(default: Blocks) -> Iterator[Blocks]:
    sums = default.rows * default.vectors
    for vectors in (2, 3, 4):
        for depth in (default.depth // 2, default.depth, default.depth * 2):
            for columns in (default.block_columns // 2, default.block_columns * 2):
                rows = max(sums // vectors, 1)
                yield replace(default, rows=rows, vectors=vectors, depth=depth, block_columns=columns)


def _partition(problem: Problem, blocks: Blocks, cores: int) -> tuple[int, int]:
    """The rows and columns of a task: large, so that packing costs little, yet even among the cores."""
    batch, m, n, _ = problem.sizes
    # The search is repeated for each new shape, so a small product tries only about what its cores need.
    choices = 256 if math.prod(problem.sizes) >= 64 * _MIN_TASK else int(3 * ceil_power(cores) - 2)

    def sides(size: int, most: int, unit: int) -> list[int]:
        """Shortest first."""
        least = ceil_div(size, max(most // unit, 1) * unit)
        counts = [least + more for more in range(min(choices, 16))]
        counts += [least << doublings for doublings in range(4, 9) if 1 << doublings <= choices]
        return [round_up(ceil_div(size, count), unit) for count in reversed(counts)]

    def cost(rows: int, columns: int) -> int:
        rounds = ceil_div(batch * ceil_div(m, rows) * ceil_div(n, columns), cores)
        # To pack an element takes about as long as a vector's worth of multiply-adds.
        return rounds * (rows * columns + blocks.lanes * (rows + columns))

    heights, widths = sides(m, blocks.block_rows, blocks.rows), sides(n, blocks.block_columns, blocks.columns)
    shapes = list(itertools.product(heights, widths))
    costs = [cost(*shape) for shape in shapes]
    rows, columns = (cheapest(options, costs) for options in zip(*shapes, strict=True))
    return rows, columns


def schedule_on_cpu(plan: Plan, problem: Problem, destination: Destination) -> None:
    default = _default(problem, plan.machine)
    blocks = plan.choose(problem.name("matmul"), default, lambda: _others(default))
    batch, m, n, k = problem.sizes
    cores = maximum(minimum(plan.machine.compute_units, batch * m * n * k // _MIN_TASK), 1)
    # A small result of a long sum is shared out by k, so that each core packs only its own part.
    splits = minimum(cores, k // (4 * blocks.depth))
    splits = splits if splits > 1 and batch * m * n <= cores << 14 else 1
    split = destination.split(splits, blocks.depth, blocks.lanes, aligned=False)
    rows, columns = _partition(problem, blocks, ceil_div(cores, split.ways))
    workers = minimum(batch * ceil_div(m, rows) * ceil_div(n, columns), ceil_div(cores, split.ways))
    # Sums wait in `totals` from one slice of k to the next. With a single slice, one strip's room will do.
    kept_rows = rows if split.depth > blocks.depth else blocks.rows
    line = workers * split.ways * columns * part_count(problem.dtype)
    dtype = numbers.sum_dtype(problem.dtype)
    scratch = [Memory(plan.scratch(dtype, line * count)) for count in (blocks.depth, kept_rows)]
    spec = CpuMatmul(Form.of(problem), split.output, replace(blocks, block_rows=0, block_columns=0))
    destination.launch(spec, problem, split, workers, 1, *scratch, rows, columns, kept_rows)
