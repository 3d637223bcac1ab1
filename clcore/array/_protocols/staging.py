"""Lets the runtime's launches and transfers take any view of an array.

A command needs contiguous, aligned memory. Any other view is staged: the command gets a dense copy, which is
assigned back to the view if the command may write to it.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clcore.array.core.exchange import device_buffer, is_in_place, transfer_argument
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import assign, cast
from clcore.runtime.memory import Buffer

if TYPE_CHECKING:
    from clcore.runtime.event import Event
    from clcore.runtime.queue import Queue

# NumPy's exact test can take exponential time. Past this, it reports an overlap. Its stubs allow no number.
_OVERLAP_WORK: Any = 1 << 16


class _Region(NamedTuple):
    """Where some elements lie in an OpenCL buffer, in bytes."""

    root: int
    start: int
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def _phantom(self) -> Any:
        """A NumPy array with this layout and no memory, which must never be read."""
        layout = {"typestr": f"V{self.itemsize}", "shape": self.shape, "strides": self.strides}
        interface = {"version": 3, "data": (4096 + self.start, True), **layout}
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    def overlaps(self, other: _Region) -> bool:
        return self.root == other.root and np.may_share_memory(
            self._phantom(), other._phantom(), _OVERLAP_WORK
        )

    def may_repeat(self) -> bool:
        """Whether two of the elements may be the same memory, as in a sliding window."""
        span = self.itemsize
        for step, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and step < span:
                return True
            span += (extent - 1) * step
        return False


def _region(value: Array | Buffer, buffer: Buffer) -> _Region:
    if isinstance(value, Buffer):
        return _Region(buffer._root, buffer._origin, 1, (buffer.nbytes,), (1,))
    start = buffer._origin + value._offset * value.itemsize
    return _Region(buffer._root, start, value.itemsize, value.shape, value.strides)


def _as_dtype(array: Array, dtype: Any) -> Array:
    return array._view(array.shape, array._strides, array._offset, dtype)


def _bits(array: Array) -> Array:
    """A view in which a copy keeps every bit. One in bool or a float type might normalise some."""
    return array if array.itemsize > 8 else _as_dtype(array, f"u{array.itemsize}")


class Staging:
    """The arguments of one command, with a dense copy in place of each view that needs one.

    `writes` says of each argument whether the command may write to it, and is None where it is not memory.
    The runtime enqueues the command on `values`, and calls finish() only if that succeeded.
    """

    def __init__(self, queue: Queue, values: Sequence[Any], writes: Sequence[bool | None]) -> None:
        self.values = list(values)
        self._queue, self._writes = queue, writes
        # While these references last, no array moves to the host or to another buffer.
        self._buffers = {
            at: device_buffer(value, bool(writes[at])) if type(value) is Array else value
            for at, value in enumerate(values)
            if writes[at] is not None and isinstance(value, Array | Buffer) and value.nbytes
        }
        regions = {at: _region(values[at], buffer) for at, buffer in self._buffers.items()}
        staged = [at for at in regions if type(values[at]) is Array and not is_in_place(values[at])]
        self._check_writes({at: region for at, region in regions.items() if writes[at]}, staged)
        copies: dict[_Region, Array] = {}  # A view that is passed twice gets one copy, so it stays an alias.
        for at in staged:
            if regions[at] not in copies:
                view = _bits(values[at])
                copies[regions[at]] = cast(view, view.dtype)
                copies[regions[at]]._is_scalar = False
            self.values[at] = _as_dtype(copies[regions[at]], values[at].dtype)
        written = {regions[at]: values[at] for at in staged if writes[at]}
        self._write_backs = [(_bits(view), copies[region]) for region, view in written.items()]

    @staticmethod
    def _check_writes(written: dict[int, _Region], staged: list[int]) -> None:
        """Refuse a command in which assigning a copy back could undo another of its writes."""
        for at in staged:
            if at in written and written[at].may_repeat():
                raise ValueError(
                    f"argument {at + 1} may be written, but its elements may overlap one another (shape "
                    f"{written[at].shape}, strides {written[at].strides}); pass a copy"
                )
        for (first, one), (second, other) in combinations(written.items(), 2):
            count = (first in staged) + (second in staged)
            if count and not (count == 2 and one == other) and one.overlaps(other):
                raise ValueError(
                    f"arguments {first + 1} and {second + 1} overlap and may both be written, but a view "
                    "that is not contiguous and aligned is written through a copy. Declare the one that "
                    "the kernel only reads as const, or pass a copy of it"
                )

    def buffers(self, to_host: bool) -> list[Any]:
        """The values for a transfer, with each array as a Buffer of its exact size."""
        return [
            transfer_argument(value, self._queue, bool(writes), to_host) if type(value) is Array else value
            for value, writes in zip(self.values, self._writes, strict=True)
        ]

    def finish(self, event: Event | None, blocking: bool) -> Event | None:
        """Assign the copies back. The command's queue, its event and a blocking call all wait for that."""
        for view, copy in self._write_backs:
            assign(view, copy)
        homes = {view.queue for view, _ in self._write_backs}
        if not homes or (homes == {self._queue} and event is None and not blocking):
            return event
        markers = [home.marker() for home in homes]
        done = self._queue.barrier(wait_for=markers if event is None else [event, *markers])
        if blocking:
            done.wait()
        return None if event is None else done
