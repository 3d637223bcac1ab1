from collections.abc import Callable
from typing import Any

from clcore.array.core.ndarray import Array

PLAIN_CALLS: dict[str, Callable[[tuple[Any, ...], dict[str, Any]], Array | None]]

def plain_product(first: object, second: object) -> Array | None: ...
