"""Convolution and correlation: directly, by one transform, or by transforms of blocks."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import clcore.array as xp
from clcore.array import Array
from clcore.array._sliding import sliding_sums
from clcore.array._support.dtype_rules import wide_dtype, working_dtype
from clcore.array._support.operands import as_arrays
from clcore.scipy.fft import next_fast_len
from clcore.scipy.signal._arguments import on_host

_Axes = tuple[int, ...]
_BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}
_BOUNDARIES |= {"pad": "constant", "circular": "wrap", "symmetric": "symmetric"}
_FFT_COST = 6  # In direct products, for each element and each doubling of the size.


def _pair(in1: Any, in2: Any, mode: str) -> list[Array]:
    a, b = as_arrays(in1, in2)
    if mode not in ("full", "same", "valid"):
        raise ValueError(f'mode must be "full", "same" or "valid"; got {mode!r}')
    if a.ndim != b.ndim:
        raise ValueError(f"the inputs must have the same dimensionality; got shapes {a.shape} and {b.shape}")
    return [a, b]


def _kept(a: Array, b: Array, mode: str, axes: _Axes) -> list[slice]:
    """The part of the full result that a mode keeps. Other axes than `axes` broadcast."""
    steps = {np.sign(a.shape[axis] - b.shape[axis]) for axis in axes}
    if mode == "valid" and {-1, 1} <= steps:
        raise ValueError(
            f'for "valid", one input must be no smaller on any axis; got {a.shape} and {b.shape}'
        )
    parts = []
    for axis, (n, m) in enumerate(zip(a.shape, b.shape, strict=True)):
        full = n + m - 1 if axis in axes else max(n, m)
        length = n if mode == "same" else abs(n - m) + 1 if mode == "valid" and axis in axes else full
        parts.append(slice((full - length) // 2, (full - length) // 2 + length))
    return parts


def _is_finite(*arrays: Array) -> bool:
    return all(x.dtype.kind in "biu" or xp.isfinite(x).all() for x in arrays)


def _direct(a: Array, b: Array, kept: list[slice], boundary: str = "constant", fill: Any = 0) -> Array:
    """A part of the convolution, for which `a` is extended by a mode of `pad`."""
    dtype = xp.result_type(a, b)
    # A NaN among the taps reaches every result, since it multiplies the padding too.
    if boundary == "constant" and not fill and b.size > a.size and _is_finite(a):
        a, b = b, a
    widths = [(m - 1 - part.start, part.stop - n) for n, m, part in zip(a.shape, b.shape, kept, strict=True)]
    a = a[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in widths)]
    options = {"constant_values": fill} if boundary == "constant" else {}
    a = xp.pad(a.astype(working_dtype(dtype), copy=False), np.maximum(widths, 0), boundary, **options)
    return sliding_sums(a, xp.flip(b).astype(a.dtype)).astype(dtype, copy=False)


def _by_transform(a: Array, b: Array, axes: _Axes, lengths: list[int]) -> Array:
    """The circular convolution over some axes, which are first padded to these lengths."""
    forward, inverse = (xp.fft.fftn, xp.fft.ifftn) if a.dtype.kind == "c" else (xp.fft.rfftn, xp.fft.irfftn)
    return inverse(forward(a, lengths, axes) * forward(b, lengths, axes), lengths, axes)


def _whole(a: Array, b: Array, axes: _Axes, kept: list[slice]) -> Array:
    # The end of the result may wrap around onto the start, as far as that is dropped.
    least = [max(kept[at].stop, a.shape[at] + b.shape[at] - 1 - kept[at].start) for at in axes]
    return _by_transform(a, b, axes, [2 * next_fast_len(-(-n // 2), True) for n in least])[tuple(kept)]


def _in_blocks(a: Array, b: Array, axes: _Axes, kept: list[slice]) -> Array:
    """Overlap and add along the axis on which the inputs differ the most."""
    axis = max(axes, key=lambda at: max(a.shape[at] / b.shape[at], b.shape[at] / a.shape[at]))
    long, short = (a, b) if a.shape[axis] >= b.shape[axis] else (b, a)
    overlap = short.shape[axis] - 1
    size = max(1 << (8 * overlap).bit_length(), 256)
    step = size - overlap
    if long.shape[axis] < 4 * step:
        return _whole(a, b, axes, kept)
    count = -(-(long.shape[axis] + overlap) // step)
    long = xp.pad(long, {axis: (0, count * step - long.shape[axis])})
    blocks = long.reshape(*long.shape[:axis], count, step, *long.shape[axis + 1 :])
    lengths = [size if at == axis else next_fast_len(a.shape[at] + b.shape[at] - 1, True) for at in axes]
    parts = _by_transform(
        blocks, xp.expand_dims(short, axis), tuple(at + (at >= axis) for at in axes), lengths
    )
    parts = xp.moveaxis(parts, (axis, axis + 1), (-2, -1))
    sums = parts[..., :step].copy()
    sums[..., 1:, :overlap] += parts[..., :-1, step:]
    return xp.moveaxis(sums.reshape(*sums.shape[:-2], count * step), -1, axis)[tuple(kept)]


def _spectral(in1: Any, in2: Any, mode: str, axes: Any, method: Callable[..., Array]) -> Array:
    a, b = _pair(in1, in2, mode)
    if not a.size or not b.size:
        return xp.zeros(0, device=a.device)
    chosen = normalize_axis_tuple(range(a.ndim) if axes is None else axes, a.ndim)
    if axes is not None and not chosen:
        raise ValueError("axes cannot be empty")
    axes = tuple(axis for axis in sorted(chosen) if 1 not in (a.shape[axis], b.shape[axis]))
    for axis, (n, m) in enumerate(zip(a.shape, b.shape, strict=True)):
        if axis not in axes and n != m and 1 not in (n, m):
            raise ValueError(f"the shapes {a.shape} and {b.shape} do not broadcast on axis {axis}")
    kept, dtype = _kept(a, b, mode, axes), wide_dtype(a, b)
    if not axes:
        return (a * b)[tuple(kept)]
    return method(a.astype(dtype, copy=False), b.astype(dtype, copy=False), axes, kept)


def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Array:
    """Convolve two arrays over some axes, by default all, by multiplying their Fourier transforms."""
    return _spectral(in1, in2, mode, axes, _whole)


def oaconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Array:
    """Convolve like `fftconvolve`, but in blocks, which is faster if one input is much the longer."""
    return _spectral(in1, in2, mode, axes, _in_blocks)


def _convolve(a: Array, b: Array, mode: str, method: str) -> Array:
    if method not in ("auto", "direct", "fft"):
        raise ValueError(f'method must be "auto", "direct" or "fft"; got {method!r}')
    if not a.size or not b.size:
        raise ValueError(f"the inputs cannot be empty; got shapes {a.shape} and {b.shape}")
    if not a.ndim:
        return a * b
    kept, dtype = _kept(a, b, mode, tuple(range(a.ndim))), xp.result_type(a, b)
    products = math.prod(part.stop - part.start for part in kept) * min(a.size, b.size)
    full = math.prod(n + m - 1 for n, m in zip(a.shape, b.shape, strict=True))
    is_exact = dtype.kind in "biu"
    # A transform would spread a NaN or an infinity beyond the sums that hold it.
    if method == "direct" or (
        method == "auto"
        and (is_exact or products <= _FFT_COST * full * math.log2(full) or not _is_finite(a, b))
    ):
        if a.ndim > 1:
            return _direct(a, b, kept)
        a, b = (x.astype(working_dtype(dtype), copy=False) for x in (a, b))
        sums = xp.convolve(a, b, mode) if mode == "valid" else xp.convolve(a, b)[kept[0]]
        return sums.astype(dtype, copy=False)
    result = oaconvolve(a, b, mode)
    return (xp.round(result).astype("int64") if is_exact else result).astype(dtype, copy=False)


def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Array:
    """Convolve two arrays of one rank. The default method is direct, unless finite floats repay an FFT."""
    a, b = _pair(in1, in2, mode)
    return _convolve(a, b, mode, method)


def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Array:
    """Cross-correlate two arrays of one rank, of which the second is conjugated. See `convolve`."""
    a, b = _pair(in1, in2, mode)
    return _convolve(a, _mirrored(b), mode, method)


def _mirrored(x: Array) -> Array:
    return xp.flip(x.conj() if x.dtype.kind == "c" else x)


def _planar(in1: Any, in2: Any, mode: str, boundary: str, fillvalue: Any, is_correlation: bool) -> Array:
    a, b = _pair(in1, in2, mode)
    if a.ndim != 2 or not a.size or not b.size:
        raise ValueError(
            f"the inputs must be 2-D arrays that are not empty; got shapes {a.shape} and {b.shape}"
        )
    if boundary not in _BOUNDARIES:
        raise ValueError(f'boundary must be "fill", "wrap" or "symm"; got {boundary!r}')
    fill = on_host(fillvalue)
    if fill.size != 1 or (fill.dtype.kind == "c" and xp.result_type(a, b).kind != "c"):
        raise ValueError(f"fillvalue must be one number, and real if the inputs are; got {fillvalue!r}")
    kept, fillvalue = _kept(a, b, mode, (0, 1)), fill.item()
    if is_correlation and mode == "same":  # The centre of an even length is one place later than elsewhere.
        kept = [slice(m // 2, m // 2 + n) for n, m in zip(a.shape, b.shape, strict=True)]
    if mode == "valid":
        boundary, fillvalue = "fill", 0
    return _direct(a, _mirrored(b) if is_correlation else b, kept, _BOUNDARIES[boundary], fillvalue)


def convolve2d(in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Array:
    """Convolve two matrices directly. `boundary` extends the first: "fill", "wrap" or "symm"."""
    return _planar(in1, in2, mode, boundary, fillvalue, False)


def correlate2d(in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Array:
    """Cross-correlate two matrices directly, with the boundaries of `convolve2d`."""
    return _planar(in1, in2, mode, boundary, fillvalue, True)
