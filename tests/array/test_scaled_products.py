"""A product agrees with NumPy's, from left to right, though parts of a row overflow and underflow."""

import numpy as np
import pytest

import clcore.array as xp
from tests.array.comparing import HAS_FLOAT64, agree, needs_float64

DTYPES = ["float16", "float32", "complex64", pytest.param("float64", marks=needs_float64)]


def seesaw(dtype, *shape):
    """Large and small factors in turn along every even axis, so that all running products stay in range."""
    large = 2.0 ** (np.finfo(dtype).maxexp // 2)
    values = np.where(np.indices(shape).sum(0) % 2, 1 / large, large).astype(dtype)
    return values * (1j if values.dtype.kind == "c" else -1)


@pytest.fixture(params=["own", "gpu"])
def schedules(request):
    if request.param == "gpu":
        request.getfixturevalue("gpu_schedules")


def test_the_factors_of_a_zero_and_of_a_one():
    agree(
        """
        np.prod(np.arange(304.))
        np.prod(np.array([2., .5] * 1100))
        np.nanprod(np.array([2., .5, nan, 1] * 1100))
        np.multiply.reduce(np.array([2., .5] * 1100), where=np.arange(2200) > 0)
        np.multiply.accumulate(np.array([2., .5] * 1100))
        """
    )


@pytest.mark.usefixtures("schedules")
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_axis(dtype):
    agree("x.prod(), x.prod(0), x.prod(1), x.reshape(-1)[:2200].cumprod()", x=seesaw(dtype, 2, 2200))


@pytest.mark.usefixtures("schedules")
def test_rows_that_are_split_between_work_groups():
    # The large factors alone have an exponent of 2**26.
    x = seesaw("float32", 1 << 21) * np.where(np.arange(1 << 21) == 5, 3, 1).astype("float32")
    agree("x.prod(), y.prod(0), x.cumprod()[-9:]", x=x, y=seesaw("float32", 4096, 64))


@pytest.mark.usefixtures("schedules")
def test_the_ends_of_the_range():
    info = np.finfo("float32")
    rows = [
        [info.max, info.tiny],
        [0, np.inf],
        [-0.0, 3],
        [np.inf, -2],
        [np.nan, 0],
        [1e30, 1e30],
        [1e-30, -1e-30],
    ]
    agree("x.prod(1)", x=np.pad(np.array(rows, "float32"), [(0, 0), (0, 38)], constant_values=1))


def test_a_determinant():
    large = 2.0 ** (1000 if HAS_FLOAT64 else 100)
    assert float(xp.linalg.det(xp.asarray(np.diag([large] * 3 + [1 / large] * 3)))) == 1
