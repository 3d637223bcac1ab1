"""Sums of products over sliding windows, in any number of dimensions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import clcore.array as xp
from clcore import lang
from clcore.array import Array
from clcore.array.lib.stride_tricks import sliding_window_view

_CPU_BYTES, _GPU_RESULTS, _GROUP = 256, 4, 64
_FEW_RESULTS = 32  # Below this many in a row, a reduction over each window is the more parallel.


@lang.kernel(local_size=1, boundscheck=False)
def _slide_on_a_core(out: Any, x: Any, taps: Any, corners: Any, offsets: Any) -> None:
    """A run of results stays in vector registers. The last run of a row overlaps the one before it."""
    width = _CPU_BYTES // out.itemsize
    runs = (out.shape[1] + width - 1) // width
    share = (out.shape[0] * runs + lang.global_size(0) - 1) // lang.global_size(0)
    for task in range(lang.global_id(0) * share, min(lang.global_id(0) * share + share, out.shape[0] * runs)):
        row, run = divmod(task, runs)
        first = min(run * width, out.shape[1] - width)
        totals = np.zeros(width, out.dtype)
        for line in range(taps.shape[0]):
            start = max(corners[row] + offsets[line] + first, 0)
            for k in range(taps.shape[1]):
                tap = taps[line, k]
                for lane in range(width):
                    totals[lane] += tap * x[start + k + lane]
        for lane in range(run * width - first, width):
            out[row, first + lane] = totals[lane]


@lang.kernel(local_size=_GROUP)
def _slide_in_a_group(out: Any, x: Any, taps: Any, corners: Any, offsets: Any) -> None:
    """The group copies a stretch of the signal to local memory once for each `_GROUP` taps."""
    width, me = _GROUP * _GPU_RESULTS, lang.local_id(0)
    stretch = lang.local_array(width + _GROUP, out.dtype)
    row, run = divmod(lang.group_id(0), (out.shape[1] + width - 1) // width)
    totals = np.zeros(_GPU_RESULTS, out.dtype)
    for line in range(taps.shape[0]):
        for done in range(0, taps.shape[1], _GROUP):
            start = corners[row] + offsets[line] + run * width + done
            lang.barrier()
            for part in range(_GPU_RESULTS + 1):
                stretch[part * _GROUP + me] = x[min(start + part * _GROUP + me, x.size - 1)]
            lang.barrier()
            for k in range(min(_GROUP, taps.shape[1] - done)):
                tap = taps[line, done + k]
                for part in range(_GPU_RESULTS):
                    totals[part] += tap * stretch[part * _GROUP + me + k]
    for part in range(_GPU_RESULTS):
        column = run * width + part * _GROUP + me
        if column < out.shape[1]:
            out[row, column] = totals[part]


def _row_starts(shape: tuple[int, ...], x: Array) -> Array:
    """The flat index in `x` of each row of a block of this shape at its origin."""
    starts = np.zeros((), "int64")
    for extent, whole in zip(shape[:-1], x.shape[1:], strict=True):
        starts = (starts[..., None] + np.arange(extent)) * whole
    return xp.asarray(starts.ravel(), device=x.device)


def sliding_sums(x: Array, taps: Array) -> Array:
    """Correlate where the taps lie wholly inside `x`. Both have one dtype and rank, and are not empty."""
    shape = tuple(n - m + 1 for n, m in zip(x.shape, taps.shape, strict=True))
    machine = x._engine.planner.machine
    if shape[-1] < (_FEW_RESULTS if machine.is_gpu else _CPU_BYTES // x.itemsize):
        xp.evaluate(x, taps)
        products = sliding_window_view(x, taps.shape) * taps
        return products.sum(tuple(range(x.ndim, 2 * x.ndim)), x.dtype)
    out = xp.empty((math.prod(shape[:-1]), shape[-1]), x.dtype, device=x.device)
    lines = xp.ascontiguousarray(taps).reshape(-1, taps.shape[-1])
    arguments = out, xp.ascontiguousarray(x).ravel(), lines, _row_starts(shape, x), _row_starts(taps.shape, x)
    if machine.is_gpu:
        _slide_in_a_group[len(out) * -(-shape[-1] // (_GROUP * _GPU_RESULTS)) * _GROUP](*arguments)
    else:
        _slide_on_a_core[8 * machine.compute_units](*arguments)
    return out.reshape(shape)
