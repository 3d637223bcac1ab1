"""Elementwise functions that are written in terms of the ufuncs."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from clcore.array import ufuncs
from clcore.array._support.comparisons import difference, is_integer
from clcore.array._support.dtype_rules import (
    BOOL,
    FLOAT16,
    INT32,
    KIND,
    DTypeLike,
    common_dtype,
    default_float,
    inexact_dtype,
)
from clcore.array._support.operands import ArrayLike, as_array, as_dtype, as_operand, engine_of
from clcore.array._support.results import (
    checked_out,
    choose_where,
    complex_from,
    compute,
    filled,
    into,
    part_of,
)
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import cast
from clcore.array.dtypes import finfo

__all__ = [
    "angle", "around", "clip", "divmod", "fix", "frexp", "isclose", "iscomplex", "isneginf", "isposinf",
    "isreal", "modf", "nan_to_num", "real_if_close", "round", "sinc",
]  # fmt: skip


def clip(
    a: ArrayLike,
    min: ArrayLike = None,
    max: ArrayLike = None,
    out: Array | None = None,
    *,
    a_min: ArrayLike = None,
    a_max: ArrayLike = None,
    **options: Any,
) -> Array:
    """Limit each element to the range from `min` to `max`. Either bound may be None."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("a bound was given both as `min` or `max` and as `a_min` or `a_max`")
    low, high = a_min if min is None else min, a_max if max is None else max
    engine = engine_of(a, low, high, out)
    x = as_array(a, engine)
    if KIND[x.dtype] in "iu":
        limits = np.iinfo(x.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if low is None and high is None:
        return ufuncs.positive(x, out=out, **options)
    if high is None:
        return ufuncs.maximum(x, low, out=out, **options)
    if low is not None:
        # All three are promoted together, which can give another dtype than two at a time.
        low, high = as_operand(low, engine), as_operand(high, engine)
        x = ufuncs.maximum(as_dtype(x, common_dtype(engine, x, low, high)), low)
    return ufuncs.minimum(x, high, out=out, **options)


def round(a: ArrayLike, decimals: int = 0, out: Array | None = None) -> Array:
    """Each element, rounded to some decimal places, with ties to even."""
    x, decimals = as_array(a), operator.index(decimals)
    kind = KIND[x.dtype]
    if kind == "c":
        result = complex_from(round(part_of(x, "real"), decimals), round(part_of(x, "imag"), decimals))
    elif kind in "iu" and decimals >= 0:
        result = cast(x, x.dtype)
    elif kind in "iu" and not x._engine.float64 and decimals >= -18:  # float32 would round the other digits.
        unit = 10**-decimals
        units, rest = divmod(x if x.itemsize == 8 else cast(x, "int64"), unit)
        result = as_dtype((units + (rest + (units & 1) > unit // 2)) * unit, x.dtype)
    elif decimals == 0:
        result = ufuncs.rint(x)
    else:
        scale = 10.0 ** abs(decimals) if abs(decimals) <= sys.float_info.max_10_exp else math.inf
        result = ufuncs.rint(x * scale) / scale if decimals > 0 else ufuncs.rint(x / scale) * scale
        result = as_dtype(result, x.dtype)
    return into(out, result, "same_kind")


around = round


def fix(x: ArrayLike, out: Array | None = None) -> Array:
    """Each element, rounded toward zero."""
    return ufuncs.trunc(x, out=out)


def _deliver_pair(
    results: Sequence[Array], given: Sequence[Any], out: Any, options: Any
) -> tuple[Array, Array]:
    """Write two results to the outputs given by position or as `out`, with a ufunc's options."""
    if out is not None and (type(out) is not tuple or len(out) != 2 or any(x is not None for x in given)):
        raise TypeError("`out` must be a tuple of two arrays, with no outputs given by position")
    targets = [None if each is None else checked_out(each) for each in out or given]
    if options or any(each is not None for each in targets):
        results = [ufuncs.positive(x, out=to, **options) for x, to in zip(results, targets, strict=True)]
    return results[0], results[1]


def divmod(
    x1: ArrayLike,
    x2: ArrayLike,
    out1: Array | None = None,
    out2: Array | None = None,
    /,
    *,
    out: Any = None,
    dtype: DTypeLike = None,
    **options: Any,
) -> tuple[Array, Array]:
    """x1 // x2 and x1 % x2. It takes a ufunc's `where` and `casting`."""
    engine = engine_of(x1, x2)
    x1, x2 = as_operand(x1, engine), as_operand(x2, engine)
    typing = {} if dtype is None else {"dtype": dtype, "casting": options.get("casting", "same_kind")}
    results = ufuncs.floor_divide(x1, x2, **typing), ufuncs.remainder(x1, x2, **typing)
    return _deliver_pair(results, (out1, out2), out, options)


def _as_float(value: ArrayLike) -> Array:
    x = as_array(value)
    if KIND[x.dtype] == "c":
        raise TypeError(f"this function takes real numbers; got {x.dtype}")
    return x if KIND[x.dtype] == "f" else cast(x, common_dtype(x._engine, x, FLOAT16.type(0)))


def modf(
    x: ArrayLike,
    out1: Array | None = None,
    out2: Array | None = None,
    /,
    *,
    out: Any = None,
    dtype: DTypeLike = None,
    **options: Any,
) -> tuple[Array, Array]:
    """The fractional and the whole parts, both with the element's sign."""
    x = _as_float(x if dtype is None else ufuncs.positive(x, dtype=dtype))
    whole = ufuncs.trunc(x)
    fraction = ufuncs.copysign(choose_where(ufuncs.isinf(x), 0, x - whole), x)
    return _deliver_pair((fraction, whole), (out1, out2), out, options)


def frexp(
    x: ArrayLike, out1: Array | None = None, out2: Array | None = None, /, *, out: Any = None, **options: Any
) -> tuple[Array, Array]:
    """Mantissas of a magnitude from 0.5 up to 1, and the powers of two that they are scaled by."""
    x = _as_float(x)
    exponent = cast(compute("logb", x.dtype, (x,), (x.dtype,)), INT32) + 1
    exponent = choose_where(ufuncs.isfinite(x) & (x != 0), exponent, 0)
    return _deliver_pair((ufuncs.ldexp(x, -exponent), exponent), (out1, out2), out, options)


def angle(z: ArrayLike, deg: bool = False) -> Array:
    """The argument of each complex number."""
    x = as_array(z)
    parts = (part_of(x, "imag"), part_of(x, "real")) if KIND[x.dtype] == "c" else (0, x)
    return ufuncs.arctan2(*parts) * (180 / math.pi) if deg else ufuncs.arctan2(*parts)


def sinc(x: ArrayLike) -> Array:
    """sin(pi * x) / (pi * x)."""
    radians = math.pi * as_array(x)
    return choose_where(radians == 0, 1, ufuncs.sin(radians) / radians)


def isposinf(x: ArrayLike, out: Array | None = None) -> Array:
    """Where the elements are +inf."""
    return into(out, _as_float(x) == math.inf)


def isneginf(x: ArrayLike, out: Array | None = None) -> Array:
    """Where the elements are -inf."""
    return into(out, _as_float(x) == -math.inf)


def iscomplex(x: ArrayLike) -> Array:
    """Where the imaginary part is not zero."""
    x = as_array(x)
    return part_of(x, "imag") != 0 if KIND[x.dtype] == "c" else filled(x._engine, x.shape, False, BOOL)


def isreal(x: ArrayLike) -> Array:
    """Where the imaginary part is zero."""
    return ~iscomplex(x)


def real_if_close(a: ArrayLike, tol: float = 100) -> Array:
    """The real parts if every imaginary part is below `tol`, and otherwise the array itself.

    A `tol` above 1 is in multiples of the dtype's epsilon. This waits for the device.
    """
    x = as_array(a)
    if KIND[x.dtype] != "c":
        return x
    return x.real if (abs(x.imag) < (tol * finfo(x).eps if tol > 1 else tol)).all() else x


def nan_to_num(
    x: ArrayLike, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    """Replace NaN and the infinities with finite numbers, by default 0 and the dtype's extremes."""
    array = result = as_array(x)
    if KIND[array.dtype] == "c":
        parts = [nan_to_num(part_of(array, part), True, nan, posinf, neginf) for part in ("real", "imag")]
        result = complex_from(*parts)
    elif KIND[array.dtype] == "f":
        largest = finfo(array).max
        for found, value in (
            (array != array, nan),
            (array == math.inf, largest if posinf is None else posinf),
            (array == -math.inf, -largest if neginf is None else neginf),
        ):
            result = choose_where(found, as_operand(value, array._engine), result, array.dtype)
    return cast(result, result.dtype) if copy else into(array, result)


def isclose(
    a: ArrayLike, b: ArrayLike, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8, equal_nan: bool = False
) -> Array:
    """Where abs(a - b) <= atol + rtol * abs(b), or the two are equal."""
    engine = engine_of(a, b, rtol, atol)
    x, y, rtol, atol = (as_operand(each, engine) for each in (a, b, rtol, atol))
    if not engine.float64 and all(
        is_integer((v if type(v) is Array else np.asarray(v)).dtype) for v in (x, y)
    ):
        x, y = (as_array(each, engine) for each in (x, y))
        return as_array((abs(difference(x, y)) <= atol + rtol * abs(y * 1.0)) | (x == y))
    if type(y) is Array:
        y = as_dtype(y, inexact_dtype(y))
    else:
        x = as_array(x, engine)
        y = default_float(engine).type(y) if isinstance(y, np.integer | np.bool_) else y * 1.0
    is_finite = ufuncs.isfinite(y) if type(y) is Array else np.isfinite(y)
    close: Array = ((abs(x - y) <= atol + rtol * abs(y)) & is_finite) | (x == y)
    return close | ((x != x) & (y != y)) if equal_nan else close
