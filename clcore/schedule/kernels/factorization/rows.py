"""What a GPU's kernels share: rows of a matrix in registers, their memory, and the arithmetic on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES, part_count, part_dtype
from clcore.schedule.emit.monoids import Running
from clcore.schedule.kernels.matmul.numbers import Number, multiply_add
from clcore.schedule.math import elements
from clcore.schedule.sizes import round_up

Numbers: TypeAlias = Sequence[Number]

MAX_EXTENT = 1 << 30


def run_length(dtype: str) -> int:
    """The elements in a GPU's widest access."""
    return 16 // ITEMSIZES[dtype]


def whole_runs(count: int, dtype: str) -> int:
    return round_up(count, run_length(dtype))


def declare_extents(build: ir.Builder, names: str) -> list[ir.Value]:
    return [build.scalar(name, "int64", bounds=(0, MAX_EXTENT)) for name in names.split()]


class Elements:
    """An array of real or complex elements."""

    def __init__(self, array: ir.Array, dtype: str) -> None:
        self.array, self.parts, self._run = array, part_count(dtype), run_length(dtype)

    @classmethod
    def buffer(cls, build: ir.Builder, name: str, dtype: str) -> Elements:
        return cls(build.buffer(name, part_dtype(dtype), restrict=True), dtype)

    @classmethod
    def local(cls, build: ir.Builder, name: str, dtype: str, size: int) -> Elements:
        return cls(build.local(name, part_dtype(dtype), size * part_count(dtype)), dtype)

    def load(self, at: ir.Value, where: ir.Value | None = None) -> Number:
        """Zero where the mask is false."""
        return list(self.array.load(at * self.parts, self.parts, aligned=True, where=where))

    def store(self, at: ir.Value, number: Number, where: ir.Value | None = None) -> None:
        self.array.store(at * self.parts, ir.vectorize(*number), aligned=True, where=where)

    def _pieces(self, count: int) -> list[tuple[int, int]]:
        whole = count - count % self._run
        pieces = [(first, self._run) for first in range(0, whole, self._run)]
        return pieces + [(first, 1) for first in range(whole, count)]

    def load_row(self, at: ir.Value, count: int) -> Numbers:
        """`at` is a multiple of the run length, here and in `store_row`."""
        parts = [
            part
            for first, length in self._pieces(count)
            for part in self.array.load((at + first) * self.parts, length * self.parts, aligned=True)
        ]
        return [parts[first : first + self.parts] for first in range(0, len(parts), self.parts)]

    def store_row(self, at: ir.Value, row: Numbers) -> None:
        for first, length in self._pieces(len(row)):
            vector = ir.vectorize(*[part for number in row[first : first + length] for part in number])
            self.array.store((at + first) * self.parts, vector, aligned=True)


def less_product(value: Number, a: Number, b: Number) -> Number:
    return multiply_add([-part for part in a], b, value)


def conjugate(number: Number) -> Number:
    return [number[0], *[-part for part in number[1:]]]


def choose(condition: ir.Value, a: Number, b: Sequence[ir.Operand]) -> Number:
    return [ir.select(condition, mine, other) for mine, other in zip(a, b, strict=False)]


def magnitude(number: Number) -> ir.Value:
    """The size by which LAPACK chooses a pivot."""
    first, *others = map(abs, number)
    return sum(others, first)


class Row:
    """Elements in a work-item's registers."""

    def __init__(self, build: ir.Builder, numbers: Numbers) -> None:
        self._held = [Running(build, number, "held") for number in numbers]

    @property
    def value(self) -> Numbers:
        return [held.value for held in self._held]

    @value.setter
    def value(self, numbers: Numbers) -> None:
        for held, number in zip(self._held, numbers, strict=False):
            held.value = number

    def subtract(self, factor: Number, other: Numbers, *, drops_first: bool = False) -> None:
        """Subtract a multiple of another row.

        If it `drops_first`, each result moves one place to the left. The next column to eliminate is then
        always the first, so a loop over columns needs no unrolling. The places that it vacates mean nothing.
        """
        pairs = list(zip(self.value, other, strict=True))[drops_first:]
        self.value = [less_product(mine, factor, its) for mine, its in pairs]


class Divisor:
    """Divides many numbers by one, in a few multiplications each.

    A step of Newton's method corrects the product with the reciprocal, so that equal rows cancel exactly.
    A tiny or huge divisor is scaled first, because its reciprocal would overflow or lose digits.
    """

    def __init__(self, number: Number) -> None:
        size = magnitude(number)
        far, one = 2.0 ** (np.finfo(size.dtype.numpy).maxexp // 4), size._builder._coerce(1, size.dtype)
        self._scale = ir.select(size < far**-2, far, ir.select(size > far**2, 1 / far, one))
        scaled = [part * self._scale for part in number]
        self._scaled = choose(magnitude(scaled) < math.inf, scaled, (0, 0))
        self._reciprocal = elements.parts(elements.apply("reciprocal", [elements.join(scaled)]))

    def quotient(self, number: Number, *, is_smaller: bool = False) -> Number:
        """A number that `is_smaller` than the divisor gives no infinity, which spoils the correction."""
        number = [part * self._scale for part in number]
        rough = elements.parts(
            elements.apply("multiply", list(map(elements.join, [number, self._reciprocal])))
        )
        fine = multiply_add(less_product(number, rough, self._scaled), self._reciprocal, rough)
        return fine if is_smaller else choose(fine[0] == fine[0], fine, rough)


def read_ahead(
    build: ir.Builder,
    count: ir.Value | int,
    depth: int,
    load: Callable[[ir.Value], Numbers],
) -> Callable[[Callable[[ir.Value, Numbers], None]], None]:
    """Start the loads of a loop whose barriers would otherwise expose the latency of each.

    The result runs the loop: `body(step, load(step))` up to `count`, rounded up to a multiple of `depth`.
    `load` is also called for later steps, and must mask them.
    """
    waiting = [Row(build, load(build.const(step))) for step in range(depth)]

    def run(body: Callable[[ir.Value, Numbers], None]) -> None:
        with build.loop(0, count, depth, unroll=False) as first:
            ready = [row.value for row in waiting]
            for step, row in enumerate(waiting):
                row.value = load(first + depth + step)
            for step, numbers in enumerate(ready):
                body(first + step, numbers)

    return run
