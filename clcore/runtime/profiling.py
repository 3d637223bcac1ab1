"""profile(): the time and bandwidth of each kernel, as a table and as a trace."""

from __future__ import annotations

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from clcore.runtime.launch_timer import TimedLaunch, listen, stop_listening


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


class Profile:
    """What profile() found. `launches` is filled in when the block ends, and str() gives the table."""

    def __init__(self) -> None:
        self.launches: list[Launch] = []

    def __str__(self) -> str:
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

    At its end, wait for them, print a table unless `quiet`, and write a trace for Perfetto if given a path.
    """
    found, began = Profile(), time.perf_counter_ns()
    timed: list[TimedLaunch] = []
    listen(timed)
    try:
        yield found
    finally:
        stop_listening(timed)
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
    if not quiet:
        print(found)
    if trace is not None:
        found.write_trace(trace)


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
