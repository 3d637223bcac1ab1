"""What a kernel of this folder is written with: its matrices, and the work-items that share them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from clcore import ir
from clcore.ir.dtypes import part_count, part_dtype
from clcore.schedule.kernels.decomposition.numbers import Number, join, padded, parts

MAX_EXTENT = (1 << 31) - 1
_IN_FLIGHT = 4

Index: TypeAlias = ir.Value | int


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


class Matrix:
    """Declares the parameters of a strided stack, and is one matrix of it. A single index reads row 0."""

    def __init__(self, build: ir.Builder, name: str, dtype: str, number: ir.Value, is_apart: bool) -> None:
        self.dtype, self.part, self._parts = dtype, part_dtype(dtype), part_count(dtype)
        self._array = build.buffer(name, self.part, readonly=name == "source", restrict=is_apart)
        offset, step, self._down, self._across = (
            build.scalar(f"{name}_{what}", "int64") for what in ("offset", "step", "down", "across")
        )
        self.rows, self.columns = (
            build.scalar(f"{name}_{what}", "int64", bounds=(0, MAX_EXTENT)) for what in ("rows", "columns")
        )
        self._origin = offset + number * step

    def _position(self, at: Index | tuple[Index, Index]) -> ir.Value:
        row, column = at if isinstance(at, tuple) else (0, at)
        return (self._origin + self._down * row + self._across * column) * self._parts

    def load(self, at: Index | tuple[Index, Index], where: ir.Value | None = None) -> Number:
        """An element, or 0 if `where` is false."""
        position = self._position(at)
        return join([self._array.load(position + part, where=where) for part in range(self._parts)])

    __getitem__ = load

    def __setitem__(self, at: Index | tuple[Index, Index], number: Number) -> None:
        position = self._position(at)
        for part, value in enumerate(padded(number, self._parts)):
            self._array[position + part] = value


class Team:
    """The `size` work-items of a group, or one alone. It is team number `place` of `teams` on one matrix.

    For work in two dimensions, the members form `depth` rows of `lanes`.
    """

    def __init__(self, build: ir.Builder, size: int, place: Index, teams: Index, lanes: Index) -> None:
        self.build, self.size, self.place, self.teams, self.lanes = build, size, place, teams, lanes
        self.member = build.local_id(0) if size > 1 else build.const(0)
        self.lane, self.row, self.depth = self.member % lanes, self.member // lanes, size // lanes
        self._shared: dict[ir.DType, ir.Array] = {}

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
        own = key(index)

        def precedes(other: ir.Value) -> ir.Value:
            its = key(other)
            return ((its < own) | ((its == own) & (other < index))).astype("int64")

        return self.sum("int64", 0, count, precedes)

    def down_column(
        self, matrix: Matrix, start: Index, stop: Index, column: ir.Value, visit: Callable[..., None]
    ) -> None:
        """Call `visit(row, element)` for this member's rows. Several loads precede the visits' stores."""
        with self.each(self.row + start, stop, self.depth * _IN_FLIGHT) as first:
            rows = [first + self.depth * turn for turn in range(_IN_FLIGHT)]
            for row, element in [(row, matrix.load((row, column), row < stop)) for row in rows]:
                with self.build.when(row < stop):
                    visit(row, element)

    def _gathered(self, value: ir.Value, op: str, start: Index, stop: Index, step: Index) -> Number:
        """Combine the values of a range of members."""
        if self.size == 1:
            return value
        if value.dtype not in self._shared:
            self._shared[value.dtype] = self.build.local("shared", value.dtype, self.size)
        shared = self._shared[value.dtype]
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

    def from_lane(self, x: ir.Value, lane: ir.Value) -> Number:
        return self._gathered(x, "add", lane, lane, 1)

    def overall(self, x: ir.Value, op: str = "add") -> Number:
        """The values of all members, combined. Each gets the same bits."""
        return self._gathered(self.in_lane(x, op), op, 0, self.lanes, 1)
