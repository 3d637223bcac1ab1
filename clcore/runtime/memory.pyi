from typing import Final, SupportsIndex

from typing_extensions import disjoint_base

from clcore.runtime.context import Context
from clcore.runtime.enums import MemFlags
from clcore.runtime.handle import Handle
from clcore.runtime.host import _Host
from clcore.runtime.info import MemoryInfo, PipeInfo

@disjoint_base
class Storage(Handle):
    nbytes: Final[int]
    _root: Final[int]

@disjoint_base
class Memory(Storage, MemoryInfo): ...

@disjoint_base
class Buffer(Memory):
    def __init__(self, context: Context, nbytes: SupportsIndex, flags: MemFlags = ...) -> None: ...
    @staticmethod
    def from_host(context: Context, host: _Host, flags: MemFlags = ..., *, copy: bool = True) -> Buffer: ...
    def sub_buffer(self, offset: SupportsIndex, nbytes: SupportsIndex | None = None) -> Buffer: ...
    @property
    def _origin(self) -> int: ...
    def _share_root(self, queue: Handle) -> Buffer: ...

class Pipe(Memory, PipeInfo):
    def __init__(self, context: Context, packet_size: SupportsIndex, max_packets: SupportsIndex) -> None: ...
