"""The solvers with short recurrences, whose numbers all stay on the device.

Each step finds out there whether the solver has finished. If so, its step lengths are 0.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

import clcore.array as xp
from clcore.array import Array
from clcore.scipy.sparse.linalg._systems import STEPS_PER_WAIT, System, inner, norm, ratio, square_system

_Callback: TypeAlias = Callable[[Array], object] | None
_Steps: TypeAlias = Iterator[tuple[Array, Array]]

# A step's status. The last two are SciPy's codes for a breakdown.
_SOLVED, _RUNNING, _DIVERGED, _NO_RHO, _NO_OMEGA = 0, 1, 2, -10, -11


def _status(residual: Array, tolerance: float) -> Array:
    return xp.where(residual <= tolerance, _SOLVED, xp.where(xp.isfinite(residual), _RUNNING, _DIVERGED))


def _run(steps: _Steps, system: System, callback: _Callback) -> tuple[Array, int]:
    """Take steps, each of which gives a solution and the status from before that step."""
    maxiter = system.maxiter
    for count, (x, status) in zip(range(1, maxiter + 1), steps, strict=False):
        if callback is not None or count % STEPS_PER_WAIT == 0 or count == maxiter:
            if (code := int(status)) != _RUNNING:
                return system.solution(x), maxiter if code == _DIVERGED else code
            if callback is not None:
                callback(system.solution(x))
    return system.solution(x), maxiter


def _cg_steps(system: System) -> _Steps:
    x, r = system.x, system.b - system.times(system.x)
    p, previous = xp.zeros_like(x), xp.zeros((), x.dtype, device=x.device)
    while True:
        z = system.precondition(r)
        rho = inner(r, z)
        status = _status(xp.sqrt(rho.real) if z is r else norm(r), system.tolerance)
        xp.evaluate(x, r, rho)
        p = z + ratio(rho, previous, status == _RUNNING) * p
        q = system.times(p)
        alpha = ratio(rho, inner(p, q), status == _RUNNING)
        x, r, previous = x + alpha * p, r - alpha * q, rho
        yield x, status


def _bicgstab_steps(system: System) -> _Steps:
    x, r = system.x, system.b - system.times(system.x)
    shadow, p, v = r, xp.zeros_like(x), xp.zeros_like(x)
    previous = alpha = omega = xp.ones((), x.dtype, device=x.device)
    status = xp.full((), _RUNNING, device=x.device)
    tiny = float(np.finfo(x.dtype).eps) ** 2
    while True:
        rho, residual = inner(shadow, r), norm(r)
        found = _status(residual, system.tolerance)
        for is_broken, code in (
            (abs(rho) <= tiny * system.b_norm * residual, _NO_RHO),
            (omega == 0, _NO_OMEGA),
        ):
            found = xp.where((found == _RUNNING) & is_broken, code, found)
        status = xp.where(status == _RUNNING, found, status)
        xp.evaluate(x, r, rho, status)
        p = r + ratio(rho, previous, status == _RUNNING) * ratio(alpha, omega) * (p - omega * v)
        direction = system.precondition(p)
        v = system.times(direction)
        projection = inner(shadow, v)
        status = xp.where((status == _RUNNING) & (projection == 0), _NO_OMEGA, status)
        alpha = ratio(rho, projection, status == _RUNNING)
        s = r - alpha * v
        correction = system.precondition(s)
        t = system.times(correction)
        # If half a step has solved the system, the next step's check finds that.
        omega = ratio(inner(t, s), inner(t, t), (status == _RUNNING) & (norm(s) > system.tolerance))
        x, r, previous = x + alpha * direction + omega * correction, s - omega * t, rho
        yield x, status


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: _Callback = None,
) -> tuple[Array, int]:
    """Solve A @ x == b by conjugate gradients, for a Hermitian, positive definite A.

    `M` approximates the inverse of A. The second result is 0 if the residual's norm has fallen to `atol` or
    to `rtol` times that of b, and else `maxiter`. A callback gets each step's x, and makes each step wait.
    """
    system = square_system(A, b, x0, M, rtol, atol, maxiter)
    return _run(_cg_steps(system), system, callback)


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: _Callback = None,
) -> tuple[Array, int]:
    """Solve A @ x == b by stabilized biconjugate gradients, for any square A.

    The arguments and results are those of `cg`. The second result is negative if the method breaks down.
    """
    system = square_system(A, b, x0, M, rtol, atol, maxiter)
    return _run(_bicgstab_steps(system), system, callback)
