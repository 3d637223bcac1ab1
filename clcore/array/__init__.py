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
from clcore.array.dlpack import from_dlpack
from clcore.array.files import load, save
from clcore.array.host import forbid_host_copies, to_numpy

__all__ = [
    "Array",
    "eager",
    "evaluate",
    "explain",
    "forbid_host_copies",
    "from_dlpack",
    "get_pool",
    "get_queue",
    "load",
    "save",
    "set_default_device",
    "synchronize",
    "to_numpy",
]
