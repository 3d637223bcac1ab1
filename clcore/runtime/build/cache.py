"""The disk cache of built programs. Any failure in here is a miss, never an error.

An entry is one file, named by its key: a SHA-256 of the key and of the rest of the file, and then, for a
program, one line of JSON and the binaries. Drivers crash on a damaged binary, so the sum is checked first.
Entries are renamed into place, so there are no locks. Those used longest ago go once the folder is over its
size.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
import tempfile
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from clcore.runtime import log
from clcore.runtime.build.signature import Parameter

if TYPE_CHECKING:
    from clcore.runtime.build.source import Source
    from clcore.runtime.device import Device

MAX_BYTES = 1 << 30
FORMAT = 2
RECIPE = ".recipe"  # The suffix of the entries that lead from an array's kernel to its source.
_BLOCK_BYTES = 4096  # What the smallest file takes on a disk.
_CHECK_PERIOD = 256


class Entry(NamedTuple):
    binaries: Sequence[bytes]
    signatures: dict[str, tuple[Parameter, ...]]  # Some drivers report no parameters for a binary.
    log: str
    is_probed: bool = False


def user_folder(name: str, *, lasting: bool = False) -> Path:
    """A folder under CLCORE_CACHE_DIR, or else in the user's cache or, if it is to last, among their data."""
    try:
        if chosen := os.environ.get("CLCORE_CACHE_DIR"):
            return Path(chosen, name).expanduser()
        import platformdirs

        find = platformdirs.user_data_path if lasting else platformdirs.user_cache_path
        return find("clcore", appauthor=False) / name
    except RuntimeError as error:  # As in a container that runs under a bare user number.
        raise OSError(
            "there is no home folder to keep files in; set CLCORE_CACHE_DIR to a full path"
        ) from error


def folder() -> Path:
    return _folder_for(
        os.environ.get("CLCORE_CACHE_DIR"), os.environ.get("HOME"), os.environ.get("XDG_CACHE_HOME")
    )


@lru_cache(1)
def _folder_for(*settings: str | None) -> Path:
    """This takes longer than reading an entry, so it is done again only if a setting changes."""
    return user_folder("programs")


def key_for(source: Source, devices: Sequence[Device]) -> str | None:
    """The name of a build's entry, or None if it should have none."""
    platform = devices[0].platform
    if source.digest is None or platform._quirks.prefers_source:
        return None
    hardware = [(each.name, each.version, each.driver_version, each.extensions) for each in devices]
    facts = [FORMAT, platform.name, platform.version, hardware, source.flags, source.text]
    facts += [source.digest, list(map(str, source.folders))] if source.digest else []
    facts += ["large buffers"] * platform._quirks.uses_large_buffers
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).digest()


def read(name: str) -> bytes | None:
    """What write() stored under this name, if it is whole."""
    try:
        path = os.path.join(folder(), name)
        with open(path, "rb", buffering=0) as file:
            # An entry is code for this process to run, so only one that no other user could write will do.
            stat = os.fstat(file.fileno())
            if os.name == "posix" and (stat.st_uid != os.geteuid() or stat.st_mode & 0o022):
                raise ValueError("another user could have written it")
            data = file.read()
        if data[:32] != _checksum(name, data[32:]):
            raise ValueError("it is damaged")
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        log.debug("source", "ignored the cache entry %s: %s", name, error)
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return data[32:]


def write(name: str, body: bytes) -> None:
    partial = None
    try:
        (home := folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=home, prefix=f"{name}.", delete=False) as file:
            partial = Path(file.name)
            file.write(_checksum(name, body) + body)
        partial.replace(home / name)
        # Listing a full cache takes longer than a small build, so it is done for one name in so many.
        if int(name[56:64], 16) % _CHECK_PERIOD == 0:
            _evict()
    except OSError as error:
        log.debug("source", "did not cache a program: %s", error)
        if partial is not None:
            with contextlib.suppress(OSError):
                partial.unlink()


def load(key: str) -> Entry | None:
    if (body := read(key)) is None:
        return None
    line, _, binaries = body.partition(b"\n")
    try:
        header = json.loads(line)
        ends = itertools.pairwise(itertools.accumulate(header["sizes"], initial=0))
        rows = header["signatures"].items()
        signatures = {name: tuple([Parameter(*row) for row in kernel]) for name, kernel in rows}
        return Entry(
            [binaries[start:end] for start, end in ends], signatures, header["log"], header["probed"]
        )
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        log.debug("source", "ignored the cache entry %s: %s", key, error)
        return None


def store(key: str, entry: Entry) -> None:
    header = {"sizes": list(map(len, entry.binaries)), "signatures": entry.signatures, "log": entry.log}
    write(key, b"".join([json.dumps({**header, "probed": entry.is_probed}).encode(), b"\n", *entry.binaries]))


def entries() -> dict[Path, os.stat_result]:
    """The cache's files, those of writers that died included."""
    found = {}
    for path in folder().glob("[0-9a-f]" * 64 + "*"):
        with contextlib.suppress(OSError):  # Another process removed it.
            found[path] = path.stat()
    return found


def count_programs(paths: Iterable[Path]) -> int:
    return sum(path.suffix != RECIPE for path in paths)


def clear() -> int:
    """Remove every entry, and give the number of programs."""
    found = entries()
    for path in found:
        path.unlink(missing_ok=True)
    return count_programs(found)


def _evict() -> None:
    found = entries()
    sizes = {path: max(stat.st_size, _BLOCK_BYTES) for path, stat in found.items()}
    total = sum(sizes.values())
    for path in sorted(found, key=lambda path: found[path].st_mtime_ns):
        if total <= MAX_BYTES:
            break
        total -= sizes[path]
        path.unlink(missing_ok=True)
