"""The parts of numpy.lib that NumPy programs reach for."""

from clcore.array.lib import stride_tricks

__all__ = ["stride_tricks"]
