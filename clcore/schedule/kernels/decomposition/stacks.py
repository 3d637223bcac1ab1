"""The planning side: stacks of matrices in a plan's memory, and the launches and products on them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from clcore import ir
from clcore.ir.dtypes import part_dtype
from clcore.schedule.expression import Terms
from clcore.schedule.kernels.decomposition.numbers import pairwise
from clcore.schedule.kernels.decomposition.team import MAX_EXTENT, SUB_GROUP, Matrix, Team
from clcore.schedule.kernels.heuristics import group_size
from clcore.schedule.kernels.matmul import multiply_into
from clcore.schedule.kernels.matmul.dmma import DmmaTiles
from clcore.schedule.kernels.matmul.gpu import Tiles
from clcore.schedule.kernels.reduce import schedule_reduction
from clcore.schedule.plans import Argument, Memory, Offset, Plan, View
from clcore.schedule.sizes import ceil_div, maximum, minimum

Body: TypeAlias = Callable[..., None]

# For each kind of matrix kernel, the tile of thin products, and the longest side that makes one thin.
_THIN_TILES = {Tiles(32, 32, 16, 4, 4): 256, DmmaTiles(32, 32, 2, 2, 4): 32}
_LEAST_GROUP, _LOCAL_BYTES = 8, 80  # The bytes are each member's.
_BODIES: dict[str, Body] = {}


def kernel(body: Body) -> Body:
    """Register a kernel's body. It takes a Team, then a Matrix for each Stack and a value for each int.

    Its keyword parameters are constants of its source. A matrix called `source` is read-only.
    """
    _BODIES[body.__name__] = body
    return body


@dataclass(frozen=True)
class MatrixKernel:
    name: str
    operands: tuple[tuple[str, bool], ...]  # Each one's dtype or "", and whether no other has its memory.
    group: int
    is_team: bool  # Whether work-groups share a matrix, rather than each work-item having its own.
    constants: tuple[tuple[str, int], ...]

    def __str__(self) -> str:
        workers = f"groups of {self.group}" if self.is_team else "a work-item for each matrix"
        return f"{self.name.replace('_', ' ')}, {self.operands[0][0]}, {workers}"

    def build(self) -> ir.Kernel:
        build, body = ir.Builder(self.name, local_size=self.group), _BODIES[self.name]
        count, teams = (build.scalar(name, "int64", bounds=(1, MAX_EXTENT)) for name in ("count", "teams"))
        lanes = build.scalar("lanes", "int64", bounds=(1, self.group))
        if self.is_team:
            group = ir.assume(build.group_id(0), 0, MAX_EXTENT)
            number, team = group // teams, Team(build, self.group, group % teams, teams, lanes)
        else:
            number, team = build.global_id(0), Team(build, 1, 0, 1, 1)
        operands = [
            Matrix(build, name, dtype, number, is_apart)
            if dtype
            else build.scalar(name, "int64", bounds=(-MAX_EXTENT, MAX_EXTENT))
            for name, (dtype, is_apart) in zip(
                list(inspect.signature(body).parameters)[1:], self.operands, strict=False
            )
        ]
        with build.when(number < count if not self.is_team else True):
            body(team, *operands, **dict(self.constants))
        return build.finish()


class Stack(NamedTuple):
    view: View
    matrices: int
    rows: int
    columns: int

    @classmethod
    def dense(cls, slot: int, dtype: str, count: int, rows: int, columns: int) -> Stack:
        view = View.dense(slot, dtype, ())._replace(strides=(rows * columns, columns, 1))
        return cls(view, count, rows, columns)

    @property
    def dtype(self) -> str:
        return self.view.dtype

    @property
    def real(self) -> str:
        return str(part_dtype(self.dtype))

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.matrices, self.rows, self.columns

    @property
    def T(self) -> Stack:
        step, down, across = self.view.strides
        return Stack(self.view._replace(strides=(step, across, down)), self.matrices, self.columns, self.rows)

    def block(self, rows: int, columns: int, top: int = 0, left: int = 0) -> Stack:
        _, down, across = self.view.strides
        return Stack(self.view.moved(top * down + left * across), self.matrices, rows, columns)

    def corner(self, top: int, left: int) -> Stack:
        """All from an element on, downwards and to the right."""
        return self.block(self.rows - top, self.columns - left, top, left)

    def cut(self, pieces: int) -> Stack:
        """One matrix as a stack of equal bands of its rows."""
        (_, down, across), rows = self.view.strides, self.rows // pieces
        return Stack(self.view._replace(strides=(rows * down, down, across)), pieces, rows, self.columns)

    def reshaped(self, count: int, rows: int, columns: int) -> Stack:
        """Another shape for a dense stack."""
        return Stack.dense(self.view.slot, self.dtype, count, rows, columns)


@kernel
def fill(team: Team, target: Matrix, diagonal: ir.Value) -> None:
    """Zeros, with a number on the diagonal."""
    with team.grid(target.rows, target.columns) as (i, j):
        target[i, j] = ir.select(i == j, diagonal, 0).astype(target.part)


@kernel
def add_up(team: Team, target: Matrix, source: Matrix, *, pieces: int) -> None:
    """The sum of matrices that lie under one another."""
    with team.grid(target.rows, target.columns) as (i, j):
        target[i, j] = pairwise([source[i + piece * target.rows, j] for piece in range(pieces)])


class Work:
    """Appends launches to a plan."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.machine = plan, plan.machine
        self.group = max(
            group_size(plan.machine, _LOCAL_BYTES, 256 if plan.machine.is_gpu else 32), _LEAST_GROUP
        )

    def scratch(self, dtype: str, count: int, rows: int, columns: int, *, woven: bool = False) -> Stack:
        """If `woven`, the same element of neighbouring matrices is adjacent in memory."""
        slot = self.plan.scratch(dtype, maximum(count * rows * columns, 1))
        stack = Stack.dense(slot, dtype, count, rows, columns)
        return (
            stack._replace(view=stack.view._replace(strides=(1, columns * count, count))) if woven else stack
        )

    def launch(
        self,
        body: Body,
        *operands: Stack | int,
        teams: int = 1,
        lanes: int = 8,
        group: int = 0,
        **constants: int,
    ) -> None:
        """Run `teams` work-groups for each matrix of the first operand or, with no teams, a work-item."""
        stacks = [each for each in operands if isinstance(each, Stack)]
        count, group = stacks[0].matrices, min(group or self.group, self.group)
        slots = [each.view.slot for each in stacks]
        arguments: list[Argument] = [count, maximum(teams, 1), minimum(lanes, group)]
        kinds = []
        for each in operands:
            if isinstance(each, Stack):
                slot, dtype, strides, offset, _ = each.view
                arguments += [Memory(slot), Offset(slot, offset), *strides, each.rows, each.columns]
                kinds.append((dtype, slots.count(slot) == 1))
            else:
                arguments.append(each)
                kinds.append(("", False))
        spec = MatrixKernel(body.__name__, tuple(kinds), group, teams > 0, tuple(constants.items()))
        self.plan.launch(spec, [(count * teams or ceil_div(count, group)) * group], [group], arguments)

    def zeros(self, dtype: str, count: int, rows: int, columns: int) -> Stack:
        stack = self.scratch(dtype, count, rows, columns)
        self.elementwise(fill, stack, 0)
        return stack

    def resident(self, count: int) -> int:
        """How many teams of each matrix may wait for each other, or 0. It relies on NVIDIA's memory model."""
        most = self.machine.compute_units // count
        return most if most > 1 and self.machine.ptx >= 70 else 0

    def teams_of_sub_groups(self, count: int) -> int:
        return ceil_div(count, max(self.group // SUB_GROUP, 1))

    def teams_for(self, count: int, pieces: int) -> int:
        """A team for each piece of a matrix's work, or as many as keep the device busy."""
        return maximum(minimum(pieces, ceil_div(8 * self.machine.compute_units, count)), 1)

    def elementwise(self, body: Body, target: Stack, *others: Stack | int, **constants: int) -> None:
        """Launch a kernel that goes over the grid of its first operand."""
        lanes = min(1 << (int(target.columns) - 1).bit_length(), self.group)
        teams = self.teams_for(target.matrices, ceil_div(target.rows, self.group // lanes))
        self.launch(body, target, *others, teams=teams, lanes=lanes, **constants)

    def _multiply(self, target: Stack, a: Stack, b: Stack, subtracts: bool) -> None:
        """Thin products all take one tile, so that a loop over shrinking panels needs few kernels."""

        def choose(problem: str, default: Any, others: Callable[[], Iterable[Any]]) -> Any:
            for tiles, thin in _THIN_TILES.items():
                if (
                    type(tiles) is type(default)
                    and min(*target.shape[1:], a.columns) <= thin
                    and tiles in others()
                ):
                    default = tiles
            return self.plan.choose(problem, default, others)

        plan = replace(self.plan, choose=choose)
        multiply_into(plan, target.view, a.view, b.view, target.shape, a.columns, subtracts=subtracts)

    def product(self, a: Stack, b: Stack, pieces: int = 1) -> Stack:
        """For one pair of matrices, each sum may be made in equal pieces, which rounds less."""
        target = self.scratch(a.dtype, a.matrices, a.rows, b.columns)
        if pieces == 1:
            self._multiply(target, a, b, False)
        else:
            partial = self.product(a.T.cut(pieces).T, b.cut(pieces))
            self.elementwise(add_up, target, partial.reshaped(1, pieces * a.rows, b.columns), pieces=pieces)
        return target

    def subtract_product(self, target: Stack, a: Stack, b: Stack) -> None:
        self._multiply(target, a, b, True)

    def largest(self, a: Stack, *, by_column: bool) -> Stack:
        """The largest magnitude in each column or in each matrix, as a row that has one for every column."""
        found = self.scratch(a.real, a.matrices, 1, a.columns if by_column else 1)
        a, step = a.T if by_column else a, found.view.strides[0]
        terms = Terms(a.shape, row_rank=1 if by_column else 2)
        sizes = terms.apply("abs", terms.load(a.view), dtype=a.real)
        target = found.view._replace(strides=(step, int(by_column), 0))
        schedule_reduction(self.plan, terms.stored(terms.apply("reduce", sizes, attribute="maximum"), target))
        return found._replace(view=found.view._replace(strides=(step, 0, int(by_column))))
