"""Kernels for elementwise expressions with transposed operands, which pass through a tile in fast memory.

The result's elements are adjacent along the last axis, and those of the staged loads along the one before.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES, part_dtypes
from clcore.schedule.emit.expressions import ExpressionEmitter, Point
from clcore.schedule.emit.loops import Divisors, Sweep, bounded, declare_extent, share, vectors_then_rest
from clcore.schedule.emit.monoids import PartArrays
from clcore.schedule.expression import Expression, FusedLoop
from clcore.schedule.kernels import heuristics
from clcore.schedule.kernels.heuristics import cpu_lanes, group_size, problem_name
from clcore.schedule.math import elements
from clcore.schedule.math.elements import Element
from clcore.schedule.plans import Plan
from clcore.schedule.sizes import ceil_div

_CPU_TILE_BYTES = 32 << 10  # What a first-level cache holds.


@dataclass(frozen=True)
class TileSchedule:
    rows: int
    columns: int
    lanes: int  # On a CPU: the side of the squares that are transposed in registers.
    group: int


def _transposed(vectors: list[ir.Value]) -> list[ir.Value]:
    """Transpose a square of vectors. Each round swaps the off-diagonal blocks of one size."""
    count, size = len(vectors), 1
    while size < count:
        vectors = [
            ir.vectorize(
                *[vectors[row & ~size | lane & size][lane & ~size | row & size] for lane in range(count)]
            )
            for row in range(count)
        ]
        size *= 2
    return vectors


@dataclass(frozen=True)
class TiledMap:
    expression: Expression
    staged: tuple[int, ...]
    schedule: TileSchedule

    def __str__(self) -> str:
        return f"map over {self.expression.rank} axes, {self.schedule}: {self.expression}"

    def build(self) -> ir.Kernel:
        return _TiledMap(self).build.finish()


class _TiledMap:
    def __init__(self, spec: TiledMap) -> None:
        self.expression, self.schedule = expression, schedule = spec.expression, spec.schedule
        self.build = build = ir.Builder("tiled_map", local_size=schedule.group)
        self.emitter = ExpressionEmitter(build, expression)
        self.extents = [declare_extent(build, name, expression.narrow) for name in ("height", "width")]
        unravel = Divisors(build, expression.rank, expression.narrow).unravel
        declare = build.local if expression.is_gpu else build.register
        # A GPU's tile has an odd pitch, so that a column's elements lie in different banks.
        size = (schedule.rows + expression.is_gpu) * schedule.columns
        self.tiles = {
            number: PartArrays(declare, "tile", part_dtypes(expression.terms[number].dtype), size)
            for number in spec.staged
        }
        if expression.is_gpu:
            self._on_gpu(unravel(bounded(build.group_id(0), expression.narrow)))
        else:
            with build.loop(*share(build, 0, declare_extent(build, "tiles")), unroll=False) as tile:
                self._on_cpu(unravel(tile))

    def _staged(self, at: ir.Value, lanes: int = 1) -> dict[int, Element]:
        return {number: elements.join(tile.load(at, lanes)) for number, tile in self.tiles.items()}

    def _on_cpu(self, tile: list[ir.Value]) -> None:
        build, emitter, (height, width) = self.build, self.emitter, self.extents
        rows, columns, lanes = self.schedule.rows, self.schedule.columns, self.schedule.lanes
        outer, top, left = tile[:-2], tile[-2] * rows, tile[-1] * columns
        bottom, right = ir.minimum(top + rows, height), ir.minimum(left + columns, width)
        # A tile at the edge stages a whole one that ends there, so that no square is ragged.
        first_row, first_column = bottom - rows, right - columns
        for number, staging in self.tiles.items():
            with (
                build.loop(0, columns, lanes, unroll=False) as x,
                build.loop(0, rows, lanes, unroll=False) as y,
            ):
                points = [
                    Point([*outer, first_row + y, first_column + x + at], lanes, -2) for at in range(lanes)
                ]
                loaded = [elements.parts(emitter.load(emitter.terms[number], point)) for point in points]
                for array, vectors in zip(staging.arrays, zip(*loaded, strict=True), strict=True):
                    for at, vector in enumerate(_transposed(list(vectors))):
                        array.store((y + at) * columns + x, vector)

        with build.loop(top, bottom, unroll=False) as row:

            def compute(column: ir.Value, count: int) -> None:
                known = self._staged((row - first_row) * columns + (column - first_column), count)
                emitter.emit(self.expression.results, Point([*outer, row, column], count), known)

            vectors_then_rest(build, left, right, lanes, compute)

    def _on_gpu(self, tile: list[ir.Value]) -> None:
        build, emitter, (height, width) = self.build, self.emitter, self.extents
        rows, columns, group = self.schedule.rows, self.schedule.columns, self.schedule.group
        outer, item, steps = tile[:-2], build.local_id(0), rows * columns // group
        top, left = (bounded(at, self.expression.narrow) for at in (tile[-2] * rows, tile[-1] * columns))

        places = [(item % rows, item // rows + step * (group // rows)) for step in range(steps)]
        # Past the edge, reading the last element again is cheaper than a mask for each load.
        points = [
            Point([*outer, ir.minimum(top + y, height - 1), ir.minimum(left + x, width - 1)])
            for y, x in places
        ]
        for number, staging in self.tiles.items():
            loaded = [emitter.load(emitter.terms[number], point) for point in points]
            for (y, x), element in zip(places, loaded, strict=True):
                staging.store(x * (rows + 1) + y, elements.parts(element))
        build.barrier("local")
        with build.loop(steps, unroll=steps if len(emitter.terms) <= 8 else min(steps, 4)) as step:
            y, x = item // columns + step * (group // columns), item % columns
            known = self._staged(x * (rows + 1) + y)
            point = Point([*outer, top + y, left + x], where=(top + y < height) & (left + x < width))
            emitter.emit(self.expression.results, point, known)


def _schedules(plan: Plan, fused: FusedLoop, element_bytes: int) -> list[TileSchedule]:
    """The tiles that fit the loop and the device, with the one that is likely to be fastest first."""
    machine, (height, width) = plan.machine, fused.shape[-2:]
    if machine.is_gpu:
        # Wide tiles, since a row that ends within a memory transaction costs more to write than to read.
        group = group_size(machine)
        shapes = [(32, 128), (64, 64), (32, 64), (64, 32), (32, 32), (16, 64), (64, 16), (16, 16), (8, 8)]
        options = [TileSchedule(rows, columns, 1, group) for rows, columns in shapes]
        if machine.max_work_group_size >= 4 * group:
            options.insert(0, TileSchedule(64, 128, 1, 2 * group))
        return [
            tile
            for tile in options
            if (tile.rows + 1) * tile.columns * element_bytes <= min(machine.local_mem_size, 80 * tile.group)
            and max(tile.rows, tile.columns) <= tile.group <= tile.rows * tile.columns <= 16 * tile.group
            and tile.rows < 2 * height
            and tile.columns < 2 * width
        ]
    lanes, line = min(cpu_lanes(fused, machine, width), 8), 16 if element_bytes >= 4 else 32
    small, large = [(line, line)], [(64, 64), (128, 16)]
    # Squares of one cache line are the fastest on Zen 5, but take twice as long as large ones on Zen 3.
    shapes = small + large if machine.vector_bytes >= 64 else large + small
    return [
        TileSchedule(rows, columns, lanes, 1)
        for rows, columns in (*shapes, (16, 128), (8, 8))
        if rows * columns * element_bytes <= _CPU_TILE_BYTES and rows <= height and columns <= width
    ]


def schedule_tiled(plan: Plan, fused: FusedLoop) -> bool:
    """Launch a map in tiles, if some operand is transposed and it gains by that."""
    if fused.size < (heuristics.SMALL_ON_GPU if plan.machine.is_gpu else heuristics.SMALL_ON_CPU):
        return False
    written = {fused.views[term.entry].slot for term in fused.terms if term.op == "store"}
    across: dict[int, list[int]] = {}
    for number, term in enumerate(fused.terms):
        if term.op == "load":
            slot, _, strides, _, _ = fused.views[term.entry]
            if abs(strides[-1]) > 1 and 1 in strides and slot not in written:
                across.setdefault(strides.index(1), []).append(number)
    if not across:
        return False
    axis, staged = max(across.items(), key=lambda pair: len(pair[1]))
    *outer, last = range(len(fused.shape))
    fused = fused.with_axes([*(other for other in outer if other != axis), axis, last])
    options = _schedules(plan, fused, sum([ITEMSIZES[fused.terms[number].dtype] for number in staged]))
    if not options:
        return False
    schedule = plan.choose(problem_name(f"tiled map {options[0]}", fused), options[0], lambda: options[1:])
    *batch, height, width = fused.shape
    counts = [*batch, ceil_div(height, schedule.rows), ceil_div(width, schedule.columns)]
    expression, arguments = fused.describe(plan)
    arguments += [height, width, *Divisors.arguments(counts, expression.narrow)]
    groups = math.prod(counts)
    if not plan.machine.is_gpu:
        arguments.append(groups)
        groups = Sweep.items([groups], fused.size * fused.cost, 1, plan.machine)[0]
    plan.launch(
        TiledMap(expression, tuple(staged), schedule), [groups * schedule.group], [schedule.group], arguments
    )
    return True
