"""Large transfers between a GPU and ordinary memory.

A driver copies ordinary memory through a pinned buffer on one thread, and that copy is slower than the link.
Here several threads each move their share through two pinned chunks, filling one while the other is sent.
"""

from __future__ import annotations

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from clcore.runtime.pinned import pinned_empty

if TYPE_CHECKING:
    from clcore.runtime.context import Context
    from clcore.runtime.event import Event
    from clcore.runtime.memory import Buffer
    from clcore.runtime.queue import Queue

CHUNK_BYTES = 2 << 20
THREADS = min(os.cpu_count() or 1, 8)

Bytes = NDArray[np.uint8]

_threads = ThreadPoolExecutor(THREADS, thread_name_prefix="clcore-staging")


class _Chunks:
    """A context's pinned chunks, and the lock that gives them to one transfer at a time."""

    def __init__(self, context: Context) -> None:
        self.pairs: Bytes = pinned_empty(context, (THREADS, 2, CHUNK_BYTES), np.uint8)
        self.lock = threading.Lock()


def transfer(queue: Queue, buffer: Buffer, host: Bytes, offset: int, to_device: bool) -> bool:
    """Move all of `host` and wait for it. Returns False, having done nothing, if there are no chunks."""
    context = queue.context
    if not threading.main_thread().is_alive():  # The executor has shut down.
        return False
    if (chunks := context._kept(_Chunks)) is None:
        try:
            context._keep(_Chunks, chunks := _Chunks(context))
        except MemoryError:
            return False
    if not chunks.lock.acquire(blocking=False):
        return False
    move = _upload if to_device else _download
    shares = [range(thread * CHUNK_BYTES, host.size, THREADS * CHUNK_BYTES) for thread in range(THREADS)]
    try:
        jobs = [
            _threads.submit(move, queue, buffer, host, offset, starts, pair)
            for starts, pair in zip(shares, chunks.pairs, strict=True)
        ]
        for job in jobs:
            job.exception()
        for job in jobs:
            job.result()
    except BaseException:
        context._keep(_Chunks, None)  # Commands or threads may still be using these chunks.
        raise
    chunks.lock.release()
    return True


def _upload(queue: Queue, buffer: Buffer, host: Bytes, offset: int, starts: range, pair: Bytes) -> None:
    in_flight: list[Event] = []
    for step, start in enumerate(starts):
        part = host[start : start + CHUNK_BYTES]
        chunk = pair[step % 2, : part.size]
        if len(in_flight) == 2:
            in_flight.pop(0).wait()
        np.copyto(chunk, part)
        in_flight.append(queue.write(buffer, chunk, offset=offset + start, blocking=False))
        queue.flush()
    for event in in_flight:
        event.wait()


def _download(queue: Queue, buffer: Buffer, host: Bytes, offset: int, starts: range, pair: Bytes) -> None:
    in_flight: list[tuple[Event, Bytes, Bytes]] = []

    def finish_oldest() -> None:
        event, chunk, part = in_flight.pop(0)
        event.wait()
        np.copyto(part, chunk)

    for step, start in enumerate(starts):
        part = host[start : start + CHUNK_BYTES]
        chunk = pair[step % 2, : part.size]
        if len(in_flight) == 2:
            finish_oldest()
        in_flight.append((queue.read(buffer, chunk, offset=offset + start, blocking=False), chunk, part))
        queue.flush()
    while in_flight:
        finish_oldest()
