"""Kernels for elementwise expressions."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from clcore import ir
from clcore.schedule.emit.expressions import ExpressionEmitter, Point
from clcore.schedule.emit.loops import WORK_PER_ITEM, Divisors, Sweep, bounded, declare_extent
from clcore.schedule.expression import Expression, FusedLoop
from clcore.schedule.kernels import heuristics
from clcore.schedule.kernels.heuristics import cpu_lanes, gpu_lanes, group_size, problem_name
from clcore.schedule.kernels.maps.tiles import schedule_tiled
from clcore.schedule.plans import Launch, Plan
from clcore.schedule.sizes import ceil_div, maximum

_EXPENSIVE = 40  # The cost from which vectors pay even though their lanes must be fetched one by one.
_SHARED_ON_GPU = 1 << 21  # In elements.


@dataclass(frozen=True)
class CpuMapSchedule:
    lanes: int


@dataclass(frozen=True)
class GpuMapSchedule:
    lanes: int
    unroll: int  # Vectors for each work-item, all loaded before any is stored.
    group: int


@dataclass(frozen=True)
class CpuMap:
    expression: Expression
    schedule: CpuMapSchedule

    def __str__(self) -> str:
        return f"map over {self.expression.rank} axes, {self.schedule}: {self.expression}"

    def build(self) -> ir.Kernel:
        return Maps((self,)).build()

    def emit(self, build: ir.Builder) -> None:
        emitter = ExpressionEmitter(build, self.expression)
        Sweep(build, self.expression.rank).run(
            self.schedule.lanes,
            lambda coordinates, lanes: emitter.emit(self.expression.results, Point(coordinates, lanes), {}),
        )


@dataclass(frozen=True)
class GpuMap:
    """Work-items are numbered over the whole loop. Of several axes, the last holds only whole vectors."""

    expression: Expression
    schedule: GpuMapSchedule

    def __str__(self) -> str:
        return f"map over {self.expression.rank} axes, {self.schedule}: {self.expression}"

    def build(self) -> ir.Kernel:
        return Maps((self,)).build()

    def emit(self, build: ir.Builder) -> None:
        expression, narrow = self.expression, self.expression.narrow
        lanes, unroll, group = self.schedule.lanes, self.schedule.unroll, self.schedule.group
        emitter = ExpressionEmitter(build, expression)
        size = declare_extent(build, "n", narrow)
        divisors = Divisors(build, expression.rank, narrow)
        first = bounded((build.group_id(0) * (group * unroll) + build.local_id(0)) * lanes, narrow)
        whole = size & -lanes
        values = [expression.terms[store].inputs[0] for store in expression.results]

        def run(count: int, masked: bool) -> None:
            positions = [first + step * group * lanes for step in range(count)]
            points = [
                Point(divisors.unravel(at), lanes, aligned=True, where=at < whole if masked else None)
                for at in positions
            ]
            known = [dict(zip(values, emitter.emit(values, point, {}), strict=True)) for point in points]
            for point, found in zip(points, known, strict=True):
                emitter.emit(expression.results, point, found)

        with build.when(first < whole):
            run(unroll, unroll > 1)
        if lanes > 1 and expression.rank == 1:
            with build.when(build.global_id(0) < size - whole):
                emitter.emit(expression.results, Point([whole + build.global_id(0)]), {})


@dataclass(frozen=True)
class Maps:
    """Independent maps in one kernel, each with parameters of its own."""

    parts: tuple[CpuMap | GpuMap, ...]

    def __str__(self) -> str:
        return "; ".join(map(str, self.parts))

    def build(self) -> ir.Kernel:
        first = self.parts[0]
        build = ir.Builder("map", local_size=first.schedule.group if isinstance(first, GpuMap) else 1)
        for part in self.parts:
            part.emit(build)
        return build.finish()


def schedule_map(plan: Plan, fused: FusedLoop) -> None:
    fused = _in_memory_order(fused)
    if not schedule_tiled(plan, fused):
        (_on_gpu if plan.machine.is_gpu else _on_cpu)(plan, fused)


def schedule_maps(plan: Plan, loops: list[FusedLoop]) -> None:
    """Launch maps that may run in any order. Those that take less time than a launch share one."""
    machine, shared, room = (
        plan.machine,
        list[tuple[FusedLoop, Launch]](),
        plan.machine.max_parameter_size // 8,
    )
    for fused in map(_in_memory_order, loops):
        if len(loops) > 1 and (
            fused.size < _SHARED_ON_GPU if machine.is_gpu else fused.size * fused.cost < 2 * WORK_PER_ITEM
        ):
            if machine.is_gpu:
                unroll = 1 if fused.size < heuristics.SMALL_ON_GPU else 4
                launch = _gpu_launch(plan, fused, GpuMapSchedule(1, unroll, group_size(machine)))
            else:
                launch = _cpu_launch(plan, fused, CpuMapSchedule(cpu_lanes(fused, machine, 1)))
            if len(launch.arguments) <= room:
                shared.append((fused, launch))
                room -= len(launch.arguments)
                continue
        schedule_map(plan, fused)
    if len(shared) == 1:
        schedule_map(plan, shared[0][0])
    elif shared:
        specs, sizes, groups, arguments = zip(*[launch for _, launch in shared], strict=True)
        total = [maximum(*extents) for extents in zip(*sizes, strict=True)]
        plan.launch(Maps(specs), total, groups[0], itertools.chain(*arguments))


def _in_memory_order(fused: FusedLoop) -> FusedLoop:
    if len(fused.shape) > 1:
        written = fused.views[fused.terms[fused.results[-1]].entry].strides
        order = sorted(range(len(fused.shape)), key=lambda axis: -abs(written[axis]))
        if order != sorted(order):
            fused = fused.with_axes(order).collapsed()
    return fused


def _on_cpu(plan: Plan, fused: FusedLoop) -> None:
    *outer, last = range(len(fused.shape))
    if outer and fused.shape[last] < 4 and fused.size >= heuristics.SMALL_ON_CPU and fused.cost >= _EXPENSIVE:
        fused = fused.with_axes([*outer[:-1], last, outer[-1]])
    lanes = cpu_lanes(fused, plan.machine, fused.shape[-1])
    schedule = plan.choose(
        problem_name(f"map of up to {lanes} lanes", fused),
        CpuMapSchedule(lanes),
        lambda: [CpuMapSchedule(fewer) for fewer in (1, 4, 8) if fewer < lanes],
    )
    plan.launch(*_cpu_launch(plan, fused, schedule))


def _cpu_launch(plan: Plan, fused: FusedLoop, schedule: CpuMapSchedule) -> Launch:
    expression, arguments = fused.describe(plan)
    items = Sweep.items(fused.shape, fused.size * fused.cost, schedule.lanes, plan.machine)
    return Launch(CpuMap(expression, schedule), items, (1, 1), (*arguments, *Sweep.arguments(fused.shape)))


def _on_gpu(plan: Plan, fused: FusedLoop) -> None:
    group, lanes = group_size(plan.machine), gpu_lanes(fused, -1)
    if lanes > group or (len(fused.shape) > 1 and fused.shape[-1] % lanes):
        lanes = 1
    is_plain = fused.size < heuristics.SMALL_ON_GPU or len(fused.terms) > 64 or heuristics.calls_a_loop(fused)
    schedule = plan.choose(
        problem_name(f"map of {lanes} lanes", fused),
        GpuMapSchedule(lanes, 1 if is_plain or lanes > 1 else 4, group),
        lambda: [
            GpuMapSchedule(lanes, unroll, size)
            for unroll in (1, 2, 4, 8)
            for size in {max(group // 2, lanes), group}
        ],
    )
    plan.launch(*_gpu_launch(plan, fused, schedule))


def _gpu_launch(plan: Plan, fused: FusedLoop, schedule: GpuMapSchedule) -> Launch:
    expression, arguments = fused.describe(plan)
    groups = ceil_div(fused.size, schedule.lanes * schedule.unroll * schedule.group)
    arguments += [fused.size, *Divisors.arguments(fused.shape, expression.narrow)]
    return Launch(GpuMap(expression, schedule), (groups * schedule.group,), (schedule.group,), (*arguments,))
