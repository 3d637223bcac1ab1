"""Settings that a `with` block changes for the whole process."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")


class Setting(Generic[T]):
    """A value that every thread sees: that of the newest block still open, or else the default.

    Blocks in different threads or generators may end in any order, so a block cannot simply restore the value
    that it found. `on_change` is given each new value, for compiled code that keeps its own copy.
    """

    def __init__(self, default: T, on_change: Callable[[T], object] = lambda _: None) -> None:
        self.value = default
        # Hold this to keep other threads from changing the value. It is reentrant, since the garbage
        # collector may close a generator's block at any time.
        self.lock = threading.RLock()
        self._on_change = on_change
        self._values = {object(): default}  # In the order in which the blocks began.

    @contextmanager
    def override(self, value: T) -> Iterator[None]:
        """Give the setting a value for the length of a block."""
        block = object()
        try:
            with self.lock:
                self._values[block] = value
                self._publish()
            yield
        finally:
            with self.lock:
                self._values.pop(block, None)
                self._publish()

    def _publish(self) -> None:
        self.value = list(self._values.values())[-1]
        self._on_change(self.value)
