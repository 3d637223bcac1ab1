"""The regions that `labels` and `index` choose, and reductions over each of them."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

import clcore.array as xp
from clcore import lang
from clcore.array._support.operands import ArrayLike, as_array, engine_of
from clcore.array.core.ndarray import Array

_GPU_STRIP, _CPU_STRIP = 32, 4096


def _slot(keys: Any, label: Any) -> Any:
    """Where a label first is in the sorted keys, or else their count. Consecutive keys need no search."""
    at = int(label) - int(keys[0])
    if at < 0 or at >= keys.size or keys[at] != label or (at > 0 and keys[at - 1] == label):
        at, end = 0, 0 if label < keys[0] else keys.size - 1
        while at < end:
            middle = (at + end) >> 1
            at, end = (middle + 1, end) if keys[middle] < label else (at, middle)
    return at if keys[at] == label else keys.size


@lang.jit(boundscheck=False)
def _find_slots(slots: Any, keys: Any, labels: Any) -> None:
    for i in lang.prange(labels.size):
        slots[i] = _slot(keys, labels[i])


def _add(totals: Any, slot: Any, value: Any) -> None:
    """In single precision, a second column collects the rounding errors of the first."""
    old = lang.atomic_add(totals, (slot, 0), value)
    if totals.dtype == np.float32:
        new = old + value
        taken = new - old
        error = (old - (new - taken)) + (value - taken)
        if error != 0 and np.isfinite(error):
            lang.atomic_add(totals, (slot, 1), error)


@lang.jit(boundscheck=False)
def _reduce(
    totals: Any, counts: Any, op: str, keys: Any, labels: Any, values: Any, length: int, step: int
) -> None:
    """Each turn walks a strip of elements `step` apart, and needs atomics only where the label changes."""
    for band, lane in lang.prange(((labels.size - 1) // (length * step) + 1, step)):
        i = band * length * step + lane
        end = min(i + length * step, labels.size)
        while i < end:
            label, total, count = labels[i], totals.dtype.type(values[i]), 1
            i += step
            while i < end and labels[i] == label:
                value = totals.dtype.type(values[i])
                total = (
                    total + value if op == "sum" else min(total, value) if op == "min" else max(total, value)
                )
                i, count = i + step, count + 1
            slot = _slot(keys, label)
            if slot < keys.size:
                lang.atomic_add(counts, slot, count)
                if op == "sum":
                    _add(totals, slot, total)
                elif op == "min":
                    lang.atomic_min(totals, (slot, 0), total)
                else:
                    lang.atomic_max(totals, (slot, 0), total)


def along(x: Array, axis: int, dtype: Any) -> Array:
    """Each element's coordinate on an axis, to broadcast against `x`."""
    return xp.arange(x.shape[axis], dtype=dtype, device=x.device).reshape(-1, *[1] * (x.ndim - 1 - axis))


def position_dtype(size: int) -> str:
    return "int32" if size < 2**31 - 1 else "int64"


def _identity(op: str, dtype: Any) -> int:
    return 0 if op == "sum" else int(np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min)


class OneRegion:
    """The elements under a mask, or all of them. A table of results has no axes."""

    def __init__(self, values: Array, mask: Array | None) -> None:
        self.values, self.mask = values, mask

    def reduce(self, op: str, values: Array) -> tuple[Array, Array]:
        """The "sum" of numbers, or the "min" or "max" of integers, and the count of elements."""
        if self.mask is None:
            return getattr(values, op)(), xp.asarray(values.size, device=values.device)
        kept = xp.where(self.mask, values, values.dtype.type(_identity(op, values.dtype)))
        return getattr(kept, op)(), self.mask.sum()

    def spread(self, table: Array) -> Array:
        """For each element, its region's entry."""
        return table

    def in_order(self, table: Array) -> Array:
        """The entries, arranged as `index` is."""
        return table


class ManyRegions:
    """A region for each label in `index`. A table of results has a slot for each, in sorted order.

    One more slot at the end stands for all other labels.
    """

    def __init__(self, values: Array, labels: Array, index: Array) -> None:
        self.values, self._labels, self._index = values, labels, index
        self._keys = xp.sort(index.reshape(-1))
        self.count = index.size

    def _slots_of(self, labels: Array) -> Array:
        if not self.count:
            return xp.zeros_like(labels, "int32")
        slots = xp.empty(labels.size, position_dtype(self.count), device=labels.device)
        _find_slots(slots, self._keys, labels.reshape(-1))
        return slots.reshape(labels.shape)

    @cached_property
    def slots(self) -> Array:
        return self._slots_of(self._labels)

    def reduce(self, op: str, values: Array) -> tuple[Array, Array]:
        device, labels = values.device, self._labels
        if op == "sum" and values.dtype.kind == "c":
            raise TypeError(f"Complex type not supported with a sequence of labels; got {values.dtype}")
        if op != "sum" and values.itemsize == 8 and not values._engine.planner.machine.int64_atomics:
            return self._reduce_halves(op, values)
        dtype = values._engine.dtype(float) if op == "sum" else values.dtype
        columns = 2 if dtype == np.float32 else 1
        totals = xp.full((self.count + 1, columns), _identity(op, dtype), dtype, device=device)
        counts = xp.zeros(self.count + 1, position_dtype(labels.size), device=device)
        if self.count and labels.size:
            # A GPU's strips run down the columns, so that neighbouring work-items read neighbouring elements.
            strip = (_CPU_STRIP, 1)
            if values._engine.planner.machine.is_gpu:
                strip = (_GPU_STRIP, labels.shape[-1] if labels.ndim > 1 else 1)
            _reduce(totals, counts, op, self._keys, labels.reshape(-1), values.reshape(-1), *strip)
        return totals[:, 0] + totals[:, 1] if columns == 2 else totals[:, 0], counts

    def _reduce_halves(self, op: str, values: Array) -> tuple[Array, Array]:
        """Find the extreme of the high 32 bits, and then that of the low ones where the high ones match."""
        highs = (values >> 32).astype("int32" if values.dtype.kind == "i" else "uint32")
        high, counts = self.reduce(op, highs)
        lows = xp.where(highs == self.spread(high), values.astype("uint32"), _identity(op, "uint32"))
        return high.astype(values.dtype) << 32 | self.reduce(op, lows)[0].astype(values.dtype), counts

    def spread(self, table: Array) -> Array:
        return xp.take(table, self.slots, mode="clip")

    def in_order(self, table: Array) -> Array:
        return xp.take(table, self._slots_of(self._index), axis=0, mode="clip")


Regions = OneRegion | ManyRegions


def regions_of(input: ArrayLike, labels: ArrayLike | None, index: ArrayLike | None) -> Regions:
    engine = engine_of(input, labels, index)
    values = as_array(input, engine)
    if labels is None:
        return OneRegion(values, None)
    values, names = xp.broadcast_arrays(values, as_array(labels, engine))
    if index is None:
        return OneRegion(values, names > 0)
    if np.isscalar(index):
        return OneRegion(values, names == index)
    wanted = as_array(index, engine)
    if "c" in (names.dtype.kind, wanted.dtype.kind):
        raise TypeError(f"labels and index must be real; got {names.dtype} and {wanted.dtype}")
    return ManyRegions(values, names, wanted) if wanted.ndim else OneRegion(values, names == wanted)
