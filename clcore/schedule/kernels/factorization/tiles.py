"""What a GPU's blocked kernels share: matrices that are stored by columns, and tiles in local memory.

Work-items hold rows, so with that layout they access neighbouring addresses.
"""

from __future__ import annotations

from collections.abc import Sequence

from clcore import ir
from clcore.schedule.kernels.factorization.rows import (
    MAX_EXTENT,
    Divisor,
    Elements,
    Numbers,
    declare_extents,
    less_product,
    whole_runs,
)
from clcore.schedule.kernels.matmul.numbers import Number

AHEAD_BYTES = 64  # What a work-item loads at a time of the columns that it multiplies by.


class Columns:
    """The first parameters of every kernel. Each matrix has `groups` work-groups, of which this is `part`."""

    def __init__(self, build: ir.Builder, dtype: str) -> None:
        self.elements = Elements.buffer(build, "matrices", dtype)
        self.n, self._pitch, width = declare_extents(build, "n pitch width")
        groups = build.scalar("groups", "int64", bounds=(1, MAX_EXTENT))
        group = ir.assume(build.group_id(0), 0, 2 * MAX_EXTENT - 1)
        self.matrix, self.part = group // groups, group % groups
        self._origin = self.matrix * width * self._pitch

    def at(self, row: ir.Value, column: ir.Value) -> ir.Value:
        return self._origin + row + column * self._pitch


class Tile:
    """A small matrix in local memory."""

    def __init__(self, build: ir.Builder, name: str, dtype: str, rows: int, columns: int) -> None:
        self._columns, self._pitch = columns, whole_runs(columns, dtype)
        self._elements = Elements.local(build, name, dtype, rows * self._pitch)

    def __getitem__(self, place: tuple[ir.Value, ir.Value]) -> Number:
        return self._elements.load(place[0] * self._pitch + place[1])

    def __setitem__(self, place: tuple[ir.Value, ir.Value], number: Number) -> None:
        self._elements.store(place[0] * self._pitch + place[1], number)

    def row(self, row: ir.Value) -> Numbers:
        return self._elements.load_row(row * self._pitch, self._columns)

    def put_row(self, row: ir.Value, numbers: Numbers) -> None:
        self._elements.store_row(row * self._pitch, numbers)


def solve_column(
    lower: Tile, sides: Tile, rows: Sequence[ir.Value], column: ir.Value, divisors: Tile | None = None
) -> None:
    """Forward substitution by one work-item, in some rows of the tiles. Without divisors they are ones."""
    solved: list[Number] = []
    for row in rows:
        number = sides[row, column]
        for factor, known in zip(lower.row(row), solved, strict=False):
            number = less_product(number, factor, known)
        solved.append(Divisor(*divisors.row(row)).quotient(number) if divisors else number)
    for row, number in zip(rows, solved, strict=True):
        sides[row, column] = number
