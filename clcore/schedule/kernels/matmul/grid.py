"""How a GPU's work-groups share out the tiles of the result."""

from __future__ import annotations

from typing import NamedTuple

from clcore import ir
from clcore.schedule.kernels.matmul.operands import Operands
from clcore.schedule.kernels.matmul.problem import MAX_EXTENT, Problem
from clcore.schedule.plans import Machine
from clcore.schedule.sizes import ceil_div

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
    cost: float  # The busiest compute unit's time, in multiply-adds.


def fill_device(
    problem: Problem, machine: Machine, rows: int, columns: int, items: int, overhead: int = 32
) -> Grid:
    """The best way to keep a device busy with such tiles. `overhead` is what starting and storing a tile
    costs, in steps of k."""
    batch, m, n, k = problem.sizes
    tiles, units = batch * ceil_div(m, rows) * ceil_div(n, columns), machine.compute_units

    def grid(splits: int) -> Grid:
        groups = ceil_div(tiles * splits, units)
        slowdown = max(_BUSY_ITEMS / (groups * items), 1) ** 0.5
        cost = groups * rows * columns * (ceil_div(k, splits) + overhead) * slowdown
        if splits > 1:  # The partial sums go to memory and back, in a launch of their own.
            cost += overhead * (splits * batch * m * n / units + (1 << 14))
        return Grid(tiles, splits, cost)

    most = min(k // (2 * overhead), 4 * units // tiles)
    filling = (rounds * units // tiles for rounds in range(1, 5))
    options = [grid(splits) for splits in {1, most, *filling} if splits == 1 or 1 < splits <= most]
    return min(options, key=lambda option: option.cost)
