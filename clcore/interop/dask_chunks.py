"""Registers clcore's arrays as chunks of dask.array, when it is imported.

Chunks are transferred and spilled as protocol 5 pickles, whose data Dask sends out of band. A custom Dask
serializer would save no copy, and a process that had not registered it could not read its output.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array import dispatch
from dask.array.backends import ArrayBackendEntrypoint, array_creation_dispatch
from dask.sizeof import sizeof

import clcore
import clcore.array as xp
from clcore.array.random.bits import Philox


def _count(chunk: xp.Array, **options: Any) -> Any:
    """Count the elements of a reduction. Dask concatenates the counts, so they must be clcore arrays too."""
    if not chunk._engine.float64:
        options.setdefault("dtype", np.int64)  # Dask's default is float64, and float32 would round a count.
    counts = dispatch.numel_lookup.dispatch(np.ndarray)(chunk, **options)
    return xp.full(
        counts.shape, counts.flat[0] if counts.size else 0, dtype=counts.dtype, device=chunk.device
    )


def _size(chunk: xp.Array) -> int:
    # A worker calls this at the end of each task, in the task's thread. A chunk that stayed pending would
    # keep its inputs alive, while the worker counted them as freed.
    xp.evaluate(chunk)
    return chunk.itemsize * math.prod(
        extent if step else min(extent, 1) for extent, step in zip(chunk.shape, chunk.strides, strict=True)
    )


class BitGenerator(Philox):
    @property
    def _seed_seq(self) -> np.random.SeedSequence:
        """Dask spawns a seed for each chunk from this."""
        return self.seed_seq


# Dask looks for `random.default_rng` in the top-level package of a bit generator's class.
clcore.random = xp.random  # type: ignore[attr-defined]


def _create(name: str, template: str, *arguments: Any, **options: Any) -> Any:
    """Call Dask's own creation function, with a clcore array as the template for its chunks."""
    if options.get(template) is None:
        options[template] = xp.empty((0,))
    with dask.config.set({"array.backend": "numpy"}):
        return getattr(da, name)(*arguments, **options)


class Backend(ArrayBackendEntrypoint):  # type: ignore[misc]
    """The backend that the setting `array.backend = "clcore"` and `to_backend("clcore")` select."""

    RandomState = xp.random.RandomState
    default_bit_generator = BitGenerator
    empty = staticmethod(partial(_create, "empty", "meta"))
    zeros = staticmethod(partial(_create, "zeros", "meta"))
    ones = staticmethod(partial(_create, "ones", "meta"))
    full = staticmethod(partial(_create, "full", "meta"))
    arange = staticmethod(partial(_create, "arange", "like"))

    @classmethod
    def to_backend_dispatch(cls) -> Callable[..., xp.Array]:
        return _move

    @classmethod
    def to_backend(cls, data: Any, **options: Any) -> Any:
        return data if isinstance(data._meta, xp.Array) else data.map_blocks(_move, **options)


def _move(chunk: Any) -> xp.Array:
    return xp.asarray(chunk)


da.register_chunk_type(xp.Array)
dispatch.empty_lookup.register(xp.Array, xp.empty)
dispatch.to_numpy_dispatch.register(xp.Array, lambda chunk, **options: xp.to_numpy(chunk))
dispatch.percentile_lookup.register(xp.Array, dispatch.percentile_lookup.dispatch(np.ndarray))
dispatch.numel_lookup.register(xp.Array, _count)
sizeof.register(xp.Array, _size)
array_creation_dispatch.register_backend("clcore", Backend())
