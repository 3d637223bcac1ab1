"""What the compiler needs to know about a device, as plain data that outlives the driver."""

from typing import NamedTuple

from clcore.runtime.enums import DeviceType, FpConfig, LocalMemType
from clcore.runtime.errors import UnsupportedError
from clcore.runtime.info.device import DeviceInfo

# The OpenCL C type whose vector width suits each dtype. The 16-bit floats are computed in float32,
# except float16 on a device with native half arithmetic.
_ARITHMETIC_TYPES = {
    "bool": "char",
    "int8": "char",
    "uint8": "char",
    "int16": "short",
    "uint16": "short",
    "int32": "int",
    "uint32": "int",
    "int64": "long",
    "uint64": "long",
    "float16": "float",
    "bfloat16": "float",
    "float32": "float",
    "float64": "double",
}


class DeviceSummary(NamedTuple):
    """A device's facts: immutable, hashable and picklable. Sizes of memory are in bytes."""

    name: str
    vendor: str
    platform_name: str
    driver_version: str
    is_gpu: bool
    compute_units: int
    max_work_group_size: int
    max_work_item_sizes: tuple[int, ...]
    local_mem_size: int
    has_dedicated_local_mem: bool
    global_mem_size: int
    cache_size: int
    cache_line_size: int
    max_alloc_size: int
    max_parameter_size: int
    dtypes: tuple[str, ...]
    vector_widths: tuple[tuple[str, int], ...]
    has_native_half: bool
    has_correctly_rounded_divide_sqrt: bool
    extensions: tuple[str, ...]
    has_sub_groups: bool  # the sub_group_* functions, which NVIDIA lacks though it has warps
    sub_group_sizes: tuple[int, ...]  # the sizes of sub-groups or warps, where the driver tells them
    compute_capability: tuple[int, int] | None  # NVIDIA only

    def vector_width(self, dtype: str) -> int:
        """The preferred number of lanes for the dtype with this NumPy name."""
        widths = dict(self.vector_widths)
        if dtype not in widths:
            raise ValueError(f"{self.name} does not support {dtype}; it has {', '.join(self.dtypes)}")
        return widths[dtype]


def _optional(device: DeviceInfo, name: str) -> int:
    try:
        return int(getattr(device, name))
    except UnsupportedError:
        return 0


def summarize(device: DeviceInfo) -> DeviceSummary:
    """Ask the driver for a device's summary."""
    extensions = device.extensions
    has_native_half = "cl_khr_fp16" in extensions
    types = dict(_ARITHMETIC_TYPES)
    if has_native_half:
        types["float16"] = "half"
    if "cl_khr_fp64" not in extensions:
        del types["float64"]

    compute_capability = None
    sub_group_sizes: tuple[int, ...] = ()
    if "cl_nv_device_attribute_query" in extensions:
        compute_capability = (device.compute_capability_major_nv, device.compute_capability_minor_nv)
        sub_group_sizes = (device.warp_size_nv,)
    elif "cl_intel_required_subgroup_size" in extensions:
        sub_group_sizes = device.sub_group_sizes_intel

    return DeviceSummary(
        name=device.name,
        vendor=device.vendor,
        platform_name=device.platform.name,
        driver_version=device.driver_version,
        is_gpu=DeviceType.GPU in device.type,
        compute_units=device.max_compute_units,
        max_work_group_size=device.max_work_group_size,
        max_work_item_sizes=device.max_work_item_sizes,
        local_mem_size=device.local_mem_size,
        has_dedicated_local_mem=device.local_mem_type == LocalMemType.LOCAL,
        global_mem_size=device.global_mem_size,
        cache_size=device.global_mem_cache_size,
        cache_line_size=device.global_mem_cacheline_size,
        max_alloc_size=device._max_buffer_size,
        max_parameter_size=device.max_parameter_size,
        dtypes=tuple(types),
        vector_widths=tuple(
            (dtype, max(1, getattr(device, f"preferred_vector_width_{c_type}")))
            for dtype, c_type in types.items()
        ),
        has_native_half=has_native_half,
        has_correctly_rounded_divide_sqrt=FpConfig.CORRECTLY_ROUNDED_DIVIDE_SQRT in device.single_fp_config,
        extensions=extensions,
        has_sub_groups="cl_khr_subgroups" in extensions or _optional(device, "max_num_sub_groups") > 0,
        sub_group_sizes=sub_group_sizes,
        compute_capability=compute_capability,
    )
