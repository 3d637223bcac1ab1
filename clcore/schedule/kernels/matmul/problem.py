"""A contraction seen as a batch of (m x k) @ (k x n) products, each of whose four indices may span axes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from clcore.schedule.graph import Node
from clcore.schedule.plans import View
from clcore.schedule.sizes import merge_axes

MAX_EXTENT = (1 << 30) - 1  # Each index, with a tile's overhang, fits int32.
_MAX_AXES = 14  # Their sizes and strides fit in a kernel's arguments, beside an epilogue's.

# Below these a tile is mostly padding, and a plain multiply-and-reduce is as fast.
_MIN_SIDE, _MIN_AREA, _MIN_DEPTH, _MIN_VOLUME = 4, 64, 4, 2048


class Axis(NamedTuple):
    size: int
    a: int  # The strides, in elements.
    b: int


Axes = tuple[Axis, ...]  # The outermost first. Never empty.


def extent(axes: Axes) -> int:
    return math.prod(axis.size for axis in axes)


def _collapse(axes: Iterable[Axis]) -> Axes:
    merged = merge_axes([(axis.size, (axis.a, axis.b)) for axis in axes])
    return tuple(Axis(size, *strides) for size, strides in merged) or (Axis(1, 0, 0),)


def _kept_axes(node: Node, a: Sequence[int], b: Sequence[int]) -> tuple[tuple[int, ...], ...]:
    """The numbers of the batch, m and n axes."""
    kept = [at for at, size in enumerate(node.shape) if size > 1]
    return (
        tuple(at for at in kept if bool(a[at]) == bool(b[at])),
        tuple(at for at in kept if a[at] and not b[at]),
        tuple(at for at in kept if b[at] and not a[at]),
    )


def is_matmul(node: Node) -> bool:
    """Whether a contraction is worth a matrix kernel."""
    kept = _kept_axes(node, *(edge.strides for edge in node.inputs))
    batch, m, n = (math.prod(node.shape[at] for at in axes) for axes in kept)
    k = math.prod(node.reduced)
    return (
        min(m, n) >= _MIN_SIDE
        and m * n >= _MIN_AREA
        and k >= _MIN_DEPTH
        and m * n * k >= _MIN_VOLUME
        and max(m, n, k, batch * m * n // _MIN_SIDE**2) <= MAX_EXTENT
        and sum(size > 1 for size in node.domain) <= _MAX_AXES
    )


class Problem(NamedTuple):
    dtype: str
    a: View
    b: View
    kept: tuple[tuple[int, ...], ...]  # The node's axes that make up the batch, m and n.
    batch_axes: Axes
    m_axes: Axes
    n_axes: Axes
    k_axes: Axes
    is_padded: bool = False  # Whether a vector may overhang the end of a line, and finds zeros there.

    @classmethod
    def of(cls, node: Node, a: View, b: View) -> Problem:
        batch, m, n = _kept_axes(node, a.strides, b.strides)
        if m[-1:] > n[-1:]:  # Vectors run along n, so that is where the result should be contiguous.
            a, b, m, n = b, a, n, m
        axes = [Axis(*facts) for facts in zip(node.domain, a.strides, b.strides, strict=True)]
        # The order of a sum is ours to choose, and this one gives the longest runs.
        summed = sorted(axes[len(node.shape) :], key=lambda axis: -abs(axis.a) - abs(axis.b))
        batch_axes, m_axes, n_axes = (_collapse(axes[at] for at in numbers) for numbers in (batch, m, n))
        return cls(node.dtype, a, b, (batch, m, n), batch_axes, m_axes, n_axes, _collapse(summed))

    @property
    def groups(self) -> tuple[Axes, Axes, Axes, Axes]:
        return self.batch_axes, self.m_axes, self.n_axes, self.k_axes

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        batch, m, n, k = map(extent, self.groups)
        return batch, m, n, k

    def name(self, kernel: str) -> str:
        """What a tuner files its answer under: problems within a factor of two on each side share one."""
        return f"{kernel} {self.dtype} " + "x".join(str(1 << (size - 1).bit_length()) for size in self.sizes)
