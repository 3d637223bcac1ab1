from typing import Final, SupportsIndex, final

from clcore.runtime.handle import Handle
from clcore.runtime.memory import Buffer
from clcore.runtime.queue import Queue

@final
class PooledBuffer(Buffer): ...

@final
class Pool(Handle):
    def __init__(self, queue: Queue, limit: int | None = None) -> None: ...
    def allocate(self, nbytes: SupportsIndex, /) -> Buffer: ...
    def trim(self, keep: SupportsIndex = 0) -> int: ...
    queue: Final[Queue]
    @property
    def limit(self) -> int | None: ...
    @limit.setter
    def limit(self, value: int | None) -> None: ...
    total_bytes: Final[int]
    used_bytes: Final[int]
    cached_bytes: Final[int]
    free_bytes: Final[int]
