"""OpenCL for Python, with launches as cheap as C's and generated kernels."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

# A free-threaded Python turns the GIL on when it loads the compiled core, unless it has been told not to.
if getattr(sys.flags, "gil", None) == 0:
    raise ImportError(
        "clcore needs the GIL, without which threads would corrupt its memory pools. "
        "Start Python without PYTHON_GIL=0 and -X gil=0."
    )

if find_spec("clcore.runtime.driver") is None:
    raise ImportError(
        f"clcore's compiled core is not built in {__path__[0]}. In the checkout, run `make` or "
        "`pip install -e .`; after `pip install .`, start Python from another folder."
    )

from clcore import _moved  # noqa: F401
from clcore.runtime.arguments import LocalMemory
from clcore.runtime.build.signature import Parameter
from clcore.runtime.context import Context
from clcore.runtime.device import Device
from clcore.runtime.device_selection import default_device, devices, is_available, platforms
from clcore.runtime.enums import (
    AddressingMode,
    AffinityDomain,
    ChannelOrder,
    ChannelType,
    CommandType,
    DeviceType,
    ExecutionStatus,
    FilterMode,
    FpConfig,
    ImageFormat,
    MemFlags,
    MemObjectType,
    QueueProperties,
    SvmCapabilities,
)
from clcore.runtime.errors import (
    BuildError,
    Error,
    NoDeviceError,
    OutOfMemoryError,
    ReleasedError,
    UnsupportedError,
)
from clcore.runtime.event import Event, UserEvent, wait
from clcore.runtime.handle import stats
from clcore.runtime.memory import Buffer, Pipe
from clcore.runtime.platform import Platform
from clcore.runtime.pool import Pool
from clcore.runtime.queue import Queue
from clcore.runtime.status import Status
from clcore.runtime.svm import SVM

# Names that are imported at their first use, to keep `import clcore` short.
_LAZY = {
    "add": "compiler",
    "compile": "compiler",
    "fill": "compiler",
    "jit": "lang",
    "kernel": "lang",
    "prange": "lang",
    "vectorize": "lang",
    "DeviceSummary": "runtime.info.summary",
    "Image": "runtime.image",
    "Sampler": "runtime.image",
    "load_ipython_extension": "interop.ipython",  # For `%load_ext clcore`.
    "Mapping": "runtime.mapping",
    "pinned_empty": "runtime.pinned",
    "profile": "runtime.profiling",
    "Kernel": "runtime.program",  # A kernel's `program` attribute needs that module.
    "Program": "runtime.program",
    "Placeholder": "runtime.recording",
    "Recording": "runtime.recording",
    "QueueSet": "runtime.queue_set",
    "struct_declaration": "runtime.structs",
}

if TYPE_CHECKING:
    from clcore.compiler import add, compile, fill
    from clcore.lang import jit, kernel, prange, vectorize
    from clcore.runtime.image import Image, Sampler
    from clcore.runtime.info.summary import DeviceSummary
    from clcore.runtime.kernel import Kernel
    from clcore.runtime.mapping import Mapping
    from clcore.runtime.pinned import pinned_empty
    from clcore.runtime.profiling import profile
    from clcore.runtime.program import Program
    from clcore.runtime.queue_set import QueueSet
    from clcore.runtime.recording import Placeholder, Recording
    from clcore.runtime.structs import struct_declaration
else:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'clcore' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"clcore.{_LAZY[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


__version__ = "0.1.0"
__all__ = [
    "SVM", "AddressingMode", "AffinityDomain", "Buffer", "BuildError", "ChannelOrder", "ChannelType",
    "CommandType", "Context", "Device", "DeviceSummary", "DeviceType", "Error", "Event", "ExecutionStatus",
    "FilterMode", "FpConfig", "Image", "ImageFormat", "Kernel", "LocalMemory", "Mapping", "MemFlags",
    "MemObjectType", "NoDeviceError", "OutOfMemoryError", "Parameter", "Pipe", "Placeholder", "Platform",
    "Pool", "Program", "Queue", "QueueProperties", "QueueSet", "Recording", "ReleasedError", "Sampler",
    "Status", "SvmCapabilities", "UnsupportedError", "UserEvent", "add", "compile", "default_device",
    "devices", "fill", "is_available", "jit", "kernel", "pinned_empty", "platforms", "prange", "profile",
    "stats", "struct_declaration", "vectorize", "wait",
]  # fmt: skip
