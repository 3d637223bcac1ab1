"""NumPy definitions for the ops that have no ufunc of their own. Callers silence floating-point warnings."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

NDArray: TypeAlias = "np.ndarray[Any, Any]"


def each(function: Callable[..., Any]) -> Callable[..., Any]:
    """Apply a function of Python numbers to every element, keeping the first operand's dtype."""

    def mapped(*operands: NDArray) -> Any:
        return np.frompyfunc(function, len(operands), 1)(*operands).astype(operands[0].dtype)

    return mapped


def _unsigned(a: NDArray) -> NDArray:
    return a.view(f"u{a.itemsize}")


def truncate_divide(a: NDArray, b: NDArray) -> Any:
    return (a - np.fmod(a, b)) // b


def power(a: NDArray, b: NDArray) -> Any:
    if a.dtype.kind == "f":
        # NumPy turns an exponent that is 0.5 throughout into sqrt, which differs at -0.0 and -inf.
        return np.where(b == 0.5, np.where(np.isinf(a), np.inf, np.sqrt(a) + 0), np.power(a, b))
    return np.where((b < 0) & (np.abs(a) != 1), 0, np.power(a, np.where(b < 0, b & 1, b)))


def powr(a: NDArray, b: NDArray) -> Any:
    return np.where(np.isnan(b * np.log(a)), np.nan, np.power(np.abs(a), b))


def rootn(a: NDArray, b: NDArray) -> Any:
    # The exponent is divided exactly: a large a would magnify the rounding of 1 / b.
    mantissa, exponent = np.frexp(np.abs(a))
    whole, rest = np.divmod(exponent, b)
    root = np.ldexp((2 * mantissa) ** (1 / b) * np.exp2((rest - 1.0) / b), whole)
    odd = b % 2 == 1
    return np.where((b == 0) | ((a < 0) & ~odd), np.nan, np.where(odd, np.copysign(root, a), root))


def multiply_high(a: NDArray, b: NDArray) -> Any:
    return each(lambda x, y: x * y >> 8 * a.itemsize)(a, b)


def count_leading_zeros(a: NDArray) -> Any:
    return 8 * a.itemsize - each(int.bit_length)(_unsigned(a))


def popcount(a: NDArray) -> Any:
    return np.bitwise_count(_unsigned(a))


def rotate_left(a: NDArray, b: NDArray) -> Any:
    bits = 8 * a.itemsize
    count = _unsigned(b) % bits
    return _unsigned(a) << count | _unsigned(a) >> bits - count


def _to_odd(nearest: NDArray, error: NDArray) -> Any:
    """Turn a float rounded to nearest into one rounded to odd, which avoids double rounding errors later."""
    adjust = np.isfinite(nearest) & (error != 0) & (_unsigned(nearest) & 1 == 0)
    return np.where(adjust, np.nextafter(nearest, np.copysign(np.inf, error).astype(nearest.dtype)), nearest)


def _sum_to_odd(a: NDArray, b: NDArray) -> Any:
    total = a + b
    addend = total - a
    return _to_odd(total, (a - (total - addend)) + (b - addend))


def to_odd_float32(values: NDArray) -> Any:
    """Return float32s that round to the same bfloat16 as `values`. Older ml_dtypes would round twice."""
    if values.dtype.kind in "iu" and values.itemsize == 8:
        values = _sum_to_odd((values >> 32) * 2.0**32, (values & 0xFFFFFFFF) * 1.0)
    wide = values.astype(np.float64)
    nearest = wide.astype(np.float32)
    return _to_odd(nearest, wide - nearest)


def _fused(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def multiply_add(a: NDArray, b: NDArray, c: NDArray) -> Any:
    if a.dtype == np.float64:
        return each(_fused)(a, b, c)
    if a.dtype != np.float32:
        return a * b + c
    return _sum_to_odd(a.astype(np.float64) * b, c)  # The product is exact in float64.


def round_away(a: NDArray) -> Any:
    whole = np.trunc(a)
    return np.copysign(np.abs(whole) + (np.abs(a - whole) >= 0.5), a)


def logb(a: NDArray) -> Any:
    return np.where(a == 0, -np.inf, np.where(np.isfinite(a), np.frexp(a)[1] - 1, np.abs(a)))


def sinpi(a: NDArray) -> Any:
    whole = np.rint(a)
    return np.where(a == whole, a * 0, np.sin(np.pi * (a - whole)) * (1 - 2 * (whole % 2)))


def cospi(a: NDArray) -> Any:
    whole = np.rint(a)
    return np.sin(np.pi * (0.5 - np.abs(a - whole))) * (1 - 2 * (whole % 2)) + 0


@each
def lgamma(a: float) -> float:
    try:
        return math.lgamma(a)
    except (ValueError, OverflowError):
        return math.inf


@each
def tgamma(a: float) -> float:
    try:
        return math.gamma(a)
    except ValueError:
        return math.copysign(math.inf, a) if a == 0 else math.nan
    except OverflowError:
        return math.copysign(math.inf, a)


@each
def ieee_remainder(a: float, b: float) -> float:
    return math.nan if b == 0 or math.isinf(a) else math.remainder(a, b)
