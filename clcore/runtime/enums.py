"""OpenCL's named constants and small records. Members have the specification's names, less the prefix.

Drivers add values of their own, so every class takes any value: flags keep unknown bits, and the
others name an unknown value ``UNKNOWN_0x<value>``.
"""

from enum import IntEnum, IntFlag
from typing import NamedTuple, Self

from clcore.runtime.status import Status


class _OpenEnum(IntEnum):
    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, int):
            return None
        member = int.__new__(cls, value)
        member._name_ = cls._fallback_name(value)
        member._value_ = int(value)
        return member

    @classmethod
    def _fallback_name(cls, value: int) -> str:
        return f"UNKNOWN_{value:#x}"

    def __reduce_ex__(self, protocol: object) -> tuple[type[Self], tuple[int]]:
        # Some Python versions pickle a member by name, which an unknown value cannot be found by.
        return type(self), (int(self),)


class DeviceType(IntFlag):
    """The kind of a device."""

    DEFAULT = 1 << 0
    CPU = 1 << 1
    GPU = 1 << 2
    ACCELERATOR = 1 << 3
    CUSTOM = 1 << 4
    ALL = 0xFFFFFFFF


class FpConfig(IntFlag):
    """What a device's arithmetic can do at one precision."""

    DENORM = 1 << 0
    INF_NAN = 1 << 1
    ROUND_TO_NEAREST = 1 << 2
    ROUND_TO_ZERO = 1 << 3
    ROUND_TO_INF = 1 << 4
    FMA = 1 << 5
    SOFT_FLOAT = 1 << 6
    CORRECTLY_ROUNDED_DIVIDE_SQRT = 1 << 7


class CacheType(_OpenEnum):
    """The cache in front of a device's global memory."""

    NONE = 0
    READ_ONLY_CACHE = 1
    READ_WRITE_CACHE = 2


class LocalMemType(_OpenEnum):
    """Whether local memory is dedicated (LOCAL) or carved out of global memory."""

    NONE = 0
    LOCAL = 1
    GLOBAL = 2


class ExecCapabilities(IntFlag):
    """The kinds of kernel that a device runs."""

    KERNEL = 1 << 0
    NATIVE_KERNEL = 1 << 1


class SvmCapabilities(IntFlag):
    """The kinds of shared virtual memory that a device has."""

    COARSE_GRAIN_BUFFER = 1 << 0
    FINE_GRAIN_BUFFER = 1 << 1
    FINE_GRAIN_SYSTEM = 1 << 2
    ATOMICS = 1 << 3


class AtomicCapabilities(IntFlag):
    """The memory orders and scopes of a device's atomics or fences."""

    ORDER_RELAXED = 1 << 0
    ORDER_ACQ_REL = 1 << 1
    ORDER_SEQ_CST = 1 << 2
    SCOPE_WORK_ITEM = 1 << 3
    SCOPE_WORK_GROUP = 1 << 4
    SCOPE_DEVICE = 1 << 5
    SCOPE_ALL_DEVICES = 1 << 6


class DeviceEnqueueCapabilities(IntFlag):
    """Whether kernels can enqueue kernels."""

    SUPPORTED = 1 << 0
    REPLACEABLE_DEFAULT = 1 << 1


class PartitionProperty(_OpenEnum):
    """A way of splitting a device into sub-devices."""

    EQUALLY = 0x1086
    BY_COUNTS = 0x1087
    BY_AFFINITY_DOMAIN = 0x1088
    BY_NAMES_INTEL = 0x4052


class AffinityDomain(IntFlag):
    """What the compute units of a sub-device share."""

    NUMA = 1 << 0
    L4_CACHE = 1 << 1
    L3_CACHE = 1 << 2
    L2_CACHE = 1 << 3
    L1_CACHE = 1 << 4
    NEXT_PARTITIONABLE = 1 << 5


class QueueProperties(IntFlag):
    """How a queue runs its commands."""

    OUT_OF_ORDER_EXEC_MODE_ENABLE = 1 << 0
    PROFILING_ENABLE = 1 << 1
    ON_DEVICE = 1 << 2
    ON_DEVICE_DEFAULT = 1 << 3


class MemFlags(IntFlag):
    """Who may access a memory object, and where its memory comes from."""

    READ_WRITE = 1 << 0
    WRITE_ONLY = 1 << 1
    READ_ONLY = 1 << 2
    USE_HOST_PTR = 1 << 3
    ALLOC_HOST_PTR = 1 << 4
    COPY_HOST_PTR = 1 << 5
    HOST_WRITE_ONLY = 1 << 7
    HOST_READ_ONLY = 1 << 8
    HOST_NO_ACCESS = 1 << 9
    SVM_FINE_GRAIN_BUFFER = 1 << 10
    SVM_ATOMICS = 1 << 11
    KERNEL_READ_AND_WRITE = 1 << 12


class MemObjectType(_OpenEnum):
    """The kind of a memory object."""

    BUFFER = 0x10F0
    IMAGE2D = 0x10F1
    IMAGE3D = 0x10F2
    IMAGE2D_ARRAY = 0x10F3
    IMAGE1D = 0x10F4
    IMAGE1D_ARRAY = 0x10F5
    IMAGE1D_BUFFER = 0x10F6
    PIPE = 0x10F7


class ChannelOrder(_OpenEnum):
    """The channels of a pixel, in their order in memory."""

    R = 0x10B0
    A = 0x10B1
    RG = 0x10B2
    RA = 0x10B3
    RGB = 0x10B4
    RGBA = 0x10B5
    BGRA = 0x10B6
    ARGB = 0x10B7
    INTENSITY = 0x10B8
    LUMINANCE = 0x10B9
    Rx = 0x10BA
    RGx = 0x10BB
    RGBx = 0x10BC
    DEPTH = 0x10BD
    DEPTH_STENCIL = 0x10BE
    sRGB = 0x10BF
    sRGBx = 0x10C0
    sRGBA = 0x10C1
    sBGRA = 0x10C2
    ABGR = 0x10C3


class ChannelType(_OpenEnum):
    """How a channel is stored."""

    SNORM_INT8 = 0x10D0
    SNORM_INT16 = 0x10D1
    UNORM_INT8 = 0x10D2
    UNORM_INT16 = 0x10D3
    UNORM_SHORT_565 = 0x10D4
    UNORM_SHORT_555 = 0x10D5
    UNORM_INT_101010 = 0x10D6
    SIGNED_INT8 = 0x10D7
    SIGNED_INT16 = 0x10D8
    SIGNED_INT32 = 0x10D9
    UNSIGNED_INT8 = 0x10DA
    UNSIGNED_INT16 = 0x10DB
    UNSIGNED_INT32 = 0x10DC
    HALF_FLOAT = 0x10DD
    FLOAT = 0x10DE
    UNORM_INT24 = 0x10DF
    UNORM_INT_101010_2 = 0x10E0


class AddressingMode(_OpenEnum):
    """What a sampler reads outside the image."""

    NONE = 0x1130
    CLAMP_TO_EDGE = 0x1131
    CLAMP = 0x1132
    REPEAT = 0x1133
    MIRRORED_REPEAT = 0x1134


class FilterMode(_OpenEnum):
    """What a sampler reads between pixels."""

    NEAREST = 0x1140
    LINEAR = 0x1141


class BuildStatus(_OpenEnum):
    """How a program's latest build, compile or link went."""

    SUCCESS = 0
    NONE = -1
    ERROR = -2
    IN_PROGRESS = -3


class BinaryType(_OpenEnum):
    """What a program's binary is."""

    NONE = 0
    COMPILED_OBJECT = 1
    LIBRARY = 2
    EXECUTABLE = 4


class CommandType(_OpenEnum):
    """The command behind an event."""

    NDRANGE_KERNEL = 0x11F0
    TASK = 0x11F1
    NATIVE_KERNEL = 0x11F2
    READ_BUFFER = 0x11F3
    WRITE_BUFFER = 0x11F4
    COPY_BUFFER = 0x11F5
    READ_IMAGE = 0x11F6
    WRITE_IMAGE = 0x11F7
    COPY_IMAGE = 0x11F8
    COPY_IMAGE_TO_BUFFER = 0x11F9
    COPY_BUFFER_TO_IMAGE = 0x11FA
    MAP_BUFFER = 0x11FB
    MAP_IMAGE = 0x11FC
    UNMAP_MEM_OBJECT = 0x11FD
    MARKER = 0x11FE
    ACQUIRE_GL_OBJECTS = 0x11FF
    RELEASE_GL_OBJECTS = 0x1200
    READ_BUFFER_RECT = 0x1201
    WRITE_BUFFER_RECT = 0x1202
    COPY_BUFFER_RECT = 0x1203
    USER = 0x1204
    BARRIER = 0x1205
    MIGRATE_MEM_OBJECTS = 0x1206
    FILL_BUFFER = 0x1207
    FILL_IMAGE = 0x1208
    SVM_FREE = 0x1209
    SVM_MEMCPY = 0x120A
    SVM_MEMFILL = 0x120B
    SVM_MAP = 0x120C
    SVM_UNMAP = 0x120D
    SVM_MIGRATE_MEM = 0x120E
    COMMAND_BUFFER_KHR = 0x12A8
    GL_FENCE_SYNC_OBJECT_KHR = 0x200D
    ACQUIRE_DX9_MEDIA_SURFACES_KHR = 0x202B
    RELEASE_DX9_MEDIA_SURFACES_KHR = 0x202C
    ACQUIRE_EGL_OBJECTS_KHR = 0x202D
    RELEASE_EGL_OBJECTS_KHR = 0x202E
    EGL_FENCE_SYNC_OBJECT_KHR = 0x202F
    SEMAPHORE_WAIT_KHR = 0x2042
    SEMAPHORE_SIGNAL_KHR = 0x2043
    ACQUIRE_EXTERNAL_MEM_OBJECTS_KHR = 0x2047
    RELEASE_EXTERNAL_MEM_OBJECTS_KHR = 0x2048
    ACQUIRE_D3D10_OBJECTS_KHR = 0x4017
    RELEASE_D3D10_OBJECTS_KHR = 0x4018
    ACQUIRE_D3D11_OBJECTS_KHR = 0x4020
    RELEASE_D3D11_OBJECTS_KHR = 0x4021


class ExecutionStatus(_OpenEnum):
    """How far a command has got. A negative value is a failure, and is named for its status."""

    COMPLETE = 0
    RUNNING = 1
    SUBMITTED = 2
    QUEUED = 3

    @classmethod
    def _fallback_name(cls, value: int) -> str:
        return f"ERROR_{Status(value).name}" if value < 0 else super()._fallback_name(value)


class ImageFormat(NamedTuple):
    """The layout of a pixel."""

    order: ChannelOrder
    type: ChannelType


class Version(NamedTuple):
    """A version number, which compares like a tuple: ``device.numeric_version >= (3, 0)``."""

    major: int
    minor: int
    patch: int = 0

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"


class NameVersion(NamedTuple):
    """An extension, feature, intermediate language or built-in kernel, with its version."""

    name: str
    version: Version

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class PciBusInfo(NamedTuple):
    """Where a device sits on the PCI bus."""

    domain: int
    bus: int
    device: int
    function: int

    def __str__(self) -> str:
        return f"{self.domain:04x}:{self.bus:02x}:{self.device:02x}.{self.function:x}"
