"""Views of pending values, as index arithmetic: where a node's inputs lie, given where it is read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from clcore.schedule.graph import Edge
from clcore.schedule.sizes import dense_strides


class AffineIndex(NamedTuple):
    """At loop coordinates c, element number `offset + sum(strides * c)`. Extent 1 goes with stride 0."""

    strides: tuple[int, ...]
    offset: int = 0


class Split(NamedTuple):
    """A loop axis must become two, the inner of extent `inner`, before a view has strides over the loop."""

    axis: int
    inner: int


def covers_once(index: AffineIndex, loop: Sequence[int], size: int) -> bool:
    """Whether the axes on which `index` moves visit each of `size` elements exactly once."""
    step = 1
    for stride, extent in sorted(zip(map(abs, index.strides), loop, strict=True)):
        if stride:
            if stride != step:
                return False
            step *= extent
    return step == size


def follow(
    index: AffineIndex, loop: Sequence[int], domain: Sequence[int], edge: Edge
) -> AffineIndex | Split | None:
    """The index in an edge's source for an index in its node's domain. None if no strides describe it."""
    extents: list[int] = []
    steps: list[int] = []
    for extent, step in zip(domain, edge.strides, strict=True):
        if extent > 1:
            if steps and steps[-1] == step * extent:
                steps.pop()
                extent *= extents.pop()
            extents.append(extent)
            steps.append(step)
    if len(steps) <= 1:
        step = steps[0] if steps else 0
        strides = index.strides if step == 1 else tuple([stride * step for stride in index.strides])
        return AffineIndex(strides, edge.offset + index.offset * step)

    # One step along a loop axis moves the domain's coordinates by some amount. The same holds for all steps,
    # provided that no coordinate leaves its range, which would be a carry.
    origin = _unravel(index.offset, extents)
    lows, highs = origin.copy(), origin.copy()
    found = []
    for axis, (count, stride) in enumerate(zip(loop, index.strides, strict=True)):
        total = 0
        if stride:
            for at, coordinate in enumerate(_unravel(index.offset + stride, extents)):
                move = coordinate - origin[at]
                total += move * steps[at]
                (highs if move > 0 else lows)[at] += move * (count - 1)
                if lows[at] < 0 or highs[at] >= extents[at]:
                    inner, rest = divmod(extents[at], abs(move))
                    return (
                        Split(axis, inner) if not rest and 1 < inner < count and count % inner == 0 else None
                    )
        found.append(total)
    start = sum([coordinate * step for coordinate, step in zip(origin, steps, strict=True)])
    return AffineIndex(tuple(found), edge.offset + start)


def _unravel(number: int, extents: Sequence[int]) -> list[int]:
    coordinates = [0] * len(extents)
    for axis in range(len(extents) - 1, -1, -1):
        number, coordinates[axis] = divmod(number, extents[axis])
    return coordinates


class Loop(NamedTuple):
    """A kernel's iterations, and where in them it stores each of its roots."""

    shape: tuple[int, ...]
    roots: tuple[tuple[int, AffineIndex], ...]
    row_rank: int = 0  # The last axes, over which reductions run.

    @classmethod
    def over(cls, number: int, shape: Sequence[int]) -> Loop:
        shape = tuple([extent for extent in shape if extent > 1])
        return cls(shape, ((number, AffineIndex(dense_strides(shape))),))

    @property
    def first_row(self) -> int:
        return len(self.shape) - self.row_rank

    def split(self, axis: int, inner: int) -> Loop:
        shape = (*self.shape[:axis], self.shape[axis] // inner, inner, *self.shape[axis + 1 :])
        roots = [
            (number, AffineIndex((*strides[:axis], strides[axis] * inner, *strides[axis:]), offset))
            for number, (strides, offset) in self.roots
        ]
        return Loop(shape, tuple(roots), self.row_rank + (axis >= self.first_row))

    def unrolled(self, axis: int) -> Loop:
        """The loop without one kept axis. Each root is then stored once for each coordinate on it."""
        roots = [
            (number, AffineIndex(strides[:axis] + strides[axis + 1 :], offset + at * strides[axis]))
            for number, (strides, offset) in self.roots
            for at in range(self.shape[axis])
        ]
        return Loop(self.shape[:axis] + self.shape[axis + 1 :], tuple(dict.fromkeys(roots)), self.row_rank)

    def with_row(self, axes: Sequence[int]) -> Loop:
        """The loop with some of its axes moved last, to be the row that is reduced."""
        order = [axis for axis in range(len(self.shape)) if axis not in axes] + list(axes)
        roots = [
            (number, AffineIndex(tuple([strides[axis] for axis in order]), offset))
            for number, (strides, offset) in self.roots
        ]
        return Loop(tuple([self.shape[axis] for axis in order]), tuple(roots), len(axes))

    def with_new_row(self, extents: Sequence[int]) -> Loop:
        row = tuple([extent for extent in extents if extent > 1]) or (1,)
        roots = [
            (number, AffineIndex(strides + (0,) * len(row), offset))
            for number, (strides, offset) in self.roots
        ]
        return Loop(self.shape + row, tuple(roots), len(row))
