"""Resampling by a ratio of integers, with a polyphase filter."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import clcore.array as xp
from clcore import lang
from clcore.array import Array
from clcore.array._support.operands import as_array
from clcore.scipy.signal._arguments import as_rows, beside, filter_dtype, from_rows, on_host
from clcore.scipy.signal._windows import named_window

_BACKGROUNDS: dict[str, Any] = {"mean": xp.mean, "median": xp.median, "minimum": xp.min, "maximum": xp.max}
_PADS = ("constant", "edge", "wrap", "symmetric", "reflect", "antireflect", "line")


@lang.jit(boundscheck=False)
def _polyphase(out: Any, x: Any, phases: Any, down: Any, delay: Any) -> None:
    for row, m in lang.prange(out.shape):
        first, phase = divmod(np.int64(m) * down + delay, phases.shape[0])
        out[row, m] = x[row, first : first + phases.shape[1]] @ phases[phase]


def _extended(rows: Array, before: int, after: int, padtype: str, cval: Any) -> Array:
    if padtype == "line":
        slope = (rows[:, -1:] - rows[:, :1]) / max(rows.shape[1] - 1, 1)
        steps = xp.arange(-before, after + 1, device=rows.device).astype(rows.dtype)
        ends = rows[:, :1] + slope * steps[:before], rows[:, -1:] + slope * steps[before + 1 :]
        return xp.concatenate([ends[0], rows, ends[1]], 1)
    options: dict[str, Any] = {
        "constant": {"constant_values": cval or 0},
        "antireflect": {"reflect_type": "odd"},
    }
    return xp.pad(rows, {1: (before, after)}, padtype.removeprefix("anti"), **options.get(padtype, {}))


def resample_poly(
    x: Any,
    up: int,
    down: int,
    axis: int = 0,
    window: Any = ("kaiser", 5.0),
    padtype: str = "constant",
    cval: Any = None,
) -> Array:
    """Change the sampling rate along an axis by `up / down`, through a low-pass filter without delay.

    `window` names the window of that filter, or is an array of its coefficients.
    """
    x = as_array(x)
    if up != int(up) or down != int(down) or min(up, down) < 1:
        raise ValueError(f"up and down must be positive integers; got {up} and {down}")
    if padtype not in _PADS and padtype not in _BACKGROUNDS:
        raise ValueError(f"padtype must be one of {', '.join([*_PADS, *_BACKGROUNDS])}; got {padtype!r}")
    if cval is not None and padtype != "constant":
        raise ValueError(f"cval has no effect with the padtype {padtype!r}")
    common = math.gcd(int(up), int(down))
    up, down = int(up) // common, int(down) // common
    if up == down:
        return xp.copy(x)
    if isinstance(window, list | np.ndarray | Array):
        taps = on_host(window)
        if taps.ndim != 1 or not taps.size:
            raise ValueError(f"the filter must be a vector that is not empty; got shape {taps.shape}")
        dtype = filter_dtype(x, taps)
    else:
        rate, dtype = max(up, down), filter_dtype(x)
        taps = np.sinc(np.arange(-10 * rate, 10 * rate + 1) / rate) * named_window(
            window, 20 * rate + 1, False
        )
        taps /= taps.sum()
    rows, delay, width = as_rows(x.astype(dtype, copy=False), axis), (len(taps) - 1) // 2, -(-len(taps) // up)
    out = xp.empty((len(rows), -(-rows.shape[1] * up // down)), dtype, device=x.device)
    if out.size:
        background = _BACKGROUNDS[padtype](rows, axis=1, keepdims=True) if padtype in _BACKGROUNDS else None
        if background is not None:
            rows, padtype = rows - background, "constant"
        phases = np.pad(taps * up, (0, width * up - len(taps))).reshape(width, up).T[:, ::-1]
        padded = _extended(rows, width - 1, delay // up + 1, padtype, cval)
        _polyphase(out, xp.ascontiguousarray(padded), beside(out, phases), down, delay)
        out = out if background is None else out + background
    return from_rows(out, x.shape, axis)
