"""Integer arithmetic on sizes and strides.

A size may be a symbolic.Size. Python's min and max compare, which splits the sizes that a plan serves, and
the functions of `math` pin a size to one value. The functions here do neither.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import cast

from clcore.schedule.symbolic import apply


def minimum(*numbers: int) -> int:
    return reduce(partial(apply, "min"), numbers)


def maximum(*numbers: int) -> int:
    return reduce(partial(apply, "max"), numbers)


def gcd(*numbers: int) -> int:
    return reduce(partial(apply, "gcd"), numbers)


def isqrt(number: int) -> int:
    return cast("int", apply("isqrt", number))


def cheapest(options: Sequence[int], costs: Sequence[int]) -> int:
    """The first of the options with the least cost."""
    best, least = options[0], costs[0]
    for option, cost in zip(options[1:], costs[1:], strict=True):
        best, least = best + apply("less", cost, least) * (option - best), minimum(least, cost)
    return best


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def floor_power(number: int) -> int:
    """The largest power of two that is at most `number`, or 1."""
    return 1 << maximum(number, 1).bit_length() - 1


def ceil_power(number: int) -> int:
    """The least power of two that is at least `number`."""
    return 1 << (maximum(number, 1) - 1).bit_length()


def size_class(size: int, *, nearest: bool = False) -> str:
    """The power of four at or above a size, or else the nearest. Sizes of one class share a tuned schedule.

    Tuning records hold this text, so each kind of kernel must keep the rounding that it has.
    """
    return f"4^{(size if nearest else 2 * size - 1).bit_length() // 2}"


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    """The strides of C order, in elements. An axis of one element has stride 0."""
    strides, step = [], 1
    for extent in reversed(shape):
        strides.append(step if extent > 1 else 0)
        step *= extent
    return tuple(reversed(strides))


def merge_axes(axes: Iterable[tuple[int, tuple[int, ...]]]) -> list[tuple[int, tuple[int, ...]]]:
    """Drop axes of one element, and join neighbours where all strides allow. Each is (extent, strides)."""
    merged: list[tuple[int, tuple[int, ...]]] = []
    for extent, strides in axes:
        if extent > 1:
            if merged and merged[-1][1] == tuple([stride * extent for stride in strides]):
                extent = merged.pop()[0] * extent
            merged.append((extent, strides))
    return merged
