"""For a driver that links each kernel at its first launch, with the system's own linker."""

import os

from clcore.runtime.errors import BuildError

LINKER_ADVICE = (
    "PoCL needs the linker `ld` on PATH, and libgcc, libgcc_s and libc to link with "
    "(apt install binutils gcc). Intel's CPU runtime, clcore's `cpu` extra, needs none of them."
)


def require_linker(device_name: str) -> None:
    """Refuse a build, if its first launch would abort the process."""
    import shutil

    if shutil.which("ld", path=os.environ.get("PATH", "")) is None:
        raise BuildError(f"No kernel could run on {device_name}. {LINKER_ADVICE}")
