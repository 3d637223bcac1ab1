"""The ufuncs, under NumPy's names and the standard's. _ufunc_calls.py maps them to graph ops."""

import typing as _typing

import numpy as _numpy

from clcore.array.core.ufunc import Ufunc as _Ufunc
from clcore.array.core.ufunc import ufunc as _named


def _ufunc(name: str, summary: str) -> _Ufunc:
    function = _named(name, getattr(_numpy, name).nin)
    operands = "x" if function.nin == 1 else "x1, x2"
    options = "out=None, *, where=True, casting='same_kind', dtype=None"
    function.__doc__ = f"{name}({operands}, /, {options})\n\n{summary}"
    return function


absolute = abs = _ufunc("absolute", "The magnitude of each element.")
add = _ufunc("add", "The sum x1 + x2.")
arccos = acos = _ufunc("arccos", "The inverse cosine, in radians from 0 to pi.")
arccosh = acosh = _ufunc("arccosh", "The inverse hyperbolic cosine.")
arcsin = asin = _ufunc("arcsin", "The inverse sine, in radians from -pi/2 to pi/2.")
arcsinh = asinh = _ufunc("arcsinh", "The inverse hyperbolic sine.")
arctan = atan = _ufunc("arctan", "The inverse tangent, in radians from -pi/2 to pi/2.")
arctan2 = atan2 = _ufunc("arctan2", "The angle of the point (x2, x1), in radians from -pi to pi.")
arctanh = atanh = _ufunc("arctanh", "The inverse hyperbolic tangent.")
bitwise_and = _ufunc("bitwise_and", "The bits that are set in both integers: x1 & x2.")
bitwise_count = _ufunc("bitwise_count", "The number of set bits in each integer's magnitude, as uint8.")
bitwise_or = _ufunc("bitwise_or", "The bits that are set in either integer: x1 | x2.")
bitwise_xor = _ufunc("bitwise_xor", "The bits that are set in just one of two integers: x1 ^ x2.")
cbrt = _ufunc("cbrt", "The real cube root.")
ceil = _ufunc("ceil", "The least whole number that is not below each element.")
conjugate = conj = _ufunc("conjugate", "The complex conjugate. A real number is unchanged.")
copysign = _ufunc("copysign", "The magnitude of x1 with the sign of x2.")
cos = _ufunc("cos", "The cosine of an angle in radians.")
cosh = _ufunc("cosh", "The hyperbolic cosine.")
deg2rad = _ufunc("deg2rad", "An angle in degrees, converted to radians.")
degrees = _ufunc("degrees", "An angle in radians, converted to degrees. It equals rad2deg().")
divide = true_divide = _ufunc("divide", "The quotient x1 / x2. Integers give floating-point results.")
equal = _ufunc("equal", "Whether x1 == x2. NaN equals nothing.")
exp = _ufunc("exp", "The exponential e ** x.")
exp2 = _ufunc("exp2", "The power of two 2 ** x.")
expm1 = _ufunc("expm1", "exp(x) - 1, which stays accurate for x near 0.")
fabs = _ufunc("fabs", "The magnitude of each real number, in floating point.")
float_power = _ufunc("float_power", "x1 ** x2, computed in at least the default floating-point dtype.")
floor = _ufunc("floor", "The greatest whole number that is not above each element.")
floor_divide = _ufunc("floor_divide", "The quotient rounded down: x1 // x2. An integer divided by 0 gives 0.")
fmax = _ufunc("fmax", "The greater of two elements. If just one is NaN, the other.")
fmin = _ufunc("fmin", "The lesser of two elements. If just one is NaN, the other.")
fmod = _ufunc("fmod", "The remainder of a division, with the sign of the dividend x1, as in C.")
gcd = _ufunc("gcd", "The greatest common divisor of two integers.")
greater = _ufunc("greater", "Whether x1 > x2.")
greater_equal = _ufunc("greater_equal", "Whether x1 >= x2.")
heaviside = _ufunc("heaviside", "The step function: 0 where x1 < 0, 1 where x1 > 0, and x2 where x1 is 0.")
hypot = _ufunc("hypot", "sqrt(x1**2 + x2**2), without overflow in the squares.")
invert = bitwise_invert = bitwise_not = _ufunc("invert", "Each integer or boolean with its bits flipped: ~x.")
isfinite = _ufunc("isfinite", "Whether each element is neither infinite nor NaN.")
isinf = _ufunc("isinf", "Whether each element is positive or negative infinity.")
isnan = _ufunc("isnan", "Whether each element is NaN.")
lcm = _ufunc("lcm", "The least common multiple of two integers.")
ldexp = _ufunc("ldexp", "x1 * 2**x2, for integer x2.")
left_shift = bitwise_left_shift = _ufunc("left_shift", "The bits of x1, moved x2 places up: x1 << x2.")
less = _ufunc("less", "Whether x1 < x2.")
less_equal = _ufunc("less_equal", "Whether x1 <= x2.")
log = _ufunc("log", "The natural logarithm.")
log10 = _ufunc("log10", "The logarithm to base 10.")
log1p = _ufunc("log1p", "log(1 + x), which stays accurate for x near 0.")
log2 = _ufunc("log2", "The logarithm to base 2.")
logaddexp = _ufunc("logaddexp", "log(exp(x1) + exp(x2)), without overflow in the exponentials.")
logaddexp2 = _ufunc("logaddexp2", "log2(2**x1 + 2**x2), without overflow in the powers.")
logical_and = _ufunc("logical_and", "Whether both elements are nonzero.")
logical_not = _ufunc("logical_not", "Whether each element is zero.")
logical_or = _ufunc("logical_or", "Whether at least one of two elements is nonzero.")
logical_xor = _ufunc("logical_xor", "Whether exactly one of two elements is nonzero.")
maximum = _ufunc("maximum", "The greater of two elements, or NaN if either is NaN.")
minimum = _ufunc("minimum", "The lesser of two elements, or NaN if either is NaN.")
multiply = _ufunc("multiply", "The product x1 * x2.")
negative = _ufunc("negative", "Each element with its sign reversed: -x.")
nextafter = _ufunc("nextafter", "The floating-point number next to x1 in the direction of x2.")
not_equal = _ufunc("not_equal", "Whether x1 != x2. NaN differs from everything.")
positive = _ufunc("positive", "A copy of each number: +x.")
power = pow = _ufunc("power", "x1 ** x2. An integer to a negative integer power raises ValueError.")
rad2deg = _ufunc("rad2deg", "An angle in radians, converted to degrees.")
radians = _ufunc("radians", "An angle in degrees, converted to radians. It equals deg2rad().")
reciprocal = _ufunc("reciprocal", "1 / x. For integers the result is truncated to an integer.")
remainder = mod = _ufunc("remainder", "The remainder x1 % x2, with the sign of the divisor x2, as in Python.")
right_shift = bitwise_right_shift = _ufunc("right_shift", "The bits of x1, moved x2 places down: x1 >> x2.")
rint = _ufunc("rint", "The nearest whole number, with ties going to the even one.")
sign = _ufunc("sign", "-1, 0 or 1 by the sign of each element. A complex number gives x / abs(x).")
signbit = _ufunc("signbit", "Whether the sign bit is set, as it is for -0.0.")
sin = _ufunc("sin", "The sine of an angle in radians.")
sinh = _ufunc("sinh", "The hyperbolic sine.")
spacing = _ufunc("spacing", "The step from each element to the next floating-point number away from 0.")
sqrt = _ufunc("sqrt", "The square root. A negative real number gives NaN.")
square = _ufunc("square", "The product x * x.")
subtract = _ufunc("subtract", "The difference x1 - x2.")
tan = _ufunc("tan", "The tangent of an angle in radians.")
tanh = _ufunc("tanh", "The hyperbolic tangent.")
trunc = _ufunc("trunc", "Each element without its fractional part.")

if not _typing.TYPE_CHECKING:  # A type checker cannot compute this list, and needs none.
    __all__ = [name for name in dir() if not name.startswith("_")]
