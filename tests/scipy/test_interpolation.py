"""Splines and geometric transforms agree with SciPy's."""

import numpy as np
import pytest
from scipy import ndimage as reference

import clcore.array as xp
from clcore.scipy import ndimage

MODES = ["constant", "nearest", "mirror", "reflect", "wrap", "grid-constant", "grid-wrap", "grid-mirror"]
rng = np.random.default_rng(0)
IMAGE, VOLUME = rng.random((19, 23), "float32"), rng.random((13, 15, 14), "float32")


def check(name, image, *arguments, **keywords):
    with xp.forbid_host_copies():
        found = getattr(ndimage, name)(xp.asarray(image), *arguments, **keywords)
    expected = getattr(reference, name)(image, *arguments, **keywords)
    assert found.dtype == (xp.result_type(float) if expected.dtype == "float64" else expected.dtype)
    assert found.shape == expected.shape
    tolerance = 1e-12 if found.dtype == "float64" else 3e-5 * max(1, np.abs(expected).max(initial=0))
    np.testing.assert_allclose(xp.to_numpy(found), expected, rtol=0, atol=tolerance, err_msg=str(keywords))


@pytest.mark.parametrize(
    "order", [0, 1, 3, 4, *(pytest.param(k, marks=pytest.mark.thorough) for k in (2, 5))]
)
def test_every_mode_far_beyond_the_edges(order):
    line, points = IMAGE[0], np.arange(-100, 120, 0.25, "float32")[None]
    for mode in MODES:
        check("map_coordinates", line, points, float, order, mode, cval=1.5)
        for size in (1, 2, 3):
            check("map_coordinates", line[:size], points, float, order, mode, cval=1.5, prefilter=False)


@pytest.mark.parametrize("order", range(2, 6))
def test_spline_filter(order):
    image = np.random.default_rng(1).random((140, 300), "float32")
    for mode in MODES:
        check("spline_filter", image, order, mode=mode)
    for size in (1, 2, 3):
        check("spline_filter1d", VOLUME[:, :size], order, 1, mode="mirror")
        check("spline_filter1d", VOLUME[:, :size], order, 1, mode="grid-wrap")


def test_pieces_of_a_gpu(gpu_schedules):
    check("spline_filter", np.tile(IMAGE, (4, 4)), 5)


@pytest.mark.parametrize("order", [1, 3, *(pytest.param(k, marks=pytest.mark.thorough) for k in (0, 2, 5))])
@pytest.mark.filterwarnings("ignore:It is recommended")
def test_transforms_of_an_image(order):
    for mode in MODES:
        options = {"order": order, "mode": mode, "cval": -1}
        check("rotate", IMAGE, 33, **options)
        check("rotate", IMAGE, -270, reshape=False, **options)
        check("shift", IMAGE, (2.5, -30.25), **options)
        check("zoom", IMAGE, (1.7, 0.6), **options)
        check("zoom", IMAGE, 2, grid_mode=True, **options)
        check("affine_transform", IMAGE, [[1, 0.5, -3], [-0.25, 2, 1], [0, 0, 1]], **options)
        check("affine_transform", IMAGE, [0.5, -2], (1, 20), (30, 9), **options)


@pytest.mark.thorough
def test_volumes():
    check("rotate", VOLUME, 20, axes=(2, 0))
    check("zoom", VOLUME, (0.5, 1, 1.5), mode="nearest")
    check(
        "affine_transform", VOLUME, [[1, 0], [0.5, 0.5], [0, 1]], 0.25, (9, 20), order=1, mode="grid-constant"
    )


@pytest.mark.thorough
def test_four_dimensions():
    check("shift", VOLUME.reshape(13, 3, 5, 14), (0.5, -0.25, 1, 2), order=2, mode="mirror")


def test_a_stack_of_planes():
    check("rotate", VOLUME, 20, axes=(0, 1), order=1)


def test_integers_round_and_saturate():
    check("shift", np.uint8([0, 0, 255, 255, 0, 1, 7]), 0.25)
    check("shift", np.int8([-3, -2, 1, 2, 7]), 0.5, order=1)


def test_complex_numbers():
    check("shift", IMAGE[0] + 1j * IMAGE[1], 3.5, mode="grid-constant", cval=1 - 2j)


def test_output_may_be_the_input():
    image = xp.asarray(IMAGE)
    assert ndimage.shift(image, (1, 2), output=image, order=1) is image
    np.testing.assert_allclose(xp.to_numpy(image), reference.shift(IMAGE, (1, 2), order=1))


def test_zoom_keeps_the_last_element():
    for size in range(2, 40):
        assert ndimage.zoom(np.ones(size, "float32"), 4.7, order=1)[-1].item() == 1


def test_coordinates_that_are_not_finite():
    points = np.float32([[np.nan, np.inf, -np.inf, 1]])
    for mode, expected in {"mirror": [9, 9, 9, 2], "nearest": [9, 3, 1, 2], "constant": [9, 9, 9, 2]}.items():
        assert ndimage.map_coordinates(np.float32([1, 2, 3]), points, float, 1, mode, 9).tolist() == expected


def test_empty_arrays():
    check("zoom", IMAGE[:0], 2)
    check("map_coordinates", IMAGE, np.empty((2, 0, 3), "float32"))
    check("spline_filter", IMAGE[:0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ndimage.shift(IMAGE, 1, order=6), RuntimeError, "from 0 to 5"),
        (lambda: ndimage.shift(IMAGE, 1, mode="edge"), RuntimeError, "mode not supported"),
        (lambda: ndimage.shift(IMAGE, 1, cval=1j), TypeError, "complex cval"),
        (lambda: ndimage.shift(IMAGE, 1, output=xp.ones(3)), RuntimeError, "output shape"),
        (lambda: ndimage.rotate(IMAGE, 1, axes=(0, -2)), ValueError, "two different axes"),
        (lambda: ndimage.map_coordinates(IMAGE, [[1]]), RuntimeError, "coordinates must"),
        (lambda: ndimage.map_coordinates([], [[1]], mode="wrap"), ValueError, "empty input"),
        (lambda: ndimage.affine_transform(IMAGE, np.ones((3, 3))), ValueError, "homogeneous"),
        (lambda: ndimage.affine_transform(IMAGE, np.ones((2, 1))), RuntimeError, "a column for each"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dtype", ["int32", pytest.param("uint64", marks=pytest.mark.thorough)])
def test_large_labels_are_moved_unchanged(dtype):
    labels = np.arange(12, dtype=dtype).reshape(3, 4) + 2**30
    expected = np.pad(labels[:-1], [(1, 0), (0, 0)], constant_values=3)
    assert ndimage.shift(labels, (1, 0), order=0, cval=2.5).tolist() == expected.tolist()
    assert ndimage.rotate(labels, 90, order=0).tolist() == np.rot90(labels).tolist()
    odd = np.full(4, 2**23 + 1, dtype)
    assert ndimage.shift(odd, 0, order=1).tolist() == odd.tolist()
