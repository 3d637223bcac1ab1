"""Where a sparse array's entries are: checked index arrays, and what is derived from them and kept."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

import clcore.array as xp
from clcore.array import Array
from clcore.array.core.facts import facts_of
from clcore.scipy.sparse._products import Lines


class Version:
    """Tells whether arrays are the same ones as before, and have not been written since."""

    def __init__(self, *arrays: Array) -> None:
        xp.evaluate(*arrays)
        # A write to an array, through any view, clears its facts.
        self._marks = [
            (x, (x.shape, x.strides, x.dtype), facts_of(x).setdefault("version", object())) for x in arrays
        ]

    def holds(self, *arrays: Array) -> bool:
        for x, (known, layout, mark) in zip(arrays, self._marks, strict=True):
            is_same = x is known and (x.shape, x.strides, x.dtype) == layout
            if not is_same or facts_of(x).get("version") is not mark:
                return False
        return True


def index_dtype(*sizes: int) -> np.dtype[Any]:
    return np.dtype("int32" if max(sizes) < 2**31 else "int64")


def check_indices(name: str, x: Array) -> None:
    if x.ndim != 1 or x.dtype.kind not in "iu":
        raise ValueError(f"{name} must be a vector of integers; got shape {x.shape} and dtype {x.dtype}")


def pointers(lines: Array, count: int) -> Array:
    """Where each of `count` rows or columns starts, given the sorted line of each entry."""
    numbers = xp.arange(count + 1, dtype=lines.dtype, device=lines.device)
    return xp.searchsorted(lines, numbers).astype(index_dtype(count, lines.size))


class Pattern:
    """Index arrays, which the constructor waits to check. An array and its transpose share one.

    `arrays` is `(indptr, indices)` if `is_compressed`, and else a coordinate for each axis.
    """

    def __init__(self, arrays: tuple[Array, Array], shape: tuple[int, int], is_compressed: bool) -> None:
        self.arrays, self.shape, self.is_compressed = arrays, shape, is_compressed
        self.size, self.version = arrays[1].size, Version(*arrays)
        self._lines: dict[int, tuple[Lines, Array | None]] = {}
        self._values: dict[int, tuple[Version, Array]] = {}
        self._check()

    def _check(self) -> None:
        first = self.arrays[0]
        names = ("indptr", "indices") if self.is_compressed else ("a coordinate array",) * 2
        for name, x in zip(names, self.arrays, strict=True):
            check_indices(name, x)
        if first.size != (length := self.shape[0] + 1 if self.is_compressed else self.size):
            raise ValueError(f"{names[0]} must have {length} elements; got {first.size}")
        if self.is_compressed and (first[0] != 0) | (first[-1] != self.size) | (first[1:] < first[:-1]).any():
            raise ValueError(f"indptr must run from 0 to the {self.size} entries, and never decrease")
        for axis in (1,) if self.is_compressed else (0, 1):
            x, extent = self.arrays[axis], self.shape[axis]
            if ((x < 0) | (x >= extent)).any():
                index = int(x.min()) if x.min() < 0 else int(x.max())
                raise ValueError(f"{names[axis]} holds {index}, which is outside an axis of length {extent}")

    @cached_property
    def coordinates(self) -> tuple[Array, Array]:
        if not self.is_compressed:
            return self.arrays
        indptr, indices = self.arrays
        entries = xp.arange(self.size, dtype=indptr.dtype, device=indptr.device)
        return xp.searchsorted(indptr[1:], entries, "right").astype(index_dtype(*self.shape)), indices

    def lines(self, axis: int, data: Array) -> tuple[Lines, Array]:
        """The entries grouped by their index on an axis, and their values in that order."""
        if axis not in self._lines:
            if self.is_compressed and axis == 0:
                self._lines[axis] = Lines(*self.arrays), None
            else:
                major, minor = self.coordinates[axis], self.coordinates[1 - axis]
                by_line = xp.argsort(major, stable=True)
                indptr = pointers(major[by_line].astype("int64"), self.shape[axis])
                self._lines[axis] = Lines(indptr, minor[by_line]), by_line
        lines, order = self._lines[axis]
        if order is None:
            return lines, data
        if axis not in self._values or not self._values[axis][0].holds(data):
            self._values[axis] = Version(data), data[order]
        return lines, self._values[axis][1]


def merged(major: Array, minor: Array, shape: tuple[int, int], *values: Array) -> list[Array]:
    """Sort entries by both coordinates, and add up those at one place. Gives the coordinates and values."""
    if not major.size:
        return [x.copy() for x in (major, minor, *values)]
    if shape[0] * shape[1] < 2**63:
        order = xp.argsort(major.astype("int64") * shape[1] + minor.astype("int64"), stable=True)
    else:
        order = xp.argsort(minor, stable=True)
        order = order[xp.argsort(major[order], stable=True)]
    major, minor = major[order], minor[order]
    is_first = xp.ones(major.size, bool, device=major.device)
    is_first[1:] = (major[1:] != major[:-1]) | (minor[1:] != minor[:-1])
    starts = xp.flatnonzero(is_first)
    if starts.size == major.size:
        return [major, minor, *(x[order] for x in values)]
    return [major[starts], minor[starts], *(xp.add.reduceat(x[order], starts, dtype=x.dtype) for x in values)]
