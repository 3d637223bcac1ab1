"""Arrays as text, by NumPy's own formatting and under its print options."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from clcore.array.core.exchange import download

if TYPE_CHECKING:
    from clcore.array.core.ndarray import Array

# Up to this size, copying everything is cheaper than building a kernel to pick out the corners.
_WHOLE_BYTES = 1 << 20


def _text(x: Array, **options: Any) -> str:
    settings = np.get_printoptions()
    if x.size <= settings["threshold"] or x.nbytes <= _WHOLE_BYTES:
        return np.array2string(download(x), **options)
    # A summary shows only the ends of each axis. One more element at each end makes NumPy put in the dots.
    end = settings["edgeitems"] + 1
    shape: list[int] = []
    strides: list[int] = []
    for extent, stride in zip(x.shape, x._strides, strict=True):
        shape += (2, end) if extent > 2 * end else (extent,)
        strides += ((extent - end) * stride, stride) if extent > 2 * end else (stride,)
    corners = download(x._view(shape, strides, x._offset))
    return np.array2string(corners.reshape([min(n, 2 * end) for n in x.shape]), threshold=0, **options)


def array_str(x: Array) -> str:
    return _text(x) if x.ndim else str(download(x))


def array_repr(x: Array) -> str:
    hides_shape = x.size > np.get_printoptions()["threshold"] or (not x.size and x.ndim > 1)
    shape = f", shape={x.shape}" if hides_shape else ""
    return f"Array({_text(x, separator=', ', prefix='Array(', suffix=',')}{shape}, dtype={x.dtype})"
