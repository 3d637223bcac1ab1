"""Arrays as Dask's chunks, in one process."""

from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.ndimage
from dask.sizeof import sizeof
from dask.tokenize import tokenize
from distributed.protocol import deserialize, serialize

import clcore as cl
import clcore.array as xp
from clcore.interop.dask import DevicePlugin
from clcore.scipy import ndimage
from tests.array.comparing import narrowed

HOST = np.random.default_rng(0).random((16, 12), "float32")


def assert_same(found, expected):
    assert type(found) is xp.Array
    np.testing.assert_allclose(xp.to_numpy(found), narrowed(expected), rtol=1e-5, atol=1e-6, strict=True)


def thorough(operations):
    return [pytest.param(each, id=name, marks=pytest.mark.thorough) for name, each in operations.items()]


CORE = {
    "elementwise": lambda x: np.exp(x) * 2 + x[0],
    "mean": lambda x: x.mean(axis=0),
    "rechunk": lambda x: x.T.rechunk(5)[1:, ::2],
    "matmul": lambda x: x @ x.T,
}
OTHERS = {
    "sum": lambda x: x.sum(),
    "std": lambda x: x.std(axis=1),
    "nanmean": lambda x: da.nanmean(x, axis=0),
    "min": lambda x: x.min(axis=1),
    "argmin": lambda x: x.argmin(axis=0),
    "any": lambda x: (x > 0.99).any(axis=0),
    "cumsum": lambda x: x.cumsum(axis=0),
    "where": lambda x: da.where(x > 0.5, x, 0),
    "mask": lambda x: x[x[:, 0] > 0.5],
    "take": lambda x: x[[9, 1, 3]],
    "astype": lambda x: (x * 9).astype("int32"),
    "reshape": lambda x: x.reshape(4, 4, 12),
    "stack": lambda x: da.stack([x, x]).squeeze(),
    "concatenate": lambda x: da.concatenate([x, da.zeros_like(x)], axis=1),
    "tensordot": lambda x: da.tensordot(x, x, axes=(0, 0)),
    "einsum": lambda x: da.einsum("ij,ij->i", x, x),
    "overlap": lambda x: x.map_overlap(lambda chunk: np.roll(chunk, 1, 0), depth=1, boundary="periodic"),
    "histogram": lambda x: da.histogram(x, bins=4, range=(0, 1))[0],
    "percentile": lambda x: da.percentile(x[:, 0], [25, 50]),
    "qr": lambda x: abs(da.linalg.qr(x[:, :4])[1]),
    "svd": lambda x: da.linalg.svd(x[:, :4])[1],
}


@pytest.mark.parametrize("operation", [pytest.param(each, id=name) for name, each in CORE.items()])
def test_chunks_never_leave_the_device(operation):
    x = da.from_array(xp.asarray(HOST), (8, 6))
    copies = cl.stats().host_copies
    found = operation(x).compute(scheduler="threads")
    assert cl.stats().host_copies == copies
    assert_same(found, operation(da.from_array(HOST, (8, 6))).compute(scheduler="sync"))


@pytest.mark.parametrize("operation", thorough(OTHERS))
def test_an_operation_keeps_the_chunk_type(operation):
    found, expected = (
        operation(da.from_array(each, (8, 6))).compute(scheduler="sync") for each in (xp.asarray(HOST), HOST)
    )
    assert_same(found, expected)


@pytest.mark.device_only
def test_a_chain_of_operations_is_one_launch_for_each_chunk():
    x = da.from_array(xp.asarray(HOST), (8, 12)).persist(scheduler="sync")
    launches = cl.stats().launches
    chunks = dask.compute(*(np.exp(x) * 2 + x).to_delayed().ravel(), scheduler="sync")
    assert [sizeof(each) for each in chunks] == [384, 384]
    assert cl.stats().launches - launches == 2


def test_our_array_defers_to_a_dask_array():
    a, x = xp.asarray(HOST), da.from_array(xp.asarray(HOST), (8, 6))
    for mixed in (a * x, x * a, np.multiply(a, x)):
        assert type(mixed) is da.Array
        assert_same(mixed.compute(scheduler="sync"), HOST * HOST)


def test_the_back_end_creates_chunks_on_the_device():
    with dask.config.set({"array.backend": "clcore", "scheduler": "sync"}):
        assert_same(da.ones(6, chunks=3, dtype="float32").compute(), np.ones(6, "float32"))
        assert_same(da.zeros(6, chunks=3, dtype="float32").compute(), np.zeros(6, "float32"))
        assert_same(da.full(6, 2, chunks=3, dtype="float32").compute(), np.full(6, 2, "float32"))
        assert_same(da.arange(6, chunks=3).compute(), np.arange(6))
        assert type(da.empty(6, chunks=3, dtype="float32").compute()) is xp.Array
        for source in (da.random.default_rng, da.random.RandomState):
            first, again = (xp.to_numpy(source(1).random(64, chunks=32).compute()) for _ in range(2))
            assert (first == again).all()
            assert len(set(first)) == 64
    moved = da.from_array(HOST, 8).to_backend("clcore")
    assert type(moved._meta) is type(moved.blocks[0, 0].compute(scheduler="sync")) is xp.Array
    np.testing.assert_array_equal(moved.to_backend("numpy").compute(scheduler="sync"), HOST, strict=True)


def test_a_token_follows_the_values():
    a = xp.asarray(HOST)
    before = tokenize(a)
    assert before == tokenize(xp.asarray(HOST)) == tokenize(xp.asarray(HOST.T.copy()).T)
    swapped, signs = HOST.copy(), HOST.copy()
    swapped[0, :2], signs[0, :2] = HOST[0, 1::-1], -HOST[0, :2]
    a[-1, -1] = 0
    others = [a, *map(xp.asarray, [swapped, signs, HOST.reshape(12, 16), HOST.view("int32"), HOST[:0]])]
    assert len({before, *map(tokenize, others)}) == 7


def test_the_size_is_the_devices():
    a = xp.asarray(HOST)
    assert (sizeof(a), sizeof(a[:2]), sizeof(xp.broadcast_to(a, (9, 16, 12)))) == (768, 96, 768)


def test_serializing_takes_one_download_and_sends_its_bytes_as_they_are():
    copies = cl.stats().host_copies
    header, frames = serialize(xp.asarray(HOST), on_error="raise")
    assert (cl.stats().host_copies - copies, bytes(frames[-1])) == (1, HOST.tobytes())
    assert_same(deserialize(header, frames), HOST)


def test_the_entry_points_work_with_no_import_of_ours(run_python):
    run_python("""
        import sys, dask.array as da
        from dask.sizeof import sizeof
        assert "_clcore_dask_hook" in sys.modules and "clcore" not in sys.modules
        import clcore.array as xp
        assert sizeof(xp.empty(1000, dtype="int32")) == 4000
    """)
    script = "import dask.array as da; print(type(da.empty(4, dtype='int8')._meta).__module__)"
    assert run_python(script, DASK_ARRAY__BACKEND="clcore").stdout.startswith("clcore.")


def test_a_machines_workers_take_the_devices_in_turn(run_python):
    # Every runtime that is installed, since most machines have one device of each.
    result = run_python(
        """
        import copy, math, clcore as cl, clcore.array as xp
        from types import SimpleNamespace
        from clcore.interop.dask import DevicePlugin

        limits = dict.fromkeys(["transfer_message_bytes_limit", "transfer_incoming_bytes_limit"], math.inf)
        worker = SimpleNamespace(data={}, state=SimpleNamespace(**limits))
        platforms = [each for each in cl.platforms() if cl.devices(platform=each)]
        plugin = DevicePlugin([f"{cl.platforms().index(each)}:0" for each in platforms])

        def start():
            started = copy.copy(plugin)
            started.setup(worker)
            return started, platforms.index(xp.get_queue().device.platform)

        started = [start() for _ in range(3)]
        assert [number for _, number in started] == [turn % len(platforms) for turn in range(3)]
        started[1][0].teardown(worker)
        started[1] = start()
        assert started[1][1] == 1 % len(platforms)
        for each, _ in started:
            each.teardown(worker)
        """,
        CLCORE_PLATFORMS=None,
    )
    assert "Exception" not in result.stderr


def test_the_plugin_refuses_what_it_cannot_do():
    with pytest.raises(TypeError, match="a list of names"):
        DevicePlugin("gpu")
    with pytest.raises(ValueError, match="at least one"):
        DevicePlugin([])
    with pytest.raises(ValueError, match="positive"):
        DevicePlugin(pool_limit=0)
    with pytest.raises(ValueError, match="a memory limit"):
        DevicePlugin(pool_limit="1GB").setup(SimpleNamespace(data={}))


def test_a_volume_is_filtered_one_chunk_at_a_time():
    host, seen = np.random.default_rng(0).random((24, 20, 18), "float32"), []

    def smooth(chunk):
        seen.append(chunk.shape)
        return xp.to_numpy(ndimage.gaussian_filter(xp.asarray(chunk), 1))

    volume, expected = da.from_array(host, chunks=(8, 10, 18)), scipy.ndimage.gaussian_filter(host, 1)
    found = volume.map_overlap(smooth, depth=4, boundary="none", meta=host[:0, :0, :0]).compute()
    np.testing.assert_allclose(found, expected, rtol=1e-5, strict=True)
    assert sorted(seen) == [(12, 14, 18)] * 4 + [(16, 14, 18)] * 2
    on_device = volume.to_backend("clcore").map_overlap(ndimage.gaussian_filter, 4, "none", sigma=1)
    with xp.forbid_host_copies():
        found = on_device.compute()
    assert_same(found, expected)
