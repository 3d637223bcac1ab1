"""A view is refused exactly when one of its elements would lie outside the storage."""

from itertools import product

import pytest

import clcore.array as xp

STRIDES = (0, 1, -1, 3, -4, 11, 1 << 62, -(1 << 63), (1 << 63) - 1)


def test_bounds_agree_with_unbounded_integers():
    x = xp.zeros(12, "float32")
    for shape in [(1, 1), (2, 1), (3, 4), (5, 2)]:
        for strides, offset in product(product(STRIDES, repeat=2), (-1, 0, 3, 8, 11, 12)):
            corners = product(*[(0, extent - 1) for extent in shape])
            if all(0 <= offset + i * strides[0] + j * strides[1] < 12 for i, j in corners):
                assert x._view(shape, strides, offset).shape == shape
            else:
                with pytest.raises(ValueError, match="outside"):
                    x._view(shape, strides, offset)
