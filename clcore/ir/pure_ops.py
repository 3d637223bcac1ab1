"""Computes pure ops in NumPy, for the interpreter and constant folding. Arrays are (work-items, lanes)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from clcore.ir.dtypes import BFLOAT16, DType, as_dtype, decode
from clcore.ir.kernel import Op
from clcore.ir.reference import NDArray, to_odd_float32
from clcore.ir.table import ELEMENTWISE


def compute_elementwise(code: str, result: DType, operands: Sequence[NDArray]) -> NDArray:
    row = ELEMENTWISE[code]
    dtype = as_dtype(operands[row.operands.index("T")].dtype)
    if dtype.kind == "f" and code not in ("select", "nextafter"):
        # Inexact functions are computed in float64, so that the reference is better than any device.
        working = np.float64 if row.ulps or dtype.bits == 64 else np.float32
        operands = [
            x.astype(working, copy=False) if role == "T" else x
            for role, x in zip(row.operands, operands, strict=True)
        ]
    values: NDArray = np.asarray(row.reference(*operands))
    if result.is_half and values.dtype == np.float64:
        values = values.astype(np.float32)
    return values.astype(result.numpy, copy=False)


def cast_values(values: NDArray, dtype: DType) -> NDArray:
    if dtype.is_integer and as_dtype(values.dtype).kind == "f":
        wide = values.astype(np.float64)
        low, high = (dtype.numpy.type(limit) for limit in dtype.limits)
        below, above = wide <= float(low), wide >= float(high)
        inside = np.where(below | above | np.isnan(wide), 0, wide).astype(dtype.numpy)
        return np.where(below, low, np.where(above, high, inside))
    if values.dtype == BFLOAT16.numpy:
        values = values.astype(np.float32)
    elif dtype is BFLOAT16:
        values = to_odd_float32(values)
    return values.astype(dtype.numpy)


def compute_op(op: Op, operands: Sequence[NDArray]) -> Any:
    """Return the result of a pure op other than an index. The caller silences floating-point warnings."""
    match op.code:
        case "const":
            return decode(op.dtype, op.attr).reshape(1, 1).repeat(op.lanes, axis=1)
        case "cast":
            return cast_values(operands[0], op.dtype)
        case "bitcast":
            return np.ascontiguousarray(operands[0]).view(op.dtype.numpy)
        case "vectorize":
            return np.concatenate(np.broadcast_arrays(*operands), axis=1)
        case "devectorize":
            return operands[0][:, op.attr : op.attr + 1]
    return compute_elementwise(op.code, op.dtype, operands)
