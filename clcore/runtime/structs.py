"""The OpenCL C declaration of a NumPy struct dtype, with its layout checked on the device."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clcore.runtime.context import Context
from clcore.runtime.errors import BuildError, UnsupportedError
from clcore.runtime.memory import Buffer
from clcore.runtime.program import Program
from clcore.runtime.queue import Queue

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

# A float that the device has no type for is wrapped, so that arithmetic on its bits does not compile.
_BITS = "struct { ushort bits; }"
_TYPES = {
    "bool": "uchar", "int8": "char", "uint8": "uchar", "int16": "short", "uint16": "ushort", "int32": "int",
    "uint32": "uint", "int64": "long", "uint64": "ulong", "float16": "half", "bfloat16": _BITS,
    "float32": "float", "float64": "double", "complex64": "float2", "complex128": "double2",
    "datetime64": "long", "timedelta64": "long",
}  # fmt: skip
_BYTES = {np.bytes_: "char", np.void: "uchar"}
_EXTENSIONS = {"half": "cl_khr_fp16", "double": "cl_khr_fp64", "double2": "cl_khr_fp64"}
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class _Field(NamedTuple):
    path: str  # As C reaches it from the outermost struct: "points[0].x".
    offset: int
    size: int


def _members(dtype: np.dtype[Any]) -> list[tuple[str, int, np.dtype[Any], tuple[int, ...]]]:
    """The name, offset, element and shape of each field, in the order of memory."""
    fields: Any = dtype.fields
    members = []
    for name in dtype.names or ():
        element, shape = dtype[name].base, dtype[name].shape
        while element.subdtype is not None:
            element, shape = element.base, shape + element.shape
        members.append((name, fields[name][1], element, shape))
    return sorted(members, key=lambda member: member[1])


def _fields(dtype: np.dtype[Any], prefix: str = "", start: int = 0) -> Iterator[_Field]:
    for name, offset, element, shape in _members(dtype):
        yield _Field(prefix + name, start + offset, dtype[name].itemsize)
        yield from _fields(element, f"{prefix}{name}{'[0]' * len(shape)}.", start + offset)


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


class _Writer:
    """Collects the typedefs of a struct and of the structs inside it, innermost first."""

    def __init__(self, context: Context) -> None:
        self.devices = context.devices
        self.extensions: set[str] = set()
        self.typedefs: list[str] = []
        self.names: set[str] = set()
        self.declared: dict[np.dtype[Any], tuple[str, int]] = {}

    def text(self) -> str:
        pragmas = [f"#pragma OPENCL EXTENSION {each} : enable\n" for each in sorted(self.extensions)]
        return "".join(pragmas + self.typedefs)

    def scalar(self, dtype: np.dtype[Any], path: str) -> str:
        name = _TYPES.get(dtype.name.partition("[")[0])
        if name is None:
            raise TypeError(
                f"field {path!r} is {dtype}, which OpenCL C lacks; use a number, bytes or a struct of them"
            )
        if not dtype.isnative:
            raise TypeError(
                f"field {path!r} is {dtype.str}, which is not in the host's byte order; "
                "convert the records with .astype(dtype.newbyteorder('='))"
            )
        if extension := _EXTENSIONS.get(name):
            lacking = [device for device in self.devices if extension not in device.extensions]
            if lacking and name == "half":
                return _BITS
            if lacking:
                raise UnsupportedError(
                    f"field {path!r} is {dtype}, but {lacking[0].name} has no double precision; "
                    "use float32 or complex64"
                )
            self.extensions.add(extension)
        return name

    def struct(self, dtype: np.dtype[Any], name: str, prefix: str = "") -> tuple[str, int]:
        """Declare a struct unless it has been. Returns its name, and its alignment in C."""
        if dtype in self.declared:
            return self.declared[dtype]
        name = _unused(name, self.names)
        members, end = [], 0
        for field, offset, element, shape in _members(dtype):
            path, size = prefix + field, dtype[field].itemsize
            if not _IDENTIFIER.fullmatch(field):
                raise ValueError(f"field {path!r} needs a name of ASCII letters, digits and underscores")
            if not size:
                raise ValueError(f"field {path!r} is empty, which C does not allow; leave it out")
            if offset < end:
                raise ValueError(f"field {path!r} overlaps the one before it; give each its own bytes")
            if element.names is not None:
                kind, alignment = self.struct(element, f"{name}_{field}", f"{path}.")
            elif element.type in _BYTES:
                kind, alignment, shape = _BYTES[element.type], 1, (*shape, element.itemsize)
            else:
                kind, alignment = self.scalar(element, path), element.itemsize
            extents = "".join(f"[{extent}]" for extent in shape)
            members.append((f"{kind} {field}{extents}", end, offset, alignment))
            end = offset + size
        whole = max((alignment for *_, alignment in members), default=1)
        members.append(("", end, dtype.itemsize, whole))  # The end is aligned as a member would be.
        is_packed = any(offset % alignment for *_, offset, alignment in members)
        lines, taken = [], set(dtype.names or ())
        for declaration, end, offset, alignment in members:
            if offset - end >= (1 if is_packed else alignment):  # C itself would leave a smaller gap.
                lines.append(f"uchar {_unused(f'padding{end}', taken)}[{offset - end}]")
            lines.append(declaration)
        body = "".join(f"    {line};\n" for line in lines if line)
        self.typedefs.append(f"typedef struct {'__attribute__((packed)) ' * is_packed}{{\n{body}}} {name};\n")
        self.declared[dtype] = name, 1 if is_packed else whole
        return self.declared[dtype]


def _check_names(context: Context, name: str, fields: list[_Field]) -> None:
    """Find a name that the compiler refuses. Its keywords and macros differ by driver, so it is asked."""
    words = [field.path.rpartition(".")[2] for field in fields]
    uses = [f"typedef struct {{ int x; }} {name}; kernel void clcore_type(global {name} *p) {{ p->x = 0; }}"]
    for at, word in enumerate(words):
        uses.append(f"void clcore_field{at}(void) {{ struct {{ int {word}; }} s; s.{word} = 0; }}")

    def fails(last: int) -> bool:
        try:
            Program(context, "\n".join(uses[: last + 1])).release()
        except BuildError:
            return True
        return False

    first = bisect_left(range(len(uses)), True, key=fails)
    if first < len(uses):
        what = f"field {fields[first - 1].path!r}" if first else f"the struct {name!r}"
        raise ValueError(f"{what} has a name that OpenCL C reserves; rename it") from None


def _check_layout(context: Context, declaration: str, name: str, dtype: np.dtype[Any]) -> None:
    fields = list(_fields(dtype))
    record = f"((global {name} *)clcore_out)"
    measures = [f"sizeof({name})"]
    for field in fields:
        member = f"{record}->{field.path}"
        measures += [f"(global char *)&{member} - (global char *)clcore_out", f"sizeof({member})"]
    body = "".join(f"    clcore_out[{at}] = {measure};\n" for at, measure in enumerate(measures))
    source = f"{declaration}kernel void clcore_layout(global uint *clcore_out) {{\n{body}}}"
    try:
        program = Program(context, source)
    except BuildError:
        _check_names(context, name, fields)
        raise
    found = np.empty(len(measures), np.uint32)
    with program, program.kernel("clcore_layout") as measure, Buffer(context, found.nbytes) as out:
        for device in context.devices:
            with Queue(context, device) as queue:
                measure(queue, 1, 1, out)
                queue.read(out, found)
            measured = [*found[1:].reshape(-1, 2).tolist(), (0, int(found[0]))]
            for field, (offset, size) in zip([*fields, _Field("", 0, dtype.itemsize)], measured, strict=True):
                if (offset, size) != (field.offset, field.size):
                    what = f"field {field.path!r}" if field.path else f"the struct {name!r}"
                    raise UnsupportedError(
                        f"{device.name} gives {what} {size} bytes at offset {offset}, but the dtype has "
                        f"{field.size} at {field.offset}; give np.dtype() the device's offsets and itemsize, "
                        "or use align=True with the widest fields first"
                    )


def struct_declaration(context: Context, dtype: DTypeLike, name: str) -> str:
    """The OpenCL C that declares `name` as a struct with the layout of a NumPy struct dtype.

    It is padded or packed as the dtype needs. A kernel then measures every field on each of the context's
    devices, and a layout that differs raises UnsupportedError.
    """
    if not isinstance(context, Context):
        raise TypeError(f"struct_declaration() needs a Context first; got {type(context).__name__}")
    dtype = np.dtype(dtype)
    if not dtype.names:
        raise TypeError(f"a struct needs a dtype with fields, such as [('x', 'float32')]; got {dtype}")
    if not _IDENTIFIER.fullmatch(name):
        raise ValueError(f"a struct needs a name of ASCII letters, digits and underscores; got {name!r}")
    writer = _Writer(context)
    writer.struct(dtype, name)
    _check_layout(context, writer.text(), name, dtype)
    return writer.text()
