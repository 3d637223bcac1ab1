"""A bitonic sorting network in a CPU's vector registers, for rows of real numbers that fit in its cache.

Every comparison puts the lesser key first, so those with an element past the end of a row can be left out.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from clcore import ir
from clcore.schedule.emit.loops import declare_counts
from clcore.schedule.kernels.sort.keys import Keys, Source


def _exchanged(build: ir.Builder, block: list[ir.Value], mask: int) -> list[ir.Value]:
    """One stage of the network: order each element i of a block of vectors with element i ^ mask."""
    lanes = block[0].lanes
    across, within = divmod(mask, lanes)
    partners = [lane ^ within for lane in range(lanes)]
    result = list(block)
    for number, own in enumerate(block):
        if number ^ across >= number:
            other = block[number ^ across][partners]
            low, high = ir.minimum(own, other), ir.maximum(own, other)
            if across:
                result[number], result[number ^ across] = low, high[partners]
            else:
                is_low = build.const([lane < partner for lane, partner in enumerate(partners)], "bool")
                result[number] = ir.select(is_low, low, high)
    return result


def halvings(size: int) -> list[int]:
    """The masks of the stages that sort bitonic runs of `size` elements."""
    return [size >> step for step in range(1, size.bit_length())]


def sorting_masks(size: int) -> list[int]:
    """The masks of the stages that sort any `size` elements."""
    return [mask for run in halvings(size)[::-1] for mask in (2 * run - 1, *halvings(run))]


@dataclass(frozen=True)
class NetworkSort:
    """Sorts blocks in registers, and merges them in a work-item's scratch. A row has at least `lanes`."""

    keys: Keys
    lanes: int
    vectors: int  # Those of a block.

    def __str__(self) -> str:
        return f"sorting network for {self.keys}, in blocks of {self.vectors} vectors of {self.lanes} lanes"

    def build(self) -> ir.Kernel:
        build, keys, lanes = ir.Builder("network_sort", local_size=1), self.keys, self.lanes
        source = Source.declare(build, keys)
        result = build.buffer("result", keys.dtype, restrict=True)
        rows, run = declare_counts(build, ["rows", "run"])
        held = build.buffer("held", keys.dtype, restrict=True)
        length, size = source.length, lanes * self.vectors
        padded = (length + size - 1) // size * size
        base, first = build.group_id() * padded, build.group_id() * run

        def load(at: ir.Value) -> ir.Value:
            return held.load(base + at, lanes, aligned=True)

        def store(at: ir.Value, vector: ir.Value) -> None:
            held.store(base + at, vector, aligned=True)

        def within_blocks(masks: list[int]) -> None:
            with build.loop(0, padded, size, unroll=False) as start:
                block = [load(start + at) for at in range(0, size, lanes)]
                for mask in masks:
                    block = _exchanged(build, block, mask)
                for number, vector in enumerate(block):
                    store(start + number * lanes, vector)

        def between_blocks(distance: ir.Value, mirrored: bool) -> None:
            """A stage whose mask is `distance`, or if mirrored, that bit and all those below it."""
            order = slice(None, None, -1 if mirrored else 1)
            with build.loop(0, padded, size, unroll=False) as upper, build.when(upper & distance != 0):
                lower = upper ^ (2 * distance - size if mirrored else distance)
                places = range(0, size, lanes)
                for a, b in zip(places, places[order], strict=True):
                    own, other = load(lower + a), load(upper + b)[order]
                    store(lower + a, ir.minimum(own, other))
                    store(upper + b, ir.maximum(own, other)[order])

        @contextmanager
        def columns() -> Iterator[ir.Value]:
            """The starts of vectors that cover a row. The last may overlap the one before."""
            with build.loop(0, length, lanes, unroll=False) as at:
                yield ir.minimum(at, length - lanes)

        with build.loop(first, ir.minimum(first + run, rows)) as row:
            for at in range(-size, 0, lanes):
                store(padded + at, build.const(keys.greatest, keys.dtype, lanes))
            # Only zeros and NaNs can tie and yet differ. This is the greatest magnitude, or the bits of -0.0.
            extreme = build.variable(0, keys.dtype, lanes, name="extreme")
            with columns() as column:
                words = source.array.load(source.start(row) + column, lanes)
                held.store(base + column, keys.encoded(words, source.flip))
                extreme.value = ir.maximum(
                    extreme.value, ir.select(words == keys.sign, words, words & keys.sign - 1)
                )
            within_blocks(sorting_masks(size))
            with build.loop(48, unroll=False) as level:
                build.break_if(size << level >= length)
                between_blocks(size << level, mirrored=True)
                with build.loop(level - 1, -1, -1, unroll=False) as step:
                    between_blocks(size << step, mirrored=False)
                within_blocks(halvings(size))
            with columns() as column:
                result.store(
                    row * length + column, keys.decoded(held.load(base + column, lanes), source.flip)
                )
            if keys.infinity:
                found = ir.reduce_lanes("maximum", extreme.value)
                for is_nan, occurs in (False, found == keys.sign), (True, found > keys.infinity):
                    with build.when(occurs):
                        self._restore_ties(build, source, result, row, is_nan)
        return build.finish()

    def _restore_ties(
        self, build: ir.Builder, source: Source, result: ir.Array, row: ir.Value, is_nan: bool
    ) -> None:
        """Put a sorted row's NaNs, or else its zeros, back in the order that they have in the source."""
        keys, start, end = self.keys, row * source.length, (row + 1) * source.length
        (tied,) = keys.key([build.const(keys.greatest if is_nan else 0, keys.dtype)], source.flip)
        low, high = build.variable(start, name="low"), build.variable(end, name="high")
        with build.forever():  # Bisect for the first of them.
            build.break_if(low.value >= high.value)
            middle = (low.value + high.value) >> 1
            is_before = keys.key([result[middle]], source.flip)[0] < tied
            low.value = ir.select(is_before, middle + 1, low.value)
            high.value = ir.select(is_before, high.value, middle)
        with build.loop(source.length, unroll=False) as column:
            build.break_if(low.value == end)
            element = source.array[source.start(row) + column]
            magnitude = element & keys.sign - 1
            with build.when(magnitude > keys.infinity if is_nan else magnitude == 0):
                result[low.value] = element
                low.value += 1
