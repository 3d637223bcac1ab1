"""Our declarations of the OpenCL ABI, in C and in the Python tables, against Khronos's headers."""

import enum
import re
import subprocess
from pathlib import Path

import pytest

from clcore.runtime import enums, info
from clcore.runtime.info.query import rows
from clcore.runtime.status import Status

pytestmark = pytest.mark.khronos

KHRONOS = Path("/usr/include/CL")
OURS = (Path(__file__).parents[1] / "include/clcore_cl.h").read_text()

PRELUDE = """
#define CL_TARGET_OPENCL_VERSION 300
#include <stddef.h>
#include <CL/cl_icd.h>
#define CHECK(what, condition) _Static_assert(condition, "differs: " what);
#define SAME(a, b) __builtin_types_compatible_p(a, b)
#define FIELD(type, field) __typeof__(((type *)0)->field)
#define CHECK_ROW(name, slot, since, result, failure, parameters) \\
    CHECK("signature of " #name, SAME(result(CLCORE_CALL *) parameters, __typeof__(&name))) \\
    CHECK("slot of " #name, offsetof(cl_icd_dispatch, name) == slot * sizeof(void *))
"""


def differences(header):
    """What the C compiler finds to differ between `header` and Khronos's."""
    header = re.sub(r"/\*.*?\*/", "", header, flags=re.S).replace("\\\n", "")
    # Our types and constants get a prefix, so that they can stand beside Khronos's. The rows are then read
    # once more without it, to compare their signatures in terms of Khronos's types.
    lines = [PRELUDE, re.sub(r"\b(?=cl_|CL_|_cl_image_|clcore_|CLCORE_)", "our_", header)]
    lines += ["#define CLCORE_CALL CL_API_CALL"]
    lines += re.findall(r"^(?:#define CLCORE_(?!CALL)|typedef void\().*", header, re.M)
    lines += ["CLCORE_ENTRY_POINTS(CHECK_ROW)"]
    checks = {name: f"our_{name} == {name}" for name in re.findall(r"\b(CL_\w+) =", header)}
    for name in re.findall(r"^typedef .*\b(cl_\w+);", header, re.M):
        checks[name] = f"SAME(our_{name}, {name})"
    for body, name in re.findall(r"typedef struct _cl_\w+ \{(.*?)\} (\w+);", header, re.S):
        checks[f"size of {name}"] = f"sizeof(our_{name}) == sizeof({name})"
        for field in re.findall(r"(\w+)[,;]", body):
            checks[f"{name}.{field}"] = (
                f"offsetof(our_{name}, {field}) == offsetof({name}, {field})"
                f" && SAME(FIELD(our_{name}, {field}), FIELD({name}, {field}))"
            )
    lines += [f'CHECK("{what}", {condition})' for what, condition in checks.items()]
    command = ["cc", "-std=gnu11", "-fsyntax-only", "-w", "-xc", "-"]
    result = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    found = set(re.findall(r"error: .*differs: ([\w. ]+)", result.stderr))
    assert found or result.returncode == 0, result.stderr
    return found


def test_our_header_agrees_with_khronos():
    assert differences(OURS) == set()


@pytest.mark.parametrize(
    ("right", "wrong", "found"),
    [
        ("CL_MEM_READ_ONLY = 4", "CL_MEM_READ_ONLY = 2", "CL_MEM_READ_ONLY"),
        ("typedef int32_t cl_int", "typedef uint32_t cl_int", "cl_int"),
        ("struct _cl_event *cl_event", "struct _cl_mem *cl_event", "cl_event"),
        ("image_width, image_height", "image_height, image_width", "cl_image_desc.image_width"),
        ("    cl_mem buffer;\n", "", "size of cl_image_desc"),
        ("X(clFlush, 46", "X(clFlush, 47", "slot of clFlush"),
        (
            "cl_kernel kernel, cl_uint rank",
            "cl_kernel kernel, size_t rank",
            "signature of clEnqueueNDRangeKernel",
        ),
        ("(cl_event, cl_int, void *)", "(cl_event, void *)", "signature of clSetEventCallback"),
    ],
)
def test_a_wrong_declaration_is_found(right, wrong, found):
    assert right in OURS
    assert found in differences(OURS.replace(right, wrong))


def test_each_entry_point_has_the_version_that_introduced_it():
    declarations = r"^(cl\w+)\([^;]*?SUFFIX__VERSION_(\d)_(\d)(_DEPRECATED)?;"
    theirs = {
        name: (int(major + minor), bool(deprecated))
        for name, major, minor, deprecated in re.findall(declarations, (KHRONOS / "cl.h").read_text(), re.M)
    }
    ours = re.findall(r"X\((cl\w+), \d+, (\d+),", OURS)
    assert len(ours) > 50
    for name, since in ours:
        version, deprecated = theirs[name]
        # A deprecated call is marked with the last version that had it.
        assert int(since) <= version if deprecated else int(since) == version, name


@pytest.fixture(scope="module")
def constants():
    """The value of every numeric macro in Khronos's headers."""
    text = "".join(path.read_text() for path in KHRONOS.glob("cl*.h"))
    numbers = re.findall(r"^#define (CL_\w+) +(-?\d+|0x[0-9A-Fa-f]+)(?:\s|$)", text, re.M)
    bits = re.findall(r"^#define (CL_\w+) +\(1 ?<< ?(\d+)\)", text, re.M)
    return {name: int(value, 0) for name, value in numbers} | {name: 1 << int(bit) for name, bit in bits}


@pytest.fixture(scope="module")
def core():
    """For each heading in cl.h, its macros and the version that each first came in."""
    sections, version = {}, (1, 0)
    for line in (KHRONOS / "cl.h").read_text().splitlines():
        if match := re.match(r"/\* (cl_\w+|Error Codes|command execution status)", line):
            sections[match[1]] = {}
        elif match := re.match(r"#ifdef CL_VERSION_(\d)_(\d)", line):
            version = int(match[1]), int(match[2])
        elif line.startswith("#endif"):
            version = (1, 0)
        elif sections and (match := re.match(r"#define (CL_\w+) ", line)):
            next(reversed(sections.values()))[match[1]] = version
    return sections


def test_the_statuses_are_khronos_and_none_is_missing(constants, core):
    ours = {f"CL_{name}": Status(name) for name in dir(Status) if name.isupper()}
    assert ours == {name: constants[name] for name in ours}
    extensions = {name for name, value in constants.items() if value < 0 and name.endswith("_KHR")}
    assert {*core["Error Codes"], *extensions} - set(ours) == set()


# Each class, its heading in cl.h, and the prefix that its members drop.
ENUMS = {
    enums.AddressingMode: ("cl_addressing_mode", "CL_ADDRESS_"),
    enums.AffinityDomain: ("cl_device_affinity_domain", "CL_DEVICE_AFFINITY_DOMAIN_"),
    enums.AtomicCapabilities: ("cl_device_atomic_capabilities", "CL_DEVICE_ATOMIC_"),
    enums.BinaryType: ("cl_program_binary_type", "CL_PROGRAM_BINARY_TYPE_"),
    enums.BuildStatus: ("cl_build_status", "CL_BUILD_"),
    enums.CacheType: ("cl_device_mem_cache_type", "CL_"),
    enums.ChannelOrder: ("cl_channel_order", "CL_"),
    enums.ChannelType: ("cl_channel_type", "CL_"),
    enums.CommandType: ("cl_command_type", "CL_COMMAND_"),
    enums.DeviceEnqueueCapabilities: ("cl_device_device_enqueue_capabilities", "CL_DEVICE_QUEUE_"),
    enums.DeviceType: ("cl_device_type", "CL_DEVICE_TYPE_"),
    enums.ExecCapabilities: ("cl_device_exec_capabilities", "CL_EXEC_"),
    enums.ExecutionStatus: ("command execution status", "CL_"),
    enums.FilterMode: ("cl_filter_mode", "CL_FILTER_"),
    enums.FpConfig: ("cl_device_fp_config", "CL_FP_"),
    enums.LocalMemType: ("cl_device_local_mem_type", "CL_"),
    enums.MemFlags: ("cl_mem_flags", "CL_MEM_"),
    enums.MemObjectType: ("cl_mem_object_type", "CL_MEM_OBJECT_"),
    enums.PartitionProperty: ("cl_device_partition_property", "CL_DEVICE_PARTITION_"),
    enums.QueueProperties: ("cl_command_queue_properties", "CL_QUEUE_"),
    enums.SvmCapabilities: ("cl_device_svm_capabilities", "CL_DEVICE_SVM_"),
}


@pytest.mark.parametrize(
    "name", [name for name, cls in vars(enums).items() if isinstance(cls, enum.EnumType) and len(cls)]
)
def test_an_enum_is_khronos_and_complete(name, constants, core):
    cls = vars(enums)[name]
    heading, prefix = ENUMS[cls]
    ours = {prefix + name: member.value for name, member in cls.__members__.items()}
    assert ours == {name: constants[name] for name in ours}
    assert set(core[heading]) - set(ours) <= {"CL_DEVICE_PARTITION_BY_COUNTS_LIST_END"}


# Each table, its headings in cl.h, and the prefixes that its rows drop.
TABLES = {
    info.PlatformInfo: (["cl_platform_info"], ["CL_PLATFORM_"]),
    info.DeviceInfo: (["cl_device_info"], ["CL_DEVICE_", "CL_"]),
    info.ContextInfo: (["cl_context_info"], ["CL_CONTEXT_"]),
    info.QueueInfo: (["cl_command_queue_info"], ["CL_QUEUE_"]),
    info.MemoryInfo: (["cl_mem_info"], ["CL_MEM_"]),
    info.ImageInfo: (["cl_image_info"], ["CL_IMAGE_"]),
    info.PipeInfo: (["cl_pipe_info"], ["CL_PIPE_", "CL_"]),
    info.SamplerInfo: (["cl_sampler_info"], ["CL_SAMPLER_"]),
    info.ProgramInfo: (["cl_program_info"], ["CL_PROGRAM_"]),
    info.BuildInfo: (["cl_program_build_info"], ["CL_PROGRAM_BUILD_", "CL_PROGRAM_"]),
    info.KernelInfo: (["cl_kernel_info"], ["CL_KERNEL_"]),
    info.KernelLimits: (["cl_kernel_work_group_info"], ["CL_KERNEL_"]),
    info.EventInfo: (
        ["cl_event_info", "cl_profiling_info"],
        ["CL_EVENT_", "CL_EVENT_COMMAND_EXECUTION_", "CL_PROFILING_COMMAND_"],
    ),
}
NOT_ROWS = {
    "CL_PROGRAM_BINARIES",  # Program.binaries, which has to hand the driver memory to fill
    "CL_DEVICE_QUEUE_PROPERTIES",  # the old name of QUEUE_ON_HOST_PROPERTIES
    "CL_SAMPLER_MIP_FILTER_MODE",  # these three are set when a sampler is made, and cannot be queried
    "CL_SAMPLER_LOD_MIN",
    "CL_SAMPLER_LOD_MAX",
}
# Where the header's #ifdef is not the version in which a driver first answers.
ANSWERED_SINCE = {
    "CL_DEVICE_QUEUE_ON_HOST_PROPERTIES": (1, 0),  # under its old name
    "CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE": (1, 1),
    "CL_KERNEL_PRIVATE_MEM_SIZE": (1, 1),
}


@pytest.mark.parametrize("table", TABLES)
def test_a_table_of_queries_is_khronos_and_complete(table, constants, core):
    headings, prefixes = TABLES[table]
    versions = {name: version for heading in headings for name, version in core[heading].items()}
    covered = set()
    for name, row in rows(table).items():
        bare = name.removesuffix("_ns").upper()
        spellings = [prefix + bare + suffix for prefix in prefixes for suffix in ("", "_KHR")]
        macro = next(spelling for spelling in spellings if spelling in constants)
        assert row.code == constants[macro], name
        if macro in versions:
            assert (row.since or (1, 0)) == ANSWERED_SINCE.get(macro, versions[macro]), name
        else:
            assert row.extension, name
        covered.add(macro)
    assert set(versions) - covered - NOT_ROWS == set()
