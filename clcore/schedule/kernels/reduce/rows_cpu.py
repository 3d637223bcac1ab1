"""Row kernels for a CPU: a work-item takes whole rows, in explicit vectors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from clcore import ir
from clcore.ir.dtypes import part_dtypes
from clcore.schedule.emit.expressions import Point
from clcore.schedule.emit.loops import Sweep, bounded, declare_extent, vectors_then_rest
from clcore.schedule.emit.monoids import Accumulator, PartArrays
from clcore.schedule.expression import Expression, needed_terms
from clcore.schedule.kernels.reduce.rows import Pass, Rows
from clcore.schedule.math.elements import Element, join, parts
from clcore.schedule.sizes import floor_power

BLOCK = 16  # Plain additions between flushes of a sum, as in NumPy's pairwise summation.
UNROLLED_TERMS = 12  # The most terms that a loop's body may have, if its source is to be repeated.
_BATCH = 64
_STRIP = 4096  # The running results that a work-item keeps in memory, which its cache must hold.


@dataclass(frozen=True)
class CpuRowSchedule:
    lanes: int
    along: bool  # Whether the lanes run along a row. If not, each lane has a row of its own.
    short: bool = False  # Whether a row is so few steps that sums need only one level.
    # If not 0, the steps that a row takes before its neighbours catch up. Only for one pass, and not along.
    band: int = 0


@dataclass(frozen=True)
class CpuRows:
    expression: Expression
    row_rank: int
    is_split: bool
    schedule: CpuRowSchedule
    together: int  # The rows that share a loop along them, and so whatever they all read.

    def __str__(self) -> str:
        return f"{'split ' * self.is_split}reduction, {self.schedule}: {self.expression}"

    def build(self) -> ir.Kernel:
        return _CpuRows(self).build.finish()


class _Row(NamedTuple):
    point: Point
    known: dict[int, Element]  # The values that hold for all of the row.


class _CpuRows(Rows):
    def __init__(self, spec: CpuRows) -> None:
        super().__init__(ir.Builder("reduce", local_size=1), spec.expression, spec.row_rank)
        build, self.schedule = self.build, spec.schedule
        sweep = Sweep(build, self.kept_rank)
        self.extents = [declare_extent(build, "length") for _ in range(self.row_rank)]
        self.chunk = declare_extent(build, "chunk") if spec.is_split else None
        self.reductions = [number for each in self.passes for number in each.reductions]
        self.spilled = self._spills()
        if self.schedule.band:
            self._in_bands(sweep)
        elif self.schedule.along and self._has_expensive_finish():
            self._in_batches(sweep)
        else:
            sweep.run(spec.together if self.schedule.along else self.schedule.lanes, self._rows)

    def _spills(self) -> dict[int, int]:
        """The expensive values that the last pass needs again. Each waits in the memory of some store."""
        *earlier, last = self.passes
        terms, reductions = self.terms, self.reductions
        before = {number for each in earlier for number in needed_terms(terms, each.operands, reductions)}
        loaded = {self.expression.accesses[term.entry].pointer for term in terms if term.op == "load"}
        spilled: dict[int, int] = {}
        for store in last.stores:
            if self.expression.accesses[terms[store].entry].pointer in loaded:
                continue
            for number in reversed(needed_terms(terms, last.operands, [*reductions, *spilled])):
                if number in before and self.varying[number] and terms[number].dtype == terms[store].dtype:
                    steps = [at for at in needed_terms(terms, [number], reductions) if self.varying[at]]
                    if self._is_expensive(steps):
                        spilled[number] = store
                        break
        return spilled

    def _bounds(self, kept: list[ir.Value]) -> list[tuple[ir.Value, ir.Value]]:
        """The start and stop on each axis of the row."""
        bounds = [(self.build.const(0), extent) for extent in self.extents]
        if self.chunk is not None:
            start = bounded(kept[0] * self.chunk, False)
            bounds[0] = start, ir.minimum(start + self.chunk, self.extents[0])
        return bounds

    def _in_bands(self, sweep: Sweep) -> None:
        """Column sums and the like. Memory is read in a few long streams, as a prefetcher wants it."""
        build, band, lanes = self.build, self.schedule.band, self.schedule.lanes
        (each,) = self.passes
        strip = max(floor_power(_STRIP // len(each.reductions)), lanes)
        memory = [
            build.register("running", variable.dtype, strip)
            for accumulator in self.accumulators(each, 1).values()
            for variable in accumulator.variables
        ]

        def visit(column: ir.Value, count: int) -> None:
            point, known = Point([*outer, column, first], count, -2), dict[int, Element]()
            self.prepare(each, point, known)
            accumulators = self.accumulators(each, count)
            variables = [variable for one in accumulators.values() for variable in one.variables]
            with build.when(first > start):
                for variable, array in zip(variables, memory, strict=True):
                    variable.value = array.load(column - left, count)
            is_unrolled = count > 1 and len(self.terms) <= UNROLLED_TERMS
            with build.loop(band, unroll=is_unrolled) as step, build.when(first + step < stop):
                found, at = known.copy(), Point([*outer, column, first + step], count, -2)
                self.emitter.emit(each.operands + each.stores, at, found)
                self.accumulate(accumulators, found)
            for number, accumulator in accumulators.items():
                accumulator.flush()
                known[number] = accumulator.monoid.lower(accumulator.state(), self.terms[number].attribute)
            for variable, array in zip(variables, memory, strict=True):
                array.store(column - left, variable.value)
            with build.when(first + band >= stop):
                self.emitter.emit(self.last_stores, point, known)

        with sweep.rows(lanes) as (outer, leftmost, rightmost):
            ((start, stop),) = self._bounds(outer)
            with (
                build.loop(leftmost, rightmost, strip, unroll=False) as left,
                build.loop(start, stop, band, unroll=False) as first,
            ):
                vectors_then_rest(build, left, ir.minimum(left + strip, rightmost), lanes, visit)

    def _is_expensive(self, numbers: list[int]) -> bool:
        return sum([self.terms[number].cost for number in numbers]) >= 20

    def _has_expensive_finish(self) -> bool:
        steps = needed_terms(self.terms, self.last_stores, self.reductions)
        return self._is_expensive([number for number in steps if self.terms[number].op != "store"])

    def _in_batches(self, sweep: Sweep) -> None:
        """Reduce some rows one by one, and then do the work that follows in vectors across them."""
        build, lanes = self.build, self.schedule.lanes
        memory = {
            number: PartArrays(build.register, "results", part_dtypes(self.terms[number].dtype), _BATCH)
            for number in self.reductions
        }

        def finish(row: ir.Value, count: int) -> None:
            known = {number: join(arrays.load(row - first, count)) for number, arrays in memory.items()}
            point = Point([*outer, row, *[0] * self.row_rank], count, self.kept_rank - 1)
            self.emitter.emit(self.last_stores, point, known)

        with sweep.rows(1) as (outer, start, stop), build.loop(start, stop, _BATCH, unroll=False) as first:
            end = ir.minimum(first + _BATCH, stop)
            with build.loop(first, end, unroll=False) as row:
                ((_, known),) = self._reduce([*outer, row], 1)
                for number, arrays in memory.items():
                    arrays.store(row - first, parts(known[number]))
            vectors_then_rest(build, first, end, lanes, finish)

    def _rows(self, kept: list[ir.Value], count: int) -> None:
        for row in self._reduce(kept, count):
            self.emitter.emit(self.last_stores, *row)

    def _reduce(self, kept: list[ir.Value], count: int) -> list[_Row]:
        """Make every pass over `count` rows from this one on. If not along, they are the lanes of one."""
        offsets, lanes = (range(count), 1) if self.schedule.along else (range(1), count)
        places = [[*kept[:-1], kept[-1] + offset] for offset in offsets]
        rows = [_Row(Point([*at, *[0] * self.row_rank], lanes, self.kept_rank - 1), {}) for at in places]
        bounds = self._bounds(kept)
        saved: list[int] = []
        for each in self.passes:
            for row in rows:
                self.prepare(each, *row)
            needed = needed_terms(self.terms, each.operands, [*rows[0].known, *saved])
            saving = [number for number in self.spilled if number in needed]
            self._pass(each, rows, bounds, saved, saving)
            saved = saved + saving
        return rows

    def _pass(
        self,
        each: Pass,
        rows: list[_Row],
        bounds: list[tuple[ir.Value, ir.Value]],
        saved: list[int],
        saving: list[int],
    ) -> None:
        build, emitter = self.build, self.emitter
        step = self.schedule.lanes if self.schedule.along else 1
        wholes = [self.accumulators(each, max(step, row.point.lanes), self.schedule.short) for row in rows]
        rests = [self.accumulators(each, 1, self.row_rank == 1) if step > 1 else {} for _ in rows]

        def visit(position: ir.Value, lanes: int, results: list[dict[int, Accumulator]]) -> None:
            for (point, known), accumulators in zip(rows, results, strict=True):
                place = [*point.coordinates[: self.kept_rank], *outer, position]
                at = Point(place, lanes) if step > 1 else point._replace(coordinates=place)
                found = known | {term: emitter.load(self.terms[self.spilled[term]], at) for term in saved}
                emitter.emit(each.operands + each.stores, at, found)
                for number in saving:
                    emitter.store(self.terms[self.spilled[number]], at, found[number])
                self.accumulate(accumulators, found)

        with contextlib.ExitStack() as loops:
            outer = [loops.enter_context(build.loop(*pair, unroll=False)) for pair in bounds[:-1]]
            start, stop = bounds[-1]
            end = stop - (stop - start) % step
            with self._blocks(start, end, step, [one for whole in wholes for one in whole.values()]) as at:
                visit(at, step, wholes)
            if step > 1:
                with build.loop(end, stop, unroll=False) as at:
                    visit(at, 1, rests)
                for accumulator in [one for rest in rests for one in rest.values()] if outer else ():
                    accumulator.flush()
        for row, whole, rest in zip(rows, wholes, rests, strict=True):
            for number, accumulator in whole.items():
                monoid, state = accumulator.monoid, accumulator.state()
                if step > 1:
                    state = monoid.combine(monoid.combine_lanes(state), rest[number].state())
                row.known[number] = monoid.lower(state, self.terms[number].attribute)

    @contextlib.contextmanager
    def _blocks(
        self, start: ir.Value, stop: ir.Value, step: int, accumulators: list[Accumulator]
    ) -> Iterator[ir.Value]:
        """A loop that flushes the sums now and then."""
        if not any(accumulator.needs_flush for accumulator in accumulators):
            with self.build.loop(start, stop, step, unroll=False) as at:
                yield at
            return
        with self.build.loop(start, stop, step * BLOCK, unroll=False) as first:
            with self.build.loop(first, ir.minimum(first + step * BLOCK, stop), step, unroll=False) as at:
                yield at
            for accumulator in accumulators:
                accumulator.flush()
