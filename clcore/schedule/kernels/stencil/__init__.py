"""The schedule of a stencil: the order of its axes, the shape of its tiles, and where they lie."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from clcore.ir.dtypes import ITEMSIZES
from clcore.schedule.emit.loops import WORK_PER_ITEM
from clcore.schedule.expression import Epilogue, FusedLoop, Term
from clcore.schedule.kernels.heuristics import group_size
from clcore.schedule.kernels.stencil.tiles import MODES, NARROW, Stencil, StencilSchedule
from clcore.schedule.kernels.stencil.windows import Window
from clcore.schedule.plans import Argument, Machine, Memory, Offset, Plan, Scalar, View
from clcore.schedule.sizes import ceil_div, maximum, minimum, size_class

SMALL = 1 << 14  # Below so many elements, one plain kernel serves every shape and rank.
_SHORT = 16  # A last axis below this leaves most lanes or work-items idle.
_CPU_TILE, _GPU_TILE = 128 << 10, 24 << 10  # The most bytes of local memory.


def schedule_stencil(
    plan: Plan,
    number: int,
    x: FusedLoop,
    fill: View,
    taps: View,
    weights: View,
    after: Epilogue | None = None,
) -> None:
    node, machine = plan.graph.nodes[number], plan.machine
    window, itemsize = node.attribute, ITEMSIZES[node.dtype]
    assert isinstance(window, Window)
    result = after.fused if after else FusedLoop(node.shape, (Term("given", node.dtype),), (0,), (), ())
    target = plan.store(after.number if after else number)
    result = result.stored_to(View.dense(target, plan.graph.nodes[target].dtype, node.shape))
    axes, shape = _axes(window, x, result)
    x, result = (each.with_axes(axes)._replace(shape=shape) for each in (x, result))
    halos = [window.shape[axis] - 1 for axis in axes]

    is_small = node.size < SMALL
    has_network = bool(window.taps) and not is_small and window.tap_count <= 64 * itemsize
    room = min(machine.local_mem_size, _GPU_TILE if machine.is_gpu else _CPU_TILE) // itemsize
    default = _default(machine, len(shape), itemsize, x.is_complex or result.is_complex, has_network)
    while default.unroll > 1 and (
        (not is_small and shape[-1] <= default.step // 2)
        or _volume(_least_tile(shape, default), halos) > room
    ):
        default = replace(default, unroll=default.unroll // 2)
    schedule = plan.choose(
        f"stencil {window.combine} {node.dtype} {'x'.join(map(str, window.shape))} {size_class(node.size)}"
        f" of {default.lanes} lanes",
        default,
        lambda: [replace(default, unroll=unroll) for unroll in (1, 2, 4, 8)[: 2 if has_network else 4]],
    )
    least = _volume(_least_tile(shape, schedule), halos)
    tile = _tile(shape, halos, schedule, room if least <= room else 4 * least, machine)
    grid = [ceil_div(extent, size) for extent, size in zip(shape, tile, strict=True)]
    pitches = [_volume(tile[axis + 1 :], halos[axis + 1 :]) for axis in range(len(shape))]
    groups = tile_count = math.prod(grid)
    if not machine.is_gpu:
        wanted = maximum(node.size * (window.tap_count + 8) // WORK_PER_ITEM, 1)
        groups = minimum(groups, wanted, 32 * machine.compute_units)

    (operand, arguments), (stored, more) = x.describe(plan), result.describe(plan)
    arguments += [*more, Scalar(fill.slot)]
    for table in (taps, weights)[: 1 + window.weighted]:
        arguments += [Memory(table.slot), Offset(table.slot, table.offset)]
    arguments += [
        MODES[window.mode],
        window.rank,
        window.tap_count,
        tile_count,
        *shape,
        *tile,
        *grid,
        *pitches,
    ]
    arguments += [halo for halo in halos if halo]
    arguments += [window.before[axis] for axis in axes if window.shape[axis] > 1]
    volume = _volume(tile, halos)
    if least > room:
        fitting = max(min(machine.max_alloc_size, 1 << 28) // (volume * itemsize), 1)
        groups = minimum(groups, 4 * machine.compute_units, fitting)
        scratch: list[Argument] = [Memory(plan.scratch(node.dtype, groups * volume)), volume]
        arguments += scratch
    bits = 8 * itemsize
    spec = Stencil(
        operand,
        stored,
        node.dtype,
        window.combine,
        window.weighted,
        tuple([halo > 0 for halo in halos]),
        tuple([axes.index(axis) for axis, size in enumerate(window.shape) if size > 1]),
        (window.taps, window.rank) if has_network else None,
        f"uint{bits if window.combine == 'rank' and window.tap_count < 1 << bits else 32}",
        room if least <= room else 0,
        machine.is_gpu and maximum(*shape, tile_count, volume) <= NARROW,
        schedule,
    )
    plan.launch(spec, (groups * schedule.across, schedule.down), (schedule.across, schedule.down), arguments)


def _axes(window: Window, *loops: FusedLoop) -> tuple[list[int], tuple[int, ...]]:
    """The kernel's axes and their extents. Neighbours with no halo are merged into the later of them."""
    views, shape = [view for loop in loops for view in loop.views], loops[0].shape
    extents: dict[int, int] = {}
    for axis, extent in enumerate(shape):
        if window.shape[axis] == 1:
            if extent == 1:
                continue
            last = max(extents, default=None)
            if (
                last is not None
                and window.shape[last] == 1
                and all(view.strides[last] == view.strides[axis] * extent for view in views)
            ):
                extent *= extents.pop(last)
        extents[axis] = extent
    axes = list(extents) or [0]
    if len(axes) > 1 and math.prod(shape) >= SMALL and extents[axes[-1]] < _SHORT:
        long = [axis for axis in axes if extents[axis] >= _SHORT][-1:]
        axes = [axis for axis in axes if axis not in long] + long
    return axes, tuple([extents.get(axis, 1) for axis in axes])


def _default(
    machine: Machine, rank: int, itemsize: int, is_complex: bool, has_network: bool
) -> StencilSchedule:
    unroll = 1 if has_network else 8 if machine.is_gpu and not is_complex else 4
    if machine.is_gpu:
        group = group_size(machine)
        across = group if rank == 1 else min(group, 32)
        return StencilSchedule(1, unroll, across, group // across)
    lanes = (1 if has_network else 2) * machine.vector_bytes // itemsize
    return StencilSchedule(max(min(lanes, 8 if is_complex else 16), 1), unroll, 1, 1)


def _volume(tile: Sequence[int], halos: Sequence[int]) -> int:
    return math.prod([size + halo for size, halo in zip(tile, halos, strict=True)])


def _least_tile(shape: Sequence[int], schedule: StencilSchedule) -> list[int]:
    """The smallest tile that has work for a whole group."""
    tile = [1] * (len(shape) - 1)
    for axis in reversed(range(len(tile))):
        while math.prod(tile) < schedule.down and tile[axis] < shape[axis]:
            tile[axis] *= 2
    return [*tile, schedule.step]


def _tile(
    shape: Sequence[int], halos: Sequence[int], schedule: StencilSchedule, room: int, machine: Machine
) -> list[int]:
    """Double a tile while it has room, each time on the axis where the most work is wasted."""
    tile, most = _least_tile(shape, schedule), 1 << (12 if machine.is_gpu else 15)
    # Starting a row costs as much as copying so many elements.
    wastes = [*[halo + 0.5 for halo in halos[:-1]], halos[-1] + (16 if machine.is_gpu else 256)]
    while math.prod(tile) < most:
        for axis in sorted(range(len(tile)), key=lambda axis: -wastes[axis] / tile[axis]):
            doubled = [*tile[:axis], 2 * tile[axis], *tile[axis + 1 :]]
            if _volume(doubled, halos) <= room and tile[axis] < shape[axis]:
                tile = doubled
                break
        else:
            break
    return tile
