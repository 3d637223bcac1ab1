"""Logging. Failures go to the `clcore` logger, and each CLCORE_DEBUG topic to a child of it."""

import logging
import os
import warnings

TOPICS = ("device", "ir", "source", "launch", "memory")

logger = logging.getLogger("clcore")
logger.addHandler(logging.NullHandler())


def _enable_debugging() -> frozenset[str]:
    topics = frozenset(os.environ.get("CLCORE_DEBUG", "").lower().replace(",", " ").split())
    if unknown := topics.difference(TOPICS):
        warnings.warn(f"CLCORE_DEBUG takes {','.join(TOPICS)}; got {','.join(sorted(unknown))}", stacklevel=2)
    for topic in topics:
        logger.getChild(topic).setLevel(logging.DEBUG)
    if topics and not logging.root.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(name)s: %(message)s"))
        logger.addHandler(handler)
    return topics


debugged = _enable_debugging()


def debug(topic: str, message: str, *values: object) -> None:
    logger.getChild(topic).debug(message, *values)
