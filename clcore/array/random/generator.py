"""NumPy's Generator on the device, and its methods that choose and reorder.

A result is pending, so it fuses with the expression that uses it.
"""

from __future__ import annotations

import math
from collections.abc import MutableSequence
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import clcore.array as xp
from clcore.array._support.dtype_rules import KIND
from clcore.array._support.operands import nested_array
from clcore.array.core.exchange import download
from clcore.array.core.ndarray import Array
from clcore.array.random.bits import Philox, bit_generator_of
from clcore.array.random.discrete import Discrete
from clcore.array.random.draws import Out, Size, check_out, result_shape, write_out


def _is_integer(x: Any) -> bool:
    return isinstance(x, int) or (getattr(x, "ndim", None) == 0 and x.dtype.kind in "iu")


def _take(pool: Any, picks: Array, axis: int) -> Any:
    is_host = isinstance(pool, np.ndarray)
    return pool.take(download(picks), axis) if is_host else xp.take(pool, picks, axis=axis)


def _length(pool: Any, axis: int) -> int:
    if not pool.ndim:
        raise np.exceptions.AxisError(f"expected a sequence, or an array with an axis; got {pool!r}")
    return int(pool.shape[normalize_axis_index(axis, pool.ndim)])


class Generator(Discrete):
    """Random arrays on a device, by NumPy's methods. It takes what default_rng() takes."""

    def __init__(self, seed: Any = None, *, device: Any = None) -> None:
        self.bit_generator = bit_generator_of(seed)
        self._device = device

    def __repr__(self) -> str:
        source = self.bit_generator
        keys = "" if isinstance(source, Philox) else f", keyed by {type(source).__name__}"
        return f"{type(self).__name__}(Philox4x32-10{keys})"

    def __reduce__(self) -> tuple[Any, ...]:
        # A device does not pickle, so the copy draws on the default one.
        return type(self), (self.bit_generator,)

    def __deepcopy__(self, memo: dict[int, Any]) -> Generator:
        return type(self)(deepcopy(self.bit_generator, memo), device=self._device)

    def spawn(self, n_children: int) -> list[Generator]:
        """Generators that are independent of this one and of each other."""
        return [Generator(child, device=self._device) for child in self.bit_generator.spawn(n_children)]

    def _order(self, shape: tuple[int, ...], axis: int = 0) -> Array:
        return xp.argsort(self._draw("bits", "uint64", shape), axis=axis)

    def _pool(self, x: Any) -> Any:
        """An Array to draw from, or NumPy's for strings and objects, which no device holds."""
        if not isinstance(x, Array) and nested_array(x) is None:
            host = np.asarray(x)
            if host.dtype not in KIND and host.dtype.kind not in "iufc":
                return host
        return self._array(x)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        """A copy with its slices along an axis in random order. An integer n stands for range(n)."""
        if _is_integer(x):
            return self._order((max(int(x), 0),))
        x = self._pool(x)
        return _take(x, self._order((_length(x, axis),)), axis)

    def permuted(self, x: Any, *, axis: int | None = None, out: Out = None) -> Any:
        """A copy with each line along an axis in a random order of its own. By default, the whole array.

        The result goes to `out` if that is given, so `out=x` works in place.
        """
        check_out(out)
        x = np.asarray(x) if isinstance(out, np.ndarray) and not isinstance(x, Array) else self._pool(x)
        if out is not None and out.shape != x.shape:
            raise ValueError(f"out must have the shape of x, {x.shape}; got {out.shape}")
        if out is not None and not np.can_cast(x.dtype, out.dtype):
            raise TypeError(f"cannot safely cast {x.dtype} to the dtype of out, {out.dtype}")
        if axis is None:
            return write_out(out, _take(x.reshape(-1), self._order((x.size,)), 0).reshape(x.shape))
        order = self._order(x.shape, axis)
        if isinstance(x, Array):
            return write_out(out, xp.take_along_axis(x, order, axis=axis))
        return write_out(out, np.take_along_axis(x, download(order), axis))

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """permutation(), in place. For a sequence or array on the host, the order is read back."""
        if isinstance(x, Array | np.ndarray):
            x[...] = _take(x, self._order((_length(x, axis),)), axis)
        elif isinstance(x, MutableSequence):
            if axis != 0:
                raise NotImplementedError(f"a {type(x).__name__} can only be shuffled along axis 0")
            items = list(x)
            for place, source in enumerate(self._order((len(x),)).tolist()):
                x[place] = items[source]
        elif hasattr(x, "__array__") and hasattr(x, "__setitem__"):  # A pandas Series, for example.
            host = np.asarray(x)
            x[:] = _take(host, self._order((_length(host, axis),)), axis)
        else:
            raise TypeError(f"shuffle() changes an array or a mutable sequence; got {type(x).__name__}")

    def choice(
        self,
        a: Any,
        size: Size = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """A sample, always shuffled, of the slices along an axis or of range(a), with probabilities p."""
        pool = None if _is_integer(a) else self._pool(a)
        population = int(a) if pool is None else _length(pool, axis)
        shape = result_shape(size)
        count = math.prod(shape)
        if population <= 0 and count:
            raise ValueError("a must be a positive integer, or not empty, unless no samples are taken")
        if not replace and count > population:
            raise ValueError("cannot take a larger sample than the population when replace is False")
        if p is not None:
            picks = self._weighted(p if isinstance(p, Array) else np.asarray(p), population, shape, replace)
        elif replace or not count:
            picks = self.integers(population, size=shape)
        else:
            picks = self._order((population,))[:count].reshape(shape).copy()
        picks = picks if shape else picks[()]
        return picks if pool is None else _take(pool, picks, axis)

    def _weighted(self, given: Any, population: int, shape: tuple[int, ...], replace: bool) -> Array:
        if given.shape != (population,):
            raise ValueError(f"p must have shape ({population},); got {given.shape}")
        p, count = self._as_input(given, self._float()), math.prod(shape)
        slack = math.sqrt(np.finfo(np.float32 if given.itemsize < 8 else p.dtype).eps)
        if not xp.all(p >= 0) & (abs(xp.sum(p) - 1) <= slack):
            raise ValueError("probabilities must be at least 0 and sum to 1")
        if replace:
            # Sums of integers are exact in any order, so a probability of 0 is an empty interval.
            ends = xp.cumulative_sum((p * 2.0**62).astype("uint64"))
            return xp.searchsorted(ends, self._draw("below", "uint64", shape, ends[-1]), side="right")
        if count > int(xp.count_nonzero(p)):
            raise ValueError("p has fewer non-zero entries than the size of the sample")
        # Sorting exponential variates with rates p gives the same order as drawing one by one.
        return xp.argsort(self.standard_exponential(population) / p)[:count].reshape(shape).copy()
