import sys
from typing import Any, Final, SupportsIndex, final

from numpy.typing import DTypeLike, NDArray

from clcore.runtime.event import _WaitFor
from clcore.runtime.geometry import Extent
from clcore.runtime.handle import Handle
from clcore.runtime.memory import Buffer
from clcore.runtime.queue import Queue
from clcore.runtime.svm import SVM

@final
class Mapping(Handle):
    array: Final[NDArray[Any]]
    def __enter__(self) -> NDArray[Any]: ...  # type: ignore[override]
    if sys.version_info >= (3, 12):
        def __buffer__(self, flags: int, /) -> memoryview: ...

def map_memory(
    queue: Queue,
    memory: Buffer | SVM,
    dtype: DTypeLike,
    shape: Extent | None,
    mode: str,
    offset: SupportsIndex,
    wait_for: _WaitFor,
    in_place: bool,
    is_private: bool = False,
) -> Mapping: ...
def write_converted(queue: Queue, buffer: Buffer, host: NDArray[Any], dtype: DTypeLike) -> None: ...
