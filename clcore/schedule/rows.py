"""Row kernels: any number of reductions over the same axes, with elementwise work between and after them.

The kernel passes over its row once for each level of reductions, and once more if it stores values that
depend on the last. In a split kernel, the first coordinate tells which part of the row to take.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from clcore import ir
from clcore.schedule import grid, reducers
from clcore.schedule.costs import cost_of
from clcore.schedule.elements import Element
from clcore.schedule.evaluator import Evaluator, Point
from clcore.schedule.expression import Expression
from clcore.schedule.reducers import Accumulator, State

_BLOCK = 16  # Plain additions between flushes of a sum, as in NumPy's pairwise summation.
_SUB_GROUP = 32
_FAN = 16  # The most partial results that a work-item reads in one exchange through local memory.


class _Pass(NamedTuple):
    reductions: list[int]
    stores: list[int]
    operands: list[int]  # Of both.


class _Rows:
    """What the two families share: the passes, and the values that last for a whole row."""

    def __init__(self, build: ir.Builder, expression: Expression, row_rank: int) -> None:
        self.build, self.expression, self.terms = build, expression, expression.terms
        self.evaluator = Evaluator(build, expression)
        self.row_rank, self.kept_rank = row_rank, expression.rank - row_rank
        self.varying = expression.varying(range(self.kept_rank, expression.rank))
        levels: list[int] = []
        passes: dict[int, _Pass] = {}
        for number, term in enumerate(self.terms):
            level = max([levels[source] for source in term.inputs], default=0)
            levels.append(level + (term.op == "reduce"))
            if term.op == "reduce" or (term.op == "store" and self.varying[number]):
                each = passes.setdefault(level, _Pass([], [], []))
                (each.reductions if term.op == "reduce" else each.stores).append(number)
                each.operands.extend(term.inputs)
        self.passes = [passes[level] for level in sorted(passes)]
        self.last_stores = [number for number in expression.results if not self.varying[number]]

    def prepare(self, each: _Pass, point: Point, known: dict[int, Element]) -> None:
        """Evaluate what a pass needs that does not change along the row."""
        needed = self.evaluator.missing(each.operands, known)
        self.evaluator.evaluate([number for number in needed if not self.varying[number]], point, known)

    def accumulators(self, each: _Pass, lanes: int) -> dict[int, Accumulator]:
        terms = self.terms
        return {
            number: Accumulator(
                self.build,
                str(terms[number].attribute),
                [terms[at].dtype for at in terms[number].inputs],
                lanes,
            )
            for number in each.reductions
        }

    def accumulate(
        self, accumulators: dict[int, Accumulator], known: dict[int, Element], where: ir.Value | None = None
    ) -> None:
        for number, accumulator in accumulators.items():
            accumulator.add([known[source] for source in self.terms[number].inputs], where)


@dataclass(frozen=True)
class CpuRowSchedule:
    lanes: int
    along: bool  # Whether the lanes run along a row. If not, each lane has a row of its own.


@dataclass(frozen=True)
class CpuRows:
    expression: Expression
    row_rank: int
    is_split: bool
    schedule: CpuRowSchedule

    def __str__(self) -> str:
        return f"{'split ' * self.is_split}reduction, {self.schedule}: {self.expression}"

    def build(self) -> ir.Kernel:
        return _CpuRows(self).build.finish()


class _CpuRows(_Rows):
    def __init__(self, recipe: CpuRows) -> None:
        super().__init__(ir.Builder("reduce", local_size=1), recipe.expression, recipe.row_rank)
        build, self.schedule = self.build, recipe.schedule
        sweep = grid.Sweep(build, self.kept_rank)
        self.extents = [grid.declare_extent(build, "length") for _ in range(self.row_rank)]
        self.chunk = grid.declare_extent(build, "chunk") if recipe.is_split else None
        self.parked = self._parking()
        sweep.run(1 if self.schedule.along else self.schedule.lanes, self._row)

    def _parking(self) -> dict[int, int]:
        """Dear values that the last pass would compute again, each with the store whose memory holds it till then."""
        *earlier, last = self.passes
        missing, terms = self.evaluator.missing, self.terms
        reductions = [number for each in self.passes for number in each.reductions]
        before = {number for each in earlier for number in missing(each.operands, reductions)}
        loaded = {self.expression.accesses[term.place].pointer for term in terms if term.op == "load"}
        parked: dict[int, int] = {}
        for store in last.stores:
            if self.expression.accesses[terms[store].place].pointer in loaded:
                continue
            for number in reversed(missing(last.operands, [*reductions, *parked])):
                if number in before and self.varying[number] and terms[number].dtype == terms[store].dtype:
                    steps = [terms[at] for at in missing([number], reductions) if self.varying[at]]
                    if sum([cost_of(step.op, step.dtype) for step in steps]) >= 20:
                        parked[number] = store
                        break
        return parked

    def _row(self, kept: list[ir.Value], lanes: int) -> None:
        point = Point([*kept, *[0] * self.row_rank], lanes, self.kept_rank - 1)
        bounds = [(self.build.const(0), extent) for extent in self.extents]
        if self.chunk is not None:
            start = grid.bounded(kept[0] * self.chunk, False)
            bounds[0] = start, ir.minimum(start + self.chunk, self.extents[0])
        known: dict[int, Element] = {}
        saved: list[int] = []
        for each in self.passes:
            self.prepare(each, point, known)
            needed = self.evaluator.missing(each.operands, [*known, *saved])
            saving = [number for number in self.parked if number in needed]
            self._pass(each, point, bounds, known, saved, saving)
            saved = saved + saving
        self.evaluator.evaluate(self.last_stores, point, known)

    def _pass(
        self,
        each: _Pass,
        point: Point,
        bounds: list[tuple[ir.Value, ir.Value]],
        known: dict[int, Element],
        saved: list[int],
        saving: list[int],
    ) -> None:
        build, evaluator = self.build, self.evaluator
        step = self.schedule.lanes if self.schedule.along else 1
        whole = self.accumulators(each, max(step, point.lanes))
        rest = self.accumulators(each, 1) if step > 1 else {}

        def visit(at: Point, accumulators: dict[int, Accumulator]) -> None:
            found = known | {number: evaluator.load(self.terms[self.parked[number]], at) for number in saved}
            evaluator.evaluate(each.operands + each.stores, at, found)
            for number in saving:
                evaluator.store(self.terms[self.parked[number]], at, found[number])
            self.accumulate(accumulators, found)

        with contextlib.ExitStack() as loops:
            outer = [loops.enter_context(build.loop(*pair, unroll=False)) for pair in bounds[:-1]]
            before, (start, stop) = [*point.coordinates[: self.kept_rank], *outer], bounds[-1]
            end = stop - (stop - start) % step
            with self._blocks(start, end, step, whole) as at:
                visit(
                    Point([*before, at], step) if step > 1 else point._replace(coordinates=[*before, at]),
                    whole,
                )
            if step > 1:
                with build.loop(end, stop, unroll=False) as at:
                    visit(Point([*before, at]), rest)
                for accumulator in rest.values() if outer else ():
                    accumulator.flush()
        for number, accumulator in whole.items():
            op, state = accumulator.op, accumulator.state()
            if step > 1:
                state = reducers.combine(op, reducers.combine_lanes(op, state), rest[number].state())
            known[number] = reducers.result_of(op, state)

    @contextlib.contextmanager
    def _blocks(
        self, start: ir.Value, stop: ir.Value, step: int, accumulators: dict[int, Accumulator]
    ) -> Iterator[ir.Value]:
        """A loop that flushes the sums now and then."""
        if not any(accumulator.needs_flush for accumulator in accumulators.values()):
            with self.build.loop(start, stop, step, unroll=False) as at:
                yield at
            return
        with self.build.loop(start, stop, step * _BLOCK, unroll=False) as first:
            with self.build.loop(first, ir.minimum(first + step * _BLOCK, stop), step, unroll=False) as at:
                yield at
            for accumulator in accumulators.values():
                accumulator.flush()


@dataclass(frozen=True)
class GpuRowSchedule:
    lanes: int
    along: bool  # Whether lanes and neighbouring work-items run along a row, or else across rows.
    width: int  # The work-items that share a row.
    unroll: int  # The vectors that each loads at a time.
    held: bool  # Whether that is the whole row, which then stays in registers from pass to pass.
    group: int


@dataclass(frozen=True)
class GpuRows:
    """The axis that the lanes run on is a whole number of vectors."""

    expression: Expression
    row_rank: int
    is_split: bool
    schedule: GpuRowSchedule

    def __str__(self) -> str:
        return f"{'split ' * self.is_split}reduction, {self.schedule}: {self.expression}"

    def build(self) -> ir.Kernel:
        return _GpuRows(self).build.finish()


class _GpuRows(_Rows):
    def __init__(self, recipe: GpuRows) -> None:
        schedule, narrow = recipe.schedule, recipe.expression.narrow
        super().__init__(ir.Builder("reduce", local_size=schedule.group), recipe.expression, recipe.row_rank)
        build, self.schedule = self.build, schedule
        self.shared: dict[str, ir.Array] = {}
        rows = grid.declare_extent(build, "rows", narrow)
        unravel = grid.Unravel(build, self.kept_rank, narrow)
        length = grid.declare_extent(build, "length", narrow)
        self.unravel_row = grid.Unravel(build, self.row_rank, narrow)

        item, across = build.local_id(0), schedule.group // schedule.width
        self.member, cell = (
            (item % schedule.width, item // schedule.width)
            if schedule.along
            else (item // across, item % across)
        )
        self.step, kept_lanes = (schedule.lanes, 1) if schedule.along else (1, schedule.lanes)
        row = grid.bounded((build.group_id(0) * across + cell) * kept_lanes, narrow)
        self.kept = unravel(row)
        exists = row < rows if across > 1 else None
        self.start, self.stop = self.member * self.step, length
        if recipe.is_split:
            chunk = grid.declare_extent(build, "chunk", narrow)
            first = grid.bounded(ir.minimum(self.kept[0] * chunk, length), narrow)
            self.start, self.stop = first + self.start, ir.minimum(first + chunk, length)
        self.stop = grid.bounded(self.stop if exists is None else ir.select(exists, self.stop, 0), narrow)

        point = Point([*self.kept, *[0] * self.row_rank], kept_lanes, self.kept_rank - 1, True, exists)
        known: dict[int, Element] = {}
        held: list[dict[int, Element]] = [{} for _ in range(schedule.unroll)]
        for each in self.passes:
            self.prepare(each, point, known)
            accumulators = self.accumulators(each, schedule.lanes)
            if schedule.held:
                self._visit(each, self.start, accumulators, known, held)
            else:
                stride = schedule.width * self.step * schedule.unroll
                with build.loop(self.start, self.stop, stride, unroll=False) as at:
                    self._visit(each, at, accumulators, known, [{} for _ in held])
                    for accumulator in accumulators.values():
                        accumulator.flush()
            for number, accumulator in accumulators.items():
                known[number] = reducers.result_of(accumulator.op, self._combine(accumulator))
        if self.last_stores:
            with build.when(self.member == 0 if exists is None else exists & (self.member == 0)):
                self.evaluator.evaluate(self.last_stores, point._replace(where=None), known)

    def _visit(
        self,
        each: _Pass,
        first: ir.Value,
        accumulators: dict[int, Accumulator],
        known: dict[int, Element],
        found: list[dict[int, Element]],
    ) -> None:
        schedule = self.schedule
        axis = -1 if schedule.along else self.kept_rank - 1
        positions = [first + at * schedule.width * self.step for at in range(schedule.unroll)]
        points = [
            Point([*self.kept, *self.unravel_row(at)], schedule.lanes, axis, True, at < self.stop)
            for at in positions
        ]
        for point, values in zip(points, found, strict=True):
            values.update(known)
            needed = self.evaluator.missing(each.operands, values)
            self.evaluator.evaluate([at for at in needed if self.terms[at].op == "load"], point, values)
        for point, values in zip(points, found, strict=True):
            self.evaluator.evaluate(each.operands + each.stores, point, values)
            self.accumulate(accumulators, values, point.where)

    def _combine(self, accumulator: Accumulator) -> State:
        """The result over all the work-items of a row, for each of them."""
        build, schedule, op, state = self.build, self.schedule, accumulator.op, accumulator.state()
        width, apart = schedule.width, 1 if schedule.along else schedule.group // schedule.width
        if schedule.along:
            state = reducers.combine_lanes(op, state)
            if len(state) == 1 and width > 1:
                near = min(width, _SUB_GROUP)
                name = (
                    op if state[0].dtype.kind == "f" else {"fmax": "maximum", "fmin": "minimum"}.get(op, op)
                )
                state, width, apart = [build.subgroup_reduce(name, state[0], near)], width // near, near
        while width > 1:
            fan = min(width, _FAN)
            first = build.local_id(0) & ~((fan - 1) * apart)
            exchanged = [self._exchange(part, [first + at * apart for at in range(fan)]) for part in state]
            state = reducers.combine_all(op, [list(parts) for parts in zip(*exchanged, strict=True)])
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
