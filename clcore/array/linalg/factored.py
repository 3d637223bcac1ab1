"""What follows from LU and Cholesky factors, on the device.

A matrix is halved until its panels are narrow, which leaves nearly all the work to matrix products.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

import clcore.array as xp
from clcore.array._support.operands import as_arrays
from clcore.array.core.engine import Engine
from clcore.array.core.exchange import download
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, constant, evaluate
from clcore.array.kernels import launch, real_dtype, wide_dtype
from clcore.array.linalg.checks import matrices
from clcore.schedule.emit.grid import ceil_divide, floor_power
from clcore.schedule.kernels.factorization import FAILED, Determinant, Panel, Substitution
from clcore.schedule.plans import Machine, Recipe

_PANEL = 32
_TINY = 8  # Up to so many rows, a GPU's work-item takes a matrix by itself.
_WORK_PER_ITEM = 1 << 15  # On a CPU, fewer multiplications are not worth another thread.


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _machine_of(engine: Engine) -> Machine:
    return engine.planner.machine


def _middle(start: int, stop: int) -> int:
    """A power of two from the start, so that the products have few shapes, and aligned ones."""
    return start + floor_power(stop - start - 1)


class _Work:
    """A copy of square matrices, not empty, to factor in place, with any right-hand sides beside them."""

    def __init__(self, a: Array, b: Array | None = None) -> None:
        self.engine, self.dtype = a._engine, wide_dtype(a) if b is None else wide_dtype(a, b)
        self.batch = a.shape[:-2] if b is None else np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        self.n = n = a.shape[-1]
        self.count, self.width = math.prod(self.batch), n + (0 if b is None else b.shape[-1])
        # An odd number of cache lines, lest a column's elements all compete for one set of the cache.
        line = 64 // self.dtype.itemsize
        self.pitch = self.width if n <= _PANEL else (ceil_divide(self.width, line) | 1) * line
        self.memory = allocate(self.engine, (self.count, n, self.pitch), self.dtype)
        self.status = allocate(self.engine, (self.count,), "int32")
        self.shaped = self.memory.reshape(*self.batch, n, self.pitch)
        self.shaped[..., :n] = a
        if b is not None:
            self.shaped[..., n : self.width] = b
        self.machine = machine = _machine_of(self.engine)
        self.group = floor_power(min(machine.max_work_group_size, 64)) if machine.is_gpu else 1
        self.lanes = 1 if machine.is_gpu else min(max(machine.vector_bytes, 16), 64) // self.dtype.itemsize

    def run(self, recipe: Recipe, tasks: int, cost: int, *arguments: Any, team: int = 0) -> None:
        chunk = 1
        if not self.machine.is_gpu:
            chunk = max(ceil_divide(tasks, 4 * self.machine.compute_units), ceil_divide(_WORK_PER_ITEM, cost))
        group = team or self.group
        groups = tasks if team else ceil_divide(tasks, chunk * group)
        launch(
            self.engine,
            recipe,
            groups * group,
            group,
            self.memory,
            self.n,
            self.pitch,
            tasks,
            chunk,
            *arguments,
        )

    def _subtract(self, rows: slice, columns: slice, left: Array, right: Array) -> None:
        product, target = xp.matmul(left, right), self.memory[:, rows, columns]
        evaluate(product)  # Else the write would find the memory being read, and might copy it all.
        target -= product

    def factor(self, start: int, stop: int, cholesky: bool = False) -> None:
        if stop - start <= _PANEL:
            team = 0
            if self.machine.is_gpu and self.width > _TINY:
                team = floor_power(min(self.machine.max_work_group_size, 32 if self.width <= 64 else 256))
            recipe = Panel(self.dtype.name, cholesky, team or self.group, bool(team), self.lanes)
            cost = self.n * (stop - start) ** 2
            self.run(recipe, self.count, cost, self.status, start, stop, self.width, team=team)
            return
        middle, memory = _middle(start, stop), self.memory
        self.factor(start, middle, cholesky)
        if cholesky:
            right = xp.conj(memory[:, middle:stop, start:middle]).mT
        else:
            self.substitute(start, middle, middle, stop, backward=False)
            right = memory[:, start:middle, middle:stop]
        self._subtract(slice(middle, None), slice(middle, stop), memory[:, middle:, start:middle], right)
        self.factor(middle, stop, cholesky)

    def substitute(self, start: int, stop: int, first: int, last: int, backward: bool) -> None:
        if stop - start <= _PANEL:
            tasks = self.count * ceil_divide(last - first, self.lanes)
            recipe = Substitution(self.dtype.name, self.group, self.lanes)
            self.run(recipe, tasks, (stop - start) ** 2, start, stop, first, last, int(backward))
            return
        middle, columns = _middle(start, stop), slice(first, last)
        known, other = [slice(start, middle), slice(middle, stop)][:: -1 if backward else 1]
        self.substitute(known.start, known.stop, first, last, backward)
        self._subtract(other, columns, self.memory[:, other, known], self.memory[:, known, columns])
        self.substitute(other.start, other.stop, first, last, backward)

    def check(self, complaint: str) -> None:
        """This waits for the device."""
        failed = np.flatnonzero(download(self.status) & FAILED)
        if failed.size:
            index = tuple(map(int, np.unravel_index(failed[0], self.batch)))
            raise LinAlgError(f"{complaint}, at index {index} of the stack" if index else complaint)


def _eliminated(a: Array, b: Array) -> tuple[_Work, Array]:
    work, n = _Work(a, b), a.shape[-1]
    work.factor(0, n)
    for backward in (False, True) if work.width > n else ():
        work.substitute(0, n, n, work.width, backward)
    return work, work.shaped[..., n : work.width].copy()


def _identity_like(a: Array) -> Array:
    return xp.eye(a.shape[-1], dtype=wide_dtype(a), device=a.device)


def _solve(a: Array, b: Array) -> Array:
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    if 0 in shape[:-1]:  # With no columns there is still a matrix that may be singular.
        return allocate(a._engine, shape, wide_dtype(a, b))
    work, solution = _eliminated(a, b)
    evaluate(solution)
    work.check("Singular matrix")
    return solution


def solve(a: Any, b: Any) -> Array:
    """The x with a @ x == b, for one vector b or a stack of matrices. A singular a is a LinAlgError."""
    a, b = as_arrays(a, b)
    a = matrices(a, "solve", square=True)
    if b.ndim == 0 or b.shape[max(b.ndim - 2, 0)] != a.shape[-1]:
        raise ValueError(f"solve() needs as many rows in b as in a; got shapes {a.shape} and {b.shape}")
    return _solve(a, b[:, None])[..., 0] if b.ndim == 1 else _solve(a, b)


def inv(a: Any) -> Array:
    """The inverse of each matrix. Raises LinAlgError if one is singular."""
    a = matrices(a, "inv", square=True)
    return _solve(a, _identity_like(a))


def unchecked_inverse(a: Array) -> tuple[Array, Array]:
    """For square matrices, not empty: inv(), and which are singular and so have none. Does not wait."""
    work, inverse = _eliminated(a, _identity_like(a))
    return inverse, work.status.reshape(work.batch) & FAILED != 0


def cholesky(a: Any, /, *, upper: bool = False) -> Array:
    """The lower triangle L with L @ L^H == a, or L^H. Only that triangle of `a` is read."""
    array = matrices(a, "cholesky", square=True)
    if array.size == 0:
        return allocate(array._engine, array.shape, wide_dtype(array))
    # The transpose of a Hermitian matrix is its conjugate, whose factor is the transpose of L^H.
    work = _Work(array.mT if upper else array)
    work.factor(0, work.n, cholesky=True)
    work.check("Matrix is not positive definite")
    factor = work.shaped[..., : work.n]
    return xp.triu(factor.mT) if upper else xp.tril(factor)


def _determinants(a: Array) -> list[Array]:
    batch, dtype = a.shape[:-2], wide_dtype(a)
    dtypes = dtype, dtype, real_dtype(dtype)
    if a.size == 0:
        return [constant(a._engine, batch, each.type(x)) for each, x in zip(dtypes, (1, 1, 0), strict=True)]
    work, results = _Work(a), [allocate(a._engine, batch, each) for each in dtypes]
    work.factor(0, work.n)
    work.run(Determinant(dtype.name, work.group), work.count, 64 * work.n, work.status, *results)
    for result in results:
        result._is_scalar = not batch
    return results


def det(a: Any) -> Array:
    """The determinant of each matrix."""
    return _determinants(matrices(a, "det", square=True))[0]


def slogdet(a: Any) -> SlogdetResult:
    """The sign of each determinant and the logarithm of its magnitude, which do not overflow."""
    return SlogdetResult(*_determinants(matrices(a, "slogdet", square=True))[1:])
