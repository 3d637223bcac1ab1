"""Restarted GMRES. The device builds the basis, and the host reads its coefficients every few steps.

Basis vectors beyond the step at which the method converged are left out of the solution.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import clcore.array as xp
from clcore.array import Array
from clcore.array.core.exchange import download
from clcore.scipy.sparse.linalg._systems import STEPS_PER_WAIT, System, norm, ratio, square_system


def _arnoldi(system: System, basis: Array) -> Iterator[NDArray[Any]]:
    """Fill the basis from its first row on, and give each column of the Hessenberg matrix on the host."""
    count = len(basis) - 1
    columns = xp.zeros((count, count + 1), basis.dtype, device=basis.device)
    for start in range(0, count, STEPS_PER_WAIT):
        stop = min(start + STEPS_PER_WAIT, count)
        for step in range(start, stop):
            w, known = system.precondition(system.times(basis[step])), basis[: step + 1]
            for _ in range(2):  # Classical Gram-Schmidt is parallel, and a second pass makes it stable.
                parts = xp.vecdot(known, w)
                w = w - parts @ known
                xp.evaluate(parts, w)
                columns[step, : step + 1] += parts
            columns[step, step + 1] = length = norm(w)
            basis[step + 1] = ratio(w, length)
        for step, column in enumerate(download(columns[start:stop]), start):
            yield column[: step + 2].astype(np.result_type(column, float))


def _minimized(columns: Iterator[NDArray[Any]], start: float, eps: float) -> Iterator[tuple[Any, ...]]:
    """After each column: the least residual, whether the space is exhausted, and the triangular system."""
    rotations: list[NDArray[Any]] = []
    triangle, side = [], [start]
    for step, column in enumerate(columns):
        noise = eps * np.linalg.norm(column)
        is_last = not abs(column[-1]) > noise
        for at, rotation in enumerate(rotations):
            column[at : at + 2] = rotation @ column[at : at + 2]
        a, b = column[step], 0 if is_last else column[-1]
        length = math.hypot(abs(a), abs(b))
        if length > noise:  # Otherwise the matrix is singular, and this vector is of no use.
            rotations.append(np.array([[a.conjugate(), b], [-b, a]]) / length)
            triangle.append([*column[:step], length])
            side[step:] = rotations[-1][:, 0] * side[step]
        yield abs(side[-1]), is_last, triangle, side


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
    callback_type: str | None = None,
) -> tuple[Array, int]:
    """Solve A @ x == b by minimizing the residual, in up to `maxiter` cycles of `restart` (20) steps.

    The other arguments and the results are those of `cg`. With `callback_type="x"` the callback gets x after
    each cycle, and with "pr_norm" each step's relative, preconditioned residual. "legacy", the default, is
    the latter, but with a callback it makes `maxiter` count steps.
    """
    if callback_type not in (None, "x", "pr_norm", "legacy"):
        raise ValueError(f'callback_type must be "x", "pr_norm" or "legacy"; got {callback_type!r}')
    if restart is not None and restart < 1:
        raise ValueError(f"restart must be at least 1; got {restart}")
    system = square_system(A, b, x0, M, rtol, atol, maxiter)
    x, eps, caution = system.x, float(np.finfo(system.x.dtype).eps), 1.0
    basis = xp.empty((min(restart or 20, x.size) + 1, x.size), x.dtype, device=x.device)
    steps_left = system.maxiter if callback and callback_type in (None, "legacy") else math.inf
    is_last = False
    for cycle in itertools.count():
        r = system.b - system.times(x)
        residual = float(norm(r))
        if residual <= system.tolerance or is_last or cycle == system.maxiter or not steps_left:
            break
        r = system.precondition(r)
        start = float(norm(r))
        if not 0 < start < math.inf:
            break
        basis[0] = r / start
        goal = start * min(caution, system.tolerance / residual)
        for found in _minimized(_arnoldi(system, basis), start, eps):
            least, is_last, triangle, side = found
            steps_left -= 1
            if callback and callback_type != "x":
                callback(least / system.b_norm)
            if least <= goal or is_last or not steps_left:
                break
        # The preconditioned residual may meet its goal when the true one does not. Then ask for more.
        caution = max(caution / 4, eps) if least <= goal else min(caution * 1.5, 1)
        if count := len(triangle):
            upper = np.array([column + [0] * (count - len(column)) for column in triangle]).T
            weights = np.linalg.solve(upper, side[:count]).astype(x.dtype)
            x = x + xp.asarray(weights, device=x.device) @ basis[:count]
        if callback and callback_type == "x":
            callback(system.solution(x))
    return system.solution(x), 0 if residual <= system.tolerance else system.maxiter
