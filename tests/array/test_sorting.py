"""Sorting along axes. The kernels are tested with the schedules."""

import numpy as np
import pytest

import clcore.array as xp
from tests.array.comparing import agree, numpy_before, refuse


def test_sort_and_argsort():
    agree(
        """
        np.sort(m), np.sort(m, 0), np.sort(m, None), np.sort(odd, stable=True)
        np.sort(e), np.sort(m[:, :1]), np.sort(z)
        np.argsort(k, stable=True), k.argsort(0, "stable"), v[0].argsort(), np.sort(m, 0).flags.c_contiguous
        m[::2].sort(); m
        np.partition(v, 3)[3], v[np.argpartition(v, -2)[-2]], np.lexsort((i[::-1], i)), np.lexsort(k)
        """
    )


def test_bad_arguments():
    refuse(
        """
        np.sort(m, 2)
        np.sort(v[0])
        np.sort(v, kind="bogo")
        np.partition(v, 7)
        np.lexsort((v, m))
        """
    )


def test_descending_order_keeps_equals_as_they_were():
    x = xp.asarray([1, 3, 1, 3])
    assert xp.argsort(x, descending=True).tolist() == [1, 3, 0, 2]


def test_nan_is_last_in_descending_order_too():
    x = xp.asarray([1, np.nan, 3, -np.inf, 2], "float32")
    np.testing.assert_array_equal(xp.sort(x, descending=True), [3, 2, 1, -np.inf, np.nan])
    assert [each.tolist() for each in xp.top_k(x, 2)] == [[3, 2], [2, 4]]
    assert [each.tolist() for each in xp.top_k(x, 2, mode="smallest")] == [[-np.inf, 1], [3, 0]]


@pytest.mark.skipif(numpy_before("2.6.0"), reason="this NumPy lacks them")
def test_descending_order_and_top_k_are_numpy_s():
    agree(
        """
        np.sort(odd, descending=True, stable=True), np.argsort(k, 0, descending=True, stable=True)
        np.sort((odd + odd[:, None] * 1j).ravel(), descending=True, stable=True), np.sort(b, descending=True)
        np.partition(v, 2, descending=True)[2], v[np.argpartition(v, 2, descending=True)[2]]
        v.partition(2, descending=True); v[2]
        np.top_k(v, 3), np.top_k(m, 2, axis=0, mode="smallest"), np.top_k(m, 7, axis=None), np.top_k(m, 0)
        """
    )
    refuse("np.top_k(v, 8)\nnp.top_k(v, -1)\nnp.top_k(v, 1, mode='middle')\nnp.top_k(v, 1, axis=1)")
