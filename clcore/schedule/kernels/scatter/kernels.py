"""The scatter kernels. Their operands are one expression, which gives a position, a value and a mask."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from clcore import ir
from clcore.ir.dtypes import part_count, part_dtype
from clcore.schedule.emit.expressions import ExpressionEmitter, Point
from clcore.schedule.emit.loops import MAX_COUNT, declare_counts, unravel
from clcore.schedule.emit.monoids import identity
from clcore.schedule.expression import NARROW_LIMIT, Expression
from clcore.schedule.math import elements

_Element: TypeAlias = tuple[ir.Value, list[ir.Value], ir.Value]  # A position, a value's parts and a mask.

_ATOMICS = {"add": "atomic_add", "maximum": "atomic_max", "minimum": "atomic_min"}


class Update(NamedTuple):
    """What happens at a position. The parts of a complex number are treated alike, each by itself."""

    combine: str | None
    dtype: str

    def __str__(self) -> str:
        return f"{self.combine or 'store'} {self.dtype}"

    @property
    def part(self) -> ir.DType:
        return part_dtype(self.dtype)

    @property
    def parts(self) -> int:
        return part_count(self.dtype)

    @property
    def can_split(self) -> bool:
        """Whether two 32-bit atomics can stand in for one of 64 bits."""
        return self.combine == "add" and self.part.is_integer and self.part.bits == 64

    def identity(self, build: ir.Builder) -> ir.Value:
        assert self.combine
        return build.const(identity(self.combine, self.part), self.part)

    def is_identity(self, build: ir.Builder, value: ir.Value) -> ir.Value:
        bits = f"uint{self.part.bits}" if self.part.kind == "f" else self.part
        return value.bitcast(bits) == self.identity(build).bitcast(bits)

    def plainly(self, array: ir.Array, at: ir.Value, value: ir.Value) -> None:
        array[at] = ir.apply(self.combine, array[at], value) if self.combine else value

    def atomically(self, build: ir.Builder, array: ir.Array, at: ir.Value, value: ir.Value) -> None:
        """Combine with an atomic op.

        If `array` is uint32 and the value has 64 bits, the two halves are added separately, with a carry. The
        sum is right once all the updates have finished.
        """
        assert self.combine
        if array.dtype is value.dtype:
            getattr(array, _ATOMICS[self.combine])(at, value)
            return
        low = value.astype("uint32")
        carry = array.atomic_add(2 * at, low) + low < low
        high = (value >> 32).astype("uint32") + carry.astype("uint32")
        with build.when(high != 0):
            array.atomic_add(2 * at + 1, high)


class Operands:
    """Declares a kernel's first parameters, and evaluates the position, value and mask from them.

    If a launch `is_piece` of the scatter, it takes only the elements from `start` up to `count`.
    """

    def __init__(self, build: ir.Builder, expression: Expression, is_piece: bool = False) -> None:
        self.build, self._emitter = build, ExpressionEmitter(build, expression)
        self._most = NARROW_LIMIT if expression.narrow else MAX_COUNT
        self.extents = declare_counts(build, ["extent"] * (expression.rank - 1), self._most)
        (self.count,) = declare_counts(build, ["count"], self._most)
        self.start = build.scalar("start", "int64", bounds=(0, self._most)) if is_piece else None
        position, _, mask = expression.results
        # Whether the mask selects whole rows, and whether the positions along a row are consecutive.
        self.masks_rows = expression.rank > 1 and not expression.varying([expression.rank - 1])[mask]
        term = expression.terms[position]
        self.is_contiguous = term.op == "index" and expression.strides(term)[-1] == 1

    def at(self, point: Point) -> _Element:
        position, value, mask = map(elements.parts, self._emitter.results(point))
        return position[0], value, mask[0] if point.where is None else mask[0] & point.where

    def walk(self, lanes: int, visit: Callable[[ir.Value, list[ir.Value], ir.Value], None]) -> None:
        """Visit a work-item's share of the elements in C order, a vector at a time."""
        build = self.build
        count = self.count if self.start is None else self.count - self.start
        span = (count - 1) // build.group_count() + 1
        width = self.extents[-1] if self.extents else self.count
        begin, end = build.group_id() * span, ir.minimum((build.group_id() + 1) * span, count)
        if self.start is not None:
            begin, end = begin + self.start, end + self.start
        with build.loop(begin // width, (end - 1) // width + 1) as row:
            outer = unravel(row, self.extents[:-1]) if self.extents else []
            first, last = ir.maximum(begin - row * width, 0), ir.minimum(end - row * width, width)
            if self.masks_rows:  # A row that is not selected is skipped.
                last = ir.select(self.at(Point([*outer, 0]))[2], last, first)
            whole = first + ir.maximum(last - first, 0) // lanes * lanes
            loops = [(first, whole, lanes), (whole, last, 1)] if lanes > 1 else [(first, last, 1)]
            for start, stop, step in loops:
                with build.loop(start, stop, step, unroll=False) as column:
                    visit(*self.at(Point([*outer, column], step)))

    def tile(self, number: ir.Value, group: int, items: int) -> list[_Element]:
        """A work-item's elements of a tile. All are loaded before any is used, so the loads overlap."""
        first = ir.assume(number * (group * items), 0, self._most) + self.build.local_id()
        places = [first + turn * group for turn in range(items)]
        return [self.at(Point(unravel(at, self.extents), where=at < self.count)) for at in places]


@dataclass(frozen=True)
class Walk:
    """For CPUs, with no atomics. Work-items update the target itself, or `private` copies of their own.

    Each lane uses one of `ways` copies, so that successive updates of a position do not form one chain.
    """

    expression: Expression
    update: Update
    lanes: int
    private: bool
    is_piece: bool

    def __str__(self) -> str:
        return (
            f"scatter by {self.update}, {self.lanes} lanes{', a histogram for each work-item' * self.private}"
        )

    def build(self) -> ir.Kernel:
        build, update = ir.Builder("scatter_walk", local_size=1), self.update
        operands = Operands(build, self.expression, self.is_piece)
        target = build.buffer("target", update.part, restrict=True)
        if self.private:
            pitch, ways = declare_counts(build, ["pitch", "ways"])
            offset = build.group_id() * ways * pitch
            with build.loop(ways * pitch * update.parts) as at:
                target[offset * update.parts + at] = update.identity(build)
        else:
            offset = build.scalar("offset", "int64")

        def visit(position: ir.Value, value: list[ir.Value], mask: ir.Value) -> None:
            if operands.masks_rows and operands.is_contiguous and not update.combine and update.parts == 1:
                target.store(offset + position[0], value[0])
                return
            if self.private:  # Masked-off values go to a spare last bin, which avoids a branch.
                way = build.const(range(position.lanes), "int64") & ways - 1
                position = ir.select(mask, position, pitch - 1) + way * pitch
            for lane, at in enumerate((position + offset) * update.parts):
                with nullcontext() if self.private else build.when(mask[lane]):
                    for part, numbers in enumerate(value):
                        update.plainly(target, at + part, numbers[lane])

        operands.walk(self.lanes, visit)
        return build.finish()


@dataclass(frozen=True)
class Merge:
    """Combines the private copies into the target."""

    update: Update
    group: int

    def __str__(self) -> str:
        return f"merge histograms by {self.update}"

    def build(self) -> ir.Kernel:
        build, update = ir.Builder("scatter_merge", local_size=self.group), self.update
        assert update.combine
        target, offset = build.buffer("target", update.part, restrict=True), build.scalar("offset", "int64")
        partial = build.buffer("partial", update.part, readonly=True, restrict=True)
        extent, pitch, copies = declare_counts(build, ["extent", "pitch", "copies"])
        at = build.global_id()
        with build.when(at < extent * update.parts):
            total = build.variable(update.identity(build), name="total")
            with build.loop(copies) as copy:
                total.value = ir.apply(update.combine, total.value, partial[copy * pitch * update.parts + at])
            with build.when(~update.is_identity(build, total.value)):
                update.plainly(target, offset * update.parts + at, total.value)
        return build.finish()


@dataclass(frozen=True)
class Direct:
    """For GPUs: a work-group takes a tile, and updates the target itself."""

    expression: Expression
    update: Update
    group: int
    items: int
    split: bool  # The device has no 64-bit atomics.

    def __str__(self) -> str:
        return f"scatter by {self.update}, {self.group} work-items with {self.items} each"

    def build(self) -> ir.Kernel:
        build, update = ir.Builder("scatter", local_size=self.group), self.update
        operands = Operands(build, self.expression)
        target = build.buffer("target", "uint32" if self.split else update.part, restrict=True)
        offset = build.scalar("offset", "int64")
        for position, value, mask in operands.tile(build.group_id(), self.group, self.items):
            with build.when(mask):
                at = (offset + position) * update.parts
                if update.combine:
                    for part, number in enumerate(value):
                        update.atomically(build, target, at + part, number)
                else:
                    target.store(at, ir.vectorize(*value), aligned=True)
        return build.finish()


@dataclass(frozen=True)
class Histogram:
    """For GPUs: a work-group combines many tiles in local memory, and then adds that to the target.

    It keeps 2 ** `spread` copies of each bin side by side, so that fewer work-items contend for one.
    """

    expression: Expression
    update: Update
    group: int
    items: int
    split: bool
    capacity: int  # In parts.
    overflows: bool = False  # Whether there may be positions past the bins, which update the target at once.

    def __str__(self) -> str:
        return f"scatter by {self.update}, a local histogram for each {self.group} work-items"

    def build(self) -> ir.Kernel:
        build, update = ir.Builder("scatter_histogram", local_size=self.group), self.update
        assert update.combine
        operands = Operands(build, self.expression)
        target = build.buffer("target", "uint32" if self.split else update.part, restrict=True)
        offset = build.scalar("offset", "int64")
        extent = build.scalar("extent", "int64", bounds=(1, self.capacity))
        spread = build.scalar("spread", "int64", bounds=(0, 5))
        # Local memory has 32-bit atomics in hardware, where wider ones may be loops.
        words = 2 if update.can_split else 1
        bins = build.local("bins", "uint32" if update.can_split else update.part, self.capacity * words)
        item, size, last = build.local_id(), extent * update.parts, (1 << spread) - 1
        with build.loop(item, (size << spread) * words, self.group) as at:
            bins[at] = 0 if update.can_split else update.identity(build)
        build.barrier("local")
        tiles = (operands.count - 1) // (self.group * self.items) + 1
        with build.loop(build.group_id(), tiles, build.group_count()) as tile:
            for position, value, mask in operands.tile(tile, self.group, self.items):
                if self.overflows:
                    with build.when(mask & (position >= extent)):
                        for part, number in enumerate(value):
                            update.atomically(
                                build, target, (offset + position) * update.parts + part, number
                            )
                with build.when(mask & (position < extent) if self.overflows else mask):
                    first = ir.assume(position, 0, self.capacity) * update.parts
                    for part, number in enumerate(value):
                        update.atomically(build, bins, (first + part << spread) + (item & last), number)
        build.barrier("local")
        with build.loop(item, size, self.group) as at:
            total = build.variable(update.identity(build), name="total")
            with build.loop(last + 1) as copy:  # Neighbours start at different copies, and so in other banks.
                found = bins.load(((at << spread) + (copy + at & last)) * words, words, aligned=True)
                total.value = ir.apply(update.combine, total.value, found.bitcast(update.part))
            with build.when(~update.is_identity(build, total.value)):
                update.atomically(build, target, offset * update.parts + at, total.value)
        return build.finish()
