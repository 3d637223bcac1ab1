"""Small helpers for schedules that walk a fused expression themselves: scans, sorts and scatters."""

from __future__ import annotations

from collections.abc import Sequence

from clcore import ir
from clcore.schedule.sizes import ceil_div, size_class

__all__ = ["COUNT", "ceil_div", "coordinates", "size_class"]

COUNT = (1, 1 << 48)  # The bounds of a size.


def coordinates(number: ir.Value, inner_extents: Sequence[ir.Value]) -> list[ir.Value]:
    """Those of element `number` in C order, given the extents of all axes but the first."""
    found: list[ir.Value] = []
    for extent in reversed(inner_extents):
        found.insert(0, number % extent)
        number //= extent
    return [number, *found]
