"""The functions of linalg that are expressions in those of the main namespace."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import cache
from typing import Any

from numpy.linalg import LinAlgError
from numpy.typing import DTypeLike

import clcore.array as xp
from clcore.array._support.operands import as_array, as_arrays
from clcore.array._support.results import into
from clcore.array.core.ndarray import Array
from clcore.array.linalg.checks import matrices
from clcore.array.linalg.decompositions import svdvals
from clcore.array.linalg.factored import inv, solve, unchecked_inverse
from clcore.array.linalg.norms import matrix_norm


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """The cross product of vectors of three elements, which lie along `axis`."""
    a, b = as_arrays(x1, x2)
    if {xp.size(a, axis), xp.size(b, axis)} != {3}:
        raise ValueError(f"cross() needs vectors of 3 elements; got shapes {a.shape} and {b.shape}")
    return xp.cross(a, b, axis=axis)


def outer(x1: Any, x2: Any, /) -> Array:
    """The outer product of two vectors."""
    a, b = as_arrays(x1, x2)
    if (a.ndim, b.ndim) != (1, 1):
        raise ValueError(f"outer() needs two 1-dimensional arrays; got shapes {a.shape} and {b.shape}")
    return a[:, None] * b


def diagonal(x: Any, /, *, offset: int = 0) -> Array:
    """A read-only view of a diagonal of each matrix; above the main one if the offset is positive."""
    return xp.diagonal(matrices(x, "diagonal"), offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum of diagonal()."""
    return xp.sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)


def matrix_power(a: Any, n: int) -> Array:
    """Each matrix to an integer power, by repeated squaring."""
    square, n = matrices(a, "matrix_power", square=True), operator.index(n)
    if n == 0:
        identity = xp.eye(square.shape[-1], dtype=square.dtype, device=square.device)
        return xp.broadcast_to(identity, square.shape).copy()
    power = base = inv(square) if n < 0 else square.copy()
    for digit in f"{abs(n):b}"[1:]:
        power = xp.matmul(power, power)
        if digit == "1":
            power = xp.matmul(power, base)
    return power


def multi_dot(arrays: Sequence[Any], *, out: Array | None = None) -> Array:
    """The product of matrices, in the order that costs least. The first and the last may be vectors."""
    chain = as_arrays(*arrays)
    if len(chain) == 2:
        return xp.dot(chain[0], chain[1], out)
    if (
        len(chain) < 2
        or any(x.ndim != 2 for x in chain[1:-1])
        or not {chain[0].ndim, chain[-1].ndim} <= {1, 2}
    ):
        raise ValueError(f"multi_dot() needs two or more matrices; got shapes {[x.shape for x in chain]}")
    sizes = [math.prod(chain[0].shape[:-1]), *[x.shape[0] for x in chain[1:]], math.prod(chain[-1].shape[1:])]

    @cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The multiplications that a run of the chain takes, and where to split it."""
        costs = [
            (cheapest(start, at)[0] + cheapest(at, stop)[0] + sizes[start] * sizes[at] * sizes[stop], at)
            for at in range(start + 1, stop)
        ]
        return min(costs, default=(0, start))

    return into(out, _product(chain, cheapest, 0, len(chain)), "no")


def _product(chain: Sequence[Array], cheapest: Any, start: int, stop: int) -> Array:
    if stop - start == 1:
        return chain[start]
    at = cheapest(start, stop)[1]
    return xp.matmul(_product(chain, cheapest, start, at), _product(chain, cheapest, at, stop))


def tensorsolve(a: Any, b: Any, axes: Sequence[int] | None = None) -> Array:
    """The x for which tensordot(a, x, x.ndim) is b. `axes` are first moved to the end of a's."""
    tensor, right = as_arrays(a, b)
    if axes is not None:
        tensor = xp.moveaxis(tensor, axes, range(-len(axes), 0))
    shape = tensor.shape[right.ndim - tensor.ndim :]
    size = math.prod(shape)
    if tensor.size != size * size:
        raise LinAlgError(f"tensorsolve() needs a square system; got shapes {tensor.shape} and {right.shape}")
    return solve(tensor.reshape(size, size), right.ravel()).reshape(shape)


def tensorinv(a: Any, ind: int = 2) -> Array:
    """The inverse under tensordot(), of a tensor whose first `ind` axes count as its rows."""
    tensor = as_array(a)
    if ind <= 0:
        raise ValueError(f"ind must be positive; got {ind}")
    rows, columns = tensor.shape[:ind], tensor.shape[ind:]
    return inv(tensor.reshape(math.prod(rows), math.prod(columns))).reshape(*columns, *rows)


def cond(x: Any, p: float | str | None = None) -> Array:
    """The condition number in the norm of order p, by default 2. That of a singular matrix is infinite."""
    is_spectral = p in (None, 2, -2)
    a = matrices(x, "cond", square=not is_spectral)
    if 0 in a.shape[-2:]:
        raise LinAlgError(f"cond() is not defined for empty matrices; got shape {a.shape}")
    if is_spectral:
        values = svdvals(a)
        largest, least = values[..., 0], values[..., -1]
        found = least / largest if p == -2 else largest / least
    else:
        size = matrix_norm(a, ord=p)
        if not a.size:
            return size
        inverse, is_singular = unchecked_inverse(a)
        # The SVD behind the nuclear norm refuses what is left in place of a missing inverse.
        inverse = xp.where(is_singular[..., None, None], 0, inverse)
        found = xp.where(is_singular, math.nan, size * matrix_norm(inverse, ord=p))
    return xp.where(xp.isnan(found) & ~xp.isnan(a).any((-2, -1)), math.inf, found)
