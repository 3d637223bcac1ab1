"""Filters, morphology, measurements and interpolation of images, as in scipy.ndimage."""

from functools import partial

from clcore.scipy._missing import missing

__all__: list[str] = []
__getattr__ = partial(missing, __name__)
