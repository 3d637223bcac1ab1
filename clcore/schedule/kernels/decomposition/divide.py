"""Cuppen's divide and conquer for real symmetric tridiagonal matrices, with Gu and Eisenstat's vectors.

The matrix is torn into a power of two of equal leaves, which Jacobi's method solves. Each level then joins
pairs of blocks, by solving D + rho z z^T and multiplying the vectors. All joins of a level share their
launches, and no shape depends on the data: a deflated pole stays where it is, with a weight of zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from clcore import ir
from clcore.schedule.kernels.decomposition.numbers import Number, limits
from clcore.schedule.kernels.decomposition.stacks import Stack, Work, kernel
from clcore.schedule.kernels.decomposition.team import Cell, Matrix, Team
from clcore.schedule.sizes import ceil_div

LEAF = 16
_ROOTS_PER_TEAM = 8

# The rows of a join's table of reals, and of its table of indices. Both have a column for each pole.
_POLE, _WEIGHT, _COSINE, _SINE, _ORIGIN, _OFFSET, _EXACT_WEIGHT = range(7)
_SOURCE, _PARTNER, _NEXT, _PLACE = range(4)


@kernel
def tear(team: Team, leaves: Matrix, bands: Matrix, couplings: Matrix, norms: Matrix) -> None:
    """Write the leaves under one another. The padding has eigenvalues above all of the matrix's own.

    Elements that are not finite become zeros, so that every later index is valid.
    """
    n, size = bands.columns, leaves.columns

    def band(row: int, i: ir.Value) -> ir.Value:
        x = bands.load((row, i), (i >= 0) & (i < n - row))
        return ir.select(ir.isfinite(x), x, 0)

    def larger(most: ir.Value, i: ir.Value) -> ir.Value:
        return ir.maximum(most, ir.maximum(abs(band(0, i)), abs(band(1, i))))

    norm = team.overall(team.fold(0.25, bands.dtype, team.member, n, larger, team.size), "maximum")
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
    half = vectors.columns
    with team.share(0, values.columns) as i:
        place, is_first = team.rank(values.load, i, values.columns), i < half
        z = vectors[ir.select(is_first, half - 1, half), ir.select(is_first, i, i - half)] * math.sqrt(0.5)
        table[_POLE, place], links[_SOURCE, place] = values[i], i
        table[_WEIGHT, place] = ir.select(is_first | (coupling[0] >= 0), z, -z)


@kernel
def deflate(team: Team, table: Matrix, links: Matrix, coupling: Matrix, norm: Matrix) -> None:
    """Drop small weights, and rotate the weight of a pole into the next if the two are close."""
    build, rho = team.build, 2 * abs(coupling[0])
    tolerance = norm[0] * (2 * limits(rho)[0])
    last, pole, weight = Cell(build, "int64", -1), Cell(build, table.dtype), Cell(build, table.dtype)
    with team.each(0, table.columns) as j:
        d, z, p = table[_POLE, j], table[_WEIGHT, j], last.value
        links[_PARTNER, j] = links[_NEXT, j] = -1
        with build.when(rho * abs(z) <= tolerance):
            table[_WEIGHT, j] = 0
        with build.otherwise():
            length, gap = ir.hypot(z, weight.value), d - pole.value
            cosine, sine = z / length, -weight.value / length
            is_close, shift = (p >= 0) & (abs(gap * cosine * sine) <= tolerance), gap * sine * sine
            with build.when(is_close):
                table[_POLE, p], table[_WEIGHT, p] = pole.value + shift, 0
                table[_COSINE, j], table[_SINE, j], links[_PARTNER, j] = cosine, sine, p
            table[_POLE, j] = pole.value = ir.select(is_close, ir.maximum(d - shift, pole.value), d)
            table[_WEIGHT, j] = weight.value = ir.select(is_close, length, z)
            last.value = j
    last.value = -1
    with team.each(table.columns - 1, -1, -1) as j:
        links[_NEXT, j] = last.value
        last.value = ir.select(table[_WEIGHT, j] != 0, j, last.value)


@kernel
def secular_roots(team: Team, table: Matrix, links: Matrix, coupling: Matrix) -> None:
    """The root of 1 + rho sum(z^2 / (d - x)) above each pole, as an offset from the nearer pole.

    A lane takes a root, and bisects the bits of its offset. That ends at adjacent floats after a fixed
    number of steps, however close to the pole the root is.
    """
    build, rho, size = team.build, 2 * abs(coupling[0]), table.columns
    j = ir.minimum(team.lane + team.place * team.lanes, size - 1)
    word, following, pole = f"int{table.part.bits}", links[_NEXT, j], table[_POLE, j]
    upper = table[_POLE, ir.maximum(following, j)]
    reach = ir.select(following < 0, 2 * rho, (upper - pole) * 0.5)

    def is_past_root(origin: ir.Value, offset: ir.Value) -> Number:
        def term(i: ir.Value) -> ir.Value:
            z = table[_WEIGHT, i]
            return ir.select(z == 0, 0, z * z / (table[_POLE, i] - origin - offset))

        return 1 + rho * team.in_lane(team.sum(table.dtype, team.row, size, term, team.depth)) > 0

    is_low = is_past_root(pole, reach) | (following < 0)
    origin = ir.select(is_low, pole, upper)
    least = int(np.array(limits(rho)[1], table.part.numpy).view(word))
    near, far = Cell(build, word, least), Cell(build, word, reach.bitcast(word))

    def offset(bits: ir.Value) -> ir.Value:
        return ir.select(is_low, bits.bitcast(table.part), -bits.bitcast(table.part))

    with team.each(1, table.part.bits):
        middle = near.value + ((far.value - near.value) >> 1)
        is_far = is_past_root(origin, offset(middle)) == is_low
        near.value, far.value = ir.select(is_far, near.value, middle), ir.select(is_far, middle, far.value)
    with build.when((team.row == 0) & (team.lane + team.place * team.lanes < size)):
        is_deflated = table[_WEIGHT, j] == 0
        table[_ORIGIN, j] = ir.select(is_deflated, pole, origin)
        table[_OFFSET, j] = ir.select(is_deflated, 0, offset(far.value))


def _distance(table: Matrix, pole: ir.Value, root: ir.Value) -> Number:
    """A pole less a root, to full relative accuracy."""
    return table[_POLE, pole] - table[_ORIGIN, root] - table[_OFFSET, root]


@kernel
def exact_weights(team: Team, table: Matrix, links: Matrix, values: Matrix) -> None:
    """Sort the roots, and find the z for which they are exact. That z makes the vectors orthogonal."""
    size = table.columns

    def root(j: ir.Value) -> Number:
        return table[_ORIGIN, j] + table[_OFFSET, j]

    with team.share(0, size) as i:

        def times_ratio(product: ir.Value, j: ir.Value) -> ir.Value:
            ratio = _distance(table, i, j) / (table[_POLE, i] - table[_POLE, j])
            return product * ir.select((j == i) | (table[_WEIGHT, j] == 0), 1, ratio)

        z, square = table[_WEIGHT, i], team.fold(_distance(table, i, i), table.dtype, 0, size, times_ratio)
        table[_EXACT_WEIGHT, i] = ir.select(z == 0, 0, ir.copysign(ir.sqrt(abs(square)), z))
        links[_PLACE, i] = place = team.rank(root, i, size)
        values[place] = root(i)


@kernel
def secular_vectors(team: Team, mixing: Matrix, table: Matrix, links: Matrix) -> None:
    """The matrix that takes the halves' vectors to the whole's. It undoes the sort and the rotations too."""
    size = table.columns
    with team.share(0, size) as j:
        place, is_deflated = links[_PLACE, j], table[_WEIGHT, j] == 0

        def element(i: ir.Value) -> Number:
            z = table[_EXACT_WEIGHT, i]
            found = ir.select(z == 0, 0, z / _distance(table, i, j))
            return ir.select(is_deflated, (i == j).astype(table.part), found)

        length = ir.sqrt(team.sum(table.dtype, 0, size, lambda i: element(i) * element(i)))
        # A rotation pairs a pole with the one before it that had a weight, so one element is under way.
        waiting, held = Cell(team.build, "int64", -1), Cell(team.build, table.dtype)
        with team.each(size - 1, -1, -1) as i:
            x = Cell(team.build, table.dtype, ir.select(waiting.value == i, held.value, element(i) / length))
            p = links[_PARTNER, i]
            with team.build.when(p >= 0):
                cosine, sine, y = table[_COSINE, i], table[_SINE, i], element(p) / length
                waiting.value, held.value = p, cosine * y - sine * x.value
                x.value = sine * y + cosine * x.value
            mixing[links[_SOURCE, i], place] = x.value


def solve_bands(work: Work, bands: Stack, solve_leaves: Callable[..., None]) -> tuple[Stack, Stack]:
    """The ascending eigenvalues and the eigenvectors. solve_leaves(work, a, values, vectors) is an eigh."""
    dtype, count, n = bands.dtype, bands.matrices, bands.columns
    levels = (ceil_div(n, LEAF) - 1).bit_length()
    size = ceil_div(n, 1 << levels)
    total, blocks = size << levels, count << levels
    leaves = work.scratch(dtype, count, total, size)
    couplings, norms = work.scratch(dtype, count, 1, total), work.scratch(dtype, count, 1, total)
    work.launch(tear, leaves, bands, couplings, norms)
    values, vectors = work.scratch(dtype, blocks, 1, size), work.scratch(dtype, blocks, size, size)
    solve_leaves(work, leaves.reshaped(blocks, size, size), values, vectors)
    for _ in range(levels):
        half, size, blocks = size, 2 * size, blocks // 2
        table, links = work.scratch(dtype, blocks, 7, size), work.scratch("int64", blocks, 4, size)
        values, mixing = values.reshaped(blocks, 1, size), work.scratch(dtype, blocks, size, size)
        coupling = couplings.reshaped(blocks, 1, size).corner(0, half - 1)
        group, lanes = min(work.group, 32), min(work.group, _ROOTS_PER_TEAM)
        wide = {"teams": ceil_div(size, group), "group": group}
        work.launch(interleave, table, links, values, vectors.reshaped(blocks, size, half), coupling, **wide)
        work.launch(deflate, table, links, coupling, norms.reshaped(blocks, 1, size), teams=0, group=1)
        work.launch(secular_roots, table, links, coupling, teams=ceil_div(size, lanes), lanes=lanes)
        work.launch(exact_weights, table, links, values, **wide)
        work.launch(secular_vectors, mixing, table, links, **wide)
        vectors = work.product(
            vectors.reshaped(2 * blocks, half, half), mixing.reshaped(2 * blocks, half, size)
        )
    return values.block(1, n), vectors.reshaped(count, total, total).block(n, n)
