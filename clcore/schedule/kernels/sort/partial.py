"""A few ranks of a stable sort of real rows, found without sorting the rows. A row is cut into *blocks*.

The first k elements lie in the k blocks whose least keys come first, so only those blocks are sorted. The
last k are found likewise. For any other rank, a radix selection gives the key, and how many equal keys come
before the element. Running counts of that key then tell which block holds it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce

from clcore import ir
from clcore.schedule.emit.loops import declare_counts, unravel
from clcore.schedule.expression import FusedLoop
from clcore.schedule.kernels.heuristics import group_size
from clcore.schedule.kernels.scan import scan_into
from clcore.schedule.kernels.sort.keys import Job, Keys, Source
from clcore.schedule.kernels.sort.select import search
from clcore.schedule.plans import Argument, KernelSpec, Machine, Memory, Plan
from clcore.schedule.sizes import ceil_div, round_up

_LANES = 16  # A CPU's, and the size of the smallest block.
_TEAM = 8  # The work-items of a GPU that share a block.
_TIE_BLOCK = 128


@dataclass(frozen=True)
class ReduceBlocks:
    """For each whole block and each of a row's `given` words: how many keys equal the word, if `counts`.
    Otherwise the least key, or the greatest if `invert` has every bit set."""

    keys: Keys
    size: int
    group: int  # With 1, a work-item takes a run of blocks in vectors, as suits a CPU.
    counts: bool

    def __str__(self) -> str:
        return f"{'ties' if self.counts else 'extremes'} of {self.keys}, in blocks of {self.size}"

    def build(self) -> ir.Kernel:
        build, keys = ir.Builder("reduce_blocks", local_size=self.group), self.keys
        source, given = Source.declare(build, keys), build.buffer("given", keys.dtype, readonly=True)
        result = build.buffer("result", "uint32" if self.counts else keys.dtype, restrict=True)
        per_row, blocks, parts, run = declare_counts(build, ["per_row", "blocks", "parts", "run"])
        invert, op = build.scalar("invert", keys.dtype), "add" if self.counts else "minimum"
        team, lanes = min(_TEAM, self.group), _LANES if self.group == 1 else 1
        line, part = unravel(build.group_id(), [parts])
        start = source.start(line // per_row) + build.local_id() % team
        with build.loop(part * run, ir.minimum((part + 1) * run, blocks), self.group // team) as first:
            block = ir.minimum(first + build.local_id() // team, blocks - 1)
            terms = []
            for column in range(0, self.size, team * lanes):
                (key,) = keys.key([source.array.load(start + block * self.size + column, lanes)], source.flip)
                terms.append((key == given[line]).astype("uint32") if self.counts else key ^ invert)
            total = ir.reduce_lanes(op, reduce(partial(ir.apply, op), terms))
            total = build.subgroup_reduce(op, total, team) if team > 1 else total
            is_own = build.local_id() == (block - first) * team
            result.store(line * blocks + block, total if self.counts else total ^ invert, where=is_own)
        return build.finish()


def _reduce_blocks(
    job: Job, size: int, per_row: int, given: int | None, result: int, invert: int = 0
) -> None:
    machine, blocks = job.plan.machine, job.length // size
    group = group_size(machine, 8) if machine.is_gpu else 1
    run = ceil_div(group, _TEAM) if machine.is_gpu else (1 << 16) // size
    parts, spec = ceil_div(blocks, run), ReduceBlocks(job.keys, size, group, given is not None)
    words = job.source[0] if given is None else Memory(given)
    arguments: list[Argument] = [*job.source, words, Memory(result), per_row, blocks, parts, run, invert]
    job.plan.launch(spec, [job.rows * per_row * parts * group], [group], arguments)


@dataclass(frozen=True)
class TakeColumns:
    """A row of *candidates* is the `chosen` blocks of a row, and then what follows its whole blocks.

    This copies the candidates. With `translates`, the source has columns among them, which become the row's.
    """

    keys: Keys
    group: int
    translates: bool

    def __str__(self) -> str:
        return "positions of candidates" if self.translates else f"take candidates among {self.keys}"

    def build(self) -> ir.Kernel:
        build = ir.Builder("take_columns", local_size=self.group)
        source, chosen = Source.declare(build, self.keys), build.buffer("chosen", "int64", readonly=True)
        result = build.buffer("result", self.keys.dtype, restrict=True)
        rows, width = declare_counts(build, ["rows", "width"])
        count, blocks = (build.scalar(name, "int64") for name in ("count", "blocks"))
        shift = build.scalar("shift", "int64", bounds=(0, 8))
        row, at = unravel(build.global_id(), [width])
        with build.when(row < rows):
            if self.translates:
                at = source.array[source.start(row) + at].astype("int64")
            number = ir.minimum(at >> shift, count)
            block = chosen.load(row * count + number, where=number < count, other=blocks)
            column = at + (block - number << shift)
            found = (
                column.astype(self.keys.dtype)
                if self.translates
                else source.array[source.start(row) + column]
            )
            result[build.global_id()] = found
        return build.finish()


@dataclass(frozen=True)
class FindTies:
    """A work-item walks its block if that holds the one of the equal keys that a search is for."""

    keys: Keys
    group: int
    positions: bool

    def __str__(self) -> str:
        return f"find ties among {self.keys}"

    def build(self) -> ir.Kernel:
        build, keys = ir.Builder("find_ties", local_size=self.group), self.keys
        source, wanted = Source.declare(build, keys), build.buffer("wanted", keys.dtype, readonly=True)
        ranks, running = (build.buffer(name, "uint32", readonly=True) for name in ("ranks", "running"))
        result = build.buffer("result", "int64" if self.positions else keys.dtype, restrict=True)
        searches, per_row, blocks = declare_counts(build, ["searches", "per_row", "blocks"])
        line, block = unravel(build.global_id(), [blocks + 1])  # The last has what follows the whole ones.
        with build.when(line < searches):
            at, rank = line * blocks + block, ranks[line]
            seen = build.variable(running.load(at - 1, where=block > 0), name="seen")
            holds = (seen.value <= rank) & (rank < running.load(at, where=block < blocks, other=rank + 1))
            stop = ir.minimum((block + 1) * _TIE_BLOCK, source.length)
            with build.when(holds), build.loop(block * _TIE_BLOCK, stop) as column:
                word = source.array[source.start(line // per_row) + column]
                is_tie = keys.key([word], source.flip)[0] == wanted[line]
                result.store(line, column if self.positions else word, where=is_tie & (seen.value == rank))
                seen.value += is_tie.astype("uint32")
        return build.finish()


def _launch(plan: Plan, spec: Callable[[int], KernelSpec], items: int, arguments: list[Argument]) -> None:
    group = group_size(plan.machine)
    plan.launch(spec(group), [round_up(items, group)], [group], arguments)


def suits_an_end(machine: Machine, length: int, count: int) -> bool:
    """Whether selecting so many ranks at one end of each row beats sorting the rows."""
    return length > 1 << 12 and count * (64 if machine.is_gpu else 128) <= length


def select_end(job: Job, count: int, is_last: bool, sort: Callable[[Job], None]) -> None:
    """Store the first or the last `count` ranks of each row."""
    plan, keys, rows, wide = job.plan, job.keys, job.rows, Keys.of("int64")
    # The extremes and the candidates are then about as many as each other.
    shift = next((each for each in (8, 7, 6, 5) if count << 2 * each <= job.length), 4)
    blocks, width = job.length >> shift, (count << shift) + job.length % (1 << shift)

    def end_of(part: Job) -> list[Argument]:
        """Where the end of a smaller sort lies, as the source of another."""
        selects = suits_an_end(plan.machine, part.length, count)
        pitch = count if selects else part.length
        part = replace(part, result=plan.scratch("int64" if part.positions else part.dtype, rows * pitch))
        select_end(part, count, is_last, sort) if selects else sort(part)
        return [Memory(part.result), (pitch - count) * is_last, pitch, count, 0]

    extremes, chosen = plan.scratch(keys.dtype, rows * blocks), plan.scratch("int64", rows * count)
    _reduce_blocks(job, 1 << shift, 1, None, extremes, keys.greatest * is_last)
    source: list[Argument] = [Memory(extremes), 0, blocks, blocks, 0]
    best = end_of(Job(plan, keys.dtype, Keys.of(keys.dtype), True, rows, blocks, 0, source, -1))
    sort(Job(plan, "int64", wide, False, rows, count, 0, best, chosen))  # Ties then keep their order.

    def take(keys: Keys, translates: bool, source: list[Argument], result: int, *sizes: int) -> None:
        arguments: list[Argument] = [*source, Memory(chosen), Memory(result), rows, *sizes, shift]
        _launch(plan, lambda group: TakeColumns(keys, group, translates), rows * sizes[0], arguments)

    candidates = plan.scratch(job.dtype, rows * width)
    take(keys, False, job.source, candidates, width, count, blocks)
    found = end_of(replace(job, length=width, source=[Memory(candidates), 0, width, width, job.flip]))
    if job.positions:
        take(wide, True, found, job.result, count, count, blocks)
    else:
        take(keys, False, found, job.result, count, 0, 0)


def select_ranks(job: Job, first: int, count: int) -> None:
    """Store `count` ranks of each row, from `first` on."""
    plan, searches, blocks = job.plan, job.rows * count, job.length // _TIE_BLOCK
    wanted, ranks = search(job, count, first)
    counts, running = (plan.scratch_view("uint32", (searches, blocks)) for _ in range(2))
    _reduce_blocks(job, _TIE_BLOCK, count, wanted.slot, counts.slot)
    scan_into(plan, running, FusedLoop.of(counts, (searches, blocks)), "add", 1)
    arguments: list[Argument] = [
        *job.source,
        wanted,
        ranks,
        Memory(running.slot),
        Memory(job.result),
        searches,
        count,
        blocks,
    ]
    _launch(plan, lambda group: FindTies(job.keys, group, job.positions), searches * (blocks + 1), arguments)
