"""clcore.scipy.signal beside SciPy's."""

import itertools

import numpy as np
import pytest
import scipy.signal as theirs

import clcore as cl
import clcore.array as xp
from clcore.scipy import signal
from clcore.scipy.signal import _recursion, _windows

MODES = ("full", "same", "valid")
thorough = pytest.mark.thorough


def noise(*shape, dtype="float32"):
    real, imag = np.random.default_rng(shape).standard_normal((2, *shape))
    return (real + 1j * imag if dtype == "complex64" else real * (5 if "int" in dtype else 1)).astype(dtype)


def agree(name, *arguments, tolerance=2e-5, **options):
    with xp.forbid_host_copies():
        found = getattr(signal, name)(*arguments, **options)
    expected = getattr(theirs, name)(*arguments, **options)
    pairs = zip(found, expected, strict=True) if isinstance(expected, tuple) else [(found, expected)]
    for ours, reference in pairs:
        assert type(ours) is xp.Array
        dtype = xp.ones(1).dtype if reference.dtype == "float64" else reference.dtype
        assert (ours.shape, ours.dtype) == (reference.shape, dtype), options
        bound = tolerance * np.nanmax(abs(reference), initial=0)
        np.testing.assert_allclose(np.asarray(ours), reference, rtol=0, atol=bound, err_msg=str(options))


@pytest.fixture(params=["cpu", "gpu"])
def either_schedule(request):
    if request.param == "gpu":
        request.getfixturevalue("gpu_schedules")


@pytest.fixture
def doubles():
    if xp.ones(1).dtype != "float64":
        pytest.skip("the device has no float64")


@pytest.mark.parametrize(
    "dtype", ["float32", *(pytest.param(x, marks=thorough) for x in ("complex64", "int16"))]
)
def test_direct_convolution(dtype):
    for shapes, mode in itertools.product([[(701,), (100,)], [(4, 3, 150), (2, 3, 4)], [(6,), (9,)]], MODES):
        a, b = (noise(*shape, dtype=dtype) for shape in shapes)
        agree("convolve", a, b, mode, "direct")
        agree("correlate", b, a, mode, "direct")


def test_large_images_are_convolved_by_a_stencil(either_schedule):
    image, weights = noise(400, 350), noise(4, 3)
    with cl.profile(quiet=True) as found:
        for mode in MODES:
            agree("convolve2d", image, weights, mode, "symm")
        agree("lfilter", weights.ravel(), np.ones(1, "float32"), image)
    assert sum(launch.name.startswith("stencil") for launch in found.launches) == 4


@pytest.mark.parametrize("name", ["convolve2d", "correlate2d"])
def test_boundaries_in_two_dimensions(name):
    image, weights = noise(7, 140), noise(4, 3)
    for mode in MODES:
        for boundary, fill in [("fill", 2), ("wrap", 0), ("symm", 0)]:
            agree(name, image, weights, mode, boundary, fill)
        agree(name, weights, image, mode)


@pytest.mark.parametrize("dtype", ["float32", pytest.param("complex64", marks=thorough)])
def test_convolution_by_transforms(dtype):
    for mode in MODES:
        agree("fftconvolve", noise(20, 31), noise(6, 5, dtype=dtype), mode)
        agree("fftconvolve", noise(1, 5), noise(3, 31, dtype=dtype), mode, axes=1)
        agree("oaconvolve", noise(2, 1500), noise(1, 12, dtype=dtype), mode)


@thorough
def test_transforms_of_integers_and_of_blocks_in_two_dimensions():
    agree("convolve", noise(50, dtype="int32"), noise(9, dtype="int32"), method="fft")
    agree("oaconvolve", noise(8, 3), noise(1100, 5), "valid")
    agree("correlate", noise(3000), noise(2000))


@pytest.mark.usefixtures("either_schedule")
@pytest.mark.parametrize("dtype", ["float32", pytest.param("complex64", marks=thorough)])
def test_sections_in_blocks_and_in_sequence(dtype):
    sos = theirs.butter(4, 0.05, output="sos").astype(dtype)
    if dtype == "complex64":
        sos *= np.exp(0.3j * np.tile([0, 1, 2], 2)).astype(dtype)
    assert _recursion._plan(sos.reshape(2, 2, 3), xp.zeros((2, 9001), dtype))
    agree("sosfilt", sos, noise(2, 9001), zi=noise(2, 2, 2), tolerance=1e-4)
    agree("sosfilt", sos, noise(3, 50, 23), axis=1, zi=noise(2, 3, 2, 23), tolerance=1e-4)
    spoilt = noise(2, 9001)
    spoilt[0, 2000] = np.nan
    agree("sosfilt", sos, spoilt, tolerance=1e-4)


@pytest.mark.usefixtures("gpu_schedules")
def test_an_integrator_carries_its_state_through_every_level_of_the_scan():
    x = noise(50_000, dtype="int8").astype("float32")
    agree("lfilter", np.float32([1]), np.float32([1, -1]), x, zi=np.float32([7]), tolerance=0)


@pytest.mark.usefixtures("doubles", "gpu_schedules")
def test_blocks_are_as_accurate_as_a_sequence_for_a_filter_that_rings():
    (b, a), x = theirs.butter(6, 0.01), noise(30_000, dtype="float64")
    assert _recursion._plan(np.array([[b, a]]), xp.asarray(x[None]))
    exact = theirs.lfilter(b.astype(np.longdouble), a.astype(np.longdouble), x)
    if exact.itemsize == 8:
        pytest.skip("long double is no wider than double here")
    error = abs(np.asarray(signal.lfilter(b, a, x)) - exact).max()
    assert error < 4 * abs(theirs.lfilter(b, a, x) - exact).max()


def test_transfer_functions():
    x, taps = noise(2, 700), theirs.firwin(31, 0.2).astype("float32")
    comb = [1, *[0] * 40, -0.5]
    for b, a in [
        (taps[14:17], [2, -1]),
        (taps, [2]),
        (taps, [2, -1]),
        ([1], [1, -1.01, 0]),
        ([3], [2]),
        ([1], comb),
    ]:
        b, a = np.float32(b), np.float32(a)
        agree("lfilter", b, a, x, zi=noise(1, max(len(a), len(b)) - 1), tolerance=1e-4)
    agree("lfilter", taps, np.float32([2, -1]), x[:, :5], zi=noise(2, 30))


def test_both_directions():
    x, sos = noise(2, 700) + 3, theirs.butter(3, 0.2, output="sos").astype("float32")
    for padtype in ("odd", "even", "constant", None):
        agree("sosfiltfilt", sos, x, padtype=padtype)
    agree("filtfilt", 2 * sos[1, :3], 2 * sos[1, 3:], x.T, axis=0, padlen=40)


@thorough
@pytest.mark.usefixtures("doubles")
def test_double_coefficients_and_many_sections():
    agree("sosfilt", theirs.butter(9, [0.1, 0.3], "band", output="sos"), noise(20_000), tolerance=1e-11)
    agree("filtfilt", theirs.firwin(21, 0.3), 1, noise(300, dtype="int16"), tolerance=1e-12)


def test_resampling():
    x = noise(90, 2) + 2
    for up, down in [(3, 2), (2, 14), (5, 1), (4, 4)]:
        agree("resample_poly", x, up, down)
    for padtype in ("mean", "line", "wrap", "antireflect"):
        agree("resample_poly", x, 2, 3, window="hamming", padtype=padtype)
    agree("resample_poly", x.T, 3, 4, -1, noise(8), cval=1.5)


@pytest.mark.parametrize("name", _windows._WINDOWS)
def test_windows(name):
    window = (name, 0.7) if name in ("gaussian", "kaiser", "tukey") else name
    for length, is_periodic in itertools.product((1, 2, 8, 9), (False, True)):
        expected = theirs.get_window(window, length, is_periodic)
        np.testing.assert_allclose(_windows.named_window(window, length, is_periodic), expected, atol=1e-14)


def test_spectra():
    x = noise(2, 700) + np.arange(700, dtype="float32") / 100
    agree("welch", x, 50)
    agree("welch", x.T, nperseg=30, nfft=45, detrend="linear", scaling="spectrum", axis=0, average="median")
    agree("spectrogram", x, 50)
    agree("spectrogram", x.T, window=np.hamming(32), noverlap=5, detrend=False, axis=0, mode="complex")


@thorough
def test_spectra_of_complex_signals():
    x = noise(300, dtype="complex64")
    agree("welch", x, nperseg=32, return_onesided=False)
    for mode in ("magnitude", "angle", "phase"):
        agree("spectrogram", x, nperseg=32, return_onesided=False, mode=mode, tolerance=1e-4)


def test_bad_arguments():
    x, sos = noise(20), theirs.butter(2, 0.2, output="sos")
    for call, message in [
        (lambda: signal.convolve(x, x[None]), "dimensionality"),
        (lambda: signal.convolve(noise(2, 5), noise(5, 2), "valid"), "no smaller"),
        (lambda: signal.fftconvolve(noise(2, 5), noise(3, 5), axes=1), "broadcast"),
        (lambda: signal.lfilter([1], [0, 1], x), "a.0. must not be zero"),
        (lambda: signal.sosfilt(2 * sos, x), "all ones"),
        (lambda: signal.sosfilt(sos, x, zi=x), "zi must have"),
        (lambda: signal.sosfiltfilt(sos, x[:9]), "padlen"),
        (lambda: signal.resample_poly(x, 1.5, 1), "positive integers"),
        (lambda: signal.welch(x, window="dpss", nperseg=8), "pass an array"),
        (lambda: signal.welch(x, window="kaiser", nperseg=8), "wrong parameters"),
        (lambda: signal.spectrogram(x, nperseg=8, noverlap=8), "noverlap < nperseg"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_nan_spoils_only_the_sums_that_hold_it():
    x, taps, image = noise(2000), noise(400), noise(3, 3)
    x[1000] = image[1, 1] = np.nan
    expected = np.convolve(x, taps, "same")
    np.testing.assert_allclose(np.asarray(signal.convolve(x, taps, "same")), expected, atol=1e-3)
    agree("convolve2d", image, noise(7, 9))


def test_a_state_or_a_fill_value_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="zi must"):
        signal.lfilter([1, 1, 1], [1, 0.5], noise(6), zi=[1])
    for fill in (1j, [1, 2], []):
        with pytest.raises(ValueError, match="fillvalue"):
            signal.convolve2d([[1]], [[1, 2]], fillvalue=fill)


def test_half_precision_is_rounded_once():
    x = noise(100).astype("float16")
    expected = np.convolve(x.astype(float), x.astype(float))
    found = np.asarray(signal.convolve(x, x, method="direct"))
    assert found.dtype == x.dtype
    np.testing.assert_allclose(found, expected, rtol=5e-4, atol=1e-4)


def test_a_filter_that_rounding_ruins_gives_a_warning():
    x, sharp = noise(300), theirs.butter(4, 0.01)
    for name in ("lfilter", "filtfilt"):
        agree(name, *theirs.butter(4, 0.3), x)
        if xp.ones(1).dtype == "float64":
            agree(name, *sharp, x)
        else:
            with pytest.warns(RuntimeWarning, match="use sosfilt"):
                getattr(signal, name)(*sharp, x)
