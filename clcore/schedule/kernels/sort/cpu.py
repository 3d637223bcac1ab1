"""Sorting kernels for CPUs: a work-item takes a run of short rows, or of a long row's tiles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from clcore import ir
from clcore.schedule.emit.loops import declare_counts, unravel
from clcore.schedule.emit.monoids import PartArrays
from clcore.schedule.kernels.sort.keys import Destination, Keys, Source, precedes

RANK_CAPACITY = 128
GAP = 16  # Elements between runs in scratch, so that runs of one length do not share sets of the cache.
_LANES = 16
_COPY_LANES = 8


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
        rows, run = declare_counts(build, ["rows", "run"])
        length = ir.assume(source.length, 1, RANK_CAPACITY)
        held = PartArrays(build.register, "keys", [keys.dtype] * keys.words, RANK_CAPACITY)
        ranks = build.register("ranks", keys.dtype, RANK_CAPACITY)
        with build.loop(0, length, lanes) as column:
            held.store(column, [build.const(0, keys.dtype, lanes)] * keys.words)
        first = build.group_id() * run
        with build.loop(first, ir.minimum(first + run, rows)) as row:
            with build.loop(length) as column:
                key = keys.key(keys.load(source.array, source.start(row) + column), source.flip)
                held.store(column, key)
            with build.loop(0, length, lanes) as column:
                own = held.load(column, lanes)
                own.append(column.astype(keys.dtype) + build.const(range(lanes), keys.dtype))
                rank = build.variable(0, keys.dtype, lanes, name="rank")
                # Columns must be compared to break a tie only among the vector's own elements.
                after = ir.minimum(column + lanes, length)
                for side, (start, stop) in enumerate(pairwise([build.const(0), column, after, length])):
                    with build.loop(start, stop, unroll=False) as other:
                        rival = [*held.load(other), other.astype(keys.dtype)]
                        ahead = [
                            ~precedes(own[:-1], rival[:-1]),
                            precedes(rival, own),
                            precedes(rival[:-1], own[:-1]),
                        ]
                        rank.value = ir.select(ahead[side], rank.value + 1, rank.value)
                ranks.store(column, rank.value)
            with build.loop(length) as column:
                at = row * length + ranks[column].astype("int64")
                if self.positions:
                    result[at] = column
                else:
                    keys.store(result, at, keys.load(source.array, source.start(row) + column))
        return build.finish()


class _Stretch(NamedTuple):
    """`size` elements of an array, from `start` on."""

    array: ir.Array
    start: ir.Value
    size: ir.Value


class _Pass(NamedTuple):
    """The steps of a counting sort by one digit."""

    build: ir.Builder
    keys: Keys
    bits: int
    flip: ir.Value
    shift: ir.Value

    def each(self, stretch: _Stretch, visit: Callable[[ir.Value, ir.Value], None]) -> None:
        """Call visit(number, digit) for each element in turn. Digits are found in vectors, a block ahead."""
        build, keys, block, lanes = self.build, self.keys, 16 * _LANES, _LANES // self.keys.words
        digits = build.register("digits", "uint32", block)
        with build.loop(0, stretch.size, block) as first:
            count = ir.minimum(stretch.size - first, block)
            whole = count // lanes * lanes
            for start, stop, step in (0, whole, lanes), (whole, count, 1):
                with build.loop(start, stop, step, unroll=False) as at:
                    vector = stretch.array.load((stretch.start + first + at) * keys.words, step * keys.words)
                    words = [vector[word :: keys.words] for word in range(keys.words)]
                    digits.store(at, keys.digit(words, self.flip, self.shift, self.bits))
            with build.loop(count, unroll=4) as at:
                visit(first + at, digits[at])

    def tally(self, stretch: _Stretch) -> ir.Array:
        """How many of the elements have each digit."""
        counts = self.build.register("counts", "uint32", 1 << self.bits)
        with self.build.loop(0, 1 << self.bits, _LANES) as digit:
            counts.store(digit, self.build.const(0, "uint32", _LANES))
        self.each(stretch, lambda _, digit: counts.store(digit, counts[digit] + 1))
        return counts

    def to_starts(self, counts: ir.Array, gap: int = 0) -> None:
        """Replace each count by the sum of those before it, with `gap` added to each."""
        build = self.build
        lesser = build.variable(0, counts.dtype, name="lesser")
        with build.loop(0, 1 << self.bits, _LANES) as digit:
            running = own = counts.load(digit, _LANES) + gap
            for distance in (1, 2, 4, 8):
                running += ir.vectorize(build.const(0, counts.dtype, distance), running[:-distance])
            counts.store(digit, running - own + lesser.value)
            lesser.value += running[-1]

    def move(
        self, stretch: _Stretch, starts: ir.Array, put: Callable[[ir.Value, ir.Value, list[ir.Value]], None]
    ) -> None:
        """Call put(number, place, element) for each element. `starts` ends up as the ends."""

        def visit(number: ir.Value, digit: ir.Value) -> None:
            place = starts[digit]
            starts[digit] = place + 1
            put(number, place, self.keys.load(stretch.array, stretch.start + number))

        self.each(stretch, visit)


def _in_vectors(build: ir.Builder, count: ir.Value, copy: Callable[[ir.Value, int], None]) -> None:
    """Call copy(first, lanes) to cover `count` elements, some of them twice."""
    with build.when(count >= _COPY_LANES), build.loop(0, count, _COPY_LANES, unroll=False) as first:
        copy(ir.minimum(first, count - _COPY_LANES), _COPY_LANES)
    with build.otherwise(), build.loop(count, unroll=False) as first:
        copy(first, 1)


@dataclass(frozen=True)
class SortRows:
    """Every pass of a radix sort, between the two halves of a work-item's scratch, which stays in cache."""

    keys: Keys
    positions: bool
    bits: int

    def __str__(self) -> str:
        return f"radix sort of {self.keys} by {self.bits}-bit digits, whole rows for each work-item"

    def build(self) -> ir.Kernel:
        build, keys = ir.Builder("radix_sort", local_size=1), self.keys
        source = Source.declare(build, keys)
        result = build.buffer("result", "int64" if self.positions else keys.dtype, restrict=True)
        rows, run = declare_counts(build, ["rows", "run"])
        elements = build.buffer("elements", keys.dtype, restrict=True)
        origins = build.buffer("origins", "uint32", restrict=True) if self.positions else None
        length, passes = source.length, len(keys.shifts(self.bits)) // keys.words
        base, first = build.group_id() * (2 * length + GAP), build.group_id() * run
        with build.loop(first, ir.minimum(first + run, rows)) as row:

            def fetch(at: ir.Value, lanes: int) -> None:
                vector = source.array.load((source.start(row) + at) * keys.words, lanes * keys.words)
                elements.store((base + at) * keys.words, vector)
                if origins:
                    origins.store(base + at, at.astype("uint32") + build.const(range(lanes), "uint32"))

            _in_vectors(build, length, fetch)
            half = build.variable(0, "int64", name="half")
            with build.loop(passes * keys.words, unroll=False) as number:
                shift = (number // passes * keys.bits + number % passes * self.bits).astype("int32")
                step = _Pass(build, keys, self.bits, source.flip, shift)
                stretch, other = _Stretch(elements, base + half.value, length), base + length - half.value
                counts = step.tally(stretch)

                def put(number: ir.Value, place: ir.Value, element: list[ir.Value]) -> None:
                    keys.store(elements, other + place, element)
                    if origins:
                        origins[other + place] = origins[stretch.start + number]

                leading = keys.digit(keys.load(elements, stretch.start), source.flip, shift, self.bits)
                with build.when(counts[leading] != length):  # A digit that all share would move nothing.
                    step.to_starts(counts)
                    step.move(stretch, counts, put)
                    half.value = length - half.value

            def deliver(at: ir.Value, lanes: int) -> None:
                array, words = (origins, 1) if origins else (elements, keys.words)
                vector = array.load((base + half.value + at) * words, lanes * words)
                result.store((row * length + at) * words, vector.astype(result.dtype))

            _in_vectors(build, length, deliver)
        return build.finish()


class _Tiles:
    """The first parameters of a pass over long rows, which are cut into tiles."""

    def __init__(self, build: ir.Builder, keys: Keys, bits: int) -> None:
        self.source = Source.declare(build, keys)
        self.step = _Pass(
            build, keys, bits, self.source.flip, build.scalar("shift", "int32", bounds=(0, 127))
        )
        self.count, self.size = declare_counts(build, ["tiles", "size"])

    def stretch(self, row: ir.Value, tile: ir.Value) -> _Stretch:
        source, begin = self.source, tile * self.size
        return _Stretch(source.array, source.start(row) + begin, ir.minimum(source.length - begin, self.size))


@dataclass(frozen=True)
class CountTiles:
    keys: Keys
    bits: int

    def __str__(self) -> str:
        return f"count {self.keys} by {self.bits}-bit digits, a tile for each work-item"

    def build(self) -> ir.Kernel:
        build = ir.Builder("radix_count", local_size=1)
        tiles = _Tiles(build, self.keys, self.bits)
        table = build.buffer("table", "uint32", restrict=True)
        counts = tiles.step.tally(tiles.stretch(*unravel(build.group_id(), [tiles.count])))
        with build.loop(0, 1 << self.bits, _LANES) as digit:
            table.store((build.group_id() << self.bits) + digit, counts.load(digit, _LANES))
        return build.finish()


@dataclass(frozen=True)
class MoveTiles:
    """Sorts a tile in a work-item's scratch, which stays in cache, and then copies out each digit's run.

    Storing elements straight to their places misses the cache for every line, and for regular keys, whose
    places are powers of two apart, for every element.
    """

    keys: Keys
    index: str
    bits: int
    positions: bool

    def __str__(self) -> str:
        return f"move {self.keys} by {self.bits}-bit digits, a run of tiles for each work-item"

    def build(self) -> ir.Kernel:
        build, keys, bins = ir.Builder("radix_move", local_size=1), self.keys, 1 << self.bits
        tiles = _Tiles(build, keys, self.bits)
        destination = Destination(build, keys, self.index, self.positions)
        table = build.buffer("table", "uint32", readonly=True, restrict=True)
        (run,) = declare_counts(build, ["run"])
        elements = build.buffer("elements", keys.dtype, restrict=True)
        origins = build.buffer("origins", self.index, restrict=True) if self.positions else None
        row, number = unravel(build.group_id(), [(tiles.count - 1) // run + 1])
        first, row_start = number * run, row * tiles.source.length
        base = build.group_id() * (tiles.size + bins * GAP)

        def counted(tile: ir.Value, digit: ir.Value, lanes: int) -> ir.Value:
            return table.load((row * tiles.count + tile) * bins + digit, lanes)

        places, earlier = (build.register(name, self.index, bins) for name in ("places", "earlier"))
        with build.loop(0, bins, _LANES) as digit:
            total = build.variable(0, self.index, _LANES, name="total")
            with build.loop(tiles.count) as tile:
                earlier.store(digit, total.value, where=tile == first)
                total.value += counted(tile, digit, _LANES)
            places.store(digit, total.value)
        tiles.step.to_starts(places)
        with build.loop(first, ir.minimum(first + run, tiles.count)) as tile:
            ends = build.register("ends", "uint32", bins)
            with build.loop(0, bins, _LANES) as digit:
                ends.store(digit, counted(tile, digit, _LANES))
            tiles.step.to_starts(ends, GAP)

            def put(number: ir.Value, place: ir.Value, element: list[ir.Value]) -> None:
                keys.store(elements, base + place, element)
                if origins:
                    (origins[base + place],) = destination.position(row_start, tile * tiles.size + number)

            tiles.step.move(tiles.stretch(row, tile), ends, put)
            with build.loop(bins) as digit:
                count = counted(tile, digit, 1)
                start, place = base + (ends[digit] - count), row_start + (places[digit] + earlier[digit])
                earlier[digit] += count

                def deliver(at: ir.Value, lanes: int) -> None:
                    vector = elements.load((start + at) * keys.words, lanes * keys.words)
                    destination.store(
                        place + at, vector, [origins.load(start + at, lanes)] if origins else []
                    )

                _in_vectors(build, count.astype("int64"), deliver)
        return build.finish()
