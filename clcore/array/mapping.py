"""vectorize(). Its function is Python's, so it runs on the host: the copies count, and can be forbidden."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np

from clcore.array.dispatch import on_host
from clcore.array.operands import engine_of

__all__ = ["vectorize"]


def vectorize(pyfunc: Callable[..., Any] | None = None, *arguments: Any, **options: Any) -> Any:
    """NumPy's vectorize(), from and to clcore arrays. An expression of arrays is far faster."""
    if pyfunc is None:
        return partial(vectorize, **options)
    mapped = np.vectorize(pyfunc, *arguments, **options)

    @wraps(pyfunc)
    def function(*operands: Any, **named: Any) -> Any:
        return on_host(mapped, "vectorize()", operands, named, engine_of(*operands, *named.values()))

    return function
