"""Which line of the user's program causes each build, wait and host copy, while a profile is being taken."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from types import FrameType


class Place(NamedTuple):
    file: str
    line: int
    library: str  # Another library that this line called, and that then called clcore. It may be empty.


# For each open profile, what has happened so far: its kind, its place, and its nanoseconds or bytes.
# The compiled modules keep a reference to this list, and call note() only while it has an item.
listeners: list[list[tuple[str, Place, int]]] = []
# A package that opens a profile is the user's own, even if it is installed.
own_packages: set[str] = set()


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def place() -> Place:
    """The innermost line of the user's on this thread's stack or, without one, that of a library."""
    frame: FrameType | None = sys._getframe()
    found, library = Place("<unknown>", 0, ""), ""
    while frame is not None:
        package, file = package_of(frame), frame.f_code.co_filename
        if package != "clcore" and (package in own_packages or package not in sys.stdlib_module_names):
            if package in own_packages or not ("site-packages" in file or "dist-packages" in file):
                return Place(file, frame.f_lineno, library)
            found, library = found if library else Place(file, frame.f_lineno, ""), package
        frame = frame.f_back
    return found


def note(kind: str, amount: int = 0) -> None:
    event = kind, place(), amount
    for events in listeners:
        events.append(event)
