"""A GPU's sort of short rows: a bitonic network, of which most stages stay in a work-item's registers.

What is sorted is an *entry* for each element: unsigned words that hold its key, and its column where equal
keys could be told apart. So the sort is stable, wherever an element starts.
"""

from __future__ import annotations

from dataclasses import dataclass

from clcore import ir
from clcore.schedule.emit.loops import declare_counts
from clcore.schedule.kernels.heuristics import group_size
from clcore.schedule.kernels.sort.keys import Job, Keys, Source, precedes
from clcore.schedule.kernels.sort.network import halvings, sorting_masks
from clcore.schedule.plans import Argument, Machine, Memory
from clcore.schedule.sizes import ceil_div, ceil_power, floor_power

_COLUMN_BITS = 12
_COLUMNS = 1 << _COLUMN_BITS

_Entry = list[ir.Value]


def _entry_dtypes(keys: Keys, positions: bool) -> list[str]:
    if keys.words == 2 or (positions and keys.bits == 64):
        return [keys.dtype] * keys.words + ["uint32"]
    return ["uint32" if keys.bits + _COLUMN_BITS * positions <= 32 else "uint64"]


def _ordered(a: _Entry, b: _Entry) -> tuple[_Entry, _Entry]:
    if len(a) == 1:
        return [ir.minimum(*a, *b)], [ir.maximum(*a, *b)]
    swaps = precedes(b, a)
    return _either(swaps, b, a), _either(swaps, a, b)


def _either(condition: ir.Value, a: _Entry, b: _Entry) -> _Entry:
    return [ir.select(condition, x, y) for x, y in zip(a, b, strict=True)]


def _exchanged(entries: list[_Entry], masks: list[int]) -> list[_Entry]:
    """For each mask in turn, order each entry i with entry i ^ mask, if there is one."""
    entries = list(entries)
    for mask in masks:
        for low in [number for number in range(len(entries)) if number < number ^ mask < len(entries)]:
            entries[low], entries[low ^ mask] = _ordered(entries[low], entries[low ^ mask])
    return entries


@dataclass(frozen=True)
class BitonicSort:
    """A *team* of neighbouring work-items sorts a row, which is padded to a power of two."""

    keys: Keys
    positions: bool
    group: int
    items: int  # For each work-item. Unless it is a power of two, a team is one work-item.

    def __str__(self) -> str:
        return f"bitonic sort of {self.keys}, {self.group} work-items with {self.items} each"

    def build(self) -> ir.Kernel:
        build, keys, group, items = (
            ir.Builder("bitonic_sort", local_size=self.group),
            self.keys,
            self.group,
            self.items,
        )
        source, dtypes = Source.declare(build, keys), _entry_dtypes(keys, self.positions)
        step = build.scalar("step", "int64")  # From one column of the source to the next.
        result = build.buffer("result", "int64" if self.positions else keys.dtype, restrict=True)
        (rows,) = declare_counts(build, ["rows"])
        most = group.bit_length() - 1 if items.bit_count() == 1 else 0
        levels = build.scalar("levels", "int64", bounds=(0, most))  # A team has 2 ** levels work-items.
        pitch = items | 1  # An odd one keeps neighbours' entries in different banks.
        shared = [build.local("entries", dtype, group * pitch) for dtype in dtypes]
        item, length = build.local_id(), ir.assume(source.length, 1, _COLUMNS)
        first_row = build.group_id() * (group >> levels)
        start = source.start(ir.minimum(first_row + (item >> levels), rows - 1))
        columns = [(item & (1 << levels) - 1) + (turn << levels) for turn in range(items)]
        loaded = [keys.load(source.array, start + column * step, column < length) for column in columns]
        padding = [build.const((1 << array.dtype.bits) - 1, array.dtype) for array in shared]
        entries = [
            _either(column < length, self._entry(keys.key(words, source.flip), column, source.flip), padding)
            for words, column in zip(loaded, columns, strict=True)
        ]
        held = [
            [build.variable(word, name="entry") for word in entry]
            for entry in _exchanged(entries, sorting_masks(ceil_power(items)))
        ]

        def current() -> list[_Entry]:
            return [[word.value for word in entry] for entry in held]

        def assign(entries: list[_Entry]) -> None:
            for variables, entry in zip(held, entries, strict=True):
                for variable, word in zip(variables, entry, strict=True):
                    variable.value = word

        def share() -> None:
            for turn, entry in enumerate(current()):
                for array, word in zip(shared, entry, strict=True):
                    array[item * pitch + turn] = word
            build.barrier("local")

        def exchange(mask: ir.Value, is_mirrored: bool) -> None:
            share()
            other, kept = item ^ mask, []
            for turn, own in enumerate(current()):
                at = other * pitch + (items - 1 - turn if is_mirrored else turn)
                theirs = [array[at] for array in shared]
                kept.append(_either(precedes(theirs, own) == (item < other), theirs, own))
            assign(kept)
            build.barrier("local")

        with build.loop(levels, unroll=False) as level:
            exchange((2 << level) - 1, True)
            with build.loop(level - 1, -1, -1, unroll=False) as lower:
                exchange(1 << lower, False)
            assign(_exchanged(current(), halvings(items)))
        share()
        filled = ir.assume(ir.minimum(rows - first_row, group), 1, group)
        with build.loop(item, items * group, group, unroll=4) as slot:
            owner, turn = slot // items, slot % items
            row, column = owner >> levels, (owner & (1 << levels) - 1) * items + turn
            with build.when((row < filled) & (column < length)):
                entry, at = shared[-1][owner * pitch + turn], first_row * length + (row * length + column)
                if self.positions:
                    result[at] = (entry & _COLUMNS - 1).astype("int64")
                else:
                    self._store(build, source, source.start(first_row + row), step, entry, result, at)
        return build.finish()

    def _entry(self, key: list[ir.Value], column: ir.Value, flip: ir.Value) -> _Entry:
        """Without positions, a float's entry is its key, with gaps for the columns of zeros and of NaNs."""
        keys, (*others, dtype) = self.keys, _entry_dtypes(self.keys, self.positions)
        word, column = key[0].astype(dtype), column.astype(dtype)
        if others:
            return [*key, column]
        if self.positions:
            return [word << _COLUMN_BITS | column]
        if not keys.infinity:
            return [word]
        zero = (flip ^ keys.sign).astype(dtype)
        number = word + ir.select(word == zero, column, (word > zero).astype(dtype) * _COLUMNS)
        return [ir.select(word == keys.greatest, column + ((1 << word.dtype.bits) - _COLUMNS), number)]

    def _store(
        self,
        build: ir.Builder,
        source: Source,
        start: ir.Value,
        step: ir.Value,
        entry: ir.Value,
        result: ir.Array,
        at: ir.Value,
    ) -> None:
        """Store the element for an entry's last word. Where that has a column, the source has the element."""
        keys = self.keys
        if keys.words == 2:
            return keys.store(result, at, keys.load(source.array, start + entry.astype("int64") * step))
        if not keys.infinity:
            return result.store(at, entry.astype(keys.dtype) ^ source.flip)
        zero = (source.flip ^ keys.sign).astype(entry.dtype)
        is_nan = entry >= (1 << entry.dtype.bits) - _COLUMNS
        key = ir.select(entry > zero, entry - _COLUMNS, entry).astype(keys.dtype) ^ source.flip
        result[at] = source.array.load(
            start + (ir.select(is_nan, entry, entry - zero) & _COLUMNS - 1).astype("int64") * step,
            where=is_nan | (entry - zero < _COLUMNS),
            other=ir.select(key >= keys.sign, key ^ keys.sign, -key),
        )


def _largest(machine: Machine, keys: Keys, positions: bool) -> tuple[int, int]:
    """A group's work-items, and the most entries that each can hold."""
    nbytes = sum([ir.as_dtype(dtype).itemsize for dtype in _entry_dtypes(keys, positions)]) + 2
    group = group_size(machine, 5 * nbytes)
    return group, min(floor_power(machine.local_mem_size // (group * nbytes) - 1), 16 if nbytes < 16 else 8)


def capacity(machine: Machine, keys: Keys, positions: bool) -> int:
    """The longest row that `launch` takes."""
    group, items = _largest(machine, keys, positions)
    return group * items


def launch(job: Job, step: int) -> None:
    """Sort rows whose elements are `step` apart."""
    group, items = _largest(job.plan.machine, job.keys, job.positions)
    # Few entries for each work-item are quicker to build, and spread little work over more of the device.
    if job.length <= 4 or (job.length <= 4 * group and job.rows * job.length < 1 << 19):
        items = 4
    elif job.length < items:
        items = int(job.length)
    levels = (ceil_div(job.length, items) - 1).bit_length()
    arguments: list[Argument] = [*job.source, step, Memory(job.result), job.rows, levels]
    spec = BitonicSort(job.keys, job.positions, group, items)
    job.plan.launch(spec, [ceil_div(job.rows, group >> levels) * group], [group], arguments)
