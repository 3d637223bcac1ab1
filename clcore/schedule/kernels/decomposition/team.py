"""What a kernel of this folder is written with: its matrices, and the work-items that share them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from clcore import ir
from clcore.ir.dtypes import part_count, part_dtype
from clcore.schedule.kernels.decomposition.numbers import Number, join, padded, pairwise, parts, real

MAX_EXTENT = (1 << 31) - 1
SUB_GROUP = 32
_IN_FLIGHT = 8

Index: TypeAlias = ir.Value | int


def precedes(key: Callable[[ir.Value], ir.Value], index: ir.Value) -> Callable[[ir.Value], ir.Value]:
    """A function that gives 1 for the elements that a stable sort puts before this one, and else 0."""
    own = key(index)

    def counts(other: ir.Value) -> ir.Value:
        its = key(other)
        return ((its < own) | ((its == own) & (other < index))).astype("int64")

    return counts


class Cell:
    """A variable that holds a real or a complex number."""

    def __init__(self, build: ir.Builder, dtype: str, first: Number = 0) -> None:
        self._parts = [build.variable(part, part_dtype(dtype)) for part in padded(first, part_count(dtype))]

    @property
    def value(self) -> Number:
        return join([part.value for part in self._parts])

    @value.setter
    def value(self, number: Number) -> None:
        for variable, part in zip(self._parts, padded(number, len(self._parts)), strict=True):
            variable.value = part


class Shared:
    """Real or complex numbers in local memory."""

    def __init__(self, build: ir.Builder, dtype: str, size: int) -> None:
        self._parts = part_count(dtype)
        self._array = build.local("shared", part_dtype(dtype), size * self._parts)

    def run(self, start: Index, count: int) -> list[Number]:
        """Neighbours, read 16 bytes at a time. `count` is a power of two that divides `start`."""
        size = count * self._parts
        lanes = min(16 // self._array.dtype.itemsize, size)
        starts = [start * self._parts + at for at in range(0, size, lanes)]
        found = [part for at in starts for part in self._array.load(at, lanes, aligned=True)]
        return [join(found[at : at + self._parts]) for at in range(0, size, self._parts)]

    def __getitem__(self, index: Index) -> Number:
        return self.run(index, 1)[0]

    def __setitem__(self, index: Index, number: Number) -> None:
        for part, value in enumerate(padded(number, self._parts)):
            self._array[index * self._parts + part] = value


class SharedCell(Cell):
    """A variable in local memory."""

    def __init__(self, numbers: Shared, index: Index) -> None:
        self._numbers, self._index = numbers, index

    @property
    def value(self) -> Number:
        return self._numbers[self._index]

    @value.setter
    def value(self, number: Number) -> None:
        self._numbers[self._index] = number


class Matrix:
    """Declares the parameters of a strided stack, and is one matrix of it. A single index reads row 0."""

    def __init__(self, build: ir.Builder, name: str, dtype: str, number: ir.Value, is_apart: bool) -> None:
        self.dtype, self.part, self._parts = dtype, part_dtype(dtype), part_count(dtype)
        self.array = build.buffer(name, self.part, readonly=name == "source", restrict=is_apart)
        offset, step, self._down, across = (
            build.scalar(f"{name}_{what}", "int64") for what in ("offset", "step", "down", "across")
        )
        self.rows, self.columns = (
            build.scalar(f"{name}_{what}", "int64", bounds=(0, MAX_EXTENT)) for what in ("rows", "columns")
        )
        self._across: Index = across
        self._origin = offset + number * step

    def corner(self, top: Index, left: Index) -> Matrix:
        """The same memory, counted from another element."""
        moved = copy.copy(self)
        moved._origin += self._down * top + self._across * left
        return moved

    def promise_dense_rows(self) -> None:
        """Neighbours in a row are then at constant distances, which saves registers for addresses."""
        self._across = 1

    def places(self, at: Index | tuple[Index, Index]) -> list[ir.Value]:
        """Where an element's parts lie in `array`."""
        row, column = at if isinstance(at, tuple) else (0, at)
        position = (self._origin + self._down * row + self._across * column) * self._parts
        return [position + part for part in range(self._parts)]

    def load(self, at: Index | tuple[Index, Index], where: ir.Value | None = None) -> Number:
        """An element, or 0 if `where` is false."""
        return join([self.array.load(place, where=where) for place in self.places(at)])

    __getitem__ = load

    def __setitem__(self, at: Index | tuple[Index, Index], number: Number) -> None:
        for place, value in zip(self.places(at), padded(number, self._parts), strict=True):
            self.array[place] = value


class Team:
    """The `size` work-items of a group, or one alone. It is team number `place` of `teams` on one matrix.

    For work in two dimensions, the members form `depth` rows of `lanes`.
    """

    def __init__(self, build: ir.Builder, size: int, place: Index, teams: Index, lanes: Index) -> None:
        self.build, self.size, self.place, self.teams, self.lanes = build, size, place, teams, lanes
        self.member = build.local_id(0) if size > 1 else build.const(0)
        self.lane, self.row, self.depth = self.member % lanes, self.member // lanes, size // lanes
        self.width = min(size, SUB_GROUP)  # Of its sub-groups.
        self._shared: dict[tuple[ir.DType, int], ir.Array] = {}

    def meet(self) -> None:
        if self.size > 1:
            self.build.barrier()

    @contextmanager
    def each(self, start: Index, stop: Index, step: Index = 1) -> Iterator[ir.Value]:
        with self.build.loop(start, stop, step, unroll=False) as index:
            yield index

    @contextmanager
    def share(self, start: Index, stop: Index) -> Iterator[ir.Value]:
        """A range, divided among the members of all the matrix's teams."""
        with self.each(self.member + start + self.place * self.size, stop, self.teams * self.size) as index:
            yield index

    @contextmanager
    def grid(self, rows: Index, columns: Index) -> Iterator[tuple[ir.Value, ir.Value]]:
        """A rectangle, divided likewise."""
        with (
            self.each(self.row + self.place * self.depth, rows, self.teams * self.depth) as row,
            self.each(self.lane, columns, self.lanes) as column,
        ):
            yield row, column

    def fold(
        self, first: Number, dtype: str, start: Index, stop: Index, step: Callable[..., Number], by: Index = 1
    ) -> Number:
        """What `step(value, index)` makes of `first` over a range, in one work-item."""
        cell = Cell(self.build, dtype, first)
        with self.build.loop(start, stop, by) as index:
            cell.value = step(cell.value, index)
        return cell.value

    def sum(
        self, dtype: str, start: Index, stop: Index, term: Callable[..., Number], by: Index = 1
    ) -> Number:
        return self.fold(0, dtype, start, stop, lambda total, index: total + term(index), by)

    def rank(self, key: Callable[[ir.Value], ir.Value], index: ir.Value, count: Index) -> Number:
        """Where a stable sort puts an element. A NaN stays within the range, but may share its place."""
        return self.sum("int64", 0, count, precedes(key, index))

    def down_columns(
        self, matrix: Matrix, start: Index, columns: Sequence[ir.Value], visit: Callable[..., None]
    ) -> None:
        """Call `visit(row, *elements)` for this member's share of all teams' rows. Loads go first."""
        stride, stop = self.teams * self.depth, matrix.rows
        with self.each(self.row + start + self.place * self.depth, stop, stride * _IN_FLIGHT) as first:
            rows = [first + stride * turn for turn in range(_IN_FLIGHT)]
            found = [[matrix.load((row, column), row < stop) for column in columns] for row in rows]
            for row, elements in zip(rows, found, strict=True):
                with self.build.when(row < stop):
                    visit(row, *elements)

    def _scratch(self, dtype: ir.DType, each: int) -> ir.Array:
        if (dtype, each) not in self._shared:
            self._shared[dtype, each] = self.build.local("terms", dtype, each * self.size)
        return self._shared[dtype, each]

    def _gathered(self, value: ir.Value, op: str, start: Index, stop: Index, step: Index) -> Number:
        """Combine the values of a range of members."""
        if self.size == 1:
            return value
        shared = self._scratch(value.dtype, 1)
        shared[self.member] = value
        self.build.barrier("local")
        found = self.fold(
            shared[start], value.dtype, start + step, stop, lambda x, at: ir.apply(op, x, shared[at]), step
        )
        self.build.barrier("local")
        return found

    def in_lane(self, x: Number, op: str = "add") -> Number:
        """The numbers of the members that have this one's lane, combined."""
        return join([self._gathered(part, op, self.lane, self.size, self.lanes) for part in parts(x)])

    def overall(self, x: ir.Value, op: str = "add") -> Number:
        """The values of all members, combined. Each gets the same bits."""
        return self._gathered(self.in_lane(x, op), op, 0, self.lanes, 1)

    def afresh(self, matrix: Matrix) -> Matrix:
        """The same matrix. A compiler cannot see that, and so keeps no earlier addresses for it."""
        same, strides = copy.copy(matrix), self.build.local("stride", "int64", 1)
        with self.build.when(self.member == 0):
            strides[0] = matrix._down
        self.build.barrier("local")
        same._down = strides[0]
        return same

    def totals(self, *values: ir.Value) -> list[ir.Value]:
        """The sums of all members' values. The team must meet before it comes here again."""
        width, count = self.width, self.size // self.width
        shared = Shared(self.build, str(values[0].dtype), len(values) * count)
        sums = [self.build.subgroup_reduce("add", value, width) for value in values]
        with self.build.when(self.member % width == 0):
            for at, total in enumerate(sums):
                shared[at * count + self.member // width] = total
        self.build.barrier("local")
        return [pairwise(shared.run(at * count, count)) for at in range(len(values))]

    def total_each(self, numbers: Sequence[Number], sums: Shared) -> None:
        """Store each number's sum over the team. The team must meet before it reads them."""
        count, dtype = len(numbers), real(numbers[0]).dtype
        width = min(self.size // count, SUB_GROUP)
        shared, index = self._scratch(dtype, count), self.member // width
        start = ir.minimum(index, count - 1) * self.size + self.member % width
        found: list[ir.Value] = []
        for values in zip(*map(parts, numbers), strict=True):
            if found:
                self.build.barrier("local")
            for at, value in enumerate(values):
                shared[at * self.size + self.member] = value
            self.build.barrier("local")
            total = pairwise([shared[start + at] for at in range(0, self.size, width)])
            found.append(self.build.subgroup_reduce("add", total, width))
        with self.build.when((self.member % width == 0) & (index < count)):
            sums[index] = join(found)
