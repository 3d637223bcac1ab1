"""Binary morphology. An erosion is a minimum of booleans, and a dilation is a maximum."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import clcore.array as xp
from clcore.array._sliding import stencil
from clcore.array._support.dtype_rules import BOOL
from clcore.array._support.operands import ArrayLike, Axes, as_array, as_dtype
from clcore.array.core.ndarray import Array
from clcore.scipy.ndimage._arguments import checked_axes, on_host, output_dtype, per_axis, real_input
from clcore.scipy.ndimage._labelling import label
from clcore.scipy.ndimage._stencils import Host, Ints, finished, laid_out

_MOST_UNCHECKED = 64  # The steps between two looks at whether anything still changes.


def _neighbours(rank: int, connectivity: int = 1) -> Host:
    distances = np.abs(np.indices([3] * rank) - 1).sum(axis=0)
    return np.asarray(distances <= max(connectivity, 1))


def generate_binary_structure(rank: int, connectivity: int) -> Array:
    """The centre of a cube of side 3, and the elements that differ from it on at most `connectivity` axes."""
    return as_array(_neighbours(rank, connectivity))


def iterate_structure(structure: ArrayLike, iterations: int, origin: Ints | None = None) -> Any:
    """A structure whose one step equals `iterations` steps of this one. With `origin`, also its origin."""
    structure = as_array(structure)
    if iterations < 2:
        return structure.copy()
    more = iterations - 1
    widths = [(more * (size // 2), more * ((size - 1) // 2)) for size in structure.shape]
    grown = binary_dilation(xp.pad(structure != 0, widths), structure, more)
    if origin is None:
        return grown
    return grown, [iterations * each for each in per_axis(origin, structure.ndim, "origin")]


def _settled(step: Callable[[Array], Array], x: Array) -> Array:
    """Repeat a step until it changes nothing, with ever more steps between two waits.

    Brent's method finds a cycle of any length: it compares with a result that is renewed ever more rarely.
    """
    count, rounds = 2, 0
    while True:
        rounds += 1
        if rounds.bit_count() == 1:
            first = x
        for _ in range(count):
            last, x = x, step(x)
        if not (x != last).any().item():
            return x
        if not (x != first).any().item():
            raise RuntimeError("the result never stops changing, since the structure lacks its own origin")
        count = min(2 * count, _MOST_UNCHECKED)


def _flooded(seeds: Array, mask: Array | None, links: Host) -> Array:
    """The seeds, and the whole of each connected part of the mask that holds one."""
    labels, count = label(xp.ones_like(seeds) if mask is None else mask, links)
    is_reached = xp.zeros(count + 1, BOOL, device=seeds.device)
    is_reached[xp.where(seeds, labels, 0)] = True
    flooded: Array = seeds | (is_reached[labels] & (labels > 0))
    return flooded


def _links(offsets: Host) -> Host | None:
    """The structure for `label` that has these offsets, if they are symmetric, adjacent and include 0."""
    if offsets.size == 0 or np.abs(offsets).max() > 1:
        return None
    links = np.zeros([3] * offsets.shape[1], bool)
    links[tuple(offsets.T + 1)] = True
    return links if links.flat[links.size // 2] and (links == np.flip(links)).all() else None


def _delivered(output: Any, result: Array, source: Array) -> Array:
    """As in SciPy, the result is boolean unless `output` is an array."""
    dtype = output_dtype(output, source) if isinstance(output, Array | np.ndarray) else BOOL
    if dtype.kind == "c":
        raise TypeError(f"output must be real, and not complex; got {dtype}")
    return finished(output, result, dtype, source)


def _morph(
    op: str,
    input: ArrayLike,
    structure: ArrayLike,
    iterations: int,
    mask: ArrayLike,
    output: Any,
    border_value: int,
    origin: Ints,
    axes: Axes,
    flipped: bool = False,
) -> Array:
    """Take the "minimum" or "maximum" over the structure so many times, or below 1 until nothing changes."""
    try:
        iterations = operator.index(iterations)
    except TypeError:
        raise TypeError(f"iterations must be an integer; got {iterations!r}") from None
    source = real_input(input)
    x, axes = as_dtype(source, BOOL), checked_axes(axes, source.ndim)
    structure = _neighbours(len(axes)) if structure is None else on_host(structure, bool)
    shape, before = laid_out(structure.shape, origin, axes, x.ndim, "structure", flipped)
    taps = np.argwhere((np.flip(structure) if flipped else structure).reshape(shape))
    if mask is not None:
        mask = as_dtype(as_array(mask, x._engine), BOOL)
        if mask.shape != x.shape:
            raise RuntimeError(f"mask has the shape {mask.shape}, but input has the shape {x.shape}")

    def step(x: Array) -> Array:
        if len(taps):
            found = stencil(x, op, shape, before, taps, "constant", border_value)
        else:
            found = xp.full_like(x, op == "minimum")
        return found if mask is None else xp.where(mask, found, x)

    if iterations >= 1:
        for _ in range(iterations):
            x = step(x)
    elif (links := _links(taps - np.array(before, int))) is None:
        x = _settled(step, x)
    else:  # The first step brings in what lies at the border and outside the mask.
        x = _flooded(step(x), mask, links) if op == "maximum" else ~_flooded(~step(x), mask, links)
    return _delivered(output, x, source)


def binary_erosion(
    input: ArrayLike,
    structure: ArrayLike = None,
    iterations: int = 1,
    mask: ArrayLike = None,
    output: Any = None,
    border_value: int = 0,
    origin: Ints = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Array:
    """Keep the elements where the whole structure lies on nonzero ones. Only those in `mask` may change.

    With `iterations` below 1 it repeats until nothing changes. `brute_force` has no effect.
    """
    return _morph("minimum", input, structure, iterations, mask, output, border_value, origin, axes)


def binary_dilation(
    input: ArrayLike,
    structure: ArrayLike = None,
    iterations: int = 1,
    mask: ArrayLike = None,
    output: Any = None,
    border_value: int = 0,
    origin: Ints = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Array:
    """Lay the structure on every nonzero element. Only the elements in `mask` may change.

    With `iterations` below 1 it repeats until nothing changes. `brute_force` has no effect.
    """
    return _morph("maximum", input, structure, iterations, mask, output, border_value, origin, axes, True)


def binary_opening(
    input: ArrayLike,
    structure: ArrayLike = None,
    iterations: int = 1,
    output: Any = None,
    origin: Ints = 0,
    mask: ArrayLike = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Array:
    """Erosions and then as many dilations, which remove small objects."""
    eroded = binary_erosion(input, structure, iterations, mask, None, border_value, origin, axes=axes)
    return binary_dilation(eroded, structure, iterations, mask, output, border_value, origin, axes=axes)


def binary_closing(
    input: ArrayLike,
    structure: ArrayLike = None,
    iterations: int = 1,
    output: Any = None,
    origin: Ints = 0,
    mask: ArrayLike = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Array:
    """Dilations and then as many erosions, which fill small holes."""
    dilated = binary_dilation(input, structure, iterations, mask, None, border_value, origin, axes=axes)
    return binary_erosion(dilated, structure, iterations, mask, output, border_value, origin, axes=axes)


def binary_hit_or_miss(
    input: ArrayLike,
    structure1: ArrayLike = None,
    structure2: ArrayLike = None,
    output: Any = None,
    origin1: Ints = 0,
    origin2: Ints | None = None,
    *,
    axes: Axes = None,
) -> Array:
    """Find where `structure1` lies wholly on nonzero elements, and `structure2` wholly on zeros."""
    x = real_input(input)
    hits = _neighbours(len(checked_axes(axes, x.ndim))) if structure1 is None else on_host(structure1, bool)
    misses, origin2 = ~hits if structure2 is None else structure2, origin1 if origin2 is None else origin2
    fits = _morph("minimum", x, hits, 1, None, None, 0, origin1, axes)
    return _delivered(output, fits & ~_morph("maximum", x, misses, 1, None, None, 0, origin2, axes), x)


def binary_propagation(
    input: ArrayLike,
    structure: ArrayLike = None,
    mask: ArrayLike = None,
    output: Any = None,
    border_value: int = 0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """Dilate within `mask` until nothing changes."""
    return binary_dilation(input, structure, -1, mask, output, border_value, origin, axes=axes)


def binary_fill_holes(
    input: ArrayLike, structure: ArrayLike = None, output: Any = None, origin: Ints = 0, *, axes: Axes = None
) -> Array:
    """Set the zeros that no path of zeros joins to the border."""
    x = as_array(input)
    outside = binary_propagation(xp.zeros_like(x, BOOL), structure, x == 0, None, 1, origin, axes=axes)
    return _delivered(output, ~outside, x)
