"""Finding and choosing elements."""

from tests.array.comparing import agree, refuse


def test_where_and_select():
    agree(
        """
        np.where(b, v, w), np.where(b, 1, 0.5), np.where(f > 0, f, 0)
        np.where(i, i8, u8), np.where(True, [1, 2], 3)
        np.select([v > 1, v > 0], [v, i], -1), np.piecewise(v, [v < 0], [lambda x: -x, 2])
        """
    )


def test_nonzero():
    agree(
        """
        np.where(b), np.nonzero(k), odd.nonzero(), np.nonzero(e)
        np.argwhere(t > 1), np.argwhere(v[0]), np.flatnonzero(k)
        """
    )


def test_searchsorted():
    agree(
        """
        np.searchsorted([0, 1, 1, 3], i), np.searchsorted([0, 1, 1, 3], i, "right"), np.searchsorted(v[:0], m)
        np.searchsorted(np.sort(odd), odd), v.searchsorted(0.1, sorter=v.argsort())
        np.arange(9)[::2].searchsorted(v * 4)
        np.digitize(i, [0, 2, 3]), np.digitize(i, [3, 2, 0], right=True)
        """
    )


def test_bad_arguments():
    refuse(
        """
        np.where(b, v)
        np.where(b, m, 0)
        np.nonzero(v[0])
        np.select([v], [v])
        np.searchsorted(m, 0)
        np.searchsorted(v, 0, "middle")
        np.digitize(v, [0, 2, 1])
        """
    )
