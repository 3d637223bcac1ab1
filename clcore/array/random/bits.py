"""The state behind a Generator: a key, and a position in that key's endless sequence.

Stored pickles name Philox, Generator and RandomState by their modules, so those classes must not move.
"""

from __future__ import annotations

import operator
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np

from clcore.array.core.ndarray import Array

_NAME, _VERSION = "Philox4x32-10", 1
_PERIOD = 1 << 62  # Positions are int64 on the device, with room for an array to run on past this.
_KEY_JUMP = 0x9E3779B97F4A7C15  # It is odd, so jumps reach every key before they repeat one.


class Philox:
    """Each value that is drawn takes one position, and depends on nothing but that and the key."""

    def __init__(self, seed: Any = None) -> None:
        seed = seed.tolist() if isinstance(seed, Array) else seed
        is_sequence = isinstance(seed, np.random.SeedSequence)
        self.seed_seq: np.random.SeedSequence = seed if is_sequence else np.random.SeedSequence(seed)
        self._key, self._position = int(self.seed_seq.generate_state(1, np.uint64)[0]), 0
        self._lock = threading.Lock()

    @property
    def state(self) -> dict[str, Any]:
        """The key and position, as plain data that can be stored and assigned back."""
        return {"bit_generator": _NAME, "version": _VERSION, "key": self._key, "position": self._position}

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        found = (state.get("bit_generator"), state.get("version")) if hasattr(state, "get") else type(state)
        if found != (_NAME, _VERSION):
            raise ValueError(f"this clcore reads version {_VERSION} of {_NAME}'s state; got {found}")
        key, position = state["key"], state["position"]
        if not (0 <= key < 1 << 64 and 0 <= position < _PERIOD):
            raise ValueError(f"a key has 64 bits and a position 62; got {key} and {position}")
        with self._lock:
            self._key, self._position = int(key), int(position)

    def __getstate__(self) -> dict[str, Any]:
        # Plain data, so that a stored pickle does not depend on how NumPy pickles a SeedSequence.
        return {**self.state, "seed_seq": self.seed_seq.state}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._lock = threading.Lock()
        self.state = state
        seed = state["seed_seq"]
        self.seed_seq = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(**seed)

    def spawn(self, n_children: int) -> list[Philox]:
        """Bit generators that are independent of this one and of each other."""
        return [Philox(seed) for seed in self.seed_seq.spawn(n_children)]

    def advance(self, delta: int) -> Philox:
        """Skip that many positions, and return this bit generator."""
        with self._lock:
            self._position = (self._position + operator.index(delta)) % _PERIOD
        return self

    def jumped(self, jumps: int = 1) -> Philox:
        """A copy whose stream does not overlap this one's, since each jump leads to another key."""
        other = deepcopy(self)
        other._key = (other._key + operator.index(jumps) * _KEY_JUMP) % (1 << 64)
        return other


def bit_generator_of(seed: Any) -> Philox | np.random.BitGenerator:
    """The bit generator that `seed` is or that NumPy's generator holds, or else a new one from that seed."""
    if isinstance(seed, np.random.Generator | np.random.RandomState):
        return seed._bit_generator  # type: ignore[union-attr]
    return seed if isinstance(seed, Philox | np.random.BitGenerator) else Philox(seed)


@contextmanager
def reserve(source: Philox | np.random.BitGenerator, count: int) -> Iterator[tuple[int, int]]:
    """A key, and the first of `count` positions that are for one draw. An error leaves a Philox as it was."""
    if isinstance(source, Philox):
        with source._lock:
            yield source._key, source._position
            source._position = (source._position + count) % _PERIOD
    else:
        # NumPy's bit generators are sequential, so they only say where in Philox's streams a draw starts.
        key, position = np.random.Generator(source).integers(1 << 64, size=2, dtype=np.uint64).tolist()
        yield key, position % _PERIOD
