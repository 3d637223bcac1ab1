"""Functions that give complex results if any element is outside the real domain. They wait to find out."""

from __future__ import annotations

from clcore.array import ufuncs
from clcore.array._support.dtype_rules import COMPLEX64, COMPLEX128, FLOAT32, KIND, inexact_dtype, narrowed
from clcore.array._support.operands import ArrayLike, as_array, as_arrays, as_dtype
from clcore.array.core.ndarray import Array

__all__ = ["arccos", "arcsin", "arctanh", "log", "log2", "log10", "logn", "power", "sqrt"]


def _widened(value: ArrayLike, *, unit: bool = False) -> Array:
    """Convert to complex if an element is negative or, with `unit`, has a magnitude above 1."""
    x = as_array(value)
    if KIND[x.dtype] == "c" or not (abs(x) > 1 if unit else x < 0).any():
        return x
    is_small = x.dtype == FLOAT32 or (KIND[x.dtype] in "iu" and x.itemsize <= 2)
    return as_dtype(x, COMPLEX64 if is_small else narrowed(COMPLEX128, x._engine))


def sqrt(x: ArrayLike) -> Array:
    """The square root, which is complex if an element is negative."""
    return ufuncs.sqrt(_widened(x))


def log(x: ArrayLike) -> Array:
    """The natural logarithm, which is complex if an element is negative."""
    return ufuncs.log(_widened(x))


def log2(x: ArrayLike) -> Array:
    """The logarithm to base 2, which is complex if an element is negative."""
    return ufuncs.log2(_widened(x))


def log10(x: ArrayLike) -> Array:
    """The logarithm to base 10, which is complex if an element is negative."""
    return ufuncs.log10(_widened(x))


def arccos(x: ArrayLike) -> Array:
    """The inverse cosine, which is complex if an element has a magnitude above 1."""
    return ufuncs.arccos(_widened(x, unit=True))


def arcsin(x: ArrayLike) -> Array:
    """The inverse sine, which is complex if an element has a magnitude above 1."""
    return ufuncs.arcsin(_widened(x, unit=True))


def arctanh(x: ArrayLike) -> Array:
    """The inverse hyperbolic tangent, which is complex if an element has a magnitude above 1."""
    return ufuncs.arctanh(_widened(x, unit=True))


def logn(n: ArrayLike, x: ArrayLike) -> Array:
    """The logarithm to base n, which is complex if an element of either is negative."""
    base, x = as_arrays(n, x)
    return log(x) / log(base)


def power(x: ArrayLike, p: ArrayLike) -> Array:
    """x ** p, which is complex if a base is negative, and not an integer if an exponent is."""
    x, p = as_arrays(x, p)
    is_fractional = KIND[p.dtype] == "i" and (p < 0).any()
    return ufuncs.power(_widened(x), as_dtype(p, inexact_dtype(p)) if is_fractional else p)
