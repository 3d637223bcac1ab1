"""Inputs on which other array libraries have given their users wrong answers."""

import numpy as np
import pytest

import clcore.array as xp
from tests.array.comparing import DEFAULT_FLOAT, agree, refuse


def test_empty_arrays():
    agree(
        """
        a = np.zeros((3, 0), "float32"); a * 2, a.sum(axis=1)
        """
    )


def test_memory_order_and_strides():
    agree(
        """
        a = np.arange(6).reshape(2, 3); a - np.asfortranarray(a), s + s.T
        a = np.array(range(7)); a[::-1], a[5:0:-2], a[1:4:-1], np.array(range(8), "float32")[1:4] + 1
        """
    )


def test_fusion_keeps_aliasing():
    agree(
        """
        a = np.array([1, 2, 3]); c = a + 1; view = a[:]; a[0] = 9; a[1:] = a[:-1].copy(); c, view, a
        part = v[2:5]; part += 1; v
        twice = v * 2; v[0] = 9; twice
        """
    )


def test_arithmetic_keeps_nan():
    agree(
        """
        a = np.array([nan, inf, 1.0]); a != a, a - a, a * 0
        """
    )


def test_integer_division():
    agree(
        """
        a // c, a % c
        """,
        a=np.array([-7, 7, 16777217, 5, -(2**31)], "int32"),
        c=np.array([2, -2, 1, 0, -1], "int32"),
    )


def test_booleans():
    agree(
        """
        a = np.array([3, -1, 4]); mask = a > 0; mask, ~mask, mask + mask, mask.sum(), a[mask]
        (np.ones(1000) > 0).sum(), bool(np.array([5.0]).sum() < 1)
        """
    )


def test_narrow_dtypes_stay_narrow():
    agree(
        """
        np.array([0.5, 60000], "float16") * 2, np.ones(2, "float32") * 0.5
        np.ones(2, "int8") + 1, np.maximum(f, 0)
        """
    )


def test_std_divides_by_the_count():
    agree(
        """
        v.std()
        """,
        ulps=4,
    )


def test_errors():
    refuse(
        """
        np.zeros((3, 0), "float32").max()
        bool(np.array([1, 2]) > 0)
        np.zeros((-2, -3))
        np.ones(2, "int8") + 300
        """
    )


@pytest.mark.parametrize("place", [0, 500, 999])
def test_extremes_keep_nan(place):
    ones = np.ones(1000, "float32")
    ones[place] = np.nan
    agree("a.max(), a.min(), np.maximum(a, 0), a.argmax()", a=ones)


def test_host_arrays_in_either_order_agree():
    host = np.arange(6).reshape(2, 3)
    difference = np.asarray(xp.asarray(host) - xp.asarray(np.asfortranarray(host)))
    assert difference.dtype == host.dtype
    assert not difference.any()


def test_more_elements_than_32_bits_count():
    assert int(xp.broadcast_to(xp.asarray(np.uint8(1)), (2**31 + 3,)).sum()) == 2147483651


def test_a_device_without_double_precision(run_python):
    run_python(
        """
        import numpy as np, pytest
        from clcore.runtime.info import summary

        def masked(device, summarize=summary.summarize):
            facts = summarize(device)
            return facts._replace(dtypes=tuple(name for name in facts.dtypes if name != "float64"))

        summary.summarize = masked
        import clcore.array as xp

        x, counts = xp.asarray(np.ones(3, "float32")) * 0.1, xp.arange(3)
        results = [x, x.mean(), counts / 2, counts.std(), xp.sqrt(2), xp.linspace(0, 1, 3), xp.asarray([0.5])]
        assert {result.dtype.name for result in results} == {"float32"}
        assert "double" not in xp.explain(*results)
        assert x.tolist() == [np.float32(0.1)] * 3
        assert np.polysub(x, [1.0]).dtype == "float32"  # NumPy works this out in float64, on the host.
        with pytest.warns(xp.PrecisionWarning):
            assert (np.ones(3) + x).dtype == "float32"
        with pytest.raises(TypeError, match="no double precision"):
            xp.zeros(3, xp.float64)
        """
    )


def test_more_operands_than_a_kernel_takes():
    assert sum(xp.asarray(np.ones(4, DEFAULT_FLOAT)) for _ in range(1000)).tolist() == [1000] * 4
