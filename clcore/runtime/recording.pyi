from typing import Any, Final, Literal, SupportsIndex, TypeAlias, final, overload

from clcore.runtime.event import Event, _WaitFor
from clcore.runtime.geometry import Extent
from clcore.runtime.handle import Handle
from clcore.runtime.host import _Host
from clcore.runtime.kernel import Kernel
from clcore.runtime.memory import Buffer
from clcore.runtime.queue import Queue
from clcore.runtime.svm import SVM

_Memory: TypeAlias = Buffer | SVM | Placeholder
_Size: TypeAlias = SupportsIndex | Placeholder | None

@final
class Placeholder:
    def __init__(self, name: str, default: object) -> None: ...
    name: Final[str]
    default: Final[Any]

@final
class Recording(Handle):
    def __init__(self, queue: Queue) -> None: ...
    queue: Final[Queue]
    def launch(
        self,
        kernel: Kernel,
        global_size: Extent,
        local_size: Extent | None,
        *arguments: object,
        offset: Extent | None = None,
    ) -> None: ...
    def copy(
        self,
        source: _Memory,
        target: _Memory,
        *,
        source_offset: _Size = None,
        target_offset: _Size = None,
        nbytes: _Size = None,
    ) -> None: ...
    def fill(
        self,
        buffer: _Memory,
        pattern: _Host | Literal[0] | Placeholder,
        *,
        offset: _Size = None,
        nbytes: _Size = None,
    ) -> None: ...
    @overload
    def replay(
        self, /, *, wait_for: _WaitFor = None, event: Literal[False] = False, **replaced: object
    ) -> None: ...
    @overload
    def replay(self, /, *, wait_for: _WaitFor = None, event: Literal[True], **replaced: object) -> Event: ...
    @overload
    def replay(self, /, *, wait_for: _WaitFor = None, event: bool, **replaced: object) -> Event | None: ...
    def __len__(self) -> int: ...
