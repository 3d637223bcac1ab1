"""Transforms along the middle axis of a non-empty 3-D array, in terms of the graph's ops."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import clcore.array as xp
from clcore.array._support.dtype_rules import PARTS, DType, real_dtype
from clcore.array._support.operands import Shape
from clcore.array._support.results import check_size, choose_where, complex_from, part_of
from clcore.array.core.engine import Engine
from clcore.array.core.exchange import upload
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import constant, iota, record
from clcore.array.views import reshape
from clcore.schedule.kernels.fft import is_smooth, next_smooth, tables, tables_for

_COMPLEX = {part: dtype for dtype, part in PARTS.items()}


def _table(engine: Engine, dtype: Any, make: Callable[..., NDArray[Any]], *arguments: Any) -> Array:
    table = make(*arguments)
    return upload(engine, table.astype(dtype) if table.dtype.kind == "c" else table)


_short_table = lru_cache(256)(_table)
_long_table = lru_cache(16)(_table)  # These grow in step with the length.
_is_smooth, _next_smooth = lru_cache(256)(is_smooth), lru_cache(256)(next_smooth)


@lru_cache(64)
def _tables(engine: Engine, dtype: DType, shape: Shape, inverse: bool) -> list[Array]:
    wanted = tables_for(engine.planner.machine, dtype.itemsize // 2, shape, inverse)
    return [_short_table(engine, dtype, *table) for table in wanted]


def forget_tables() -> None:
    for cache in (_short_table, _long_table, _tables):
        cache.cache_clear()


def _to_length(op: str, x: Array, count: int, other: Array | np.generic, attribute: object = None) -> Array:
    """Record one of the ops that change the length of the middle axis."""
    (outer, length, inner), strides = x.shape, x._strides
    spread = x._view((outer, count, inner, length), (strides[0], 0, strides[2], strides[1]), x._offset)
    return check_size(record(x._engine, op, x.dtype, spread.shape, (spread, other), 1, attribute))


def resized(x: Array, n: int) -> Array:
    """Cut an array short, or pad it with zeros."""
    (outer, length, inner), zero = x.shape, x.dtype.type(0)
    if n <= length:
        return x if n == length else x[:, :n]
    return _to_length("pad", x, n, zero) if length else constant(x._engine, (outer, n, inner), zero)


def _smooth(x: Array, inverse: bool, scale: float) -> Array:
    """Transform a length that has only small prime factors. A real input has a fourth axis of (re, im)."""
    engine, dtype = x._engine, _COMPLEX.get(x.dtype, x.dtype)
    inputs = [x if x._is_dense else x.copy(), PARTS[dtype].type(scale)]
    inputs += _tables(engine, dtype, x.shape[:3], inverse)
    return check_size(record(engine, "fft", dtype, x.shape, inputs, x.ndim - 3, inverse))


def complex_to_complex(x: Array, inverse: bool, scale: float) -> Array:
    n = x.shape[1]
    if _is_smooth(n):
        return _smooth(x, inverse, scale)
    # Bluestein's algorithm: as 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp.
    m = _next_smooth(2 * n - 1)
    chirp = _long_table(x._engine, x.dtype, tables.chirp, n, inverse)[:, None]
    response = _long_table(x._engine, x.dtype, tables.chirp_spectrum, n, m, inverse)[:, None]
    return _smooth(_smooth(resized(x * chirp, m), False, 1.0) * response, True, scale)[:, :n] * chirp


def _untangled(x: Array, half: int, inverse: bool) -> Array:
    count = half if inverse else half + 1
    turns = _long_table(x._engine, x.dtype, tables.untangling, 2 * half, inverse)
    return _to_length("untangle", x, count, turns[:count, None, None], inverse)


def _is_first(like: Array, count: int) -> Array:
    """Return a column of `count` bools, of which only the first is true."""
    return xp.equal(iota(like._engine, (count, 1), (1, 0)), 0)


def real_to_complex(x: Array, scale: float) -> Array:
    (outer, n, inner), half = x.shape, x.shape[1] // 2
    if n % 2:
        signal = x.astype(_COMPLEX[x.dtype])
        result = complex_to_complex(signal, False, scale)[:, : half + 1]
        if _is_smooth(n):
            return result.copy()
        # The chirps leave a rounding error in the imaginary part of frequency 0, which must have none.
        return choose_where(_is_first(x, half + 1), part_of(result, "real"), result)
    # The samples are taken in pairs, as complex numbers.
    if inner == 1 and _is_smooth(half):
        packed = _smooth(reshape(x, (outer, half, 1, 2)), False, scale / 2)
    else:
        packed = complex_to_complex(complex_from(x[:, ::2], x[:, 1::2]), False, scale / 2)
    return _untangled(packed, half, False)


def complex_to_real(x: Array, n: int, scale: float) -> Array:
    """From the first n // 2 + 1 frequencies. As in NumPy, imaginary parts that should be 0 are ignored."""
    (outer, count, inner), half = x.shape, n // 2
    if n % 2:
        doubled = choose_where(_is_first(x, count), part_of(x, "real"), x + x)
        return part_of(complex_to_complex(resized(doubled, n), True, scale), "real")
    pairs = complex_to_complex(_untangled(x, half, True), True, scale)
    if inner == 1:
        return pairs._view((outer, n, 1), (n, 1, 1), 0, real_dtype(x.dtype))
    even, odd = (part_of(pairs, part)[:, :, None] for part in ("real", "imag"))
    return choose_where(_is_first(x, 2), even, odd).reshape(outer, n, inner)
