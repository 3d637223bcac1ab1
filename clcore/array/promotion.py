"""What a ufunc does with each kind of operand. NumPy decides the dtypes."""

from typing import Any

import numpy as np


def resolve(name: str, kinds: tuple[Any, ...], float64: bool) -> tuple[Any, tuple[np.dtype[Any], ...]]:
    return name, getattr(np, name).resolve_dtypes((*kinds, None))
