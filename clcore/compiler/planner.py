"""From an array graph to built kernels: where the planner meets a device."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, ClassVar, TypeAlias

from clcore import codegen, ir
from clcore.compiler.build import Unbuilt, target_of
from clcore.compiler.fitting import Fitter
from clcore.compiler.machine import machine_of
from clcore.compiler.recipes import Recipes
from clcore.compiler.records import Records
from clcore.ir.table import COPY_OPS, RING_OPS
from clcore.runtime import log
from clcore.runtime.errors import BuildError
from clcore.schedule.graph import Graph
from clcore.schedule.planning import schedule
from clcore.schedule.plans import Chooser, KernelSpec, Machine, Plan
from clcore.schedule.symbolic import Trace, replaced

if TYPE_CHECKING:
    from clcore.runtime.kernel import Kernel
    from clcore.runtime.memory import Buffer
    from clcore.runtime.queue import Queue

# By a leaf's number: its buffer, if any; the run's offset; and the bytes of its value, if it is a scalar.
Leaves: TypeAlias = "Mapping[int, tuple[Buffer | None, int, bytes]]"

_log = log.logger()

_TENSOR_OPS = RING_OPS | COPY_OPS | {"wmma", "load_matrices"}


class Planner:
    """Plans graphs for one queue's device, and builds each spec once."""

    # While a tuner collects work, it is shown each graph before that runs, on any device.
    observer: ClassVar[Callable[[Planner, Graph, Leaves], None] | None] = None

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.context = queue.context
        summary = queue.device.summary
        self.target = target_of(*self.context.devices)
        if os.environ.get("CLCORE_PORTABLE", "") not in ("", "0"):
            self.target = dataclasses.replace(self.target, ptx=0, sub_group_language="")
        self.machine = machine_of(queue.device, self.target)
        self.fitter = Fitter(queue.device)
        self.kernels: dict[KernelSpec, Kernel] = {}
        self.waiting: dict[KernelSpec, ir.Kernel] = {}  # These join the next program.
        self.recipes = Recipes(self.context)
        self.records = Records(
            {
                "platform": summary.platform_name,
                "name": summary.name,
                "driver": summary.driver_version,
                "compute_units": summary.compute_units,
                "ptx": self.target.ptx,
            }
        )

    def plan(self, graph: Graph, choose: Chooser | None = None) -> Plan:
        """A plan that avoids the kernels that are known not to fit. It builds nothing.

        The graph's sizes may be symbolic. Any that a kernel's source depends on is pinned.
        """

        def plan_for(machine: Machine) -> Plan:
            plan = Plan(graph, machine, choose or self.records.choose)
            schedule(plan)
            plan.launches = [launch._replace(spec=replaced(launch.spec)) for launch in plan.launches]
            return plan

        return self.fitter.search(self.machine, plan_for)

    def build(self, plan: Plan, may_wait: bool = False) -> list[Kernel | Unbuilt]:
        """The kernel of each launch. Those that are new make one program, with all that are waiting.

        With `may_wait`, they wait too, unless their build could lead to another plan.
        """
        specs = [launch.spec for launch in plan.launches]
        if missing := [spec for spec in dict.fromkeys(specs) if spec not in self.kernels]:
            self.kernels |= self.recipes.load(missing, self.target)
            absent = [spec for spec in missing if spec not in self.kernels]
            new = {spec: self.waiting.get(spec) or spec.build() for spec in absent}
            if may_wait and all(map(self._can_wait, new.values())):
                self.waiting |= new
            elif new:
                self._build_program(new)
        return [self.kernels.get(spec) or Unbuilt.of(self.waiting[spec]) for spec in specs]

    def _can_wait(self, kernel: ir.Kernel) -> bool:
        return self.fitter.is_sure_to_fit(kernel) and not any(op.code in _TENSOR_OPS for op in kernel.ops)

    def _build_program(self, new: dict[KernelSpec, ir.Kernel]) -> None:
        self.kernels |= self.recipes.build(self.waiting | new, self.target)
        self.waiting = {spec: kernel for spec, kernel in self.waiting.items() if spec not in self.kernels}

    def build_waiting(self) -> None:
        while self.waiting:
            try:
                self._build_program({})
            except BuildError as error:
                error.add_note("An earlier write to an array needs this. CLCORE_EAGER=1 raises at its line.")
                self._retreat(error)

    def fit(
        self, graph: Graph, choose: Chooser | None = None, may_wait: bool = False
    ) -> tuple[Plan, list[Kernel | Unbuilt]]:
        """A plan whose built kernels fit the device, and those kernels."""
        while True:
            plan = self.plan(graph, choose)
            kernels = self.build(plan, may_wait)
            news = self.fitter.learn(plan.launches, kernels)
            if not news or (plan.machine is self.machine and not any(map(any, news))):
                return plan, kernels

    def prepare(
        self, graph: Graph, leaves: Leaves, may_wait: bool = False
    ) -> tuple[Plan, list[Kernel | Unbuilt], Trace]:
        """A plan with symbolic sizes, its kernels, and the trace that tells which other sizes it serves."""
        if observer := Planner.observer:
            observer(self, graph, leaves)
        while True:
            is_tuned = bool(self.records or observer)
            trace = Trace(has_text=is_tuned)
            try:
                return *self.fit(trace.graph(graph), None, may_wait and not is_tuned), trace
            except BuildError as error:
                self._retreat(error)

    def _retreat(self, error: BuildError) -> None:
        """After a failed build, use plainer kernels from now on. Raises the error if there are none."""
        if self.records:
            _log.warning("a kernel did not build, so going on without tuned schedules: %s", error)
            self.records.forget()
            return
        if self.target.sub_group_language:
            _log.warning("a kernel did not build, so going on without cl_khr_subgroups: %s", error)
            self.target = dataclasses.replace(self.target, sub_group_language="")
            return
        if not self.machine.ptx:
            raise error
        ptx = 80 if self.machine.ptx > 80 else 0
        way = "without Hopper's instructions" if ptx else "with portable kernels"
        _log.warning("a vendor kernel did not build, so going on %s: %s", way, error)
        self.machine = dataclasses.replace(self.machine, ptx=ptx)
        self.target = dataclasses.replace(self.target, ptx=ptx)

    def source(self, spec: KernelSpec) -> str:
        return codegen.render(spec.build(), self.target)
