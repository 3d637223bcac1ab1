"""The dtypes in which transforms, factorisations and special functions compute."""

from __future__ import annotations

from typing import Any

import numpy as np

from clcore.array._support.operands import PARTS, default_float
from clcore.array.core.ndarray import Array


def wide_dtype(*arrays: Array) -> np.dtype[Any]:
    """The float32, float64, complex64 or complex128 to compute in. Integers count as the default float."""
    default = default_float(arrays[0]._engine)
    return np.result_type(
        *[default if x.dtype.kind in "biu" else np.float32 if x.itemsize == 2 else x.dtype for x in arrays]
    )


def real_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return PARTS.get(dtype, dtype)
