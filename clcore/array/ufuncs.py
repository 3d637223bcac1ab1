"""The ufuncs, under NumPy's names and the standard's. promotion.py says what each does."""

from clcore.array.core.ufunc import ufunc

__all__ = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_count",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "cbrt",
    "ceil",
    "conj",
    "conjugate",
    "copysign",
    "cos",
    "cosh",
    "deg2rad",
    "degrees",
    "divide",
    "equal",
    "exp",
    "exp2",
    "expm1",
    "fabs",
    "float_power",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "gcd",
    "greater",
    "greater_equal",
    "heaviside",
    "hypot",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "lcm",
    "ldexp",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logaddexp2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "power",
    "rad2deg",
    "radians",
    "reciprocal",
    "remainder",
    "right_shift",
    "rint",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "spacing",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "true_divide",
    "trunc",
]  # fmt: skip

absolute = abs = ufunc("absolute", 1)
add = ufunc("add", 2)
arccos = acos = ufunc("arccos", 1)
arccosh = acosh = ufunc("arccosh", 1)
arcsin = asin = ufunc("arcsin", 1)
arcsinh = asinh = ufunc("arcsinh", 1)
arctan = atan = ufunc("arctan", 1)
arctan2 = atan2 = ufunc("arctan2", 2)
arctanh = atanh = ufunc("arctanh", 1)
bitwise_and = ufunc("bitwise_and", 2)
bitwise_count = ufunc("bitwise_count", 1)
bitwise_or = ufunc("bitwise_or", 2)
bitwise_xor = ufunc("bitwise_xor", 2)
cbrt = ufunc("cbrt", 1)
ceil = ufunc("ceil", 1)
conjugate = conj = ufunc("conjugate", 1)
copysign = ufunc("copysign", 2)
cos = ufunc("cos", 1)
cosh = ufunc("cosh", 1)
deg2rad = ufunc("deg2rad", 1)
degrees = ufunc("degrees", 1)
divide = true_divide = ufunc("divide", 2)
equal = ufunc("equal", 2)
exp = ufunc("exp", 1)
exp2 = ufunc("exp2", 1)
expm1 = ufunc("expm1", 1)
fabs = ufunc("fabs", 1)
float_power = ufunc("float_power", 2)
floor = ufunc("floor", 1)
floor_divide = ufunc("floor_divide", 2)
fmax = ufunc("fmax", 2)
fmin = ufunc("fmin", 2)
fmod = ufunc("fmod", 2)
gcd = ufunc("gcd", 2)
greater = ufunc("greater", 2)
greater_equal = ufunc("greater_equal", 2)
heaviside = ufunc("heaviside", 2)
hypot = ufunc("hypot", 2)
invert = bitwise_invert = bitwise_not = ufunc("invert", 1)
isfinite = ufunc("isfinite", 1)
isinf = ufunc("isinf", 1)
isnan = ufunc("isnan", 1)
lcm = ufunc("lcm", 2)
ldexp = ufunc("ldexp", 2)
left_shift = bitwise_left_shift = ufunc("left_shift", 2)
less = ufunc("less", 2)
less_equal = ufunc("less_equal", 2)
log = ufunc("log", 1)
log10 = ufunc("log10", 1)
log1p = ufunc("log1p", 1)
log2 = ufunc("log2", 1)
logaddexp = ufunc("logaddexp", 2)
logaddexp2 = ufunc("logaddexp2", 2)
logical_and = ufunc("logical_and", 2)
logical_not = ufunc("logical_not", 1)
logical_or = ufunc("logical_or", 2)
logical_xor = ufunc("logical_xor", 2)
maximum = ufunc("maximum", 2)
minimum = ufunc("minimum", 2)
multiply = ufunc("multiply", 2)
negative = ufunc("negative", 1)
nextafter = ufunc("nextafter", 2)
not_equal = ufunc("not_equal", 2)
positive = ufunc("positive", 1)
power = pow = ufunc("power", 2)
rad2deg = ufunc("rad2deg", 1)
radians = ufunc("radians", 1)
reciprocal = ufunc("reciprocal", 1)
remainder = mod = ufunc("remainder", 2)
right_shift = bitwise_right_shift = ufunc("right_shift", 2)
rint = ufunc("rint", 1)
sign = ufunc("sign", 1)
signbit = ufunc("signbit", 1)
sin = ufunc("sin", 1)
sinh = ufunc("sinh", 1)
spacing = ufunc("spacing", 1)
sqrt = ufunc("sqrt", 1)
square = ufunc("square", 1)
subtract = ufunc("subtract", 2)
tan = ufunc("tan", 1)
tanh = ufunc("tanh", 1)
trunc = ufunc("trunc", 1)
