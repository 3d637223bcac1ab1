"""What OpenCL leaves to the driver: when work starts, where memory lies, and what survives a failure.

tests/faulty counts the calls and stands in for drivers that cannot run here. CI also runs this on rusticl.
"""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import clcore as cl
from clcore.runtime.device_selection import _rank
from clcore.runtime.quirks import quirks_of
from tests.runtime.support import eventually, set_quirks

COUNTING = """
        import pytest
        import clcore.array as xp
        from tests import faulty
        from tests.runtime.support import set_quirks

        def calls(prefix, work):
            with faulty.failing(prefix, count=0) as counter:
                work()
                return counter.value
"""


@pytest.fixture
def run(run_opened, faulty_driver):
    return lambda script, **settings: run_opened(
        COUNTING + script, **faulty_driver, **settings, CLCORE_DEVICE_ONLY=1
    )


def test_large_work_runs_while_the_host_does_not_wait(context, queue, add, device):
    if device.platform.name == "Oclgrind" or not device._shares_memory:
        pytest.skip("the host cannot watch the device's memory")
    host = cl.pinned_empty(context, 1 << 20, np.int32)  # It is aligned, so the driver uses it in place.
    host[:] = 0
    buffer = cl.Buffer.from_host(context, host, copy=False)
    add(queue, host.size, None, buffer, 1)
    queue.finish()
    if not host[-1]:
        pytest.skip("the driver works on a copy of the host's memory")
    add(queue, host.size, None, buffer, 1)
    eventually(lambda: host[-1] == 2)


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_a_queue_is_flushed_only_when_that_pays(run, kind):
    script = """
        for flushes in (0, 1):
            set_quirks(needs_no_flush=not flushes, shallow_queues=False)  # Pacing flushes too.
            queue = cl.Queue(context := cl.Context())
            add, recording = cl.Program(context, KERNELS).kernel("add"), cl.Recording(queue)
            small, large = cl.Buffer(context, 256), cl.Buffer(context, 1 << 20)
            recording.launch(add, 64, None, large, 1)
            x = xp.asarray(np.ones(1 << 18, "int32"), device=queue)
            xp.evaluate(x + 1), xp.evaluate(x[:64] + 1)
            for work, expected in [
                (lambda: add(queue, 64, None, large, 1), 1),
                (lambda: queue.fill(large, 0, blocking=False), 1),
                (recording.replay, 1),
                (lambda: xp.evaluate(x + 1), 1),
                (lambda: xp.evaluate(x[:64] + 1), 0),
                (lambda: [add(queue, 64, None, small, 1) for _ in range(200)], 0 if queue._on_host else 3),
            ]:
                queue.finish()
                assert calls("clFlush", work) == expected * flushes, (flushes, work)
    """
    run(script, FAULTY_DEVICE=kind)


def test_an_unknown_drivers_mapping_is_not_trusted_after_the_block(monkeypatch):
    set_quirks(monkeypatch, maps_in_place=False)
    with cl.Context() as context:
        queue, buffer = cl.Queue(context), cl.Buffer(context, 1 << 24)
        with queue.map(buffer, np.int32) as array:
            array[:] = 1
        queue.fill(buffer, 0)
    assert array.all()  # The memory is clcore's own, so no driver can free it or write to it.


def test_a_queue_that_is_lost_after_a_failure_says_so(run):
    run("""
        total, user_event = ints(context, [1]), cl.UserEvent(context)
        with faulty.failing("clWaitForEvents"), pytest.raises(cl.Error) as caught:
            fetch(queue, total)
        assert "new Queue" not in str(caught.value)
        add(queue, 1, 1, total, 10, wait_for=[user_event])
        user_event.fail()
        with pytest.raises(cl.Error, match="work behind it was skipped"):
            queue.finish()
        for wait in (queue.finish, lambda: fetch(queue, total)):
            with faulty.failing("clWaitForEvents"), pytest.raises(cl.Error, match="Make a new Queue"):
                queue.marker()
                wait()
        assert fetch(cl.Queue(context), total).tolist() == [1]
    """)


def test_after_a_failure_the_real_queue_works_or_says_that_it_is_lost(context):
    queue, user_event, total = cl.Queue(context), cl.UserEvent(context), cl.Buffer(context, 4)
    queue.marker(wait_for=[user_event])
    user_event.fail()
    with pytest.raises(cl.Error, match="skipped"):
        queue.finish()
    outcomes = []
    for wait in (queue.finish, lambda: queue.fill(total, 0), queue.finish):
        try:
            outcomes.append(wait() or "works")
        except cl.Error as error:
            outcomes.append("lost" if "Make a new Queue" in str(error) else error)
    assert set(outcomes) in ({"works"}, {"lost"})


def test_too_much_local_memory_never_reaches_the_driver(run):
    run(
        """
        set_quirks(understates_kernel_limits=False)
        queue = cl.Queue(context := cl.Context())
        kernel = cl.Program(context, '''kernel void k(global int *at) {
            local int own[3000]; own[at[0]] = 1; barrier(CLK_LOCAL_MEM_FENCE); at[0] = own[at[1]]; }
        ''').kernel("k")
        data = ints(context, [0, 0])

        def refused():
            for launch, first in ((kernel, queue), (cl.Recording(queue).launch, kernel)):
                with pytest.raises(cl.Error, match="bytes of local arrays; the device has 8192"):
                    launch(first, 1, 1, data)

        assert calls("clEnqueueNDRangeKernel", refused) == 0
        """,
        FAULTY_DEVICE="gpu",
    )


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_shared_memory_is_copied_once(run, kind, device):
    if not device._shares_memory:
        pytest.skip("the device has memory of its own")
    script = """
        import tracemalloc
        moved = faulty.variable("moved_bytes")

        def copies(work):
            '''The driver's transfers and the host's temporary arrays, in units of the array's size.'''
            before = moved.value
            tracemalloc.start()
            result = work()
            xp.synchronize()
            now, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            return result, (moved.value - before) / size, (peak - now) // (size // 2)

        wide, size = np.arange(1 << 24, dtype="int32").reshape(-1, 1024), 32 << 20  # Large enough to stage.
        xp.synchronize()
        for host, transfers in ((wide[:8192], 1), (wide[::-1, ::2], 0), (wide[:8192].astype(">i4"), 0)):
            x, *counts = copies(lambda: xp.asarray(host))
            assert counts == [transfers, 0], counts
            back, *counts = copies(x.to_numpy)
            assert counts == [1, 0] and (back == host).all(), counts
        assert calls("clEnqueueReadBuffer", x.to_numpy) == 1
        if not queue._on_host:
            for buffer in (cl.Buffer(context, 4), cl.Pool(queue).allocate(4), ints(context, [1])):
                assert cl.MemFlags.ALLOC_HOST_PTR in buffer.flags
    """
    run(script, FAULTY_DEVICE=kind)


def test_intels_limit_on_a_buffer_is_lifted_on_request(run):
    script = """
        import contextlib
        is_lifted, size = bool(os.environ["CLCORE_LARGE_BUFFERS"]), 2 * queue.device.max_mem_alloc_size
        for allocate in (
            lambda: cl.Buffer(context, size),
            lambda: cl.Pool(queue).allocate(size),
            lambda: xp.asarray(np.ones(size, "int8")),
            lambda: xp.ones(size, "int8"),
        ):
            refusal = pytest.raises(cl.OutOfMemoryError, match="CLCORE_LARGE_BUFFERS=1")
            with contextlib.nullcontext() if is_lifted else refusal:
                assert allocate().nbytes == size
        if is_lifted:
            assert xp.asarray(np.ones(size, "int8")).sum() == size
        cl.Program.link(context, [cl.Program.compile(context, KERNELS)])
        assert faulty.variable("narrow_builds").value == (0 if is_lifted else cl.stats().builds)
        from clcore.runtime.build import cache, source
        print(cache.key_for(source.prepare(KERNELS, None, (), None, ()), context.devices))
    """
    keys = {run(script, FAULTY_INTEL_GPU=1, CLCORE_LARGE_BUFFERS=value).stdout for value in ("", "1")}
    assert len(keys) == 2


def test_an_amd_gpu_is_chosen_by_either_of_its_names(run):
    script = """
        assert cl.Context("radeon").devices == cl.Context("gfx1030").devices == context.devices
        with pytest.raises(cl.NoDeviceError, match="AMD Radeon RX 6800, gfx1030"):
            cl.Context("geforce")
    """
    run(script, FAULTY_AMD=1)


def test_rusticl_on_a_cpu_is_the_last_choice_and_on_a_gpu_the_first():
    def device(platform, kind, units):
        return SimpleNamespace(
            type=cl.DeviceType[kind],
            host_unified_memory=True,
            platform=SimpleNamespace(_quirks=quirks_of(platform, "OpenCL 3.0")),
            max_compute_units=units,
            max_clock_frequency=1000,
        )

    worst_first = [
        device("rusticl", "CPU", 8),
        device("Portable Computing Language", "CPU", 4),
        device("Intel(R) OpenCL", "CPU", 2),
        device("rusticl", "GPU", 1),
    ]
    assert all(_rank(worse) < _rank(better) for worse, better in itertools.pairwise(worst_first))
