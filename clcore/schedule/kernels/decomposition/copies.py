"""The elementwise kernels that fill, scale and rearrange matrices between the steps of a decomposition."""

from __future__ import annotations

from clcore import ir
from clcore.schedule.kernels.decomposition.numbers import Number, conj, real, rescaled, select
from clcore.schedule.kernels.decomposition.stacks import kernel
from clcore.schedule.kernels.decomposition.team import Matrix, Team


def hermitian(lower: Matrix, row: ir.Value, column: ir.Value) -> Number:
    """An element of the Hermitian matrix that has this lower triangle."""
    x = lower[ir.maximum(row, column), ir.minimum(row, column)]
    return select(row == column, real(x), select(row > column, x, conj(x)))


@kernel
def copy(team: Team, target: Matrix, source: Matrix, conjugates: ir.Value) -> None:
    with team.grid(target.rows, target.columns) as at:
        target[at] = select(conjugates != 0, conj(source[at]), source[at])


@kernel
def rescale(team: Team, target: Matrix, source: Matrix, largest: Matrix, direction: ir.Value) -> None:
    """numbers.rescaled, by columns. What lies outside the source is zero."""
    with team.grid(target.rows, target.columns) as (i, j):
        is_inside = (i < source.rows) & (j < source.columns)
        x = source.load((i, j), is_inside)
        target[i, j] = rescaled(x, largest.load(j, is_inside), direction.astype("int32"))


@kernel
def mirror(team: Team, target: Matrix, source: Matrix) -> None:
    with team.grid(target.rows, target.columns) as at:
        target[at] = hermitian(source, *at)
