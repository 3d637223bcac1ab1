"""Window functions, sliding windows and packed bits."""

import numpy as np
import pytest

import clcore.array as xp
from tests.array.comparing import agree, refuse


def test_windows():
    agree(
        """
        np.hanning(8), np.hamming(7), np.blackman(6), np.bartlett(5), np.kaiser(6, 14)
        np.hanning(1), np.hanning(0), np.bartlett(-2), np.i0(np.array([0, -0.5, 8, 30, 85, nan]))
        """,
        ulps=64,
    )


def test_bits():
    agree(
        """
        np.packbits(b), np.packbits(k, 1, "little"), np.packbits(e > 0)
        np.unpackbits(u8), np.unpackbits(u8[None], 0, -3, "little"), np.unpackbits(u8, count=60)
        """
    )
    refuse(
        """
        np.packbits(v)
        np.packbits(b, bitorder="middle")
        np.unpackbits(i)
        np.unpackbits(u8, count=-57)
        """
    )


def test_windows_on_memory_are_read_only():
    a, windows = xp.arange(4), xp.lib.stride_tricks.sliding_window_view
    assert not windows(a, 2, writeable=False).flags.writeable
    with pytest.raises(ValueError, match="cannot be writeable"):
        windows(a, 2, writeable=True)


@pytest.mark.device_only
@pytest.mark.parametrize("is_gpu", [False, True])
def test_sliding_windows_are_reduced_side_by_side_unless_they_are_few(request, is_gpu):
    if is_gpu:
        request.getfixturevalue("gpu_schedules")
    signal = (np.arange(3003) % 7).astype("float32")
    for count, along in [(100, False), (2990, True)]:
        found = xp.correlate(xp.asarray(signal), xp.asarray(signal[:count]))
        assert f"along={along}" in xp.explain(found, source=False)
        np.testing.assert_array_equal(np.asarray(found), np.correlate(signal, signal[:count]))
