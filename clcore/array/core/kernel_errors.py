"""Errors that compiled Python functions meet on the device, which are raised when a value is next read."""

from __future__ import annotations

from collections.abc import Callable

# For each engine that has launched a kernel with checks since the last read, a function that waits for the
# kernels and raises the first one's error. The compiled modules keep a reference to this dict.
unchecked: dict[object, Callable[[], None]] = {}


def raise_kernel_error(engine: object) -> None:
    if check := unchecked.pop(engine, None):
        check()
