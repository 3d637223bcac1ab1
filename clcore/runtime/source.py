"""Prepare OpenCL C for a driver: one self-contained text that still reports the user's files and lines.

Included files are pasted in here. Drivers cannot take an include path with a space in it, their own caches
miss the edit of a header, and none of them accepts a byte-order mark anywhere but at the very start.
"""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

MAX_INCLUDE_DEPTH = 200
MAX_TEXT_LENGTH = 64 << 20

StrPath = str | os.PathLike[str]
Options = str | Iterable[StrPath]

# Comments and strings come first, so that a directive inside one is passed over.
_PIECES = re.compile(
    r"""
      //(?:\\\n|[^\n])* | /\*.*?\*/ | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | ^[ \t]*\#[ \t]*(?:
          (?P<include>include)\b[ \t]*(?:"(?P<near>[^"\n]+)"|<(?P<far>[^>\n]+)>)?
        | (?P<once>pragma[ \t]+once)\b
        | (?P<branch>else|elif|endif)\b)
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_REST_OF_LINE = re.compile(r"(?://(?:\\\n|[^\n])*|/\*.*?\*/|\\\n|[^\n])*\n?", re.DOTALL)


class Source(NamedTuple):
    """What the driver is given. `is_complete` is False if the driver may still read files of its own."""

    text: str
    options: str
    is_complete: bool = True


def decode(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def split_options(options: Options) -> list[str]:
    if isinstance(options, str):
        return shlex.split(options, posix=os.name != "nt")
    return [os.fspath(option) for option in options]


def prepare(
    source: str | bytes,
    path: Path | None,
    options: Options,
    defines: Mapping[str, object] | None,
    include_dirs: StrPath | Iterable[StrPath],
) -> Source:
    if not isinstance(source, str | bytes):
        hint = "; use Program.from_file()" if isinstance(source, os.PathLike) else ""
        raise TypeError(f"source must be str or bytes; got {type(source).__name__}{hint}")
    folders = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else list(include_dirs)
    macros, flags = {}, []
    words = iter(split_options(options))
    for word in words:
        if not word.startswith(("-I", "-D")):
            flags.append(word)
        elif not (value := word[2:].strip() or next(words, "")):
            raise ValueError(f"the option {word} needs a value")
        elif word.startswith("-I"):
            folders.append(value.strip('"'))
        else:
            name, equals, body = value.partition("=")
            macros[name] = body if equals else "1"
    preamble = "".join(_define(name, value) for name, value in {**macros, **(defines or {})}.items())
    paster = _Paster([Path(folder) for folder in folders])
    text = paster.paste(decode(source) if isinstance(source, bytes) else source, path, ())
    if not paster.is_complete:  # An include that a macro names is left to the driver.
        flags += [f'-I "{folder}"' if " " in str(folder) else f"-I {folder}" for folder in paster.near(path)]
    reads_files = any(flag.startswith(("-include", "-isystem", "-imacros")) for flag in flags)
    return Source(preamble + text, " ".join(flags), paster.is_complete and not reads_files)


def _define(name: str, value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(\([\w\s,.]*\))?", name):
        raise ValueError(f"{name!r} is not the name of a macro")
    body = "" if value is None else str(int(value) if isinstance(value, bool) else value)
    return f"#define {name} " + " \\\n".join(body.splitlines()) + "\n"


class _Paster:
    def __init__(self, folders: list[Path]) -> None:
        self.folders = folders
        self.is_complete = True
        self.guards: dict[Path, str] = {}
        self.length = 0

    def near(self, path: Path | None) -> list[Path]:
        """Where a quoted include is looked for. For source with no file, the current folder comes last."""
        return [*self.folders, Path()] if path is None else [path.parent, *self.folders]

    def paste(self, text: str, path: Path | None, open_files: tuple[Path, ...]) -> str:
        label = "<source>" if path is None else str(path)
        text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")) + "\n"
        self.length += len(text)
        if "\0" in text:
            raise ValueError(
                f"{label} holds NUL bytes, so it is not UTF-8 text; if it is UTF-16, save it as UTF-8"
            )
        if len(open_files) > MAX_INCLUDE_DEPTH:
            raise ValueError(f"{label} is included at a depth of more than {MAX_INCLUDE_DEPTH}")
        if self.length > MAX_TEXT_LENGTH:
            raise ValueError(f"with {label} the source and its includes exceed {MAX_TEXT_LENGTH >> 20} MiB")
        if path is not None:
            open_files = (*open_files, path.resolve())
        quoted = '"' + re.sub(r'["\\]', r"\\\g<0>", label).replace("\n", " ") + '"'
        parts, done, line, is_once, has_pasted = [f"#line 1 {quoted}\n"], 0, 1, False, False
        for piece in _PIECES.finditer(text) if "#" in text else ():
            if piece.start() < done or not (
                piece["include"] or piece["once"] or (piece["branch"] and has_pasted)
            ):
                continue
            rest = _REST_OF_LINE.match(text, piece.end())
            assert rest is not None
            # A #line in a skipped branch is skipped too, so the count is put right at each branch's end.
            replacement = text[piece.start() : rest.end()]
            if piece["once"]:
                is_once, replacement = True, ""
            elif piece["include"] and (pasted := self.include(piece, path, open_files)) is not None:
                has_pasted, replacement = True, pasted
            line += text.count("\n", done, rest.end())
            parts += [text[done : piece.start()], replacement, f"#line {line} {quoted}\n"]
            done = rest.end()
        pasted = "".join(parts) + text[done:]
        if is_once and path is not None:
            guard = self.guards.setdefault(open_files[-1], f"CLCORE_ONCE_{len(self.guards)}")
            return f"#ifndef {guard}\n#define {guard}\n{pasted}#endif\n"
        return pasted

    def include(self, piece: re.Match[str], path: Path | None, open_files: tuple[Path, ...]) -> str | None:
        """The text of an included file, or None to leave it to the driver, which objects only if it is needed."""
        name = piece["near"] or piece["far"]
        folders = self.near(path) if piece["near"] else self.folders
        found = name and next((folder / name for folder in folders if (folder / name).is_file()), None)
        if not found:
            self.is_complete = False
            return None
        if found.resolve() in open_files:  # A file within itself is empty, by its guard.
            return ""
        return self.paste(decode(found.read_bytes()), found, open_files)
