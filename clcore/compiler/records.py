"""The schedules that tuning has chosen: a JSON file for each device and problem.

Every later release must go on reading format 1. A record only picks one of the schedules on offer, so one
that is stale, damaged or foreign can do no harm: it matches none, and the default stands.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from clcore.runtime import log
from clcore.runtime.build.cache import user_folder
from clcore.schedule.plans import Record
from clcore.schedule.symbolic import replaced

FORMAT = 1

_log = log.logger()


def folder() -> Path:
    return user_folder("tuning", lasting=True)  # Not the cache folder, which the system may empty.


def _described(schedule: Any) -> object:
    """A schedule as JSON gives it back."""
    return json.loads(
        json.dumps({"kind": type(schedule).__name__, "fields": dataclasses.asdict(replaced(schedule))})
    )


class Records:
    """One device's records. They are read from disk once, and then change only through this object."""

    def __init__(self, device: Mapping[str, object]) -> None:
        self._device = dict(device)
        self._schedules = {record["problem"]: record["schedule"] for record in self._on_disk().values()}

    def __len__(self) -> int:
        return len(self._schedules)

    def _on_disk(self) -> dict[Path, dict[str, Any]]:
        found = {}
        try:
            paths = sorted(folder().glob("*.json"))
        except OSError as error:
            _log.debug("cannot list the tuning records: %s", error)
            return {}
        for path in paths:
            try:
                record = json.loads(path.read_bytes())
            except (OSError, ValueError, RecursionError) as error:
                _log.debug("ignored the tuning record %s: %s", path, error)
                continue
            match record:
                case {"format": 1, "device": self._device, "problem": str(), "schedule": dict()}:
                    found[path] = record
        return found

    def choose(self, problem: str, default: Record, others: Callable[[], Iterable[Record]]) -> Record:
        stored = self._schedules.get(problem)
        if stored is None:
            return default
        return next((other for other in others() if _described(other) == stored), default)

    def store(self, problem: str, schedule: object) -> None:
        record = {"format": FORMAT, "device": self._device, "problem": problem}
        name = hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:32]
        path = folder() / f"{name}.json"
        record["schedule"] = _described(schedule)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as temporary:
            draft = Path(temporary, "draft")
            draft.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
            draft.replace(path)
        self._remove_files(problem, keep=path)
        self._schedules[problem] = record["schedule"]

    def remove(self, problem: str) -> None:
        self._remove_files(problem)
        self._schedules.pop(problem, None)

    def _remove_files(self, problem: str, keep: Path | None = None) -> None:
        for path, record in self._on_disk().items():
            if record["problem"] == problem and path != keep:
                path.unlink(missing_ok=True)

    def forget(self) -> None:
        """Go on with the defaults, and leave the files alone."""
        self._schedules.clear()
