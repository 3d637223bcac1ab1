"""For a compiler that ignores #line, or cannot describe a program that has a kernel without parameters."""

import re

from clcore.runtime.build.source import Source

_ATTRIBUTES = r"(?:__attribute__\s*\(\([^;{}]*?\)\)\s*)*"
_KERNEL = rf"\b(?:__)?kernel\s+{_ATTRIBUTES}void\s+{_ATTRIBUTES}"
_BARE_KERNEL = re.compile(rf"({_KERNEL}(\w+)\s*\()\s*(?:void\s*)?\)")
_REWRITTEN = "#define CLCORE_NO_BARE_KERNELS\n"  # The files still have them, so a rewritten source is marked.
_LINE = re.compile(r'[ \t]*#[ \t]*line[ \t]+(\d+)(?:[ \t]+"(.*)")?')


def has_bare_kernel(source: Source) -> bool:
    """Whether the source has a kernel without parameters."""
    return _REWRITTEN not in source.macros and any(map(_BARE_KERNEL.search, source.texts()))


def without_bare_kernels(source: Source) -> Source:
    """The source with a parameter added to each bare kernel, to build only for the others' parameters."""
    body, macros = (_BARE_KERNEL.sub(r"\1int clcore_unused)", text) for text in (source.body, source.macros))
    # The driver reads files itself, so a macro adds the parameter to a kernel that is in one.
    files = "\n".join(source.texts()[1:])
    others = _BARE_KERNEL.sub("", f"{source.body}\n{files}")
    for name in {found[2] for found in _BARE_KERNEL.finditer(files)}:
        if not re.search(rf"{_KERNEL}{name}\b", others):
            macros += f"#define {name}(none) {name}(int clcore_unused)\n"
    return source._replace(body=body, macros=macros + _REWRITTEN)


def with_users_lines(log: str, source: Source) -> str:
    """Replace each <kernel>:line in a log, a line of the driver's text, with the user's file and line."""
    if "<kernel>:" not in log:
        return log
    places, name, number = {}, "<defines>", 1
    for physical, line in enumerate(source.driver_text.split("\n"), 1):
        places[f"<kernel>:{physical}:"] = f"{name}:{number}:"
        number += 1
        if directive := _LINE.match(line):
            number, name = int(directive[1]), re.sub(r"\\(.)", r"\1", directive[2] or "") or name
    return re.sub(r"<kernel>:\d+:", lambda found: places.get(found[0], found[0]), log)
