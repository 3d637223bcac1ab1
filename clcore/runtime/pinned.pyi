import sys
from typing import (
    Any,
    final,
)

from numpy.typing import DTypeLike, NDArray

from clcore.runtime.context import Context
from clcore.runtime.geometry import Extent

@final
class PinnedBlock:
    if sys.version_info >= (3, 12):
        def __buffer__(self, flags: int, /) -> memoryview: ...

def pinned_empty(context: Context, shape: Extent, dtype: DTypeLike = "float64") -> NDArray[Any]: ...
def is_pinned(host: object) -> bool: ...
