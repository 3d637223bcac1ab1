"""Free functions on values. `clcore.ir` also has one for each elementwise row of the op table."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from clcore.ir.dtypes import INT32, decode, encode
from clcore.ir.emitter import Emitter, common_dtype
from clcore.ir.table import ELEMENTWISE, REDUCTIONS
from clcore.ir.values import Operand, Value, require_value


def _builder_of(name: str, operands: Sequence[Operand]) -> Emitter:
    for operand in operands:
        if isinstance(operand, Value):
            return operand._builder
    raise TypeError(
        f"{name}() needs an IR value among its operands, such as a build.const(); got {operands!r}"
    )


def apply(name: str, *operands: Operand) -> Value:
    """The elementwise op called `name`."""
    if name not in ELEMENTWISE:
        raise ValueError(f"there is no elementwise op {name!r}")
    return _builder_of(name, operands)._apply(name, *operands)


def elementwise_function(name: str) -> Callable[..., Value]:
    def function(*operands: Operand) -> Value:
        return apply(name, *operands)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = ELEMENTWISE[name].meaning
    return function


def vectorize(*parts: Operand) -> Value:
    """One vector from scalars, numbers and the lanes of vectors."""
    return _builder_of("vectorize", parts)._vectorize(parts, common_dtype(parts))


def devectorize(vector: Value) -> list[Value]:
    """The lanes, as scalars."""
    require_value("devectorize", vector)
    return list(vector)


def reduce_lanes(op: str, vector: Value) -> Value:
    """The lanes combined into a scalar by "add", "maximum" or the like, half against half."""
    require_value("reduce_lanes", vector)
    if op not in REDUCTIONS:
        raise ValueError(f"reduce_lanes() combines with one of {', '.join(REDUCTIONS)}, not {op!r}")
    while vector.lanes > 1:
        half = vector.lanes // 2
        combined = apply(op, vector[:half], vector[half : 2 * half])
        vector = vectorize(combined, vector[-1]) if vector.lanes % 2 else combined
    return vector


def assume(value: Value, low: int, high: int) -> Value:
    """`value`, promised to lie from `low` to `high` inclusive, so that arithmetic on it can be cheaper."""
    require_value("assume", value)
    bounds = operator.index(low), operator.index(high)
    return value._builder._emit("assume", value.dtype, value.lanes, (value,), bounds)


# Math built-ins that a row of the op table cannot describe, since they give an integer or two results.


def ilogb(a: Value) -> Value:
    """`logb` as an int32: the least int32 for zero, and the greatest for an infinity or NaN."""
    return apply("select", apply("isnan", a), INT32.limits[1], apply("logb", a).astype(INT32))


def frexp(a: Value) -> tuple[Value, Value]:
    """A mantissa of magnitude in [0.5, 1) and an int32 exponent; `a` and 0 for zero, an infinity or NaN."""
    exponent = apply("select", apply("isfinite", a) & (a != 0), apply("logb", a) + 1, 0).astype(INT32)
    return apply("ldexp", a, -exponent), exponent


def modf(a: Value) -> tuple[Value, Value]:
    """The fractional part and the whole part, both with the sign of `a`."""
    whole = apply("trunc", a)
    return apply("copysign", apply("select", apply("isinf", a), 0, a - whole), a), whole


def fract(a: Value) -> tuple[Value, Value]:
    """`a - floor(a)`, kept below 1, and `floor(a)`. Zeros and infinities give a zero of their own sign."""
    whole = apply("floor", a)
    below_one = decode(a.dtype, encode(a.dtype, 1) - 1).flat[0]
    fraction = apply("minimum", a - whole, below_one)
    return apply("select", apply("isinf", a) | (a == 0), apply("copysign", 0, a), fraction), whole
