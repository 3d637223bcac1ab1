"""Dtypes, and questions about them. The names are NumPy's own scalar types."""

from __future__ import annotations

import builtins
import contextlib
import dataclasses
from typing import Any

import ml_dtypes
import numpy as np
from ml_dtypes import bfloat16
from numpy import (
    bool,
    bool_,
    cdouble,
    complex64,
    complex128,
    complexfloating,
    csingle,
    double,
    dtype,
    float16,
    float32,
    float64,
    floating,
    generic,
    half,
    inexact,
    int8,
    int16,
    int32,
    int64,
    int_,
    intc,
    integer,
    intp,
    issubdtype,
    number,
    promote_types,
    signedinteger,
    single,
    ubyte,
    uint,
    uint8,
    uint16,
    uint32,
    uint64,
    uintp,
    unsignedinteger,
)

from clcore.array._support.dtype_rules import KIND, DType, DTypeLike, narrowed, real_dtype
from clcore.array.core.engine import engine_for
from clcore.array.core.errors import HostOnlyError
from clcore.array.core.ndarray import Array
from clcore.array.core.precision import means_default
from clcore.runtime.errors import Error

__all__ = [
    "bfloat16", "bool", "bool_", "can_cast", "cdouble", "complex64", "complex128", "complexfloating",
    "csingle", "double", "dtype", "finfo", "float16", "float32", "float64", "floating", "generic", "half",
    "iinfo", "inexact", "int8", "int16", "int32", "int64", "int_", "intc", "integer", "intp", "isdtype",
    "issubdtype", "number", "promote_types", "result_type", "signedinteger", "single", "ubyte", "uint",
    "uint8", "uint16", "uint32", "uint64", "uintp", "unsignedinteger",
]  # fmt: skip

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


def _dtype_of(value: Any) -> Any:
    return value.dtype if isinstance(value, Array | np.ndarray) else value


def _on_default_device(value: Any) -> Any:
    """Replace Python's `float` or `complex` by the default device's dtype for it, if there is a device."""
    if means_default(value):
        with contextlib.suppress(Error):
            return engine_for().dtype(value)
    return value


@dataclasses.dataclass(frozen=True)
class FloatInfo:
    """NumPy's finfo, but with Python numbers, as the standard asks."""

    dtype: DType
    bits: int
    eps: float
    epsneg: float
    max: float
    min: float
    smallest_normal: float
    smallest_subnormal: float
    tiny: float
    resolution: float
    precision: int
    nmant: int
    nexp: int
    minexp: int
    maxexp: int
    iexp: int
    machep: int
    negep: int


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a floating-point dtype, or of an array's. For a complex one, those of its parts."""
    given = np.dtype(
        _on_default_device(builtins.type(type) if isinstance(type, float | complex) else _dtype_of(type))
    )
    part = real_dtype(given)
    if part not in KIND and part.kind in "fc":
        raise HostOnlyError(f"no device has {part}, and Python's numbers cannot hold its limits")
    info = ml_dtypes.finfo(part)  # type: ignore[no-untyped-call]
    numbers: dict[str, Any] = {
        field.name: (int if field.type == "int" else float)(getattr(info, field.name))
        for field in dataclasses.fields(FloatInfo)[1:]
    }
    return FloatInfo(part, **numbers)


def iinfo(type: Any, /) -> np.iinfo[Any]:
    """The limits of an integer dtype, or of an array's."""
    return np.iinfo(_dtype_of(type))


def can_cast(from_: Any, to: DTypeLike, casting: Any = "safe") -> builtins.bool:
    """Whether a dtype, or an array's, converts to another under a casting rule."""
    return np.can_cast(_dtype_of(from_), to, casting)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that promotion gives."""
    array = next((each for each in arrays_and_dtypes if type(each) is Array), None)
    if array is None:
        return np.result_type(*[_on_default_device(_dtype_of(each)) for each in arrays_and_dtypes])
    return narrowed(np.result_type(*map(_dtype_of, arrays_and_dtypes)), array._engine)


def isdtype(dtype: DTypeLike, kind: Any) -> builtins.bool:
    """Whether a dtype is another, or of a kind such as "real floating", or any of a tuple of those."""
    if not isinstance(dtype, np.dtype | type):
        raise TypeError(f"dtype argument must be a dtype; got {type(dtype).__name__}")
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    given = np.dtype(dtype)
    if isinstance(kind, np.dtype | type):
        return given == kind
    if not isinstance(kind, str):
        raise TypeError(f"kind must be a dtype, a string or a tuple of those; got {type(kind).__name__}")
    if kind not in _KINDS:
        raise ValueError(f"{kind!r} is not a known kind; the kinds are {', '.join(_KINDS)}")
    return KIND.get(given, given.kind) in _KINDS[kind]
