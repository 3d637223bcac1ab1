"""`reduceat` of the built-in ufuncs."""

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from tests.array.comparing import agree, refuse

RANDOM = np.random.default_rng(5)
INPUTS = {
    "n": RANDOM.integers(-99, 99, (5, 300), "int16"),
    "x": RANDOM.uniform(0.9, 1.1, (5, 300)).astype("float32"),
    "u": np.arange(600, dtype="uint32").reshape(5, 120),
    "k": np.array([0, 7, 7, 299, 3, 200, 32, 290], "int32"),
}


def test_segments_of_any_ufunc_dtype_and_axis():
    agree(
        """
        np.add.reduceat(n, k, 1)
        np.add.reduceat(n.T[::-1], [4, 0, 250], dtype="int8")
        np.add.reduceat(n[:1], [0, 0])
        np.subtract.reduceat(np.flip(u), [3, 3])
        np.add.reduceat(n, [], -1)
        np.add.reduceat(n[:0], k, 1)
        np.add.reduceat(x.astype("float16"), k, 1)
        np.add.reduceat(n[0], k, out=np.zeros(8, "float32"))
        np.maximum.reduceat(np.where(n == 5, np.nan, x), k, 1)
        np.logical_xor.reduceat(n, [1, 3])
        np.subtract.reduceat(n, k, 1)
        np.floor_divide.reduceat(n * 99 + 1, [0, 2])
        np.gcd.reduceat(n[0] * 6, k)
        np.multiply.reduceat(x[0] + 0.01j, k)
        np.multiply.reduceat(np.arange(300, dtype="float32"), [0])
        """,
        ulps=64,
        **INPUTS,
    )


def test_bad_arguments():
    refuse(
        """
        np.add.reduceat(n, [0, 5])
        np.add.reduceat(n, [-1])
        np.add.reduceat(n, k)
        np.add.reduceat(n, k - 1, 1)
        np.add.reduceat(n[:0], [0])
        np.add.reduceat(n, [[0]])
        np.add.reduceat(n, x[0])
        np.add.reduceat(n, [0], 2)
        np.add.reduceat(n[0, 0], [0])
        np.add.reduceat(n, [0], out=np.zeros(3, "int64"))
        np.bitwise_or.reduceat(x, [0])
        np.negative.reduceat(n, [0])
        """,
        **INPUTS,
    )


@pytest.mark.parametrize("schedules", [None, "gpu_schedules"])
def test_float_sums_of_huge_and_tiny_segments_are_accurate(schedules, request):
    schedules and request.getfixturevalue(schedules)
    host, starts = np.full(3_000_000, 0.1, "float32"), np.r_[0:200_000:2, 2_999_000]
    with xp.forbid_host_copies():
        found = xp.add.reduceat(xp.asarray(host), xp.asarray(starts))
    np.testing.assert_allclose(xp.to_numpy(found), np.add.reduceat(host, starts, dtype="float64"), 5e-7)


@pytest.mark.parametrize("name", ["add", "gcd"])
def test_small_arrays_stay_on_the_host(name):
    before, host = cl.stats().launches, INPUTS["n"][:, :9]
    with xp.device_only(False):
        found = getattr(xp, name).reduceat(xp.asarray(host), [5, 1, 4], 1)
    np.testing.assert_array_equal(found.tolist(), getattr(np, name).reduceat(host, [5, 1, 4], 1))
    assert cl.stats().launches == before


def test_powers_of_a_small_array_take_every_element():
    host = INPUTS["x"][0, :50]
    with xp.device_only(False):
        found = xp.power.reduceat(xp.asarray(host), [0])
    np.testing.assert_allclose(found.tolist(), [host[0] ** host[1:].prod(dtype="float64")], 1e-5)
