"""A whole solve, determinant or Cholesky factor of each small matrix of a stack, in one launch on a GPU."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES, part_dtype
from clcore.schedule.emit.expressions import ExpressionEmitter, Point
from clcore.schedule.emit.loops import declare_counts, unravel
from clcore.schedule.expression import Expression
from clcore.schedule.kernels.factorization.rows import (
    Divisor,
    Elements,
    Row,
    choose,
    conjugate,
    less_product,
    magnitude,
    run_length,
    whole_runs,
)
from clcore.schedule.kernels.factorization.serial import FAILED, MAX_COUNT, Determinants, with_pivot
from clcore.schedule.kernels.matmul.numbers import Number
from clcore.schedule.math.elements import join, parts
from clcore.schedule.sizes import round_up

_UNROLLED_ORDER = 16  # Beyond it, an unrolled substitution takes too long to build.


class Room(NamedTuple):
    """A matrix's local memory, in elements. Each row has the matrix's, and then the right-hand sides'."""

    dtype: str
    order: int
    sides: int

    @classmethod
    def of(cls, dtype: str, order: int, sides: int) -> Room:
        """The sizes are rounded up, so that few kernels serve them all."""
        return cls(dtype, *[int(size if size <= 4 else round_up(size, 4)) for size in (order, sides)])

    def _spread(self, size: int) -> int:
        """An odd number of runs, so that work-items that are this far apart use different banks."""
        return whole_runs(size, self.dtype) | run_length(self.dtype)

    @property
    def first_side(self) -> int:
        return whole_runs(self.order, self.dtype)

    @property
    def pitch(self) -> int:
        return self._spread(self.first_side + self.sides)

    @property
    def size(self) -> int:
        return self._spread(self.order * self.pitch)

    @property
    def nbytes(self) -> int:
        """With the sizes of the candidates for a pivot, and the status."""
        return (self.size + self.first_side + 4) * ITEMSIZES[self.dtype]


@dataclass(frozen=True)
class Small:
    """A team of work-items takes a matrix, and each holds a row in its registers.

    The operands and results pass through local memory, so that global accesses are to neighbouring addresses.
    Each pivot row is shared there too, from its diagonal element on, which leaves U there.
    """

    op: str
    room: Room
    teams: int  # In a work-group.
    operands: tuple[Expression, ...]

    def __str__(self) -> str:
        return f"small {self.op}, {self.room.dtype}, {self.room.order} work-items for each matrix"

    def build(self) -> ir.Kernel:
        build = ir.Builder(f"small_{self.op}", local_size=self.teams * self.room.order)
        team = _Team(build, self)
        getattr(team, self.op)()
        return build.finish()


class _Team:
    def __init__(self, build: ir.Builder, spec: Small) -> None:
        self.build, self.spec, self.room = build, spec, spec.room
        room, rank = spec.room, spec.operands[0].rank
        self.status = build.buffer("status", "int32", restrict=True)
        self.count = build.scalar("count", "int64", bounds=(1, MAX_COUNT))
        self.n, self.sides = (build.scalar(x, "int64", bounds=(0, 1 << 10)) for x in ("n", "sides"))
        extents = declare_counts(build, ["extent"] * max(rank - 3, 0), MAX_COUNT)
        self.emitters = [ExpressionEmitter(build, operand) for operand in spec.operands]
        self.team, self.member = build.local_id(0) // room.order, build.local_id(0) % room.order
        self.first = ir.assume(build.group_id(0), 0, MAX_COUNT) * spec.teams
        self.matrix = self.first + self.team
        self.batch = unravel(ir.minimum(self.matrix, self.count - 1), extents)[: rank - 2]
        self.shared = Elements.local(build, "matrices", room.dtype, spec.teams * room.size)
        self.flags = build.variable(0, "int32", name="flags")

    def at(self, row: ir.Value | int, column: ir.Value | int = 0) -> ir.Value:
        return self.team * self.room.size + row * self.room.pitch + column

    @contextmanager
    def grid(self, width: int) -> Iterator[tuple[ir.Value, ir.Value]]:
        """This work-item's share of the rows and columns of `width` columns."""
        with self.build.loop(width, unroll=min(width, 8)) as turn:
            if width == self.room.order:
                yield turn, self.member
            else:
                number = turn * self.room.order + self.member
                yield number // width, number % width

    def fetch(self, which: int, *, transposed: bool = False) -> None:
        """Compute an operand into local memory. It is padded with its last row, and columns of zeros."""
        room = self.room
        width, real_width, left = [(room.order, self.n, 0), (room.sides, self.sides, room.first_side)][which]
        with self.grid(width) as (row, column):
            point = Point([*self.batch, ir.minimum(row, self.n - 1), ir.minimum(column, real_width - 1)])
            at = self.at(column, row) if transposed else self.at(row, left + column)
            number = parts(*self.emitters[which].results(point))
            self.shared.store(at, choose(column < real_width, number, (0, 0)))

    def deliver(self, width: int, real_width: ir.Value, get: Callable[[ir.Value, ir.Value], Number]) -> None:
        result = Elements.buffer(self.build, "result", self.room.dtype)
        with self.build.when(self.matrix < self.count):
            with self.grid(width) as (row, column), self.build.when((row < self.n) & (column < real_width)):
                result.store((self.matrix * self.n + row) * real_width + column, get(row, column))
            self.status.store(self.matrix, self.flags.value, where=self.member == 0)

    def eliminate(self) -> None:
        """LU with partial pivoting. A row stays with its work-item, and a swap changes only its place."""
        build, room, shared = self.build, self.room, self.shared
        real = str(part_dtype(room.dtype))
        line = whole_runs(room.order, real)
        sizes = Elements.local(build, "sizes", real, self.spec.teams * line)
        for which in range(len(self.emitters)):
            self.fetch(which)
        build.barrier("local")
        spans = [(0, room.order), (room.first_side, room.sides)]
        own = [Row(build, shared.load_row(self.at(self.member, left), width)) for left, width in spans]
        place = build.variable(self.member.astype("int32"), name="place")
        with build.loop(self.n, unroll=False) as step:
            j, old, number = step.astype("int32"), place.value, own[0].value[0]
            size = magnitude(number)
            size = ir.select(size != size, math.inf, size)  # A NaN must not hide behind a zero pivot.
            size = ir.select((old >= j) & (self.member < self.n), size, -1)
            sizes.store(self.team * line + old, [size])
            build.barrier("local")
            (largest,), *others = sizes.load_row(self.team * line, room.order)
            chosen = build.const(0, "int32")
            for other, (size,) in enumerate(others, 1):
                chosen = ir.select(size > largest, other, chosen)
                largest = ir.select(size > largest, size, largest)
            place.value = ir.select(old == chosen, j, ir.select(old == j, chosen, old))
            with build.when(old == chosen):
                for row, (left, _) in zip(own, spans, strict=True):
                    shared.store_row(self.at(step, left), row.value)
            build.barrier("local")
            pivot_row, sides = (shared.load_row(self.at(step, left), width) for left, width in spans)
            divisor = Divisor.of(choose(largest != 0, pivot_row[0], (1, 0)))
            factor = divisor.quotient(number, is_smaller=True)
            own[0].subtract(factor, pivot_row, drops_first=True)
            own[1].subtract(factor, sides)
            self.flags.value = with_pivot(self.flags.value, chosen != j, largest == 0)

    def solve(self) -> None:
        room = self.room
        self.eliminate()
        if room.order <= min(2 * room.sides, _UNROLLED_ORDER):
            self.substitute_by_columns()
        else:
            self.substitute_by_rows()
        self.deliver(room.sides, self.sides, lambda i, j: self.shared.load(self.at(i, room.first_side + j)))

    def substitute_by_columns(self) -> None:
        """With many right-hand sides, a work-item solves a column in its registers."""
        build, room, shared = self.build, self.room, self.shared
        build.barrier("local")
        with build.loop(self.member, room.sides, room.order) as column:
            solved: list[Number] = []
            for row in reversed(range(room.order)):
                pivot, *factors = shared.load_row(self.at(row), room.order - row)
                number = shared.load(self.at(row, room.first_side + column))
                for factor, known in zip(reversed(factors), solved, strict=True):
                    number = less_product(number, factor, known)
                solved.append(choose(row < self.n, Divisor.of(pivot).quotient(number), (0, 0)))
            for row, number in enumerate(reversed(solved)):
                shared.store(self.at(row, room.first_side + column), number)
        build.barrier("local")

    def substitute_by_rows(self) -> None:
        build, room, shared, member = self.build, self.room, self.shared, self.member
        own = Row(build, shared.load_row(self.at(member, room.first_side), room.sides))
        divisor = Divisor.of(shared.load(self.at(member)))
        build.barrier("local")
        with build.loop(self.n - 1, -1, -1, unroll=False) as step:
            with build.when(member == step):
                shared.store_row(self.at(step, room.first_side), [divisor.quotient(x) for x in own.value])
            build.barrier("local")
            with build.when(member < step):
                solved = shared.load_row(self.at(step, room.first_side), room.sides)
                own.subtract(shared.load(self.at(member, step - member)), solved)

    def determinant(self) -> None:
        build, room, item = self.build, self.room, self.build.local_id(0)
        self.eliminate()
        flags = build.local("statuses", "int32", self.spec.teams)
        flags.store(self.team, self.flags.value, where=self.member == 0)
        build.barrier("local")
        results, matrix = Determinants(build, room.dtype), self.first + item
        with build.when((item < self.spec.teams) & (matrix < self.count)):
            self.status[matrix] = flags[item]
            top = item * room.size
            results.store(matrix, flags[item], self.n, lambda j: join(self.shared.load(top + j * room.pitch)))

    def cholesky(self) -> None:
        """It eliminates in the upper triangle of the transpose, whose rows are the factor's columns."""
        build, room, shared, member = self.build, self.room, self.shared, self.member
        self.fetch(0, transposed=True)
        build.barrier("local")
        own = Row(build, shared.load_row(self.at(member), room.order))
        with build.loop(self.n, unroll=False) as step:
            with build.when(member == step):
                shared.store_row(self.at(step), own.value)
            build.barrier("local")
            pivot_row = shared.load_row(self.at(step), room.order)
            square = pivot_row[0][0]
            self.flags.value |= (square <= 0).astype("int32") * FAILED
            with build.when(member > step):
                number = conjugate(shared.load(self.at(step, member - step)))
                own.subtract([part / square for part in number], pivot_row, drops_first=True)
        root = ir.sqrt(shared.load(self.at(member))[0])
        divisor = Divisor.of([root])

        def element(row: ir.Value, column: ir.Value) -> Number:
            number = shared.load(self.at(column, row - column), row > column)
            below = [divisor.quotient([part])[0] for part in number]
            return choose(row > column, below, (ir.select(row == column, root, 0), 0))

        self.deliver(room.order, self.n, element)
