"""Find every file that a build might read, so that a cache key can cover them.

The driver resolves includes. This scan evaluates no condition and follows no search order: it takes each name
that follows an include directive, in every folder where a driver might look. Finding too much is harmless.
"""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_GAP = r"(?:[^\S\r\n]|/\*.*?\*/)*+"
_NAME = r"""(?:"(?P<quoted>[^"\r\n]+)"|<(?P<angled>[^>\r\n]+)>)?"""
DIRECTIVE = re.compile(
    rf"(?:#|%:|\?\?=){_GAP}(?:include|include_next|import|embed)\b{_GAP}{_NAME}", re.DOTALL
)
_QUERY = re.compile(rf"\b__has_(?:include|include_next|embed)\b{_GAP}\(?{_GAP}{_NAME}", re.DOTALL)
# A test of whether the compiler has __has_include names no file.
_FEATURE_TEST = re.compile(r"\b(?:defined|ifdef|ifndef)[ \t(]+__has_\w+")
_SPLICE = re.compile(r"(?:\\|\?\?/)[ \t]*(?:\r\n?|\n)")


class Headers(NamedTuple):
    """The result of a scan. `is_complete` is False if a macro names a file, which may then be any file."""

    contents: dict[Path, bytes]
    is_complete: bool
    # Names that the current folder and an include folder both hold, with the latter's file.
    shadowed: dict[str, Path]

    @property
    def digest(self) -> str | None:
        """A hash of the files' paths and contents, or None if the scan is not complete."""
        if not self.is_complete:
            return None
        listing = [(os.fsencode(path), hashlib.sha256(data).digest()) for path, data in self.contents.items()]
        return hashlib.sha256(repr(listing).encode()).hexdigest()


def names_in(text: str) -> list[str | None]:
    """The files that a text includes or asks about. None stands for one that a macro names."""
    text = _FEATURE_TEST.sub("", _SPLICE.sub("", text))
    return [each["quoted"] or each["angled"] for form in (DIRECTIVE, _QUERY) for each in form.finditer(text)]


def _locate(path: Path) -> Path | None:
    """One spelling of an existing file's path. A link keeps its folder, where its own includes are sought."""
    return Path(os.path.realpath(path.parent), path.name) if os.path.isfile(path) else None


def scan(text: str, file: Path | None, folders: Sequence[Path]) -> Headers:
    """Scan a text or, if a file is given, what that file holds now."""
    contents: dict[Path, bytes] = {}
    shadowed: dict[str, Path] = {}
    is_complete = True
    pending: list[tuple[Sequence[str | None], Path | None]] = [
        ([str(file)] if file else names_in(text), None)
    ]
    while pending:
        names, includer = pending.pop()
        is_complete &= None not in names
        for name in dict.fromkeys(filter(None, names)):
            beside = includer and _locate(includer.parent / name)
            listed = [found for folder in folders if (found := _locate(folder / name))]
            current = _locate(Path(name))
            if not beside and current and listed and current != listed[0]:
                shadowed[name] = listed[0]
            for path in filter(None, [beside, *listed, current]):
                if path not in contents:
                    try:
                        contents[path] = path.read_bytes()
                    except OSError:  # The driver reports this, if it needs the file.
                        is_complete = False
                    else:
                        pending.append((names_in(contents[path].decode(errors="surrogateescape")), path))
    return Headers(contents, is_complete, shadowed)
