"""PoCL links each kernel at its first launch, with the system's own linker."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from clcore.runtime.enums import DeviceType
from clcore.runtime.errors import BuildError

if TYPE_CHECKING:
    from clcore import Device

LINKER_ADVICE = (
    "PoCL needs the linker `ld` on PATH, and libgcc, libgcc_s and libc to link with "
    "(apt install binutils gcc). Intel's CPU runtime, clcore's `cpu` extra, needs none of them."
)
# From this version on, PoCL skips a kernel that it cannot link. Before it, PoCL aborts the process.
_FIRST_TO_SKIP = 7


def _pocl_cpu_version(device: Device) -> int | None:
    platform = device.platform
    if not (platform._is_pocl and device.type & DeviceType.CPU):
        return None
    match = re.search(r"pocl (\d+)", platform.version, re.IGNORECASE)
    return int(match[1]) if match else _FIRST_TO_SKIP


def skips_unlinked_kernels(device: Device) -> bool:
    version = _pocl_cpu_version(device)
    return version is not None and version >= _FIRST_TO_SKIP


def require_linker(device: Device) -> None:
    version = _pocl_cpu_version(device)
    if version is not None and version < _FIRST_TO_SKIP:
        import shutil

        if shutil.which("ld", path=os.environ.get("PATH", "")) is None:
            raise BuildError(f"No kernel could run on {device.name}. {LINKER_ADVICE}")
