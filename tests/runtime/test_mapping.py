import gc

import numpy as np
import pytest

import clcore as cl
from tests.runtime.support import fetch, ints


@pytest.fixture(params=["as the device does", "through a copy"])
def queue(request, queue):
    queue._on_host &= request.param != "through a copy"
    return queue


def test_a_mapping_shows_earlier_work_and_later_work_sees_its_writes(context, queue, add):
    buffer = ints(context, range(6))
    add(queue, 6, None, buffer, 10)
    with queue.map(buffer, np.int32, (2, 3)) as array:
        assert array.tolist() == [[10, 11, 12], [13, 14, 15]]
        array[1] = -1
    add(queue, 6, None, buffer, 1)
    assert fetch(queue, buffer).tolist() == [11, 12, 13, 0, 0, 0]


def test_modes_and_offsets(context, queue):
    buffer = ints(context, range(6))
    with queue.map(buffer, np.int32, mode="r", offset=16, wait_for=iter([queue.marker()])) as array:
        assert array.tolist() == [4, 5]
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with queue.map(buffer, np.int32, 2, mode="w", offset=4) as array:
        array[:] = 9
    assert fetch(queue, buffer).tolist() == [0, 9, 9, 3, 4, 5]


def test_dropping_the_last_view_hands_the_memory_back(context, queue):
    buffer = ints(context, [0, 0])
    queue.map(buffer, np.int32).array[1:][0] = 3
    assert fetch(queue, buffer).tolist() == [0, 3]


def test_a_view_survives_the_release_of_everything(queue):
    with cl.Context(queue.device) as context:
        own = cl.Queue(context)
        own._on_host = queue._on_host
        array = own.map(
            ints(context, np.arange(2**23)), np.int32
        ).array  # Large enough to be unmapped if freed.
        view = array[1:]
    assert not array.flags.writeable
    del array, own
    gc.collect()
    assert view[-1] == 2**23 - 1
    view[:] = 0


def test_a_view_of_a_pooled_buffer_cannot_reach_the_next_owner(queue):
    pool = cl.Pool(queue)
    with pool.allocate(64) as buffer, queue.map(buffer) as array:
        view = array[:]
    successor = pool.allocate(64)
    queue.fill(successor, 0)
    view[:] = 1
    assert not fetch(queue, successor).any()


def test_a_buffer_over_a_host_array_maps_to_that_array(context, queue, add):
    host = np.arange(4, dtype=np.int32)
    buffer = cl.Buffer.from_host(context, host, copy=False)
    add(queue, 4, None, buffer, 1)
    with queue.map(buffer, np.int32) as array:
        assert np.shares_memory(array, host)
        assert host.tolist() == [1, 2, 3, 4]


def test_a_wrong_mapping_is_explained(context, queue):
    buffer = cl.Buffer(context, 10)
    for options, error, message in [
        ({"mode": "x"}, ValueError, "mode must be"),
        ({"dtype": object}, TypeError, "dtype object"),
        ({"dtype": np.int32}, ValueError, "10 bytes are not a whole number of int32"),
        ({"shape": (3, 4)}, ValueError, "12 bytes at offset 0 do not fit"),
        ({"offset": 11}, ValueError, "offset 11"),
    ]:
        with pytest.raises(error, match=message):
            queue.map(buffer, **options)
