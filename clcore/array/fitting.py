"""Fitting a polynomial. The least-squares problem is solved by linalg.lstsq(), and so on the host."""

from __future__ import annotations

import warnings

import numpy as np

from clcore.array.core.ndarray import Array
from clcore.array.kernels import wide_dtype
from clcore.array.linalg import lstsq, vector_norm
from clcore.array.operands import ArrayLike, as_array, as_arrays, as_dtype, choose_where
from clcore.array.ranges import vander
from clcore.array.views import lying_along

__all__ = ["polyfit"]


def polyfit(
    x: ArrayLike, y: ArrayLike, deg: int, rcond: float | None = None, *, w: ArrayLike = None
) -> Array:
    """The coefficients, from the highest power, that best fit y or its columns. `w` scales the errors."""
    x, y = as_arrays(x, y)
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or not x.size or y.ndim not in (1, 2) or len(x) != len(y):
        raise TypeError(f"x must be a vector, not empty, and y as long; got shapes {x.shape} and {y.shape}")
    dtype = wide_dtype(x)
    powers = vander(as_dtype(x, dtype), int(deg) + 1)
    if w is not None:
        w = as_array(w, x._engine)
        if w.shape != x.shape:
            raise TypeError(f"w must have the shape of x, {x.shape}; got {w.shape}")
        powers, y = powers * w[:, None], y * lying_along(w, 0, y.ndim)
    lengths = vector_norm(powers, axis=0)  # Columns of one length make the problem better conditioned.
    lengths = choose_where(lengths == 0, 1, lengths)
    cutoff = len(x) * float(np.finfo(dtype).eps) if rcond is None else rcond
    solution, _, rank, _ = lstsq(powers / lengths, y, cutoff)
    if int(rank) < len(lengths):
        warnings.warn("Polyfit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=2)
    return solution / lying_along(lengths, 0, y.ndim)
