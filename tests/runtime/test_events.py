"""Events, callbacks, and the order of commands."""

import threading
import time

import numpy as np
import pytest

import clcore as cl
from tests.runtime.support import eventually, fetch, has_out_of_order, ints


def test_a_user_event_holds_back_commands_on_any_queue(context, queue, add, twice):
    user_event, other, first, second = (
        cl.UserEvent(context),
        cl.Queue(context),
        ints(context, [1]),
        ints(context, [0]),
    )
    added = add(queue, 1, None, first, 20, wait_for=user_event, event=True)
    doubled = twice(other, 1, None, second, first, wait_for=(each for each in [added]), event=True)
    time.sleep(0.02)
    assert not doubled.done
    assert doubled.status > cl.ExecutionStatus.RUNNING
    user_event.complete()
    doubled.wait()
    assert added.status == user_event.status == cl.ExecutionStatus.COMPLETE
    assert fetch(other, second).tolist() == [42]
    assert (doubled.command_type, doubled.command_queue) == (cl.CommandType.NDRANGE_KERNEL, other)
    with pytest.raises(cl.Error, match="only once"):
        user_event.complete()


def test_polling_alone_sees_a_command_end(context, queue):
    event = queue.fill(ints(context, [0]), 0, blocking=False)
    eventually(lambda: event.done)


def test_wait_takes_events_of_several_contexts(queue, device):
    user_event = cl.UserEvent(cl.Context(device))
    timer = threading.Timer(0.02, user_event.complete)
    timer.start()
    cl.wait([queue.marker(), user_event])
    assert user_event.done
    timer.join()
    cl.wait([])
    with pytest.raises(ValueError, match="wait_for belongs to another context"):
        queue.marker(wait_for=[user_event])
    with pytest.raises(TypeError, match="list of Events; got int"):
        cl.wait(3)


def test_profiling_times_are_in_order_and_within_the_wall_time(context, program):
    queue, state, spin = cl.Queue(context, profiling=True), ints(context, [1]), program.kernel("spin")
    start = time.perf_counter_ns()
    first, second = (spin(queue, 1, 1, state, 1_000_000, event=True) for _ in range(2))
    elapsed = first.elapsed_ns(second)
    assert first.queued_ns <= first.submit_ns <= first.start_ns < first.end_ns <= second.end_ns
    assert 100_000 < first.duration_ns < elapsed < 1.1 * (time.perf_counter_ns() - start)
    assert elapsed == second.end_ns - first.start_ns


def test_times_need_a_profiling_queue(context, queue):
    with pytest.raises(cl.Error, match="profiling=True"):
        _ = queue.fill(ints(context, [0]), 0, blocking=False).duration_ns


def test_markers_and_barriers_order_an_out_of_order_queue(context, device, add, twice):
    if not has_out_of_order(device):
        with pytest.raises(cl.UnsupportedError, match="out-of-order"):
            cl.Queue(context, out_of_order=True)
        pytest.skip("the device has no out-of-order queues")
    queue, user_event = cl.Queue(context, out_of_order=True), cl.UserEvent(context)
    first, second = ints(context, [1]), ints(context, [0])
    assert queue.out_of_order
    add(queue, 1, None, first, 20, wait_for=[user_event])
    marker = queue.marker()
    queue.barrier()
    twice(queue, 1, None, second, first)
    queue.flush()
    time.sleep(0.02)
    assert not marker.done
    user_event.complete()
    queue.finish()
    assert marker.done
    assert fetch(queue, second).tolist() == [42]


def test_a_callback_runs_once_after_its_command_on_a_python_thread(context, queue, add):
    user_event, total, host, calls = cl.UserEvent(context), ints(context, [1]), np.zeros(1, np.int32), []
    add(queue, 1, None, total, 2, wait_for=[user_event])
    with queue.read(total, host, blocking=False) as event:
        event.on_complete(lambda status: calls.append((status, host[0], threading.current_thread().name)))
    time.sleep(0.05)
    assert calls == []
    user_event.complete()
    eventually(lambda: calls)
    user_event.on_complete(calls.append)
    eventually(lambda: len(calls) > 1)
    assert calls == [(cl.ExecutionStatus.COMPLETE, 3, "clcore-callbacks"), cl.ExecutionStatus.COMPLETE]
    with pytest.raises(TypeError, match="takes a function"):
        user_event.on_complete(None)


def test_a_callback_may_enqueue_and_wait(context, queue):
    buffer, results = ints(context, [8]), []
    queue.marker().on_complete(lambda _: results.append(fetch(queue, buffer).tolist()))
    eventually(lambda: results)
    assert results == [[8]]


def test_a_callbacks_exception_is_reported_and_the_next_one_runs(queue, monkeypatch):
    reported, calls = [], []
    monkeypatch.setattr(threading, "excepthook", lambda failure: reported.append(failure.exc_type))
    event = queue.marker()
    event.on_complete(lambda _: 1 // 0)
    event.on_complete(calls.append)
    eventually(lambda: calls and reported)
    assert reported == [ZeroDivisionError]
