"""Blocked Householder QR. A panel's reflectors are applied together, by matrix products."""

from __future__ import annotations

from typing import NamedTuple

from clcore import ir
from clcore.schedule.kernels.decomposition.copies import copy, fill, rescale
from clcore.schedule.kernels.decomposition.numbers import conj, real, reflector, rescaled, select
from clcore.schedule.kernels.decomposition.stacks import Stack, Work, kernel
from clcore.schedule.kernels.decomposition.team import Matrix, Team
from clcore.schedule.sizes import ceil_div, ceil_power, round_up

PANEL = 32
_ROWS_PER_ITEM = 16


@kernel
def qr_panel(
    team: Team, a: Matrix, vectors: Matrix, taus: Matrix, sums: Matrix, first: ir.Value, last: ir.Value
) -> None:
    """Steps `first` to `last` on a panel that has a column for each lane. Each team has a band of rows.

    Step j reflects column j, and then sums the products of column j + 1, under the diagonal, with every
    column. Step -1 only sums. A step needs all teams' sums, so several teams take one step in a launch.
    The halves of `sums` take turns. Each has a row for each team, and then the row of the diagonal.
    """
    build, lane = team.build, team.lane
    band = (a.rows + team.teams - 1) // team.teams
    top, bottom = band * team.place, ir.minimum(band * (team.place + 1), a.rows)

    def reflect(j: ir.Value, half: ir.Value, dot: ir.Value, tail: ir.Value) -> None:
        beta, tau, factor = reflector(sums[half + team.teams, j], tail)
        weight = (sums[half + team.teams, lane] + conj(factor) * dot) * conj(tau)

        def update(i: ir.Value, element: ir.Value) -> None:
            v = select(i == j, 1, a.load((i, j), i != j) * factor)
            with build.when(lane > j):
                a[i, lane] = element - v * weight
            with build.otherwise():
                vectors[j, i] = v
                with build.when(i == j):
                    a[j, j], taus[j] = beta, tau

        with build.when(lane >= j):
            team.down_column(a, ir.maximum(top, j), bottom, lane, update)

    with team.each(first, last) as j:
        half, following = (j & 1) * (team.teams + 1), (~j & 1) * (team.teams + 1)
        known = ir.select(j < 0, 0, team.teams)
        dot = team.in_lane(team.sum(a.dtype, team.row, known, lambda at: sums[half + at, lane], team.depth))
        tail = team.from_lane(real(dot), ir.maximum(j, 0))
        with build.when(j >= 0):
            reflect(j, half, dot, tail)
        team.meet()
        column = ir.minimum(j + 1, a.columns - 1)
        start = ir.maximum(top, j + 2) + team.row
        dot = team.in_lane(
            team.sum(a.dtype, start, bottom, lambda i: conj(a[i, column]) * a[i, lane], team.depth)
        )
        with build.when(team.row == 0):
            sums[following + team.place, lane] = dot
            with build.when((top <= column) & (column < bottom)):
                sums[following + team.teams, lane] = a[column, lane]
        team.meet()


@kernel
def weigh_reflectors(team: Team, dots: Matrix, gram: Matrix, taus: Matrix, is_adjoint: ir.Value) -> None:
    """Multiply by the triangle T of the compact WY form I - V T V^H, or by its adjoint.

    The inverse of T is the upper triangle of V^H V with 1 / tau on the diagonal, so this is a substitution.
    """
    forward = is_adjoint != 0
    with team.share(0, dots.columns) as column, team.each(0, dots.rows) as step:
        row = ir.select(forward, step, dots.rows - 1 - step)
        start = ir.select(forward, 0, row + 1)
        known = team.sum(dots.dtype, start, start + step, lambda t: gram[row, t] * dots[t, column])
        dots[row, column] = (dots[row, column] - known) * select(forward, conj(taus[row]), taus[row])


@kernel
def take_triangle(
    team: Team, r: Matrix, a: Matrix, vectors: Matrix, largest: Matrix, is_raw: ir.Value
) -> None:
    with team.grid(r.rows, r.columns) as (i, j):
        below = vectors.load((j, i), (i > j) & (is_raw != 0))
        r[i, j] = select(i <= j, rescaled(a[i, j], largest[j], 1), below)


class Reflectors(NamedTuple):
    """A product Q of reflectors. Each is a row of `vectors`, with zeros before the diagonal.

    The sizes are padded to whole panels, so that the matrix products need few kernels.
    """

    work: Work
    vectors: Stack
    taus: Stack
    width: int

    @classmethod
    def blank(
        cls, work: Work, dtype: str, count: int, reflectors: int, length: int, width: int
    ) -> Reflectors:
        rows, columns = round_up(reflectors, width), round_up(length, width)
        found = cls(
            work, work.scratch(dtype, count, rows, columns), work.scratch(dtype, count, 1, rows), width
        )
        for stack in (found.vectors, found.taus):
            work.elementwise(fill, stack, 0)
        return found

    def identity(self, columns: int) -> Stack:
        """A padded matrix to apply Q to."""
        count, _, rows = self.vectors.shape
        target = self.work.scratch(self.vectors.dtype, count, rows, round_up(columns, self.width))
        self.work.elementwise(fill, target, 1)
        return target

    def apply_panel(self, start: int, target: Stack, *, adjoint: bool) -> None:
        """Multiply the rows from `start` on, which are all of the target, by one panel's reflectors."""
        work = self.work
        conjugate = panel = self.vectors.block(self.width, target.rows, start, start)
        if panel.dtype != panel.real:
            conjugate = work.scratch(panel.dtype, *panel.shape)
            work.elementwise(copy, conjugate, panel, 1)
        dots, gram = work.product(conjugate, target), work.product(conjugate, panel.T)
        teams = ceil_div(dots.columns, work.group)
        work.launch(weigh_reflectors, dots, gram, self.taus.corner(0, start), int(adjoint), teams=teams)
        work.subtract_product(target, panel.T, dots)

    def apply(self, target: Stack, *, is_diagonal: bool = False) -> None:
        """target = Q @ target."""
        for start in reversed(range(0, self.vectors.rows, self.width)):
            self.apply_panel(start, target.corner(start, start if is_diagonal else 0), adjoint=False)


class Factored:
    """The QR decomposition of a stack. Each column is scaled by a power of two, which leaves Q as it is."""

    def __init__(self, work: Work, source: Stack) -> None:
        count, m, n = source.shape
        width = min(PANEL, work.group, ceil_power(n))
        self.q = q = Reflectors.blank(work, source.dtype, count, min(m, n), m, width)
        self.largest = work.largest(source, by_column=True)
        self.a = a = work.scratch(source.dtype, count, q.vectors.columns, round_up(n, width))
        work.elementwise(rescale, a, source, self.largest, -1)
        for start in range(0, q.vectors.rows, width):
            panel = a.block(a.rows - start, width, start, start)
            bands = ceil_div(panel.rows * width, work.group * _ROWS_PER_ITEM)
            teams = work.teams_for(4 * count, bands)  # Each team reads the sums of all, so there are few.
            sums = work.scratch(a.dtype, count, 2 * teams + 2, width)
            operands = panel, q.vectors.corner(start, start), q.taus.corner(0, start), sums
            for steps in [(-1, width)] if teams == 1 else [(j, j + 1) for j in range(-1, width)]:
                work.launch(qr_panel, *operands, *steps, teams=teams, lanes=width)
            if start + width < a.columns:
                q.apply_panel(start, a.corner(start, start + width), adjoint=True)

    def store_triangle(self, r: Stack, *, is_raw: bool = False) -> None:
        self.q.work.elementwise(take_triangle, r, self.a, self.q.vectors, self.largest, int(is_raw))
