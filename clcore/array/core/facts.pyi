from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from clcore.array.core.ndarray import Array

class Input(NamedTuple):
    source: Value
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

class Value(NamedTuple):
    op: str
    attribute: Any
    dtype: np.dtype[Any]
    size: int
    facts: dict[Hashable, Any]
    is_owned: bool
    inputs: tuple[Input, ...]

def facts_of(array: Array) -> dict[Hashable, Any]: ...
def describe(array: Array) -> Input: ...
def unselected(array: Array) -> tuple[Array, Array, Hashable] | None: ...
