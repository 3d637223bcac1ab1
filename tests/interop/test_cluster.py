"""Arrays as Dask's chunks, on a cluster of two worker processes."""

import os
import signal
import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, wait

import clcore as cl
import clcore.array as xp
from clcore.interop.dask import DevicePlugin

HOST = np.random.default_rng(0).random((16, 12), "float32")
POOL_LIMIT = 16 << 20


@pytest.fixture
def no_handle_is_left():
    """Not checked: the scheduler's thread is in this process, and drops a graph's arrays when it likes."""


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={
                "dashboard_address": "127.0.0.1:0"
            },  # Its bare HTTP server, which cannot be off.
            memory_limit="8GB",
            local_directory=str(tmp_path_factory.mktemp("dask")),
            env={"CLCORE_FORBID_HOST_COPIES": "1"},
        ) as cluster,
        Client(cluster) as client,
    ):
        client.register_plugin(DevicePlugin(pool_limit=POOL_LIMIT))
        yield client


def turns(client):
    return sorted(client.run(lambda dask_worker: dask_worker.plugins["clcore-device"]._slot).values())


def host_copies(client):
    return sum(client.run(lambda: cl.stats().host_copies).values())


def test_on_a_cluster_chunks_stay_on_the_workers_devices(client):
    assert turns(client) == [0, 1]
    copies = host_copies(client)
    x = client.persist(np.exp(da.from_array(HOST, (2, 12)).to_backend("clcore")))
    wait(x, 100)
    held = client.run(lambda dask_worker: {type(each).__name__ for each in dask_worker.data.values()})
    assert all("Array" in kinds for kinds in held.values())
    assert host_copies(client) == copies
    found = (x - x.mean(axis=0)).to_backend("numpy").compute()
    np.testing.assert_allclose(found, np.exp(HOST) - np.exp(HOST).mean(axis=0), atol=1e-5)


def test_a_data_set_larger_than_the_pools_completes(client):
    size = 6 * POOL_LIMIT // 8
    with dask.config.set({"array.backend": "clcore"}):
        x = client.persist(da.arange(size, chunks=1 << 17, dtype="int64"))
    wait(x, 100)
    state = client.run(lambda dask_worker: (xp.get_pool().limit, len(dask_worker.data.disk)))
    assert all(limit == POOL_LIMIT and spilled for limit, spilled in state.values())
    # Reversing pairs up chunks of different workers.
    assert int((x * 2 + x[::-1]).sum().compute()) == 3 * size * (size - 1) // 2


def test_a_run_survives_a_killed_worker(client, tmp_path):
    def held_up(chunk):
        (tmp_path / str(os.getpid())).touch()
        while not (tmp_path / "go").exists():
            time.sleep(0.01)
        return chunk

    x = client.persist(np.exp(da.from_array(HOST, (2, 12)).to_backend("clcore")))
    wait(x, 100)
    future = client.compute(x.map_blocks(held_up, meta=x._meta).to_backend("numpy"))
    victim = min(client.run(os.getpid).values())
    try:
        wait_until((tmp_path / str(victim)).exists)
        os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
    finally:
        (tmp_path / "go").touch()
    np.testing.assert_allclose(future.result(100), np.exp(HOST), rtol=1e-5)
    client.wait_for_workers(2, 100)
    assert victim not in client.run(os.getpid).values()
    assert turns(client) == [0, 1]


def wait_until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
