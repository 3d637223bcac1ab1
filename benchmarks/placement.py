"""What small array work costs on the host, beside the device and NumPy. The placement rule rests on this.

The first rows show the size at which the device overtakes the host. The others loop over single elements.
"""

from functools import partial

import numpy as np

import clcore.array as xp
from clcore.array.core.engine import set_small_elements
from harness import Bench

COUNT = 200
STATEMENTS = ["a[...] = b * c + b", "a[0] = b @ c", "a[0] = float((b * c).max())"]
ELEMENT_STATEMENTS = ["a[0] = b[1] * c[2]", "a[0] = max(b[1], c[2])", "a[:8] = b[:8] * c[1]"]


def compare(bench: Bench, statement: str, size: int) -> None:
    def on(make, small_elements: int):
        """A function that repeats the statement, and gives its result."""
        previous = set_small_elements(small_elements)
        names = {name: make(np.linspace(0, 1, size, dtype="float32")) for name in "abc"}
        set_small_elements(previous)
        exec(f"def repeat():\n for _ in range({COUNT}): {statement}\n return a", names)

        def work():
            previous = set_small_elements(small_elements)
            try:
                return names["repeat"]()
            finally:
                set_small_elements(previous)

        return work

    upload = partial(xp.asarray, device=bench.queue)
    contestants = {"host": on(upload, size), "the device": on(upload, -1), "NumPy": on(np.array, size)}
    for work in contestants.values():
        np.testing.assert_allclose(work(), contestants["NumPy"](), 1e-4)
    times = bench.time(contestants, count=COUNT, drain=bench.queue.finish, seconds=0.2)
    bench.report(f"{statement}, {size}", times)


if __name__ == "__main__":
    with Bench(__doc__) as bench, xp.device_only(False):
        for statement in STATEMENTS:
            for size in (512, 2048, 8192, 32768):
                compare(bench, statement, size)
        for statement in ELEMENT_STATEMENTS:
            compare(bench, statement, 64)
