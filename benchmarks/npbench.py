"""Runs NPBench's NumPy programs with only the import changed, beside NumPy and, on a GPU, CuPy.

NPBench is at github.com/spcl/npbench. Inputs are on the device before the clock starts, results are forced
before it stops, and each is checked against NumPy's. The run starts with clcore's disk cache empty and the
drivers' caches off, so a first call builds every kernel that no earlier program needed.

With --jit it runs the programs that are loops, each with `clcore.jit` added to its functions, and beside
`numba.njit` on a CPU.
"""

import _thread
import argparse
import importlib
import json
import linecache
import os
import statistics
import sys
import tempfile
import threading
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import clcore as cl
import clcore.array as xp
from harness import Bench, speedup, wait_until_idle
from results import npbench_chart

MODULES = {"clcore": "clcore.array", "NumPy": "numpy", "CuPy": "cupy", "Numba": "numpy"}
DECORATORS = {"clcore": "clcore.jit", "Numba": "numba.njit"}
LOOPS = (
    "adi cholesky crc16 deriche durbin gramschmidt lu ludcmp nussinov seidel_2d spmv symm syr2k syrk trisolv "
    "trmm"
)
COUNTERS = ("launches", "builds", "host_ops", "device_ops")


class Program:
    """One program of a checkout, with its inputs."""

    def __init__(self, checkout: Path, name: str, preset: str, jit: bool) -> None:
        self.name, self.jit, self.functions = name, jit, {}
        self.info = info = json.loads((checkout / f"bench_info/{name}.json").read_bytes())["benchmark"]
        stem = f"npbench/benchmarks/{info['relative_path']}/{info['module_name']}"
        self.source = (checkout / f"{stem}_numpy.py").read_text(encoding="utf-8")
        self.inputs = dict(info["parameters"][preset])
        if setup := info.get("init"):
            initialize = getattr(importlib.import_module(stem.replace("/", ".")), setup["func_name"])
            made, names = initialize(*map(self.inputs.get, setup["input_args"])), setup["output_args"]
            self.inputs.update(zip(names, made if len(names) > 1 else [made], strict=True))

    def function(self, library: str):
        if library not in self.functions:
            source = self.source.replace("import numpy as np", f"import {MODULES[library]} as np")
            if self.jit and (decorator := DECORATORS.get(library)):
                source = f"import {decorator.split('.')[0]}\n" + source.replace(
                    "\ndef ", f"\n@{decorator}\ndef "
                )
            file, names = f"<{self.name} for {library}>", {"__name__": "__main__"}
            linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
            exec(compile(source, file, "exec"), names)
            self.functions[library] = names[self.info["func_name"]]
        return self.functions[library]

    def call(self, library: str, limit: float) -> tuple[dict, list]:
        """Run it once. Gives the seconds and clcore's counts, and the results as NumPy arrays."""
        module, info, function = importlib.import_module(MODULES[library]), self.info, self.function(library)
        arguments = {
            name: module.array(self.inputs[name]) if name in info["array_args"] else self.inputs[name]
            for name in info["input_args"]
        }
        finish(module, arguments.values())
        wait_until_idle()
        timer = threading.Timer(limit, _thread.interrupt_main)
        timer.start()
        before, start = cl.stats(), time.perf_counter()
        try:
            found = function(*arguments.values())
            found = [] if found is None else list(found) if isinstance(found, tuple | list) else [found]
            found += [arguments[name] for name in info.get("output_args", [])]
            finish(module, found)
            seconds = time.perf_counter() - start
        except KeyboardInterrupt:
            if time.perf_counter() - start < 0.99 * limit:
                raise
            raise TimeoutError(f"over {limit:g} s") from None
        finally:
            timer.cancel()
        counts = {name: getattr(cl.stats(), name) - getattr(before, name) for name in COUNTERS}
        return {"seconds": seconds, **counts}, [np.array(getattr(x, "get", lambda x=x: x)()) for x in found]


def finish(module, values) -> None:
    if module is xp:
        xp.evaluate(*[value for value in values if isinstance(value, xp.ndarray)])
        xp.synchronize()
    elif module is not np:
        module.cuda.Device().synchronize()


def is_right(found: list, expected: list, info: dict) -> bool:
    """NPBench's own test, with the looser tolerances that it gives a few programs."""
    rtol, atol, error = info.get("rtol", 1e-5), info.get("atol", 1e-8), info.get("norm_error", 1e-5)
    return len(found) == len(expected) and all(
        a.shape == b.shape
        and (
            np.allclose(a, b, rtol, atol, equal_nan=True)
            or np.linalg.norm(a - b) <= error * np.linalg.norm(b)
        )
        for a, b in zip(found, expected, strict=True)
    )


def measure(program: Program, library: str, limit: float, expected: list | None) -> tuple[dict, list]:
    """The first call's time and the best of up to three more. A slow peer's first call stands for those."""
    first, found = program.call(library, limit)
    if expected is not None and not is_right(found, expected, program.info):
        raise ValueError("its result differs from NumPy's")
    calls = [first] if library not in DECORATORS and first["seconds"] > 2 else []
    while len(calls) < 3 and sum(call["seconds"] for call in calls) < 0.5:
        calls.append(program.call(library, limit)[0])
    best = min(calls, key=lambda call: call["seconds"])
    return {**best, "first": first["seconds"], "builds": first["builds"]}, found


def compare(program: Program, peers: list[str], limit: float) -> dict:
    """A peer that fails or runs past the limit is left out. NumPy has no limit, as it gives the answers."""
    row = {}
    row["NumPy"], expected = measure(program, "NumPy", threading.TIMEOUT_MAX, None)
    for library in ("clcore", *peers):
        try:
            row[library], _ = measure(program, library, limit, expected)
        except Exception as error:
            print(f"{library} fails: {type(error).__name__}: {error}"[:160])
    return row


def summarize(bench: Bench, rows: dict, peers: list[str]) -> None:
    finished = {name: row for name, row in rows.items() if "clcore" in row}
    print(f"{len(finished)} of {len(rows)} finish and are right.")
    if len(finished) < len(rows):
        sys.exit(f"These do not: {', '.join(rows.keys() - finished.keys())}")
    targets = {"NumPy": 8 if bench.is_gpu else 1.8, "CuPy": 4}
    if bench.options.jit:
        targets = {"NumPy": 2 if bench.is_gpu else 1, "Numba": 0.8}
    for peer in ("NumPy", *peers):
        both = [row for row in finished.values() if peer in row]
        means = {
            each: statistics.geometric_mean(row[each]["seconds"] for row in both) for each in ("clcore", peer)
        }
        bench.report(f"geometric mean of {len(both)}", means, {peer: speedup(targets[peer])})
    first = statistics.median(row["clcore"]["first"] for row in finished.values())
    if "Numba" in peers:
        theirs = statistics.median(row["Numba"]["first"] for row in finished.values() if "Numba" in row)
        bench.report("median first call", {"clcore": first, "Numba": theirs}, {"Numba": speedup(1)})
    else:
        bench.report_limit("median first call", first, 0.4)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("checkout", nargs="?", type=Path, help="the path of a checkout of NPBench")
    parser.add_argument("names", nargs="*", help="the programs to run (default: all)")
    parser.add_argument("--preset", default="M", choices=["S", "M", "L", "paper"])
    parser.add_argument("--limit", type=float, default=12, help="seconds that one call may take")
    parser.add_argument("--no-cupy", action="store_true", help="leave out CuPy, which takes minutes")
    parser.add_argument("--jit", action="store_true", help="compile the programs that are loops")
    parser.add_argument("--out", type=Path, help="a folder for the results as JSON and as a chart")
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(CLCORE_CACHE_DIR=cache, CUDA_CACHE_DISABLE="1", POCL_KERNEL_CACHE="0")
        with Bench(__doc__, parser) as bench:
            run(bench)


def run(bench: Bench) -> None:
    options, rows = bench.options, {}
    if options.checkout is None:
        print("Skipped: give the path of a checkout of NPBench.")
        return
    names = options.names or LOOPS.split() * options.jit
    names = names or sorted(path.stem for path in options.checkout.glob("bench_info/*.json"))
    if not names:
        sys.exit(f"{options.checkout} is no checkout of NPBench: it has no bench_info/*.json")
    sys.path.insert(0, str(options.checkout))
    xp.set_default_device(bench.queue)
    peers = ["CuPy"] * (bench.is_gpu and not options.no_cupy and find_spec("cupy") is not None)
    targets = {"NumPy": speedup(0.1), "CuPy": speedup(0.8)}
    if options.jit:
        peers = ["Numba"] * (not bench.is_gpu and find_spec("numba") is not None)
        targets = {} if bench.is_gpu else {"NumPy": speedup(1)}
    for name in names:
        program = Program(options.checkout, name, options.preset, options.jit)
        row = rows[name] = compare(program, peers, options.limit)
        if "clcore" in row:
            times = {each: row[each]["seconds"] for each in MODULES if each in row}
            bench.report(name, times, {peer: targets[peer] for peer in times if peer in targets})
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        results = {"device": bench.device.name, "preset": options.preset, "rows": rows}
        (options.out / "npbench.json").write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
        if find_spec("matplotlib"):
            npbench_chart(results).savefig(options.out / "npbench.svg")
    summarize(bench, rows, peers)


if __name__ == "__main__":
    main()
