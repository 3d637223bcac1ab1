"""cl.fill and cl.add."""

import numpy as np
import pytest

import clcore as cl
from clcore import ir
from clcore.compiler import buffer_ops
from tests.codegen.running import assert_same
from tests.ir import cases


def upload(queue, array):
    return cl.Buffer.from_host(queue.context, array.view("uint8"))


def download(queue, buffer, dtype):
    host = np.empty(buffer.nbytes, "uint8")
    queue.read(buffer, host)
    return host.view(dtype)


@pytest.mark.parametrize("dtype", ir.DTYPES)
def test_fill_and_add_match_numpy_and_stop_at_the_count(queue, dtype):
    a, b, before = (np.tile(array, 3)[:-1] for array in cases.inputs(dtype)[:3])
    value = True if dtype == "bool" else -0.1 if dtype.kind == "f" else dtype.limits[1]
    for count in (None, 0, 1, 16, 4099):
        filled, summed = upload(queue, before), upload(queue, before)
        cl.fill(queue, filled, value, dtype, count)
        cl.add(queue, summed, upload(queue, a), upload(queue, b), dtype.numpy, count)
        expected = before.copy(), before.copy()
        with np.errstate(all="ignore"):
            expected[0][:count], expected[1][:count] = value, (a + b)[:count]
        assert_same([download(queue, buffer, dtype.numpy) for buffer in (filled, summed)], expected)


def test_they_are_built_once_and_take_events(queue):
    buffer, gate = cl.Buffer(queue.context, 400), cl.UserEvent(queue.context)
    before = cl.stats().builds
    filled = cl.fill(queue, buffer, 3, "int32", wait_for=[gate], event=True)
    for count in (100, 50):
        assert cl.add(queue, buffer, buffer, buffer, "int32", count, wait_for=[filled]) is None
    assert cl.stats().builds == before + 2
    gate.complete()
    assert download(queue, buffer, "int32").tolist() == [12] * 50 + [6] * 50


def test_bad_arguments_are_named(queue):
    small, large = cl.Buffer(queue.context, 6), cl.Buffer(queue.context, 8)
    with pytest.raises(ValueError, match="'b' has 6 bytes, too few for 2 of int32"):
        cl.add(queue, large, large, small, "int32")
    with pytest.raises(ValueError, match="6 bytes are not a whole number of int32"):
        cl.fill(queue, small, 1, "int32")
    with pytest.raises(ValueError, match="must not be negative"):
        cl.fill(queue, small, 1, "int8", -1)
    with pytest.raises(TypeError, match="'a' must be a Buffer; got ndarray"):
        cl.add(queue, large, np.zeros(2, "int32"), large, "int32")
    with pytest.raises(OverflowError, match="value"):
        cl.fill(queue, small, 300, "int8")
    with pytest.raises(TypeError, match="no dtype 'complex64'"):
        cl.fill(queue, large, 1, "complex64")


def test_the_group_fits_a_device_whose_axes_allow_more_than_its_total(device):
    small = device.summary._replace(max_work_group_size=64, max_work_item_sizes=(1024, 1024, 1024))
    assert buffer_ops._group_size(small) == 64
