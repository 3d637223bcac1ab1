"""Which platforms and devices there are, and which device is the default."""

import os
import re
import threading
from typing import NamedTuple

from clcore.runtime import log
from clcore.runtime.device import Device
from clcore.runtime.driver import StartingDriver, open_platform, refuse_if_forked
from clcore.runtime.enums import DeviceType
from clcore.runtime.errors import Error, NoDeviceError
from clcore.runtime.platform import Platform

ADVICE = (
    "Install your GPU vendor's OpenCL driver, or a CPU runtime: clcore's `cpu` extra "
    "(pip install '.[cpu]' in a checkout) or PoCL (apt install pocl-opencl-icd)."
)


class _Survey(NamedTuple):
    devices: dict[Platform, list[Device]]
    searched: list[str]


_lock = threading.Lock()
_surveyed: _Survey | None = None


def _survey() -> _Survey:
    global _surveyed
    if _surveyed is None:
        # In a child that was forked during the survey, the lock stays held for ever.
        refuse_if_forked()
        with _lock:
            _surveyed = _surveyed or _load()
    return _surveyed


def _load() -> _Survey:
    from clcore.runtime import old_pocl, stalls
    from clcore.runtime.discovery import find_platforms

    survey = _Survey({}, [])
    setting = os.environ.get("CLCORE_PLATFORMS")
    wanted = (
        None if setting is None else [part.strip() for part in setting.lower().split(",") if part.strip()]
    )
    if wanted == []:
        survey.searched.append("nowhere: an empty CLCORE_PLATFORMS disables OpenCL")
        return survey
    with StartingDriver():
        for number, (address, find_symbol) in enumerate(dict(find_platforms(survey.searched)).items()):
            try:
                platform = Platform._open(address, open_platform(address, find_symbol))
                if wanted is None or any(_names(part, number, _describe(platform)) for part in wanted):
                    survey.devices[platform] = Device._list(platform)
                    if platform._is_old_pocl:
                        old_pocl.guard(platform)
                    elif platform._is_nvidia:
                        stalls.guard(platform)
                else:
                    survey.searched.append(f"{platform.name}: left out by CLCORE_PLATFORMS={setting}")
            except Error as error:  # One broken driver must not hide the others.
                survey.searched.append(f"platform {number}: {error}")
    for line in survey.searched:
        log.debug("device", "searched %s", line)
    return survey


def _describe(platform: Platform) -> str:
    return f"{platform.name} {platform.vendor} {platform.version}"


def _names(part: str, number: int, description: str) -> bool:
    return int(part) == number if part.isdecimal() else part in description.lower()


def platforms() -> list[Platform]:
    """The installed OpenCL platforms that CLCORE_PLATFORMS admits."""
    return list(_survey().devices)


def devices(type: DeviceType | str | None = None, *, platform: Platform | None = None) -> list[Device]:
    """Every device, or those of one type ("gpu", "cpu" or a DeviceType) or platform. Empty with no driver."""
    if not isinstance(platform, Platform | None):
        raise TypeError(f"platform must be one of platforms(); got {platform!r}")
    found = [each for owner, own in _survey().devices.items() if platform in (None, owner) for each in own]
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
    survey = _survey()
    numbered = {
        (first, second): device
        for first, own in enumerate(survey.devices.values())
        for second, device in enumerate(own)
        if device.available
    }
    if not numbered:
        places = "".join(f"\n  {line}" for line in survey.searched)
        raise NoDeviceError(f"No OpenCL device was found. Searched:{places}\n{ADVICE}")
    text = choice.strip().lower()
    if text in ("gpu", "cpu", "accelerator"):
        matches = [device for device in numbered.values() if device.type & DeviceType[text.upper()]]
    elif numbers := re.fullmatch(r"(\d+):(\d+)", text):
        matches = [device for at, device in numbered.items() if at == tuple(map(int, numbers.groups()))]
    else:
        matches = [
            each for each in numbered.values() if text in f"{each.name} {_describe(each.platform)}".lower()
        ]
    if not matches:
        listing = "".join(
            f"\n  {p}:{d}  {each.name} ({each.platform.name})" for (p, d), each in numbered.items()
        )
        raise NoDeviceError(f"No OpenCL device matches {origin}{choice!r}. The devices are:{listing}")
    device = max(matches, key=_rank)
    log.debug("device", "chose %r", device)
    return device


def _rank(device: Device) -> tuple[bool, bool, bool, int]:
    """GPUs first, and those with memory of their own. Of CPU runtimes, PoCL builds slower and needs ld."""
    is_gpu = bool(device.type & DeviceType.GPU)
    return (
        is_gpu,
        is_gpu and not device.host_unified_memory,
        not device.platform._is_pocl,
        device.max_compute_units * device.max_clock_frequency,
    )
