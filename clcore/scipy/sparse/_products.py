"""Products of compressed rows with dense vectors and matrices.

The work is cut into tiles with equally many rows plus entries, whatever the lengths of the rows. A tile ends
where a row starts, unless that row is long. Then the tile's part of the row is a carry, which is added later.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import clcore.array as xp
from clcore import lang
from clcore.array import Array

_TILE, _LONG_ROW = 832, 128
_ROOM = _TILE + _LONG_ROW  # The most entries of a tile.
# A tile is an odd multiple of these, which spreads the work-items' runs over the banks of local memory. The
# larger group needs less of that memory for each work-item, and so leaves more cache for reading the vector.
_GROUPS = 64, 192
_MANY_COLUMNS = 16


def _walk(y: Any, carries: Any, x: Any, matrix: Any, tiles: Any, tile: Any) -> None:
    """Compute a tile's rows of the product with one vector."""
    data, indices, indptr = matrix
    rows, starts = tiles
    start = starts[tile]
    for row in range(rows[tile], rows[tile + 1]):
        stop, total = indptr[row + 1], y.dtype.type(0)
        for at in range(start, stop):
            total += data[at] * x[indices[at]]
        y[row], start = total, stop
    total = y.dtype.type(0)
    for at in range(start, starts[tile + 1]):
        total += data[at] * x[indices[at]]
    carries[tile] = total


@lang.kernel(local_size=1, boundscheck=False)
def _tile_on_a_core(y: Any, carries: Any, x: Any, matrix: Any, tiles: Any) -> None:
    tile = lang.global_id(0)
    if x.ndim == 1:
        _walk(y, carries, x, matrix, tiles, tile)
    else:
        data, indices, indptr = matrix
        rows, starts = tiles
        start = starts[tile]
        for row in range(rows[tile], rows[tile + 1]):
            y[row] = 0
            for at in range(start, indptr[row + 1]):
                y[row] += data[at] * x[indices[at]]
            start = indptr[row + 1]
        carries[tile] = 0
        for at in range(start, starts[tile + 1]):
            carries[tile] += data[at] * x[indices[at]]


@lang.kernel(boundscheck=False)
def _tile_across_columns(y: Any, carries: Any, x: Any, matrix: Any, tiles: Any) -> None:
    tile, column = divmod(lang.global_id(0), x.shape[1])
    _walk(y[:, column], carries[:, column], x[:, column], matrix, tiles, tile)


def _tile_in_a_group(y: Any, carries: Any, x: Any, matrix: Any, tiles: Any) -> None:
    """The group reads a tile's entries in order. Sums of runs of their products shorten the longer rows."""
    data, indices, indptr = matrix
    rows, starts = tiles
    me, group = lang.local_id(0), lang.local_size(0)
    products, runs, run = lang.local_array(_ROOM, y.dtype), lang.local_array(group, y.dtype), _ROOM // group
    tile, column = divmod(lang.group_id(0), x.shape[1])
    first, last, base = int(rows[tile]), int(rows[tile + 1]), int(starts[tile])
    count = int(starts[tile + 1]) - base
    for turn in range(run):
        # Places beyond the tile repeat its last entry, unused, so that no branch holds the loads back.
        entry = max(base + min(turn * group + me, count - 1), 0)
        products[turn * group + me] = data[entry] * x[indices[entry], column]
    lang.barrier()
    total = y.dtype.type(0)
    for step in range(run):
        total += products[me * run + step]
    runs[me] = total
    lang.barrier()
    for row in range(first + me, last + 1, group):
        at = 0 if row == first else int(indptr[row]) - base
        stop = count if row == last else int(indptr[row + 1]) - base
        total = y.dtype.type(0)
        while at < stop:
            if at % run == 0 and at + run <= stop:
                total += runs[at // run]
                at += run
            else:
                total += products[at]
                at += 1
        if row == last:
            carries[tile, column] = total
        else:
            y[row, column] = total


_IN_GROUPS = {size: lang.kernel(local_size=size, boundscheck=False)(_tile_in_a_group) for size in _GROUPS}


@lang.kernel(boundscheck=False)
def _add_carries(y: Any, carries: Any, rows: Any, stops: Any) -> None:
    """The first of the tiles that end in one row adds all their carries to it."""
    tile, column = divmod(lang.global_id(0), y.shape[1])
    row = rows[tile + 1]
    if row < y.shape[0] and (tile == 0 or rows[tile] != row):
        total = y[row, column]
        for each in range(tile, stops[tile]):
            total += carries[each, column]
        y[row, column] = total


def _unsigned(indices: Array) -> Array:
    """A kernel need not test whether these count from the end."""
    return indices.view("uint32") if indices.dtype == "int32" else indices


class Lines:
    """The index arrays of compressed rows. They must have been checked, since the kernels trust them."""

    def __init__(self, indptr: Array, indices: Array) -> None:
        self.indptr, self.indices = indptr, indices

    @cached_property
    def _tiles(self) -> tuple[tuple[Array, Array], Array | None]:
        """The first row and entry of each tile and of the end.

        If any row is split, there is also, for each tile, the first that ends in a later row than it does.
        """
        indptr, count, device = self.indptr.astype("int64"), self.indptr.size - 1, self.indptr.device
        work = count + self.indices.size
        goals = xp.minimum(xp.arange(-(-work // _TILE) + 1, device=device) * _TILE, work)
        rows = xp.searchsorted(indptr[1:] + xp.arange(1, count + 1, device=device), goals, "right")
        inside = goals - rows - indptr[rows]
        is_split = inside > _LONG_ROW
        starts = indptr[rows] + xp.where(is_split, inside, 0)
        dtype = "uint32" if max(count, self.indices.size) < 2**31 else "int64"
        stops = xp.searchsorted(rows[1:], rows[1:], "right") if is_split.any() else None
        return (rows.astype(dtype), starts.astype(dtype)), stops

    def times(self, data: Array, x: Array) -> Array:
        """The product with a vector or a matrix."""
        dtype, shape = xp.result_type(data, x), (self.indptr.size - 1, *x.shape[1:])
        if not data.size or not x.size:
            return xp.zeros(shape, dtype, device=data.device)
        x, (tiles, stops) = x.astype(dtype, copy=False), self._tiles
        count, matrix = tiles[0].size - 1, (data, _unsigned(self.indices), _unsigned(self.indptr))
        y, carries = (xp.empty((n, *shape[1:]), dtype, device=data.device) for n in (shape[0], count))
        machine = data._engine.planner.machine
        group = _GROUPS[machine.max_work_group_size >= _GROUPS[1]]
        is_gpu, has_room = machine.is_gpu, (_ROOM + group) * dtype.itemsize <= machine.local_mem_size
        if x.ndim == 2 and (not is_gpu or x.shape[1] >= _MANY_COLUMNS):
            x = xp.ascontiguousarray(x)
        if not is_gpu:
            _tile_on_a_core[count](y, carries, x, matrix, tiles)
        if is_gpu or stops is not None:
            columns = [each if each.ndim == 2 else each[:, None] for each in (y, carries, x)]
            width = columns[0].shape[1]
            if is_gpu and (width >= _MANY_COLUMNS or not has_room):
                _tile_across_columns[count * width](*columns, matrix, tiles)
            elif is_gpu:
                _IN_GROUPS[group][count * width * group](*columns, matrix, tiles)
            if stops is not None:
                _add_carries[count * width](*columns[:2], tiles[0], stops)
        return y
