"""How a length is split into passes, and each pass into the radices of its stages."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from clcore.schedule.kernels.fft import cpu, gpu, tables
from clcore.schedule.kernels.fft.butterflies import MAX_POINTS, RADICES
from clcore.schedule.kernels.heuristics import SMALL_ON_GPU
from clcore.schedule.plans import Machine

_PRIMES = (7, 5, 3, 2)


class Transform(NamedTuple):
    """The attribute of an `fft` op, whose operand is padded with zeros to the length of the transform.

    The result has the first few frequencies, or all of them and then the first again. A real operand or
    result holds the real and the imaginary part of each element in turn along the axis.
    """

    axis: int
    inverse: bool
    passes: tuple[tuple[int, ...], ...]  # The radices of each. Their product is the length.
    is_fixed: bool  # Whether they are for kernels that are built for one length.
    untangles: bool  # Whether the result is twice the spectrum of the real operand itself. It takes one pass.

    @property
    def length(self) -> int:
        return math.prod(map(math.prod, self.passes))

    def tables(self) -> list[Any]:
        """The tables that a node must be given, each as a function and its arguments."""
        n, inverse = self.length, self.inverse
        wanted: list[Any] = [
            (tables.untangling, 2 * n, False) if self.untangles else (tables.split_roots, n, inverse)
        ]
        for radices in self.passes:
            wanted += [(tables.twiddles, radices), (tables.order, radices, inverse)]
        return wanted


def _factors(n: int) -> list[int]:
    found = []
    for prime in _PRIMES:
        while n % prime == 0:
            found.append(prime)
            n //= prime
    return found


def is_smooth(n: int) -> bool:
    return math.prod(_factors(n)) == n


def next_smooth(n: int) -> int:
    """A quick length of at least n. Few are offered, so that they share kernels and tables."""
    return min(odd << ((n - 1) // odd).bit_length() for odd in (1, 3, 5, 7))


def _split(n: int, limit: int, least: int = 1) -> list[int]:
    """The fewest factors, and at least so many, that are within the limit and about equal."""
    parts = [1] * least
    for prime in _factors(n):
        parts[parts.index(min(parts))] *= prime
    return sorted(parts, reverse=True) if max(parts) <= limit else _split(n, limit, least + 1)


def _radices(points: int) -> tuple[int, ...]:
    """For a kernel that serves every length."""
    twos = points & -points
    return (*(_split(twos, max(RADICES)) if twos > 1 else ()), *_factors(points // twos))


def _pass_count(machine: Machine, itemsize: int, outer: int, n: int, inner: int, is_fixed: bool) -> int:
    if machine.is_gpu:
        row, column = gpu.most_points(machine, itemsize, is_fixed)
        return 1 if inner == 1 and n <= row else len(_split(n, max(column, *_PRIMES)))
    # With too few transforms to fill a vector, the columns of two passes fill it.
    longest = MAX_POINTS if outer * inner >= cpu.lane_count(machine, itemsize) else 256
    return 1 if n <= longest else len(_split(n, MAX_POINTS // 2, 2))


def transform_for(
    machine: Machine, itemsize: int, shape: tuple[int, ...], axis: int, inverse: bool
) -> Transform:
    """For complex elements of a shape. `itemsize` is that of a real number."""
    outer, n, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    is_fixed = machine.is_gpu and math.prod(shape) >= SMALL_ON_GPU and n > 1
    # A work-item holds all the points of a butterfly. With 32, too few work-items fit on a compute unit.
    largest = 27 if machine.registers is None and itemsize == 4 else 16
    passes = [
        tuple(_split(points, largest)) if is_fixed else _radices(points)
        for points in _split(n, n, _pass_count(machine, itemsize, outer, n, inner, is_fixed))
    ]
    return Transform(axis, inverse, tuple(passes), is_fixed, False)
