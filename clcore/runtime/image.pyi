from typing import Final, Literal, SupportsIndex, TypeAlias, overload

from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from clcore.runtime.context import Context
from clcore.runtime.enums import AddressingMode, ChannelOrder, ChannelType, FilterMode, MemFlags
from clcore.runtime.event import Event, _WaitFor
from clcore.runtime.geometry import Extent
from clcore.runtime.handle import Handle
from clcore.runtime.host import _Host
from clcore.runtime.info import ImageInfo, SamplerInfo
from clcore.runtime.memory import Buffer, Memory
from clcore.runtime.queue import Queue

_Format: TypeAlias = tuple[ChannelOrder, ChannelType]

@disjoint_base
class Image(Memory, ImageInfo):
    def __init__(
        self,
        context: Context,
        shape: Extent,
        format: _Format,
        flags: MemFlags = ...,
        *,
        layered: bool = False,
    ) -> None: ...
    @staticmethod
    def from_buffer(buffer: Buffer, width: SupportsIndex, format: _Format) -> Image: ...
    shape: Final[tuple[int, ...]]
    @overload
    def write(
        self,
        queue: Queue,
        host: _Host,
        *,
        origin: Extent | None = None,
        region: Extent | None = None,
        blocking: Literal[False],
        wait_for: _WaitFor = None,
    ) -> Event: ...
    @overload
    def write(
        self,
        queue: Queue,
        host: _Host,
        *,
        origin: Extent | None = None,
        region: Extent | None = None,
        blocking: bool = True,
        wait_for: _WaitFor = None,
    ) -> Event | None: ...
    read = write
    @overload
    def fill(
        self,
        queue: Queue,
        color: ArrayLike,
        *,
        origin: Extent | None = None,
        region: Extent | None = None,
        blocking: Literal[False],
        wait_for: _WaitFor = None,
    ) -> Event: ...
    @overload
    def fill(
        self,
        queue: Queue,
        color: ArrayLike,
        *,
        origin: Extent | None = None,
        region: Extent | None = None,
        blocking: bool = True,
        wait_for: _WaitFor = None,
    ) -> Event | None: ...
    @overload
    def copy_to(
        self,
        queue: Queue,
        target: Image | Buffer,
        *,
        origin: Extent | None = None,
        region: Extent | None = None,
        target_origin: Extent | None = None,
        offset: SupportsIndex | None = None,
        blocking: Literal[False],
        wait_for: _WaitFor = None,
    ) -> Event: ...
    @overload
    def copy_to(
        self,
        queue: Queue,
        target: Image | Buffer,
        *,
        origin: Extent | None = None,
        region: Extent | None = None,
        target_origin: Extent | None = None,
        offset: SupportsIndex | None = None,
        blocking: bool = True,
        wait_for: _WaitFor = None,
    ) -> Event | None: ...
    @overload
    def copy_from(
        self,
        queue: Queue,
        source: Buffer,
        *,
        origin: Extent | None = None,
        region: Extent | None = None,
        offset: SupportsIndex | None = None,
        blocking: Literal[False],
        wait_for: _WaitFor = None,
    ) -> Event: ...
    @overload
    def copy_from(
        self,
        queue: Queue,
        source: Buffer,
        *,
        origin: Extent | None = None,
        region: Extent | None = None,
        offset: SupportsIndex | None = None,
        blocking: bool = True,
        wait_for: _WaitFor = None,
    ) -> Event | None: ...

class Sampler(Handle, SamplerInfo):
    def __init__(
        self,
        context: Context,
        *,
        normalized_coords: bool = False,
        addressing_mode: AddressingMode = ...,
        filter_mode: FilterMode = ...,
    ) -> None: ...
