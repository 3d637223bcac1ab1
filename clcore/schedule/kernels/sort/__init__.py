"""Stable sorts along the last axis: by comparison for short rows, and by radix for long ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from clcore.ir.dtypes import ITEMSIZES
from clcore.schedule.expression import FusedLoop
from clcore.schedule.kernels.heuristics import group_size
from clcore.schedule.kernels.scan import scan_into
from clcore.schedule.kernels.sort import cpu, gpu
from clcore.schedule.kernels.sort.keys import Keys
from clcore.schedule.kernels.sort.network import NetworkSort
from clcore.schedule.kernels.sort.pack import packed
from clcore.schedule.plans import Argument, Memory, Offset, Plan, View
from clcore.schedule.sizes import ceil_div, round_up, size_class


@dataclass(frozen=True)
class CacheSchedule:
    bits: int  # The width of a digit.
    tile_bytes: int  # What a work-item sorts at once.


@dataclass(frozen=True)
class NetworkSchedule:
    vectors: int  # Those of a block, which is sorted in registers.


@dataclass(frozen=True)
class _Job:
    plan: Plan
    dtype: str
    keys: Keys
    positions: bool
    rows: int
    length: int
    flip: int
    source: list[Argument]  # For the parameters that `Source` declares.
    result: int

    @property
    def index(self) -> str:
        return "uint32" if self.length < 1 << 32 else "int64"

    @property
    def problem(self) -> str:
        name = "argsort" if self.positions else "sort"
        return f"{name} {self.dtype} {size_class(self.rows)} rows of {size_class(self.length)}"


def schedule_sort(plan: Plan, number: int, x: View) -> None:
    """Store a sort or argsort node."""
    node = plan.graph.nodes[number]
    rows, length, keys = math.prod(node.shape[:-1]), node.shape[-1], Keys.of(x.dtype)
    x, flip = packed(plan, x, node.shape), keys.flip(x.dtype, bool(node.attribute))
    source: list[Argument] = [Memory(x.slot), Offset(x.slot, x.offset), x.strides[0], length, flip]
    job = _Job(plan, x.dtype, keys, node.op == "argsort", rows, length, flip, source, plan.store(number))
    (_on_gpu if plan.machine.is_gpu else _on_cpu)(job)


def _radix(job: _Job, bits: int, launch: Callable[[list[Argument], list[Argument]], None]) -> None:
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


def _block_vectors(job: _Job, lanes: int) -> int:
    """Small blocks pad a short row less and are quicker to build. Large ones pass over a long row less."""
    if job.length <= 2 * lanes or job.rows * job.length < 1 << 16:
        return 2
    return 16 if job.length > 1 << 10 and job.plan.machine.vector_bytes >= 64 else 8  # Half the registers.


def _on_cpu(job: _Job) -> None:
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


def _on_gpu(job: _Job) -> None:
    plan, keys, machine = job.plan, job.keys, job.plan.machine
    fitting = machine.local_mem_size // (keys.bits // 8 * keys.words + 2)
    capacity, levels = min(1 << fitting.bit_length() - 1, 4096), (job.length - 1).bit_length()
    if job.length <= capacity:
        group = group_size(machine)
        capacity = min(capacity, 1024) if job.length <= 1024 else capacity
        tile = max(1 << levels, min(capacity, 1 << (job.rows - 1).bit_length() + levels))
        groups = ceil_div(job.rows, tile >> levels)
        arguments: list[Argument] = [*job.source, Memory(job.result), job.rows, levels, tile]
        plan.launch(
            gpu.BitonicSort(keys, job.positions, group, capacity), [groups * group], [group], arguments
        )
        return
    # Wider cargo takes more registers for each element.
    cargo = ceil_div(keys.bits, 32) * keys.words + job.positions
    items = gpu.MOST_ITEMS if cargo == 1 else 11 if cargo == 2 else 7
    tilings = [
        tiling
        for bits in (8, 4)
        for group in (256, 128, 512, 64, 16, 4, 1)
        for count in dict.fromkeys((items, gpu.MOST_ITEMS, 11, 7))
        if (tiling := gpu.Tiling(group, count, bits)).local_bytes <= machine.local_mem_size
        and 1 << bits <= 8 * group + 8
        and group <= machine.max_work_group_size
    ]
    tiling = plan.choose(job.problem, tilings[0], lambda: tilings[1:10])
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
