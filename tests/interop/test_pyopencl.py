"""Handing objects to PyOpenCL and taking them from it."""

import sys
import sysconfig
from pathlib import Path

import numpy as np
import pyopencl as pcl
import pyopencl.array as pcl_array
import pyopencl.tools
import pytest

import clcore as cl
import clcore.array as xp
from clcore.interop.pyopencl import from_pyopencl, to_pyopencl

HOST = np.arange(1024, dtype="float32").reshape(4, 256)
SOURCE = "kernel void twice(global float *data) { data[get_global_id(0)] *= 2; }"

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")


@pytest.fixture(autouse=True)
def idle():
    yield
    xp.synchronize()  # PyOpenCL's memory is let go once the work on it is over.


@pytest.fixture
def theirs():
    return to_pyopencl(xp.get_queue())


def test_each_kind_of_handle_is_the_same_object_on_both_sides(queue):
    context = queue.context
    pairs = [
        (queue.device, pcl.Device),
        (context, pcl.Context),
        (queue, pcl.CommandQueue),
        (queue.marker(), pcl.Event),
        (cl.Buffer(context, 64), pcl.Buffer),
    ]
    if queue.device.image_support:
        pairs.append((cl.Image(context, (2, 2), (cl.ChannelOrder.RGBA, cl.ChannelType.FLOAT)), pcl.Image))
    for ours, kind in pairs:
        converted = to_pyopencl(ours)
        assert (type(converted), converted.int_ptr) == (kind, ours.int_ptr)
        back = from_pyopencl(converted)
        assert (type(back), back) == (type(ours), ours)


def test_their_kernel_and_ours_take_turns_on_their_buffer_ordered_by_events(device):
    their_context = pcl.Context([to_pyopencl(device)])
    their_queue, gate = pcl.CommandQueue(their_context), pcl.UserEvent(their_context)
    data = pcl_array.to_device(their_queue, HOST).data
    their_kernel = pcl.Kernel(pcl.Program(their_context, SOURCE).build(cache_dir=False), "twice")
    first = their_kernel(their_queue, (1024,), None, data, wait_for=[gate])
    queue = cl.Queue(from_pyopencl(their_context))
    kernel = cl.Program(queue.context, SOURCE).kernel("twice")
    second = kernel(queue, 1024, None, from_pyopencl(data), wait_for=[from_pyopencl(first)], event=True)
    result = np.empty_like(HOST)
    last = pcl.enqueue_copy(their_queue, result, data, wait_for=[to_pyopencl(second)], is_blocking=False)
    waited = not second.done
    gate.set_status(pcl.command_execution_status.COMPLETE)
    last.wait()
    assert waited
    assert (result == 4 * HOST).all()


def test_pyopencl_writes_to_our_array_and_earlier_expressions_do_not_see_it():
    a, copies = xp.asarray(HOST), cl.stats().host_copies
    earlier = a + 1
    row = to_pyopencl(a[1])
    later = a + 1
    row.set(-HOST[1])
    assert (cl.stats().host_copies, row.offset) == (copies, 0)
    assert (xp.to_numpy(a) == HOST * [[1], [-1], [1], [1]]).all()
    assert (xp.to_numpy(earlier) == HOST + 1).all()
    assert (xp.to_numpy(later) == HOST + 1).all()


def test_we_write_to_a_view_of_their_array(theirs):
    their_array, expected = pcl_array.to_device(theirs, HOST), HOST.copy()
    view = from_pyopencl(their_array[1:, ::-2].T)
    assert view.device == cl.default_device()
    view += 1
    expected[1:, ::-2] += 1
    assert (their_array.get() == expected).all()


def test_an_array_waits_for_its_events_on_other_queues(theirs):
    their_array, gate = pcl_array.to_device(theirs, HOST), pcl.UserEvent(theirs.context)
    other, negated = pcl.CommandQueue(theirs.context), -HOST
    their_array.add_event(
        pcl.enqueue_copy(other, their_array.data, negated, wait_for=[gate], is_blocking=False)
    )
    result = from_pyopencl(their_array) + 1
    gate.set_status(pcl.command_execution_status.COMPLETE)
    assert (xp.to_numpy(result) == 1 - HOST).all()


def test_neither_pool_reuses_memory_that_the_other_side_holds(theirs):
    pool = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(theirs))
    held = [from_pyopencl(pcl_array.to_device(theirs, HOST, pool)), from_pyopencl(pool.allocate(64))]
    assert pool.active_blocks == 2
    del held
    xp.synchronize()
    assert pool.active_blocks == 0

    lent_array, lent_buffer = (
        to_pyopencl(xp.asarray(HOST)),
        to_pyopencl(xp.get_pool().allocate(HOST.nbytes - 4)),
    )
    assert lent_buffer.size == HOST.nbytes - 4
    others = [xp.asarray(-HOST) for _ in range(2)]
    pcl.enqueue_copy(theirs, lent_buffer, np.zeros(1023, "float32"))
    assert (lent_array.get() == HOST).all()
    assert all((xp.to_numpy(each) == -HOST).all() for each in others)


def test_an_empty_array_crosses():
    assert from_pyopencl(to_pyopencl(xp.empty((0, 3), dtype="int8"))).shape == (0, 3)


def test_what_cannot_be_shared_is_refused(theirs):
    a = xp.asarray(HOST)
    for view in (a.T, a[:, ::2], a[0, 1:], xp.broadcast_to(a, (1, 4, 256))):
        with pytest.raises(ValueError, match=r"Pass array\.copy"):
            to_pyopencl(view)
    with pytest.raises(ValueError, match="no queue"):
        from_pyopencl(pcl_array.empty(theirs.context, 4, "float32"))
    with pytest.raises(TypeError, match=r"of clcore's; got pyopencl\.CommandQueue"):
        to_pyopencl(theirs)
    with pytest.raises(TypeError, match=r"of PyOpenCL's; got clcore\.Array"):
        from_pyopencl(a)


def test_a_platform_that_we_have_not_loaded_is_refused(theirs, monkeypatch):
    monkeypatch.setattr(cl, "platforms", list)
    with pytest.raises(ValueError, match="has not loaded PyOpenCL's platform"):
        from_pyopencl(theirs)


START = {
    "pyopencl": """
        import pyopencl
        with mock.patch.dict(os.environ, {vendors}):
            platform = next(each for each in pyopencl.get_platforms() if each.name == {platform!r})
        context = pyopencl.Context(platform.get_devices()[:1])
        queue = pyopencl.CommandQueue(context)
    """,
    "clcore": """
        import clcore
        ours = clcore.Queue(clcore.Context())
        from clcore.interop.pyopencl import to_pyopencl
        queue = to_pyopencl(ours)
    """,
}


@pytest.mark.parametrize("first", START)
def test_either_library_may_start_the_driver(first, device, run_python, tmp_path):
    vendors, intel = {}, Path(sysconfig.get_path("data"), "lib/libintelocl.so")
    if sys.platform == "linux" and intel.exists() and device.platform.name == "Intel(R) OpenCL":
        (tmp_path / "intel.icd").write_text(str(intel))  # No loader finds the `cpu` extra by itself.
        vendors = {"OCL_ICD_VENDORS": str(tmp_path)}
    run_python(f"""
        import os
        from unittest import mock
        {START[first].format(vendors=vendors, platform=device.platform.name)}
        import numpy as np, pyopencl.array
        from clcore.interop.pyopencl import from_pyopencl, to_pyopencl
        ours = from_pyopencl(pyopencl.array.to_device(queue, np.arange(3, dtype="float32")))
        assert to_pyopencl(ours + 1).get().tolist() == [1, 2, 3]
    """)


@pytest.mark.clblast
def test_clblast_works_on_our_arrays(theirs):
    import pyclblast

    x, y = xp.asarray(HOST), xp.asarray(HOST) + 1
    pyclblast.axpy(theirs, 256, to_pyopencl(x[2]), to_pyopencl(y[1]), alpha=3)
    expected = HOST + 1
    expected[1] += 3 * HOST[2]
    assert (xp.to_numpy(y + 1) == expected + 1).all()
