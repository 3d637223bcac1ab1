"""Stable sorts along the last axis: by comparison for short rows, and by radix for long ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from clcore.ir.dtypes import ITEMSIZES
from clcore.schedule.expression import FusedLoop
from clcore.schedule.kernels.scan import scan_into
from clcore.schedule.kernels.sort import bitonic, chained, cpu, gpu, partial, select
from clcore.schedule.kernels.sort.keys import Job, Keys
from clcore.schedule.kernels.sort.network import NetworkSort
from clcore.schedule.kernels.sort.pack import packed
from clcore.schedule.plans import Argument, Machine, Memory, Plan, View
from clcore.schedule.sizes import ceil_div, round_up


@dataclass(frozen=True)
class CacheSchedule:
    bits: int  # The width of a digit.
    tile_bytes: int  # What a work-item sorts at once.


@dataclass(frozen=True)
class NetworkSchedule:
    vectors: int  # Those of a block, which is sorted in registers.


def ranks_to_select(
    machine: Machine, dtype: str, length: int, start: int, stop: int
) -> tuple[int, int] | None:
    """The first and the count of some ranks that include a range, if selecting them beats a sort."""
    if Keys.of(dtype).words == 2:
        return None
    for first, count in (0, stop), (start, length - start):
        if partial.suits_an_end(machine, length, count):
            return first, count
    return (start, stop - start) if stop - start <= 2 and select.beats_sorting(machine, length, 1) else None


def schedule_sort(plan: Plan, number: int, x: View) -> None:
    """Store a sort or argsort node, or those of its ranks that narrowing has left."""
    node, machine = plan.graph.nodes[number], plan.machine
    (*batch, count), length = node.shape, node.domain[-1]
    x = x._replace(strides=(*x.strides[: len(batch)], x.strides[-1]))
    # On a GPU, neighbouring work-items take neighbouring rows if those are tiny, so columns need no copy.
    is_tiny = machine.is_gpu and length <= min(64, bitonic.capacity(machine, Keys.of(x.dtype), True))
    x = packed(plan, x, (*batch, length), any_step=is_tiny)
    job = Job.of(plan, number, x)
    if is_tiny:
        bitonic.launch(job, x.strides[1])
    elif not node.reduced:
        _sort(job)
    elif node.extent in (0, length - count) and partial.suits_an_end(machine, length, count):
        partial.select_end(job, count, node.extent != 0, _sort)
    else:
        partial.select_ranks(job, node.extent, count)


def _sort(job: Job) -> None:
    (_on_gpu if job.plan.machine.is_gpu else _on_cpu)(job)


def _radix(job: Job, bits: int, launch: Callable[[list[Argument], list[Argument]], None]) -> None:
    """Call launch(source, destination) with each pass's arguments. Passes take turns between two slots."""
    plan, shifts, size = job.plan, job.keys.shifts(bits), job.rows * job.length
    unused = plan.scratch("int64", 2)

    def scratch(dtype: str, passes: int) -> int:
        return plan.scratch(dtype, size) if len(shifts) >= passes else unused

    # By how many passes are still to come, odd or even. The last pass of argsort writes only its result.
    elements = [scratch(job.dtype, 3) if job.positions else job.result, scratch(job.dtype, 2)]
    positions = [scratch(job.index, 3), scratch(job.index, 2)] if job.positions else []
    source = job.source
    for number, shift in enumerate(shifts):
        left = len(shifts) - 1 - number
        destination: list[Argument] = [Memory(elements[left % 2])]
        if job.positions:
            destination += [Memory(positions[1 - left % 2]), Memory(positions[left % 2]), Memory(job.result)]
            destination += [int(number == 0), int(left == 0)]
        launch([*source, shift], destination)
        source = [Memory(elements[left % 2]), 0, job.length, job.length, job.flip]


def _block_vectors(job: Job, lanes: int) -> int:
    """Small blocks pad a short row less and are quicker to build. Large ones pass over a long row less."""
    if job.length <= 2 * lanes or job.rows * job.length < 1 << 16:
        return 2
    return 16 if job.length > 1 << 10 and job.plan.machine.vector_bytes >= 64 else 8  # Half the registers.


def _on_cpu(job: Job) -> None:
    plan, keys, machine = job.plan, job.keys, job.plan.machine
    workers, whole = 4 * machine.compute_units, [*job.source, Memory(job.result), job.rows]
    lanes = min(max(machine.vector_bytes * 8 // keys.bits, 2), 16)
    suits_network = not job.positions and keys.words == 1 and 16 <= job.length <= 1 << 18
    if not suits_network and job.length <= min(cpu.RANK_CAPACITY, 4 * keys.bits):
        run = ceil_div(1 << 12, job.length)
        plan.launch(cpu.RankSort(keys, job.positions, lanes), [ceil_div(job.rows, run)], [1], [*whole, run])
        return
    default: CacheSchedule | NetworkSchedule
    # For each element, a network takes log2(length) ** 2 / lanes steps, and a radix sort one for each digit.
    if suits_network and job.length <= 1 << math.isqrt(9 * lanes * keys.bits // 16):
        default = NetworkSchedule(_block_vectors(job, lanes))
    else:
        default = CacheSchedule(11 if keys.bits >= 32 and job.length >= 1 << 11 else 8, 1 << 19)

    def others() -> list[CacheSchedule | NetworkSchedule]:
        widths = [bits for bits in (8, 11) if bits <= keys.bits]
        networks = [NetworkSchedule(vectors) for vectors in (2, 4, 8, 16) if suits_network]
        return [*[CacheSchedule(bits, 1 << n) for bits in widths for n in (17, 18, 19, 20)], *networks]

    chosen = plan.choose(job.problem, default, others)
    if isinstance(chosen, NetworkSchedule):
        run = ceil_div(job.rows, workers)
        workers = ceil_div(job.rows, run)
        held = Memory(plan.scratch(keys.dtype, workers * round_up(job.length, lanes * chosen.vectors)))
        plan.launch(NetworkSort(keys, lanes, chosen.vectors), [workers], [1], [*whole, run, held])
        return
    size = chosen.tile_bytes // (ITEMSIZES[job.dtype] + 4 * job.positions)

    def scratch(count: int, index: str) -> list[Argument]:
        return [Memory(plan.scratch(dtype, count)) for dtype in (job.dtype, index)[: 1 + job.positions]]

    if job.length <= size:
        run = ceil_div(job.rows, workers)
        workers = ceil_div(job.rows, run)
        halves = scratch(workers * (2 * job.length + cpu.GAP), "uint32")
        plan.launch(cpu.SortRows(keys, job.positions, chosen.bits), [workers], [1], [*whole, run, *halves])
        return
    tiles = ceil_div(job.length, size)
    run = ceil_div(tiles, ceil_div(2 * machine.compute_units, job.rows))
    workers, cut = job.rows * ceil_div(tiles, run), [tiles, ceil_div(job.length, tiles)]
    table = Memory(plan.scratch("uint32", job.rows * tiles << chosen.bits))
    staging = scratch(workers * (cut[1] + (cpu.GAP << chosen.bits)), job.index)

    def launch(source: list[Argument], destination: list[Argument]) -> None:
        plan.launch(cpu.CountTiles(keys, chosen.bits), [job.rows * tiles], [1], [*source, *cut, table])
        move = cpu.MoveTiles(keys, job.index, chosen.bits, job.positions)
        plan.launch(move, [workers], [1], [*source, *cut, *destination, table, run, *staging])

    _radix(job, chosen.bits, launch)


def _on_gpu(job: Job) -> None:
    plan, keys, machine = job.plan, job.keys, job.plan.machine
    if job.length <= bitonic.capacity(machine, keys, job.positions):
        return bitonic.launch(job, 1)
    # Wider cargo takes more registers for each element.
    cargo = ceil_div(keys.bits, 32) * keys.words + job.positions
    items = gpu.MOST_ITEMS if cargo == 1 else 11 if cargo == 2 else 7
    tilings = [
        each
        for bits in (8, 4)
        for group in (256, 128, 512, 64, 16, 4, 1)
        for count in dict.fromkeys((items, gpu.MOST_ITEMS, 11, 7))
        if (each := gpu.Tiling(group, count, bits)).local_bytes <= machine.local_mem_size
        and 1 << bits <= 8 * group + 8
        and group <= machine.max_work_group_size
    ]
    offered: list[chained.ChainedSchedule | gpu.Tiling] = [*chained.schedules(job), *tilings[:10]]
    tiling = plan.choose(job.problem, offered[0], lambda: offered[1:])
    if isinstance(tiling, chained.ChainedSchedule):
        return chained.launch_passes(job, tiling)
    tiles = ceil_div(job.length, tiling.size)
    shape = (job.rows << tiling.bits, tiles)
    counts, running = (plan.scratch_view(job.index, shape) for _ in range(2))
    sizes = [job.rows * tiles * tiling.group], [tiling.group]

    def launch(source: list[Argument], destination: list[Argument]) -> None:
        plan.launch(gpu.CountTiles(keys, job.index, tiling), *sizes, [*source, tiles, Memory(counts.slot)])
        scan_into(plan, running, FusedLoop.of(counts, shape), "add", 1)
        move = gpu.MoveTiles(keys, job.index, tiling, job.positions)
        plan.launch(move, *sizes, [*source, tiles, *destination, Memory(running.slot)])

    _radix(job, tiling.bits, launch)
