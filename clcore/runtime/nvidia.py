"""Faults of NVIDIA's compiler and driver, and the ways around them."""

from __future__ import annotations

import math
import re
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from clcore.runtime.build.source import Source

if TYPE_CHECKING:
    from clcore.runtime.event import Event
    from clcore.runtime.image import Image
    from clcore.runtime.memory import Buffer
    from clcore.runtime.queue import Queue

_ATTRIBUTES = r"(?:__attribute__\s*\(\([^;{}]*?\)\)\s*)*"
_KERNEL = rf"\b(?:__)?kernel\s+{_ATTRIBUTES}void\s+{_ATTRIBUTES}"
_BARE_KERNEL = re.compile(rf"({_KERNEL}(\w+)\s*\()\s*(?:void\s*)?\)")
_LINE = re.compile(r'[ \t]*#[ \t]*line[ \t]+(\d+)(?:[ \t]+"(.*)")?')


def has_bare_kernel(source: Source) -> bool:
    """With -cl-kernel-arg-info, one kernel without parameters makes the whole program's PTX invalid."""
    return any(map(_BARE_KERNEL.search, source.texts()))


def without_bare_kernels(source: Source) -> Source:
    """A source whose build is only to tell the other kernels' parameters."""
    body, macros = (_BARE_KERNEL.sub(r"\1int clcore_unused)", text) for text in (source.body, source.macros))
    # The driver reads files itself, so a macro adds the parameter to a kernel that is in one.
    files = "\n".join(source.texts()[1:])
    others = _BARE_KERNEL.sub("", f"{source.body}\n{files}")
    for name in {found[2] for found in _BARE_KERNEL.finditer(files)}:
        if not re.search(rf"{_KERNEL}{name}\b", others):
            macros += f"#define {name}(none) {name}(int clcore_unused)\n"
    return source._replace(body=body, macros=macros)


def with_users_lines(log: str, source: Source) -> str:
    """The compiler ignores #line, and reports places in the text that it was given as <kernel>:line."""
    if "<kernel>:" not in log:
        return log
    places, name, number = {}, "<defines>", 1
    for physical, line in enumerate(source.driver_text.split("\n"), 1):
        places[f"<kernel>:{physical}:"] = f"{name}:{number}:"
        number += 1
        if directive := _LINE.match(line):
            number, name = int(directive[1]), re.sub(r"\\(.)", r"\1", directive[2] or "") or name
    return re.sub(r"<kernel>:\d+:", lambda found: places.get(found[0], found[0]), log)


def copy_through_host(
    queue: Queue,
    image: Image,
    origin: tuple[int, ...],
    region: tuple[int, ...],
    buffer: Buffer,
    offset: int,
    *,
    to_image: bool,
    blocking: bool,
    after: Event,
) -> Any:
    """The driver refuses to copy between a buffer and the layers of a 1-D image array."""
    host = np.empty(math.prod(region) * image.element_size, np.uint8)
    read: Any = partial(image.read, queue, host, origin=origin, region=region)
    write: Any = partial(queue.write, buffer, host, offset=offset)
    if to_image:
        read = partial(queue.read, buffer, host, offset=offset)
        write = partial(image.write, queue, host, origin=origin, region=region)
    return write(blocking=blocking, wait_for=read(blocking=blocking, wait_for=after))
