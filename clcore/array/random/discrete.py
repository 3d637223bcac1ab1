"""The distributions of integers."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import clcore.array as xp
from clcore.array._indexing.bounds import with_bounds
from clcore.array._support.dtype_rules import integer_limits
from clcore.array.core.exchange import download
from clcore.array.core.ndarray import Array
from clcore.array.random.continuous import Continuous
from clcore.array.random.draws import Size, anywhere, check_option, checked, result_shape
from clcore.schedule.sizes import ceil_div

_COUNT = "at least 0 and fit in int64"


def _wrapped(bound: Any) -> Any:
    return bound.astype("uint64") if isinstance(bound, Array) else np.uint64(bound % (1 << 64))


def _distribute(counts: Array, weights: Array, split: Callable[[Array, Array], Array]) -> Array:
    """Distribute counts among the outcomes on the last axis of `weights`, in log2(outcomes) steps.

    Each step splits every run of outcomes in two. split(counts, weights of both halves) draws the counts of
    the first half.
    """
    shape, (*stack, outcomes) = counts.shape, weights.shape
    levels, counts = (outcomes - 1).bit_length(), counts[..., None]
    weights = xp.concatenate([weights, xp.zeros_like(weights, shape=(*stack, (1 << levels) - outcomes))], -1)
    for level in range(levels):
        first = split(counts, weights.reshape(*stack, 1 << level, 2, 1 << (levels - level - 1)).sum(-1))
        counts = xp.stack([first, counts - first], -1).reshape(*shape, 2 << level)
    return counts[..., :outcomes].copy()


class Discrete(Continuous):
    _urn_limit = 10**9  # NumPy's bound on each kind of item in hypergeometric().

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
        shape, beyond = result_shape(size, low, high), int(not endpoint)
        least, most = integer_limits(dtype)
        if 0 not in shape and (anywhere(low < least) or anywhere(high > most + beyond)):
            raise ValueError(f"{'low' if anywhere(low < least) else 'high'} is out of bounds for {dtype}")
        if 0 not in shape and anywhere(low > high if endpoint else low >= high):
            raise ValueError("low > high" if endpoint else "low >= high")
        start, stop = _wrapped(low), _wrapped(high)
        with np.errstate(over="ignore"):
            span = stop - start if beyond else stop - start + 1
        drawn: Array = xp.add(self._draw("below", "uint64", shape, span), start).astype(dtype)
        return with_bounds(drawn, low, high - beyond) if type(low) is type(high) is int else drawn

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
        return download(self._draw("bits", "uint64", (ceil_div(length, 8),))).tobytes()[:length]

    def geometric(self, p: Any, size: Size = None) -> Array:
        """The number of trials up to and including the first success. It stops at the largest int64."""
        p = self._parameter("p", p, "above 0 and at most 1")
        return self._trials(-xp.log1p(-self._array(p)), result_shape(size, p))

    def _trials(self, rate: Array, shape: tuple[int, ...]) -> Array:
        """Geometric, where a trial fails with probability exp(-rate)."""
        trials = xp.maximum(xp.ceil(self.standard_exponential(shape) / rate), 1)
        return xp.where(trials < 2.0**63, trials.astype("int64"), 2**63 - 1)

    def logseries(self, p: Any, size: Size = None) -> Array:
        """Integers k from 1, with probabilities proportional to p ** k / k."""
        (p,) = self._precise(checked("p", p, "at least 0 and below 1"))
        shape, log_rest = result_shape(size, p), self._as_input(np.log1p(-p), self._float())
        # It is geometric, with a chance of success of (1 - p) ** uniform (Kemp, 1981).
        z = self.random(shape) * log_rest
        return self._trials(-xp.where(z < -1, xp.log1p(-xp.exp(z)), xp.log(-xp.expm1(z))), shape)

    def zipf(self, a: Any, size: Size = None) -> Array:
        """Integers k from 1 that fit in int64, with probabilities proportional to k ** -a."""
        (a,) = self._precise(checked("a", a, "above 1"))
        excess = self._as_input(np.minimum(a - 1, 1024), self._float())  # Beyond that, every draw is 1.
        return self._draw("zipf", "int64", result_shape(size, excess), excess)

    def poisson(self, lam: Any = 1.0, size: Size = None) -> Array:
        """Poisson counts, with mean `lam`."""
        lam = self._parameter("lam", lam, "from 0 to 9.2e18")
        return self._draw("poisson", "int64", result_shape(size, lam), lam)

    def binomial(self, n: Any, p: Any, size: Size = None) -> Array:
        """The number of successes in n trials, each with probability p."""
        n, p = self._parameter("n", n, _COUNT, "int64"), self._parameter("p", p, "from 0 to 1")
        return self._draw("binomial", "int64", result_shape(size, n, p), n, p)

    def negative_binomial(self, n: Any, p: Any, size: Size = None) -> Array:
        """The number of failures before n successes, each with probability p. n need not be whole."""
        n, p = self._precise(checked("n", n, "finite and above 0"), checked("p", p, "above 0 and at most 1"))
        shape, dtype = result_shape(size, n, p), self._float()
        with np.errstate(over="ignore"):
            odds = (1 - p) / p
            if anywhere(odds * (n + 10 * n**0.5) > 9.2e18):
                raise ValueError("n is too large or p too small: the counts would not fit in int64")
        mean = self._gamma(self._as_input(n, dtype), shape) * self._as_input(odds, dtype)
        return self._draw("poisson", "int64", shape, xp.minimum(mean, 9.2e18))

    def multinomial(self, n: Any, pvals: Any, size: Size = None) -> Array:
        """How often each outcome occurs in n trials. The last takes the probability that the others leave."""
        n, p = self._parameter("n", n, _COUNT, "int64"), self._parameter("pvals", pvals, "from 0 to 1")
        if not p.ndim or not p.shape[-1]:
            raise ValueError(f"pvals must have at least one outcome on its last axis; got shape {p.shape}")
        rest = 1 - p[..., :-1].sum(-1, keepdims=True)
        if anywhere(rest < -p.shape[-1] * np.finfo(np.float32).eps):
            raise ValueError("sum(pvals[:-1]) must be at most 1")

        def split(counts: Array, halves: Array) -> Array:
            share = xp.where(halves[..., 0] > 0, halves[..., 0] / halves.sum(-1), 0)
            return self._draw("binomial", "int64", counts.shape, counts, share)

        counts = xp.full(result_shape(size, n, rest[..., 0]), self._array(n))
        return _distribute(counts, xp.concatenate([p[..., :-1], xp.maximum(rest, 0)], -1), split)

    def _hypergeometric(self, shape: tuple[int, ...], good: Any, bad: Any, taken: Any) -> Array:
        return self._draw("hypergeometric", "int64", shape, good, bad, taken, self._float().type(0))

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Size = None) -> Array:
        """The number of good items among `nsample` that are taken without replacement."""
        given = {"ngood": ngood, "nbad": nbad, "nsample": nsample}
        good, bad, taken = (self._parameter(name, value, _COUNT, "int64") for name, value in given.items())
        shape = result_shape(size, good, bad, taken)
        if anywhere((good >= self._urn_limit) | (bad >= self._urn_limit)):
            raise ValueError(f"both ngood and nbad must be less than {self._urn_limit}")
        if anywhere(good + bad < taken):
            raise ValueError("nsample must be at most ngood + nbad")
        return self._hypergeometric(shape, good, bad, taken)

    def multivariate_hypergeometric(
        self, colors: Any, nsample: int, size: Size = None, method: str = "marginals"
    ) -> Array:
        """How many of each color, along a new last axis, are among `nsample` items taken without replacement.

        `colors` has the number of items of each. The methods "marginals" and "count" give the same values.
        """
        check_option("method", method, "marginals", "count")
        colors, taken = checked("colors", colors, _COUNT), checked("nsample", nsample, _COUNT)
        if colors.ndim != 1 or (colors.size and colors.dtype.kind not in "iu"):
            raise ValueError(f"colors must be a sequence of integers; got {colors.dtype} {colors.shape}")
        if taken.ndim or taken.dtype.kind not in "iu":
            raise ValueError(f"nsample must be an integer; got {nsample!r}")
        limit = 10**9 if method == "marginals" else 10**18
        if colors.astype(self._float()).sum() > 2.0 * limit or (total := int(colors.sum())) >= limit:
            raise ValueError(f"sum(colors) must be less than {limit} for the method {method!r}")
        if int(taken) > total:
            raise ValueError("nsample must be at most sum(colors)")

        def split(counts: Array, halves: Array) -> Array:
            return self._hypergeometric(counts.shape, halves[..., 0], halves[..., 1], counts)

        counts = xp.full(result_shape(size), self._array(np.int64(int(taken))))
        return _distribute(counts, self._as_input(colors, np.dtype("int64")), split)
