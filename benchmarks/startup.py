"""`import clcore` on top of NumPy, and a process's first build and launch. Each sample is a new process.

A cold build is of source that no cache has seen. For a warm one the driver may use a cache of its own.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import clcore as cl
from harness import Bench

IMPORT = """
import importlib, sys, time
import numpy
start = time.perf_counter()
importlib.import_module(sys.argv[1])
print(time.perf_counter() - start)
"""

BUILD = """
import sys, time
import numpy as np
import clcore as cl

device_name, number, cached = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "True"
if not cached:
    from clcore.runtime.build import cache
    cache.key_for = lambda *arguments: None
queue = cl.Queue(cl.Context())
assert queue.device.name == device_name, queue.device
out, result = cl.Buffer(queue.context, 256), np.empty(64, "float32")
source = f"kernel void wave(global float *y) {{ int i = get_global_id(0); y[i] = sin((float)i) + {number}; }}"
start = time.perf_counter()
cl.Program(queue.context, source).kernel("wave")(queue, 64, 64, out)
queue.read(out, result)
print(time.perf_counter() - start)
np.testing.assert_allclose(result, np.sin(np.arange(64)) + number, atol=1e-4)
"""


def child_environment(bench: Bench, caches: str) -> dict[str, str]:
    environment = dict(os.environ)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    paths = [str(Path(cl.__file__).parents[1]), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    if bench.options.device:
        environment["CLCORE_DEVICE"] = bench.options.device
    for name in ("CLCORE_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"):
        environment[name] = str(Path(caches, name))
    return environment


def main() -> None:
    with Bench(__doc__) as bench, tempfile.TemporaryDirectory() as caches:
        environment = child_environment(bench, caches)

        def run(script: str, *arguments: object) -> float:
            command = [sys.executable, "-P", "-c", script, *map(str, arguments)]
            return float(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)

        times = bench.sample({name: partial(run, IMPORT, name) for name in ("clcore", "pyopencl")})
        bench.report_limit("import clcore", times["clcore"], 0.030)
        bench.report("import clcore", times)

        def build(numbers: Iterator[int], cached: bool) -> float:
            return run(BUILD, bench.device.name, next(numbers), cached)

        for title, numbers in (("cold", itertools.count(1)), ("warm", itertools.repeat(0))):
            contestants = {
                "clcore": partial(build, numbers, True),
                "without the disk cache": partial(build, numbers, False),
            }
            bench.report(f"{title} build and first launch", bench.sample(contestants, rounds=3))


if __name__ == "__main__":
    main()
