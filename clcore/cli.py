"""The `clcore` command: list and check the devices, build a file, and look after the disk cache."""

import argparse
import enum
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import clcore as cl
from clcore.runtime.build import cache
from clcore.runtime.enums import NameVersion, PciBusInfo, Version
from clcore.runtime.info import all_info

__all__ = ["main"]

_DEVICE_HELP = "gpu, cpu, PLATFORM:DEVICE numbers, or part of a name"
# These hold objects, which the listing shows by its nesting.
_HANDLES = ("platform", "parent_device")
# What Intel's runtime and NVIDIA's write into every build log.
_CHATTER = re.compile(
    r"(Compilation|Linking|Device build) (started|done|failed)|Options used by backend compiler:.*"
    r"|Kernel .* was (successfully|not) vectorized.*|remark: <unknown>:0:0: .*|Done\."
    r"|\(\): Warning: Function \S+ is a kernel, so overriding noinline attribute.*"
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    parser = _parser()
    options, extra = parser.parse_known_args(arguments)
    if unknown := [word for word in extra if options.run is not _build or not re.match("-[^-]", word)]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    options.compiler_options = extra
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough. Python flushes again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except (cl.Error, ValueError) as error:
        return _fail(error)
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="clcore", description="OpenCL for Python.")
    parser.add_argument("--version", action="version", version=f"clcore {cl.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    info = commands.add_parser("info", help="list the platforms and devices")
    info.add_argument("--all", action="store_true", help="show every info attribute")
    info.add_argument("--json", action="store_true", help="print every info attribute as JSON")
    info.set_defaults(run=_info)

    check = commands.add_parser("check", help="test a device against NumPy, and write a report")
    check.add_argument("families", nargs="*", metavar="FAMILY", help="run only these, such as sort or speed")
    check.add_argument("--device", default="", help=_DEVICE_HELP)
    check.add_argument(
        "--report", type=Path, default="clcore-check.txt", metavar="FILE", help="default: %(default)s"
    )
    check.add_argument(
        "--timeout", type=float, default=120, metavar="SECONDS", help="for each check; default: %(default)s"
    )
    check.set_defaults(run=_check)

    build = commands.add_parser(
        "build",
        help="build OpenCL C, and print its kernels' signatures or its errors",
        epilog="Other options with one dash, such as -cl-std=CL2.0 or -Werror, go to the compiler.",
    )
    build.add_argument("file", type=Path, metavar="FILE.cl")
    build.add_argument("-I", dest="folders", action="append", metavar="DIR", help="look for includes here")
    build.add_argument("-D", dest="macros", action="append", metavar="NAME[=VALUE]", help="define a macro")
    build.add_argument("--device", help=_DEVICE_HELP)
    build.set_defaults(run=_build)

    disk = commands.add_parser("cache", help="show or clear the disk cache of built programs")
    disk.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    disk.set_defaults(run=_cache)
    return parser


def _fail(message: object) -> int:
    print(f"clcore: {message}", file=sys.stderr)
    return 1


def _info(options: argparse.Namespace) -> int:
    default, problem = None, None
    try:
        default = cl.default_device()
    except cl.NoDeviceError as error:
        problem = str(error)
    if options.json:
        platforms = [
            {**_attributes(platform), "devices": [_attributes(device) for device in platform.devices]}
            for platform in cl.platforms()
        ]
        report = {
            "version": cl.__version__,
            "platforms": platforms,
            "default_device": _numbers().get(default),
            "searched": cl.Platform._open_all()[1],
            "error": problem,
        }
        print(json.dumps(report, indent=2))
    else:
        _print_devices(default, options.all)
    return _fail(problem) if problem else 0


def _numbers() -> dict[cl.Device | None, str]:
    """Each device's place, as CLCORE_DEVICE and --device take it."""
    return {
        device: f"{first}:{second}"
        for first, platform in enumerate(cl.platforms())
        for second, device in enumerate(platform.devices)
    }


def _print_devices(default: cl.Device | None, everything: bool) -> None:
    numbers = _numbers()
    for number, platform in enumerate(cl.platforms()):
        print(f"Platform {number}: {platform.name}")
        _print_rows(_attributes(platform) if everything else {"version": platform.version}, "  ")
        for device in platform.devices:
            print(f"  Device {numbers[device]}: {device._full_name}{' (default)' * (device == default)}")
            _print_rows(_attributes(device) if everything else _digest(device), "    ")


def _digest(device: cl.Device) -> dict[str, Any]:
    summary = device.summary
    local_kind = "dedicated" if summary.has_dedicated_local_mem else "in global memory"
    features = {
        "float64": "float64" in summary.dtypes,
        "native float16": summary.has_native_half,
        "sub-groups": summary.has_sub_groups,
        "images": device.image_support,
    }
    known = all_info(device)
    optional = {"SVM": "svm_capabilities", "pipes": "max_pipe_args", "SPIR-V": "il_version"}
    features |= {label: bool(known.get(name)) for label, name in optional.items()}
    clock = device.max_clock_frequency  # Some drivers do not know it, and say 0.
    return {
        "type": _plain(device.type),
        "driver": f"{summary.driver_version}, {device.opencl_c_version.strip()}",
        "compute units": f"{summary.compute_units} at {clock} MHz" if clock else summary.compute_units,
        "memory": f"{_size(summary.global_mem_size)}, up to {_size(summary.max_alloc_size)} in one buffer",
        "local memory": f"{_size(summary.local_mem_size)}, {local_kind}",
        "work-group": f"up to {summary.max_work_group_size} items",
        "features": [label for label, present in features.items() if present],
    }


def _attributes(handle: cl.Platform | cl.Device) -> dict[str, Any]:
    return {name: _plain(value) for name, value in all_info(handle).items() if name not in _HANDLES}


def _plain(value: object) -> object:
    """An info value in JSON's types."""
    if isinstance(value, enum.Flag):
        unknown = value.value & ~sum(member.value for member in value)
        return [member.name for member in value] + ([hex(unknown)] if unknown else [])
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, Version | NameVersion | PciBusInfo):
        return str(value)
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value.hex() if isinstance(value, bytes) else value


def _print_rows(rows: dict[str, Any], indent: str) -> None:
    width = max(map(len, rows))
    for name, value in rows.items():
        shown = ", ".join(map(str, value)) if isinstance(value, list) else value
        print(f"{indent}{name:{width}}  {shown}".rstrip())


def _size(nbytes: int) -> str:
    power = min(max(nbytes.bit_length() - 1, 0) // 10, 4)
    return f"{round(nbytes / 1024**power, 1):g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def _check(options: argparse.Namespace) -> int:
    from clcore.check import runner  # It imports the array layer, which the other commands do not need.

    return runner.run(options.families, options.device, options.timeout, options.report)


def _build(options: argparse.Namespace) -> int:
    flags = [f"-D{macro}" for macro in options.macros or ()] + options.compiler_options
    with cl.Context(options.device) as context:
        try:
            program = cl.Program.from_file(
                context, options.file, options=flags, include_dirs=options.folders or ()
            )
        except cl.BuildError as error:
            if not _print_log(error.log):
                return _fail(error)
            return _fail(f"{options.file} did not build on {context.devices[0].name.strip()}")
        _print_log(program.log)
        for name in sorted(program.kernel_names):
            print(program.kernel(name).signature)
        if not program.kernel_names:
            print(f"clcore: {options.file} builds, but has no kernels", file=sys.stderr)
    return 0


def _print_log(log: str) -> bool:
    """Print the compiler's warnings and errors, and say whether there were any."""
    messages = "\n".join(line for line in log.splitlines() if not _CHATTER.fullmatch(line)).strip()
    if messages:
        print(messages, file=sys.stderr)
    return bool(messages)


def _cache(options: argparse.Namespace) -> int:
    entries = cache.entries()
    sizes = [stat.st_size for stat in entries.values()]
    if options.action == "clear":
        count = cache.clear()
        print(f"Removed {count} program{'s' * (count != 1)} ({_size(sum(sizes))}) from {cache.folder()}")
    else:
        size = f"{_size(sum(sizes))} of {_size(cache.MAX_BYTES)}"
        _print_rows({"folder": cache.folder(), "programs": cache.count_programs(entries), "size": size}, "")
    return 0
