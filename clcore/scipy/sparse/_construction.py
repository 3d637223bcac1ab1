"""Sparse arrays that are made from their diagonals."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import clcore.array as xp
from clcore.array._support.dtype_rules import default_float
from clcore.array._support.operands import as_arrays
from clcore.scipy.sparse._formats import Sparse, coo_array


def diags_array(
    diagonals: Any, /, *, offsets: Any = 0, shape: Any = None, format: str | None = None, dtype: Any = None
) -> Sparse:
    """A sparse array with these diagonals, by default CSR. A number stands for a constant diagonal."""
    if np.ndim(offsets) == 0:
        diagonals, offsets = [diagonals], [offsets]
    offsets = [operator.index(k) for k in offsets]
    if not offsets or len(diagonals) != len(offsets) or len(set(offsets)) != len(offsets):
        raise ValueError(f"each of the {len(diagonals)} diagonals needs an offset of its own; got {offsets}")
    vectors = [xp.atleast_1d(x) for x in as_arrays(*diagonals)]
    if dtype is None:
        dtype = xp.result_type(*vectors)
        dtype = dtype if dtype.kind in "fc" else default_float(vectors[0]._engine)
    rows, columns = (len(vectors[0]) + abs(offsets[0]),) * 2 if shape is None else shape
    parts = []
    for k, vector in zip(offsets, vectors, strict=True):
        length = min(rows + min(k, 0), columns - max(k, 0))
        if length < 0:
            raise ValueError(f"the offset {k} is outside the shape {(rows, columns)}")
        if vector.ndim != 1 or (len(vector) < length and len(vector) != 1):
            raise ValueError(f"the diagonal at offset {k} needs {length} elements; got shape {vector.shape}")
        row = xp.arange(length, device=vector.device) - min(k, 0)
        parts.append((row, row + k, xp.broadcast_to(vector[:length].astype(dtype), length)))
    row, col, data = map(xp.concatenate, zip(*parts, strict=True))
    entries = coo_array((data, (row, col)), shape=(rows, columns))
    entries.eliminate_zeros()
    return entries.asformat(format or "csr")


def eye_array(
    m: int, n: int | None = None, *, k: int = 0, dtype: Any = float, format: str | None = None
) -> Sparse:
    """A sparse array of m rows with ones on diagonal k, by default square and CSR."""
    return diags_array(1, offsets=k, shape=(m, m if n is None else n), format=format, dtype=dtype)
