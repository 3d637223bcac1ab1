"""How work-items find their coordinates, and the loops in which a CPU's work-items share out an array."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

from clcore import ir
from clcore.schedule.plans import Machine
from clcore.schedule.sizes import ceil_div, maximum, minimum

MAX_COUNT = 1 << 48
_MAX_EXTENT = 1 << 60
_MAX_NARROW = (1 << 31) - 1
WORK_PER_ITEM = 1 << 20  # In additions: about ten microseconds, the least that repays waking a CPU's thread.


def declare_counts(build: ir.Builder, names: Sequence[str], most: int = MAX_COUNT) -> list[ir.Value]:
    """An int64 parameter for each name, promised to be from 1 to `most`."""
    return [build.scalar(name, "int64", bounds=(1, most)) for name in names]


def declare_extent(build: ir.Builder, name: str, narrow: bool = False) -> ir.Value:
    if narrow:
        return build.scalar(name, "int32", bounds=(1, _MAX_NARROW)).astype("int64")
    return build.scalar(name, "int64", bounds=(1, _MAX_EXTENT))


def bounded(position: ir.Value, narrow: bool) -> ir.Value:
    """A position in the loop or just past its end, marked so that arithmetic on it can take 32 bits."""
    return ir.assume(position, 0, _MAX_NARROW - (1 << 23) if narrow else _MAX_EXTENT)


def unravel(number: ir.Value, inner_extents: Sequence[ir.Value], most: int = 0) -> list[ir.Value]:
    """The coordinates of element `number` in C order, given the extents of all axes but the first.

    A known bound on the number, `most`, lets the divisions take 32 bits.
    """
    coordinates = []
    for extent in reversed(inner_extents):
        number = ir.assume(number, 0, most) if most else number
        coordinates.append(number % extent)
        number //= extent
    return [number, *reversed(coordinates)]


class Divisors:
    """Declares the extents of all axes but the first, and unravels by them. If `narrow`, it never divides."""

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
        # A GPU divides slowly, so it multiplies by 2**32 + magic, just over 2**(32 + shift) / extent.
        found = []
        for extent in shape[1:]:
            shift = (extent - 1).bit_length()
            found += [extent, (((1 << shift) - extent) << 32) // extent + 1, shift]
        return found

    def unravel(self, number: ir.Value) -> list[ir.Value]:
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
        self._rows = (declare_extent(build, "rows"), Divisors(build, rank - 1)) if rank > 1 else None

    @staticmethod
    def arguments(shape: Sequence[int]) -> list[int]:
        rows = [math.prod(shape[:-1]), *Divisors.arguments(shape[:-1])] if len(shape) > 1 else []
        return [shape[-1], *rows]

    @staticmethod
    def items(shape: Sequence[int], work: int, least: int, machine: Machine) -> tuple[int, int]:
        """The global size for a total amount of work, in parts of about `least` columns or more."""
        wanted = minimum(maximum(work // WORK_PER_ITEM, 1), 32 * machine.compute_units)
        down = minimum(math.prod(shape[:-1]), wanted)
        return minimum(wanted // down, ceil_div(shape[-1], least)), down

    @contextlib.contextmanager
    def rows(self, lanes: int) -> Iterator[tuple[list[ir.Value], ir.Value, ir.Value]]:
        """The loop over rows. It gives their coordinates, and a start and stop on the last axis."""
        start, stop = share(self._build, 0, self._columns, lanes)
        if self._rows is None:
            yield [], start, stop
            return
        count, divisors = self._rows
        with self._build.loop(*share(self._build, 1, count), unroll=False) as row:
            yield divisors.unravel(row), start, stop

    def run(self, lanes: int, body: Callable[[list[ir.Value], int], object]) -> None:
        """Emit all the loops, around `body(coordinates, lanes)`."""
        with self.rows(lanes) as (outer, start, stop):
            vectors_then_rest(self._build, start, stop, lanes, lambda at, count: body([*outer, at], count))
