"""Exponentials, logarithms and powers in plain arithmetic, for CPUs.

A CPU driver's own are calls, which spill the loop's registers, and some go lane by lane: PoCL's float64 power
takes 40 times as long as NumPy's. These are inlined, and give a vector's lanes the same bits as a scalar.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from clcore import ir
from clcore.ir.dtypes import FLOAT_FORMATS
from clcore.schedule.math.complexes import constant

_LN2 = sum(Fraction(2, (2 * k + 1) * 3 ** (2 * k + 1)) for k in range(40))  # 2 atanh(1/3)

# The lengths of the Taylor series that reach full precision on the reduced ranges.
_EXP_DEGREES, _LOG_TERMS = {"float32": 7, "float64": 13}, {"float32": 4, "float64": 10}


def _two_parts(number: Fraction | int, bits: int) -> tuple[float, float]:
    """A number below 1 as its first bits after the point, and the rest."""
    high = Fraction(round(number * 2**bits), 2**bits)
    return float(high), float(number - high)


def _ln2(x: ir.Value) -> tuple[float, float]:
    """The first part is short enough that its product with any exponent is exact."""
    return _two_parts(_LN2, FLOAT_FORMATS[x.dtype].fraction_bits - 11)


def _polynomial(x: ir.Value, coefficients: Sequence[float]) -> ir.Value:
    total = constant(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = ir.multiply_add(total, x, coefficient)
    return total


def _rounder(x: ir.Value) -> ir.Value:
    """Adding this rounds to a whole number, which can then be read from the low bits."""
    return constant(x, 1.5 * 2.0 ** FLOAT_FORMATS[x.dtype].fraction_bits)


def _power_of_two(n: ir.Value, dtype: str) -> ir.Value:
    form = FLOAT_FORMATS[dtype]
    return ((n + form.bias) << form.fraction_bits).bitcast(dtype)


def _nearest(x: ir.Value, scale: float) -> tuple[ir.Value, ir.Value]:
    """x * scale rounded, as a float and as an integer."""
    integer, rounder = FLOAT_FORMATS[x.dtype].integer, _rounder(x)
    shifted = ir.multiply_add(x, scale, rounder)
    return shifted - rounder, shifted.bitcast(integer) - rounder.bitcast(integer)


def _reduced(x: ir.Value) -> tuple[ir.Value, ir.Value]:
    """r and n such that x = r + n log(2), with r as small as may be."""
    (whole, n), (high, low) = _nearest(x, 1 / math.log(2)), _ln2(x)
    return ir.multiply_add(whole, -low, ir.multiply_add(whole, -high, x)), n


def _exp_series(r: ir.Value, first: int) -> ir.Value:
    """The Taylor series of e**r from the term in r**first on, divided by that power."""
    return _polynomial(r, [1 / math.factorial(k) for k in range(first, _EXP_DEGREES[r.dtype] + 1)])


def _scaled(x: ir.Value, n: ir.Value) -> ir.Value:
    """x * 2**n, in two steps so that the result may be subnormal or infinite."""
    return x * _power_of_two(n >> 1, x.dtype) * _power_of_two(n - (n >> 1), x.dtype)


def _in_range(x: ir.Value, unit: float, function: Callable[[ir.Value], ir.Value]) -> ir.Value:
    """An exponential that doubles with each `unit` of x, called only where its exponent stays small."""
    form = FLOAT_FORMATS[x.dtype]
    # Underflow is slow on some CPUs, and masked softmax is full of -inf.
    vanishes, highest = x < -(form.bias + form.fraction_bits + 1) * unit, (form.bias + 2) * unit
    return ir.select(vanishes, 0, function(ir.select(vanishes, 0, ir.select(x > highest, highest, x))))


def exp(x: ir.Value) -> ir.Value:
    def bounded(x: ir.Value) -> ir.Value:
        r, n = _reduced(x)
        return _scaled(_exp_series(r, 0), n)

    return _in_range(x, math.log(2), bounded)


def expm1(x: ir.Value) -> ir.Value:
    highest = (FLOAT_FORMATS[x.dtype].bias + 1.25) * math.log(2)
    r, n = _reduced(ir.select(x > highest, highest, ir.select(x < -40, -40, x)))
    # Half of 2**n (e**r - 1) + (2**n - 1), since 2**n itself may overflow. Halving would spoil a subnormal x.
    half, series = _power_of_two(n - 1, x.dtype), ir.multiply_add(r * r, _exp_series(r, 2), r)
    return ir.select(abs(x) < 2.0**-60, x, ir.multiply_add(half, series, half - 0.5) * 2)


def tanh(x: ir.Value) -> ir.Value:
    grown = expm1(ir.select(abs(x) > 20, 20, abs(x)) * 2)
    return ir.copysign(grown / (grown + 2), x)


def _decomposed(x: ir.Value) -> tuple[ir.Value, ir.Value]:
    """f and k such that a positive x is (1 + f) * 2**k, with 1 + f between the roots of 1/2 and 2."""
    form, rounder = FLOAT_FORMATS[x.dtype], _rounder(x)
    is_subnormal = x < 2.0 ** (1 - form.bias)
    bits = (x * ir.select(is_subnormal, 2.0**form.fraction_bits, constant(x, 1))).bitcast(form.integer)
    k = (bits - constant(x, math.sqrt(0.5)).bitcast(form.integer)) >> form.fraction_bits
    whole = (k + rounder.bitcast(form.integer)).bitcast(x.dtype) - rounder
    fraction = (bits - (k << form.fraction_bits)).bitcast(x.dtype) - 1
    return fraction, ir.select(is_subnormal, whole - form.fraction_bits, whole)


def _atanh_series(square: ir.Value, first: int, extra: int = 0) -> ir.Value:
    """The series of 2 atanh(s) from the term in s**(2 first + 1) on, divided by that power."""
    return _polynomial(square, [2 / (2 * k + 1) for k in range(first, _LOG_TERMS[square.dtype] + extra + 1)])


def _log_rest(f: ir.Value) -> ir.Value:
    """log(1 + f) - f. With s = f / (2 + f), the logarithm is 2 atanh(s), and 2 s is f - s f."""
    s = f / (f + 2)
    return s * ir.multiply_add(s * s, _atanh_series(s * s, 1), -f)


def _logarithm(x: ir.Value, ordinary: ir.Value) -> ir.Value:
    special = ir.select(x == 0, -math.inf, ir.select(x < 0, math.nan, x))
    return ir.select((x > 0) & (x < math.inf), ordinary, special)


def log(x: ir.Value, correction: ir.Value | None = None) -> ir.Value:
    (f, k), (high, low) = _decomposed(x), _ln2(x)
    rest = _log_rest(f) if correction is None else _log_rest(f) + correction
    return _logarithm(x, ir.multiply_add(k, high, f + ir.multiply_add(k, low, rest)))


def log2(x: ir.Value) -> ir.Value:
    f, k = _decomposed(x)
    return _logarithm(x, ir.multiply_add(f + _log_rest(f), 1 / math.log(2), k))


def log1p(x: ir.Value) -> ir.Value:
    rounded = x + 1
    return ir.select(rounded == 1, x, log(rounded, (x - (rounded - 1)) / rounded))


def _sum(large: ir.Value, small: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The rounded sum, and what the rounding lost."""
    total = large + small
    return total, small - (total - large)


def _product(a: ir.Value, b: ir.Operand) -> tuple[ir.Value, ir.Value]:
    product = a * b
    return product, ir.multiply_add(a, b, -product)


def _long_log(x: ir.Value) -> tuple[ir.Value, ir.Value]:
    """log(x) as a sum of two floats, with a dozen more bits than one has: a power multiplies its error."""
    f, k = _decomposed(x)
    divisor, divisor_low = _sum(constant(f, 2), f)
    inverse = 1 / divisor
    s = f * inverse
    s_low = ir.multiply_add(-s, divisor_low, ir.multiply_add(-s, divisor, f)) * inverse
    square, square_low = _product(s, s)
    cube, cube_low = _product(square, s)
    factor, factor_low = _two_parts(Fraction(2, 3), FLOAT_FORMATS[x.dtype].fraction_bits)
    term, term_low = _product(cube, factor)
    rest = ir.multiply_add(cube, ir.multiply_add(square, _atanh_series(square, 2, 2), factor_low), term_low)
    rest = ir.multiply_add(ir.multiply_add(square_low, s, cube_low), factor, rest)
    rest = ir.multiply_add(s_low, ir.multiply_add(square, 2, 2), rest)
    high, low = _ln2(x)
    series, lost = _sum(s * 2, term)
    total, lost_too = _sum(k * high, series)
    return _sum(total, ir.multiply_add(k, low, rest + lost + lost_too))


def power(x: ir.Value, y: ir.Value) -> ir.Value:
    size = abs(x)
    logarithm, logarithm_low = _long_log(size)
    exponent, exponent_low = _product(_logarithm(size, logarithm), y)
    exponent_low = ir.select(abs(exponent) < 1000, ir.multiply_add(logarithm_low, y, exponent_low), 0)

    def bounded(exponent: ir.Value) -> ir.Value:
        # Only the last addition may round noticeably, or 3 ** 2 might not be 9.
        (whole, n), (high, low) = _nearest(exponent, 1 / math.log(2)), _ln2(x)
        r, r_low = _sum(ir.multiply_add(whole, -high, exponent), ir.multiply_add(whole, -low, exponent_low))
        first, lost = _sum(constant(r, 1), r)
        return _scaled(
            first + ir.multiply_add(r * r, _exp_series(r, 2), ir.multiply_add(r_low, first, lost)), n
        )

    result = _in_range(exponent, math.log(2), bounded)
    is_whole = ir.trunc(y) == y
    is_odd = is_whole & (ir.trunc(y * 0.5) != y * 0.5)
    result = ir.select((y == 0) | (x == 1) | ((x == -1) & is_whole), 1, result)
    result = ir.select(is_odd, ir.copysign(result, x), result)
    return ir.select((x < 0) & (x > -math.inf) & ~is_whole, math.nan, result)


ON_CPU: dict[str, Callable[..., ir.Value]] = {
    function.__name__: function for function in (exp, expm1, tanh, log, log2, log1p, power)
}
