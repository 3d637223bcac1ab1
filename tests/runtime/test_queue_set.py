import numpy as np
import pytest

import clcore as cl
from tests.runtime.support import fetch, ints


def test_work_goes_to_the_least_loaded_queue(context, add):
    user_event = cl.UserEvent(context)
    with cl.QueueSet(context, 3) as queues:
        events = [queues.launch(add, 1, None, ints(context, [0]), 1, wait_for=[user_event]) for _ in range(5)]
        assert queues.loads == [2, 2, 1]
        assert [queues.queues.index(event.command_queue) for event in events] == [0, 1, 2, 0, 1]
        user_event.complete()
        queues.finish()
        assert queues.loads == [0, 0, 0]
    assert all(queue.released for queue in queues.queues)
    with pytest.raises(ValueError, match="at least one"):
        cl.QueueSet(context, 0)


def test_commands_that_share_memory_give_the_result_of_one_queue(context, add, twice):
    random, expected = np.random.default_rng(1), np.zeros((5, 4096), np.int32)
    buffers, user_event, reads = [ints(context, row) for row in expected], cl.UserEvent(context), []
    with cl.QueueSet(context, 3) as queues:
        queues.fill(buffers[0], 0, wait_for=user_event)  # All that depends on this piles up, and then races.
        for step in range(300):
            target, source = random.choice(5, 2, replace=False)
            if (kind := random.integers(5)) == 0:
                queues.launch(add, 4096, 64, buffers[target], step).release()
                expected[target] += step
            elif kind == 1:
                queues.launch(twice, 4096, 64, buffers[target], buffers[source])
                expected[target] = 2 * expected[source]
            elif kind == 2:
                queues.copy(buffers[source], buffers[target])
                expected[target] = expected[source]
            elif kind == 3:
                queues.write(buffers[target], np.int32([step]), offset=8)
                expected[target, 2] = step
            else:
                reads.append((np.empty(4096, np.int32), expected[source].copy()))
                queues.read(buffers[source], reads[-1][0])
        user_event.complete()
        queues.finish()
    np.testing.assert_array_equal(*np.swapaxes(reads, 0, 1))


def test_transfers_that_share_host_memory_keep_their_order(context, queue):
    host, user_event = np.zeros(3, np.int32), cl.UserEvent(context)
    source, other, target = ints(context, [7, 8]), ints(context, [9]), ints(context, [0])
    with cl.QueueSet(context, 4) as queues:
        queues.read(source, host[:2], wait_for=user_event)
        assert not queues.write(target, host.data[1:2]).done
        assert not queues.read(other, host[1:2]).done
        queues.read(other, host[2:]).wait()  # It shares no byte of the host's, so it need not wait.
        user_event.complete()
        queues.finish()
    assert (host.tolist(), fetch(queue, target).tolist()) == ([7, 9, 9], [8])


def test_a_failure_is_raised_and_the_set_stays_usable(context, add):
    user_event, total, host = cl.UserEvent(context), ints(context, [1]), np.zeros(1, np.int32)
    with cl.QueueSet(context) as queues:
        queues.launch(add, 1, None, total, 10, wait_for=[user_event])
        user_event.fail()
        with pytest.raises(cl.Error, match="skipped"):
            queues.finish()
        queues.launch(add, 1, None, total, 2)
        queues.read(total, host).wait()
    assert host.tolist() == [3]
