"""Connected components, by union-find over runs.

Each row is packed into words of 32 bits, and a work-item takes one word. A run is a stretch of features that
the structure connects along the last axis. Runs are numbered in C order, and a set's root is its first run,
so counting the roots gives SciPy's numbering.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import clcore.array as xp
from clcore import lang
from clcore.array._support.operands import ArrayLike
from clcore.array.core.ndarray import Array
from clcore.scipy.ndimage._arguments import deliver, on_host, output_dtype, real_input


def _count(bits: Any) -> Any:
    return np.int32(np.bitwise_count(bits))


def _run_at(starts: Any, ends: Any, word: int, bit: Any) -> Any:
    """The run that holds a feature. `ends` counts the runs that start in a word or before it."""
    return ends[word] - 1 - _count(starts[word] >> np.uint32(bit) >> 1)


@lang.jit(boundscheck=False)
def _pack(words: Any, starts: Any, mask: Any, joins: bool) -> None:
    for row, column in lang.prange(words.shape):
        first, bits = 32 * column, np.uint32(0)
        for bit in range(min(32, mask.shape[1] - first)):
            bits |= np.uint32(mask[row, first + bit]) << np.uint32(bit)
        before = bits << 1 | np.uint32(column > 0 and mask[row, first - 1])
        words[row, column] = bits
        starts[row, column] = bits & ~before if joins else bits


@lang.jit(boundscheck=False)
def _separate(parents: Any, starts: Any, ends: Any) -> None:
    for word in lang.prange(starts.size):
        for run in range(ends[word] - _count(starts[word]), ends[word]):
            parents[run] = run


def _unite(parents: Any, a: Any, b: Any) -> None:
    """Hang the later run below the earlier one, and go on with the parent that it had."""
    while a != b:
        a, b = max(a, b), min(a, b)
        parent = lang.atomic_min(parents, a, b)
        a = b if parent == a else parent


@lang.jit(boundscheck=False)
def _merge(parents: Any, words: Any, starts: Any, ends: Any, shape: Any, steps: Any, joins: bool) -> None:
    """Unite each run with those that it touches in earlier rows. `shape` lacks the last axis."""
    for row, column in lang.prange(words.shape):
        bits, width = words[row, column], words.shape[1]
        for k in range(steps.shape[0] if bits else 0):
            other, rest, stride, is_inside = 0, row, 1, True
            for axis in range(shape.size - 1, -1, -1):
                at = (rest % shape[axis] if axis else rest) + steps[k, axis]
                is_inside = is_inside and 0 <= at < shape[axis]
                other += at * stride
                if axis:
                    rest, stride = rest // shape[axis], stride * shape[axis]
            if not is_inside:
                continue
            step, near = steps[k, shape.size], words[other, column]
            if step < 0:
                near = near << 1 | (words[other, column - 1] >> 31 if column > 0 else 0)
            elif step > 0:
                near = near >> 1 | (words[other, column + 1] << 31 if column + 1 < width else 0)
            touching = bits & near
            if joins:
                touching &= ~(touching << 1)
            while touching:
                bit = _count(~touching & (touching - 1))
                touching &= touching - 1
                x = 32 * column + bit + step
                mine = _run_at(starts, ends, row * width + column, bit)
                _unite(parents, mine, _run_at(starts, ends, other * width + (x >> 5), x & 31))


@lang.jit(boundscheck=False)
def _mark_roots(counts: Any, ranks: Any, parents: Any, starts: Any, ends: Any) -> None:
    """Count each word's roots. A run gets its word, and its rank there from 1 if it is a root."""
    for word in lang.prange(starts.size):
        count = 0
        for run in range(ends[word] - _count(starts[word]), ends[word]):
            is_root = parents[run] == run
            count += is_root
            ranks[run, 0], ranks[run, 1] = word, count if is_root else 0
        counts[word] = count


@lang.jit(boundscheck=False)
def _number(numbers: Any, parents: Any, ranks: Any, totals: Any, starts: Any, ends: Any) -> None:
    """Give each run the number of its root. Each walk halves the path that it takes, for the others."""
    for word in lang.prange(starts.size):
        for run in range(ends[word] - _count(starts[word]), ends[word]):
            at = run
            while not ranks[at, 1]:
                parent = lang.atomic_min(parents, at, at)  # An atomic read.
                if not ranks[parent, 1]:
                    parent = lang.atomic_min(parents, parent, parent)
                    lang.atomic_min(parents, at, parent)
                at = parent
            home = ranks[at, 0]
            numbers[run] = ranks[at, 1] + (totals[home - 1] if home else 0)


@lang.jit(boundscheck=False)
def _paint(labels: Any, numbers: Any, words: Any, starts: Any, ends: Any) -> None:
    for row, x in lang.prange(labels.shape):
        word = row * words.shape[1] + (x >> 5)
        is_feature = words[row, x >> 5] >> np.uint32(x & 31) & 1
        labels[row, x] = numbers[_run_at(starts, ends, word, x & 31)] if is_feature else 0


def _steps(structure: ArrayLike | None, ndim: int) -> np.ndarray[Any, Any]:
    """The offsets of the neighbours that come before an element."""
    if structure is None:
        return -np.eye(ndim, dtype=np.int32)
    given = on_host(structure, bool)
    if given.ndim != ndim:
        raise RuntimeError(f"structure must have the input's rank, {ndim}; got {given.ndim}")
    if given.shape != (3,) * ndim:
        raise ValueError(f"structure must be 3 long on every axis; got the shape {given.shape}")
    if (given != np.flip(given)).any():
        raise ValueError("the structuring element is not symmetric about its centre")
    earlier = np.arange(given.size).reshape(given.shape) < given.size // 2
    return np.argwhere(given & earlier).astype(np.int32) - 1


def _components(mask: Array, steps: np.ndarray[Any, Any]) -> tuple[Array, int]:
    index = np.int32 if mask.size < 2**31 - 2 else np.int64
    rows, in_row = mask.reshape(-1, mask.shape[-1]), ~steps[:, :-1].any(axis=1)
    joins, shape = bool(in_row.any()), (rows.shape[0], -(-rows.shape[1] // 32))
    words, starts = (xp.empty(shape, "uint32", device=mask.device) for _ in range(2))
    _pack(words, starts, rows, joins)
    starts = starts.reshape(-1)
    ends = xp.cumsum(xp.bitwise_count(starts), dtype=index)
    most = rows.shape[0] * ((rows.shape[1] + 1) // 2) if joins else mask.size
    parents, numbers, ranks, counts, labels = (
        xp.empty(each, index, device=mask.device) for each in (most, most, (most, 2), starts.size, rows.shape)
    )
    _separate(parents, starts, ends)
    if not in_row.all():
        _merge(parents, words, starts, ends, np.array(mask.shape[:-1], index), steps[~in_row], joins)
    _mark_roots(counts, ranks, parents, starts, ends)
    totals = xp.cumsum(counts, dtype=index)
    _number(numbers, parents, ranks, totals, starts, ends)
    _paint(labels, numbers, words, starts, ends)
    return labels.reshape(mask.shape), int(totals[-1].item())


def label(input: ArrayLike, structure: ArrayLike | None = None, output: Any = None) -> Any:
    """Number the connected sets of nonzero elements from 1, in the order of their first elements.

    Returns the labels and their count, or only the count if `output` is an array. It waits for the count.
    """
    image = real_input(input)
    if type(output) is Array and output.shape != image.shape:
        raise ValueError(f"output shape not correct: it is {output.shape}, and must be {image.shape}")
    steps, mask = _steps(structure, image.ndim), image.astype(bool, copy=False)
    if mask.ndim and mask.size:
        labels, count = _components(mask, steps)
    else:
        labels, count = mask.astype("int32"), int(mask.any().item())
    dtype = output_dtype(output, labels)
    most = 1 if dtype.kind == "b" else xp.iinfo(dtype).max if dtype.kind in "iu" else 2 / xp.finfo(dtype).eps
    if count > most:
        raise RuntimeError(f"an output of {dtype} cannot hold {count} labels")
    labels = deliver(output, labels, dtype)
    return count if type(output) is Array else (labels, count)
