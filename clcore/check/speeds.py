"""The measurements of bandwidth, launch cost and matmul speed. A wrong result fails, and has no speed."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

import numpy as np

import clcore as cl
import clcore.array as xp
from clcore.check.binding import built, fetch
from clcore.check.comparing import Check, compare, sample, widened


def _seconds(queue: cl.Queue, work: Callable[[], object]) -> float:
    """The best time in a quarter of a second of runs. There are at least two, since the first may build."""
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < 0.25:
        start = time.perf_counter()
        work()
        queue.finish()
        times.append(time.perf_counter() - start)
    return min(times)


def _figure(value: float) -> str:
    return f"{value:,.1f}" if value >= 1 else f"{value:.3f}"


def _count(queue: cl.Queue) -> int:
    """How many 32-bit values to move: more than most caches hold, if the device has the room."""
    return min(128 << 20, queue.device.max_mem_alloc_size, queue.device.global_mem_size // 8) // 4


def _transfers(queue: cl.Queue) -> str:
    host = np.arange(_count(queue), dtype="uint32")
    buffer, back = cl.Buffer(queue.context, host.nbytes), np.zeros_like(host)
    up = _seconds(queue, partial(queue.write, buffer, host))
    down = _seconds(queue, partial(queue.read, buffer, back))
    compare(back, host)
    gigabytes = host.nbytes / 1e9
    return f"{_figure(gigabytes / up)} GB/s to the device, {_figure(gigabytes / down)} GB/s back"


def _bandwidth(queue: cl.Queue) -> str:
    host = np.arange(_count(queue), dtype="uint32")
    x = xp.asarray(host)
    seconds = _seconds(queue, lambda: xp.evaluate(x + 1))
    compare((x + 1).to_numpy(), host + 1)
    return f"{_figure(2 * host.nbytes / seconds / 1e9)} GB/s read and written by x + 1"


def _launches(queue: cl.Queue) -> str:
    tick = built(queue, "kernel void tick(global uint *count) { count[0]++; }")
    counter = cl.Buffer.from_host(queue.context, np.zeros(1, "uint32"))

    def launch(count: int) -> None:
        for _ in range(count):
            tick(queue, 1, 1, counter)

    before = cl.stats().launches
    queued, alone = (_seconds(queue, partial(launch, count)) / count for count in (500, 1))
    compare(fetch(queue, counter), [cl.stats().launches - before])
    return f"{queued * 1e6:.1f} us each in a batch, {alone * 1e6:.1f} us with a wait"


def _matmul(queue: cl.Queue) -> str:
    # The size grows only while a product is quick, since a system resets a GPU that is busy for long.
    for n in (256, 512, 1024, 2048, 4096):
        host = sample((n, n), "float32")
        a = xp.asarray(host)
        seconds = _seconds(queue, lambda a=a: xp.evaluate(a @ a))  # type: ignore[misc]
        if seconds > 0.02:
            break
    compare((a @ a).to_numpy()[::61], widened(host[::61]) @ widened(host), 1024)
    return f"{_figure(2 * n**3 / seconds / 1e9)} GFLOP/s in float32, at {n} x {n}"


CHECKS = [
    Check("speed", "transfers", _transfers),
    Check("speed", "bandwidth", _bandwidth),
    Check("speed", "launch", _launches),
    Check("speed", "matmul", _matmul),
]
