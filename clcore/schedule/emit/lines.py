"""Small helpers for schedules that walk a fused expression themselves: scans, sorts and scatters."""

from __future__ import annotations

import math
from collections.abc import Sequence

from clcore import ir
from clcore.schedule.expression import Fused, Term
from clcore.schedule.plans import View

COUNT = (1, 1 << 48)  # The bounds of a size.


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def size_class(size: int) -> str:
    """For the name of a problem: sizes within a factor of four share a tuned schedule."""
    return f"4^{(size - 1).bit_length() + 1 >> 1}"


def dense(slot: int, dtype: str, shape: Sequence[int]) -> View:
    """The whole of a slot that the plan allocates."""
    return View(slot, dtype, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))), 0, 16)


def loading(view: View, shape: Sequence[int]) -> Fused:
    return Fused(tuple(shape), (Term("load", view.dtype),), (0,), (view,), ())


def coordinates(number: ir.Value, inner_extents: Sequence[ir.Value]) -> list[ir.Value]:
    """Those of element `number` in C order, given the extents of all axes but the first."""
    found: list[ir.Value] = []
    for extent in reversed(inner_extents):
        found.insert(0, number % extent)
        number //= extent
    return [number, *found]
