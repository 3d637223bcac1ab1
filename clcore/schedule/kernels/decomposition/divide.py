"""Cuppen's divide and conquer for real symmetric tridiagonal matrices, with Gu and Eisenstat's vectors.

The matrix is torn into a power of two of equal leaves, which Jacobi's method solves. Each level then joins
pairs of blocks, by solving D + rho z z^T and multiplying the vectors. All joins of a level share their
launches, and no shape depends on the data: a deflated pole stays where it is, with a weight of zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from clcore import ir
from clcore.schedule.kernels.decomposition.numbers import Number, limits, squared
from clcore.schedule.kernels.decomposition.stacks import Stack, Work, kernel
from clcore.schedule.kernels.decomposition.team import MAX_EXTENT, Cell, Matrix, Team, precedes
from clcore.schedule.sizes import ceil_div

LEAF = 16
_FEW_POLES, _SMALL_LEAF = 1024, 4  # With so little work, two more levels are quicker than Jacobi's sweeps.
_FITS = 16  # The most steps towards a root that may interpolate.

# The rows of a join's table of reals, and of its table of indices. Both have a column for each pole.
_TABLE, _LINKS = range(9), range(4)
_GIVEN_POLE, _GIVEN_WEIGHT, _POLE, _WEIGHT, _COSINE, _SINE, _ORIGIN, _OFFSET, _EXACT_WEIGHT = _TABLE
_SOURCE, _PARTNER, _IS_ABSORBED, _PLACE = _LINKS


def _own_pole(team: Team, table: Matrix) -> tuple[ir.Value, ir.Value]:
    """A sub-group's pole, and whether this member is the one to store its results."""
    j = team.member // team.width + team.place * (team.size // team.width)
    return ir.minimum(j, table.columns - 1), (team.member % team.width == 0) & (j < table.columns)


def _over_poles(
    team: Team, table: Matrix, dtype: str, term: Callable[..., Number], op: str = "add"
) -> Number:
    """A term for each pole, combined by a sub-group."""
    first, start = {"add": 0, "multiply": 1, "minimum": MAX_EXTENT}[op], team.member % team.width
    own = team.fold(first, dtype, start, table.columns, lambda x, i: ir.apply(op, x, term(i)), team.width)
    return team.build.subgroup_reduce(op, own, team.width)


def _rank(team: Team, table: Matrix, key: Callable[..., Number], index: ir.Value) -> Number:
    return _over_poles(team, table, "int64", precedes(key, index))


@kernel
def tear(team: Team, leaves: Matrix, bands: Matrix, couplings: Matrix, norms: Matrix, scale: Matrix) -> None:
    """Write the leaves under one another. The padding has eigenvalues above all of the matrix's own.

    Elements that are not finite become zeros, so that every later index is valid, and make `scale` NaN.
    """
    n, size = bands.columns, leaves.columns

    def band(row: int, i: ir.Value) -> ir.Value:
        x = bands.load((row, i), (i >= 0) & (i < n - row))
        return ir.select(ir.isfinite(x), x, 0)

    def larger(most: ir.Value, i: ir.Value) -> ir.Value:
        return ir.maximum(most, ir.maximum(abs(band(0, i)), abs(band(1, i))))

    norm = team.overall(team.fold(0.25, bands.dtype, team.member, n, larger, team.size), "maximum")
    with team.share(0, n) as i, team.build.when(~ir.isfinite(bands[0, i])):
        scale[0] = math.nan
    with team.share(0, leaves.rows) as i:
        own, before, after = i % size, band(1, i - 1), band(1, i)
        torn = ir.select(own == 0, abs(before), 0) + ir.select(own == size - 1, abs(after), 0)
        couplings[i], norms[i] = after, norm
        with team.each(0, size) as j:
            diagonal = ir.select(i < n, band(0, i) - torn, 4 * norm)
            leaves[i, j] = ir.select(j == own, diagonal, ir.select(j == own - 1, before, 0))


@kernel
def interleave(
    team: Team, table: Matrix, links: Matrix, values: Matrix, vectors: Matrix, coupling: Matrix
) -> None:
    """Sort the poles of both halves. z is the last row of one's vectors, and the first of the other's."""
    half, (i, stores) = vectors.columns, _own_pole(team, table)
    place, is_first = _rank(team, table, values.load, i), i < half
    with team.build.when(stores):
        z = vectors[ir.select(is_first, half - 1, half), ir.select(is_first, i, i - half)] * math.sqrt(0.5)
        table[_GIVEN_POLE, place], links[_SOURCE, place] = values[i], i
        table[_GIVEN_WEIGHT, place] = ir.select(is_first | (coupling[0] >= 0), z, -z)


@kernel
def deflate(team: Team, table: Matrix, links: Matrix, coupling: Matrix, norm: Matrix) -> None:
    """Drop small weights, and rotate the weight of a pole into the next if the two are close.

    Each rotation depends on the one before. But some gaps are too wide for any weight that may have gathered
    below them, and a member takes the poles from one such gap to the next.
    """
    build, rho = team.build, 2 * abs(coupling[0])
    tolerance = norm[0] * (2 * limits(rho)[0])

    def is_small(i: ir.Value) -> Number:
        return rho * abs(table[_GIVEN_WEIGHT, i]) <= tolerance

    def is_apart(p: ir.Value, i: ir.Value) -> Number:
        w, z = abs(table[_GIVEN_WEIGHT, p]), abs(table[_GIVEN_WEIGHT, i])
        gap = (table[_GIVEN_POLE, i] - table[_GIVEN_POLE, p]) * z
        return (gap * w > 2 * tolerance * (w * w + z * z)) & (gap > 4 * tolerance)

    with team.share(0, table.columns) as first:
        with build.when(is_small(first)):
            table[_POLE, first], table[_WEIGHT, first] = table[_GIVEN_POLE, first], 0
            links[_PARTNER, first], links[_IS_ABSORBED, first] = -1, 0
        with build.otherwise():
            leads = build.variable(True)
            with team.each(first - 1, -1, -1) as i:
                leads.value = is_small(i) | is_apart(i, first)
                build.break_if(~is_small(i))
            last, pole, weight = Cell(build, "int64", -1), Cell(build, table.dtype), Cell(build, table.dtype)
            with team.each(first, ir.select(leads.value, table.columns, 0)) as j, build.when(~is_small(j)):
                d, z, p = table[_GIVEN_POLE, j], table[_GIVEN_WEIGHT, j], last.value
                build.break_if((p >= 0) & is_apart(ir.maximum(p, 0), j))
                length, gap = ir.sqrt(z * z + weight.value * weight.value), d - pole.value
                cosine, sine = z / length, -weight.value / length
                is_close, shift = (p >= 0) & (abs(gap * cosine * sine) <= tolerance), gap * sine * sine
                with build.when(is_close):
                    table[_POLE, p], table[_WEIGHT, p], links[_IS_ABSORBED, p] = pole.value + shift, 0, 1
                    table[_COSINE, j], table[_SINE, j] = cosine, sine
                links[_PARTNER, j], links[_IS_ABSORBED, j] = ir.select(is_close, p, -1), 0
                table[_POLE, j] = pole.value = ir.select(is_close, ir.maximum(d - shift, pole.value), d)
                table[_WEIGHT, j] = weight.value = ir.select(is_close, length, z)
                last.value = j


@kernel
def secular_roots(team: Team, table: Matrix, coupling: Matrix) -> None:
    """The root of 1 + rho sum(z^2 / (d - x)) above each pole, as an offset from the nearer pole.

    Each step fits the terms on either side of the root with one pole, by their value and slope, and solves
    that. A step that leaves the bracket bisects the bits of the offset instead, as do all late steps.
    So the search ends after a fixed number of steps, however close to the pole the root is.
    """
    build, rho, (j, stores) = team.build, 2 * abs(coupling[0]), _own_pole(team, table)
    word, pole, (eps, tiny) = f"int{table.part.bits}", table[_POLE, j], limits(rho)
    following = _over_poles(
        team,
        table,
        "int64",
        lambda i: ir.select((i > j) & (table[_WEIGHT, i] != 0), i, MAX_EXTENT),
        "minimum",
    )
    is_last, is_deflated = following == MAX_EXTENT, table[_WEIGHT, j] == 0
    upper = table[_POLE, ir.select(is_last, j, following)]
    gap = ir.select(is_last, 4 * rho, upper - pole)
    near, far = Cell(build, table.dtype, tiny), Cell(build, table.dtype, gap * 0.5)
    offset, is_low, is_done = (
        Cell(build, table.dtype, far.value),
        build.variable(True),
        build.variable(is_deflated),
    )
    is_busy = build.local("is_busy", "int32", team.size // team.width)

    with team.each(0, _FITS + table.part.bits) as step:
        origin, t = ir.select(is_low.value, pole, upper), offset.value
        shift = ir.select(is_low.value, t, -t)
        # The sums and slopes on each side. The slopes are multiplied by the offset, lest they overflow.
        sums = [Cell(build, table.dtype) for _ in range(4)]
        with build.loop(
            team.member % team.width, ir.select(is_done.value, 0, table.columns), team.width
        ) as i:
            z = table[_WEIGHT, i]
            inverse = ir.select(z == 0, 0, 1 / (table[_POLE, i] - origin - shift))
            term = abs(z * z * inverse)
            for side, is_own in enumerate((i <= j, i > j)):
                sums[side].value += ir.select(is_own, term, 0)
                sums[2 + side].value += ir.select(is_own, term * abs(inverse * t), 0)
        below, above, *slopes = [rho * build.subgroup_reduce("add", x.value, team.width) for x in sums]
        value = 1 - below + above
        is_low.value &= (step > 0) | (value > 0) | is_last
        value = ir.select(is_low.value, value, -value)  # It now rises with the offset.
        near.value, far.value = ir.select(value < 0, t, near.value), ir.select(value < 0, far.value, t)

        # In units of the offset, the fit is constant - own / x + other / (width - x).
        own, other = ir.select(is_low.value, *slopes), ir.select(is_low.value, *slopes[::-1])
        share = t / gap
        constant = value + own - other * ((gap - t) / t)
        pull = other * ((gap - t) / t) * (1 - share)
        middle = constant + own * share + pull
        root = ir.sqrt(abs(middle * middle - 4 * constant * own * share))
        fitted = ir.select(middle > 0, 2 * own * t / (middle + root), gap * (middle - root) / (2 * constant))
        low, high = near.value.bitcast(word), far.value.bitcast(word)
        is_inside = (fitted > near.value) & (fitted < far.value) & (step < _FITS)
        is_done.value |= (abs(value) < 2 * eps * (1 + below + above + own + other)) | (high - low <= 1)
        halved = (low + (high - low >> 1)).bitcast(table.part)
        offset.value = ir.select(is_done.value, t, ir.select(is_inside, fitted, halved))
        with build.when(team.member % team.width == 0):
            is_busy[team.member // team.width] = (~is_done.value).astype("int32")
        build.barrier("local")
        busy = team.sum("int32", 0, team.size // team.width, is_busy.load)
        build.barrier("local")
        build.break_if(busy == 0)
    with build.when(stores):
        table[_ORIGIN, j] = ir.select(is_deflated | is_low.value, pole, upper)
        table[_OFFSET, j] = ir.select(is_deflated, 0, ir.select(is_low.value, offset.value, -offset.value))


def _distance(table: Matrix, pole: ir.Value, root: ir.Value) -> Number:
    """A pole less a root, to full relative accuracy."""
    return table[_POLE, pole] - table[_ORIGIN, root] - table[_OFFSET, root]


@kernel
def exact_weights(team: Team, table: Matrix, links: Matrix, values: Matrix) -> None:
    """Sort the roots, and find the z for which they are exact. That z makes the vectors orthogonal."""
    i, stores = _own_pole(team, table)

    def root(j: ir.Value) -> Number:
        return table[_ORIGIN, j] + table[_OFFSET, j]

    def ratio(j: ir.Value) -> ir.Value:
        quotient = _distance(table, i, j) / ir.select(j == i, 1, table[_POLE, i] - table[_POLE, j])
        return ir.select(table[_WEIGHT, j] == 0, 1, quotient)

    square, place = _over_poles(team, table, table.dtype, ratio, "multiply"), _rank(team, table, root, i)
    with team.build.when(stores):
        z = table[_WEIGHT, i]
        table[_EXACT_WEIGHT, i] = ir.select(z == 0, 0, ir.copysign(ir.sqrt(abs(square)), z))
        links[_PLACE, i], values[place] = place, root(i)


@kernel
def secular_vectors(team: Team, mixing: Matrix, table: Matrix, links: Matrix) -> None:
    """The matrix that takes the halves' vectors to the whole's. It undoes the sort and the rotations too.

    `mixing` gets the transposes of its upper and lower halves, under one another.
    """
    build, (j, _) = team.build, _own_pole(team, table)
    place, is_deflated = links[_PLACE, j], table[_WEIGHT, j] == 0

    def element(i: ir.Value) -> Number:
        z = table[_EXACT_WEIGHT, i]
        found = ir.select(z == 0, 0, z / _distance(table, i, j))
        return ir.select(is_deflated, (i == j).astype(table.part), found)

    scale = 1 / ir.sqrt(_over_poles(team, table, table.dtype, lambda i: squared(element(i))))
    stop = ir.select(
        j == team.member // team.width + team.place * (team.size // team.width), table.columns, 0
    )

    def store(i: ir.Value, x: ir.Value) -> None:
        source, half = links[_SOURCE, i], mixing.columns
        mixing[
            ir.select(source < half, place, 2 * half + place), ir.select(source < half, source, source - half)
        ] = x

    with (
        team.each(team.member % team.width, stop, team.width) as top,
        build.when(links[_IS_ABSORBED, top] == 0),
    ):
        # The pole that ends a chain of rotations takes all of that chain's rows.
        i, x = Cell(build, "int64", top), Cell(build, table.dtype, element(top) * scale)
        with team.each(0, top):
            p = links[_PARTNER, i.value]
            build.break_if(p < 0)
            cosine, sine, y = table[_COSINE, i.value], table[_SINE, i.value], element(p) * scale
            store(i.value, sine * y + cosine * x.value)
            i.value, x.value = p, cosine * y - sine * x.value
        store(i.value, x.value)


def solve_bands(
    work: Work, bands: Stack, scale: Stack, solve_leaves: Callable[..., None]
) -> tuple[Stack, Stack]:
    """The ascending eigenvalues and the eigenvectors. solve_leaves(work, a, values, vectors) is an eigh."""
    dtype, count, n = bands.dtype, bands.matrices, bands.columns
    levels = (ceil_div(n, LEAF if count * n > _FEW_POLES else _SMALL_LEAF) - 1).bit_length()
    size = ceil_div(n, 1 << levels)
    total, blocks = size << levels, count << levels
    leaves = work.scratch(dtype, count, total, size)
    couplings, norms = work.scratch(dtype, count, 1, total), work.scratch(dtype, count, 1, total)
    work.launch(tear, leaves, bands, couplings, norms, scale)
    values, vectors = work.scratch(dtype, blocks, 1, size), work.scratch(dtype, blocks, size, size)
    solve_leaves(work, leaves.reshaped(blocks, size, size), values, vectors)
    for _ in range(levels):
        half, size, blocks = size, 2 * size, blocks // 2
        table, links = (
            work.scratch(dtype, blocks, len(_TABLE), size),
            work.scratch("int64", blocks, len(_LINKS), size),
        )
        values, mixing = values.reshaped(blocks, 1, size), work.scratch(dtype, blocks, 2 * size, half)
        coupling = couplings.reshaped(blocks, 1, size).corner(0, half - 1)
        wide = {"teams": work.teams_of_sub_groups(size)}
        work.launch(interleave, table, links, values, vectors.reshaped(blocks, size, half), coupling, **wide)
        work.launch(
            deflate, table, links, coupling, norms.reshaped(blocks, 1, size), teams=ceil_div(size, work.group)
        )
        work.launch(secular_roots, table, coupling, **wide)
        work.launch(exact_weights, table, links, values, **wide)
        work.launch(secular_vectors, mixing, table, links, **wide)
        vectors = work.product(
            vectors.reshaped(2 * blocks, half, half), mixing.reshaped(2 * blocks, size, half).T
        )
    return values.block(1, n), vectors.reshaped(count, total, total).block(n, n)
