"""Every op on every dtype: the inputs, a kernel that runs them all, and answers from outside the IR."""

import decimal
import functools
import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import scipy.special

from clcore import ir
from clcore.ir.table import ELEMENTWISE

WIDTHS = (1, 2, 3, 4, 8, 16)
COUNT = 1920  # The size of each input, which is a multiple of every width above.


def edge_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype.is_integer:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [0, 1, 2, 3, 7, dtype.bits - 1, dtype.bits, dtype.bits + 1, 100, 2049, 65520, 16777217]
        values += [-1, -2, -7, -dtype.bits, low, low + 1, high, high - 1, high // 2 + 1, 2**53 + 1]
        return np.array([value for value in values if low <= value <= high], dtype)
    info = ml_dtypes.finfo(dtype.numpy)
    extremes = [info.smallest_subnormal, info.smallest_normal, info.max, 1 + float(info.eps)]
    magnitudes = [
        0,
        0.5,
        1,
        1.5,
        2.5,
        3,
        0.1,
        128,
        255.5,
        65520,
        2.0**31,
        2.0**63,
        2.0**64,
        np.inf,
        *extremes,
    ]
    # The last is just above a tie between two float16s, and exactly that tie as a float32.
    values = [sign * float(value) for value in magnitudes for sign in (1, -1)] + [np.nan, 1 + 2**-11 + 2**-40]
    with np.errstate(over="ignore"):
        return np.array(values).astype(dtype.numpy)


@functools.cache
def inputs(dtype):
    """Three operands, with every pair of edge values in the first two; then conditions and exponents."""
    random = np.random.default_rng(0)
    edges = edge_values(dtype)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            rest = (random.standard_normal((3, COUNT)) * 4.0 ** random.integers(-3, 4, (3, COUNT))).astype(
                dtype.numpy
            )
    else:
        rest = random.integers(*dtype.limits, (3, COUNT), dtype.numpy, endpoint=True)
        if dtype.is_integer:
            rest[1, ::2] %= 70
    pairs = len(edges) ** 2
    rest[:, :pairs] = np.repeat(edges, len(edges)), np.tile(edges, len(edges)), random.choice(edges, pairs)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            # The sum is then the product's rounding error.
            rest[2, -100:] = -(rest[0, -100:] * rest[1, -100:])
    exponents = random.choice([0, 1, -1, 2, 3, -3, 10, -10, -24, 127, -149, -1074, 1100], COUNT).astype(
        "int32"
    )
    # Shuffle, so that unlike values are neighbours. A vector built-in may let one lane spoil another.
    return *np.ascontiguousarray(random.permutation(rest, axis=1)), random.random(COUNT) < 0.5, exponents


def cases(dtype):
    """(name, result dtype) for each legal op on `dtype`."""
    found = [
        (name, dtype if row.result == "T" else ir.as_dtype("bool"))
        for name, row in ELEMENTWISE.items()
        if dtype.kind in row.c
    ]
    others = [other for other in ir.DTYPES if other != dtype]
    found += [("cast", other) for other in others]
    return found + [("bitcast", to) for to in others if to.bits == dtype.bits and "bool" not in (to, dtype)]


def operands(name, a, b, c, condition, exponent):
    signature = ELEMENTWISE[name].operands if name in ELEMENTWISE else "T"
    values = iter([a, b, c])
    return [next(values) if role == "T" else condition if role == "B" else exponent for role in signature]


def table_kernel(dtype, lanes, chosen, local_size):
    """Takes `inputs(dtype)` and then `outputs(chosen)`."""
    build = ir.Builder(f"table {dtype} {lanes}", local_size=local_size)
    kinds = [dtype, dtype, dtype, "bool", "int32"]
    start = build.global_id(0) * lanes
    values = [build.buffer("in", kind, readonly=True).load(start, lanes) for kind in kinds]
    out = {result: build.buffer("out", result) for result in outputs(chosen)}
    for row, (name, result) in enumerate(chosen):
        if name in ELEMENTWISE:
            value = ir.apply(name, *operands(name, *values))
        else:
            value = values[0].astype(result) if name == "cast" else values[0].bitcast(result)
        out[result][row * COUNT + start] = value
    return build.finish()


def outputs(chosen):
    return {
        dtype: np.zeros((len(chosen), COUNT), dtype.numpy) for dtype in dict.fromkeys(to for _, to in chosen)
    }


def _integers(function):
    """A function of Python integers and the dtype's bits, wrapped into the dtype."""

    def applied(*arrays):
        bits = 8 * arrays[0].itemsize
        exact = [function(*map(int, row), bits) % (1 << bits) for row in zip(*arrays, strict=True)]
        return np.array(exact, f"u{bits // 8}").view(arrays[0].dtype)

    return applied


def _in_float64(function):
    return lambda *arrays: function(*(array.astype("f8") for array in arrays)).astype(arrays[0].dtype)


def _each_finite(function):
    """An exact function of fractions, with infinities and NaN passed through."""
    return _in_float64(np.vectorize(lambda x: float(function(x)) if math.isfinite(x) else x))


def _integer_power(a, b, bits):
    return pow(a, b, 1 << bits) if b >= 0 else a ** (b % 2) if abs(a) == 1 else 0


def _multiply_add(a, b, c):
    if a.dtype.kind in "iu":
        return a * b + c
    working = np.float64 if a.itemsize == 8 else np.float32

    def fused(x, y, z):
        if not math.isfinite(x * 0 + y * 0 + z * 0):
            return z if math.isfinite(x * 0 + y * 0) else x * y + z
        exact = Fraction(x) * Fraction(y) + Fraction(z)
        if exact == 0:
            return x * y + z if z == 0 else 0.0
        # Round to the grid that `working` has at this magnitude, by integer arithmetic alone.
        info = np.finfo(working)
        exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
        step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
        rounded = abs(round(exact / step) * step)
        return (float(rounded) if rounded <= float(info.max) else math.inf) * (1 if exact > 0 else -1)

    rows = zip(*(array.astype("f8").tolist() for array in (a, b, c)), strict=True)
    return np.array([fused(*row) for row in rows]).astype(working).astype(a.dtype)


def _sin_of_half_turns(x, shift):
    """sin(pi * (x + shift)), reduced with fractions so that it is accurate near every zero."""
    if not math.isfinite(x):
        return math.nan
    turn = (Fraction(x) + shift) % 2
    if turn % 1 == 0:
        return 0.0 if shift else math.copysign(0, x)
    return math.sin(math.pi * min(turn % 1, 1 - turn % 1)) * (1 if turn < 1 else -1)


_sinpi = np.vectorize(lambda x: _sin_of_half_turns(x, 0))
_cospi = np.vectorize(lambda x: _sin_of_half_turns(x, Fraction(1, 2)))


def _ieee_remainder(x, y):
    if not math.isfinite(x) or math.isnan(y) or y == 0:
        return math.nan
    rest = x if math.isinf(y) else Fraction(x) - Fraction(y) * round(Fraction(x) / Fraction(y))
    return float(rest) or math.copysign(0, x)


def _logb(x):
    exact = Fraction(x)  # its denominator is a power of two
    return exact.numerator.bit_length() - exact.denominator.bit_length() if x else -math.inf


def _lgamma(x):
    # SciPy overflows on subnormals, where gamma(x) is 1 / x.
    if 0 < abs(x) < 1e-300:
        return -math.log(abs(x))
    return math.inf if math.isinf(x) else scipy.special.gammaln(x)


def _by_magnitude(better, tie):
    def chosen(a, b):
        return np.where(better(abs(a), abs(b)), a, np.where(better(abs(b), abs(a)), b, tie(a, b)))

    return chosen


def _powr(x, y):
    undefined = x < 0 or (y == 0 and x in (0, math.inf)) or (x == 1 and math.isinf(y))
    return math.nan if undefined or math.isnan(x) or math.isnan(y) else np.power(abs(x), y)


def _rootn(x, n):
    if n == 0 or math.isnan(x) or (x < 0 and n % 2 == 0):
        return math.nan
    root = float(decimal.Decimal(abs(x)) ** (1 / decimal.Decimal(n)))
    return math.copysign(root, x) if n % 2 else root


def _ties_to_second(function):
    """NumPy leaves open which of 0.0 and -0.0 comes back, and the IR does not."""
    return lambda a, b: np.where(a == b, b, function(a, b))


# For every other op, the answer is that of NumPy's function of the same name.
_ANSWERS = {
    "truncate_divide": _integers(lambda a, b, bits: int(Fraction(a, b)) if b else 0),
    "power": lambda a, b: (_integers(_integer_power) if a.dtype.kind in "iu" else _in_float64(np.power))(
        a, b
    ),
    "multiply_add": _multiply_add,
    "select": np.where,
    "sign": lambda a: np.sign(a) + np.zeros_like(a),
    "rotate_left": _integers(lambda a, b, bits: (a % (1 << bits) * ((1 << bits) + 1)) >> bits - b % bits),
    "multiply_high": _integers(lambda a, b, bits: a * b // (1 << bits)),
    "clz": _integers(lambda a, bits: f"{a % (1 << bits):0{bits}b}1".index("1")),
    "popcount": _integers(lambda a, bits: (a % (1 << bits)).bit_count()),
    **{
        name: _ties_to_second(getattr(np, name))
        for name in ("maximum", "minimum", "fmax", "fmin", "nextafter")
    },
    "maxmag": _by_magnitude(np.greater, _ties_to_second(np.fmax)),
    "minmag": _by_magnitude(np.less, _ties_to_second(np.fmin)),
    "pown": _in_float64(np.power),
    "powr": _in_float64(np.vectorize(_powr)),
    "rootn": _in_float64(np.vectorize(_rootn)),
    "round_away": _each_finite(lambda x: math.copysign(int(abs(Fraction(x)) + Fraction(1, 2)), x)),
    "fdim": lambda a, b: np.where(a == b, np.zeros_like(a), np.maximum(a - b, np.zeros_like(a))),
    "ieee_remainder": _in_float64(np.vectorize(_ieee_remainder)),
    "logb": lambda a: _each_finite(_logb)(abs(a)),
    "rsqrt": _in_float64(lambda a: np.reciprocal(np.sqrt(a))),
    "exp10": _in_float64(scipy.special.exp10),
    "sinpi": _in_float64(_sinpi),
    "cospi": _in_float64(_cospi),
    "tanpi": _in_float64(lambda a: _sinpi(a) / _cospi(a)),
    "asinpi": _in_float64(lambda a: np.asin(a) / math.pi),
    "acospi": _in_float64(lambda a: np.acos(a) / math.pi),
    "atanpi": _in_float64(lambda a: np.atan(a) / math.pi),
    "atan2pi": _in_float64(lambda a, b: np.atan2(a, b) / math.pi),
    "erf": _in_float64(scipy.special.erf),
    "erfc": _in_float64(np.vectorize(math.erfc)),
    "tgamma": _in_float64(scipy.special.gamma),
    "lgamma": _in_float64(np.vectorize(_lgamma)),
}


def _cast(a, dtype):
    if dtype.is_integer and ir.as_dtype(a.dtype).kind == "f":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array(
            [0 if x != x else int(min(max(x, low), high)) for x in a.astype("f8").tolist()], dtype
        )
    return a.astype(dtype.numpy)


@functools.cache
def answer(name, dtype, result):
    """Return NumPy's result, or that of SciPy or exact arithmetic where NumPy lacks the function."""
    args = operands(name, *inputs(dtype))
    with np.errstate(all="ignore"):
        if name in ("cast", "bitcast"):
            return _cast(args[0], result) if name == "cast" else args[0].view(result.numpy)
        if name in _ANSWERS:
            return _ANSWERS[name](*args)
        function = getattr(np, name)
        return (_in_float64(function) if ELEMENTWISE[name].ulps else function)(*args)


def mismatches(got, expected, ulps=0):
    """Where two arrays differ: in any bit, or by more than `ulps`. All NaNs are alike."""
    assert got.dtype == expected.dtype
    bits = f"u{got.itemsize}"
    wrong = got.view(bits) != expected.view(bits)
    if ir.as_dtype(got.dtype).kind == "f":
        with np.errstate(all="ignore"):
            info, wide, exact = ml_dtypes.finfo(got.dtype), got.astype("f8"), expected.astype("f8")
            wrong &= ~(np.isnan(wide) & np.isnan(exact))
            if ulps:
                # Only lgamma has no bound, since no relative one holds near its zeros.
                scale, ulps = (np.maximum(abs(exact), 1), 16) if math.isinf(ulps) else (abs(exact), ulps)
                binade = np.ldexp(0.5, np.frexp(np.maximum(scale, float(info.smallest_normal)))[1])
                wrong &= ~(np.isfinite(exact) & (abs(wide - exact) <= ulps * binade * float(info.eps)))
    return wrong


def tolerance(name, dtype):
    ulps = ELEMENTWISE[name].ulps if name in ELEMENTWISE and dtype.kind == "f" else 0
    if not ulps or dtype.is_half:
        return min(ulps, 1)
    return ulps + (0.5 if dtype == "float32" else 2)  # The reference is rounded too, or comes from a libm.


def report(name, dtype, got, expected, ulps):
    """A line for an op that is wrong somewhere, with the first few cases."""
    wrong = np.flatnonzero(mismatches(got, expected, ulps))
    args = operands(name, *inputs(dtype))
    shown = [
        f"{name}({', '.join(str(arg[at]) for arg in args)}) = {got[at]}, not {expected[at]}"
        for at in itertools.islice(wrong, 3)
    ]
    return [f"{len(wrong)} wrong as {got.dtype}: {'; '.join(shown)}"] if shown else []
