"""A kernel's parameters: read from the driver, with typedefs resolved by the compiler itself."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from clcore.runtime.errors import BuildError

if TYPE_CHECKING:
    from clcore.runtime.build.source import Source
    from clcore.runtime.context import Context
    from clcore.runtime.kernel import Kernel

SCALAR_SIZES = {
    **dict.fromkeys(["char", "uchar"], 1),
    **dict.fromkeys(["short", "ushort", "half"], 2),
    **dict.fromkeys(["int", "uint", "float"], 4),
    **dict.fromkeys(["long", "ulong", "double"], 8),
}
# Each built-in type that can be passed by value: its element and lanes. Three lanes take the room of four.
VALUE_TYPES = {
    f"{element}{lanes if lanes > 1 else ''}": (element, lanes)
    for element in SCALAR_SIZES
    for lanes in (1, 2, 3, 4, 8, 16)
}
# OpenCL cannot pass these by value, so generated kernels take their bits under these typedef names.
STAND_INS = {"clcore_bool": ("bool", 1), "clcore_float16": ("half", 2), "clcore_bfloat16": ("bfloat16", 2)}

_ADDRESS_QUALIFIER, _ACCESS_QUALIFIER, _TYPE_NAME, _TYPE_QUALIFIER, _NAME = range(0x1196, 0x119B)
_SPACES = {0x119B: "global", 0x119C: "local", 0x119D: "constant"}
_ACCESSES = {0x11A0: "read_only", 0x11A1: "write_only", 0x11A2: "read_write"}
_CONST, _PIPE = 1, 8


class Parameter(NamedTuple):
    """One parameter of a kernel. str() gives its declaration."""

    name: str
    type: str  # As declared, with its qualifiers: "global const float *".
    kind: str  # "buffer", "local", "value", "struct", "image", "sampler" or "pipe".
    readonly: bool = True
    element: str = ""  # Of a value, its scalar type behind any typedef. Of an image, its type.
    lanes: int = 1
    nbytes: int = 0  # Of a value or a struct; 0 where it is unknown.

    def __str__(self) -> str:
        return f"{self.type}{'' if self.type.endswith('*') else ' '}{self.name}"


def _parameter(name: str, type_name: str, qualifiers: list[str]) -> Parameter:
    type_name = re.sub(r"\bunsigned(?:\s+(char|short|int|long))?\b", lambda m: f"u{m[1] or 'int'}", type_name)
    type_name = re.sub(r"\s*\*", " *", type_name.strip())
    declared = " ".join([*qualifiers, type_name])
    readonly = bool({"const", "constant", "read_only"}.intersection(qualifiers))
    if "pipe" in qualifiers:
        return Parameter(name, declared, "pipe", readonly=False)
    if re.fullmatch(r"image[123]d\w*_t", type_name) or set(_ACCESSES.values()) & set(qualifiers):
        return Parameter(name, declared.removeprefix("global "), "image", readonly, type_name)
    if type_name == "sampler_t":
        return Parameter(name, type_name, "sampler")
    if "local" in qualifiers:
        return Parameter(name, declared, "local")
    if "global" in qualifiers or "constant" in qualifiers:
        return Parameter(name, declared, "buffer", readonly)
    if type_name in STAND_INS:
        element, nbytes = STAND_INS[type_name]
        return Parameter(name, type_name, "value", True, element, 1, nbytes)
    return _resolved(Parameter(name, type_name, "struct"), type_name)


def _resolved(parameter: Parameter, builtin: str) -> Parameter:
    if builtin not in VALUE_TYPES:
        return parameter
    element, lanes = VALUE_TYPES[builtin]
    nbytes = SCALAR_SIZES[element] * (4 if lanes == 3 else lanes)
    return parameter._replace(kind="value", element=element, lanes=lanes, nbytes=nbytes)


def parse_parameters(declarations: str) -> tuple[Parameter, ...]:
    """From a C parameter list, such as "global float *y, float a". An unknown type is taken for a struct."""
    qualifier = r"\b(?:__)?(global|local|constant|read_only|write_only|read_write|pipe|const)\b"
    parameters = []
    for declaration in declarations.split(",") if declarations.strip() else []:
        pointee = declaration.rpartition("*")[0] or declaration
        rest = re.sub(rf"{qualifier}|\b(?:__)?(?:restrict|volatile|private)\b", "", declaration)
        if not (match := re.fullmatch(r"\s*(\w[\w\s]*?(?:\s*\*|(?=\s)))\s*([A-Za-z_]\w*)\s*", rest)):
            raise ValueError(
                f"{declaration.strip()!r} is not a parameter such as 'global float *y' or 'int n'"
            )
        parameters.append(_parameter(match[2], match[1], re.findall(qualifier, pointee)))
        if "*" in match[1] and parameters[-1].kind == "struct":
            raise ValueError(f"the pointer {declaration.strip()!r} must be global, constant or local")
    return tuple(parameters)


def read_parameters(kernel: Kernel) -> tuple[Parameter, ...]:
    """As the driver reports them. Typedefs are still taken for structs of unknown size."""
    parameters = []
    for index in range(kernel.num_args):
        space, access, flags, type_name, name = (
            kernel._query("clGetKernelArgInfo", code, None, index)
            for code in (_ADDRESS_QUALIFIER, _ACCESS_QUALIFIER, _TYPE_QUALIFIER, _TYPE_NAME, _NAME)
        )
        where, bits = _SPACES.get(_number(space)), _number(flags)
        qualifiers = [
            None if bits & _PIPE else where,
            _ACCESSES.get(_number(access)),
            "pipe" if bits & _PIPE else None,
            "const" if bits & _CONST and where != "constant" else None,
        ]
        parameters.append(_parameter(_text(name), _text(type_name), [word for word in qualifiers if word]))
    return tuple(parameters)


def _number(raw: bytes) -> int:
    return int.from_bytes(raw, sys.byteorder)


def _text(raw: bytes) -> str:
    return raw.partition(b"\0")[0].decode(errors="replace")


def resolve_types(
    parameters: Sequence[Parameter],
    context: Context,
    sources: Sequence[Source],
    known: dict[str, tuple[str, int]],
) -> tuple[Parameter, ...]:
    """Look behind typedefs, and measure structs. `known` keeps the answers for other kernels."""
    wanted = [each.type for each in parameters if each.kind == "struct" and each.type not in known]
    if wanted := list(dict.fromkeys(wanted)):
        # The parts of a linked program may each define some of the types.
        for names in [wanted] + [[name] for name in wanted if len(wanted) > 1]:
            for at, source in enumerate(sources):
                if not known.keys() >= set(names):
                    known.update(_probe(context, source, [*sources[:at], *sources[at + 1 :]], names))
    return tuple(
        _resolved(each._replace(nbytes=known[each.type][1]), known[each.type][0])
        if each.kind == "struct" and each.type in known
        else each
        for each in parameters
    )


def _probe(
    context: Context, source: Source, others: list[Source], names: list[str]
) -> dict[str, tuple[str, int]]:
    """Drivers report a typedef by its name alone, and only the compiler knows what macros made of it."""
    from clcore.runtime.memory import Buffer
    from clcore.runtime.program import Program
    from clcore.runtime.queue import Queue

    lacking = {"half": "cl_khr_fp16", "double": "cl_khr_fp64"}
    extensions = context.devices[0].extensions
    builtins = [
        name for name, (each, _) in VALUE_TYPES.items() if each not in lacking or lacking[each] in extensions
    ]
    lines = [f"#pragma OPENCL EXTENSION {name} : enable" for name in lacking.values() if name in extensions]
    lines.append("kernel void clcore_probe(global uint *clcore_facts) {")
    for row, name in enumerate(names):
        tests = (
            f"{at} * __builtin_types_compatible_p({name}, {each})" for at, each in enumerate(builtins, 1)
        )
        lines.append(f"clcore_facts[{2 * row}] = {' + '.join(tests)};")
        lines.append(f"clcore_facts[{2 * row + 1}] = sizeof({name});")
    probe = source._replace(text="\n".join([source.text, *lines, "}\n"]), options=f"{source.options} -w")
    facts = np.zeros((len(names), 2), np.uint32)
    try:
        program = Program._from_sources(context, [probe, *others])
    except BuildError:
        return {}
    with program, Queue(context) as queue, Buffer(context, facts.nbytes) as buffer:
        with program.kernel("clcore_probe") as kernel:
            kernel(queue, 1, 1, buffer)
        queue.read(buffer, facts)
    return {name: (["", *builtins][at], size) for name, (at, size) in zip(names, facts.tolist(), strict=True)}
