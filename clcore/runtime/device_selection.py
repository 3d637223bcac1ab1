"""Which platforms and devices there are, and which device is the default."""

import os
import re

from clcore.runtime import log
from clcore.runtime.device import Device
from clcore.runtime.enums import DeviceType
from clcore.runtime.errors import Error, NoDeviceError
from clcore.runtime.platform import Platform

ADVICE = (
    "Install your GPU vendor's OpenCL driver, or a CPU runtime: clcore's `cpu` extra "
    "(pip install '.[cpu]' in a checkout) or PoCL (apt install pocl-opencl-icd)."
)


def platforms() -> list[Platform]:
    """The installed OpenCL platforms that CLCORE_PLATFORMS admits."""
    return list(Platform._open_all()[0])


def devices(type: DeviceType | str | None = None, *, platform: Platform | None = None) -> list[Device]:
    """Every device, or those of one type ("gpu", "cpu" or a DeviceType) or platform. Empty with no driver."""
    if not isinstance(platform, Platform | None):
        raise TypeError(f"platform must be one of platforms(); got {platform!r}")
    found = [each for owner in platforms() if platform in (None, owner) for each in owner.devices]
    if isinstance(type, str):
        if type.upper() not in DeviceType.__members__:
            raise ValueError(f"type must be 'gpu', 'cpu', 'accelerator' or a DeviceType; got {type!r}")
        type = DeviceType[type.upper()]
    return [device for device in found if type is None or device.type & type]


def is_available() -> bool:
    """Whether there is a device to use. Never raises."""
    try:
        return any(device.available for device in devices())
    except Error:
        return False


def default_device() -> Device:
    """The device that CLCORE_DEVICE names; without that setting the best GPU, else a CPU."""
    return choose_device(os.environ.get("CLCORE_DEVICE", ""), "CLCORE_DEVICE=")


def choose_device(choice: str, origin: str = "") -> Device:
    """The best device that matches "gpu", "cpu", "platform:device" numbers, or part of a name."""
    opened, searched = Platform._open_all()
    numbered = {
        (first, second): device
        for first, platform in enumerate(opened)
        for second, device in enumerate(platform.devices)
        if device.available
    }
    if not numbered:
        places = "".join(f"\n  {line}" for line in searched)
        raise NoDeviceError(f"No OpenCL device was found. Searched:{places}\n{ADVICE}")
    text = choice.strip().lower()
    if text in ("gpu", "cpu", "accelerator"):
        matches = [device for device in numbered.values() if device.type & DeviceType[text.upper()]]
    elif numbers := re.fullmatch(r"(\d+):(\d+)", text):
        matches = [device for at, device in numbered.items() if at == tuple(map(int, numbers.groups()))]
    else:
        matches = [
            each
            for each in numbered.values()
            if text in f"{each._full_name.lower()} {each.platform._search_text}"
        ]
    if not matches:
        listing = "".join(
            f"\n  {p}:{d}  {each._full_name} ({each.platform.name})" for (p, d), each in numbered.items()
        )
        raise NoDeviceError(f"No OpenCL device matches {origin}{choice!r}. The devices are:{listing}")
    device = max(matches, key=_rank)
    log.debug("device", "chose %r", device)
    return device


def _rank(device: Device) -> tuple[bool, bool, bool, bool, int]:
    """GPUs first, and those with memory of their own. Then drivers that run quickly, and build quickly."""
    is_gpu, quirks = bool(device.type & DeviceType.GPU), device.platform._quirks
    return (
        is_gpu,
        is_gpu and not device.host_unified_memory,
        is_gpu or not quirks.runs_slowly_on_cpu,
        not quirks.builds_slowly,
        device.max_compute_units * device.max_clock_frequency,
    )
