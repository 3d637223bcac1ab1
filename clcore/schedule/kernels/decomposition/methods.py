"""QR, eigh and the SVD of a stack, each by the method that suits its size. A result with no elements is
not computed. Nothing here waits for the device."""

from __future__ import annotations

from clcore import ir
from clcore.schedule.kernels.decomposition.copies import copy, mirror, rescale
from clcore.schedule.kernels.decomposition.divide import solve_bands
from clcore.schedule.kernels.decomposition.householder import PANEL, Factored
from clcore.schedule.kernels.decomposition.numbers import real
from clcore.schedule.kernels.decomposition.small import small_eigh, small_qr, small_svd
from clcore.schedule.kernels.decomposition.stacks import Body, Stack, Work, fill, kernel
from clcore.schedule.kernels.decomposition.team import Matrix, Team
from clcore.schedule.kernels.decomposition.tridiagonal import reduce_to_bands
from clcore.schedule.sizes import round_up

# One launch takes a matrix whose shorter and longer sides are at most these.
SMALL_SIDE, SMALL_LENGTH = 32, 128
_TINY = 64  # Up to so many elements, a GPU's work-item takes a matrix by itself.


def _is_small(a: Stack) -> bool:
    return min(a.rows, a.columns) <= SMALL_SIDE and max(a.rows, a.columns) <= SMALL_LENGTH


def _launch_small(
    work: Work, body: Body, given: list[Stack], scratch: list[tuple[str, int, int]], *numbers: int
) -> None:
    a, is_gpu = given[0], work.machine.is_gpu
    is_team = is_gpu and a.rows * a.columns > _TINY
    room = [
        work.scratch(dtype, a.matrices, *shape, woven=is_gpu and not is_team) for dtype, *shape in scratch
    ]
    work.launch(body, *given, *room, *numbers, teams=int(is_team), group=64 if is_gpu else 1)


def _pinned(*stacks: Stack) -> list[Stack]:
    """The same stacks with plain ints for sizes, since the launches of a blocked method serve one shape."""
    return [
        Stack(view._replace(strides=tuple(map(int, view.strides))), *map(int, shape))
        for view, *shape in stacks
    ]


def qr(work: Work, a: Stack, q: Stack, r: Stack, taus: Stack, *, is_raw: bool) -> None:
    if _is_small(a):
        scratch = [(a.dtype, a.rows, a.columns), (a.real, 1, a.columns)]
        _launch_small(work, small_qr, [a, q, r, taus], scratch, int(is_raw))
        return
    a, q, r, taus = _pinned(a, q, r, taus)
    factored = Factored(work, a)
    if r.rows:
        factored.store_triangle(r, is_raw=is_raw)
    if is_raw:
        work.elementwise(copy, taus, factored.q.taus, 0)
    if q.columns:
        product = factored.q.identity(q.columns)
        factored.q.apply(product, is_diagonal=True)
        work.elementwise(copy, q, product, 0)


def _small_eigh(work: Work, a: Stack, values: Stack, vectors: Stack) -> None:
    scratch = [(a.dtype, a.rows + vectors.rows, a.rows), (a.dtype, 4, a.rows)]
    _launch_small(work, small_eigh, [a, values, vectors], scratch)


def eigh(work: Work, a: Stack, values: Stack, vectors: Stack) -> None:
    if _is_small(a):
        _small_eigh(work, a, values, vectors)
        return
    a, values, vectors = _pinned(a, values, vectors)
    size = round_up(a.rows, PANEL)
    whole, scaled = work.scratch(a.dtype, *a.shape), work.scratch(a.dtype, a.matrices, size, size)
    work.elementwise(mirror, whole, a)
    largest = work.largest(whole, by_column=False)
    work.elementwise(rescale, scaled, whole, largest, -1)
    bands, q = reduce_to_bands(work, scaled, a.rows)
    roots, of_bands = solve_bands(work, bands, largest, _small_eigh)
    work.elementwise(rescale, values, roots, largest, 1)
    if vectors.rows:
        product = q.identity(a.rows)
        work.elementwise(rescale, product, of_bands, largest, 0)
        q.apply(product)
        work.elementwise(copy, vectors, product, 0)


@kernel
def fold_spectrum(team: Team, values: Matrix, both_signs: Matrix) -> None:
    """The singular values, largest first, from an ascending list of them and their negatives."""
    with team.grid(1, values.columns) as (_, j):
        values[j] = both_signs[both_signs.columns - 1 - j] * 0.5 - both_signs[j] * 0.5


@kernel
def take_signs(team: Team, target: Matrix, r: Matrix) -> None:
    with team.grid(1, target.columns) as (_, j):
        target[j, j] = ir.copysign(1, real(r[j, j]))


def _square_svd(work: Work, a: Stack, u: Stack, values: Stack, vh: Stack) -> None:
    """The eigenvalues of [[0, A^H], [A, 0]] are the singular values and their negatives, and each vector is a
    v over a u. Where two singular values are small, their u's lose orthogonality by eps |A| over their sum.
    So a QR decomposition, from the largest value on, restores it at a cost of only eps |A| in the residual.
    """
    count, n, _ = a.shape
    joint, both_signs = work.scratch(a.dtype, count, 2 * n, 2 * n), work.scratch(a.real, count, 1, 2 * n)
    vectors = work.scratch(a.dtype, count, 2 * n if u.columns else 0, 2 * n)
    work.elementwise(fill, joint, 0)
    work.elementwise(copy, joint.block(n, n, n, 0), a, 0)
    eigh(work, joint, both_signs, vectors)
    work.elementwise(fold_spectrum, values, both_signs)
    if not u.columns:
        return
    halves = work.scratch(a.dtype, count, 2 * n, n)
    work.elementwise(copy, halves, vectors._replace(view=vectors.view.sliced(2, 2 * n - 1, -1)), 0)
    factored = Factored(work, halves.reshaped(2 * count, n, n))
    product = factored.q.identity(n)
    work.elementwise(take_signs, product.block(1, n), factored.a)
    factored.q.apply(product, is_diagonal=True)
    pairs = product.reshaped(count, 2 * product.rows, product.columns)
    work.elementwise(copy, vh, pairs.T, 1)
    work.elementwise(copy, u, pairs.corner(product.rows, 0), 0)


def svd(work: Work, a: Stack, u: Stack, values: Stack, vh: Stack) -> None:
    """Both u and vh have elements, or neither."""
    if a.rows < a.columns:
        a, u, vh = a.T, vh.T, u.T
    if _is_small(a):
        m, n = a.rows, a.columns
        shapes = [(m + vh.columns, n), (2, n), (u.rows, n), (1, vh.columns)]
        _launch_small(work, small_svd, [a, u, values, vh], [(a.dtype, *shape) for shape in shapes])
        return
    a, u, values, vh = _pinned(a, u, values, vh)
    count, m, n = a.shape
    if m == n:
        _square_svd(work, a, u, values, vh)
        return
    factored, r = Factored(work, a), work.scratch(a.dtype, count, n, n)
    factored.store_triangle(r)
    if not u.columns:
        svd(work, r, u, values, vh)
        return
    product = factored.q.identity(u.columns)
    svd(work, r, product.block(n, n), values, vh)
    factored.q.apply(product)
    work.elementwise(copy, u, product, 0)
