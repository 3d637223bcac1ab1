"""Differences, integrals, interpolation and filters, on sampled functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from clcore.array import ufuncs
from clcore.array._indexing.positions import gather, index_range
from clcore.array._sliding import sliding_sums
from clcore.array._support.comparisons import difference, is_integer, lacks_exact_float
from clcore.array._support.composites import limit_fusion
from clcore.array._support.dtype_rules import BOOL, KIND, PARTS, common_dtype, default_float, inexact_dtype
from clcore.array._support.operands import (
    ArrayLike,
    Axes,
    as_array,
    as_arrays,
    as_dtype,
    as_operand,
    engine_of,
    nested_array,
    promoted,
)
from clcore.array._support.results import choose_where, complex_from, filled
from clcore.array.core.errors import HostOnlyError
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, evaluate
from clcore.array.manipulation import concatenate
from clcore.array.padding import pad
from clcore.array.searching import searchsorted
from clcore.array.sorting import argsort
from clcore.array.views import align_axes, atleast_1d, broadcast_to, moveaxis, on_axis, reshape

__all__ = ["convolve", "correlate", "diff", "ediff1d", "gradient", "interp", "polyval", "trapezoid", "unwrap"]

_LATER, _EARLIER = slice(1, None), slice(None, -1)
_HORNER_BLOCK = 8  # polyval() takes this many coefficients in one kernel.
_MODES = {0: "valid", 1: "same", 2: "full"}
_MANY_TAPS = 256


def diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> Array:
    """The differences between neighbours along an axis, taken n times."""
    x = as_array(a)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n == 0:
        return x
    if not x.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = normalize_axis_index(axis, x.ndim)
    if prepend is not None or append is not None:
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        pieces = as_arrays(*[each for each in (prepend, x, append) if each is not None])
        x = concatenate([each if each.ndim else broadcast_to(each, edge) for each in pieces], axis)
    subtract = ufuncs.not_equal if x.dtype == BOOL else ufuncs.subtract
    for done in range(min(n, x.shape[axis])):
        limit_fusion(x, done, 2)
        x = subtract(on_axis(x, axis, _LATER), on_axis(x, axis, _EARLIER))
    return x


def ediff1d(ary: ArrayLike, to_end: ArrayLike = None, to_begin: ArrayLike = None) -> Array:
    """The consecutive differences of the flattened array, between `to_begin` and `to_end`."""
    x = reshape(ary, -1)
    pieces = [each for each in (to_begin, x[1:] - x[:-1], to_end) if each is not None]
    return concatenate(as_arrays(*pieces), None, dtype=x.dtype) if len(pieces) > 1 else as_array(pieces[0])


def _slope(f: Array, before: Any, after: Any, place: int) -> Any:
    """Return the slope at point `place` of the parabola through three points with these gaps between them."""
    span = before + after
    weights = [
        (-(before + span) / (before * span), span / (before * after), -before / (after * span)),
        (-after / (before * span), (after - before) / (before * after), before / (after * span)),
        (after / (before * span), -span / (before * after), (after + span) / (after * span)),
    ][place]
    if lacks_exact_float(f):  # The weights add up to zero.
        return weights[0] * difference(f[:-2], f[1:-1]) + weights[2] * difference(f[2:], f[1:-1])
    return weights[0] * f[:-2] + weights[1] * f[1:-1] + weights[2] * f[2:]


def _derivative(x: Array, axis: int, spacing: Any, edge_order: int) -> Array:
    result = allocate(x._engine, x.shape, inexact_dtype(x))
    f, slopes = moveaxis(x, axis, 0), moveaxis(result, axis, 0)
    if len(f) <= edge_order:
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    if getattr(spacing, "ndim", 0) == 0:
        slopes[1:-1] = difference(f[2:], f[:-2]) / (2.0 * spacing)
        first = second = next_to_last = last = spacing
    else:
        if spacing.shape != f.shape[:1]:
            raise ValueError("distances must be scalars, or match the length of the corresponding dimension")
        gaps = align_axes(difference(spacing[1:], spacing[:-1]), 0, f.ndim)
        # With even gaps the middle element has no weight, so a NaN or an infinity there must not count.
        central, weighted = difference(f[2:], f[:-2]) / (2.0 * gaps[:1]), _slope(f, gaps[:-1], gaps[1:], 1)
        slopes[1:-1] = choose_where((gaps == gaps[:1]).all(), central, weighted)
        first, second, next_to_last, last = gaps[:1], gaps[1:2], gaps[-2:-1], gaps[-1:]
    if edge_order == 1:
        slopes[:1], slopes[-1:] = difference(f[1:2], f[:1]) / first, difference(f[-1:], f[-2:-1]) / last
    else:
        slopes[:1], slopes[-1:] = _slope(f[:3], first, second, 0), _slope(f[-3:], next_to_last, last, 2)
    return result


def gradient(f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1) -> Any:
    """Central differences along each axis, one-sided at the ends. `varargs` are spacings or coordinates."""
    x = as_array(f, engine_of(f, *varargs))
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    spacings = [as_operand(each, x._engine) for each in varargs] or [1.0]
    if len(spacings) == 1 and getattr(spacings[0], "ndim", 0) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order not in (1, 2):
        raise ValueError("'edge_order' must be 1 or 2")
    x = x if lacks_exact_float(x) else as_dtype(x, inexact_dtype(x))
    results = tuple(_derivative(x, *each, edge_order) for each in zip(axes, spacings, strict=True))
    return results[0] if len(results) == 1 else results


def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Array:
    """The integral along an axis by the trapezoidal rule."""
    y = as_array(y, engine_of(y, x))
    axis = normalize_axis_index(axis, y.ndim)
    if x is not None:
        x = as_array(x, y._engine)
        dx = align_axes(diff(x), axis, y.ndim) if x.ndim == 1 else diff(x, axis=axis - y.ndim)
    areas: Array = dx * (on_axis(y, axis, _LATER) + on_axis(y, axis, _EARLIER)) / 2.0
    return areas.sum(axis - y.ndim)


def _on_segments(x: Array, knots: Array, values: Array, index: Array) -> Array:
    """Interpolate from point `index` to the next. If starting at one end gives NaN, start at the other."""
    start, end = gather(knots, index), gather(knots[1:], index)
    first, second = gather(values, index), gather(values[1:], index)
    slope = (second - first) / difference(end, start)
    result = slope * difference(x, start) + first
    result = choose_where(result == result, result, slope * difference(x, end) + second)
    return choose_where((x == start) | ((result != result) & (first == second) & (x == x)), first, result)


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: Any = None,
    right: Any = None,
    period: float | None = None,
) -> Array:
    """Interpolate linearly at `x` between the points (xp, fp), where `xp` is increasing."""
    x, knots, values = as_arrays(x, xp, fp)
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError(
            f"xp and fp must be vectors of one length, not 0; got {knots.shape} and {values.shape}"
        )
    if "c" in (KIND[x.dtype], KIND[knots.dtype]):
        raise TypeError("x and xp must be real")
    default = default_float(x._engine)
    dtype = common_dtype(x._engine, values, default.type(0))
    values = as_dtype(values, dtype)
    if period is not None or not (lacks_exact_float(knots) and is_integer(common_dtype(x._engine, x, knots))):
        x, knots = as_dtype(x, default), as_dtype(knots, default)
    if period is not None:
        if period == 0:
            raise ValueError("period must be a non-zero value")
        period, left, right = abs(period), None, None
        x, order = x % period, argsort(knots % period)
        knots, values = gather(knots, order) % period, gather(values, order)
        knots = concatenate([knots[-1:] - period, knots, knots[:1] + period])
        values = concatenate([values[-1:], values, values[:1]])
    result: Any = values[0, ...]
    if len(knots) > 1:
        index = (searchsorted(knots, x, "right") - 1).clip(0, len(knots) - 2)
        if dtype in PARTS:
            real, imag = (_on_segments(x, knots, part, index) for part in (values.real, values.imag))
            result = complex_from(real, choose_where(x == x, imag, 0))
        else:
            result = _on_segments(x, knots, values, index)
    result = choose_where(x >= knots[-1, ...], values[-1, ...], result)
    left, right = (each if each is None else as_operand(each, x._engine) for each in (left, right))
    if right is not None:
        result = choose_where(x > knots[-1, ...], right, result, dtype)
    return choose_where(x < knots[0, ...], values[0, ...] if left is None else left, result, dtype)


def _vectors(a: ArrayLike, v: ArrayLike) -> list[Array]:
    vectors = [atleast_1d(each) for each in promoted(a, v)]
    if any(each.ndim != 1 or not each.size for each in vectors):
        raise ValueError(f"need two vectors that are not empty; got shapes {[x.shape for x in vectors]}")
    return vectors


def _leading_sums(signal: Array, taps: Array, width: int) -> Array:
    """Compute the first `width` results, whose windows start before the signal, without any padding."""
    index = index_range(signal._engine, width, -width)[:, None] + index_range(signal._engine, len(taps))
    return choose_where(index < 0, 0, gather(signal, index.clip(0)) * taps).sum(1)


def _may_be_nonfinite(taps: Array, given: ArrayLike) -> bool:
    """Whether a tap may be NaN or infinite. With many taps, it is cheaper to wait and find out."""
    if KIND[taps.dtype] not in "fc":
        return False
    if type(given) is np.ndarray or (type(given) in (list, tuple) and nested_array(given) is None):
        return not np.isfinite(given).all()
    return len(taps) <= _MANY_TAPS or not ufuncs.isfinite(taps).all()


def _sliding_dot(signal: Array, taps: Array, mode: Any, given_taps: ArrayLike) -> Array:
    """The sum of products of the taps with each window of a signal that is no shorter."""
    count, mode = len(taps), _MODES.get(mode, mode)
    widths = {"valid": (0, 0), "same": (count // 2, (count - 1) // 2), "full": (count - 1, count - 1)}
    if mode not in widths:
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})")
    before, after = widths[mode]
    result = sliding_sums(signal, taps, [(before, after)])
    if before and _may_be_nonfinite(taps, given_taps):  # Such a tap times the padding's 0 gives NaN.
        result[:before] = _leading_sums(signal, taps, before)
        result[::-1][:after] = _leading_sums(signal[::-1], taps[::-1], after)
    return result


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    """The discrete convolution of two vectors."""
    first, second = _vectors(a, v)
    if len(first) >= len(second):
        return _sliding_dot(first, second[::-1], mode, v)
    return _sliding_dot(second, first[::-1], mode, a)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    """The cross-correlation of two vectors, of which the second is conjugated."""
    first, second = _vectors(a, v)
    if len(first) >= len(second):
        return _sliding_dot(first, second.conj(), mode, v)
    return _sliding_dot(second.conj(), first, mode, a)[::-1].copy()


def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    """Evaluate a polynomial at `x`. The coefficients `p` start with that of the highest power."""
    if isinstance(x, np.poly1d):
        raise HostOnlyError("polyval() of a poly1d is a polynomial, which only NumPy can make")
    coefficients, x = as_arrays(p, x)
    result = filled(x._engine, x.shape, 0, x.dtype)
    # Leading zeros change no result, and fill the first block, so that every degree uses the same kernels.
    if missing := -len(coefficients) % _HORNER_BLOCK:
        coefficients = pad(coefficients, {0: (missing, 0)})
    evaluate(coefficients)
    if len(coefficients) > _HORNER_BLOCK:
        evaluate(x)  # Every block reads it.
    for done, coefficient in enumerate(coefficients):
        limit_fusion(result, done, _HORNER_BLOCK)
        result = result * x + coefficient
    return result


def unwrap(
    p: ArrayLike, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi
) -> Array:
    """Remove the jumps from phases along an axis, by adding the multiple of `period` that minimises each."""
    x = as_array(p)
    axis = normalize_axis_index(axis, x.ndim)
    steps = diff(x, axis=axis, prepend=on_axis(x, axis, slice(1)))
    is_whole = KIND[common_dtype(x._engine, x, period)] in "iu"
    half = period // 2 if is_whole else period / 2
    smallest = (steps + half) % period - half
    if not (is_whole and period % 2):
        smallest = choose_where((smallest == -half) & (steps > 0), half, smallest)
    is_first = align_axes(index_range(x._engine, x.shape[axis]), axis, x.ndim) == 0
    is_smooth = abs(steps) < (period / 2 if discont is None else discont)
    correction = choose_where(is_first | is_smooth, 0, smallest - steps)
    return x + correction.cumsum(axis, correction.dtype)
