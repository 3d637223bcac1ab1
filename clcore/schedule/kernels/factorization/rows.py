"""What a GPU's kernels share: rows of a matrix in registers, their memory, and the arithmetic on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES, part_count, part_dtype
from clcore.schedule.emit.monoids import Running
from clcore.schedule.kernels.matmul.numbers import Number, multiply_add
from clcore.schedule.math import elements
from clcore.schedule.math.complexes import constant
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


class Divisor(NamedTuple):
    """Divides many numbers by one, in a few multiplications each.

    A step of Newton's method corrects the product with the reciprocal, so that equal rows cancel exactly.
    A tiny or huge divisor is scaled first, because its reciprocal would overflow or lose digits.
    """

    scale: Number  # It is real.
    scaled: Number
    reciprocal: Number

    @classmethod
    def of(cls, number: Number) -> Divisor:
        size = magnitude(number)
        far = 2.0 ** (np.finfo(size.dtype.numpy).maxexp // 4)
        scale = ir.select(size < far**-2, far, ir.select(size > far**2, 1 / far, constant(size, 1)))
        scaled = [part * scale for part in number]
        reciprocal = elements.parts(elements.apply("reciprocal", [elements.join(scaled)]))
        return cls([scale] * len(number), choose(magnitude(scaled) < math.inf, scaled, (0, 0)), reciprocal)

    def quotient(self, number: Number, *, is_smaller: bool = False) -> Number:
        """A number that `is_smaller` than the divisor gives no infinity, which spoils the correction."""
        number = [part * self.scale[0] for part in number]
        rough = elements.parts(elements.apply("multiply", [*map(elements.join, (number, self.reciprocal))]))
        fine = multiply_add(less_product(number, rough, self.scaled), self.reciprocal, rough)
        return fine if is_smaller else choose(fine[0] == fine[0], fine, rough)


class ReadAhead:
    """A loop that loads its operands `depth` steps before it needs them. The first loads start at once.

    `load` is also called for steps past the last, and must keep those within its memory.
    """

    def __init__(self, build: ir.Builder, depth: int, load: Callable[[ir.Value], Numbers]) -> None:
        self._build, self._load = build, load
        self._waiting = [Row(build, load(build.const(step))) for step in range(depth)]

    @contextmanager
    def loop(self, count: ir.Value | int) -> Iterator[tuple[ir.Value, list[Numbers]]]:
        """Each turn gives the first of `depth` steps, and what was loaded for each."""
        with self._build.loop(0, count, len(self._waiting), unroll=False) as first:
            ready = [row.value for row in self._waiting]
            for step, row in enumerate(self._waiting, len(ready)):
                row.value = self._load(first + step)
            yield first, ready
