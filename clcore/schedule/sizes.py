"""Integer arithmetic on sizes and strides."""

from __future__ import annotations

from collections.abc import Sequence


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def floor_power(number: int) -> int:
    """The largest power of two that is at most `number`, or 1."""
    return 1 << max(number, 1).bit_length() - 1


def ceil_power(number: int) -> int:
    """The least power of two that is at least `number`."""
    return 1 << (max(number, 1) - 1).bit_length()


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
