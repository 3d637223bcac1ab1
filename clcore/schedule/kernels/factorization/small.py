"""A whole solve, determinant or Cholesky factor of each small matrix of a stack, in one launch on a GPU."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES, part_count, part_dtype
from clcore.schedule.emit.expressions import ExpressionEmitter, Point
from clcore.schedule.emit.loops import declare_counts, unravel
from clcore.schedule.emit.monoids import PartArrays, Running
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

_UNROLLED_ORDER = 12  # Beyond it, an unrolled substitution takes too long to build.


class Room(NamedTuple):
    """A matrix's local memory, in elements. A row holds a row of U, and then one of L if it `keeps_lower`."""

    dtype: str
    order: int
    keeps_lower: bool

    @classmethod
    def of(cls, dtype: str, n: int, op: str) -> Room:
        """The order is rounded up, so that few kernels serve them all."""
        return cls(dtype, int(n if n <= 4 else round_up(n, 4)), op == "solve")

    def _spread(self, size: int) -> int:
        """An odd number of runs, so that work-items that are this far apart use different banks."""
        return whole_runs(size, self.dtype) | run_length(self.dtype)

    @property
    def line(self) -> int:
        return whole_runs(self.order, self.dtype)

    @property
    def pitch(self) -> int:
        return self._spread(self.line * (1 + self.keeps_lower))

    @property
    def size(self) -> int:
        return self._spread(self.order * self.pitch)

    @property
    def nbytes(self) -> int:
        """With the sizes of the candidates for a pivot, and a word for each row."""
        return (self.size + self.line + 2) * ITEMSIZES[self.dtype] + 4 * self.order


@dataclass(frozen=True)
class Small:
    """A team of work-items takes a matrix, and each holds a row in its registers.

    The matrix passes through local memory, so that global accesses are to neighbouring addresses. Each pivot
    row is shared there too, from its diagonal element on, which leaves U there. Then each work-item takes a
    column of the result.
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

    def at(self, row: ir.Value, column: ir.Value | int = 0) -> ir.Value:
        return self.team * self.room.size + row * self.room.pitch + column

    def fetch(self, *, transposed: bool = False) -> Row:
        """Compute the matrix, with columns of zeros after its last, and give this work-item's row."""
        build, order, last = self.build, self.room.order, self.n - 1
        with build.loop(order, unroll=min(order, 8)) as row:
            point = Point([*self.batch, ir.minimum(row, last), ir.minimum(self.member, last)])
            number = choose(self.member <= last, parts(*self.emitters[0].results(point)), (0, 0))
            self.shared.store(self.at(self.member, row) if transposed else self.at(row, self.member), number)
        build.barrier("local")
        return Row(build, self.shared.load_row(self.at(self.member), order))

    @contextmanager
    def delivery(self) -> Iterator[Elements]:
        """A block for the teams that have a matrix, which gives the memory for their results."""
        result = Elements.buffer(self.build, "result", self.room.dtype)
        with self.build.when(self.matrix < self.count):
            self.status.store(self.matrix, self.flags.value, where=self.member == 0)
            yield result

    def eliminate(self) -> ir.Value:
        """LU with partial pivoting. A row stays with its work-item, and a swap changes only its place.

        It gives that place.
        """
        build, room, shared = self.build, self.room, self.shared
        real = str(part_dtype(room.dtype))
        line = whole_runs(room.order, real)
        sizes = Elements.local(build, "sizes", real, self.spec.teams * line)
        own, place = self.fetch(), build.variable(self.member.astype("int32"), name="place")
        with build.loop(self.n, unroll=False) as step:
            j, old, number = step.astype("int32"), place.value, own.value[0]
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
                shared.store_row(self.at(step), own.value)
            build.barrier("local")
            pivot_row = shared.load_row(self.at(step), room.order)
            divisor = Divisor.of(choose(largest != 0, pivot_row[0], (1, 0)))
            factor = divisor.quotient(number, is_smaller=True)
            own.subtract(factor, pivot_row, drops_first=True)
            if room.keeps_lower:
                shared.store(self.at(self.member, room.line + step), factor)
            self.flags.value = with_pivot(self.flags.value, chosen != j, largest == 0)
        return place.value

    def solve(self) -> None:
        build, room, shared, real = self.build, self.room, self.shared, str(part_dtype(self.room.dtype))
        members, first = build.local("members", "int32", self.spec.teams * room.order), self.team * room.order
        members[first + self.eliminate()] = self.member.astype("int32")
        build.barrier("local")
        order, x = room.order, PartArrays(build.register, "x", [real] * part_count(room.dtype), room.order)
        is_unrolled = order <= _UNROLLED_ORDER

        def less_products(
            number: Number, at: ir.Value, start: ir.Value | int, stop: ir.Value | int
        ) -> Number:
            total = Running(build, number)
            with build.loop(start, stop, unroll=is_unrolled or 4) as k:
                total.value = less_product(total.value, shared.load(at + k), x.load(k))
            return total.value

        with self.delivery() as result, build.loop(self.member, self.sides, order) as column:
            with build.loop(order, unroll=is_unrolled) as row:
                source = ir.minimum(members[first + row].astype("int64"), self.n - 1)
                number = parts(*self.emitters[1].results(Point([*self.batch, source, column])))
                x.store(row, less_products(number, self.at(source, room.line), 0, row))
            with build.loop(order - 1, -1, -1, unroll=is_unrolled) as row:
                rest = less_products(x.load(row), self.at(row, -row), row + 1, order)
                solved = choose(row < self.n, Divisor.of(shared.load(self.at(row))).quotient(rest), (0, 0))
                x.store(row, solved)
                result.store((self.matrix * self.n + row) * self.sides + column, solved, row < self.n)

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
        own = self.fetch(transposed=True)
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
        with self.delivery() as result, build.when(member < self.n), build.loop(self.n) as row:
            number = shared.load(self.at(member, row - member), row > member)
            below = [divisor.quotient([part])[0] for part in number]
            number = choose(row > member, below, (ir.select(row == member, root, 0), 0))
            result.store((self.matrix * self.n + row) * self.n + member, number)
