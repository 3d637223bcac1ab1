"""The planner's answer: launches over numbered slots of memory, as plain data.

Slot n, for each node n of the graph, is that node's value: a buffer leaf's own memory, or new memory for a
node that the plan stores. Higher slots are scratch.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES
from clcore.schedule.graph import Graph
from clcore.schedule.sizes import dense_strides, gcd, maximum

Record = TypeVar("Record")


@dataclass(frozen=True, kw_only=True)
class Machine:
    """The facts that schedules are chosen from. Sizes of memory are in bytes."""

    is_gpu: bool = False
    compute_units: int = 2
    max_work_group_size: int = 256
    local_mem_size: int = 32 << 10  # What a kernel's own arrays may take.
    registers: int | None = None  # The 32-bit words that a GPU's work-item should keep to, if they are few.
    sub_group: int = 32  # The most work-items of a GPU that should combine their values in one step.
    longest_walk: int | None = None  # A work-item's most serial steps, if a long kernel gets the GPU reset.
    vector_bytes: int = 32  # The width of a CPU's vector registers.
    max_parameter_size: int = 1024
    max_alloc_size: int = 1 << 30
    int64_atomics: bool = True
    ptx: int = 0  # NVIDIA's compute capability, such as 90. 0 elsewhere, and with the vendor path off.
    has_fast_float64: bool = False  # Whether its tensor cores multiply float64 faster than it can float32.

    @property
    def most_local_mem(self) -> int:
        """What the arrays of a kernel may take if it needs a compute unit to itself."""
        return 227 << 10 if self.ptx == 90 else self.local_mem_size

    @property
    def alignment_bytes(self) -> int:
        """The most alignment that a schedule looks for in a buffer: a vector's, or a Hopper sector's."""
        return 32 if self.ptx == 90 else 16 if self.is_gpu else 1


class KernelSpec(Protocol):
    """All that decides a kernel's source, as a frozen, hashable record. It holds no address, offset or scalar
    value, and no size unless speed needs it, so that few kernels serve many plans. str() gives its schedule.
    """

    def build(self) -> ir.Kernel: ...


class Memory(NamedTuple):
    """The argument for a buffer parameter: the start of a slot."""

    slot: int


class Offset(NamedTuple):
    """An int64 argument: `plus`, added to the run's offset if the slot is a buffer or index leaf."""

    slot: int
    plus: int = 0


class Scalar(NamedTuple):
    """The value of a scalar leaf. Of a complex one, part 0 is the real and part 1 the imaginary."""

    slot: int
    part: int = 0


Argument: TypeAlias = Memory | Offset | Scalar | int | float


class Launch(NamedTuple):
    spec: KernelSpec
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    arguments: tuple[Argument, ...]


class View(NamedTuple):
    """Strided elements of a slot, for a kernel that takes its operand from memory."""

    slot: int
    dtype: str
    strides: tuple[int, ...]
    offset: int = 0  # Pass it as Offset(slot, offset).
    alignment: int = 1  # In elements, of the whole offset.

    @classmethod
    def dense(cls, slot: int, dtype: str, shape: Sequence[int]) -> View:
        """The whole of a slot that the plan allocates."""
        return cls(slot, dtype, dense_strides(shape), 0, 128 // ITEMSIZES[dtype])

    def moved(self, distance: int) -> View:
        return self._replace(offset=self.offset + distance, alignment=gcd(self.alignment, distance))

    def sliced(self, axis: int, start: int, step: int) -> View:
        strides = (*self.strides[:axis], self.strides[axis] * step, *self.strides[axis + 1 :])
        return self.moved(start * self.strides[axis])._replace(strides=strides)


class Chooser(Protocol):
    """Gives the schedule to use: a small frozen dataclass of ints and bools.

    `problem` names the kernel, dtypes and size class. A tuner answers from records, or tries `others()`.
    """

    def __call__(
        self, problem: str, default: Record, others: Callable[[], Iterable[Record]], /
    ) -> Record: ...


def _default(problem: str, default: Record, others: Callable[[], Iterable[Record]]) -> Record:
    return default


@dataclass
class Plan:
    """A graph's launches, in order. Schedules append to it."""

    graph: Graph
    machine: Machine
    choose: Chooser = _default
    launches: list[Launch] = field(default_factory=list)
    allocations: dict[int, int] = field(default_factory=dict)  # The bytes of each new slot.

    def store(self, number: int) -> int:
        """The slot for a node's dense value, which the array keeps."""
        node = self.graph.nodes[number]
        self.allocations[number] = node.size * ITEMSIZES[node.dtype]
        return number

    def scratch(self, dtype: str, size: int) -> int:
        """A slot with undefined contents, which lasts from the first launch that uses it to the last."""
        slot = len(self.graph.nodes) + len(self.allocations)
        self.allocations[slot] = size * ITEMSIZES[dtype]
        return slot

    def result_view(self, number: int) -> View:
        node = self.graph.nodes[number]
        return View.dense(self.store(number), node.dtype, node.shape)

    def scratch_view(self, dtype: str, shape: Sequence[int]) -> View:
        return View.dense(self.scratch(dtype, math.prod(shape)), dtype, shape)

    def footprint(self, launch: Launch) -> int:
        """The bytes that a launch touches, counted once: all of a new slot, and a leaf's largest view."""
        slots = {each.slot for each in launch.arguments if isinstance(each, Memory)}
        sizes = {slot: self.allocations.get(slot, 0) for slot in slots}
        for node in self.graph.nodes:
            for position, edge in enumerate(node.inputs):
                if edge.source in slots and edge.source not in self.allocations:
                    is_indexed = position == 0 and 0 in node.row.direct
                    axes = zip(node.domain, edge.strides, strict=True)
                    count = math.prod(extent for extent, stride in axes if stride or is_indexed)
                    nbytes = count * ITEMSIZES[self.graph.nodes[edge.source].dtype]
                    sizes[edge.source] = maximum(sizes[edge.source], nbytes)
        return sum(sizes.values())

    def launch(
        self,
        spec: KernelSpec,
        global_size: Sequence[int],
        local_size: Sequence[int],
        arguments: Iterable[Argument],
    ) -> None:
        self.launches.append(Launch(spec, tuple(global_size), tuple(local_size), tuple(arguments)))
