"""Transforms along the middle axis of an array of three, which is not empty. None changes its input."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import clcore.array as xp
from clcore.array.core.engine import Engine
from clcore.array.core.exchange import upload
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, constant, record
from clcore.array.kernels import launch, real_dtype
from clcore.schedule.kernels.fft import is_smooth, next_smooth, schedule_fft, tables

_schedule = lru_cache(256)(schedule_fft)


def _table(engine: Engine, dtype: Any, make: Callable[..., NDArray[Any]], *arguments: Any) -> Array:
    return upload(engine, make(*arguments).astype(dtype))


_short_table = lru_cache(256)(_table)
_long_table = lru_cache(8)(_table)  # These grow in step with the length.


@lru_cache(8)
def _chirp_spectrum(engine: Engine, dtype: np.dtype[Any], n: int, m: int, inverse: bool) -> Array:
    chirp, wrapped = tables.chirp(n, not inverse), np.zeros((1, m, 1), dtype)
    wrapped[0, :n, 0], wrapped[0, :-n:-1, 0] = chirp, chirp[1:]
    return _passes(upload(engine, wrapped), False, 1 / m)


def forget_tables() -> None:
    for cache in (_short_table, _long_table, _chirp_spectrum):
        cache.cache_clear()


def resized(x: Array, n: int) -> Array:
    """Cut short, or padded with zeros."""
    outer, length, inner = x.shape
    if n <= length:
        return x if n == length else x[:, :n]
    padded = constant(x._engine, (outer, n, inner), x.dtype.type(0))
    padded[:, :length] = x
    return padded


def _passes(x: Array, inverse: bool, scale: float) -> Array:
    engine, shape, dtype, part = x._engine, x.shape, x.dtype, real_dtype(x.dtype)
    steps = _schedule(engine.planner.machine, "float32" if part.itemsize == 4 else "float64", *shape)
    roots = _short_table(engine, dtype, tables.split_roots, shape[1], inverse)
    for step in steps:
        source, x = x, allocate(engine, shape, dtype)
        launch(
            engine,
            step.recipe,
            step.global_size,
            step.local_size,
            source,
            x,
            _short_table(engine, dtype, tables.twiddles, step.radices),
            _short_table(engine, np.int32, tables.order, step.radices, inverse),
            roots,
            *step.numbers,
            scale if step is steps[-1] else 1.0,
            *(step.tail or [allocate(engine, (step.scratch,), part)]),
        )
    return x


def complex_to_complex(x: Array, inverse: bool, scale: float) -> Array:
    n = x.shape[1]
    if is_smooth(n):
        return _passes(x, inverse, scale)
    # Bluestein's algorithm: as 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp.
    m = next_smooth(2 * n - 1)
    chirp = _long_table(x._engine, x.dtype, tables.chirp, n, inverse)[:, None]
    spectrum = _passes(resized(x * chirp, m), False, 1.0) * _chirp_spectrum(x._engine, x.dtype, n, m, inverse)
    return _passes(spectrum, True, scale)[:, :n] * chirp


def _untangle(target: Array, x: Array, half: int, inverse: bool) -> None:
    """Between a real signal's spectrum and that of its samples taken in pairs as complex numbers."""
    a, b = x[:, 1:half], xp.conj(x[:, half - 1 : 0 : -1])
    turns = _long_table(x._engine, x.dtype, tables.untangling, 2 * half, inverse)[1:, None]
    target[:, 1:half] = (a + b) + turns * (a - b)


def _end_signs() -> NDArray[Any]:
    return np.array([[2], [-2]])


def real_to_complex(x: Array, scale: float) -> Array:
    engine, (outer, n, inner), dtype = x._engine, x.shape, np.result_type(x.dtype, np.complex64)
    half = n // 2
    if n % 2:
        result = complex_to_complex(x.astype(dtype), False, scale)[:, : half + 1].copy()
        if not is_smooth(n):  # The chirps leave a rounding error where there must be none.
            xp.imag(result)[:, 0] = 0
        return result
    if inner == 1 and x._is_dense and x._offset % 2 == 0:
        pairs = x._view((outer, half, 1), (half, 1, 1), x._offset // 2, dtype)
    else:
        pairs = record(engine, "complex", dtype, (outer, half, inner), [x[:, ::2], x[:, 1::2]])
    packed, result = (
        complex_to_complex(pairs, False, scale / 2),
        allocate(engine, (outer, half + 1, inner), dtype),
    )
    _untangle(result, packed, half, False)
    first = packed[:, :1]
    result[:, ::half] = xp.real(first) * 2 + xp.imag(first) * _short_table(engine, x.dtype, _end_signs)
    return result


def complex_to_real(x: Array, n: int, scale: float) -> Array:
    """From the first n // 2 + 1 frequencies. As in NumPy, imaginary parts that should be 0 are ignored."""
    engine, (outer, _, inner), half = x._engine, x.shape, n // 2
    first = xp.real(x[:, :1])
    if n % 2:
        doubled = resized(x + x, n)
        doubled[:, :1] = first
        return xp.real(complex_to_complex(doubled, True, scale)).copy()
    packed, last = allocate(engine, (outer, half, inner), x.dtype), xp.real(x[:, half:])
    _untangle(packed, x, half, True)
    packed[:, :1] = record(engine, "complex", x.dtype, first.shape, [first + last, first - last])
    pairs = complex_to_complex(packed, True, scale)
    samples = pairs._view((outer, half, 2, inner), (n * inner, 2 * inner, 1, 2), 0, first.dtype)
    return samples.reshape(outer, n, inner)
