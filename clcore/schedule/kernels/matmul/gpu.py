"""The portable GPU kernel, in standard OpenCL: tiles in local memory, and a tile of sums in each work-item.

Both levels are double-buffered. While one slice of k is multiplied the next is on its way from global memory,
and while one step is multiplied the next is on its way from local memory.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES, part_count
from clcore.schedule.emit.monoids import PartArrays
from clcore.schedule.kernels.matmul import numbers
from clcore.schedule.kernels.matmul.aligning import align, copied_bytes
from clcore.schedule.kernels.matmul.grid import Grid, fastest, fill_device, locate_tile
from clcore.schedule.kernels.matmul.numbers import Number, Sum
from clcore.schedule.kernels.matmul.operands import Form, Matrix, Operands
from clcore.schedule.kernels.matmul.output import Destination, Output, Writer
from clcore.schedule.kernels.matmul.problem import Problem
from clcore.schedule.plans import Machine, Plan
from clcore.schedule.sizes import ceil_div

_ALIGNING_SIDE = 1536  # From here on, reading whole vectors repays a copy of the operands.
_PAD = 4  # Elements after each line of a local tile, which spread a transposing store over the banks.


@dataclass(frozen=True)
class Tiles:
    rows: int  # The height of a work-group's tile.
    columns: int
    depth: int
    item_rows: int  # The height of a work-item's tile.
    item_columns: int

    @property
    def items(self) -> int:
        return self.rows // self.item_rows * (self.columns // self.item_columns)


# Each with its speed on a full device, relative to the first.
_SPEEDS = {
    Tiles(128, 128, 8, 16, 8): 1.0,
    Tiles(64, 128, 16, 8, 8): 0.96,
    Tiles(128, 64, 16, 8, 8): 0.93,
    Tiles(64, 128, 8, 8, 8): 0.87,
    Tiles(64, 64, 16, 8, 4): 0.85,
    Tiles(64, 64, 8, 8, 8): 0.8,
    Tiles(64, 64, 16, 4, 4): 0.66,
    Tiles(64, 64, 4, 4, 4): 0.5,
    Tiles(32, 32, 16, 4, 4): 0.58,
    Tiles(128, 16, 16, 4, 4): 0.5,
    Tiles(16, 128, 16, 4, 4): 0.5,
    Tiles(32, 32, 4, 4, 4): 0.4,
    Tiles(16, 16, 16, 2, 2): 0.28,
    Tiles(8, 8, 4, 2, 2): 0.1,
    Tiles(4, 4, 4, 4, 4): 0.001,
}


def _run(dtype: str, tiles: Tiles) -> int:
    """How many of a work-item's rows, or columns, are adjacent: 16 bytes of each part."""
    return min(16 // numbers.sum_dtype(dtype).itemsize, tiles.item_rows, tiles.item_columns)


class _Share(NamedTuple):
    """One vector of a slice: its place in the tile and in the operand, and the registers it waits in."""

    outer: ir.Value
    k: ir.Value
    position: ir.Variable
    held: Sum


class _Stage:
    """One operand's two local tiles, each [k][outer], and this work-item's share of filling them."""

    def __init__(
        self, build: ir.Builder, matrix: Matrix, first: ir.Value, first_k: ir.Value, size: int, tiles: Tiles
    ) -> None:
        self.build, self.matrix, self.pitch = build, matrix, size + _PAD * matrix.access.along_k
        self.tile_size = tiles.depth * self.pitch
        dtypes = [numbers.sum_dtype(matrix.dtype)] * part_count(matrix.dtype)
        self.parts = PartArrays(build.local, f"{matrix.side}_tiles", dtypes, 2 * self.tile_size)
        self.current = build.variable(0, "int32", name=f"{matrix.side}_tile")
        self.lanes = lanes = matrix.access.lanes
        line = (tiles.depth if matrix.access.along_k else size) // lanes
        count, item = size * tiles.depth // lanes, build.local_id(0)
        # With more work-items than vectors, the spare ones load nothing.
        self.takes_part = item < count
        self.shares: list[_Share] = []
        for start in range(0, count, tiles.items):
            major, minor = (item + start) // line, (item + start) % line * lanes
            outer, k = (major, minor) if matrix.access.along_k else (minor, major)
            source = matrix.outer.clamp(first + outer, 1 if matrix.access.along_k else lanes)
            position = build.variable(matrix.position(source, first_k + k), name=f"{matrix.side}_at")
            self.shares.append(
                _Share(outer, k, position, Sum(build, matrix.dtype, lanes, f"{matrix.side}_next"))
            )

    def fetch(self, count: ir.Value | None = None) -> None:
        """Read a slice into registers. Steps past `count` stay as they were, which at first is zero."""
        matrix = self.matrix
        for _, k, position, held in self.shares:
            with self.build.when(self.takes_part if count is None else self.takes_part & (k < count)):
                held.value = numbers.load(
                    matrix.array, matrix.dtype, position.value, self.lanes, aligned=True
                )

    def move(self, old_k: ir.Value, new_k: ir.Value) -> None:
        for _, k, position, _ in self.shares:
            position.value += self.matrix.distance(old_k, new_k, k)

    def _place(self, at: ir.Value) -> ir.Value:
        """In the current tile. Its bounds are left unknown, so that a constant added to it stays apart in
        64 bits, and joins the instruction."""
        return (self.current.value + at.astype("int32")).astype("int64")

    def put(self) -> None:
        """Store the fetched slice in the other tile, which becomes the current one."""
        self.current.value = self.tile_size - self.current.value
        with self.build.when(self.takes_part):
            for outer, k, _, held in self.shares:
                at = self._place(k * self.pitch + outer)
                for array, value in zip(self.parts.arrays, held.value, strict=True):
                    if self.matrix.access.along_k:
                        for lane in range(self.lanes):
                            array[at + lane * self.pitch] = value[lane]
                    else:
                        array.store(at, value, aligned=True)

    def get(self, step: int, first: ir.Value, starts: range, lanes: int) -> list[Number]:
        at = self._place(first) + step * self.pitch
        return [self.parts.load(at + start, lanes, aligned=True) for start in starts]


@dataclass(frozen=True)
class GpuMatmul:
    form: Form
    output: Output
    tiles: Tiles

    def __str__(self) -> str:
        tiles = self.tiles
        return (
            f"matmul, {self.form}: local tile {tiles.rows}x{tiles.columns}x{tiles.depth}, "
            f"register tile {tiles.item_rows}x{tiles.item_columns}"
        )

    def build(self) -> ir.Kernel:
        tiles, dtype, run = self.tiles, self.form.dtype, _run(self.form.dtype, self.tiles)
        build = ir.Builder("matmul", local_size=tiles.items)
        operands = Operands(build, self.form)
        writer = Writer(build, operands, self.output)
        batch, top, left = locate_tile(operands, build.group_id(0), tiles.rows, tiles.columns)
        a, b = operands.matrices(batch)
        # The last slice, which may be short, is taken first, so that the loop needs no masks.
        first_k, last_k = writer.k_range
        tail = first_k + (last_k - first_k - 1) // tiles.depth * tiles.depth
        stages = (
            _Stage(build, a, top, tail, tiles.rows, tiles),
            _Stage(build, b, left, tail, tiles.columns, tiles),
        )

        # Neighbouring work-items form patches 8 wide, so that a sub-group reads few distinct words.
        down, across = tiles.rows // tiles.item_rows, tiles.columns // tiles.item_columns
        item, patch = build.local_id(0), min(across, 8)
        y, x = item // patch % down, item // (patch * down) * patch + item % patch
        rows, columns = range(0, tiles.rows, down * run), range(0, tiles.columns, across * run)
        sums = [[Sum(build, dtype, run) for _ in columns] for _ in range(tiles.item_rows)]
        fetched = build.variable(tail.astype("int32"), name="fetched")

        def read(step: int) -> list[Number]:
            return stages[0].get(step, y * run, rows, run) + stages[1].get(step, x * run, columns, run)

        def turn_over(next_k: ir.Value) -> None:
            # Fetched here, the slice is not needed until the loop's next round. Within one round, compilers
            # move a load down to its use. A branch upsets their order too, so the last slice is repeated.
            next_k = ir.minimum(next_k, ir.maximum(tail - tiles.depth, 0)).astype("int32")
            for stage in stages:
                stage.put()
                stage.move(fetched.value, next_k)
                stage.fetch()
            fetched.value = next_k
            build.barrier("local")

        for stage in stages:
            stage.fetch(last_k - tail)
        turn_over(first_k)
        carried = [Sum(build, dtype, run, "factor") for _ in range(len(rows) + len(columns))]
        for variable, number in zip(carried, read(0), strict=True):
            variable.value = number
        # Without this barrier, NVIDIA's compiler merges those reads with the loop's, and splits them all.
        build.barrier("local")
        with build.loop(first_k, last_k, tiles.depth, unroll=False) as k:
            factors: list[Number] = [variable.value for variable in carried]
            for step in range(1, tiles.depth + 1):
                if step == tiles.depth:
                    turn_over(k + tiles.depth)
                following = read(step % tiles.depth)
                for row, line in enumerate(sums):
                    factor = tuple(part[row % run].broadcast(run) for part in factors[row // run])
                    for total, other in zip(line, factors[len(rows) :], strict=True):
                        total.value = numbers.multiply_add(factor, other, total.value)
                factors = following
            for variable, number in zip(carried, factors, strict=True):
                variable.value = number

        for row, line in enumerate(sums):
            for column, total in zip(columns, line, strict=True):
                place = top + y * run + rows[row // run] + row % run, left + x * run + column
                writer.store_inside(batch, *place, total.value)
        return build.finish()


def fitting_tiles(problem: Problem, machine: Machine) -> Iterator[Tiles]:
    size = numbers.sum_dtype(problem.dtype).itemsize * part_count(problem.dtype)
    # Only NVIDIA's GPUs are known to have the registers for more.
    sum_bytes = 512 if machine.ptx else 256
    for tiles in _SPEEDS:
        if (
            tiles.depth <= problem.sizes[3]
            and tiles.items <= machine.max_work_group_size
            and 2 * tiles.depth * (tiles.rows + tiles.columns + 2 * _PAD) * size <= machine.local_mem_size
            and tiles.item_rows * tiles.item_columns * size <= sum_bytes
        ):
            yield tiles


def _registers(form: Form, tiles: Tiles) -> int:
    """About how many 32-bit words a work-item holds: its sums, two steps' factors, and its share of the next
    slice, with a 64-bit position for each vector of that."""
    words = numbers.sum_dtype(form.dtype).itemsize * part_count(form.dtype) // 4
    count = (tiles.item_rows * tiles.item_columns + 2 * (tiles.item_rows + tiles.item_columns)) * words
    fetched = words + (ITEMSIZES[form.dtype] < 4)  # A narrow element arrives in a word before it is widened.
    for size, access in ((tiles.rows, form.a), (tiles.columns, form.b)):
        count += ceil_div(size * tiles.depth, access.lanes * tiles.items) * (access.lanes * fetched + 2)
    return count


def _light(form: Form, machine: Machine, fitting: list[Tiles]) -> list[Tiles]:
    """The tiles that keep to the machine's registers, or else the one that comes nearest."""
    if machine.registers is None:
        return fitting
    needs = {tiles: _registers(form, tiles) for tiles in fitting}
    most = max(machine.registers, min(needs.values()))
    return [tiles for tiles in fitting if needs[tiles] <= most]


def schedule_on_gpu(plan: Plan, problem: Problem, destination: Destination) -> None:
    machine, lanes = plan.machine, math.gcd(16 // ITEMSIZES[problem.dtype], 4)
    is_reused = min(problem.sizes[1:]) >= _ALIGNING_SIDE
    if is_reused and lanes == 4 and 0 < copied_bytes(problem, lanes) <= machine.max_alloc_size:
        problem = align(plan, problem, lanes)
    form, fitting = Form.of(problem, lanes), list(fitting_tiles(problem, machine))

    def grid(tiles: Tiles) -> Grid:
        return fill_device(problem, machine, tiles.rows, tiles.columns, tiles.items)

    default = fastest({tiles: _SPEEDS[tiles] for tiles in _light(form, machine, fitting)}, grid)
    tiles = plan.choose(problem.name("matmul"), default, lambda: fitting)
    if tiles.depth > problem.sizes[3]:  # It was tuned for a longer k of the same class.
        tiles = default
    count, splits, _ = grid(tiles)
    split = destination.split(splits, tiles.depth, _run(problem.dtype, tiles), aligned=True)
    spec = GpuMatmul(form, split.output, tiles)
    destination.launch(spec, problem, split, count, tiles.items)
