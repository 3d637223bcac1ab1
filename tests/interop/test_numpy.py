"""NumPy's own functions on our arrays, and the copies to the host that they may make."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.special

import clcore as cl
import clcore.array as xp
from tests.array.comparing import numpy_before

HOST = np.random.default_rng(0).random((4, 6), "float32")


@contextmanager
def host_copies(expected):
    before = cl.stats().host_copies
    yield
    assert cl.stats().host_copies - before == expected


def assert_same(found, expected):
    if isinstance(expected, (list, tuple)):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert type(found) is xp.Array
        np.testing.assert_allclose(xp.to_numpy(found), expected, rtol=1e-5, strict=True)


ON_DEVICE = {
    "ufunc": np.exp,
    "a host operand": lambda a: HOST + a,
    "a NumPy scalar first": lambda a: np.float32(2) * a,
    "dtype": lambda a: np.add(a, a, dtype="complex64"),
    "reduce": lambda a: np.add.reduce(a, 1),
    "outer": lambda a: np.multiply.outer(a[0], a[1]),
    "matmul": lambda a: HOST @ a.T,
    "SciPy's ufunc": scipy.special.erf,
    "concatenate": lambda a: np.concatenate([a, a], 1),
    "concatenate with a host array": lambda a: np.concatenate([HOST, a], axis=1),
    "by position": lambda a: np.sum(a, 1, None, None, True),
    "by NumPy's names": lambda a: np.reshape(a, shape=(6, 4), order="C"),
    "the array by name": lambda a: np.sum(a=a, axis=1),
    "ddof": lambda a: np.std(a, 1, ddof=1),
    "where": lambda a: np.where(a > 0.5, a, 0),
    "several results": lambda a: np.split(a, 2),
    "like": lambda a: np.ones((2, 3), "float32", like=a),
    "a shape for *_like": lambda a: np.zeros_like(a, shape=(2, 3)),
    "fft": lambda a: np.fft.rfft(a, None, -1, None),
    "windows": lambda a: np.lib.stride_tricks.sliding_window_view(a, 2, 1),
    "linalg": lambda a: np.linalg.norm(a, axis=1),
}


@pytest.mark.parametrize("name", ON_DEVICE)
def test_numpys_functions_stay_on_the_device(name):
    with host_copies(0):
        found = ON_DEVICE[name](xp.asarray(HOST))
    assert_same(found, ON_DEVICE[name](HOST))


def test_out_is_written_and_returned():
    a, out = xp.asarray(HOST), xp.empty(HOST.shape, dtype="float32")
    with host_copies(0):
        assert scipy.special.erf(a, out=out) is out
    assert_same(out, scipy.special.erf(HOST))
    with host_copies(0):
        assert np.exp(a, out=out) is out
    assert_same(out, np.exp(HOST))


ON_HOST = {
    "a function": (lambda a: np.polysub(a[0], [1]), "numpy.polysub"),
    "one array twice": (lambda a: np.polymul(*[a[0]] * 2), "numpy.polymul"),
    "a ufunc of SciPy's": (scipy.special.airy, "airy"),
}


@pytest.mark.parametrize("name", ON_HOST)
def test_what_we_lack_takes_one_counted_copy_unless_that_is_forbidden(name):
    (function, cause), a = ON_HOST[name], xp.asarray(HOST)
    with host_copies(1):
        found = function(a)
    assert_same(found, function(HOST))
    with host_copies(0), xp.forbid_host_copies(), pytest.raises(RuntimeError, match=f"{cause} would copy"):
        function(a)


def test_what_numpy_writes_on_the_host_goes_back():
    a, expected = xp.asarray(HOST), HOST.copy()
    for each in (a, expected):
        np.place(each[::2], HOST[::2] > 0.5, [1, 2, 3])
    assert_same(a, expected)
    out = xp.empty(6, dtype="float32")
    with host_copies(2):
        assert np.subtract.reduce(a, out=out, initial=1, where=HOST > 0.5) is out
    assert_same(out, np.subtract.reduce(expected, initial=1, where=HOST > 0.5))
    with pytest.raises(ValueError, match="read-only"):
        np.place(xp.broadcast_to(a, (2, 4, 6)), np.ones((2, 4, 6), bool), [0])


def test_numpy_takes_over_a_call_that_ours_refuses():
    a, target = xp.asarray(HOST), np.zeros_like(HOST)
    with host_copies(3):
        assert (np.where(a > 0.5, "high", "low") == np.where(HOST > 0.5, "high", "low")).all()
        added, complex_erf = np.add(a, 1, signature="ff->f"), scipy.special.erf(xp.asarray([1j], "complex64"))
        np.copyto(target, a)
    assert_same(added, HOST + 1)
    assert_same(complex_erf, scipy.special.erf(np.array([1j], "complex64")))
    assert (target == HOST).all()
    with pytest.raises(TypeError, match="booleans or numbers"):
        np.empty_like(a, dtype=[("vals", "f4"), ("arg", "i8")])  # Dask's argmin() counts on this.
    with pytest.raises(TypeError, match="not supported for the input types"):
        np.invert(a)
    with xp.forbid_host_copies(), pytest.raises(TypeError, match="booleans or numbers"):
        np.where(a > 0.5, "high", "low")


def test_a_masked_operand_keeps_its_mask():
    a, masked = xp.asarray(HOST), np.ma.masked_less(HOST, 0.5)
    for found in (a + masked, masked + a, np.add(a, masked)):
        assert (found.mask == masked.mask).all()
        assert found.sum() == (HOST + masked).sum()


def test_a_host_array_is_updated_in_place():
    total = same = HOST.copy()
    with host_copies(1):
        total += xp.asarray(HOST)
    assert total is same
    assert (total == 2 * HOST).all()


def test_a_result_that_no_device_can_hold_stays_on_the_host():
    assert np.frompyfunc(str, 1, 1)(xp.asarray([1, 2])).tolist() == ["1", "2"]


def test_arrays_in_another_kind_of_sequence_end_in_an_error_not_a_loop():
    if not numpy_before("2.6.0"):  # It no longer looks for arrays in this sequence, so it converts them.
        assert np.poly(deque(xp.asarray([1, 2]))).tolist() == [1, -3, 2]
        return
    with pytest.raises(TypeError, match="a list or a tuple"):
        np.poly(deque(xp.asarray(HOST[0])))


def test_questions_of_shape_and_overlap_need_no_copy():
    def ask(a):
        pairs = [(a, a.T), (a[0], a[1]), (a[:, ::2], a[:, 1::2]), (a[::-1][0], a[3, 5:]), (a, a + 1)]
        overlaps = [test(*pair) for pair in pairs for test in (np.shares_memory, np.may_share_memory)]
        return np.shape(a), np.ndim(a), np.size(a, 1), np.iscomplexobj(a), np.result_type(a, 1j), overlaps

    with host_copies(0):
        assert ask(xp.asarray(HOST)) == ask(HOST)


def test_another_array_type_gets_its_turn():
    class Other:
        def __array_ufunc__(self, *arguments, **options):
            return "ufunc"

        def __array_function__(self, *arguments):
            return "function"

    a = xp.asarray(HOST)
    assert (np.add(a, Other()), np.concatenate([a, Other()])) == ("ufunc", "function")


def test_conversion_makes_a_copy_and_says_so():
    a = xp.asarray(HOST)
    with host_copies(1):
        np.testing.assert_array_equal(np.asarray(a, "complex64"), HOST.astype("complex64"), strict=True)
    with pytest.raises(ValueError, match="copy=False"):
        np.asarray(a, copy=False)
    with pytest.raises(TypeError, match="got ndarray"):
        xp.to_numpy(HOST)


def test_forbidding_reaches_every_thread_and_spares_explicit_copies():
    a = xp.asarray(HOST)
    with xp.forbid_host_copies(), ThreadPoolExecutor(1) as thread:
        with pytest.raises(RuntimeError, match=r"float32 array of shape \(4, 6\).*to_numpy"):
            thread.submit(np.asarray, a).result()
        assert (xp.to_numpy(a) == HOST).all()
        assert (np.from_dlpack(a, device="cpu") == HOST).all()
        assert float(a[0, 0]) == HOST[0, 0]
        with xp.forbid_host_copies(False):
            np.asarray(a)
        with pytest.raises(RuntimeError):
            np.asarray(a)
    np.asarray(a)


def test_forbidding_ends_with_the_last_of_two_threads_blocks():
    a, first, second = xp.asarray(HOST), xp.forbid_host_copies(), xp.forbid_host_copies()
    with ThreadPoolExecutor(1) as thread:
        with first:
            thread.submit(second.__enter__).result()
        with pytest.raises(RuntimeError):
            np.asarray(a)
        thread.submit(second.__exit__, None, None, None).result()
    assert (np.asarray(a) == HOST).all()


def test_a_setting_forbids_them_from_the_start(run_python):
    script = "import numpy, clcore.array as xp; numpy.asarray(xp.asarray([1]))"
    assert (
        "implicit copies are forbidden" in run_python(script, check=False, CLCORE_FORBID_HOST_COPIES=1).stderr
    )
