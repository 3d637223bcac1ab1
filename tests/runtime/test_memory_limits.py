"""Running out of memory, and not using it up."""

import pytest


@pytest.mark.footprint
@pytest.mark.posix
def test_under_an_address_space_cap_data_survives_and_work_goes_on(run_opened):
    run_opened("""
        import resource
        from pathlib import Path
        total, pool, block = ints(context, [1]), cl.Pool(queue), 256 << 20
        add(queue, 1, 1, total, 1)
        spin(queue, 1, 1, ints(context, [1]), 10_000_000)
        queue.finish()
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 4 * block + block // 2, resource.RLIM_INFINITY))
        if not queue._on_host:  # A GPU's own memory is beyond the cap, and is more than a test may take.
            pool.limit = 4 * block
        held = []
        try:
            while len(held) < 64:
                held.append(pool.allocate(block))
                queue.write(held[-1], np.int32([len(held)]), offset=0)
        except cl.OutOfMemoryError as error:
            assert str(block) in str(error), error
        assert 1 <= len(held) <= 4, len(held)
        for number, buffer in enumerate(held, 1):
            add(queue, 1, 1, buffer, 10)
            queue.read(buffer, first := np.empty(1, np.int32), offset=0)
            assert first[0] == number + 10
        del held[:], buffer
        assert pool.cached_bytes >= block
        other = cl.Buffer(context, block + 4096)  # On a CPU, there is room only if the pool gives it up.
        queue.write(other, first, offset=0)
        add(queue, 1, 1, total, 1)
        assert fetch(queue, total).tolist() == [3]
    """)


@pytest.mark.footprint
def test_a_million_launches_with_no_finish_keep_memory_flat(run_opened):
    run_opened(
        """
        import psutil
        def resident():
            return psutil.Process().memory_info().rss
        total = ints(context, [0])
        add(queue, 1, 1, total, 0)
        # The device starts far behind, as it would stay with heavier kernels.
        spin(queue, 1, 1, ints(context, [1]), turns_for(queue, spin, 1))
        before = resident()
        for _ in range(100):
            for _ in range(10_000):
                add(queue, 1, 1, total, 1)
            assert resident() - before < 50e6
        assert fetch(queue, total).tolist() == [1_000_000]
        """,
        timeout=300,
    )


def test_launches_behind_an_unset_user_event_do_not_deadlock(run_opened):
    run_opened("""
        user_event, total, behind = cl.UserEvent(context), ints(context, [0]), cl.Queue(context)
        behind.marker(wait_for=[queue.marker(wait_for=[user_event])])
        for each in (queue, behind):
            for _ in range(13_000):
                add(each, 1, 1, total, 1)
            behind.marker(wait_for=[queue.marker()])
        user_event.complete()
        assert fetch(behind, total).tolist() == [26_000]
    """)
