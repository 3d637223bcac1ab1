"""Arithmetic for every dtype. A number is a sequence of IR values: one, or a real and an imaginary part."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from clcore import ir
from clcore.ir.dtypes import part_count, part_dtype, widened
from clcore.schedule.emit.monoids import Running

Number: TypeAlias = Sequence[ir.Value]

# Narrow integers wrap alike when they are cut down at the end, and a sum of bools is a count.
_SUMMED_IN = {
    **dict.fromkeys(("bool", "int8", "uint8", "int16", "uint16", "int32"), "uint32"),
    "int64": "uint64",
}


def sum_dtype(dtype: str) -> ir.DType:
    """The dtype in which each part is multiplied and summed."""
    return part_dtype(_SUMMED_IN.get(dtype) or widened(dtype))


def load(array: ir.Array, dtype: str, index: ir.Value, lanes: int = 1, *, aligned: bool = False) -> Number:
    """`lanes` consecutive elements, ready to multiply."""
    if part_count(dtype) == 1:
        return (array.load(index, lanes, aligned=aligned).astype(sum_dtype(dtype)),)
    width = max(lanes, 2)
    pieces = [array.load(index * 2 + at, width, aligned=aligned) for at in range(0, 2 * lanes, width)]
    scalars = [lane for piece in pieces for lane in piece]
    return ir.vectorize(*scalars[::2]), ir.vectorize(*scalars[1::2])


def multiply_add(
    a: Number, b: Number, total: Number, real: Callable[..., ir.Value] = ir.multiply_add
) -> Number:
    """total + a * b, where `real` does the same for real numbers."""
    if len(total) == 1:
        return (real(a[0], b[0], total[0]),)
    return real(-a[1], b[1], real(a[0], b[0], total[0])), real(a[1], b[0], real(a[0], b[1], total[1]))


class Sum(Running):
    """A number that starts at zero, and that a loop can carry."""

    def __init__(self, build: ir.Builder, dtype: str, lanes: int = 1, name: str = "sum") -> None:
        super().__init__(build, [build.const(0, sum_dtype(dtype), lanes)] * part_count(dtype), name)

    def add(self, number: Number) -> None:
        self.value = tuple(old + new for old, new in zip(self.value, number, strict=True))
