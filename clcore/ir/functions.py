"""Free functions on values. `clcore.ir` also has one for each elementwise row of the op table."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature

from clcore.ir.dtypes import INT32, KIND_NAMES, decode, encode
from clcore.ir.emitter import Emitter, common_dtype
from clcore.ir.table import ELEMENTWISE, REDUCTIONS
from clcore.ir.values import Operand, Value, require_value

_OPERANDS = [Parameter(name, Parameter.POSITIONAL_ONLY, annotation="Operand") for name in "abc"]
_SIGNATURES = {count: Signature(_OPERANDS[:count], return_annotation="Value") for count in (1, 2, 3)}


def _builder_of(name: str, operands: Sequence[Operand]) -> Emitter:
    for operand in operands:
        if isinstance(operand, Value):
            return operand._builder
    raise TypeError(
        f"{name}() needs an IR value among its operands, such as a build.const(); got {operands!r}"
    )


def apply(name: str, *operands: Operand) -> Value:
    """Apply the elementwise op called `name`: `apply("sqrt", x)` is `ir.sqrt(x)`."""
    if name not in ELEMENTWISE:
        raise ValueError(f"there is no elementwise op {name!r}")
    return _builder_of(name, operands)._apply(name, *operands)


def elementwise_function(name: str) -> Callable[..., Value]:
    """Make the public function for an elementwise row of the op table."""

    def function(*operands: Operand) -> Value:
        return apply(name, *operands)

    row = ELEMENTWISE[name]
    kinds = ", ".join(KIND_NAMES[kind] for kind in "biuf" if kind in row.c)
    error = f" A device may be off by {row.ulps:g} ulp." if 0 < row.ulps < math.inf else ""
    function.__name__ = function.__qualname__ = name
    function.__module__ = "clcore.ir"
    function.__doc__ = f"{row.meaning}\n\nThis elementwise op takes {kinds}.{error}"
    function.__signature__ = _SIGNATURES[len(row.operands)]  # type: ignore[attr-defined]
    return function


def vectorize(*parts: Operand) -> Value:
    """Join scalars, numbers and the lanes of vectors into one vector."""
    return _builder_of("vectorize", parts)._vectorize(parts, common_dtype(parts))


def devectorize(vector: Value) -> list[Value]:
    """Return the lanes of a vector as a list of scalars."""
    require_value("devectorize", vector)
    return list(vector)


def reduce_lanes(op: str, vector: Value) -> Value:
    """Reduce a vector to a scalar with an op such as "add", by repeatedly combining its two halves."""
    require_value("reduce_lanes", vector)
    if op not in REDUCTIONS:
        raise ValueError(f"reduce_lanes() combines with one of {', '.join(REDUCTIONS)}, not {op!r}")
    while vector.lanes > 1:
        half = vector.lanes // 2
        combined = apply(op, vector[:half], vector[half : 2 * half])
        vector = vectorize(combined, vector[-1]) if vector.lanes % 2 else combined
    return vector


def assume(value: Value, low: int, high: int) -> Value:
    """Return `value` with a promise that `low <= value <= high`, which makes arithmetic on it cheaper."""
    require_value("assume", value)
    bounds = operator.index(low), operator.index(high)
    return value._builder._emit("assume", value.dtype, value.lanes, (value,), bounds)


# The op table cannot describe these built-ins, because they return an integer or two results.


def ilogb(a: Value) -> Value:
    """Return `logb(a)` as an int32. Zero gives the least int32, and an infinity or NaN the greatest."""
    return apply("select", apply("isnan", a), INT32.limits[1], apply("logb", a).astype(INT32))


def frexp(a: Value) -> tuple[Value, Value]:
    """Return a mantissa of magnitude in [0.5, 1) and an int32 exponent, or (a, 0) for 0, infinity or NaN."""
    exponent = apply("select", apply("isfinite", a) & (a != 0), apply("logb", a) + 1, 0).astype(INT32)
    return apply("ldexp", a, -exponent), exponent


def modf(a: Value) -> tuple[Value, Value]:
    """Return the fractional part and the integral part, both with the sign of `a`."""
    whole = apply("trunc", a)
    return apply("copysign", apply("select", apply("isinf", a), 0, a - whole), a), whole


def fract(a: Value) -> tuple[Value, Value]:
    """Return `a - floor(a)`, kept below 1, and `floor(a)`. For 0 or infinity the first is a signed zero."""
    whole = apply("floor", a)
    below_one = decode(a.dtype, encode(a.dtype, 1) - 1).flat[0]
    fraction = apply("minimum", a - whole, below_one)
    return apply("select", apply("isinf", a) | (a == 0), apply("copysign", 0, a), fraction), whole
