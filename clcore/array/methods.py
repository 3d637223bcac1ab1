"""The methods of Array that need not be compiled.

They need the finished namespace, so the package imports this module last. It completes the compiled class.
"""

from __future__ import annotations

import operator
import pickle
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import GenericAlias, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

import clcore.array as xp
from clcore.array import creation, indexing, inspection, views
from clcore.array._protocols.buffers import buffer_of
from clcore.array._protocols.dunders import Protocols
from clcore.array._protocols.host_copies import implicit_copy
from clcore.array._protocols.printing import array_repr, array_str
from clcore.array._protocols.staging import Staging
from clcore.array.core import hooks
from clcore.array.core.errors import HostOnlyError
from clcore.array.core.exchange import download, prepare_iteration, read_number
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import cast
from clcore.array.indexing import FlatView
from clcore.runtime.memory import Buffer
from clcore.runtime.queue import Queue

_OPERANDS = (Array, np.ndarray, np.generic, list, tuple, range, int, float, complex)


def _operator(function: Callable[..., Any], *, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Array, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return function(other, self) if reflected else function(self, other)

    return method


def _packed(arguments: tuple[Any, ...]) -> Any:
    """A shape or axes, given either as one argument or as several."""
    return arguments[0] if len(arguments) == 1 else arguments


def _native(dtype: Any) -> Any:
    """Elsewhere a foreign byte order is converted. A view or a cast asks for it for the sake of the bytes."""
    if isinstance(dtype, str | np.dtype) and not np.dtype(dtype).isnative:
        raise TypeError(
            f"a device array is in the host's byte order; got dtype {np.dtype(dtype)}. "
            "Read such bytes with frombuffer(), and write them from to_numpy()"
        )
    return dtype


class Flags:
    """`Array.flags`: how an array lies in memory, and whether it may be written."""

    __slots__ = ("_array",)

    def __init__(self, array: Array) -> None:
        self._array = array

    @property
    def c_contiguous(self) -> bool:
        return self._array._is_dense

    @property
    def f_contiguous(self) -> bool:
        return self._array.T._is_dense

    @property
    def owndata(self) -> bool:
        return self._array.base is None

    @property
    def aligned(self) -> bool:
        return True

    @property
    def writeable(self) -> bool:
        return self._array._writeable

    @writeable.setter
    def writeable(self, value: bool) -> None:
        x = self._array
        repeats = any(extent > 1 and not step for extent, step in zip(x.shape, x._strides, strict=True))
        if value and (repeats or (x.base is not None and not x.base._writeable)):
            raise ValueError("cannot set WRITEABLE flag to True of this array")
        x._writeable = bool(value)

    contiguous = c_contiguous
    _NAMES = ("C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA", "WRITEABLE", "ALIGNED")

    def _attribute(self, key: str) -> str:
        for name in self._NAMES:
            if key in (name, name[0]):
                return name.lower()
        raise KeyError(f"unknown flag {key!r}")

    def __getitem__(self, key: str) -> bool:
        return bool(getattr(self, self._attribute(key)))

    def __setitem__(self, key: str, value: bool) -> None:
        setattr(self, self._attribute(key), value)

    def __repr__(self) -> str:
        return "".join(f"  {name} : {self[name]}\n" for name in self._NAMES)


class ArrayMethods(Protocols):
    __slots__ = ()

    def __class_getitem__(cls, parameters: Any) -> GenericAlias:
        return GenericAlias(cls, parameters)

    # Values on the host. Each of these waits for the device.

    def item(self: Any, *index: Any) -> Any:
        """One element as a Python number: the only one, or that at a place in C order or at some indices."""
        if index:
            key = _packed(index)
            return (self[key] if isinstance(key, tuple) else self.reshape(-1)[key, ...]).item()
        if self.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        return read_number(self)

    def to_numpy(self: Any) -> NDArray[Any]:
        """A new NumPy array with the values. matplotlib looks for this method."""
        return download(self)

    def tolist(self: Any) -> Any:
        """The values as nested lists of Python numbers."""
        return download(self).tolist()

    def tobytes(self: Any, order: Any = "C") -> bytes:
        """The values as bytes."""
        return download(self.ravel(order)).tobytes()

    def __bytes__(self) -> bytes:
        return self.tobytes()

    def tofile(self: Any, fid: Any, /, sep: str = "", format: str = "%s") -> None:
        """Write the bare elements in C order: as bytes or, with `sep`, as text."""
        download(self).tofile(fid, sep, format)

    def dumps(self) -> bytes:
        """The array's pickle."""
        return pickle.dumps(self)

    def dump(self, file: Any) -> None:
        """Write the array's pickle to a path or to an open file."""
        (file.write if hasattr(file, "write") else Path(file).write_bytes)(self.dumps())

    def __complex__(self: Any) -> complex:
        return complex(self._number())

    def __round__(self: Any, ndigits: int | None = None) -> Any:
        if self.ndim:
            raise TypeError("only 0-dimensional arrays can be given to round(); use the method")
        return round(self._number()) if ndigits is None else self.round(ndigits)

    def __trunc__(self: Any) -> int:
        return int(self)

    def is_integer(self: Any) -> bool:
        """Whether the one number is whole."""
        return float(self).is_integer()

    def __contains__(self: Any, value: Any) -> bool:
        found = self == value
        return found is not False and bool(found.any())

    def __repr__(self: Any) -> str:
        return array_repr(self)

    def __str__(self: Any) -> str:
        return array_str(self)

    def __format__(self: Any, spec: str) -> str:
        return format(self._number(), spec) if not self.ndim else object.__format__(self, spec)

    # Views.

    @property
    def T(self: Any) -> Array:
        """A view with the axes reversed."""
        view: Array = self._view(self.shape[::-1], self._strides[::-1], self._offset)
        return view

    @T.setter
    def T(self: Any, value: Any) -> None:
        self.T[...] = value

    @property
    def mT(self: Any) -> Array:
        """A view with the last two axes exchanged."""
        return xp.matrix_transpose(self)

    @mT.setter
    def mT(self: Any, value: Any) -> None:
        self.mT[...] = value

    @property
    def real(self: Any) -> Array:
        """A view of the real parts."""
        return xp.real(self)

    @real.setter
    def real(self: Any, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self: Any) -> Array:
        """A view of the imaginary parts."""
        return xp.imag(self)

    @imag.setter
    def imag(self: Any, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self.imag[...] = value

    @property
    def flat(self: Any) -> FlatView:
        """The elements in C order, to index and iterate over."""
        return FlatView(self)

    @flat.setter
    def flat(self: Any, value: Any) -> None:
        self.flat[:] = value

    @property
    def flags(self: Any) -> Flags:
        return Flags(self)

    def setflags(self: Any, write: bool | None = None) -> None:
        """Allow or forbid writes through this array."""
        if write is not None:
            self.flags.writeable = write

    def __iter__(self: Any) -> Iterator[Array]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d array")
        prepare_iteration(self)
        return map(self.__getitem__, range(len(self)))

    def reshape(self: Any, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
        """The same elements under another shape: a view wherever the strides allow one."""
        if not shape:
            raise TypeError("reshape() needs a shape")
        return xp.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def transpose(self: Any, *axes: Any) -> Array:
        """A view with the axes in the order given, or reversed."""
        return xp.transpose(self, _packed(axes) if axes else None)

    def view(self: Any, dtype: Any = None) -> Array:
        """The same memory, read as another dtype if one is given."""
        is_same = dtype is None or dtype is type(self)
        return views.view_as_dtype(self, self.dtype if is_same else _native(dtype))

    # Copies.

    def astype(
        self: Any,
        dtype: Any,
        order: str = "K",
        casting: str = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Array:
        """The values in another dtype. For one that no device holds, such as str, they are NumPy's array."""
        try:
            return creation.converted(self, _native(dtype), order, casting, copy)
        except HostOnlyError:
            return implicit_copy(self, "astype()").astype(dtype, order, casting)  # type: ignore[call-overload, no-any-return]

    def copy(self: Any, order: str = "C") -> Array:
        """A new array with the same values."""
        return cast(self, self.dtype) if order == "C" else xp.copy(self, order)

    def byteswap(self: Any, inplace: bool = False) -> Array:
        """The array with the bytes of each number reversed."""
        width = self.itemsize // (2 if self.dtype.kind == "c" else 1)
        swapped: Array = self.flatten().view("uint8").reshape(-1, width)[:, ::-1].flatten().view(self.dtype)
        if inplace:
            self[...] = swapped.reshape(self.shape)
        return self if inplace else swapped.reshape(self.shape)

    def flatten(self: Any, order: str = "C") -> Array:
        """A copy with one axis."""
        return cast(xp.ravel(self, order), self.dtype)

    def compress(self: Any, condition: Any, axis: int | None = None, out: Array | None = None) -> Array:
        """The slices along an axis for which a vector is true."""
        return xp.compress(condition, self, axis, out)

    def conjugate(self: Any) -> Array:
        """The complex conjugate."""
        return xp.conjugate(self) if self.dtype.kind == "c" else xp.asarray(self)

    conj = conjugate

    def nonzero(self: Any) -> tuple[Array, ...]:
        """For each axis, the indices of the elements that are true."""
        return xp.nonzero(self)

    def to_device(self: Any, device: Any, /, *, stream: None = None) -> Array:
        """The array on a device: itself if it is there, or else a copy by way of the host."""
        if stream is not None:
            raise ValueError("to_device() takes no stream; give a Queue as the device")
        return xp.asarray(self, device=device)

    def to_buffer(self: Any) -> Buffer:
        """A Buffer that shares the memory of a contiguous array, whose pending work is enqueued on its queue.

        From then on, operations on the array run at once, in order with other commands on that queue.
        """
        return buffer_of(self)

    def _staging(self, queue: Queue, values: Sequence[Any], writes: Sequence[bool | None]) -> Staging:
        return Staging(queue, values, writes)

    # Writes.

    def fill(self: Any, value: Any) -> None:
        """Set every element to one value."""
        self[...] = indexing.as_assigned(self, value, is_element=True)

    def sort(self: Any, axis: int = -1, kind: str | None = None, **options: Any) -> None:
        """Sort in place."""
        self[...] = xp.sort(self, operator.index(axis), kind, **options)

    def partition(self: Any, kth: Any, axis: int = -1, kind: str = "introselect", **options: Any) -> None:
        """Partition in place."""
        self[...] = xp.partition(self, kth, operator.index(axis), kind, **options)

    def put(self: Any, indices: Any, values: Any, mode: str = "raise") -> None:
        """Write values at places in C order."""
        xp.put(self, indices, values, mode)

    def __imatmul__(self: Any, other: Any) -> Any:
        return xp.matmul(self, other, out=self) if isinstance(other, _OPERANDS) else NotImplemented

    # The rest are the namespace's functions.

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in inspection.API_VERSIONS:
            raise ValueError(f"version {api_version!r} of the Array API standard is not supported")
        return xp

    __divmod__, __rdivmod__ = _operator(xp.divmod), _operator(xp.divmod, reflected=True)
    all = xp.all
    any = xp.any
    argmax = xp.argmax
    argmin = xp.argmin
    argpartition = xp.argpartition
    argsort = xp.argsort
    choose = xp.choose
    clip = xp.clip
    cumprod = xp.cumprod
    cumsum = xp.cumsum
    diagonal = xp.diagonal
    dot = xp.dot
    max = xp.max
    mean = xp.mean
    min = xp.min
    prod = xp.prod
    ravel = xp.ravel
    repeat = xp.repeat
    round = xp.round
    searchsorted = xp.searchsorted
    squeeze = xp.squeeze
    std = xp.std
    sum = xp.sum
    swapaxes = xp.swapaxes
    take = xp.take
    trace = xp.trace
    var = xp.var


hooks.slow_paths.matmul = _operator(xp.matmul)
hooks.slow_paths.reflected_matmul = _operator(xp.matmul, reflected=True)
for _base in (Protocols, ArrayMethods):
    for _name, _member in vars(_base).items():
        if _name not in ("__module__", "__doc__", "__slots__"):
            setattr(hooks.Methods, _name, _member)
