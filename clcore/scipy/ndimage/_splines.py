"""The prefilter that turns samples into the coefficients of a B-spline through them.

Each pole is a causal and an anticausal recursion over the extended line. Their memory fades below a rounding
error within a few dozen elements, so a work-item can take a short piece of a line and start a little early.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

import clcore.array as xp
from clcore import lang
from clcore.array._support.operands import ArrayLike, as_array, as_dtype
from clcore.array.core.ndarray import Array
from clcore.scipy.ndimage._arguments import checked_mode, deliver, output_dtype

# The B-spline of each order at the integers, scaled. The filter's poles are this polynomial's inner roots.
_SAMPLES = {2: (1, 6, 1), 3: (1, 4, 1), 4: (1, 76, 230, 76, 1), 5: (1, 26, 66, 26, 1)}
_GPU_PIECE, _CPU_PIECE = 32, 128


def _poles(order: int) -> list[float]:
    """With s = z + 1/z the polynomial is linear or quadratic, and each of its roots gives a pole."""
    _, a, b = _SAMPLES[order][:3]
    larger = -a if order < 4 else -(a + math.sqrt(a * a - 4 * (b - 2))) / 2
    return [2 / (s - math.sqrt(s * s - 4)) for s in ([larger] if order < 4 else [(b - 2) / larger, larger])]


def extension(mode: str, size: int) -> tuple[int, int]:
    """How a spline's coefficients go on beyond a line: their period, and the sum of two mirrored indices."""
    if mode == "grid-wrap":
        return size, size
    return (
        (2 * size, 2 * size - 1) if mode in ("reflect", "nearest") else (max(2 * size - 2, 1), 2 * size - 2)
    )


def _extended(at: Any, size: Any, period: Any, mirror: Any) -> Any:
    """The index in a line that stands for any index, by the numbers from `extension`."""
    if at < 0 or at >= size:
        at %= period
        at = at if at < size else mirror - at
    return at


def _filter_piece(out: Any, line: Any, first: Any, length: Any, pole: Any, lead: Any, ends: Any) -> None:
    stop, gain = min(first + length, line.size), (1 - pole) / (1 + pole)
    forward = backward = out.dtype.type(0)
    for k in range(lead):
        forward = line[_extended(first - lead + k, line.size, *ends)] + pole * forward
        backward = line[_extended(stop - 1 + lead - k, line.size, *ends)] + pole * backward
    for at in range(first, stop):
        forward = line[at] + pole * forward
        out[at] = forward
    for k in range(stop - first):
        at = stop - 1 - k
        backward *= pole
        out[at] = gain * (out[at] + backward)
        backward += line[at]


@lang.jit(boundscheck=False)
def _filter_rows(out: Any, x: Any, length: int, pole: Any, lead: int, ends: Any) -> None:
    for row, piece in lang.prange((x.shape[0], (x.shape[1] - 1) // length + 1)):
        _filter_piece(out[row], x[row], piece * length, length, pole, lead, ends)


@lang.jit(boundscheck=False)
def _filter_columns(out: Any, x: Any, length: int, pole: Any, lead: int, ends: Any) -> None:
    for k, piece, column in lang.prange((x.shape[0], (x.shape[1] - 1) // length + 1, x.shape[2])):
        _filter_piece(out[k, :, column], x[k, :, column], piece * length, length, pole, lead, ends)


def checked_order(order: int, least: int = 0) -> int:
    if not least <= operator.index(order) <= 5:
        raise RuntimeError(f"spline order not supported: it must be from {least} to 5; got {order}")
    return operator.index(order)


def working_dtype(x: Array, result: Any) -> Any:
    """Single precision if the result has no more, and otherwise the device's default."""
    is_single = result.kind not in "biu" and result.itemsize <= (8 if result.kind == "c" else 4)
    real = np.dtype("float32") if is_single else x._engine.dtype(float)
    return np.promote_types(real, np.complex64) if x.dtype.kind == "c" else real


def coefficients(x: Array, order: int, axes: Iterable[int], mode: str, dtype: Any) -> Array:
    """Filter along each of the axes, in the working dtype."""
    shape, real = x.shape, np.finfo(dtype)
    length = _GPU_PIECE if x._engine.planner.machine.is_gpu else _CPU_PIECE
    x = as_dtype(x, dtype)
    for axis in axes:
        size, inner = shape[axis], math.prod(shape[axis + 1 :])
        for pole in _poles(order) if size > 1 and x.size else ():
            lines = x.reshape((-1, size, inner) if inner > 1 else (-1, size))
            x, lead = xp.empty(lines.shape, dtype, device=x.device), math.ceil(math.log(real.eps / 4, -pole))
            run = _filter_columns if inner > 1 else _filter_rows
            run(x, lines, length, real.dtype.type(pole), lead, extension(mode, size))
    return x.reshape(shape)


def _filtered(x: Array, order: int, axes: Iterable[int], output: Any, mode: str) -> Array:
    named = float if output is np.float64 else output
    dtype = output_dtype(named, x, is_complex=x.dtype.kind == "c")
    result, mode = x, checked_mode(mode)
    for axis in axes:  # As in SciPy, the result for each axis is cast to the output's dtype.
        result = as_dtype(coefficients(result, order, [axis], mode, working_dtype(x, dtype)), dtype)
    return deliver(output, result.copy() if not axes or 1 in x.shape else result, dtype)


def spline_filter1d(
    input: ArrayLike, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror"
) -> Array:
    """The coefficients of the B-spline of an order from 0 to 5 that interpolates the input along an axis."""
    x = as_array(input)
    axes = [np.lib.array_utils.normalize_axis_index(axis, x.ndim)] if checked_order(order) > 1 else []
    return _filtered(x, order, axes, output, mode)


def spline_filter(input: ArrayLike, order: int = 3, output: Any = np.float64, mode: str = "mirror") -> Array:
    """`spline_filter1d` along every axis, for an order from 2 to 5. It is what `prefilter=True` applies."""
    x = as_array(input)
    return _filtered(x, checked_order(order, 2), range(x.ndim), output, mode)
