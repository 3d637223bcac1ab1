"""Array programs in clcore and in each installed peer library, timed alternately on the same device.

Every result is forced, and checked against float64. A wrong one from clcore ends the run. Sizes are "usual",
"odd" (no powers of two), "tenfold" (where memory allows) and "tiny" (to check the benchmark: no targets).
clcore starts with an empty disk cache and no tuning records.
"""

import argparse
import math
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import harness
import results
from peers import PEERS, Absent, Clcore, CuPy, as_tuple
from workloads import EVERY_ROW, SIZES, WORKLOADS

# Each pair is for a CPU and a GPU. A sample is a batch of calls that takes BATCH_SECONDS, and a row is
# sampled for ROW_SECONDS.
BATCH_SECONDS = (0.02, 0.004)
ROW_SECONDS = (1.0, 0.15)
# A peer that takes longer than this, and 20 times as long as clcore, is timed just once.
LONG_SECONDS = (0.25, 0.05)


def command_line():
    parser = argparse.ArgumentParser()
    for option, choices, default in (
        ("--rows", [workload.name for workload in WORKLOADS], None),
        ("--sizes", SIZES, SIZES[:3]),
        ("--peers", list(PEERS), None),
    ):
        text = f"any of {', '.join(choices)} (default: {', '.join(default or ['all'])})"
        parser.add_argument(
            option, nargs="*", choices=choices, default=default or choices, metavar="NAME", help=text
        )
    parser.add_argument("--portable", action="store_true", help="turn the vendor path off")
    parser.add_argument("--tune", type=float, metavar="SECONDS", help="tune each row after its first call")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"), help="default: %(default)s")
    return parser


class Reference:
    """A workload's result in float64. CuPy computes it if possible, since NumPy is slow at a GPU's sizes."""

    def __init__(self, xp, workload, inputs):
        def widened(array):
            return xp.asarray(array) if array.dtype.kind == "i" else self._float64(array)

        self.xp = xp
        self.expected = as_tuple(workload.program(xp, *map(widened, inputs)))

    def _float64(self, array):
        return self.xp.asarray(array if array.itemsize >= 4 else array.astype("float32")).astype("float64")

    def error(self, found):
        """Return the largest difference divided by the largest element, for the worst of the results."""
        errors = []
        for got, expected in zip(found, self.expected, strict=True):
            assert got.shape == expected.shape, f"the shape is {got.shape}, not {expected.shape}"
            errors.append(float(abs(self._float64(got) - expected).max() / abs(expected).max()))
        return math.inf if any(map(math.isnan, errors)) else max(errors)


class Contestant:
    """One library's form of a workload, on its own copy of the inputs."""

    def __init__(self, bench, library, workload, inputs):
        self.bench, self.library = bench, library
        self.call = partial(library.program(workload), *map(library.upload, inputs))
        self.scale = workload.traffic / 2 if library.is_baseline else 1
        library.drain()
        self.first_seconds, _ = self._timed(1)
        self.seconds = math.nan  # The time of one call after the warm-up.

    def _timed(self, count):
        """Make `count` calls, and return the seconds for each call and the last result."""
        if not self.bench.is_gpu:
            harness.wait_until_idle()
        start = time.perf_counter()
        for _ in range(count - 1):
            self.call()
        found = self.call()
        self.library.drain()
        return (time.perf_counter() - start) / count * self.scale, found

    def warm_up(self):
        """Warm up, and return the results of a steady-state call. tinygrad's JIT replays from the third."""
        self._timed(1)
        self.seconds, found = self._timed(1)
        return None if self.library.is_baseline else [self.library.download(x) for x in as_tuple(found)]

    def sample(self):
        return self._timed(min(math.ceil(BATCH_SECONDS[self.bench.is_gpu] / self.seconds), 100))[0]


def measure(bench, libraries, checker, workload, size):
    """Return an entry for each library, with its times and its error, or with its failure."""
    inputs = workload.inputs(*size)
    reference, entries, contestants = Reference(checker, workload, inputs), {}, {}
    for name, library in libraries.items():
        try:
            contestant = Contestant(bench, library, workload, inputs)
            if name == "clcore" and bench.options.tune:
                library.xp.tune(contestant.call, bench.options.tune, progress=False)
            found = contestant.warm_up()
            error = 0.0 if found is None else reference.error(found)
        except Exception as failure:
            if name == "clcore":
                raise
            entries[name] = {"failure": f"{type(failure).__name__}: {failure}"[:200]}
            print(f"{name} fails at {workload.name}: {entries[name]['failure']!r}")
            continue
        if name == "clcore":
            ours = contestant.seconds
        is_accurate = error <= workload.tolerance
        if name == "clcore" and not is_accurate:
            raise SystemExit(f"clcore's {workload.name} at {size} is wrong: its error is {error:.1e}")
        entries[name] = {
            "first_seconds": contestant.first_seconds,
            "error": error,
            "is_accurate": is_accurate,
        }
        if name == "clcore" or contestant.seconds < max(LONG_SECONDS[bench.is_gpu], 20 * ours):
            contestants[name] = contestant.sample
        else:
            entries[name] |= {"seconds": contestant.seconds, "timed_once": True}
    for name, seconds in bench.sample(contestants, seconds=ROW_SECONDS[bench.is_gpu]).items():
        entries[name]["seconds"] = seconds
    return entries


def compare(bench, row, targets):
    """Add the ratios and the verdicts to a row, and print it."""
    times = {name: entry["seconds"] for name, entry in row["entries"].items() if "seconds" in entry}
    targets = {name: target for name, target in targets.items() if name in times}
    for name in list(times)[1:]:
        entry = row["entries"][name]
        entry["speedup"] = times[name] / times["clcore"]
        if name in targets:
            entry["needed"] = 1 / targets[name].ratio
            entry["holds"] = entry["speedup"] >= entry["needed"]
    bench.report(results.title(row), times, targets)
    if len(times) == 1:
        print(f"{results.title(row):<36} {harness.show(times['clcore']):>10}")


def run(bench):
    options, libraries, left_out, rows = bench.options, {"clcore": Clcore(bench)}, {}, []
    for name in dict.fromkeys(options.peers):
        try:
            libraries[name] = PEERS[name](bench)
        except Absent as reason:
            left_out[name] = str(reason)
    try:
        checker = CuPy(bench)
    except Absent:
        checker = None
    record = {
        "device": bench.device.name,
        "driver": f"{bench.device.platform.name} {bench.device.driver_version}",
        "portable": os.environ.get("CLCORE_PORTABLE", "") not in ("", "0"),
        "tuned": bool(options.tune),
        "versions": {name: library.version for name, library in libraries.items() if not library.is_baseline},
        "left_out": left_out,
        "rows": rows,
    }
    try:
        for kind in dict.fromkeys(options.sizes):
            for workload in (each for each in WORKLOADS if each.name in options.rows):
                sizes = workload.gpu_sizes if bench.is_gpu else workload.cpu_sizes
                if not sizes:
                    left_out[workload.name] = "it is for GPUs"
                    continue
                row = {"workload": workload.name, "kind": kind, "size": sizes[SIZES.index(kind)]}
                able = {name: x for name, x in libraries.items() if x.rows is None or workload.name in x.rows}
                # The float64 reference takes about eight of the largest array, and each library three.
                largest = 4 * workload.peak(*row["size"])
                if largest * (8 + 3 * len(able)) > bench.device.global_mem_size and kind == "tenfold":
                    left_out[results.title(row)] = "too little memory for so many peers"
                    continue
                row["entries"] = measure(bench, able, checker.xp if checker else np, workload, row["size"])
                targets = workload.gpu_targets if bench.is_gpu else workload.cpu_targets
                compare(bench, row, {} if kind == "tiny" else EVERY_ROW | targets)
                rows.append(row)
                for library in filter(None, [checker, *able.values()]):
                    library.cleanup()
    finally:  # What a run measured before it was interrupted is kept.
        for what, why in left_out.items():
            print(f"Left out {what}: {why}")
        print("Wrote", *results.write(options.out, record))


def main():
    with tempfile.TemporaryDirectory() as cache, harness.Bench(__doc__, command_line()) as bench:
        os.environ["CLCORE_CACHE_DIR"] = cache
        if bench.options.portable:
            os.environ["CLCORE_PORTABLE"] = "1"
        run(bench)


if __name__ == "__main__":
    main()
