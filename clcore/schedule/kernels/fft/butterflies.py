"""What the CPU's and the GPU's passes share: small transforms in registers, twiddles, and the parameters."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from clcore import ir
from clcore.schedule.math.complexes import Complex, add, subtract

RADICES = (8, 4, 2, 3, 5, 7)  # The radices in a kernel that serves every length.
RADIX_BITS = 4  # Such a kernel is given its stages as the digits of one number, the first lowest.
MAX_POINTS = 4096
MAX_COUNT = 1 << 40


def multiply(a: Complex, b: Complex) -> Complex:
    return Complex(ir.multiply_add(a.re, b.re, -(a.im * b.im)), ir.multiply_add(a.re, b.im, a.im * b.re))


def _add_scaled(total: Complex, a: Complex, factor: float) -> Complex:
    return Complex(ir.multiply_add(a.re, factor, total.re), ir.multiply_add(a.im, factor, total.im))


def _rotate(a: Complex, k: int, n: int) -> Complex:
    """a * exp(-2 pi i k / n), for less than half a turn."""
    if k == 0:
        return a
    if 4 * k >= n:
        return _rotate(Complex(a.im, -a.re), k - n // 4, n)
    if 8 * k == n:
        return Complex((a.re + a.im) * math.sqrt(0.5), (a.im - a.re) * math.sqrt(0.5))
    cos, sin = math.cos(math.tau * k / n), math.sin(math.tau * k / n)
    return Complex(ir.multiply_add(a.re, cos, a.im * sin), ir.multiply_add(a.im, cos, a.re * -sin))


def dft(x: Sequence[Complex]) -> list[Complex]:
    """The forward transform of a power of two, or an odd number, of points."""
    n, half = len(x), len(x) // 2
    if n == 1:
        return list(x)
    if n % 2 == 0:
        pairs = list(zip(dft(x[::2]), [_rotate(z, k, n) for k, z in enumerate(dft(x[1::2]))], strict=True))
        return [add(*pair) for pair in pairs] + [subtract(*pair) for pair in pairs]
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


class Pass:
    """The parameters of one Stockham pass, which transforms `columns` sets of `points` elements.

    Element r of column c is at (c // width * points + r) * width + c % width, with one width for the source
    and another for the target. Where earlier passes have done `done` points, element r is first multiplied by
    root number r * (c // inner % done) * root_step of the whole length.

    A column is transformed in place, in stages that decimate in frequency, and `order` then tells where each
    result lies. Read in another order, the same results are the inverse transform.
    """

    def __init__(self, build: ir.Builder, dtype: str, points: int | None = None) -> None:
        self.build = build
        self._source = build.buffer("source", dtype, readonly=True, restrict=True)
        # The offset counts the source's elements, which are real or complex: 1 or 2 numbers.
        offset, parts = (build.scalar(name, "int64", bounds=(0, MAX_COUNT)) for name in ("offset", "parts"))
        self._offset = offset * parts
        self.target = build.buffer("target", dtype, restrict=True)
        self.twiddles = build.buffer("twiddles", dtype, readonly=True, restrict=True)
        self._order = build.buffer("order", "int32", readonly=True, restrict=True)
        self._roots = build.buffer("roots", dtype, readonly=True, restrict=True)
        given = build.scalar("points", "int64", bounds=(1, MAX_POINTS))
        self.points = given if points is None else build.const(points)
        self._radices = build.scalar("radices", "int64", bounds=(0, 1 << 60))
        self.columns, self.source_width, self.target_width, self._inner, self.done, self._root_step = (
            build.scalar(name, "int64", bounds=(1, MAX_COUNT))
            for name in ("columns", "source_width", "target_width", "inner", "done", "root_step")
        )
        self._root_bits = build.scalar("root_bits", "int64", bounds=(0, 20))
        self._scale = build.scalar("scale", dtype)

    def read(self, index: ir.Value, lanes: int = 2, *, aligned: bool = False) -> ir.Value:
        """The source's numbers, from the real part of complex element `index` on."""
        return self._source.load(index * 2 + self._offset, lanes, aligned=aligned)

    def start(self, column: ir.Value, width: ir.Value) -> ir.Value:
        return column // width * self.points * width + column % width

    def place(self, k: ir.Value) -> ir.Value:
        return ir.assume(self._order[k].astype("int64"), 0, MAX_POINTS - 1)

    def scaled(self, value: Complex) -> Complex:
        return Complex(value.re * self._scale, value.im * self._scale)

    def turn(self, column: ir.Value) -> ir.Value:
        """The number of the root for a column's element 1."""
        return column // self._inner % self.done * self._root_step

    def root(self, number: ir.Value) -> Complex:
        """The table has the first few roots less 1, so that their error is negligible, then coarse roots."""
        count = 1 << self._root_bits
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
