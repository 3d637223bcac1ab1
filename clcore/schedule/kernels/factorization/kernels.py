"""The parts of LU and Cholesky factorisation that are not matrix products. They work in place, on a stack of
matrices with `rows` rows of `pitch` elements. One kernel serves every size.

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


class Stack:
    """The first parameters of every kernel. A work-item takes `chunk` of the `count` tasks.

    If the stack is `woven`, each task is a matrix, and the same element of neighbouring ones is adjacent.
    """

    def __init__(self, build: ir.Builder, dtype: str, readonly: bool = False, *, woven: bool = False) -> None:
        self.build, self.dtype, self.parts, self._woven = build, dtype, part_count(dtype), woven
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
        self.origin = matrix if self._woven else matrix * self.rows * self.pitch

    def _at(self, row: ir.Value, column: ir.Value) -> ir.Value:
        return (self.origin + (row * self.pitch + column) * (self.count if self._woven else 1)) * self.parts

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
    is_team: bool  # Whether a work-group shares one matrix, rather than each work-item having its own.
    lanes: int

    def __str__(self) -> str:
        workers = f"{self.group} work-items" if self.is_team else "a work-item"
        return f"{'Cholesky' if self.cholesky else 'LU'} panel, {self.dtype}, {workers} for each matrix"

    def build(self) -> ir.Kernel:
        build = ir.Builder("cholesky" if self.cholesky else "lu", local_size=self.group)
        stack = Stack(build, self.dtype)
        status = build.buffer("status", "int32", restrict=True)
        pivots = None if self.cholesky else build.buffer("pivots", "int64", restrict=True)
        team = Team(stack, self, *[stack.extent(name) for name in ("start", "stop", "width")])

        def factor(matrix: ir.Value) -> None:
            stack.choose(matrix)
            with build.loop(team.start, team.stop) as j:
                if pivots is None:
                    team.cholesky_column(j)
                else:
                    pivots.store(matrix * stack.rows + j, team.lu_column(j), where=team.member == 0)
            with build.when(team.member == 0):
                before, own = status.load(matrix, where=team.start > 0), team.flags.value
                status[matrix] = (before ^ own) & ODD_SWAPS | (before | own) & FAILED

        if self.is_team:
            factor(build.group_id(0))
        else:
            with stack.tasks(build.global_id(0)) as matrix:
                team.flags.value = 0
                factor(matrix)
        return build.finish()


class Team:
    def __init__(self, stack: Stack, spec: Panel, start: ir.Value, stop: ir.Value, width: ir.Value) -> None:
        self.stack, self.build, self.lanes = stack, stack.build, spec.lanes
        self.start, self.stop, self.width = start, stop, width
        self.size = spec.group if spec.is_team else 1
        self.member = self.build.local_id(0) if spec.is_team else self.build.const(0)
        self.flags = self.build.variable(0, "int32", name="flags")

    @contextmanager
    def share(self, start: ir.Value, stop: ir.Value) -> Iterator[ir.Value]:
        with self.build.loop(start + self.member, stop, self.size) as index:
            yield index

    def meet(self) -> None:
        if self.size > 1:
            self.build.barrier()

    def _largest(self, size: ir.Value, row: ir.Value) -> ir.Value:
        """The row of the team's largest size; of equals, the first."""
        if self.size == 1:
            return row
        build, member = self.build, self.member
        sizes, rows = build.local("sizes", size.dtype, self.size), build.local("places", "int32", self.size)
        sizes[member], rows[member] = size, row.astype("int32")
        build.barrier()
        left = self.size
        while left > 1:
            step = max(left // 16, 1)
            with build.when(member < step):
                size, row = sizes[member], rows[member]
                for other in range(step, left, step):
                    its_size, its_row = sizes[member + other], rows[member + other]
                    is_better = (its_size > size) | ((its_size == size) & (its_row < row))
                    size, row = ir.select(is_better, its_size, size), ir.select(is_better, its_row, row)
                sizes[member], rows[member] = size, row
            build.barrier()
            left = step
        return rows[0].astype("int64")

    def _swap(self, a: ir.Value, b: ir.Value) -> None:
        stack, whole = self.stack, self.width & -self.lanes

        def exchange(column: ir.Value, lanes: int) -> None:
            first, second = stack.load(a, column, lanes), stack.load(b, column, lanes)
            stack.store(a, column, second)
            stack.store(b, column, first)

        with self.build.loop(self.member * self.lanes, whole, self.size * self.lanes) as column:
            exchange(column, self.lanes)
        if self.lanes > 1:
            with self.share(whole, self.width) as column:
                exchange(column, 1)

    def _eliminated(self, row: ir.Value, column: ir.Value, j: ir.Value) -> Element:
        load = self.stack.load
        return self.stack.less_products(
            load(row, column), self.start, j, lambda t: (load(row, t), load(t, column))
        )

    def lu_column(self, j: ir.Value) -> ir.Value:
        """Gives the row that was swapped with row j."""
        build, stack = self.build, self.stack
        largest = build.variable(-1, stack.numbers.dtype, name="largest")
        place = build.variable(j, name="place")
        with self.share(j, stack.rows) as row:
            value = self._eliminated(row, j, j)
            stack.store(row, j, value)
            first, *others = map(abs, parts(value))
            size = sum(others, first)
            size = ir.select(size != size, math.inf, size)  # A NaN must not hide behind a zero pivot.
            place.value = ir.select(size > largest.value, row, place.value)
            largest.value = ir.fmax(size, largest.value)
        chosen = ir.assume(self._largest(largest.value, place.value), 0, _MAX_EXTENT)
        with build.when(chosen != j):
            self._swap(j, chosen)
            self.flags.value ^= ODD_SWAPS
        self.meet()
        pivot = stack.load(j, j)
        with build.when(elements.real(elements.cast(pivot, "bool"))), self.share(j + 1, stack.rows) as row:
            stack.store(row, j, elements.apply("divide", [stack.load(row, j), pivot]))
        self.flags.value |= ir.select(
            elements.real(elements.cast(pivot, "bool")), build.const(0, "int32"), FAILED
        )
        with self.share(j + 1, self.stop) as column:
            stack.store(j, column, self._eliminated(j, column, j))
        self.meet()
        return chosen

    def cholesky_column(self, j: ir.Value) -> None:
        stack, load = self.stack, self.stack.load

        def eliminated(row: ir.Value) -> Element:
            return stack.less_products(
                load(row, j), self.start, j, lambda t: (load(row, t), elements.apply("conj", [load(j, t)]))
            )

        square = elements.real(eliminated(j))
        root = ir.sqrt(square)
        self.flags.value |= ir.select(square <= 0, self.build.const(FAILED, "int32"), 0)
        with self.share(j + 1, stack.rows) as row:
            stack.store(row, j, join([part / root for part in parts(eliminated(row))]))
        self.meet()
        with self.build.when(self.member == 0):  # No later column reads the diagonal.
            stack.store(j, j, join([root, self.build.const(0, root.dtype)][: stack.parts]))


def substitute(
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
            substitute(stack, start, stop, column, lanes, is_backward, is_unit)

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

    def __init__(self, stack: Stack) -> None:
        self._stack, real = stack, stack.numbers.dtype
        self._results = [stack.build.buffer(name, real, restrict=True) for name in ("det", "sign", "log")]

    def store(self, matrix: ir.Value, status: ir.Value) -> None:
        """From the LU factors of the stack's chosen matrix."""
        stack, (values, signs, logarithms) = self._stack, self._results
        build, real = stack.build, stack.numbers.dtype
        parity = (1 - 2 * (status & ODD_SWAPS)).astype(real)
        sign = Running(build, parts(elements.cast(parity, stack.dtype)), "var")
        fraction, exponent = build.variable(1, real), build.variable(0, "int32")
        with build.loop(stack.rows, unroll=False) as j:
            pivot = stack.load(j, j)
            turned = elements.apply("multiply", [join(sign.value), elements.apply("sign", [pivot])])
            sign.value = parts(turned)
            factor, power = _split(elements.real(elements.apply("abs", [pivot])))
            fraction.value, carry = _split(fraction.value * factor)
            exponent.value += power + carry
        for at, variable in enumerate(sign.variables):
            signs[matrix * stack.parts + at] = variable.value + 0.0  # Never -0.0.
            values[matrix * stack.parts + at] = ir.ldexp(
                variable.value * fraction.value + 0.0, exponent.value
            )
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
        determinants = Determinants(stack)
        with stack.tasks(build.global_id(0)) as matrix:
            stack.choose(matrix)
            determinants.store(matrix, status[matrix])
        return build.finish()
