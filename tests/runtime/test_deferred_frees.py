"""Deferred frees. On any driver, tests/faulty counts the calls that would synchronize on NVIDIA's."""

import pytest

from tests.runtime.support import INTERRUPTING

DEFERRING = """
        import ctypes
        from tests import faulty
        from tests.runtime.support import eventually, has_svm, set_quirks
        set_quirks(frees_synchronize=True, shallow_queues=True)
        context.release()
        context = cl.Context()
        add, spin = map(cl.Program(context, KERNELS).kernel, ["add", "spin"])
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
    return lambda script: run_opened(INTERRUPTING + DEFERRING + script, **faulty_driver)


def test_frees_wait_for_an_idle_context_and_nothing_else_does(run):
    run("""
        before = faulty.held()
        other, pool = cl.Context(), cl.Pool(queue)
        dropped = [other, pool, pool.allocate(4), ints(context, [0]), cl.Program(context, KERNELS)]
        dropped += [dropped[-1].kernel("add"), cl.pinned_empty(context, 4)]
        dropped += [cl.SVM(context, 4)] if has_svm(queue.device) else []
        del other, pool
        event = occupy(1.5)
        dropped.clear()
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
        assert stalled.value == 1, "the workaround cannot write to this one, and the library must notice"
    """)


def test_a_released_context_is_freed_once_its_work_is_over(run):
    run("""
        event = occupy(1)
        context.release()
        assert faulty.held()["Context"] and buffers()
        library.clWaitForEvents(1, ctypes.byref(faulty.variable("running", ctypes.c_void_p)))

        def is_freed():
            context.release()  # Any release checks for an idle context.
            return {**faulty.held(), "Event": 0} == dict.fromkeys(faulty.NOUNS, 0)

        eventually(is_freed)
        assert stalled.value == 0
    """)


def test_what_needs_an_idle_context_waits_for_it_and_ctrl_c_ends_that(run):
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
        from clcore.runtime.sync import keepalive

        def upload():
            with faulty.failing("clWaitForEvents", status=cl.Status.INVALID_VALUE):
                try:
                    cl.Buffer.from_host(context, np.ones(200 << 20, np.uint8))
                except cl.Error as error:
                    return error.status

        assert ThreadPoolExecutor().submit(upload).result() == cl.Status.INVALID_VALUE
        eventually(lambda: not keepalive.outstanding())
    """)


def test_nothing_waits_for_an_idle_context_behind_an_unset_user_event(run):
    run("""
        user_event, count = cl.UserEvent(context), buffers()
        add(queue, 1, 1, total := ints(context, [1]), 2, wait_for=[user_event])
        for _ in range(5):
            cl.Buffer(context, 128 << 20)
            assert buffers() <= count + 3
        cl.Program(context, KERNELS + "// new").kernel("add")(queue, 1, 1, total, 4)
        user_event.complete()
        assert fetch(queue, total).tolist() == [7]
    """)


def test_the_workaround_survives_the_failure_of_any_call(run_python, faulty_driver):
    script = """
        from tests.faulty import sweep
        from tests.runtime.support import set_quirks
        set_quirks(frees_synchronize=True, reads_host_data_early=True, shallow_queues=True)
        sweep.main()
    """
    failed = run_python(script, timeout=300, **faulty_driver)
    assert failed.stderr == ""
    assert {"clBuildProgram", "clGetEventInfo", "clGetMemObjectInfo"} <= set(failed.stdout.split())
