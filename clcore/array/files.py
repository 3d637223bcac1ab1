"""Arrays in NumPy's files. Writing one is an explicit copy to the host."""

from __future__ import annotations

from os import PathLike
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import ml_dtypes
import numpy as np

from clcore.array._protocols.host_copies import explicit_copies
from clcore.array._support.operands import default_float, narrowed
from clcore.array.core.engine import engine_for
from clcore.array.core.exchange import upload

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from clcore.array.control import DeviceLike
    from clcore.array.core.ndarray import Array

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


def _archive(write: Any, file: _File, arrays: tuple[Any, ...], named: dict[str, Any]) -> None:
    write(file, *map(_stored, arrays), **{name: _stored(each) for name, each in named.items()})


def savez(file: _File, *args: Any, **kwds: Any) -> None:
    """Write a .npz file of several arrays, as numpy.savez does."""
    _archive(np.savez, file, args, kwds)


def savez_compressed(file: _File, *args: Any, **kwds: Any) -> None:
    """savez(), with compression."""
    _archive(np.savez_compressed, file, args, kwds)


def savetxt(fname: Any, X: Any, *arguments: Any, **options: Any) -> None:
    """Write a text file, by NumPy's savetxt()."""
    np.savetxt(fname, explicit_copies(X), *arguments, **options)


def genfromtxt(fname: Any, *arguments: Any, device: DeviceLike = None, **options: Any) -> Array:
    """A text file's numbers, with NaN for those that are missing, read by NumPy's genfromtxt()."""
    engine = engine_for(device)
    host = np.genfromtxt(fname, *arguments, **options)
    is_named = arguments or options.get("dtype") is not None
    return upload(engine, host if is_named else host.astype(narrowed(host.dtype, engine), copy=False))


def fromfile(
    file: Any, dtype: Any = None, *arguments: Any, device: DeviceLike = None, **options: Any
) -> Array:
    """A file of bare elements, in either byte order, read by NumPy's fromfile()."""
    engine = engine_for(device)
    dtype = default_float(engine) if dtype is None else dtype
    return upload(engine, np.fromfile(file, dtype, *arguments, **options))


class _Archive(dict[str, Any]):
    """The arrays of a .npz file, which is closed already."""

    @property
    def files(self) -> list[str]:
        return list(self)

    def close(self) -> None:
        """There for code that was written for NumPy."""

    def __enter__(self) -> _Archive:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def load(file: _File, mmap_mode: Any = None, allow_pickle: bool = False, *, device: DeviceLike = None) -> Any:
    """The Array in a .npy file, or a dict of those in a .npz file, whose strings stay NumPy's.

    No device holds objects, so pickles are refused whatever `allow_pickle` says.
    """
    if mmap_mode not in (None, "r", "c"):
        raise ValueError(f"an Array is a copy, so it cannot write to its file; got mmap_mode={mmap_mode!r}")
    loaded = np.load(file, mmap_mode, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return _to_device(loaded, device)
    with loaded:
        return _Archive(
            (name, host if host.dtype.kind in "SU" else _to_device(host, device))
            for name, host in loaded.items()
        )


def _to_device(host: NDArray[Any], device: DeviceLike) -> Array:
    if host.dtype == _STORED_BFLOAT16:
        host = host["bfloat16"].astype(np.uint16, copy=False).view(ml_dtypes.bfloat16)
    return upload(engine_for(device), host)
