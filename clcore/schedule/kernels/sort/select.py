"""Radix selection: the elements at a few ranks of each row, found without moving any.

A *search* is for one rank of one row. Each pass counts the next digit of the keys that start with the
search's prefix, and then picks the digit whose count holds the rank. Searches of a row that have the same
prefix share one count. Only integers are added, so the order of the atomics does not show.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from clcore import ir
from clcore.schedule.emit.group_scan import add_states, group_scan
from clcore.schedule.emit.loops import declare_counts, unravel
from clcore.schedule.graph import Node
from clcore.schedule.kernels.heuristics import group_size
from clcore.schedule.kernels.sort.keys import Job, Keys, Source
from clcore.schedule.kernels.sort.pack import packed
from clcore.schedule.plans import Argument, Machine, Memory, Offset, Plan, View
from clcore.schedule.sizes import ceil_div, maximum, minimum, round_up, size_class

_LANES = 16
_LOADS = 8  # Those that a GPU's work-item has in flight.
_LONGEST_TILE = 1 << 30


@dataclass(frozen=True)
class SelectSchedule:
    bits: int  # The width of a digit.
    group: int  # With 1, a work-item counts in its own memory, as suits a CPU.
    groups: int  # How many to aim at for each compute unit.


class _Searches:
    """The parameters that tell how far the searches have come."""

    def __init__(self, build: ir.Builder, keys: Keys) -> None:
        self._build = build
        (self.per_row,) = declare_counts(build, ["per_row"])
        self.prefixes = build.buffer("prefixes", keys.dtype, readonly=True)
        self.shift = build.scalar("shift", keys.dtype, bounds=(0, keys.bits - 1))

    def leader(self, search: ir.Value) -> ir.Value:
        """The first search of the same row with the same prefix, which counts for all of them."""
        leader = self._build.variable(search, "int64", name="leader")
        with self._build.loop(search - search % self.per_row, search) as other:
            is_same = self.prefixes[other] == self.prefixes[search]
            leader.value = ir.select(is_same, ir.minimum(leader.value, other), leader.value)
        return leader.value


def _clear(build: ir.Builder, table: ir.Array, start: ir.Value | int, bins: int, group: int) -> None:
    with build.loop(build.local_id(), bins, group) as digit:
        table[start + digit] = 0


@dataclass(frozen=True)
class StartSearches:
    keys: Keys
    bits: int
    group: int
    is_given: bool  # Otherwise a row's ranks count from `offset`.

    def __str__(self) -> str:
        return f"start a selection among {self.keys}"

    def build(self) -> ir.Kernel:
        build = ir.Builder("select_start", local_size=self.group)
        given = build.buffer("given", "int64", readonly=True)
        offset, pitch = (build.scalar(name, "int64") for name in ("offset", "pitch"))
        (per_row,) = declare_counts(build, ["per_row"])
        prefixes, ranks = build.buffer("prefixes", self.keys.dtype), build.buffer("ranks", "uint32")
        search = build.group_id()
        _clear(build, build.buffer("table", "uint32"), search << self.bits, 1 << self.bits, self.group)
        with build.when(build.local_id() == 0):
            row, column = unravel(search, [per_row])
            rank = given[offset + row * pitch + column] if self.is_given else offset + column
            prefixes[search], ranks[search] = 0, rank.astype("uint32")
            build.buffer("has_nan", "uint32")[search] = 0
        return build.finish()


@dataclass(frozen=True)
class CountCandidates:
    """A work-group counts a tile of a row for one search, and adds its counts to the search's."""

    keys: Keys
    bits: int
    group: int
    has_ties: bool  # Whether the zeros share a key, and so do the NaNs.

    def __str__(self) -> str:
        return f"count candidates among {self.keys} by {self.bits}-bit digits, in groups of {self.group}"

    def build(self) -> ir.Kernel:
        build, keys, bins = ir.Builder("select_count", local_size=self.group), self.keys, 1 << self.bits
        source, searches = Source.declare(build, keys), _Searches(build, keys)
        known = build.scalar("known", keys.dtype)  # The bits of the prefix.
        tiles, size = declare_counts(build, ["tiles", "size"])
        table, has_nan = (build.buffer(name, "uint32") for name in ("table", "has_nan"))
        search, tile = unravel(build.group_id(), [tiles])
        start, prefix = source.start(search // searches.per_row) + tile * size, searches.prefixes[search]
        count = ir.assume(ir.minimum(source.length - tile * size, size), 1, _LONGEST_TILE)
        largest = build.variable(0, keys.dtype, _LANES if self.group == 1 else 1, name="largest")

        def examine(words: ir.Value) -> tuple[ir.Value, ir.Value]:
            """Whether each element is a candidate, and its digit."""
            key = keys.key([words], source.flip)[0] if self.has_ties else keys.encoded(words, source.flip)
            if keys.infinity:
                largest.value = ir.maximum(largest.value, words & keys.sign - 1)
            return key & known == prefix, (key >> searches.shift).astype("uint32") & bins - 1

        with build.when(searches.leader(search) == search):
            if self.group == 1:
                # Each lane has a spare bin for the other elements, so that counting needs no branch.
                counts = build.register("counts", "uint32", bins + _LANES)
                _clear(build, counts, 0, bins + _LANES, 1)
                whole = count // _LANES * _LANES
                for begin, end, lanes in (0, whole, _LANES), (whole, count, 1):
                    with build.loop(begin, end, lanes, unroll=False) as at:
                        wanted, digits = examine(source.array.load(start + at, lanes))
                        digits = ir.select(wanted, digits, build.const(range(bins, bins + lanes), "uint32"))
                        with build.when(ir.reduce_lanes("minimum", digits) < bins):
                            for digit in digits:
                                counts[digit] += 1
            else:
                counts = build.local("counts", "uint32", bins)
                _clear(build, counts, 0, bins, self.group)
                build.barrier("local")
                with build.loop(build.local_id(), count, _LOADS * self.group, unroll=False) as at:
                    places = [at + turn * self.group for turn in range(_LOADS)]
                    loaded = [source.array.load(start + place, where=place < count) for place in places]
                    for place, word in zip(places, loaded, strict=True):
                        wanted, digit = examine(word)
                        with build.when(wanted & (place < count)):
                            counts.atomic_add(digit, 1)
                build.barrier("local")
            with build.loop(build.local_id(), bins, self.group) as digit, build.when(counts[digit] != 0):
                table.atomic_add(search * bins + digit, counts[digit])
            with build.when((ir.reduce_lanes("maximum", largest.value) > keys.infinity) & (known == 0)):
                has_nan.atomic_or(search, 1)
        return build.finish()


@dataclass(frozen=True)
class PickDigits:
    """A work-group adds a digit to one search's prefix, and clears its table for the next pass."""

    keys: Keys
    bits: int
    group: int

    def __str__(self) -> str:
        return f"pick the next {self.bits} bits of selected {self.keys}"

    def build(self) -> ir.Kernel:
        build, keys, bins = ir.Builder("select_pick", local_size=self.group), self.keys, 1 << self.bits
        searches = _Searches(build, keys)
        ranks, table = (build.buffer(name, "uint32", readonly=True) for name in ("ranks", "table"))
        prefixes = build.buffer("next_prefixes", keys.dtype)
        next_ranks, next_table = (build.buffer(name, "uint32") for name in ("next_ranks", "next_table"))
        result, flip = build.buffer("result", keys.dtype), build.scalar("flip", keys.dtype)
        has_nan, spreads = build.buffer("has_nan", "uint32", readonly=True), build.scalar("spreads", "uint32")
        search, item, share = build.group_id(), build.local_id(), bins // self.group
        start, rank = searches.leader(search) * bins, ranks[search]
        lesser = build.variable(0, "uint32", name="lesser")
        if self.group > 1:
            total = build.variable(0, "uint32", name="total")
            with build.loop(share) as step:
                total.value += table[start + item * share + step]
            (lesser.value,), _ = group_scan(
                build, [total.value], add_states, [lesser.value], self.group, self.group
            )
        with build.loop(item * share, (item + 1) * share) as digit:
            count = table[start + digit]
            with build.when(rank - lesser.value < count):  # It wraps around once the rank is passed.
                prefix = searches.prefixes[search] | digit.astype(keys.dtype) << searches.shift
                prefixes[search], next_ranks[search] = prefix, rank - lesser.value
                is_nan = has_nan[search - search % searches.per_row] & spreads != 0
                result[search] = ir.select(
                    is_nan, keys.infinity | keys.infinity >> 1, keys.decoded(prefix, flip)
                )
            lesser.value += count
        _clear(build, next_table, search * bins, bins, self.group)
        return build.finish()


def beats_sorting(machine: Machine, length: int, places: int) -> bool:
    """Whether to select the elements at so many places of a row, where a place may be two adjacent ranks."""
    shortest = 1 << 12 if machine.is_gpu else places**2 << 15
    return 0 < places <= 4 and shortest < length < 1 << 32  # Counts have 32 bits.


def reference(node: Node, x: Any, ranks: Any) -> Any:
    found = np.take_along_axis(np.sort(x), ranks[..., :1], -1)[..., 0]
    return np.where((x != x).any(-1), np.nan, found) if node.attribute else found


def schedule_select(plan: Plan, number: int, x: View, ranks: View) -> None:
    """Store a `ranked` node."""
    node = plan.graph.nodes[number]
    *batch, per_row, length = node.domain
    x = packed(plan, x._replace(strides=(*x.strides[:-2], x.strides[-1])), (*batch, length))
    ranks = packed(plan, ranks._replace(strides=ranks.strides[:-1]), node.shape)
    search(Job.of(plan, number, x), per_row, ranks, bool(node.attribute))


def search(job: Job, per_row: int, ranks: View | int, spreads_nan: bool = False) -> tuple[Memory, Memory]:
    """Search each row for some ranks. Gives the keys that were found, and how many equal ones come first.

    For a view of ranks, it stores the elements. For the first of consecutive ranks, the keys are a sort's.
    """
    plan, keys, rows, length, machine = job.plan, job.keys, job.rows, job.length, job.plan.machine
    group = group_size(machine, 8) if machine.is_gpu else 1
    large = group_size(machine, 8, 512) if machine.ptx else group
    widths = [bits for bits in (4, 8, 11) if bits <= keys.bits and 4 << bits <= machine.local_mem_size]
    widest = 11 if keys.bits >= 32 and length >= 1 << 16 else 8
    chosen = plan.choose(
        f"select {job.dtype} {size_class(rows)} rows of {size_class(length)}",
        SelectSchedule(max(bits for bits in widths if bits <= widest), large, 4),
        lambda: [SelectSchedule(bits, group, groups) for bits in widths[-2:] for groups in (2, 4, 8, 16)],
    )
    bits, group, searches = chosen.bits, chosen.group, rows * per_row
    # A tile is long enough to pay for clearing its counts and adding them up.
    size = maximum(ceil_div(length, ceil_div(chosen.groups * machine.compute_units, rows)), 4 << bits)
    size = minimum(round_up(size, _LOADS * group), length, _LONGEST_TILE)
    tiles, team = ceil_div(length, size), min(group, 1 << bits, 256)

    def state() -> list[Memory]:
        """The searches' prefixes, their ranks among the candidates, and their counts."""
        sizes = (keys.dtype, searches), ("uint32", searches), ("uint32", searches << bits)
        return [Memory(plan.scratch(dtype, count)) for dtype, count in sizes]

    now, then, known, has_nan = state(), state(), 0, Memory(plan.scratch("uint32", searches))
    if isinstance(ranks, View):
        given: list[Argument] = [Memory(ranks.slot), Offset(ranks.slot, ranks.offset), ranks.strides[0]]
        result, is_given = Memory(job.result), True
    else:
        given, result, is_given = (
            [Memory(job.result), ranks, 0],
            Memory(plan.scratch(keys.dtype, searches)),
            False,
        )
    plan.launch(
        StartSearches(keys, bits, team, is_given), [searches * team], [team], [*given, per_row, *now, has_nan]
    )
    count = CountCandidates(keys, bits, group, not is_given)
    for shift in [*range(keys.bits - bits, 0, -bits), 0]:  # The last digit may overlap the one before.
        progress: list[Argument] = [per_row, now[0], shift]
        counting = [*job.source, *progress, known, tiles, size, now[2], has_nan]
        plan.launch(count, [searches * tiles * group], [group], counting)
        picking = [*progress, *now[1:], *then, result, job.flip, has_nan, int(spreads_nan)]
        plan.launch(PickDigits(keys, bits, team), [searches * team], [team], picking)
        now, then, known = then, now, keys.greatest >> shift << shift
    return now[0], now[1]
