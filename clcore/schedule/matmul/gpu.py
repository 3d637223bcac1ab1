"""The portable GPU kernel, in standard OpenCL: tiles in local memory, and a tile of sums in each work-item.

Both levels are double-buffered. While one slice of k is multiplied the next is on its way from global memory,
and while one step is multiplied the next is on its way from local memory.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from clcore import ir
from clcore.schedule.elements import part_count
from clcore.schedule.matmul import numbers
from clcore.schedule.matmul.grid import fill_device, locate_tile
from clcore.schedule.matmul.numbers import Number, Sum
from clcore.schedule.matmul.operands import Form, Matrix, Operands, operand_arguments
from clcore.schedule.matmul.output import Destination, Output, Writer
from clcore.schedule.matmul.problem import Problem
from clcore.schedule.plans import ITEMSIZES, Machine, Plan

_PAD = 4  # Elements after each line of a local tile, which spread a transposing store over the banks.


@dataclass(frozen=True)
class Tiles:
    rows: int  # Of a work-group's tile.
    columns: int
    depth: int
    item_rows: int  # Of a work-item's.
    item_columns: int

    @property
    def items(self) -> int:
        return self.rows // self.item_rows * (self.columns // self.item_columns)


# Each with its speed on a full device, relative to the first.
_SPEEDS = {
    Tiles(128, 128, 8, 8, 8): 1.0,
    Tiles(128, 64, 8, 8, 8): 0.95,
    Tiles(64, 128, 8, 8, 8): 0.95,
    Tiles(64, 64, 16, 4, 4): 0.7,
    Tiles(64, 64, 8, 8, 4): 0.69,
    Tiles(128, 16, 16, 4, 4): 0.5,
    Tiles(16, 128, 16, 4, 4): 0.5,
    Tiles(32, 32, 16, 4, 4): 0.5,
    Tiles(32, 32, 4, 4, 4): 0.4,
    Tiles(16, 16, 16, 2, 2): 0.25,
    Tiles(8, 8, 4, 2, 2): 0.1,
    Tiles(4, 4, 4, 4, 4): 0.001,
}


def _run(dtype: str, tiles: Tiles) -> int:
    """How many of a work-item's rows, or columns, are adjacent: 16 bytes of each part."""
    return min(16 // numbers.sum_dtype(dtype).itemsize, tiles.item_rows, tiles.item_columns)


class _Stage:
    """One operand's two tiles in local memory, each [k][outer], and this work-item's share of filling them."""

    def __init__(self, build: ir.Builder, matrix: Matrix, first: ir.Value, size: int, tiles: Tiles) -> None:
        self.build, self.matrix, self.pitch = build, matrix, size + _PAD * matrix.access.along_k
        self.tile_size = tiles.depth * self.pitch
        self.parts = [
            build.local(f"{matrix.side}_tiles", numbers.sum_dtype(matrix.dtype), 2 * self.tile_size)
            for _ in range(part_count(matrix.dtype))
        ]
        self.lanes = lanes = matrix.access.lanes
        line = (tiles.depth if matrix.access.along_k else size) // lanes
        count, item = size * tiles.depth // lanes, build.local_id(0)
        # With more work-items than vectors, the spare ones sit out.
        self.takes_part = item < count
        self.shares = []
        for start in range(0, count, tiles.items):
            major, minor = (item + start) // line, (item + start) % line * lanes
            outer, k = (major, minor) if matrix.access.along_k else (minor, major)
            source = matrix.outer.clamp(first + outer, 1 if matrix.access.along_k else lanes)
            self.shares.append((outer, k, source, Sum(build, matrix.dtype, lanes, f"{matrix.side}_next")))

    def fetch(self, first_k: ir.Value, count: ir.Value | None = None) -> None:
        """Read a slice into registers. Steps past `count` stay as they were, which at first is zero."""
        for _, k, source, held in self.shares:
            with self.build.when(self.takes_part if count is None else self.takes_part & (k < count)):
                held.value = self.matrix.load(source, first_k + k, self.lanes, aligned=True)

    def put(self, tile: ir.Operand) -> None:
        with self.build.when(self.takes_part):
            for outer, k, _, held in self.shares:
                at = tile * self.tile_size + k * self.pitch + outer
                for array, value in zip(self.parts, held.value, strict=True):
                    if self.matrix.access.along_k:
                        for lane in range(self.lanes):
                            array[at + lane * self.pitch] = value[lane]
                    else:
                        array.store(at, value, aligned=True)

    def get(self, tile: ir.Operand, step: int, outer: ir.Value, lanes: int) -> Number:
        at = tile * self.tile_size + outer + step * self.pitch
        return tuple(array.load(at, lanes, aligned=True) for array in self.parts)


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
        batch, top, left = locate_tile(build, operands, tiles.rows, tiles.columns)
        a, b = operands.matrices(batch)
        stages = _Stage(build, a, top, tiles.rows, tiles), _Stage(build, b, left, tiles.columns, tiles)

        # Neighbouring work-items form patches 8 wide, so that a sub-group reads few distinct words.
        down, across = tiles.rows // tiles.item_rows, tiles.columns // tiles.item_columns
        item, patch = build.local_id(0), min(across, 8)
        y, x = item // patch % down, item // (patch * down) * patch + item % patch
        rows = [y * run + at for at in range(0, tiles.rows, down * run)]
        columns = [x * run + at for at in range(0, tiles.columns, across * run)]
        sums = [[Sum(build, dtype, run) for _ in columns] for _ in range(tiles.item_rows)]

        def read(tile: ir.Operand, step: int) -> list[Number]:
            sides = zip(stages, (rows, columns), strict=True)
            return [stage.get(tile, step, at, run) for stage, starts in sides for at in starts]

        # The first slice is the short one, so the loop needs no masks.
        first_k, last_k = writer.k_range
        short = (last_k - first_k - 1) % tiles.depth + 1
        for stage in stages:
            stage.fetch(first_k, short)
        for stage in stages:
            stage.put(0)
        build.barrier("local")
        carried = [Sum(build, dtype, run, "factor") for _ in rows + columns]
        for variable, number in zip(carried, read(0, 0), strict=True):
            variable.value = number
        current = build.variable(0, "int32", name="tile")
        with build.loop(first_k + short, last_k + 1, tiles.depth, unroll=False) as next_k:
            with build.when(next_k < last_k):
                for stage in stages:
                    stage.fetch(next_k)
            tile, factors = ir.assume(current.value, 0, 1), [variable.value for variable in carried]
            for step in range(1, tiles.depth + 1):
                if step == tiles.depth:
                    current.value = tile = tile ^ 1
                    for stage in stages:
                        stage.put(tile)
                    build.barrier("local")
                following = read(tile, step % tiles.depth)
                for row, line in enumerate(sums):
                    factor = tuple(part[row % run].broadcast(run) for part in factors[row // run])
                    for total, other in zip(line, factors[len(rows) :], strict=True):
                        total.value = numbers.multiply_add(factor, other, total.value)
                factors = following
            for variable, number in zip(carried, factors, strict=True):
                variable.value = number

        for row, line in enumerate(sums):
            for column, total in zip(columns, line, strict=True):
                writer.store_inside(batch, top + rows[row // run] + row % run, left + column, total.value)
        return build.finish()


def _fitting(problem: Problem, machine: Machine) -> Iterator[Tiles]:
    size = numbers.sum_dtype(problem.dtype).itemsize * part_count(problem.dtype)
    for tiles in _SPEEDS:
        if (
            tiles.items <= machine.max_work_group_size
            and 2 * tiles.depth * (tiles.rows + tiles.columns + 2 * _PAD) * size <= machine.local_mem_size
            and tiles.item_rows * tiles.item_columns * size <= 256
        ):
            yield tiles


def schedule_on_gpu(plan: Plan, problem: Problem, destination: Destination) -> None:
    machine = plan.machine
    fitting = list(_fitting(problem, machine))
    grids = {
        tiles: fill_device(problem, machine, tiles.rows, tiles.columns, tiles.items) for tiles in fitting
    }
    default = min(fitting, key=lambda tiles: grids[tiles].cost / _SPEEDS[tiles])
    tiles = plan.choose(problem.name("matmul"), default, lambda: fitting)
    grid = fill_device(problem, machine, tiles.rows, tiles.columns, tiles.items)
    split = destination.split(grid.splits, tiles.depth, _run(problem.dtype, tiles), aligned=True)
    lanes = math.gcd(16 // ITEMSIZES[problem.dtype], 4)
    plan.launch(
        GpuMatmul(Form.of(problem, lanes), split.output, tiles),
        (grid.tiles * tiles.items, split.count),
        (tiles.items, 1),
        [*operand_arguments(problem), *split.arguments],
    )
    destination.finish(split)
