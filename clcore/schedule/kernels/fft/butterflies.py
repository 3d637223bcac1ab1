"""What the CPU's and the GPU's passes share: small transforms in registers, twiddles, and the parameters."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from clcore import ir
from clcore.schedule.emit.loops import Divisors, bounded
from clcore.schedule.kernels.fft import tables
from clcore.schedule.kernels.fft.ports import Port, Side, declare_count
from clcore.schedule.math.complexes import Complex, add, subtract

RADICES = (8, 4, 2, 3, 5, 7)  # The radices in a kernel that serves every length.
RADIX_BITS = 4  # Such a kernel is given its stages as the digits of one number, the first lowest.
MAX_POINTS = 4096  # In such a kernel's column.


def multiply(a: Complex, b: Complex) -> Complex:
    return Complex(ir.multiply_add(a.re, b.re, -(a.im * b.im)), ir.multiply_add(a.re, b.im, a.im * b.re))


def _add_scaled(total: Complex, a: Complex, factor: float) -> Complex:
    return Complex(ir.multiply_add(a.re, factor, total.re), ir.multiply_add(a.im, factor, total.im))


def _rotate(a: Complex, k: int, n: int) -> Complex:
    """a * exp(-2 pi i k / n), for less than a turn. Quarter turns are exact."""
    if k == 0:
        return a
    if 4 * k >= n:
        return _rotate(Complex(a.im, -a.re), 4 * k - n, 4 * n)
    if 8 * k == n:
        return Complex((a.re + a.im) * math.sqrt(0.5), (a.im - a.re) * math.sqrt(0.5))
    cos, sin = math.cos(math.tau * k / n), math.sin(math.tau * k / n)
    return Complex(ir.multiply_add(a.re, cos, a.im * sin), ir.multiply_add(a.im, cos, a.re * -sin))


def dft(x: Sequence[Complex]) -> list[Complex]:
    """The forward transform of a few points, in straight code."""
    n, half = len(x), len(x) // 2
    if n <= 2:
        return [add(*x), subtract(*x)] if half else list(x)
    prime = next(each for each in range(2, n + 1) if n % each == 0)
    if prime < n:
        parts = [[_rotate(z, k * at, n) for k, z in enumerate(dft(x[at::prime]))] for at in range(prime)]
        joined = [dft(each) for each in zip(*parts, strict=True)]
        return [each[at] for at in range(prime) for each in joined]
    sums = [add(x[t], x[-t]) for t in range(1, half + 1)]
    differences = [subtract(x[t], x[-t]) for t in range(1, half + 1)]
    result = [x[0]] * n
    for k in range(1, half + 1):
        angles = [math.tau * ((t * k + half) % n - half) / n for t in range(1, half + 1)]
        even, odd = x[0], Complex(*[part * math.sin(angles[0]) for part in differences[0]])
        for t, angle in enumerate(angles):
            even = _add_scaled(even, sums[t], math.cos(angle))
            odd = _add_scaled(odd, differences[t], math.sin(angle)) if t else odd
        turned = Complex(odd.im, -odd.re)
        result[0] = add(result[0], sums[k - 1])
        result[k], result[-k] = add(even, turned), subtract(even, turned)
    return result


def load(array: ir.Array, index: ir.Value) -> Complex:
    return Complex(*array.load(index * 2, 2, aligned=True))


def store(array: ir.Array, index: ir.Value, value: Complex) -> None:
    array.store(index * 2, ir.vectorize(*value), aligned=True)


class Ends(NamedTuple):
    """What the spec of every kind of pass has."""

    dtype: str  # That of a real number.
    source: Side
    target: Side
    untangles: bool  # Whether it turns the spectrum of a real signal's pairs into the signal's own.

    def __str__(self) -> str:
        return f"{self.source.expression}; {'untangle; ' * self.untangles}{self.target.expression}"


class Geometry(NamedTuple):
    """The sizes of one pass. Its columns are numbered in C order over (outer, left, done, inner)."""

    radices: tuple[int, ...]
    outer: int
    left: int  # The product of the later passes' points.
    done: int  # That of the earlier passes' points.
    inner: int
    repeats: bool  # Whether a column's first result is written again after its last.

    @property
    def points(self) -> int:
        return math.prod(self.radices)

    @property
    def columns(self) -> int:
        return self.outer * self.left * self.done * self.inner

    @property
    def widths(self) -> tuple[int, int]:
        """The distance between a column's elements, in the source and in the target."""
        return self.left * self.done * self.inner, self.done * self.inner

    def arguments(self, is_narrow: bool, is_fixed: bool) -> list[int]:
        """What a Pass declares between its tables and its scale."""
        radices, outer, left, done, inner, repeats = self
        found = [self.columns]
        if not is_fixed:
            digits = sum(radix << RADIX_BITS * at for at, radix in enumerate(radices))
            found += [self.points, self.points + repeats, digits]
        if not is_fixed or self.widths[0] > 1:
            found += [*self.widths, inner, done, left, tables.root_bits(left * done * self.points)]
            found += Divisors.arguments((outer, left, done, inner), is_narrow)
        return found


class Column(NamedTuple):
    line: ir.Value
    source: ir.Value  # The position of its first element.
    target: ir.Value
    turn: ir.Value  # The number of the root for its element 1.


class Pass:
    """The parameters of one Stockham pass, which transforms `columns` sets of `points` elements.

    Geometry describes the sizes. In every pass but the first, element r of a column is first multiplied by
    root number r * turn of the whole length.

    A column is transformed in place, in stages that decimate in frequency, and `order` then tells where each
    result lies. Read in another order, the same results are the inverse transform.
    """

    def __init__(self, build: ir.Builder, ends: Ends, points: int = 0, is_line: bool = False) -> None:
        """The kernel may be built for a number of points, and for columns that are whole lines."""
        self.build, self.ends, self._is_line, narrow = build, ends, is_line, ends.source.is_narrow
        self.source, self.target = Port(build, ends.source), Port(build, ends.target)
        self.twiddles = build.buffer("twiddles", ends.dtype, readonly=True, restrict=True)
        self._order = build.buffer("order", "int32", readonly=True, restrict=True)
        self._roots = build.buffer("roots", ends.dtype, readonly=True, restrict=True)
        self.columns = declare_count(build, "columns", narrow)
        self.points = (
            build.const(points) if points else build.scalar("points", "int64", bounds=(1, MAX_POINTS))
        )
        if not points:
            self.results = build.scalar("results", "int64", bounds=(1, MAX_POINTS + 1))
            self._radices = build.scalar("radices", "int64", bounds=(0, 1 << 60))
        self.source_width, self.target_width, self._inner, self.done, self._root_step = (
            build.const(1) if is_line else declare_count(build, name, narrow)
            for name in ("source_width", "target_width", "inner", "done", "root_step")
        )
        self._root_bits = build.const(0) if is_line else build.scalar("root_bits", "int64", bounds=(0, 20))
        self._divisors = Divisors(build, 1 if is_line else 4, narrow)
        self._scale = build.scalar("scale", ends.dtype)

    def bounded(self, count: ir.Value) -> ir.Value:
        return bounded(count, self.ends.source.is_narrow)

    def column(self, number: ir.Value) -> Column:
        if self._is_line:
            return Column(number, *[self.build.const(0)] * 3)
        line, block, frequency, inner = self._divisors.unravel(number)
        start, rest = self.bounded(block * self.target_width), self.bounded(frequency * self._inner + inner)
        others = start + rest, start * self.points + rest, frequency * self._root_step
        return Column(line, *map(self.bounded, others))

    def place(self, k: ir.Value) -> ir.Value:
        return ir.assume(self._order[k].astype("int64"), 0, MAX_POINTS - 1)

    def scaled(self, value: Complex) -> Complex:
        return Complex(value.re * self._scale, value.im * self._scale)

    def untangled(self, k: ir.Value, spectrum: Callable[[ir.Value], Complex]) -> tuple[Complex, Complex]:
        """Twice frequencies k and points - k of a real signal. `roots` is then tables.untangling."""
        a, (re, im) = spectrum(k), spectrum(self.points - k)
        total, turned = (
            add(a, Complex(re, -im)),
            multiply(subtract(a, Complex(re, -im)), load(self._roots, k)),
        )
        is_real = (k == 0) | (k == self.points)  # Even if the signal is not finite.
        return (
            Complex(total.re + turned.re, ir.select(is_real, 0, total.im + turned.im)),
            Complex(total.re - turned.re, ir.select(is_real, 0, turned.im - total.im)),
        )

    def root(self, number: ir.Value) -> Complex:
        """The table has the first few roots less 1, so that their error is negligible, then coarse roots."""
        number, count = self.bounded(number), 1 << self._root_bits
        fine = load(self._roots, number & count - 1)
        coarse = load(self._roots, count + (number >> self._root_bits))
        return add(coarse, multiply(coarse, fine))

    def stages(self, after: Callable[[], None] = lambda: None) -> Iterator[tuple[int, ir.Value]]:
        """Loop over the stages. Yields inside a branch for each radix, with the length left to transform."""
        build = self.build
        digits, left = build.variable(self._radices, name="digits"), build.variable(self.points, name="left")
        with build.forever():
            build.break_if(digits.value == 0)
            radix, length = digits.value & (1 << RADIX_BITS) - 1, ir.assume(left.value, 1, MAX_POINTS)
            for each in RADICES:
                with build.when(radix == each):
                    yield each, length
            digits.value, left.value = digits.value >> RADIX_BITS, length // radix
            after()

    def butterfly(
        self,
        radix: int,
        length: ir.Value,
        j: ir.Value,
        read: Callable[[ir.Value], Complex],
        write: Callable[[ir.Value, Complex], None],
    ) -> None:
        """Butterfly j of a block of `length` points. `read` and `write` count rows from the block's row j."""
        span = length // radix
        rows = [span * t for t in range(radix)]
        first, *others = dft([read(row) for row in rows])
        write(rows[0], first)
        with self.build.when(span > 1):
            for t, value in enumerate(others):
                write(rows[t + 1], multiply(value, load(self.twiddles, self.points - length + rows[t] + j)))
        with self.build.otherwise():
            for row, value in zip(rows[1:], others, strict=True):
                write(row, value)
