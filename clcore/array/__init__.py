"""NumPy's arrays on any OpenCL device. Operations are recorded, fused, and run when a value is needed."""

from clcore.array.control import (
    eager,
    evaluate,
    explain,
    get_pool,
    get_queue,
    set_default_device,
    synchronize,
)
from clcore.array.core.ndarray import Array

__all__ = [
    "Array",
    "eager",
    "evaluate",
    "explain",
    "get_pool",
    "get_queue",
    "set_default_device",
    "synchronize",
]
