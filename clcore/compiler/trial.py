"""Runs plans for one graph on copies of its inputs, to time them and to compare their results."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clcore.ir.dtypes import ITEMSIZES, part_dtype
from clcore.runtime.memory import Buffer
from clcore.schedule.graph import Graph
from clcore.schedule.plans import Argument, Memory, Offset, Plan, Scalar

if TYPE_CHECKING:
    from clcore.compiler.planner import Leaves
    from clcore.runtime.kernel import Kernel
    from clcore.runtime.queue import Queue

# What one more launch costs the host, which the device's clock does not show.
_LAUNCH_SECONDS = 3e-6


class Trial:
    """Holds device memory until it is dropped. It never writes to the buffers that it was given."""

    def __init__(self, queue: Queue, graph: Graph, leaves: Leaves) -> None:
        self.graph, self._queue = graph, queue
        copies = {id(buffer): buffer for buffer, _, _ in leaves.values() if buffer is not None}
        copies = {key: self._copy(buffer) for key, buffer in copies.items()}
        self._inputs = {slot: copies[id(leaf[0])] for slot, leaf in leaves.items() if leaf[0] is not None}
        self._offsets = {slot: offset for slot, (_, offset, _) in leaves.items()}
        self._values = {slot: value for slot, (_, _, value) in leaves.items()}
        self._target = graph.nodes[-1].inputs[0].source if graph.nodes[-1].kind == "write" else None
        self._memory: dict[int, Buffer] = {}

    def _copy(self, buffer: Buffer) -> Buffer:
        copy = Buffer(self._queue.context, buffer.nbytes)
        self._queue.copy(buffer, copy)
        return copy

    def free_results(self) -> None:
        """Free all but the inputs."""
        self._memory.clear()

    def _argument(self, argument: Argument) -> Any:
        if isinstance(argument, Memory):
            return (self._memory if argument.slot in self._memory else self._inputs)[argument.slot]
        if isinstance(argument, Offset):
            return self._offsets.get(argument.slot, 0) + argument.plus
        if isinstance(argument, Scalar):
            dtype = part_dtype(self.graph.nodes[argument.slot].dtype)
            return np.frombuffer(self._values[argument.slot], dtype)[argument.part]
        return argument

    def _allocate(self, plan: Plan) -> None:
        sizes = dict(plan.allocations)
        if self._target is not None:
            sizes[self._target] = self._inputs[self._target].nbytes
        for slot, nbytes in sizes.items():
            if slot not in self._memory or self._memory[slot].nbytes < nbytes:
                self._memory[slot] = Buffer(self._queue.context, nbytes)

    def seconds(self, plan: Plan, kernels: list[Kernel], runs: int) -> list[float]:
        """The time of each of so many runs."""
        self._allocate(plan)
        steps = [
            partial(
                kernel,
                self._queue,
                launch.global_size,
                launch.local_size,
                *map(self._argument, launch.arguments),
            )
            for kernel, launch in zip(kernels, plan.launches, strict=True)
        ]
        events: list[list[Any]] = []
        for _ in range(runs):
            # What a run writes may be what it reads, and positions were checked only as they first were.
            if self._target is not None:
                self._queue.copy(self._inputs[self._target], self._memory[self._target])
            events.append([step(event=True) for step in steps])
        self._queue.finish()
        return [sum(event.duration_ns * 1e-9 + _LAUNCH_SECONDS for event in run) for run in events]

    def results(self, plan: Plan, kernels: list[Kernel]) -> list[NDArray[Any]]:
        """The graph's outputs, or all the memory that it writes into."""
        self._allocate(plan)
        for buffer in self._memory.values():  # An earlier run's right answer must not pass for this one's.
            self._queue.fill(buffer, np.uint8(0xFF))
        self.seconds(plan, kernels, 1)
        found = []
        for slot in self.graph.outputs if self._target is None else [self._target]:
            dtype, buffer = self.graph.nodes[slot].dtype, self._memory[slot]
            raw = np.empty(buffer.nbytes // ITEMSIZES[dtype] * ITEMSIZES[dtype], np.uint8)
            self._queue.read(buffer, raw)
            found.append(raw.view(part_dtype(dtype)))
        return found

    def agree(self, found: list[NDArray[Any]], expected: list[NDArray[Any]]) -> bool:
        """Whether they differ by no more than another order of summing explains."""
        floats = {part_dtype(node.dtype) for node in self.graph.nodes if part_dtype(node.dtype).kind == "f"}
        tolerance = max([float(np.spacing(np.ones((), dtype))) ** 0.5 for dtype in floats], default=0.0)
        return all(_close(one, other, tolerance) for one, other in zip(found, expected, strict=True))


def _close(found: NDArray[Any], expected: NDArray[Any], tolerance: float) -> bool:
    differs = (found.view(f"u{found.itemsize}") != expected.view(f"u{found.itemsize}")).nonzero()
    if not differs[0].size or "float" not in found.dtype.name:
        return not differs[0].size
    with np.errstate(all="ignore"):
        found, expected = found[differs].astype(np.float64), expected[differs].astype(np.float64)
        # A sum that cancels keeps the error of its terms, whose size the other sums suggest.
        sizes = abs(expected[np.isfinite(expected)])
        typical = np.median(sizes) if sizes.size else 0.0
        return bool(np.allclose(found, expected, tolerance, tolerance * typical, equal_nan=True))
