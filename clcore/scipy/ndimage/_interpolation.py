"""Geometric transforms. Each says where its result's elements lie in the input, for `sample`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

import clcore.array as xp
from clcore.array._support.operands import ArrayLike, as_array, as_number, as_shape, engine_of
from clcore.array.core.ndarray import Array
from clcore.scipy.ndimage._arguments import checked_mode, deliver, on_host, output_dtype, per_axis, real_input
from clcore.scipy.ndimage._sampling import affine, listed, sample, scaled
from clcore.scipy.ndimage._splines import checked_order


def _rows(*columns: Any) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, np.column_stack(np.broadcast_arrays(*columns)).astype(float).tolist()))


def _prepare(
    x: Array, shape: Sequence[int], output: Any, order: int, mode: str, cval: Any
) -> tuple[Any, int, str, Any]:
    """Check the arguments that all transforms have, and give the dtype, order, mode and cval for `sample`."""
    if not x.ndim or not len(shape):
        raise RuntimeError(f"the input and the result each need an axis; got ranks {x.ndim} and {len(shape)}")
    dtype = output_dtype(output, x, shape=tuple(shape), is_complex=x.dtype.kind == "c")
    return dtype, checked_order(order), checked_mode(mode), as_number(cval)


def map_coordinates(
    input: ArrayLike,
    coordinates: ArrayLike,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    """The input at any points, by a spline of an order from 0 to 5. `coordinates[k]` holds those on axis k.

    `mode` says how the input goes on beyond its edges, with `cval` as the constant. `prefilter=False` takes
    the input as the result of `spline_filter`. `output` is a dtype or an array to fill.
    """
    engine = engine_of(input, coordinates)
    x, points = as_array(input, engine), real_input(as_array(coordinates, engine), "coordinates")
    options = _prepare(x, shape := points.shape[1:], output, order, mode, cval)
    if points.shape[0] != x.ndim:
        raise RuntimeError(f"coordinates must have the length {x.ndim}; got the shape {points.shape}")
    count = math.prod(shape)
    result = sample(x[None], (count,), listed, points.reshape(x.ndim, count), *options, prefilter)
    return deliver(output, result.reshape(shape), options[0])


def affine_transform(
    input: ArrayLike,
    matrix: ArrayLike,
    offset: Any = 0.0,
    output_shape: Sequence[int] | None = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    """The input at `matrix @ index + offset` for each index of the result, as `map_coordinates` gives it.

    A vector is a diagonal matrix. A matrix with a column more, or a homogeneous one, holds the offset too.
    """
    x, linear = as_array(input), on_host(matrix, float)
    shape = (output if type(output) is Array else x).shape if output_shape is None else as_shape(output_shape)
    options, n = _prepare(x, shape, output, order, mode, cval), x.ndim
    if linear.ndim not in (1, 2) or not len(linear):
        raise RuntimeError(
            f"matrix must have one or two axes, and not be empty; got the shape {linear.shape}"
        )
    if linear.shape in ((n, n + 1), (n + 1, n + 1)):
        if len(linear) > n and linear[n].tolist() != [0] * n + [1]:
            raise ValueError(f"a homogeneous matrix must end with the row {[0] * n + [1]}; got {linear[n]}")
        linear, offset = linear[:n, :n], linear[:n, n]
    if len(linear) != n:
        raise RuntimeError(f"the matrix needs a row for each of the input's {n} axes; got {len(linear)}")
    if linear.shape[-1] != len(shape):
        raise RuntimeError(f"the matrix needs a column for each axis of {shape}; got {linear.shape[-1]}")
    shifts = on_host(per_axis(offset, n, "offset"), float)
    if shifts.ndim != 1:
        raise RuntimeError(f"offset must be a number or a vector; got the shape {shifts.shape}")
    if linear.ndim == 1 and linear.all():
        locate, rows = scaled, _rows(shifts / linear, linear, 0, np.inf)
    else:
        locate, rows = affine, _rows(shifts, *(linear.T if linear.ndim == 2 else np.diag(linear)))
    return deliver(output, sample(x[None], shape, locate, rows, *options, prefilter)[0], options[0])


def shift(
    input: ArrayLike,
    shift: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    """Move the input by a distance along each axis. The other arguments are those of `map_coordinates`."""
    x = as_array(input)
    options = _prepare(x, x.shape, output, order, mode, cval)
    rows = _rows([-float(as_number(each)) for each in per_axis(shift, x.ndim, "shift")], 1, 0, np.inf)
    return deliver(output, sample(x[None], x.shape, scaled, rows, *options, prefilter)[0], options[0])


def zoom(
    input: ArrayLike,
    zoom: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> Array:
    """Resize the input by a factor along each axis. Most arguments are those of `map_coordinates`.

    The centres of the outermost elements stay in place, or with `grid_mode` their outer edges do.
    """
    x = as_array(input)
    factors = [as_number(each) for each in per_axis(zoom, x.ndim, "zoom")]
    shape = tuple([round(size * factor) for size, factor in zip(x.shape, factors, strict=True)])
    options = _prepare(x, shape, output, order, mode, cval)
    if prefilter and all(factor == 1 for factor in factors):
        return deliver(output, x.copy(), options[0])
    if grid_mode and mode in ("constant", "wrap"):
        warnings.warn(f"It is recommended to use mode = grid-{mode} with grid_mode, not {mode}", stacklevel=2)
    old, new = (np.array(each) - (not grid_mode) for each in (x.shape, shape))
    scales = np.where(new, old, 1) / np.where(new, new, 1)
    # Rounding must not push the last element beyond the edge, where it would be the constant.
    rows = _rows(0.5, scales, -0.5, np.inf) if grid_mode else _rows(0, scales, 0, old)
    return deliver(output, sample(x[None], shape, scaled, rows, *options, prefilter)[0], options[0])


def _rotation(degrees: float) -> np.ndarray[Any, Any]:
    """The matrix, which is exact for right angles."""
    quarters = int(degrees / 90 + math.copysign(0.5, degrees))
    rest = math.radians(degrees - 90 * quarters)
    cos, sin = math.cos(rest), math.sin(rest)
    for _ in range(quarters % 4):
        cos, sin = -sin, cos
    return np.array([[cos, sin], [-sin, cos]])


def rotate(
    input: ArrayLike,
    angle: float,
    axes: Sequence[int] = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Array:
    """Turn the input about its centre by an angle in degrees, in the plane of two axes.

    With `reshape` the result grows to hold all of the input. The rest is as in `map_coordinates`.
    """
    x, given = as_array(input), list(axes)
    if x.ndim < 2:
        raise ValueError(f"a rotation needs two or more axes; got the shape {x.shape}")
    plane = sorted({int(k) % x.ndim for k in given if float(k).is_integer() and -x.ndim <= k < x.ndim})
    if len(given) != 2 or len(plane) != 2:
        raise ValueError(f"axes must be two different axes of the {x.ndim}; got {tuple(given)}")
    if not math.isfinite(degrees := float(as_number(angle))):
        raise ValueError(f"angle must be finite; got {degrees}")
    matrix, planes = _rotation(degrees), xp.moveaxis(x, plane, (-2, -1))
    stack, old = planes.shape[:-2], np.array(planes.shape[-2:])
    new = (np.abs(matrix) @ old + 0.5).astype(int) if reshape else old
    shape = list(x.shape)
    shape[plane[0]], shape[plane[1]] = size = tuple(new.tolist())
    options = _prepare(x, shape, output, order, mode, cval)
    rows = _rows((old - 1) / 2 - matrix @ ((new - 1) / 2), *matrix.T)
    result = sample(
        planes.reshape(math.prod(stack), *planes.shape[-2:]), size, affine, rows, *options, prefilter
    )
    return deliver(output, xp.moveaxis(result.reshape(*stack, *size), (-2, -1), plane), options[0])
