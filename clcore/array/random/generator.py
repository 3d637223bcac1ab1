"""NumPy's Generator on the device. A result is pending, so it fuses with the expression that uses it."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

import clcore.array as xp
from clcore.array._protocols.host_copies import implicit_copy
from clcore.array._support.operands import KIND, default_float, nested_array
from clcore.array.core.engine import Engine, engine_for
from clcore.array.core.exchange import download, upload
from clcore.array.core.ndarray import Array
from clcore.array.random.bits import Philox

Size: TypeAlias = int | Sequence[int] | None

# Where a parameter is out of range. As in NumPy, NaN is let through unless the result is an integer.
_FAULTS: dict[str, Callable[[Any], Any]] = {
    "a number": lambda x: False,
    "at least 0": lambda x: x < 0,
    "above 0": lambda x: x <= 0,
    "from 0 to 1": lambda x: (x < 0) | (x > 1) | (x != x),
    "above 0 and at most 1": lambda x: (x <= 0) | (x > 1) | (x != x),
    "from 0 to 9.2e18": lambda x: (x < 0) | (x > 9.2e18) | (x != x),
}


def _any(condition: Any) -> bool:
    return bool(condition if isinstance(condition, bool | np.bool_) else condition.any())


def _is_integer(x: Any) -> bool:
    return isinstance(x, int) or (getattr(x, "ndim", None) == 0 and x.dtype.kind in "iu")


def _wrapped(bound: Any) -> Any:
    return bound.astype("uint64") if isinstance(bound, Array) else np.uint64(bound % (1 << 64))


def _take(pool: Any, picks: Array, axis: int) -> Any:
    is_host = isinstance(pool, np.ndarray)
    return pool.take(download(picks), axis) if is_host else xp.take(pool, picks, axis=axis)


def _shape(size: Size, *parameters: Any) -> tuple[int, ...]:
    shapes = [getattr(each, "shape", ()) for each in parameters]
    if size is None:
        return np.broadcast_shapes(*shapes)
    shape = tuple(map(operator.index, size)) if np.iterable(size) else (operator.index(size),)
    if any(shapes) and np.broadcast_shapes(shape, *shapes) != shape:
        raise ValueError(f"parameters of shapes {shapes} do not broadcast to size {shape}")
    return shape


class Generator:
    """Random arrays on a device, by NumPy's methods. Make one with default_rng()."""

    def __init__(self, seed: Any = None, *, device: Any = None) -> None:
        self.bit_generator = seed if isinstance(seed, Philox) else Philox(seed)
        self._device = device

    def __repr__(self) -> str:
        return f"{type(self).__name__}(Philox4x32-10)"

    def __reduce__(self) -> tuple[Any, ...]:
        # A device does not pickle, so the copy draws on the default one.
        return type(self), (self.bit_generator,)

    def __deepcopy__(self, memo: dict[int, Any]) -> Generator:
        from copy import deepcopy

        return type(self)(deepcopy(self.bit_generator, memo), device=self._device)

    def spawn(self, n_children: int) -> list[Generator]:
        """Generators that are independent of this one and of each other."""
        return [
            Generator(seed, device=self._device) for seed in self.bit_generator.seed_seq.spawn(n_children)
        ]

    @property
    def _engine(self) -> Engine:
        return engine_for(self._device)

    def _draw(self, op: str, dtype: DTypeLike, shape: tuple[int, ...], *parameters: Any) -> Array:
        return self.bit_generator._draw(self._engine, op, dtype, shape, *parameters)

    def _float(self, dtype: DTypeLike | None = None) -> np.dtype[Any]:
        chosen = default_float(self._engine) if dtype is None else self._engine.dtype(dtype)
        if chosen.char not in "fd":
            raise TypeError(f"random floats are float32 or float64; got {chosen}")
        return chosen

    def _placed(self, value: Any, dtype: np.dtype[Any]) -> Any:
        """An Array, or a NumPy scalar, which becomes a kernel's argument."""
        if isinstance(value, Array):
            return value.astype(dtype, copy=False)
        host = np.asarray(value).astype(dtype)
        return upload(self._engine, host) if host.ndim else host[()]

    def _parameter(
        self, name: str, value: Any, rule: str = "a number", dtype: DTypeLike | None = None
    ) -> Any:
        value = value if isinstance(value, Array) else np.asarray(value)
        if value.dtype.kind in "cSU":
            raise TypeError(f"{name} must be real; got {value.dtype}")
        if _any(_FAULTS[rule](value)):
            raise ValueError(f"{name} must be {rule}")
        return self._placed(value, self._float() if dtype is None else np.dtype(dtype))

    def _standard(
        self, op: str, size: Size, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Array:
        dtype = self._float(out.dtype if dtype is None and out is not None else dtype)
        shape = out.shape if size is None and out is not None else _shape(size)
        if out is not None and (out.shape, out.dtype) != (shape, dtype):
            raise ValueError(
                f"out must have shape {shape} and dtype {dtype}; got {out.shape} and {out.dtype}"
            )
        values = self._draw(f"{op}{8 * dtype.itemsize}", dtype, shape)
        if out is None:
            return values
        out[...] = values
        return out

    def random(self, size: Size = None, dtype: DTypeLike | None = None, out: Array | None = None) -> Array:
        """Uniform in [0, 1)."""
        return self._standard("uniform", size, dtype, out)

    def standard_normal(
        self, size: Size = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Array:
        return self._standard("normal", size, dtype, out)

    def standard_exponential(
        self, size: Size = None, dtype: DTypeLike | None = None, *, out: Array | None = None
    ) -> Array:
        return self._standard("exponential", size, dtype, out)

    def _shifted(self, draw: Callable[[tuple[int, ...]], Array], loc: Any, scale: Any, size: Size) -> Array:
        loc, scale = self._parameter("loc", loc), self._parameter("scale", scale, "at least 0")
        return xp.add(draw(_shape(size, loc, scale)) * scale, loc)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Array:
        low, high = self._parameter("low", low), self._parameter("high", high)
        with np.errstate(all="ignore"):
            width = high - low
        if not isinstance(width, Array) and not math.isfinite(width):
            raise OverflowError("high - low must be finite")
        return self._shifted(self.random, low, self._parameter("high - low", width, "at least 0"), size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Array:
        return self._shifted(self.standard_normal, loc, scale, size)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Size = None) -> Array:
        return xp.exp(self.normal(mean, sigma, size))

    def exponential(self, scale: Any = 1.0, size: Size = None) -> Array:
        return self._shifted(self.standard_exponential, 0.0, scale, size)

    def rayleigh(self, scale: Any = 1.0, size: Size = None) -> Array:
        return self._shifted(lambda shape: xp.sqrt(2 * self.standard_exponential(shape)), 0.0, scale, size)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Array:
        draw = self.standard_exponential
        return self._shifted(lambda shape: draw(shape) - draw(shape), loc, scale, size)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Array:
        return self._shifted(
            lambda shape: self._log_exponential(shape) - self._log_exponential(shape), loc, scale, size
        )

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Array:
        return self._shifted(lambda shape: -self._log_exponential(shape), loc, scale, size)

    def _log_exponential(self, shape: tuple[int, ...]) -> Array:
        dtype = self._float()
        return xp.log(self.standard_exponential(shape) + np.finfo(dtype).eps / 4)  # It can round to 0.

    def standard_cauchy(self, size: Size = None) -> Array:
        return xp.tan((self.random(size) - 0.5) * math.pi)

    def triangular(self, left: Any, mode: Any, right: Any, size: Size = None) -> Array:
        left, mode, right = map(self._parameter, ("left", "mode", "right"), (left, mode, right))
        if _any((left > mode) | (mode > right) | (left == right)):
            raise ValueError("left, mode and right must rise, with left below right")
        width = right - left
        place = self.random(_shape(size, left, mode, right)) * width
        rising, falling = xp.sqrt(place * (mode - left)), xp.sqrt((width - place) * (right - mode))
        return xp.where(place < mode - left, left + rising, right - falling)

    def weibull(self, a: Any, size: Size = None) -> Array:
        a = self._parameter("a", a, "above 0")
        return xp.pow(self.standard_exponential(_shape(size, a)), 1 / a)

    def pareto(self, a: Any, size: Size = None) -> Array:
        a = self._parameter("a", a, "above 0")
        return xp.expm1(self.standard_exponential(_shape(size, a)) / a)

    def _gamma_parts(self, a: Any, shape: tuple[int, ...]) -> tuple[Array, Array | None]:
        """g and s, where g * exp(-s) is the gamma variate. For a small `a` the product may underflow."""
        if not isinstance(a, Array) and a >= 1:
            return self._draw("gamma", a.dtype, shape, a), None
        return self._draw("gamma", a.dtype, shape, a + 1), self.standard_exponential(shape, a.dtype) / a

    def _gamma(self, a: Any, shape: tuple[int, ...]) -> Array:
        g, s = self._gamma_parts(a, shape)
        return g if s is None else g * xp.exp(-s)

    def _log_gamma(self, a: Any, shape: tuple[int, ...]) -> Array:
        g, s = self._gamma_parts(a, shape)
        return xp.log(g) if s is None else xp.log(g) - s

    def standard_gamma(self, shape: Any, size: Size = None, dtype: DTypeLike | None = None) -> Array:
        shape = self._parameter("shape", shape, "at least 0", self._float(dtype))
        return self._gamma(shape, _shape(size, shape))

    def gamma(self, shape: Any, scale: Any = 1.0, size: Size = None) -> Array:
        shape, scale = (
            self._parameter("shape", shape, "at least 0"),
            self._parameter("scale", scale, "at least 0"),
        )
        return xp.multiply(self._gamma(shape, _shape(size, shape, scale)), scale)

    def beta(self, a: Any, b: Any, size: Size = None) -> Array:
        a, b = self._parameter("a", a, "above 0"), self._parameter("b", b, "above 0")
        shape = _shape(size, a, b)
        return xp.special.expit(self._log_gamma(a, shape) - self._log_gamma(b, shape))

    def dirichlet(self, alpha: Any, size: Size = None) -> Array:
        alpha = self._parameter("alpha", alpha, "at least 0")
        if alpha.ndim != 1:
            raise ValueError(f"alpha must be 1-dimensional; got shape {alpha.shape}")
        return xp.special.softmax(self._log_gamma(alpha, (*_shape(size), alpha.size)), axis=-1)

    def chisquare(self, df: Any, size: Size = None) -> Array:
        df = self._parameter("df", df, "above 0")
        return self._gamma(df / 2, _shape(size, df)) * 2

    def standard_t(self, df: Any, size: Size = None) -> Array:
        df = self._parameter("df", df, "above 0")
        shape = _shape(size, df)
        return self.standard_normal(shape) / xp.sqrt(self._gamma(df / 2, shape) / (df / 2))

    def multivariate_normal(self, mean: Any, cov: Any, size: Size = None) -> Array:
        """The covariance, which may be singular, is factored on the host."""
        mean = self._parameter("mean", mean)
        cov = implicit_copy(cov, "multivariate_normal()") if isinstance(cov, Array) else np.asarray(cov)
        if mean.ndim != 1 or cov.shape != mean.shape * 2:
            raise ValueError(
                f"mean and cov must have shapes (n,) and (n, n); got {mean.shape} and {cov.shape}"
            )
        variances, directions = np.linalg.eigh(cov)
        slack = 100 * np.finfo(variances.dtype).eps * np.abs(variances).sum()
        if np.any(variances < -slack) or np.any(np.abs(cov - cov.T) > slack):
            raise ValueError("cov must be symmetric and positive-semidefinite")
        factor = self._parameter("cov", (directions * np.sqrt(np.maximum(variances, 0))).T)
        return xp.add(xp.matmul(self.standard_normal((*_shape(size), mean.size)), factor), mean)

    def geometric(self, p: Any, size: Size = None) -> Array:
        p = self._parameter("p", p, "above 0 and at most 1")
        rate = -xp.log1p(-xp.asarray(p, device=self._engine.device))
        return xp.maximum(xp.ceil(self.standard_exponential(_shape(size, p)) / rate), 1).astype("int64")

    def binomial(self, n: Any, p: Any, size: Size = None) -> Array:
        n, p = self._parameter("n", n, "at least 0", "int64"), self._parameter("p", p, "from 0 to 1")
        return self._draw("binomial", "int64", _shape(size, n, p), n, p)

    def multinomial(self, n: Any, pvals: Any, size: Size = None) -> Array:
        """How often each outcome occurs in n trials. The last takes the probability that the others leave."""
        n, p = self._parameter("n", n, "at least 0", "int64"), self._parameter("pvals", pvals, "from 0 to 1")
        if not p.ndim or not p.shape[-1]:
            raise ValueError(f"pvals must have at least one outcome on its last axis; got shape {p.shape}")
        outcomes, rest = p.shape[-1], 1 - p[..., :-1].sum(-1, keepdims=True)
        if _any(rest < -outcomes * np.finfo(np.float32).eps):
            raise ValueError("sum(pvals[:-1]) must be at most 1")
        levels, shape = (outcomes - 1).bit_length(), _shape(size, n, rest[..., 0])
        unused = xp.zeros_like(p, shape=(*p.shape[:-1], (1 << levels) - outcomes))
        p = xp.concatenate([p[..., :-1], xp.maximum(rest, 0), unused], -1)
        counts = xp.full((*shape, 1), self._array(n)[..., None])
        # Each level splits the trials of every run of outcomes between its two halves.
        for level in range(levels):
            halves = p.reshape(*p.shape[:-1], 1 << level, 2, 1 << (levels - level - 1)).sum(-1)
            share = xp.where(halves[..., 0] > 0, halves[..., 0] / halves.sum(-1), 0)
            first = self._draw("binomial", "int64", counts.shape, counts, share)
            counts = xp.stack([first, counts - first], -1).reshape(*shape, 2 << level)
        return counts[..., :outcomes].copy()

    def poisson(self, lam: Any = 1.0, size: Size = None) -> Array:
        lam = self._parameter("lam", lam, "from 0 to 9.2e18")
        return self._draw("poisson", "int64", _shape(size, lam), lam)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Size = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
    ) -> Array:
        """Uniform in [low, high), or in [0, low). With `endpoint`, the upper bound is included."""
        dtype = np.dtype(dtype)
        if dtype.kind not in "biu":
            raise TypeError(f"integers() needs an integer dtype or bool; got {dtype}")
        low, high = (self._bound(each) for each in ((0, low) if high is None else (low, high)))
        shape, beyond = _shape(size, low, high), int(not endpoint)
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype.name).min, np.iinfo(dtype.name).max)
        if 0 not in shape and (_any(low < least) or _any(high > most + beyond)):
            raise ValueError(f"{'low' if _any(low < least) else 'high'} is out of bounds for {dtype}")
        if 0 not in shape and _any(low > high if endpoint else low >= high):
            raise ValueError("low > high" if endpoint else "low >= high")
        start, stop = _wrapped(low), _wrapped(high)
        with np.errstate(over="ignore"):
            span = stop - start if beyond else stop - start + 1
        return xp.add(self._draw("below", "uint64", shape, span), start).astype(dtype)

    def _bound(self, value: Any) -> Any:
        """An Array of integers, or Python's integer, which holds 2 ** 64 too."""
        if not np.ndim(value):
            return int(value)
        bounds = self._array(value)
        return bounds if bounds.dtype.kind in "iu" else bounds.astype("int64")

    def bytes(self, length: int) -> builtins.bytes:
        """Random bytes, on the host."""
        if operator.index(length) < 0:
            raise ValueError(f"length must be at least 0; got {length}")
        return download(self._draw("bits", "uint64", (-(-length // 8),))).tobytes()[:length]

    def _order(self, shape: tuple[int, ...], axis: int = 0) -> Array:
        return xp.argsort(self._draw("bits", "uint64", shape), axis=axis)

    def _array(self, x: Any) -> Array:
        return x if isinstance(x, Array) else xp.asarray(x, device=self._engine.device)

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
        return _take(x, self._order((x.shape[normalize_axis_index(axis, x.ndim)],)), axis)

    def permuted(self, x: Any, *, axis: int | None = None) -> Array:
        """A copy with each line along an axis in a random order of its own. By default, the whole array."""
        x = self._array(x)
        if axis is None:
            return xp.reshape(self.permutation(x.reshape(-1)), x.shape)
        return xp.take_along_axis(x, self._order(x.shape, axis), axis=axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """permutation(), in place. For a list or NumPy's array, the order is read back from the device."""
        if isinstance(x, Array):
            x[...] = self.permutation(x, axis)
        elif isinstance(x, np.ndarray):
            x[...] = _take(x, self._order((x.shape[normalize_axis_index(axis, x.ndim)],)), axis)
        elif isinstance(x, list) and axis == 0:
            x[:] = [x[place] for place in self._order((len(x),)).tolist()]
        else:
            raise TypeError(f"shuffle() changes an array, or a list along axis 0; got {type(x).__name__}")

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
        population = int(a) if pool is None else pool.shape[normalize_axis_index(axis, pool.ndim)]
        shape = _shape(size)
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
        p, count = self._placed(given, self._float()), math.prod(shape)
        slack = math.sqrt(np.finfo(np.float32 if given.itemsize < 8 else p.dtype).eps)
        if not xp.all(p >= 0) & (abs(xp.sum(p) - 1) <= slack):
            raise ValueError("probabilities must be at least 0 and sum to 1")
        if replace:
            # Sums of integers are exact in any order, so a probability of 0 is an empty interval.
            ends = xp.cumulative_sum((p * 2.0**62).astype("uint64"))
            return xp.searchsorted(ends, self._draw("below", "uint64", shape, ends[-1]), side="right")
        if count > int(xp.count_nonzero(p)):
            raise ValueError("p has fewer non-zero entries than the size of the sample")
        # The order in which exponential clocks with rates p ring is that of drawing one by one.
        return xp.argsort(self.standard_exponential(population) / p)[:count].reshape(shape).copy()
