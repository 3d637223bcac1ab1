"""Work that was abandoned, or could not run, is never passed over in silence."""

import threading

import numpy as np
import pytest

import clcore as cl
from tests.runtime.support import eventually, fetch, ints

WAITS = {
    "finish": lambda queue, buffer: queue.finish(),
    "read": fetch,
    "map": lambda queue, buffer: queue.map(buffer).release(),
    "later event": lambda queue, buffer: queue.marker().wait(),
}


@pytest.fixture
def held_back(context, queue, add):
    """A user_event, a buffer that holds 1, and the event of adding 10 to it behind the user_event."""
    user_event, total = cl.UserEvent(context), ints(context, [1])
    return user_event, total, add(queue, 1, None, total, 10, wait_for=[user_event], event=True)


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_the_next_wait_raises_once_and_the_queue_stays_usable(queue, add, held_back, wait):
    user_event, total, event = held_back
    event.release()
    user_event.fail(-5)
    with pytest.raises(cl.Error, match=r"wait_for failed with status -\d+, so work behind it was skipped"):
        wait(queue, total)
    add(queue, 1, None, total, 2)
    assert fetch(queue, total).tolist() == [3]


def test_commands_of_any_kind_may_be_abandoned_with_their_events_dropped(context, queue, add):
    total, spare, recording = ints(context, [1]), ints(context, [0]), cl.Recording(queue)
    recording.launch(add, 1, 1, spare, 1)
    recording.copy(total, spare)
    recording.fill(spare, 0)
    for _ in range(10):
        user_event = cl.UserEvent(context)
        add(queue, 1, 1, total, 10, wait_for=[user_event])
        for _ in range(50):
            add(queue, 1, 1, spare, 1)
            queue.marker()
            queue.write(spare, np.int32([1]), blocking=False)
            recording.replay(wait_for=[queue.barrier()])
        user_event.fail()
        with pytest.raises(cl.Error, match="skipped"):
            queue.finish()
    assert fetch(queue, total).tolist() == [1]


def test_a_wait_in_progress_raises_when_the_user_event_fails(queue, held_back):
    timer = threading.Timer(0.05, held_back[0].fail)
    timer.start()
    with pytest.raises(cl.Error, match="skipped"):
        fetch(queue, held_back[1])
    timer.join()


def test_the_failed_event_shows_it_in_every_way(queue, held_back):
    user_event, _, event = held_back
    statuses = []
    event.on_complete(statuses.append)
    user_event.fail(-5)
    for _ in range(2):
        with pytest.raises(cl.Error, match="clWaitForEvents"):
            event.wait()
    eventually(lambda: statuses)
    assert event.done
    assert event.status < 0
    assert statuses[0] < 0
    with pytest.raises(ValueError, match="negative"):
        user_event.fail(0)


def test_an_earlier_command_is_not_blamed(context, queue):
    user_event, earlier = cl.UserEvent(context), queue.marker()
    earlier.wait()
    queue.marker(wait_for=[user_event])
    user_event.fail()
    earlier.wait()
    with pytest.raises(cl.Error, match="skipped"):
        queue.finish()


def test_a_failure_reaches_each_queue_that_depends_on_it(context, queue, add, held_back):
    user_event, total, _ = held_back
    second, third, unrelated = (cl.Queue(context) for _ in range(3))
    later = add(queue, 1, None, total, 100, event=True)  # Some drivers run this one all the same.
    third.marker(wait_for=[second.marker(wait_for=[later])])
    user_event.fail()
    unrelated.finish()
    for each in (queue, third, second):
        with pytest.raises(cl.Error, match="skipped"):
            each.finish()
        each.finish()


def test_nothing_is_enqueued_behind_an_event_that_has_already_failed(queue, add, held_back):
    user_event, total, event = held_back
    user_event.fail()
    with pytest.raises(cl.Error):
        event.wait()
    for failed in (user_event, event):
        with pytest.raises(cl.Error, match=r"wait_for\[0\] has failed .* not enqueued"):
            add(queue, 1, None, total, 100, wait_for=[failed])
    assert fetch(queue, total).tolist() == [1]


def test_dropping_a_user_event_fails_what_waits_for_it(context, queue):
    host = np.zeros(1, np.int32)
    queue.read(ints(context, [1]), host, blocking=False, wait_for=[cl.UserEvent(context)])
    with pytest.raises(cl.Error, match="skipped"):
        queue.finish()


def test_with_no_linker_a_kernel_runs_or_the_error_says_what_is_missing(run_python, device, tmp_path):
    script = """
        import clcore as cl
        from tests.runtime.support import KERNELS, fetch, ints
        queue = cl.Queue(cl.Context())
        total = ints(queue.context, [1])
        try:
            cl.Program(queue.context, KERNELS).kernel("add")(queue, 1, 1, total, 2)
            print(fetch(queue, total))
        except cl.Error as error:
            print(error)
    """
    output = run_python(script, PATH="", POCL_CACHE_DIR=tmp_path).stdout
    quirks = device.platform._quirks
    needs_linker = quirks.aborts_without_linker or quirks.skips_unlinked_kernels
    assert output == "[3]\n" or (needs_linker and "`ld` on PATH, and libgcc" in output)
