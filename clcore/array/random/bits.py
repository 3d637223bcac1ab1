"""The state behind a Generator: a key, and a position in that key's endless sequence.

Stored pickles name Philox, Generator and RandomState by their modules, so those classes must not move.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clcore.array.core.engine import Engine
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import iota, record

_NAME, _VERSION = "Philox4x32-10", 1
_PERIOD = 1 << 62  # Positions are int64 on the device, with room for an array to run on past this.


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
        return {"bit_generator": _NAME, "version": _VERSION, "key": self._key, "position": self._position}

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        found = state.get("bit_generator"), state.get("version")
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

    def _draw(
        self, engine: Engine, op: str, dtype: DTypeLike, shape: tuple[int, ...], *parameters: Any
    ) -> Array:
        """A pending array of one of the ops in schedule/math/sampling.py."""
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        with self._lock:
            inputs: list[Any] = [
                iota(engine, shape, strides, self._position),
                np.uint64(self._key),
                *parameters,
            ]
            values = record(engine, f"random_{op}", dtype, shape, inputs)
            self._position = (self._position + values.size) % _PERIOD
        return values
