"""Arrays under threads, forks, exits, interrupts and a lack of memory."""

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


def test_running_out_of_memory_loses_nothing():
    host = np.arange(1 << 18, dtype="float32")
    x, pool = xp.asarray(host), xp.get_pool()
    pending = x + 1
    pool.limit = pool.used_bytes + 1024
    try:
        with pytest.raises(cl.OutOfMemoryError, match=str(host.nbytes)):
            xp.evaluate(pending)
        with pytest.raises(MemoryError):
            x[1:] = 0  # It must first save what `pending` reads.
    finally:
        pool.limit = None
    np.testing.assert_array_equal(pending, host + 1)
    np.testing.assert_array_equal(x, host)


def test_impossible_sizes_are_refused_at_once():
    for make in (xp.zeros, xp.empty, xp.ones):
        with pytest.raises(MemoryError):
            make(1 << 50, "uint8")
        with pytest.raises(ValueError, match="too big"):
            make((1 << 40, 1 << 40))
        with pytest.raises(ValueError, match="at most 32 axes"):
            make((1,) * 33)


def test_a_forked_child_is_told_to_spawn_and_the_parent_goes_on(run_python):
    run_python("""
        import os, warnings
        import numpy as np, clcore as cl, clcore.array as xp

        warnings.simplefilter("ignore", DeprecationWarning)
        x = xp.asarray(np.ones(4, "int32"))
        pending = x + 1
        if (child := os.fork()) == 0:
            for use in (x.tolist, pending.tolist, lambda: xp.zeros(1), xp.synchronize):
                try:
                    use()
                except cl.Error as error:
                    assert "spawn" in str(error)
                else:
                    raise SystemExit(3)
            raise SystemExit(0)
        assert os.waitpid(child, 0)[1] == 0
        assert np.asarray(pending).tolist() == [2] * 4
    """)


def test_ctrl_c_leaves_arrays_usable_and_exit_leaves_work_behind(run_python):
    run_python("""
        import os, signal, threading
        import numpy as np, clcore as cl, clcore.array as xp

        x = xp.asarray(np.ones(4, "int32"))
        xp.evaluate(x + 1)
        gate = cl.UserEvent(x.queue.context)
        x.queue.barrier(wait_for=[gate])
        y = x + 1
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            np.asarray(y)
        except KeyboardInterrupt:
            gate.complete()
        else:
            raise SystemExit(3)
        assert np.asarray(y).tolist() == [2] * 4
        left = [x + 1 for _ in range(200)]
        for each in left[:150]:
            xp.evaluate(each)
    """)
