"""The methods by which NumPy, DLPack's consumers, pickle, copy and Dask reach an array."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex

from clcore.array import pickling
from clcore.array._protocols import dispatch, dlpack
from clcore.array._protocols.tokens import token_of
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import cast
from clcore.array.core.snapshots import as_numpy


class Protocols:
    __slots__ = ()
    __array_priority__ = 1.0  # Among chunks of mixed types, Dask follows the highest. NumPy's is 0.

    __array__ = as_numpy

    def __array_function__(
        self: Any,
        func: Callable[..., Any],
        types: Iterable[type],
        args: Iterable[Any],
        kwargs: dict[str, Any],
    ) -> Any:
        return dispatch.apply_function(self, func, types, tuple(args), kwargs)

    def __dlpack__(
        self: Any,
        /,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self: Any) -> tuple[dlpack.DeviceKind, int]:
        return dlpack.device_of(self)

    def __reduce_ex__(self: Any, protocol: SupportsIndex, /) -> tuple[Any, ...]:
        return pickling.reduce(self, int(protocol))

    def __copy__(self: Any) -> Array:
        return cast(self, self.dtype)

    def __deepcopy__(self: Any, memo: object, /) -> Array:
        return cast(self, self.dtype)

    def __dask_tokenize__(self: Any) -> object:
        return token_of(self)
