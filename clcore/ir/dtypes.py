"""The table of dtype facts: the IR's 13 element types, and the two complex types that arrays add."""

from __future__ import annotations

import numbers
import operator
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np

from clcore.ir.reference import to_odd_float32


class DType(str):
    """An element type. It is a str that equals its NumPy name, so NumPy accepts it as a dtype."""

    kind: str  # "b", "i", "u" or "f"
    bits: int
    itemsize: int
    numpy: np.dtype[Any]
    is_integer: bool
    is_half: bool  # Whether it is a 16-bit float, which is computed in float32.
    limits: tuple[int, int]  # The range of an integer's value, or of a float's bit pattern.

    def __new__(cls, scalar_type: type, kind: str) -> DType:
        numpy: np.dtype[Any] = np.dtype(scalar_type)
        self = super().__new__(cls, numpy.name)
        self.kind, self.numpy, self.itemsize, self.bits = kind, numpy, numpy.itemsize, 8 * numpy.itemsize
        self.is_integer = kind in "iu"
        self.is_half = kind == "f" and self.bits == 16
        low = -(1 << self.bits - 1) if kind == "i" else 0
        self.limits = (0, 1) if kind == "b" else (low, low + (1 << self.bits) - 1)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # Dtypes are compared by identity, so a copy must be the original.
        return as_dtype, (str(self),)


BOOL = DType(np.bool_, "b")
INT8, INT16, INT32, INT64 = (DType(scalar, "i") for scalar in (np.int8, np.int16, np.int32, np.int64))
UINT8, UINT16, UINT32, UINT64 = (DType(scalar, "u") for scalar in (np.uint8, np.uint16, np.uint32, np.uint64))
FLOAT16, BFLOAT16 = DType(np.float16, "f"), DType(ml_dtypes.bfloat16, "f")
FLOAT32, FLOAT64 = DType(np.float32, "f"), DType(np.float64, "f")

DTYPES = (BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
UNSIGNED = {8: UINT8, 16: UINT16, 32: UINT32, 64: UINT64}
SIGNED = {8: INT8, 16: INT16, 32: INT32, 64: INT64}
KIND_NAMES = {"b": "bool", "i": "signed integers", "u": "unsigned integers", "f": "floats"}
MAX_LANES = 16


class FloatFormat(NamedTuple):
    integer: DType  # The signed integer of the same size.
    fraction_bits: int
    bias: int


FLOAT_FORMATS = {"float32": FloatFormat(INT32, 23, 127), "float64": FloatFormat(INT64, 52, 1023)}

# The IR has no complex dtypes. A kernel holds a complex number as its real and imaginary parts.
PARTS = {"complex64": FLOAT32, "complex128": FLOAT64}
ITEMSIZES = {str(dtype): dtype.itemsize for dtype in DTYPES} | {z: 2 * x.itemsize for z, x in PARTS.items()}

DTypeLike: TypeAlias = "str | type | np.dtype[Any]"
Number: TypeAlias = "bool | int | float | np.generic"

_KNOWN: dict[object, DType] = {key: dtype for dtype in DTYPES for key in (dtype, dtype.numpy)}


def as_dtype(dtype: DTypeLike) -> DType:
    """Return the IR's dtype for a name, a NumPy dtype or a scalar type, or raise TypeError."""
    found = _KNOWN.get(dtype) or (dtype is not None and _KNOWN.get(np.dtype(dtype)))
    if not found:
        raise TypeError(f"the op IR has no dtype {dtype!r}; it has {', '.join(DTYPES)}")
    return found


def part_dtype(dtype: str) -> DType:
    """Return the dtype of a complex dtype's parts, or a real dtype itself."""
    return PARTS.get(dtype) or as_dtype(dtype)


def part_count(dtype: str) -> int:
    return 2 if dtype in PARTS else 1


def part_dtypes(dtype: str) -> list[DType]:
    return [part_dtype(dtype)] * part_count(dtype)


def widened(dtype: str) -> str:
    """Return the dtype to accumulate in, which is float32 for a 16-bit float and otherwise the same."""
    return "float32" if part_dtype(dtype).is_half else dtype


def encode(dtype: DType, number: Any) -> int:
    """Encode a constant as an int. A float is stored as its bits, so -0.0 differs from 0.0 and NaN == NaN."""
    if dtype.kind == "f":
        if not isinstance(number, float | int | numbers.Real | np.bool_ | ml_dtypes.bfloat16):
            raise TypeError(f"{dtype} needs a real number; got {type(number).__name__}")
        with np.errstate(all="ignore"):
            exact = np.array(number if isinstance(number, np.generic) else float(number))
            if dtype is BFLOAT16 and exact.dtype != dtype.numpy:
                exact = to_odd_float32(exact)
            return int(exact.astype(dtype.numpy).view(UNSIGNED[dtype.bits].numpy))
    try:
        value = int(number) if isinstance(number, np.bool_) else operator.index(number)
    except TypeError:
        raise TypeError(f"{dtype} needs an integer; got {type(number).__name__} {number!r}") from None
    if not dtype.limits[0] <= value <= dtype.limits[1]:
        raise OverflowError(f"{value} is out of range for {dtype}")
    return value


def decode(dtype: DType, stored: int) -> np.ndarray[Any, Any]:
    """Return a constant that `encode` stored, as a 0-d array."""
    if dtype.kind == "f":
        return np.array(stored, UNSIGNED[dtype.bits].numpy).view(dtype.numpy)
    return np.array(stored, dtype.numpy)


def wrap(dtype: DType, value: int) -> int:
    """Wrap an integer into the range of `dtype`, as overflow does."""
    low, high = dtype.limits
    return (value - low) % (high - low + 1) + low


def holds(wide: DType, narrow: DType) -> bool:
    """Whether both are integer types and `wide` has every value of `narrow`."""
    return (
        wide.is_integer
        and narrow.is_integer
        and wide.limits[0] <= narrow.limits[0]
        and narrow.limits[1] <= wide.limits[1]
    )
