"""Arithmetic for every dtype. A number is a tuple of IR values: one, or a real and an imaginary part."""

from __future__ import annotations

from typing import TypeAlias

from clcore import ir
from clcore.schedule.math.elements import part_count, part_dtype

Number: TypeAlias = tuple[ir.Value, ...]

# Narrow integers wrap alike when they are cut down at the end, and a sum of bools is a count.
_SUMMED_IN = {
    **dict.fromkeys(("bool", "int8", "uint8", "int16", "uint16", "int32"), "uint32"),
    "int64": "uint64",
    "float16": "float32",
    "bfloat16": "float32",
}


def sum_dtype(dtype: str) -> ir.DType:
    """The dtype in which each part is multiplied and summed."""
    return ir.as_dtype(_SUMMED_IN.get(dtype, part_dtype(dtype)))


def load(array: ir.Array, dtype: str, index: ir.Value, lanes: int = 1, *, aligned: bool = False) -> Number:
    """`lanes` consecutive elements, ready to multiply."""
    if part_count(dtype) == 1:
        return (array.load(index, lanes, aligned=aligned).astype(sum_dtype(dtype)),)
    width = max(lanes, 2)
    pieces = [array.load(index * 2 + at, width, aligned=aligned) for at in range(0, 2 * lanes, width)]
    scalars = [lane for piece in pieces for lane in piece]
    return ir.vectorize(*scalars[::2]), ir.vectorize(*scalars[1::2])


def multiply_add(a: Number, b: Number, total: Number) -> Number:
    if len(total) == 1:
        return (ir.multiply_add(a[0], b[0], total[0]),)
    return (
        ir.multiply_add(-a[1], b[1], ir.multiply_add(a[0], b[0], total[0])),
        ir.multiply_add(a[1], b[0], ir.multiply_add(a[0], b[1], total[1])),
    )


class Sum:
    """A number that starts at zero, and that a loop can carry."""

    def __init__(self, build: ir.Builder, dtype: str, lanes: int = 1, name: str = "sum") -> None:
        self._parts = [
            build.variable(0, sum_dtype(dtype), lanes, name=name) for _ in range(part_count(dtype))
        ]

    @property
    def value(self) -> Number:
        return tuple(part.value for part in self._parts)

    @value.setter
    def value(self, number: Number) -> None:
        for part, value in zip(self._parts, number, strict=True):
            part.value = value

    def add(self, number: Number) -> None:
        self.value = tuple(old + new for old, new in zip(self.value, number, strict=True))
