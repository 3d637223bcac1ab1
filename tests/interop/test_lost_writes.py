"""A write to numpy.asarray() of an array either lands or is reported. Otherwise the copy is a snapshot."""

import gc
import io
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage
from scipy.linalg import lapack
from sklearn.preprocessing import normalize, scale

import clcore as cl
import clcore.array as xp

pytestmark = pytest.mark.filterwarnings("error")
HOST = np.arange(24, dtype="float32").reshape(4, 6)
reports_a_lost_write = lambda: pytest.warns(UserWarning, match=r"changed and then dropped.*to_numpy")  # noqa: E731

BLANKS = {
    "empty": lambda a: xp.empty(a.shape, a.dtype),
    "empty in Fortran order": lambda a: xp.empty(a.shape, a.dtype, "F"),
    "ndarray": lambda a: xp.ndarray(a.shape, a.dtype),
    "empty_like": xp.empty_like,
    "numpy.empty_like": np.empty_like,
    "numpy.zeros_like": np.zeros_like,
    "numpy.full_like": lambda a: np.full_like(a, 7),
}
USES = {
    "a download": lambda a: a,
    "a formula": lambda a: a + 0,
    "a view": lambda a: a.T.T,
    "a gather": lambda a: a[[0, 1, 2, 3]],
    "a write": lambda a: (a.__setitem__((0, 0), 0), a)[1],
}


@pytest.mark.parametrize("blank", BLANKS)
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("is_dropped", [True, False])
def test_an_output_takes_back_what_was_written_to_its_copy(blank, use, is_dropped):
    out = BLANKS[blank](xp.asarray(HOST))
    copy = np.asarray(out)
    copy[...] = HOST
    if is_dropped:
        del copy
    assert USES[use](out).tolist() == HOST.tolist()


def test_a_kernel_sees_what_was_taken_back():
    out, total = xp.empty(4, "float32"), xp.zeros(4, "float32")
    np.asarray(out)[:] = 3
    source = "kernel void add(global float *y, global const float *x) { *y += x[3]; }"
    cl.Program(out.queue.context, source).kernel("add")(out.queue, 1, None, total, out)
    assert total.tolist() == [3, 0, 0, 0]


def test_writes_to_copies_and_to_the_array_all_land_in_order():
    def run(out):
        earlier, first, second = out + 1, np.asarray(out), np.asarray(out[::-2])
        first[0] = 1
        second[0] = 2
        out[1] = 3
        first[2] = 4
        return earlier.tolist(), out.tolist()

    assert run(np.zeros_like(xp.asarray(HOST))) == run(np.zeros_like(HOST))


def test_scipy_fills_any_output_from_several_threads():
    def run(np):
        image, out = np.asarray(HOST), np.ones((8, 4, 6), "float32")
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda n: ndimage.gaussian_filter(image, n + 1, output=out[n]), range(8)))
        return out.tolist()

    assert run(xp) == run(np)


def test_a_copy_is_a_writable_snapshot():
    for a in (xp.asarray(HOST), xp.empty(HOST.shape, "float32")):
        a[...] = HOST
        copy = np.asarray(a)
        a[0, 0] = -1
        copy[1, 1] = -2
        assert (copy[0, 0], a[1, 1].item(), copy.flags.owndata) == (0, 7, True)
        with reports_a_lost_write():
            del copy
        assert a[1, 1] == 7


CHANGES = {
    "the last element": lambda host: host.__setitem__(-1, -1),
    "every sign": lambda host: np.negative(host, out=host),
    "the order": lambda host: host.__setitem__([0, 32], host[[32, 0]]),
    "one more and one less": lambda host: np.add.at(host, [0, 32], [1, -1]),
    "by way of a view": lambda host: host[::2].fill(0),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("dtype", "size"), [("int8", 35), ("int64", 64), ("float32", 2_200_003)])
def test_any_change_to_a_dropped_copy_is_reported(change, dtype, size):
    a = xp.asarray(np.arange(size).astype(dtype))
    with reports_a_lost_write():
        CHANGES[change](np.asarray(a))


def test_the_report_leaves_an_exception_as_it_was():
    def fail(a):
        return [np.asarray(a).__iadd__(1), 1 / 0]

    a = xp.asarray(HOST)
    with reports_a_lost_write(), pytest.raises(ZeroDivisionError):
        fail(a)


def test_a_change_that_loses_nothing_is_not_reported():
    a = xp.asarray(HOST)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for private in (xp.to_numpy, xp.Array.to_numpy, np.array, lambda a: np.asarray(a, "int32")):
            private(a)[0] = 1
        np.asarray(a + 1)[0] = 1
        np.asarray(a).sum()
        np.asarray(a).resize(100, refcheck=False)
        copy = np.asarray(a)
        copy += 1
        a[...] = copy
        copy = np.asarray(a)
        copy[1, 1] = 0
        np.copyto(a, copy)
        a[1, 1] = 8
        del copy
        gc.collect()
    assert not caught
    assert a.tolist() == (HOST + 1).tolist()


def test_a_copy_that_stays_unchanged_ends_up_reported_rather_than_taken_back():
    out = np.zeros_like(xp.asarray(HOST))
    copy = np.asarray(out)
    for _ in range(1100):
        out.tolist()
    copy[0] = 1
    with reports_a_lost_write():
        del copy


def test_an_output_that_has_been_filled_is_an_ordinary_array():
    out = np.empty_like(xp.asarray(HOST))
    np.asarray(out)[...] = HOST
    with reports_a_lost_write():
        np.asarray(out)[...] = 0
    assert out.tolist() == HOST.tolist()


@pytest.mark.parametrize("function", [scale, normalize, np.random.default_rng(0).permutation])
def test_a_library_that_copies_its_input_first_leaves_it_alone(function):
    a, ones = xp.asarray(HOST), np.ones_like(xp.asarray(HOST))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(a), function(ones)
    assert not [each for each in caught if "then dropped" in str(each.message)]
    assert (a.tolist(), ones.tolist()) == (HOST.tolist(), np.ones_like(HOST).tolist())


def test_an_output_can_be_filled_piece_by_piece_from_several_threads():
    out = xp.empty((100, 3), "int32")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda row: np.asarray(out[row]).fill(row), range(100)))
    assert out.tolist() == [[row] * 3 for row in range(100)]


def test_lapack_does_not_overwrite_an_operand():
    b = np.ones_like(xp.asarray(HOST[0]))
    with reports_a_lost_write():
        lapack.sgesv(np.eye(6, dtype="float32") * 2, b)
    assert b.tolist() == [1] * 6


def test_a_copy_that_is_never_dropped_is_reported_at_exit(run_python):
    script = "import numpy, clcore.array as xp; a = xp.asarray([1, 2]); copy = numpy.asarray(a); copy[0] = 5"
    assert run_python(script).stderr.count("UserWarning") == 1


def test_numpy_shuffles_an_array_in_place():
    a, expected = xp.arange(5), np.arange(5)
    with pytest.warns(UserWarning, match="not a subclass of 'Sequence'"):
        np.random.default_rng(0).shuffle(a)
    np.random.default_rng(0).shuffle(expected)
    assert a.tolist() == expected.tolist()


def test_an_array_is_no_buffer_of_raw_bytes():
    a = xp.asarray([1, 2], "uint8")
    for use in (memoryview, io.BytesIO(b"ab").readinto):
        with pytest.raises(TypeError):
            use(a)
    assert (lambda: bytearray(a))() == bytes(a) == b"\1\2"
