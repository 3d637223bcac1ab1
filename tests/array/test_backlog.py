"""Writes whose kernels are new are held back, and built as one program when something needs the queue."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore import ir
from clcore.array.core.engine import Engine, set_default_engine
from clcore.compiler import build
from clcore.runtime.sync.held_launches import by_queue as held

HOST = np.arange(4096, dtype="int32")


@pytest.fixture
def engine(context, device, no_recipes):
    """A default engine that has built nothing."""
    if device.summary.is_gpu and not device.platform._quirks.understates_kernel_limits:
        pytest.skip("on this GPU a plan depends on what the driver says of its built kernels")
    engine = Engine(cl.Queue(context), device)
    previous = set_default_engine(engine)
    with xp.device_only():
        yield engine
    set_default_engine(previous)
    if not engine.queue.released:
        engine.queue.finish()  # A shared queue that is dropped while busy counts as a pending user event.


def bumped():
    """An array with a write that is being held."""
    a = xp.asarray(HOST)
    a += 1
    assert held
    return a


def copy_kernel(context):
    source = (
        "kernel void copy(global int *a, global const int *b) { a[get_global_id(0)] = b[get_global_id(0)]; }"
    )
    return cl.Program(context, source).kernel("copy")


def test_a_loop_of_different_writes_builds_one_program(engine):
    def steps(a, b):
        for step in range(2, 30):
            a[1:] += b[:-1] * step  # The sizes, offsets and scalars differ from one held launch to the next.
            b[step:] ^= a[:-step]
            a[1:-1] = a[2:] - a[:-2]  # Its temporary's memory is used again at each step.
            b[step] = a[:step].max()
        return a.tolist(), b.tolist()

    counts = []
    for _ in range(2):
        a, b = xp.asarray(HOST), xp.asarray(HOST * 3)
        before = cl.stats()
        assert steps(a, b) == steps(HOST.copy(), HOST * 3)
        counts.append((cl.stats().builds - before.builds, cl.stats().launches - before.launches))
    assert len(engine.planner.kernels) >= 4
    assert counts == [(1, counts[1][1]), (0, counts[1][1])]


def test_operands_from_the_host_keep_their_place_among_them(engine):
    host = np.ones((64, 4096), "int32")
    with xp.device_only(False):
        a, builds = xp.asarray(host), cl.stats().builds
        for step in range(1, 6):
            a += xp.asarray(HOST * step)  # Each upload takes the block of the one before.
            a ^= xp.asarray(HOST + step)
            host = (host + HOST * step) ^ (HOST + step)
        assert cl.stats().builds == builds
        np.testing.assert_array_equal(a, host)
    assert cl.stats().builds == builds + 1


@pytest.mark.parametrize(
    "use",
    [
        lambda a: a.queue.finish(),
        lambda a: a.queue.flush(),
        lambda a: a.queue.marker(),
        lambda a: a.queue.int_ptr,
        lambda a: xp.evaluate(a),
        lambda a: xp.get_pool().trim(),
        lambda a: cl.array.core.exchange.export_buffer(a),
    ],
)
def test_any_use_of_the_queue_submits_them(engine, use):
    use(a := bumped())
    assert not held
    np.testing.assert_array_equal(a, HOST + 1)


def test_a_second_wrapper_of_the_queue_submits_them(engine):
    marker, a = engine.queue.marker(), bumped()
    assert marker.command_queue == a.queue
    a *= 2
    assert not held


def test_a_long_backlog_is_submitted_without_a_read(engine):
    a = bumped()
    for _ in range(5000):
        a += 1
    assert not held
    np.testing.assert_array_equal(a, HOST + 5001)


def test_a_wait_for_an_earlier_command_leaves_them_in_front(engine):
    a = xp.asarray(HOST)
    marker = a.queue.marker()
    a += 1
    marker.wait()
    assert held
    np.testing.assert_array_equal(a, HOST + 1)


def test_a_block_that_they_use_is_not_lent_to_another_queue_or_freed(engine):
    other, a = cl.Queue(engine.queue.context), xp.asarray(HOST)
    b, c = xp.asarray(HOST), xp.asarray(HOST)
    a += b
    a += c
    del b
    engine.pool.limit = engine.pool.used_bytes  # The pool gives up the block of `b`.
    engine.pool.limit = None
    assert [len(each.blocks) for each in held.values()] == [1]
    del c
    other.fill(engine.pool.allocate(HOST.nbytes), 0)
    np.testing.assert_array_equal(a, HOST * 3)


def test_the_users_kernel_on_another_queue_sees_them(engine):
    other, copy = cl.Queue(engine.queue.context), copy_kernel(engine.queue.context)
    found = xp.asarray(HOST)
    copy(other, HOST.size, None, found, bumped())
    np.testing.assert_array_equal(found, HOST + 1)


def test_nothing_is_held_that_others_could_see(engine):
    shared, private = xp.asarray(HOST), xp.asarray(HOST)
    cl.array.core.exchange.export_buffer(shared)
    shared += 1
    assert not held
    assert private.queue.int_ptr
    private *= 2
    assert not held


def test_a_profile_times_only_its_own_launches(engine):
    a = bumped()
    with cl.profile(quiet=True) as found:
        a *= 2
    assert len(found.launches) == 1
    assert [each.count for each in found.causes if each.kind == "builds"] == [1]
    np.testing.assert_array_equal(a, (HOST + 1) * 2)


def test_a_read_in_another_thread_waits_for_a_build_in_progress(engine, monkeypatch):
    a, real, began = bumped(), build.build_source, threading.Event()

    def slow(*arguments):
        began.set()
        threading.Event().wait(0.1)
        return real(*arguments)

    monkeypatch.setattr(build, "build_source", slow)
    with ThreadPoolExecutor(1) as thread:
        found = thread.submit(lambda: began.wait(60) and xp.to_numpy(a))
        a.queue.flush()
    np.testing.assert_array_equal(found.result(), HOST + 1)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), cl.BuildError("no", -11, "clBuildProgram", "")])
def test_no_read_overtakes_them_after_a_failed_build(engine, monkeypatch, error):
    def fail(*_):
        raise error

    a = bumped()
    engine.planner.machine = dataclasses.replace(engine.planner.machine, ptx=0)
    with monkeypatch.context() as patch:
        patch.setattr(build, "build_source", fail)
        for _ in range(2):
            with pytest.raises(type(error)):
                xp.to_numpy(a)
    np.testing.assert_array_equal(a, HOST + 1)


def test_a_vendors_kernel_that_fails_late_is_built_in_its_portable_form(engine, monkeypatch, caplog):
    planner, real, failures = engine.planner, build.build_source, [cl.BuildError("no", -11, "", "")]

    def fail_once(*arguments):
        if failures:
            raise failures.pop()
        return real(*arguments)

    a = bumped()
    planner.machine = dataclasses.replace(planner.machine, ptx=80)
    monkeypatch.setattr(build, "build_source", fail_once)
    np.testing.assert_array_equal(a, HOST + 1)
    assert "with portable kernels" in caplog.text


def test_releasing_the_context_drops_them(engine):
    bumped()
    engine.queue.context.release()
    assert not held


def test_parameters_are_known_before_the_build(context):
    builder = ir.Builder("all", local_size=1)
    for dtype in ir.dtypes.DTYPES:
        if dtype != "float64" or "float64" in context.devices[0].summary.dtypes:
            (
                builder.buffer("in", dtype, readonly=True),
                builder.buffer("out", dtype),
                builder.scalar("x", dtype),
            )
    kernel = builder.finish()
    (built,) = build.build_source(context, cl.codegen.generate(kernel, build.target_of(*context.devices)))
    ours, drivers = build.Unbuilt.of(kernel).parameters, built.parameters
    assert [each[2:] for each in ours] == [each[2:] for each in drivers]
