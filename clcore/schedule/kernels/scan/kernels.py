"""The scan kernels. A line is the elements along the axis, and may be cut into chunks that run side by side.

Then a first launch leaves each chunk's total, and in the second each chunk starts from the totals before it.
So no work-group ever waits for another, and the order of the arithmetic is the same in every run. The
totals take the elements out of order only if the op commutes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from clcore import ir
from clcore.schedule.emit.expressions import ExpressionEmitter, Point
from clcore.schedule.emit.group_scan import group_scan
from clcore.schedule.emit.loops import declare_counts, unravel
from clcore.schedule.emit.monoids import Monoid, PartArrays, Running, State, select_state
from clcore.schedule.expression import Expression
from clcore.schedule.math import elements


class Stage(NamedTuple):
    expression: Expression  # Its result is the input, its last term stores, and its last axis is scanned.
    monoid: Monoid
    totals: bool  # The first launch of two.

    def __str__(self) -> str:
        return f"{'totals for a ' * self.totals}scan by {self.monoid}"


class _Frame:
    """The parameters that all the kernels take."""

    def __init__(self, name: str, group: int, stage: Stage) -> None:
        self.build = build = ir.Builder(f"scan_{name}{'_totals' * stage.totals}", local_size=group)
        self.monoid, self._expression = stage.monoid, stage.expression
        self._emitter = ExpressionEmitter(build, stage.expression)
        self._totals = {
            dtype: build.buffer("totals", dtype, readonly=not stage.totals)
            for dtype in dict.fromkeys(self.monoid.dtypes)
        }
        self.extents = declare_counts(build, ["extent"] * (stage.expression.rank - 2))
        self.lines, self.length = declare_counts(build, ["lines", "length"])
        self.chunks, self.span = declare_counts(build, ["chunks", "span"])

    def read(self, point: Point) -> State:
        (element,) = self._emitter.emit(self._expression.results, point, {})
        return self.monoid.lift(elements.broadcast(element, point.lanes))

    def write(self, point: Point, state: State) -> None:
        self._emitter.store(self._expression.terms[-1], point, self.monoid.lower(state))

    def keep_first(self, batch: Sequence[ir.Value], where: ir.Value) -> None:
        """Put back the first element of a line, which a user's identity may change, as hypot(0, -1) does."""
        if not self.monoid.commutes:
            with self.build.when(where):
                self.write(Point([*batch, 0]), self.read(Point([*batch, 0])))

    def bounds(self, chunk: ir.Value) -> tuple[ir.Value, ir.Value]:
        return chunk * self.span, ir.minimum((chunk + 1) * self.span, self.length)

    def _total_at(self, line: ir.Value, chunk: ir.Value, part: int) -> ir.Value:
        return (chunk * len(self.monoid.dtypes) + part) * self.lines + line

    def leave_total(
        self, line: ir.Value, chunk: ir.Value, state: State, where: ir.Value | None = None
    ) -> None:
        for part, value in enumerate(state):
            self._totals[value.dtype].store(self._total_at(line, chunk, part), value, where=where)

    def totals_before(
        self, line: ir.Value, chunk: ir.Value, lanes: int = 1, first: ir.Operand = 0, step: int = 1
    ) -> State:
        running = Running(self.build, self.monoid.identity(self.build, lanes))
        with self.build.loop(first, chunk, step) as other:
            places = [(dtype, self._total_at(line, other, at)) for at, dtype in enumerate(self.monoid.dtypes)]
            running.value = self.monoid.combine(
                running.value, [self._totals[dtype].load(at, lanes) for dtype, at in places]
            )
        return running.value


def _lane(state: State, lane: int) -> State:
    return [part[lane] for part in state]


def _vector(states: Sequence[State]) -> State:
    return [ir.vectorize(*parts) for parts in zip(*states, strict=True)]


@dataclass(frozen=True)
class Serial:
    """A work-item walks its chunk in order, for one line, or for `vectors` vectors of neighbouring lines."""

    stage: Stage
    group: int
    lanes: int = 1
    vectors: int = 1

    def __str__(self) -> str:
        return f"{self.stage}, {self.lanes * self.vectors} lines for each work-item"

    def build(self) -> ir.Kernel:
        frame = _Frame("serial", self.group, self.stage)
        build, monoid, lanes, block = frame.build, frame.monoid, self.lanes, self.lanes * self.vectors
        across = frame.extents[-1] if frame.extents else frame.lines
        blocks, sheets = (across + (block - 1)) // block, frame.lines // across
        chunk, sheet, number = unravel(build.global_id(), [sheets, blocks])
        outer = unravel(sheet, frame.extents[:-1]) if frame.extents else []
        count = ir.minimum((across - number * block + (lanes - 1)) // lanes, self.vectors) if lanes > 1 else 1
        held = PartArrays(build.register, "running", monoid.dtypes, block)

        def column(vector: ir.Value) -> ir.Value:
            # The last vector overlaps the one before it, and stores the same values there.
            return ir.minimum(number * block + vector * lanes, across - lanes)

        unroll = True if lanes == 1 else None
        with build.when(chunk < frame.chunks):
            with build.loop(count, unroll=unroll) as vector:
                line = sheet * across + column(vector)
                before = frame.totals_before(line, build.const(0) if self.stage.totals else chunk, lanes)
                held.store(vector * lanes, before)
            with (
                build.loop(*frame.bounds(chunk), unroll=8 if self.stage.expression.is_gpu else False) as at,
                build.loop(count, unroll=unroll) as vector,
            ):
                point = Point([*outer, column(vector), at], lanes, -2)
                element = frame.read(point)
                state = monoid.combine(held.load(vector * lanes, lanes), element)
                # (1 + 0j) * z is not z if z is infinite, and a user's identity may be as inexact.
                if (monoid.op == "multiply" and len(state) > 1) or not monoid.commutes:
                    state = select_state(at == 0, element, state)
                held.store(vector * lanes, state)
                if not self.stage.totals:
                    frame.write(point, state)
            if self.stage.totals:
                with build.loop(count, unroll=unroll) as vector:
                    line = sheet * across + column(vector)
                    frame.leave_total(line, chunk, held.load(vector * lanes, lanes))
        return build.finish()


@dataclass(frozen=True)
class Vectors:
    """For CPUs: a work-item walks its chunk a vector at a time, and scans each within its register."""

    stage: Stage
    lanes: int

    def __str__(self) -> str:
        return f"{self.stage}, {self.lanes} lanes"

    def build(self) -> ir.Kernel:
        frame = _Frame("vectors", 1, self.stage)
        build, monoid, lanes = frame.build, frame.monoid, self.lanes
        line, chunk = unravel(build.group_id(), [frame.chunks])
        batch, (begin, end) = unravel(line, frame.extents), frame.bounds(chunk)
        whole = begin + (end - begin) // lanes * lanes
        # Kept apart from the running total, so that small elements are not lost against a large one.
        carry = None if self.stage.totals else frame.totals_before(line, chunk)
        running = Running(build, monoid.identity(build, lanes))
        in_order = not (self.stage.totals and monoid.commutes)
        with build.loop(begin, whole, lanes) as at:
            point = Point([*batch, at], lanes)
            if in_order:
                scanned = self._within(build, frame.read(point))
                if carry:
                    frame.write(point, monoid.combine(carry, monoid.combine(running.value, scanned)))
                running.value = monoid.combine(running.value, _lane(scanned, -1))
            else:
                running.value = monoid.combine(running.value, frame.read(point))
        rest = Running(build, _lane(running.value if in_order else self._within(build, running.value), -1))
        with build.loop(whole, end, unroll=False) as at:
            rest.value = monoid.combine(rest.value, frame.read(Point([*batch, at])))
            if carry:
                frame.write(Point([*batch, at]), monoid.combine(carry, rest.value))
        if carry:
            frame.keep_first(batch, chunk == 0)
        else:
            frame.leave_total(line, chunk, rest.value)
        return build.finish()

    def _within(self, build: ir.Builder, state: State) -> State:
        monoid = self.stage.monoid
        for level in range(self.lanes.bit_length() - 1):
            fill = monoid.identity(build, 1 << level)
            shifted = [ir.vectorize(x, part[: -(1 << level)]) for x, part in zip(fill, state, strict=True)]
            state = monoid.combine(shifted, state)
        return state


@dataclass(frozen=True)
class Tiles:
    """For GPUs: a team of work-items walks its chunk a tile at a time. A tile is `vectors` slabs, and in each
    slab neighbouring work-items have neighbouring vectors."""

    stage: Stage
    group: int
    team: int
    lanes: int
    vectors: int
    aligned: bool

    def __str__(self) -> str:
        return f"{self.stage}, teams of {self.team} work-items with {self.vectors} x {self.lanes} each"

    def build(self) -> ir.Kernel:
        frame = _Frame("tiles", self.group, self.stage)
        build, monoid, team, lanes = frame.build, frame.monoid, self.team, self.lanes
        teams, slab, member = self.group // team, team * lanes, build.local_id() % team
        # Lines run fastest, since those that are interleaved in memory then share what the cache holds.
        chunk, block = unravel(build.group_id(), [(frame.lines + (teams - 1)) // teams])
        line = block * teams + build.local_id() // team
        real = line < frame.lines
        batch, (begin, end) = unravel(line, frame.extents), frame.bounds(chunk)

        def over_team(state: State) -> tuple[State, State]:
            identity = monoid.identity(build, state[0].lanes)
            return group_scan(build, state, monoid.combine, identity, self.group, team)

        carry = Running(build, monoid.identity(build))
        if not self.stage.totals:
            with build.when(chunk > 0):
                known = ir.minimum(line, frame.lines - 1)
                if monoid.commutes:
                    own = frame.totals_before(known, chunk, 1, member, team)
                else:
                    each = (chunk + (team - 1)) // team
                    own = frame.totals_before(known, ir.minimum((member + 1) * each, chunk), 1, member * each)
                carry.value = over_team(own)[1]
        with build.loop(begin, end, slab * self.vectors) as tile:
            starts = [tile + (member * lanes + vector * slab) for vector in range(self.vectors)]
            whole = real & (starts[-1] + lanes <= end)
            loaded = [Running(build, monoid.identity(build, lanes)) for _ in starts]
            with build.when(whole):
                for start, vector in zip(starts, loaded, strict=True):
                    vector.value = frame.read(Point([*batch, start], lanes, aligned=self.aligned))
            with build.otherwise():
                for start, vector in zip(starts, loaded, strict=True):
                    masks = [real & (start + lane < end) for lane in range(lanes)]
                    found = [
                        frame.read(Point([*batch, start + at], where=mask)) for at, mask in enumerate(masks)
                    ]
                    vector.value = select_state(ir.vectorize(*masks), _vector(found), vector.value)
            runs = [
                list(accumulate([_lane(vector.value, lane) for lane in range(lanes)], monoid.combine))
                for vector in loaded
            ]
            if self.stage.totals:
                ends = [run[-1] for run in runs]
                if not monoid.commutes:
                    slabs = over_team(_vector(ends))[1]
                    ends = [_lane(slabs, number) for number in range(self.vectors)]
                carry.value = list(accumulate([carry.value, *ends], monoid.combine))[-1]
            else:
                before, slabs = over_team(_vector([run[-1] for run in runs]))
                results = []
                for number, run in enumerate(runs):
                    earlier = monoid.combine(carry.value, _lane(before, number))
                    results.append(monoid.combine(earlier, _vector(run)))
                    carry.value = monoid.combine(carry.value, _lane(slabs, number))
                with build.when(whole):
                    for start, result in zip(starts, results, strict=True):
                        frame.write(Point([*batch, start], lanes, aligned=self.aligned), result)
                with build.otherwise():
                    for start, result in zip(starts, results, strict=True):
                        for lane in range(lanes):
                            inside = real & (start + lane < end)
                            frame.write(Point([*batch, start + lane], where=inside), _lane(result, lane))
        if self.stage.totals:
            total = over_team(carry.value)[1] if monoid.commutes else carry.value
            frame.leave_total(line, chunk, total, real & (member == 0))
        else:
            frame.keep_first(batch, real & (member == 0) & (chunk == 0))
        return build.finish()
