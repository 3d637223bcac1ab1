"""Exact comparisons and differences of integers, where NumPy uses float64 and the device has none.

NumPy converts both sides to float64. In float32, neighbouring integers beyond 2**24 would become equal.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcore.array._support.dtype_rules import (
    BOOL,
    FLOAT32,
    KIND,
    UINT64,
    DType,
    common_dtype,
    inexact_dtype,
    integer_limits,
)
from clcore.array._support.operands import ArrayLike, as_array, as_arrays, as_dtype, engine_of, nested_array
from clcore.array._support.results import choose_where, compute, filled
from clcore.array.core.engine import Engine
from clcore.array.core.ndarray import Array
from clcore.array.core.precision import is_double
from clcore.array.core.ufunc import ufunc

# For each comparison of an integer with a float: the one with the sides swapped, and the rounding of the
# float to a whole number that keeps the answer. For equality, no rounding does.
COMPARISONS: dict[str, tuple[str, Any]] = {
    "less": ("greater", np.ceil),
    "less_equal": ("greater_equal", np.floor),
    "greater": ("less", np.floor),
    "greater_equal": ("less_equal", np.ceil),
    "equal": ("equal", None),
    "not_equal": ("not_equal", None),
}


def is_integer(dtype: Any) -> bool:
    return KIND.get(dtype, "f") in "biu"


def lacks_exact_float(x: Array) -> bool:
    """Whether these are integers on a device whose widest float would round some of them."""
    return not x._engine.float64 and KIND[x.dtype] in "iu" and x.itemsize >= 4


def difference(x: Array, y: Array) -> Any:
    """x - y in floating point. Integers that float32 would round are subtracted first, and never wrap."""
    if (lacks_exact_float(x) or lacks_exact_float(y)) and is_integer(common_dtype(x._engine, x, y)):
        is_less, wrapped = x < y, as_dtype(x, UINT64) - as_dtype(y, UINT64)
        size = as_dtype(choose_where(is_less, -wrapped, wrapped), FLOAT32)
        return choose_where(is_less, -size, size)
    return as_dtype(x, inexact_dtype(x)) - as_dtype(y, inexact_dtype(y))


def integers_and_doubles(engine: Engine, *pair: ArrayLike) -> list[Any] | None:
    """If these are integers and host doubles, return them in order, with only the integers on the device."""
    if engine.float64 or any(nested_array(each) is not None for each in pair):
        return None
    values = [each if type(each) is Array else np.asarray(each) for each in pair]
    if not any(is_integer(x.dtype) for x in values) or not any(is_double(x.dtype) for x in values):
        return None
    return [x if type(x) is Array or is_double(x.dtype) else as_array(x, engine) for x in values]


def comparands(first: ArrayLike, second: ArrayLike) -> list[Any]:
    """as_arrays(), except that doubles stay on the host if narrowing would change how they compare."""
    return integers_and_doubles(engine_of(first, second), first, second) or as_arrays(first, second)


def whole_numbers(doubles: NDArray[Any], dtype: DType, rounding: Any = None) -> tuple[Any, Any]:
    """Round host doubles to an integer dtype. Also return where that succeeds; elsewhere the value is 0."""
    low, high = integer_limits(dtype)
    whole = (rounding or np.floor)(doubles.real)
    fits = (whole >= float(low)) & (whole < float(high + 1)) & (rounding is not None or whole == doubles)
    return np.where(fits, whole, 0).astype(dtype), fits


def compare(name: str, first: Any, second: Any) -> Array:
    """Compare integers with floats or complex numbers. One side may be host data."""
    if not is_integer(getattr(first, "dtype", None)):
        name, first, second = COMPARISONS[name][0], second, first
    engine = engine_of(first, second)
    integers, function = as_array(first, engine), ufunc(name, 2)
    if type(second) is Array:
        is_complex = KIND[second.dtype] == "c"
    else:
        is_complex = np.iscomplexobj(second)
        second = np.asarray(second, complex if is_complex else float)
    if is_complex:  # The imaginary part decides a tie. If it is NaN, it decides always.
        real, imag = second.real, second.imag
        is_tied = compare("equal", integers, real) | (imag != imag)
        by_imag = compare(name, filled(engine, (), False, BOOL), imag)
        return choose_where(is_tied, by_imag, compare(name, integers, real), BOOL)
    if type(second) is Array:
        # Rounding keeps the order, so it can only make a false tie. Then the float is a whole number, which
        # the integers' dtype holds, since they are kept from rounding up beyond its range.
        work = np.dtype("uint8") if integers.dtype == BOOL else integers.dtype
        largest = np.nextafter(np.float32(np.iinfo(work).max + 1), np.float32(0))
        rounded = compute("minimum", FLOAT32, (integers, largest), (FLOAT32, FLOAT32))
        floats = as_dtype(second, FLOAT32)
        if_tied = function(integers, as_dtype(floats, work))
        return choose_where(rounded == floats, if_tied, function(rounded, floats), BOOL)
    whole, fits = whole_numbers(second, integers.dtype, COMPARISONS[name][1])
    result: Array = function(integers, whole[()])
    if fits.all():
        return result
    # Where a double does not fit, every integer gives the same answer as 0.
    return choose_where(as_array(fits, engine), result, as_array(getattr(np, name)(0, second), engine), BOOL)


def rounded_toward(x: Array, sign: int) -> Array:
    """Round integers to float32: up if `sign` is 1, and down if it is -1. Floats stay as they are."""
    if not is_integer(x.dtype):
        return x
    nearest = as_dtype(x, FLOAT32)
    is_short = compare("greater" if sign > 0 else "less", x, nearest)
    return choose_where(is_short, ufunc("nextafter", 2)(nearest, sign * math.inf), nearest)
