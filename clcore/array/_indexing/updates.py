"""Masked and indexed writes. They leave all other elements alone, whatever other threads write meanwhile.

An indexed write takes time and memory in proportion to the number of indices, never to the array's size.
"""

from __future__ import annotations

import math

import numpy as np

from clcore.array._indexing.positions import IndexedView, counter_dtype, flat_indices, gather, indexed_view
from clcore.array._support.dtype_rules import BOOL, INT64
from clcore.array._support.operands import as_dtype
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, cast, record, scatter
from clcore.array.core.writes import blend
from clcore.array.views import broadcast_to, reshape
from clcore.schedule.kernels.scatter import spreads_on_gpu
from clcore.schedule.kernels.scatter.kernels import Update
from clcore.schedule.kernels.scatter.ordered import InOrder
from clcore.schedule.math.formulas import Formula

# Up to this many updates, one work-item in a loop is faster than the parallel method's launches.
_FEW_ON_GPU, _FEW_ON_CPU = 128, 1 << 16
_LARGE_BYTES, _LONG_ROW = 1 << 20, 64
_SMALL_TABLE = 1 << 12  # In entries.


def write_where(x: Array, mask: Array, value: Array) -> None:
    """Write `value` to the elements of `x` where `mask` is true. Both broadcast to `x`."""
    value = as_dtype(value, x.dtype)
    if x.dtype == BOOL and x.ndim and not x._is_pending:
        # A view of another dtype may have stored any byte, which must be put back as it was.
        x, value = x._view(x.shape, x._strides, x._offset, np.uint8), cast(value, np.uint8)
    # Blending rewrites every element, at full speed. A scatter touches only the selected ones.
    if _selects_rows(x, mask, value) or not blend(x, mask, value):
        indexed_view(x, x.shape, x._strides, []).write(value, mask)


def _selects_rows(x: Array, mask: Array, value: Array) -> bool:
    """Whether a mask picks long rows of a large array, and the value is too small to cost a pass itself."""
    return (
        x.nbytes >= _LARGE_BYTES
        and mask.size > 1
        and mask.shape[-1] == 1
        and x.shape[-1] >= _LONG_ROW
        and x._strides[-1] == 1
        and value.size < x.size
    )


def is_parallel(selected: IndexedView) -> bool:
    """Whether these are too many updates to leave to one work-item, which on a GPU is slow."""
    return selected.memory._engine.planner.machine.is_gpu and math.prod(selected.shape) > _FEW_ON_GPU


def should_sort(selected: IndexedView, op: str) -> bool:
    """Whether a GPU that lacks the atomics for these updates would leave them to a few work-items."""
    memory, shape, _ = selected
    machine, update = memory._engine.planner.machine, Update(op, memory.dtype.name)
    return is_parallel(selected) and not spreads_on_gpu(machine, update, math.prod(shape), selected.span)


def update_in_order(selected: IndexedView, value: Array, formula: Formula = ()) -> None:
    """Replace each element by a formula of it and the value, once for each time that it is selected."""
    memory, shape, position = selected
    if not is_parallel(selected):
        scatter(memory, shape, position, value, combine=InOrder(formula))
        return
    # A stable sort brings the updates of each element together, and keeps their order.
    position = reshape(broadcast_to(position, shape), -1)
    keys = as_dtype(position, counter_dtype(selected.span))
    order = record(memory._engine, "argsort", INT64, keys.shape, (keys,), 0, False)
    value = reshape(value, 1) if value.size == 1 else gather(reshape(broadcast_to(value, shape), -1), order)
    position = as_dtype(gather(keys, order), INT64)
    scatter(memory, order.shape, position, value, combine=InOrder(formula, is_grouped=True))


def write_in_order(selected: IndexedView, value: Array, index: Array, bound: int) -> None:
    """Store values so that the last one wins where an element is selected more than once.

    `index` broadcasts to the selection, lies in range(bound), and repeats where the selected element does.
    """
    count, engine = math.prod(selected.shape), index._engine
    few = _FEW_ON_GPU if engine.planner.machine.is_gpu else _FEW_ON_CPU
    if count <= few or bound > max(4 * count, _SMALL_TABLE):
        update_in_order(selected, value)
        return
    # A table finds the last occurrence of each index. Only the entries that are used need a first value.
    dtype = counter_dtype(index.size)
    table = IndexedView(allocate(engine, (bound,), dtype), index.shape, index)
    occurrence = as_dtype(flat_indices(engine, index.shape), dtype)
    scatter(table.memory, index.shape, index, dtype.type(-1))
    table.write(occurrence, combine="maximum")
    selected.write(value, table.read() == occurrence)
