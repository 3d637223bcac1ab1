"""The token by which Dask tells arrays apart."""

from __future__ import annotations

from typing import Any

import numpy as np

from clcore.array.core.exchange import download
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import iota


def token_of(array: Array) -> tuple[Any, ...]:
    """What identifies the present values: 128 bits hashed on the device, which alone go to the host."""
    digest = b""
    if array.size:
        width = min(array.itemsize, 8)
        dense = array if array._is_dense else array.copy()
        scale = array.itemsize // width
        words = dense._view((1, array.size * scale), (0, 1), dense._offset * scale, f"uint{8 * width}")
        # Each of two sums scrambles every word with a key of its own.
        keys = _scramble(iota(array._engine, (2, words.size), (1, 2), 1).astype(np.uint64))
        digest = download(_scramble(words.astype(np.uint64) + keys).sum(axis=1)).tobytes()
    return "clcore.array.Array", array.dtype.name, array.shape, digest


def _scramble(bits: Array) -> Array:
    """SplitMix64's one-to-one mix, in which each bit of the input reaches every bit of the output."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)
