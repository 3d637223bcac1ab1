import enum
import math
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import clcore as cl
from clcore.runtime import enums, info
from clcore.runtime.info import all_info
from clcore.runtime.info.query import rows
from clcore.runtime.info.summary import summarize

SOURCE = """
kernel void plain(global int *y, int a) { y[get_global_id(0)] = a; }

__attribute__((reqd_work_group_size(4, 2, 1)))
kernel void fixed(global int *y, int a) {
    local int shared[256];
    shared[get_local_id(0)] = a;
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = shared[a];
}"""


@pytest.fixture
def program(context):
    return cl.Program(context, SOURCE, options="-cl-mad-enable")


def check(handle, table, **expected):
    """Compare every row of a table. ... stands for any value, and a row that is left out must be an error."""
    found = {name: value for name, value in all_info(handle).items() if name in rows(table)}
    due = {name for name in expected if (rows(table)[name].since or (1, 0)) <= handle._api_version}
    assert found == {name: found.get(name, ...) if expected[name] is ... else expected[name] for name in due}
    for name, value in found.items():
        assert expected[name] is ... or type(value) is type(expected[name]), name


def clinfo(device, folder):
    """What `clinfo --raw` says of a device and its platform, by the name of each query."""
    settings = dict(os.environ)
    bundled = Path(sys.prefix, "lib/libintelocl.so")
    if "Intel" in device.platform.name and device.type & cl.DeviceType.CPU and bundled.exists():
        (folder / "intel.icd").write_text(f"{bundled}\n")
        settings["OCL_ICD_VENDORS"] = str(folder)
    output = subprocess.run(
        ["clinfo", "--raw"], env=settings, capture_output=True, check=True
    ).stdout.decode()
    sections = {}
    for tag, name, value in re.findall(r"^(\[.*?\]) +(CL_\w+) *(.*)$", output, re.M):
        sections.setdefault(tag, {})[name] = value
    platforms = [
        block for block in re.split(r"\n\n", output) if re.search(r"^  CL_PLATFORM_VERSION", block, re.M)
    ]
    platform = next(block for block in platforms if device.platform.version.strip() in block)
    answers = next(
        each for each in sections.values() if each.get("CL_DEVICE_NAME", "").strip() == device.name.strip()
    )
    return dict(re.findall(r"^  (CL_\w+) *(.*)$", platform, re.M)) | answers


def agrees(value, text):
    """Whether `text` is how clinfo prints `value`."""
    if isinstance(value, enum.Enum):
        value = tuple(value) if isinstance(value, enum.Flag) else (value,)
    if isinstance(value, bool):
        return text == ("CL_TRUE" if value else "CL_FALSE")
    if isinstance(value, int):
        return int(text, 0) == value
    if isinstance(value, str):
        return text.strip() == value.strip()
    if isinstance(value, bytes):
        return text.replace("-", "") == value.hex()
    if isinstance(value, enums.Version):
        return int(text, 0) == value.major << 22 | value.minor << 12 | value.patch
    if isinstance(value, enums.PciBusInfo):
        return str(value) in text
    if value and isinstance(value[0], enums.NameVersion):
        pairs = re.findall(r" *(.+?):(0x\w+|0\b)", text)
        return all(a.name == b[0] and agrees(a.version, b[1]) for a, b in zip(value, pairs, strict=True))
    words = re.findall(r"[^\s|;]+", text)
    if value and isinstance(value[0], enum.Enum):
        return all(word.endswith(f"_{item.name}") for item, word in zip(value, words, strict=True))
    return words == [str(item) for item in value] or (not value and words == ["CL_NONE"])


@pytest.mark.clinfo
def test_platform_and_device_agree_with_clinfo(device, tmp_path):
    theirs = clinfo(device, tmp_path)
    # PoCL derives these from the memory that is free, and the clock of a CPU changes.
    changing = {"global_mem_size", "max_mem_alloc_size", "image_max_buffer_size", "max_clock_frequency"}
    compared = {}
    for handle, prefix in ((device.platform, "CL_PLATFORM_"), (device, "CL_DEVICE_")):
        for name, value in all_info(handle).items():
            macro = ("CL_" if name.startswith("driver") else prefix) + name.upper()
            text = theirs.get(macro, theirs.get(f"{macro}_KHR"))
            if name in ("half_fp_config", "double_fp_config"):  # clinfo shows this flag for float32 alone.
                value &= ~cl.FpConfig.CORRECTLY_ROUNDED_DIVIDE_SQRT
            if text is not None and name not in changing:
                compared[macro] = value, text
    assert {macro: pair for macro, pair in compared.items() if not agrees(*pair)} == {}
    assert len(compared) > 100


def test_a_device_answers_every_row_that_it_should(device):
    lacking = set(rows(info.DeviceInfo)) - set(all_info(device))
    assert lacking == {
        name
        for name, row in rows(info.DeviceInfo).items()
        if (row.since or row.extension)
        and row.extension not in device.extensions
        and not (row.since and row.since <= device._api_version)
    }
    assert device in device.platform.devices
    assert device.parent_device is None
    assert device.global_mem_size >= device.max_mem_alloc_size >= 1 << 20


def test_a_sub_device_knows_its_parent_and_how_it_was_made(device):
    if enums.PartitionProperty.EQUALLY not in device.partition_properties:
        with pytest.raises(cl.UnsupportedError, match="sub-devices"):
            device.partition(equally=1)
        pytest.skip("the device has no sub-devices")
    parts = device.partition(equally=1)
    assert parts[0].parent_device == device
    assert parts[0].partition_type[:2] == (enums.PartitionProperty.EQUALLY, 1)


def test_context_and_queue(context, device):
    properties = (0x1084, device.platform.int_ptr, 0)
    check(
        context,
        info.ContextInfo,
        reference_count=...,
        devices=(device,),
        properties=properties,
        num_devices=1,
    )
    queue = cl.Queue(context, profiling=True)
    check(
        queue,
        info.QueueInfo,
        context=context,
        device=device,
        reference_count=1,
        properties=cl.QueueProperties.PROFILING_ENABLE,
        properties_array=(),
        **({"device_default": None} if "device_default" in all_info(queue) else {}),
        **({"size": 0} if "size" in all_info(queue) else {}),
    )
    assert info.ContextInfo.devices.__get__(context) == (device,)
    assert info.QueueInfo.device.__get__(queue) == device


def test_buffer_and_sub_buffer(context, device):
    step = device.mem_base_addr_align // 8
    host = np.zeros(4 * step, np.uint8)
    buffer = cl.Buffer.from_host(context, host, cl.MemFlags.READ_ONLY, copy=False)
    part = buffer.sub_buffer(step, 16)
    for memory, parent, offset, size in ((buffer, None, 0, host.size), (part, buffer, step, 16)):
        check(
            memory,
            info.MemoryInfo,
            type=cl.MemObjectType.BUFFER,
            flags=cl.MemFlags.READ_ONLY | cl.MemFlags.USE_HOST_PTR,
            size=size,
            # For a sub-buffer, Intel's runtime adds the size in place of the offset.
            host_ptr=host.ctypes.data if parent is None else ...,
            map_count=0,
            reference_count=...,
            context=context,
            associated_memobject=parent,
            offset=offset,
            uses_svm_pointer=False,
            properties=(),
        )


def test_image_and_sampler(context):
    pixel = cl.ImageFormat(cl.ChannelOrder.RGBA, cl.ChannelType.FLOAT)
    image = cl.Image(context, (3, 5), pixel)
    sizes = {"element_size": 16, "row_pitch": ..., "slice_pitch": ..., "width": 5, "height": 3, "depth": 0}
    check(
        image,
        info.ImageInfo,
        format=pixel,
        **sizes,
        array_size=0,
        buffer=None,
        num_mip_levels=0,
        num_samples=0,
    )
    assert image.type is cl.MemObjectType.IMAGE2D
    assert image.row_pitch >= 5 * 16
    modes = {"addressing_mode": cl.AddressingMode.REPEAT, "filter_mode": cl.FilterMode.LINEAR}
    sampler = cl.Sampler(context, normalized_coords=True, **modes)
    check(
        sampler,
        info.SamplerInfo,
        reference_count=1,
        context=context,
        normalized_coords=True,
        properties=(),
        **modes,
    )


def test_pipe(context, device):
    if all_info(device).get("max_pipe_args"):
        check(cl.Pipe(context, 8, 100), info.PipeInfo, packet_size=8, max_packets=100, pipe_properties=())
    else:
        with pytest.raises(cl.UnsupportedError, match="ipe"):
            cl.Pipe(context, 8, 100)


def test_events(context):
    queue = cl.Queue(context, profiling=True)
    event = queue.fill(cl.Buffer(context, 1 << 16), np.int32(1), blocking=False)
    event.wait()
    times = ["queued_ns", "submit_ns", "start_ns", "end_ns", "complete_ns"]
    common = {"reference_count": ..., "context": context}
    check(
        event,
        info.EventInfo,
        command_queue=queue,
        command_type=cl.CommandType.FILL_BUFFER,
        status=cl.ExecutionStatus.COMPLETE,
        **common,
        **dict.fromkeys(times, ...),
    )
    assert 0 < event.queued_ns <= event.submit_ns <= event.start_ns <= event.end_ns

    user = cl.UserEvent(context)
    waiting = {"command_type": cl.CommandType.USER, "status": cl.ExecutionStatus.SUBMITTED}
    check(user, info.EventInfo, command_queue=None, **waiting, **common)
    user.fail(-5)
    assert user.status.name == "ERROR_OUT_OF_RESOURCES"
    with pytest.raises(cl.Error, match="profiling"):
        _ = user.start_ns


def test_program_and_its_build(program, context, device):
    values = all_info(program)
    assert set(rows(info.ProgramInfo)) - set(values) <= {"il"}
    assert (values["context"], values["devices"], values["num_devices"]) == (context, (device,), 1)
    assert (sorted(values["kernel_names"]), values["num_kernels"]) == (["fixed", "plain"], 2)
    assert values["binary_sizes"] == tuple(map(len, program.binaries))
    assert SOURCE in values["source"]
    build = program.build_info()
    executable = {"status": enums.BuildStatus.SUCCESS, "binary_type": enums.BinaryType.EXECUTABLE}
    check(build, info.BuildInfo, **executable, options=..., log=..., global_variable_total_size=0)
    assert "-cl-mad-enable" in program.build_info(device).options
    assert repr(build).startswith("BuildInfo(status=<BuildStatus.SUCCESS")


def test_kernel_and_its_limits(program, context, device):
    kernel = program.kernel("fixed")
    same = {"reference_count": ..., "context": context, "program": program, "attributes": ...}
    check(kernel, info.KernelInfo, function_name="fixed", num_args=2, **same)
    limits = kernel.limits()
    sizes = ["work_group_size", "local_mem_size", "private_mem_size", "preferred_work_group_size_multiple"]
    check(limits, info.KernelLimits, compile_work_group_size=(4, 2, 1), **dict.fromkeys(sizes, ...))
    assert 8 <= limits.work_group_size <= device.max_work_group_size
    assert limits.local_mem_size >= 1024
    assert program.kernel("plain").limits(device).compile_work_group_size == (0, 0, 0)


def test_a_suggested_size_divides_the_global_size_and_fits(program, queue, device):
    kernel = program.kernel("plain")
    for size in [
        1,
        97,
        1000,
        np.int64(65536),
        2**31 - 1,
        (1920, 1080),
        [7, 4096],
        np.array([30, 20, 10]),
        (0, 8),
    ]:
        local = kernel.suggested_work_group_size(size)
        assert not any(np.atleast_1d(size) % local)
        assert len(local) == np.size(size)
        assert math.prod(local) <= kernel.limits().work_group_size
        assert all(np.array(local) <= device.max_work_item_sizes[: len(local)])
    assert kernel.suggested_work_group_size(1 << 20) == (256,)
    buffer, result = cl.Buffer(queue.context, 4000), np.empty(1000, np.int32)
    kernel(queue, 1000, kernel.suggested_work_group_size(1000), buffer, 7)
    queue.read(buffer, result)
    assert (result == 7).all()


def test_a_suggested_size_is_the_required_one_or_an_error(program):
    kernel = program.kernel("fixed")
    assert kernel.suggested_work_group_size((64, 64)) == (4, 2)
    for size in (64, (6, 2)):
        with pytest.raises(ValueError, match=r"fixed\(\) requires work-groups of \(4, 2, 1\)"):
            kernel.suggested_work_group_size(size)
    for size in ((), -4, (4, 2, 1, 1)):
        with pytest.raises(ValueError, match="a global size is 1 to 3"):
            kernel.suggested_work_group_size(size)


def test_an_attribute_is_read_only_and_ends_with_its_object(context):
    buffer = cl.Buffer(context, 8)
    with pytest.raises(AttributeError):
        buffer.size = 4
    buffer.release()
    with pytest.raises(cl.ReleasedError):
        all_info(buffer)


class Disguised(info.DeviceInfo):
    """A real device that claims another version and other extensions, or gives other answers."""

    def __init__(self, device, version=(3, 0), extensions="", answers=None):
        self.device, self._api_version, self._wrap = device, version, device._wrap
        self.answers = {0x1030: extensions.encode() + b"\0junk"} | (answers or {})

    def _query(self, call, code):
        answer = self.answers[code] if code in self.answers else self.device._query(call, code)
        if isinstance(answer, Exception):
            raise answer
        return answer


def test_a_query_beyond_the_driver_names_what_it_needs(device):
    old = Disguised(device, (1, 2))
    with pytest.raises(cl.UnsupportedError, match=r"svm_capabilities needs OpenCL 2\.0; .* is OpenCL 1\.2"):
        _ = old.svm_capabilities
    with pytest.raises(cl.UnsupportedError, match="warp_size_nv needs cl_nv_device_attribute_query"):
        _ = old.warp_size_nv
    with pytest.raises(cl.UnsupportedError, match=r"il_version needs OpenCL 2\.1 or cl_khr_il_program"):
        _ = old.il_version
    assert Disguised(device, (1, 2), "cl_khr_il_program").il_version == device.il_version
    assert "svm_capabilities" not in all_info(old)


def test_a_device_older_than_its_platform_is_unsupported_but_other_failures_show(device):
    with pytest.raises(cl.UnsupportedError, match=r"pipe_support, which needs OpenCL 3\.0"):
        _ = Disguised(device, answers={0x1071: cl.Error("refused", -30)}).pipe_support
    with pytest.raises(cl.Error, match="broken"):
        all_info(Disguised(device, answers={0x1071: cl.Error("broken", -5)}))


def test_the_summary_is_plain_data_that_matches_the_device(device):
    summary = device.summary
    assert {summary: 1}[pickle.loads(pickle.dumps(summary))] == 1
    assert (summary.name, summary.platform_name) == (device.name, device.platform.name)
    assert summary.max_work_item_sizes == device.max_work_item_sizes
    assert (
        summary.vector_width("float32")
        == summary.vector_width("bfloat16")
        == device.preferred_vector_width_float
    )
    assert summary.vector_width("bool") == device.preferred_vector_width_char
    assert {"bool", "int8", "uint64", "float16", "bfloat16", "float32"} <= set(summary.dtypes)
    assert ("float64" in summary.dtypes) == bool(device.double_fp_config)


def test_the_summary_of_an_old_gpu_without_float64(device):
    numbers = {0x1000: cl.DeviceType.GPU, 0x1022: 1, 0x4000: 8, 0x4001: 6, 0x4003: 32}
    answers = {code: np.uint32(number).tobytes() for code, number in numbers.items()}
    summary = summarize(Disguised(device, (1, 2), "cl_nv_device_attribute_query", answers))
    assert (summary.is_gpu, summary.has_dedicated_local_mem, summary.compute_capability) == (
        True,
        True,
        (8, 6),
    )
    assert (summary.has_sub_groups, summary.sub_group_sizes, summary.has_native_half) == (False, (32,), False)
    assert len(summary.dtypes) == 12
    with pytest.raises(ValueError, match="does not support float64"):
        summary.vector_width("float64")
