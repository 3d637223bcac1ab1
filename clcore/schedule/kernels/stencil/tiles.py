"""The stencil kernel. A work-group copies a tile of the operand with its halo, and computes from that copy.

So the boundary and the operand's fused expression are dealt with once for an element, and not for each tap.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from clcore import ir
from clcore.schedule.emit.expressions import ExpressionEmitter, Point
from clcore.schedule.emit.loops import MAX_COUNT, declare_counts, unravel, vectors_then_rest
from clcore.schedule.expression import Expression
from clcore.schedule.kernels.stencil import windows
from clcore.schedule.kernels.stencil.windows import PADDINGS, Reader, Taps
from clcore.schedule.math import elements

MODES = {mode: number for number, mode in enumerate(PADDINGS)}
NARROW = 1 << 28  # Where no size is above this, coordinates take 32 bits.


@dataclass(frozen=True)
class StencilSchedule:
    lanes: int
    unroll: int  # The vectors that a work-item computes together.
    across: int  # The work-items along the last axis.
    down: int  # The work-items over the other axes.

    @property
    def step(self) -> int:
        """The results on the last axis that a work-group computes together."""
        return self.lanes * self.unroll * self.across


@dataclass(frozen=True)
class Stencil:
    operand: Expression
    result: Expression  # It is given the stencil's value, and ends in a store.
    dtype: str
    combine: str
    weighted: bool
    haloed: tuple[bool, ...]  # For each axis, whether the window is longer than 1.
    columns: tuple[int, ...]  # The axis of each coordinate of a tap.
    network: tuple[Taps, int] | None  # The taps and the rank, if a sorting network finds that.
    tally: str  # The dtype in which a rank is counted otherwise.
    local: int  # The elements of local memory for a tile. With none, tiles lie in scratch memory.
    narrow: bool
    schedule: StencilSchedule

    def __str__(self) -> str:
        how = f"{self.combine} by a network" if self.network else self.combine
        return (
            f"stencil over {len(self.haloed)} axes, {how}, tiles in {'local' if self.local else 'scratch'} "
            f"memory, {self.schedule}: {self.operand}; {self.result}"
        )

    def build(self) -> ir.Kernel:
        build = ir.Builder("stencil", local_size=(self.schedule.across, self.schedule.down))
        _Tiles(build, self).emit()
        return build.finish()


def _table(build: ir.Builder, name: str, dtype: str) -> Callable[[ir.Value | int], ir.Value]:
    array, offset = build.buffer(name, dtype, readonly=True, restrict=True), build.scalar("offset", "int64")
    return lambda at: array[offset + at]


class _Tiles:
    """Declares the kernel's parameters, and emits its loop over tiles."""

    def __init__(self, build: ir.Builder, spec: Stencil) -> None:
        self.build, self.spec, rank = build, spec, len(spec.haloed)
        self.most = most = NARROW if spec.narrow else MAX_COUNT
        self.operand, self.result = (ExpressionEmitter(build, each) for each in (spec.operand, spec.result))
        self.fill = build.scalar("fill", spec.dtype)
        self.taps = _table(build, "taps", "int32")
        self.weights = _table(build, "weights", spec.dtype) if spec.weighted else None
        self.mode, self.rank = build.scalar("mode", "int32"), build.scalar("rank", spec.tally)
        self.tap_count, self.tile_count = declare_counts(build, ["tap_count", "tile_count"], most)
        self.shape, self.tile_shape, self.grid, self.pitches = (
            declare_counts(build, [name] * rank, most) for name in ("n", "tile", "tiles", "pitch")
        )
        self.pitches[-1] = build.const(1)
        self.halos, self.before = (
            [build.scalar(name, "int64", bounds=(0, most)) if has else build.const(0) for has in spec.haloed]
            for name in ("halo", "before")
        )
        dtype = windows.to_tile(self.fill, spec.combine).dtype
        if spec.local:
            self.tile, self.base = build.local("tile", dtype, spec.local), build.const(0)
        else:
            self.tile = build.buffer("tiles", dtype, restrict=True)
            self.base = build.group_id(0) * declare_counts(build, ["room"])[0]
        self.x, self.y = (build.local_id(axis) for axis in (0, 1))

    def _small(self, value: ir.Value) -> ir.Value:
        return ir.assume(value, 0, 2 * self.most)

    def _place(self, coordinates: Sequence[ir.Value | int], axes: Sequence[int]) -> ir.Value:
        """The distance within a tile, for coordinates on some of its axes."""
        steps = [self._small(self.pitches[axis] * at) for axis, at in zip(axes, coordinates, strict=True)]
        return self._small(sum(steps, self.build.const(0)))

    def _row(self, number: ir.Value, extents: Sequence[ir.Value]) -> list[ir.Value]:
        return [self._small(at) for at in unravel(number, extents[1:], self.most)] if extents else []

    def emit(self) -> None:
        build, schedule = self.build, self.spec.schedule
        first, step = (ir.assume(each(0), 0, self.most) for each in (build.group_id, build.group_count))
        with build.loop(first, self.tile_count, ir.assume(step, 1, self.most), unroll=False) as number:
            places = zip(self._row(number, self.grid), self.tile_shape, strict=True)
            starts = [self._small(at * size) for at, size in places]
            extents = [
                ir.assume(ir.minimum(size, n - start), 1, self.most)
                for size, n, start in zip(self.tile_shape, self.shape, starts, strict=True)
            ]
            padded = [extent + halo for extent, halo in zip(extents, self.halos, strict=True)]
            for emit_row, (*outer, width) in ((self._copy_row, padded), (self._compute_row, extents)):
                rows = self._small(math.prod(outer, start=build.const(1)))
                with build.loop(self.y, rows, schedule.down, unroll=False) as row:
                    at = self._row(row, outer)
                    coordinates = [start + each for start, each in zip(starts, at, strict=False)]
                    emit_row(self._place(at, range(len(at))), coordinates, starts[-1], width)
                if schedule.across * schedule.down > 1:
                    build.barrier("local") if self.spec.local else build.barrier()

    def _source(self, axis: int, padded: ir.Value) -> tuple[ir.Value, ir.Value]:
        """The coordinate that the mode reads for one of the padded operand, and whether it takes the fill."""
        build, n, mode, at = self.build, self.shape[axis], self.mode, padded - self.before[axis]
        found, is_outside = ir.maximum(ir.minimum(at, n - 1), 0), (at < 0) | (at >= n)
        if not self.spec.haloed[axis]:
            return found, build.const(False)
        source = build.variable(found, name="source")
        with build.when(is_outside & (mode >= MODES["wrap"])):
            repeats_edge = (mode == MODES["reflect"]).astype("int64")
            period = ir.select(mode == MODES["wrap"], n, ir.maximum(2 * (n - 1 + repeats_edge), 1))
            phase = at % period
            source.value = ir.select(phase < n, phase, period - repeats_edge - phase)
        return self._small(source.value), is_outside & (mode == MODES["constant"])

    def _copy_row(self, place: ir.Value, padded: list[ir.Value], start: ir.Value, width: ir.Value) -> None:
        build, schedule, last = self.build, self.spec.schedule, len(padded)
        lanes, across, step = schedule.lanes, schedule.across, schedule.step
        sources = [self._source(axis, at) for axis, at in enumerate(padded)]
        whole = self._small((width - self.halos[-1] + step - 1) // step * step)

        def copy(columns: list[ir.Value], ends: list[tuple[ir.Value, ir.Value]], lanes: int = 1) -> None:
            values = []
            for end in ends:
                coordinates, fills = zip(*sources, end, strict=True)
                value = elements.real(self.operand.results(Point(coordinates, lanes))[0])
                for is_filled in fills:
                    value = ir.select(is_filled, self.fill, value)
                values.append(windows.to_tile(value, self.spec.combine))
            for column, value in zip(columns, values, strict=True):
                self.tile[self.base + place + column] = value

        def copy_each(*columns: ir.Value) -> None:
            copy(list(columns), [self._source(last, start + column) for column in columns])

        if lanes == 1:  # Several loads are under way at once.
            with build.loop(self.x, whole, step, unroll=False) as column:
                copy_each(*[column + part * across for part in range(schedule.unroll)])
            with build.loop(whole + self.x, whole + self.halos[-1], across, unroll=False) as column:
                copy_each(column)
            return
        # The windows of the lanes past the end of a row read these zeros.
        for part in range(0, step, lanes):
            end = place + whole + self.halos[-1] - step + part
            self.tile[self.base + end] = build.const(0, self.tile.dtype, lanes)
        shift = start - self.before[-1]
        low, high = ir.maximum(-shift, 0), ir.minimum(self.shape[-1] - shift, width)
        inside = ir.select(high - low >= lanes, high - low, 0)
        with build.loop(low, low + inside, lanes, unroll=False) as column:
            at = ir.minimum(column, high - lanes)
            copy([at], [(at + shift, build.const(False))], lanes)
        with build.loop(width - inside, unroll=False) as column:
            copy_each(ir.select(column < low, column, column + inside))

    def _combined(self, place: ir.Value) -> list[ir.Value]:
        build, spec, schedule, taps = self.build, self.spec, self.spec.schedule, self.taps

        def offset(tap: ir.Value | int) -> ir.Value:
            row = [taps(tap * len(spec.columns) + at) for at in range(len(spec.columns))]
            return self._place([self._small(each.astype("int64")) for each in row], spec.columns)

        def load(distance: ir.Value) -> list[ir.Value]:
            first = self.base + self._small(place + distance)
            parts = range(0, schedule.step, schedule.lanes * schedule.across)
            return [self.tile.load(first + part, schedule.lanes) for part in parts]

        reader = Reader(offset, load, self.weights, self.tap_count)
        if spec.network:
            loaded = [load(self._place(tap, spec.columns)) for tap in spec.network[0]]
            found = [windows.selected(values, spec.network[1]) for values in zip(*loaded, strict=True)]
        elif spec.combine == "rank":
            found = windows.bisected(build, reader, self.rank)
        else:
            found = windows.folded(build, spec.combine, reader)
        return [windows.from_tile(value, spec.combine, spec.dtype) for value in found]

    def _compute_row(self, place: ir.Value, outer: list[ir.Value], start: ir.Value, width: ir.Value) -> None:
        build, schedule = self.build, self.spec.schedule

        def store(column: ir.Value, value: ir.Value) -> None:
            self.result.results(Point([*outer, start + column], value.lanes), [value])

        with build.loop(self.x, width, schedule.step, unroll=False) as column:
            values = self._combined(place + column)
            if schedule.lanes == 1:
                for part, value in enumerate(values):
                    with build.when(column + part * schedule.across < width):
                        store(column + part * schedule.across, value)
            else:
                # Loops over this array keep the kernel to two copies of the epilogue.
                held = build.register("held", self.spec.dtype, schedule.step)
                for part, value in enumerate(values):
                    held[part * schedule.lanes] = value
                vectors_then_rest(
                    build,
                    build.const(0),
                    ir.minimum(width - column, schedule.step),
                    schedule.lanes,
                    lambda at, lanes: store(column + at, held.load(at, lanes)),
                )
