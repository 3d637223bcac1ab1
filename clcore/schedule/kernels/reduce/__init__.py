"""Chooses the schedule of a row kernel, and splits rows that are too few or too long for one."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from clcore.ir.dtypes import ITEMSIZES
from clcore.schedule.emit.loops import WORK_PER_ITEM, Divisors, Sweep
from clcore.schedule.emit.monoids import POSITIONS, PRODUCT_PARTS, Monoid
from clcore.schedule.expression import ADDRESSED, FusedLoop, Term, needed_terms
from clcore.schedule.kernels import heuristics
from clcore.schedule.kernels.heuristics import cpu_lanes, gpu_lanes, group_size, problem_name
from clcore.schedule.kernels.reduce.rows_cpu import BLOCK, UNROLLED_TERMS, CpuRows, CpuRowSchedule
from clcore.schedule.kernels.reduce.rows_gpu import MASKED, GpuRows, GpuRowSchedule
from clcore.schedule.plans import Machine, Plan, View
from clcore.schedule.sizes import ceil_div, ceil_power, dense_strides, floor_power, maximum, minimum, round_up

_BAND = 8  # The streams of memory that a CPU reads side by side. More defeat its prefetcher.
_SHORT = 32  # The longest column that a GPU leaves to one work-item.
_LONG = 3072  # The shortest rows that share a loop on a CPU. Rows of 4,096 gain by it, and of 2,000 do not.
_CACHED = 1 << 16  # The elements that are sure to stay in a CPU core's own cache.
_RESIDENT = 1024  # The work-items that one of a GPU's compute units is sure to hold, and that keep it busy.


def _sizes(fused: FusedLoop) -> tuple[int, int]:
    """The number of rows, and their length."""
    return math.prod(fused.shape[: -fused.row_rank]), math.prod(fused.shape[-fused.row_rank :])


def _lies_along(fused: FusedLoop, view: View) -> bool | None:
    """Whether a view's nearest elements are in one row. None if it is broadcast either way."""
    kept = [abs(stride) for stride in view.strides[: -fused.row_rank] if stride]
    row = [abs(stride) for stride in view.strides[-fused.row_rank :] if stride]
    if not (kept and row):
        return None
    if min(row) == min(kept):  # These are sliding windows. Side by side, their sums need no combining.
        return fused.shape[-fused.row_rank - 1] < max(fused.shape[-1], 64)
    return min(row) < min(kept)


def _goes_along(fused: FusedLoop) -> bool:
    votes = [vote for view in fused.memory_views() if (vote := _lies_along(fused, view)) is not None]
    if votes:
        return 2 * sum(votes) >= len(votes)
    return fused.shape[-fused.row_rank - 1] < 64


def _varying(fused: FusedLoop) -> list[bool]:
    found: list[bool] = []
    for term in fused.terms:
        moves = term.op in ADDRESSED and any(fused.views[term.entry].strides[-fused.row_rank :])
        found.append(term.op != "reduce" and (moves or any(found[source] for source in term.inputs)))
    return found


def _feeding_a_pass(fused: FusedLoop) -> list[int]:
    """The reductions whose results a later pass over the row needs."""
    terms, varying = fused.terms, _varying(fused)
    in_passes = [term for term, varies in zip(terms, varying, strict=True) if varies or term.op == "reduce"]
    needed = needed_terms(terms, [source for term in in_passes for source in term.inputs])
    return [number for number in needed if terms[number].op == "reduce"]


def _transposing(fused: FusedLoop) -> list[int]:
    """The operands of reductions that mix memory orders, which only a tiled map reads quickly."""
    axes = [axis for axis, extent in enumerate(fused.shape) if extent > 1]
    orders: list[set[int]] = []
    for term in fused.terms:
        found = set().union(*[orders[source] for source in term.inputs if term.op != "reduce"])
        if term.op == "load" and all(
            strides := [abs(fused.views[term.entry].strides[axis]) for axis in axes]
        ):
            found.add(axes[strides.index(min(strides))])
        orders.append({axis for axis in found if fused.shape[axis] >= 16})
    return [term.inputs[0] for term in fused.terms if term.op == "reduce" and len(orders[term.inputs[0]]) > 1]


def better_apart(fused: FusedLoop, machine: Machine) -> list[int]:
    """The terms that would be faster in kernels of their own."""
    if fused.size < heuristics.SMALL_ON_CPU:
        return []
    if fused.size > 4 * _CACHED and (operands := _transposing(fused)):
        return operands
    inner = _feeding_a_pass(fused)
    if inner and _chunk(_ordered(fused), machine, is_needed=True):
        return inner
    # Reductions that want to read memory in different directions do not share a kernel.
    directions: list[set[bool | None]] = []
    for term in fused.terms:
        own = {_lies_along(fused, fused.views[term.entry])} if term.op in ("load", "store") else set()
        directions.append(own.union(*[directions[source] for source in term.inputs]) - {None})
    if len(set().union(*directions)) < 2 or min(_sizes(fused)) < 16:
        return []
    *others, last = [number for number, term in enumerate(fused.terms) if term.op == "reduce"]
    return inner or [number for number in others if directions[number] != directions[last]]


def _finds_positions(fused: FusedLoop) -> bool:
    """Whether a row must be taken in its order, so that the first of equal extremes wins."""
    return any(term.op == "reduce" and term.attribute in POSITIONS for term in fused.terms)


def _ordered(fused: FusedLoop) -> FusedLoop:
    """Sort the kept axes, and the row's, into the order that the largest operand has in memory."""
    first_row, axes = len(fused.shape) - fused.row_rank, range(len(fused.shape))
    if len(axes) == 2 or not (views := fused.memory_views()):
        return fused
    strides = max(views, key=lambda view: sum([stride != 0 for stride in view.strides])).strides
    kept, row = list(axes[:first_row]), list(axes[first_row:])
    if all(strides[:first_row]):
        kept.sort(key=lambda axis: -abs(strides[axis]))
    if not _finds_positions(fused):
        row.sort(key=lambda axis: -abs(strides[axis]))
    return fused if kept + row == list(axes) else fused.with_axes(kept + row).collapsed()


def _cpu_schedule(fused: FusedLoop, machine: Machine) -> CpuRowSchedule:
    extents = {True: fused.shape[-1], False: fused.shape[-fused.row_rank - 1]}
    along = _goes_along(fused)
    if fused.size >= heuristics.SMALL_ON_CPU and extents[along] < (8 if along else 4) <= extents[not along]:
        along = not along
    is_banded = not along and fused.row_rank == 1 and _has_long_columns(fused) and not _feeding_a_pass(fused)
    lanes = cpu_lanes(fused, machine, extents[along])
    steps = _sizes(fused)[1] // (lanes if along and fused.row_rank == 1 else 1)
    return CpuRowSchedule(
        lanes, along, fused.size >= heuristics.SMALL_ON_CPU and steps <= BLOCK, _BAND * is_banded
    )


def _work(fused: FusedLoop) -> int:
    """The loop's cost, in additions. A step taken once for a row is scalar, and counts as a whole vector."""
    rows, length = _sizes(fused)
    times = [length if varies else min(length, 16) for varies in _varying(fused)]
    return rows * sum([term.cost * count for term, count in zip(fused.terms, times, strict=True)])


def _has_long_columns(fused: FusedLoop) -> bool:
    """Whether going down one row at a time would fetch each cache line on its own, or more than once."""
    is_across = any(_lies_along(fused, view) is False for view in fused.memory_views())
    return is_across and fused.size > _CACHED and _sizes(fused)[1] > 2 * _BAND


def _rows_together(fused: FusedLoop, machine: Machine) -> int:
    """How many rows share a loop. A long vector that they all read is then fetched once for all of them."""
    if fused.row_rank > 1 or len(fused.terms) > UNROLLED_TERMS or _feeding_a_pass(fused):
        return 1
    is_shared = any(view.strides[-1] and not view.strides[-2] for view in fused.memory_views())
    rows, length = fused.shape[-2:]
    return 4 if is_shared and length >= _LONG and rows >= 16 * machine.compute_units else 1


def _held_steps(steps: int, width: int) -> int:
    each = ceil_div(steps, width)
    return ceil_power(each) if each <= MASKED else round_up(each, MASKED)


def _gpu_schedule(fused: FusedLoop, machine: Machine) -> GpuRowSchedule:
    along, (rows, length) = _goes_along(fused), _sizes(fused)
    axis = -1 if along else -fused.row_rank - 1
    lanes = gpu_lanes(fused, axis, 8 if along else 4)
    if fused.shape[axis] % lanes:
        lanes = 1
    exchanged = {
        dtype
        for term in fused.terms
        if term.op == "reduce"
        for dtype in Monoid.of(term, fused.terms[term.inputs[0]].dtype).dtypes
    }
    per_item = sum([ITEMSIZES[dtype] for dtype in exchanged]) * (1 if along else lanes) + 12
    group = group_size(machine, per_item)
    # Enough loads in flight to hide the memory's latency, in a source that stays small.
    unroll = min(4 if lanes > 1 else 8, floor_power(128 // len(fused.terms)))
    if not along:
        across = min(32 if rows >= 32 * lanes or fused.size >= heuristics.SMALL_ON_GPU else 8, group)
        return GpuRowSchedule(lanes, False, 1 if length <= _SHORT else group // across, unroll, False, group)
    steps = length // lanes
    if fused.size < heuristics.SMALL_ON_GPU:
        width = group if rows < 64 or length > 2048 else min(32 if length > 16 else 4, group)
        return GpuRowSchedule(1, True, width, min(unroll, 4), False, group)
    # A wider group leaves room for fewer rows in a compute unit, so it is only for those that need it.
    widest = 2 * group if machine.max_work_group_size >= 4 * group and length > 32 * group else group
    if _feeding_a_pass(fused) and len(fused.terms) <= 48 and length <= 32 * widest:
        each = 16 if length > 128 else 8 if lanes > 1 else 4
        width = min(ceil_power(ceil_div(length, each)), widest)
        return GpuRowSchedule(lanes, True, width, _held_steps(steps, width), True, max(width, group))
    width = next(width for width in (1, 4, 32, group) if width >= group or steps <= width * unroll * 2)
    return GpuRowSchedule(lanes, True, min(width, group), unroll, False, group)


def _chunk(fused: FusedLoop, machine: Machine, *, is_needed: bool = False) -> int:
    """How much of a row each part should take, or 0 to leave it whole.

    A CPU counts along the row's first axis, and a GPU in elements. If `is_needed`, a later pass needs the
    result. Splitting would then also undo the fusion of those passes, so it must gain more.
    """
    rows, length = _sizes(fused)
    if machine.is_gpu:
        gpu = _gpu_schedule(fused, machine)
        step = gpu.width * gpu.unroll * (gpu.lanes if gpu.along else 1)
        items = rows * gpu.width // (1 if gpu.along else gpu.lanes)
        parts = min(machine.compute_units * _RESIDENT // items, length // (2 * step))
        if parts < (16 if is_needed and gpu.along else 4):
            parts = 0
        if not (gpu.along or is_needed):
            # Long columns are cut into several waves of work-groups, so that no compute unit idles for long.
            waves = 4 * machine.compute_units * _RESIDENT // items
            parts = maximum(parts, minimum(waves, length // (64 * gpu.width), _SHORT))
        return ceil_div(length, parts * step) * step if parts > 1 else 0
    schedule, first = _cpu_schedule(fused, machine), fused.shape[-fused.row_rank]
    kept = fused.shape[-fused.row_rank - 1]
    independent = rows if schedule.along else ceil_div(rows, 16)
    if schedule.band:
        independent = rows // kept * ceil_div(kept, 2048)
    elif _has_long_columns(fused) and kept * length > _CACHED:
        # So few steps at a time that their cache lines last until the next rows want them.
        return max(max(4 * _BAND, _CACHED // 4 // kept) * first // length, 1)
    parts = min(_work(fused) // WORK_PER_ITEM, 8 * machine.compute_units // independent, first)
    if independent >= (1 if is_needed else 4) * machine.compute_units or parts < 2:
        return 0
    return ceil_div(first, parts * 64) * 64 if fused.row_rank == 1 else ceil_div(first, parts)


def schedule_reduction(plan: Plan, fused: FusedLoop) -> None:
    fused, machine = _ordered(fused), plan.machine
    extent = _sizes(fused)[1] if machine.is_gpu else fused.shape[-fused.row_rank]
    chunk = 0 if _feeding_a_pass(fused) else _chunk(fused, machine)
    launch = _launch_on_gpu if machine.is_gpu else _launch_on_cpu
    if not 0 < chunk < extent:
        launch(plan, fused, fused, [])
        return
    first, second = _stages(plan, fused, ceil_div(extent, chunk))
    launch(plan, fused, first, [chunk])
    schedule_reduction(plan, second)


def _launch_on_cpu(plan: Plan, whole: FusedLoop, fused: FusedLoop, chunk: list[int]) -> None:
    default = _cpu_schedule(whole, plan.machine)
    schedule = plan.choose(
        problem_name(f"reduce {default}", whole),
        default,
        lambda: [
            CpuRowSchedule(lanes, along, False, band)
            for lanes in {default.lanes, max(default.lanes // 2, 1)}
            for along, band in (
                [(False, 4), (False, 8), (False, 16)] if default.band else [(True, 0), (False, 0)]
            )
        ],
    )
    kept, row = fused.shape[: -fused.row_rank], fused.shape[-fused.row_rank :]
    expression, arguments = fused.describe(plan)
    least = 2048 if schedule.band else 1 if schedule.along else schedule.lanes
    items = Sweep.items(kept, _work(whole), least, plan.machine)
    arguments += [*Sweep.arguments(kept), *row, *chunk]
    together = _rows_together(fused, plan.machine) if schedule.along and not chunk else 1
    spec = CpuRows(expression, fused.row_rank, bool(chunk), schedule, together)
    plan.launch(spec, items, (1, 1), arguments)


def _gpu_others(default: GpuRowSchedule) -> Iterator[GpuRowSchedule]:
    for quarters in (1, 2, 4, 8, 16):
        width = default.width * quarters // 4
        if 1 <= width <= default.group:
            unrolls = [default.unroll * default.width // width] if default.held else [2, 4, 8, 16]
            yield from (
                replace(default, width=width, unroll=unroll) for unroll in unrolls if 1 <= unroll <= 32
            )


def _launch_on_gpu(plan: Plan, whole: FusedLoop, fused: FusedLoop, chunk: list[int]) -> None:
    default = _gpu_schedule(whole, plan.machine)
    # Parts of columns are many enough to hide latency, and run slower with more loads in flight each.
    best = replace(default, unroll=min(default.unroll, 4)) if chunk and not default.along else default
    schedule = plan.choose(problem_name(f"reduce {default}", whole), best, lambda: _gpu_others(default))
    kept, row = fused.shape[: -fused.row_rank], fused.shape[-fused.row_rank :]
    if schedule.held:
        schedule = replace(schedule, unroll=_held_steps(math.prod(row) // schedule.lanes, schedule.width))
    # Neighbouring work-items then read neighbouring memory, however few the rows are.
    if chunk and not schedule.along and not _finds_positions(fused) and kept[0] <= 1 << 16:
        schedule, chunk = replace(schedule, interleaved=True), [kept[0]]
    expression, arguments = fused.describe(plan)
    for shape in (kept, row):
        arguments += [math.prod(shape), *Divisors.arguments(shape, expression.narrow)]
    per_group = schedule.group // schedule.width * (1 if schedule.along else schedule.lanes)
    size = ceil_div(math.prod(kept), per_group) * schedule.group
    spec = GpuRows(expression, fused.row_rank, bool(chunk), schedule, plan.machine.sub_group)
    plan.launch(spec, [size], [schedule.group], [*arguments, *chunk])


def _stages(plan: Plan, fused: FusedLoop, parts: int) -> tuple[FusedLoop, FusedLoop]:
    """A kernel that stores the partial results of each part of each row, and one that finishes from them."""
    kept, varying = fused.shape[: -fused.row_rank], _varying(fused)
    rows, strides, row_zeros = math.prod(kept), dense_strides(kept), (0,) * fused.row_rank
    first_terms = list(fused.terms)
    first_views = [view._replace(strides=(0, *view.strides)) for view in fused.views]
    first_results = [number for number in fused.results if varying[number]]
    second_views = [view._replace(strides=(*view.strides[: len(kept)], 0)) for view in fused.views]
    loads: list[Term] = []
    operands: dict[int, list[int]] = {}
    for number, term in enumerate(fused.terms):
        if term.op != "reduce":
            continue
        partials, value = [number], term.inputs[0]
        if term.attribute in POSITIONS:
            partials.insert(0, len(first_terms))
            first_terms.append(
                Term("reduce", fused.terms[value].dtype, (value,), 0, POSITIONS[term.attribute])
            )
        elif Monoid.of(term, fused.terms[value].dtype).scaled:
            partials = [len(first_terms), len(first_terms) + 1]
            for part, dtype in zip(PRODUCT_PARTS, (term.dtype, "int64"), strict=True):
                first_terms.append(term._replace(dtype=dtype, attribute=part))
        for partial in partials:
            dtype = first_terms[partial].dtype
            slot, alignment = plan.scratch(dtype, parts * rows), 128 // ITEMSIZES[dtype]
            first_results.append(len(first_terms))
            first_terms.append(Term("store", dtype, (partial,), len(first_views)))
            first_views.append(View(slot, dtype, (rows, *strides, *row_zeros), 0, alignment))
            operands.setdefault(number, []).append(len(loads))
            loads.append(Term("load", dtype, (), len(second_views)))
            second_views.append(View(slot, dtype, (*strides, rows), 0, alignment))
    second_terms = loads + [
        term._replace(inputs=tuple(operands.get(number) or [source + len(loads) for source in term.inputs]))
        for number, term in enumerate(fused.terms)
    ]
    second_results = tuple([number + len(loads) for number in fused.results if not varying[number]])
    first = FusedLoop(
        (parts, *fused.shape),
        tuple(first_terms),
        tuple(first_results),
        tuple(first_views),
        fused.scalars,
        fused.row_rank,
    )
    second = FusedLoop(
        (*kept, parts), tuple(second_terms), second_results, tuple(second_views), fused.scalars, 1
    )
    return first.pruned(), second.pruned().collapsed()
