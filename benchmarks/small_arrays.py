"""The cost of an op on 64-element arrays, with every result forced, beside one launch from C.

Also the cost of an op at a length that it has not had before, beside the same op at one length.
"""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import cycle, islice

import numpy as np

import clcore as cl
import clcore.array as xp
from c_loop import CLoop
from harness import Bench, Work, at_most, speedup

SOURCE = """
kernel void add(global float *sum, global const float *u, global const float *v, float scale) {
    size_t i = get_global_id(0);
    sum[i] = scale * u[i] + v[i];
}"""
COUNT = 500
TARGETS = {"u + v": 1.4, "(u * v + u) * 2": 1.6}
# A vector has too few short lengths to outlast the caches, so these also vary the step.
SLICED = [
    "u[part] * 2",
    "u[part].sum()",
    "u[part] @ v[part]",
    "a[part] @ b",
    "u.__setitem__(part, v[part]) or u",
]


def loop(expression: str, force, u, v) -> Work:
    """A function that computes the expression COUNT times, with no call of its own in between."""
    text = f"def work():\n for _ in steps:\n  {'force' * bool(force)}({expression})\n return {expression}"
    names = {"steps": range(COUNT), "force": force, "u": u, "v": v}
    exec(text, names)
    return names["work"]


def over_slices(expression: str, parts: Iterator[slice], names: dict) -> Work:
    """A function that computes the expression for each of the next COUNT slices."""
    names = {**names, "force": xp.evaluate, "islice": islice, "parts": parts}
    exec(f"def work():\n for part in islice(parts, {COUNT}):\n  force({expression})", names)
    return names["work"]


def new_lengths(bench: Bench) -> None:
    """Both contestants do the same work on average. There are six times as many slices as a cache holds."""
    shapes = {"u": 1 << 15, "v": 1 << 15, "a": (1 << 15, 8), "b": (8, 8)}
    names = {
        name: xp.asarray(np.ones(shape, "float32"), device=bench.queue) for name, shape in shapes.items()
    }
    new = [slice(0, length * step, step) for step in range(2, 102) for length in range(48, 304)]
    for expression in SLICED:
        contestants = {
            "clcore": over_slices(expression, cycle(new), names),
            "repeated": over_slices(expression, cycle([slice(0, 176 * 51, 51)]), names),
        }
        times = bench.time(contestants, count=COUNT, drain=bench.queue.finish, seconds=3)
        bench.report(f"new length: {expression.removesuffix(' or u')}", times, {"repeated": at_most(1.5)})


def main() -> None:
    with Bench(__doc__) as bench, xp.device_only():
        queue, hosts = bench.queue, np.random.default_rng().random((2, 64), "float32")
        arrays = [xp.asarray(host, device=queue) for host in hosts]
        buffers = [cl.Buffer.from_host(bench.context, hosts[at % 2]) for at in range(3)]
        kernel = cl.Program(bench.context, SOURCE).kernel("add")
        from_c = CLoop(queue, kernel, (64,), (64,), [(*buffers, np.float32(1))] * COUNT)
        for expression, target in TARGETS.items():
            contestants = {"clcore": loop(expression, xp.evaluate, *arrays), "one launch from C": from_c}
            targets, expected = {"one launch from C": at_most(target)}, loop(expression, None, *hosts)()
            launches = cl.stats().launches
            np.testing.assert_array_equal(contestants["clcore"](), expected)
            assert cl.stats().launches - launches == COUNT + 1
            if bench.is_gpu and find_spec("cupy"):
                import cupy

                work = loop(expression, None, *map(cupy.asarray, hosts))
                np.testing.assert_allclose(work().get(), expected, rtol=1e-6)
                contestants["CuPy"] = lambda work=work: (work(), cupy.cuda.Device().synchronize())
                targets["CuPy"] = speedup(1)
            bench.report(
                expression, bench.time(contestants, count=COUNT, drain=queue.finish, seconds=3), targets
            )
        new_lengths(bench)


if __name__ == "__main__":
    main()
