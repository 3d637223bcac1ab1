"""How a GPU's work-groups share out the tiles of the result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from clcore import ir
from clcore.schedule.kernels.matmul.operands import Operands
from clcore.schedule.kernels.matmul.problem import MAX_EXTENT, Problem
from clcore.schedule.plans import Machine
from clcore.schedule.sizes import ceil_div, cheapest, isqrt, maximum, minimum

_Tiles = TypeVar("_Tiles")

_BAND = 2048  # Rows. The tiles that run together form a near square, whose operands stay in the cache.
_BUSY_ITEMS = 256  # With fewer work-items than this a compute unit waits for memory.


def _small(value: ir.Value, least: int = 0) -> ir.Value:
    return ir.assume(value, least, MAX_EXTENT)


def _tiles(operands: Operands, rows: int, columns: int) -> tuple[ir.Value, ir.Value]:
    return (operands.m.size + (rows - 1)) // rows, (operands.n.size + (columns - 1)) // columns


def count_tiles(operands: Operands, rows: int, columns: int) -> ir.Value:
    down, across = _tiles(operands, rows, columns)
    return _small(_small(down * across) * operands.batch.size)


def locate_tile(
    operands: Operands, number: ir.Value, rows: int, columns: int
) -> tuple[ir.Value, ir.Value, ir.Value]:
    """The batch, first row and first column of a tile."""
    down, across = _tiles(operands, rows, columns)
    number, count, band = _small(number), _small(down * across, 1), max(_BAND // rows, 1)
    tile, in_band = number % count, _small(ir.minimum(down, band) * across, 1)
    first = _small(tile // in_band * band)
    height = ir.assume(ir.minimum(down - first, band), 1, band)
    tile %= in_band
    return number // count, _small((first + tile % height) * rows), _small(tile // height * columns)


class Grid(NamedTuple):
    tiles: int
    splits: int  # The number of parts that k is cut into.
    cost: int  # The busiest compute unit's time, in 1024ths of a multiply-add.


def fill_device(
    problem: Problem,
    machine: Machine,
    rows: int,
    columns: int,
    items: int,
    overhead: int = 32,
    start: int | None = None,
) -> Grid:
    """The best way to keep a device busy with such tiles. `overhead` is what starting and storing a tile
    costs, in steps of k. If tiles differ in that, it is their usual cost, and `start` is these tiles' own."""
    batch, m, n, k = problem.sizes
    tiles, units = batch * ceil_div(m, rows) * ceil_div(n, columns), machine.compute_units

    def cost(splits: int) -> int:
        groups = ceil_div(tiles * splits, units)
        slowdown = isqrt(maximum((_BUSY_ITEMS << 20) // items // groups, 1 << 20))
        # Partial sums go to memory and back, in a launch of their own.
        summing = (splits * (batch * m * n) // units + (1 << 14)) * (overhead << 10) * minimum(splits - 1, 1)
        return groups * (rows * columns) * (ceil_div(k, splits) + (start or overhead)) * slowdown + summing

    options = [1]
    if k >= 4 * overhead:
        most = minimum(k // (2 * overhead), 4 * units // tiles)
        options += [maximum(minimum(rounds * units // tiles, most), 1) for rounds in range(1, 5)]
    costs = [cost(splits) for splits in options]
    return Grid(tiles, cheapest(options, costs), minimum(*costs))


def fastest(speeds: Mapping[_Tiles, float], grid: Callable[[_Tiles], Grid]) -> _Tiles:
    """The tiles that finish first, given their speeds on a full device."""
    times = [grid(tiles).cost // round(1000 * speed) for tiles, speed in speeds.items()]
    return list(speeds)[cheapest(range(len(times)), times)]
