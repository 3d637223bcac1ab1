"""What Dask costs for each chunk, with clcore's arrays and with NumPy's.

The chunks of the first two rows are tiny, so that their time is all overhead.
"""

import dask.array as da
import numpy as np
from distributed import Client, wait
from distributed.protocol import deserialize, serialize

import clcore as cl
import clcore.array as xp
import harness
from clcore.interop.dask import DevicePlugin

CHUNKS, CHUNK_SIZE = 200, 256
HOST = np.random.default_rng(0).random(CHUNKS * CHUNK_SIZE, "float32")


def time_chunks(bench: harness.Bench, title: str, scheduler: Client | str) -> None:
    def contestant(backend: str) -> harness.Work:
        x = da.from_array(HOST, CHUNK_SIZE).to_backend(backend).persist(scheduler=scheduler)
        if isinstance(scheduler, Client):
            wait(x)

        def work() -> float:
            return float((x * 2 + 1).sum().compute(scheduler=scheduler))

        np.testing.assert_allclose(work(), (HOST * 2 + 1).sum(), rtol=1e-4)
        return work

    times = bench.time({"clcore": contestant("clcore"), "NumPy chunks": contestant("numpy")}, count=CHUNKS)
    bench.report(title, times)


def time_moving(bench: harness.Bench) -> None:
    host = np.ones(4 << 20, "float32")
    chunk = xp.asarray(host)
    assert (xp.to_numpy(deserialize(*serialize(chunk))) == host).all()
    contestants = {
        "clcore": lambda: deserialize(*serialize(chunk)),
        "a download and an upload": lambda: xp.asarray(xp.to_numpy(chunk)),
    }
    bench.report("serialize and restore 16 MiB", bench.time(contestants, drain=xp.synchronize))


def main() -> None:
    with harness.Bench(__doc__) as bench:
        xp.set_default_device(bench.device)
        time_chunks(bench, "map and sum, a chunk, one thread", "sync")
        platform = bench.device.platform
        name = f"{cl.platforms().index(platform)}:{cl.devices(platform=platform).index(bench.device)}"
        with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
            client.register_plugin(DevicePlugin([name]))
            time_chunks(bench, "map and sum, a chunk, two workers", client)
        time_moving(bench)


if __name__ == "__main__":
    main()
