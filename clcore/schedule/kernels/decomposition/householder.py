"""Blocked Householder QR. A panel's reflectors are applied together, by matrix products."""

from __future__ import annotations

import math
from typing import NamedTuple

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES
from clcore.schedule.kernels.decomposition.copies import copy, rescale
from clcore.schedule.kernels.decomposition.mail import Mail, convened
from clcore.schedule.kernels.decomposition.numbers import (
    Number,
    conj,
    join,
    multiply_add,
    pairwise,
    parts,
    real,
    reflector,
    rescaled,
    select,
)
from clcore.schedule.kernels.decomposition.stacks import Stack, Work, fill, kernel
from clcore.schedule.kernels.decomposition.team import SUB_GROUP, Cell, Matrix, Shared, Team
from clcore.schedule.sizes import ceil_div, ceil_power, round_up

PANEL = 32
_BLOCK = 128  # So many reflectors of a lone matrix are applied together, once all are known.
_PIECES = 8  # The sums for such a block are made in so many parts.
_LARGE = 1 << 23  # A trailing matrix of so many elements is updated by blocks too.
# A waiting member's rows of float64, and the sums that it collects at once, in short and in tall panels.
_HELD, _BATCH = (16, 32), (4, 16)


@kernel
def qr_panel(
    team: Team,
    a: Matrix,
    vectors: Matrix,
    taus: Matrix,
    gram: Matrix,
    box: Matrix,
    first: ir.Value,
    last: ir.Value,
    *,
    width: int,
    held: int,
    batch: int,
    waits: int,
) -> None:
    """Steps `first` to `last` on a panel that has a column for each lane. A member keeps its first `held`
    rows in registers, and collects `batch` teams' sums at a time.

    Step j reflects column j, and step -1 nothing. It then posts row j + 1, and each team's sums of the
    products of column j + 1, under that row, with every column. Those with earlier columns give the upper
    triangle of V^H V. The columns become vectors at the end, by factors that wait in row 2 of `taus`.
    """
    build, narrow = team.build, Team(team.build, team.size, team.place, team.teams, width)
    a.promise_dense_rows()
    with convened(narrow, taus.corner(1, 0), waits) as team:
        lane, depth, mail = team.lane, team.size // width, Mail(team, box, width, waits)
        rows = [(team.place * held + t) * depth + team.row for t in range(held)]
        cells = [Cell(build, a.dtype, a.load((i, lane), i < a.rows)) for i in rows]
        rest, in_triangle = team.teams * held * depth, ceil_div(width, depth)
        own_factor = Cell(build, a.dtype, taus.load((2, lane), lane < first))
        columns, pivots = Shared(build, a.dtype, 2 * depth * held), Shared(build, a.dtype, width)
        arriving, leaving = Shared(build, a.dtype, team.size), Shared(build, a.dtype, team.size)

        def publish(j: ir.Value) -> None:
            """Show the team column j, under the diagonal."""
            with build.when(lane == j):
                for t, (i, cell) in enumerate(zip(rows, cells, strict=True)):
                    x = select(i > j, cell.value, 0) if t < in_triangle else cell.value
                    columns[((j & 1) * depth + team.row) * held + t] = x

        def column(j: ir.Value) -> list[Number]:
            return columns.run(((j & 1) * depth + team.row) * held, held)

        def in_lane(sums: Shared, which: ir.Value) -> Number:
            if depth > 8:
                return team.sum(a.dtype, which, team.size, sums.__getitem__, width)
            return pairwise([sums[which + at] for at in range(0, team.size, width)])

        def reflect(j: ir.Value, alpha: Number, pivot: Number) -> None:
            beta, tau, factor = reflector(alpha, real(in_lane(arriving, j)))
            dot = multiply_add(conj(factor), in_lane(arriving, lane), pivot)
            weight, step = (select(lane > j, dot * x, 0) for x in (conj(tau), -(conj(tau) * factor)))
            for t, (i, cell, x) in enumerate(zip(rows, cells, column(j), strict=True)):
                moved = multiply_add(x, step, cell.value)
                if t < in_triangle:
                    moved = select(i == j, select(lane == j, beta, cell.value - weight), moved)
                cell.value = moved

            def store(i: ir.Value, x: Number, element: Number) -> None:
                a[i, lane] = multiply_add(x, step, element)

            with build.when(lane > j):
                team.down_columns(a, rest, [j, lane], store)
            with build.when((team.place == 0) & (team.row == 0)):
                gram[lane, j] = conj(dot * own_factor.value)
                with build.when(lane == j):
                    taus[j], taus[2, j] = tau, factor
            own_factor.value = select(lane == j, factor, own_factor.value)

        publish(first)
        with team.each(first, last) as j:
            pivot, total = Cell(build, a.dtype), Cell(build, a.dtype)
            with team.each(0, ir.select(j < 0, 0, team.teams), batch * depth) as skipped:
                senders = [skipped + team.row + depth * k for k in range(batch)]
                wanted = [(1 + sender, lane, sender < team.teams) for sender in senders]
                pivot.value, *sums = mail.collect(j, [(0, lane, team.row == 0), *wanted])
                total.value += pairwise(sums)
            arriving[team.member] = total.value
            with build.when(team.row == 0):
                pivots[lane] = pivot.value
            build.barrier("local")
            with build.when(j >= 0):
                reflect(j, pivots[j], pivots[lane])
            following = ir.minimum(j + 1, width - 1)
            publish(j + 1)
            team.meet()
            dots = [Cell(build, a.dtype) for _ in range(4)]
            with build.when(j + 1 < width):
                for t, (i, cell, x) in enumerate(zip(rows, cells, column(following), strict=True)):
                    dots[t % 4].value = multiply_add(conj(x), cell.value, dots[t % 4].value)
                    if t < in_triangle:
                        with build.when(i == following):
                            mail.post(following, 0, lane, cell.value)

                def add(_: ir.Value, x: Number, element: Number) -> None:
                    dots[0].value = multiply_add(conj(x), element, dots[0].value)

                team.down_columns(a, rest, [following, lane], add)
            leaving[team.member] = pairwise([dot.value for dot in dots])
            build.barrier("local")
            with build.when((team.row == 0) & (j + 1 < width)):
                mail.post(following, 1 + team.place, lane, in_lane(leaving, lane))
            if not waits:
                team.meet()

        late = team.afresh(a)

        def finish(i: ir.Value, element: Number) -> None:
            vectors[i, lane] = select(i > lane, element * own_factor.value, (i == lane).astype(a.part))

        for t, (i, cell) in enumerate(zip(rows, cells, strict=True)):
            with build.when(i < a.rows):
                with build.when((last < width) | (t < in_triangle)):
                    late[i, lane] = cell.value
                with build.when(last == width):
                    finish(i, cell.value)
        team.down_columns(a, ir.select(last == width, rest, a.rows), [lane], finish)


@kernel
def weigh_reflectors(
    team: Team, dots: Matrix, gram: Matrix, taus: Matrix, is_adjoint: ir.Value, *, most: int, ahead: int
) -> None:
    """Multiply up to `most` rows by the triangle T of the compact WY form I - V T V^H, or by its adjoint.

    The inverse of T is the upper triangle of V^H V with 1 / tau on the diagonal, so this is a substitution.
    A sub-group takes a column, with a row for each member at a time. It loads `ahead` rows of `gram` at once.
    """
    build, forward, size, width = team.build, is_adjoint != 0, dots.rows, team.width
    lane, own = team.member % width, team.member // width
    column, solved = (
        own + team.place * (team.size // width),
        Shared(build, dots.dtype, most * team.size // width),
    )
    tile = Shared(build, dots.dtype, ahead * width)

    def row(turn: ir.Value) -> ir.Value:
        return ir.select(forward, turn, size - 1 - turn)

    with team.each(0, size, width) as first:
        turn = first + lane
        i, is_inside = row(turn), (turn < size) & (column < dots.columns)
        x, tau = Cell(build, dots.dtype, dots.load((i, column), is_inside)), taus.load(i, is_inside)
        tau = select(forward, conj(tau), tau)

        def couplings(start: ir.Value) -> list[Number]:
            with build.loop(0, ahead, team.size // width, unroll=True) as skipped:
                k = skipped + own
                with build.when(k < ahead):
                    tile[k * width + lane] = -conj(gram.load((row(start + k), i), turn < size))
            build.barrier("local")
            found = [tile[k * width + lane] for k in range(ahead)]
            build.barrier("local")
            return found

        with team.each(0, first, ahead) as start:
            for k, coupling in enumerate(couplings(start)):
                x.value = multiply_add(coupling, solved[own * most + start + k], x.value)
        with team.each(0, ir.minimum(size - first, width), ahead) as start:
            for k, coupling in enumerate(couplings(first + start)):
                known = join([build.shuffle(part, start + k, width) for part in parts(x.value * tau)])
                x.value = select(lane > start + k, multiply_add(coupling, known, x.value), x.value)
        with build.when(is_inside):
            dots[i, column] = x.value * tau
        solved[own * most + turn] = x.value * tau
        build.barrier("local")


@kernel
def take_triangle(
    team: Team, r: Matrix, a: Matrix, vectors: Matrix, largest: Matrix, is_raw: ir.Value
) -> None:
    with team.grid(r.rows, r.columns) as (i, j):
        below = vectors.load((i, j), (i > j) & (is_raw != 0))
        r[i, j] = select(i <= j, rescaled(a[i, j], largest[j], 1), below)


def _panel_width(work: Work, columns: int) -> int:
    return min(PANEL, work.group, ceil_power(columns))


def _panel_schedule(work: Work, a: Stack, width: int) -> tuple[int, dict[str, int]]:
    """The most teams for a panel, few because each reads the sums of all, and qr_panel's constants."""
    resident, depth = work.resident(a.matrices), work.group // width
    # Teams that wait are too few to stream a panel that is much larger than their registers.
    waits = a.rows <= 4 * resident * _HELD[1] * depth
    is_tall = waits and a.rows > _HELD[0] * _BATCH[0] * depth**2
    held = _HELD[is_tall] * 8 // max(ITEMSIZES[a.dtype], 8) if waits else 8
    held = max(min(held, width), width // depth)  # The first team holds the whole triangle.
    most = resident if waits else max(2 * work.machine.compute_units // a.matrices, 1)
    return most, {"width": width, "held": held, "batch": _BATCH[is_tall], "waits": int(waits)}


class Reflectors(NamedTuple):
    """A product Q of reflectors. Each is a column of `vectors`, with zeros above the diagonal. Under their
    factors, `taus` has rows for the kernels' own use.

    The sizes are padded to whole panels, so that the matrix products need few kernels.
    """

    work: Work
    vectors: Stack
    taus: Stack

    @classmethod
    def blank(cls, work: Work, dtype: str, count: int, rows: int, columns: int) -> Reflectors:
        vectors = work.scratch(dtype, count, rows, columns)
        work.elementwise(fill, vectors.block(columns, columns), 0)
        return cls(work, vectors, work.zeros(dtype, count, 3, columns + 1))

    @property
    def block(self) -> int:
        return _BLOCK if self.vectors.matrices == 1 else PANEL

    def identity(self, columns: int) -> Stack:
        """A padded matrix to apply Q to."""
        count, rows, reflectors = self.vectors.shape
        width = _panel_width(self.work, reflectors)
        target = self.work.scratch(self.vectors.dtype, count, rows, round_up(columns, width))
        self.work.elementwise(fill, target, 1)
        return target

    def apply_some(
        self, start: int, stop: int, target: Stack, *, adjoint: bool, gram: Stack | None = None
    ) -> None:
        """Multiply the rows from `start` on, which are all of the target, by a range of reflectors."""
        work = self.work
        conjugate = some = self.vectors.block(target.rows, stop - start, start, start)
        if some.dtype != some.real:
            conjugate = work.scratch(some.dtype, *some.shape)
            work.elementwise(copy, conjugate, some, 1)
        # Where reflectors are nearly parallel, a wide block magnifies the rounding of these sums.
        pieces = math.gcd(target.rows, _PIECES) if stop - start > PANEL else 1
        dots = work.product(conjugate.T, target, pieces)
        gram = gram or work.product(conjugate.T, some, pieces)
        operands = dots, gram, self.taus.corner(0, start), int(adjoint)
        ahead = math.gcd(dots.rows, work.group, SUB_GROUP if work.machine.ptx else 4)
        constants = {"most": max(_BLOCK, SUB_GROUP), "ahead": ahead}
        work.launch(weigh_reflectors, *operands, teams=work.teams_of_sub_groups(dots.columns), **constants)
        work.subtract_product(target, some, dots)

    def apply(self, target: Stack, *, is_diagonal: bool = False) -> None:
        """target = Q @ target."""
        count = self.vectors.columns
        for start in reversed(range(0, count, self.block)):
            rest = target.corner(start, start if is_diagonal else 0)
            self.apply_some(start, min(start + self.block, count), rest, adjoint=False)


class Factored:
    """The QR decomposition of a stack. Each column is scaled by a power of two, which leaves Q as it is."""

    def __init__(self, work: Work, source: Stack) -> None:
        count, m, n = source.shape
        width = _panel_width(work, n)
        m, n = round_up(m, width), round_up(n, width)
        self.q = q = Reflectors.blank(work, source.dtype, count, m, min(m, n))
        self.largest = work.largest(source, by_column=True)
        self.a = a = work.scratch(source.dtype, count, m, n)
        work.elementwise(rescale, a, source, self.largest, -1)

        most, constants = _panel_schedule(work, a, width)
        box = work.zeros(a.dtype, count, 2 * most + 2, width)
        gram, stop = work.scratch(a.dtype, count, width, width), 0
        for start in range(0, q.vectors.columns, width):
            if start == stop:  # A panel updates the columns up to `stop`, and their block the rest.
                is_large = (
                    count == 1 and (m - start) * (n - start) >= _LARGE and start + _BLOCK < q.vectors.columns
                )
                begun, stop = start, start + _BLOCK if is_large else n
            panel, end = a.block(m - start, width, start, start), start + width
            teams = min(ceil_div(panel.rows, constants["held"] * work.group // width), most)
            operands = panel, q.vectors.corner(start, start), q.taus.corner(0, start), gram, box
            is_whole = constants["waits"] or teams == 1
            for steps in [(-1, width)] if is_whole else [(j, j + 1) for j in range(-1, width)]:
                work.launch(qr_panel, *operands, *steps, teams=teams, **constants)
            if end < stop:
                q.apply_some(start, end, a.block(m - start, stop - end, start, end), adjoint=True, gram=gram)
            elif end < n:
                q.apply_some(begun, end, a.corner(begun, end), adjoint=True)

    def store_triangle(self, r: Stack, *, is_raw: bool = False) -> None:
        self.q.work.elementwise(take_triangle, r, self.a, self.q.vectors, self.largest, int(is_raw))
