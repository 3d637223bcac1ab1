"""Running one of NumPy's own functions on copies of our arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcore.array._protocols.host_copies import check_allowed
from clcore.array._support.operands import device_or_host
from clcore.array.core.engine import Engine
from clcore.array.core.ndarray import Array
from clcore.array.core.snapshots import snapshot, take_back


def replace(value: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """The same nest of lists, tuples and dicts, with each item of one kind changed."""
    if isinstance(value, kind):
        return change(value)
    if type(value) is dict:
        return {name: replace(each, kind, change) for name, each in value.items()}
    if isinstance(value, (list, tuple)):
        return getattr(type(value), "_make", type(value))([replace(each, kind, change) for each in value])
    return value


def on_host(
    function: Callable[..., Any], cause: str, arguments: Any, options: dict[str, Any], engine: Engine
) -> Any:
    """Run NumPy's function on copies. What it writes to them goes back, and its results go to the device."""
    copies: dict[int, tuple[Array, NDArray[Any]]] = {}
    originals: dict[int, Any] = {}

    def to_host(value: Any) -> Any:
        if type(value) is not Array:
            return originals.setdefault(id(value), value)
        if id(value) not in copies:
            check_allowed(value, cause)
            host = snapshot(value, True)
            host.flags.writeable = value._writeable
            copies[id(value)], originals[id(host)] = (value, host), value
        return copies[id(value)][1]

    def to_device(host: NDArray[Any]) -> Any:
        return originals[id(host)] if id(host) in originals else device_or_host(engine, host)

    arguments, options = replace((arguments, options), (Array, np.ndarray), to_host)
    if not copies and any(_holds_arrays(each) for each in arguments):
        raise TypeError(f"{cause} takes clcore arrays in a list or a tuple")
    result = function(*arguments, **options)
    for array, _ in copies.values():
        take_back(array)
    return replace(result, np.ndarray, to_device)


def _holds_arrays(value: Any) -> bool:
    """Arrays left in another kind of sequence would send the call straight back here, for ever."""
    return (
        isinstance(value, Iterable)
        and hasattr(value, "__len__")
        and not hasattr(value, "shape")
        and any(isinstance(each, Array) for each in value)
    )
