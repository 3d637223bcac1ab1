"""Kernels in which a work-item has a matrix, or some right-hand sides, to itself. A CPU uses them for all but
the matrix products. They work in place, on a stack of matrices with `rows` rows of `pitch` elements.

Each matrix has a word of status, which the first panel sets and later ones add to.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from clcore import ir
from clcore.ir.dtypes import part_count, part_dtype
from clcore.schedule.emit.loops import declare_counts
from clcore.schedule.emit.monoids import Running
from clcore.schedule.math import elements
from clcore.schedule.math.elements import Element, join, parts

ODD_SWAPS, FAILED = 1, 2

_MAX_EXTENT, MAX_COUNT = 1 << 30, 1 << 40


def with_pivot(status: ir.Value, is_swapped: ir.Value, is_zero: ir.Value) -> ir.Value:
    """The status after one more column of LU."""
    return status ^ is_swapped.astype("int32") * ODD_SWAPS | is_zero.astype("int32") * FAILED


class Stack:
    """The first parameters of every kernel. A work-item takes `chunk` of the `count` tasks."""

    def __init__(self, build: ir.Builder, dtype: str, readonly: bool = False) -> None:
        self.build, self.dtype, self.parts = build, dtype, part_count(dtype)
        self.numbers = build.buffer("matrices", part_dtype(dtype), readonly=readonly, restrict=True)
        self.rows, self.pitch = self.extent("rows"), self.extent("pitch")
        self.count, self.chunk = declare_counts(build, ["count", "chunk"], MAX_COUNT)
        self.origin = build.const(0)

    def extent(self, name: str) -> ir.Value:
        return self.build.scalar(name, "int64", bounds=(0, _MAX_EXTENT))

    @contextmanager
    def tasks(self, worker: ir.Value) -> Iterator[ir.Value]:
        with self.build.loop(worker * self.chunk, ir.minimum((worker + 1) * self.chunk, self.count)) as task:
            yield ir.assume(task, 0, MAX_COUNT)

    def choose(self, matrix: ir.Value) -> None:
        self.origin = matrix * self.rows * self.pitch

    def _at(self, row: ir.Value, column: ir.Value) -> ir.Value:
        return (self.origin + row * self.pitch + column) * self.parts

    def load(self, row: ir.Value, column: ir.Value, lanes: int = 1) -> Element:
        vector = self.numbers.load(self._at(row, column), lanes * self.parts, aligned=lanes == 1)
        return vector if self.parts == 1 else join([vector[::2], vector[1::2]])

    def store(self, row: ir.Value, column: ir.Value, value: Element) -> None:
        numbers = [number for lane in zip(*parts(value), strict=True) for number in lane]
        vector = ir.vectorize(*numbers) if self.parts == 2 else elements.real(value)
        self.numbers.store(self._at(row, column), vector, aligned=len(numbers) == self.parts)

    def less_products(
        self,
        value: Element,
        start: ir.Value,
        stop: ir.Value,
        factors: Callable[[ir.Value], tuple[Element, Element]],
    ) -> Element:
        """`value` less the product of factors(t) for each t in the range."""
        total = [self.build.variable(part) for part in parts(value)]
        with self.build.loop(start, stop, unroll=4) as t:
            for variable, part in zip(total, parts(elements.apply("multiply", factors(t))), strict=True):
                variable.value -= part
        return join([variable.value for variable in total])


@dataclass(frozen=True)
class Panel:
    """Factors columns `start` to `stop`, from the diagonal down, once earlier panels have been applied.

    It goes by Crout's order, in which an element is written once, after a run of reads that do not wait on
    each other. LU swaps whole rows, of `width` elements, so that right-hand sides beside a matrix follow it.
    """

    dtype: str
    cholesky: bool
    group: int
    lanes: int

    def __str__(self) -> str:
        return f"{'Cholesky' if self.cholesky else 'LU'} panel, {self.dtype}, a work-item for each matrix"

    def build(self) -> ir.Kernel:
        build = ir.Builder("cholesky" if self.cholesky else "lu", local_size=self.group)
        stack = Stack(build, self.dtype)
        status = build.buffer("status", "int32", restrict=True)
        pivots = None if self.cholesky else build.buffer("pivots", "int64", restrict=True)
        start, stop, width = (stack.extent(name) for name in ("start", "stop", "width"))
        with stack.tasks(build.global_id(0)) as matrix:
            stack.choose(matrix)
            flags = build.variable(status.load(matrix, where=start > 0), name="flags")
            columns = _Columns(stack, self.lanes, start, stop, width, flags)
            with build.loop(start, stop) as j:
                if pivots is None:
                    columns.cholesky_column(j)
                else:
                    pivots[matrix * stack.rows + j] = columns.lu_column(j)
            status[matrix] = flags.value
        return build.finish()


@dataclass
class _Columns:
    """The steps of a panel, for the stack's chosen matrix."""

    stack: Stack
    lanes: int
    start: ir.Value
    stop: ir.Value
    width: ir.Value
    flags: ir.Variable

    def _swap(self, a: ir.Value, b: ir.Value) -> None:
        stack, whole = self.stack, self.width & -self.lanes

        def exchange(column: ir.Value, lanes: int) -> None:
            first, second = stack.load(a, column, lanes), stack.load(b, column, lanes)
            stack.store(a, column, second)
            stack.store(b, column, first)

        with stack.build.loop(0, whole, self.lanes) as column:
            exchange(column, self.lanes)
        if self.lanes > 1:
            with stack.build.loop(whole, self.width) as column:
                exchange(column, 1)

    def _eliminated(self, row: ir.Value, column: ir.Value, j: ir.Value) -> Element:
        load = self.stack.load
        return self.stack.less_products(
            load(row, column), self.start, j, lambda t: (load(row, t), load(t, column))
        )

    def lu_column(self, j: ir.Value) -> ir.Value:
        """Gives the row that was swapped with row j."""
        build, stack = self.stack.build, self.stack
        largest = build.variable(-1, stack.numbers.dtype, name="largest")
        place = build.variable(j, name="place")
        with stack.build.loop(j, stack.rows) as row:
            value = self._eliminated(row, j, j)
            stack.store(row, j, value)
            first, *others = map(abs, parts(value))
            size = sum(others, first)
            size = ir.select(size != size, math.inf, size)  # A NaN must not hide behind a zero pivot.
            place.value = ir.select(size > largest.value, row, place.value)
            largest.value = ir.fmax(size, largest.value)
        chosen = ir.assume(place.value, 0, _MAX_EXTENT)
        with build.when(chosen != j):
            self._swap(j, chosen)
            self.flags.value ^= ODD_SWAPS
        pivot = stack.load(j, j)
        with (
            build.when(elements.real(elements.cast(pivot, "bool"))),
            stack.build.loop(j + 1, stack.rows) as row,
        ):
            stack.store(row, j, elements.apply("divide", [stack.load(row, j), pivot]))
        self.flags.value |= ir.select(
            elements.real(elements.cast(pivot, "bool")), build.const(0, "int32"), FAILED
        )
        with stack.build.loop(j + 1, self.stop) as column:
            stack.store(j, column, self._eliminated(j, column, j))
        return chosen

    def cholesky_column(self, j: ir.Value) -> None:
        stack, load = self.stack, self.stack.load

        def eliminated(row: ir.Value) -> Element:
            return stack.less_products(
                load(row, j), self.start, j, lambda t: (load(row, t), elements.apply("conj", [load(j, t)]))
            )

        square = elements.real(eliminated(j))
        root = ir.sqrt(square)
        self.flags.value |= ir.select(square <= 0, stack.build.const(FAILED, "int32"), 0)
        with stack.build.loop(j + 1, stack.rows) as row:
            stack.store(row, j, join([part / root for part in parts(eliminated(row))]))
        stack.store(j, j, join([root, stack.build.const(0, root.dtype)][: stack.parts]))


def _substitute(
    stack: Stack,
    start: ir.Value,
    stop: ir.Value,
    column: ir.Value,
    lanes: int,
    is_backward: ir.Value,
    is_unit: ir.Value,
) -> None:
    with stack.build.loop(stop - start) as step:
        row = ir.select(is_backward, stop - 1 - step, start + step)
        known = ir.select(is_backward, row + 1, start)
        value = stack.less_products(
            stack.load(row, column, lanes),
            known,
            known + step,
            lambda t: (elements.broadcast(stack.load(row, t), lanes), stack.load(t, column, lanes)),
        )
        quotient = elements.apply("divide", [value, elements.broadcast(stack.load(row, row), lanes)])
        stack.store(row, column, elements.apply("select", [is_unit, value, quotient]))


@dataclass(frozen=True)
class Substitution:
    """Solves with the triangle of rows and columns `start` to `stop`, for columns `first` to `last`.

    Forward it is the lower triangle; backward, the upper. A task is `lanes` columns.
    """

    dtype: str
    group: int
    lanes: int

    def __str__(self) -> str:
        return f"triangular solve, {self.dtype}, {self.lanes} lanes"

    def build(self) -> ir.Kernel:
        build = ir.Builder("substitute", local_size=self.group)
        stack, lanes = Stack(build, self.dtype), self.lanes
        start, stop, first, last = (stack.extent(name) for name in ("start", "stop", "first", "last"))
        is_backward, is_unit = (build.scalar(name, "int32") != 0 for name in ("backward", "unit"))

        def solve(column: ir.Value, lanes: int) -> None:
            _substitute(stack, start, stop, column, lanes, is_backward, is_unit)

        per_matrix = ir.assume((last - first + (lanes - 1)) // lanes, 1, _MAX_EXTENT)
        with stack.tasks(build.global_id(0)) as task:
            stack.choose(task // per_matrix)
            column = first + task % per_matrix * lanes
            with build.when(column + lanes <= last):
                solve(column, lanes)
            if lanes > 1:
                with build.otherwise(), build.loop(column, last) as single:
                    solve(single, 1)
        return build.finish()


def _split(x: ir.Value) -> tuple[ir.Value, ir.Value]:
    power = ir.select((x > 0) & (x < math.inf), ir.logb(x), 0).astype("int32")
    return ir.ldexp(x, -power), power


class Determinants:
    """Declares three results: the determinant, its sign, and the logarithm of its magnitude.

    The product keeps its exponent apart, so that it overflows or underflows only if the result must.
    """

    def __init__(self, build: ir.Builder, dtype: str) -> None:
        self._build, self._dtype, real = build, dtype, part_dtype(dtype)
        self._results = [build.buffer(name, real, restrict=True) for name in ("det", "sign", "log")]

    def store(
        self, matrix: ir.Value, status: ir.Value, n: ir.Value, diagonal: Callable[[ir.Value], Element]
    ) -> None:
        """From the `n` elements of U's diagonal."""
        build, (values, signs, logarithms) = self._build, self._results
        real, count = values.dtype, part_count(self._dtype)
        parity = (1 - 2 * (status & ODD_SWAPS)).astype(real)
        sign = Running(build, parts(elements.cast(parity, self._dtype)), "var")
        fraction, exponent = build.variable(1, real), build.variable(0, "int32")
        with build.loop(n, unroll=False) as j:
            pivot = diagonal(j)
            turned = elements.apply("multiply", [join(sign.value), elements.apply("sign", [pivot])])
            sign.value = parts(turned)
            factor, power = _split(elements.real(elements.apply("abs", [pivot])))
            fraction.value, carry = _split(fraction.value * factor)
            exponent.value += power + carry
        for at, variable in enumerate(sign.variables):
            signs[matrix * count + at] = variable.value + 0.0  # Never -0.0.
            values[matrix * count + at] = ir.ldexp(variable.value * fraction.value + 0.0, exponent.value)
        near = ir.minimum(ir.maximum(exponent.value, -1), 0)  # Just under 1, the terms would cancel.
        far = (exponent.value - near).astype(real) * math.log(2)
        logarithms[matrix] = ir.log(ir.ldexp(fraction.value, near)) + far


@dataclass(frozen=True)
class Determinant:
    dtype: str
    group: int

    def __str__(self) -> str:
        return f"determinant, {self.dtype}"

    def build(self) -> ir.Kernel:
        build = ir.Builder("determinant", local_size=self.group)
        stack = Stack(build, self.dtype, readonly=True)
        status = build.buffer("status", "int32", readonly=True, restrict=True)
        determinants = Determinants(build, self.dtype)
        with stack.tasks(build.global_id(0)) as matrix:
            stack.choose(matrix)
            determinants.store(matrix, status[matrix], stack.rows, lambda j: stack.load(j, j))
        return build.finish()
