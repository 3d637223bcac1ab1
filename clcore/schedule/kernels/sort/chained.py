"""A radix sort for NVIDIA's GPUs, in which a pass is one kernel and the device decides which passes run.

One kernel counts every byte of the keys, and notes the bytes that vary. Only those get a pass. In a pass, a
tile learns where its elements go from the counts that the tiles before it publish, as in Adinets and
Merrill's Onesweep. Work-groups draw tiles in order, so one only ever waits for others that are running.

The high bytes of 64-bit keys usually tell almost all of them apart. Then only those get *leading* passes,
and `OrderRuns` finishes. If it meets a run that is too long, the *full* passes sort the source afresh.

What moves is a *record*: an element, or for argsort its key and its position.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from clcore import ir
from clcore.schedule.emit.loops import declare_counts, unravel
from clcore.schedule.kernels.sort.keys import Job, Keys, Source
from clcore.schedule.plans import Argument, KernelSpec, Memory
from clcore.schedule.sizes import ceil_div, minimum, round_up

_GROUP = _BINS = 256  # A work-item looks after one value of a digit.
_WARP = 32
_WARPS = _GROUP // _WARP
_LOADS, _STORES = 8, 4  # Those that a work-item has in flight.
_REACH = 32  # The longest run that OrderRuns puts in order.
_RUN_TILE = _LOADS * _GROUP - 2 * _REACH
_MOST_LEADING = 5
_SAMPLES = 2048
_COUNT_BITS = 30
_MOST = 1 << _COUNT_BITS  # Elements.
# Two bits above a published count tell whether it is a tile's own, or includes all that comes before it.
_OWN, _INCLUSIVE = 1, 2
_WINDOW = 4  # The counts that a work-item looks back at in one step. With 16, the reads delay the writes.

# The words of `state`. Three masks have a bit for each byte of a key: whether it varies, whether it gets a
# leading pass, and whether it gets a full pass after those failed. There follow each pass's next tile, each
# row's counts, and the tiles' published counts.
_VARYING, _LEADING, _FAILED, _TICKETS, _COUNTS = 0, 1, 2, 3, 32


@dataclass(frozen=True)
class ChainedSchedule:
    items: int  # For each work-item.
    leading: bool  # Whether to try leading passes.


@dataclass(frozen=True)
class Clear:
    def __str__(self) -> str:
        return "clear a sort's counts"

    def build(self) -> ir.Kernel:
        build = ir.Builder("radix_clear", local_size=_GROUP)
        build.buffer("state", "uint32").store(
            4 * build.global_id(), build.const(0, "uint32", 4), aligned=True
        )
        return build.finish()


@dataclass(frozen=True)
class CountBytes:
    """A work-group counts each byte of the keys in a part of a row."""

    keys: Keys

    def __str__(self) -> str:
        return f"count the bytes of {self.keys}"

    def build(self) -> ir.Kernel:
        build, keys = ir.Builder("radix_histogram", local_size=_GROUP), self.keys
        source, state = Source.declare(build, keys), build.buffer("state", "uint32")
        parts, size = declare_counts(build, ["parts", "size"])
        (row, part), item, places = (
            unravel(build.group_id(), [parts]),
            build.local_id(),
            range(keys.bits // 8),
        )
        counts = build.local("counts", "uint32", len(places) * _BINS)
        for place in places:
            counts[place * _BINS + item] = 0
        build.barrier("local")
        (first,) = keys.key([source.array[source.start(row)]], source.flip)
        start = source.start(row) + part * size
        count = ir.assume(ir.minimum(source.length - part * size, size), 1, _MOST)
        differing = build.variable(0, keys.dtype, name="differing")
        with build.loop(item, count, _LOADS * _GROUP, unroll=False) as at:
            columns = [at + turn * _GROUP for turn in range(_LOADS)]
            loaded = [source.array.load(start + column, where=column < count) for column in columns]
            for column, word in zip(columns, loaded, strict=True):
                with build.when(column < count):
                    (key,) = keys.key([word], source.flip)
                    differing.value |= key ^ first
                    for place in places:
                        counts.atomic_add(place * _BINS + _byte(key, 8 * place), 1)
        build.barrier("local")
        for place in places:
            found = counts[place * _BINS + item]
            with build.when(found != 0):
                state.atomic_add(_COUNTS + (row * len(places) + place) * _BINS + item, found)
        bits = build.subgroup_reduce("bitwise_or", differing.value)
        varying = sum(
            [(_byte(bits, 8 * place) != 0).astype("uint32") << place for place in places],
            build.const(0, "uint32"),
        )
        with build.when(item % _WARP == 0), build.when(varying & ~state.atomic_load(_VARYING) != 0):
            state.atomic_or(_VARYING, varying)
        return build.finish()


def _byte(key: ir.Value, shift: ir.Value | int) -> ir.Value:
    return (key >> shift).astype("uint32") & _BINS - 1


@dataclass(frozen=True)
class ChooseLeading:
    """Takes the fewest high bytes that would leave short runs in the first row, if they were independent.

    A sample of the row shows if they are far from that, as when the keys lie in tight clusters.
    """

    keys: Keys

    def __str__(self) -> str:
        return f"choose the leading bytes of {self.keys}"

    def build(self) -> ir.Kernel:
        build = ir.Builder("radix_choose", local_size=_GROUP)
        source, state = Source.declare(build, self.keys), build.buffer("state", "uint32")
        varying, leading = state[_VARYING], build.const(0, "uint32")
        crowd = length = source.length.astype("float32")  # How many others share a key's bytes so far.
        for place in reversed(range(8)):
            counts = state.load(_COUNTS + place * _BINS + 8 * build.subgroup_lane(), 8)
            shares = counts.astype("float32") / length
            leading |= ir.select(crowd > 1, varying & 1 << place, 0)
            chance = build.subgroup_reduce("add", ir.reduce_lanes("add", shares * shares))
            crowd *= ir.minimum(chance, 1)  # If rounding let it grow, the leading bytes could have a gap.
        is_even = self._clashes(build, source, _span(leading)) < 8 + 4 * _SAMPLES**2 // source.length
        passes = ir.popcount(leading)
        pays = (passes <= _MOST_LEADING) & (passes + 1 < ir.popcount(varying))
        state.store(_LEADING, leading, where=is_even & pays & (build.local_id() == 0))
        return build.finish()

    def _clashes(self, build: ir.Builder, source: Source, span: ir.Value) -> ir.Value:
        """How many of the sample meet another key of their run in a hash table."""
        samples, table = build.local("samples", "uint64", _SAMPLES), build.local("table", "uint32", _SAMPLES)
        clashes, numbers = (
            build.local("clashes", "uint32", 1),
            [build.local_id() + at for at in range(0, _SAMPLES, _GROUP)],
        )
        words = [source.array[source.offset + number * source.length // _SAMPLES] for number in numbers]
        keys = [_key_of(self.keys, word, source.flip) for word in words]
        for number, key in zip(numbers, keys, strict=True):
            samples[number], table[number] = key, 0
        clashes.store(0, 0, where=build.local_id() == 0)
        build.barrier("local")
        for number, key in zip(numbers, keys, strict=True):
            run = key & -span
            at = ((run ^ run >> 32) * 0x9E3779B97F4A7C15 >> 32) % _SAMPLES
            other = samples[table.atomic_exchange(at.astype("int32"), number.astype("uint32"))]
            with build.when((other != key) & (other ^ key < span)):
                clashes.atomic_add(0, 1)
        build.barrier("local")
        return clashes[0]


def _span(leading: ir.Value) -> ir.Value:
    """The keys of a run differ by less than this: only in the bytes below the lowest leading one."""
    return 1 << (8 * ir.popcount(leading - 1 & ~leading) & 63).astype("uint64")


def _key_of(keys: Keys, record: ir.Value, flip: ir.Value) -> ir.Value:
    return record[0] if record.lanes == 2 else keys.key([record], flip)[0]


class _Pass:
    """The parameters of MoveRecords, and what the state of the sort makes of them."""

    def __init__(self, build: ir.Builder, keys: Keys) -> None:
        self.keys, self.source = keys, Source.declare(build, keys)
        self.even, self.odd = (build.buffer(name, keys.dtype) for name in ("even", "odd"))
        self.result, self.state = build.buffer("result", "int64"), build.buffer("state", "uint32")
        self.tiles, self.published = declare_counts(build, ["tiles", "published"], _MOST)
        turn, is_full = (build.scalar(name, "int32", bounds=(0, 7)) for name in ("turn", "is_full"))
        leading, varying, failed = (self.state[at].astype("int32") for at in (_LEADING, _VARYING, _FAILED))
        wanted = ir.select(is_full == 0, leading, ir.select(leading == 0, ir.maximum(varying, 1), failed))
        self.left = ir.popcount(wanted) - 1 - turn  # The passes that follow. This one runs unless it is -1.
        self.is_first, self.is_last = turn == 0, (self.left == 0) & (is_full != 0)
        self.ticket = _TICKETS + 8 * is_full + turn
        # The byte that has `turn` wanted ones below it.
        passed = [ir.popcount(wanted & (2 << place) - 1) <= turn for place in range(keys.bits // 8 - 1)]
        self.place = sum([each.astype("int32") for each in passed], build.const(0, "int32"))
        # The top bits that the pass before left on every count. They alternate, so nothing has to be cleared.
        self.stale = (turn + is_full * ir.popcount(leading)).astype("uint32") << 31

    def digit(self, record: ir.Value) -> ir.Value:
        return _byte(_key_of(self.keys, record, self.source.flip), (8 * self.place).astype(self.keys.dtype))

    def publish(self, entry: ir.Value, kind: ir.Value | int, count: ir.Value) -> None:
        self.state.atomic_exchange(entry, self.stale + (kind << _COUNT_BITS) | count & _MOST - 1)


@dataclass(frozen=True)
class MoveRecords:
    """One pass. A work-group ranks a tile, which then leaves in order by way of local memory.

    Passes take turns between `odd` and `even`, so that the last writes `even`, or else argsort's result.
    """

    keys: Keys
    positions: bool
    items: int

    def __str__(self) -> str:
        return f"move {self.keys} by 8-bit digits, in chained tiles of {self.items * _GROUP}"

    def build(self) -> ir.Kernel:
        build = ir.Builder("radix_pass", local_size=_GROUP)
        given = _Pass(build, self.keys)
        with build.when(given.left >= 0):
            self._move(build, given)
        return build.finish()

    def _move(self, build: ir.Builder, given: _Pass) -> None:
        lanes, size, item = 1 + self.positions, self.items * _GROUP, build.local_id()
        shared, ticket = (
            build.local("tile", self.keys.dtype, size * lanes),
            build.local("ticket", "uint32", 1),
        )
        counters, places = (
            build.local("counters", "uint32", _WARPS * _BINS),
            build.local("places", "uint32", _BINS),
        )
        with build.when(item == 0):
            ticket[0] = given.state.atomic_add(given.ticket, 1)
        for warp in range(_WARPS):
            counters[warp * _BINS + item] = 0
        build.barrier("local")
        tile = ir.assume(ticket[0].astype("int64"), 0, _MOST // _BINS)
        row, number = unravel(tile, [given.tiles])
        filled = ir.assume(ir.minimum(given.source.length - number * size, size), 1, size)

        # A warp takes a run of the tile, and has its own counters. The padding after a row's end stays last,
        # and no tile reads the count that it spoils.
        slot, steps = item // _WARP * (_WARP * self.items) + item % _WARP, range(0, self.items * _WARP, _WARP)
        records = self._load(build, given, row, number * size + slot, steps, filled - slot)
        owns = [
            (item // _WARP * _BINS).astype("uint32")
            | ir.select(step < filled - slot, given.digit(record), _BINS - 1)
            for record, step in zip(records, steps, strict=True)
        ]
        for own in owns:
            counters.atomic_add(own, 1)
        build.barrier("local")

        # Counting comes before ranking, so that the tiles before have published when this one looks back.
        counts = [counters[warp * _BINS + item] for warp in range(_WARPS)]
        *earlier, count = accumulate(counts, initial=build.const(0, "uint32"))
        entry, before = given.published + tile * _BINS + item, build.variable(0, "uint32", name="before")
        with build.when(number == 0):
            line = row * (self.keys.bits // 8) + given.place
            before.value = _sum_before(build, given.state[_COUNTS + line * _BINS + item])
        given.publish(entry, _OWN + (number == 0).astype("uint32"), before.value + count)
        lesser = _sum_before(build, count)
        for warp, within in enumerate(earlier):
            counters[warp * _BINS + item] = lesser + within
        build.barrier("local")
        for record, own in zip(records, owns, strict=True):
            shared.store(_rank(build, counters, own) * lanes, record, aligned=True)
        with build.when(number != 0):
            before.value = _look_back(build, given, entry, entry - number * _BINS)
            given.publish(entry, _INCLUSIVE, before.value + count)
        places[item] = (row * given.source.length).astype("uint32") + before.value - lesser
        build.barrier("local")

        for first in range(0, size, _STORES * _GROUP):
            moves = []
            for step in range(first, size, _GROUP)[:_STORES]:
                slot = ir.minimum(item + step, filled - 1)  # Repeating the last costs less than a mask.
                record = shared.load(slot * lanes, lanes, aligned=True)
                moves.append(
                    (ir.assume(places[given.digit(record)] + slot.astype("uint32"), 0, _MOST), record)
                )
            self._store(build, given, moves)

    def _store(self, build: ir.Builder, given: _Pass, moves: list[tuple[ir.Value, ir.Value]]) -> None:
        with build.when(given.is_last & self.positions):
            for at, record in moves:
                given.result[at] = record[record.lanes - 1].astype("int64")
        with build.otherwise():
            for array in _either(build, given.left % 2 == 0, given.even, given.odd):
                for at, record in moves:
                    array.store(at * record.lanes, record, aligned=True)

    def _load(
        self, build: ir.Builder, given: _Pass, row: ir.Value, column: ir.Value, steps: range, room: ir.Value
    ) -> list[ir.Value]:
        """The records at some steps from a column, where the step is less than `room`."""
        keys, source, lanes = self.keys, given.source, 1 + self.positions
        held = [build.variable(0, keys.dtype, lanes, name="record") for _ in steps]
        with build.when(given.is_first):
            words = [
                source.array.load(source.start(row) + column + step, where=step < room) for step in steps
            ]
            for record, word, step in zip(held, words, steps, strict=True):
                position = (column + step).astype(keys.dtype)
                record.value = (
                    ir.vectorize(*keys.key([word], source.flip), position) if self.positions else word
                )
        with build.otherwise():
            start = (row * source.length + column) * lanes
            for array in _either(build, given.left % 2 == 1, given.even, given.odd):
                for record, step in zip(held, steps, strict=True):
                    record.value = array.load(start + step * lanes, lanes, aligned=True, where=step < room)
        return [record.value for record in held]


def _rank(build: ir.Builder, counters: ir.Array, own: ir.Value) -> ir.Value:
    """Take the next number from a counter, in the order of the warp's lanes that share it."""
    lane, peers = build.subgroup_lane().astype("uint32"), build._match(own, 8)
    below, last = ir.popcount(peers & (1 << lane) - 1), 31 - ir.clz(peers)
    taken = build.variable(0, "uint32", name="taken")
    with build.when(lane == last):
        taken.value = counters.atomic_add(own, below + 1)
    return build.shuffle(taken.value, last) + below


def _either(build: ir.Builder, condition: ir.Value, a: ir.Array, b: ir.Array) -> Iterator[ir.Array]:
    """Has a loop's body use `a` if the condition holds, and otherwise `b`."""
    with build.when(condition):
        yield a
    with build.otherwise():
        yield b


def _sum_before(build: ir.Builder, count: ir.Value) -> ir.Value:
    """The sum over the earlier work-items of the group."""
    item, running, totals = build.local_id(), count, build.local("totals", "uint32", _WARPS)
    for distance in (1, 2, 4, 8, 16):
        running += ir.select(item % _WARP >= distance, build.shuffle(running, item - distance), 0)
    totals.store(item // _WARP, running, where=item % _WARP == _WARP - 1)
    build.barrier("local")
    return sum(
        [ir.select(warp < item // _WARP, totals[warp], 0) for warp in range(_WARPS - 1)], running - count
    )


def _look_back(build: ir.Builder, given: _Pass, entry: ir.Value, first: ir.Value) -> ir.Value:
    """Add up the earlier tiles' counts of a digit, as far back as one that includes all before it."""
    at, total = build.variable(entry - _BINS, name="at"), build.variable(0, "uint32", name="total")
    with build.forever():
        start, goes_on, is_done = ir.assume(at.value, 0, _MOST), build.const(True), build.const(False)
        words = [given.state.atomic_load(ir.maximum(start - back * _BINS, first)) for back in range(_WINDOW)]
        for word in words:
            kind = word - given.stale >> _COUNT_BITS  # It is 0 until the tile has published.
            total.value += ir.select(goes_on & (kind != 0), word & _MOST - 1, 0)
            is_done |= goes_on & (kind == _INCLUSIVE)
            goes_on &= kind == _OWN
            start -= goes_on.astype("int64") * _BINS
        at.value = start
        build.break_if(is_done)
    return total.value


@dataclass(frozen=True)
class OrderRuns:
    """After the leading passes, moves each record to its place among those with the same leading bytes."""

    keys: Keys
    positions: bool

    def __str__(self) -> str:
        return f"order runs of {self.keys}"

    def build(self) -> ir.Kernel:
        build, keys, lanes = ir.Builder("radix_runs", local_size=_GROUP), self.keys, 1 + self.positions
        records = build.buffer("records", keys.dtype, readonly=True, restrict=True)
        result, state = build.buffer("result", keys.dtype, restrict=True), build.buffer("state", "uint32")
        rows, tiles, length = (
            build.scalar(name, "int64", bounds=(1, 1 << 30)) for name in ("rows", "tiles", "length")
        )
        flip, leading = build.scalar("flip", keys.dtype), state[_LEADING]
        shared = build.local("keys", keys.dtype, _LOADS * _GROUP)
        slots = [build.local_id() + turn * _GROUP for turn in range(_LOADS)]
        with (
            build.when(leading != 0),
            build.loop(build.group_id(), rows * tiles, build.group_count()) as tile,
        ):
            row, number = unravel(ir.assume(tile, 0, _MOST), [tiles])
            columns = [ir.assume(number * _RUN_TILE, 0, _MOST) - _REACH + slot for slot in slots]
            nearest = [ir.minimum(ir.maximum(column, 0), length - 1) for column in columns]
            loaded = [
                records.load((row * length + column) * lanes, lanes, aligned=True) for column in nearest
            ]
            for slot, column, near, record in zip(slots, columns, nearest, loaded, strict=True):
                key = _key_of(keys, record, flip)
                shared[slot] = ir.select(column == near, key, ~key)  # No run goes past the end of a row.
            build.barrier("local")
            for slot, column, record in zip(slots, columns, loaded, strict=True):
                with build.when((slot >= _REACH) & (slot < _RUN_TILE + _REACH) & (column < length)):
                    is_inner = (column >= _REACH) & (column + _REACH < length)
                    move = _move_in_run(build, state, shared, slot, _span(leading), is_inner)
                    result[row * length + (column + move)] = record[lanes - 1]
            build.barrier("local")
        return build.finish()


def _move_in_run(
    build: ir.Builder, state: ir.Array, keys: ir.Array, slot: ir.Value, span: ir.Value, is_inner: ir.Value
) -> ir.Value:
    """How far a key must move. A long run stays as it is, and is a failure unless it is in order already."""
    key, move = keys[slot], build.variable(0, "int32", name="move")
    is_long = is_inner & ((key ^ keys[slot - _REACH] < span) | (key ^ keys[slot + _REACH] < span))
    others = build.variable(is_long.astype("int32") * _REACH, name="others")
    for step in (-1, 1):
        at = build.variable(slot.astype("int32") + step, name="at")
        with build.forever():
            build.break_if(others.value == _REACH)
            other = keys[at.value]
            build.break_if(key ^ other >= span)
            move.value += step * (other > key if step < 0 else other < key).astype("int32")
            others.value += 1
            at.value += step
    with build.when(others.value == _REACH):
        move.value, previous = 0, keys[slot - 1]
        with (
            build.when((previous > key) & (key ^ previous < span)),
            build.when(state.atomic_load(_FAILED) == 0),
        ):
            state.atomic_or(_FAILED, state[_VARYING])
    return move.value


def schedules(job: Job) -> list[ChainedSchedule]:
    """Those that suit a job, with the default first."""
    machine, keys, size = job.plan.machine, job.keys, job.rows * job.length
    nbytes = keys.bits // 8 * (1 + job.positions)
    # Only NVIDIA is known to keep running a work-group that others wait for.
    if machine.ptx < 70 or keys.words == 2 or keys.bits < 32 or job.length <= 1 << 12:
        return []
    if size >= _MOST or size * nbytes > machine.max_alloc_size:
        return []
    # Long tiles are faster, as long as their registers leave room for two work-groups on a compute unit.
    fitting = (machine.most_local_mem - 4 * _BINS * (_WARPS + 2)) // (_GROUP * nbytes)
    possible = {min(count, 192 // nbytes, fitting) for count in (32, 16, 8)}
    # A row's last tile is partly empty, and few tiles leave compute units idle.
    longest = minimum(job.length // 4, size // 256)
    counts = sorted(possible, key=lambda count: -count if count * _GROUP <= longest else count)
    choices = [False] if keys.bits == 32 else [size >= 1 << 20, size < 1 << 20]
    return [ChainedSchedule(count, bool(leading)) for leading in choices for count in counts]


def launch_passes(job: Job, schedule: ChainedSchedule) -> None:
    plan, keys, rows, length = job.plan, job.keys, job.rows, job.length
    tiles, units = ceil_div(length, schedule.items * _GROUP), plan.machine.compute_units
    published = _COUNTS + rows * keys.bits // 8 * _BINS
    words = round_up(published + rows * tiles * _BINS, 4 * _GROUP)
    state, result = Memory(plan.scratch("uint32", words)), Memory(job.result)

    def launch(spec: KernelSpec, groups: int, *arguments: Argument) -> None:
        plan.launch(spec, [groups * _GROUP], [_GROUP], arguments)

    launch(Clear(), words // (4 * _GROUP), state)
    size = round_up(ceil_div(length, ceil_div(4 * units, rows)), _LOADS * _GROUP)
    parts = ceil_div(length, size)
    launch(CountBytes(keys), rows * parts, *job.source, state, parts, size)
    spare = Memory(plan.scratch(keys.dtype, rows * length * (1 + job.positions)))
    other = Memory(plan.scratch(keys.dtype, rows * length * 2)) if job.positions else result

    def passes(count: int, even: Memory, odd: Memory, is_full: bool) -> None:
        spec = MoveRecords(keys, job.positions, schedule.items)
        for turn in range(count):
            launch(
                spec,
                rows * tiles,
                *job.source,
                even,
                odd,
                result,
                state,
                tiles,
                published,
                turn,
                int(is_full),
            )

    if schedule.leading:
        launch(ChooseLeading(keys), 1, *job.source, state)
        passes(_MOST_LEADING, spare, other, False)
        count = ceil_div(length, _RUN_TILE)
        groups = minimum(rows * count, 12 * units)
        launch(OrderRuns(keys, job.positions), groups, spare, result, state, rows, count, length, job.flip)
    passes(keys.bits // 8, other, spare, True)
