"""Copies to the host: those that the user asks for, and those that happen behind the user's back."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcore.array._support.settings import Setting
from clcore.array.core.exchange import download
from clcore.array.core.foreign import is_labelled
from clcore.array.core.ndarray import Array

_forbidden = Setting(os.environ.get("CLCORE_FORBID_HOST_COPIES", "") not in ("", "0"))


def to_numpy(x: Array, /) -> NDArray[Any]:
    """A new NumPy array with the values. It is allowed even where implicit copies are forbidden."""
    if type(x) is Array:
        return download(x)
    if is_labelled(x) or isinstance(x, np.generic):  # What our functions give for a Series, say.
        return np.array(x, subok=True)
    raise TypeError(f"to_numpy() takes a clcore Array; got {type(x).__name__}")


def explicit_copies(value: Any) -> Any:
    """The same nest of lists, tuples and dicts, with each Array as NumPy would have given it."""
    if type(value) is Array:
        host = download(value)
        return host[()] if value._is_scalar else host
    if type(value) is dict:
        return {name: explicit_copies(each) for name, each in value.items()}
    return list(map(explicit_copies, value)) if isinstance(value, list | tuple) else value


def copies_are_forbidden() -> bool:
    return _forbidden.value


def check_allowed(x: Array, cause: str) -> None:
    """Raise if implicit copies are forbidden. `cause` names the function that works on the host."""
    if _forbidden.value and x.size:
        raise RuntimeError(
            f"{cause} would copy a {x.dtype} array of shape {x.shape} to the host, and implicit copies are "
            "forbidden; copy it with clcore.array.to_numpy()"
        )


def implicit_copy(x: Array, cause: str) -> NDArray[Any]:
    """to_numpy(), unless implicit copies are forbidden."""
    check_allowed(x, cause)
    return download(x)


@contextmanager
def forbid_host_copies(enabled: bool = True) -> Iterator[None]:
    """Within this block, and in every thread, an implicit copy to the host raises RuntimeError."""
    with _forbidden.override(bool(enabled)):
        yield
