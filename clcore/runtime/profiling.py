"""profile(): the time and bandwidth of each kernel, and the lines that make a program slow."""

from __future__ import annotations

import json
import linecache
import sys
import textwrap
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from clcore.runtime import causes
from clcore.runtime.handle import stats
from clcore.runtime.launch_timer import TimedLaunch, listen, stop_listening
from clcore.runtime.sync import held_launches

# A launch is tiny if it touches so few bytes, and its kernel can end so soon, that starting it is most of it.
_TINY_BYTES, _TINY_NS = 256 << 10, 100_000
_MOST_LINES = 5


class _Kind(NamedTuple):
    least: int  # Fewer than this in a whole block are not worth a remedy.
    detail: Callable[[Cause], str]
    remedy: str


_KINDS = {
    "builds": _Kind(
        1,
        lambda cause: _time(cause.duration_ns),
        "A kernel is built at its first use, and later processes load it from the disk cache. A line that "
        "goes on building has dtypes, ranks or layouts that change, or makes a Program each time.",
    ),
    "waits": _Kind(
        10,
        lambda cause: "",
        "The host stops until the device is idle. Keep values on the device: use xp.where for an `if` or "
        "for a[mask], test for convergence only every so many steps, and convert NumPy operands once.",
    ),
    "host copies": _Kind(
        1,
        lambda cause: f"{cause.nbytes:,} B",
        "An array became a NumPy array or a number. Use clcore.array's own functions, or call xp.to_numpy "
        "once, outside the loop. `with xp.forbid_host_copies():` raises at each implicit copy.",
    ),
    "tiny launches": _Kind(
        100,
        lambda cause: f"{cause.nbytes // cause.count:,} B each",
        "Starting these kernels takes longer than running them. Replace the loop with an operation on whole "
        "arrays, stack the small problems along a new axis, or compile the loop with clcore.jit.",
    ),
}


@dataclass(frozen=True, kw_only=True)
class Launch:
    """One run of a kernel, timed by its device."""

    name: str
    device: str
    queue: int  # Queues are numbered in the order of their first launches.
    start_ns: int  # From the start of the block.
    duration_ns: int
    nbytes: int
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None


@dataclass(frozen=True, kw_only=True)
class Cause:
    """How often one line of the user's program caused one kind of cost."""

    kind: str  # "builds", "waits", "host copies" or "tiny launches".
    file: str
    line: int
    library: str  # Another library through which the line reached clcore, or "".
    count: int
    duration_ns: int  # The driver's time for builds, and otherwise 0.
    nbytes: int  # Those of host copies and tiny launches, and otherwise 0.


class Profile:
    """What profile() found. It is filled in when the block ends, and str() gives the summary."""

    def __init__(self) -> None:
        self.launches: list[Launch] = []
        self.causes: list[Cause] = []
        self.host_ops = self.device_ops = 0

    def __str__(self) -> str:
        ops = self.host_ops + self.device_ops
        places = f"{self.host_ops} of {ops} array ops were small, and ran on the host" * bool(self.host_ops)
        return "\n\n".join(filter(None, [self._table(), places, *map(self._advice, _KINDS)]))

    def _advice(self, name: str) -> str:
        kind, ranked = _KINDS[name], [cause for cause in self.causes if cause.kind == name]
        if (total := sum(cause.count for cause in ranked)) < kind.least:
            return ""
        lines = [f"{name}: {total}"]
        for cause in ranked[:_MOST_LINES]:
            where = f"{Path(cause.file).name}:{cause.line}" + f", in {cause.library}" * bool(cause.library)
            text = linecache.getline(cause.file, cause.line).strip()
            lines.append(f"{cause.count:>8}{kind.detail(cause):>16}  {where}  {text}".rstrip())
        return "\n".join(lines + textwrap.wrap(kind.remedy, 100, initial_indent="  ", subsequent_indent="  "))

    def _table(self) -> str:
        kernels = defaultdict(list)
        for launch in self.launches:
            kernels[launch.name].append(launch)
        ranked = sorted(kernels.items(), key=lambda item: -sum(each.duration_ns for each in item[1]))
        whole = sum(each.duration_ns for each in self.launches)
        rows = [("kernel", "launches", "time", "share", "each", "bandwidth")]
        rows += [_row(name, launches, whole) for name, launches in [*ranked, ("total", self.launches)]]
        width = max(len(row[0]) for row in rows)
        return "\n".join(
            name.ljust(width) + "".join(f"{cell:>13}" for cell in cells) for name, *cells in rows
        )

    def write_trace(self, path: str | PathLike[str]) -> None:
        """Write the launches in the JSON trace format that Perfetto opens, with a track for each queue."""
        events: list[dict[str, Any]] = []
        devices: dict[str, int] = {}
        tracks: dict[tuple[int, int], int] = {}
        busy_until: dict[tuple[int, int], int] = {}
        for launch in sorted(self.launches, key=lambda each: each.start_ns):
            if launch.device not in devices:
                devices[launch.device] = len(devices) + 1
                events.append(_label("process_name", launch.device, pid=len(devices)))
            # A track cannot show overlap, so an out-of-order queue takes as many as it needs.
            track = (launch.queue, 0)
            while busy_until.get(track, launch.start_ns) > launch.start_ns:
                track = (launch.queue, track[1] + 1)
            busy_until[track] = launch.start_ns + launch.duration_ns
            is_new = track not in tracks
            place = {"pid": devices[launch.device], "tid": tracks.setdefault(track, 1000 + len(tracks))}
            if is_new:
                events.append(_label("thread_name", f"queue {launch.queue}", **place))
            details = {
                "bytes": launch.nbytes,
                "bandwidth": _bandwidth(launch.nbytes, launch.duration_ns),
                "global size": str(launch.global_size),
                "local size": str(launch.local_size),
            }
            span = {"ts": launch.start_ns / 1000, "dur": launch.duration_ns / 1000}
            events.append({"ph": "X", "cat": "kernel", "name": launch.name, **place, **span, "args": details})
        Path(path).write_text(json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}), "utf-8")


@contextmanager
def profile(trace: str | PathLike[str] | None = None, *, quiet: bool = False) -> Iterator[Profile]:
    """Time every launch that any thread makes within this block, on any queue.

    At its end, wait for them, print a summary unless `quiet`, and write a trace for Perfetto if given a path.
    The summary names the lines that cause the most builds, waits, host copies and tiny launches.
    """
    held_launches.submit_all()
    found, before, began = Profile(), stats(), time.perf_counter_ns()
    timed: list[TimedLaunch] = []
    events: list[tuple[str, causes.Place, int]] = []
    causes.own_packages.add(causes.package_of(sys._getframe(2)))  # Between them is contextlib's frame.
    causes.listeners.append(events)
    listen(timed)
    try:
        yield found
    finally:
        stop_listening(timed)
        causes.listeners[:] = [each for each in causes.listeners if each is not events]
    after = stats()
    found.host_ops, found.device_ops = after.host_ops - before.host_ops, after.device_ops - before.device_ops
    # Each device has a clock of its own. The host read its clock just before each launch was queued.
    offsets: dict[int, int] = {}
    for each in timed:
        each.wait()
        if each.end_ns:
            offset = each.host_ns - began - each.queued_ns
            offsets[each.device_ptr] = max(offset, offsets.get(each.device_ptr, offset))
    found.launches = [
        Launch(
            name=each.name,
            device=each.device,
            queue=each.queue,
            start_ns=each.start_ns + offsets[each.device_ptr],
            duration_ns=each.end_ns - each.start_ns,
            nbytes=each.nbytes,
            global_size=each.global_size,
            local_size=each.local_size,
        )
        for each in timed
        if each.end_ns
    ]
    found.causes = _ranked([*events, *_tiny_launches(timed)])
    if not quiet:
        print(found)
    if trace is not None:
        found.write_trace(trace)


def _tiny_launches(timed: list[TimedLaunch]) -> list[tuple[str, causes.Place, int]]:
    """A kernel is judged by its quickest launch, since a busy machine can delay any one."""
    small = [each for each in timed if each.end_ns and each.nbytes < _TINY_BYTES]
    quick = {(each.name, each.place) for each in small if each.end_ns - each.start_ns < _TINY_NS}
    return [("tiny launches", each.place, each.nbytes) for each in small if (each.name, each.place) in quick]


def _ranked(events: Iterable[tuple[str, causes.Place, int]]) -> list[Cause]:
    """Sum the events of each kind and place. The most frequent come first."""
    amounts = defaultdict(list)
    for kind, place, amount in events:
        amounts[kind, place].append(amount)
    found = [
        Cause(
            kind=kind,
            **place._asdict(),
            count=len(each),
            duration_ns=sum(each) * (kind == "builds"),
            nbytes=sum(each) * (kind != "builds"),
        )
        for (kind, place), each in amounts.items()
    ]
    return sorted(found, key=lambda cause: (-cause.count, -cause.duration_ns, -cause.nbytes))


def _row(name: str, launches: list[Launch], whole: int) -> tuple[str, str, str, str, str, str]:
    total = sum(each.duration_ns for each in launches)
    bandwidth = _bandwidth(sum(each.nbytes for each in launches), total)
    mean = total / max(len(launches), 1)
    return name, str(len(launches)), _time(total), f"{total / max(whole, 1):.1%}", _time(mean), bandwidth


def _time(nanoseconds: float) -> str:
    scale, unit = (1e9, "s") if nanoseconds >= 1e9 else (1e6, "ms") if nanoseconds >= 1e6 else (1e3, "us")
    return f"{nanoseconds / scale:.2f} {unit}"


def _bandwidth(nbytes: int, nanoseconds: int) -> str:
    return f"{nbytes / nanoseconds:.2f} GB/s" if nbytes and nanoseconds else "-"


def _label(kind: str, name: str, **place: int) -> dict[str, Any]:
    return {"ph": "M", "name": kind, **place, "args": {"name": name}}
