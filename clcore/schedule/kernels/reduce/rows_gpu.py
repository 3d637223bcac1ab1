"""Row kernels for a GPU: some of a group's work-items share a row, and combine their results."""

from __future__ import annotations

from dataclasses import dataclass

from clcore import ir
from clcore.schedule.emit.expressions import Point
from clcore.schedule.emit.loops import Divisors, bounded, declare_extent
from clcore.schedule.emit.monoids import Accumulator, State
from clcore.schedule.expression import Expression, needed_terms
from clcore.schedule.kernels.reduce.rows import Pass, Rows
from clcore.schedule.math.elements import Element

# The steps of a held row that may pass its end. Each takes a predicate register, of which a GPU has few.
MASKED = 4
_FAN = 16  # The most partial results that a work-item reads in one exchange through local memory.


@dataclass(frozen=True)
class GpuRowSchedule:
    lanes: int
    along: bool  # Whether lanes and neighbouring work-items run along a row, or else across rows.
    width: int  # The work-items that share a row.
    unroll: int  # The vectors that each loads at a time.
    held: bool  # Whether that is the whole row, which then stays in registers from pass to pass.
    group: int
    interleaved: bool = False  # Whether the parts of a split row take turns, rather than a stretch each.


@dataclass(frozen=True)
class GpuRows:
    """The axis that the lanes run on is a whole number of vectors."""

    expression: Expression
    row_rank: int
    is_split: bool
    schedule: GpuRowSchedule
    sub_group: int

    def __str__(self) -> str:
        return f"{'split ' * self.is_split}reduction, {self.schedule}: {self.expression}"

    def build(self) -> ir.Kernel:
        return _GpuRows(self).build.finish()


class _GpuRows(Rows):
    def __init__(self, spec: GpuRows) -> None:
        schedule, narrow = spec.schedule, spec.expression.narrow
        super().__init__(ir.Builder("reduce", local_size=schedule.group), spec.expression, spec.row_rank)
        build, self.schedule, self.sub_group = self.build, schedule, spec.sub_group
        self.shared: dict[str, ir.Array] = {}
        rows = declare_extent(build, "rows", narrow)
        unravel = Divisors(build, self.kept_rank, narrow).unravel
        length = declare_extent(build, "length", narrow)
        self.unravel_row = Divisors(build, self.row_rank, narrow).unravel

        item, across = build.local_id(0), schedule.group // schedule.width
        self.member, cell = (
            (item % schedule.width, item // schedule.width)
            if schedule.along
            else (item // across, item % across)
        )
        self.step, kept_lanes = (schedule.lanes, 1) if schedule.along else (1, schedule.lanes)
        row = bounded((build.group_id(0) * across + cell) * kept_lanes, narrow)
        self.kept = unravel(row)
        exists = row < rows if across > 1 else None
        self.exists, self.start, self.stop = exists, self.member * self.step, length
        # The distance from one of a work-item's steps to its next.
        self.apart: ir.Value | int = schedule.width * self.step
        if schedule.interleaved:
            parts = build.scalar("parts", "int32", bounds=(1, 1 << 16)).astype("int64")
            self.start = bounded(self.start * parts + ir.minimum(self.kept[0], parts), narrow)
            self.apart = parts * self.apart
        elif spec.is_split:
            chunk = declare_extent(build, "chunk", narrow)
            first = bounded(ir.minimum(self.kept[0] * chunk, length), narrow)
            self.start, self.stop = first + self.start, ir.minimum(first + chunk, length)
        self.stop = bounded(self.stop if exists is None else ir.select(exists, self.stop, 0), narrow)

        point = Point([*self.kept, *[0] * self.row_rank], kept_lanes, self.kept_rank - 1, True, exists)
        known: dict[int, Element] = {}
        held: list[dict[int, Element]] = [{} for _ in range(schedule.unroll)]
        for each in self.passes:
            self.prepare(each, point, known)
            accumulators = self.accumulators(each, schedule.lanes, schedule.held)
            if schedule.held:
                self._visit(each, self.start, accumulators, known, held)
            else:
                stride = self.apart * schedule.unroll
                with build.loop(self.start, self.stop, stride, unroll=False) as at:
                    self._visit(each, at, accumulators, known, [{} for _ in held])
                    for accumulator in accumulators.values():
                        accumulator.flush()
            for number, accumulator in accumulators.items():
                known[number] = accumulator.monoid.lower(
                    self._combine(accumulator), self.terms[number].attribute
                )
        if self.last_stores:
            with build.when(self.member == 0 if exists is None else exists & (self.member == 0)):
                self.emitter.emit(self.last_stores, point._replace(where=None), known)

    def _visit(
        self,
        each: Pass,
        first: ir.Value,
        accumulators: dict[int, Accumulator],
        known: dict[int, Element],
        found: list[dict[int, Element]],
    ) -> None:
        schedule = self.schedule
        axis = -1 if schedule.along else self.kept_rank - 1
        points = []
        for step in range(schedule.unroll):
            at = first + step * self.apart
            is_inside = schedule.held and step < schedule.unroll - MASKED
            where = self.exists if is_inside else at < self.stop
            points.append(Point([*self.kept, *self.unravel_row(at)], schedule.lanes, axis, True, where))
        for point, values in zip(points, found, strict=True):
            values.update(known)
            needed = needed_terms(self.terms, each.operands, values)
            self.emitter.emit([at for at in needed if self.terms[at].op == "load"], point, values)
        for point, values in zip(points, found, strict=True):
            self.emitter.emit(each.operands + each.stores, point, values)
            self.accumulate(accumulators, values, point.where)

    def _combine(self, accumulator: Accumulator) -> State:
        """The result over all the work-items of a row, for each of them."""
        build, schedule, monoid, state = self.build, self.schedule, accumulator.monoid, accumulator.state()
        width, apart = schedule.width, 1 if schedule.along else schedule.group // schedule.width
        if schedule.along:
            state = monoid.combine_lanes(state)
            if len(state) == 1 and width > 1:
                near, name = min(width, self.sub_group), str(monoid.op)
                if monoid.part.kind != "f":
                    name = {"fmax": "maximum", "fmin": "minimum"}.get(name, name)
                state, width, apart = [build._unordered_reduce(name, state[0], near)], width // near, near
        while width > 1:
            fan = min(width, _FAN)
            first = build.local_id(0) & ~((fan - 1) * apart)
            exchanged = [self._exchange(part, [first + at * apart for at in range(fan)]) for part in state]
            state = monoid.combine_all([list(parts) for parts in zip(*exchanged, strict=True)])
            width, apart = width // fan, apart * fan
        return state

    def _exchange(self, value: ir.Value, sources: list[ir.Value]) -> list[ir.Value]:
        build, lanes = self.build, value.lanes
        if value.dtype not in self.shared:
            self.shared[value.dtype] = build.local("partials", value.dtype, self.schedule.group * lanes)
        else:
            build.barrier("local")
        shared = self.shared[value.dtype]
        shared.store(build.local_id(0) * lanes, value, aligned=True)
        build.barrier("local")
        return [shared.load(source * lanes, lanes, aligned=True) for source in sources]
