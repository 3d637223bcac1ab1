"""Where a pass reads and writes: fused expressions, so that elementwise work needs no kernel of its own.

The axes before the transformed one number the *lines*. Within a line, a *position* counts complex elements in
C order over the other axes. A real signal's samples are taken in pairs, each of which is one such element.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from clcore import ir
from clcore.ir.dtypes import PARTS
from clcore.schedule.emit.expressions import ExpressionEmitter, Point
from clcore.schedule.emit.loops import Divisors, bounded
from clcore.schedule.expression import NARROW_LIMIT, Expression, FusedLoop
from clcore.schedule.math import elements
from clcore.schedule.math.complexes import Complex
from clcore.schedule.plans import Argument, Offset, Plan

MAX_COUNT = 1 << 40
_LIGHT = 64  # An expression that costs no more than this may be repeated in unrolled code.


def declare_count(build: ir.Builder, name: str, narrow: bool, least: int = 1) -> ir.Value:
    return build.scalar(name, "int64", bounds=(least, NARROW_LIMIT if narrow else MAX_COUNT))


class Side(NamedTuple):
    """What a kernel's source shows of its operand or its result. A result is given, and ends in a store."""

    expression: Expression
    outer_rank: int
    form: Literal["complex", "pairs", "neighbours"]  # Neighbours are pairs on the last axis.
    is_aligned: bool  # Whether a GPU may move two neighbours at once.
    is_cut: bool  # Whether a single element is checked against the end of its line.
    is_narrow: bool  # Whether 32 bits hold every line and position.

    @property
    def is_plain(self) -> bool:
        return all(term.op in ("load", "given", "store") for term in self.expression.terms)

    @property
    def is_light(self) -> bool:
        return sum([term.cost for term in self.expression.terms]) <= _LIGHT


def describe(
    plan: Plan, loop: FusedLoop, axis: int, expected: int, is_narrow: bool
) -> tuple[Side, list[Argument]]:
    """The side for a loop that is transformed along an axis, and the arguments that a Port declares.

    A GPU's kernel need not check for the end of a line that has the `expected` number of complex elements.
    """
    length, inner, is_gpu = loop.shape[axis], math.prod(loop.shape[axis + 1 :]), plan.machine.is_gpu
    moved = next((term for term in loop.terms if term.op == "given"), loop.terms[loop.results[0]])
    is_real = moved.dtype not in PARTS
    loop = loop._replace(row_rank=len(loop.shape) - axis).collapsed()
    outer_rank, shape = len(loop.shape) - loop.row_rank, loop.shape
    # A single line or element takes the strides of many, so that it needs no kernel of its own.
    usual = [2] * (len(shape) - 1) + [1]
    views = [
        view._replace(strides=tuple([view.strides[at] if n > 1 else usual[at] for at, n in enumerate(shape)]))
        for view in loop.views
    ]
    loop = loop._replace(views=tuple(views), row_rank=0)
    expression, arguments = loop.describe(plan)
    if len(views) == 1 and not expression.accesses[0].has_offset:  # Scratch shares a kernel with buffers.
        expression = expression._replace(accesses=(expression.accesses[0]._replace(has_offset=True),))
        arguments.insert(len(expression.pointers), Offset(views[0].slot))
    is_adjacent = inner == 1 and not (is_gpu and length % 2)
    side = Side(
        expression,
        outer_rank,
        "complex" if not is_real else "neighbours" if is_adjacent else "pairs",
        is_gpu and is_real and loop.is_aligned(2),
        length != expected * (1 + is_real) if is_gpu else is_real,
        is_narrow,
    )
    for extents in (shape[:outer_rank], shape[outer_rank:]):
        arguments += Divisors.arguments(extents, is_narrow)
    arguments.append(length * inner)
    if side.form == "pairs":
        arguments += [inner, *Divisors.arguments((1, inner), is_narrow)]
    if not is_gpu:
        run = shape[-1] if len(shape) > outer_rank + 1 else inner if side.form == "pairs" else 0
        arguments += [length // (1 + is_real) * inner, run]
    return side, arguments


class Port:
    """Declares a side's parameters, and moves its elements. Several lanes take consecutive positions."""

    def __init__(self, build: ir.Builder, side: Side) -> None:
        self.side, narrow, expression = side, side.is_narrow, side.expression
        self._emitter = ExpressionEmitter(build, expression)
        self._outer = Divisors(build, side.outer_rank, narrow)
        self._within = Divisors(build, expression.rank - side.outer_rank, narrow)
        self._limit = declare_count(build, "limit", narrow)
        if side.form == "pairs":
            self._inner, self._samples = declare_count(build, "inner", narrow), Divisors(build, 2, narrow)
        if not expression.is_gpu:
            self.whole = declare_count(build, "whole", narrow, 0)  # The positions that need no padding.
            self.run = declare_count(
                build, "run", narrow, 0
            )  # No vector may cross a multiple of it, unless 0.
        self._most_lanes = 8 if any(term.dtype in PARTS for term in expression.terms) else 16

    def _starts(self, position: ir.Value) -> list[ir.Value]:
        """Where a position's element lies in the expression's loop, or where each of its samples does."""
        if self.side.form == "complex":
            return [position]
        if self.side.form == "neighbours":
            return [position * 2, position * 2 + 1]
        first = position * 2 - self._samples.unravel(position)[1]
        return [first, first + self._inner]

    def is_past(self, position: ir.Value) -> ir.Value:
        return self._starts(position)[0] >= self._limit

    def _points(self, line: ir.Value, position: ir.Value, lanes: int) -> list[Point]:
        """The pieces in which some elements are moved."""
        side, outer, starts = self.side, self._outer.unravel(line), self._starts(position)
        is_checked = side.is_cut and lanes == 1
        if side.form == "neighbours" and (lanes > 1 or side.expression.is_gpu):
            starts, lanes = starts[:1], lanes * 2
        points, count = [], min(lanes, self._most_lanes)
        for start in starts:
            *others, last = self._within.unravel(start)
            where = start < self._limit if is_checked else None
            for at in range(0, lanes, count):
                points.append(Point([*outer, *others, last + at], count, -1, side.is_aligned, where))
        return points

    def read(self, line: ir.Value, position: ir.Value, lanes: int = 1) -> Complex:
        """Past the end of a line, an element is 0."""
        numbers: list[ir.Value] = []
        for point in self._points(line, bounded(position, self.side.is_narrow), lanes):
            parts = elements.parts(self._emitter.results(point)[0])
            if point.where is not None:
                parts = [ir.select(point.where, part, 0) for part in parts]
            numbers += [part[lane] for lane in range(point.lanes) for part in parts]
        if self.side.form == "pairs":
            return Complex(ir.vectorize(*numbers[:lanes]), ir.vectorize(*numbers[lanes:]))
        return deinterleaved(numbers)

    def write(self, line: ir.Value, position: ir.Value, value: Complex) -> None:
        numbers = [*value.re, *value.im] if self.side.form == "pairs" else interleaved(value)
        for point in self._points(line, bounded(position, self.side.is_narrow), value.re.lanes):
            count = point.lanes * (2 if self.side.form == "complex" else 1)
            own, numbers = numbers[:count], numbers[count:]
            self._emitter.results(point, [deinterleaved(own) if count > point.lanes else ir.vectorize(*own)])


def interleaved(value: Complex) -> list[ir.Value]:
    """The numbers of each lane in turn, as they lie in memory."""
    return [number for pair in zip(*value, strict=True) for number in pair]


def deinterleaved(numbers: Sequence[ir.Value]) -> Complex:
    return Complex(ir.vectorize(*numbers[::2]), ir.vectorize(*numbers[1::2]))
