"""Spectra of overlapping segments of a signal."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import clcore.array as xp
from clcore.array import Array
from clcore.array._support.dtype_rules import narrowed
from clcore.array._support.operands import as_array
from clcore.array.lib.stride_tricks import sliding_window_view
from clcore.scipy.signal._arguments import beside, on_host
from clcore.scipy.signal._windows import named_window


def _choose(name: str, value: Any, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def _window(window: Any, nperseg: int | None, length: int) -> Any:
    if nperseg is not None and nperseg < 1:
        raise ValueError(f"nperseg must be positive; got {nperseg}")
    if isinstance(window, str | tuple):
        count = int(nperseg or 256)
        if count > length:
            warnings.warn(
                f"nperseg = {count} is greater than the input's length, so {length} is used", stacklevel=4
            )
        return named_window(window, min(count, length), True)
    values = on_host(window)
    if values.ndim != 1 or not 0 < len(values) <= length or nperseg not in (None, len(values)):
        raise ValueError(
            f"the window must be a vector of nperseg values, and no longer than the signal's {length}; got "
            f"shape {values.shape}"
        )
    return values


def _detrended(segments: Array, detrend: Any) -> Array:
    if callable(detrend):
        return as_array(detrend(segments), segments._engine)
    if not detrend:
        return segments
    _choose("detrend", detrend, "constant", "linear", "c", "l")
    centred, count = segments - segments.mean(-1, keepdims=True), segments.shape[-1]
    if detrend[0] == "c" or count == 1:
        return centred
    ramp = np.arange(count) - (count - 1) / 2
    unit = beside(segments, ramp / np.linalg.norm(ramp))
    return centred - (centred * unit).sum(-1, keepdims=True) * unit


class _Segments:
    """The scaled transforms of a signal's segments, with the axes (..., segment, frequency)."""

    def __init__(
        self, x: Any, axis: int, fs: float, window: Any, sizes: Any, share: int, *options: Any
    ) -> None:
        (nperseg, noverlap, nfft), (detrend, is_onesided, scaling), x = sizes, options, as_array(x)
        _choose("scaling", scaling, "density", "spectrum")
        self.axis = normalize_axis_index(axis, x.ndim)
        if not x.size:
            raise ValueError(f"the signal is empty; got shape {x.shape}")
        weights = _window(window, nperseg, x.shape[axis])
        count = len(weights)
        overlap = count // share if noverlap is None else int(noverlap)
        self.nfft, step = count if nfft is None else int(nfft), count - overlap
        if self.nfft < count or step < 1:
            raise ValueError(f"need noverlap < nperseg <= nfft; got {overlap}, {count} and {self.nfft}")
        dtype = narrowed(np.result_type(x.dtype, "float32"), x._engine)
        signal = xp.moveaxis(x.astype(dtype, copy=False), axis, -1)
        segments = _detrended(sliding_window_view(signal, count, -1)[..., ::step, :], detrend)
        energy = fs * (abs(weights) ** 2).sum() if scaling == "density" else abs(weights.sum()) ** 2
        if weights.dtype.kind == "c":
            segments = segments.astype(np.result_type(dtype, "complex64"))
        self.is_onesided = is_onesided and segments.dtype.kind != "c"
        transform, bins = (xp.fft.rfft, xp.fft.rfftfreq) if self.is_onesided else (xp.fft.fft, xp.fft.fftfreq)
        self.spectra = transform(segments * beside(segments, weights / np.sqrt(energy)), self.nfft)
        self.frequencies = bins(self.nfft, 1 / fs, x.device)
        self.times = (xp.arange(segments.shape[-2], device=x.device) * step + count / 2) / fs

    def power(self) -> Array:
        power = self.spectra.real**2 + self.spectra.imag**2
        if not self.is_onesided:
            return power
        bins = np.arange(power.shape[-1])  # Each stands for its negative frequency too, if that is another.
        return power * beside(power, 1 + (2 * bins % self.nfft != 0))


def welch(
    x: Any,
    fs: float = 1.0,
    window: Any = "hann_periodic",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[Array, Array]:
    """The frequencies, and the power at each, averaged over segments that by default overlap by half."""
    _choose("average", average, "mean", "median")
    found = _Segments(x, axis, fs, window, (nperseg, noverlap, nfft), 2, detrend, return_onesided, scaling)
    power = found.power()
    if average == "mean":
        result = power.mean(-2)
    else:  # The median of exponentially distributed values falls short of their mean by this factor.
        odd = (power.shape[-2] - 1) // 2 * 2 + 1
        result = xp.median(power, axis=-2) / sum((-1) ** k / (k + 1) for k in range(odd))
    return found.frequencies, xp.moveaxis(result, -1, found.axis)


def spectrogram(
    x: Any,
    fs: float = 1.0,
    window: Any = ("tukey_periodic", 0.25),
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    mode: str = "psd",
) -> tuple[Array, Array, Array]:
    """The frequencies, the times of the segments, and the spectrum of each, with time on the last axis."""
    _choose("mode", mode, "psd", "complex", "magnitude", "angle", "phase")
    found = _Segments(x, axis, fs, window, (nperseg, noverlap, nfft), 8, detrend, return_onesided, scaling)
    result = found.power() if mode == "psd" else abs(found.spectra) if mode == "magnitude" else found.spectra
    if mode in ("angle", "phase"):
        result = xp.angle(result) if mode == "angle" else xp.unwrap(xp.angle(result))
    return found.frequencies, found.times, xp.moveaxis(result, -1, found.axis)
