"""Random arrays, made on the device: default_rng(), and NumPy's older functions over one shared Generator."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clcore.array.core.ndarray import Array
from clcore.array.random.bits import Philox
from clcore.array.random.generator import Generator, Size

__all__ = [
    "Generator",
    "beta",
    "binomial",
    "bytes",
    "chisquare",
    "choice",
    "default_rng",
    "exponential",
    "gamma",
    "lognormal",
    "multivariate_normal",
    "normal",
    "permutation",
    "poisson",
    "rand",
    "randint",
    "randn",
    "random",
    "random_sample",
    "seed",
    "shuffle",
    "standard_normal",
    "uniform",
]

_shared = Generator()

beta, binomial, bytes, chisquare = _shared.beta, _shared.binomial, _shared.bytes, _shared.chisquare
choice, exponential, gamma, lognormal = _shared.choice, _shared.exponential, _shared.gamma, _shared.lognormal
multivariate_normal, normal, permutation = _shared.multivariate_normal, _shared.normal, _shared.permutation
poisson, random, random_sample, shuffle = _shared.poisson, _shared.random, _shared.random, _shared.shuffle
standard_normal, uniform = _shared.standard_normal, _shared.uniform


def default_rng(seed: Any = None, *, device: Any = None) -> Generator:
    """A Generator from anything that NumPy's SeedSequence takes, or from fresh entropy."""
    return seed if isinstance(seed, Generator) else Generator(seed, device=device)


def seed(seed: Any = None) -> None:
    """Restart the shared Generator, which then gives the values of default_rng(seed)."""
    _shared.bit_generator = Philox(seed)


def rand(*shape: int) -> Array:
    """Uniform in [0, 1)."""
    return _shared.random(shape)


def randn(*shape: int) -> Array:
    """Standard normal."""
    return _shared.standard_normal(shape)


def randint(low: Any, high: Any = None, size: Size = None, dtype: DTypeLike = np.int64) -> Array:
    """Uniform in [low, high), or in [0, low)."""
    return _shared.integers(low, high, size, dtype)
