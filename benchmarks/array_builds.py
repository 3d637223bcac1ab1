"""What a new process pays for each array kernel when the disk caches are warm.

Each sample is a new process. A row is the first evaluation of an expression less a later one, beside what the
driver takes to load the same program. Both are the calling thread's CPU time, divided among the kernels.
"""

import json
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import clcore as cl
import clcore.array as xp
from harness import Bench
from startup import child_environment

EXPRESSIONS = {
    "the process's first": lambda x, y: x - y,
    "a + b": lambda x, y: x + y,
    "trigonometry": lambda x, y: xp.arctan2(xp.sqrt(xp.sin(x - y) ** 2 + xp.cos(x) ** 2), xp.cos(y)),
    "stencil": lambda x, y: (x[1:-1, 2:] + x[1:-1, :-2] + x[2:, 1:-1] + x[:-2, 1:-1]) / 4,
    "transposed sum": lambda x, y: x + y.T,
    "column sums": lambda x, y: x.sum(0),
    "softmax": lambda x, y: (e := xp.exp(x - x.max(1, keepdims=True))) / e.sum(1, keepdims=True),
    "cumsum": lambda x, y: xp.cumsum(x, 1),
    "sort": lambda x, y: xp.sort(x),
    "matrix product": lambda x, y: x @ y,
}


def cpu_seconds(work, *arguments) -> float:
    start = time.thread_time()
    work(*arguments)
    return time.thread_time() - start


def operands():
    return [xp.asarray(np.random.default_rng(seed).random((1024, 1024), "float32")) for seed in (0, 1)]


def record(path: str) -> None:
    """Fill the caches, and note each expression's program as the driver gets it in a warm process."""
    from clcore.compiler import build

    programs, real = [], build.build_source

    def build_source(context, source):
        kernels = real(context, source)
        needs_text = context._quirks.prefers_source
        programs.append((source, None if needs_text else kernels[0].program.binaries))
        return kernels

    build.build_source = build_source
    x, y = operands()
    for expression in EXPRESSIONS.values():
        xp.evaluate(expression(x, y))
    xp.synchronize()
    Path(path).write_bytes(pickle.dumps(dict(zip(EXPRESSIONS, programs, strict=True))))


def driver(path: str) -> dict[str, float]:
    context = operands()[0].queue.context

    def load(source, binaries):
        options = [*source.options, "-w"]
        if binaries:
            program = cl.Program.from_binaries(context, binaries, options=options)
        else:
            program = cl.Program(context, source.text, options=options)
        kept.extend(map(program.kernel, source.names))

    kept = []
    return {name: cpu_seconds(load, *each) for name, each in pickle.loads(Path(path).read_bytes()).items()}


def arrays(path: str) -> dict[str, float]:
    x, y = operands()
    found = {}
    for name, expression in EXPRESSIONS.items():
        for sign in (1, -1):
            xp.synchronize()
            found[name] = found.get(name, 0) + sign * cpu_seconds(lambda e=expression: xp.evaluate(e(x, y)))
    return found


def main() -> None:
    with Bench(__doc__) as bench, tempfile.TemporaryDirectory() as caches:
        environment, path = child_environment(bench, caches), Path(caches, "programs.pickle")

        def run(child):
            command = [sys.executable, __file__, "--child", child.__name__, str(path)]
            return json.loads(
                subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
            )

        run(record)
        programs = pickle.loads(path.read_bytes())
        samples = [(run(arrays), run(driver)) for _ in range(max(round(5 * bench.options.effort), 1))]
        beyond = []
        for name, (source, _) in programs.items():
            ours, theirs = (statistics.median(each[side][name] for each in samples) for side in (0, 1))
            count = len(source.names)
            bench.report(name, {"clcore": ours / count, "the driver's load": theirs / count})
            beyond.append((ours - theirs) / count)
        bench.report_limit("median beyond the driver's load", max(statistics.median(beyond), 1e-9), 0.003)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(globals()[sys.argv[2]](sys.argv[3])))
    else:
        main()
