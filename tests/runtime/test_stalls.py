"""The guard for NVIDIA's driver. On any driver, tests/faulty counts the calls that would stall there."""

import pytest

from tests.runtime.support import INTERRUPTING

GUARDED = """
        import ctypes
        from clcore.runtime import stalls
        from tests import faulty
        from tests.runtime.support import eventually, has_out_of_order, has_svm
        stalls.guard(queue.device.platform)
        queue, state, stalled = cl.Queue(context), ints(context, [1]), faulty.variable("stalls")
        second, library = turns_for(queue, spin, 1), ctypes.CDLL(os.environ["CLCORE_LIBRARY"])

        def occupy(seconds):
            event = spin(queue, 1, 1, state, int(seconds * second), event=True)
            library.clRetainEvent(ctypes.c_void_p(event.int_ptr))
            faulty.variable("running", ctypes.c_void_p).value = event.int_ptr
            queue.flush()
            return event

        def buffers():
            return faulty.held()["MemObject"]
"""


@pytest.fixture
def run(run_opened, faulty_driver):
    return lambda script: run_opened(INTERRUPTING + GUARDED + script, **faulty_driver)


def test_frees_wait_for_a_lull_and_nothing_else_does(run):
    run("""
        before = faulty.held()
        other, pool = cl.Context(), cl.Pool(queue)
        doomed = [other, pool, pool.allocate(4), ints(context, [0]), cl.Program(context, KERNELS)]
        doomed += [doomed[-1].kernel("add"), cl.pinned_empty(context, 4)]
        doomed += [cl.SVM(context, 4)] if has_svm(queue.device) else []
        del other, pool
        event = occupy(1.5)
        doomed.clear()
        with cl.Queue(context) as own, ints(context, [5, 6]) as total:
            assert cl.MemFlags.COPY_HOST_PTR in total.flags & total.sub_buffer(0, 4).flags
            add(own, 2, 1, total, 1)
            assert fetch(own, total).tolist() == [6, 7]
        assert not event.done
        assert buffers() > before["MemObject"]
        queue.finish()
        assert stalled.value == 0
        assert {**faulty.held(), "Event": 0} == {**before, "Event": 0}

        occupy(0.5)
        cl.Buffer.from_host(context, np.int32([1]), cl.MemFlags.HOST_NO_ACCESS)
        assert stalled.value == 1, "the guard cannot write to this one, and the library must notice"
    """)


def test_a_released_context_is_freed_once_its_work_is_over(run):
    run("""
        event = occupy(1)
        context.release()
        assert faulty.held()["Context"] and buffers()
        library.clWaitForEvents(1, ctypes.byref(faulty.variable("running", ctypes.c_void_p)))

        def is_freed():
            context.release()  # Any release looks for a lull.
            return {**faulty.held(), "Event": 0} == dict.fromkeys(faulty.NOUNS, 0)

        eventually(is_freed)
        assert stalled.value == 0
    """)


def test_what_must_have_a_lull_waits_for_one_and_ctrl_c_ends_that(run):
    run("""
        pool, part, count = cl.Pool(queue), cl.Program.compile(context, KERNELS), buffers()
        recording = cl.Recording(queue)
        for _ in range(2000):
            recording.launch(add, 1, 1, state, 0)
        event, launches = occupy(3), cl.stats().launches
        pool.allocate(4)
        for _ in range(2):
            cl.Buffer(context, 128 << 20)
        waits = [
            lambda: cl.Buffer(context, 4), pool.trim, recording.replay,
            lambda: cl.Program(context, KERNELS + "// new"), lambda: cl.Program.link(context, [part]),
        ]
        for wait in waits:
            interrupted(wait)
        assert not event.done
        assert 0 < cl.stats().launches - launches <= 256
        assert buffers() == count + 3
        with cl.Buffer(context, 4):
            assert event.done and buffers() == count + 1
        recording.replay()
        assert 2000 < cl.stats().launches - launches <= 2256
        assert stalled.value == 0
    """)


def test_another_contexts_backlog_is_freed_when_memory_is_wanted(run):
    run("""
        other = cl.Context()
        wants = [cl.Pool(cl.Queue(other)).trim, lambda: cl.Buffer(other, 4)]
        for want in wants:
            count, event = buffers(), occupy(0.3)
            cl.Buffer(context, 4)
            assert buffers() == count + 1
            with faulty.failing("clCreateBuffer", status=cl.Status.MEM_OBJECT_ALLOCATION_FAILURE):
                want()
            assert event.done and buffers() == count
        assert stalled.value == 0
    """)


def test_threads_that_free_buffers_and_queues_between_kernels_lose_nothing(run):
    run("""
        from concurrent.futures import ThreadPoolExecutor
        before, other, deadline = buffers(), cl.Context(), time.monotonic() + 3

        def repeat(work):
            while time.monotonic() < deadline:
                work()

        def free_slowly():
            for buffer in [cl.Buffer(context, 4) for _ in range(200)]:
                buffer.release()
                time.sleep(2e-4)

        works = [lambda: spin(queue, 1, 1, state, int(0.07 * second), event=True).wait()]
        works += [free_slowly] * 3 + [lambda: (cl.Queue(other).marker(), cl.Buffer(other, 4))] * 2
        with ThreadPoolExecutor(len(works)) as threads:
            list(threads.map(repeat, works))
        cl.Pool(queue).trim()
        assert buffers() == before
    """)


def test_an_upload_whose_wait_fails_keeps_its_array(run):
    run("""
        from concurrent.futures import ThreadPoolExecutor
        from clcore.runtime.sync import keepalive as loans

        def upload():
            with faulty.failing("clWaitForEvents", status=cl.Status.INVALID_VALUE):
                try:
                    cl.Buffer.from_host(context, np.ones(200 << 20, np.uint8))
                except cl.Error as error:
                    return error.status

        assert ThreadPoolExecutor().submit(upload).result() == cl.Status.INVALID_VALUE
        eventually(lambda: not loans.outstanding())
    """)


def test_nothing_waits_for_a_lull_behind_an_unset_user_event(run):
    run("""
        gate, count = cl.UserEvent(context), buffers()
        add(queue, 1, 1, total := ints(context, [1]), 2, wait_for=[gate])
        for _ in range(5):
            cl.Buffer(context, 128 << 20)
            assert buffers() <= count + 3
        cl.Program(context, KERNELS + "// new").kernel("add")(queue, 1, 1, total, 4)
        gate.complete()
        assert fetch(queue, total).tolist() == [7]
    """)


def test_a_write_is_held_back_until_a_read_has_filled_its_bytes(run):
    run("""
        faulty.variable("writes_early", ctypes.c_int).value = 1
        source, target, host = ints(context, [1, 2, 3]), ints(context, [0, 0]), np.zeros(4, np.int32)
        events = faulty.held()["Event"]
        occupy(0.2)
        queue.read(source, host[:3], blocking=False)
        queue.write(target, host[2:], blocking=False)
        queue.write(source, host[3:], offset=0, blocking=False)
        host[3] = 9  # A fault, which shows that the library took the bytes, and nothing held that write back.
        assert fetch(queue, target)[0] == 3 and fetch(queue, source).tolist() == [0, 2, 3]
        eventually(lambda: faulty.held()["Event"] == events + 1)  # That of occupy().
        if has_out_of_order(queue.device):
            unordered = cl.Queue(context, out_of_order=True)
            unordered.read(source, host[1:], blocking=False, wait_for=[occupy(0.2)])
            unordered.barrier()
            unordered.write(target, host[2:])
            assert fetch(queue, target).tolist() == [2, 3]
    """)


def test_the_guard_survives_the_failure_of_any_call(run_python, faulty_driver):
    script = """
        import clcore as cl
        from clcore.runtime import stalls
        from tests.faulty import sweep
        stalls.guard(cl.default_device().platform)
        sweep.main()
    """
    failed = run_python(script, timeout=300, **faulty_driver)
    assert failed.stderr == ""
    assert {"clBuildProgram", "clGetEventInfo", "clGetMemObjectInfo"} <= set(failed.stdout.split())
