"""Whole decompositions of small matrices, each by one team in one launch: Householder's QR, and Jacobi's
methods for the eigenvalues and the singular values.

A matrix is first scaled by a power of two, so that no square that matters overflows or underflows.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from clcore import ir
from clcore.schedule.kernels.decomposition.copies import hermitian
from clcore.schedule.kernels.decomposition.numbers import (
    Number,
    conj,
    limits,
    magnitude,
    parts,
    real,
    reflector,
    rescaled,
    select,
    squared,
)
from clcore.schedule.kernels.decomposition.stacks import kernel
from clcore.schedule.kernels.decomposition.team import Cell, Matrix, Team

_MOST_SWEEPS = 60  # About ten are needed. A matrix that has not converged by then gives NaNs.
_SINE, _VERSINE, _FIRST, _SECOND = range(4)  # The rows of `notes`, which has a column for each rotation.


def _householder(team: Team, a: Matrix, taus: Matrix) -> None:
    """LAPACK's geqr2, in place."""
    with team.each(0, taus.columns) as j:
        beta, tau, factor = reflector(a[j, j], team.sum(a.part, j + 1, a.rows, lambda i: squared(a[i, j])))
        team.meet()
        with team.share(j, a.rows) as i:
            a[i, j] = select(i == j, beta, a[i, j] * factor)
        with team.share(0, 1):
            taus[j] = tau
        team.meet()
        with team.share(j + 1, a.columns) as column:
            _reflect(team, a, j, conj(tau), a, column)
        team.meet()


def _reflect(team: Team, packed: Matrix, j: ir.Value, tau: Number, target: Matrix, column: ir.Value) -> None:
    dot = team.sum(packed.dtype, j + 1, packed.rows, lambda i: conj(packed[i, j]) * target[i, column])
    weight = (dot + target[j, column]) * tau
    target[j, column] -= weight
    with team.each(j + 1, packed.rows) as i:
        target[i, column] -= packed[i, j] * weight


def _form_q(team: Team, q: Matrix, packed: Matrix, taus: Matrix, diagonal: Callable[..., Number]) -> None:
    """The product of the reflectors and a diagonal matrix."""
    with team.share(0, q.columns) as column:
        with team.each(0, q.rows) as i:
            q[i, column] = ir.select(i == column, diagonal(column), 0)
        with team.each(ir.minimum(column, taus.columns - 1), -1, -1) as j:
            _reflect(team, packed, j, taus[j], q, column)


def _largest_in_column(team: Team, a: Matrix, rows: ir.Value, column: ir.Value) -> Number:
    return team.fold(0, a.part, 0, rows, lambda most, i: ir.maximum(most, magnitude(a[i, column])))


@kernel
def small_qr(
    team: Team, source: Matrix, q: Matrix, r: Matrix, taus: Matrix, a: Matrix, sizes: Matrix, is_raw: ir.Value
) -> None:
    """If `is_raw`, r has the reflectors under its diagonal."""
    with team.share(0, a.columns) as j:
        sizes[j] = largest = _largest_in_column(team, source, a.rows, j)
        with team.each(0, a.rows) as i:
            a[i, j] = rescaled(source[i, j], largest, -1)
    team.meet()
    _householder(team, a, taus)
    with team.grid(r.rows, r.columns) as (i, j):
        r[i, j] = select(i <= j, rescaled(a[i, j], sizes[j], 1), select(is_raw != 0, a[i, j], 0))
    _form_q(team, q, a, taus, lambda _: team.build.const(1, a.part))


def _load(team: Team, a: Matrix, rows: ir.Value, element: Callable[..., Number]) -> Number:
    """Put a scaled matrix in the first rows of `a`, over an identity. Gives its largest magnitude.

    A matrix that is not finite is replaced by zeros.
    """
    most = Cell(team.build, a.part)
    with team.grid(rows, a.columns) as at:
        most.value = ir.maximum(most.value, magnitude(element(*at)))
    largest = team.overall(most.value, "maximum")
    with team.grid(rows, a.columns) as at:
        a[at] = select(largest < math.inf, rescaled(element(*at), largest, -1), 0)
    with team.grid(a.rows - rows, a.columns) as (i, j):
        a[rows + i, j] = (i == j).astype(a.part)
    team.meet()
    return largest


def _jacobi(team: Team, a: Matrix, notes: Matrix, measure: Callable[..., Number], two_sided: bool) -> Number:
    """Rotate pairs of columns until they are decoupled, and tell whether that was reached.

    measure(p, q) gives a Hermitian 2 x 2 matrix as (first, second, coupling), and the coupling that is
    negligible. The pairs of a round are disjoint, as in a round-robin tournament.
    """
    build, n = team.build, a.columns
    rounds, pairs, unsettled = (n - 1) | 1, n >> 1, build.variable(0, "int32")

    def pair(turn: ir.Value, number: ir.Value) -> tuple[ir.Value, ir.Value]:
        distance = number + (n & 1)
        p, q = turn + distance, turn - distance
        q = ir.select(distance == 0, rounds, ir.select(q < 0, q + rounds, q))
        return ir.select(p >= rounds, p - rounds, p), q

    def rotated(x: Number, y: Number, sine: Number, number: ir.Value) -> tuple[Number, Number]:
        # With 1 - cos in place of cos, the rounding of small rotations does not lengthen the vectors.
        versine = real(notes[_VERSINE, number])
        return x - (conj(sine) * y + x * versine), y + (sine * x - y * versine)

    with team.each(0, _MOST_SWEEPS):
        own = build.variable(0, "int32")
        with team.each(0, rounds) as turn:
            with team.share(0, pairs) as number:
                first, second, coupling, negligible = measure(*pair(turn, number))
                size, half = magnitude(coupling), (second - first) * 0.5
                # The margin keeps rounding errors from asking for sweep after sweep.
                own.value |= (size > 4 * negligible).astype("int32")
                ratio = ir.select(size > negligible, 1 / (half + ir.copysign(ir.hypot(half, size), half)), 0)
                tangent = size * ratio
                cosine = 1 / ir.sqrt(1 + tangent * tangent)
                notes[_SINE, number] = sine = coupling * ratio * cosine
                notes[_VERSINE, number] = squared(sine) / (1 + cosine)
                if two_sided:
                    notes[_FIRST, number] = first - tangent * size
                    notes[_SECOND, number] = second + tangent * size
            team.meet()
            with team.grid(a.rows, pairs) as (i, number):
                p, q = pair(turn, number)
                a[i, p], a[i, q] = rotated(a[i, p], a[i, q], notes[_SINE, number], number)
            team.meet()
            if two_sided:
                with team.grid(pairs, n) as (number, j):
                    p, q = pair(turn, number)
                    x, y = rotated(a[p, j], a[q, j], conj(notes[_SINE, number]), number)
                    a[p, j] = select(j == p, notes[_FIRST, number], select(j == q, 0, x))
                    a[q, j] = select(j == q, notes[_SECOND, number], select(j == p, 0, y))
                team.meet()
        unsettled.value = team.overall(own.value, "maximum")
        build.break_if(unsettled.value == 0)
    return unsettled.value == 0


@kernel
def small_eigh(team: Team, source: Matrix, values: Matrix, vectors: Matrix, a: Matrix, notes: Matrix) -> None:
    """`a` has room for the matrix and, if they are wanted, for the vectors under it."""
    n = a.columns
    largest = _load(team, a, n, lambda i, j: hermitian(source, i, j))
    eps, _ = limits(largest)

    def measure(p: ir.Value, q: ir.Value) -> Number:
        first, second = real(a[p, p]), real(a[q, q])
        negligible = ir.maximum(ir.sqrt(abs(first * second)), math.sqrt(eps)) * (eps / 4)
        return first, second, (a[p, q] + conj(a[q, p])) * 0.5, negligible

    largest = ir.select(_jacobi(team, a, notes, measure, True), largest, math.nan)
    with team.share(0, n) as j:
        place = team.rank(lambda at: real(a[at, at]), j, n)
        values[place] = rescaled(real(a[j, j]), largest, 1)
        with team.each(0, vectors.rows) as i:
            x, head = a[n + i, j], a[n, j]
            if len(parts(x)) == 2:  # As in LAPACK, the first element is real.
                size = magnitude(head)
                x = select(i == 0, size, select(size > eps * eps, x * (conj(head) / size), x))
            vectors[i, place] = rescaled(x, largest, 0)


@kernel
def small_svd(
    team: Team,
    source: Matrix,
    u: Matrix,
    values: Matrix,
    vh: Matrix,
    a: Matrix,
    notes: Matrix,
    ordered: Matrix,
    taus: Matrix,
) -> None:
    """For a matrix that is not wide. Its columns are rotated until they are orthogonal.

    U comes from their QR decomposition, longest first, which also serves where a column has vanished.
    """
    m, n = source.rows, source.columns
    largest = _load(team, a, m, lambda i, j: source[i, j])
    eps, _ = limits(largest)

    def measure(p: ir.Value, q: ir.Value) -> Number:
        first, second, coupling = (Cell(team.build, dtype) for dtype in (a.part, a.part, a.dtype))
        with team.build.loop(m) as i:
            x, y = a[i, p], a[i, q]
            first.value += squared(x)
            second.value += squared(y)
            coupling.value += conj(x) * y
        negligible = ir.sqrt(first.value * m.astype(a.part)) * ir.sqrt(second.value) * (eps / 2)
        has_vanished = ir.minimum(first.value, second.value) < eps**4
        return first.value, second.value, coupling.value, ir.select(has_vanished, math.inf, negligible)

    largest = ir.select(_jacobi(team, a, notes, measure, False), largest, math.nan)
    with team.share(0, n) as j:
        most = _largest_in_column(team, a, m, j)
        length = ir.sqrt(team.sum(a.part, 0, m, lambda i: squared(rescaled(a[i, j], most, -1))))
        notes[j] = rescaled(length, most, 1)
    team.meet()
    with team.share(0, n) as j:
        place = team.rank(lambda at: -real(notes[at]), j, n)
        values[place] = rescaled(real(notes[j]), largest, 1)
        with team.each(0, vh.columns) as i:
            vh[place, i] = rescaled(conj(a[m + i, j]), largest, 0)
        with team.each(0, ordered.rows) as i:
            ordered[i, place] = rescaled(a[i, j], largest, 0)
    team.meet()
    _householder(team, ordered, taus)
    _form_q(team, u, ordered, taus, lambda j: ir.copysign(1, real(ordered.load((j, j), j < n))))
