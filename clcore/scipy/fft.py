"""The transforms of `clcore.array.fft`, with SciPy's arguments. `overwrite_x` and `workers` do nothing."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import clcore.array as xp
from clcore.array import Array
from clcore.array.fft import fftfreq, fftshift, ifftshift, rfftfreq
from clcore.scipy._missing import missing

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft",
    "irfft", "irfft2", "irfftn", "next_fast_len", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip
__getattr__ = partial(missing, __name__)


def _adapted(name: str) -> Callable[..., Array]:
    ours: Callable[..., Array] = getattr(xp.fft, name)
    default_axes = (-2, -1) if name.endswith("2") else None

    def run(plan: Any, *arguments: Any) -> Array:
        if plan is not None:
            raise NotImplementedError(f"{name}() takes no plan: it keeps its own")
        return ours(*arguments)

    def of_one_axis(
        x: Any,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> Array:
        return run(plan, x, n, axis, norm)

    def of_several(
        x: Any,
        s: Any = None,
        axes: Any = default_axes,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
    ) -> Array:
        s, axes = (
            [each] if hasattr(each, "__index__") and not getattr(each, "ndim", 0) else each
            for each in (s, axes)
        )
        return run(plan, x, s, axes, norm)

    function = of_several if name[-1] in "2n" else of_one_axis
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`clcore.array.fft.{name}` with SciPy's arguments. {ours.__doc__}"
    return function


fft, ifft, rfft, irfft, hfft, ihfft = map(_adapted, ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
fft2, ifft2, rfft2, irfft2 = map(_adapted, ["fft2", "ifft2", "rfft2", "irfft2"])
fftn, ifftn, rfftn, irfftn = map(_adapted, ["fftn", "ifftn", "rfftn", "irfftn"])


@lru_cache(256)
def _smooth(target: int, primes: tuple[int, ...]) -> int:
    """The least number from `target` on whose factors are 2 and these primes."""
    odd = [1]
    for prime in primes:
        odd = [n * prime**k for n in odd for k in range(target.bit_length() + 1) if n * prime**k < 2 * target]
    return min(n << ((target - 1) // n).bit_length() for n in odd)


def next_fast_len(target: int, real: bool = False) -> int:
    """The least length from `target` on with no prime factor above 7, or above 5 if `real`."""
    if (target := operator.index(target)) < 0:
        raise ValueError(f"the length must not be negative; got {target}")
    return target and _smooth(target, (3, 5) if real else (3, 5, 7))
