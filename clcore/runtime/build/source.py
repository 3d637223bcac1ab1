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
MAX_INCLUDES = 5000
MAX_TEXT_LENGTH = 64 << 20

StrPath = str | os.PathLike[str]
Options = str | Iterable[StrPath]

_BLANKS = r"(?:[ \t]|\\\n|/\*.*?\*/)*+"
# Comments and strings are matched too, so that a directive inside one is passed over.
_PIECES = re.compile(
    rf"""
      ^{_BLANKS}\#{_BLANKS}(?:
          (?P<include>include(?:_next)?)\b{_BLANKS}(?:"(?P<near>[^"\n]+)"|<(?P<far>[^>\n]+)>)?
        | (?P<once>pragma[ \t]+once)\b
        | (?P<opening>if|ifdef|ifndef)\b
        | (?P<branch>else|elif|elifdef|elifndef|endif)\b
        | (?P<change>define|undef)[ \t]+(?P<macro>\w+))
    | (?P<comment>//(?:\\\n|[^\n])* | /\*.*?(?:\*/|\Z)) | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_REST_OF_LINE = re.compile(r"(?://(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|\\\n|[^\n])*\n?", re.DOTALL)
_GUARD = re.compile(r"\s*#[ \t]*ifndef[ \t]+(\w+)\s+#[ \t]*define[ \t]+\1\b.*#[ \t]*endif\s*", re.DOTALL)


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
    return [os.fspath(option) for option in options or ()]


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
    folders = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else list(include_dirs or ())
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
    everything = {**macros, **(defines or {})}
    preamble = "".join(_define(name, value) for name, value in everything.items())
    paster = _Paster([Path(folder) for folder in folders], set(everything))
    text = paster.paste(decode(source) if isinstance(source, bytes) else source, path, ())
    if not paster.is_complete:  # An include that a macro names is left to the driver.
        flags += [f'-I "{folder}"' if " " in str(folder) else f"-I {folder}" for folder in paster.near(path)]
    reads_files = any(flag.startswith(("-include", "-isystem", "-imacros")) for flag in flags)
    if reads_files or paster.has_computed_include:  # The driver's own cache would miss an edit of that file.
        flags.append(f"-DCLCORE_BUILD_{os.urandom(8).hex()}")
    is_complete = paster.is_complete and not reads_files and "__has_include" not in text
    return Source(preamble + text, " ".join(flags), is_complete)


def _define(name: str, value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(\([\w\s,.]*\))?", name):
        raise ValueError(f"{name!r} is not the name of a macro")
    body = "" if value is None else str(int(value) if isinstance(value, bool) else value)
    return f"#define {name} " + " \\\n".join(body.splitlines()) + "\n"


def _guard_of(text: str, pieces: list[re.Match[str]]) -> str | None:
    """The macro of an `#ifndef X / #define X / ... / #endif` that encloses the whole text."""
    conditionals = [piece for piece in pieces if piece["opening"] or piece["branch"]]
    depth = 0
    for piece in conditionals[:-1]:
        depth += bool(piece["opening"]) - (piece["branch"] == "endif")
        if depth < 1 or (depth == 1 and piece["branch"] not in (None, "endif")):
            return None
    match = depth == 1 and _GUARD.fullmatch(_PIECES.sub(lambda m: " " if m["comment"] else m[0], text))
    return match[1] if match else None


class _Paster:
    """Conditions are the compiler's to evaluate, so every include is pasted, in whichever branch it lies.

    Only a guarded file that must already have been read is left out. Without that, headers that include one
    another would grow exponentially.
    """

    def __init__(self, folders: list[Path], defined: set[str]) -> None:
        self.folders = folders
        self.is_complete = True
        self.has_computed_include = False
        self.once_guards: dict[Path, str] = {}
        self.guarded: set[Path] = set()
        self.defined, self.undefined = defined, set[str]()  # In any branch so far.
        self.read: dict[Path, str] = {}  # Guarded files that the compiler has read, if it gets this far.
        self.length = self.count = 0

    def near(self, path: Path | None) -> list[Path]:
        """Where a quoted include is looked for. For source with no file, the current folder comes last."""
        return [*self.folders, Path()] if path is None else [path.parent, *self.folders]

    def admit(self, text: str, label: str, depth: int) -> None:
        self.length += len(text)
        self.count += 1
        if "\0" in text:
            raise ValueError(
                f"{label} holds NUL bytes, so it is not UTF-8 text; if it is UTF-16, save it as UTF-8"
            )
        if depth > MAX_INCLUDE_DEPTH:
            raise ValueError(f"{label} is included at a depth of more than {MAX_INCLUDE_DEPTH}")
        if self.count > MAX_INCLUDES:
            raise ValueError(f"with {label} the source has more than {MAX_INCLUDES} includes; add guards")
        if self.length > MAX_TEXT_LENGTH:
            raise ValueError(f"with {label} the source and its includes exceed {MAX_TEXT_LENGTH >> 20} MiB")

    def paste(self, text: str, path: Path | None, open_files: tuple[Path, ...]) -> str:
        label = "<source>" if path is None else str(path)
        text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")) + "\n"
        self.admit(text, label, len(open_files))
        pieces = list(_PIECES.finditer(text)) if "#" in text else []
        if path is None:
            return self.expand(text, pieces, label, None, open_files, False)
        file = path.resolve()
        is_once = any(piece["once"] for piece in pieces)
        if is_once:
            guard = self.once_guards.setdefault(file, f"CLCORE_ONCE_{len(self.once_guards)}")
        else:
            guard = _guard_of(text, pieces) or ""
        is_entered, read_before = guard not in self.defined, self.read
        if guard:
            self.defined.add(guard)
            self.guarded.add(file)
        pasted = self.expand(text, pieces, label, path, (*open_files, file), bool(guard) and not is_once)
        if guard:
            self.read = {**(self.read if is_entered else read_before), file: guard}
        return f"#ifndef {guard}\n#define {guard}\n{pasted}#endif\n" if is_once else pasted

    def expand(
        self,
        text: str,
        pieces: list[re.Match[str]],
        label: str,
        path: Path | None,
        open_files: tuple[Path, ...],
        is_guarded: bool,
    ) -> str:
        quoted = '"' + re.sub(r'["\\]', r"\\\g<0>", label).replace("\n", " ") + '"'
        parts, done, line, has_pasted = [f"#line 1 {quoted}\n"], 0, 1, False
        read_at_opening: list[dict[Path, str]] = []
        for piece in pieces:
            if piece.start() < done:
                continue
            if piece["change"]:
                (self.defined if piece["change"] == "define" else self.undefined).add(piece["macro"])
            elif piece["opening"]:
                read_at_opening.append(self.read)
            elif piece["branch"] and len(read_at_opening) > is_guarded:
                self.read = read_at_opening.pop() if piece["branch"] == "endif" else read_at_opening[-1]
            if not (piece["include"] or piece["once"] or (piece["branch"] and has_pasted)):
                continue
            rest = _REST_OF_LINE.match(text, piece.end())
            assert rest is not None
            # A #line in a skipped branch is skipped too, so the count is put right at each branch's end.
            replacement = text[piece.start() : rest.end()]
            if piece["once"]:
                replacement = ""
            elif piece["include"] and (pasted := self.include(piece, path, open_files)) is not None:
                has_pasted, replacement = True, pasted
            line += text.count("\n", done, rest.end())
            parts += [text[done : piece.start()], replacement, f"#line {line} {quoted}\n"]
            done = rest.end()
        return "".join(parts) + text[done:]

    def include(self, piece: re.Match[str], path: Path | None, open_files: tuple[Path, ...]) -> str | None:
        """An included file's text, or None to leave it to the driver, which objects only if it is needed."""
        name = piece["include"] == "include" and (piece["near"] or piece["far"])
        folders = self.near(path) if piece["near"] else self.folders
        found = name and next((folder / name for folder in folders if os.path.isfile(folder / name)), None)
        if not found:
            self.is_complete = False
            self.has_computed_include |= not name
            return None
        file = found.resolve()
        if open_files[-1:] == (file,) and file not in self.guarded:  # A template, that instantiates itself.
            if open_files.count(file) > 1:
                return "#error a file without a guard can include itself only one level deep\n"
        # Otherwise a file within itself is empty, by its guard.
        elif file in open_files or (file in self.read and self.read[file] not in self.undefined):
            return ""
        return self.paste(decode(found.read_bytes()), found, open_files)
