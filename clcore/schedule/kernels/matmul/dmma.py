"""Products in float64 on tensor cores by `wmma`, fed by a pipeline of asynchronous copies to local memory.

The copies take any strides and put zeros past the edges, so no operand has to be aligned first. float32 and
complex64 are widened on their way from local memory.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from clcore import ir
from clcore.ir.dtypes import FLOAT64, ITEMSIZES, part_count
from clcore.ir.fragments import wmma_layout
from clcore.ir.memory import start_copy, wait_copies
from clcore.schedule.emit.monoids import Running
from clcore.schedule.kernels.matmul import numbers
from clcore.schedule.kernels.matmul.gpu import Tiles, fitting_tiles, schedule_on_gpu
from clcore.schedule.kernels.matmul.grid import Grid, fastest, fill_device, locate_tile
from clcore.schedule.kernels.matmul.numbers import Number
from clcore.schedule.kernels.matmul.operands import Form, Matrix, Operands
from clcore.schedule.kernels.matmul.output import Destination, Output, Writer
from clcore.schedule.kernels.matmul.problem import Problem
from clcore.schedule.plans import Plan

_STEP = 4  # The depth of one `wmma`.
_BANK_BYTES = 128  # What local memory can deliver at once.
_TOGETHER = 16  # The numbers whose epilogues overlap.


@dataclass(frozen=True)
class DmmaTiles:
    rows: int
    columns: int
    down: int  # Sub-groups.
    across: int
    stages: int

    @property
    def items(self) -> int:
        return 32 * self.down * self.across


# For numbers of one part and of two. Each has its speed on a full device, relative to the first, and the
# steps of k that starting and storing a tile cost.
_MODELS = {
    1: {
        DmmaTiles(128, 128, 2, 4, 4): (1.0, 130),
        DmmaTiles(128, 64, 2, 2, 3): (0.97, 90),
        DmmaTiles(96, 64, 2, 2, 3): (0.94, 90),
        DmmaTiles(64, 64, 2, 2, 3): (0.89, 40),
        DmmaTiles(64, 32, 2, 2, 3): (0.7, 16),
        DmmaTiles(32, 32, 2, 2, 4): (0.56, 8),
    },
    2: {
        DmmaTiles(64, 64, 2, 2, 3): (1.0, 40),
        DmmaTiles(64, 32, 2, 2, 3): (0.95, 20),
        DmmaTiles(32, 32, 2, 2, 3): (0.86, 10),
    },
}


def _depth(dtype: str) -> int:
    """Of a stage: the elements that fill the banks of local memory once."""
    return _BANK_BYTES // ITEMSIZES[dtype]


class _Tile:
    """An operand's part of each stage, in the operand's own direction. Its lines are swizzled, so that the
    elements of a fragment lie in different banks. Padding would do that too, but halves the copies' speed."""

    def __init__(
        self, build: ir.Builder, matrix: Matrix, first: ir.Value, size: int, tiles: DmmaTiles
    ) -> None:
        self.matrix, self.first, self.parts = matrix, first, part_count(matrix.dtype)
        depth, lanes = _depth(matrix.dtype), matrix.access.lanes
        self.along_k, self.size = matrix.access.along_k, size * depth
        lines, self.length = (size, depth) if self.along_k else (depth, size)
        self.memory = build.local(
            f"{matrix.side}_tiles", matrix.array.dtype, tiles.stages * self.size * self.parts
        )
        across = math.gcd(self.length // lanes, tiles.items)
        self.line, self.at = build.local_id(0) // across, build.local_id(0) % across * lanes
        assert size % depth == lines * across % tiles.items == 0
        self.shares = [
            (down, along)
            for down in range(0, lines, tiles.items // across)
            for along in range(0, self.length, across * lanes)
        ]

    def _place(self, stage: ir.Value, line: ir.Value, at: ir.Value, down: int, along: int) -> ir.Value:
        """Of element `at + along` in `line + down`. What the swizzle does not depend on is added last, so
        that neighbours share the rest of the address."""
        period = _depth(self.matrix.dtype)
        run = _STEP if self.along_k else period // _STEP
        repeat = period // run  # The lines after which the swizzle repeats.
        line, at = line + down % repeat, at + along % period
        swizzled = at ^ line % repeat * run
        constant = (down - down % repeat) * self.length + along - along % period
        return (stage * self.size + line * self.length + swizzled) * self.parts + constant * self.parts

    def fetch(self, stage: ir.Value, first_k: ir.Value, last_k: ir.Value, which: slice) -> None:
        """Start some of this work-item's copies of a slice."""
        matrix = self.matrix
        for down, along in self.shares[which]:
            outer, k = (self.line + down, self.at + along)[:: 1 if self.along_k else -1]
            inside = (self.first + outer < matrix.outer.size) & (k < last_k - first_k)
            position = matrix.position(self.first + outer, k) + matrix.distance(first_k * 0, first_k, k)
            to, lanes = self._place(stage, self.line, self.at, down, along), matrix.access.lanes * self.parts
            start_copy(self.memory, to, matrix.array, position * self.parts, lanes, inside)

    def fragment(
        self, stage: ir.Value, outer: ir.Value, k: ir.Value, offsets: list[tuple[int, int]]
    ) -> Number:
        """It has a lane for each offset from (outer, k)."""
        found = []
        for more, step in offsets:
            place = (outer, k, more, step) if self.along_k else (k, outer, step, more)
            found.append(self.memory.load(self._place(stage, *place), self.parts, aligned=True))
        return [ir.vectorize(*[each[part].astype(FLOAT64) for each in found]) for part in range(self.parts)]


@dataclass(frozen=True)
class DmmaMatmul:
    form: Form
    output: Output
    tiles: DmmaTiles

    def __str__(self) -> str:
        tiles = self.tiles
        shape = f"{tiles.rows}x{tiles.columns}x{_depth(self.form.dtype)}"
        return f"matmul, {self.form}: float64 mma.sync, tile {shape}, {tiles.stages} stages"

    def build(self) -> ir.Kernel:
        tiles, depth = self.tiles, _depth(self.form.dtype)
        build = ir.Builder("matmul", local_size=tiles.items)
        operands = Operands(build, self.form)
        writer = Writer(build, operands, self.output)
        batch, top, left = locate_tile(operands, build.group_id(0), tiles.rows, tiles.columns)
        matrices = operands.matrices(batch)
        a = _Tile(build, matrices[0], top, tiles.rows, tiles)
        b = _Tile(build, matrices[1], left, tiles.columns, tiles)
        first_k, last_k = writer.k_range

        # Each sub-group has a block of 16 x 8 fragments.
        subgroup, item = build.local_id(0) // 32, build.local_id(0) % 32
        rows, columns = range(0, tiles.rows // tiles.down, 16), range(0, tiles.columns // tiles.across, 8)
        assert len(rows) * len(columns) > 1  # See `_wmma_float64`.
        y, x = subgroup // tiles.across * rows.stop, subgroup % tiles.across * columns.stop
        sums = [
            [Running(build, [build.const(0, FLOAT64, 4)] * a.parts, "sum") for _ in columns] for _ in rows
        ]

        def read(stage: ir.Value, step: int) -> list[Number]:
            outer, k = wmma_layout("a", item, FLOAT64)[0]
            factors = [a.fragment(stage, y + outer, k, [(row, step), (row + 8, step)]) for row in rows]
            return factors + [b.fragment(stage, x + outer, k, [(column, step)]) for column in columns]

        for ahead in range(tiles.stages - 1):
            for tile in (a, b):
                tile.fetch(build.const(ahead), first_k + ahead * depth, last_k, slice(None))
            wait_copies(build, tiles.stages - 2)
        build.barrier("local")
        # A step's factors are read while the step before it is multiplied, even across a barrier.
        carried = [Running(build, number, "factor") for number in read(build.const(0), 0)]
        current, last = build.variable(0, "int32", name="stage"), tiles.stages - 1
        with build.loop(first_k, last_k, depth, unroll=False) as k:
            stage = ir.assume(current.value, 0, last)
            free = ir.assume(ir.select(stage == 0, last, stage - 1), 0, last)
            current.value = following = ir.assume(ir.select(stage == last, 0, stage + 1), 0, last)
            factors: list[Number] = [variable.value for variable in carried]
            steps = depth // _STEP
            for step in range(steps):
                if step + 1 < steps:
                    coming = read(stage, (step + 1) * _STEP)
                for tile in (a, b):
                    tile.fetch(free, k + last * depth, last_k, slice(step, None, steps))
                if step + 1 == steps:
                    wait_copies(build, tiles.stages - 2)
                    build.barrier("local")
                    coming = read(following, 0)
                for line, factor in zip(sums, factors, strict=False):
                    for total, other in zip(line, factors[len(rows) :], strict=True):
                        total.value = numbers.multiply_add(factor, other, total.value, build._wmma_float64)
                factors = coming
            for variable, number in zip(carried, factors, strict=True):
                variable.value = number
        wait_copies(build)

        pairs = [
            (top + y + down + row, left + x + across + column, [part[at : at + 2] for part in total.value])
            for row, line in zip(rows, sums, strict=True)
            for at, (down, across) in zip((0, 2), ir.fragment_layout("c", item)[::2], strict=True)
            for column, total in zip(columns, line, strict=True)
        ]
        together = _TOGETHER // (2 * a.parts)
        for at in range(0, len(pairs), together):
            writer.store_together(batch, pairs[at : at + together])
        return build.finish()


def schedule_dmma(plan: Plan, problem: Problem, destination: Destination) -> None:
    machine, itemsize = plan.machine, ITEMSIZES[problem.dtype]
    parts = part_count(problem.dtype)
    speeds = {
        tiles: speed
        for tiles, (speed, _) in _MODELS[parts].items()
        if tiles.stages * (tiles.rows + tiles.columns) * _BANK_BYTES <= machine.most_local_mem
    }

    def grid(tiles: DmmaTiles) -> Grid:
        _, start = _MODELS[parts].get(tiles, (0, None))
        return fill_device(problem, machine, tiles.rows, tiles.columns, tiles.items, 64 // parts**2, start)

    # The portable kernel competes under the same name, so a record that chose its tiles still applies.
    default: DmmaTiles | Tiles = fastest(speeds, grid)
    tiles = plan.choose(problem.name("matmul"), default, lambda: [*speeds, *fitting_tiles(problem, machine)])
    if isinstance(tiles, Tiles):
        schedule_on_gpu(plan, problem, destination)
        return
    count, splits, _ = grid(tiles)
    split = destination.split(splits, _depth(problem.dtype), min(16 // itemsize, 2), aligned=True)
    spec = DmmaMatmul(Form.of(problem, 16 // itemsize), split.output, tiles)
    destination.launch(spec, problem, split, count, tiles.items)
