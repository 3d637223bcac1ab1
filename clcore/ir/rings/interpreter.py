"""The interpreter's methods for the ring ops.

Copies and products complete at once here, but are asynchronous on a device. The checks fail any kernel whose
result could depend on that difference.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from clcore.ir.fragments import BLOCK, WGMMA_WIDTH, wgmma_layout
from clcore.ir.kernel import Kernel, Op, RingShape
from clcore.ir.reference import NDArray


class _Tensor(NamedTuple):
    data: NDArray
    layout: NDArray  # For each work-group: the start, two strides and three sizes.


class _Ring:
    """The state of a ring. The first two axes of each array are the work-group and the stage."""

    def __init__(self, groups: int, shape: RingShape) -> None:
        self.stages = shape.stages
        self.data = np.zeros((groups, shape.stages, shape.blocks, BLOCK, BLOCK), np.float32)
        self.fetched = np.ones((groups, shape.stages, shape.blocks), bool)
        self.turn = np.tile(np.arange(-shape.stages, 0), (groups, 1))
        self.arrived = np.ones((groups, shape.stages), bool)
        self.in_use = np.zeros((groups, shape.stages), bool)
        self.last_product = np.zeros((groups, shape.stages), np.int64)  # Products are numbered from 1.


class RingOps:
    kernel: Kernel
    position: int
    groups: int
    group: NDArray
    items: NDArray
    active: NDArray
    values: list[Any]

    def _fail_where(self, bad: NDArray, message: str, detail: Any = 0, error: type = RuntimeError) -> None:
        raise NotImplementedError

    def _start_rings(self) -> None:
        self.rings: list[_Ring] = []
        # Counts of products, by work-group.
        self.started, self.finished = np.zeros((2, self.groups), np.int64)

    def _release_stages(self, arrived: NDArray) -> None:
        for ring in self.rings:
            ring.in_use[arrived] &= (ring.last_product > self.finished[:, None])[arrived]

    def _check_products_done(self, last_product: NDArray | None) -> None:
        if last_product is not None:
            self._fail_where(
                (last_product > self.finished)[self.group], "a wgmma may still be adding to this"
            )

    def _check_fetches_done(self) -> None:
        self.position = len(self.kernel.ops) - 1
        for ring in self.rings:
            self._fail_where(
                ~np.asarray(ring.arrived.all(axis=1))[self.group],
                "the kernel ends with a fetch not waited for",
            )

    def _shared(self, value: NDArray, width: int) -> NDArray:
        """Check that each run of `width` work-items has the same operand, and return it once for each run."""
        rows = np.broadcast_to(value[:, 0], self.items.shape).reshape(-1, width)
        self._fail_where((rows != rows[:, :1]).ravel(), f"an operand differs among {width} work-items")
        return rows[:, 0].astype(np.int64)

    def _by_group(self, value: NDArray) -> NDArray:
        return self._shared(value, len(self.items) // self.groups)

    def _stage(self, ring: _Ring, turn: NDArray) -> tuple[NDArray, tuple[NDArray, NDArray], NDArray]:
        """Return, for each work-group, the turn, the index of its stage, and whether the group is active."""
        turn = self._by_group(turn)
        return turn, (np.arange(self.groups), turn % ring.stages), self.active.reshape(self.groups, -1)[:, 0]

    def _ring(self, op: Op) -> _Ring:
        self.rings.append(_Ring(self.groups, op.attr))
        return self.rings[-1]

    def _tensor(self, op: Op, source: Any, scratch: Any, *numbers: NDArray) -> _Tensor:
        at, *layout = map(self._by_group, numbers)
        start, *strides = layout[:3]
        sizes = np.array(layout[3:])
        end = start + (strides * (sizes[:2] - 1)).sum(axis=0) + sizes[2]
        unaligned = (at % 16 != 0) | (np.array(layout[:3]) % 8 != 0).any(axis=0)
        self._fail_where(unaligned[self.group], "the scratch, the start or a stride is not aligned")
        self._fail_where(np.min(layout[1:], axis=0)[self.group] < 1, "a size or a stride is not positive")
        outside = (at < 0) | (at + 16 > scratch.size) | (start < 0) | (end > source.size)
        self._fail_where(outside[self.group], "the tensor or its scratch is out of bounds")
        return _Tensor(source.data, np.array(layout).T)

    def _fetch_block(self, op: Op, ring: _Ring, tensor: _Tensor, turn: NDArray, *corner: NDArray) -> None:
        turn, at, active = self._stage(ring, turn)
        opens = ring.arrived[at] & (ring.turn[at] + ring.stages == turn)
        continues = (ring.turn[at] == turn) & ~ring.fetched[at][:, op.attr]
        self._fail_where(~(opens | continues)[self.group], "turn {} cannot fetch this now", turn[self.group])
        self._fail_where(
            ring.in_use[at][self.group], "the stage may still be in use: wait, then add a barrier"
        )
        corners = np.array([self._by_group(axis) for axis in corner]).T
        for group in np.flatnonzero(active):
            stage, (z, y, x) = (group, at[1][group]), corners[group]
            if opens[group]:
                ring.turn[stage], ring.arrived[stage], ring.fetched[stage] = turn[group], False, False
            start, z_stride, y_stride, depth, height, width = tensor.layout[group]
            y, x = y + np.arange(BLOCK)[:, None], x + np.arange(BLOCK)
            inside = (0 <= z < depth) & (y >= 0) & (y < height) & (x >= 0) & (x < width)
            ring.fetched[stage][op.attr], block = True, ring.data[stage][op.attr]
            block[:], block[inside] = 0, tensor.data[(start + z * z_stride + y * y_stride + x)[inside]]

    def _wait_blocks(self, op: Op, ring: _Ring, turn: NDArray) -> None:
        turn, at, active = self._stage(ring, turn)
        coming = (ring.turn[at] == turn) & ring.fetched[at].all(axis=1)
        self._fail_where(~coming[self.group], "turn {} has not fetched every block", turn[self.group])
        ring.arrived[at] |= active
        ring.in_use[at] |= active

    def _wgmma(self, op: Op, sums: Any, ring: _Ring, turn: NDArray, *blocks: NDArray) -> None:
        turn, at, active = self._stage(ring, turn)
        ready = (ring.turn[at] == turn) & ring.arrived[at]
        self._fail_where(~ready[self.group], "turn {} has not waited for its blocks", turn[self.group])
        self.started += active
        sums.last_product = self.started.copy()
        ring.in_use[at] |= active
        ring.last_product[at] = np.where(active, self.started, ring.last_product[at])
        a, b = (self._shared(block, WGMMA_WIDTH) for block in blocks)
        count = sums.size * 2 // BLOCK
        outside = np.maximum(a + 1, b + count) > ring.data.shape[2]
        self._fail_where(np.repeat(outside, WGMMA_WIDTH), "a block is past the end of the stage")
        rows, columns = wgmma_layout(np.arange(WGMMA_WIDTH)[:, None], np.arange(sums.size))
        totals = sums.data.reshape(-1, WGMMA_WIDTH, sums.size)
        for team, group in enumerate(self.group[::WGMMA_WIDTH]):
            if active[group]:
                stage = ring.data[group, at[1][group]]
                left, right = (
                    np.concatenate(part.transpose(0, 2, 1) if transposed else part)
                    for part, transposed in zip(
                        (stage[a[team], None], stage[b[team] :][:count]), op.attr, strict=True
                    )
                )
                totals[team] += (left @ right.T)[rows, columns]

    def _wait_wgmma(self, op: Op, sums: Any) -> None:
        active = self.active.reshape(self.groups, -1)[:, 0]
        self.finished[active] = np.maximum(self.finished, self.started - op.attr)[active]
