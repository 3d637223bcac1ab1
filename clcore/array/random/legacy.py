"""NumPy's older interface, over the same generator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clcore.array.core.ndarray import Array
from clcore.array.random.bits import Philox
from clcore.array.random.generator import Generator, Size


class RandomState(Generator):
    """A Generator that has NumPy's older names too. A seed gives the values of default_rng(seed)."""

    def seed(self, seed: Any = None) -> None:
        """Start again from a seed."""
        self.bit_generator = Philox(seed)

    def get_state(self) -> dict[str, Any]:
        return self.bit_generator.state

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.bit_generator.state = state

    def rand(self, *shape: int) -> Array:
        """Uniform in [0, 1)."""
        return self.random(shape)

    def randn(self, *shape: int) -> Array:
        """Standard normal."""
        return self.standard_normal(shape)

    def randint(self, low: Any, high: Any = None, size: Size = None, dtype: DTypeLike = np.int64) -> Array:
        """Uniform in [low, high), or in [0, low)."""
        return self.integers(low, high, size, dtype)

    random_sample = Generator.random
