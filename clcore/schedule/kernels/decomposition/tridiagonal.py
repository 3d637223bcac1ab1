"""Householder's reduction of a Hermitian matrix to a real tridiagonal one.

Each column needs a product of the whole trailing matrix with a vector. The step that finds it also makes the
previous column's update of rank 2, so the matrix is passed over once for each column. The product is with the
column as it stands, so that the reflector's norm needs no exchange of its own.
"""

from __future__ import annotations

from typing import TypeAlias

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES
from clcore.schedule.kernels.decomposition.householder import Reflectors
from clcore.schedule.kernels.decomposition.mail import Mail, convened
from clcore.schedule.kernels.decomposition.numbers import (
    Number,
    conj,
    multiply_add,
    real,
    reflector,
    select,
    squared,
)
from clcore.schedule.kernels.decomposition.stacks import Stack, Work, kernel
from clcore.schedule.kernels.decomposition.team import Cell, Matrix, Shared, SharedCell, Team
from clcore.schedule.sizes import ceil_div, floor_power

# The rows of a step's message: the column to reflect, the trailing matrix times all of that column but its
# head, and the first column of the trailing matrix.
_COLUMN, _PRODUCT, _FOLLOWING = _MESSAGE = range(3)
_TAIL = 64  # Where a step is a launch, one team takes so many columns at the end.
# A waiting team's rows, and how many columns each member keeps in registers and in local memory.
_SHAPES = (4, 2, 0), (8, 4, 0), (16, 3, 5)

_Block: TypeAlias = list[list[Cell]]


@kernel
def tridiagonalize(
    team: Team,
    a: Matrix,
    vectors: Matrix,
    taus: Matrix,
    box: Matrix,
    bands: Matrix,
    first: ir.Value,
    last: ir.Value,
    *,
    height: int,
    held: int,
    stored: int,
    waits: int,
) -> None:
    """Steps `first` to `last`. Step j reflects column j - 1, and step -1 only posts.

    The teams share out strips of `height` rows, from the bottom up, and the members share out the columns,
    from the right. Of its team's first strip, a member keeps `held` columns in registers, and `stored` more
    in local memory.
    """
    build, n = team.build, a.rows
    a.promise_dense_rows()
    with convened(team, taus.corner(1, first + 1), waits and held) as team:
        mail, of_rows = Mail(team, box, n, waits), Shared(build, a.dtype, 2 * height)
        products, following = Shared(build, a.dtype, height), Shared(build, a.dtype, height)
        of_head, own_top = Shared(build, a.dtype, len(_MESSAGE)), n - height * (team.place + 1)
        *columns, rest = [n - 1 - team.member - team.size * k for k in range(held + stored + 1)]
        room = Shared(build, a.dtype, max(height * stored * team.size, 1))
        cells = [
            [Cell(build, a.dtype) for _ in range(held)]
            + [SharedCell(room, team.member + (r * stored + k) * team.size) for k in range(stored)]
            for r in range(height)
        ]
        for r, line in enumerate(cells):
            for cell, c in zip(line, columns, strict=True):
                cell.value = a.load((own_top + r, c), c >= 0)

        # A team leaves once nobody waits for its posts, since the others could then overwrite its mail.
        with team.each(first, ir.minimum(last, own_top + height - ir.minimum(team.place, 1))) as j:
            head = ir.maximum(j, 0)

            def collect(indices: list[ir.Value], rows: range = _MESSAGE) -> list[list[Number]]:
                found = iter(mail.collect(j, [(row, i, i >= head) for i in indices for row in rows]))
                return [[next(found) for _ in rows] for _ in indices]

            tail, energy = Cell(build, a.part), Cell(build, a.part)

            def measure(indices: list[ir.Value], messages: list[list[Number]]) -> None:
                for i, (x, y, *_) in zip(indices, messages, strict=True):
                    tail.value += ir.select(i > j, squared(x), 0)
                    energy.value += ir.select(i > j, real(conj(x) * y), 0)

            # The first members wait alone for a few numbers, since polling by all would hold up the posts.
            extra = ir.select(
                team.member < height, own_top + team.member, ir.select(team.member == height, j, -1)
            )
            (own,) = collect([extra])
            with build.when(team.member == height):
                for row in _MESSAGE:
                    of_head[row] = own[row]
            build.barrier("local")
            with team.each(0, rest - head + 1, 4 * team.size) as skipped:
                some = [rest - skipped - team.size * k for k in range(4)]
                measure(some, collect(some, _MESSAGE[:_FOLLOWING]))
            messages = collect(columns) if columns else []
            measure(columns, messages)
            squares, cross = team.totals(tail.value, energy.value)
            pivot = [of_head[row] for row in _MESSAGE]
            beta, tau, factor = reflector(pivot[_COLUMN], squares, degree=3)
            curvature = real(pivot[_FOLLOWING]) + 2 * real(factor * pivot[_PRODUCT]) + squared(factor) * cross
            shift = squared(tau) * curvature * -0.5

            def factors(i: ir.Value, message: list[Number]) -> tuple[Number, Number]:
                """The elements of v and w in the update A -= v w^H + w v^H."""
                v = select(i == j, 1, message[_COLUMN] * factor)
                return v, multiply_add(factor, message[_PRODUCT], message[_FOLLOWING]) * tau + v * shift

            leading = factors(j, pivot)[1]

            def of_index(i: ir.Value, message: list[Number]) -> list[Number]:
                """Those two, and the element of the next column to reflect."""
                v, w = factors(i, message)
                return [
                    select(i > j, each, 0) for each in (v, w, message[_FOLLOWING] - v * conj(leading) - w)
                ]

            def update(
                block: _Block, dots: list[Cell], indices: list[ir.Value], messages: list[list[Number]]
            ) -> None:
                known = [of_index(*each) for each in zip(indices, messages, strict=True)]
                for r, (line, dot) in enumerate(zip(block, dots, strict=True)):
                    left, right = of_rows.run(2 * r, 2)
                    for cell, c, (v, w, x) in zip(line, indices, known, strict=True):
                        new = multiply_add(-left, conj(w), multiply_add(-right, conj(v), cell.value))
                        cell.value, dot.value = new, multiply_add(new, select(c > j + 1, x, 0), dot.value)
                for k, c in enumerate(indices):
                    with build.when(c == j + 1):
                        for r, line in enumerate(block):
                            following[r] = line[k].value

            def take_strip(top: ir.Value, message: list[Number], is_own: bool) -> None:
                i, dots = top + team.member, [Cell(build, a.dtype) for _ in range(height)]
                v, w, x = of_index(i, message)
                with build.when(team.member < height):
                    of_rows[2 * team.member], of_rows[2 * team.member + 1] = v, w
                build.barrier("local")
                if is_own:
                    for k in range(held, held + stored):
                        with build.when(columns[k] > j):
                            update([[line[k]] for line in cells], dots, [columns[k]], [messages[k]])
                    update([line[:held] for line in cells], dots, columns[:held], messages[:held])
                with team.each(rest if is_own else n - 1 - team.member, j, -team.size) as c:
                    below = a.corner(top, c)
                    block = [[Cell(build, a.dtype, below[r, 0])] for r in range(height)]
                    update(block, dots, [c], collect([c]))
                    for r, (cell,) in enumerate(block):
                        below[r, 0] = cell.value
                team.total_each([dot.value for dot in dots], products)
                build.barrier("local")
                with build.when((team.member < height) & (i > j)):
                    for row, each in enumerate((x, products[team.member], following[team.member])):
                        mail.post(j + 1, row, i, each)
                    with build.when(j > 0):
                        vectors[i, j - 1] = v

            take_strip(own_top, own, is_own=True)
            # A strip with nothing to post is skipped, since the others would not wait for its reads.
            with team.each(team.teams * height, own_top + height - 1 - j, team.teams * height) as skipped:
                (message,) = collect([ir.select(team.member < height, own_top - skipped + team.member, -1)])
                take_strip(own_top - skipped, message, is_own=False)
            with build.when((team.place == 0) & (team.member == 0) & (j >= 0)):
                bands[0, j] = real(pivot[_FOLLOWING]) - 2 * real(leading)
                with build.when(j > 0):
                    bands[1, j - 1], taus[j - 1], vectors[j, j - 1] = beta, tau, 1
            if not waits:
                team.meet()

        late = team.afresh(a)
        for k, c in enumerate(columns):
            with build.when(c >= last):
                for r, line in enumerate(cells):
                    late[own_top + r, c] = line[k].value


def reduce_to_bands(work: Work, a: Stack, n: int) -> tuple[Stack, Reflectors]:
    """The rows of the diagonal and the subdiagonal, and the Q of a = Q T Q^H.

    The matrices are of order n, padded with zeros to whole panels. They are overwritten.
    """
    count, size, _ = a.shape
    q = Reflectors.blank(work, a.dtype, count, size, size)
    bands, box = work.scratch(a.real, count, 2, n), work.zeros(a.dtype, count, 2 * len(_MESSAGE), size)
    group = work.group if n > 2 * _TAIL else min(work.group, _TAIL)
    machine, resident, j = work.machine, work.resident(count), -1
    line = group * ITEMSIZES[a.dtype]  # The bytes of an element for each member.
    tallest = min(floor_power(machine.local_mem_size * 3 // 4 // line), group // 2)
    shapes = [shape for shape in _SHAPES if shape[0] <= tallest and resident]

    def launch(last: int, teams: int, height: int, held: int = 0, stored: int = 0) -> None:
        stored = max(min(stored, machine.most_local_mem // (line * height) - 2), 0) * (
            size - j > held * group + 1
        )
        constants = {"height": height, "held": held, "stored": stored, "waits": int(bool(shapes))}
        work.launch(
            tridiagonalize, a, q.vectors, q.taus, box, bands, j, last, teams=teams, group=group, **constants
        )

    # Each shape takes over where the teams that can wait for each other have just enough rows.
    reaches, height = [floor_power(resident) * shape[0] for shape in shapes], min(tallest, 8)
    while j < min(size - 1 - max(reaches, default=_TAIL), n) and work.teams_for(count, 2) > 1:
        launch(j + 1, work.teams_for(count, ceil_div(size - max(j, 0), height)), height)
        j += 1
    for shape, lower in reversed(list(zip(shapes, [0, *reaches], strict=False))):
        if (last := min(size - lower, n)) > max(j, 0):
            launch(last, min(ceil_div(size - max(j, 0), shape[0]), resident), *shape)
            j = last
    if j < n:
        launch(n, 1, height)
    return bands, q
