"""What every check is made of: sample data, and a comparison with NumPy's answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from clcore.runtime.queue import Queue


class Check(NamedTuple):
    family: str
    name: str
    run: Callable[[Queue], str | None]  # It raises if it fails, and returns any speed that it measured.


class Skipped(Exception):
    """The device lacks the feature that the message names."""


class WrongResult(Exception):
    """The device's answer is not NumPy's."""


def require(present: object, feature: str) -> None:
    if not present:
        raise Skipped(feature)


def sample(shape: int | tuple[int, ...], dtype: str, seed: int = 0) -> NDArray[Any]:
    """Repeatable random values: integers over their whole range, and floats between -1 and 1."""
    random, kind = np.random.default_rng(seed), np.dtype(dtype).kind
    if kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, np.dtype(dtype), True)
    values: NDArray[Any] = random.uniform(-1, 1, shape)
    return (values + 1j * random.uniform(-1, 1, shape) if kind == "c" else values).astype(dtype)


def widened(values: NDArray[Any]) -> NDArray[Any]:
    """Floats in double precision. Integers stay as they are."""
    return values if values.dtype.kind in "biu" else values.astype(np.result_type(values.dtype, np.float64))


def compare(found: Any, expected: Any, ulps: float = 0) -> None:
    """Raise WrongResult unless the two agree. Integers must be equal, whatever `ulps` is.

    Sums cancel, so a float's error is measured against its own magnitude plus the array's typical one.
    """
    found, expected = np.asarray(found), np.asarray(expected)
    if found.shape != expected.shape:
        raise WrongResult(f"the shape is {found.shape}, and NumPy's is {expected.shape}")
    if ulps and expected.dtype.kind not in "biu":
        # A 16-bit float is computed in float32, and then rounded.
        epsilon = float(ml_dtypes.finfo(found.dtype).eps)  # type: ignore[no-untyped-call]
        tolerance = ulps * min(epsilon, 2.0**-23) + epsilon
        magnitude = abs(widened(expected))
        is_right = abs(widened(found) - expected) <= tolerance * (magnitude + magnitude.mean())
    else:
        is_right = widened(found) == expected
    if not is_right.all():
        wrong = np.argwhere(~is_right)
        examples = [tuple(at) for at in (*wrong[:4].tolist(), *wrong[4:][-1:].tolist())]
        lines = [f"  at {at}: {found[at]}, and NumPy has {expected[at]}" for at in examples]
        raise WrongResult("\n".join([f"{len(wrong):,} of {found.size:,} values are wrong", *lines]))
