from typing import Any

from numpy.typing import DTypeLike, NDArray

from clcore.runtime.context import Context
from clcore.runtime.geometry import Extent

def pinned_empty(context: Context, shape: Extent, dtype: DTypeLike = "float64") -> NDArray[Any]: ...
def is_pinned(host: object) -> bool: ...
