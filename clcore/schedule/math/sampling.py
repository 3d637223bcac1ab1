"""Random numbers as elementwise ops of an int64 position, a uint64 key and a distribution's parameters.

The bits are those of Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Its counter is the position, then
how many blocks that element has used, so no element depends on another. Floats are made with arithmetic and
square roots alone, not with a driver's own log or sin, which differ from one to the next. Only Zipf's
distribution uses those.

Users rely on a seed's values: changing any of them needs a new state version in the Generator.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from clcore import ir
from clcore.ir.dtypes import FLOAT_FORMATS
from clcore.schedule.math.special import polynomial

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_MANY = 10  # The least mean for which the rejection methods hold.


def philox(counter: Sequence[ir.Value], key: Sequence[ir.Value]) -> list[ir.Value]:
    """Four uint32 from a counter of four and a key of two."""
    words = list(counter)
    for _ in range(10):
        first, second = (words[2 * at].astype("uint64") * _MULTIPLIERS[at] for at in (0, 1))
        (low0, high0), (low1, high1) = _halves(first), _halves(second)
        words = [high1 ^ words[1] ^ key[0], low1, high0 ^ words[3] ^ key[1], low0]
        key = [part + step for part, step in zip(key, _KEY_STEPS, strict=True)]
    return words


def _halves(number: ir.Value) -> list[ir.Value]:
    return [number.astype("uint32"), (number >> 32).astype("uint32")]


def _block(position: ir.Value, key: ir.Value, used: ir.Value | None = None) -> list[ir.Value]:
    zero = position._builder._coerce(0, ir.as_dtype("uint32"))
    return philox([*_halves(position), zero if used is None else used, zero], _halves(key))


def _numbers(block: Sequence[ir.Value], bits: int) -> list[ir.Value]:
    if bits == 32:
        return list(block)
    return [block[at].astype("uint64") | block[at + 1].astype("uint64") << 32 for at in (0, 2)]


def _uniform(number: ir.Value) -> ir.Value:
    """In [0, 1), with as many bits as the float of that size has."""
    bits = number.dtype.bits
    kept = FLOAT_FORMATS[f"float{bits}"].fraction_bits + 1
    return (number >> bits - kept).astype(f"int{bits}").astype(f"float{bits}") * 2.0**-kept


def _log(x: ir.Value) -> ir.Value:
    """Of a positive, normal number: x = m * 2 ** e with m near 1, and log(m) = 2 atanh((m - 1) / (m + 1))."""
    bits, (integer, fraction, _) = x.dtype.bits, FLOAT_FORMATS[x.dtype]
    raw, least = x.bitcast(integer), x._builder._coerce(math.sqrt(0.5), x.dtype).bitcast(integer)
    exponent = (raw - least) >> fraction
    m = (raw - (exponent << fraction)).bitcast(x.dtype)
    s = (m - 1) / (m + 1)
    series = polynomial(s * s, [2 / (2 * k + 1) for k in range(5 if bits == 32 else 11)])
    return ir.multiply_add(exponent.astype(x.dtype), math.log(2), s * series)


def _exponential(number: ir.Value) -> ir.Value:
    """All the bits count, since the small numbers make the tail."""
    bits = number.dtype.bits
    return abs(_log(((number >> 1).astype(f"int{bits}").astype(f"float{bits}") + 0.5) * 2.0 ** (1 - bits)))


def _normal(block: Sequence[ir.Value], bits: int) -> ir.Value:
    """Box and Muller's. The sine of half a turn about 0 is distributed as that of a whole turn."""
    radial, angular, *_ = _numbers(block, bits)
    turns = _uniform(angular) - 0.5 + 2.0 ** -(FLOAT_FORMATS[f"float{bits}"].fraction_bits + 2)
    taylor = [(-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(bits // 8 + 3)]
    return ir.sqrt(2 * _exponential(radial)) * (turns * polynomial(turns * turns, taylor))


def _below(position: ir.Value, key: ir.Value, span: ir.Value) -> ir.Value:
    """floor(span * a fraction of 128 bits), where 0 stands for 2 ** 64. The bias is under 2 ** -64."""
    high, low = _numbers(_block(position, key), 64)
    middle = high * span
    carry = (middle + ir.multiply_high(low, span) < middle).astype("uint64")
    return ir.select(span == 0, high, ir.multiply_high(high, span) + carry)


class _Stream:
    """An element's own blocks, for samplers that loop. A lane that waits for the others uses none."""

    def __init__(self, position: ir.Value, key: ir.Value, parameters: Sequence[ir.Value]) -> None:
        build = position._builder
        assert isinstance(build, ir.Builder)
        self.build, self.position, self.key, self.dtype = build, position, key, parameters[-1].dtype
        self.lanes = max(value.lanes for value in (position, *parameters))
        self.used = self.variable(0, "uint32")

    def variable(self, value: ir.Operand, dtype: str) -> ir.Variable:
        return self.build.variable(value, dtype, self.lanes)

    def block(self, wanted: ir.Value) -> list[ir.Value]:
        used = self.used.value
        self.used.value = used + wanted.astype("uint32")
        return _block(self.position, self.key, used)

    @contextmanager
    def repeat(self, wanted: ir.Value) -> Iterator[ir.Variable]:
        """Loop until the body has cleared every lane of the variable."""
        pending = self.variable(wanted, "bool")
        with self.build.forever():
            self.build.break_if(~ir.reduce_lanes("bitwise_or", pending.value))
            yield pending

    def gamma(self, shape: ir.Value) -> ir.Value:
        """Marsaglia and Tsang's, for a shape of at least 1. Any other, or NaN, ends the loop at once."""
        d, result = shape - 1 / 3, self.variable(shape, self.dtype)
        c, bits = 1 / ir.sqrt(9 * d), self.dtype.bits
        with self.repeat((shape >= 1) & (shape < math.inf)) as pending:
            is_open = pending.value
            x = _normal(self.block(is_open), bits)
            slack = _exponential(_numbers(self.block(is_open), bits)[0])
            t = c * x
            cube = (1 + t) * (1 + t) * (1 + t)
            # x^2 / 2 + d (1 - cube + log(cube)), whose terms cancel up to t^3: hence a series for small t.
            series = (
                polynomial(t, [(-1) ** (k + 1) * 3 / k for k in range(4, 4 + bits // 4)]) * (t * t) * (t * t)
            )
            excess = d * ir.select(abs(t) < 0.1, series, 3 * _log(1 + t) - t * polynomial(t, [3, -1.5, 1]))
            is_accepted = is_open & (t > -1) & (excess > -slack)
            result.value, pending.value = (
                ir.select(is_accepted, d * cube, result.value),
                is_open & ~is_accepted,
            )
        return result.value

    def uniforms(self, wanted: ir.Value) -> list[ir.Value]:
        return [_uniform(number) for number in _numbers(self.block(wanted), self.dtype.bits)[:2]]

    def search(self, wanted: ir.Value, decay: ir.Value, ratio: Callable[[ir.Value], ir.Value]) -> ir.Value:
        """A small count, by inversion. P(0) is exp(-decay), and ratio(k) is P(k) / P(k - 1)."""
        first = polynomial(
            decay * (-1 / 16), [1 / math.factorial(k) for k in range(self.dtype.bits // 4 + 3)]
        )
        for _ in range(4):
            first *= first
        count = self.variable(0, self.dtype)
        with self.repeat(wanted) as pending:
            is_open = pending.value
            left = self.variable(self.uniforms(is_open)[0], self.dtype)
            chance = self.variable(first, self.dtype)
            count.value = ir.select(is_open, 0, count.value)
            with self.repeat(is_open & (left.value >= first)) as going:
                k = count.value + going.value.astype(self.dtype)
                left.value = ir.select(going.value, left.value - chance.value, left.value)
                count.value, chance.value = k, ir.select(going.value, chance.value * ratio(k), chance.value)
                going.value &= (left.value >= chance.value) & (chance.value > 2.0**-self.dtype.bits)
            # Rounding can leave the chances short of 1. What falls in the gap is drawn again.
            pending.value = is_open & (left.value >= chance.value)
        return count.value.astype("int64")

    def reject(
        self,
        wanted: ir.Value,
        hat: tuple[ir.Value, ir.Value, ir.Value, ir.Value],
        log_chance: Callable[[ir.Value], ir.Value],
    ) -> ir.Value:
        """Hoermann's transformed rejection (1993). It gives the count less the floor of the mean, which a
        float holds exactly however large the mean is."""
        (a, b, centre, height), result = hat, self.variable(0, self.dtype)
        with self.repeat(wanted) as pending:
            is_open = pending.value
            u, v = self.uniforms(is_open)
            margin = 0.5 - abs(u - 0.5)
            k = ir.floor((2 * a / margin + b) * (u - 0.5) + centre)
            level = _log((1 - v) * height / (a / (margin * margin) + b))
            is_accepted = is_open & (margin > 0) & (level <= log_chance(k))
            result.value, pending.value = ir.select(is_accepted, k, result.value), is_open & ~is_accepted
        return result.value.astype("int64")


def _log_poisson(k: ir.Value, mean: ir.Value, excess: ir.Value) -> ir.Value:
    """log(P(k)), by Stirling's series, arranged so that nothing large cancels. `excess` is k - mean."""
    z, t = k + 1, (excess + 1) / mean
    series = polynomial(t, [(-1) ** n / (n * (n - 1)) for n in range(2, k.dtype.bits // 4)]) * (t * t)
    deviance = mean * ir.select(abs(t) < 0.1, series, (1 + t) * _log(z / mean) - t)
    error = polynomial(1 / (z * z), [1 / 12, -1 / 360, 1 / 1260, -1 / 1680]) / z
    for n in (1, 2, 3):
        error = ir.select(
            z == n, math.lgamma(n) - (n - 0.5) * math.log(n) + n - math.log(math.tau) / 2, error
        )
    return ir.select(k < 0, -math.inf, _log(z / mean / mean / math.tau) * 0.5 - deviance - error)


def _gamma(position: ir.Value, key: ir.Value, shape: ir.Value) -> ir.Value:
    return _Stream(position, key, [shape]).gamma(shape)


def _poisson(position: ir.Value, key: ir.Value, mean: ir.Value) -> ir.Value:
    stream, whole = _Stream(position, key, [mean]), ir.floor(mean)
    few = stream.search((mean > 0) & (mean < _MANY), mean, lambda k: mean / k)
    b, part = 0.931 + 2.53 * ir.sqrt(mean), mean - whole
    hat = -0.059 + 0.02483 * b, b, part + 0.43, 1.1239 + 1.1328 / (b - 3.4)
    is_many = (mean >= _MANY) & (mean < 2.0**63)
    many = stream.reject(is_many, hat, lambda k: _log_poisson(whole + k, mean, k - part))
    return ir.select(is_many, whole.astype("int64") + many, few)


def _binomial(position: ir.Value, key: ir.Value, trials: ir.Value, chance: ir.Value) -> ir.Value:
    """Counts the rarer outcome."""
    stream = _Stream(position, key, [trials, chance])
    n, p = trials.astype(chance.dtype), ir.minimum(chance, 1 - chance)
    mean, s = n * p, p / (2 - p)
    decay = n * s * polynomial(s * s, [2 / (2 * k + 1) for k in range(p.dtype.bits // 4)])  # -n log(1 - p)
    few = stream.search((mean > 0) & (mean < _MANY), decay, lambda k: (n - k + 1) * (p / (1 - p)) / k)
    whole, spread = ir.floor(mean), ir.sqrt(mean * (1 - p))
    b, part = 1.15 + 2.53 * spread, mean - whole
    hat = -0.0873 + 0.0248 * b + 0.01 * p, b, part + 0.5, (2.83 + 5.1 / b) * spread

    def log_chance(k: ir.Value) -> ir.Value:
        """But for a constant, since two Poisson counts with a given sum are binomial."""
        return _log_poisson(whole + k, mean, k - part) + _log_poisson(n - whole - k, n - mean, part - k)

    at_mode = log_chance(ir.floor(part + p))
    many = stream.reject(mean >= _MANY, hat, lambda k: log_chance(k) - at_mode)
    count = ir.select(mean >= _MANY, whole.astype("int64") + many, few)
    return ir.select(chance > 0.5, trials - count, count)


def _hypergeometric(
    position: ir.Value, key: ir.Value, good: ir.Value, bad: ir.Value, taken: ir.Value, precision: ir.Value
) -> ir.Value:
    """Stadlober's ratio of uniforms (1990). Only the dtype of `precision` matters.

    It draws the smallest cell of the table of good or bad against taken or left, less the floor of its mean.
    """
    stream, total = _Stream(position, key, [good, bad, taken, precision]), good + bad
    rare, few = ir.minimum(good, bad), ir.minimum(taken, total - taken)
    m, n, size = (count.astype(stream.dtype) for count in (rare, few, ir.maximum(total, 2)))
    mean = m * n / size
    whole, part = ir.floor(mean).astype("int64"), mean - ir.floor(mean)
    variance = mean * (1 - m / size) * (size - n) / (size - 1)
    width = math.sqrt(8 / math.e) * ir.sqrt(variance + 0.5) + (3 - math.sqrt(12 / math.e))
    cells = [(whole, 1), (rare - whole, -1), (few - whole, -1), (total - rare - few + whole, 1)]

    def log_chance(k: ir.Value) -> ir.Value:
        """But for a constant, since four Poisson counts with given margins are hypergeometric."""
        floats = [(cell.astype(stream.dtype), sign) for cell, sign in cells]
        terms = [_log_poisson(at + sign * k, at + sign * part, sign * (k - part)) for at, sign in floats]
        return sum(terms[1:], terms[0])

    at_mode = log_chance(ir.floor(part + (m + n + 1 - 2 * mean) / (size + 2)))
    result = stream.variable(0, stream.dtype)
    with stream.repeat((rare > 0) & (few > 0)) as pending:
        is_open = pending.value
        u, v = stream.uniforms(is_open)
        k = ir.floor(part + 0.5 + width * (v - 0.5) / (1 - u))
        is_accepted = is_open & (2 * _log(1 - u) <= log_chance(k) - at_mode)
        result.value, pending.value = ir.select(is_accepted, k, result.value), is_open & ~is_accepted
    count = whole + result.value.astype("int64")
    count = ir.select(few < taken, rare - count, count)
    return ir.select(rare < good, taken - count, count)


def _vonmises(position: ir.Value, key: ir.Value, kappa: ir.Value) -> ir.Value:
    """tan(angle / 2), by Best and Fisher's rejection from a wrapped Cauchy distribution (1979).

    In terms of that tangent nothing cancels, so one formula serves from a kappa of 0 to infinity.
    """
    stream = _Stream(position, key, [kappa])
    least = 0.5 + 0.5 / (1 + 2 * kappa)  # Any positive value is exact. This one rejects nearly the fewest.
    narrowing, result = least / (least + 2 * kappa), stream.variable(kappa, stream.dtype)
    with stream.repeat(kappa >= 0) as pending:
        is_open = pending.value
        u, v = stream.uniforms(is_open)
        x, y = 2 * u - 1, 1 - v  # Within the unit circle, x / y is a Cauchy variate.
        c = least * (x * x + y * y) / (narrowing * x * x + y * y)
        level = _log(1 - stream.uniforms(is_open)[0])
        is_accepted = is_open & (x * x + y * y < 1) & (level <= _log(c) + 1 - c)
        result.value = ir.select(is_accepted, ir.sqrt(narrowing) * x / y, result.value)
        pending.value = is_open & ~is_accepted
    return result.value


def _zipf(position: ir.Value, key: ir.Value, excess: ir.Value) -> ir.Value:
    """Devroye's rejection (1986), from a Pareto distribution that ends at 2 ** 63. `excess` is a - 1."""
    stream = _Stream(position, key, [excess])
    reach, at_one = ir.expm1(excess * -math.log(2**63)), ir.expm1(excess * -math.log(2))
    result = stream.variable(1, stream.dtype)
    with stream.repeat((excess > 0) & (excess < math.inf)) as pending:
        is_open = pending.value
        u, v = stream.uniforms(is_open)
        k = ir.maximum(ir.floor(ir.exp(-ir.log1p(u * reach) / excess)), 1)
        is_accepted = is_open & (k < 2.0**63) & (v * k * ir.expm1(-excess * ir.log1p(1 / k)) >= at_one)
        result.value, pending.value = ir.select(is_accepted, k, result.value), is_open & ~is_accepted
    return result.value.astype("int64")


def _of_first(
    function: Callable[[ir.Value], ir.Value], bits: int, position: ir.Value, key: ir.Value
) -> ir.Value:
    return function(_numbers(_block(position, key), bits)[0])


def _of_normal(bits: int, position: ir.Value, key: ir.Value) -> ir.Value:
    return _normal(_block(position, key), bits)


_LOOPING: dict[str, Callable[..., ir.Value]] = {
    "random_gamma": _gamma,
    "random_binomial": _binomial,
    "random_poisson": _poisson,
    "random_hypergeometric": _hypergeometric,
    "random_vonmises": _vonmises,
    "random_zipf": _zipf,
}

SAMPLERS: dict[str, Callable[..., ir.Value]] = {
    "random_bits": partial(_of_first, lambda number: number, 64),
    "random_below": _below,
    **{f"random_uniform{bits}": partial(_of_first, _uniform, bits) for bits in (32, 64)},
    **{f"random_exponential{bits}": partial(_of_first, _exponential, bits) for bits in (32, 64)},
    **{f"random_normal{bits}": partial(_of_normal, bits) for bits in (32, 64)},
    **_LOOPING,
}

SAMPLER_COSTS = dict.fromkeys(SAMPLERS, 80) | dict.fromkeys(_LOOPING, 1000)
