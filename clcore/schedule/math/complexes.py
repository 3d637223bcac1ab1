"""Complex numbers as pairs of IR values.

Arithmetic follows NumPy's formulas. The functions have the special values of C's Annex G, which the Array API
standard repeats, and the inverse ones use Kahan's formulas, in which signed zeros settle the branch cuts.
Nothing branches, so all of it works on vectors.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clcore import ir

_INF, _NAN, _LN2 = math.inf, math.nan, math.log(2)


class Complex(NamedTuple):
    re: ir.Value
    im: ir.Value


def constant(like: ir.Value, number: float) -> ir.Value:
    return like._builder._coerce(number, like.dtype, like.lanes)


def _select(condition: ir.Value, a: Complex, b: Complex) -> Complex:
    return Complex(ir.select(condition, a.re, b.re), ir.select(condition, a.im, b.im))


def _number(like: Complex, re: float, im: float) -> Complex:
    return Complex(constant(like.re, re), constant(like.re, im))


def _swap(z: Complex) -> Complex:
    return Complex(z.im, z.re)


def _size(z: Complex) -> ir.Value:
    """The larger part's magnitude; NaN only if both are."""
    return ir.fmax(abs(z.re), abs(z.im))


def _epsilon(z: Complex) -> float:
    return float(np.finfo(z.re.dtype.numpy).eps)


def _isnan(z: Complex) -> ir.Value:
    return (z.re != z.re) | (z.im != z.im)


def _is_zero(z: Complex) -> ir.Value:
    return (z.re == 0) & (z.im == 0)


# Arithmetic and order


def add(a: Complex, b: Complex) -> Complex:
    return Complex(a.re + b.re, a.im + b.im)


def subtract(a: Complex, b: Complex) -> Complex:
    return Complex(a.re - b.re, a.im - b.im)


def _multiply(a: Complex, b: Complex) -> Complex:
    return Complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)


def _divide(a: Complex, b: Complex) -> Complex:
    # Smith's method, which does not square the divisor.
    is_flat = abs(b.re) >= abs(b.im)
    large, small = _select(is_flat, b, _swap(b))
    ratio = small / large
    scale = 1 / (large + small * ratio)
    re, im = _select(
        is_flat,
        Complex(a.re + a.im * ratio, a.im - a.re * ratio),
        Complex(a.re * ratio + a.im, a.im * ratio - a.re),
    )
    return _select(_is_zero(b), Complex(a.re / 0.0, a.im / 0.0), Complex(re * scale, im * scale))


def _reciprocal(z: Complex) -> Complex:
    is_flat = abs(z.re) >= abs(z.im)
    large, small = _select(is_flat, z, _swap(z))
    ratio = small / large
    divisor = large + small * ratio
    return Complex(ir.select(is_flat, 1, ratio) / divisor, -ir.select(is_flat, ratio, 1) / divisor)


def _sign(z: Complex) -> Complex:
    (x, y), _ = _rescaled(z)
    length = ir.hypot(x, y)
    on_axis = Complex(*[ir.select(ir.isinf(part), ir.sign(part), 0) for part in z])
    unit = _select(ir.isinf(x) ^ ir.isinf(y), on_axis, Complex(x / length, y / length))
    return _select(_is_zero(z), _number(z, 0, 0), unit)


def _greater(a: Complex, b: Complex) -> ir.Value:
    return ((a.re > b.re) & (a.im == a.im) & (b.im == b.im)) | ((a.re == b.re) & (a.im > b.im))


def _equal(a: Complex, b: Complex) -> ir.Value:
    return (a.re == b.re) & (a.im == b.im)


def _at_least(a: Complex, b: Complex) -> ir.Value:
    return _greater(a, b) | _equal(a, b)


# Roots, exponentials and logarithms


def _rescaled(z: Complex) -> tuple[Complex, ir.Value]:
    """z * 4**k and k, such that the magnitude neither overflows nor loses bits as a subnormal."""
    limits, size = np.finfo(z.re.dtype.numpy), _size(z)
    is_huge, is_tiny = size > float(limits.max) / 4, size < float(limits.tiny) * 2.0**54
    factor = ir.select(is_huge, 0.25, ir.select(is_tiny, 4.0**27, constant(size, 1)))
    return Complex(z.re * factor, z.im * factor), ir.select(
        is_huge, -1, ir.select(is_tiny, 27, constant(size, 0))
    )


def _sqrt(z: Complex) -> Complex:
    (x, y), k = _rescaled(z)
    back = ir.select(k < 0, 2, ir.select(k > 0, 2.0**-27, constant(k, 1)))
    large = ir.sqrt((abs(x) + ir.hypot(x, y)) * 0.5) * back
    small = ir.select(large == 0, 0, abs(z.im) / (large * 2))
    re, im = _select(x >= 0, Complex(large, small), Complex(small, large))
    return _select(ir.isinf(y), Complex(abs(y), y), Complex(re, ir.copysign(im, y)))


def _times_exp(z: Complex, x: ir.Value, scale: float = 1) -> Complex:
    """z * e**x * scale, which may be finite when e**x is not."""
    is_large = x > math.log(np.finfo(x.dtype.numpy).max) - 1
    first = ir.exp(ir.select(is_large, x * 0.25, x))
    others = ir.select(is_large, first, 1)
    return Complex(*[part * (first * scale) * others * others * others for part in z])


def _exp(z: Complex) -> Complex:
    x, y = z
    re, im = _times_exp(Complex(ir.cos(y), ir.sin(y)), x)
    has_no_angle = ir.isinf(x) & ~ir.isfinite(y)
    re = ir.select(has_no_angle, ir.maximum(x, 0), re)
    return Complex(re, ir.select((y == 0) | (has_no_angle & (x < 0)), ir.copysign(0, y), im))


def _expm1(z: Complex) -> Complex:
    whole, half = _exp(z), ir.sin(z.im * 0.5)
    near = ir.expm1(z.re) * ir.cos(z.im) - 2 * half * half + 0.0
    return Complex(ir.select(abs(z.re) < 1, near, whole.re - 1), whole.im)


def _log_abs(z: Complex) -> ir.Value:
    scaled, k = _rescaled(z)
    length = ir.hypot(*scaled)
    large, small = _size(z), ir.fmin(abs(z.re), abs(z.im))
    near_one = ir.log1p((large - 1) * (large + 1) + small * small) * 0.5
    return ir.select((length > 0.71) & (length < 1.73), near_one, ir.log(length) - k * (2 * _LN2))


def _log(z: Complex, scale: float = 1) -> Complex:
    return Complex(_log_abs(z) * scale, ir.atan2(z.im, z.re) * scale)


def _log1p(z: Complex) -> Complex:
    x, y = z
    re, im = _log(Complex(x + 1, y))
    return Complex(ir.select(_size(z) < 0.5, ir.log1p(x * (x + 2) + y * y) * 0.5, re), im)


def _power(a: Complex, b: Complex) -> Complex:
    # Like NumPy, multiply out small whole powers, so that 1j ** 2 is exactly -1.
    is_whole = (b.im == 0) & (abs(b.re) < 100) & (b.re == ir.floor(b.re))
    left, square, product, has_begun = abs(b.re), a, a, b.re != b.re
    for _ in range(7):
        half = ir.floor(left * 0.5)
        is_odd = left != half * 2
        product = _select(is_odd, _select(has_begun, _multiply(product, square), square), product)
        left, square, has_begun = half, _multiply(square, square), has_begun | is_odd
    whole = _select(b.re < 0, _divide(_number(a, 1, 0), product), product)
    result = _select(is_whole, whole, _exp(_multiply(b, _log(a))))
    of_zero = _select(b.re > 0, _number(a, 0, 0), _number(a, _NAN, _NAN))
    return _select(_is_zero(b), _number(a, 1, 0), _select(_is_zero(a), of_zero, result))


# Hyperbolic functions and their inverses. The circular ones are the same, turned by a right angle.


def _cosh_and_sinh_times(x: ir.Value, a: ir.Value, b: ir.Value) -> Complex:
    """cosh(x) * a and sinh(x) * b. A factor of zero wins over infinity and NaN."""
    far = _times_exp(Complex(a, b * ir.copysign(1, x)), abs(x), 0.5)
    first, second = _select(abs(x) > 22, far, Complex(ir.cosh(x) * a, ir.sinh(x) * b))
    second = ir.select(b == 0, b * ir.copysign(1, x), ir.select((x == 0) & (b != b), x, second))
    return Complex(ir.select(a == 0, a, first), second)


def _cosh(z: Complex) -> Complex:
    re, im = _cosh_and_sinh_times(z.re, ir.cos(z.im), ir.sin(z.im))
    return Complex(ir.select(ir.isinf(z.re) & (re != re), _INF, re), im)


def _sinh(z: Complex) -> Complex:
    im, re = _cosh_and_sinh_times(z.re, ir.sin(z.im), ir.cos(z.im))
    return Complex(ir.select(ir.isinf(z.re) & (re != re), z.re, re), im)


def _tanh(z: Complex) -> Complex:
    x, y = z
    tangent, sinh = ir.tan(y), ir.sinh(x)
    secant_squared = 1 + tangent * tangent
    divisor = 1 + secant_squared * sinh * sinh
    near = Complex(secant_squared * ir.sqrt(1 + sinh * sinh) * sinh / divisor, tangent / divisor)
    far = Complex(ir.copysign(1, x), 4 * tangent / secant_squared * ir.exp(-2 * abs(x)))
    is_far = (abs(x) > (11 if x.dtype.bits == 32 else 22)) & (ir.isfinite(y) | ir.isinf(x))
    re, im = _select(is_far, far, near)
    is_real = (y == 0) | (ir.isinf(x) & ~ir.isfinite(y))
    return Complex(ir.select(x == 0, x, re), ir.select(is_real, ir.copysign(0, y), im))


def _arcs(z: Complex) -> tuple[ir.Value, ir.Value, ir.Value]:
    """The real parts of asin and acos, and the imaginary part of asin."""
    x, y = z
    a, b = _sqrt(Complex(1 - x, -y)), _sqrt(Complex(1 + x, y))
    is_far = _size(z) > 1 / _epsilon(z)
    sine = ir.atan2(x, ir.select(is_far, abs(y), a.re * b.re - a.im * b.im))
    cosine = ir.select(is_far, ir.atan2(abs(y), x), 2 * ir.atan2(a.re, b.re))
    im = ir.select(is_far, _log_abs(z) + _LN2, ir.asinh(a.re * b.im - a.im * b.re))
    return ir.select(x == 0, x, sine), ir.select(x == 0, math.pi / 2, cosine), ir.copysign(im, y)


def _asin(z: Complex) -> Complex:
    re, _, im = _arcs(z)
    return Complex(re, im)


def _acos(z: Complex) -> Complex:
    _, re, im = _arcs(z)
    return Complex(re, -im)


def _acosh(z: Complex) -> Complex:
    _, im, re = _arcs(z)
    return Complex(abs(re), ir.copysign(im, z.im))


def _atanh(z: Complex) -> Complex:
    x, y = abs(z.re), abs(z.im)
    epsilon = _epsilon(z)
    re = ir.log1p(4 * x / ((1 - x) * (1 - x) + y * y)) * 0.25
    re = ir.select((x == 1) & (y < epsilon), (_LN2 - ir.log(y)) * 0.5, re)
    im = ir.atan2(2 * y, (1 - x) * (1 + x) - y * y) * 0.5
    im = ir.select((x == 1) & (y > 0) & (y < epsilon), math.pi / 4, im)
    half_length = ir.hypot(x * 0.5, y * 0.5)
    far_re = ir.select(ir.isinf(half_length), 0, x * 0.25 / half_length / half_length)
    far_im = ir.select((y != y) | ((x != x) & (y < _INF)), _NAN, constant(y, math.pi / 2))
    re, im = _select(_size(z) > 1 / epsilon, Complex(far_re, far_im), Complex(re, im))
    return Complex(ir.copysign(ir.select(x == 0, 0, re), z.re), ir.copysign(im, z.im))


def _turned(function: Callable[[Complex], Complex]) -> Callable[[Complex], Complex]:
    """-i f(iz), for an odd function that commutes with conjugation."""
    return lambda z: _swap(function(_swap(z)))


COMPLEX: dict[str, Callable[..., ir.Value | Complex]] = {
    "add": add,
    "subtract": subtract,
    "multiply": _multiply,
    "divide": _divide,
    "negative": lambda z: Complex(-z.re, -z.im),
    "reciprocal": _reciprocal,
    "square": lambda z: _multiply(z, z),
    "power": _power,
    "abs": lambda z: ir.hypot(*z),
    "sign": _sign,
    "conj": lambda z: Complex(z.re, -z.im),
    "real": lambda z: z.re,
    "imag": lambda z: z.im,
    "rint": lambda z: Complex(ir.rint(z.re), ir.rint(z.im)),
    "select": _select,
    "equal": _equal,
    "not_equal": lambda a, b: ~_equal(a, b),
    "greater": _greater,
    "greater_equal": _at_least,
    "less": lambda a, b: _greater(b, a),
    "less_equal": lambda a, b: _at_least(b, a),
    "maximum": lambda a, b: _select(_isnan(a) | _at_least(a, b), a, b),
    "minimum": lambda a, b: _select(_isnan(a) | _at_least(b, a), a, b),
    "fmax": lambda a, b: _select(_isnan(b) | _at_least(a, b), a, b),
    "fmin": lambda a, b: _select(_isnan(b) | _at_least(b, a), a, b),
    "isnan": _isnan,
    "isinf": lambda z: ir.isinf(z.re) | ir.isinf(z.im),
    "isfinite": lambda z: ir.isfinite(z.re) & ir.isfinite(z.im),
    "sqrt": _sqrt,
    "exp": _exp,
    "exp2": lambda z: _exp(Complex(z.re * _LN2, z.im * _LN2)),
    "expm1": _expm1,
    "log": _log,
    "log2": lambda z: _log(z, 1 / _LN2),
    "log10": lambda z: _log(z, 1 / math.log(10)),
    "log1p": _log1p,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _turned(_sinh),
    "cos": lambda z: _cosh(Complex(-z.im, z.re)),
    "tan": _turned(_tanh),
    "asin": _asin,
    "acos": _acos,
    "atan": _turned(_atanh),
    "asinh": _turned(_asin),
    "acosh": _acosh,
    "atanh": _atanh,
}
