"""How work-items find their coordinates, and the fused kernels' sizes of vector and work-group."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

from clcore import ir
from clcore.schedule.expression import Fused
from clcore.schedule.plans import ITEMSIZES, Machine

# Below so many elements a launch costs more than its work, so one plain kernel serves them all.
SMALL_ON_CPU, SMALL_ON_GPU = 1 << 14, 1 << 18

_MAX_EXTENT = 1 << 60
_MAX_NARROW = (1 << 31) - 1
WORK_PER_ITEM = 1 << 20  # In additions: about ten microseconds, the least that repays waking a CPU's thread.


def floor_power(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1


def ceil_power(number: int) -> int:
    return 1 << (max(number, 1) - 1).bit_length()


def ceil_divide(a: int, b: int) -> int:
    return -(-a // b)


def declare_extent(build: ir.Builder, name: str, narrow: bool = False) -> ir.Value:
    if narrow:
        return build.scalar(name, "int32", bounds=(1, _MAX_NARROW)).astype("int64")
    return build.scalar(name, "int64", bounds=(1, _MAX_EXTENT))


def bounded(position: ir.Value, narrow: bool) -> ir.Value:
    """A position in the loop or just past its end, marked so that arithmetic on it can take 32 bits."""
    return ir.assume(position, 0, _MAX_NARROW - (1 << 23) if narrow else _MAX_EXTENT)


class Unravel:
    """Turns a number into coordinates in C order. Its parameters are for all axes but the first."""

    def __init__(self, build: ir.Builder, rank: int, narrow: bool = False) -> None:
        self._narrow = narrow
        self._divisors = [
            [
                build.scalar("extent", "uint32"),
                build.scalar("magic", "uint32"),
                build.scalar("shift", "uint32", bounds=(0, 31)),
            ]
            if narrow
            else [declare_extent(build, "extent")]
            for _ in range(rank - 1)
        ]

    @staticmethod
    def arguments(shape: Sequence[int], narrow: bool = False) -> list[int]:
        if not narrow:
            return list(shape[1:])
        # A GPU has no divider. With 2**32 + magic just over 2**(32 + shift) / extent, a product does instead.
        found = []
        for extent in shape[1:]:
            shift = (extent - 1).bit_length()
            found += [extent, (((1 << shift) - extent) << 32) // extent + 1, shift]
        return found

    def __call__(self, number: ir.Value) -> list[ir.Value]:
        coordinates = []
        for extent, *reciprocal in reversed(self._divisors):
            if self._narrow:
                word = number.astype("uint32")
                quotient = (ir.multiply_high(word, reciprocal[0]) + word) >> reciprocal[1]
                rest = word - quotient * extent
            else:
                quotient = number // extent
                rest = number - quotient * extent
            coordinates.append(bounded(rest.astype("int64"), self._narrow))
            number = bounded(quotient.astype("int64"), self._narrow)
        return [number, *reversed(coordinates)]


def share(build: ir.Builder, axis: int, count: ir.Value, multiple: int = 1) -> tuple[ir.Value, ir.Value]:
    """The start and stop of this work-group's part of `count` things, which the groups on one axis divide."""
    groups = build.group_count(axis) * multiple
    each = (count + groups - 1) // groups * multiple
    start = ir.minimum(bounded(build.group_id(axis) * each, False), count)
    return start, ir.minimum(start + each, count)


def vectors_then_rest(
    build: ir.Builder, start: ir.Value, stop: ir.Value, lanes: int, body: Callable[[ir.Value, int], object]
) -> None:
    """Call `body(position, lanes)` in a loop over whole vectors, and in another over the elements left."""
    if lanes > 1:
        whole = stop - (stop - start) % lanes
        with build.loop(start, whole, lanes, unroll=False) as position:
            body(position, lanes)
        start = whole
    with build.loop(start, stop, unroll=False) as position:
        body(position, 1)


class Sweep:
    """A CPU's loops over some axes. A work-item is a group, and takes part of the last axis in some rows."""

    def __init__(self, build: ir.Builder, rank: int) -> None:
        self._build = build
        self._columns = declare_extent(build, "n")
        self._rows = (declare_extent(build, "rows"), Unravel(build, rank - 1)) if rank > 1 else None

    @staticmethod
    def arguments(shape: Sequence[int]) -> list[int]:
        rows = [math.prod(shape[:-1]), *Unravel.arguments(shape[:-1])] if len(shape) > 1 else []
        return [shape[-1], *rows]

    @staticmethod
    def items(shape: Sequence[int], work: int, least: int, machine: Machine) -> tuple[int, int]:
        """The global size for a total amount of work, in parts of about `least` columns or more."""
        wanted = min(max(work // WORK_PER_ITEM, 1), 32 * machine.compute_units)
        down = min(math.prod(shape[:-1]), wanted)
        return min(wanted // down, ceil_divide(shape[-1], least)), down

    @contextlib.contextmanager
    def rows(self, lanes: int) -> Iterator[tuple[list[ir.Value], ir.Value, ir.Value]]:
        """The loop over rows. It gives their coordinates, and a start and stop on the last axis."""
        start, stop = share(self._build, 0, self._columns, lanes)
        if self._rows is None:
            yield [], start, stop
            return
        count, unravel = self._rows
        with self._build.loop(*share(self._build, 1, count), unroll=False) as row:
            yield unravel(row), start, stop

    def run(self, lanes: int, body: Callable[[list[ir.Value], int], object]) -> None:
        """Emit all the loops, around `body(coordinates, lanes)`."""
        with self.rows(lanes) as (outer, start, stop):
            vectors_then_rest(self._build, start, stop, lanes, lambda at, count: body([*outer, at], count))


def cpu_lanes(fused: Fused, machine: Machine, extent: int) -> int:
    """The lanes for vectors along an axis: two registers' worth, or fewer for a large loop's short axis."""
    widest = max([ITEMSIZES[term.dtype] for term in fused.terms])
    is_complex = any(term.dtype.startswith("complex") for term in fused.terms)
    lanes = max(min(2 * machine.vector_bytes // widest, 8 if is_complex else 16), 1)
    if not 4 <= extent < 64 or lanes <= 4 or fused.size < SMALL_ON_CPU:
        return lanes
    # What is left after the whole vectors takes a step for each element.
    return min(
        [count for count in (16, 8, 4) if count <= lanes], key=lambda count: sum(divmod(extent, count))
    )


def gpu_lanes(fused: Fused, axis: int, most: int = 8) -> int:
    """The lanes that make a work-item's accesses 16 bytes wide, if all can be aligned and adjacent."""
    moving = [view for view in fused.memory_views() if view.strides[axis]]
    if fused.size < SMALL_ON_GPU or not moving or any(view.strides[axis] != 1 for view in moving):
        return 1
    lanes = min(16 // max([ITEMSIZES[view.dtype] for view in moving]), most)
    if any(term.dtype.startswith("complex") for term in fused.terms):
        lanes = min(lanes, 2)
    return lanes if fused.is_aligned(lanes, axis) else 1


def gpu_group(machine: Machine) -> int:
    return floor_power(min(machine.max_work_group_size, 256))


def problem(kernel: str, fused: Fused) -> str:
    """A tuner's name for a kernel: its kind, its dtypes, and the size classes of its loop."""
    dtypes = ",".join(sorted({view.dtype for view in fused.views}))
    sizes = "x".join([f"4^{extent.bit_length() // 2}" for extent in fused.shape])
    return f"{kernel} {dtypes} {sizes} cost 2^{fused.cost.bit_length()}"
