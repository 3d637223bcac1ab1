"""How a kernel's failed check becomes an exception: through a small buffer that each device has."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from clcore.array.core.engine import Engine
from clcore.lang.analysis.source import located
from clcore.lang.emit.code import Check, Code
from clcore.lang.emit.parameters import Source
from clcore.runtime.memory import Buffer

# The buffer has the number of the first check that failed, or 0, and then two int64 as halves.
_WORDS = 6
_checks: list[Check] = [Check(Exception, "", ())]  # A kernel's checks are a run of these.
_firsts: dict[tuple[Check, ...], int] = {}
statuses: dict[Engine, Status] = {}


class Status:
    def __init__(self, engine: Engine) -> None:
        self._queue = engine.queue
        self.buffer = Buffer.from_host(self._queue.context, np.zeros(_WORDS, np.int32))

    def check(self) -> None:
        """Wait for the kernels so far, and raise the first one's error."""
        self._queue.read(self.buffer, words := np.empty(_WORDS, np.int32))
        if words[0]:
            self._queue.write(self.buffer, np.zeros_like(words))
            error, message, places = _checks[words[0]]
            raise error(located(message.format(*words[2:].view(np.int64)), places))


def status_of(engine: Engine) -> Status:
    for each in [each for each in statuses if each.queue.released]:
        del statuses[each]
    return statuses.get(engine) or statuses.setdefault(engine, Status(engine))


def _first_number(checks: Sequence[Check]) -> int:
    if (key := tuple(checks)) not in _firsts:
        _checks.extend(key)
        _firsts[key] = next(
            at for at in reversed(range(len(_checks))) if _checks[at : at + len(key)] == list(key)
        )
    return _firsts[key]


def report(code: Code) -> None:
    """End a kernel by storing its failure, unless an earlier one is there."""
    # The first number is an argument, so that the source is the same in every process.
    first = code.parameters.scalar(
        "first_check", "int32", Source("integer", _first_number(list(code.checks)))
    )
    status, (number, *details) = code.parameters.buffer("status", "int32", Source("status")), code.failure
    with (
        code.when(number.value != 0),
        code.when(status.atomic_compare_exchange(0, 0, first + number.value - 1) == 0),
    ):
        for at, detail in enumerate(details):
            status.store(2 + 2 * at, detail.value.bitcast("int32"))
