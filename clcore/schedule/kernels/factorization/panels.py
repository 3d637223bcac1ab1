"""A GPU's kernels for matrices of any order. They work in place on a stack of matrices that are stored by
columns, so that work-items, which hold rows, access neighbouring addresses.

A *block* of columns is factored one *panel* at a time, in a launch for each. Every work-group of that launch
takes a *strip* of the block that is as wide as a panel, and subtracts the previous panel's contribution from
it. The first strip is the next panel, and its work-groups go on to factor it. No group waits for another.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import reduce

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES
from clcore.schedule.kernels.factorization.rows import (
    MAX_EXTENT,
    Divisor,
    Elements,
    Numbers,
    Row,
    choose,
    conjugate,
    declare_extents,
    magnitude,
    read_ahead,
    whole_runs,
)
from clcore.schedule.kernels.factorization.serial import FAILED, ODD_SWAPS
from clcore.schedule.kernels.matmul.numbers import Number

_AHEAD_BYTES = 64  # What a work-item loads at a time of the columns that it multiplies by.
# The words of local memory for one search: how many rows may be the pivot, where it is held, its place, and
# the largest value of each word of the keys.
_COUNT, _SOURCE, _PLACE, _LARGEST, _CELLS = 0, 1, 2, 3, 8


class _Columns:
    """The first parameters of every kernel. Each matrix has `groups` work-groups, of which this is `part`."""

    def __init__(self, build: ir.Builder, dtype: str) -> None:
        self.elements = Elements.buffer(build, "matrices", dtype)
        self.n, self._pitch, width = declare_extents(build, "n pitch width")
        groups = build.scalar("groups", "int64", bounds=(1, MAX_EXTENT))
        group = ir.assume(build.group_id(0), 0, 2 * MAX_EXTENT - 1)
        self.matrix, self.part = group // groups, group % groups
        self._origin = self.matrix * width * self._pitch

    def at(self, row: ir.Value, column: ir.Value) -> ir.Value:
        return self._origin + row + column * self._pitch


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
        self.stack = stack = _Columns(build, spec.dtype)
        status, old, new, self.sources = (
            build.buffer(name, "int32", restrict=True) for name in ("status", "old", "new", "sources")
        )
        self.pivots = build.buffer("pivots", "int64", restrict=True)
        self.start, self.stop, first = declare_extents(build, "start stop first")
        self.top, self.offsets = self.start + self.item, range(0, spec.rows * spec.group, spec.group)
        self.inside = [self.top + offset < stack.n for offset in self.offsets]
        self.line = whole_runs(spec.columns, spec.dtype)
        self.shared = Elements.local(build, "pivot_rows", spec.dtype, 2 * self.line)
        self.cells = build.local("cells", "uint32", _CELLS * spec.columns)

        left, is_later = first + stack.part * spec.columns, first > self.start
        own = (stack.matrix * stack.n + self.top) * 2
        fresh = [(own, self.inside[0], self.top.astype("int32"))]
        for k in range(0, spec.rows, 32):
            bits = [x.astype("int32") << bit for bit, x in enumerate(self.inside[k : k + 32])]
            fresh.append((own + 1 + 2 * self.offsets[k], self.inside[k], reduce(operator.or_, bits)))
        state = [build.variable(old.load(at, where=mask & is_later, other=x)) for at, mask, x in fresh]
        self.place, *self.unfinished = state
        # The last strip may be narrower. It repeats its last column.
        columns = [self.load(ir.minimum(left + at, self.stop - 1)) for at in range(spec.columns)]
        self.rows = [Row(build, numbers) for numbers in zip(*columns, strict=True)]
        flags = status.load(stack.matrix, where=(first > 0) & (stack.part == 0) & (self.item == 0))
        self.flags = build.variable(flags, name="flags")
        with build.loop(self.item, _CELLS * spec.columns, spec.group) as cell:
            self.cells[cell] = 0
        with build.when(is_later):
            self.update(first - spec.columns, left)
        build.barrier()

        with build.when(stack.part > 0):
            for k, numbers in enumerate(zip(*[row.value for row in self.rows], strict=True)):
                with build.when(left + k < self.stop):
                    self.store(left + k, numbers)
        with build.otherwise():
            with build.loop(ir.minimum(self.stop - first, spec.columns), unroll=False) as step:
                self.eliminate(first + step, spec.columns - step, step * _CELLS)
            for (at, mask, _), variable in zip(fresh, state, strict=True):
                new.store(at, variable.value, where=mask)
            status.store(stack.matrix, self.flags.value, where=self.item == 0)

    def are_unfinished(self) -> list[ir.Value]:
        words = [word.value.bitcast("uint32") for word in self.unfinished]
        return [words[at // 32] & 1 << at % 32 != 0 for at in range(self.spec.rows)]

    def load(self, column: ir.Value) -> Numbers:
        at, load = self.stack.at(self.top, column), self.stack.elements.load
        return [load(at + offset, mask) for offset, mask in zip(self.offsets, self.inside, strict=True)]

    def store(self, column: ir.Value, numbers: Numbers) -> None:
        at = self.stack.at(self.top, column)
        for offset, mask, number in zip(self.offsets, self.are_unfinished(), numbers, strict=True):
            self.stack.elements.store(at + offset, number, mask)

    def share(self, rows: list[Row], which: ir.Value, at: ir.Value) -> None:
        """Put one of the rows in local memory. Registers cannot be indexed, so it branches."""
        if half := len(rows) // 2:
            with self.build.when(which & half == 0):
                self.share(rows[:half], which, at)
            with self.build.otherwise():
                self.share(rows[half:], which, at)
        else:
            self.shared.store_row(at, rows[0].value)

    def finish(self, source: ir.Value, left: ir.Value, count: ir.Value | int, at: ir.Value) -> None:
        """Store a shared row, which is part of U."""
        with self.build.when(self.item < ir.minimum(self.stop - left, count)):
            number = self.shared.load(at + self.item)
            self.stack.elements.store(self.stack.at(self.start + source, left + self.item), number)

    def update(self, previous: ir.Value, left: ir.Value) -> None:
        """Repeat on this strip the row operations of the panel that begins at column `previous`."""
        build, spec, stack = self.build, self.spec, self.stack

        def load(step: ir.Value) -> Numbers:
            column = previous + ir.minimum(step, spec.columns - 1)
            return [[self.sources[stack.matrix * stack.n + column]], *self.load(column)]

        def subtract(step: ir.Value, loaded: Numbers) -> None:
            at, source = step % 2 * self.line, ir.assume(loaded[0][0].astype("int64"), 0, MAX_EXTENT)
            with build.when(source % spec.group == self.item):
                self.share(self.rows, source // spec.group, at)
            build.barrier()
            pivot_row = self.shared.load_row(at, spec.columns)
            self.finish(source, left, spec.columns, at)
            for row, factor in zip(self.rows, loaded[1:], strict=True):
                row.subtract(factor, pivot_row)

        depth = min(max(_AHEAD_BYTES // ITEMSIZES[spec.dtype] // spec.rows, 1), spec.columns, 4)
        read_ahead(build, spec.columns, depth, load)(subtract)

    def search(self, cell: ir.Value) -> None:
        """Share the row with the largest first element, or of equals the one in the first place.

        The leading 32 bits nearly always decide that, which takes two barriers.
        """
        build, cells = self.build, self.cells
        places = [self.place.value, *(self.top + offset for offset in self.offsets[1:])]
        keys = [[*_keys(row.value[0]), ~x.astype("uint32")] for row, x in zip(self.rows, places, strict=True)]

        def narrow(running: list[ir.Value], word: int) -> tuple[list[ir.Value], ir.Value]:
            """Which rows are still in the running after one word, and if this work-item has any."""
            words = [ir.select(is_in, key[word], 0) for is_in, key in zip(running, keys, strict=True)]
            best = reduce(ir.maximum, words)
            cells.atomic_max(cell + _LARGEST + word, best)
            build.barrier("local")
            largest = cells[cell + _LARGEST + word]
            found = [x == largest for x in words]
            return list(map(operator.and_, found, running)) if word else found, best == largest

        def share(running: list[ir.Value]) -> None:
            which = reduce(ir.maximum, [is_in.astype("int32") * at for at, is_in in enumerate(running)])
            source = which * self.spec.group + self.item
            cells[cell + _SOURCE] = source.astype("uint32")
            cells[cell + _PLACE] = ir.select(which == 0, places[0], self.start + source).astype("uint32")
            self.share(self.rows, which, build.const(0))

        running, has_best = narrow(self.are_unfinished(), 0)
        with build.when(has_best):
            count = reduce(operator.add, [is_in.astype("uint32") for is_in in running])
            with build.when(cells.atomic_add(cell + _COUNT, count) == 0):
                share(running)
        build.barrier("local")
        with build.when(cells[cell + _COUNT] > 1):
            for word in range(1, len(keys[0])):
                running, has_best = narrow(running, word)
            with build.when(has_best):
                share(running)
            build.barrier("local")

    def eliminate(self, column: ir.Value, count: ir.Value, cell: ir.Value) -> None:
        """`count` is the number of columns that are left in the registers."""
        build, spec, stack, origin = self.build, self.spec, self.stack, self.build.const(0)
        self.search(cell)
        source, chosen = (
            ir.assume(self.cells[cell + which].astype("int64"), 0, MAX_EXTENT) for which in (_SOURCE, _PLACE)
        )
        pivot_row = self.shared.load_row(origin, spec.columns)
        is_zero = magnitude(pivot_row[0]) == 0
        divisor = Divisor(choose(~is_zero, pivot_row[0], (1, 0)))
        old, which = self.place.value, source // spec.group
        self.place.value = ir.select(old == chosen, column, ir.select(old == column, chosen, old)).astype(
            "int32"
        )
        for at, word in enumerate(self.unfinished):
            is_own = (source % spec.group == self.item) & (which // 32 == at)
            word.value ^= is_own.astype("int32") << (which % 32).astype("int32")
        factors = [divisor.quotient(row.value[0], is_smaller=True) for row in self.rows]
        for row, factor in zip(self.rows, factors, strict=True):
            row.subtract(factor, pivot_row, drops_first=True)
        self.store(column, factors)
        self.finish(source, column, count, origin)
        with build.when(self.item == spec.group - 1):
            self.sources[stack.matrix * stack.n + column] = source.astype("int32")
            self.pivots[stack.matrix * stack.n + column] = chosen
        swaps, failures = (chosen != column).astype("int32") * ODD_SWAPS, is_zero.astype("int32") * FAILED
        self.flags.value = self.flags.value ^ swaps | failures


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
        stack = _Columns(build, self.dtype)
        places, sources = (
            build.buffer(x, "int32", readonly=True, restrict=True) for x in ("places", "sources")
        )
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


@dataclass(frozen=True)
class BlockSubstitution:
    """Solves with the triangle of rows and columns `start` to `stop`, for columns `first` to `last`.

    Forward it is the lower triangle; backward, the upper. A work-item holds a row of its group's columns.
    """

    dtype: str
    group: int
    columns: int

    def __str__(self) -> str:
        return f"triangular solve, {self.dtype}, {self.group}x{self.columns} for each work-group"

    def build(self) -> ir.Kernel:
        build = ir.Builder("substitute_block", local_size=self.group)
        stack, item, line = (
            _Columns(build, self.dtype),
            build.local_id(0),
            whole_runs(self.columns, self.dtype),
        )
        start, stop, first, last = declare_extents(build, "start stop first last")
        is_backward, is_unit = (build.scalar(name, "int32") != 0 for name in ("backward", "unit"))
        shared = Elements.local(build, "solved", self.dtype, 2 * line)

        def in_turn(step: ir.Value) -> ir.Value:
            return ir.select(is_backward, stop - 1 - step, start + step)

        row, inside = in_turn(item), item < stop - start
        columns = [first + stack.part * self.columns + at for at in range(self.columns)]
        accesses = [(stack.at(row, column), inside & (column < last)) for column in columns]
        own = Row(build, [stack.elements.load(*access) for access in accesses])

        def load(step: ir.Value) -> Numbers:
            return [stack.elements.load(stack.at(row, in_turn(step)), inside & (item > step))]

        run = read_ahead(build, stop - start, 8, load)
        divisor = Divisor(stack.elements.load(stack.at(row, row), inside))

        def subtract(step: ir.Value, factors: Numbers) -> None:
            with build.when(item == step):
                with build.when(~is_unit):
                    own.value = [divisor.quotient(number) for number in own.value]
                shared.store_row(step % 2 * line, own.value)
            build.barrier("local")
            with build.when(item > step):
                own.subtract(factors[0], shared.load_row(step % 2 * line, self.columns))

        run(subtract)
        for (at, mask), number in zip(accesses, own.value, strict=True):
            stack.elements.store(at, number, mask)
        return build.finish()


@dataclass(frozen=True)
class CholeskyPanel:
    """One launch of the Cholesky factorisation of columns `start` to `stop`, for the panel at `first`.

    A strip's rows are shared among `chunks` work-groups, each of which also factors the square on the
    diagonal for itself. They must all find that unchanged, so the factor is stored one panel to the left: the
    matrix begins at column `columns` of its memory, and its factor at column 0.
    """

    dtype: str
    group: int
    columns: int

    def __str__(self) -> str:
        return f"Cholesky panel, {self.dtype}, {self.group}x{self.columns} for each work-group"

    def build(self) -> ir.Kernel:
        build, width = ir.Builder("cholesky_panel", local_size=self.group), self.columns
        stack, item, line = _Columns(build, self.dtype), build.local_id(0), whole_runs(width, self.dtype)
        status = build.buffer("status", "int32", restrict=True)
        start, first = declare_extents(build, "start first")
        chunks = build.scalar("chunks", "int64", bounds=(1, MAX_EXTENT))
        strip, chunk, memory = stack.part // chunks, stack.part % chunks, stack.elements
        left, is_square = first + strip * width, item < width
        row = left + item + ir.select(is_square, 0, chunk * (self.group - width))
        is_stored = (row < stack.n) & (~is_square | (chunk == 0))
        is_read = (row < stack.n) & (is_stored | (strip == 0))
        accesses = [(stack.at(row, left + width + at), left + at <= row) for at in range(width)]
        own = Row(build, [memory.load(at, is_read & is_lower) for at, is_lower in accesses])
        is_reporter = (stack.part == 0) & (item == 0)
        flags = build.variable(status.load(stack.matrix, where=is_reporter & (first > 0)), name="flags")
        shared = Elements.local(build, "factors", self.dtype, width * line)

        def load(step: ir.Value) -> Numbers:
            return [memory.load(stack.at(row, first - width + step), is_read & (step < width))]

        with build.when(first > start):
            run = read_ahead(build, width, min(width, 8), load)
            with build.loop(0, width * width, self.group, unroll=True) as done:
                step, other = (done + item) // width, item % width
                number = memory.load(
                    stack.at(left + other, first - width + step), (step < width) & (left + other < stack.n)
                )
                shared.store(step * line + other, conjugate(number), step < width)
            build.barrier("local")
            run(lambda step, factors: own.subtract(factors[0], shared.load_row(step * line, width)))
            build.barrier("local")

        with build.when(strip > 0):
            for (at, is_lower), number in zip(accesses, own.value, strict=True):
                memory.store(at, number, is_stored & is_lower)
        with build.otherwise():
            with build.loop(ir.minimum(stack.n - first, width), unroll=False) as step:
                number = own.value[0]
                shared.store(step * line + (item - step) % width, conjugate(number), is_square)
                build.barrier("local")
                pivot_row = shared.load_row(step * line, width)
                square = pivot_row[0][0]
                flags.value |= (square <= 0).astype("int32") * FAILED
                factor, result = _cholesky_quotients(number, square)
                own.subtract(factor, pivot_row, drops_first=True)
                result = [result[0], *choose(item != step, result[1:], [0])]
                memory.store(stack.at(row, first + step), result, is_stored)
            status.store(stack.matrix, flags.value, where=is_reporter)
        return build.finish()


def _cholesky_quotients(number: Number, square: ir.Value) -> tuple[Number, Number]:
    """`number / square` and `number / sqrt(square)`, from one reciprocal root and Newton's method."""
    inverse = ir.rsqrt(square)
    root = square * inverse
    root = ir.multiply_add(ir.multiply_add(-root, root, square), inverse * 0.5, root)
    factors, results = [], []
    for part in number:
        result = part * inverse
        factor = result * inverse
        factors.append(ir.multiply_add(ir.multiply_add(-factor, square, part) * inverse, inverse, factor))
        results.append(ir.multiply_add(ir.multiply_add(-result, root, part), inverse, result))
    return factors, results
