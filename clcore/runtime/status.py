"""The codes that OpenCL calls return: one table of code, name and reason."""

import operator
from typing import SupportsIndex

_TABLE: dict[int, tuple[str, str]] = {
    0: ("SUCCESS", "The call succeeded."),
    -1: ("DEVICE_NOT_FOUND", "The platform has no device of the requested type."),
    -2: ("DEVICE_NOT_AVAILABLE", "The device exists but cannot take work at the moment."),
    -3: ("COMPILER_NOT_AVAILABLE", "The driver has no compiler, so it can only load binaries."),
    -4: ("MEM_OBJECT_ALLOCATION_FAILURE", "The device has no room for the contents of a buffer or image."),
    -5: (
        "OUT_OF_RESOURCES",
        "The device ran out of a resource, or an earlier kernel accessed memory out of bounds.",
    ),
    -6: ("OUT_OF_HOST_MEMORY", "The driver could not get the host memory that it needs."),
    -7: (
        "PROFILING_INFO_NOT_AVAILABLE",
        "Times exist only for a finished command on a queue that was made with profiling on.",
    ),
    -8: ("MEM_COPY_OVERLAP", "The source and the target of the copy share memory."),
    -9: ("IMAGE_FORMAT_MISMATCH", "The two images have different formats."),
    -10: ("IMAGE_FORMAT_NOT_SUPPORTED", "The device cannot use this channel order with this channel type."),
    -11: ("BUILD_PROGRAM_FAILURE", "The program did not build; the build log says why."),
    -12: ("MAP_FAILURE", "The driver could not map the region into host memory."),
    -13: ("MISALIGNED_SUB_BUFFER_OFFSET", "The sub-buffer does not start on the device's alignment."),
    -14: ("EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST", "A command that was being waited for has failed."),
    -15: ("COMPILE_PROGRAM_FAILURE", "The source did not compile; the build log says why."),
    -16: ("LINKER_NOT_AVAILABLE", "The driver has no linker for this device."),
    -17: ("LINK_PROGRAM_FAILURE", "The compiled programs did not link; the build log says why."),
    -18: ("DEVICE_PARTITION_FAILED", "The device knows this way of partitioning but cannot split further."),
    -19: ("KERNEL_ARG_INFO_NOT_AVAILABLE", "The driver kept no names or types for the kernel's arguments."),
    -30: ("INVALID_VALUE", "An argument of the call is out of range or contradicts another."),
    -31: ("INVALID_DEVICE_TYPE", "The device type is not one that OpenCL defines."),
    -32: ("INVALID_PLATFORM", "The handle is not a platform, or no platform could be chosen."),
    -33: ("INVALID_DEVICE", "The handle is not a device, or the device is not part of this context."),
    -34: ("INVALID_CONTEXT", "The handle is not a context, or the objects belong to different contexts."),
    -35: ("INVALID_QUEUE_PROPERTIES", "The device cannot make a queue with these properties."),
    -36: ("INVALID_COMMAND_QUEUE", "The handle is not a usable queue of the kind that the call needs."),
    -37: ("INVALID_HOST_PTR", "The memory flags and the presence of a host pointer disagree."),
    -38: ("INVALID_MEM_OBJECT", "The handle is not a buffer, image or pipe of the kind that the call needs."),
    -39: ("INVALID_IMAGE_FORMAT_DESCRIPTOR", "The channel order and type do not form an image format."),
    -40: ("INVALID_IMAGE_SIZE", "The image's dimensions are beyond the device's limits."),
    -41: ("INVALID_SAMPLER", "The handle is not a sampler."),
    -42: ("INVALID_BINARY", "The binary is damaged or was made for another device or driver."),
    -43: ("INVALID_BUILD_OPTIONS", "The compiler does not accept one of the build options."),
    -44: ("INVALID_PROGRAM", "The handle is not a program."),
    -45: ("INVALID_PROGRAM_EXECUTABLE", "The program has not been built into an executable for this device."),
    -46: ("INVALID_KERNEL_NAME", "The program has no kernel of this name."),
    -47: ("INVALID_KERNEL_DEFINITION", "The kernel's signature differs between the program's devices."),
    -48: ("INVALID_KERNEL", "The handle is not a kernel."),
    -49: ("INVALID_ARG_INDEX", "The kernel has no argument at this position."),
    -50: ("INVALID_ARG_VALUE", "The value does not suit the way the kernel declares this argument."),
    -51: ("INVALID_ARG_SIZE", "The value's size differs from that of the argument's declared type."),
    -52: ("INVALID_KERNEL_ARGS", "At least one of the kernel's arguments has not been set."),
    -53: ("INVALID_WORK_DIMENSION", "The launch has no dimensions, or more than the device allows."),
    -54: (
        "INVALID_WORK_GROUP_SIZE",
        "The local size is too large, does not divide the global size, or is not what the kernel requires.",
    ),
    -55: ("INVALID_WORK_ITEM_SIZE", "One dimension of the local size is beyond the device's limit."),
    -56: ("INVALID_GLOBAL_OFFSET", "The global offset plus the global size overflows the device's size_t."),
    -57: ("INVALID_EVENT_WAIT_LIST", "The wait list is malformed or holds something that is not an event."),
    -58: ("INVALID_EVENT", "The handle is not an event of the kind that the call needs."),
    -59: ("INVALID_OPERATION", "The device lacks this feature, or the object is in the wrong state for it."),
    -60: ("INVALID_GL_OBJECT", "The OpenGL object does not exist or has no storage."),
    -61: ("INVALID_BUFFER_SIZE", "The size is zero or above the device's largest single allocation."),
    -62: ("INVALID_MIP_LEVEL", "The image has no usable mipmap level of this number."),
    -63: ("INVALID_GLOBAL_WORK_SIZE", "The global size is missing, zero or too large for the device."),
    -64: ("INVALID_PROPERTY", "A property is unknown, is given twice or has a bad value."),
    -65: ("INVALID_IMAGE_DESCRIPTOR", "The image's type, dimensions and pitches do not fit together."),
    -66: ("INVALID_COMPILER_OPTIONS", "The compiler does not accept one of the options."),
    -67: ("INVALID_LINKER_OPTIONS", "The linker does not accept one of the options."),
    -68: ("INVALID_DEVICE_PARTITION_COUNT", "The device has too few compute units for these sub-devices."),
    -69: ("INVALID_PIPE_SIZE", "The pipe's packet size or packet count is zero or too large."),
    -70: ("INVALID_DEVICE_QUEUE", "The argument must be an on-device queue and is not."),
    -71: ("INVALID_SPEC_ID", "The SPIR-V module has no specialization constant with this ID."),
    -72: ("MAX_SIZE_RESTRICTION_EXCEEDED", "The argument is larger than the kernel's declared maximum."),
    -1000: ("INVALID_GL_SHAREGROUP_REFERENCE_KHR", "The OpenGL context or share group cannot be shared."),
    -1001: ("PLATFORM_NOT_FOUND_KHR", "The OpenCL loader found no installed driver."),
    -1002: ("INVALID_D3D10_DEVICE_KHR", "The Direct3D 10 device cannot work with these OpenCL devices."),
    -1003: ("INVALID_D3D10_RESOURCE_KHR", "The Direct3D 10 resource cannot be shared with this context."),
    -1004: ("D3D10_RESOURCE_ALREADY_ACQUIRED_KHR", "OpenCL already holds this Direct3D 10 resource."),
    -1005: ("D3D10_RESOURCE_NOT_ACQUIRED_KHR", "The Direct3D 10 resource must be acquired first."),
    -1006: ("INVALID_D3D11_DEVICE_KHR", "The Direct3D 11 device cannot work with these OpenCL devices."),
    -1007: ("INVALID_D3D11_RESOURCE_KHR", "The Direct3D 11 resource cannot be shared with this context."),
    -1008: ("D3D11_RESOURCE_ALREADY_ACQUIRED_KHR", "OpenCL already holds this Direct3D 11 resource."),
    -1009: ("D3D11_RESOURCE_NOT_ACQUIRED_KHR", "The Direct3D 11 resource must be acquired first."),
    -1010: ("INVALID_DX9_MEDIA_ADAPTER_KHR", "The DirectX 9 adapter cannot work with these OpenCL devices."),
    -1011: ("INVALID_DX9_MEDIA_SURFACE_KHR", "The DirectX 9 surface cannot be shared with this context."),
    -1012: ("DX9_MEDIA_SURFACE_ALREADY_ACQUIRED_KHR", "OpenCL already holds this DirectX 9 surface."),
    -1013: ("DX9_MEDIA_SURFACE_NOT_ACQUIRED_KHR", "The DirectX 9 surface must be acquired first."),
    -1057: ("DEVICE_PARTITION_FAILED_EXT", "Device fission could not split the device in this way."),
    -1058: ("INVALID_PARTITION_COUNT_EXT", "Device fission was asked for more compute units than exist."),
    -1059: ("INVALID_PARTITION_NAME_EXT", "Device fission was given a compute unit that does not exist."),
    -1092: ("EGL_RESOURCE_NOT_ACQUIRED_KHR", "The EGL resource must be acquired first."),
    -1093: ("INVALID_EGL_OBJECT_KHR", "The object is not an EGL image, or was not made from one."),
    -1121: ("CONTEXT_TERMINATED_KHR", "The context was terminated and takes no more work."),
    -1138: ("INVALID_COMMAND_BUFFER_KHR", "The handle is not a command buffer."),
    -1139: ("INVALID_SYNC_POINT_WAIT_LIST_KHR", "The list of sync points does not fit this command buffer."),
    -1140: ("INCOMPATIBLE_COMMAND_QUEUE_KHR", "The queue's device or properties do not suit the recording."),
    -1141: ("INVALID_MUTABLE_COMMAND_KHR", "The handle is not a mutable command of this command buffer."),
    -1142: ("INVALID_SEMAPHORE_KHR", "The handle is not a semaphore."),
}
_CODES = {name: code for code, (name, _) in _TABLE.items()}
_UNKNOWN = "UNKNOWN_"


def _code_of(name: str) -> int:
    bare = name.removeprefix("CL_")
    if bare in _CODES:
        return _CODES[bare]
    digits = bare.removeprefix(_UNKNOWN)
    if digits != bare and digits.removeprefix("-").isdecimal():
        return int(digits)
    raise ValueError(f"{name!r} is not the name of an OpenCL status")


class _Names(type):
    """Gives ``Status.OUT_OF_RESOURCES`` without the import time of an enum with a hundred members."""

    def __getattr__(cls, name: str) -> "Status":
        if name not in _CODES:
            raise AttributeError(f"no OpenCL status is named {name!r}")
        return Status(_CODES[name])

    def __dir__(cls) -> list[str]:
        return [*super().__dir__(), *_CODES]


class Status(int, metaclass=_Names):
    """An OpenCL status, from its code or its name: ``Status(-5)``, ``Status("CL_OUT_OF_RESOURCES")``.

    Any code is accepted, since drivers have their own. Compare with ``==``, as with any int.
    """

    __slots__ = ()

    def __new__(cls, value: SupportsIndex | str) -> "Status":
        return super().__new__(cls, _code_of(value) if isinstance(value, str) else operator.index(value))

    @property
    def name(self) -> str:
        """The specification's name without ``CL_``, or ``UNKNOWN_<code>``."""
        return _TABLE[self][0] if self in _TABLE else f"{_UNKNOWN}{int(self)}"

    @property
    def reason(self) -> str:
        """One sentence on what the status means."""
        if self in _TABLE:
            return _TABLE[self][1]
        return f"OpenCL does not define status {int(self)}; the driver's documentation may."

    def __repr__(self) -> str:
        return f"<Status.{self.name}: {int(self)}>"

    def __str__(self) -> str:
        return str(int(self))
