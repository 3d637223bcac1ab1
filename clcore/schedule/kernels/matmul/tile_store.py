"""Stores a tile of tensor-core fragments by way of local memory, which turns pairs into whole lines."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from clcore import ir
from clcore.schedule.kernels.matmul.output import Writer

_LINE = 32  # In words, which are uint32.
_LANES = 4  # NVIDIA's compiler would store more 16-bit elements in two halves, each with gaps.
STAGING_PITCH = _LINE + 4  # So that a fragment's 8 rows fall in different banks.


class Pair(NamedTuple):
    """Two neighbours in a row of the tile, from column `strip + column` on."""

    row: ir.Value
    strip: int  # For every work-item, the pair lies within 32 columns from this one.
    column: ir.Value
    sums: ir.Value


def store_tile(
    writer: Writer,
    staging: ir.Array,
    corner: Sequence[ir.Value],
    rows: int,
    items: int,
    pairs: Sequence[Pair],
) -> None:
    """`staging` has `STAGING_PITCH` words for each row, and a barrier has passed since its last use."""
    build, dtype, (batch, top, left) = writer.build, ir.as_dtype(writer.output.dtype), corner
    per_word = 4 // dtype.itemsize
    width, lanes = _LINE * per_word, min(writer.lanes, _LANES)
    for first in sorted({pair.strip // width * width for pair in pairs}):
        inside = [pair for pair in pairs if first <= pair.strip < first + width]
        if first:
            build.barrier("local")
        for row, strip, column, sums in inside:
            at = row * STAGING_PITCH + (column + (strip - first)) // per_word
            staging.store(at, sums.astype(dtype).bitcast(staging.dtype), aligned=True)
        build.barrier("local")
        across = 2 * len(inside) * items // rows // lanes
        column = build.local_id(0) % across * lanes
        with build.loop(0, rows, items // across) as first_row:
            row = first_row + build.local_id(0) // across
            words = staging.load(
                row * STAGING_PITCH + column // per_word, max(lanes // per_word, 1), aligned=True
            )
            found = words.bitcast(dtype)
            if found.lanes > lanes:
                found = ir.select(column % 2 == 0, found[0], found[1])
            writer.store_inside(batch, top + row, left + first + column, (found,))
