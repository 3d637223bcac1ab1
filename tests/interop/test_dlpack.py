"""DLPack, against NumPy on the host's side and PyOpenCL on the device's."""

import ctypes
import sys

import ml_dtypes
import numpy as np
import pyopencl as pcl
import pytest

import clcore as cl
import clcore.array as xp

HOST = np.arange(24, dtype="float32").reshape(4, 6)


@pytest.fixture(autouse=True)
def idle():
    yield
    xp.synchronize()  # A producer's memory is let go once the work on it is over.


class Foreign:
    """Hides a producer's type, so that only the protocol is left."""

    def __init__(self, producer):
        self.__dlpack__, self.__dlpack_device__ = producer.__dlpack__, producer.__dlpack_device__


class Old(Foreign):
    def __init__(self, producer):
        self.__dlpack__ = lambda stream=None: producer.__dlpack__()
        self.__dlpack_device__ = producer.__dlpack_device__


class Header(ctypes.Structure):
    """The start of a tensor from before DLPack 1.0."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_uint64),
    )

    @classmethod
    def of(cls, capsule):
        address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        return cls.from_address(address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor"))


@pytest.mark.parametrize("wrap", [Foreign, Old])
def test_every_dtype_comes_from_numpy_and_goes_back(wrap, device):
    for dtype in set(device.summary.dtypes) - {"bfloat16"} | {"complex64"}:
        for host in (HOST.astype(dtype)[::-1, 1::2].T, np.array(1, dtype), np.empty((0, 3), dtype)):
            back = np.from_dlpack(xp.from_dlpack(wrap(host)), device="cpu")
            np.testing.assert_array_equal(back, host, strict=True)


def test_bfloat16_crosses_although_numpy_cannot_export_it():
    a = xp.asarray(HOST.astype(ml_dtypes.bfloat16))
    capsule = a.__dlpack__(dl_device=(1, 0))
    assert list(Header.of(capsule).dtype) == [4, 16, 1, 0]
    on_host = Foreign(HOST)
    on_host.__dlpack__ = lambda **options: capsule
    for producer in (on_host, Foreign(a)):
        assert xp.to_numpy(xp.from_dlpack(producer)).tobytes() == xp.to_numpy(a).tobytes()


def test_a_consumer_finds_the_finished_values_in_the_buffer(device):
    a = (xp.asarray(HOST) + 1)[1:, ::-2]
    capsule = a.__dlpack__()
    header, host = Header.of(capsule), np.empty(24, "float32")
    assert tuple(header.device) == a.__dlpack_device__() == (4, cl.devices().index(device))
    assert (header.shape[:2], header.strides[:2], header.offset) == ([3, 3], [6, -2], 44)
    del a
    buffer = pcl.Buffer.from_int_ptr(header.data)
    pcl.enqueue_copy(pcl.CommandQueue(buffer.context), host, buffer)
    assert (host == HOST.ravel() + 1).all()


@pytest.mark.parametrize("wrap", [Foreign, Old, lambda a: a])
def test_memory_is_shared_unless_a_copy_is_asked_for(wrap):
    a, expected = xp.asarray(HOST), HOST.copy()
    earlier, copies = a + 1, cl.stats().host_copies
    shared, copied = (xp.from_dlpack(wrap(a[1:, ::-2]), copy=copy) for copy in (False, True))
    later = a + 1
    shared[...] = expected[1:, ::-2] = -1
    assert cl.stats().host_copies == copies
    for found, wanted in [(a, expected), (copied, HOST[1:, ::-2]), (earlier, HOST + 1), (later, HOST + 1)]:
        np.testing.assert_array_equal(xp.to_numpy(found), wanted)


def test_a_tensor_of_another_context_is_copied_or_refused(queue):
    other = Foreign(xp.asarray(HOST, device=queue))
    assert xp.from_dlpack(other, copy=False).device == queue
    with pytest.raises(BufferError, match="another OpenCL context"):
        xp.from_dlpack(other, device=queue.device, copy=False)
    with xp.forbid_host_copies(), pytest.raises(RuntimeError, match="another context"):
        xp.from_dlpack(other, device=queue.device)
    moved = xp.from_dlpack(other, device=queue.device)
    assert moved.queue == xp.get_queue()
    assert (xp.to_numpy(moved) == HOST).all()


def test_a_buffer_of_a_context_that_has_no_arrays_is_copied(context):
    buffer, capsule = cl.Buffer.from_host(context, HOST), HOST.__dlpack__()
    header = Header.of(capsule)
    header.data, header.device[0], header.strides = buffer.int_ptr, 4, None
    producer = Foreign(xp.empty(0))
    producer.__dlpack__ = lambda **options: capsule
    assert (xp.to_numpy(xp.from_dlpack(producer)) == HOST).all()
    with pytest.raises(BufferError, match="unused DLPack capsule"):
        xp.from_dlpack(producer)


def test_read_only_stays_so():
    frozen = xp.broadcast_to(xp.asarray(HOST), (2, 4, 6))
    with pytest.raises(ValueError, match="read-only"):
        xp.from_dlpack(Foreign(frozen))[0] = 1
    with pytest.raises(BufferError, match="read-only"):
        frozen.__dlpack__()


def test_memory_is_held_for_as_long_as_it_is_needed_and_no_longer():
    used = xp.get_pool().used_bytes
    capsule = xp.asarray(HOST).__dlpack__(max_version=(1, 0))
    imported = xp.from_dlpack(Foreign(xp.asarray(HOST)))
    assert xp.get_pool().used_bytes == used + 512
    del capsule, imported
    xp.synchronize()
    assert xp.get_pool().used_bytes == used
    references = sys.getrefcount(HOST)
    xp.from_dlpack(HOST)
    assert sys.getrefcount(HOST) == references


def test_what_cannot_be_done_is_refused():
    a = xp.asarray(HOST)
    for error, message, attempt in [
        (BufferError, "copy=False", lambda: np.from_dlpack(a, device="cpu", copy=False)),
        (BufferError, "copy=False", lambda: xp.from_dlpack(HOST, copy=False)),
        (BufferError, r"got \(2, 0\)", lambda: a.__dlpack__(dl_device=(2, 0))),
        (ValueError, "stream must be None", lambda: a.__dlpack__(stream=1)),
        (AttributeError, "got list", lambda: xp.from_dlpack([1])),
        ((BufferError, RuntimeError), "device", lambda: np.from_dlpack(a)),
    ]:
        with pytest.raises(error, match=message):
            attempt()
