"""Logging. Failures go to the `clcore` logger, and each CLCORE_DEBUG topic to a child of it.

`logging` would add a quarter to the time of `import clcore`, so it is imported at the first record.
"""

from __future__ import annotations

import os
import warnings
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logging import Logger

TOPICS = ("device", "ir", "source", "launch", "memory")


@cache
def logger() -> Logger:
    import logging

    found = logging.getLogger("clcore")
    found.addHandler(logging.NullHandler())
    return found


def _enable_debugging() -> frozenset[str]:
    topics = frozenset(os.environ.get("CLCORE_DEBUG", "").lower().replace(",", " ").split())
    if not topics:
        return topics
    import logging

    if unknown := topics.difference(TOPICS):
        warnings.warn(f"CLCORE_DEBUG takes {','.join(TOPICS)}; got {','.join(sorted(unknown))}", stacklevel=2)
    for topic in topics:
        logger().getChild(topic).setLevel(logging.DEBUG)
    if not logging.root.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(name)s: %(message)s"))
        logger().addHandler(handler)
    return topics


debugged = _enable_debugging()


def debug(topic: str, message: str, *values: object) -> None:
    logger().getChild(topic).debug(message, *values)
