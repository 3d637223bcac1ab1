"""Reductions of segments of an axis, which combine their elements in order and need no identity.

For an associative op, the totals of aligned blocks come first, then the totals of blocks of those, and so on.
A work-item then walks one segment, and at each step takes the largest block that starts there and fits. So
it takes few steps however long its segment is. For any other op, it takes every element.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from clcore import ir
from clcore.schedule.emit.expressions import ExpressionEmitter, Point
from clcore.schedule.emit.loops import Divisors, Sweep, declare_counts
from clcore.schedule.emit.monoids import Accumulator, Custom, Monoid, PartArrays, Running, State
from clcore.schedule.expression import Expression, FusedLoop, Terms
from clcore.schedule.graph import Node
from clcore.schedule.kernels.heuristics import cpu_lanes, gpu_lanes, group_size
from clcore.schedule.math import elements
from clcore.schedule.plans import Argument, Memory, Plan
from clcore.schedule.sizes import dense_strides, maximum, minimum, round_up

_BITS = 5
_BLOCK = 1 << _BITS
_STEP_COST = 128  # One step of a walk, which is scalar and has branches, in the additions of vector code.

Coordinates = list[ir.Value]


class Segmented(NamedTuple):
    """The attribute of the "segments" op."""

    op: str | Custom
    axis: int  # The axis of the result that numbers the segments.
    is_associative: bool = True


class Layout(NamedTuple):
    """What the kernels of one reduction share. A line is the elements along the axis that is reduced."""

    monoid: Monoid
    rank: int
    axis: int  # -1, or else -2 so that neighbouring lanes or work-items take neighbouring lines.
    group: int


class _Frame:
    """The parameters that both kernels take. The totals have the axes of the loop, and each line of them
    holds all its levels, one after another."""

    def __init__(self, name: str, layout: Layout, expression: Expression | None, has_totals: bool) -> None:
        self.build = build = ir.Builder(name, local_size=layout.group)
        self.layout, self.monoid = layout, layout.monoid
        if expression:
            self.emitter = ExpressionEmitter(build, expression)
        self._totals = [build.buffer("totals", dtype) for dtype in self.monoid.dtypes if has_totals]
        self._strides = [build.scalar("stride", "int64") for _ in range(layout.rank - 1) if has_totals]

    def run(self, lanes: int, body: Callable[[Coordinates, int], object]) -> None:
        """Declare the last parameters, and call `body(coordinates, lanes)` all over the grid."""
        build, rank = self.build, self.layout.rank
        if not self.monoid.is_gpu:
            Sweep(build, rank).run(lanes, body)
            return
        (size,), divisors = declare_counts(build, ["size"]), Divisors(build, rank)
        with build.when(build.global_id() < size):
            body(divisors.unravel(build.global_id()), 1)

    def moved(self, coordinates: Coordinates, position: ir.Value) -> Coordinates:
        """The coordinates of a position in the same line."""
        found = list(coordinates)
        found[self.layout.axis] = position
        return found

    def element(self, term: int, point: Point) -> State:
        (found,) = self.emitter.emit([term], point, {})
        return self.monoid.lift(elements.broadcast(found, point.lanes))

    def _address(self, coordinates: Coordinates) -> ir.Value:
        return sum([at * step for at, step in zip(coordinates, self._strides, strict=False)], coordinates[-1])

    def total(self, coordinates: Coordinates, lanes: int) -> State:
        return [array.load(self._address(coordinates), lanes) for array in self._totals]

    def leave_total(self, coordinates: Coordinates, state: State) -> None:
        for array, part in zip(self._totals, state, strict=True):
            array.store(self._address(coordinates), part)


@dataclass(frozen=True)
class Blocks:
    """One level of totals, from an expression or else from the level below."""

    layout: Layout
    expression: Expression | None
    lanes: int

    def __str__(self) -> str:
        source = self.expression or "totals"
        return f"totals of blocks by {self.layout.monoid}, {self.lanes} lanes: {source}"

    def build(self) -> ir.Kernel:
        frame = _Frame("block_totals", self.layout, self.expression, True)
        build, is_gpu = frame.build, frame.monoid.is_gpu
        source, target = build.scalar("source", "int64"), build.scalar("target", "int64")

        def block(coordinates: Coordinates, lanes: int) -> None:
            number = coordinates[self.layout.axis]

            def read(offset: ir.Operand, count: int) -> State:
                position = number * _BLOCK + offset
                if not self.expression:
                    return frame.total(frame.moved(coordinates, source + position), count)
                point = Point(frame.moved(coordinates, position), count, aligned=is_gpu)
                return frame.element(self.expression.results[0], point)

            total = self._in_turn(build, read) if is_gpu else self._in_pairs(build, read, lanes)
            frame.leave_total(frame.moved(coordinates, target + number), total)

        frame.run(self.lanes, block)
        return build.finish()

    def _in_turn(self, build: ir.Builder, read: Callable[[ir.Operand, int], State]) -> State:
        """For a GPU: one block, which is read a vector at a time."""
        combine = self.layout.monoid.combine
        piece = 8 if self.layout.monoid.op == "add" else self.lanes  # Fewer steps in turn round less.

        def folded(offset: ir.Value) -> State:
            vectors = [read(offset + at, self.lanes) for at in range(0, piece, self.lanes)]
            states = [list(lane) for vector in vectors for lane in zip(*vector, strict=True)]
            while len(states) > 1:
                states = list(map(combine, states[::2], states[1::2]))
            return states[0]

        running = Running(build, folded(build.const(0)))
        with build.loop(piece, _BLOCK, piece) as offset:
            running.value = combine(running.value, folded(offset))
        return running.value

    def _in_pairs(self, build: ir.Builder, read: Callable[[ir.Operand, int], State], lanes: int) -> State:
        """For a CPU: a block for each lane, by a tree whose vectors queue up in one array."""
        monoid, is_along = self.layout.monoid, self.layout.axis == -1
        tree = PartArrays(build.register, "tree", monoid.dtypes, 2 * _BLOCK * lanes)
        with build.loop(_BLOCK, unroll=False) as at:
            tree.store(at * lanes, read(at * lanes if is_along else at, lanes), aligned=True)
        with build.loop(_BLOCK - 1, unroll=False) as at:
            a, b = (tree.load((2 * at + side) * lanes, lanes, aligned=True) for side in range(2))
            if is_along and lanes > 1:  # Neighbours in the line are then neighbouring lanes.
                pairs = list(zip(a, b, strict=True))
                a, b = ([ir.vectorize(x[side::2], y[side::2]) for x, y in pairs] for side in range(2))
            tree.store((_BLOCK + at) * lanes, monoid.combine(a, b), aligned=True)
        return tree.load(build.const((2 * _BLOCK - 2) * lanes), lanes, aligned=True)


@dataclass(frozen=True)
class Walk:
    layout: Layout
    expression: Expression  # Its results are an element and a segment's start, and its last term stores.
    lanes: int
    has_totals: bool

    def __str__(self) -> str:
        return f"segments in order by {self.layout.monoid}, {self.lanes} lanes: {self.expression}"

    def build(self) -> ir.Kernel:
        frame = _Frame("segments", self.layout, self.expression, self.has_totals)
        build, monoid, (term, index) = frame.build, frame.monoid, self.expression.results
        length, count = declare_counts(build, ["length", "count"])
        levels, room = declare_counts(build, ["levels", "room"]) if self.has_totals else (length, length)

        def segment(coordinates: Coordinates, lanes: int) -> None:
            def start_of(number: ir.Value) -> ir.Value:
                point = Point(frame.moved(coordinates, number))
                return elements.real(frame.emitter.emit([index], point, {})[0])

            def take(before_block: Callable[[], object] = lambda: None) -> State:
                """The next element, or the total of the next block."""
                at = position.value
                point = Point(frame.moved(coordinates, at), lanes)
                if not self.has_totals:
                    position.value = at + 1
                    return frame.element(term, point)
                found = Running(build, [build.const(0, dtype, lanes) for dtype in monoid.dtypes], "next")
                with build.when((at & (_BLOCK - 1) == 0) & (stop - at >= _BLOCK)):
                    before_block()
                    fitting = at | 1 << 63 - ir.clz(stop - at)
                    level = ir.minimum((63 - ir.clz(fitting & -fitting)) // _BITS, levels)
                    place = _start_of_level(room, level) + (at >> level * _BITS)
                    found.value = frame.total(frame.moved(coordinates, place), lanes)
                    position.value = at + (1 << level * _BITS)
                with build.otherwise():
                    found.value, position.value = frame.element(term, point), at + 1
                return found.value

            number = coordinates[self.layout.axis]
            position = build.variable(start_of(number), name="position")
            stop = ir.select(number + 1 < count, start_of(ir.minimum(number + 1, count - 1)), length)
            if monoid.op == "add":
                summed = Accumulator(build, monoid, lanes, is_short=not self.has_totals)
                with build.forever():
                    summed.add([elements.join(take(summed.flush))])
                    build.break_if(position.value >= stop)
                total = summed.state()
            else:
                running = Running(build, take())
                with build.forever():
                    build.break_if(position.value >= stop)
                    running.value = monoid.combine(running.value, take())
                total = running.value
            frame.emitter.store(self.expression.terms[-1], Point(coordinates, lanes), monoid.lower(total))

        frame.run(self.lanes, segment)
        return build.finish()


def _start_of_level(room: Any, level: Any) -> Any:
    """Where a level starts in a line of totals, which has room for the first level twice."""
    return room - (room >> (level - 1) * _BITS)


def schedule_segments(plan: Plan, number: int, x: FusedLoop, starts: FusedLoop) -> None:
    node, machine = plan.graph.nodes[number], plan.machine
    assert isinstance(node.attribute, Segmented)
    op, axis, is_associative = node.attribute
    (length,), count = node.reduced, node.shape[axis]
    fused = _over_lines(plan, number, axis, x, starts)
    source = fused._replace(results=fused.results[:1]).pruned()
    is_interleaved = any(abs(view.strides[-2]) == 1 < abs(view.strides[-1]) for view in source.memory_views())
    is_across = fused.shape[-2] >= 4 and (is_interleaved or length < 4 * _BLOCK)
    if is_across:
        *outer, across, along = range(len(fused.shape))
        fused, source = (each.with_axes([*outer, along, across]) for each in (fused, source))
    monoid = Monoid(op, node.dtype, is_gpu=machine.is_gpu)
    monoid = replace(monoid, scaled=monoid.can_overflow)
    group = group_size(machine, most=128) if machine.is_gpu else 1
    layout = Layout(monoid, len(fused.shape), -2 if is_across else -1, group)

    def shaped(extent: int) -> tuple[int, ...]:
        return (*fused.shape[:-2], extent, fused.shape[-1]) if is_across else (*fused.shape[:-1], extent)

    levels, room = 0, 2 * (length >> _BITS)
    totals: list[Argument] = []
    while is_associative and length >> levels * _BITS > 2 * _BLOCK:
        if not levels:
            totals += [Memory(plan.scratch(dtype, math.prod(shaped(room)))) for dtype in monoid.dtypes]
            totals += dense_strides(shaped(room))[:-1]
        shape = shaped(length >> (levels + 1) * _BITS)
        if not machine.is_gpu:
            lanes = cpu_lanes(source, machine, shape[-1])
        else:
            lanes = 1 if levels or is_across else gpu_lanes(source, -1, 4)
        expression, arguments = (None, []) if levels else source.describe(plan)
        places = [_start_of_level(room, level) if level else 0 for level in (levels, levels + 1)]
        cost = _BLOCK * (source.cost + 4 * monoid.cost)
        _launch(plan, Blocks(layout, expression, lanes), shape, cost, [*arguments, *totals, *places])
        levels += 1
    lanes = cpu_lanes(source, machine, fused.shape[-1]) if is_across and not machine.is_gpu else 1
    expression, arguments = fused.describe(plan)
    arguments += [*totals, length, count, *([levels, room] if levels else [])]
    steps = minimum(length // count + 1, 2 * _BLOCK * levels or length)
    cost = steps * (_STEP_COST // lanes + source.cost + monoid.cost)
    _launch(plan, Walk(layout, expression, lanes, levels > 0), shaped(count), cost, arguments)


def _over_lines(plan: Plan, number: int, axis: int, x: FusedLoop, starts: FusedLoop) -> FusedLoop:
    """One loop for both operands and the result. Its last axis counts elements for x, and else segments."""
    node = plan.graph.nodes[number]
    others = [other for other in range(len(node.shape)) if other != axis]
    terms = Terms((*[node.shape[other] for other in others], maximum(*node.reduced, node.shape[axis], 2)), 1)
    element = terms.include(x.with_axes([*others, len(node.shape)]))
    start = terms.include(starts.with_axes([*others, axis]))
    target = plan.result_view(number)
    target = target._replace(strides=tuple([target.strides[each] for each in (*others, axis)]))
    return terms.stored(terms.apply("given", dtype=node.dtype), target)._replace(results=(element, start))


def _launch(
    plan: Plan, spec: Blocks | Walk, shape: Sequence[int], cost: int, arguments: list[Argument]
) -> None:
    size, group = math.prod(shape), spec.layout.group
    if plan.machine.is_gpu:
        plan.launch(spec, [round_up(size, group)], [group], [*arguments, size, *Divisors.arguments(shape)])
    else:
        items = Sweep.items(shape, size * cost, spec.lanes, plan.machine)
        plan.launch(spec, items, (1, 1), [*arguments, *Sweep.arguments(shape)])


def operands_of(axis: int, x: Any, starts: Any) -> tuple[Any, Any]:
    """The array and the vector that `reduceat` takes, from NumPy arrays that are broadcast to the domain."""
    first = (0,) * (starts.ndim - 1)
    return np.moveaxis(np.moveaxis(x, axis, 0)[0], -1, axis), np.moveaxis(starts, axis, -1)[first]


def reference(node: Node, x: Any, starts: Any) -> Any:
    assert isinstance(node.attribute, Segmented)
    op, axis, _ = node.attribute
    return getattr(np, str(op)).reduceat(*operands_of(axis, x, starts), axis, x.dtype)
