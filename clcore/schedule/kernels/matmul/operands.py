"""The parameters that all matrix kernels start with, and the addressing of their operands."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from clcore import ir
from clcore.ir.dtypes import part_dtype
from clcore.schedule.emit.loops import declare_counts, unravel
from clcore.schedule.kernels.matmul import numbers
from clcore.schedule.kernels.matmul.numbers import Number
from clcore.schedule.kernels.matmul.problem import MAX_EXTENT, Axes, Problem, extent
from clcore.schedule.plans import Argument, Memory, Offset
from clcore.schedule.sizes import gcd

Side = Literal["a", "b"]

# For the batch, m, n and k axes: the strides that can be other than zero.
_STRIDES = {"batch": "ab", "m": "a", "n": "b", "k": "ab"}


class Access(NamedTuple):
    """How a kernel reads one operand. Its `outer` index is m for a, and n for b."""

    along_k: bool  # Whether neighbours along k are closer in memory than neighbours along the outer index.
    unit: bool  # Whether the closer ones are adjacent.
    lanes: int = 1  # Every run of this many that starts at a multiple of it is whole, adjacent and aligned.

    def __str__(self) -> str:
        return f"along {'k' if self.along_k else 'outer'}" + f" x{self.lanes}" * (self.lanes > 1)


def access(problem: Problem, side: Side, lanes: int = 1) -> Access:
    """The access to an operand, with aligned vectors of `lanes` if its layout allows them."""
    outer = problem.m_axes if side == "a" else problem.n_axes
    k_step, outer_step = (abs(getattr(axes[-1], side)) or math.inf for axes in (problem.k_axes, outer))
    along_k = k_step < outer_step
    inner = (problem.k_axes if along_k else outer)[-1]
    if getattr(inner, side) != 1:
        return Access(along_k, unit=False)
    others = [getattr(axis, side) for axes in problem.groups for axis in axes if axis is not inner]
    length = 0 if problem.is_padded else inner.size
    whole = gcd(getattr(problem, side).alignment, length, *others) % lanes == 0
    return Access(along_k, unit=True, lanes=lanes if whole else 1)


class Form(NamedTuple):
    """What a kernel's source needs to know of a problem."""

    dtype: str
    ranks: tuple[int, ...]  # The number of axes in the batch, m, n and k.
    a: Access
    b: Access

    @classmethod
    def of(cls, problem: Problem, lanes: int = 1) -> Form:
        ranks = tuple(map(len, problem.groups))
        return cls(problem.dtype, ranks, access(problem, "a", lanes), access(problem, "b", lanes))

    def __str__(self) -> str:
        return f"{self.dtype}, a {self.a}, b {self.b}"


def operand_arguments(problem: Problem) -> list[Argument]:
    """The arguments for the parameters that `Operands` declares."""
    arguments: list[Argument] = []
    for view in (problem.a, problem.b):
        arguments += [Memory(view.slot), Offset(view.slot, view.offset)]
    for axes, sides in zip(problem.groups, _STRIDES.values(), strict=True):
        arguments += _index_arguments(axes, sides)
    return arguments


def _index_arguments(axes: Axes, sides: str) -> list[int]:
    sizes = [extent(axes), *(axis.size for axis in axes[1:])]
    return sizes + [getattr(axis, side) for side in sides for axis in axes]


class Index:
    """One of the four indices, inside a kernel."""

    def __init__(self, build: ir.Builder, name: str, rank: int) -> None:
        self.size, *self._inner_sizes = declare_counts(build, [name] * rank, MAX_EXTENT)
        self.strides: dict[str, list[ir.Operand]] = {
            side: [build.scalar(f"{side}_{name}_stride", "int64") for _ in range(rank)]
            for side in _STRIDES[name]
        }

    def offset(self, side: str, index: ir.Value) -> ir.Value:
        """How many elements into a or b the value `index` leads."""
        pairs = zip(unravel(index, self._inner_sizes, 2 * MAX_EXTENT), self.strides[side], strict=True)
        first, *others = [coordinate.astype("int64") * stride for coordinate, stride in pairs]
        return sum(others, first)

    def clamp(self, index: ir.Value, lanes: int = 1) -> ir.Value:
        """An index that is safe to read `lanes` from. What a tile computes past the edge is never stored."""
        return ir.minimum(index, (self.size - 1) // lanes * lanes)


class Matrix:
    """One operand of one product of the batch."""

    def __init__(self, operands: Operands, side: Side, batch: ir.Value) -> None:
        self.dtype, self.side = operands.form.dtype, side
        self.access: Access = getattr(operands.form, side)
        self.outer, self.k = operands.m if side == "a" else operands.n, operands.k
        self.array, offset = operands.buffers[side]
        self._start = offset + operands.batch.offset(side, batch)

    @property
    def is_adjacent(self) -> bool:
        """Whether any run of elements in the direction of the access is adjacent in memory."""
        return (
            self.access.unit and len((self.k if self.access.along_k else self.outer).strides[self.side]) == 1
        )

    def position(self, outer: ir.Value, k: ir.Value) -> ir.Value:
        return self._start + self.outer.offset(self.side, outer) + self.k.offset(self.side, k)

    def distance(self, old_k: ir.Value, new_k: ir.Value, step: ir.Value) -> ir.Value:
        """From the element at `old_k + step` to that at `new_k + step`."""
        if len(self.k.strides[self.side]) == 1:
            return self.k.offset(self.side, new_k - old_k)
        return self.k.offset(self.side, new_k + step) - self.k.offset(self.side, old_k + step)

    def load(self, outer: ir.Value, k: ir.Value, lanes: int = 1) -> Number:
        return numbers.load(self.array, self.dtype, self.position(outer, k), lanes)


class Operands:
    def __init__(self, build: ir.Builder, form: Form, held_as: str | None = None) -> None:
        """`held_as` is the buffers' dtype, for a kernel that moves several elements in one."""
        self.form = form
        self.buffers = {
            side: (
                build.buffer(side, held_as or part_dtype(form.dtype), readonly=True, restrict=True),
                build.scalar(f"{side}_offset", "int64"),
            )
            for side in "ab"
        }
        self.batch, self.m, self.n, self.k = (
            Index(build, name, rank) for name, rank in zip(_STRIDES, form.ranks, strict=True)
        )
        for side, how, outer in (("a", form.a, self.m), ("b", form.b, self.n)):
            if how.unit:
                (self.k if how.along_k else outer).strides[side][-1] = 1

    def matrices(self, batch: ir.Value) -> tuple[Matrix, Matrix]:
        return Matrix(self, "a", batch), Matrix(self, "b", batch)
