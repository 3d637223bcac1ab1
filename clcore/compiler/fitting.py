"""Plans again with less when a built kernel asks for more than the device has.

Only the driver's compiler knows a kernel's own limit on work-items, the local memory that it adds, and
whether registers spill. What it reported is remembered for each spec. The search always starts from the whole
machine, so its result depends on the graph and the device, and never on what ran before.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from clcore import ir
from clcore.compiler.build import Unbuilt
from clcore.ir.verifier import local_bytes
from clcore.runtime import log
from clcore.runtime.errors import UnsupportedError
from clcore.schedule.plans import KernelSpec, Launch, Machine, Plan

if TYPE_CHECKING:
    from clcore.runtime.device import Device
    from clcore.runtime.kernel import Kernel

_log = log.logger()

_LEAST_LOCAL_BYTES = 1 << 10
# With fewer registers than this, a smaller tile costs more than the spills that it saves.
_LEAST_REGISTERS = 48


class Excess(NamedTuple):
    """How a built kernel exceeds the device. Each field is 0 if it does not."""

    group_limit: int = 0  # The most work-items that the kernel allows, if its launch has more.
    local_bytes: int = 0  # Beyond the device's local memory.
    spilled_bytes: int = 0  # This only slows it down.

    def __str__(self) -> str:
        facts = [
            f"allows only {self.group_limit} work-items in a group",
            f"needs {self.local_bytes} bytes more local memory than the device has",
            f"keeps {self.spilled_bytes} bytes outside its registers",
        ]
        return " and ".join([fact for fact, amount in zip(facts, self, strict=True) if amount])


def excess_of(kernel: Kernel, device: Device, items: int) -> Excess:
    """Ask the driver about a kernel that is to run in groups of so many work-items."""
    if device.platform._quirks.understates_kernel_limits:
        return Excess()
    limits, summary = kernel.limits(device), device.summary
    spilled = limits.private_mem_size + limits._spill_mem_size if summary.is_gpu else 0
    most = limits.work_group_size
    return Excess(most * (most < items), max(limits.local_mem_size - summary.local_mem_size, 0), spilled)


def _smaller(machine: Machine, excess: Excess) -> Machine | None:
    """A machine whose plans may avoid an excess that stops a launch, or None if nothing is left to try."""
    if 0 < excess.group_limit < machine.max_work_group_size:
        return replace(machine, max_work_group_size=excess.group_limit)
    if excess.local_bytes and machine.local_mem_size > _LEAST_LOCAL_BYTES:
        return replace(machine, local_mem_size=machine.local_mem_size * 7 // 8)
    return None


class Fitter:
    """Remembers the excess of each kernel that was built for one device."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._known: dict[KernelSpec, Excess] = {}

    def is_sure_to_fit(self, kernel: ir.Kernel) -> bool:
        """Whether the driver can have nothing to report of a kernel, so that it need not be built to ask."""
        if self._device.platform._quirks.understates_kernel_limits:
            return True
        return not self._device.summary.is_gpu and kernel.local_size == (1, 1, 1) and not local_bytes(kernel)

    def learn(self, launches: Sequence[Launch], kernels: Sequence[Kernel | Unbuilt]) -> list[Excess]:
        """Ask about the kernels that are new, and return their excesses."""
        found = []
        for launch, kernel in zip(launches, kernels, strict=True):
            if launch.spec not in self._known:
                items = math.prod(launch.local_size)
                excess = Excess() if isinstance(kernel, Unbuilt) else excess_of(kernel, self._device, items)
                if any(excess):
                    _log.debug("the kernel for %s %s", launch.spec, excess)
                self._known[launch.spec] = excess
                found.append(excess)
        return found

    def search(self, machine: Machine, plan_for: Callable[[Machine], Plan]) -> Plan:
        """The plan that fits, or else the first on the way to it that has a kernel yet to be built."""
        best: Plan | None = None  # It can run, but it spills.
        spills: dict[KernelSpec, int] = {}
        while True:
            plan = plan_for(machine)
            known = {launch.spec: self._known.get(launch.spec) for launch in plan.launches}
            # A plan that still has every kernel that spilled is no better, and is not worth building.
            if best is None or not spills.keys() <= known.keys():
                if None in known.values():
                    return plan
                excesses = {spec: excess for spec, excess in known.items() if excess and any(excess)}
                if stops := [pair for pair in excesses.items() if pair[1].group_limit or pair[1].local_bytes]:
                    spec, excess = stops[0]
                    if smaller := _smaller(machine, excess):
                        machine = smaller
                        continue
                    if best:
                        return best
                    raise UnsupportedError(f"on {self._device.name}, the smallest kernel for {spec} {excess}")
                found = {spec: excess.spilled_bytes for spec, excess in excesses.items()}
                if best and sum(found.values()) >= sum(spills.values()):
                    return best
                best, spills = plan, found
            if not spills or machine.registers is None or machine.registers <= _LEAST_REGISTERS:
                return best
            machine = replace(machine, registers=max(machine.registers * 3 // 4, _LEAST_REGISTERS))
