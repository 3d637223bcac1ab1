"""Long signals are convolved by the stencil kernel, which the short ones of other tests never reach."""

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from tests.array.comparing import agree

pytestmark = pytest.mark.device_only
LENGTH = (1 << 17) + 301
random = np.random.default_rng(0)
# Sums of small integers are exact in any order.
INPUTS = {"a": random.integers(-9, 10, LENGTH).astype("f4"), "taps": random.integers(-9, 10, 40).astype("f4")}


def test_long_signals():
    agree(
        """
        [np.convolve(a, taps[:n], mode) for n in (1, 7, 40) for mode in ("full", "same", "valid")]
        np.convolve(taps, a[::-1], "same"), np.correlate(taps[::2], a, "full"), np.correlate(a * 2, taps) + 1
        np.convolve(a.astype("int32") * 2**26, taps.astype("int32"), "same")
        taps[[0, -1]] = inf; np.convolve(abs(a) + 1, taps), np.convolve(abs(a) + 1, taps, "same")
        a[[0, 999, -1]] = nan; np.convolve(a, taps, "same"), np.convolve(a, taps, "valid")
        """,
        **INPUTS,
    )


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_padding_takes_no_pass_of_its_own(mode):
    signal = xp.asarray(INPUTS["a"])
    xp.evaluate(signal)
    with cl.profile(quiet=True) as found:
        xp.evaluate(xp.convolve(signal, INPUTS["taps"], mode))
    assert [launch.name for launch in found.launches if launch.nbytes > LENGTH] == ["stencil"]
