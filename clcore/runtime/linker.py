"""PoCL links each kernel at its first launch, with the system's own linker."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from clcore.runtime.enums import DeviceType
from clcore.runtime.errors import BuildError

if TYPE_CHECKING:
    from clcore.runtime.device import Device

LINKER_ADVICE = (
    "PoCL needs the linker `ld` on PATH, and libgcc, libgcc_s and libc to link with "
    "(apt install binutils gcc). Intel's CPU runtime, clcore's `cpu` extra, needs none of them."
)


def _links(device: Device) -> bool:
    return device.platform._is_pocl and DeviceType.CPU in device.type


def skips_unlinked_kernels(device: Device) -> bool:
    return _links(device) and not device.platform._is_old_pocl


def require_linker(device: Device) -> None:
    """Refuse to build for a PoCL that would abort the process at the launch."""
    if _links(device) and device.platform._is_old_pocl:
        import shutil

        if shutil.which("ld", path=os.environ.get("PATH", "")) is None:
            raise BuildError(f"No kernel could run on {device.name}. {LINKER_ADVICE}")
