"""Arrays across a fork, Ctrl-C and the end of the process."""

import pytest


@pytest.mark.posix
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


@pytest.mark.device_only
def test_ctrl_c_leaves_arrays_usable_and_exit_leaves_work_behind(run_python):
    run_python("""
        import signal, threading
        import numpy as np, clcore as cl, clcore.array as xp
        from tests.runtime.support import ctrl_c

        x = xp.asarray(np.ones(4, "int32"))
        xp.evaluate(x + 1)
        gate = cl.UserEvent(x.queue.context)
        x.queue.barrier(wait_for=[gate])
        y = x + 1
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
        threading.Timer(0.2, ctrl_c).start()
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
