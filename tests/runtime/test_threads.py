import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import clcore as cl
from tests.runtime.support import fetch, ints, turns_for


@pytest.fixture(autouse=True)
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.parametrize("shares_queue", [False, True])
def test_threads_share_a_kernel(context, queue, add, shares_queue):
    def work(number):
        own, total = queue if shares_queue else cl.Queue(context), ints(context, [0])
        for _ in range(2000):
            add(own, 1, 1, total, number)
        return fetch(own, total)[0]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, [1, 2, 3, 4])) == [2000, 4000, 6000, 8000]


def test_threads_that_ask_for_a_kernel_get_the_same_one(program):
    with ThreadPoolExecutor(4) as threads:
        assert len({id(kernel) for kernel in list(threads.map(program.kernel, ["twice"] * 8))}) == 1


def test_a_thread_that_waits_blocks_no_launch_or_release_in_another(context, queue, program, add):
    spin, state = program.kernel("spin"), ints(context, [1])
    add(queue, 1, 1, state, 0)
    long = spin(queue, 1, 1, state, turns_for(queue, spin, 1.5), event=True)
    waiter = threading.Thread(target=queue.finish)
    waiter.start()
    time.sleep(0.05)
    start, reached = time.monotonic(), {}

    def note(step):
        reached[step] = round(time.monotonic() - start, 3)

    with cl.Queue(context) as own, ints(context, [0]) as total, cl.Pool(own) as pool:
        note("made a queue and a buffer")
        events = [add(own, 1, 1, each, 1, wait_for=[long], event=True) for each in (total, pool.allocate(4))]
        note("launched")
        events.append(own.write(total, np.int32([1]), blocking=False))
        note("wrote")
        del events
    note("released its own")
    state.release()
    queue.release()
    note("released the waiter's")
    assert not long.done, f"seconds until each step was over: {reached}"
    waiter.join()
    assert long.done


def test_a_wait_ends_though_another_thread_keeps_its_queue_busy(run_opened):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        state, turns, fed = ints(context, [1]), turns_for(queue, spin, 0.05), threading.Event()

        def feed():
            events = []
            while True:
                events = [event for event in events if not event.done]
                events += [spin(queue, 1, 1, state, turns, event=True) for _ in range(4 - len(events))]
                fed.set()
                time.sleep(0.01)

        threading.Thread(target=feed, daemon=True).start()
        fed.wait()
        with ThreadPoolExecutor(1) as other:
            other.submit(queue.finish).result()
        queue.marker().wait()
        assert fetch(queue, ints(context, [4])).tolist() == [4]
    """
    run_opened(script, timeout=60)


def test_a_release_in_the_middle_of_another_threads_use_is_an_error_at_worst(run_opened):
    run_opened("""
        import random
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-6)
        random.seed(0)

        def work(queue, add, pool, total, recording, started):
            try:
                while True:
                    started.set()
                    add(queue, 1, 1, total, 1, event=True).wait()
                    add(queue, 1, 1, pool.allocate(4), 1)
                    recording.replay()
                    queue.map(total.sub_buffer(0, 4), mode="r").release()
                    assert fetch(queue, total)[0] > 0
            except cl.ReleasedError:
                pass

        with ThreadPoolExecutor(2) as threads:
            for turn in range(42):
                own = cl.Context()
                queue, add, total = cl.Queue(own), cl.Program(own, KERNELS).kernel("add"), ints(own, [0])
                handles, started = [queue, add, cl.Pool(queue), total, cl.Recording(queue)], threading.Event()
                handles[-1].launch(add, 1, 1, total, 1)
                jobs = [threads.submit(work, *handles, started) for _ in range(2)]
                started.wait()
                time.sleep(random.random() * 0.003)
                [*handles, own][turn % 6].release()
                for job in jobs:
                    job.result()
                own.release()
    """)
