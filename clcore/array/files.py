"""Arrays in NumPy's .npy files."""

from __future__ import annotations

from os import PathLike
from typing import IO, TYPE_CHECKING, Any

import ml_dtypes
import numpy as np

from clcore.array.core.engine import engine_for
from clcore.array.core.exchange import download, upload
from clcore.array.core.strided import Strided

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from clcore.array.control import DeviceLike
    from clcore.array.core.ndarray import Array

# The format has no name for bfloat16, and NumPy would write it as two anonymous bytes.
_STORED_BFLOAT16 = np.dtype([("bfloat16", "<u2")])


def save(file: str | PathLike[str] | IO[bytes], arr: Any) -> None:
    """Write a .npy file, as numpy.save does. A bfloat16 array becomes records with one field of that name."""
    host = download(arr) if isinstance(arr, Strided) else np.asarray(arr)  # type: ignore[arg-type]
    if host.dtype == ml_dtypes.bfloat16:
        host = host.view(np.uint16).astype(_STORED_BFLOAT16)
    np.save(file, host, allow_pickle=False)


def load(file: str | PathLike[str] | IO[bytes], *, device: DeviceLike = None) -> Any:
    """The Array in a .npy file, or a dict of those in a .npz file. Pickled objects are refused."""
    loaded = np.load(file, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return _to_device(loaded, device)
    with loaded:
        return {name: _to_device(host, device) for name, host in loaded.items()}


def _to_device(host: NDArray[Any], device: DeviceLike) -> Array:
    if host.dtype == _STORED_BFLOAT16:
        host = host["bfloat16"].astype(np.uint16, copy=False).view(ml_dtypes.bfloat16)
    return upload(engine_for(device), host)
