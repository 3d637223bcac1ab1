"""The base class of Builder. Values and arrays call it to promote operands and to append verified ops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from clcore.ir.dtypes import BOOL, FLOAT32, INT32, INT64, DType, as_dtype, encode, holds
from clcore.ir.kernel import Op, VerifyError
from clcore.ir.table import ELEMENTWISE
from clcore.ir.values import Operand, Value
from clcore.ir.verifier import Verifier


def common_dtype(operands: Sequence[Operand]) -> DType:
    """Return the dtype that operands promote to. Numbers take a value's dtype, and only integers widen."""
    dtype = None
    for operand in operands:
        if isinstance(operand, Value) and (dtype is None or holds(operand.dtype, dtype)):
            dtype = operand.dtype
    if dtype is not None:
        return dtype
    for operand in operands:
        if isinstance(operand, np.generic):
            return as_dtype(operand.dtype)
    if all(isinstance(operand, bool) for operand in operands):
        return BOOL
    return FLOAT32 if any(isinstance(operand, float) for operand in operands) else INT64


class Emitter:
    def __init__(self, name: str, local_size: tuple[int, int, int] | None) -> None:
        self._verifier = Verifier(name, local_size)
        self._declared: list[int] = []  # These ops move to the top of the kernel, wherever they were made.
        self._shared: dict[Op, int] = {}

    def _emit(
        self, code: str, dtype: DType, lanes: int, args: Sequence[Value] = (), attr: Any = None
    ) -> Value:
        for arg in args:
            if arg._builder is not self:
                raise VerifyError(
                    f"kernel {self._verifier.name!r}, op {code}: {arg!r} is from another builder"
                )
        op = Op(code, dtype, lanes, tuple([arg._position for arg in args]), attr)
        return Value(self, self._verifier.add(op), dtype, lanes)

    def _statement(self, code: str, args: Sequence[Value] = (), attr: Any = None) -> None:
        self._emit(code, BOOL, 0, args, attr)

    def _declare(self, op: Op, share: bool = True) -> Value:
        """Add an op that has no operands, and whose value can be used in any block."""
        position = self._shared.get(op) if share else None
        if position is None:
            position = self._shared[op] = self._verifier.add(op, everywhere=True)
            self._declared.append(position)
        return Value(self, position, op.dtype, op.lanes)

    def _coerce(self, operand: Operand, dtype: DType, lanes: int = 1) -> Value:
        """Convert an operand to a type if that is lossless. The verifier reports any other mismatch."""
        if isinstance(operand, Value):
            if operand.dtype is not dtype and holds(dtype, operand.dtype):
                op = operand._builder._verifier.ops[operand._position]
                # A constant must stay a constant, because only a constant loop step may be negative.
                constant = op.code == "const"
                operand = self._declare(op._replace(dtype=dtype)) if constant else operand.astype(dtype)
            return operand.broadcast(lanes) if operand.lanes == 1 != lanes else operand
        if not isinstance(operand, int | float | np.generic):
            raise TypeError(f"an operand is an IR value or a number; got {operand!r}")
        return self._declare(Op("const", dtype, lanes, (), encode(dtype, operand)))

    def _value(self, operand: Operand, dtype: DType) -> Value:
        """Return a value unchanged, or a number as a constant of `dtype`."""
        return operand if isinstance(operand, Value) else self._coerce(operand, dtype)

    def _apply(self, name: str, *operands: Operand) -> Value:
        row = ELEMENTWISE[name]
        if len(operands) != len(row.operands):
            raise TypeError(f"{name}() takes {len(row.operands)} operands; got {len(operands)}")
        if name.startswith("logical_"):
            operands = tuple(x.astype(BOOL) if isinstance(x, Value) else bool(x) for x in operands)
        dtype = common_dtype([x for role, x in zip(row.operands, operands, strict=True) if role == "T"])
        lanes = max([x.lanes if isinstance(x, Value) else 1 for x in operands])
        try:
            args = [
                self._value(x, BOOL)
                if role == "B"
                else self._coerce(x, dtype if role == "T" else INT32, lanes)
                for role, x in zip(row.operands, operands, strict=True)
            ]
        except (TypeError, OverflowError) as error:
            raise type(error)(f"kernel {self._verifier.name!r}, op {name}: {error}") from None
        return self._emit(name, dtype if row.result == "T" else BOOL, lanes, args)

    def _vectorize(self, parts: Sequence[Operand], dtype: DType) -> Value:
        lanes = [lane for part in parts for lane in self._coerce(part, dtype)]
        return lanes[0] if len(lanes) == 1 else self._emit("vectorize", dtype, len(lanes), lanes)

    @contextmanager
    def _block(self, opener: Value) -> Iterator[Value]:
        try:
            yield opener
        finally:
            self._statement("end")

    def _when(self, condition: Operand) -> AbstractContextManager[Value]:
        return self._block(self._emit("if", BOOL, 0, (self._value(condition, BOOL),)))
