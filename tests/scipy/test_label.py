"""`label` numbers components as SciPy does."""

import numpy as np
import pytest
from scipy import ndimage as reference

import clcore.array as xp
from clcore.scipy import ndimage


def check(image, structure=None):
    expected, count = reference.label(image, structure)
    with xp.forbid_host_copies():
        found = ndimage.label(xp.asarray(image), structure)
    assert found[1] == count
    assert type(found[1]) is int
    np.testing.assert_array_equal(xp.to_numpy(found[0]), expected, strict=True)


@pytest.mark.parametrize(
    "shape", [(1,), (200,), (1, 1), (70, 1), (37, 64), (40, 97), (7, 9, 33), (3, 4, 5, 6)]
)
def test_random_images_and_structures(shape):
    rng = np.random.default_rng(0)
    for density in (0, 0.15, 0.4, 0.6, 0.9, 1):
        image, half = rng.random(shape) < density, rng.random((3,) * len(shape)) < 0.25
        for structure in (None, np.ones_like(half), np.zeros_like(half), half | np.flip(half)):
            check(image, structure)


def test_long_chains():
    snake = np.zeros((301, 130), bool)
    snake[:, ::2] = snake[0, 1::4] = snake[-1, 3::4] = True
    check(snake)
    check(snake.T)


@pytest.mark.parametrize(
    "image", [np.ones(()), np.zeros(()), np.ones((0, 3)), np.array([0.5, 0, np.nan, -1])]
)
def test_scalars_empty_arrays_and_floats(image):
    check(image.astype("float32"))


def test_output():
    image, out = xp.asarray([[1, 0, 1], [1, 0, 0]]), xp.zeros((3, 2), "uint8").T
    assert ndimage.label(image, output=out) == 2
    assert out.tolist() == [[1, 0, 2], [1, 0, 0]]
    assert ndimage.label(image, output="int16")[0].dtype == "int16"
    with pytest.raises(ValueError, match="output shape"):
        ndimage.label(image.T, output=out)
    with pytest.raises(RuntimeError, match="int8 cannot hold 128 labels"):
        ndimage.label([1, 0] * 128, output="int8")


@pytest.mark.parametrize(
    ("structure", "error", "message"),
    [
        ([1, 1, 1], RuntimeError, "input's rank"),
        (np.ones((3, 5)), ValueError, "3 long"),
        (np.tri(3), ValueError, "not symmetric"),
    ],
)
def test_bad_structures(structure, error, message):
    with pytest.raises(error, match=message):
        ndimage.label([[1]], structure)
