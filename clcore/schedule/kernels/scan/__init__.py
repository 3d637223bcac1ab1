"""Running sums, products and extremes along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from clcore.schedule.emit.monoids import Custom, Monoid
from clcore.schedule.expression import FusedLoop, Term
from clcore.schedule.kernels.heuristics import group_size
from clcore.schedule.kernels.scan.kernels import Serial, Stage, Tiles, Vectors
from clcore.schedule.plans import KernelSpec, Memory, Plan, View
from clcore.schedule.sizes import ceil_div, isqrt, minimum, round_up, size_class

_SHORT = 32  # A line that one work-item walks alone.
_CHEAP = 16  # The most that an op may cost if a GPU's kernel is to hold a copy of it for each of many lanes.
_MOST_CHUNKS = 1024  # Each chunk reads the totals of all those before it.


@dataclass(frozen=True)
class VectorSchedule:
    lanes: int
    span: int  # The least length of a chunk.


@dataclass(frozen=True)
class SerialSchedule:
    lanes: int
    vectors: int
    workers: int  # For each compute unit: lines are cut into chunks until there are so many work-items.


@dataclass(frozen=True)
class TileSchedule:
    group: int
    vectors: int
    groups: int  # For each compute unit.


class _Layout(NamedTuple):
    spec: Callable[[Stage], KernelSpec]
    group: int
    workers: int  # The work-items for one chunk of every line.
    chunks: int  # At most.
    quantum: int = 1  # A chunk's length is a multiple of this.


def schedule_scan(plan: Plan, number: int, x: FusedLoop) -> None:
    attribute = plan.graph.nodes[number].attribute
    assert isinstance(attribute, tuple)
    scan_into(plan, plan.result_view(number), x, *attribute)


def scan_into(plan: Plan, target: View, source: FusedLoop, op: str | Custom, axis: int) -> None:
    rank, given = len(source.shape), len(source.terms)
    terms = (Term("given", target.dtype), Term("store", target.dtype, (given,), len(source.views)))
    fused = source._replace(terms=source.terms + terms, views=(*source.views, target), row_rank=1)
    fused = fused.with_axes([*(other for other in range(rank) if other != axis % rank), axis]).collapsed()
    lines, length = math.prod(fused.shape[:-1]), fused.shape[-1]
    monoid = Monoid(op, target.dtype, is_gpu=plan.machine.is_gpu)
    problem = f"{monoid} {size_class(lines)} lines of {size_class(length)}"
    if plan.machine.is_gpu:
        monoid = replace(monoid, scaled=monoid.can_overflow and length > _SHORT * 32)
        layout = _on_gpu(plan, fused, monoid, problem)
    else:
        layout = _on_cpu(plan, fused, monoid, problem)
    span = round_up(ceil_div(length, max(min(layout.chunks, _MOST_CHUNKS), 1)), layout.quantum)
    chunks = ceil_div(length, span)
    expression, arguments = fused.describe(plan)
    count = lines * chunks * len(monoid.dtypes) if chunks > 1 else 1
    arguments += [Memory(plan.scratch(dtype, count)) for dtype in dict.fromkeys(monoid.dtypes)]
    arguments += [*fused.shape[1:-1], lines, length, chunks, span]
    items = round_up(layout.workers * chunks, layout.group)
    for is_first in (True, False) if chunks > 1 else (False,):
        plan.launch(layout.spec(Stage(expression, monoid, is_first)), [items], [layout.group], arguments)


def _on_cpu(plan: Plan, fused: FusedLoop, monoid: Monoid, problem: str) -> _Layout:
    machine, (across, length) = plan.machine, fused.shape[-2:]
    lines, splits = fused.size // length, not monoid.can_overflow
    lanes = max(min(machine.vector_bytes // monoid.part.itemsize, 16) // len(monoid.dtypes), 2)
    if fused.views[-1].strides[-1] == 1 and length > _SHORT and splits:
        chosen = plan.choose(
            f"scan along {problem}",
            VectorSchedule(lanes, 1 << 14),
            lambda: [
                VectorSchedule(n, 1 << bits) for n in {lanes, lanes // 2} - {1} for bits in (14, 17, 40)
            ],
        )
        chunks = length // chosen.span if lines < 2 * machine.compute_units and length >= 1 << 17 else 1
        return _Layout(partial(Vectors, lanes=chosen.lanes), 1, lines, chunks, chosen.lanes)
    if fused.views[-1].strides[-2] != 1 or across < lanes or lines == 1:
        group = group_size(machine, most=64) if lines >= 1024 else 1
        chunks = min(2 * machine.compute_units // lines, length >> 15) if splits else 1
        return _Layout(partial(Serial, group=group), group, lines, chunks)
    # Whole pages of each row, where there are enough of them to go round, so that the hardware prefetches.
    vectors = 64 if lines >= 64 * lanes * machine.compute_units else 8
    serial = plan.choose(
        f"scan across {problem}",
        SerialSchedule(lanes, vectors, 1),
        lambda: [SerialSchedule(lanes, count, workers) for count in (8, 64, 256) for workers in (1, 4)],
    )
    workers = lines // across * ceil_div(across, serial.lanes * serial.vectors)
    chunks = min(serial.workers * machine.compute_units // workers, fused.size >> 16, length >> 4)
    spec = partial(Serial, group=1, lanes=serial.lanes, vectors=serial.vectors)
    return _Layout(spec, 1, workers, chunks if splits else 1)


def _on_gpu(plan: Plan, fused: FusedLoop, monoid: Monoid, problem: str) -> _Layout:
    machine, (across, length) = plan.machine, fused.shape[-2:]
    lines, splits = fused.size // length, not monoid.can_overflow
    if length <= _SHORT or not splits or (fused.views[-1].strides[-2] == 1 and across >= 32):
        workers = plan.choose(
            f"scan across {problem}",
            SerialSchedule(1, 1, 1024),
            lambda: [SerialSchedule(1, 1, count) for count in (1, 256, 4096)],
        ).workers
        chunks = minimum(workers * machine.compute_units // lines, isqrt(length), length // _SHORT)
        group = group_size(machine, most=128)
        return _Layout(partial(Serial, group=group), group, lines, chunks if splits else 1)
    state_bytes = sum([dtype.itemsize for dtype in monoid.dtypes])
    is_long = monoid.scaled or monoid.cost > _CHEAP
    lanes = 1 if is_long else min(16 // state_bytes, 4)

    def fitting(most: int, vectors: int, groups: int) -> TileSchedule:
        return TileSchedule(group_size(machine, 2 * state_bytes * (vectors + 1), most=most), vectors, groups)

    chosen = plan.choose(
        f"scan along {problem}",
        fitting(256, 4 if length > 1024 * lanes // 2 and not is_long else 1, 8),
        lambda: [fitting(most, n, groups) for most in (128, 256) for n in (1, 2, 4) for groups in (2, 4, 8)],
    )
    team = next((size for size in (16, 64) if length <= 2 * size * lanes * chosen.vectors), chosen.group)
    team = min(team, chosen.group)
    groups, tile = ceil_div(lines, chosen.group // team), team * lanes * chosen.vectors
    chunks = chosen.groups * machine.compute_units // groups if length > 4 * tile else 1
    aligned = fused.is_aligned(lanes)
    spec = partial(Tiles, group=chosen.group, team=team, lanes=lanes, vectors=chosen.vectors, aligned=aligned)
    # Two launches read the input twice, which pays only while the device is far from full.
    return _Layout(spec, chosen.group, groups * chosen.group, chunks if chunks >= 4 else 1, tile)
