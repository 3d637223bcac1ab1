"""Convolutions, recursive filters, resampling and spectra. Coefficients come from SciPy's filter design."""

from functools import partial

from clcore.scipy._missing import missing
from clcore.scipy.signal._convolution import (
    convolve,
    convolve2d,
    correlate,
    correlate2d,
    fftconvolve,
    oaconvolve,
)
from clcore.scipy.signal._filters import filtfilt, lfilter, sosfilt, sosfiltfilt
from clcore.scipy.signal._resampling import resample_poly
from clcore.scipy.signal._spectra import spectrogram, welch

__all__ = [
    "convolve", "convolve2d", "correlate", "correlate2d", "fftconvolve", "filtfilt", "lfilter", "oaconvolve",
    "resample_poly", "sosfilt", "sosfiltfilt", "spectrogram", "welch",
]  # fmt: skip
__getattr__ = partial(missing, __name__)
