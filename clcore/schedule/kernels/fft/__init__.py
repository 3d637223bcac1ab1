"""Fourier transforms whose length has no prime factor above 7, as a few Stockham passes of large radix."""

from __future__ import annotations

import math
from typing import NamedTuple

from clcore.schedule.emit.grid import SMALL_ON_GPU, ceil_divide, floor_power
from clcore.schedule.kernels.fft.butterflies import MAX_POINTS, RADICES, RADIX_BITS
from clcore.schedule.kernels.fft.cpu import EXTRA_ROWS, CpuPass
from clcore.schedule.kernels.fft.gpu import Fixed, GpuPass
from clcore.schedule.kernels.fft.tables import root_bits
from clcore.schedule.plans import ITEMSIZES, Machine, Recipe

_PRIMES = (7, 5, 3, 2)
_TILE_BYTES = 32 << 10
_LEAST_COLUMNS = 4  # Side by side in a GPU's tile: so many fill a memory transaction.
_POINTS_PER_ITEM = 1 << 14  # On a CPU, fewer are not worth another thread.


class Step(NamedTuple):
    """A launch. It takes five arrays (see Pass), `numbers`, the scale, then `tail` or the scratch."""

    recipe: Recipe
    global_size: int
    local_size: int
    radices: tuple[int, ...]
    numbers: tuple[int, ...]
    tail: tuple[int, ...] = ()
    scratch: int = 0  # In real numbers.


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
    return min(odd << (ceil_divide(n, odd) - 1).bit_length() for odd in (1, 3, 5, 7))


def _split(n: int, limit: int, least: int = 1) -> list[int]:
    """The fewest factors, and at least so many, that are within the limit and about equal."""
    parts = [1] * least
    for prime in _factors(n):
        parts[parts.index(min(parts))] *= prime
    return sorted(parts, reverse=True) if max(parts) <= limit else _split(n, limit, least + 1)


def _radices(points: int, largest: int) -> tuple[int, ...]:
    twos = points & -points
    return (*(_split(twos, largest) if twos > 1 else ()), *_factors(points // twos))


def schedule_fft(machine: Machine, dtype: str, outer: int, n: int, inner: int) -> list[Step]:
    """The passes along the middle axis of a dense complex array, whose parts have this dtype."""
    size, itemsize = outer * n * inner, ITEMSIZES[dtype]
    lanes = min(machine.vector_bytes // itemsize, 16)
    capacity = floor_power(min(machine.local_mem_size, _TILE_BYTES) // (2 * itemsize))
    if machine.is_gpu:
        parts = [n] if inner == 1 and n <= capacity else _split(n, capacity // _LEAST_COLUMNS)
    else:  # With too few transforms to fill a vector, the columns of two passes fill it.
        parts = [n] if n <= (MAX_POINTS if size // n >= lanes else 256) else _split(n, MAX_POINTS // 2, 2)
    steps, done = [], 1
    for points in parts:
        columns, widths = size // points, (n // points * inner, done * inner)
        is_fixed = machine.is_gpu and size >= SMALL_ON_GPU
        radices = _radices(points, 16 if is_fixed else max(RADICES))
        digits = 0 if is_fixed else sum(radix << RADIX_BITS * at for at, radix in enumerate(radices))
        numbers = (points, digits, columns, *widths, inner, done, n // (done * points), root_bits(n))
        if machine.is_gpu:
            group = floor_power(min(machine.max_work_group_size, 256))
            # A small problem takes narrow tiles, to reach more of the device.
            wanted = group if is_fixed else max(columns // (2 * machine.compute_units), _LEAST_COLUMNS)
            bits = min(capacity // points, group, wanted).bit_length() - 1
            fixed = Fixed(radices, bits, widths[0] == 1, widths[1] == 1, done == 1) if is_fixed else None
            recipe, groups = GpuPass(dtype, group, capacity, fixed), ceil_divide(columns, 1 << bits)
            steps.append(Step(recipe, groups * group, group, radices, numbers, (bits,)))
        else:
            items = min(
                ceil_divide(columns, lanes), ceil_divide(size, _POINTS_PER_ITEM), 4 * machine.compute_units
            )
            scratch = items * (points + EXTRA_ROWS) * 2 * lanes
            steps.append(Step(CpuPass(dtype, lanes), items, 1, radices, numbers, scratch=scratch))
        done *= points
    return steps
