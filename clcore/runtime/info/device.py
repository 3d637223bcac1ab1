"""The info queries of platforms and devices, one row each."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from clcore.runtime import enums
from clcore.runtime.errors import UnsupportedError
from clcore.runtime.info import query
from clcore.runtime.info.query import (
    Handles,
    Query,
    Queryable,
    boolean,
    name_versions,
    named,
    semicolon_list,
    sizes,
    text,
    unsigned,
    words,
)

if TYPE_CHECKING:
    from clcore.runtime.device import Device
    from clcore.runtime.platform import Platform

_VERSIONING = "cl_khr_extended_versioning"
_NVIDIA = "cl_nv_device_attribute_query"
_AMD = "cl_amd_device_attribute_query"


class PlatformInfo(Queryable):
    __slots__ = ()
    _info_call = "clGetPlatformInfo"

    name = Query(0x0902, text)
    vendor = Query(0x0903, text)
    version = Query(0x0901, text)
    numeric_version = Query(0x0906, query.version, (3, 0), _VERSIONING)
    profile = Query(0x0900, text)
    extensions = Query(0x0904, words)
    extensions_with_version = Query(0x0907, name_versions, (3, 0), _VERSIONING)
    host_timer_resolution = Query(0x0905, unsigned, (2, 1))  # ns
    icd_suffix = Query(0x0920, text, extension="cl_khr_icd")


class DeviceInfo(Queryable):
    __slots__ = ()
    _info_call = "clGetDeviceInfo"

    # Identity
    name = Query(0x102B, text)
    vendor = Query(0x102C, text)
    vendor_id = Query(0x1001, unsigned)
    type = Query(0x1000, named(enums.DeviceType))
    platform: Query[Platform] = Query(0x1031, Handles("Platform"))
    version = Query(0x102F, text)
    numeric_version = Query(0x105E, query.version, (3, 0), _VERSIONING)
    driver_version = Query(0x102D, text)
    profile = Query(0x102E, text)
    latest_conformance_version_passed = Query(0x1072, text, (3, 0))
    available = Query(0x1027, boolean)
    reference_count = Query(0x1047, unsigned, (1, 2))
    extensions = Query(0x1030, words)
    extensions_with_version = Query(0x1060, name_versions, (3, 0), _VERSIONING)

    # Compiler
    compiler_available = Query(0x1028, boolean)
    linker_available = Query(0x103E, boolean, (1, 2))
    opencl_c_version = Query(0x103D, text, (1, 1))
    opencl_c_all_versions = Query(0x1066, name_versions, (3, 0))
    opencl_c_features = Query(0x106F, name_versions, (3, 0))
    il_version = Query(0x105B, text, (2, 1), "cl_khr_il_program")
    ils_with_version = Query(0x1061, name_versions, (3, 0), _VERSIONING)
    built_in_kernels = Query(0x103F, semicolon_list, (1, 2))
    built_in_kernels_with_version = Query(0x1062, name_versions, (3, 0), _VERSIONING)
    max_parameter_size = Query(0x1017, unsigned)
    printf_buffer_size = Query(0x1049, unsigned, (1, 2))

    # Execution
    max_compute_units = Query(0x1002, unsigned)
    max_clock_frequency = Query(0x100C, unsigned)  # MHz
    max_work_item_dimensions = Query(0x1003, unsigned)
    max_work_item_sizes = Query(0x1005, sizes)
    max_work_group_size = Query(0x1004, unsigned)
    preferred_work_group_size_multiple = Query(0x1067, unsigned, (3, 0))
    non_uniform_work_group_support = Query(0x1065, boolean, (3, 0))
    work_group_collective_functions_support = Query(0x1068, boolean, (3, 0))
    max_num_sub_groups = Query(0x105C, unsigned, (2, 1))
    sub_group_independent_forward_progress = Query(0x105D, boolean, (2, 1))
    execution_capabilities = Query(0x1029, named(enums.ExecCapabilities))
    profiling_timer_resolution = Query(0x1025, unsigned)  # ns
    preferred_interop_user_sync = Query(0x1048, boolean, (1, 2))

    # Arithmetic
    half_fp_config = Query(0x1033, named(enums.FpConfig), extension="cl_khr_fp16")
    single_fp_config = Query(0x101B, named(enums.FpConfig))
    double_fp_config = Query(0x1032, named(enums.FpConfig), (1, 2), "cl_khr_fp64")
    preferred_vector_width_char = Query(0x1006, unsigned)
    preferred_vector_width_short = Query(0x1007, unsigned)
    preferred_vector_width_int = Query(0x1008, unsigned)
    preferred_vector_width_long = Query(0x1009, unsigned)
    preferred_vector_width_half = Query(0x1034, unsigned, (1, 1))
    preferred_vector_width_float = Query(0x100A, unsigned)
    preferred_vector_width_double = Query(0x100B, unsigned)
    native_vector_width_char = Query(0x1036, unsigned, (1, 1))
    native_vector_width_short = Query(0x1037, unsigned, (1, 1))
    native_vector_width_int = Query(0x1038, unsigned, (1, 1))
    native_vector_width_long = Query(0x1039, unsigned, (1, 1))
    native_vector_width_half = Query(0x103C, unsigned, (1, 1))
    native_vector_width_float = Query(0x103A, unsigned, (1, 1))
    native_vector_width_double = Query(0x103B, unsigned, (1, 1))

    # Memory
    address_bits = Query(0x100D, unsigned)
    endian_little = Query(0x1026, boolean)
    global_mem_size = Query(0x101F, unsigned)
    max_mem_alloc_size = Query(0x1010, unsigned)
    global_mem_cache_type = Query(0x101C, named(enums.CacheType))
    global_mem_cache_size = Query(0x101E, unsigned)
    global_mem_cacheline_size = Query(0x101D, unsigned)
    local_mem_type = Query(0x1022, named(enums.LocalMemType))
    local_mem_size = Query(0x1023, unsigned)
    max_constant_buffer_size = Query(0x1020, unsigned)
    max_constant_args = Query(0x1021, unsigned)
    mem_base_addr_align = Query(0x1019, unsigned)  # bits
    min_data_type_align_size = Query(0x101A, unsigned)
    error_correction_support = Query(0x1024, boolean)
    host_unified_memory = Query(0x1035, boolean, (1, 1))
    svm_capabilities = Query(0x1053, named(enums.SvmCapabilities), (2, 0))
    generic_address_space_support = Query(0x1069, boolean, (3, 0))
    max_global_variable_size = Query(0x104D, unsigned, (2, 0))
    global_variable_preferred_total_size = Query(0x1054, unsigned, (2, 0))

    # Atomics
    atomic_memory_capabilities = Query(0x1063, named(enums.AtomicCapabilities), (3, 0))
    atomic_fence_capabilities = Query(0x1064, named(enums.AtomicCapabilities), (3, 0))
    preferred_platform_atomic_alignment = Query(0x1058, unsigned, (2, 0))
    preferred_global_atomic_alignment = Query(0x1059, unsigned, (2, 0))
    preferred_local_atomic_alignment = Query(0x105A, unsigned, (2, 0))

    # Images
    image_support = Query(0x1016, boolean)
    image2d_max_width = Query(0x1011, unsigned)
    image2d_max_height = Query(0x1012, unsigned)
    image3d_max_width = Query(0x1013, unsigned)
    image3d_max_height = Query(0x1014, unsigned)
    image3d_max_depth = Query(0x1015, unsigned)
    image_max_buffer_size = Query(0x1040, unsigned, (1, 2))
    image_max_array_size = Query(0x1041, unsigned, (1, 2))
    image_pitch_alignment = Query(0x104A, unsigned, (2, 0), "cl_khr_image2d_from_buffer")
    image_base_address_alignment = Query(0x104B, unsigned, (2, 0), "cl_khr_image2d_from_buffer")
    max_read_image_args = Query(0x100E, unsigned)
    max_write_image_args = Query(0x100F, unsigned)
    max_read_write_image_args = Query(0x104C, unsigned, (2, 0))
    max_samplers = Query(0x1018, unsigned)

    # Pipes
    pipe_support = Query(0x1071, boolean, (3, 0))
    max_pipe_args = Query(0x1055, unsigned, (2, 0))
    pipe_max_active_reservations = Query(0x1056, unsigned, (2, 0))
    pipe_max_packet_size = Query(0x1057, unsigned, (2, 0))

    # Queues
    queue_on_host_properties = Query(0x102A, named(enums.QueueProperties))
    queue_on_device_properties = Query(0x104E, named(enums.QueueProperties), (2, 0))
    queue_on_device_preferred_size = Query(0x104F, unsigned, (2, 0))
    queue_on_device_max_size = Query(0x1050, unsigned, (2, 0))
    max_on_device_queues = Query(0x1051, unsigned, (2, 0))
    max_on_device_events = Query(0x1052, unsigned, (2, 0))
    device_enqueue_capabilities = Query(0x1070, named(enums.DeviceEnqueueCapabilities), (3, 0))

    # Sub-devices
    parent_device: Query[Device | None] = Query(0x1042, Handles("Device"), (1, 2))
    partition_max_sub_devices = Query(0x1043, unsigned, (1, 2))
    partition_properties = Query(0x1044, query.partition_properties, (1, 2))
    partition_affinity_domain = Query(0x1045, named(enums.AffinityDomain), (1, 2))
    partition_type = Query(0x1046, sizes, (1, 2))

    # Khronos extensions
    uuid = Query(0x106A, bytes, extension="cl_khr_device_uuid")
    driver_uuid = Query(0x106B, bytes, extension="cl_khr_device_uuid")
    luid_valid = Query(0x106C, boolean, extension="cl_khr_device_uuid")
    luid = Query(0x106D, bytes, extension="cl_khr_device_uuid")
    node_mask = Query(0x106E, unsigned, extension="cl_khr_device_uuid")
    pci_bus_info = Query(0x410F, query.pci_bus_info, extension="cl_khr_pci_bus_info")
    spir_versions = Query(0x40E0, words, extension="cl_khr_spir")

    # Vendor extensions
    compute_capability_major_nv = Query(0x4000, unsigned, extension=_NVIDIA)
    compute_capability_minor_nv = Query(0x4001, unsigned, extension=_NVIDIA)
    registers_per_block_nv = Query(0x4002, unsigned, extension=_NVIDIA)
    warp_size_nv = Query(0x4003, unsigned, extension=_NVIDIA)
    gpu_overlap_nv = Query(0x4004, boolean, extension=_NVIDIA)
    kernel_exec_timeout_nv = Query(0x4005, boolean, extension=_NVIDIA)
    integrated_memory_nv = Query(0x4006, boolean, extension=_NVIDIA)
    sub_group_sizes_intel = Query(0x4108, sizes, extension="cl_intel_required_subgroup_size")
    num_eus_per_sub_slice_intel = Query(0x4254, unsigned, extension="cl_intel_device_attribute_query")
    board_name_amd = Query(0x4038, text, extension=_AMD)

    @property
    def _full_name(self) -> str:
        """The name for people. AMD's driver names a device by its instruction set, such as gfx1030."""
        if _AMD in self.extensions:
            with contextlib.suppress(UnsupportedError):
                if board := self.board_name_amd.strip():
                    return f"{board}, {self.name.strip()}"
        return self.name.strip()

    @property
    def _shares_memory(self) -> bool:
        """Whether the device works in the host's memory, as a CPU and an integrated GPU do."""
        return enums.DeviceType.CPU in self.type or self.host_unified_memory

    @property
    def _max_buffer_size(self) -> int:
        return self.global_mem_size if self.platform._quirks.uses_large_buffers else self.max_mem_alloc_size
