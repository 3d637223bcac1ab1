"""Several queues of one device, used as one."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, SupportsIndex

import numpy as np

from clcore.runtime.errors import Error
from clcore.runtime.event import Event
from clcore.runtime.memory import Buffer, Storage
from clcore.runtime.queue import Queue
from clcore.runtime.svm import SVM

if TYPE_CHECKING:
    from clcore.runtime.context import Context
    from clcore.runtime.device import Device
    from clcore.runtime.geometry import Extent
    from clcore.runtime.kernel import Kernel

Linear = Buffer | SVM
Size = SupportsIndex | None
Events = Iterable[Event]


class _HostUse(NamedTuple):
    """The addresses that a transfer reads or writes on the host."""

    start: int
    stop: int
    writes: bool

    def conflicts(self, other: _HostUse) -> bool:
        return (self.writes or other.writes) and self.start < other.stop and other.start < self.stop


class QueueSet:
    """Hands each command to the queue with the fewest unfinished ones, and returns its Event.

    Commands that share memory keep their order: a read follows the last write, and a write follows all
    earlier uses. A kernel reads what its `const`, `constant` and `read_only` parameters point to, and writes
    the rest. The host arrays of transfers count too.
    """

    def __init__(
        self, context: Context, count: int = 2, device: Device | None = None, *, profiling: bool = False
    ) -> None:
        if count < 1:
            raise ValueError(f"a QueueSet needs at least one queue; got {count}")
        self.queues = tuple(Queue(context, device, profiling=profiling) for _ in range(count))
        self._unfinished: list[deque[Event]] = [deque() for _ in self.queues]
        # For each piece of memory, its last write, and each queue's last read since then.
        self._writes: dict[int, Event] = {}
        self._reads: dict[int, dict[int, Event]] = {}
        self._host_uses: dict[tuple[_HostUse, int], Event] = {}  # The last on each queue.
        self._lock = threading.Lock()

    def launch(
        self,
        kernel: Kernel,
        global_size: Extent,
        local_size: Extent | None,
        *arguments: object,
        offset: Extent | None = None,
        wait_for: Events = (),
    ) -> Event:
        """Launch a kernel on the least busy queue, and return its event."""
        pairs = list(zip(kernel.parameters, arguments, strict=False))  # The launch reports a wrong count.
        return self._submit(
            lambda queue, wait_for: kernel(
                queue, global_size, local_size, *arguments, offset=offset, wait_for=wait_for, event=True
            ),
            [value for parameter, value in pairs if parameter.readonly],
            [value for parameter, value in pairs if not parameter.readonly],
            wait_for,
        )

    def write(self, buffer: Linear, host: Any, *, offset: Size = None, wait_for: Events = ()) -> Event:
        """Start Queue.write() on the least busy queue, and return its event."""
        command = partial(Queue.write, buffer=buffer, host=host, offset=offset, blocking=False)
        return self._submit(command, [], [buffer], wait_for, _use_of(host, False))

    def read(self, buffer: Linear, host: Any, *, offset: Size = None, wait_for: Events = ()) -> Event:
        """Start Queue.read() on the least busy queue, and return its event."""
        command = partial(Queue.read, buffer=buffer, host=host, offset=offset, blocking=False)
        return self._submit(command, [buffer], [], wait_for, _use_of(host, True))

    def fill(
        self, buffer: Linear, pattern: Any, *, offset: Size = None, nbytes: Size = None, wait_for: Events = ()
    ) -> Event:
        """Start Queue.fill() on the least busy queue, and return its event."""
        command = partial(Queue.fill, buffer=buffer, pattern=pattern, offset=offset, nbytes=nbytes)
        return self._submit(partial(command, blocking=False), [], [buffer], wait_for)

    def copy(
        self,
        source: Linear,
        target: Linear,
        *,
        source_offset: Size = None,
        target_offset: Size = None,
        nbytes: Size = None,
        wait_for: Events = (),
    ) -> Event:
        """Start Queue.copy() on the least busy queue, and return its event."""
        span = {"source_offset": source_offset, "target_offset": target_offset, "nbytes": nbytes}
        command = partial(Queue.copy, source=source, target=target, **span, blocking=False)
        return self._submit(command, [source], [target], wait_for)

    def _submit(
        self,
        command: Callable[..., Any],
        reads: Sequence[object],
        writes: Sequence[object],
        wait_for: Events,
        host: _HostUse | None = None,
    ) -> Event:
        read, written = _identify(reads), _identify(writes)
        with self._lock:
            loads = self._loads()
            chosen = loads.index(min(loads))
            earlier = [self._writes[key] for key in read | written if key in self._writes]
            earlier += [event for key in written for event in self._reads.get(key, {}).values()]
            if host:
                earlier += [event for (use, _), event in self._host_uses.items() if host.conflicts(use)]
            given = [wait_for] if isinstance(wait_for, Event) else wait_for or ()
            event: Event = command(self.queues[chosen], wait_for=[*given, *dict.fromkeys(earlier)])
            own = event._copy()  # The caller may release theirs.
            self._unfinished[chosen].append(own)
            for key in read:
                self._reads.setdefault(key, {})[chosen] = own
            for key in written:
                self._writes[key] = own
                self._reads.pop(key, None)
            if host:
                self._host_uses[host, chosen] = own
            if len(self._writes) + len(self._reads) + len(self._host_uses) > 64 + 16 * sum(loads):
                self._forget_finished()
        return event

    def _loads(self) -> list[int]:
        for events in self._unfinished:
            while events and events[0].done:
                events.popleft()
        return [len(events) for events in self._unfinished]

    def _forget_finished(self) -> None:
        self._writes = {key: event for key, event in self._writes.items() if not event.done}
        self._host_uses = {key: event for key, event in self._host_uses.items() if not event.done}
        self._reads = {
            key: events
            for key, events in self._reads.items()
            if not all(each.done for each in events.values())
        }

    @property
    def loads(self) -> list[int]:
        """How many unfinished commands each queue has."""
        with self._lock:
            return self._loads()

    def finish(self) -> None:
        """Block until every command is complete. Raises the first failure, and leaves the set usable."""
        failures = []
        for queue in self.queues:
            try:
                queue.finish()
            except Error as error:
                failures.append(error)
        with self._lock:
            self._loads()
            self._forget_finished()
        if failures:
            raise failures.pop(0)

    def release(self) -> None:
        """Release the queues. The commands that they have still run."""
        with self._lock:
            for queue, events in zip(self.queues, self._unfinished, strict=True):
                queue.release()
                events.clear()
            self._writes, self._reads, self._host_uses = {}, {}, {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<clcore.QueueSet of {len(self.queues)} x {self.queues[0]!r}>"


def _use_of(host: Any, writes: bool) -> _HostUse | None:
    try:
        array = host if isinstance(host, np.ndarray) else np.frombuffer(host, np.uint8)
    except (TypeError, ValueError, BufferError):  # The command itself reports that.
        return None
    start = array.ctypes.data
    return _HostUse(start, start + array.nbytes, writes)


def _identify(values: Sequence[object]) -> set[int]:
    """All parts of a buffer count as one. The command itself reports what is released or is not memory."""
    return {each._root for each in values if isinstance(each, Storage) and not each.released and each.nbytes}
