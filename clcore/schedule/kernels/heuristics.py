"""The default widths of vectors and work-groups, and the name under which a fused kernel is tuned."""

from __future__ import annotations

from clcore.ir.dtypes import ITEMSIZES
from clcore.schedule.expression import FusedLoop
from clcore.schedule.math.functions import Function, has_loops
from clcore.schedule.plans import Machine
from clcore.schedule.sizes import cheapest, floor_power, size_class

# Below so many elements a launch costs more than its work, so one plain kernel serves them all.
SMALL_ON_CPU, SMALL_ON_GPU = 1 << 14, 1 << 18


def cpu_lanes(fused: FusedLoop, machine: Machine, extent: int) -> int:
    """The lanes for vectors along an axis: two registers' worth, or fewer for a large loop's short axis."""
    widest = max([ITEMSIZES[term.dtype] for term in fused.terms])
    lanes = max(min(2 * machine.vector_bytes // widest, 8 if fused.is_complex else 16), 1)
    if lanes <= 4 or fused.size < SMALL_ON_CPU or not 4 <= extent < 64:
        return lanes
    # What is left after the whole vectors takes a step for each element.
    counts = [count for count in (16, 8, 4) if count <= lanes]
    return int(cheapest(counts, [sum(divmod(extent, count)) for count in counts]))


def calls_a_loop(fused: FusedLoop) -> bool:
    """Whether a user's function with a loop is among the terms."""
    return any(isinstance(term.attribute, Function) and has_loops(term.attribute) for term in fused.terms)


def gpu_lanes(fused: FusedLoop, axis: int, most: int = 8) -> int:
    """The lanes that make a work-item's accesses 16 bytes wide, if all can be aligned and adjacent."""
    moving = [view for view in fused.memory_views() if view.strides[axis]]
    if fused.size < SMALL_ON_GPU or not moving or any(view.strides[axis] != 1 for view in moving):
        return 1
    if calls_a_loop(fused):  # Every lane of every work-item in a sub-group would wait for the slowest.
        return 1
    lanes = min(16 // max([ITEMSIZES[view.dtype] for view in moving]), most)
    if fused.is_complex:
        lanes = min(lanes, 2)
    return lanes if fused.is_aligned(lanes, axis) else 1


def group_size(machine: Machine, bytes_per_item: int = 1, most: int = 256) -> int:
    """The largest power of two of work-items that the machine allows, and has the local memory for."""
    return floor_power(min(most, machine.max_work_group_size, machine.local_mem_size // bytes_per_item))


def problem_name(kernel: str, fused: FusedLoop) -> str:
    """A tuner's name for a kernel: its kind, its dtypes, and the size classes of its loop."""
    dtypes = ",".join(sorted({view.dtype for view in fused.views}))
    sizes = "x".join([size_class(extent, nearest=True) for extent in fused.shape])
    return f"{kernel} {dtypes} {sizes} cost 2^{fused.cost.bit_length()}"
