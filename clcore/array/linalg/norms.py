"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from clcore.array import ufuncs
from clcore.array._support.dtype_rules import PARTS, inexact_dtype, real_dtype, working_dtype
from clcore.array._support.operands import ArrayLike, Axes, as_array, as_dtype
from clcore.array.core.ndarray import Array
from clcore.array.linalg.decompositions import svdvals
from clcore.array.statistics import squared_magnitude
from clcore.array.views import expand_dims, moveaxis

__all__ = ["matrix_norm", "norm", "vector_norm"]


def _of_vectors(x: Array, order: Any, axis: Axes, keepdims: bool) -> Array:
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order {order!r} for vectors")
    if order in (None, 2):
        return ufuncs.sqrt(squared_magnitude(x).sum(axis, keepdims=keepdims))
    if order == math.inf:
        return abs(x).max(axis, keepdims=keepdims, initial=None if x.size else 0)
    if order == -math.inf:
        return abs(x).min(axis, keepdims=keepdims)
    if order == 0:
        return (x != 0).sum(axis, real_dtype(x.dtype), keepdims=keepdims)
    if order == 1:
        return abs(x).sum(axis, keepdims=keepdims)
    return (abs(x) ** float(order)).sum(axis, keepdims=keepdims) ** (1 / float(order))


def _of_matrices(x: Array, order: Any) -> Array:
    """Over the last two axes."""
    if order in (None, "fro", "f"):
        return _of_vectors(x, 2, (-2, -1), False)
    if order in (2, -2, "nuc"):
        lengths = svdvals(x)
    elif order in (1, -1, math.inf, -math.inf):
        lengths = abs(x).sum(-2 if order in (1, -1) else -1)
    else:
        raise ValueError(f"Invalid norm order {order!r} for matrices")
    return _of_vectors(lengths, 1 if order == "nuc" else math.copysign(math.inf, order), -1, False)


def _working(x: Array) -> Array:
    return as_dtype(x, working_dtype(inexact_dtype(x)))


def _rounded(result: Array, x: Array) -> Array:
    return as_dtype(result, PARTS.get(x.dtype, inexact_dtype(x)))


def vector_norm(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Array:
    """The norm of the elements along some axes, or along all, taken as one vector."""
    x = as_array(x)
    return _rounded(_of_vectors(_working(x), ord, axis, keepdims), x)


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """The norm of the matrices in the last two axes."""
    return norm(x, ord, (-2, -1), keepdims)


def norm(x: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Array:
    """The norm of vectors along one axis, or of matrices along two. By default, that of all elements."""
    x = as_array(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    result = _rounded(_of_matrices(moveaxis(_working(x), axes, (-2, -1)), ord), x)
    return expand_dims(result, axes) if keepdims else result
