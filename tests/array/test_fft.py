"""Transforms agree with NumPy's, which are taken in double precision."""

import inspect
import itertools

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from tests.array.comparing import agree, launches, narrowed


def signal(shape, dtype="complex64"):
    re, im = np.random.default_rng(0).standard_normal((2, *np.atleast_1d(shape)))
    return (re + 1j * im if np.dtype(dtype).kind == "c" else re).astype(dtype)


def assert_close(found, expected, epsilons):
    """In the mean and at the worst point, relative to the typical magnitude."""
    assert found.shape == expected.shape
    error, bound = (
        abs(found - expected),
        epsilons * np.finfo(found.dtype).eps * np.sqrt(np.mean(abs(expected) ** 2)),
    )
    assert np.sqrt(np.mean(error**2)) <= bound
    assert error.max() <= 5 * bound


def check(name, host, *arguments, epsilons=4, **options):
    function, x = getattr(np.fft, name), xp.asarray(host)
    found = xp.to_numpy(getattr(xp.fft, name)(x, *arguments, **options))
    assert found.dtype == narrowed(function(host, *arguments, **options)).dtype
    assert_close(
        found, function(host.astype(np.result_type(host, "float64")), *arguments, **options), epsilons
    )
    np.testing.assert_array_equal(xp.to_numpy(x), host)


def test_a_repeated_axis_keeps_its_first_length():
    check("rfftn", signal((4, 6), "float32"), axes=(1, 1))
    check("irfftn", signal((4, 6)), axes=(1, 1))


def test_out():
    x, out = signal((4, 6)), xp.empty((4, 6), "complex64")
    for name in ("fft", "ifft2"):
        assert getattr(xp.fft, name)(a=x, out=out) is out
        assert_close(xp.to_numpy(out), getattr(np.fft, name)(x.astype(complex)), 4)
    with pytest.raises(TypeError, match="cannot cast"):
        xp.fft.fft(x, out=out.real)
    with pytest.raises(ValueError, match="shape"):
        xp.fft.fft(x, 5, out=out)


def test_every_short_length():
    for n in range(1, 71):
        check("fft" if n % 3 else "ifft", signal((19, n)))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((33, 1024), 1),
        ((17, 4096), 1),
        ((1, 2 * 3 * 5 * 7 * 16), 1),
        ((3, 60, 37), 1),
        ((2, 5040, 3), 1),
        ((243, 32), 0),
    ],
)
def test_layouts_and_passes(shape, axis, dtype):
    for name in ("fft", "ifft"):
        check(name, signal(shape, dtype), axis=axis, epsilons=3)


def test_a_long_transform_keeps_its_accuracy():
    check("fft", signal(1 << 20), epsilons=2)
    check("fft", signal(10007, "complex128"), epsilons=6)


def test_lengths_share_a_kernel():
    xp.evaluate(xp.fft.fft(xp.asarray(signal(8))))
    before = cl.stats()
    for shape in (7, 360, (5, 49), (3, 4, 5)):
        xp.evaluate(xp.fft.ifft(xp.asarray(signal(shape)), axis=0, norm="ortho"))
    assert (cl.stats().builds, cl.stats().host_copies) == (before.builds, before.host_copies)


@pytest.mark.parametrize(
    "name",
    [
        "fft",
        "ifft",
        "rfft",
        "irfft",
        *[pytest.param(name, marks=pytest.mark.thorough) for name in ("hfft", "ihfft")],
    ],
)
def test_lengths_and_norms(name):
    host = signal((3, 20), "float32" if name in ("rfft", "ihfft") else "complex64")
    for n, norm in zip((None, 1, 2, 9, 22, 40, 45), itertools.cycle([None, "ortho", "forward", "backward"])):
        check(name, host, n=n, norm=norm)


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_several_axes(name):
    host = signal((6, 5, 8), "float32" if name == "rfftn" else "complex64")
    check(name, host)
    check(name, host, s=(-1, 8), axes=(2, 0), norm="ortho")
    check(name.replace("n", "2"), host)


def test_views_and_other_dtypes():
    host = signal((12, 10))
    assert_close(xp.to_numpy(xp.fft.fft(xp.asarray(host).T[::-1])), np.fft.fft(host.T[::-1]), 4)
    line = host.real.ravel()
    assert_close(xp.to_numpy(xp.fft.rfft(xp.asarray(line)[1:-1])), np.fft.rfft(line[1:-1]), 4)
    check("fft", np.arange(6))


def test_a_nan_stays_in_its_own_transform():
    host = signal((20, 16))
    host[7, 3] = np.nan
    assert np.flatnonzero(np.isnan(xp.to_numpy(xp.fft.fft(xp.asarray(host)))).any(axis=1)).tolist() == [7]


def test_a_real_signal_s_sum_is_real():
    for n in (9, 11, 22):
        assert not xp.to_numpy(xp.fft.rfft(signal((3, n), "float32")))[:, 0].imag.any()


def test_empty_arrays():
    assert xp.fft.rfft(xp.zeros((0, 6), dtype="float32")).shape == (0, 4)
    np.testing.assert_array_equal(xp.to_numpy(xp.fft.fft(xp.zeros(0, dtype="complex64"), n=3)), [0, 0, 0])


@pytest.mark.parametrize("n", [1, 8, 9])
def test_frequencies_and_shifts(n):
    agree(f"np.fft.fftfreq({n}, d=0.1), np.fft.rfftfreq({n}, d=0.1)")
    host = signal((n, 5))
    for name, axes in (("fftshift", None), ("ifftshift", 0)):
        found = getattr(xp.fft, name)(xp.asarray(host), axes=axes)
        np.testing.assert_array_equal(xp.to_numpy(found), getattr(np.fft, name)(host, axes))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: xp.fft.fft(x, n=0), ValueError, "number of FFT data points"),
        (lambda x: xp.fft.irfft(x[:1]), ValueError, "number of FFT data points"),
        (lambda x: xp.fft.fft(x, n=1 << 40), cl.OutOfMemoryError, "the device's limit"),
        (lambda x: xp.fft.fft(x, axis=1), IndexError, "axis 1"),
        (lambda x: xp.fft.fft(x, norm="unit"), ValueError, "norm must be"),
        (lambda x: xp.fft.rfft(x), TypeError, "cannot take complex64"),
        (lambda x: xp.fft.fftn(x, s=(2, 2), axes=(0,)), ValueError, "different lengths"),
        (lambda x: xp.fft.fftfreq(2.5), ValueError, "positive integer"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.asarray(signal(4)))


@pytest.mark.device_only
def test_single_precision_needs_no_double():
    text = xp.explain(xp.fft.rfft(xp.asarray(signal(22, "float32"))))
    assert "fft pass" in text
    assert "double" not in text


@pytest.mark.parametrize(
    "shape", [(5, 210, 1), (2, 60, 7), (1, 5040, 1), (2, 1 << 17, 1), (2501, 105, 1), (1, 1000, 301)]
)
def test_a_gpu_s_passes_on_this_device(shape, gpu_schedules):
    check("ifft", signal(shape), axis=1, epsilons=2)


@pytest.mark.device_only
@pytest.mark.parametrize("schedules", ["own", "gpu_schedules"])
def test_work_before_and_after_a_large_transform_takes_no_launch(schedules, request):
    if schedules != "own":
        request.getfixturevalue(schedules)
    host, window = signal((4100, 120), "float32"), signal(120, "float32")
    x, w = xp.asarray(host), xp.asarray(window)
    power = abs(xp.fft.rfft(x[::-1] * w, 140, norm="ortho")) ** 2
    assert launches(lambda: xp.evaluate(power)) == 1
    expected = abs(np.fft.rfft(host[::-1].astype(float) * window, 140, norm="ortho"))
    assert_close(np.sqrt(xp.to_numpy(power)), expected, 4)


@pytest.mark.device_only
def test_a_spectrum_that_was_fused_can_still_be_read():
    host = signal((5, 24))
    expected, x = np.fft.fft(host.astype(complex)), xp.asarray(host)
    for together in (False, True):
        spectrum = xp.fft.fft(x)
        size = abs(spectrum)
        xp.evaluate(size, *[spectrum] * together)
        assert_close(xp.to_numpy(size), abs(expected), 4)
        assert_close(xp.to_numpy(spectrum), expected, 4)


def test_a_large_transposed_operand():
    host = signal((640, 420))
    assert_close(xp.to_numpy(xp.fft.fft(xp.asarray(host).T * 2)), np.fft.fft(host.T.astype(complex) * 2), 3)


def test_as_many_axes_as_an_array_can_have():
    check("rfft", signal((2, *[1] * 30, 6), "float32"))


def test_no_axes_give_the_array_itself():
    x = xp.arange(3.0)
    assert xp.fft.fftn(x, axes=()) is xp.fft.ifft2(x, s=(), axes=()) is x


def test_every_name_and_parameter_of_numpy_s():
    for name in np.fft.__all__:
        ours, theirs = (list(inspect.signature(getattr(each.fft, name)).parameters) for each in (xp, np))
        assert ours[: len(theirs)] == theirs


@pytest.mark.parametrize(("name", "n"), [("fft", 12), ("ifft", 11), ("rfft", 22), ("rfft", 16), ("irfft", 9)])
@pytest.mark.device_only
def test_a_transform_waits_until_it_is_needed_and_builds_one_program(name, n, no_recipes):
    host = signal((3, 12), "float32")
    x = xp.asarray(host)
    result = getattr(xp.fft, name)(x * 2, n)
    assert "fft pass" in xp.explain(result, source=False)
    builds = cl.stats().builds
    assert_close(xp.to_numpy(result), getattr(np.fft, name)(host.astype(float) * 2, n), 4)
    assert cl.stats().builds <= builds + 1
