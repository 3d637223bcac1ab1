"""Fail each driver call of a workload in turn. Run with the library's settings, as `python -m`."""

import gc
import itertools
import threading

import numpy as np

import clcore as cl
import clcore.array as xp
from clcore.runtime.enums import PartitionProperty
from clcore.runtime.sync import keepalive
from tests import faulty
from tests.runtime.support import KERNELS, eventually, fetch, has_pipes, has_svm, ints

DATA = np.arange(64, dtype=np.int32)
# How often a wait makes these depends on timing. They are swept apart, so that the others keep their numbers.
UNSTEADY = ("clGetEventInfo", "clRetainEvent")
STATUSES = (cl.Status.OUT_OF_RESOURCES, cl.Status.OUT_OF_HOST_MEMORY)
FLOAT4 = (cl.ChannelOrder.RGBA, cl.ChannelType.FLOAT)


def contexts(context, queue, add):
    device = queue.device
    if PartitionProperty.EQUALLY in device.partition_properties:
        assert device.partition(equally=1)[0].max_compute_units == 1
    with cl.Context(device) as own, cl.Queue(own) as first:
        assert cl.Queue.from_int_ptr(first.int_ptr).context == own


def programs(context, queue, add):
    total = ints(context, [1])
    cl.Program(context, KERNELS).kernel("add")(queue, 1, 1, total, 2)
    cl.Kernel.from_int_ptr(add.int_ptr)(queue, 1, 1, total, 4)
    assert fetch(queue, total)[0] == 7


def transfers(context, queue, add):
    first, second = cl.Buffer.from_host(context, DATA.copy(), copy=False), cl.Buffer(context, DATA.nbytes)
    queue.copy(first, second, blocking=False)
    queue.write(second.sub_buffer(0, 8), np.int32([7, 8]), blocking=False)
    queue.fill(second, np.int32(9), offset=8, nbytes=4)
    queue.write_rect(second, np.int32([[5], [6]]), (8, 8), (0, 3))
    queue.migrate(second).wait()
    with queue.map(second, np.int32) as array:
        array[4] = -1
    assert fetch(queue, second)[:12].tolist() == [7, 8, 9, 5, -1, 5, 6, 7, 8, 9, 10, 6]
    pinned = cl.pinned_empty(context, 64, np.int32)
    queue.read(first, pinned)
    assert pinned.tolist() == DATA.tolist()


def events(context, queue, add):
    timed, user_event, total = cl.Queue(context, profiling=True), cl.UserEvent(context), ints(context, [1])
    event, called = add(timed, 1, 1, total, 2, wait_for=[user_event], event=True), threading.Event()
    queue.barrier(wait_for=[event])
    user_event.complete()
    assert event.duration_ns >= 0
    event.on_complete(lambda status: called.set())
    assert called.wait(30)
    assert fetch(queue, total)[0] == 3


def pools(context, queue, add):
    pool, other = cl.Pool(queue), cl.Queue(context)
    pool.allocate(4)
    total = pool.allocate(4)
    other.fill(total, np.int32(1))
    recording = cl.Recording(queue)
    recording.launch(add, 1, 1, total, cl.Placeholder("amount", 2))
    recording.replay(amount=4, event=True).wait()
    with cl.QueueSet(context) as queues:
        queues.launch(add, 1, 1, total, 8)
        queues.finish()
    assert fetch(queue, total)[0] == 13


def extras(context, queue, add):
    if queue.device.image_support:
        image, host = cl.Image(context, (2, 2), FLOAT4), np.zeros(16, np.float32)
        image.fill(queue, (3, 3, 3, 3))
        image.read(queue, host)
        assert (host == 3).all()
        assert not cl.Sampler(context).normalized_coords
    if has_svm(queue.device):
        block = cl.SVM(context, 4)
        queue.fill(block, np.int32(1))
        add(queue, 1, 1, block, 2, svm=[block])
        with queue.map(block, np.int32) as array:
            assert array[0] == 3
    if has_pipes(queue.device):
        assert cl.Pipe(context, 4, 4).max_packets == 4


def attempt(scene, context, add, prefix, first, status):
    """Tells whether the scene ran to its end with no call failed."""
    queue = cl.Queue(context)
    with faulty.failing(prefix, first, 1, status, () if prefix in UNSTEADY else UNSTEADY):
        try:
            scene(context, queue, add)
        except cl.Error:
            assert faulty.failed_call()
    try:
        queue.finish()
    except cl.Error:  # The scene's exception dropped a user event, and so abandoned what waited for it.
        assert faulty.failed_call()
    assert fetch(queue, ints(context, [5]))[0] == 5
    return faulty.failed_call() is None


def attempt_arrays(first, status):
    """Whichever call fails, pending arrays keep their values, and a write happens whole or not at all."""
    x = xp.asarray(DATA)
    pending, sums, written = x * 2, (x + 1).cumsum() + x.sum(), DATA
    with faulty.failing("cl", first, 1, status):
        try:
            xp.evaluate(sums)
            x[:8] = xp.asarray(-DATA[:8])
            written = np.concatenate([-DATA[:8], DATA[8:]])
            x += 1
            written = written + 1
            assert x.tolist() == written.tolist()
        except cl.Error:
            assert faulty.failed_call()
    where = f"call {first}, {faulty.failed_call()}"
    assert pending.tolist() == (DATA * 2).tolist(), where
    assert sums.tolist() == ((DATA + 1).cumsum() + DATA.sum()).tolist(), where
    assert x.tolist() == written.tolist(), where
    return faulty.failed_call() is None


def sweep_arrays():
    def is_settled():
        xp.get_queue().marker()  # With work to wait for, the queue always ends up holding one event.
        xp.synchronize()
        xp.get_pool().trim()
        return not keepalive.outstanding()

    attempt_arrays(10_000, 0)
    eventually(is_settled)
    held = faulty.held()
    for first in itertools.count():
        is_last = attempt_arrays(first, STATUSES[first % 2])
        eventually(is_settled)
        for noun in ("MemObject", "Event"):  # A failure may leave work that takes other kernels.
            assert faulty.held()[noun] == held[noun], f"call {first}, {faulty.failed_call()}"
        if is_last:
            return print(f"arrays: {first} calls")


def main():
    gc.collect()
    gc.freeze()  # Each failure for want of memory runs the collector.
    failed = set()
    with cl.Context() as context:
        add = cl.Program(context, KERNELS).kernel("add")
        held, live = faulty.held(), cl.stats().live
        scenes = (contexts, programs, transfers, events, pools, extras)
        for scene, prefix in itertools.product(scenes, ("cl", *UNSTEADY)):
            for first in range(10_000):
                is_last = attempt(scene, context, add, prefix, first, STATUSES[first % 2])
                failed.add(faulty.failed_call())
                try:
                    eventually(lambda: not keepalive.outstanding() and faulty.held() == held, 10)
                finally:
                    assert faulty.held() == held, f"{scene.__name__}, call {first}, {faulty.failed_call()}"
                assert cl.stats().live == live
                if is_last:
                    print(f"{scene.__name__}: {first} calls of {prefix}*")
                    break
    assert not any(faulty.held().values())
    sweep_arrays()
    print(*sorted(filter(None, failed)))


if __name__ == "__main__":
    main()
