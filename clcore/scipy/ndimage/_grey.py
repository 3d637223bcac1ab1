"""Grey-scale morphology."""

from __future__ import annotations

from functools import partial
from typing import Any

import clcore.array as xp
from clcore.array._support.dtype_rules import check_cast
from clcore.array._support.operands import ArrayLike, Axes, as_dtype
from clcore.array.core.ndarray import Array
from clcore.scipy.ndimage._arguments import deliver, output_dtype, real_input
from clcore.scipy.ndimage._ranks import extreme
from clcore.scipy.ndimage._stencils import Ints, Modes, warn_of_size


class _Element:
    """A structuring element, with the other arguments that every step of an operation shares."""

    def __init__(
        self,
        size: Ints | None,
        footprint: ArrayLike,
        structure: ArrayLike,
        mode: Modes,
        cval: Any,
        origin: Ints,
        axes: Axes,
    ) -> None:
        if size is None and footprint is None and structure is None:
            raise ValueError("give a size, a footprint or a structure")
        warn_of_size(size, footprint)
        self._has_heights = structure is not None
        self._extreme = partial(
            extreme,
            size=size if footprint is None else None,
            footprint=footprint,
            structure=structure,
            mode=mode,
            cval=cval,
            origin=origin,
            axes=axes,
        )

    def erode(self, x: ArrayLike, output: Any = None) -> Array:
        return self._extreme("minimum", x, output=output)

    def dilate(self, x: ArrayLike, output: Any = None) -> Array:
        return self._extreme("maximum", x, output=output, flipped=True)

    def open(self, x: Array, output: Any) -> Array:
        return self.dilate(self.erode(x, self._between(x)), x.dtype if output is None else output)

    def close(self, x: Array, output: Any) -> Array:
        return self.erode(self.dilate(x, self._between(x)), x.dtype if output is None else output)

    def _between(self, x: Array) -> Any:
        """The dtype between two steps. In SciPy, a boolean there keeps the byte that heights gave it."""
        return "uint8" if x.dtype.kind == "b" and self._has_heights else None


def _difference(a: Array, b: Array, output: Any, like: Array) -> Array:
    dtype = output_dtype(output, like)
    result = a ^ b if a.dtype.kind == b.dtype.kind == "b" else xp.subtract(a, b)
    check_cast(result.dtype, dtype, "same_kind", "the result")
    return deliver(output, result, dtype)


def grey_erosion(
    input: ArrayLike,
    size: Ints | None = None,
    footprint: ArrayLike = None,
    structure: ArrayLike = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The minimum, over a structuring element, of the input less the structure's heights."""
    return _Element(size, footprint, structure, mode, cval, origin, axes).erode(input, output)


def grey_dilation(
    input: ArrayLike,
    size: Ints | None = None,
    footprint: ArrayLike = None,
    structure: ArrayLike = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The maximum, over a reflected structuring element, of the input plus the structure's heights."""
    return _Element(size, footprint, structure, mode, cval, origin, axes).dilate(input, output)


def grey_opening(
    input: ArrayLike,
    size: Ints | None = None,
    footprint: ArrayLike = None,
    structure: ArrayLike = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """An erosion and then a dilation, which removes small bright features."""
    element = _Element(size, footprint, structure, mode, cval, origin, axes)
    return element.open(real_input(input), output)


def grey_closing(
    input: ArrayLike,
    size: Ints | None = None,
    footprint: ArrayLike = None,
    structure: ArrayLike = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """A dilation and then an erosion, which removes small dark features."""
    element = _Element(size, footprint, structure, mode, cval, origin, axes)
    return element.close(real_input(input), output)


def morphological_gradient(
    input: ArrayLike,
    size: Ints | None = None,
    footprint: ArrayLike = None,
    structure: ArrayLike = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The dilation less the erosion."""
    x, element = real_input(input), _Element(size, footprint, structure, mode, cval, origin, axes)
    return _difference(element.dilate(x), element.erode(x, output_dtype(output, x)), output, x)


def morphological_laplace(
    input: ArrayLike,
    size: Ints | None = None,
    footprint: ArrayLike = None,
    structure: ArrayLike = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The dilation plus the erosion, less twice the input."""
    x, element = real_input(input), _Element(size, footprint, structure, mode, cval, origin, axes)
    dtype = output_dtype(output, x)
    total = as_dtype(element.dilate(x) + element.erode(x, dtype), dtype)
    return _difference(total - x, x, output, x)


def white_tophat(
    input: ArrayLike,
    size: Ints | None = None,
    footprint: ArrayLike = None,
    structure: ArrayLike = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The input less its opening, which leaves the small bright features."""
    x, element = real_input(input), _Element(size, footprint, structure, mode, cval, origin, axes)
    return _difference(x, element.open(x, output_dtype(output, x)), output, x)


def black_tophat(
    input: ArrayLike,
    size: Ints | None = None,
    footprint: ArrayLike = None,
    structure: ArrayLike = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: Any = 0.0,
    origin: Ints = 0,
    *,
    axes: Axes = None,
) -> Array:
    """The closing less the input, which leaves the small dark features."""
    x, element = real_input(input), _Element(size, footprint, structure, mode, cval, origin, axes)
    return _difference(element.close(x, output_dtype(output, x)), x, output, x)
