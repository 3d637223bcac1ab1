"""The kernel that evaluates a spline at any points, which all the geometric transforms share."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import clcore.array as xp
from clcore import lang
from clcore.array.core.ndarray import Array
from clcore.scipy.ndimage._splines import coefficients, extension, working_dtype

Step = Callable[..., Any]

# The mode is a number at run time, since it matters only near the edges and each kernel takes time to build.
_CONSTANT, _NEAREST, _GRID_CONSTANT, _MIRROR, _REFLECT, _WRAP, _GRID_WRAP = range(7)
_MODES = ("constant", "nearest", "grid-constant", "mirror", "reflect", "wrap", "grid-wrap")
_OUTSIDE = -2  # In a table of offsets, it marks a point that gives the constant.
_MOST_UNROLLED = 64  # The sum over more taps than this has loops.
_MARGIN = 12  # SciPy pads by this much before it filters, in the modes that have no exact prefilter.


def _repeated(count: int, step: Step, is_unrolled: bool = True) -> Step:
    """A function that runs `state = step(k, state, *rest)` for each k below a count.

    Unrolled, k is a constant, tuples can grow, and a CPU's driver can run work-items as vectors.
    """
    earlier = _repeated(count - 1, step) if count > 1 and is_unrolled else None

    def run(state: Any, *rest: Any) -> Any:
        if is_unrolled:
            return step(count - 1, state if earlier is None else earlier(state, *rest), *rest)
        for k in range(count):
            state = step(k, state, *rest)
        return state

    return run


def _folded(x: Any, size: Any, mode: Any, period: Any, mirror: Any) -> Any:
    """Bring a coordinate from outside a line close to it. NaN stands for the constant."""
    period = max(size - 1, 1) if mode == _WRAP else period
    rest = np.minimum(np.maximum(x - period * np.trunc(x / period), -period), period)
    if mode <= _GRID_CONSTANT:
        x = np.nan if mode == _CONSTANT else min(max(x, -8), size + 8)
    elif mode >= _WRAP or 2 * rest < -period:
        x = rest + period if x < 0 else rest
    else:
        x = mirror - period - rest if x < 0 else mirror - rest if rest >= size else rest
    return x


def _whole(x: Any, dtype: Any) -> Any:
    """Lines with 32-bit indices are short enough for single precision, from which a CPU converts faster."""
    return np.int32(np.float32(x)) if dtype == np.int32 else np.int64(x)


def _inner_offset(k: int, found: Any, first: Any, stride: Any) -> Any:
    return (*found, (first + k) * stride)


def _edge_offset(k: int, state: Any, first: Any, line: Any, mode: Any) -> Any:
    """An offset of -1 stands for the constant. `phase` is the tap's index modulo the period."""
    (found, phase), (size, stride, period, mirror) = state, line
    nearest = min(max(first + k, 0), size - 1)
    at = nearest if mode in (_NEAREST, _GRID_CONSTANT) else phase if phase < size else mirror - phase
    offset = -1 if mode == _GRID_CONSTANT and at != first + k else at * stride
    return (*found, offset), phase + 1 if phase + 1 < period else 0


def _share_weight(k: int, new: Any, old: Any, t: Any) -> Any:
    """A step of the Cox-de Boor recursion: a weight is shared between two of the next order."""
    share = old[k] * (k + 1 - t) * (1 / len(old))
    return (*new[:-1], new[-1] + share, old[k] - share)


def _weights_of(order: int) -> Step:
    """A function that gives the B-spline's values at the taps, from the fraction of a coordinate."""
    lower, share = (_weights_of(order - 1), _repeated(order, _share_weight)) if order else (None, None)

    def weights(t: Any) -> Any:
        if lower is None or share is None:
            return (t.dtype.type(1),)
        return share((t.dtype.type(0),), lower(t), t)

    return weights


def _taps_of(order: int) -> Step:
    """A step that appends an axis's offsets and weights, and notes whether the point gives the constant."""
    inner, edge = _repeated(order + 1, _inner_offset), _repeated(order + 1, _edge_offset)
    weights, half = _weights_of(order), 0.0 if order % 2 else 0.5

    def taps(axis: int, state: Any, point: Any, cval: Any, source: Any) -> Any:
        (found, is_outside), (lines, locate, where, margin, mode) = state, source
        size, stride, period, mirror = lines[axis]
        x = locate(point, axis, where) + margin
        if x < 0 or x > size - 1:
            x = _folded(x, int(size), mode, int(period), int(mirror))
        if np.isnan(x):
            is_outside, x = True, order // 2
        knot = np.floor(x + half)
        first = _whole(knot, size.dtype) - order // 2
        offsets = inner((), first, stride)
        if first < 0 or first + order >= size:
            # A CPU has no vectors for the remainder of integers.
            phase = first - period * _whole(np.floor(float(first) / int(period)), size.dtype)
            offsets = edge(((), min(max(phase, 0), period - 1)), first, lines[axis], mode)[0]
        return (*found, (offsets, weights(cval.real.dtype.type(x - knot + half)))), is_outside

    return taps


def _sum_of(taps: int, ndim: int) -> Step:
    """A function that adds to a total the weighted taps of the last `ndim` axes."""
    later = _sum_of(taps, ndim - 1) if ndim > 1 else None

    def add(k: int, total: Any, data: Any, axes: Any, start: Any, signs: Any, weight: Any, cval: Any) -> Any:
        offsets, weights = axes[-ndim]
        start, signs = start + offsets[k], signs | offsets[k]
        if later is not None:
            return later(total, data, axes, start, signs, weight * weights[k], cval)
        value = cval.dtype.type(data[max(start, 0)])
        return total + (cval if signs < 0 else value) * weight * weights[k]

    return _repeated(taps, add, taps**ndim <= _MOST_UNROLLED)


def _entry(k: int, found: Any, table: Any, at: Any) -> Any:
    return (*found, table[k, at])


@cache
def _tabulator(order: int) -> Callable[..., None]:
    """A kernel that stores the taps of each index of one axis."""
    taps = _taps_of(order)

    @lang.jit(boundscheck=False)
    def tabulate(offsets: Any, weights: Any, cval: Any, source: Any) -> None:
        for at in lang.prange(offsets.shape[1]):
            (found,), is_outside = taps(0, ((), False), (0, at), cval, source)
            for k in range(order + 1):
                offsets[k, at], weights[k, at] = _OUTSIDE if is_outside else found[0][k], found[1][k]

    return tabulate


@cache
def _interpolator(order: int, ndim: int, has_tables: bool) -> Callable[..., None]:
    column = _repeated(order + 1, _entry)

    def look_up(axis: int, state: Any, point: Any, cval: Any, tables: Any) -> Any:
        offsets = column((), tables[axis][0], point[axis + 1])
        weights = column((), tables[axis][1], point[axis + 1])
        return (*state[0], (offsets, weights)), state[1] | (offsets[0] == _OUTSIDE)

    find_taps, add_taps = (
        _repeated(ndim, look_up if has_tables else _taps_of(order)),
        _sum_of(order + 1, ndim),
    )

    @lang.jit(boundscheck=False)
    def interpolate(out: Any, data: Any, cval: Any, source: Any) -> None:
        for point in lang.prange(out.shape):
            axes, is_outside = find_taps(((), False), point, cval, source)
            out[point] = (
                cval if is_outside else add_taps(cval.dtype.type(0), data[point[0]], axes, 0, 0, 1, cval)
            )

    return interpolate


# These give a coordinate for a point, whose first index is that in the stack. They keep SciPy's order of
# operations, since the last bit decides on which side of an edge a coordinate falls.
def listed(point: Any, axis: Any, coordinates: Any) -> Any:
    return float(coordinates[axis, point[1]])


def scaled(point: Any, axis: Any, rows: Any) -> Any:
    before, scale, after, most = rows[axis]
    return min((point[axis + 1] + before) * scale + after, most)


def affine(point: Any, axis: Any, rows: Any) -> Any:
    row = rows[axis]
    x = row[0]
    for k in range(1, len(point)):
        x += point[k] * row[k]
    return x


def _rounded(x: Array, dtype: Any) -> Array:
    """Integers are rounded away from zero at a half, and the cast then saturates."""
    if dtype.kind == "b":
        return xp.abs(x) >= 1
    if dtype.kind in "iu" and x.dtype.kind == "f":  # Adding a half would move a large odd number.
        x = xp.where(xp.abs(x) < 1 / xp.finfo(x.dtype).eps, x + xp.copysign(0.5, x), x)
    return x.astype(dtype, copy=False)


def sample(
    images: Array,
    shape: tuple[int, ...],
    locate: Callable[..., Any],
    where: Any,
    dtype: Any,
    order: int,
    mode: str,
    cval: Any,
    prefilter: bool,
) -> Array:
    """Interpolate each of a stack of images, to give a stack of results of a shape.

    `locate` is `listed`, `scaled` or `affine`, and `where` is its last argument.
    """
    work, ndim, margin = working_dtype(images, dtype), images.ndim - 1, 0
    if np.iscomplexobj(cval) and work.kind != "c":
        raise TypeError(f"a complex cval needs a complex input; got {cval} for {images.dtype}")
    if (
        order == 0
        and work == np.float32
        and images.dtype == dtype
        and dtype.kind in "iu"
        and dtype.itemsize > 2
    ):
        # Labels are only copied, and single precision would merge large ones.
        limits, work = np.iinfo(dtype), dtype
        cval = cval if isinstance(cval, int) else float(np.nan_to_num(cval + np.copysign(0.5, cval)))
        cval = min(max(int(cval), limits.min), limits.max)
    constant, out = work.type(cval), xp.empty((images.shape[0], *shape), work, device=images.device)
    if not out.size:
        return _rounded(out, dtype)
    if not images.size:
        if "constant" not in mode:
            raise ValueError(f"an empty input cannot be extended in mode {mode!r}")
        return _rounded(xp.full_like(out, constant), dtype)
    if prefilter and order > 1:
        if mode in ("nearest", "grid-constant"):
            margin = _MARGIN
            how: Any = {"mode": "edge"} if mode == "nearest" else {"constant_values": cval}
            images = xp.pad(images, [(0, 0), *[(margin, margin)] * ndim], **how)
        images = coefficients(images, order, range(1, ndim + 1), mode, work)
    is_small = images.size < 2**27 and max(images.shape[1:]) < 2**22
    index, stride, lines = np.int32 if is_small else np.int64, 1, list[Any]()
    for size in images.shape[:0:-1]:
        lines.insert(0, tuple(map(index, (size, stride, *extension(mode, size)))))
        stride *= size
    source: Any = (lines, locate, where, margin, _MODES.index(mode))
    if has_tables := locate is scaled and ndim > 1:  # The taps of an axis depend only on its own index.
        dtypes = (index, constant.real.dtype)
        tables = [[xp.empty((order + 1, n), each, device=out.device) for each in dtypes] for n in shape]
        for table, line, row in zip(tables, lines, where, strict=True):
            _tabulator(order)(*table, constant, ([line], locate, (row,), *source[3:]))
        source = tables
    _interpolator(order, ndim, has_tables)(out, images.reshape(len(images), stride), constant, source)
    return _rounded(out, dtype)
