"""numpy.asarray() of a device array, whose copy is watched for writes, beside the bare copy of to_numpy()."""

from functools import partial

import numpy as np

import clcore.array as xp
from harness import Bench, at_most

SIZES = {"16 B": 16, "64 KiB": 64 << 10, "1 MiB": 1 << 20, "16 MiB": 16 << 20, "256 MiB": 256 << 20}


def convert(function, array: xp.Array, count: int) -> None:
    for _ in range(count):
        function(array)


def main() -> None:
    with Bench(__doc__) as bench:
        for title, nbytes in SIZES.items():
            host = np.random.default_rng(0).random(nbytes // 4, "float32")
            array, count = xp.asarray(host, device=bench.queue), max(1, min(200, (32 << 20) // nbytes))
            assert np.array_equal(np.asarray(array), host)
            ways = {"asarray": np.asarray, "to_numpy": xp.to_numpy}
            times = bench.time(
                {name: partial(convert, way, array, count) for name, way in ways.items()},
                count=count,
                seconds=0.7,
            )
            bench.report(f"numpy.asarray, {title}", times, {"to_numpy": at_most(1.3)})


if __name__ == "__main__":
    main()
