"""Answers that depend on which library is asking.

Libraries that are written for NumPy alone need answers that would be wrong for other callers. No protocol
says who is calling, so that is read from Python's stack. Compiled code has no frame there, and counts as part
of the Python code that called it.
"""

from __future__ import annotations

import sys
import warnings
from types import FrameType

import numpy as np

from clcore.array.core.foreign import calling_module
from clcore.array.core.ndarray import Array

# The functions of pandas that would take a mask for a list of labels, unless it passes for a NumPy array.
_PANDAS_MASK_CHECKS = ("is_bool_indexer", "is_array_like_deprecate_non_pandas")
# The functions in which pandas infers the dtype of a column from its items.
_PANDAS_INFERENCE = ("convert", "sanitize_array")


def _module_of(frame: FrameType | None) -> str:
    return "" if frame is None else str(frame.f_globals.get("__name__"))


def apparent_type(array: Array) -> type:
    """Array.__class__, which isinstance() consults, for the modules that core/ndarray.pyx lists.

    Without this, scikit-image would take an array for a number or a list, and a 0-d array for no number.
    scipy.ndimage would ignore an array that it is given as `output`.
    """
    frame = sys._getframe(1)
    module, function = _module_of(frame), frame.f_code.co_name
    if module.startswith("pandas."):
        if array._is_scalar and function in _PANDAS_INFERENCE:
            warnings.warn(
                "pandas keeps clcore's 0-d arrays as objects, so describe(), round() and the like will not "
                "treat this column as numbers. Give it float(x) or x.item(), or call astype(float) on the "
                "column",
                stacklevel=_depth_outside(frame, "pandas."),
            )
        return np.ndarray if array.ndim and function in _PANDAS_MASK_CHECKS else Array
    if module == "abc" or function == "isscalar":  # These ask on behalf of their callers.
        module = calling_module(2)
    if array._is_scalar and module.startswith(("skimage.", "matplotlib.")):
        return array.dtype.type
    return np.ndarray if module.startswith(("skimage.", "scipy.ndimage.")) else Array


def needs_host_scratch() -> bool:
    """Whether numpy.zeros_like() is making an output for ndimage.label(), which needs a NumPy array."""
    return calling_module() == "skimage.morphology.misc"


def _depth_outside(frame: FrameType | None, package: str) -> int:
    """The stacklevel of a warning that points at the user's line."""
    depth = 2
    while frame is not None and _module_of(frame).startswith(package):
        frame, depth = frame.f_back, depth + 1
    return depth
