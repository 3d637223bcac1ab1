"""Choosing a valid local size for a global size."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clcore.runtime.info import KernelLimits

# Larger groups rarely run faster, and fewer of them fit on a GPU's compute unit at once.
_LARGEST_SUGGESTION = 256


def suggest_local_size(kernel_name: str, global_size: Any, limits: KernelLimits) -> tuple[int, ...]:
    """The required size if there is one, else the largest fit that leaves each compute unit a group."""
    extents = tuple(map(operator.index, global_size if _is_sequence(global_size) else (global_size,)))
    item_limits = limits.device.max_work_item_sizes
    if not 1 <= len(extents) <= len(item_limits) or min(extents) < 0:
        raise ValueError(f"a global size is 1 to {len(item_limits)} non-negative integers; got {extents}")

    required = limits.compile_work_group_size
    if any(required):
        if any(extent % size for extent, size in zip((*extents, 1, 1), required, strict=False)):
            raise ValueError(
                f"{kernel_name}() requires work-groups of {required}, "
                f"which do not divide the global size {extents}"
            )
        return required[: len(extents)]

    multiple = max(limits.preferred_work_group_size_multiple, 1)
    share = math.prod(extents) // limits.device.max_compute_units
    room = min(limits.work_group_size, max(multiple, min(_LARGEST_SUGGESTION, share)))
    local: list[int] = []
    for extent, item_limit in zip(extents, item_limits, strict=False):
        divisors = [size for size in range(1, min(room, item_limit, extent) + 1) if extent % size == 0]
        so_far = math.prod(local)
        whole = [size for size in divisors if size * so_far % multiple == 0]
        local.append(max(whole or divisors, default=1))
        room //= local[-1]
    return tuple(local)


def _is_sequence(value: object) -> bool:
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) != 0
