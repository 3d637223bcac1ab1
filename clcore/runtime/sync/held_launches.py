"""Launches that a higher layer holds back from a queue, because their kernels have yet to be built.

They count as enqueued. So whatever gives the queue a command, waits for it or hands it to other code submits
them first. While a queue has some, its next checkpoint is 0, which sends each command through throttle().
"""

from __future__ import annotations

from typing import Protocol


class Launches(Protocol):
    blocks: list[int]  # Memory that the pool has let go of meanwhile. It is released after the launches.

    def submit(self) -> bool:
        """Build and enqueue them all. Gives False, and does nothing, if it is called from that enqueueing."""


# By a queue's state. The compiled modules keep a reference to this dict, and go further only if it has items.
by_queue: dict[object, Launches] = {}


def submit(state: object) -> bool:
    launches = by_queue.get(state)
    return launches is None or launches.submit()


def submit_all() -> None:
    for state in list(by_queue):
        submit(state)
