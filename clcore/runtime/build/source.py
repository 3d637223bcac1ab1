"""The text and the options that a driver is given for a build of OpenCL C."""

import os
import re
import shlex
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

StrPath = str | os.PathLike[str]
Options = str | Iterable[StrPath]

# Where another option starts within one item of a list. A macro's value or a path may hold other spaces.
_NEXT_OPTION = re.compile(r"""("[^"]*"|\([^()]*\))|\s+(?=-(?:[DIU]|[gw]\b|W[a-z]|O\d|(?:cl|nv|f[a-z]+)-))""")
_READS_FILES = ("-include", "-imacros", "-isystem", "-iquote", "-idirafter", "@")


class Source(NamedTuple):
    """One translation unit, with what is needed to build it again."""

    body: str
    flags: str = ""  # The options, except those for macros and include folders.
    macros: str = ""  # The #define lines that precede the body.
    label: str = "<source>"  # The body's name in the compiler's log.
    folders: tuple[Path, ...] = ()
    # The body's file, if the driver is to read it there, so that it finds the headers beside it.
    file: Path | None = None
    digest: str | None = ""  # Of the files that the driver may read; empty if it reads none, None if unknown.
    suffix: str = ""

    @property
    def text(self) -> str:
        """The body with its macros."""
        label = re.sub(r'["\\]', r"\\\g<0>", self.label).replace("\n", " ")
        return f'{self.macros}#line 1 "{label}"\n{self.body}\n{self.suffix}'

    @property
    def driver_text(self) -> str:
        return f'{self.macros}#include "{self.file.as_posix()}"\n{self.suffix}' if self.file else self.text

    def texts(self) -> list[str]:
        """The text, and that of each header that it may include."""
        if self.digest == "":
            return [self.text]
        from clcore.runtime.build import headers

        found = headers.scan(self.body, self.file, self.folders)
        return [self.text, *map(decode, found.contents.values())]

    def has_changed(self) -> bool:
        """Whether a file that the driver may read is known to differ from when this was prepared."""
        if not self.digest:
            return False
        from clcore.runtime.build import headers

        return headers.scan(self.body, self.file, self.folders).digest != self.digest


def decode(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def split_options(options: Options) -> list[str]:
    if isinstance(options, str):
        lexer = shlex.shlex(options, posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        lexer.escape = "" if os.name == "nt" else "\\"  # On Windows a backslash is part of a path.
        return list(lexer)
    words = []
    for item in options or ():
        word = os.fspath(item)
        is_path = not isinstance(item, str) or (
            " " in word and os.path.isdir(word.removeprefix("-I").strip())
        )
        words += [word] if is_path else _NEXT_OPTION.sub(lambda m: m[1] or "\0", word.strip()).split("\0")
    return words


def prepare(
    source: str | bytes,
    path: Path | None,
    options: Options,
    defines: Mapping[str, object] | None,
    include_dirs: StrPath | Iterable[StrPath],
) -> Source:
    """Macros become lines of the text, since drivers differ in how they unquote the value of a -D option."""
    if not isinstance(source, str | bytes):
        hint = "; use Program.from_file()" if isinstance(source, os.PathLike) else ""
        raise TypeError(f"source must be str or bytes; got {type(source).__name__}{hint}")
    # Compilers accept a byte-order mark only at the very start of a file, where the macros will be.
    body = decode(source) if isinstance(source, bytes) else source.removeprefix("\ufeff")
    label = "<source>" if path is None else str(path)
    if "\0" in body:
        raise ValueError(
            f"{label} holds NUL bytes, so it is not UTF-8 text; if it is UTF-16, save it as UTF-8"
        )
    listed = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else include_dirs or ()
    own_folders = [Path(folder).absolute() for folder in listed]
    folders, flags = list(own_folders), []
    macros: dict[str, object] = {}
    words = iter(split_options(options))
    for word in words:
        if not word.startswith(("-I", "-D", "-U")):
            flags.append(word)
        elif not (value := word[2:].strip() or next(words, "")):
            raise ValueError(f"the option {word} needs a value")
        elif word.startswith("-I"):
            folders.append(Path(value.strip('"')).absolute())
        elif word.startswith("-U"):
            if macros.pop(value, None) is None:  # It may be one of the compiler's own.
                flags.append(f"-U{value}")
        else:
            name, equals, definition = value.partition("=")
            macros[name] = definition if equals else "1"
    lines = "".join(_define(name, value) for name, value in {**macros, **(defines or {})}.items())
    prepared = Source(body, " ".join(flags), lines, label, tuple(folders))
    if any(word in body for word in ("include", "import", "embed")) or _may_split_a_word(body):
        prepared = _with_headers(prepared, path, own_folders)
    reads_more = any(flag.startswith(_READS_FILES) for flag in flags) or "__has_" in lines
    return prepared._replace(digest=None) if reads_more else prepared


def _may_split_a_word(body: str) -> bool:
    """Whether a line is continued. A plain search comes first, since it is many times as fast."""
    return ("\\" in body or "??/" in body) and bool(re.search(r"(?:\\|\?\?/)\s*\w", body))


def _define(name: str, value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(\([\w\s,.]*\))?", name):
        raise ValueError(f"{name!r} is not the name of a macro")
    body = "" if value is None else str(int(value) if isinstance(value, bool) else value)
    return f"#define {name} " + " \\\n".join(body.splitlines()) + "\n"


def _can_be_included(path: Path) -> bool:
    name = path.as_posix()
    return name.isprintable() and not re.search(r'"|\?\?|\\$', name)


def _with_headers(source: Source, path: Path | None, own_folders: list[Path]) -> Source:
    from clcore.runtime.build import headers

    if not headers.names_in(source.body):
        return source
    if path is not None:  # The file's folder is searched first, also by the headers that it includes.
        own_folders = [path.absolute().parent, *own_folders]
        file = path.absolute() if path.is_file() and _can_be_included(path.absolute()) else None
        source = source._replace(file=file, folders=(own_folders[0], *source.folders))
    found = headers.scan(source.body, source.file, source.folders)

    # Drivers look in the current folder first. To put `include_dirs` ahead of it, name the file in full.
    def in_full(directive: re.Match[str]) -> str:
        name = directive["quoted"] or directive["angled"]
        file = found.shadowed.get(name)
        is_own = file is not None and any((folder / name).is_file() for folder in own_folders)
        return f'#include "{file.as_posix()}"' if file and is_own and _can_be_included(file) else directive[0]

    if found.shadowed and source.file is None:
        source = source._replace(body=headers.DIRECTIVE.sub(in_full, source.body))
        found = headers.scan(source.body, None, source.folders)
    for name, file in found.shadowed.items():
        message = f"the current folder has a header {name!r}, which a driver may include in place of {file}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return source._replace(digest=found.digest)


@contextmanager
def driver_options(source: Source) -> Iterator[tuple[str, dict[str, Path]]]:
    """The options for a build within this block, and the folders that they name by an alias.

    Drivers differ in how a path is quoted, if it can be. On Linux an open folder has a plain name in /proc.
    """
    options, aliases = [source.flags], {}
    with ExitStack() as stack:
        for folder in source.folders:
            name = str(folder)
            is_plain = bool(re.fullmatch(r"[^\s\"'\\]+", name)) and name.isprintable()
            if not is_plain and sys.platform == "linux" and os.path.isdir("/proc/self/fd"):
                with suppress(OSError):  # A folder that cannot be opened has no headers to offer.
                    descriptor = os.open(folder, os.O_PATH)
                    stack.callback(os.close, descriptor)
                    aliases[f"/proc/self/fd/{descriptor}/"] = folder
                    options.append(f"-I /proc/self/fd/{descriptor}")
            else:
                options.append(f'-I "{name}"' if " " in name else f"-I {name}")
        if source.digest != "":  # A driver's own cache may be keyed on the text and the options alone.
            options.append(f"-DCLCORE_HEADERS_{source.digest or os.urandom(16).hex()}")
        yield " ".join(options).strip(), aliases
