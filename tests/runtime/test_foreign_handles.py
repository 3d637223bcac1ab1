"""Handles from elsewhere, sub-devices, and contexts over several devices."""

import ctypes

import numpy as np
import pyopencl
import pytest

import clcore as cl
from clcore.runtime.enums import PartitionProperty
from tests.runtime.support import KERNELS, dispatch_table, fetch, has_pipes, ints

RETAIN_MEM_OBJECT = 17  # Its slot in a dispatch table.


def test_pyopencl_works_on_our_handles(context, queue, add):
    total, host = ints(context, [1, 2]), np.empty(2, np.int32)
    event = add(queue, 2, None, total, 10, event=True)
    theirs = pyopencl.CommandQueue.from_int_ptr(queue.int_ptr)
    assert theirs.context.int_ptr == context.int_ptr
    waits = [pyopencl.Event.from_int_ptr(event.int_ptr)]
    pyopencl.enqueue_copy(theirs, host, pyopencl.Buffer.from_int_ptr(total.int_ptr), wait_for=waits)
    assert host.tolist() == [11, 12]


def test_we_work_on_pyopencls_handles_after_it_drops_them(device):
    context = pyopencl.Context([pyopencl.Device.from_int_ptr(device.int_ptr)])
    program = pyopencl.Program(context, f"typedef int whole;{KERNELS.replace('int amount', 'whole amount')}")
    theirs = [
        (cl.Queue, pyopencl.CommandQueue(context)),
        (cl.Buffer, pyopencl.Buffer(context, pyopencl.mem_flags.READ_WRITE, 8)),
        (cl.Kernel, pyopencl.Kernel(program.build(cache_dir=False), "add")),
        (cl.Program, program),
        (cl.Event, user_event := pyopencl.UserEvent(context)),
    ]
    queue, total, add, ours, event = (kind.from_int_ptr(each.int_ptr) for kind, each in theirs)
    assert queue.context is total.context is add.context
    assert (queue.context.int_ptr, queue.device, total.nbytes) == (context.int_ptr, device, 8)
    del theirs, context, program
    queue.fill(total, np.int32(1), blocking=False, wait_for=[event])
    add(queue, 2, None, total, 2)
    ours.kernel("add")(queue, 1, None, total, 4)
    user_event.set_status(pyopencl.command_execution_status.COMPLETE)
    assert fetch(queue, total).tolist() == [7, 3]


def test_wrappers_of_one_handle_are_equal_and_live_apart(context, queue, program, add, device):
    handles = [device.platform, device, context, queue, program, add, ints(context, [1]), queue.marker()]
    if device.image_support:
        handles += [cl.Sampler(context), cl.Image(context, (2, 3), context.image_formats()[0])]
    if has_pipes(device):
        handles.append(cl.Pipe(context, 4, 4))
    assert len(set(handles)) == len(handles)
    for handle in handles:
        with type(handle).from_int_ptr(handle.int_ptr) as other_wrapper:
            assert other_wrapper == handle
            assert hash(other_wrapper) == hash(handle)
            assert repr(other_wrapper).split(",")[0] == repr(handle).split(",")[0]
        assert not handle.released
    assert fetch(queue, handles[6]).tolist() == [1]


def test_without_retain_the_wrapper_takes_over_a_reference(context):
    buffer = cl.Buffer(context, 4)
    theirs = pyopencl.Buffer.from_int_ptr(buffer.int_ptr)
    retain = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t)(dispatch_table(buffer)[RETAIN_MEM_OBJECT])
    assert (retain(buffer.int_ptr), theirs.reference_count) == (0, 3)
    with cl.Buffer.from_int_ptr(buffer.int_ptr, retain=False):
        assert theirs.reference_count == 3
    assert theirs.reference_count == 2


def test_a_wrong_handle_is_explained(context, device):
    with pytest.raises(ValueError, match="got 0"):
        cl.Queue.from_int_ptr(0)
    with pytest.raises(TypeError, match="must be an integer"):
        cl.Queue.from_int_ptr(context)
    with pytest.raises(TypeError, match="not an OpenCL handle"):
        cl.Pool.from_int_ptr(1)
    with pytest.raises(ValueError, match="platform"):
        cl.Platform.from_int_ptr(device.int_ptr)
    with cl.Buffer(context, 4) as buffer, pytest.raises(TypeError, match="of a BUFFER, not of a Image"):
        cl.Image.from_int_ptr(buffer.int_ptr)


def test_a_context_over_sub_devices_shares_programs_and_memory(device):
    if PartitionProperty.EQUALLY not in device.partition_properties:
        with pytest.raises(cl.UnsupportedError, match="sub-devices"):
            device.partition(equally=1)
        pytest.skip("the device has no sub-devices")
    with pytest.raises(ValueError, match=f"has {device.max_compute_units} compute units"):
        device.partition(equally=device.max_compute_units + 1)
    parts = device.partition(equally=1)[:2]
    assert all(part.max_compute_units == 1 and part.parent_device == device for part in parts)
    assert cl.Device.from_int_ptr(parts[0].int_ptr) == parts[0] != device
    with cl.Context(parts) as context:
        assert context.devices == tuple(parts)
        add, total, waits = cl.Program(context, KERNELS).kernel("add"), ints(context, [0]), []
        for queue in [cl.Queue(context, part) for part in parts]:
            waits = [add(queue, 1, None, total, 5, wait_for=waits, event=True)]
        assert fetch(queue, total).tolist() == [5 * len(parts)]


def test_a_wrong_list_of_devices_is_explained(device):
    assert cl.Context([device, device]).devices == (device,)
    with pytest.raises(ValueError, match="empty list"):
        cl.Context([])
    with pytest.raises(TypeError, match="got int"):
        cl.Context(0)
    with pytest.raises(TypeError, match="exactly one"):
        device.partition()
    with pytest.raises(ValueError, match="is not a device of"):
        cl.Queue(cl.Context(device), "gpu")
    for other in cl.devices():
        if other.platform != device.platform:
            with pytest.raises(ValueError, match="share a platform"):
                cl.Context([device, other])


def test_any_wrapper_of_a_user_event_may_end_it(context, queue):
    user_event = cl.UserEvent(context)
    event, other_wrapper = queue.marker(wait_for=[user_event]), cl.UserEvent.from_int_ptr(user_event.int_ptr)
    other_wrapper.complete()
    for each in (other_wrapper, user_event):
        with pytest.raises(cl.Error, match="only once"):
            each.complete()
    user_event.release()
    event.wait()
