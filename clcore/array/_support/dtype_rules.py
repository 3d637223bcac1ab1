"""The dtypes of arrays, and the rules for promotion, casting and the precision to compute in."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from clcore.array.core.engine import Engine, all_dtypes
from clcore.array.core.ndarray import Array
from clcore.array.core.precision import SINGLES
from clcore.ir import dtypes as ir_dtypes

DTypeLike: TypeAlias = Any
DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype("bool")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
UINT64: DType = np.dtype("uint64")
FLOAT16: DType = np.dtype("float16")
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
COMPLEX64: DType = np.dtype("complex64")
COMPLEX128: DType = np.dtype("complex128")

# NumPy's own `kind` calls bfloat16 "V".
KIND: dict[DType, str] = {dtype: "f" if dtype == BFLOAT16 else dtype.kind for dtype in all_dtypes()}
PARTS: dict[DType, DType] = {np.dtype(name): part.numpy for name, part in ir_dtypes.PARTS.items()}
HALVES = frozenset(dtype.numpy for dtype in ir_dtypes.DTYPES if dtype.is_half)

# A Python number takes its precision from the other operand.
WEAK_TYPES: tuple[type, ...] = (int, float, complex)


def narrowed(dtype: DType, engine: Engine) -> DType:
    """Reduce an implicitly chosen dtype to single precision if the device has no float64."""
    return dtype if engine.float64 else SINGLES.get(dtype, dtype)


def default_float(engine: Engine) -> DType:
    return FLOAT64 if engine.float64 else FLOAT32


def inexact_dtype(x: Array) -> DType:
    """Return the array's dtype if it is floating-point or complex, or else the default float."""
    return x.dtype if KIND[x.dtype] in "fc" else default_float(x._engine)


def working_dtype(dtype: DType) -> DType:
    """Return the dtype for intermediate results, so that a 16-bit result is rounded only once."""
    return FLOAT32 if dtype in HALVES else dtype


def promotion_type(operand: Any) -> Any:
    """Return an operand's dtype, or its type if it is a Python number."""
    kind = type(operand)
    return kind if kind in WEAK_TYPES else BOOL if kind is bool else operand.dtype


@cache
def _promoted(float64: bool, kinds: frozenset[Any]) -> DType:
    dtype = np.result_type(*[kind(0) if isinstance(kind, type) else kind for kind in kinds])
    return dtype if float64 else SINGLES.get(dtype, dtype)


def common_dtype(engine: Engine, *operands: Any) -> DType:
    """Return the dtype that NumPy promotes these arrays and numbers to."""
    return _promoted(engine.float64, frozenset(map(promotion_type, operands)))


def check_cast(source: DType, target: DType, casting: Any, what: str = "array data") -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"cannot cast {what} from {source} to {target} with casting rule {casting!r}")


def as_scalar(value: Any, dtype: DType) -> np.generic:
    """Raises OverflowError for a Python integer that an integer dtype cannot hold."""
    scalar: np.generic = dtype.type(float(value) if dtype is BFLOAT16 else value)
    return scalar


def wide_dtype(*arrays: Array) -> DType:
    """Return a common dtype of at least 32-bit floats. Integers count as the default float."""
    default = default_float(arrays[0]._engine)
    return np.result_type(
        *[default if x.dtype.kind in "biu" else np.float32 if x.itemsize == 2 else x.dtype for x in arrays]
    )


def real_dtype(dtype: DType) -> DType:
    """Return the dtype of a complex dtype's parts, or a real dtype itself."""
    return PARTS.get(dtype, dtype)


@cache
def integer_limits(dtype: DType) -> tuple[int, int]:
    """The least and the greatest value of an integer dtype, or of bool."""
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype.name).min), int(np.iinfo(dtype.name).max))
