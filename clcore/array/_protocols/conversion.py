"""How other libraries get at an array's values: NumPy's __array__, and Python's buffer protocol."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clcore.array._protocols.host_copies import check_allowed
from clcore.array.core.exchange import download
from clcore.array.core.foreign import calling_module
from clcore.array.core.ndarray import Array
from clcore.array.core.snapshots import snapshot

# These fill arrays through numpy.asarray(), as with `output=`. What they write is always taken back.
_WRITING_LIBRARIES = ("scipy.ndimage.", "skimage.")


def as_numpy(array: Any, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
    """The copy for numpy.asarray() and numpy.array(). It is watched where NumPy would have made no copy."""
    if copy is False:
        raise ValueError("an array on an OpenCL device reaches NumPy only as a copy, but copy=False")
    check_allowed(array, "converting to NumPy")
    if copy or array._is_scalar or not (dtype is None or np.dtype(dtype) == array.dtype):
        return np.asarray(download(array), dtype)
    # f2py names a dtype, and uses the copy as scratch memory. That must not reach a blank array.
    return snapshot(array, calling_module().startswith(_WRITING_LIBRARIES), dtype is None)


def buffer_for(array: Array, is_writable: bool) -> NDArray[Any]:
    """The copy that stands for an array in the buffer protocol, as for Cython's typed memoryviews."""
    check_allowed(array, "a buffer on the host")
    if array._is_scalar:
        return download(array)
    host = snapshot(array, is_writable or calling_module().startswith(_WRITING_LIBRARIES))
    host.flags.writeable = array._writeable
    return host
