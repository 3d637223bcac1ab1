from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import clcore as cl
from tests.runtime.support import fetch, has_out_of_order, ints


@pytest.mark.parametrize("out_of_order", [False, True])
def test_a_replay_runs_the_commands_in_order(context, device, add, twice, out_of_order):
    if out_of_order and not has_out_of_order(device):
        pytest.skip("the device has no out-of-order queues")
    queue = cl.Queue(context, out_of_order=out_of_order)
    recording, total, scratch = cl.Recording(queue), ints(context, [1, 1]), ints(context, [0, 0])
    recording.launch(add, 2, None, total, 3)
    recording.launch(add, 0, None, total, 100)
    recording.launch(twice, 2, None, scratch, total)
    recording.fill(scratch, np.int32(5), offset=4)
    recording.copy(scratch, total)
    assert (len(recording), fetch(queue, total).tolist()) == (5, [1, 1])
    add(queue, 1, None, ints(context, [0]), -50)  # The kernel's own arguments are another matter.
    user_event, launches = cl.UserEvent(context), cl.stats().launches
    assert recording.replay(wait_for=[user_event]) is None
    event = recording.replay(event=True)
    assert not event.done
    user_event.complete()
    event.wait()
    assert fetch(queue, total).tolist() == [22, 5]
    assert cl.stats().launches == launches + 4


def test_placeholders_are_replaced_for_one_replay(context, queue, add):
    recording, usual, other, copy = cl.Recording(queue), *(ints(context, [0]) for _ in range(3))
    total = cl.Placeholder("total", usual)
    recording.launch(add, 1, None, total, cl.Placeholder("amount", 1))
    recording.copy(total, copy)
    recording.replay(amount=10)
    recording.replay(total=other, amount=np.int8(7))
    assert fetch(queue, copy).tolist() == [7]
    other.release()
    recording.replay()
    assert fetch(queue, usual).tolist() == fetch(queue, copy).tolist() == [11]


def test_a_wrong_replay_enqueues_nothing(context, queue, add):
    recording, total, spare = cl.Recording(queue), ints(context, [0]), ints(context, [0])
    recording.launch(add, 1, None, total, 1)
    recording.launch(add, 1, None, spare, cl.Placeholder("amount", 1))
    with pytest.raises(TypeError, match="no placeholder 'amuont'; it has amount"):
        recording.replay(amuont=2)
    with pytest.raises(OverflowError, match="argument 2 'amount'"):
        recording.replay(amount=2**40)
    spare.release()
    with pytest.raises(cl.ReleasedError, match="a recorded argument"):
        recording.replay()
    assert fetch(queue, total).tolist() == [0]


def test_a_wrong_command_is_refused_when_it_is_recorded(context, queue, add):
    recording, total = cl.Recording(queue), ints(context, [0])
    with pytest.raises(TypeError, match="argument 2 'amount'"):
        recording.launch(add, 1, None, total, "1")
    with pytest.raises(ValueError, match="4 bytes and the target 8"):
        recording.copy(total, cl.Buffer(context, 8))
    with pytest.raises(ValueError, match="'event' cannot be a keyword"):
        cl.Placeholder("event", 1)
    assert len(recording) == 0


def test_a_recording_holds_its_arguments_and_threads_may_share_it(context, queue, add, twice):
    recording, doubled = cl.Recording(queue), ints(context, [0])
    recording.launch(twice, 1, None, doubled, ints(context, [21]))
    recording.launch(add, 1, None, cl.Placeholder("total", doubled), cl.Placeholder("amount", 0))
    totals = [ints(context, [0]) for _ in range(4)]

    def work(number):
        for _ in range(200):
            recording.replay(total=totals[number], amount=number)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert [fetch(queue, each)[0] for each in (doubled, *totals)] == [42, 0, 200, 400, 600]
