"""Sorting kernels for CPUs: a work-item takes a run of short rows, or a chunk of a long one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from clcore import ir
from clcore.schedule.lines import COUNT
from clcore.schedule.sort.keys import Destination, Keys, Source, precedes

RANK_CAPACITY = 256
_LANES = 16


@dataclass(frozen=True)
class RankSort:
    """Each element goes where the count of those that precede it says, a vector of elements at a time."""

    keys: Keys
    positions: bool
    lanes: int

    def __str__(self) -> str:
        return f"rank sort of {self.keys}, {self.lanes} lanes"

    def build(self) -> ir.Kernel:
        build, keys, lanes = ir.Builder("rank_sort", local_size=1), self.keys, self.lanes
        source = Source.declare(build, keys)
        result = build.buffer("result", "int64" if self.positions else keys.dtype, restrict=True)
        rows, run = (build.scalar(name, "int64", bounds=COUNT) for name in ("rows", "run"))
        length = ir.assume(source.length, 1, RANK_CAPACITY)
        held = [build.register("keys", keys.dtype, RANK_CAPACITY) for _ in range(keys.words)]
        ranks = build.register("ranks", keys.dtype, RANK_CAPACITY)
        with build.loop(0, length, lanes) as column:
            for array in held:
                array.store(column, build.const(0, keys.dtype, lanes))
        first = build.group_id() * run
        with build.loop(first, ir.minimum(first + run, rows)) as row:
            with build.loop(length) as column:
                key = keys.key(keys.load(source.array, source.start(row) + column), source.flip)
                for array, word in zip(held, key, strict=True):
                    array[column] = word
            with build.loop(0, length, lanes) as column:
                own = [array.load(column, lanes) for array in held]
                own.append(column.astype(keys.dtype) + build.const(range(lanes), keys.dtype))
                rank = build.variable(0, keys.dtype, lanes, name="rank")
                with build.loop(length) as other:
                    rival = [*(array[other] for array in held), other.astype(keys.dtype)]
                    rank.value += precedes(rival, own).astype(keys.dtype)
                ranks.store(column, rank.value)
            with build.loop(length) as column:
                at = row * length + ranks[column].astype("int64")
                if self.positions:
                    result[at] = column
                else:
                    keys.store(result, at, keys.load(source.array, source.start(row) + column))
        return build.finish()


class _Chunk:
    """A work-item's part of a row, in one pass of a radix sort."""

    def __init__(self, build: ir.Builder, keys: Keys, bits: int) -> None:
        self.build, self.keys, self.bits = build, keys, bits
        self.source = Source.declare(build, keys)
        self.shift = build.scalar("shift", "int32", bounds=(0, 127))
        self.chunks, span = (build.scalar(name, "int64", bounds=COUNT) for name in ("chunks", "span"))
        self.row, self.number = build.group_id() // self.chunks, build.group_id() % self.chunks
        self.begin = self.number * span
        self.end = ir.minimum(self.begin + span, self.source.length)

    def element(self, column: ir.Value) -> list[ir.Value]:
        return self.keys.load(self.source.array, self.source.start(self.row) + column)

    def each(self, visit: Callable[[ir.Value, ir.Value], None]) -> None:
        """Call visit(column, digit) for each element in turn."""
        build, keys, source, block = self.build, self.keys, self.source, 16 * _LANES
        digits = build.register("digits", "uint32", block)
        lanes = _LANES // keys.words
        with build.loop(self.begin, self.end, block) as first:
            count = ir.minimum(self.end - first, block)
            whole = count // lanes * lanes
            with build.loop(0, whole, lanes) as at:
                vector = source.array.load((source.start(self.row) + first + at) * keys.words, _LANES)
                words = [vector[word :: keys.words] for word in range(keys.words)]
                digits.store(at, keys.digit(words, source.flip, self.shift, self.bits))
            with build.loop(whole, count, unroll=False) as at:
                digits[at] = keys.digit(self.element(first + at), source.flip, self.shift, self.bits)
            with build.loop(count, unroll=4) as at:
                visit(first + at, digits[at])

    def count(self, index: str) -> ir.Array:
        """How many of the elements have each digit."""
        counts = self.build.register("counts", index, 1 << self.bits)
        with self.build.loop(0, 1 << self.bits, _LANES) as digit:
            counts.store(digit, self.build.const(0, index, _LANES))
        self.each(lambda column, digit: counts.store(digit, counts[digit] + 1))
        return counts


@dataclass(frozen=True)
class CountChunks:
    keys: Keys
    index: str
    bits: int

    def __str__(self) -> str:
        return f"count the {self.bits}-bit digits of {self.keys}, a chunk for each work-item"

    def build(self) -> ir.Kernel:
        build = ir.Builder("radix_count", local_size=1)
        chunk = _Chunk(build, self.keys, self.bits)
        table = build.buffer("table", self.index, restrict=True)
        counts = chunk.count(self.index)
        with build.loop(0, 1 << self.bits, _LANES) as digit:
            table.store((build.group_id() << self.bits) + digit, counts.load(digit, _LANES))
        return build.finish()


@dataclass(frozen=True)
class MoveChunks:
    keys: Keys
    index: str
    bits: int
    positions: bool
    alone: bool  # A chunk is a whole row, so the kernel counts for itself.

    def __str__(self) -> str:
        return f"move {self.keys} by {self.bits}-bit digits, a {'row' if self.alone else 'chunk'} for each work-item"

    def build(self) -> ir.Kernel:
        build, bins = ir.Builder("radix_move", local_size=1), 1 << self.bits
        chunk = _Chunk(build, self.keys, self.bits)
        destination = Destination(build, self.keys, self.index, self.positions)
        if self.alone:
            places, earlier = chunk.count(self.index), None
        else:
            table = build.buffer("table", self.index, readonly=True)
            places, earlier = (build.register(name, self.index, bins) for name in ("places", "earlier"))
            with build.loop(0, bins, _LANES) as digit:
                total = build.variable(0, self.index, _LANES, name="total")
                with build.loop(chunk.chunks) as other:
                    earlier.store(digit, total.value, where=other == chunk.number)
                    total.value += table.load((chunk.row * chunk.chunks + other) * bins + digit, _LANES)
                places.store(digit, total.value)
        lesser = build.variable(0, self.index, name="lesser")
        with build.loop(bins) as digit:
            count = places[digit]
            places[digit] = lesser.value + earlier[digit] if earlier else lesser.value
            lesser.value += count
        start = chunk.row * chunk.source.length

        def move(column: ir.Value, digit: ir.Value) -> None:
            place = places[digit]
            places[digit] = place + 1
            destination.store(start + place, chunk.element(column), destination.position(start, column))

        chunk.each(move)
        return build.finish()
