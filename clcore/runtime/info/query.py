"""The descriptor behind every info attribute, and the decoders that turn a driver's bytes into values."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar, overload

from clcore.runtime.enums import (
    ChannelOrder,
    ChannelType,
    ImageFormat,
    NameVersion,
    PartitionProperty,
    PciBusInfo,
    Version,
)
from clcore.runtime.errors import Error, UnsupportedError
from clcore.runtime.status import Status

T = TypeVar("T")

# What drivers answer when a query does not apply to an object as it stands: an unprofiled event's times,
# a host queue's size, an unbuilt program's kernels.
_NOT_APPLICABLE = (
    Status.PROFILING_INFO_NOT_AVAILABLE,
    Status.INVALID_COMMAND_QUEUE,
    Status.INVALID_PROGRAM_EXECUTABLE,
    Status.INVALID_OPERATION,
)


class Queryable:
    """The base of a table of queries. The class that inherits the table supplies the bytes."""

    __slots__ = ()
    _info_call: ClassVar[str]

    if TYPE_CHECKING:

        @property
        def _api_version(self) -> tuple[int, int]: ...
        def _query(self, call: str, code: int, device: Any = None, index: int = 0) -> bytes: ...
        def _wrap(self, kind: str, address: int) -> Any: ...


class Query(Generic[T]):
    """One row of a table: a read-only attribute that asks the driver each time.

    ``since`` is the OpenCL version that made the query core, and ``extension`` offers it otherwise.
    """

    __slots__ = ("call", "code", "decode", "extension", "name", "since")

    def __init__(
        self,
        code: int,
        decode: Callable[[bytes], T] | Handles,
        since: tuple[int, int] | None = None,
        extension: str = "",
        call: str = "",
    ) -> None:
        self.code = code
        self.decode = decode
        self.since = since
        self.extension = extension
        self.call = call

    def __set_name__(self, owner: type[Queryable], name: str) -> None:
        self.name = name
        self.call = self.call or owner._info_call

    @overload
    def __get__(self, handle: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, handle: Queryable, owner: type | None = None) -> T: ...
    def __get__(self, handle: Queryable | None, owner: type | None = None) -> Self | T:
        return self if handle is None else self.read(handle)

    def read(self, handle: Queryable) -> T:
        if self.since or self.extension:
            self._require(handle)
        try:
            raw = handle._query(self.call, self.code)
        except Error as error:
            # A device may be older than its platform, and some drivers omit queries of their own version.
            if error.status != Status.INVALID_VALUE:
                raise
            needs = f", which needs {self._needs()}" if self.since or self.extension else ""
            raise UnsupportedError(f"the driver does not answer {self._label(handle)}{needs}") from error
        value: T = self.decode.wrap(handle, raw) if isinstance(self.decode, Handles) else self.decode(raw)
        return value

    def __repr__(self) -> str:
        return f"<Query {self.name}: {self.call}({self.code:#06x})>"

    def _require(self, handle: Any) -> None:
        if self.since and handle._api_version >= self.since:
            return
        if self.extension and self.extension in handle.extensions:
            return
        found = ["the platform is OpenCL {}.{}".format(*handle._api_version)] if self.since else []
        if self.extension:
            found.append(f"{handle.name} lacks the extension")
        raise UnsupportedError(f"{self._label(handle)} needs {self._needs()}; {' and '.join(found)}")

    def _label(self, handle: Queryable) -> str:
        return f"{type(handle).__name__}.{self.name}"

    def _needs(self) -> str:
        version = "OpenCL {}.{}".format(*self.since) if self.since else ""
        return " or ".join(filter(None, (version, self.extension)))


def rows(table: type) -> dict[str, Query[Any]]:
    """The queries of a class by name, in the tables' order, including any that the class overrides."""
    members = (item for base in table.__mro__ for item in vars(base).items())
    return {name: row for name, row in members if isinstance(row, Query)}


def all_info(handle: Queryable) -> dict[str, Any]:
    """Every info attribute of an object by name, less those that its driver or its state rules out."""
    values = {}
    for name in rows(type(handle)):
        try:
            values[name] = getattr(handle, name)
        except UnsupportedError:
            continue
        except Error as error:
            if error.status not in _NOT_APPLICABLE:
                raise
    return values


def unsigned(raw: bytes) -> int:
    """A cl_uint, cl_ulong, size_t or pointer: the driver's answer has the width."""
    return int.from_bytes(raw, sys.byteorder)


def boolean(raw: bytes) -> bool:
    return any(raw)


def named(kind: Callable[[int], T], signed: bool = False) -> Callable[[bytes], T]:
    """The decoder for an enum or a set of flags."""
    return lambda raw: kind(int.from_bytes(raw, sys.byteorder, signed=signed))


def text(raw: bytes) -> str:
    # Intel's runtime leaves junk after the terminator.
    return raw.partition(b"\0")[0].decode(errors="replace")


def words(raw: bytes) -> tuple[str, ...]:
    return tuple(text(raw).split())


def semicolon_list(raw: bytes) -> tuple[str, ...]:
    return tuple(text(raw).replace(";", " ").split())


def sizes(raw: bytes) -> tuple[int, ...]:
    """An array of size_t, of pointers or of intptr_t properties."""
    return tuple(memoryview(raw).cast("P"))


def ulongs(raw: bytes) -> tuple[int, ...]:
    return tuple(memoryview(raw).cast("Q"))


def partition_properties(raw: bytes) -> tuple[PartitionProperty, ...]:
    # A device that cannot be split answers with a lone zero.
    return tuple(PartitionProperty(value) for value in sizes(raw) if value)


def version(raw: bytes) -> Version:
    packed = unsigned(raw)
    return Version(packed >> 22, packed >> 12 & 0x3FF, packed & 0xFFF)


def name_versions(raw: bytes) -> tuple[NameVersion, ...]:
    entries = struct.iter_unpack("4s64s", raw)
    return tuple(NameVersion(text(name), version(packed)) for packed, name in entries)


def image_format(raw: bytes) -> ImageFormat:
    order, channel_type = struct.unpack("II", raw)
    return ImageFormat(ChannelOrder(order), ChannelType(channel_type))


def pci_bus_info(raw: bytes) -> PciBusInfo:
    return PciBusInfo(*struct.unpack("4I", raw))


class Handles(NamedTuple):
    """The decoder for an answer that is an object (None for a null handle), or a tuple of ``many``."""

    kind: str
    many: bool = False

    def wrap(self, owner: Queryable, raw: bytes) -> Any:
        if self.many:
            return tuple(owner._wrap(self.kind, address) for address in sizes(raw))
        return owner._wrap(self.kind, unsigned(raw))
