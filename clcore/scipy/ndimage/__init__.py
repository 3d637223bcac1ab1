"""Filters, morphology, measurements and interpolation of images, as in scipy.ndimage."""

from functools import partial

from clcore.scipy._missing import missing
from clcore.scipy.ndimage._labelling import label

__all__ = ["label"]
__getattr__ = partial(missing, __name__)
