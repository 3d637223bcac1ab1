"""Paige and Saunders's LSQR. The device takes a few steps at a time, and the host then reads their numbers.

Only the steps up to the one at which a stopping rule holds are added to the solution.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import clcore.array as xp
from clcore.array import Array
from clcore.array.core.exchange import download
from clcore.scipy.sparse.linalg._operators import LinearOperator, aslinearoperator
from clcore.scipy.sparse.linalg._systems import STEPS_PER_WAIT, norm, ratio, squared_norm, vectors


class _Step(NamedTuple):
    """x moves by `phi` times `direction`. The other numbers are those of the paper."""

    direction: Array
    alpha: float
    beta: float
    rho: float
    theta: float
    phi: float
    phibar: float
    psi: float
    tau: float


def _bidiagonalize(matrix: LinearOperator, u: Array) -> Iterator[tuple[float, float, Array]]:
    """Golub and Kahan's process, which gives beta, alpha and v. Once it has ended, all three are 0."""
    v = xp.zeros(matrix.shape[1], u.dtype, device=u.device)
    while True:
        numbers, basis = [], []
        for _ in range(STEPS_PER_WAIT):
            u = ratio(u, beta := norm(u))
            v = matrix.rmatvec(u).astype(u.dtype, casting="same_kind", copy=False) - beta * v
            v = ratio(v, alpha := norm(v))
            u = matrix.matvec(v).astype(u.dtype, casting="same_kind", copy=False) - alpha * u
            numbers += [beta, alpha]
            basis.append(v)
        read = download(xp.stack(numbers)).tolist()
        yield from zip(read[::2], read[1::2], basis, strict=True)


def _steps(process: Iterator[tuple[float, float, Array]], first: Any, damp: float) -> Iterator[_Step]:
    """Factor the bidiagonal matrix by plane rotations."""
    phibar, alpha, w = first
    rhobar = alpha
    for beta, next_alpha, v in process:
        damped = math.hypot(rhobar, damp)
        rho = math.hypot(damped, beta)
        if damped == 0:
            return
        psi, phibar = damp / damped * phibar, rhobar / damped * phibar
        cosine, sine = damped / rho, beta / rho
        theta, rhobar = sine * next_alpha, -cosine * next_alpha
        phi, phibar = cosine * phibar, sine * phibar
        direction = w / rho
        w = v - theta * direction
        xp.evaluate(direction, w)
        yield _Step(direction, alpha, beta, rho, theta, phi, phibar, psi, next_alpha * sine * phi)
        alpha = next_alpha


def _with_lengths(steps: Iterator[_Step]) -> Iterator[tuple[_Step, float]]:
    """Each step with the squared norm of its direction."""
    while batch := [step for _, step in zip(range(STEPS_PER_WAIT), steps, strict=False)]:
        lengths = xp.stack([squared_norm(step.direction) for step in batch])
        yield from zip(batch, download(lengths).tolist(), strict=True)


def lsqr(
    A: Any,
    b: Any,
    damp: float = 0.0,
    atol: float = 1e-6,
    btol: float = 1e-6,
    conlim: float = 1e8,
    iter_lim: int | None = None,
    show: bool = False,
    calc_var: bool = False,
    x0: Any = None,
) -> tuple[Array, int, int, float, float, float, float, float, float, Array]:
    """Minimize ``norm(A @ x - b)**2 + damp**2 * norm(x - x0)**2``, for an A of any shape.

    The results are SciPy's: `x, istop, itn, r1norm, r2norm, anorm, acond, arnorm, xnorm, var`.
    """
    if not damp >= 0:
        raise ValueError(f"damp must not be negative; got {damp}")
    matrix = aslinearoperator(A)
    b, x = vectors(matrix, b, x0, A)
    limit, b_norm = 2 * x.size if iter_lim is None else iter_lim, float(norm(b))
    process = _bidiagonalize(matrix, b if x0 is None else b - matrix.matvec(x).astype(b.dtype))
    first, variances = next(process), xp.zeros_like(x.real)
    r1norm = r2norm = first[0]
    arnorm = first[0] * first[1]
    if not math.isfinite(arnorm) or (b_norm == 0 and b.any()):
        raise ValueError(
            f"A, b and x0 must be finite, and their squares must be within the range of {b.dtype}"
        )
    stop = count = 0
    anorm = acond = xnorm = lengths = damping = settled = z = sine = 0.0
    cosine, eps = -1.0, float(np.finfo(float).eps)
    for step, length in _with_lengths(_steps(process, first, float(damp))) if arnorm and limit > 0 else ():
        count += 1
        x = x + step.phi * step.direction
        if calc_var:
            variances = variances + abs(step.direction) ** 2
        xp.evaluate(x, variances)
        # A rotation from the right gives the norm of x, of which `settled` is the square of the final part.
        diagonal, remainder = -cosine * step.rho, step.phi - sine * step.rho * z
        xnorm = math.hypot(math.sqrt(settled), remainder / diagonal)
        gamma = math.hypot(diagonal, step.theta)
        cosine, sine, z = diagonal / gamma, step.theta / gamma, remainder / gamma
        settled, lengths, damping = settled + z * z, lengths + length, math.hypot(damping, step.psi)
        anorm = math.hypot(anorm, step.alpha, step.beta, damp)
        acond, arnorm, r2norm = anorm * math.sqrt(lengths), abs(step.tau), math.hypot(step.phibar, damping)
        undamped = r2norm * r2norm - damp * damp * settled
        r1norm = math.copysign(math.sqrt(abs(undamped)), undamped)
        scale, gradient = b_norm + anorm * xnorm, arnorm / (anorm * r2norm) if r2norm else 0
        rules = (
            r2norm <= btol * b_norm + atol * anorm * xnorm,
            gradient <= atol,
            0 < conlim <= acond,
            r2norm <= eps / 2 * scale,
            gradient <= eps / 2,
            acond * eps / 2 >= 1,
            count >= limit,
        )
        if show:
            print(f"{count:6} residual {r1norm:.3e}, gradient {gradient:.1e}, condition {acond:.1e}")
        if any(rules):
            stop = rules.index(True) + 1
            break
    return x, stop, count, r1norm, r2norm, anorm, acond, arnorm, xnorm, variances
