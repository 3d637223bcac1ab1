"""SciPy's functions for images, signals and sparse matrices, on any device. SciPy itself is not needed."""

from functools import partial

from clcore.scipy import fft, linalg, ndimage, signal, sparse, special
from clcore.scipy._missing import missing

__all__ = ["fft", "linalg", "ndimage", "signal", "sparse", "special"]
__getattr__ = partial(missing, __name__)
