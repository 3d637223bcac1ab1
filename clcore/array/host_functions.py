"""NumPy's functions whose work belongs on the host. Their copies are counted, and can be forbidden."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np

from clcore.array._protocols.host_calls import on_host
from clcore.array._support.operands import engine_of

# Each takes clcore arrays, and gives them back wherever NumPy's result is an array of numbers. A function
# that NumPy dispatches to us by name must be wrapped like this, or it would call itself for ever.
__all__ = [
    "array2string", "array_repr", "array_str", "busday_count", "busday_offset", "datetime_as_string",
    "fromregex", "fromstring", "is_busday", "isnat", "nditer", "poly", "poly1d", "polyadd", "polyder",
    "polydiv", "polyfit", "polyint", "polymul", "polysub", "roots", "vectorize",
]  # fmt: skip


def host_function(theirs: Callable[..., Any], name: str) -> Callable[..., Any]:
    def function(*operands: Any, **named: Any) -> Any:
        return on_host(theirs, f"numpy.{name}", operands, named, engine_of(*operands, *named.values()))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"NumPy's {name}(), run on the host with copies of any clcore arrays."
    function.__wrapped__ = theirs  # type: ignore[attr-defined]
    return function


array2string = host_function(np.array2string, "array2string")
array_repr = host_function(np.array_repr, "array_repr")
array_str = host_function(np.array_str, "array_str")
busday_count = host_function(np.busday_count, "busday_count")
busday_offset = host_function(np.busday_offset, "busday_offset")
datetime_as_string = host_function(np.datetime_as_string, "datetime_as_string")
fromregex = host_function(np.fromregex, "fromregex")
is_busday = host_function(np.is_busday, "is_busday")
isnat = host_function(np.isnat, "isnat")
poly = host_function(np.poly, "poly")
poly1d = host_function(np.poly1d, "poly1d")
polyadd = host_function(np.polyadd, "polyadd")
polyder = host_function(np.polyder, "polyder")
polydiv = host_function(np.polydiv, "polydiv")
polyfit = host_function(np.polyfit, "polyfit")
polyint = host_function(np.polyint, "polyint")
polymul = host_function(np.polymul, "polymul")
polysub = host_function(np.polysub, "polysub")
roots = host_function(np.roots, "roots")


def fromstring(string: Any, dtype: Any = float, count: int = -1, *, sep: str, like: Any = None) -> Any:
    """The numbers in a text, parsed on the host by NumPy's fromstring()."""
    return on_host(np.fromstring, "numpy.fromstring", (string, dtype, count), {"sep": sep}, engine_of(like))


def nditer(op: Any, flags: Any = None, op_flags: Any = None, *arguments: Any, **options: Any) -> Any:
    """NumPy's nditer(), for reading."""
    if "write" in str(op_flags):
        raise TypeError("nditer() goes over a copy on the host, so it cannot write; assign to the array")
    return np.nditer(op, flags, op_flags, *arguments, **options)


def vectorize(pyfunc: Callable[..., Any] | None = None, *arguments: Any, **options: Any) -> Any:
    """NumPy's vectorize(), from and to clcore arrays. An expression of arrays is far faster."""
    if pyfunc is None:
        return partial(vectorize, **options)
    return wraps(pyfunc)(host_function(np.vectorize(pyfunc, *arguments, **options), "vectorize"))
