"""Arithmetic that reads the same for real and complex numbers. A real number is a plain IR value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from clcore import ir

Number: TypeAlias = Any  # An ir.Value or a Pair.


@dataclass(frozen=True)
class Pair:
    """A complex number. Beside a real one, it must be the left operand."""

    re: ir.Value
    im: ir.Value

    def __add__(self, other: Pair) -> Pair:
        return Pair(self.re + other.re, self.im + other.im)

    def __sub__(self, other: Pair) -> Pair:
        return Pair(self.re - other.re, self.im - other.im)

    def __neg__(self) -> Pair:
        return Pair(-self.re, -self.im)

    def __mul__(self, other: Number) -> Pair:
        if not isinstance(other, Pair):
            return Pair(self.re * other, self.im * other)
        return Pair(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)

    def __truediv__(self, other: ir.Value) -> Pair:
        return Pair(self.re / other, self.im / other)


def parts(x: Number) -> list[ir.Value]:
    return [x.re, x.im] if isinstance(x, Pair) else [x]


def join(values: Sequence[ir.Value]) -> Number:
    return Pair(*values) if len(values) == 2 else values[0]


def padded(x: Number, count: int) -> list[ir.Operand]:
    """`count` parts of a number, which may be Python's."""
    found: list[ir.Operand] = [*parts(x), 0]
    return found[:count]


def real(x: Number) -> ir.Value:
    return parts(x)[0]


def conj(x: Number) -> Number:
    return Pair(x.re, -x.im) if isinstance(x, Pair) else x


def multiply_add(a: Number, b: Number, c: Number) -> Number:
    """a * b + c, for three numbers of one kind."""
    if not isinstance(a, Pair):
        return ir.multiply_add(a, b, c)
    re, im = ir.multiply_add(a.re, b.re, c.re), ir.multiply_add(a.re, b.im, c.im)
    return Pair(ir.multiply_add(-a.im, b.im, re), ir.multiply_add(a.im, b.re, im))


def pairwise(numbers: Sequence[Number]) -> Number:
    """A sum, in which few additions wait for each other."""
    half = len(numbers) // 2
    return pairwise(numbers[:half]) + pairwise(numbers[half:]) if half else numbers[0]


def squared(x: Number) -> ir.Value:
    """The square of the magnitude."""
    return x.re * x.re + x.im * x.im if isinstance(x, Pair) else x * x


def magnitude(x: Number) -> Number:
    return ir.hypot(x.re, x.im) if isinstance(x, Pair) else abs(x)


def select(condition: ir.Value, a: Number, b: Number) -> Number:
    count = max(len(parts(a)), len(parts(b)))
    return join(
        [ir.select(condition, *pair) for pair in zip(padded(a, count), padded(b, count), strict=True)]
    )


def limits(x: Number) -> tuple[float, float]:
    """The epsilon and the least normal number of a number's dtype."""
    facts = np.finfo(real(x).dtype.numpy)
    return float(facts.eps), float(facts.tiny)


def rescaled(x: Number, largest: ir.Value, direction: ir.Operand) -> Number:
    """x divided (direction -1) or multiplied (1) by the power of two at or below `largest`, which is exact.

    If `largest` is not finite, the result is NaN.
    """
    power = ir.select((largest > 0) & (largest < math.inf), ir.logb(largest), 0).astype("int32") * direction
    return join([ir.select(largest < math.inf, ir.ldexp(part, power), math.nan) for part in parts(x)])


def reflector(alpha: Number, tail: ir.Value, degree: int = 2) -> tuple[ir.Value, Number, Number]:
    """LAPACK's beta and tau for a vector that starts with alpha, and the factor that makes its rest into v's.

    `tail` is the rest's squared norm. The vector comes from data that is scaled to about 1, so one whose
    products of `degree` elements underflow is far below the rounding errors, and is not reflected.
    """
    eps, tiny = limits(alpha)
    first, *others = parts(alpha)
    total = squared(alpha) + tail
    is_done = tail == 0
    for part in others:
        is_done &= part == 0
    is_done |= total < (tiny / eps) ** (2 / degree)
    beta = -ir.copysign(ir.sqrt(total), first)
    gap = join([first - beta, *others])
    tau, factor = gap / -beta, conj(gap) / squared(gap) if others else 1 / gap
    return ir.select(is_done, first, beta), select(is_done, 0, tau), select(is_done, 0, factor)
