"""Pinned host arrays, and large transfers that go through them."""

import gc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import clcore as cl
from clcore.runtime import pinned, staged_transfer


@pytest.fixture
def staged(queue, monkeypatch):
    """The result of each attempt to stage a transfer. The chunks are small, so that all threads get some."""
    results, transfer = [], staged_transfer.transfer
    monkeypatch.setattr(staged_transfer, "CHUNK_BYTES", 4096)
    monkeypatch.setattr(
        staged_transfer, "transfer", lambda *given: results.append(transfer(*given)) or results[-1]
    )
    queue._staging_threshold = 1000
    return results


def noise(size, seed=0):
    return np.random.default_rng(seed).integers(256, size=size, dtype=np.uint8)


def test_a_pinned_array_is_an_ordinary_array_that_outlives_its_context():
    with cl.Context() as context:
        queue, buffer = cl.Queue(context), cl.Buffer(context, 2**22)
        source, target = (cl.pinned_empty(context, (1024, 1024), "float32") for _ in range(2))
        source[:] = np.arange(1024)
        queue.write(buffer, source, blocking=False)
        queue.read(buffer, target)
        assert cl.pinned_empty(context, (0, 3)).shape == (0, 3)
        with pytest.raises(TypeError, match="Python objects"):
            cl.pinned_empty(context, 1, object)
    row = target[-1]
    del source, target
    gc.collect()
    assert row.tolist() == list(range(1024))
    assert pinned.is_pinned(row)
    assert not pinned.is_pinned(row.copy())


@pytest.mark.parametrize("size", [1000, 4096, 4097, 4096 * 41 + 5])
def test_a_staged_transfer_moves_every_byte(context, queue, staged, size):
    data, result = noise(size), np.zeros(size, np.uint8)
    buffer, whole = cl.Buffer.from_host(context, np.zeros(size + 10, np.uint8)), np.empty(size + 10, np.uint8)
    queue.write(buffer, data.tobytes(), offset=7)
    queue.read(buffer, result, offset=7)
    queue.read(buffer, whole, blocking=False).wait()
    assert staged == [True, True]
    np.testing.assert_array_equal(result, data)
    np.testing.assert_array_equal(whole, np.pad(data, (7, 3)))


def test_small_and_pinned_arrays_are_not_staged(context, queue, staged):
    buffer = cl.Buffer(context, 2000)
    queue.write(buffer, noise(999), offset=0)
    queue.write(buffer, cl.pinned_empty(context, 2000, np.uint8))
    assert staged == []


def test_a_staged_write_follows_the_read_that_fills_its_host_array(context, queue, staged):
    data = noise(20000).view(ml_dtypes.bfloat16).reshape(100, 100)
    source, target = cl.Buffer.from_host(context, data), cl.Buffer(context, data.nbytes)
    relay, result = np.zeros_like(data), np.zeros_like(data)
    arrival = cl.Queue(context).read(source, relay, blocking=False)
    queue.write(target, relay, wait_for=iter([arrival]))
    queue.read(target, result)
    assert result.tobytes() == data.tobytes()


def test_threads_that_find_the_chunks_in_use_transfer_directly(context, queue, staged):
    def round_trip(seed):
        data, buffer, result = noise(50000, seed), cl.Buffer(context, 50000), np.empty(50000, np.uint8)
        queue.write(buffer, data)
        queue.read(buffer, result)
        return np.array_equal(result, data)

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(round_trip, range(20)))
    with context._kept(staged_transfer._Chunks).lock:
        assert round_trip(0)
    assert staged[-2:] == [False, False]
