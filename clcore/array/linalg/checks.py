"""Arguments that must be matrices."""

from __future__ import annotations

from typing import Any

from numpy.linalg import LinAlgError

from clcore.array._support.operands import as_array
from clcore.array.core.ndarray import Array


def matrices(x: Any, name: str, *, square: bool = False) -> Array:
    array = as_array(x)
    if array.ndim < 2:
        raise LinAlgError(f"{name}() needs a matrix or a stack of them; got shape {array.shape}")
    if square and array.shape[-1] != array.shape[-2]:
        raise LinAlgError(f"{name}() needs the last two axes to be square; got shape {array.shape}")
    return array
