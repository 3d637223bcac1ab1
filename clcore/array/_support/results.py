"""Records elementwise ops in the graph, and delivers a function's result to `out`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from clcore.array._support.dtype_rules import (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT64,
    PARTS,
    DType,
    as_scalar,
    check_cast,
    common_dtype,
    real_dtype,
)
from clcore.array._support.operands import Shape, as_dtype, common_shape
from clcore.array.core.engine import Engine
from clcore.array.core.errors import HostOnlyError
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import assign, constant, record
from clcore.runtime.errors import OutOfMemoryError
from clcore.runtime.quirks import large_buffers


def compute(op: str, result: DType, operands: Sequence[Any], dtypes: Sequence[DType]) -> Array:
    """Record an elementwise op of the graph on at least one Array, with each operand in the dtype given."""
    shape: Shape = ()
    inputs: list[Any] = []
    for value, dtype in zip(operands, dtypes):  # noqa: B905
        if type(value) is Array:
            array, own = value, value.shape
            if own != shape:
                shape = common_shape(shape, own) if shape else own
            inputs.append(value if value.dtype is dtype else as_dtype(value, dtype))
        else:
            inputs.append(as_scalar(value, dtype))
    return record(array._engine, op, result, shape, inputs)


def choose_where(condition: Array, chosen: Any, otherwise: Any, dtype: DType | None = None) -> Array:
    """Record where(), for operands that are already Arrays or numbers."""
    dtype = common_dtype(condition._engine, chosen, otherwise) if dtype is None else dtype
    return compute("select", dtype, (condition, chosen, otherwise), (BOOL, dtype, dtype))


def part_of(z: Array, part: str) -> Array:
    """Record the "real" or "imag" part as an op. A view would force `z` to be evaluated."""
    return record(z._engine, part, real_dtype(z.dtype), z.shape, (z,))


def complex_from(real: Array, imag: Array) -> Array:
    dtype = COMPLEX128 if real.dtype == FLOAT64 else COMPLEX64
    return compute("complex", dtype, (real, imag), (PARTS[dtype], PARTS[dtype]))


def filled(engine: Engine, shape: Shape, value: Any, dtype: DType) -> Array:
    """Return a constant result. With no axes, it stands for a NumPy scalar."""
    result = constant(engine, shape, as_scalar(value, dtype))
    result._is_scalar = not shape
    return result


def check_size(x: Array) -> Array:
    """Return a new array, or raise at once if it is too large ever to be stored."""
    if x.nbytes > x._engine.max_bytes:
        raise OutOfMemoryError(
            f"cannot make an array of {x.nbytes} bytes: the device's limit for one is {x._engine.max_bytes}"
            f"{large_buffers.advice(x._engine.queue.context._quirks)}"
        )
    return x


def checked_out(out: Any) -> Array:
    if type(out) is tuple and len(out) == 1:
        out = out[0]
    if type(out) is not Array:
        error = HostOnlyError if isinstance(out, np.ndarray) else TypeError
        raise error(f"out must be a clcore Array; got {type(out).__name__}")
    return out


def into(out: Any, result: Array, casting: str = "unsafe") -> Array:
    """Copy the result to `out` and return that, or return the result if `out` is None."""
    if out is None:
        return result
    target = checked_out(out)
    if target.shape != result.shape:
        raise ValueError(f"out has shape {target.shape}, but the result has shape {result.shape}")
    check_cast(result.dtype, target.dtype, casting, "the result")
    assign(target, result)
    return target
