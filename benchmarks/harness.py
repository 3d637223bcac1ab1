"""Shared by the benchmarks: opens the device, times libraries alternately in one run, and prints ratios.

    with harness.Bench(__doc__) as bench:
        times = bench.time({"clcore": ours, "NumPy": theirs}, drain=bench.queue.finish)
        bench.report("sum", times, {"NumPy": harness.speedup(2)})

The first contestant is the subject, and the others are its peers. A script checks each one's result itself.
"""

import argparse
import math
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, Self

import clcore as cl

Work = Callable[[], object]
Times = dict[str, float]

_SAMPLE_SECONDS = 0.005
_ROW = "{:<36} {:>10}  {:<26} {:>10} {:>7}  {}"


class Target(NamedTuple):
    """A bound on the subject's time over a peer's."""

    ratio: float
    text: str
    gpu_only: bool


def at_most(ratio: float, *, gpu_only: bool = False) -> Target:
    return Target(ratio, f"at most {ratio:g}x", gpu_only)


def speedup(factor: float, *, gpu_only: bool = False) -> Target:
    return Target(1 / factor, "faster" if factor == 1 else f"{factor:g}x as fast", gpu_only)


def show(seconds: float) -> str:
    scale, unit = next(
        pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns")) if seconds >= pair[0]
    )
    return f"{seconds / scale:.2f} {unit}"


def wait_until_idle() -> None:
    """Wait for the threads that OpenBLAS and OpenMP leave spinning, which would slow the next contestant."""
    for _ in range(100):
        start = time.process_time()
        time.sleep(0.01)
        if time.process_time() - start < 0.001:
            return


class Bench:
    """Reads the command line, and opens a context and a queue on the device that it names."""

    def __init__(self, description: str | None, parser: argparse.ArgumentParser | None = None) -> None:
        parser = parser or argparse.ArgumentParser()
        parser.description, parser.formatter_class = description, argparse.RawDescriptionHelpFormatter
        parser.add_argument("--device", help="gpu, cpu or part of a name (default: as CLCORE_DEVICE says)")
        parser.add_argument("--effort", type=float, default=1, help="multiplies the time spent on each row")
        parser.add_argument("--strict", action="store_true", help="exit with 1 if a target is missed")
        self.options = parser.parse_args()
        try:
            self.context = cl.Context(self.options.device)
        except cl.NoDeviceError as error:
            sys.exit(str(error))
        self.queue = cl.Queue(self.context)
        self.device = self.queue.device
        self.is_gpu = cl.DeviceType.GPU in self.device.type
        self.missed: list[str] = []
        if self.options.device in ("gpu", "cpu"):
            assert self.is_gpu == (self.options.device == "gpu"), f"got {self.device!r}"
        print(f"{self.device!r}, driver {self.device.driver_version}")
        print(_ROW.format("", "time", "peer", "its time", "ratio", "target"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        self.context.release()
        if self.missed and failure is None:
            print(f"Missed: {'; '.join(self.missed)}")
            if self.options.strict:
                sys.exit(1)

    def sample(
        self, contestants: Mapping[str, Callable[[], float]], *, seconds: float = 1.5, rounds: int = 5
    ) -> Times:
        """Return the median of each function's results, over at least `rounds` rounds and `seconds` seconds.

        A warm-up round comes first. The order rotates by one place each round and reverses after each full
        rotation, because a machine's speed drifts and one call may slow the next.
        """
        samples: dict[str, list[float]] = {name: [] for name in contestants}
        for measure in contestants.values():
            measure()
        order, done = list(contestants), 0
        deadline = time.perf_counter() + seconds * self.options.effort
        while done < rounds or time.perf_counter() < deadline:
            for name in order:
                samples[name].append(contestants[name]())
            done += 1
            order = order[1:] + order[:1]
            if len(order) > 2 and done % len(order) == 0:
                order.reverse()
        return {name: statistics.median(values) for name, values in samples.items()}

    def time(
        self,
        contestants: Mapping[str, Work],
        *,
        count: int = 1,
        drain: Work = lambda: None,
        cleanup: Work = lambda: None,
        seconds: float = 1.5,
        rounds: int = 5,
    ) -> Times:
        """Return the median seconds of one operation, where each call of a contestant does `count` of them.

        After each call, `drain` runs and is timed. Then `cleanup` runs and is not timed.
        """

        def measure(work: Work) -> float:
            start = time.perf_counter()
            work()
            drain()
            elapsed = time.perf_counter() - start
            cleanup()
            return elapsed / count

        timers = {name: partial(measure, work) for name, work in contestants.items()}
        return self.sample(timers, seconds=seconds, rounds=rounds)

    def time_repeated(
        self, contestants: Mapping[str, Work], *, cleanup: Work = lambda: None, seconds: float
    ) -> Times:
        """Return the median seconds of one call. Each sample repeats a quick call for a few milliseconds.

        A GPU takes about 0.1 ms to switch between two libraries' contexts, which would hide a quick call.
        """

        def repeat(work: Work, count: int) -> None:
            for _ in range(count):
                work()

        counts = {}
        for name, work in contestants.items():
            work()
            counts[name] = math.ceil(_SAMPLE_SECONDS / timeit.timeit(work, number=1))
        repeated = {name: partial(repeat, work, counts[name]) for name, work in contestants.items()}
        times = self.time(repeated, cleanup=cleanup, seconds=seconds, rounds=3)
        return {name: times[name] / counts[name] for name in times}

    def report(self, title: str, times: Times, targets: Mapping[str, Target] | None = None) -> None:
        """Print a row for each peer. The ratio is the subject's time over the peer's, so lower is better."""
        (_, ours), *peers = times.items()
        targets = targets or {}
        assert targets.keys() <= dict(peers).keys(), f"a target of {title!r} names no peer"
        for at, (peer, theirs) in enumerate(peers):
            verdict = self._judge(f"{title}, beside {peer}", ours / theirs, targets.get(peer))
            first = ("", "") if at else (title, show(ours))
            print(_ROW.format(*first, peer, show(theirs), f"{ours / theirs:.3f}x", verdict), flush=True)

    def report_limit(self, title: str, seconds: float, limit: float) -> None:
        """Print a row for a time whose target is a number of seconds."""
        verdict = self._judge(title, seconds, Target(limit, f"under {show(limit)}", False))
        print(_ROW.format(title, show(seconds), "", "", "", verdict), flush=True)

    def _judge(self, title: str, value: float, target: Target | None) -> str:
        if target is None:
            return ""
        if target.gpu_only and not self.is_gpu:
            return f"({target.text} on a GPU)"
        if value > target.ratio:
            self.missed.append(title)
        return f"{target.text}: {'holds' if value <= target.ratio else 'MISSED'}"

    def pyopencl_queue(self):
        """Wrap the same queue for PyOpenCL, so that it uses this device even if its loader lacks it."""
        import pyopencl

        return pyopencl.CommandQueue.from_int_ptr(self.queue.int_ptr)
