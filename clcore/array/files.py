"""Arrays in NumPy's files. Writing one is an explicit copy to the host."""

from __future__ import annotations

import warnings
from os import PathLike
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import ml_dtypes
import numpy as np

from clcore.array._protocols.host_copies import explicit_copies
from clcore.array._support.dtype_rules import default_float
from clcore.array.core.engine import engine_for
from clcore.array.core.precision import Origin
from clcore.array.creation import device_of, numbers_to_device, stored_dtype

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from clcore.array.control import DeviceLike

__all__ = ["fromfile", "genfromtxt", "load", "save", "savetxt", "savez", "savez_compressed"]

_File: TypeAlias = str | PathLike[str] | IO[bytes]

# The format has no name for bfloat16, and NumPy would write it as two anonymous bytes.
_STORED_BFLOAT16 = np.dtype([("bfloat16", "<u2")])


def _stored(value: Any) -> NDArray[Any]:
    host = np.asarray(explicit_copies(value))
    return host.view(np.uint16).astype(_STORED_BFLOAT16) if host.dtype == ml_dtypes.bfloat16 else host


def save(file: _File, arr: Any, allow_pickle: bool = False) -> None:
    """Write a .npy file, never with pickles. A bfloat16 array becomes records with one field of that name."""
    np.save(file, _stored(arr), allow_pickle=False)


def _archive(
    write: Any, file: _File, arrays: tuple[Any, ...], named: dict[str, Any], allow_pickle: bool
) -> None:
    unnamed = [_stored(each) for each in arrays]
    stored = {name: _stored(each) for name, each in named.items()}
    if not allow_pickle and any(each.dtype.hasobject for each in (*unnamed, *stored.values())):
        raise ValueError("an array of objects cannot be saved with allow_pickle=False")
    write(file, *unnamed, **stored)


def savez(file: _File, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """Write a .npz file of several arrays, as numpy.savez does."""
    _archive(np.savez, file, args, kwds, allow_pickle)


def savez_compressed(file: _File, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """Write a compressed .npz file of several arrays, as numpy.savez_compressed does."""
    _archive(np.savez_compressed, file, args, kwds, allow_pickle)


def savetxt(fname: Any, X: Any, *arguments: Any, **options: Any) -> None:
    """Write a text file, by NumPy's savetxt()."""
    np.savetxt(fname, explicit_copies(X), *arguments, **options)


def genfromtxt(
    fname: Any, *arguments: Any, device: DeviceLike = None, like: Any = None, **options: Any
) -> Any:
    """A text file's numbers, with NaN for those that are missing, read by NumPy's genfromtxt().

    Strings, records and masked arrays stay on the host.
    """
    device = device_of(like, device)
    host = np.genfromtxt(fname, *arguments, **options)
    return _to_device(host, device, "default", arguments[0] if arguments else options.get("dtype"))


def fromfile(
    file: Any,
    dtype: Any = None,
    count: int = -1,
    sep: str = "",
    offset: int = 0,
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> Any:
    """Read a file of raw elements, in either byte order. Strings and records stay on the host."""
    device = device_of(like, device)
    engine = engine_for(device)
    if dtype is None and not sep and not engine.float64:
        dtype = default_float(engine)
        message = "fromfile() reads float32 by default on this device, but NumPy writes float64; give a dtype"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    host = np.fromfile(file, dtype if sep else stored_dtype(engine, dtype), count, sep, offset)
    return _to_device(host, device, "default", dtype) if sep else _to_device(host, device)


class _Archive(dict[str, Any]):
    """The arrays of a .npz file, which is closed already."""

    @property
    def files(self) -> list[str]:
        return list(self)

    def close(self) -> None:
        """Do nothing. Code that was written for NumPy calls this."""

    def __enter__(self) -> _Archive:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def load(
    file: _File,
    mmap_mode: Any = None,
    allow_pickle: bool = False,
    fix_imports: bool = True,
    encoding: Any = "ASCII",
    *,
    max_header_size: int = 10000,
    device: DeviceLike = None,
) -> Any:
    """The Array in a .npy file, or a dict of those in a .npz file. Strings, dates and records stay NumPy's.

    No device holds objects, so pickles are refused whatever `allow_pickle` says.
    """
    if mmap_mode not in (None, "r", "c"):
        raise ValueError(f"an Array is a copy, so it cannot write to its file; got mmap_mode={mmap_mode!r}")
    loaded = np.load(file, mmap_mode, False, fix_imports, encoding, max_header_size=max_header_size)
    if isinstance(loaded, np.ndarray):
        return _to_device(loaded, device)
    with loaded:
        return _Archive((name, _to_device(host, device)) for name, host in loaded.items())


def _to_device(
    host: NDArray[Any], device: DeviceLike, origin: Origin = "stored", requested: Any = None
) -> Any:
    if host.dtype == _STORED_BFLOAT16:
        host = host["bfloat16"].astype(np.uint16, copy=False).view(ml_dtypes.bfloat16)
    return host if hasattr(host, "mask") else numbers_to_device(engine_for(device), host, requested, origin)
