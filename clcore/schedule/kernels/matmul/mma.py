"""16-bit floats on tensor cores by `wmma`: double-buffered local tiles, read by `load_matrices`."""

from __future__ import annotations

from dataclasses import dataclass

from clcore import ir
from clcore.ir.memory import load_matrices
from clcore.schedule.kernels.matmul.aligning import align
from clcore.schedule.kernels.matmul.grid import Grid, fastest, fill_device, locate_tile
from clcore.schedule.kernels.matmul.operands import Form, Matrix, Operands
from clcore.schedule.kernels.matmul.output import Destination, Output, Writer
from clcore.schedule.kernels.matmul.problem import Problem
from clcore.schedule.kernels.matmul.tile_store import STAGING_PITCH, Pair, store_tile
from clcore.schedule.plans import Plan

LANES = 8  # Tensor cores are fed 16 bytes at a time.


@dataclass(frozen=True)
class MmaTiles:
    rows: int
    columns: int
    depth: int
    down: int  # Sub-groups.
    across: int  # At most 4.

    @property
    def items(self) -> int:
        return 32 * self.down * self.across


# Each with its speed on a full device, relative to the first. All fit in 48 KB.
_SPEEDS = {
    MmaTiles(128, 128, 32, 2, 2): 1.0,
    MmaTiles(128, 128, 32, 2, 4): 0.85,
    MmaTiles(128, 64, 32, 2, 2): 0.7,
    MmaTiles(64, 128, 32, 2, 2): 0.65,
    MmaTiles(64, 64, 64, 2, 2): 0.65,
    MmaTiles(32, 32, 64, 2, 2): 0.27,
}


class _Tile:
    """An operand's part of one buffer of words. It keeps the operand's direction, and each line is padded."""

    def __init__(
        self, build: ir.Builder, matrix: Matrix, first: ir.Value, size: int, tiles: MmaTiles
    ) -> None:
        self.matrix, self.first, self.along_k = matrix, first, matrix.access.along_k
        lines, length = (size, tiles.depth) if self.along_k else (tiles.depth, size)
        self.pitch, across = (length + LANES) // 2, length // LANES
        self.size = lines * self.pitch
        line, at = build.local_id(0) // across, build.local_id(0) % across * LANES
        shares = [(line + more, at) for more in range(0, lines, tiles.items // across)]
        self.shares = shares if self.along_k else [(outer, k) for k, outer in shares]

    def place(self, outer: ir.Value, k: ir.Value) -> ir.Value:
        return outer * self.pitch + k // 2 if self.along_k else k * self.pitch + outer // 2

    def fetch(self, first_k: ir.Value, last_k: ir.Value) -> list[tuple[ir.Value, ir.Value]]:
        """This work-item's vectors of a slice, each after its place."""
        matrix, found = self.matrix, []
        for outer, k in self.shares:
            inside = (self.first + outer < matrix.outer.size) & (first_k + k < last_k)
            position = (matrix.position(self.first + outer, k) >> 1) + (
                matrix.k.offset(matrix.side, first_k) >> 1
            )
            words = matrix.array.load(position, LANES // 2, aligned=True, where=inside)
            found.append((self.place(outer, k), words))
        return found

    def matrices(
        self, memory: ir.Array, start: ir.Value, outer: ir.Value, k: ir.Value, line: ir.Value
    ) -> ir.Value:
        """Four 8 x 8 matrices, of which this work-item points to a line of the one at (outer, k)."""
        at = start + self.place(outer, k) + line * self.pitch
        return load_matrices(memory, at, transposed=not self.along_k).bitcast(self.matrix.dtype)


@dataclass(frozen=True)
class MmaMatmul:
    form: Form
    output: Output
    tiles: MmaTiles

    def __str__(self) -> str:
        return (
            f"matmul, {self.form}: mma.sync, tile {self.tiles.rows}x{self.tiles.columns}x{self.tiles.depth}"
        )

    def build(self) -> ir.Kernel:
        tiles = self.tiles
        build = ir.Builder("matmul", local_size=tiles.items)
        operands = Operands(build, self.form, "uint32")
        writer = Writer(build, operands, self.output)
        corner = batch, top, left = locate_tile(operands, build.group_id(0), tiles.rows, tiles.columns)
        matrices = operands.matrices(batch)
        a = _Tile(build, matrices[0], top, tiles.rows, tiles)
        b = _Tile(build, matrices[1], left, tiles.columns, tiles)
        size = a.size + b.size
        memory = build.local("tiles", "uint32", max(2 * size, tiles.rows * STAGING_PITCH))

        # The sub-groups' 16 x 8 fragments are interleaved over the tile.
        subgroup, item = build.local_id(0) // 32, build.local_id(0) % 32
        y, x = subgroup // tiles.across * 16, subgroup % tiles.across * 8
        rows, columns = range(0, tiles.rows, 16 * tiles.down), range(0, tiles.columns, 8 * tiles.across)
        sums = {
            (row, column): build.variable(0, "float32", 4, name="sum") for row in rows for column in columns
        }
        line, low, high = item % 8, item // 8 % 2, item // 16
        first_k, last_k = writer.k_range

        def fetch(k: ir.Value) -> list[tuple[ir.Value, ir.Value]]:
            return a.fetch(k, last_k) + [(a.size + at, vector) for at, vector in b.fetch(k, last_k)]

        for at, vector in fetch(first_k):
            memory.store(at, vector, aligned=True)
        # A slice is fetched a whole round before it is stored, so that no compiler moves the two together.
        held = [(at, build.variable(vector, name="next")) for at, vector in fetch(first_k + tiles.depth)]
        build.barrier("local")
        second = build.variable(0, "int32", name="second")
        with build.loop(first_k, last_k, tiles.depth, unroll=False) as k:
            start = (second.value & 1) * size
            for step in range(0, tiles.depth, 16):
                right = []
                for column in columns[::2]:
                    both = b.matrices(
                        memory, start + a.size, x + column + high * columns.step, step + low * 8, line
                    )
                    right += [both[:4], both[4:]]
                for row in rows:
                    factor = a.matrices(memory, start, y + row + low * 8, step + high * 8, line)
                    for column, other in zip(columns, right, strict=True):
                        sums[row, column].value = build.wmma(factor, other, sums[row, column].value)
            second.value ^= 1
            for at, variable in held:
                memory.store(size - start + at, variable.value, aligned=True)
            for (_, variable), (_, vector) in zip(held, fetch(k + 2 * tiles.depth), strict=True):
                variable.value = vector
            build.barrier("local")

        pairs = [
            Pair(y + row + down, column, x + across, total.value[lane : lane + 2])
            for (row, column), total in sums.items()
            for lane, (down, across) in zip((0, 2), ir.fragment_layout("c", item)[::2], strict=True)
        ]
        store_tile(writer, memory, corner, tiles.rows, tiles.items, pairs)
        return build.finish()


def schedule_mma(plan: Plan, problem: Problem, destination: Destination) -> None:
    problem = align(plan, problem, LANES)

    def grid(tiles: MmaTiles) -> Grid:
        return fill_device(problem, plan.machine, tiles.rows, tiles.columns, tiles.items, overhead=128)

    default = fastest(_SPEEDS, grid)
    tiles = plan.choose(problem.name("matmul mma"), default, lambda: _SPEEDS)
    count, splits, _ = grid(tiles)
    split = destination.split(splits, tiles.depth, LANES, aligned=True)
    spec = MmaMatmul(Form.of(problem, LANES), split.output, tiles)
    destination.launch(spec, problem, split, count, tiles.items)
