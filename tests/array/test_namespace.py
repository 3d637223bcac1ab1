"""What the namespace says about itself."""

import numpy as np
import pytest

import clcore.array as xp


def test_the_namespace_lists_only_public_names():
    assert set(dir(xp)) == set(xp.__all__)
    assert "operands" not in dir(xp)
    with pytest.raises(AttributeError, match="has no attribute 'polysum'"):
        _ = xp.polysum
    with pytest.raises(TypeError, match="booleans or numbers"):
        xp.zeros(2, [("x", "i4")], device=xp.get_queue())
    assert xp.ndarray[tuple[int], np.float32].__origin__ is xp.Array
