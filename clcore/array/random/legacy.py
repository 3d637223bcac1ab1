"""NumPy's older interface, over the same generator."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clcore.array.core.ndarray import Array
from clcore.array.random.draws import Size
from clcore.array.random.generator import Generator


class RandomState(Generator):
    """A Generator that has NumPy's older names too. A seed gives the values of default_rng(seed)."""

    # NumPy's RandomState allows larger counts in hypergeometric(), and uniform()'s bounds in any order.
    _urn_limit = 10**18
    _width_rule = "a number"

    def seed(self, seed: Any = None) -> None:
        """Start again from a seed."""
        self.bit_generator = type(self.bit_generator)(seed)

    def get_state(self, legacy: bool = True) -> Any:
        """The state, for set_state(). It is a dict whatever `legacy` is: NumPy's tuple is for MT19937."""
        return self.bit_generator.state

    def set_state(self, state: Any) -> None:
        """Go back to a state that get_state() gave."""
        self.bit_generator.state = state

    def rand(self, *shape: int) -> Array:
        """Uniform in [0, 1), with the shape given as separate arguments."""
        return self.random(shape)

    def randn(self, *shape: int) -> Array:
        """Standard normal."""
        return self.standard_normal(shape)

    def randint(self, low: Any, high: Any = None, size: Size = None, dtype: DTypeLike = np.int64) -> Array:
        """Uniform in [low, high), or in [0, low)."""
        return self.integers(low, high, size, dtype)

    def random_integers(self, low: Any, high: Any = None, size: Size = None) -> Array:
        """Uniform in [low, high], or in [1, low]. It is deprecated, as in NumPy."""
        warnings.warn("random_integers() is deprecated; use randint(low, high + 1)", DeprecationWarning, 2)
        low, high = (1, low) if high is None else (low, high)
        return self.integers(low, high, size, endpoint=True)

    def tomaxint(self, size: Size = None) -> Array:
        """Uniform from 0 to the largest int64, which is included."""
        return self.integers(2**63, size=size)

    random_sample = Generator.random
