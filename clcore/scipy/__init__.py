"""SciPy's functions for images, signals and sparse matrices, on any device. SciPy itself is not needed."""

from importlib import import_module
from typing import Any

from clcore.scipy._missing import missing

__all__ = ["fft", "linalg", "ndimage", "signal", "sparse", "special"]


def __getattr__(name: str) -> Any:
    return import_module(f"{__name__}.{name}") if name in __all__ else missing(__name__, name)
