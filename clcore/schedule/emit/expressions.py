"""Emits an `Expression` into a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from clcore import ir
from clcore.ir.dtypes import part_count, part_dtype
from clcore.schedule.emit.monoids import fold
from clcore.schedule.expression import Expression, Term, needed_terms
from clcore.schedule.math import elements
from clcore.schedule.math.calls import call
from clcore.schedule.math.elements import Complex, Element
from clcore.schedule.math.functions import Function

_FAR = 1 << 60  # Past any real offset, yet a sum of a few cannot wrap.


class Point(NamedTuple):
    """Where to evaluate: `lanes` consecutive positions along `axis`, from the coordinates on."""

    coordinates: Sequence[ir.Value | int]
    lanes: int = 1
    axis: int = -1
    aligned: bool = False  # See FusedLoop.is_aligned.
    where: ir.Value | None = None  # A scalar. Where it is false, memory is left alone.


class ExpressionEmitter:
    """Declares an expression's parameters, as the kernel's next, in the order of `FusedLoop.describe`."""

    def __init__(self, build: ir.Builder, expression: Expression) -> None:
        self.build, self.expression, self.terms = build, expression, expression.terms
        self._index = "int32" if expression.narrow else "int64"
        written = {expression.accesses[term.entry].pointer for term in self.terms if term.op == "store"}
        self._pointers = [
            build.buffer(
                "out" if at in written else "x", part_dtype(dtype), readonly=at not in written, restrict=True
            )
            for at, dtype in enumerate(expression.pointers)
        ]
        self._offsets: list[ir.Value | int] = [
            build.scalar("offset", "int64", bounds=None if access.pointer is None else (-_FAR, _FAR))
            if access.has_offset
            else 0
            for access in expression.accesses
        ]
        self._layouts: list[list[ir.Value | int]] = [
            [build.scalar("stride", self._index) if stride is None else stride for stride in layout]
            for layout in expression.layouts
        ]
        self._scalars = [
            elements.join([build.scalar("s", part_dtype(dtype)) for _ in range(part_count(dtype))])
            for dtype in expression.scalars
        ]

    def results(self, point: Point, given: Sequence[Element] = ()) -> list[Element]:
        """The expression's results, each with the point's lanes. A complex one has at most 8."""
        known = {number: given[term.entry] for number, term in enumerate(self.terms) if term.op == "given"}
        found = self.emit(self.expression.results, point, known)
        return [elements.broadcast(element, point.lanes) for element in found]

    def emit(self, wanted: Sequence[int], point: Point, known: dict[int, Element]) -> list[Element]:
        """Some terms, adding them and all they need to `known`. One that all lanes share has one lane."""
        for number in needed_terms(self.terms, wanted, known):
            term = self.terms[number]
            known[number] = self._emit(term, [known[source] for source in term.inputs], point)
        return [known[number] for number in wanted]

    def _emit(self, term: Term, inputs: list[Element], point: Point) -> Element:
        match term.op:
            case "load":
                return self.load(term, point)
            case "store":
                self.store(term, point, inputs[0])
                return inputs[0]
            case "scalar":
                return self._scalars[term.entry]
            case "index":
                return self._spread(*self._position(term, point), point.lanes)
            case "gather":
                return self._gather(term, elements.real(inputs[0]).astype("int64"), point)
            case "search":
                return self._search(term, inputs[0], elements.real(inputs[1]).astype("int64"), point.where)
            case "fold":
                return fold(self.build, term, self.terms[term.inputs[0]].dtype, inputs)
            case "cast":
                return elements.cast(inputs[0], term.dtype)
            case "call":
                assert isinstance(term.attribute, Function)
                is_gpu = self.expression.is_gpu
                return call(self.build, term.attribute, inputs, is_gpu=is_gpu, where=point.where)
        return elements.apply(term.op, inputs, is_gpu=self.expression.is_gpu)

    def _position(self, term: Term, point: Point) -> tuple[ir.Value, ir.Value | int]:
        """The element number at the point's first lane, and the step to the next."""
        strides = self._layouts[self.expression.accesses[term.entry].layout]
        scaled, position = self.build.const(0, self._index), self.build.const(0) + self._offsets[term.entry]
        units = []
        for stride, coordinate in zip(strides, point.coordinates, strict=True):
            value = self.build.const(coordinate) if isinstance(coordinate, int) else coordinate
            if not isinstance(stride, int):
                scaled += value.astype(self._index) * stride
            elif stride:
                units.append(value.astype("int64") * stride)
        # Unit strides come last and in 64 bits, so that a constant in a coordinate can join the address.
        return sum(units, position + scaled), strides[point.axis] if point.lanes > 1 else 0

    def _spread(self, position: ir.Value, step: ir.Value | int, lanes: int) -> ir.Value:
        if isinstance(step, int) and step == 0:
            return position
        return position + self.build.const(list(range(lanes)), "int64") * step

    def _array(self, term: Term) -> tuple[ir.Array, int]:
        """The term's memory, and how many of its numbers make an element."""
        pointer = self.expression.accesses[term.entry].pointer
        assert pointer is not None
        return self._pointers[pointer], part_count(self.expression.pointers[pointer])

    def load(self, term: Term, point: Point) -> Element:
        """What the view of a load or store holds."""
        (array, parts), (position, step) = self._array(term), self._position(term, point)
        if not isinstance(step, int):
            step = step.astype("int64")
            starts = [(position + step * lane) * parts for lane in range(point.lanes)]
            pieces = [array.load(start, parts, aligned=True, where=point.where) for start in starts]
            return elements.join([ir.vectorize(*[piece[part] for piece in pieces]) for part in range(parts)])
        lanes = point.lanes if step else 1
        start = position - (lanes - 1) if step < 0 else position
        aligned = lanes == 1 or (point.aligned and step > 0)
        vector = array.load(start * parts, lanes * parts, aligned=aligned, where=point.where)
        found = [vector] if parts == 1 else [vector[::2], vector[1::2]]
        return elements.join([part[::-1] for part in found] if step < 0 else found)

    def store(self, term: Term, point: Point, element: Element) -> None:
        (array, parts), (position, step) = self._array(term), self._position(term, point)
        values = elements.parts(elements.broadcast(element, point.lanes))
        if not isinstance(step, int):
            step = step.astype("int64")
            for lane in range(point.lanes):
                piece = ir.vectorize(*[value[lane] for value in values])
                array.store((position + step * lane) * parts, piece, aligned=True, where=point.where)
            return
        lanes = point.lanes if step else 1
        order = range(lanes)[:: step or 1]
        whole = parts == 1 and step > 0
        vector = values[0] if whole else ir.vectorize(*[value[lane] for lane in order for value in values])
        start = position - (lanes - 1) if step < 0 else position
        aligned = lanes == 1 or (point.aligned and step > 0)
        array.store(start * parts, vector, aligned=aligned, where=point.where)

    def _counts_up(self, number: int, axis: int) -> bool:
        """Whether a term is sure to grow by one with each step along an axis."""
        term = self.terms[number]
        if term.op == "add":
            varying = self.expression.varying([axis % self.expression.rank])
            moving = [source for source in term.inputs if varying[source]]
            return len(moving) == 1 and self._counts_up(moving[0], axis)
        return term.op == "index" and self.expression.strides(term)[axis] == 1

    def _gather(self, term: Term, places: ir.Value, point: Point) -> Element:
        (array, parts), build, lanes, where = self._array(term), self.build, places.lanes, point.where
        if self.expression.is_gpu or lanes == 1 or parts > 1:
            return self._read(term, places, where)
        if self._counts_up(term.inputs[0], point.axis):
            return array.load(places[0] + self._offsets[term.entry], lanes, where=where)
        # Rolls, pads and picked rows nearly always read neighbours, and one load then serves every lane.
        found = build.variable(0, array.dtype, lanes, name="gathered")
        with build.when(ir.reduce_lanes("bitwise_or", places ^ self._spread(places[0], 1, lanes)) == 0):
            found.value = array.load(places[0] + self._offsets[term.entry], lanes, where=where)
        with build.otherwise():
            found.value = elements.real(self._read(term, places, where))
        return found.value

    def _read(self, term: Term, places: ir.Value, where: ir.Value | None) -> Element:
        array, parts = self._array(term)
        starts = (places + self._offsets[term.entry]) * parts
        return elements.join([array.load(starts + part, where=where) for part in range(parts)])

    def _search(self, term: Term, value: Element, count: ir.Value, where: ir.Value | None) -> ir.Value:
        build, lanes = self.build, max(elements.parts(value)[0].lanes, count.lanes)
        low = build.variable(0, "int64", lanes, name="low")
        high = build.variable(
            count if where is None else ir.select(where, count, 0), "int64", lanes, name="high"
        )
        with build.forever():
            is_open = low.value < high.value
            build.break_if(~ir.reduce_lanes("bitwise_or", is_open))
            middle = (low.value + high.value) >> 1
            found = self._read(term, middle, is_open)
            after = _sorts_before(found, value) if term.attribute == "left" else ~_sorts_before(value, found)
            low.value = ir.select(is_open & after, middle + 1, low.value)
            high.value = ir.select(is_open & ~after, middle, high.value)
        return low.value


def _sorts_before(a: Element, b: Element) -> ir.Value:
    """NumPy's order for sorting, in which NaN is last."""
    if isinstance(a, Complex) and isinstance(b, Complex):
        # R + Rj, then R + nanj, then nan + Rj, then nan + nanj; within each, by the parts that are numbers.
        a_rank, b_rank = ((z.re != z.re).astype("int32") * 2 + (z.im != z.im).astype("int32") for z in (a, b))
        return (a_rank < b_rank) | ((a_rank == b_rank) & ((a.re < b.re) | (~(a.re > b.re) & (a.im < b.im))))
    a, b = elements.real(a), elements.real(b)
    return (a < b) | ((b != b) & (a == a)) if a.dtype.kind == "f" else a < b
