"""The distributions of floats. Most are expressions of the uniform, normal, exponential and gamma ones."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import clcore.array as xp
from clcore.array._protocols.host_copies import implicit_copy
from clcore.array.core.ndarray import Array
from clcore.array.random.draws import (
    Draws,
    Out,
    Size,
    anywhere,
    check_option,
    checked,
    result_shape,
    write_out,
)


class Continuous(Draws):
    _width_rule = "at least 0"  # What uniform() asks of high - low.

    def random(self, size: Size = None, dtype: DTypeLike | None = None, out: Out = None) -> Array:
        """Uniform in [0, 1)."""
        return self._standard("uniform", size, dtype, out)

    def standard_normal(self, size: Size = None, dtype: DTypeLike | None = None, out: Out = None) -> Array:
        """Normal, with mean 0 and standard deviation 1."""
        return self._standard("normal", size, dtype, out)

    def standard_exponential(
        self, size: Size = None, dtype: DTypeLike | None = None, method: str = "zig", out: Out = None
    ) -> Array:
        """Exponential, with mean 1. Both methods, "zig" and "inv", draw by inversion."""
        check_option("method", method, "zig", "inv")
        return self._standard("exponential", size, dtype, out)

    def _shifted(self, draw: Callable[[tuple[int, ...]], Array], loc: Any, scale: Any, size: Size) -> Array:
        loc, scale = self._parameter("loc", loc), self._parameter("scale", scale, "at least 0")
        return xp.add(draw(result_shape(size, loc, scale)) * scale, loc)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Array:
        """Uniform in [low, high)."""
        low, high = self._parameter("low", low), self._parameter("high", high)
        with np.errstate(all="ignore"):
            width = high - low
        if anywhere((abs(width) == math.inf) | (width != width)):
            raise OverflowError("high - low must be finite")
        width = self._parameter("high - low", width, self._width_rule)
        return xp.add(self.random(result_shape(size, low, width)) * width, low)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Array:
        """Normal, with mean `loc` and standard deviation `scale`."""
        return self._shifted(self.standard_normal, loc, scale, size)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Size = None) -> Array:
        """The exponential of a normal variate with that mean and standard deviation."""
        return xp.exp(self.normal(mean, sigma, size))

    def exponential(self, scale: Any = 1.0, size: Size = None) -> Array:
        """Exponential, with mean `scale`."""
        return self._shifted(self.standard_exponential, 0.0, scale, size)

    def rayleigh(self, scale: Any = 1.0, size: Size = None) -> Array:
        """The length of a vector of two normal variates with mean 0 and standard deviation `scale`."""
        return self._shifted(lambda shape: xp.sqrt(2 * self.standard_exponential(shape)), 0.0, scale, size)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Array:
        """Double exponential, with density proportional to exp(-abs(x - loc) / scale)."""
        draw = self.standard_exponential
        return self._shifted(lambda shape: draw(shape) - draw(shape), loc, scale, size)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Array:
        """Logistic, with distribution function expit((x - loc) / scale)."""
        return self._shifted(
            lambda shape: self._log_exponential(shape) - self._log_exponential(shape), loc, scale, size
        )

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Array:
        """Gumbel's distribution of maxima, with mode `loc`."""
        return self._shifted(lambda shape: -self._log_exponential(shape), loc, scale, size)

    def _log_exponential(self, shape: tuple[int, ...]) -> Array:
        dtype = self._float()
        return xp.log(self.standard_exponential(shape) + np.finfo(dtype).eps / 4)  # It can round to 0.

    def standard_cauchy(self, size: Size = None) -> Array:
        """Cauchy, with median 0 and quartiles -1 and 1."""
        return xp.tan((self.random(size) - 0.5) * math.pi)

    def triangular(self, left: Any, mode: Any, right: Any, size: Size = None) -> Array:
        """With a density that rises in a line from `left` to `mode`, and falls in one to `right`."""
        left, mode, right = map(self._parameter, ("left", "mode", "right"), (left, mode, right))
        if anywhere((left > mode) | (mode > right) | (left == right)):
            raise ValueError("left, mode and right must rise, with left below right")
        width = right - left
        place = self.random(result_shape(size, left, mode, right)) * width
        rising, falling = xp.sqrt(place * (mode - left)), xp.sqrt((width - place) * (right - mode))
        return xp.where(place < mode - left, left + rising, right - falling)

    def weibull(self, a: Any, size: Size = None) -> Array:
        """Weibull, with shape `a` and scale 1. A shape of 0 gives 0."""
        a = self._parameter("a", a, "at least 0")
        with np.errstate(divide="ignore", over="ignore"):
            return xp.where(a == 0, 0, xp.pow(self.standard_exponential(result_shape(size, a)), 1 / a))

    def pareto(self, a: Any, size: Size = None) -> Array:
        """Pareto of the second kind (Lomax), with shape `a`. It starts at 0."""
        a = self._parameter("a", a, "above 0")
        return xp.expm1(self.standard_exponential(result_shape(size, a)) / a)

    def power(self, a: Any, size: Size = None) -> Array:
        """In [0, 1], with density a * x ** (a - 1)."""
        a = self._parameter("a", a, "above 0")
        return xp.exp(-self.standard_exponential(result_shape(size, a)) / a)

    def vonmises(self, mu: Any, kappa: Any, size: Size = None) -> Array:
        """Angles in [-pi, pi], with density proportional to exp(kappa * cos(x - mu))."""
        mu, kappa = self._parameter("mu", mu), self._parameter("kappa", kappa, "at least 0")
        angle = 2 * xp.atan(self._draw("vonmises", kappa.dtype, result_shape(size, mu, kappa), kappa)) + mu
        return xp.where(abs(angle) <= math.pi, angle, (angle + math.pi) % math.tau - math.pi)

    def wald(self, mean: Any, scale: Any, size: Size = None) -> Array:
        """Inverse Gaussian, with that mean and a variance of mean ** 3 / scale."""
        mean, scale = self._parameter("mean", mean, "above 0"), self._parameter("scale", scale, "above 0")
        shape = result_shape(size, mean, scale)
        # Michael, Schucany and Haas (1976) choose between two roots, written here so that nothing cancels.
        y = xp.square(self.standard_normal(shape)) * mean / scale / 2
        ratio = 1 + y + xp.sqrt(y) * xp.sqrt(y + 2)
        return xp.where(self.random(shape) * (1 + 1 / ratio) <= 1, mean / ratio, mean * ratio)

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

    def standard_gamma(
        self, shape: Any, size: Size = None, dtype: DTypeLike | None = None, out: Out = None
    ) -> Array:
        """Gamma, with that shape and scale 1."""
        shape = checked("shape", shape, "at least 0")
        size, dtype = self._layout(size, dtype, out, shape)
        return write_out(out, self._gamma(self._as_input(shape, dtype), size))

    def gamma(self, shape: Any, scale: Any = 1.0, size: Size = None) -> Array:
        """Gamma, with mean shape * scale and variance shape * scale ** 2."""
        shape = self._parameter("shape", shape, "at least 0")
        scale = self._parameter("scale", scale, "at least 0")
        return xp.multiply(self._gamma(shape, result_shape(size, shape, scale)), scale)

    def beta(self, a: Any, b: Any, size: Size = None) -> Array:
        """In [0, 1], with density proportional to x ** (a - 1) * (1 - x) ** (b - 1)."""
        a, b = self._precise(checked("a", a, "above 0"), checked("b", b, "above 0"))
        shape, tiny = result_shape(size, a, b), 2.0**-100
        # When both are tiny only their ratio matters. Scaling them up keeps one of the logarithms finite.
        if all(isinstance(each, Array) or anywhere(each < tiny) for each in (a, b)):
            lift = tiny / np.minimum(np.maximum(a, b), tiny)
            a, b = a * lift, b * lift
        a, b = self._as_input(a, self._float()), self._as_input(b, self._float())
        return xp.special.expit(self._log_gamma(a, shape) - self._log_gamma(b, shape))

    def dirichlet(self, alpha: Any, size: Size = None) -> Array:
        """Shares that sum to 1 along a new last axis, with concentrations `alpha`."""
        alpha = self._parameter("alpha", alpha, "at least 0")
        if alpha.ndim != 1:
            raise ValueError(f"alpha must be 1-dimensional; got shape {alpha.shape}")
        return xp.special.softmax(self._log_gamma(alpha, (*result_shape(size), alpha.size)), axis=-1)

    def chisquare(self, df: Any, size: Size = None) -> Array:
        """Chi-square, with `df` degrees of freedom."""
        df = self._parameter("df", df, "above 0")
        return self._gamma(df / 2, result_shape(size, df)) * 2

    def _noncentral_shape(self, df: Any, nonc: Any, shape: tuple[int, ...]) -> Array:
        """A noncentral chi-square is twice a gamma variate whose shape is df / 2 plus a Poisson count."""
        mean = self._array(nonc / 2)
        # A count too large for int64 is normal, to within the rounding of a float.
        large = mean * (1 + self.standard_normal(shape) / xp.sqrt(mean))
        count = self._draw("poisson", "int64", shape, mean).astype(mean.dtype)
        return xp.add(xp.where(mean < 2.0**62, count, large), df / 2)

    def noncentral_chisquare(self, df: Any, nonc: Any, size: Size = None) -> Array:
        """The sum of squares of `df` normal variates of variance 1, whose squared means sum to `nonc`."""
        df, nonc = self._parameter("df", df, "above 0"), self._parameter("nonc", nonc, "at least 0")
        shape = result_shape(size, df, nonc)
        return self._gamma(self._noncentral_shape(df, nonc, shape), shape) * 2

    def _variance_ratio(self, a: Any, dfnum: Any, dfden: Any, shape: tuple[int, ...]) -> Array:
        """The small factors of the two gamma variates are divided as logarithms, since both may underflow."""
        (g, s), (h, t) = self._gamma_parts(a, shape), self._gamma_parts(dfden / 2, shape)
        ratio: Array = (g / dfnum) / (h / dfden)
        if s is None and t is None:
            return ratio
        return ratio * xp.exp(xp.subtract(0 if t is None else t, 0 if s is None else s))

    def f(self, dfnum: Any, dfden: Any, size: Size = None) -> Array:
        """Fisher's F: the ratio of two chi-square variates, each divided by its degrees of freedom."""
        dfnum, dfden = self._parameter("dfnum", dfnum, "above 0"), self._parameter("dfden", dfden, "above 0")
        return self._variance_ratio(dfnum / 2, dfnum, dfden, result_shape(size, dfnum, dfden))

    def noncentral_f(self, dfnum: Any, dfden: Any, nonc: Any, size: Size = None) -> Array:
        """Fisher's F, with a numerator of noncentrality `nonc`."""
        dfnum, dfden = self._parameter("dfnum", dfnum, "above 0"), self._parameter("dfden", dfden, "above 0")
        nonc = self._parameter("nonc", nonc, "at least 0")
        shape = result_shape(size, dfnum, dfden, nonc)
        return self._variance_ratio(self._noncentral_shape(dfnum, nonc, shape), dfnum, dfden, shape)

    def standard_t(self, df: Any, size: Size = None) -> Array:
        """Student's t, with `df` degrees of freedom."""
        df = self._parameter("df", df, "above 0")
        shape = result_shape(size, df)
        return self.standard_normal(shape) / xp.sqrt(self._gamma(df / 2, shape) / (df / 2))

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Array:
        """Normal vectors along a new last axis.

        The covariance is factored on the host: by "cholesky", or for both "svd" and "eigh" by its
        eigenvectors, so that it may be singular. `check_valid` says whether to "warn" of, "raise" on or
        "ignore" one that is not symmetric and positive-semidefinite to within `tol`.
        """
        check_option("check_valid", check_valid, "warn", "raise", "ignore")
        check_option("method", method, "svd", "eigh", "cholesky")
        mean = self._parameter("mean", mean)
        cov = implicit_copy(cov, "multivariate_normal()") if isinstance(cov, Array) else np.asarray(cov)
        if mean.ndim != 1 or cov.shape != mean.shape * 2:
            raise ValueError(
                f"mean and cov must have shapes (n,) and (n, n); got {mean.shape} and {cov.shape}"
            )
        variances, directions = np.linalg.eigh(cov)
        is_cholesky = method == "cholesky"
        factor = np.linalg.cholesky(cov) if is_cholesky else directions * np.sqrt(np.maximum(variances, 0))
        slack = tol + max(tol, 100 * np.finfo(variances.dtype).eps) * np.abs(variances).sum()
        if check_valid != "ignore" and not (np.all(variances >= -slack) and np.all(cov - cov.T <= slack)):
            message = "covariance is not symmetric positive-semidefinite"
            if check_valid == "raise":
                raise ValueError(message)
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        factor = self._parameter("cov", factor.T)
        return xp.add(xp.matmul(self.standard_normal((*result_shape(size), mean.size)), factor), mean)
