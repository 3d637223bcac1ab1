"""Householder's reduction of a Hermitian matrix to a real tridiagonal one.

Each column needs a product of the whole trailing matrix with a vector, and so a launch. That launch also
makes the previous column's update of rank 2, so the matrix is passed over once for each column.
"""

from __future__ import annotations

from clcore import ir
from clcore.schedule.kernels.decomposition.copies import fill
from clcore.schedule.kernels.decomposition.householder import PANEL, Reflectors
from clcore.schedule.kernels.decomposition.numbers import Number, conj, real, reflector, select, squared
from clcore.schedule.kernels.decomposition.stacks import Stack, Work, kernel
from clcore.schedule.kernels.decomposition.team import Cell, Matrix, Team
from clcore.schedule.sizes import ceil_div

_STRIP = 8  # Columns. A narrow strip gives many teams, and still reads whole sectors of memory.
_TAIL = 64  # One team takes so many columns at the end, in one launch.


@kernel
def tridiagonalize(
    team: Team,
    a: Matrix,
    vectors: Matrix,
    taus: Matrix,
    carried: Matrix,
    bands: Matrix,
    first: ir.Value,
    last: ir.Value,
) -> None:
    """Steps `first` to `last`. Every team finds the reflector, and updates its own strips of columns.

    A step leaves v and tau A v in two rows of `carried` for the next, whose own go to the other two.
    """
    build, n = team.build, a.rows
    with team.each(first, last) as j:
        old, new = (j & 1) * 2, (~j & 1) * 2

        def total(start: ir.Value, term: Number) -> Number:
            return team.overall(team.sum(a.part, start + team.member, n, term, team.size))

        before = taus.load(j - 1, j > 0)
        shift = total(j, lambda i: real(conj(carried[old + 1, i]) * carried[old, i] * before)) * -0.5

        def factors(i: ir.Value) -> tuple[Number, Number]:
            """The elements of v and w in the update A -= v w^H + w v^H."""
            v = carried[old, i]
            return v, carried[old + 1, i] + v * shift

        def updated(element: Number, row: Number, column: Number) -> Number:
            return element - (row[0] * conj(column[1]) + row[1] * conj(column[0]))

        pivot = factors(j)

        def in_column(i: ir.Value) -> Number:
            return updated(conj(a[j, i]), factors(i), pivot)

        alpha = select(j + 1 < n, in_column(ir.minimum(j + 1, n - 1)), 0)
        beta, tau, factor = reflector(alpha, total(j + 2, lambda i: squared(in_column(i))))
        with team.share(0, 1):
            bands[0, j], bands[1, j], taus[j] = real(in_column(j)), beta, tau

        def reflecting(i: ir.Value) -> Number:
            return select(i == j + 1, 1, in_column(i) * factor)

        with team.each(((j + 1) // team.lanes + team.place) * team.lanes, n, team.teams * team.lanes) as left:
            column, dot = left + team.lane, Cell(build, a.dtype)
            is_inside = (column > j) & (column < n)
            with build.when(is_inside):
                own = factors(column)

                def update(i: ir.Value, element: Number) -> None:
                    element = updated(element, factors(i), own)
                    dot.value += conj(element) * reflecting(i)
                    a[i, column] = element

                team.down_column(a, j + 1, n, column, update)
            product = team.in_lane(dot.value)
            with build.when(is_inside & (team.row == 0)):
                vectors[j, column] = carried[new, column] = reflecting(column)
                carried[new + 1, column] = product * tau
        team.meet()


def reduce_to_bands(work: Work, a: Stack) -> tuple[Stack, Reflectors]:
    """The rows of the diagonal and the subdiagonal, and the Q of a = Q T Q^H. It overwrites the matrices."""
    count, n, _ = a.shape
    q = Reflectors.blank(work, a.dtype, count, n, n, min(PANEL, work.group))
    bands, carried = work.scratch(a.real, count, 2, n), work.scratch(a.dtype, count, 4, n)
    work.elementwise(fill, carried, 0)
    operands, tail = (a, q.vectors, q.taus, carried, bands), max(n - _TAIL, 0)
    for j in range(tail):
        teams = work.teams_for(count, ceil_div(n - j, _STRIP))
        work.launch(tridiagonalize, *operands, j, j + 1, teams=teams, lanes=_STRIP)
    work.launch(tridiagonalize, *operands, tail, n, lanes=PANEL)
    return bands, q
