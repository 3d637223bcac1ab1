"""Linear filters: correlations, means, Gaussians and derivatives."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.polynomial.hermite_e import hermeval

import clcore.array as xp
from clcore.array._sliding import stencil
from clcore.array._support.dtype_rules import DType, real_dtype
from clcore.array._support.operands import ArrayLike, Axes, as_array, as_dtype
from clcore.array._support.results import complex_from, part_of
from clcore.array.core.ndarray import Array
from clcore.scipy.ndimage._arguments import checked_axes, on_host, output_dtype, per_axis
from clcore.scipy.ndimage._stencils import (
    Host,
    Ints,
    Modes,
    along,
    converted,
    filter_mode,
    finished,
    laid_out,
    reaches,
    running,
    widest_float,
)


def _summable(x: Array, dtype: DType) -> Array:
    """The input in the dtype of the sums: float32 if that holds both it and a result of floats."""
    is_single = all(np.can_cast(each, np.float32) for each in (x.dtype, dtype)) and dtype.kind not in "biu"
    return as_dtype(x, np.dtype("float32") if is_single else widest_float(x))


def _parts(value: Any) -> list[Any]:
    if value.dtype.kind != "c":
        return [value]
    return [
        part_of(value, part) if type(value) is Array else getattr(value, part) for part in ("real", "imag")
    ]


def _check_fill(x: Array, cval: Any) -> None:
    if x.dtype.kind != "c" and on_host(cval).dtype.kind == "c":
        raise ValueError(f"cval must be real, since the input is; got {cval}")


def _by_parts(real_filter: Callable[..., Array], x: Array, weights: Any, cval: Any, dtype: DType) -> Array:
    """Apply `real_filter(x, weights, cval)` to real or complex operands."""
    cval = on_host(cval)[()]
    _check_fill(x, cval)
    part_dtype = real_dtype(dtype) if dtype.kind == "c" else dtype
    found = [
        real_filter(_summable(part, part_dtype), factors, fill)
        for part, fill in zip(_parts(x), (cval.real, cval.imag), strict=False)
        for factors in _parts(weights)
    ]
    if len(found) == 4:
        found = [found[0] - found[3], found[1] + found[2]]
    return converted(complex_from(*found) if len(found) == 2 else found[0], dtype)


def _line(x: Array, weights: Any, axis: int, mode: str, cval: Any, dtype: DType, before: int) -> Array:
    """Correlate along an axis. The terms are added in SciPy's order, so that integers truncate alike."""
    size, half, mode = len(weights), len(weights) // 2, filter_mode(mode)

    def real_filter(x: Array, weights: Any, fill: Any) -> Array:
        combine, order = "dot", [size - 1, *range(size - 1)]
        if type(weights) is Array:
            weights = xp.roll(weights, 1)
        else:
            for name, sign in (("odd", -1), ("even", 1)) if size % 2 else ():
                if (weights[:half] == sign * weights[:half:-1]).all():
                    combine, order = name, [half, *range(half)]
            weights = weights[order]
        return along(x, combine, axis, size, before, mode, fill, order=order, weights=weights)

    return _by_parts(real_filter, x, weights, cval, dtype)


def _operands(input: ArrayLike, weights: ArrayLike, output: Any) -> tuple[Array, Any, DType]:
    x = as_array(input, weights._engine if type(weights) is Array else None)
    if type(weights) is not Array:
        weights = np.asarray(weights, complex if np.iscomplexobj(weights) else float)
    return x, weights, output_dtype(output, x, is_complex="c" in (x.dtype.kind, weights.dtype.kind))


def _correlate1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int,
    output: Any,
    mode: str,
    cval: Any,
    origin: int,
    flipped: bool,
) -> Array:
    x, weights, dtype = _operands(input, weights, output)
    _check_fill(x, cval)
    if weights.ndim != 1 or weights.size == 0:
        raise RuntimeError(f"weights must be a vector that is not empty; got the shape {weights.shape}")
    if dtype.kind in "biu":  # The order of the terms depends on whether the weights are symmetric.
        weights = on_host(weights, float)
    (before,) = reaches(weights.shape, [origin], flipped)
    weights = weights[::-1] if flipped else weights.conj()
    return finished(
        output, _line(x, weights, normalize_axis_index(axis, x.ndim), mode, cval, dtype, before), dtype, x
    )


def correlate1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    """Correlate with a vector of weights along one axis. Complex weights are conjugated."""
    return _correlate1d(input, weights, axis, output, mode, cval, origin, False)


def convolve1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    """Convolve with a vector of weights along one axis."""
    return _correlate1d(input, weights, axis, output, mode, cval, origin, True)


def _correlate(
    input: ArrayLike,
    weights: ArrayLike,
    output: Any,
    mode: str,
    cval: Any,
    origin: Ints,
    axes: Axes,
    flipped: bool,
) -> Array:
    x, weights, dtype = _operands(input, weights, output)
    shape, before = laid_out(weights.shape, origin, checked_axes(axes, x.ndim), x.ndim, "weights", flipped)
    weights, mode = weights.ravel()[::-1] if flipped else weights.ravel().conj(), filter_mode(mode)

    def real_filter(x: Array, weights: Any, fill: Any) -> Array:
        if type(weights) is Array or not weights.any():
            return stencil(x, "sparse", shape, before, np.argwhere(np.ones(shape)), mode, fill, weights)
        taps = np.argwhere(weights.reshape(shape))
        return stencil(x, "dot", shape, before, taps, mode, fill, weights[weights != 0])

    return finished(output, _by_parts(real_filter, x, weights, cval, dtype), dtype, x)


def correlate(
    input: ArrayLike,
    weights: ArrayLike,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """Correlate with weights that have an axis for each filtered one. Complex weights are conjugated."""
    return _correlate(input, weights, output, mode, cval, origin, axes, False)


def convolve(
    input: ArrayLike,
    weights: ArrayLike,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """Convolve with weights that have an axis for each filtered one."""
    return _correlate(input, weights, output, mode, cval, origin, axes, True)


def _mean(x: Array, size: int, axis: int, mode: str, cval: Any, origin: int, dtype: DType) -> Array:
    (before,), mode = reaches((size,), [origin]), filter_mode(mode)
    is_whole = x.dtype.kind in "biu" and dtype.kind in "biu" and (mode != "constant" or cval % 1 == 0)
    if is_whole and not x._engine.float64:  # A quotient in float32 may fall just short of a whole number.
        total = running(as_dtype(x, np.dtype("int64")), "add", axis, size, before, mode, cval)
        return as_dtype(xp.sign(total) * (abs(total) // size), dtype)
    return _by_parts(
        lambda x, _, fill: running(x, "add", axis, size, before, mode, fill) / size,
        x,
        np.ones(1),
        cval,
        dtype,
    )


def uniform_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    """The mean of `size` neighbours along one axis."""
    x = as_array(input)
    axis, dtype = normalize_axis_index(axis, x.ndim), output_dtype(output, x, is_complex=x.dtype.kind == "c")
    if size < 1:
        raise RuntimeError(f"size must be at least 1; got {size}")
    return finished(output, _mean(x, operator.index(size), axis, mode, cval, origin, dtype), dtype, x)


def _each_axis(axes: Axes, ndim: int, **arguments: Any) -> list[tuple[Any, ...]]:
    """For each filtered axis: its number, and its item of each argument."""
    chosen = checked_axes(axes, ndim)
    return list(
        zip(chosen, *[per_axis(value, len(chosen), name) for name, value in arguments.items()], strict=True)
    )


def uniform_filter(
    input: ArrayLike,
    size: Ints = 3,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The mean over a box around each element."""
    result = x = as_array(input)
    dtype = output_dtype(output, x, is_complex=x.dtype.kind == "c")
    for axis, length, own_mode, shift in _each_axis(axes, x.ndim, size=size, mode=mode, origin=origin):
        if length > 1:
            result = _mean(result, int(length), axis, own_mode, cval, shift, dtype)
    return finished(output, result, dtype, x)


def _gaussian(sigma: Any, order: int, truncate: float, radius: Any) -> Host:
    """The weights to correlate with: a sampled Gaussian that sums to 1, or a derivative of it, reversed."""
    radius = int(truncate * float(sigma) + 0.5) if radius is None else radius
    if not isinstance(radius, numbers.Integral) or int(radius) < 0:
        raise ValueError(f"the radius must be an integer, 0 or more; got {radius!r}")
    if order < 0:
        raise ValueError(f"order must be 0 or more; got {order}")
    if sigma == 0:
        raise ZeroDivisionError("sigma must not be 0")
    sigma, places = float(sigma), np.arange(-int(radius), int(radius) + 1)
    bell = np.exp(-0.5 / (sigma * sigma) * places**2)
    return np.asarray(bell / bell.sum() * (hermeval(places / sigma, [0] * order + [1]) / sigma**order))


def gaussian_filter1d(
    input: ArrayLike,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
) -> Array:
    """Convolve along one axis with a Gaussian, or with its derivative of some `order`."""
    return correlate1d(input, _gaussian(sigma, order, truncate, radius), axis, output, mode, cval)


def _separable(x: Array, output: Any, cval: Any, passes: Sequence[tuple[int, Any, str]]) -> Array:
    """Correlate with (axis, weights, mode) in turn. Each pass is rounded to the result's dtype."""
    result, dtype = x, output_dtype(output, x, is_complex=x.dtype.kind == "c")
    for axis, weights, mode in passes:
        result = _line(result, np.asarray(weights, float), axis, mode, cval, dtype, len(weights) // 2)
    return finished(output, result, dtype, x)


def gaussian_filter(
    input: ArrayLike,
    sigma: Any,
    order: Ints = 0,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Axes = None,
) -> Array:
    """Convolve with a Gaussian, or with its derivative of some `order` on each axis."""
    x = as_array(input)
    passes = [
        (axis, _gaussian(width, derivative, truncate, reach), own_mode)
        for axis, width, derivative, reach, own_mode in _each_axis(
            axes, x.ndim, sigma=sigma, order=order, radius=radius, mode=mode
        )
        if width > 1e-15
    ]
    return _separable(x, output, cval, passes)


def _edges(input: ArrayLike, axis: int, output: Any, mode: Modes, cval: Any, smoothing: list[int]) -> Array:
    x = as_array(input)
    axis, modes = normalize_axis_index(axis, x.ndim), per_axis(mode, x.ndim, "mode")
    others = [(other, smoothing, modes[other]) for other in range(x.ndim) if other != axis]
    return _separable(x, output, cval, [(axis, [-1, 0, 1], modes[axis]), *others])


def prewitt(
    input: ArrayLike, axis: int = -1, output: Any = None, mode: Modes = "reflect", cval: Any = 0.0
) -> Array:
    """The central difference along one axis, smoothed by [1, 1, 1] along the others."""
    return _edges(input, axis, output, mode, cval, [1, 1, 1])


def sobel(
    input: ArrayLike, axis: int = -1, output: Any = None, mode: Modes = "reflect", cval: Any = 0.0
) -> Array:
    """The central difference along one axis, smoothed by [1, 2, 1] along the others."""
    return _edges(input, axis, output, mode, cval, [1, 2, 1])


def _summed(
    input: ArrayLike,
    derivative: Callable[..., Any],
    output: Any,
    mode: Modes,
    cval: Any,
    axes: Axes,
    extra: Sequence[Any],
    keywords: dict[str, Any] | None,
    *,
    as_norm: bool,
) -> Array:
    """The sum of a derivative over the axes, or the root of the sum of its squares."""
    x, terms = as_array(input), []
    dtype = output_dtype(output, x, is_complex=x.dtype.kind == "c")
    for axis, own_mode in _each_axis(axes, x.ndim, mode=mode):
        term = derivative(x, axis, dtype, own_mode, cval, *extra, **(keywords or {}))
        if term is None:
            raise TypeError("the derivative is given a dtype as its output, and must return its result")
        term = as_dtype(as_array(term, x._engine), dtype)
        terms.append(term * term if as_norm else term)
    total = sum(terms[1:], terms[0]) if terms else x
    return finished(output, xp.sqrt(total) if terms and as_norm else total, dtype, x)


def generic_laplace(
    input: ArrayLike,
    derivative2: Callable[..., Any],
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: dict[str, Any] | None = None,
    *,
    axes: Axes = None,
) -> Array:
    """The sum over the axes of `derivative2(input, axis, dtype, mode, cval, ...)`."""
    return _summed(
        input, derivative2, output, mode, cval, axes, extra_arguments, extra_keywords, as_norm=False
    )


def generic_gradient_magnitude(
    input: ArrayLike,
    derivative: Callable[..., Any],
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: dict[str, Any] | None = None,
    *,
    axes: Axes = None,
) -> Array:
    """The Euclidean norm over the axes of `derivative(input, axis, dtype, mode, cval, ...)`."""
    return _summed(input, derivative, output, mode, cval, axes, extra_arguments, extra_keywords, as_norm=True)


def laplace(
    input: ArrayLike, output: Any = None, mode: Modes = "reflect", cval: Any = 0.0, *, axes: Axes = None
) -> Array:
    """The sum over the axes of the second differences."""
    return generic_laplace(
        input, lambda x, *rest: correlate1d(x, [1, -2, 1], *rest), output, mode, cval, axes=axes
    )


def _gaussian_derivative(order: int, sigma: Any, x: Array, axis: int, *rest: Any, **options: Any) -> Array:
    return gaussian_filter(x, sigma, [order * (each == axis) for each in range(x.ndim)], *rest, **options)


def gaussian_laplace(
    input: ArrayLike,
    sigma: Any,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    *,
    axes: Axes = None,
    **kwargs: Any,
) -> Array:
    """The Laplacian, from a Gaussian's second derivatives. Other keywords go to `gaussian_filter`."""
    x = as_array(input)
    given = dict(_each_axis(axes, x.ndim, sigma=sigma))
    sigmas = list(given.values()) if len(given) == x.ndim else [given.get(axis, 0) for axis in range(x.ndim)]
    return generic_laplace(
        x, partial(_gaussian_derivative, 2, sigmas), output, mode, cval, (), kwargs, axes=axes
    )


def gaussian_gradient_magnitude(
    input: ArrayLike,
    sigma: Any,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    *,
    axes: Axes = None,
    **kwargs: Any,
) -> Array:
    """The gradient's norm, from a Gaussian's derivatives. Other keywords go to `gaussian_filter`."""
    derivative = partial(_gaussian_derivative, 1, sigma)
    return generic_gradient_magnitude(input, derivative, output, mode, cval, (), kwargs, axes=axes)
