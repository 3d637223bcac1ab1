from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from clcore.array.core.engine import Engine
from clcore.array.core.ndarray import Array
from clcore.schedule.graph import Graph

_Input: TypeAlias = Array | np.generic

def record(
    engine: Engine,
    op: str,
    dtype: DTypeLike,
    domain: tuple[int, ...],
    inputs: Sequence[_Input],
    reduced: int = 0,
    attribute: Hashable = None,
) -> Array: ...
def run_results(
    engine: Engine,
    op: str,
    domain: tuple[int, ...],
    inputs: Sequence[_Input],
    results: Mapping[int, tuple[DTypeLike, int]],
) -> list[Array]: ...
def constant(engine: Engine, shape: tuple[int, ...], value: np.generic) -> Array: ...
def placeholder(engine: Engine, dtype: np.dtype[np.generic]) -> Array: ...
def iota(engine: Engine, shape: tuple[int, ...], strides: Sequence[int], offset: int = 0) -> Array: ...
def allocate(engine: Engine, shape: tuple[int, ...], dtype: DTypeLike) -> Array: ...
def cast(array: Array, dtype: DTypeLike) -> Array: ...
def assign(target: Array, value: Array) -> None: ...
def scatter(
    target: Array,
    domain: tuple[int, ...],
    position: _Input,
    value: _Input,
    mask: _Input = ...,
    combine: Hashable = None,
) -> None: ...
def evaluate(*arrays: Array) -> None: ...
def graphs_of(*arrays: Array) -> list[tuple[Engine, Graph]]: ...
