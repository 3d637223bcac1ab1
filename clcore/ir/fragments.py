"""The layouts in which tensor cores spread a tile over work-items. `wmma` has that of mma.m16n8k16."""

from __future__ import annotations

from typing import Any

from clcore.ir.dtypes import DType

BLOCK = 64  # A ring's blocks have this many rows and columns.
WGMMA_WIDTH = 128

# For each lane of a fragment, its row and column relative to the work-item's first element.
# Lanes come in pairs that are neighbours along k (in a and b) or along a row (in c).
_OFFSETS = {
    "a": [(row, column + step) for column in (0, 8) for row in (0, 8) for step in (0, 1)],
    "b": [(row + step, 0) for row in (0, 8) for step in (0, 1)],
    "c": [(row, step) for row in (0, 8) for step in (0, 1)],
}


def fragment_layout(tile: str, item: Any) -> list[tuple[Any, Any]]:
    """Return the (row, column) in tile "a", "b" or "c" of each lane of work-item `item`, from 0 to 31.

    `item` may be an int, a NumPy array or an IR value.
    """
    if tile not in _OFFSETS:
        raise ValueError(f"the tile is 'a', 'b' or 'c', not {tile!r}")
    quad, pair = item // 4, item % 4 * 2
    first_row, first_column = (pair, quad) if tile == "b" else (quad, pair)
    return [(first_row + row, first_column + column) for row, column in _OFFSETS[tile]]


def wmma_layout(tile: str, item: Any, dtype: DType) -> list[tuple[Any, Any]]:
    """`fragment_layout` for operands of any dtype. Those of float64 have the layout of mma.m16n8k4."""
    if dtype.is_half or tile == "c":
        return fragment_layout(tile, item)
    outer, k = item // 4, item % 4
    return [(outer, k), (outer + 8, k)] if tile == "a" else [(k, outer)]


def wgmma_layout(item: Any, number: Any) -> tuple[Any, Any]:
    """Return the (row, column) of accumulator `number` of work-item `item`, from 0 to 127.

    The layout is that of "c" fragments placed side by side.
    """
    return item // 32 * 16 + number // 2 % 2 * 8 + item % 32 // 4, number // 4 * 8 + item % 4 * 2 + number % 2
