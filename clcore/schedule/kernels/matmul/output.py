"""Where finished sums go: through the epilogue to the result, or, when k is split, to partial results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from clcore import ir
from clcore.ir.dtypes import part_count, part_dtype
from clcore.schedule.emit.expressions import ExpressionEmitter, Point
from clcore.schedule.emit.loops import declare_counts, unravel
from clcore.schedule.emit.monoids import PartArrays
from clcore.schedule.expression import Expression, FusedLoop, Term
from clcore.schedule.kernels.heuristics import group_size
from clcore.schedule.kernels.matmul import numbers
from clcore.schedule.kernels.matmul.numbers import Number, Sum
from clcore.schedule.kernels.matmul.operands import Operands, operand_arguments
from clcore.schedule.kernels.matmul.problem import MAX_EXTENT, Problem
from clcore.schedule.math import elements
from clcore.schedule.math.elements import Element
from clcore.schedule.plans import Argument, KernelSpec, Memory, Plan, View
from clcore.schedule.sizes import ceil_div, gcd, minimum, round_up

_WIDEST_SUM = 16  # In bytes.
_MANY_SPLITS = 24  # From here on, one work-item would take too long over an element's partial results.


class Output(NamedTuple):
    """An expression over the batch, m and n axes that is given a sum, and ends in a store."""

    expression: Expression
    dtype: str  # The dtype in which the expression takes the sum.
    ranks: tuple[int, ...]
    lanes: int  # The longest run along n that it takes at once.
    aligned: bool  # Whether n is a multiple of that, and such runs are aligned.


class Store:
    """Declares an output's parameters, and stores through it."""

    def __init__(self, build: ir.Builder, output: Output) -> None:
        self.build, self.output, self.lanes = build, output, output.lanes
        self._sizes = [declare_counts(build, ["out_size"] * (rank - 1), MAX_EXTENT) for rank in output.ranks]
        self._emitter = ExpressionEmitter(build, output.expression)

    def _point(self, indices: Sequence[ir.Value], lanes: int, where: ir.Value | None = None) -> Point:
        pairs = zip(indices, self._sizes, strict=True)
        coordinates = [each for index, sizes in pairs for each in unravel(index, sizes, 2 * MAX_EXTENT)]
        return Point(coordinates, lanes, aligned=self.output.aligned, where=where)

    def _given(self, number: Number) -> dict[int, Element]:
        given = elements.cast(elements.join(number), self.output.dtype)
        return {at: given for at, term in enumerate(self._emitter.terms) if term.op == "given"}

    def store(self, batch: ir.Value, row: ir.Value, column: ir.Value, number: Number) -> None:
        point = self._point((batch, row, column), number[0].lanes)
        self._emitter.emit(self.output.expression.results, point, self._given(number))


class Writer(Store):
    """For a matrix kernel, whose launch has one work-group on axis 1 for each split of k."""

    def __init__(self, build: ir.Builder, operands: Operands, output: Output) -> None:
        self._operands, split = operands, ir.assume(build.group_id(1), 0, MAX_EXTENT)
        depth = build.scalar("split_depth", "int64", bounds=(1, MAX_EXTENT))
        super().__init__(build, output)
        first = ir.assume(split * depth, 0, MAX_EXTENT - 1)
        self.k_range = first, ir.minimum(first + depth, operands.k.size)
        self._first_batch = split * operands.batch.size

    def store(self, batch: ir.Value, row: ir.Value, column: ir.Value, number: Number) -> None:
        super().store(self._first_batch + batch, row, column, number)

    def store_inside(self, batch: ir.Value, row: ir.Value, column: ir.Value, number: Number) -> None:
        """Store those lanes that lie inside the result. `column` is a multiple of their number."""
        build, lanes, n = self.build, number[0].lanes, self._operands.n.size
        with build.when((row < self._operands.m.size) & (column < n)):
            if lanes == 1 or (self.output.aligned and lanes <= self.lanes):
                self.store(batch, row, column, number)
                return
            # A loop, so that the kernel does not hold a copy of the epilogue for every lane.
            with build.loop(ir.minimum(n - column, lanes), unroll=False) as lane:
                self.store(batch, row, column + lane, tuple(_pick(part, lane) for part in number))

    def store_together(self, batch: ir.Value, sums: Sequence[tuple[ir.Value, ir.Value, Number]]) -> None:
        """`store_inside` for each (row, column, number), in an aligned output. All the loads of the epilogue
        come before its stores, so that their latencies overlap."""
        m, n, emitter = self._operands.m.size, self._operands.n.size, self._emitter
        loads, pending = [at for at, term in enumerate(emitter.terms) if term.op == "load"], []
        for row, column, number in sums:
            lanes = min(self.lanes, number[0].lanes)
            for lane in range(0, number[0].lanes, lanes):
                inside = (row < m) & (column + lane < n)
                point = self._point((self._first_batch + batch, row, column + lane), lanes, inside)
                known = self._given([part[lane : lane + lanes] for part in number])
                emitter.emit(loads, point, known)
                pending.append((point, known))
        for point, known in pending:
            emitter.emit(self.output.expression.results, point, known)


def _pick(vector: ir.Value, lane: ir.Value) -> ir.Value:
    found = vector[0]
    for other in range(1, vector.lanes):
        found = ir.select(lane == other, vector[other], found)
    return found


@dataclass(frozen=True)
class SumSplits:
    dtype: str  # The dtype of the partial results.
    output: Output
    group: int
    width: int  # The work-items that share the splits of one element.

    def __str__(self) -> str:
        return f"matmul, {self.dtype}: sum of the splits of k"

    def build(self) -> ir.Kernel:
        build = ir.Builder("matmul_sum", local_size=self.group)
        partials = build.buffer("partials", part_dtype(self.dtype), readonly=True, restrict=True)
        splits, size, m, n = declare_counts(build, ["splits", "size", "m", "n"], MAX_EXTENT)
        store = Store(build, self.output)
        item, across = build.local_id(0), self.group // self.width
        with build.loop(build.group_id(0) * across, size, build.group_count(0) * across) as first:
            at, total = ir.minimum(first + item % across, size - 1), Sum(build, self.dtype)
            with build.loop(item // across, splits, self.width) as split:
                total.add(numbers.load(partials, self.dtype, split * size + at))
            if self.width > 1:
                shared = PartArrays(build.local, "sums", [part.dtype for part in total.value], self.group)
                shared.store(item, total.value)
                build.barrier("local")
                with build.when(item < across), build.loop(across, self.group, across, unroll=True) as other:
                    total.add(shared.load(item + other))
                build.barrier("local")
            with build.when((item < across) & (first + item < size)):
                store.store(at // n // m, at // n % m, at % n, total.value)
        return build.finish()


class Split(NamedTuple):
    ways: int
    depth: int  # The steps of k in each.
    output: Output
    arguments: list[Argument]  # For the parameters that a `Writer` declares.
    partials: View | None


class Destination:
    """The planning side. A schedule calls `split`, and then `launch` with a kernel for the split's output."""

    def __init__(self, plan: Plan, problem: Problem, target: View, epilogue: FusedLoop) -> None:
        self._plan, self._problem, self._result = plan, problem, epilogue.stored_to(target)

    def split(self, count: int, unit: int, lanes: int, *, aligned: bool) -> Split:
        """About `count` splits of k, each a multiple of `unit` deep, for a kernel that has `lanes` sums at a
        time. With `aligned`, it takes them at once only if that can be done everywhere."""
        batch, m, n, k = self._problem.sizes
        depth = minimum(round_up(ceil_div(k, count), unit), k)
        count, dtype = ceil_div(k, depth), self._problem.dtype
        fused, groups, partials = self._result, self._problem.kept, None
        if count > 1:
            dtype = dtype if part_count(dtype) == 2 else numbers.sum_dtype(dtype)
            shape = count * batch, m, n
            partials = self._plan.scratch_view(dtype, shape)
            fused, groups = unchanged(shape, dtype).stored_to(partials), ((0,), (1,), (2,))
        output, arguments = self._describe(fused, groups, dtype, lanes, aligned)
        return Split(count, depth, output, [depth, *arguments], partials)

    def launch(
        self, spec: KernelSpec, problem: Problem, split: Split, groups: int, items: int, *own: Argument
    ) -> None:
        """Launch `groups` work-groups of `items` for each split, and then sum any partial results."""
        arguments = [*operand_arguments(problem), *own, *split.arguments]
        self._plan.launch(spec, (groups * items, split.ways), (items, 1), arguments)
        if split.partials is None:
            return
        batch, m, n, _ = self._problem.sizes
        output, arguments = self._describe(self._result, self._problem.kept, self._problem.dtype, 1, False)
        group = group_size(self._plan.machine, _WIDEST_SUM) if self._plan.machine.is_gpu else 1
        width = max(group // 16, 1) if split.ways >= _MANY_SPLITS else 1
        self._plan.launch(
            SumSplits(split.partials.dtype, output, group, width),
            [round_up(batch * m * n * width, group) if group > 1 else 1],
            [group],
            [Memory(split.partials.slot), split.ways, batch * m * n, m, n, *arguments],
        )

    def _describe(
        self, fused: FusedLoop, groups: tuple[tuple[int, ...], ...], dtype: str, lanes: int, aligned: bool
    ) -> tuple[Output, list[Argument]]:
        parts = [fused.with_axes(axes).collapsed() for axes in groups]
        strides = [
            tuple(step * (part.size > 1) for part in parts for step in part.views[place].strides)
            for place in range(len(fused.views))
        ]
        fused = fused._replace(
            shape=tuple(size for part in parts for size in part.shape),
            views=tuple(view._replace(strides=own) for view, own in zip(fused.views, strides, strict=True)),
        )
        if fused.is_complex:
            lanes = min(lanes, 8)
        if aligned:
            while fused.shape[-1] % lanes or not fused.is_aligned(lanes):
                lanes //= 2
        elif len(parts[-1].shape) > 1:  # A run must not cross from one line of n to the next.
            lanes = gcd(lanes, fused.shape[-1])
        expression, arguments = fused.describe(self._plan)
        output = Output(expression, dtype, tuple(len(part.shape) for part in parts), lanes, aligned)
        return output, [*(size for part in parts for size in part.shape[1:]), *arguments]


def unchanged(shape: tuple[int, ...], dtype: str) -> FusedLoop:
    """The epilogue that does nothing."""
    return FusedLoop(shape, (Term("given", dtype),), (0,), (), ())
