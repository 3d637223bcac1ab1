"""The info queries of every kind of object, one row each, as mixins that the compiled classes inherit.

A row that is annotated ``Any`` is one that its class overrides with the parent object it already holds.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

from clcore.runtime import enums
from clcore.runtime.errors import Error
from clcore.runtime.info.device import DeviceInfo as DeviceInfo
from clcore.runtime.info.device import PlatformInfo as PlatformInfo
from clcore.runtime.info.query import (
    Handles,
    Query,
    Queryable,
    boolean,
    image_format,
    named,
    semicolon_list,
    sizes,
    text,
    ulongs,
    unsigned,
)
from clcore.runtime.info.query import all_info as all_info
from clcore.runtime.info.work_size import suggest_local_size

if TYPE_CHECKING:
    from clcore.runtime.device import Device
    from clcore.runtime.memory import Buffer
    from clcore.runtime.program import Program
    from clcore.runtime.queue import Queue

_PROFILING = "clGetEventProfilingInfo"


class ContextInfo(Queryable):
    __slots__ = ()
    _info_call = "clGetContextInfo"

    reference_count = Query(0x1080, unsigned)
    devices: Any = Query(0x1081, Handles("Device", many=True))
    properties = Query(0x1082, sizes)
    num_devices = Query(0x1083, unsigned, (1, 1))


class QueueInfo(Queryable):
    __slots__ = ()
    _info_call = "clGetCommandQueueInfo"

    context: Any = Query(0x1090, Handles("Context"))
    device: Any = Query(0x1091, Handles("Device"))
    reference_count = Query(0x1092, unsigned)
    properties = Query(0x1093, named(enums.QueueProperties))
    size = Query(0x1094, unsigned, (2, 0))  # on-device queues only
    device_default: Query[Queue | None] = Query(0x1095, Handles("Queue"), (2, 1))
    properties_array = Query(0x1098, ulongs, (3, 0))


class MemoryInfo(Queryable):
    __slots__ = ()
    _info_call = "clGetMemObjectInfo"

    type = Query(0x1100, named(enums.MemObjectType))
    flags = Query(0x1101, named(enums.MemFlags))
    size = Query(0x1102, unsigned)
    host_ptr = Query(0x1103, unsigned)
    map_count = Query(0x1104, unsigned)
    reference_count = Query(0x1105, unsigned)
    context: Any = Query(0x1106, Handles("Context"))
    associated_memobject: Query[Any] = Query(0x1107, Handles("Memory"), (1, 1))
    offset = Query(0x1108, unsigned, (1, 1))
    uses_svm_pointer = Query(0x1109, boolean, (2, 0))
    properties = Query(0x110A, ulongs, (3, 0))


class ImageInfo(Queryable):
    __slots__ = ()
    _info_call = "clGetImageInfo"

    format = Query(0x1110, image_format)
    element_size = Query(0x1111, unsigned)
    row_pitch = Query(0x1112, unsigned)
    slice_pitch = Query(0x1113, unsigned)
    width = Query(0x1114, unsigned)
    height = Query(0x1115, unsigned)
    depth = Query(0x1116, unsigned)
    array_size = Query(0x1117, unsigned, (1, 2))
    buffer: Query[Buffer | None] = Query(0x1118, Handles("Memory"), (1, 2))
    num_mip_levels = Query(0x1119, unsigned, (1, 2))
    num_samples = Query(0x111A, unsigned, (1, 2))


class PipeInfo(Queryable):
    __slots__ = ()
    _info_call = "clGetPipeInfo"

    packet_size = Query(0x1120, unsigned, (2, 0))
    max_packets = Query(0x1121, unsigned, (2, 0))
    # A pipe is also a memory object, which has ``properties`` of its own.
    pipe_properties = Query(0x1122, sizes, (3, 0))


class SamplerInfo(Queryable):
    __slots__ = ()
    _info_call = "clGetSamplerInfo"

    reference_count = Query(0x1150, unsigned)
    context: Any = Query(0x1151, Handles("Context"))
    normalized_coords = Query(0x1152, boolean)
    addressing_mode = Query(0x1153, named(enums.AddressingMode))
    filter_mode = Query(0x1154, named(enums.FilterMode))
    properties = Query(0x1158, ulongs, (3, 0))


class EventInfo(Queryable):
    __slots__ = ()
    _info_call = "clGetEventInfo"

    command_queue: Query[Queue | None] = Query(0x11D0, Handles("Queue"))
    command_type = Query(0x11D1, named(enums.CommandType))
    reference_count = Query(0x11D2, unsigned)
    status = Query(0x11D3, named(enums.ExecutionStatus, signed=True))
    context: Any = Query(0x11D4, Handles("Context"), (1, 1))
    queued_ns = Query(0x1280, unsigned, call=_PROFILING)
    submit_ns = Query(0x1281, unsigned, call=_PROFILING)
    start_ns = Query(0x1282, unsigned, call=_PROFILING)
    end_ns = Query(0x1283, unsigned, call=_PROFILING)
    complete_ns = Query(0x1284, unsigned, (2, 0), call=_PROFILING)


class _PerDevice(Queryable):
    """A live view of the queries that a program or kernel answers for each device."""

    __slots__ = ("_owner", "device")

    def __init__(self, owner: ProgramInfo | KernelInfo, device: Device | None) -> None:
        self._owner = owner
        self.device: Device = owner.context.devices[0] if device is None else device

    @property
    def _api_version(self) -> tuple[int, int]:
        return self._owner._api_version

    def _query(self, call: str, code: int, device: Any = None, index: int = 0) -> bytes:
        return self._owner._query(call, code, self.device)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in all_info(self).items())
        return f"{type(self).__name__}({fields})"


class BuildInfo(_PerDevice):
    """How a program's latest build went on one device."""

    __slots__ = ()
    _info_call = "clGetProgramBuildInfo"

    status = Query(0x1181, named(enums.BuildStatus, signed=True))
    options = Query(0x1182, text)
    log = Query(0x1183, text)
    binary_type = Query(0x1184, named(enums.BinaryType), (1, 2))
    global_variable_total_size = Query(0x1185, unsigned, (2, 0))


class KernelLimits(_PerDevice):
    """What a kernel needs and allows on one device."""

    __slots__ = ()
    _info_call = "clGetKernelWorkGroupInfo"

    work_group_size = Query(0x11B0, unsigned)
    compile_work_group_size = Query(0x11B1, sizes)  # (0, 0, 0) without reqd_work_group_size
    local_mem_size = Query(0x11B2, unsigned)
    preferred_work_group_size_multiple = Query(0x11B3, unsigned, (1, 1))
    private_mem_size = Query(0x11B4, unsigned, (1, 1))
    global_work_size = Query(0x11B5, sizes, (1, 2))  # built-in kernels and custom devices only

    @property
    def _spill_mem_size(self) -> int:
        """The bytes of spilled registers, which Intel's driver leaves out of the private memory."""
        if "cl_intel_required_subgroup_size" in self.device.summary.extensions:
            with contextlib.suppress(Error):  # Other drivers have the extension without this query.
                return unsigned(self._query(self._info_call, 0x4109))
        return 0


class _KernelNames(Query[tuple[str, ...]]):
    """Intel's runtime refuses this query for a program that built but has no kernels."""

    __slots__ = ()

    def read(self, handle: Any) -> tuple[str, ...]:
        return super().read(handle) if handle.num_kernels else ()


class ProgramInfo(Queryable):
    __slots__ = ()
    _info_call = "clGetProgramInfo"

    reference_count = Query(0x1160, unsigned)
    context: Any = Query(0x1161, Handles("Context"))
    num_devices = Query(0x1162, unsigned)
    devices: Query[tuple[Device, ...]] = Query(0x1163, Handles("Device", many=True))
    source = Query(0x1164, text)
    binary_sizes = Query(0x1165, sizes)
    num_kernels = Query(0x1167, unsigned, (1, 2))
    kernel_names = _KernelNames(0x1168, semicolon_list, (1, 2))
    il = Query(0x1169, bytes, (2, 1))
    scope_global_ctors_present = Query(0x116A, boolean, (2, 2))
    scope_global_dtors_present = Query(0x116B, boolean, (2, 2))

    def build_info(self, device: Device | None = None) -> BuildInfo:
        """The build's status, options and log on a device, by default the context's first."""
        return BuildInfo(self, device)


class KernelInfo(Queryable):
    __slots__ = ()
    _info_call = "clGetKernelInfo"

    function_name = Query(0x1190, text)
    num_args = Query(0x1191, unsigned)
    reference_count = Query(0x1192, unsigned)
    context: Any = Query(0x1193, Handles("Context"))
    program: Query[Program] = Query(0x1194, Handles("Program"))
    attributes = Query(0x1195, text, (1, 2))

    def limits(self, device: Device | None = None) -> KernelLimits:
        """The kernel's work-group limits and memory use on a device, by default the context's first."""
        return KernelLimits(self, device)

    def suggested_work_group_size(
        self, global_size: SupportsIndex | Sequence[SupportsIndex], device: Device | None = None
    ) -> tuple[int, ...]:
        """A local size with which the kernel can be launched over ``global_size``.

        Raises ValueError if the kernel requires a size that does not divide ``global_size``.
        """
        return suggest_local_size(self.function_name, global_size, self.limits(device))
