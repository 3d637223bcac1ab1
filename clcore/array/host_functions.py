"""NumPy's functions whose work belongs on the host. Their copies are counted, and can be forbidden."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np
from numpy import base_repr, binary_repr, ndenumerate

from clcore.array._protocols.dispatch import on_host
from clcore.array._support.operands import engine_of

__all__ = [
    "array2string", "base_repr", "binary_repr", "ndenumerate", "nditer", "poly", "poly1d", "polyder",
    "polyfit", "polyint", "roots", "vectorize",
]  # fmt: skip


def hosted(theirs: Callable[..., Any], name: str) -> Callable[..., Any]:
    def function(*operands: Any, **named: Any) -> Any:
        return on_host(theirs, f"{name}()", operands, named, engine_of(*operands, *named.values()))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"NumPy's {name}(), on the host."
    return function


array2string = hosted(np.array2string, "array2string")
poly = hosted(np.poly, "poly")
poly1d = hosted(np.poly1d, "poly1d")
polyder = hosted(np.polyder, "polyder")
polyfit = hosted(np.polyfit, "polyfit")
polyint = hosted(np.polyint, "polyint")
roots = hosted(np.roots, "roots")


def nditer(op: Any, flags: Any = None, op_flags: Any = None, *arguments: Any, **options: Any) -> Any:
    """NumPy's nditer(), for reading."""
    if "write" in str(op_flags):
        raise TypeError("nditer() goes over a copy on the host, so it cannot write; assign to the array")
    return np.nditer(op, flags, op_flags, *arguments, **options)


def vectorize(pyfunc: Callable[..., Any] | None = None, *arguments: Any, **options: Any) -> Any:
    """NumPy's vectorize(), from and to clcore arrays. An expression of arrays is far faster."""
    if pyfunc is None:
        return partial(vectorize, **options)
    return wraps(pyfunc)(hosted(np.vectorize(pyfunc, *arguments, **options), "vectorize"))
