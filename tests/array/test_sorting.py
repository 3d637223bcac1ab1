"""Sorting along axes. The kernels are tested with the schedules."""

import clcore.array as xp
from tests.array.comparing import agree, refuse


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
