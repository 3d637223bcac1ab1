"""The cost of an op on 64-element arrays, with every result forced, beside one launch from C."""

from importlib.util import find_spec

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


def loop(expression: str, force, u, v) -> Work:
    """A function that computes the expression COUNT times, with no call of its own in between."""
    text = f"def work():\n for _ in steps:\n  {'force' * bool(force)}({expression})\n return {expression}"
    names = {"steps": range(COUNT), "force": force, "u": u, "v": v}
    exec(text, names)
    return names["work"]


def main() -> None:
    with Bench(__doc__) as bench:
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


if __name__ == "__main__":
    main()
