"""16-bit floats on Hopper: the copy engine fills a ring, and `wgmma` multiplies straight from it.

A work-group stays for many tiles, and its fetches run ahead across them, so the next tile's operands arrive
while this one's result is stored.
"""

from __future__ import annotations

from dataclasses import dataclass

from clcore import ir
from clcore.ir.fragments import BLOCK, WGMMA_WIDTH, wgmma_layout
from clcore.ir.rings import Ring, Tensor
from clcore.schedule.emit.monoids import Running
from clcore.schedule.kernels.matmul.aligning import align
from clcore.schedule.kernels.matmul.grid import Grid, count_tiles, fastest, fill_device, locate_tile
from clcore.schedule.kernels.matmul.mma import LANES
from clcore.schedule.kernels.matmul.operands import Form, Matrix, Operands
from clcore.schedule.kernels.matmul.output import Destination, Output, Writer
from clcore.schedule.kernels.matmul.problem import Problem
from clcore.schedule.kernels.matmul.tile_store import STAGING_PITCH, Pair, store_tile
from clcore.schedule.plans import Memory, Plan

_TENSOR_WORDS = 16
_REALIGNING_SIDE = 2048


@dataclass(frozen=True)
class WgmmaTiles:
    rows: int
    columns: int
    stages: int
    resident: int = 1  # Work-groups that fit in a compute unit at once.

    @property
    def items(self) -> int:
        return self.rows // BLOCK * WGMMA_WIDTH


# Each with its speed on a full device, relative to the first. All fit in Hopper's 227 KB.
_SPEEDS = {
    WgmmaTiles(128, 256, 4): 1.0,
    WgmmaTiles(192, 192, 4): 0.95,
    WgmmaTiles(128, 192, 5): 0.93,
    WgmmaTiles(128, 128, 6): 0.77,
    WgmmaTiles(128, 64, 3, 2): 0.52,
    WgmmaTiles(64, 128, 4, 2): 0.57,
    WgmmaTiles(64, 64, 4, 3): 0.39,
}


class _Fetcher:
    """Walks the work-group's tiles and their slices of k, some turns ahead of the products."""

    def __init__(self, operands: Operands, writer: Writer, scratch: ir.Array, tiles: WgmmaTiles) -> None:
        self.build = build = writer.build
        self.operands, self.tiles, self.k_range = operands, tiles, writer.k_range
        self.ring = Ring(
            build, "ring", operands.form.dtype, tiles.stages, (tiles.rows + tiles.columns) // BLOCK
        )
        group = build.group_id(1) * build.group_count(0) + build.group_id(0)
        self.matrices = operands.matrices(build.const(0))
        self.tensors = [
            self._tensor(matrix, scratch, (2 * group + at) * _TENSOR_WORDS)
            for at, matrix in enumerate(self.matrices)
        ]
        self.turn = build.variable(0, "uint32", name="next_turn")
        self.k = build.variable(self.k_range[0].astype("int32"), name="next_k")
        self.tile = build.variable(build.group_id(0).astype("int32"), name="next_tile")
        self.corner = Running(build, self._locate(), "next_corner")

    def _tensor(self, matrix: Matrix, scratch: ir.Array, at: ir.Value) -> Tensor:
        batch, side = self.operands.batch, matrix.side
        lines, length = (matrix.outer, matrix.k) if matrix.access.along_k else (matrix.k, matrix.outer)
        sizes = batch.size, lines.size, length.size
        strides = batch.strides[side][0], lines.strides[side][0]
        return Tensor(self.build, matrix.array, self.operands.buffers[side][1], sizes, strides, scratch, at)

    def _locate(self) -> list[ir.Value]:
        corner = locate_tile(
            self.operands, self.tile.value.astype("int64"), self.tiles.rows, self.tiles.columns
        )
        return [value.astype("int32") for value in corner]

    def advance(self) -> None:
        build, tiles, (first_k, last_k) = self.build, self.tiles, self.k_range
        count = count_tiles(self.operands, tiles.rows, tiles.columns)
        with build.when(self.tile.value < count):
            k, (batch, top, left) = self.k.value, self.corner.value
            starts = [(0, top + at) for at in range(0, tiles.rows, BLOCK)]
            starts += [(1, left + at) for at in range(0, tiles.columns, BLOCK)]
            for block, (side, outer) in enumerate(starts):
                corner = (batch, outer, k) if self.matrices[side].access.along_k else (batch, k, outer)
                self.ring.fetch(self.turn.value, block, self.tensors[side], corner)
            self.turn.value += 1
            self.k.value = k + BLOCK
            with build.when(k + BLOCK >= last_k.astype("int32")):
                self.k.value = first_k.astype("int32")
                self.tile.value += build.group_count(0).astype("int32")
                with build.when(self.tile.value < count):
                    self.corner.value = self._locate()


@dataclass(frozen=True)
class WgmmaMatmul:
    form: Form
    output: Output
    tiles: WgmmaTiles

    def __str__(self) -> str:
        tiles = self.tiles
        return f"matmul, {self.form}: wgmma, tile {tiles.rows}x{tiles.columns}x{BLOCK}, {tiles.stages} stages"

    def build(self) -> ir.Kernel:
        tiles, form = self.tiles, self.form
        build = ir.Builder("matmul", local_size=tiles.items)
        operands = Operands(build, form)
        scratch = build.buffer("tensors", "uint64")
        writer = Writer(build, operands, self.output)
        fetcher = _Fetcher(operands, writer, scratch, tiles)
        ring, staging = fetcher.ring, build.local("staging", "uint32", tiles.rows * STAGING_PITCH)
        with build.loop(tiles.stages - 1, unroll=False):
            fetcher.advance()

        team, item = build.local_id(0) // WGMMA_WIDTH, build.local_id(0) % WGMMA_WIDTH
        transposed = not form.a.along_k, not form.b.along_k
        turn = build.variable(0, "uint32", name="turn")
        count = count_tiles(operands, tiles.rows, tiles.columns)
        with build.loop(build.group_id(0), count, build.group_count(0), unroll=False) as tile:
            sums = build.register("sums", "float32", tiles.columns // 2)
            for at in range(tiles.columns // 2):
                sums[at] = 0
            with build.loop(*writer.k_range, BLOCK, unroll=False):
                ring.wait(turn.value)
                ring.wgmma(sums, turn.value, team, tiles.rows // BLOCK, transposed)
                turn.value += 1
                # This turn's product keeps the tensor cores busy while the last turn's stage is refilled.
                ring.wait_wgmma(sums, 1)
                build.barrier("local")
                fetcher.advance()
            ring.wait_wgmma(sums)
            pairs = []
            for at in range(0, tiles.columns // 2, 2):
                row, column = wgmma_layout(item, at % 4)
                pairs.append(
                    Pair(team * BLOCK + row, at // 4 * 8, column, ir.vectorize(sums[at], sums[at + 1]))
                )
            corner = locate_tile(operands, tile, tiles.rows, tiles.columns)
            store_tile(writer, staging, corner, tiles.rows, tiles.items, pairs)
        return build.finish()


def schedule_wgmma(plan: Plan, problem: Problem, destination: Destination) -> None:
    # The copy engine is much slower on lines that start inside a 32-byte sector. A copy cures that, and
    # pays if each element is used often enough.
    is_reused = min(problem.sizes[1:3]) >= _REALIGNING_SIDE
    problem = align(plan, problem, 2 * LANES if is_reused else LANES)

    def grid(tiles: WgmmaTiles) -> Grid:
        return fill_device(problem, plan.machine, tiles.rows, tiles.columns, 2 * tiles.items, overhead=256)

    default = fastest(_SPEEDS, grid)
    tiles = plan.choose(problem.name("matmul wgmma"), default, lambda: _SPEEDS)
    count, splits, _ = grid(tiles)
    split = destination.split(splits, BLOCK, LANES, aligned=True)
    groups = count if split.ways > 1 else min(count, plan.machine.compute_units * tiles.resident)
    scratch = plan.scratch("uint64", groups * split.ways * 2 * _TENSOR_WORDS)
    spec = WgmmaMatmul(Form.of(problem, LANES), split.output, tiles)
    destination.launch(spec, problem, split, groups, tiles.items, Memory(scratch))
