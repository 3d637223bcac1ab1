"""ufunc.at gives NumPy's results in NumPy's order, in a number of launches that repeats do not raise."""

import ml_dtypes
import numpy as np
import pytest

import clcore.array as xp
from clcore.array._indexing import updates
from clcore.array.core.errors import HostOnlyError
from tests.array.comparing import agree, launches, needs_float64, numpy_before, refuse


@pytest.fixture(params=["in turn", "sorted"])
def either_way(request, monkeypatch):
    """Both ways to keep the order, on any device. A GPU sorts all but a few updates."""
    monkeypatch.setattr(updates, "is_parallel", lambda places: request.param == "sorted")


def test_updates_of_one_element_happen_in_order(either_way):
    agree(
        """
        np.floor_divide.at(k, (i, 1), np.array([2, -3, 5, -1, 2, 7, 3])); k
        np.subtract.at(h[::-1], i, h); h
        np.left_shift.at(u8, i, u8 % 3); u8
        np.logical_xor.at(b, i, b); b
        np.negative.at(f.T, i); f
        np.maximum.at(z, i, z[::-1]); z
        """
    )


def test_each_update_is_computed_in_the_promoted_dtype():
    agree(
        """
        np.add.at(u8, i, [300]); u8
        np.floor_divide.at(u8, i, [-3]); u8
        np.add.at(k, i, -0.75); k
        a = k.astype("int32"); np.maximum.at(a, ([0, 0], [1, 1]), [2**32 - 7, -9]); a
        np.less.at(k, i, 1); k
        np.add.at(u8, slice(2, 5), [300]); u8
        np.multiply.at(v, b, 2); v
        np.multiply.at(v, [], 2); v
        """
    )
    if numpy_before("2.6.0"):  # Later releases refuse a Python integer that does not fit.
        agree("""
            np.add.at(u8, i, 300); u8
            np.floor_divide.at(u8, i, -3); u8
            np.add.at(u8, slice(2, 5), 300); u8
        """)


def test_ufuncs_of_several_ops_run_as_one_formula():
    agree("np.power.at(k, i, [1, 2, 0, 3, 1]); k\nnp.deg2rad.at(f, i); f\nnp.bitwise_count.at(i8, i); i8")


@needs_float64
def test_a_long_float_sum_rounds_as_numpy_does():
    if xp.get_queue().device.summary.is_gpu:
        pytest.skip("a GPU adds many floats in no fixed order")
    values = np.random.default_rng(0).normal(size=200_000)
    agree(
        "a = np.zeros(3, 'f4'); np.add.at(a, index, values); a", values=values, index=np.arange(200_000) % 3
    )


def test_an_unsigned_64_bit_array_takes_python_integers_exactly():
    a = xp.asarray(np.array([2**60 + 1, 1], "uint64"))
    xp.add.at(a, [0, 0], 1)
    xp.bitwise_or.at(a, [1], 6)
    assert a.tolist() == [2**60 + 3, 7]


@pytest.mark.parametrize("distinct", [1, 10])
def test_repeats_add_no_launches(either_way, distinct):
    count = 20_000
    index, values = np.arange(count) % distinct, np.random.default_rng(0).integers(1, 1 << 40, count) | 1
    expected, got = np.ones(10, "int64"), xp.asarray(np.ones(10, "int64"))
    np.multiply.at(expected, index, values)
    assert launches(lambda: xp.multiply.at(got, index, values)) <= 20
    np.testing.assert_array_equal(got, expected)


def test_it_works_in_eager_mode():
    a = xp.asarray(np.array([7, 7], "int16"))
    with xp.eager():
        xp.square.at(a, [0, 0])
        assert not (a + 1)._is_pending
    assert a.tolist() == [7**4, 7]


def test_mistakes():
    refuse(
        """
        np.power.at(k, i, -1)
        np.bitwise_or.at(v, i, 1)
        np.multiply.at(v, i, w[:2])
        np.multiply.at(np.broadcast_to(v, (2, 7)), [0], 2)
        np.negative.at(v, i, 1)
        np.add.at([1], [0], 1)
        """
    )


def test_only_numpy_can_update_its_own_array():
    host = np.zeros(2, "int32")
    np.add.at(host, xp.asarray([1, 1]), 2)
    assert host.tolist() == [0, 4]
    with pytest.raises(HostOnlyError, match="NumPy array"):
        xp.indexing.checked_target(host)


UFUNCS = sorted(
    {getattr(xp, name).__name__ for name in xp.ufuncs.__all__ if hasattr(getattr(xp, name), "at")}
)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float16", ml_dtypes.bfloat16, "f4", "c8"])
@pytest.mark.parametrize("name", UFUNCS)
def test_every_ufunc_takes_few_launches(name, dtype):
    start, index = np.array([0.75, 2, 3]).astype(dtype), np.array([0, 1, 0, 1, 0])
    others = [np.array([2, 1, 3, 2, 1]).astype(dtype)][: getattr(np, name).nin - 1]
    expected, wide, got = start.copy(), start.astype("int64" if dtype == "int8" else dtype), xp.asarray(start)
    try:
        with np.errstate(all="raise", under="ignore"):
            getattr(np, name).at(expected, index, *others)
            getattr(np, name).at(wide, index, *others)
    except (TypeError, FloatingPointError):
        pytest.skip("NumPy has no defined answer")
    if (
        dtype == "int8"
        and wide.max() > 127
        and getattr(np, name)(start, *[start] * len(others)).dtype.kind == "f"
    ):
        pytest.skip("casting a float that an integer dtype cannot hold is undefined in NumPy")
    assert launches(lambda: getattr(xp, name).at(got, index, *others)) <= 3
    got, expected = (np.asarray(x).astype("complex128") for x in (got, expected))
    np.testing.assert_allclose(got, expected, rtol=0.02 if start.itemsize == 2 else 1e-4, atol=1e-6)
