"""Work on sliding windows: recording the `stencil` op, and the sums of products that convolutions are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from clcore.array._support.dtype_rules import KIND, DType
from clcore.array._support.operands import Shape, as_dtype, as_number
from clcore.array.core.engine import Engine
from clcore.array.core.exchange import upload
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import evaluate, record
from clcore.array.creation import ascontiguousarray
from clcore.array.padding import pad
from clcore.array.products import contract
from clcore.schedule.kernels.stencil.windows import MOST_SORTED, Window

_FEWEST_RESULTS = 1 << 17  # Fewer do not fill a device with tiles.
_MOST_TAPS = 512  # A stencil adds its terms one by one, so its rounding error grows with their number.


def stencil(
    x: Array,
    combine: str,
    shape: Shape,
    before: Shape,
    taps: np.ndarray[Any, Any],
    mode: str,
    fill: Any,
    weights: np.ndarray[Any, Any] | Array | None = None,
    rank: int = 0,
) -> Array:
    """Record a stencil in the dtype of `x`. `taps` has a row of coordinates in the window for each."""
    if x.ndim == 0:
        return stencil(x[None], combine, (1,), (0,), np.zeros((1, 1)), mode, fill, weights, rank).reshape(())
    engine, taps = x._engine, taps[:, [size > 1 for size in shape]].astype(np.int32)
    listed = tuple(map(tuple, taps.tolist())) if combine == "rank" and len(taps) <= MOST_SORTED else ()
    window = Window(combine, shape, before, mode, len(taps), weights is not None, rank, listed)
    table = _table(engine, taps.dtype, taps.tobytes() or bytes(4))
    with np.errstate(over="ignore"):
        fill = x.dtype.type(as_number(fill) if mode == "constant" else 0)
        if isinstance(weights, np.ndarray):
            weights = _table(engine, x.dtype, weights.astype(x.dtype).tobytes())
        elif weights is not None:
            weights = ascontiguousarray(as_dtype(weights, x.dtype))
    inputs = [x, fill, table, table if weights is None else weights]
    return record(engine, "stencil", x.dtype, x.shape, inputs, 0, window)


def _table(engine: Engine, dtype: DType, raw: bytes) -> Array:
    """Small tables are kept, so that a repeated filter uploads nothing."""
    return (_uploaded if len(raw) <= 1 << 14 else _uploaded.__wrapped__)(engine, dtype, raw)


@lru_cache(64)
def _uploaded(engine: Engine, dtype: DType, raw: bytes) -> Array:
    return upload(engine, np.frombuffer(raw, dtype))


forget_tables = _uploaded.cache_clear


def sliding_sums(x: Array, taps: Array, widths: Sequence[tuple[int, int]] | None = None) -> Array:
    """Correlate where the taps lie wholly inside `x`, which has their dtype and rank.

    `widths` first pads each axis with zeros, before and after.
    """
    widths = widths or [(0, 0)] * x.ndim
    shape = tuple([n + sum(pair) - m + 1 for n, m, pair in zip(x.shape, taps.shape, widths, strict=True)])
    has_stencil = KIND[x.dtype] in "iuf" and x.itemsize >= 4 and taps.size <= _MOST_TAPS
    if has_stencil and math.prod(shape) >= max(_FEWEST_RESULTS, x.size // 2):
        # A stencil has as many results as its operand has elements.
        extra = [(0, max(wanted - n, 0)) for wanted, n in zip(shape, x.shape, strict=True)]
        x = pad(x, extra) if any(after for _, after in extra) else x
        places = np.indices(taps.shape).reshape(x.ndim, -1).T
        sums = stencil(x, "dot", taps.shape, tuple([pair[0] for pair in widths]), places, "constant", 0, taps)
        sums = sums + 0  # NumPy's sums start from 0, and so are never -0.
        return sums if sums.shape == shape else ascontiguousarray(sums[tuple(map(slice, shape))])
    x = pad(x, widths) if any(map(any, widths)) else x
    evaluate(x, taps)  # Each element is read many times.
    windows = x._view(shape + taps.shape, x._strides * 2, x._offset)
    return contract(windows, taps, windows.shape, x.ndim)
