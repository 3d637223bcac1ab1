"""Arrays as arguments of the user's kernels, and on several devices."""

import warnings

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore import ir

SOURCE = """
kernel void axpy(global float *y, global const float *x, float a) {
    size_t i = get_global_id(0);
    y[i] += a * x[i];
}"""
HOST = np.arange(2048, dtype="float32")


@pytest.fixture
def axpy():
    with cl.Program(xp.get_queue().context, SOURCE).kernel("axpy") as kernel:
        yield kernel


@pytest.mark.parametrize("own_queue", [True, False])
def test_a_launch_is_ordered_with_pending_work(axpy, own_queue):
    x, y = xp.asarray(HOST) + 1, xp.asarray(HOST) * 2
    before = y + 0
    queue = y.queue if own_queue else cl.Queue(y.queue.context)
    user_event = cl.UserEvent(queue.context)
    axpy(queue, y.size, None, y, x, 10, wait_for=[user_event])
    after = y + 0
    x[:] = 0
    xp.evaluate(after)
    user_event.complete()
    np.testing.assert_array_equal(after, HOST * 2 + 10 * (HOST + 1))
    np.testing.assert_array_equal(before, HOST * 2)


def test_one_array_as_both_arguments(axpy):
    y = xp.asarray(HOST)
    pending = y + 1
    axpy(y.queue, y.size, None, y, y, 1)
    np.testing.assert_array_equal(y, HOST * 2)
    np.testing.assert_array_equal(pending, HOST + 1)


def test_any_view_can_be_read(axpy):
    y, x = xp.zeros(2048, "float32"), xp.asarray(HOST)
    axpy(y.queue, 1024, None, y[1024:], x[::-2], 1)
    np.testing.assert_array_equal(y, np.concatenate([np.zeros(1024), HOST[::-2]]))


VIEWS = {
    "unaligned": lambda a: a[1:],
    "reversed": lambda a: a[::-2],
    "transposed": lambda a: a.reshape(32, 64)[1:, ::3].T,
    "one element": lambda a: a[5, ...],
}


@pytest.mark.parametrize("device_only", [True, False])
@pytest.mark.parametrize("own_queue", [True, False])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_kernel_writes_to_any_view_in_order_with_other_work(axpy, view, own_queue, device_only):
    with xp.device_only(device_only):
        y, x, expected = xp.asarray(HOST) + 1, xp.asarray(HOST), HOST + 1
        before = y + 1
        queue = y.queue if own_queue else cl.Queue(y.queue.context)
        gate, size = cl.UserEvent(queue.context), view(y).size
        assert axpy(queue, size, None, view(y), x, 10, wait_for=[gate]) is None
        axpy(queue, (size + 1) // 2, None, view(y), x, 100)
        after = y + 1
        xp.evaluate(after)
        gate.complete()
        added = HOST[:size] * np.where(np.arange(size) < (size + 1) // 2, 110, 10)
        view(expected)[...] += added.reshape(view(y).shape)
        np.testing.assert_array_equal(after, expected + 1)
        np.testing.assert_array_equal(before, HOST + 2)


@pytest.mark.parametrize("waits_by", ["event", "queue"])
def test_the_event_and_the_queue_of_a_launch_wait_until_its_writes_are_in_the_view(axpy, waits_by):
    y, x = xp.asarray(HOST), xp.asarray(HOST)
    buffer, result, expected = y.to_buffer(), np.empty_like(HOST), HOST.copy()
    queue, reader = cl.Queue(y.queue.context), cl.Queue(y.queue.context)
    gate = cl.UserEvent(queue.context)
    event = axpy(queue, 1024, None, y[::2], x, 1, wait_for=[gate], event=waits_by == "event")
    if waits_by == "event":
        read = reader.read(buffer, result, wait_for=[event], blocking=False)
    else:
        read = queue.read(buffer, result, blocking=False)
    gate.complete()
    read.wait()
    expected[::2] += HOST[:1024]
    np.testing.assert_array_equal(result, expected)


def test_views_of_one_array_as_two_written_arguments():
    source = "kernel void both(global float *a, global float *b) { a[0] += 1; b[0] *= 10; b[1] = -1; }"
    both = cl.Program(xp.get_queue().context, source).kernel("both")
    y = xp.asarray(HOST)
    both(y.queue, 1, None, y[1::2], y[1::2])
    assert y[:5].tolist() == [0, 20, 2, -1, 4]
    both(y.queue, 1, None, y[1::2], y[::2])
    assert y[:5].tolist() == [0, 21, -1, -1, 4]
    both(y.queue, 1, None, y[:3], y[3:])
    assert y[:5].tolist() == [1, 21, -1, -10, -1]
    for first in (y, y[::3], y.to_buffer(), y.view("uint8")[9:10]):
        with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match="1 and 2 overlap"):
            both(y.queue, 1, None, first, y[::2])
    repeating = xp.lib.stride_tricks.as_strided(y, (2, 2), (4, 4))
    repeating.flags.writeable = True
    with pytest.raises(ValueError, match="overlap one another"):
        both(y.queue, 1, None, repeating, None)
    assert y[:5].tolist() == [1, 21, -1, -10, -1]


def test_a_const_argument_that_overlaps_a_written_view_has_the_old_values(axpy):
    y = xp.asarray(HOST)
    axpy(y.queue, 2047, None, y[1:], y[:-1], 1)
    np.testing.assert_array_equal(y[1:], HOST[1:] + HOST[:-1])


def test_a_launch_that_fails_leaves_a_view_as_it_was(axpy):
    y, x = xp.asarray(HOST), xp.asarray(HOST)
    with pytest.raises(TypeError, match="argument 3"):
        axpy(y.queue, 1024, None, y[::2], x, "1")
    with pytest.raises(cl.Error):
        axpy(y.queue, 1 << 20, 1 << 20, y[::2], x, 1)
    with pytest.raises(ValueError, match="read-only"):
        axpy(y.queue, 4, None, xp.broadcast_to(y[0], (4,)), x, 1)
    with pytest.raises(TypeError, match="to_buffer"):
        cl.Recording(y.queue).launch(axpy, 1024, None, y[::2], x, 1)
    np.testing.assert_array_equal(y, HOST)


def test_a_recording_takes_the_buffer_of_an_array(axpy):
    y, x = xp.asarray(HOST), xp.asarray(HOST)
    with cl.Recording(y.queue) as recording:
        recording.launch(axpy, y.size, None, y.to_buffer(), x.to_buffer(), 1)
        recording.replay()
        x[...] = x + 1
        recording.replay()
    np.testing.assert_array_equal(y, 3 * HOST + 1)


def test_a_kernel_from_op_ir_takes_arrays():
    build = ir.Builder("double")
    source, target = build.buffer("x", "float32", readonly=True), build.buffer("y", "float32")
    target[build.global_id()] = source[build.global_id()] * 2
    x, y = xp.asarray(HOST) - 1, xp.empty(2048, "float32")
    cl.compile(x.queue.context, build.finish())(x.queue, x.size, None, x, y)
    np.testing.assert_array_equal(y + 1, (HOST - 1) * 2 + 1)


def warnings_of(kernel, *arrays):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kernel(xp.get_queue(), 1, None, *arrays)
    assert all((each.category, each.filename) == (RuntimeWarning, __file__) for each in caught)
    return [str(each.message) for each in caught]


DTYPES = ["bool", "int8", "uint8", "int16", "float16", "int32", "uint32", "float32", "complex64", "int64"]
# Each pointer's type, and the dtypes that suit it.
POINTEES = {
    "float": ["float32", "complex64"],
    "const float4": ["float32", "complex64"],
    "real": ["float32", "complex64"],
    "pair": ["float32", "complex64"],
    "volatile unsigned int": ["int32", "uint32"],
    "ulong2": ["int64"],
    "ushort": ["int16"],
    "half": ["float16"],
    **dict.fromkeys(["void", "char", "uchar4", "record", "struct hidden", "opaque"], DTYPES),
}


def test_an_array_of_the_wrong_dtype_for_a_pointer_warns():
    source = """
        typedef float real; typedef real pair __attribute__((ext_vector_type(2)));
        typedef struct { int a; float b; } record; struct hidden; typedef struct hidden opaque;
    """
    source += "".join(f"kernel void k{at}(global {name} *p) {{}}\n" for at, name in enumerate(POINTEES))
    arrays = {dtype: xp.asarray(np.zeros(16, dtype)) for dtype in DTYPES}
    builds = cl.stats().builds
    with cl.Program(xp.get_queue().context, source) as program:
        program.kernel("k2")(xp.get_queue(), 1, None, None)
        assert cl.stats().builds == builds + 1
        for at, (name, fitting) in enumerate(POINTEES.items()):
            kernel = program.kernel(f"k{at}")
            assert [dtype for dtype in DTYPES if not warnings_of(kernel, arrays[dtype])] == fitting, name
        assert cl.stats().builds == builds + 2
        (message,) = warnings_of(program.kernel("k2"), arrays["int64"])
        assert all(part in message for part in ("k2() argument 1 'p'", "float32", "int64", ".view("))
        assert not warnings_of(program.kernel("k2"), arrays["int64"].view("float32"))


def test_a_kernel_from_op_ir_checks_dtypes_as_the_ir_declares_them():
    build = ir.Builder("first")
    declared = ["float16", "bool", "float32"]
    for dtype in declared:
        build.buffer(f"of_{dtype}", dtype)[0] = True if dtype == "bool" else 1.0
    kernel = cl.compile(xp.get_queue().context, build.finish())
    assert not warnings_of(kernel, *(xp.asarray(np.zeros(4, dtype)) for dtype in declared))
    wrong = ["uint16", "int32", "int64"]
    messages = warnings_of(kernel, *(xp.asarray(np.zeros(4, dtype)) for dtype in wrong))
    for message, expected, given in zip(messages, declared, wrong, strict=True):
        assert f"points to {expected}; got an array of {given}" in message


def test_a_kernel_of_another_context_is_refused(context, queue):
    kernel = cl.Program(context, SOURCE).kernel("axpy")
    with pytest.raises(ValueError, match="another context"):
        kernel(queue, 4, None, xp.zeros(4, "float32"), None, 1)


def test_arrays_move_between_devices_and_do_not_mix(queue, device):
    here, there = xp.asarray(HOST), xp.asarray(HOST, device=queue)
    assert (here.device, there.device, xp.zeros(1, device=device).device) == (device, queue, device)
    for mix in (
        lambda: here + there,
        lambda: here.__setitem__(..., there),
        lambda: xp.where(here > 0, here, there),
    ):
        with pytest.raises(ValueError, match="to_device"):
            mix()
    moved = (there + 1).to_device(here.device)
    assert moved.device == device
    np.testing.assert_array_equal(moved - here, np.ones(2048))


def test_arrays_of_a_released_context_say_so(context, queue):
    stored = xp.asarray(HOST, device=queue)
    pending = stored + 1
    context.release()
    for array in (stored, pending):
        with pytest.raises(cl.ReleasedError):
            np.asarray(array)
