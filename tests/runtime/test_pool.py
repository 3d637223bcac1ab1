import contextlib
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import clcore as cl
from tests.runtime.support import eventually, fetch, has_out_of_order, ints


@pytest.fixture
def pool(queue):
    return cl.Pool(queue)


def test_a_released_block_is_reused_for_a_similar_size(pool):
    with pool.allocate(1000) as first:
        address = first.int_ptr
        assert isinstance(first, cl.Buffer)
        assert (first.nbytes, pool.used_bytes, pool.cached_bytes) == (1000, 1024, 0)
    assert (pool.used_bytes, pool.cached_bytes) == (0, 1024)
    other, second = pool.allocate(2000), pool.allocate(990)
    assert (second.int_ptr, second.nbytes) == (address, 990)
    assert other.int_ptr != address
    assert pool.free_bytes == pool.total_bytes - pool.used_bytes == pool.queue.device.global_mem_size - 3072


def test_a_block_is_large_enough_and_wastes_at_most_an_eighth(pool):
    for nbytes in [1, *(2**power + step for power in range(8, 23) for step in (-1, 0, 1, 2**power // 3))]:
        with pool.allocate(nbytes) as buffer:
            assert nbytes <= buffer.size == pool.used_bytes <= max(256, nbytes * 1.125)
    assert pool.allocate(0).nbytes == pool.used_bytes == 0


def test_a_freed_buffer_leaves_nothing_to_the_next(context, queue, pool):
    first = pool.allocate(4)
    watcher = weakref.ref(first)
    del first
    cl.Queue(context).fill(pool.allocate(8), 0)
    many = [pool.allocate(12) for _ in range(200)]
    assert watcher() is None
    assert len({each.int_ptr for each in many}) == 200
    del many
    assert (pool.used_bytes, repr(pool.allocate(16))) == (0, "<clcore.Buffer of 16 bytes>")


def test_transfers_go_by_the_size_that_was_asked_for(pool, queue):
    with pytest.raises(ValueError, match="has 256 bytes and the buffer 12"):
        queue.write(pool.allocate(12), bytes(256))


def test_trim_frees_the_largest_blocks_first(pool):
    for nbytes in (256, 1024, 4096):
        pool.allocate(nbytes)
    assert (pool.trim(2000), pool.cached_bytes) == (4096, 1280)
    assert (pool.trim(), pool.cached_bytes) == (1280, 0)


def test_the_limit_evicts_the_cache_and_then_refuses(queue):
    pool = cl.Pool(queue, limit=4096)
    pool.allocate(3072)
    held = pool.allocate(2048)
    assert (pool.used_bytes, pool.cached_bytes, pool.free_bytes, pool.total_bytes) == (2048, 0, 2048, 4096)
    with pytest.raises(cl.OutOfMemoryError, match=r"3072 bytes.*limit is 4096 bytes, and 2048 are in use"):
        pool.allocate(3072)
    held.release()
    pool.limit = 1024
    assert pool.cached_bytes == 0
    pool.limit = None
    assert pool.allocate(8192).nbytes == 8192
    with pytest.raises(ValueError, match="positive"):
        cl.Pool(queue, 0)


def test_more_than_the_device_allows_is_out_of_memory(context, pool, device):
    limit = device.max_mem_alloc_size
    for allocate in (pool.allocate, lambda nbytes: cl.Buffer(context, nbytes)):
        with pytest.raises(MemoryError, match=rf"{limit + 1} bytes.*{limit} bytes") as caught:
            allocate(limit + 1)
        assert isinstance(caught.value, cl.Error)


def test_a_block_that_another_queue_still_uses_is_not_handed_out(context, queue, pool, twice):
    other, user_event, result = cl.Queue(context), cl.UserEvent(context), ints(context, [0])
    with pool.allocate(4) as first:
        address = first.int_ptr
        queue.fill(first, np.int32(21))
        twice(other, 1, None, result, first, wait_for=[user_event])
    second = pool.allocate(4)
    assert second.int_ptr != address
    user_event.complete()
    assert fetch(other, result).tolist() == [42]
    held = []
    eventually(lambda: held.append(pool.allocate(4)) or held[-1].int_ptr == address)


def test_another_queue_waits_for_the_last_owner_of_a_reused_block(context, queue, pool, add):
    other, user_event = cl.Queue(context), cl.UserEvent(context)
    queue.fill(pool.allocate(4), np.int32(-1), blocking=False, wait_for=[user_event])
    reused = pool.allocate(4)
    filled = other.fill(reused, np.int32(5), blocking=False)
    assert not filled.done
    user_event.complete()
    queue.finish()
    assert fetch(other, reused).tolist() == [5]


def test_a_block_under_a_sub_buffer_is_not_reused(queue, pool):
    part = pool.allocate(1024).sub_buffer(0, 4)
    queue.fill(part, np.int32(7))
    queue.fill(pool.allocate(1024), 0)
    assert fetch(queue, part).tolist() == [7]
    part.release()
    assert pool.used_bytes == 0


def test_a_buffer_outlives_its_pool_and_the_pools_queue(context):
    with cl.Queue(context) as queue, cl.Pool(queue) as pool:
        buffer = pool.allocate(4)
        queue.fill(buffer, np.int32(3))
    assert fetch(cl.Queue(context), buffer).tolist() == [3]


def test_a_pool_needs_an_in_order_queue(context, device):
    refusal = (ValueError, "in-order") if has_out_of_order(device) else (cl.UnsupportedError, "out-of-order")
    with pytest.raises(refusal[0], match=refusal[1]):
        cl.Pool(cl.Queue(context, out_of_order=True))


def test_threads_share_a_pool(queue, pool, add):
    def work(number):
        for turn in range(100):
            with pool.allocate(4 * (1 + turn % 3 * 100)) as buffer:
                queue.fill(buffer, np.int32(number), blocking=False)
                add(queue, 1, 1, buffer, turn)
                assert fetch(queue, buffer)[0] == number + turn
            if turn % 10 == number:
                pool.trim()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert pool.used_bytes == 0


def test_threads_that_miss_at_once_keep_to_the_limit(queue):
    pool, block, start = cl.Pool(queue, limit=2 << 20), 1 << 20, threading.Barrier(4)

    def grab(_):
        start.wait()
        with contextlib.suppress(cl.OutOfMemoryError):
            return pool.allocate(block)

    with ThreadPoolExecutor(4) as threads:
        for _ in range(200):
            held = list(filter(None, threads.map(grab, range(4))))
            assert len(held) == 2
            for buffer in held:
                buffer.release()
            pool.trim()


def test_two_queues_may_use_each_others_blocks_behind_a_user_event(context, queue, pool, add):
    other, user_event = cl.Queue(context), cl.UserEvent(context)
    pools = pool, cl.Pool(other)
    for each in pools:
        each.allocate(4)
    first, second = (each.allocate(4) for each in pools)
    queue.marker(wait_for=[user_event])
    add(other, 1, 1, first, 1)
    add(queue, 1, 1, second, 1)
    user_event.fail()
    for each in (queue, other):
        with pytest.raises(cl.Error, match="skipped"):
            each.finish()
