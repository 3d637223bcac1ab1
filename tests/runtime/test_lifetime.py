"""Release, ownership, stats() and reprs, for every kind of handle."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import clcore as cl
from tests.runtime.support import KERNELS, fetch, has_pipes, has_svm, ints


def one_of_each(context):
    """For each name in stats(), an object and a use of it."""
    device, queue, buffer = context.devices[0], cl.Queue(context), ints(context, [1, 2])
    program = cl.Program(context, KERNELS)
    made = {
        "Mapping": (queue.map(ints(context, [3])), lambda mapping: mapping.array),
        "Recording": (cl.Recording(queue), lambda recording: recording.replay()),
        "Pool": (cl.Pool(queue), lambda pool: pool.allocate(8)),
        "Event": (queue.marker(), lambda event: event.wait()),
        "Kernel": (program.kernel("add"), lambda kernel: kernel(queue, 1, None, buffer, 1)),
        "Program": (program, lambda program: program.kernel("twice")),
        "Buffer": (buffer, lambda buffer: queue.fill(buffer, 0)),
    }
    if device.image_support:
        format = (cl.ChannelOrder.RGBA, cl.ChannelType.FLOAT)
        made["Image"] = (cl.Image(context, (2, 2), format), lambda image: image.fill(queue, 1))
        made["Sampler"] = (cl.Sampler(context), lambda sampler: sampler.filter_mode)
    if has_svm(device):
        made["SVM"] = (cl.SVM(context, 8), lambda svm: queue.fill(svm, 0))
    if has_pipes(device):
        made["Pipe"] = (cl.Pipe(context, 4, 4), lambda pipe: pipe.max_packets)
    return {**made, "Queue": (queue, lambda queue: queue.finish()), "Context": (context, cl.Queue)}


def test_release_frees_at_once_may_be_repeated_and_ends_all_use(context):
    for name, (handle, use) in one_of_each(context).items():
        use(handle)
        before = cl.stats().live[name]
        assert repr(handle).startswith(f"<clcore.{name} ")
        handle.release()
        handle.release()
        assert handle.released
        assert cl.stats().live[name] == before - 1
        assert repr(handle) == f"<clcore.{name} released>"
        for misuse in (use, lambda each: each.int_ptr, lambda each: each.__enter__()):
            with pytest.raises(cl.ReleasedError):
                misuse(handle)


def test_releasing_a_context_releases_all_that_was_made_from_it():
    before = cl.stats().live
    with cl.Context() as context:
        made = one_of_each(context)
        assert all(cl.stats().live[name] > before[name] for name in made)
    assert cl.stats().live == before
    for handle, use in made.values():
        with pytest.raises(cl.ReleasedError):
            use(handle)


def test_the_last_reference_frees_without_the_garbage_collector():
    gc.collect()
    before = cl.stats().live
    gc.disable()
    try:
        one_of_each(cl.Context())
        assert cl.stats().live == before
    finally:
        gc.enable()


def test_a_cycle_of_handles_is_collected():
    cycle = [one_of_each(cl.Context())]
    cycle.append(cycle)
    context = weakref.ref(cycle[0]["Context"][0])
    del cycle
    gc.collect()
    assert context() is None


def test_a_child_keeps_its_context_alive():
    queue = cl.Queue(cl.Context())
    assert fetch(queue, ints(queue.context, [5])).tolist() == [5]


def test_a_kernel_outlives_its_program(context, queue):
    with cl.Program(context, KERNELS) as program:
        add = program.kernel("add")
    total, recording = ints(context, [1]), cl.Recording(queue)
    add(queue, 1, None, total, 2)
    recording.launch(add, 1, None, total, 4)
    recording.replay()
    assert fetch(queue, total).tolist() == [7]
    assert "add" in add.program.kernel_names


def test_work_goes_on_after_its_buffer_and_its_queue_are_released(context, twice):
    source, target, user_event = ints(context, [21]), ints(context, [0]), cl.UserEvent(context)
    with cl.Queue(context) as queue, source:
        event = twice(queue, 1, None, target, source, wait_for=[user_event], event=True)
    user_event.complete()
    event.wait()
    assert fetch(cl.Queue(context), target).tolist() == [42]


def test_stats_counts_launches_and_builds(context, queue):
    before = cl.stats()
    add, total = cl.Program(context, KERNELS).kernel("add"), ints(context, [0])
    for size in (1, 1, 0):
        add(queue, size, None, total, 1)
    after = cl.stats()
    assert (after.launches - before.launches, after.builds - before.builds) == (2, 1)
    assert after.live["Event"] == before.live["Event"]
    assert f"launches={after.launches}" in repr(after)


def test_whole_devices_and_platforms_outlast_a_release(device):
    device.release()
    device.platform.release()
    assert not device.released
    assert device in device.platform.devices


def test_handles_cannot_be_pickled_or_made_from_nothing(queue):
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(queue)
    for kind in (cl.Event, cl.Kernel, cl.Device, cl.Platform, cl.Mapping):
        with pytest.raises(TypeError, match="not made directly"):
            kind()
    for kind in (cl.Queue, cl.UserEvent):
        with pytest.raises(TypeError, match="must be a Context; got Queue"):
            kind(queue)


def test_reprs_say_what_an_object_is(context, queue, program, add, device):
    assert all(device.name in repr(each) for each in (device, context, queue, cl.QueueSet(context)))
    assert device.platform.name in repr(device.platform)
    assert "profiling" in repr(cl.Queue(context, profiling=True))
    assert repr(cl.Buffer(context, 24)) == "<clcore.Buffer of 24 bytes>"
    assert repr(add) == "<clcore.Kernel add(global int *total, int amount)>"
    assert all(name in repr(program) for name in ("add", "twice", "spin"))
    assert repr(cl.UserEvent(context)) == "<clcore.Event USER, SUBMITTED>"
    assert "int32 (2,)" in repr(queue.map(ints(context, [1, 2]), np.int32))
