"""SciPy's special functions as elementwise ops on float32 or float64. Each is one node of a graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from clcore import ir

_ROOT_PI, _ROOT_HALF = math.sqrt(math.pi), math.sqrt(0.5)
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # Numbers 2, 4, ... 14.


def polynomial(x: ir.Value, coefficients: Sequence[float]) -> ir.Value:
    """Of degree 1 or more, with the constant first."""
    total = ir.multiply_add(x, coefficients[-1], coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        total = ir.multiply_add(total, x, coefficient)
    return total


def _erfcx(x: ir.Value) -> ir.Value:
    square = x * x
    # What rounding took from the square would be magnified by exp().
    lost = ir.select(square < 1e3, ir.multiply_add(x, x, -square), 0)
    near = ir.exp(square) * (1 + lost) * ir.erfc(x)
    asymptotic = [(-0.5) ** k * math.prod(range(1, 2 * k, 2)) / _ROOT_PI for k in range(8)]
    return ir.select(x > (25 if x.dtype.bits == 64 else 8), polynomial(1 / square, asymptotic) / x, near)


def _log_ndtr(x: ir.Value) -> ir.Value:
    t = x * _ROOT_HALF
    return ir.select(x < -1, ir.log(_erfcx(-t) * 0.5) - x * 0.5 * x, ir.log1p(ir.erfc(t) * -0.5))


def _invert(y: ir.Value, c: ir.Value) -> ir.Value:
    """The x >= 0 with erf(x) = y and erfc(x) = c. Only the smaller of the two need be exact."""
    is_central = y < 0.5
    logarithm = ir.log(ir.select(is_central, 1 - y * y, c * (2 - c)))
    # Winitzki's approximation has three digits, and each of Halley's steps triples them.
    b, q = 2 / (math.pi * 0.147) + logarithm * 0.5, logarithm * (-1 / 0.147)
    x = ir.sqrt(ir.sqrt(b * b + q) - b)
    x = ir.select(is_central, y * polynomial(y * y, [_ROOT_PI / 2, _ROOT_PI**3 / 24, 0.15]), x)
    log_c = ir.log(c)
    for _ in range(x.dtype.bits // 32):
        step = (ir.erf(x) - y) * ir.exp(x * x) * (_ROOT_PI / 2)
        # In the tail, solve log(erfc(x)) = log(c), which cannot underflow.
        scaled = _erfcx(x)
        excess, slope = ir.log(scaled) - ir.multiply_add(x, x, log_c), (2 / _ROOT_PI) / scaled
        x += ir.select(is_central, -step / (1 + x * step), excess / (slope + excess * (slope * 0.5 - x)))
    return ir.select(c == 0, math.inf, x)


def _erfcinv(c: ir.Value) -> ir.Value:
    return ir.copysign(_invert(abs(1 - c), ir.minimum(c, 2 - c)), 1 - c)


def _digamma(x: ir.Value) -> ir.Value:
    z = ir.select(x < 0, 1 - x, x)
    # Step up to where the asymptotic series converges.
    steps = 10 if x.dtype.bits == 64 else 5
    skipped = sum([1 / (z + k if k else z) for k in reversed(range(steps - 1))], 1 / (z + (steps - 1)))
    far = z + steps
    series = polynomial(1 / (far * far), [0, *[number / (2 * k + 2) for k, number in enumerate(_BERNOULLI)]])
    value = ir.log(far) - 0.5 / far - series - skipped
    part = x - ir.rint(x)
    reflected = ir.select(part == 0, math.nan, value - math.pi * ir.cospi(part) / ir.sinpi(part))
    return ir.select(x < 0, reflected, value)


def _gammasgn(x: ir.Value) -> ir.Value:
    whole = ir.floor(x)
    is_even = ir.floor(whole * 0.5) * 2 == whole
    sign = ir.copysign(ir.isfinite(whole * 0).astype(x.dtype), ir.select((x < 0) & is_even, -x, x))
    return ir.select(x == math.inf, 1, ir.select((x != x) | ((x < 0) & (x == whole)), math.nan, sign))


def _expit(x: ir.Value) -> ir.Value:
    small = ir.exp(-abs(x))
    return ir.select(x < 0, small, 1) / (1 + small)


def _logit(p: ir.Value) -> ir.Value:
    return ir.select(p < 0.25, ir.log(p / (1 - p)), ir.log1p((2 * p - 1) / (1 - p)))


def _softplus(x: ir.Value) -> ir.Value:
    return ir.maximum(x, 0) + ir.log1p(ir.exp(-abs(x)))


def _times(x: ir.Value, y: ir.Value, logarithm: ir.Value) -> ir.Value:
    return ir.select((x == 0) & (y == y), 0, x * logarithm)


def _divergence(x: ir.Value, y: ir.Value, inside: ir.Value, at_zero: ir.Value | int) -> ir.Value:
    value = ir.select((x > 0) & (y > 0), inside, math.inf)
    return ir.select((x != x) | (y != y), math.nan, ir.select((x == 0) & (y >= 0), at_zero, value))


def _log_ratio(x: ir.Value, y: ir.Value) -> ir.Value:
    ratio = x / y
    is_normal = (ratio > np.finfo(x.dtype.numpy).tiny) & (ratio < math.inf)
    far = ir.select(is_normal, ir.log(ratio), ir.log(x) - ir.log(y))
    return ir.select((ratio > 0.5) & (ratio < 2), ir.log1p((x - y) / y), far)


SPECIAL: dict[str, Callable[..., ir.Value]] = {
    "erfcx": _erfcx,
    "erfinv": lambda y: ir.copysign(_invert(abs(y), 1 - abs(y)), y),
    "erfcinv": _erfcinv,
    "ndtr": lambda x: ir.erfc(x * -_ROOT_HALF) * 0.5,
    "ndtri": lambda p: 0 - _erfcinv(2 * p) * math.sqrt(2),
    "log_ndtr": _log_ndtr,
    "gammaln": lambda x: ir.select(ir.isinf(x), x, ir.lgamma(x)),
    "gammasgn": _gammasgn,
    "digamma": _digamma,
    "expit": _expit,
    "logit": _logit,
    "log_expit": lambda x: -_softplus(-x),
    "softplus": _softplus,
    "exprel": lambda x: ir.select(x == 0, 1, ir.select(x == math.inf, x, ir.expm1(x) / x)),
    "xlogy": lambda x, y: _times(x, y, ir.log(y)),
    "xlog1py": lambda x, y: _times(x, y, ir.log1p(y)),
    "entr": lambda x: ir.select(x < 0, -math.inf, _times(-x, x, ir.log(x))),
    "rel_entr": lambda x, y: _divergence(x, y, x * _log_ratio(x, y), 0),
    "kl_div": lambda x, y: _divergence(x, y, x * _log_ratio(x, y) - x + y, y),
}

SPECIAL_COSTS = dict.fromkeys(SPECIAL, 40) | dict.fromkeys(("erfinv", "erfcinv", "ndtri", "digamma"), 200)
