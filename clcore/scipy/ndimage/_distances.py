"""The exact Euclidean distance transform, one axis at a time.

Scans find the nearest background along the first axis. Along each later one, an element picks the position
that minimizes the squared distance so far plus that of the step. Those choices never decrease along a line,
so a few far apart are made first, and they bound the searches of all between them.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import clcore.array as xp
from clcore import lang
from clcore.array._support.operands import ArrayLike, as_array
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import assign
from clcore.scipy.ndimage._arguments import per_axis
from clcore.scipy.ndimage._regions import along, position_dtype

_RADIX = 8


@lang.jit(boundscheck=False)
def _choose(chosen: Any, costs: Any, spacing: Any, far: Any, stride: int, is_first: bool) -> None:
    """Fill each multiple of `stride`. Unless this is the first pass, every eighth is already there."""
    for line, k in lang.prange((costs.shape[0], (costs.shape[1] - 1) // stride + 1)):
        x, low, high = k * stride, 0, costs.shape[1] - 1
        if not is_first:
            if k % _RADIX == 0:
                continue
            before = (k - k % _RADIX) * stride
            low = int(chosen[line, before])
            if before + _RADIX * stride <= high:
                high = int(chosen[line, before + _RADIX * stride])
            low, high = min(low, high), max(low, high)  # Rounding can swap two that are equally good.
        best, choice = far, low
        if costs[line, x] < far:
            reach = int(min(np.sqrt(np.float32(costs[line, x] / (spacing * spacing))) * 1.0001, 2e9))
            low, high = max(low, min(x - reach, high)), min(high, max(x + reach, low))
        for at in range(low, high + 1):
            step = costs.dtype.type(at - x) * spacing
            cost = costs[line, at] + step * step
            if cost < best:
                best, choice = cost, at
        chosen[line, x] = choice


def _nearest(background: Array, spacings: list[Any], far: Any) -> list[Array]:
    """The coordinates of each element's nearest background. Of equally near ones it takes SciPy's."""
    at, size = along(background, 0, "int32"), background.shape[0]
    before = xp.maximum.accumulate(xp.where(background, at, -1), axis=0)
    after = xp.minimum.accumulate(xp.where(background, at, size)[::-1], axis=0)[::-1]
    nearest = [xp.where((after == size) | ((before >= 0) & (at - before <= after - at)), before, after)]
    for axis in range(1, background.ndim):
        costs = xp.where(nearest[0] < 0, far, _squared_distances(nearest, spacings))
        costs = xp.moveaxis(costs, axis, -1)
        lines = xp.ascontiguousarray(costs).reshape(-1, costs.shape[-1])
        chosen = xp.empty(lines.shape, "int32", device=lines.device)
        passes = max(math.ceil(math.log(lines.shape[1], _RADIX)), 1)
        for k in range(passes):
            _choose(chosen, lines, spacings[axis], far, _RADIX ** (passes - 1 - k), k == 0)
        chosen = xp.moveaxis(chosen.reshape(costs.shape), -1, axis)
        # Unlike take_along_axis, this does not wait to check the indices.
        flat = xp.arange(chosen.size, dtype=position_dtype(chosen.size), device=chosen.device)
        moves = (chosen - along(chosen, axis, flat.dtype)) * math.prod(chosen.shape[axis + 1 :])
        sources = flat.reshape(chosen.shape) + moves
        nearest = [*[xp.take(each, sources, mode="clip") for each in nearest], chosen]
    return nearest


def _squared_distances(nearest: list[Array], spacings: list[Any]) -> Array:
    steps: list[Array] = [
        (each - along(each, axis, "int32")).astype(spacings[axis].dtype) * spacings[axis]
        for axis, each in enumerate(nearest)
    ]
    return sum([step * step for step in steps[1:]], steps[0] * steps[0])


def _check_output(name: str, given: Any, is_wanted: bool, shape: tuple[int, ...], dtype: Any) -> None:
    if given is None:
        return
    if not is_wanted:
        raise RuntimeError(f"{name} was given to be filled, but return_{name} is false")
    if type(given) is not Array:
        raise TypeError(f"{name} must be a clcore array; got {type(given).__name__}")
    if given.shape != shape:
        raise RuntimeError(f"{name} must have the shape {shape}; got {given.shape}")
    if given.dtype != dtype:
        raise RuntimeError(f"{name} array must be {dtype}; got {given.dtype}")


def distance_transform_edt(
    input: ArrayLike,
    sampling: Any = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Array | None = None,
    indices: Array | None = None,
) -> Any:
    """The Euclidean distance from each element to the nearest zero, that zero's coordinates, or both.

    `sampling` is the spacing of the elements along each axis. A result that is written to `distances` or
    `indices` is not returned.
    """
    if not (return_distances or return_indices):
        raise RuntimeError("return_distances and return_indices cannot both be false")
    background = xp.atleast_1d(as_array(input) == 0)
    shape, real = background.shape, background._engine.dtype(float)
    _check_output("distances", distances, return_distances, shape, real)
    _check_output("indices", indices, return_indices, (len(shape), *shape), "int32")
    if max(shape) >= 2**31:
        raise ValueError(f"the coordinates of an input of shape {shape} do not fit int32")
    if sampling is None:  # Integers are exact on every device.
        whole: Any = np.int32 if sum(n * n for n in shape) < 2**30 else np.int64
        spacings, far = [whole(1)] * len(shape), whole(np.iinfo(whole).max // 2)
    else:
        spacings, far = (
            [real.type(abs(x)) for x in per_axis(sampling, len(shape), "sampling")],
            real.type("inf"),
        )
        if not all(0 < x < far for x in spacings):
            raise ValueError(f"sampling must be finite and not zero; got {sampling}")
    if background.size:
        nearest = _nearest(background, spacings, far)
    else:
        nearest = [background.astype("int32")] * len(shape)
    results = []
    if return_distances:
        results.append((distances, xp.sqrt(_squared_distances(nearest, spacings).astype(real))))
    if return_indices:
        results.append((indices, xp.stack(nearest)))
    for target, result in results:
        if target is not None:
            assign(target, result)
    returned = tuple([result for target, result in results if target is None])
    return returned if len(returned) == 2 else returned[0] if returned else None
