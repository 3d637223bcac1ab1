"""A kernel's parameters, as the driver reports them or as the user declares them."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from clcore.runtime.info.query import text, unsigned

if TYPE_CHECKING:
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

# The dtypes of the arrays that a pointer to each type may be given without a warning. A pointer to bytes
# takes any array. OpenCL C has no bfloat16, so its bits are read as integers.
_FITTING_DTYPES = {
    **dict.fromkeys(["short", "ushort"], ("int16", "uint16", "bfloat16")),
    **dict.fromkeys(["int", "uint"], ("int32", "uint32")),
    **dict.fromkeys(["long", "ulong"], ("int64", "uint64")),
    "bool": ("bool", "int8", "uint8"),
    "half": ("float16",),
    "bfloat16": ("bfloat16",),
    "float": ("float32", "complex64"),
    "double": ("float64", "complex128"),
}


class Parameter(NamedTuple):
    """One parameter of a kernel. str() gives its declaration."""

    name: str
    type: str  # As declared, with its qualifiers: "global const float *".
    kind: str  # "buffer", "local", "value", "struct", "image", "sampler" or "pipe".
    readonly: bool = True
    # The scalar type, behind any typedef, of a value or (where it is known) of what a buffer points to.
    # For an image it is the image's type.
    element: str = ""
    lanes: int = 1
    nbytes: int = 0  # Of a value or a struct; 0 where it is unknown.

    def __str__(self) -> str:
        return f"{self.type}{'' if self.type.endswith('*') else ' '}{self.name}"


@lru_cache(1024)  # Generated kernels share most of their parameters.
def _parameter(name: str, type_name: str, *qualifiers: str) -> Parameter:
    type_name = re.sub(r"\bunsigned(?:\s+(char|short|int|long))?\b", lambda m: f"u{m[1] or 'int'}", type_name)
    type_name = re.sub(r"\bsigned\s+(?=(?:char|short|int|long)\b)", "", type_name)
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
        pointee = type_name.removesuffix(" *").removeprefix("atomic_")
        return resolved(Parameter(name, declared, "buffer", readonly), pointee)
    if type_name in STAND_INS:
        element, nbytes = STAND_INS[type_name]
        return Parameter(name, type_name, "value", True, element, 1, nbytes)
    return resolved(Parameter(name, type_name, "struct"), type_name)


def resolved(parameter: Parameter, builtin: str) -> Parameter:
    """The parameter, given that its type, or the type that it points to, is this built-in one."""
    if builtin == "sampler_t":
        return Parameter(parameter.name, parameter.type, "sampler")
    if builtin not in VALUE_TYPES:
        return parameter
    element, lanes = VALUE_TYPES[builtin]
    if parameter.kind == "buffer":
        return parameter._replace(element=element, lanes=lanes)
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
        parameters.append(_parameter(match[2], match[1], *re.findall(qualifier, pointee)))
        if "*" in match[1] and parameters[-1].kind == "struct":
            raise ValueError(f"the pointer {declaration.strip()!r} must be global, constant or local")
    return tuple(parameters)


def read_parameters(kernel: Kernel) -> tuple[Parameter, ...]:
    """As the driver reports them. A typedef is taken for a struct of unknown size until it is probed."""
    parameters = []
    for index in range(kernel.num_args):
        space, access, flags, type_name, name = (
            kernel._query("clGetKernelArgInfo", code, None, index)
            for code in (_ADDRESS_QUALIFIER, _ACCESS_QUALIFIER, _TYPE_QUALIFIER, _TYPE_NAME, _NAME)
        )
        where, bits = _SPACES.get(unsigned(space)), unsigned(flags)
        qualifiers = [
            None if bits & _PIPE else where,
            _ACCESSES.get(unsigned(access)),
            "pipe" if bits & _PIPE else None,
            "const" if bits & _CONST and where != "constant" else None,
        ]
        parameters.append(_parameter(text(name), text(type_name), *filter(None, qualifiers)))
    return tuple(parameters)


def dtype_mismatch(parameter: Parameter, dtype: str) -> str | None:
    """Why an array of this dtype does not suit a pointer parameter, or None if it may."""
    fitting = _FITTING_DTYPES.get(parameter.element)
    if fitting is None or dtype in fitting:
        return None
    wanted = fitting[parameter.element.startswith("u")]
    return (
        f"is {parameter.type}, which points to {wanted}; got an array of {dtype}, whose bytes will be "
        f"misread. Convert it with .astype({wanted!r}), or pass .view({wanted!r}) to reinterpret it"
    )
