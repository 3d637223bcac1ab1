"""Arrays that several threads use at once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp


def test_threads_share_pending_arrays_and_write_their_own_rows():
    table = xp.asarray(np.zeros((4, 64), "int32"))
    ones = xp.asarray(np.zeros(64, "int32")) + 1

    def work(number):
        row, own = table[number], ones * 0
        for step in range(500):
            row += ones * number
            own = own + ones
            if step % 100 == 0:
                assert int(row[0]) == (step + 1) * number
        return np.asarray(own)

    with ThreadPoolExecutor(4) as threads:
        assert (np.array(list(threads.map(work, range(4)))) == 500).all()
    np.testing.assert_array_equal(table, np.broadcast_to(np.arange(4)[:, None] * 500, (4, 64)))


def test_a_write_leaves_alone_an_op_that_another_thread_is_still_recording():
    table, z = xp.asarray(np.zeros((4, 64), "float32")), xp.asarray(np.ones(64, "complex64"))

    def work(row):
        for _ in range(300):
            row += (z * 1).real  # Between its two operands, this evaluates the second, and so drops the GIL.

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, table))
    assert (np.asarray(table) == 300).all()


@pytest.mark.device_only
def test_one_threads_wait_does_not_hold_up_anothers_ops():
    x = xp.asarray(np.ones(4, "int32"))
    xp.evaluate(x + 1)
    gate = cl.UserEvent(x.queue.context)
    x.queue.barrier(wait_for=[gate])
    with ThreadPoolExecutor(2) as threads:
        try:
            reading = threads.submit(np.asarray, x + 1)
            threads.submit(lambda: [xp.evaluate(x + 1) for _ in range(100)]).result(timeout=20)
            assert not reading.done()
        finally:
            gate.complete()
        assert reading.result().tolist() == [2] * 4
