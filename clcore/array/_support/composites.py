"""Ufuncs that take several graph ops. Each function is given the resolved dtypes, then the operands."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from clcore.array._support.dtype_rules import (
    BOOL,
    FLOAT16,
    INT32,
    INT64,
    KIND,
    UINT64,
    DType,
    as_scalar,
    working_dtype,
)
from clcore.array._support.operands import as_dtype
from clcore.array._support.results import choose_where, compute, filled
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import cast, evaluate
from clcore.array.core.ufunc import ufunc

_sqrt, _reciprocal, _square = ufunc("sqrt", 1), ufunc("reciprocal", 1), ufunc("square", 1)


def limit_fusion(value: Any, steps: int, block: int = 4) -> None:
    """Evaluate a loop's running value after every `block` steps.

    Otherwise the whole loop would be fused, and each number of steps would build a kernel of its own.
    """
    if steps and not steps % block and type(value) is Array:
        evaluate(value)


def _root_base(x: Array) -> Array:
    """Make -0.0 and -inf positive, as pow() does and sqrt() does not."""
    return choose_where(x == -math.inf, math.inf, x + 0.0, x.dtype)


def _times_root(x: Array) -> Array:
    return x * _sqrt(x)


# NumPy has the first five shortcuts too. The others are within 3 ulps, and OpenCL allows pow() 16.
_POWERS: dict[float, Callable[[Array], Array]] = {
    0: lambda x: filled(x._engine, x.shape, 1, x.dtype),
    1: lambda x: +x,
    2: _square,
    -1: _reciprocal,
    0.5: _sqrt,
    3: lambda x: _square(x) * x,
    4: lambda x: _square(_square(x)),
    -2: lambda x: _square(_reciprocal(x)),
    -3: lambda x: _reciprocal(_square(x) * x),
    1.5: lambda x: _times_root(_root_base(x)),
    -0.5: lambda x: _reciprocal(_sqrt(_root_base(x))),
    -1.5: lambda x: _reciprocal(_times_root(_root_base(x))),
}
_COMPLEX_POWERS = (0, 1, 2, -1, 0.5)


def power(dtypes: tuple[DType, ...], base: Any, exponent: Any) -> Array:
    dtype, is_array = dtypes[2], type(exponent) is Array
    kind = KIND[dtype]
    may_be_negative = kind in "iu" and (not is_array or KIND[exponent.dtype] == "i")
    if not is_array:
        as_scalar(exponent, dtype)  # An exponent that overflows is refused first.
    if may_be_negative and ((exponent < 0).any() if is_array else exponent < 0):
        raise ValueError("Integers to negative integer powers are not allowed.")
    if not is_array and exponent in (_COMPLEX_POWERS if kind == "c" else _POWERS):
        x = as_dtype(as_dtype(base, dtype), working_dtype(dtype))
        return as_dtype(_POWERS[exponent](x), dtype)
    return compute("power", dtype, (base, exponent), dtypes)


def compare_across_signs(name: str, dtypes: tuple[DType, ...], first: Any, second: Any) -> Array:
    """An exact comparison of a signed integer with a uint64."""
    is_first_signed = dtypes[0] == INT64
    signed, unsigned = (first, second) if is_first_signed else (second, first)
    if_negative = getattr(np, name)(*((-1, 0) if is_first_signed else (0, -1)))
    if type(signed) is not Array and signed < 0:
        return filled(unsigned._engine, unsigned.shape, if_negative, BOOL)
    result = compute(name, BOOL, (first, second), (UINT64, UINT64))
    return choose_where(signed < 0, if_negative, result, BOOL) if type(signed) is Array else result


def integer_reciprocal(dtypes: tuple[DType, ...], x: Array) -> Array:
    return compute("truncate_divide", dtypes[1], (1, x), dtypes)


def long_ldexp(dtypes: tuple[DType, ...], x: Any, exponent: Any) -> Array:
    limit = 1 << 20
    if type(exponent) is Array:
        exponent = as_dtype(exponent, INT64).clip(-limit, limit)
    else:
        exponent = max(min(int(exponent), limit), -limit)
    return compute("ldexp", dtypes[2], (x, exponent), (dtypes[0], INT32))


def bitwise_count(dtypes: tuple[DType, ...], x: Array) -> Array:
    return cast(compute("popcount", dtypes[0], (abs(x),), dtypes), dtypes[1])


def spacing(dtypes: tuple[DType, ...], x: Array) -> Array:
    dtype = dtypes[1]
    x = as_dtype(x, dtype)
    # NumPy steps away from zero, but for float16 always upwards.
    toward = math.inf if dtype == FLOAT16 else choose_where(x < 0, -math.inf, math.inf, dtype)
    step = compute("nextafter", dtype, (x, toward), (dtype, dtype)) - x
    return choose_where(abs(x) == math.inf, math.nan, step, dtype)


def scaled(numerator: float, denominator: float, dtypes: tuple[DType, ...], x: Array) -> Array:
    work = working_dtype(dtypes[1])  # NumPy divides in this precision too.
    return as_dtype(as_dtype(x, work) * (work.type(numerator) / work.type(denominator)), dtypes[1])
