"""What a scan carries along, and how two such states combine."""

from __future__ import annotations

import math
from dataclasses import dataclass

from clcore import ir
from clcore.schedule.emit.group_scan import State
from clcore.schedule.math import elements
from clcore.schedule.math.elements import Element

_FAR_EXPONENT = 4096  # Past every float's range.


def identity(op: str, dtype: ir.DType) -> int | float:
    """The number that leaves every other as it is, -0.0 included."""
    if op == "multiply":
        return 1
    if dtype.kind == "f":
        return {"add": -0.0, "maximum": -math.inf, "minimum": math.inf}[op]
    return {"add": 0, "maximum": dtype.limits[0], "minimum": dtype.limits[1]}[op]


@dataclass(frozen=True)
class Algebra:
    """A state is an element's parts, with 16-bit floats widened.

    A `scaled` one is a product's mantissa and then its exponent. The product of part of a row may overflow
    where no running product does: in 0 * 1 * 2 * ... * 999, zero times that infinity would be NaN.
    """

    op: str
    dtype: str
    scaled: bool = False

    def __str__(self) -> str:
        return f"{self.op} {self.dtype}"

    @property
    def part(self) -> ir.DType:
        dtype = ir.as_dtype(elements.part_dtype(self.dtype))
        return ir.as_dtype("float32") if dtype.is_half else dtype

    @property
    def width(self) -> int:
        return elements.part_count(self.dtype) + self.scaled

    def identity(self, build: ir.Builder, lanes: int = 1) -> State:
        first = identity(self.op, self.part)
        numbers = [first, first if self.op == "add" else 0, 0][: self.width]
        return [build.const(number, self.part, lanes) for number in numbers]

    def lift(self, element: Element) -> State:
        state = [part.astype(self.part) for part in elements.parts(element)]
        return self._normalized(state, 0) if self.scaled else state

    def lower(self, state: State) -> Element:
        if self.scaled:
            exponent = ir.minimum(ir.maximum(state[-1], -_FAR_EXPONENT), _FAR_EXPONENT).astype("int32")
            state = [ir.ldexp(part, exponent) for part in state[:-1]]
        return elements.cast(elements.join(state), self.dtype)

    def combine(self, a: State, b: State) -> State:
        count = elements.part_count(self.dtype)
        result = elements.parts(elements.apply(self.op, [elements.join(a[:count]), elements.join(b[:count])]))
        return self._normalized(result, a[-1] + b[-1]) if self.scaled else result

    def _normalized(self, parts: State, exponent: ir.Operand) -> State:
        largest = ir.maximum(abs(parts[0]), abs(parts[-1]))
        shift = ir.select(ir.isfinite(largest) & (largest != 0), ir.logb(largest), 0)
        return [*(ir.ldexp(part, (-shift).astype("int32")) for part in parts), shift + exponent]
