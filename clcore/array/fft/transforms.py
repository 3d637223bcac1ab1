"""Transforms along one axis of a non-empty array, which is padded with zeros, in terms of the graph's ops.

All that surrounds the `fft` op is elementwise work, which the planner moves into its passes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

import clcore.array as xp
from clcore.array._support.dtype_rules import PARTS, DType
from clcore.array._support.operands import Shape
from clcore.array._support.results import check_size, choose_where, complex_from, part_of
from clcore.array.core.engine import Engine
from clcore.array.core.exchange import upload
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import iota, record
from clcore.schedule.kernels.fft import tables
from clcore.schedule.kernels.fft.factoring import Transform, is_smooth, next_smooth, transform_for

_COMPLEX = {part: dtype for dtype, part in PARTS.items()}


def _table(engine: Engine, dtype: Any, make: Callable[..., NDArray[Any]], *arguments: Any) -> Array:
    table = make(*arguments)
    return upload(engine, table.astype(dtype) if table.dtype.kind == "c" else table)


_short_table = lru_cache(256)(_table)
_long_table = lru_cache(16)(_table)  # These grow in step with the length.
_is_smooth, _next_smooth = lru_cache(256)(is_smooth), lru_cache(256)(next_smooth)


def forget_tables() -> None:
    for cache in (_short_table, _long_table, _prepared):
        cache.cache_clear()


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def cut(x: Array, axis: int, count: int, start: int = 0, step: int = 1) -> Array:
    """A view of so many elements along an axis."""
    stride = x._strides[axis]
    strides = with_length(x._strides, axis, stride * step)
    return x._view(with_length(x.shape, axis, count), strides, x._offset + start * stride)


def _beside(x: Array, axis: int, make: Callable[..., NDArray[Any]], *arguments: Any) -> Array:
    """The start of a table, laid along an axis of x."""
    table = _long_table(x._engine, x.dtype, make, *arguments)
    return table._view(x.shape, with_length((0,) * x.ndim, axis, 1), table._offset)


@lru_cache(128)
def _prepared(
    engine: Engine,
    ptx: int,
    shape: Shape,
    given: DType,
    axis: int,
    n: int,
    count: int,
    inverse: bool,
    scale: float,
) -> tuple[Shape, tuple[Any, ...], Transform]:
    """The domain of an `fft` op, its inputs after the first, and its attribute.

    `ptx` is only part of the key: the planner lowers it after a failed build, and then has smaller tiles.
    """
    dtype, domain = _COMPLEX.get(given, given), with_length(shape, axis, count)
    transform = transform_for(
        engine.planner.machine, dtype.itemsize // 2, with_length(shape, axis, n), axis, inverse
    )
    transform = transform._replace(untangles=given.kind == "f" and len(transform.passes) == 1)
    inputs = PARTS[dtype].type(scale), *[_short_table(engine, dtype, *each) for each in transform.tables()]
    return domain if domain == shape else (*domain, shape[axis]), inputs, transform


def _smooth(
    x: Array, axis: int, n: int, count: int, inverse: bool, scale: float, dtype: DType
) -> tuple[Array, Transform]:
    """Record a transform of n complex elements, where n has only small prime factors."""
    engine, shape = x._engine, x.shape
    domain, inputs, transform = _prepared(
        engine, engine.planner.machine.ptx, shape, x.dtype, axis, n, count, inverse, scale
    )
    if reduced := len(domain) - len(shape):
        strides = x._strides
        x = x._view(domain, (*strides[:axis], 0, *strides[axis + 1 :], strides[axis]), x._offset)
    return record(engine, "fft", dtype, domain, (x, *inputs), reduced, transform), transform


def complex_to_complex(x: Array, axis: int, n: int, count: int, inverse: bool, scale: float) -> Array:
    """The first `count` frequencies. There may be n + 1, as they repeat."""
    if _is_smooth(n):
        return _smooth(x, axis, n, count, inverse, scale, x.dtype)[0]
    # Bluestein's algorithm: as 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp.
    m = _next_smooth(2 * n)
    x = check_size(complex_to_complex(x * _beside(x, axis, tables.chirp, n, inverse), axis, m, m, False, 1.0))
    x = x * _beside(x, axis, tables.chirp_spectrum, n, m, inverse)
    x = complex_to_complex(x, axis, m, count, True, scale)
    return x * _beside(x, axis, tables.chirp, n, inverse)


def _mirrored(z: Array, axis: int, count: int, inverse: bool) -> tuple[Array, Array, Array]:
    """From the spectrum of a real signal's samples, taken in pairs, to the signal's own, doubled; or back.

    Also gives the sums and the differences of the mirror images that this is made from.
    """
    half = z.shape[axis] - 1
    a, b = cut(z, axis, count), xp.conj(cut(z, axis, count, half, -1))
    total, difference = a + b, a - b
    return total + _beside(a, axis, tables.untangling, 2 * half, inverse) * difference, total, difference


def real_to_complex(x: Array, axis: int, n: int, scale: float) -> Array:
    half, length, dtype = n // 2, x.shape[axis], _COMPLEX[x.dtype]
    if n % 2 == 0 and _is_smooth(half):
        packed, transform = _smooth(x, axis, half, half + 1, False, scale / 2, dtype)
        if transform.untangles:
            return packed
        result = _mirrored(packed, axis, half + 1, False)[0]
    elif n % 2 == 0 and length % 2 == 0:
        pairs = complex_from(*[cut(x, axis, length // 2, start, 2) for start in (0, 1)])
        packed = complex_to_complex(pairs, axis, half, half + 1, False, scale / 2)
        result = _mirrored(packed, axis, half + 1, False)[0]
    else:
        result = complex_to_complex(x.astype(dtype), axis, n, half + 1, False, scale)
        if _is_smooth(n):
            return result
    # The chirps leave a rounding error in imaginary parts that must be 0, and an infinity leaves a NaN.
    return choose_where(_beside(result, axis, tables.is_real, n), part_of(result, "real"), result)


def complex_to_real(x: Array, axis: int, n: int, scale: float) -> Array:
    """From the first n // 2 + 1 frequencies. As in NumPy, imaginary parts that should be 0 are ignored."""
    half, dtype, shape = n // 2, PARTS[x.dtype], with_length(x.shape, axis, n)
    if n % 2 or x.shape[axis] <= half:
        doubled = choose_where(_beside(x, axis, tables.is_real, n), part_of(x, "real"), x + x)
        return part_of(complex_to_complex(doubled, axis, n, n, True, scale), "real")
    packed, *sums = _mirrored(x, axis, half, True)
    first = complex_from(*[part_of(each, "real") for each in sums])
    packed = choose_where(_beside(packed, axis, tables.is_real, n), first, packed)
    if _is_smooth(half):
        return _smooth(packed, axis, half, n, True, scale, dtype)[0]
    pairs = complex_to_complex(packed, axis, half, half, True, scale)
    if axis == x.ndim - 1:
        return pairs.view(dtype)
    even, odd = (xp.expand_dims(part_of(pairs, part), axis + 1) for part in ("real", "imag"))
    sides = (2, *[1] * (x.ndim - axis - 1))
    return choose_where(xp.equal(iota(x._engine, sides, sides), 0), even, odd).reshape(shape)
