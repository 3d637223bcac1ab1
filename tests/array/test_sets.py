"""Distinct elements and membership."""

from tests.array.comparing import agree, refuse


def test_unique():
    agree(
        """
        np.unique(k), np.unique(k, True, True, True), np.unique(holes)
        np.unique(holes, equal_nan=False), np.unique(e, True, True, True)
        np.unique_all(holes), np.unique_counts(k).counts
        np.unique_inverse(i[0]), np.sort(np.unique_values(i))
        np.unique(k % 2, True, True, True, axis=1), np.unique(np.stack([i, i], 1), axis=0)
        """
    )


def test_membership():
    agree(
        """
        np.isin(k, [1, 2]), np.isin(k, np.arange(-50, 50, 2), invert=True), np.isin(odd, odd)
        np.isin(k, []), np.isin(3, i)
        np.isin(i8, np.arange(100, 256, dtype="uint8"))
        np.union1d(i, k), np.intersect1d(i, k), np.intersect1d(i, k, return_indices=True)
        np.setdiff1d(k, i), np.setxor1d(k, i)
        """
    )


def test_bad_arguments():
    refuse(
        """
        np.unique(m, axis=2)
        """
    )
