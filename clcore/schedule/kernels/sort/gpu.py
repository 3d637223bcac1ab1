"""A radix sort for any GPU. Each pass counts the digits of tiles, scans the counts, and moves the tiles."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate

from clcore import ir
from clcore.schedule.emit.group_scan import add_states, group_scan
from clcore.schedule.emit.loops import declare_counts
from clcore.schedule.kernels.sort.keys import Destination, Keys, Source

MOST_ITEMS = 15  # A work-item counts its elements in 4 bits.
_COUNTERS = 8  # For each work-item: 16 counts of 16 bits, in pairs.


@dataclass(frozen=True)
class Tiling:
    group: int
    items: int  # For each work-item. An odd number keeps neighbours' runs in different banks.
    bits: int  # The width of a digit: 4 or 8.

    def __str__(self) -> str:
        return f"{self.bits}-bit digits, {self.group} work-items with {self.items} each"

    @property
    def size(self) -> int:
        return self.group * self.items

    @property
    def local_bytes(self) -> int:
        """The most that a kernel needs: a tile, the counters, three scans' worth and the digits' places."""
        return 4 * self.group * (self.items + _COUNTERS + 8) + (8 << self.bits)


class _Tile:
    """A work-group's part of a row, in one pass of a radix sort. Neighbouring work-items load neighbours."""

    def __init__(self, build: ir.Builder, keys: Keys, tiling: Tiling) -> None:
        source = Source.declare(build, keys)
        shift = build.scalar("shift", "int32", bounds=(0, 127))
        (self.tiles,), self.bins = declare_counts(build, ["tiles"]), 1 << tiling.bits
        self.row, self.number = build.group_id() // self.tiles, build.group_id() % self.tiles
        self.begin, self.row_start = self.number * tiling.size, self.row * source.length
        filled = ir.assume(ir.minimum(source.length - self.begin, tiling.size), 1, tiling.size)
        self.slots = [build.local_id() + turn * tiling.group for turn in range(tiling.items)]
        self.inside = [slot < filled for slot in self.slots]
        start = source.start(self.row) + self.begin
        self.elements = [
            keys.load(source.array, start + slot, inside)
            for slot, inside in zip(self.slots, self.inside, strict=True)
        ]
        self.digits = [keys.digit(words, source.flip, shift, tiling.bits) for words in self.elements]

    def line(self, digit: ir.Value) -> ir.Value:
        """Where the table of counts has a digit's entries, one for each tile of the row."""
        return (self.row * self.bins + digit) * self.tiles


@dataclass(frozen=True)
class CountTiles:
    keys: Keys
    index: str
    tiling: Tiling

    def __str__(self) -> str:
        return f"count {self.keys} by {self.tiling}"

    def build(self) -> ir.Kernel:
        build = ir.Builder("radix_count", local_size=self.tiling.group)
        tile = _Tile(build, self.keys, self.tiling)
        table = build.buffer("table", self.index, restrict=True)
        counts = build.local("counts", "uint32", tile.bins)
        with build.loop(build.local_id(), tile.bins, self.tiling.group) as digit:
            counts[digit] = 0
        build.barrier("local")
        for digit, inside in zip(tile.digits, tile.inside, strict=True):
            with build.when(inside):
                counts.atomic_add(digit, 1)
        build.barrier("local")
        with build.loop(build.local_id(), tile.bins, self.tiling.group) as digit:
            table[tile.line(digit) + tile.number] = counts[digit].astype(self.index)
        return build.finish()


@dataclass(frozen=True)
class MoveTiles:
    """Sorts a tile by its digits in local memory, so that each digit's elements leave as one run.

    What is sorted is a tag for each element: its digit above 16 bits of its slot.
    """

    keys: Keys
    index: str
    tiling: Tiling
    positions: bool

    def __str__(self) -> str:
        return f"move {self.keys} by {self.tiling}"

    def build(self) -> ir.Kernel:
        tiling, keys = self.tiling, self.keys
        build = ir.Builder("radix_move", local_size=tiling.group)
        tile = _Tile(build, keys, tiling)
        destination = Destination(build, keys, self.index, self.positions)
        places = self._places(build, tile, build.buffer("table", self.index, readonly=True, restrict=True))
        shared = build.local("tile", "uint32", tiling.size)
        counters = build.local("counters", "uint32", _COUNTERS * tiling.group)
        for slot, digit, inside in zip(tile.slots, tile.digits, tile.inside, strict=True):
            shared[slot] = ir.select(inside, digit, tile.bins - 1) << 16 | slot.astype("uint32")
        build.barrier("local")
        with build.loop(16, 16 + tiling.bits, 4, unroll=False) as shift:
            self._sort_tags(build, shared, counters, shift.astype("uint32"))
        tags = [shared[slot] for slot in tile.slots]

        def reordered(values: list[ir.Value]) -> list[ir.Value]:
            dtype = values[0].dtype
            halves = []
            for half in range(-(-dtype.bits // 32)):
                build.barrier("local")
                for slot, value in zip(tile.slots, values, strict=True):
                    shared[slot] = (value >> 32 * half).astype("uint32")
                build.barrier("local")
                halves.append([shared[tag & 0xFFFF].astype(dtype) << 32 * half for tag in tags])
            return halves[0] if len(halves) == 1 else [low | high for low, high in zip(*halves, strict=True)]

        cargo = [
            words + destination.position(tile.row_start, tile.begin + slot, inside)
            for words, slot, inside in zip(tile.elements, tile.slots, tile.inside, strict=True)
        ]
        moved = [reordered(list(values)) for values in zip(*cargo, strict=True)]
        for slot, inside, tag, *values in zip(tile.slots, tile.inside, tags, *moved, strict=True):
            with build.when(inside):
                at = tile.row_start + (places[tag >> 16] + slot.astype(self.index))
                destination.store(at, ir.vectorize(*values[: keys.words]), values[keys.words :])
        return build.finish()

    def _places(self, build: ir.Builder, tile: _Tile, table: ir.Array) -> ir.Array:
        """For each digit, what takes a slot of the sorted tile to a column. `table` has running counts."""
        group, each = self.tiling.group, max(tile.bins // self.tiling.group, 1)
        places = build.local("places", self.index, tile.bins)
        digits = [build.local_id() * each + turn for turn in range(each)]
        earlier, counts = [], []
        for digit in digits:
            line, real = tile.line(digit), digit < tile.bins
            earlier.append(table.load(line + tile.number - 1, where=real & (tile.number > 0)))
            own = table.load(line + tile.number, where=real) - earlier[-1]
            # Lesser digits come before an element in the row, and those of the tile are in its slot already.
            counts.append(table.load(line + tile.tiles - 1, where=real) - own)
        running = list(accumulate(counts, initial=build.const(0, self.index)))
        (lesser,), _ = group_scan(build, running[-1:], add_states, running[:1], group, group)
        for digit, before, within in zip(digits, earlier, running, strict=False):
            places.store(digit, lesser + within + before, where=digit < tile.bins)
        return places

    def _sort_tags(self, build: ir.Builder, shared: ir.Array, counters: ir.Array, shift: ir.Value) -> None:
        """Stably, by 4 bits. Counter c of a work-item has its count of digit c below that of digit c + 8."""
        group, items, item = self.tiling.group, self.tiling.items, build.local_id()
        tags = [shared[item * items + turn] for turn in range(items)]
        digits = [tag >> shift & 15 for tag in tags]
        seen, ranks = build.const(0, "uint64"), []
        for digit in digits:
            field = (digit * 4).astype("uint64")
            ranks.append((seen >> field).astype("uint32") & 15)
            seen += 1 << field
        low, high = seen.astype("uint32"), (seen >> 32).astype("uint32")
        for counter in range(_COUNTERS):
            counters[counter * group + item] = low >> 4 * counter & 15 | (high >> 4 * counter & 15) << 16
        build.barrier("local")
        quarters = [item * _COUNTERS + at for at in range(0, _COUNTERS, 4)]
        run = [count for at in quarters for count in counters.load(at, 4, aligned=True)]
        running = list(accumulate(run, initial=build.const(0, "uint32")))
        (before,), (total,) = group_scan(build, running[-1:], add_states, running[:1], group, group)
        for number, at in enumerate(quarters):
            starts = ir.vectorize(*running[4 * number : 4 * number + 4]) + (before + (total << 16))
            counters.store(at, starts, aligned=True)
        build.barrier("local")
        for tag, digit, rank in zip(tags, digits, ranks, strict=True):
            start = counters[(digit & 7) * group + item] >> (digit & 8) * 2 & 0xFFFF
            shared[start + rank] = tag
        build.barrier("local")
