"""For a driver that keeps a buffer under 4 GiB, unless both the allocation and every kernel ask for more.

Such kernels use 64-bit addresses throughout, which may be slower, so the user opts in. It then holds for the
whole process, since a kernel that was built without the option would wrap around in a large buffer.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clcore.runtime.quirks import Quirks

ALLOCATION_FLAG = 1 << 23  # CL_MEM_ALLOW_UNRESTRICTED_SIZE_INTEL
BUILD_OPTION = "-cl-intel-greater-than-4GB-buffer-required"


def is_requested() -> bool:
    return os.environ.get("CLCORE_LARGE_BUFFERS", "") not in ("", "0")


def advice(quirks: Quirks) -> str:
    """What to add to the message that a buffer is too large."""
    can_lift = quirks.offers_large_buffers and not quirks.uses_large_buffers
    return ". Setting CLCORE_LARGE_BUFFERS=1 lifts that limit" * can_lift
