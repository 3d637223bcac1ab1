"""Arrays over Buffers and the Buffers of arrays, and arrays in a queue's transfers."""

import gc

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore.array.core import kernel_errors

HOST = np.arange(2048, dtype="int32")


def fetch(queue, memory, dtype="int32"):
    host = np.empty(memory.nbytes // np.dtype(dtype).itemsize, dtype)
    queue.read(memory, host)
    return host


@pytest.fixture
def home():
    yield xp.get_queue()
    xp.get_queue().finish()  # An array keeps the Buffer that it wrapped until its work has ended.


@pytest.fixture(params=["on the device", "where small work runs"])
def placement(request):
    with xp.device_only(request.param == "on the device"):
        yield


@pytest.mark.usefixtures("placement")
def test_an_array_over_a_buffer_of_the_users_own_context_is_in_order_with_its_queue(context, queue):
    buffer = cl.Buffer.from_host(context, HOST)
    with pytest.raises(ValueError, match="pass device="):
        xp.frombuffer(buffer, "int32")
    a = xp.frombuffer(buffer, "int32", 8, 12, device=queue)
    before = a + 1
    queue.fill(buffer, np.int32(7), nbytes=20, blocking=False)
    a += 1
    np.testing.assert_array_equal(before, HOST[3:11] + 1)
    assert fetch(queue, buffer)[:12].tolist() == [7, 7, 7, 8, 8, 6, 7, 8, 9, 10, 11, 11]


def test_asarray_shares_a_buffer_unless_it_is_told_to_copy(home):
    buffer = cl.Buffer.from_host(home.context, HOST)
    shared, copied = xp.asarray(buffer, "int32", copy=False), xp.array(buffer, "int32")
    home.fill(buffer, 0)
    assert not shared.to_numpy().any()
    np.testing.assert_array_equal(copied, HOST)
    with pytest.raises(TypeError, match="needs a dtype"):
        xp.asarray(buffer)


@pytest.mark.parametrize("kind", ["plain", "pooled", "part"])
def test_an_array_outlives_the_release_of_its_buffer(home, kind):
    pool = cl.Pool(home)
    whole = cl.Buffer(home.context, 8000) if kind == "plain" else pool.allocate(8000)
    home.write(whole, HOST[:2000])
    buffer = whole.sub_buffer(4096) if kind == "part" else whole
    a = xp.frombuffer(buffer, "int32")
    buffer.release()
    whole.release()
    home.fill(pool.allocate(8000), 0)
    np.testing.assert_array_equal(a + 1, HOST[1024 * (kind == "part") : 2000] + 1)
    with pytest.raises(cl.ReleasedError):
        xp.frombuffer(buffer, "int32")


def test_arrays_over_one_buffer_know_that_they_overlap(home):
    host = np.arange(1 << 16, dtype="int32")
    buffer = cl.Buffer.from_host(home.context, host)
    own = xp.asarray(host)
    for first, second in [
        (xp.frombuffer(buffer, "int32")[1024:], xp.frombuffer(buffer.sub_buffer(4096), "int32")),
        (own[1024:], xp.frombuffer(own.to_buffer(), "int32", offset=4096)),
    ]:
        first[...] = second[::-1]
        np.testing.assert_array_equal(second, host[1024:][::-1])


def test_an_array_follows_its_buffers_flags(home):
    room = np.empty(HOST.size + 8, "int32")
    frozen = room[-room.ctypes.data % 32 // 4 :][: HOST.size]  # Some GPUs need 32-byte alignment.
    frozen[:], frozen.flags.writeable = HOST, False
    for buffer in (
        cl.Buffer.from_host(home.context, HOST, cl.MemFlags.READ_ONLY),
        cl.Buffer.from_host(home.context, frozen, cl.MemFlags.READ_ONLY, copy=False),
    ):
        a = xp.frombuffer(buffer, "int32")
        np.testing.assert_array_equal(a + 1, HOST + 1)
        with pytest.raises(ValueError, match="read-only"):
            a[0] = 1
        with pytest.raises(ValueError, match="read-only"):
            home.write(a, HOST)
        with pytest.raises(ValueError, match="WRITEABLE"):
            a.flags.writeable = True
    with pytest.raises(ValueError, match="WRITE_ONLY"):
        xp.frombuffer(cl.Buffer(home.context, 8, cl.MemFlags.WRITE_ONLY), "int32")
    odd = cl.Buffer.from_host(home.context, np.zeros(9, "uint8")[1:], copy=False)
    with pytest.raises(ValueError, match="must start at a multiple"):
        xp.frombuffer(odd, "int32")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("int32",), ValueError, "give a count"),
        (("int32", 3), ValueError, "room for 2"),
        (("int32", 1, 2), ValueError, "multiple of 4"),
        (("int8", 0, 11), ValueError, "from 0 to 10"),
        (("int8", 1, -1), ValueError, "from 0 to 10"),
        ((np.dtype("int16").newbyteorder(),), TypeError, "byte order"),
        (([("x", "int16")],), TypeError, "holds numbers"),
    ],
)
def test_elements_that_a_buffer_cannot_hold_are_refused(home, arguments, error, message):
    with pytest.raises(error, match=message):
        xp.frombuffer(cl.Buffer(home.context, 10), *arguments)


def test_empty_arrays_and_buffers(home):
    empty = xp.frombuffer(cl.Buffer(home.context, 0), "int32")
    assert (empty.shape, empty.to_buffer().nbytes) == ((0,), 0)
    home.write(xp.asarray(HOST)[3:3], HOST[:0])


@pytest.mark.usefixtures("placement")
@pytest.mark.parametrize("part", [np.s_[:], np.s_[:5], np.s_[1024:1030]])
def test_the_buffer_of_an_array_shares_exactly_its_elements(home, part):
    a, expected = xp.asarray(HOST) + 1, HOST + 1
    pending = a + 1
    with a[part].to_buffer() as buffer:
        np.testing.assert_array_equal(fetch(home, buffer), expected[part])
        home.fill(buffer, np.int32(-1), blocking=False)
        a += 1
        assert not fetch(home, buffer).any()
    expected[part] = -1
    np.testing.assert_array_equal(a, expected + 1)
    np.testing.assert_array_equal(pending, HOST + 2)


def test_a_buffer_outlives_its_array(home):
    buffer = xp.asarray(HOST).to_buffer()
    gc.collect()
    xp.evaluate(xp.asarray(-HOST))
    np.testing.assert_array_equal(fetch(home, buffer), HOST)


def test_the_buffer_of_a_scalar_result_shares_it(home):
    total = xp.asarray(np.int32(3)) + 1
    xp.frombuffer(total.to_buffer(), "int32")[0] = 9
    assert total == 9


def test_a_view_that_no_buffer_can_stand_for_has_none():
    a = xp.asarray(HOST)
    for view in (a[1:], a[::2], xp.broadcast_to(a, (1, 2048))):
        with pytest.raises(ValueError, match=r"array.copy\(\).to_buffer"):
            view.to_buffer()


VIEWS = {
    "whole": lambda a: a,
    "head": lambda a: a[:5],
    "aligned": lambda a: a[1024:1029],
    "unaligned": lambda a: a[3:8],
    "transposed": lambda a: a.reshape(32, 64)[::-2, 1:].T,
}


@pytest.mark.usefixtures("placement")
@pytest.mark.parametrize("own_queue", [True, False])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_transfers_take_any_view_in_order_with_pending_work(home, view, own_queue):
    queue = home if own_queue else cl.Queue(home.context)
    a, expected = xp.asarray(HOST) + 1, HOST + 1
    pending = a + 1
    copies = cl.stats().host_copies
    np.testing.assert_array_equal(fetch(queue, view(a)), view(expected).ravel())
    assert cl.stats().host_copies == copies + 1

    values = -np.arange(view(a).size, dtype="int32")
    gate = cl.UserEvent(home.context)
    queue.write(view(a), values, blocking=False, wait_for=[gate])
    queue.fill(view(a), np.int32(77), offset=4, nbytes=8, blocking=False)
    gate.complete()
    values = values.copy()
    values[1:3] = 77
    view(expected)[...] = values.reshape(view(a).shape)
    np.testing.assert_array_equal(a, expected)

    buffer, b = cl.Buffer(home.context, values.nbytes), xp.asarray(HOST)
    queue.copy(view(a), view(b))
    queue.copy(view(b), buffer)
    np.testing.assert_array_equal(fetch(queue, buffer), values)
    queue.fill(buffer, 0)
    queue.copy(buffer, view(a), nbytes=4, blocking=False).wait()
    view(expected).flat[0] = 0
    np.testing.assert_array_equal(a, expected)
    np.testing.assert_array_equal(pending, HOST + 2)


def test_a_transfer_never_reaches_past_a_view(home):
    a = xp.asarray(HOST)
    for view in (a[:4], a[1:5]):
        with pytest.raises(ValueError, match="the buffer 16"):
            home.write(view, -HOST)
        with pytest.raises(ValueError, match="do not fit"):
            home.write(view, -HOST[:4], offset=4)
    np.testing.assert_array_equal(a, HOST)


@pytest.mark.parametrize("dtype", ["bool", "float16"])
def test_a_transfer_of_a_view_keeps_every_bit(home, dtype):
    bits = np.array([0x7C01, 2, 0xFD02, 3], "uint16").view(f"u{np.dtype(dtype).itemsize}")
    a = xp.zeros(2 * bits.size, bits.dtype)
    home.write(a.view(dtype)[::2], bits)
    np.testing.assert_array_equal(fetch(home, a.view(dtype)[::2], bits.dtype), bits)


def test_reading_an_array_raises_a_kernels_error(home):
    a = xp.asarray(HOST)
    for read in (lambda: fetch(home, a), lambda: home.copy(a[1:], xp.empty(2047, "int32"))):
        kernel_errors.unchecked[a._engine] = lambda: [][0]
        with pytest.raises(IndexError):
            read()


def test_a_queue_of_another_context_refuses_an_array(queue):
    with pytest.raises(ValueError, match="another context"):
        queue.write(xp.asarray(HOST), HOST)
