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


def test_any_view_can_be_read_and_an_aligned_one_written(axpy):
    y, x = xp.zeros(2048, "float32"), xp.asarray(HOST)
    axpy(y.queue, 1024, None, y[1024:], x[::-2], 1)
    np.testing.assert_array_equal(y, np.concatenate([np.zeros(1024), HOST[::-2]]))
    for view in (y[1:], y[::2]):
        with pytest.raises(ValueError, match="C-contiguous"):
            axpy(y.queue, 1024, None, view, x, 1)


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
