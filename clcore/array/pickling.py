"""Pickles. Stored ones name this module's `_rebuild`, so it must stay here and read every format for ever.

Format 1: NumPy's name for the dtype, the shape, and the elements as little-endian bytes in C order.
"""

from __future__ import annotations

import sys
from pickle import PickleBuffer
from typing import TYPE_CHECKING, Any

import numpy as np

from clcore.array.core.engine import engine_for
from clcore.array.core.exchange import download, upload
from clcore.array.core.precision import narrow

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from clcore.array.core.ndarray import Array

FORMAT = 1


def reduce(array: Array, protocol: int) -> tuple[Any, ...]:
    data = _little_endian(download(array)).reshape(-1).view(np.uint8).data
    # From protocol 5 on the bytes can travel beside the pickle, with no further copy.
    payload = PickleBuffer(data) if protocol >= 5 else data.tobytes()
    return _rebuild, (FORMAT, array.dtype.name, array.shape, payload)


def _rebuild(version: int, *fields: Any) -> Array:
    if version != 1:
        raise ValueError(f"this array was pickled in format {version}, which needs a later clcore")
    name, shape, data = fields
    engine, host = engine_for(), _little_endian(np.frombuffer(data, name)).reshape(shape)
    return upload(engine, narrow(engine, host, "stored"))


def _little_endian(host: NDArray[Any]) -> NDArray[Any]:
    """From the host's byte order, or back to it."""
    return host if sys.byteorder == "little" else host.byteswap()
