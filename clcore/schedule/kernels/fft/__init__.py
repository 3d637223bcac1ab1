"""Fourier transforms whose length has no prime factor above 7, as a few Stockham passes of large radix."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from clcore.ir.dtypes import ITEMSIZES, part_count, part_dtype
from clcore.schedule.expression import FusedLoop
from clcore.schedule.graph import Node
from clcore.schedule.kernels.fft import tables
from clcore.schedule.kernels.fft.butterflies import MAX_POINTS, RADICES, RADIX_BITS
from clcore.schedule.kernels.fft.cpu import EXTRA_ROWS, CpuPass
from clcore.schedule.kernels.fft.gpu import Fixed, GpuPass
from clcore.schedule.kernels.heuristics import SMALL_ON_GPU, group_size
from clcore.schedule.kernels.maps import schedule_map
from clcore.schedule.plans import Argument, Machine, Memory, Offset, Plan, Scalar, View
from clcore.schedule.sizes import ceil_div, ceil_power, dense_strides, floor_power, size_class

_PRIMES = (7, 5, 3, 2)
_TILE_BYTES = 32 << 10
_LEAST_COLUMNS = 4  # Side by side in a GPU's tile: so many fill a memory transaction.
_POINTS_PER_ITEM = 1 << 14  # On a CPU, fewer are not worth another thread.


@dataclass(frozen=True)
class FftSchedule:
    width: int  # The lanes of a CPU's vectors, or the work-items of a GPU's group.
    items: int  # On a CPU, the work-items for each compute unit.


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
    return min(odd << (ceil_div(n, odd) - 1).bit_length() for odd in (1, 3, 5, 7))


def _split(n: int, limit: int, least: int = 1) -> list[int]:
    """The fewest factors, and at least so many, that are within the limit and about equal."""
    parts = [1] * least
    for prime in _factors(n):
        parts[parts.index(min(parts))] *= prime
    return sorted(parts, reverse=True) if max(parts) <= limit else _split(n, limit, least + 1)


def _radices(points: int, largest: int) -> tuple[int, ...]:
    twos = points & -points
    return (*(_split(twos, largest) if twos > 1 else ()), *_factors(points // twos))


def _lanes(machine: Machine, itemsize: int) -> int:
    return min(machine.vector_bytes // itemsize, 16)


def _capacity(machine: Machine, itemsize: int) -> int:
    return floor_power(min(machine.local_mem_size, _TILE_BYTES) // (2 * itemsize))


def _pass_count(machine: Machine, itemsize: int, shape: tuple[int, ...]) -> int:
    """`itemsize` is that of a real number."""
    (outer, n, inner), capacity = shape, _capacity(machine, itemsize)
    if machine.is_gpu:
        return 1 if inner == 1 and n <= capacity else len(_split(n, capacity // _LEAST_COLUMNS))
    # With too few transforms to fill a vector, the columns of two passes fill it.
    longest = MAX_POINTS if outer * inner >= _lanes(machine, itemsize) else 256
    return 1 if n <= longest else len(_split(n, MAX_POINTS // 2, 2))


def _passes(machine: Machine, shape: tuple[int, ...], count: int) -> list[tuple[int, ...]]:
    """The radices of each of so many passes."""
    is_fixed = machine.is_gpu and math.prod(shape) >= SMALL_ON_GPU
    return [
        _radices(points, 16 if is_fixed else max(RADICES)) for points in _split(shape[1], shape[1], count)
    ]


def tables_for(machine: Machine, itemsize: int, shape: tuple[int, ...], inverse: bool) -> list[Any]:
    """The tables that a node must be given, each as a function and its arguments."""
    wanted: list[Any] = [(tables.split_roots, shape[1], inverse)]
    for radices in _passes(machine, shape, _pass_count(machine, itemsize, shape)):
        wanted += [(tables.twiddles, radices), (tables.order, radices, inverse)]
    return wanted


def schedule_fft(plan: Plan, number: int, x: View, scale: View, roots: View, *others: View) -> None:
    node, machine = plan.graph.nodes[number], plan.machine
    (_, n, inner), size, dtype = node.shape, node.size, part_dtype(node.dtype)
    is_misaligned = machine.is_gpu and x.alignment * part_count(x.dtype) % 2
    if is_misaligned or x.strides != dense_strides(node.domain):
        source, x = FusedLoop.of(x, node.domain), plan.scratch_view(x.dtype, node.domain)
        schedule_map(plan, source.stored_to(x).collapsed())
    itemsize, is_fixed = ITEMSIZES[dtype], machine.is_gpu and size >= SMALL_ON_GPU
    widest = group_size(machine) if machine.is_gpu else _lanes(machine, itemsize)
    chosen = plan.choose(
        f"fft {node.dtype} {'x'.join([size_class(extent) for extent in node.shape])}",
        FftSchedule(widest, 4),
        lambda: [
            FftSchedule(width, items)
            for width in (widest, widest // 2, widest // 4)
            for items in ([4] if machine.is_gpu else [1, 4, 16])
            if width > 1
        ],
    )
    # The tables fix the passes, even if this plan is for less local memory than they were made for.
    width, passes, done = chosen.width, _passes(machine, node.shape, len(others) // 2), 1
    for radices, twiddles, order in zip(passes, others[::2], others[1::2], strict=True):
        points = math.prod(radices)
        columns, widths, is_last = size // points, (n // points * inner, done * inner), done * points == n
        digits = 0 if is_fixed else sum(radix << RADIX_BITS * at for at, radix in enumerate(radices))
        target = plan.result_view(number) if is_last else plan.scratch_view(node.dtype, node.shape)
        arguments: list[Argument] = [Memory(x.slot), Offset(x.slot, x.offset), part_count(x.dtype)]
        arguments += [Memory(view.slot) for view in (target, twiddles, order, roots)]
        arguments += [points, digits, columns, *widths, inner, done]
        arguments += [n // (done * points), tables.root_bits(n)]
        arguments.append(Scalar(scale.slot) if is_last else 1.0)
        if machine.is_gpu:
            # A small problem takes narrow tiles, to reach more of the device.
            capacity = max(_capacity(machine, itemsize), ceil_power(points))
            wanted = width if is_fixed else max(columns // (2 * machine.compute_units), _LEAST_COLUMNS)
            bits = min(capacity // points, width, wanted).bit_length() - 1
            fixed = Fixed(radices, bits, widths[0] == 1, widths[1] == 1, done == 1) if is_fixed else None
            items = ceil_div(columns, 1 << bits) * width
            plan.launch(GpuPass(dtype, width, capacity, fixed), [items], [width], [*arguments, bits])
        else:
            most = chosen.items * machine.compute_units
            items = min(ceil_div(columns, width), ceil_div(size, _POINTS_PER_ITEM), most)
            scratch = plan.scratch(dtype, items * (points + EXTRA_ROWS) * 2 * width)
            plan.launch(CpuPass(dtype, width), [items], [1], [*arguments, Memory(scratch)])
        x, done = target, done * points


def reference(node: Node, x: Any, scale: Any, *_: Any) -> Any:
    x = x[..., 0] + 1j * x[..., 1] if node.reduced else x
    return scale * (np.fft.ifft(x, axis=1, norm="forward") if node.attribute else np.fft.fft(x, axis=1))
