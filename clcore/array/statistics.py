"""Means, variances and covariances, as plain expressions that fuse with their surroundings."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clcore.array import ufuncs
from clcore.array._support.comparisons import difference, lacks_exact_float
from clcore.array._support.dtype_rules import (
    INT64,
    KIND,
    PARTS,
    DType,
    DTypeLike,
    common_dtype,
    default_float,
    inexact_dtype,
    real_dtype,
    working_dtype,
)
from clcore.array._support.operands import ArrayLike, Axes, as_array, as_arrays, as_dtype
from clcore.array._support.results import complex_from, into, part_of
from clcore.array.core.ndarray import Array
from clcore.array.elementwise import clip
from clcore.array.manipulation import concatenate
from clcore.array.reductions import as_mask, layout_of, reduce_axes, reduce_fully
from clcore.array.views import atleast_2d, broadcast_to, diagonal, permute_axes, reshape, squeeze

__all__ = ["average", "corrcoef", "cov", "mean", "std", "var"]


def squared_magnitude(x: Array) -> Array:
    if x.dtype in PARTS:
        return ufuncs.square(part_of(x, "real")) + ufuncs.square(part_of(x, "imag"))
    return ufuncs.square(x)


def _count(x: Array, axis: Axes, keepdims: bool, where: ArrayLike, dtype: DType) -> Any:
    """Count the elements of each reduction, as a value that does not promote `dtype`."""
    if where is True:
        return layout_of(x, axis, keepdims).terms
    count = reduce_axes("add", as_mask(where, x), axis, keepdims, INT64)
    return as_dtype(count, real_dtype(dtype))


def _divided(total: Array, count: Any) -> Array:
    if total.dtype in PARTS:  # Part by part, so that a NaN in one does not spread to the other.
        return complex_from(part_of(total, "real") / count, part_of(total, "imag") / count)
    return ufuncs.divide(total, count)


def _mean(x: Array, axis: Axes, dtype: DType, keepdims: bool, where: ArrayLike) -> Array:
    total = reduce_fully("add", x, axis, dtype, None, keepdims, None, where)
    return _divided(total, _count(x, axis, keepdims, where, dtype))


def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Array | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    """The arithmetic mean over some axes, or over all."""
    x = as_array(a)
    dtype = inexact_dtype(x) if dtype is None else x._engine.dtype(dtype)
    return into(out, as_dtype(_mean(x, axis, working_dtype(dtype), keepdims, where), dtype))


def _shifted(x: Array, axis: Axes, where: ArrayLike = True) -> Any:
    """Move integers to start at zero if float32 would round them, since that could hide their spread."""
    if not lacks_exact_float(x):
        return x
    return difference(x, x.min(axis, keepdims=True, initial=np.iinfo(x.dtype).max, where=where))


def _variance(
    x: Array,
    axis: Axes,
    dtype: DTypeLike,
    ddof: float,
    keepdims: bool,
    where: ArrayLike,
    center: ArrayLike,
    correction: float | None,
) -> tuple[Array, DType]:
    """Return the variance in the working dtype, and the dtype to round it to."""
    if correction is not None and ddof:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    wanted = inexact_dtype(x) if dtype is None else x._engine.dtype(dtype)
    work = working_dtype(wanted if KIND[wanted] in "fc" else inexact_dtype(x))
    if x.dtype in PARTS:
        work = common_dtype(x._engine, work.type(0), 1j)
    x = as_dtype(_shifted(x, axis, where) if center is None else x, work)
    squares = squared_magnitude(x - (_mean(x, axis, work, True, where) if center is None else center))
    total = reduce_fully("add", squares, axis, real_dtype(work), None, keepdims, None, where)
    freedom = _count(x, axis, keepdims, where, work) - float(ddof if correction is None else correction)
    return total / (max(freedom, 0) if where is True else clip(freedom, 0)), real_dtype(wanted)


def var(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    """The variance: the sum of squared deviations from the mean, divided by N - `ddof` (or `correction`)."""
    return into(out, as_dtype(*_variance(as_array(a), axis, dtype, ddof, keepdims, where, mean, correction)))


def std(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    """The standard deviation, which is the square root of var()."""
    variance, dtype = _variance(as_array(a), axis, dtype, ddof, keepdims, where, mean, correction)
    return into(out, as_dtype(ufuncs.sqrt(variance), dtype))


def aligned_weights(w: Array, x: Array, axis: Axes) -> Array:
    """Weights in the shape of `x` or of its reduced axes, as a view that broadcasts against `x`."""
    if w.shape == x.shape:
        return w
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = normalize_axis_tuple(axis, x.ndim)
    if w.shape != tuple(x.shape[place] for place in axes):
        raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    w = permute_axes(w, sorted(range(w.ndim), key=axes.__getitem__))
    return reshape(w, [extent if place in axes else 1 for place, extent in enumerate(x.shape)])


def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The weighted mean. With `returned`, a tuple of that and the sum of the weights."""
    if weights is None:
        x = as_array(a)
        result = mean(x, axis, keepdims=keepdims)
        total = as_array(result.dtype.type(layout_of(x, axis).terms), x._engine)
    else:
        x, w = as_arrays(a, weights)
        w = aligned_weights(w, x, axis)
        dtype = common_dtype(x._engine, w, inexact_dtype(x).type(0))
        total = w.sum(axis, dtype, keepdims=keepdims)
        if (total == 0).any():
            raise ZeroDivisionError("Weights sum to zero, can't be normalized")
        result = (as_dtype(x, dtype) * w).sum(axis, keepdims=keepdims) / total
    return (result, broadcast_to(total, result.shape).copy()) if returned else result


def _weights(given: ArrayLike, name: str, rows: Array) -> Array:
    weights = as_dtype(as_array(given, rows._engine), real_dtype(rows.dtype))
    if weights.shape != rows.shape[1:]:
        raise RuntimeError(f"{name} must have shape {rows.shape[1:]}; got {weights.shape}")
    if (weights < 0).any():
        raise ValueError(f"{name} cannot be negative")
    if name == "fweights" and (weights != ufuncs.rint(weights)).any():
        raise TypeError("fweights count observations, so they must be whole numbers")
    return weights


def cov(
    m: ArrayLike,
    y: ArrayLike = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike = None,
    aweights: ArrayLike = None,
    *,
    dtype: DTypeLike = None,
) -> Array:
    """The covariance matrix of variables, which are rows unless `rowvar` is false."""
    tables = as_arrays(m) if y is None else as_arrays(m, y)
    engine = tables[0]._engine
    if any(table.ndim > 2 for table in tables):
        raise ValueError("cov takes arrays of at most 2 dimensions")
    dtype = (
        common_dtype(engine, *tables, default_float(engine).type(0)) if dtype is None else engine.dtype(dtype)
    )
    tables = [as_dtype(_shifted(atleast_2d(x) if rowvar or x.ndim < 2 else x.T, 1), dtype) for x in tables]
    rows = tables[0] if y is None else concatenate(tables)
    ddof = int(not bias) if ddof is None else ddof
    if ddof != int(ddof):
        raise ValueError(f"ddof must be a whole number; got {ddof}")
    if fweights is None and aweights is None:
        rows = weighted = rows - mean(rows, 1, keepdims=True)
        freedom: Any = max(rows.shape[1] - ddof, 0)
    else:
        reliability: Any = 1 if aweights is None else _weights(aweights, "aweights", rows)
        weights = reliability if fweights is None else _weights(fweights, "fweights", rows) * reliability
        total = weights.sum()
        rows = rows - (rows * weights).sum(1, keepdims=True) / total
        weighted, freedom = rows * weights, clip(total - ddof * (weights * reliability).sum() / total, 0)
    return squeeze(_divided(rows @ weighted.T.conj(), freedom))[()]


def corrcoef(x: ArrayLike, y: ArrayLike = None, rowvar: bool = True, *, dtype: DTypeLike = None) -> Array:
    """Pearson's correlation coefficients of variables, which are rows unless `rowvar` is false."""
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    spread = ufuncs.sqrt(part_of(diagonal(covariance), "real"))
    result = covariance / spread[:, None] / spread
    if result.dtype in PARTS:
        return complex_from(*[clip(part_of(result, part), -1, 1) for part in ("real", "imag")])
    return clip(result, -1, 1)
