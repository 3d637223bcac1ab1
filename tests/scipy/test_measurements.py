"""The measurements over labels and the distance transform agree with SciPy's."""

import dataclasses

import numpy as np
import pytest
from scipy import ndimage as reference

import clcore.array as xp
from clcore.array.core.engine import engine_for
from clcore.scipy import ndimage

pytestmark = pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")

SUMS = ["sum_labels", "mean", "variance", "standard_deviation", "center_of_mass"]
ORDERS = ["minimum", "maximum", "minimum_position", "maximum_position", "extrema"]
rng = np.random.default_rng(0)
LABELS = rng.integers(-1, 9, (70, 13), "int32").repeat(5, axis=1)
VALUES = (rng.permutation(LABELS.size).reshape(LABELS.shape) - 1000).astype("float32")


def agree(found, expected, tolerance=1e-12):
    if type(found) is xp.Array:
        expected = np.asarray(expected)
        assert found.dtype == (xp.result_type(float) if expected.dtype == "float64" else expected.dtype)
        assert found.shape == expected.shape
        found = xp.to_numpy(found)
    elif isinstance(expected, tuple | list):
        assert type(found) is type(expected)
        for pair in zip(found, expected, strict=True):
            agree(*pair, tolerance)
        return
    tolerance = max(tolerance, 1e-5) if xp.result_type(float) == "float32" else tolerance
    np.testing.assert_allclose(found, expected, rtol=tolerance)


def check(name, *arguments, tolerance=1e-12, **keywords):
    with xp.forbid_host_copies():
        found = getattr(ndimage, name)(*arguments, **keywords)
    agree(found, getattr(reference, name)(*arguments, **keywords), tolerance)


@pytest.mark.parametrize("name", SUMS + ORDERS)
def test_many_regions(name):
    for index in ([1, 2, 3], [8, -1, 3, 3, 4, 40, 0, 5]):
        check(name, VALUES, LABELS, index)


@pytest.mark.parametrize("name", [*SUMS, *ORDERS, "median"])
def test_one_region(name):
    for arguments in ((), (LABELS,), (LABELS, 3)):
        check(name, VALUES, *arguments, tolerance=1e-6)


def test_strips_of_a_gpu(gpu_schedules):
    check("mean", VALUES, LABELS, [1, 2, 7])
    check("maximum", VALUES.ravel(), LABELS.ravel(), [1, 2, 7])


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "uint64", "float16"])
def test_dtypes(dtype):
    for name in ("mean", "minimum", "maximum", "median"):
        check(name, (VALUES + 1000).astype(dtype), LABELS, [2, 1])


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_extremes_without_64_bit_atomics(dtype, monkeypatch):
    planner = engine_for().planner
    monkeypatch.setattr(planner, "machine", dataclasses.replace(planner.machine, int64_atomics=False))
    values = np.random.default_rng(3).integers(-(2**34), 2**34, LABELS.shape).astype(dtype)
    for name in ("minimum", "maximum"):
        found, expected = (getattr(each, name)(values, LABELS, [2, 40, 1]) for each in (ndimage, reference))
        assert found.tolist() == expected.tolist()


def test_labels_broadcast_and_need_not_be_integers():
    check("sum_labels", VALUES, LABELS[0] / np.float32(2), np.float32([[0.5, 3], [0.25, 1]]))


def test_no_regions_and_no_elements():
    assert ndimage.mean(VALUES, LABELS, np.arange(0)).shape == (0,)
    assert ndimage.minimum_position(VALUES, LABELS, np.arange(0)) == []
    assert ndimage.sum(VALUES[:0], LABELS[:0], [1]).tolist() == [0]
    assert np.isnan(ndimage.median(VALUES[:0], LABELS[:0], [1]).item())
    with pytest.raises(ValueError, match="no minimum"):
        ndimage.minimum(VALUES, LABELS, 99)


def test_nans_and_infinities():
    values = np.float32([1, np.nan, -2, np.nan, np.inf, 3, -np.inf, -0.0])
    labels = np.int32([1, 1, 1, 2, 3, 3, 4, 5])
    for name in ("minimum", "maximum", "sum_labels"):
        check(name, values, labels, [1, 2, 3, 4, 5])
    check("minimum", values, labels, 1)


def test_sums_of_many_strips_keep_their_precision():
    values, labels = np.full((400, 500), 0.1, "float32"), np.arange(500, dtype="int32") % 2
    check("mean", values, labels, [0, 1], tolerance=1e-10)


def test_median():
    check("median", VALUES, LABELS, [8, 1, 3, 3, 0])
    assert np.isnan(ndimage.median(VALUES, LABELS, [40, 1])[0].item())


@pytest.mark.thorough
def test_an_index_of_nan_names_an_empty_region():
    assert np.isnan(ndimage.median(VALUES, LABELS, [np.nan, 1])[0].item())
    assert ndimage.histogram(VALUES, 0, 900, 2, LABELS, [np.nan, 1])[0].tolist() == [0, 0]


def test_histogram():
    check("histogram", VALUES, -500, 2000, 10)
    check("histogram", VALUES, -500, 2000, 10, LABELS, 2)
    expected = reference.histogram(VALUES, -500, 2000, 10, LABELS, [5, 1])
    agree(ndimage.histogram(VALUES, -500, 2000, 10, LABELS, [5, 1, 40]), np.stack([*expected, [0] * 10]))


@pytest.mark.parametrize("shape", [(), (50,), (9, 40), (5, 6, 7)])
def test_find_objects(shape):
    labels = np.random.default_rng(1).integers(-2, 60, shape, "int32")
    for most in (0, 7, 70):
        assert ndimage.find_objects(labels, most) == reference.find_objects(labels, most)


@pytest.mark.parametrize(
    "shape", [(150,), (1, 1), (67, 131), pytest.param((9, 20, 11), marks=pytest.mark.thorough)]
)
@pytest.mark.parametrize("is_sampled", [False, True])
def test_distances_and_indices(shape, is_sampled):
    rng, sampling = np.random.default_rng(2), [1.5, 0.25, 2][: len(shape)] if is_sampled else None
    for density in (0, 0.5, 0.98, 0.9995, 1):
        check("distance_transform_edt", rng.random(shape) < density, sampling, return_indices=True)


def test_distances_into_arrays():
    image = LABELS > 0
    distances, indices = xp.empty(image.shape), xp.empty((2, *image.shape), "int32")
    assert ndimage.distance_transform_edt(image, None, True, True, distances, indices) is None
    agree((distances, indices), reference.distance_transform_edt(image, return_indices=True))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ndimage.mean([1, 2], [1, 2, 3], [1]), ValueError, "broadcast"),
        (lambda: ndimage.mean([1j], [1], [1]), TypeError, "Complex"),
        (lambda: ndimage.histogram([1], 0, 1, 2, index=1), ValueError, "needs labels"),
        (lambda: ndimage.histogram([1], 1, 0, 2), ValueError, "min <= max"),
        (lambda: ndimage.find_objects([1.5]), TypeError, "must be integers"),
        (lambda: ndimage.distance_transform_edt([1], 0), ValueError, "not zero"),
        (lambda: ndimage.distance_transform_edt([1], [1, 2]), RuntimeError, "sampling must have length"),
        (lambda: ndimage.distance_transform_edt([1], distances=np.ones(1)), TypeError, "clcore array"),
        (
            lambda: ndimage.distance_transform_edt([1], distances=xp.ones(2)),
            RuntimeError,
            "must have the shape",
        ),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
