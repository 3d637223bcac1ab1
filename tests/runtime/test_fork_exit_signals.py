"""Fork, exit and signals. Each case has a process of its own, and a timeout."""

import signal
import sys
import textwrap
from pathlib import Path

import pytest

from tests.runtime.support import INTERRUPTING


@pytest.mark.posix
def test_a_forked_child_is_refused_at_once_and_exits_cleanly(run_opened):
    run_opened("""
        total, pool, user_event = ints(context, [0]), cl.Pool(queue), cl.UserEvent(context)
        pool.allocate(4)
        mapping, event, recording = queue.map(ints(context, [0])), queue.marker(), cl.Recording(queue)
        event.on_complete(lambda status: None)
        uses = [
            queue.finish, event.wait, user_event.complete, recording.replay, cl.Context,
            lambda: pool.allocate(4),
            lambda: add(queue, 1, 1, total, 1), lambda: fetch(queue, total), lambda: queue.device.name,
            lambda: cl.Buffer(context, 4), lambda: cl.Program(context, KERNELS), lambda: mapping.array,
        ]
        for turns in (0, turns_for(queue, spin, 0.3)):
            spin(queue, 1, 1, ints(context, [1]), turns)
            queue.flush()
            if (child := os.fork()) == 0:
                signal.alarm(20)
                for use in uses:
                    try:
                        use()
                    except cl.Error as error:
                        assert "spawn" in str(error), error
                    else:
                        sys.exit(f"{use} did not raise")
                assert not cl.is_available() and "parent process" in repr(queue)
                mapping.release()
                context.release()
                sys.exit(0)
            assert os.waitpid(child, 0)[1] == 0
        add(queue, 1, 1, total, 7)
        assert fetch(queue, total).tolist() == [7]
    """)


@pytest.mark.posix
def test_a_child_forked_before_first_use_works_but_listing_devices_is_a_use(run_python):
    run_python("""
        import os, signal, sys
        import clcore as cl
        from tests.runtime.support import fetch, ints
        for expected in (True, False):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                assert cl.is_available() is expected
                if expected:
                    queue = cl.Queue(cl.Context())
                    assert fetch(queue, ints(queue.context, [4])).tolist() == [4]
                sys.exit(0)
            assert os.waitpid(child, 0)[1] == 0
            cl.devices()
    """)


@pytest.mark.posix
def test_a_spawned_child_finds_the_same_drivers(run_python):
    # Khronos's loader cuts this setting at its first colon, in the process's own environment.
    script = """
        import subprocess, clcore as cl
        cl.devices()
        subprocess.run(["printenv", "OCL_ICD_FILENAMES"])
    """
    loader = next(Path(sys.prefix).glob("lib/libOpenCL.so.1"), None)
    output = run_python(script, OCL_ICD_FILENAMES="libnone.so:libother.so", CLCORE_LIBRARY=loader).stdout
    assert output == "libnone.so:libother.so\n"


ENDINGS = {
    "a first launch, a copy and their events": """
        total = cl.Buffer(context, 64 << 20)
        events = [
            queue.write(total, np.ones(16 << 20, np.int32), blocking=False),
            add(queue, 16 << 20, None, total, 1, event=True),
            queue.read(total, np.empty(16 << 20, np.int32), blocking=False),
        ]
        queue.flush()
    """,
    "a kernel of minutes on a released queue": """
        spin(queue, 1, 1, ints(context, [1]), turns_for(queue, spin, 300))
        queue.flush()
        faulthandler.dump_traceback_later(20, exit=True)
        context.release()
    """,
    "many callbacks": """
        state = ints(context, [1])
        for _ in range(200):
            spin(queue, 1, 1, state, 200_000, event=True).on_complete(lambda status: repr(state))
    """,
    "a callback and a thread behind a user_event that stays shut": """
        user_event, mapping = cl.UserEvent(context), queue.map(ints(context, [0]))
        event = add(queue, 1, 1, ints(context, [0]), 1, wait_for=[user_event], event=True)
        event.on_complete(lambda status: os._exit(3))
        threading.Thread(target=queue.finish, daemon=True).start()
        time.sleep(0.05)
    """,
    "a thread that launches and waits": """
        def work(total):
            while True:
                add(queue, 1, 1, total, 1)
                queue.finish()
        threading.Thread(target=work, args=[ints(context, [0])], daemon=True).start()
        time.sleep(0.3)
    """,
}


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
def test_exit_with_work_in_flight_is_clean(run_opened, ending):
    result = run_opened(f"{textwrap.dedent(ending)}print('kept'); sys.exit(7)", timeout=60, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (7, "kept\n", "")


def test_the_callback_of_a_finished_command_runs_before_exit(run_opened):
    script = """
        queue.marker().on_complete(lambda status: time.sleep(0.1) or print("first"))
        queue.marker().on_complete(lambda status: print("second"))
        queue.finish()
    """
    assert run_opened(script).stdout.split() == ["first", "second"]


def test_ctrl_c_ends_every_wait_and_the_objects_stay_usable(run_opened):
    # Each wait could only end by the signal, so how soon it does is judged without a race against a kernel.
    script = """
        total, user_event, host = ints(context, [0]), cl.UserEvent(context), np.zeros(1, np.int32)
        event = add(queue, 1, 1, total, 1, wait_for=[user_event], event=True)
        waits = [
            queue.finish, event.wait, user_event.wait, lambda: cl.wait([event]),
            lambda: queue.read(total, host),
            lambda: queue.write(ints(context, [0]), np.int32([1])), lambda: queue.map(ints(context, [0])),
        ]
        for wait in waits:
            assert any(interrupted(wait) < 0.2 for _ in range(3)), wait  # A busy machine may delay one.
        user_event.complete()
        queue.finish()
        assert host.tolist() == [1]

        def launch_and_finish():
            while True:
                spin(queue, 1, 1, state, 1)
                queue.finish()

        state = ints(context, [1])
        long = turns_for(queue, spin, 1.5)
        interrupted(launch_and_finish)
        event = spin(queue, 1, 1, state, long, event=True)
        delay = interrupted(queue.finish)
        assert not event.done, f"finish() ended {delay:.3f} s after the signal"
        add(queue, 1, 1, total, 2)
        assert fetch(queue, total).tolist() == [3]
    """
    run_opened(INTERRUPTING + script)


def test_ctrl_c_ends_a_loop_of_launches_that_is_far_ahead_of_the_device(run_opened):
    script = """
        def launch_without_end():
            while True:
                spin(queue, 1, 1, state, 0)

        state = ints(context, [1])
        event = spin(queue, 1, 1, state, turns_for(queue, spin, 5), event=True)
        delay = interrupted(launch_without_end)
        assert not event.done, f"the loop ended {delay:.3f} s after the signal"
    """
    run_opened(INTERRUPTING + script)


def test_an_uncaught_ctrl_c_ends_the_process_without_waiting_for_the_kernel(run_opened):
    script = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with context:
            spin(queue, 1, 1, ints(context, [1]), turns_for(queue, spin, 300))
            faulthandler.dump_traceback_later(20, exit=True)
            threading.Timer(0.1, ctrl_c).start()
            queue.finish()
    """
    result = run_opened(script, check=False, timeout=60)
    assert result.returncode == (0xC000013A if sys.platform == "win32" else -signal.SIGINT), result.stderr
    assert result.stderr.endswith("KeyboardInterrupt\n")


@pytest.mark.posix
def test_signal_handlers_survive_the_driver_and_a_kernel_survives_dividing_by_zero(run_python):
    script = """
        import os, signal, time
        import clcore as cl
        from tests.runtime.support import fetch, ints
        caught = []
        numbers = [signal.SIGUSR1, signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2]
        for number in numbers:
            signal.signal(number, lambda number, frame: caught.append(number))
        queue = cl.Queue(cl.Context())
        source = "kernel void divide(global int *x) { x[0] = x[1] / x[2]; x[1] = 5; }"
        divide = cl.Program(queue.context, source).kernel("divide")
        for number in numbers:
            os.kill(os.getpid(), number)
            values = ints(queue.context, [0, 7, 0])
            divide(queue, 1, 1, values)
            assert fetch(queue, values)[1] == 5
        time.sleep(0.05)
        assert sorted(caught) == sorted(numbers), caught
    """
    run_python(script)


@pytest.mark.oclgrind
def test_oclgrind_reports_a_write_out_of_bounds_with_its_line(run_python, tmp_path):
    (tmp_path / "script.py").write_text(
        "import clcore as cl\n"
        "queue = cl.Queue(cl.Context())\n"
        "assert 'Oclgrind' in queue.device.name\n"
        "program = cl.Program(queue.context, 'kernel void k(global int *x) {\\n x[1] = 0; }')\n"
        "program.kernel('k')(queue, 1, 1, cl.Buffer(queue.context, 4))\n"
        "queue.finish()\n"
    )
    command = ["oclgrind", "--log", str(tmp_path / "log"), sys.executable, str(tmp_path / "script.py")]
    unset = dict.fromkeys(["CLCORE_PLATFORMS", "CLCORE_DEVICE", "CLCORE_LIBRARY"])
    run_python(f"import os; os.execvp('oclgrind', {command})", **unset)
    assert "Invalid write of size 4" in (report := (tmp_path / "log").read_text())
    assert "line 2" in report
