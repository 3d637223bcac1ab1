"""Schedules for storing or combining values at computed positions: indexed writes, ufunc.at, histograms."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise

from clcore.schedule.expression import FusedLoop
from clcore.schedule.kernels.heuristics import group_size
from clcore.schedule.kernels.scatter.kernels import Direct, Histogram, Merge, Update, Walk
from clcore.schedule.kernels.scatter.ordered import InOrder, Ordered
from clcore.schedule.plans import Argument, Machine, Memory, Offset, Plan, View
from clcore.schedule.sizes import ceil_div, minimum, round_up, size_class

_LINE = 16  # Elements that surely span a cache line, which two cores must not share.
_FEW_BINS = 512  # Four copies still fit the first-level cache.
_LOCAL_BYTES = 32 << 10  # Several groups with so much share a compute unit.
_MOST_LOCAL_BYTES = 192 << 10  # More would leave Hopper too little cache for the loads in flight.
_UPDATES_PER_BIN = 4  # A private copy must be cleared and merged, which pays only with so many.
_MANY_WORKERS = 64


@dataclass(frozen=True)
class WalkSchedule:
    lanes: int
    workers: int  # For each compute unit.


@dataclass(frozen=True)
class TileSchedule:
    items: int
    groups: int  # For each compute unit, each with a local histogram. 0 for none.


def schedule_scatter(plan: Plan, number: int, target: View, operands: FusedLoop) -> None:
    """Carry out a scatter node. The results of `operands` are its position, value and mask."""
    scatter_to(plan, plan.graph.nodes[number].attribute, target, plan.graph.nodes[number].extent, operands)


def scatter_to(plan: Plan, combine: Hashable, target: View, extent: int, operands: FusedLoop) -> None:
    memory: list[Argument] = [Memory(target.slot), Offset(target.slot, target.offset)]
    if isinstance(combine, InOrder):
        _in_order(plan, combine, target.dtype, memory, operands)
        return
    assert combine is None or isinstance(combine, str)
    update = Update(combine, target.dtype)
    problem = f"scatter {update} {size_class(operands.size)} into {size_class(extent)}"
    family = _in_tiles if plan.machine.is_gpu and _has_atomics(plan.machine, update) else _in_walks
    family(plan, update, memory, extent, operands, problem)


def _pieces(machine: Machine, count: int, workers: int = 1) -> list[tuple[int, list[Argument]]]:
    """The launches that keep each worker's walk short: how many elements each takes, and which."""
    if machine.longest_walk is None or count <= (most := workers * machine.longest_walk):
        return [(count, [count])]
    starts = [piece * most for piece in range(ceil_div(count, most))]
    return [(stop - start, [stop, start]) for start, stop in pairwise([*starts, count])]


def _in_order(plan: Plan, combine: InOrder, dtype: str, target: list[Argument], operands: FusedLoop) -> None:
    expression, arguments = operands.describe(plan)
    arguments += operands.shape[1:]
    group = group_size(plan.machine, most=64) if combine.is_grouped else 1
    pieces = _pieces(plan.machine, operands.size)  # Every update may be of one position.
    spec = Ordered(expression, combine, dtype, group, len(pieces) > 1)
    for count, bounds in pieces:
        items = round_up(count, group) if combine.is_grouped else 1
        plan.launch(spec, [items], [group], [*arguments, *bounds, *target])


def spreads_on_gpu(machine: Machine, update: Update, count: int, extent: int) -> bool:
    """Whether a scatter with no order would have work for many work-items."""
    return _has_atomics(machine, update) or count // (_UPDATES_PER_BIN * extent) >= _MANY_WORKERS


def _has_atomics(machine: Machine, update: Update) -> bool:
    if update.combine is None or update.can_split:
        return True
    return update.part.bits == 32 or (update.part.bits == 64 and machine.int64_atomics)


def _in_walks(
    plan: Plan, update: Update, target: list[Argument], extent: int, operands: FusedLoop, problem: str
) -> None:
    machine, count = plan.machine, operands.size
    chosen = plan.choose(
        problem,
        WalkSchedule(1, 32) if machine.is_gpu else WalkSchedule(8, 2),
        lambda: [WalkSchedule(lanes, workers) for lanes in (1, 4, 8) for workers in (1, 2, 8)],
    )
    workers = min(chosen.workers * machine.compute_units, count >> (10 if machine.is_gpu else 15))
    if update.combine:
        workers = min(workers, count // (_UPDATES_PER_BIN * extent))
    private = bool(update.combine) and workers > 1
    expression, arguments = operands.describe(plan)
    arguments += operands.shape[1:]
    pieces = _pieces(machine, count, workers if private else 1)
    spec = Walk(expression, update, chosen.lanes, private, len(pieces) > 1)
    if not private:
        for _, bounds in pieces:
            plan.launch(spec, [max(workers, 1)], [1], [*arguments, *bounds, *target])
        return
    pitch, group = extent + 1 + _LINE, group_size(machine, most=64)
    ways = min(chosen.lanes, 4) if extent <= _FEW_BINS else 1
    partial = Memory(plan.scratch(update.dtype, workers * ways * pitch))
    items = round_up(extent * update.parts, group)
    for _, bounds in pieces:
        plan.launch(spec, [workers], [1], [*arguments, *bounds, partial, pitch, ways])
        plan.launch(Merge(update, group), [items], [group], [*target, partial, extent, pitch, workers * ways])


def _in_tiles(
    plan: Plan, update: Update, target: list[Argument], extent: int, operands: FusedLoop, problem: str
) -> None:
    machine, count, size = plan.machine, operands.size, extent * update.parts
    group = group_size(machine)
    capacity = min(machine.local_mem_size, _LOCAL_BYTES) // update.part.itemsize
    chosen = plan.choose(
        problem,
        TileSchedule(4, 6),
        lambda: [
            TileSchedule(n, groups) for n in (1, 4, 8) for groups in ((0, 2, 6) if update.combine else (6,))
        ],
    )
    expression, arguments = operands.describe(plan)
    arguments += [*operands.shape[1:], count, *target]
    tiles, split = ceil_div(count, group * chosen.items), update.can_split and not machine.int64_atomics
    groups = min(chosen.groups * machine.compute_units, ceil_div(tiles, 4), count // (4 * size))
    most = min(machine.most_local_mem, _MOST_LOCAL_BYTES) // update.part.itemsize
    if update.combine and size <= capacity and groups:
        spread = min((capacity // size).bit_length() - 1, 5)
        spec = Histogram(expression, update, group, chosen.items, split, capacity)
        plan.launch(spec, [groups * group], [group], [*arguments, extent, spread])
    elif update.combine and chosen.groups and size <= min(3 * most, count // machine.compute_units):
        # Each compute unit has one large group, which holds as many of the bins as it can.
        group, held = min(machine.max_work_group_size, 1024), minimum(extent, most // update.parts)
        spec = Histogram(expression, update, group, chosen.items, split, most, overflows=True)
        plan.launch(spec, [machine.compute_units * group], [group], [*arguments, held, 0])
    else:
        plan.launch(
            Direct(expression, update, group, chosen.items, split), [tiles * group], [group], arguments
        )
