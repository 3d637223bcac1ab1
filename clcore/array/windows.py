"""Windows for signal processing."""

from __future__ import annotations

import math

from clcore.array import ufuncs
from clcore.array._support.dtype_rules import KIND, inexact_dtype, working_dtype
from clcore.array._support.operands import ArrayLike, as_array, as_dtype
from clcore.array.control import DeviceLike
from clcore.array.core.ndarray import Array
from clcore.array.ranges import arange

__all__ = ["bartlett", "blackman", "hamming", "hanning", "i0", "kaiser"]

_BESSEL_POINTS = 128


def _positions(count: int, device: DeviceLike) -> Array:
    """Return points that are evenly spaced from -1 to 1 and exactly symmetric. A single point is 0."""
    return arange(1 - count, max(count, 1 - count), 2, device=device) / max(count - 1, 1)


def _cosines(count: int, device: DeviceLike, constant: float, *weights: float) -> Array:
    angles = _positions(count, device) * math.pi
    terms = [weight * ufuncs.cos(angles * order) for order, weight in enumerate(weights, 1)]
    return sum(terms[1:], terms[0] + constant)


def hanning(M: int, *, device: DeviceLike = None) -> Array:
    """The Hann window of M points."""
    return _cosines(M, device, 0.5, 0.5)


def hamming(M: int, *, device: DeviceLike = None) -> Array:
    """The Hamming window of M points."""
    return _cosines(M, device, 0.54, 0.46)


def blackman(M: int, *, device: DeviceLike = None) -> Array:
    """The Blackman window of M points."""
    return _cosines(M, device, 0.42, 0.5, 0.08)


def bartlett(M: int, *, device: DeviceLike = None) -> Array:
    """The triangular window of M points, which is 0 at both ends."""
    return 1 - abs(_positions(M, device))


def kaiser(M: int, beta: float, *, device: DeviceLike = None) -> Array:
    """The Kaiser window of M points. A larger `beta` makes it narrower."""
    positions = _positions(M, device)
    return i0(beta * ufuncs.sqrt(1 - positions * positions)) / i0(as_array(beta, positions._engine))


def i0(x: ArrayLike) -> Array:
    """The modified Bessel function of the first kind and order 0."""
    x = as_array(x)
    if KIND[x.dtype] == "c":
        raise TypeError("i0 not supported for complex values")
    dtype = inexact_dtype(x)
    size = abs(as_dtype(x, working_dtype(dtype)))
    # It is the mean of exp(x cos t) over t. The integrand is periodic, so the midpoint rule is exact to
    # rounding for every x whose result is finite. exp(x) is taken out, which leaves cos t - 1 = -2 sin²(t/2).
    midpoints = arange(_BESSEL_POINTS, dtype=size.dtype, device=x.device) + 0.5
    halves = midpoints * (math.pi / 2 / _BESSEL_POINTS)
    scaled = ufuncs.exp(ufuncs.minimum(size, 1000)[..., None] * (-2 * ufuncs.sin(halves) ** 2)).mean(-1)
    return as_dtype(scaled * ufuncs.exp(size), dtype)
