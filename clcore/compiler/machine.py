"""What a device's queries mean to the planner."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from clcore.schedule.plans import Machine

if TYPE_CHECKING:
    from clcore.codegen import Target
    from clcore.runtime.device import Device

# A GPU's driver may add a few bytes of its own to each kernel's local arrays.
_DRIVER_LOCAL_BYTES = 256
# Intel's GPUs have 128 registers for a work-item at best, and begin to spill well short of that. AMD's have
# 256, but the older ones hold a second wavefront only up to 128, and the compiler adds about a third to the
# planner's estimate. Unknown GPUs are treated as AMD's.
_INTEL_REGISTERS, _OTHER_REGISTERS = 88, 96
# Windows resets a GPU after a kernel of 2 seconds, and a step that waits for memory can take a microsecond.
_LONGEST_WALK = 1 << 18
# The H800 and the H20 have the same compute capability as these, but their float64 is throttled.
_FAST_FLOAT64 = re.compile(r"H[12]00\b")


def _compute_units(device: Device) -> int:
    """The cores that each run whole work-groups. Intel's GPU driver counts their execution units instead."""
    summary = device.summary
    if not summary.is_gpu or "cl_intel_subgroups" not in summary.extensions:
        return summary.compute_units
    # Drivers from before this query served GPUs with 8 execution units in a sub-slice.
    is_told = "cl_intel_device_attribute_query" in summary.extensions
    units = device.num_eus_per_sub_slice_intel if is_told else 0
    return max(summary.compute_units // (units or 8), 1)


def _registers(device: Device) -> int | None:
    summary = device.summary
    if not summary.is_gpu or summary.compute_capability:
        return None
    return _INTEL_REGISTERS if "cl_intel_subgroups" in summary.extensions else _OTHER_REGISTERS


def _has_watchdog(device: Device) -> bool:
    """Whether a long kernel may be stopped. Only NVIDIA's driver can say that it will not be."""
    return device.summary.is_gpu and (not device.summary.compute_capability or device.kernel_exec_timeout_nv)


def machine_of(device: Device, target: Target) -> Machine:
    """The machine to plan for, on a device whose kernels are built for `target`."""
    summary = device.summary
    assert target.local_mem_size is not None
    needs_room = summary.is_gpu and not summary.compute_capability  # NVIDIA's allow more than they report.
    return Machine(
        is_gpu=summary.is_gpu,
        compute_units=_compute_units(device),
        # Generated kernels have one-dimensional work-groups.
        max_work_group_size=min(target.max_work_group_size, target.max_work_item_sizes[0]),
        local_mem_size=target.local_mem_size - _DRIVER_LOCAL_BYTES * needs_room,
        registers=_registers(device),
        # Where a kernel sets the size, as on Intel's GPUs, the sub-group shares a fixed number of registers.
        sub_group=16 if 16 in target.sub_group_sizes else 32,
        longest_walk=_LONGEST_WALK if _has_watchdog(device) else None,
        vector_bytes=max(4 * device.native_vector_width_float, 16),
        max_parameter_size=summary.max_parameter_size,
        max_alloc_size=summary.max_alloc_size,
        int64_atomics=target.int64_atomics,
        ptx=target.ptx,
        has_fast_float64=target.ptx == 90 and bool(_FAST_FLOAT64.search(summary.name)),
    )
