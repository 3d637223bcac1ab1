"""A GPU's LU factorisation of a *block* of columns, in a launch for each narrow *panel*.

Every work-group of that launch takes a *strip* of the block that is as wide as a panel, and applies the
previous panel to it. The first strip is the next panel, and its work-group goes on to factor it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES
from clcore.schedule.kernels.factorization.rows import (
    MAX_EXTENT,
    Divisor,
    Numbers,
    ReadAhead,
    Row,
    choose,
    declare_extents,
    magnitude,
)
from clcore.schedule.kernels.factorization.serial import with_pivot
from clcore.schedule.kernels.factorization.tiles import AHEAD_BYTES, Columns, Tile, solve_column
from clcore.schedule.kernels.matmul.numbers import Number

# The words of local memory for one search: how many rows may be the pivot, where it is held, its place, and
# the largest value of each word of the keys.
_COUNT, _SOURCE, _PLACE, _LARGEST, _CELLS = 0, 1, 2, 3, 8


def _packed(flags: list[ir.Value]) -> list[ir.Value]:
    """Words with a bit for each flag. A GPU has few registers for bools."""
    bits = [flag.astype("uint32") << at % 32 for at, flag in enumerate(flags)]
    return [reduce(operator.or_, bits[at : at + 32]) for at in range(0, len(bits), 32)]


def _unpacked(words: list[ir.Value]) -> Iterator[ir.Value]:
    return (word & 1 << at != 0 for word in words for at in range(32))


def _keys(number: Number) -> list[ir.Value]:
    """Words that are ordered as the magnitudes are, with NaN last. The first is never 0."""
    size = magnitude(number) if len(number) > 1 else number[0]
    if size.dtype.bits == 32:
        return [size.bitcast("uint32") | 1 << 31]
    bits = size.bitcast("uint64")
    return [(bits >> 32).astype("uint32") | 1 << 31, bits.astype("uint32")]


@dataclass(frozen=True)
class LuPanel:
    """One launch of the LU factorisation of columns `start` to `stop`. The panel begins at column `first`.

    A strip has all the rows from `start` on. They stay where they are until `Swaps` runs: a swap changes only
    a row's *place*, which is where it would be. A row whose place is above the diagonal is finished.
    """

    dtype: str
    group: int
    rows: int  # For each work-item.
    columns: int

    def __str__(self) -> str:
        return f"LU panel, {self.dtype}, {self.group} work-items with {self.rows}x{self.columns} each"

    def build(self) -> ir.Kernel:
        build = ir.Builder(f"lu_panel_{self.rows}x{self.columns}", local_size=self.group)
        _Strip(build, self)
        return build.finish()


class _Strip:
    """A work-item holds every `group`th row. A finished row is in memory, and its registers mean nothing.

    A swap displaces only rows that began in the block, and a work-item holds at most one of those. So all
    that passes from one launch to the next is that row's place, and a bit for each row that is unfinished.
    """

    def __init__(self, build: ir.Builder, spec: LuPanel) -> None:
        self.build, self.spec, self.item = build, spec, build.local_id(0)
        self.stack = stack = Columns(build, spec.dtype)
        status, self.sources = (build.buffer(name, "int32", restrict=True) for name in ("status", "sources"))
        old, new = (build.buffer(name, "uint32", restrict=True) for name in ("old", "new"))
        self.pivots = build.buffer("pivots", "int64", restrict=True)
        self.start, self.stop, first = declare_extents(build, "start stop first")
        self.top, self.offsets = self.start + self.item, range(0, spec.rows * spec.group, spec.group)
        self.inside = [self.top + offset < stack.n for offset in self.offsets]
        self.lower, self.upper = (Tile(build, name, spec.dtype, spec.columns, spec.columns) for name in "LU")
        self.cells = build.local("cells", "uint32", _CELLS * spec.columns)

        left, is_later = first + stack.part * spec.columns, first > self.start
        sources = [
            self.sources.load(stack.matrix * stack.n + first - spec.columns + step, where=is_later & mask)
            for step, _, mask in self.square()
        ]
        own = (stack.matrix * stack.n + self.top) * 2
        fresh = [(own, self.inside[0], self.top.astype("uint32"))]
        for k, word in enumerate(_packed(self.inside)):
            fresh.append((own + 1 + 2 * self.offsets[32 * k], self.inside[32 * k], word))
        state = [build.variable(old.load(at, where=mask & is_later, other=x)) for at, mask, x in fresh]
        self.place, *self.unfinished = state
        # The last strip may be narrower. It repeats its last column.
        columns = [self.load(ir.minimum(left + at, self.stop - 1)) for at in range(spec.columns)]
        self.rows = [Row(build, numbers) for numbers in zip(*columns, strict=True)]
        flags = status.load(stack.matrix, where=(first > 0) & (stack.part == 0) & (self.item == 0))
        with build.loop(self.item, _CELLS * spec.columns, spec.group) as cell:
            self.cells[cell] = 0
        with build.when(is_later):
            self.update(first - spec.columns, left, sources)
        build.barrier()

        with build.when(stack.part > 0):
            for k, numbers in enumerate(zip(*[row.value for row in self.rows], strict=True)):
                with build.when(left + k < self.stop):
                    self.store(left + k, numbers)
        with build.otherwise():
            count, found = ir.minimum(self.stop - first, spec.columns), build.variable(flags, name="flags")
            with build.loop(count, unroll=False) as step:
                self.eliminate(first + step, step, found)
            for (at, mask, _), variable in zip(fresh, state, strict=True):
                new.store(at, variable.value, where=mask)
            status.store(stack.matrix, found.value, where=self.item == 0)
            self.finish(first, count)

    def square(self) -> list[tuple[ir.Value, ir.Value, ir.Value]]:
        """This work-item's share of a tile: each element's row and column, and whether there is one."""
        size = self.spec.columns
        numbers = [self.item + done for done in range(0, size * size, self.spec.group)]
        return [(number % size, number // size, number < size * size) for number in numbers]

    def load(self, column: ir.Value) -> Numbers:
        at, load = self.stack.at(self.top, column), self.stack.elements.load
        return [load(at + offset, mask) for offset, mask in zip(self.offsets, self.inside, strict=True)]

    def store(self, column: ir.Value, numbers: Numbers) -> None:
        at = self.stack.at(self.top, column)
        masks = _unpacked([word.value for word in self.unfinished])
        for offset, mask, number in zip(self.offsets, masks, numbers, strict=False):
            self.stack.elements.store(at + offset, number, mask)

    def share(self, rows: list[Row], which: ir.Value, step: ir.Value) -> None:
        """Put one of the rows in local memory. Registers cannot be indexed, so it branches."""
        if half := len(rows) // 2:
            with self.build.when(which & half == 0):
                self.share(rows[:half], which, step)
            with self.build.otherwise():
                self.share(rows[half:], which, step)
        else:
            self.upper.put_row(step, rows[0].value)

    def update(self, previous: ir.Value, left: ir.Value, sources: list[ir.Value]) -> None:
        """Apply the panel that begins at column `previous`: solve for its rows of U, and subtract them."""
        build, spec, stack, memory = self.build, self.spec, self.stack, self.stack.elements
        shares = [(self.start + source, *rest) for source, rest in zip(sources, self.square(), strict=True)]
        gathered = [
            [
                memory.load(stack.at(row, ir.minimum(x + column, self.stop - 1)), mask)
                for x in (previous, left)
            ]
            for row, _, column, mask in shares
        ]
        depth = min(max(AHEAD_BYTES // ITEMSIZES[spec.dtype] // spec.rows, 1), spec.columns)
        ahead = ReadAhead(build, depth, lambda step: self.load(previous + ir.minimum(step, spec.columns - 1)))
        for (_, step, column, mask), numbers in zip(shares, gathered, strict=True):
            with build.when(mask):
                self.lower[step, column], self.upper[step, column] = numbers
        build.barrier()
        with build.when(self.item < spec.columns):
            solve_column(self.lower, self.upper, [*map(build.const, range(spec.columns))], self.item)
        build.barrier("local")
        with ahead.loop(spec.columns) as (first, loaded):
            for at, factors in enumerate(loaded):
                pivot_row = self.upper.row(first + at)
                for own, factor in zip(self.rows, factors, strict=True):
                    own.subtract(factor, pivot_row)
        for row, step, column, mask in shares:
            with build.when(mask & (left + column < self.stop)):
                memory.store(stack.at(row, left + column), self.upper[step, column])

    def search(self, step: ir.Value) -> None:
        """Share the row with the largest first element, or of equals the one in the first place.

        The leading 32 bits nearly always decide that, which takes two barriers.
        """
        build, cells, cell = self.build, self.cells, step * _CELLS
        places = [self.place.value, *(self.top + offset for offset in self.offsets[1:])]
        keys = [[*_keys(row.value[0]), ~x.astype("uint32")] for row, x in zip(self.rows, places, strict=True)]

        def contest(running: list[ir.Value], word: int) -> tuple[ir.Value, Callable[[], list[ir.Value]]]:
            """Whether this work-item has the largest of one word, and a function to find the rows that do."""
            pairs = zip(_unpacked(running), keys, strict=False)
            words = [ir.select(is_in, key[word], 0) for is_in, key in pairs]
            best = reduce(ir.maximum, words)
            cells.atomic_max(cell + _LARGEST + word, best)
            build.barrier("local")
            largest = cells[cell + _LARGEST + word]
            return best == largest, lambda: [
                *map(operator.and_, running, _packed([x == largest for x in words]))
            ]

        def share(running: list[ir.Value]) -> None:
            lasts = [ir.select(x != 0, 32 * at + 31 - ir.clz(x), 0) for at, x in enumerate(running)]
            which = reduce(ir.maximum, lasts) % self.spec.rows
            source = which * self.spec.group + self.item
            cells[cell + _SOURCE] = source.astype("uint32")
            cells[cell + _PLACE] = ir.select(which == 0, places[0], self.start + source).astype("uint32")
            self.share(self.rows, which, step)

        has_best, winners = contest([word.value for word in self.unfinished], 0)
        with build.when(has_best):
            running = winners()
            count = reduce(operator.add, map(ir.popcount, running)).astype("uint32")
            with build.when(cells.atomic_add(cell + _COUNT, count) == 0):
                share(running)
        build.barrier("local")
        with build.when(cells[cell + _COUNT] > 1):
            for word in range(1, len(keys[0])):
                has_best, winners = contest(winners(), word)
            with build.when(has_best):
                share(winners())
            build.barrier("local")

    def pivot(self, step: ir.Value) -> list[ir.Value]:
        """Where a search found its row, and that row's place."""
        words = [self.cells[step * _CELLS + which] for which in (_SOURCE, _PLACE)]
        return [ir.assume(word.astype("int64"), 0, MAX_EXTENT) for word in words]

    def eliminate(self, column: ir.Value, step: ir.Value, flags: ir.Variable) -> None:
        spec = self.spec
        self.search(step)
        (source, chosen), pivot_row = self.pivot(step), self.upper.row(step)
        is_zero = magnitude(pivot_row[0]) == 0
        divisor = Divisor.of(choose(~is_zero, pivot_row[0], (1, 0)))
        old, which = self.place.value, source // spec.group
        place = ir.select(old == chosen, column, ir.select(old == column, chosen, old))
        self.place.value = place.astype("uint32")
        for at, word in enumerate(self.unfinished):
            is_own = (source % spec.group == self.item) & (which // 32 == at)
            word.value ^= is_own.astype("uint32") << (which % 32).astype("uint32")
        factors = [divisor.quotient(row.value[0], is_smaller=True) for row in self.rows]
        for row, factor in zip(self.rows, factors, strict=True):
            row.subtract(factor, pivot_row, drops_first=True)
        self.store(column, factors)
        flags.value = with_pivot(flags.value, chosen != column, is_zero)

    def finish(self, first: ir.Value, count: ir.Value) -> None:
        """Store the panel's pivots, and its rows of U. Each of those was shared from its diagonal on."""
        build, stack = self.build, self.stack
        for step, column, mask in self.square():
            with build.when(mask & (step + column < count)):
                source, chosen = self.pivot(step)
                at = stack.at(self.start + source, first + step + column)
                stack.elements.store(at, self.upper[step, column])
                with build.when(column == 0):
                    self.sources[stack.matrix * stack.n + first + step] = source.astype("int32")
                    self.pivots[stack.matrix * stack.n + first + step] = chosen


@dataclass(frozen=True)
class Swaps:
    """Moves rows to the places that the block from `start` to `stop` gave them, from column `first` on."""

    dtype: str
    group: int
    columns: int  # For each work-group.

    def __str__(self) -> str:
        return f"row swaps, {self.dtype}"

    def build(self) -> ir.Kernel:
        build = ir.Builder("swap_rows", local_size=self.group)
        stack = Columns(build, self.dtype)
        places = build.buffer("places", "uint32", readonly=True, restrict=True)
        sources = build.buffer("sources", "int32", readonly=True, restrict=True)
        start, stop, first, last = declare_extents(build, "start stop first last")
        row, left = start + build.local_id(0), first + stack.part * self.columns
        own = stack.matrix * stack.n + row
        place, source = places.load(2 * own, where=row < stop), start + sources.load(own, where=row < stop)
        # A row outside the block moves only into it. So these two kinds of move are all that there are.
        moves = [(source, row, (row < stop) & (source != row)), (row, place, place >= stop)]
        stores = []
        for column in (left + at for at in range(self.columns)):
            for old, new, is_moved in moves:
                mask = is_moved & (column < last)
                stores.append((stack.at(new, column), stack.elements.load(stack.at(old, column), mask), mask))
        build.barrier()
        for store in stores:
            stack.elements.store(*store)
        return build.finish()
