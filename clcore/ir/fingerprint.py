"""Identifies the code that generates kernels, so that what it generated can be cached between processes.

Each package of the generator seals itself at the end of its import. The fingerprint is a hash of the sealed
modules' files. There is none once those files may differ from the code that is running: after one has been
edited, or after a function, a method, a constant or a row of a table has been replaced or added in memory.
"""

from __future__ import annotations

import hashlib
import os
import sys
import time
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain, islice
from typing import Any

import ml_dtypes
import numpy as np

# A file's times come from a coarser clock, and the first files were read just before this one.
_IMPORTED_AT = time.time() - 0.25

sealed: dict[str, str] = {}  # The file of each module.
# A live view of each namespace and table, how many of its values to compare, and all those values as sealed.
# Python itself adds names to a namespace, so only a table's additions count.
_views: list[Iterable[object]] = []
_counts: list[int | None] = []
_values: list[object] = []


def seal(package: str) -> None:
    """Note what a package's modules hold. They must all have been imported."""
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith(f"{package}.") and name not in sealed and name != __name__:
            sealed[name] = getattr(module, "__file__", None) or ""
            _note(vars(module), is_table=False)
            for key, value in vars(module).items():
                if isinstance(value, type) and value.__module__ == name:
                    _note(vars(value), is_table=False)
                elif isinstance(value, dict) and not key.startswith("__"):
                    _note(value, is_table=True)


def _note(place: Mapping[Any, object], *, is_table: bool) -> None:
    _views.append(place.values())
    _counts.append(None if is_table else len(place))
    _values.extend(place.values())


def _is_as_sealed() -> bool:
    try:
        return list(chain.from_iterable(map(islice, _views, _counts))) == _values
    except (TypeError, ValueError):  # A replacement, such as an array, refuses to be compared.
        return False


@cache
def _digest(paths: tuple[str, ...]) -> str | None:
    digest = hashlib.sha256(f"{sys.version} {np.__version__} {ml_dtypes.__version__}".encode())
    try:
        for path in sorted(paths):
            with open(path, "rb", buffering=0) as file:
                digest.update(file.read() + b"\0")
                stat = os.fstat(file.fileno())
            if max(stat.st_mtime, stat.st_ctime) > _IMPORTED_AT:
                return None
    except OSError:  # As in an application that was frozen or zipped.
        return None
    return digest.hexdigest()


def fingerprint() -> str | None:
    """The same text in two processes only if their generators are the same, or None if that is unknown."""
    return _digest(tuple(sealed.values())) if _is_as_sealed() else None
