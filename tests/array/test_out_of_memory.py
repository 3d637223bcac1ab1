"""Arrays that do not fit in the device's memory."""

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp


def test_running_out_of_memory_loses_nothing():
    host = np.arange(1 << 18, dtype="float32")
    x, pool = xp.asarray(host), xp.get_pool()
    pending = x + 1
    pool.limit = pool.used_bytes + 1024
    try:
        with pytest.raises(cl.OutOfMemoryError, match=str(host.nbytes)):
            xp.evaluate(pending)
        with pytest.raises(MemoryError):
            x[1:] = 0  # It must first save what `pending` reads.
    finally:
        pool.limit = None
    np.testing.assert_array_equal(pending, host + 1)
    np.testing.assert_array_equal(x, host)


def test_impossible_sizes_are_refused_at_once():
    for make in (xp.zeros, xp.empty, xp.ones):
        with pytest.raises(MemoryError):
            make(1 << 50, "uint8")
        with pytest.raises(ValueError, match="too big"):
            make((1 << 40, 1 << 40))
        with pytest.raises(ValueError, match="at most 32 axes"):
            make((1,) * 33)
