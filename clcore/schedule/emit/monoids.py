"""The algebra of reductions and scans: how each kind starts, takes an element and combines two results."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from clcore import ir
from clcore.ir.dtypes import FLOAT_FORMATS, part_count, part_dtype, widened
from clcore.schedule.costs import cost_of
from clcore.schedule.expression import Term
from clcore.schedule.math import elements, formulas
from clcore.schedule.math.elements import Element

# A partial result: an element's parts, then the position of an extreme or the exponent of a scaled product.
State: TypeAlias = list[ir.Value]

POSITIONS = {"argmax": "maximum", "argmin": "minimum"}
# The first stage of a split product stores these two, since the product of a part may be out of range.
PRODUCT_PARTS = ("mantissa", "exponent")

_FAR_EXPONENT = 4096  # Beyond the range of every float.
_IDENTITIES: dict[str, Callable[[ir.DType], float]] = {
    "add": lambda dtype: -0.0 if dtype.kind == "f" else 0,
    "multiply": lambda dtype: 1,
    "maximum": lambda dtype: -math.inf if dtype.kind == "f" else dtype.limits[0],
    "minimum": lambda dtype: math.inf if dtype.kind == "f" else dtype.limits[1],
    "fmax": lambda dtype: math.nan if dtype.kind == "f" else dtype.limits[0],
    "fmin": lambda dtype: math.nan if dtype.kind == "f" else dtype.limits[1],
    "bitwise_and": lambda dtype: -1 if dtype.kind == "i" else dtype.limits[1],
    "bitwise_or": lambda dtype: 0,
    "bitwise_xor": lambda dtype: 0,
}


def identity(op: str, dtype: ir.DType) -> float:
    """The number that leaves every other as it is, -0.0 included."""
    return _IDENTITIES[op](dtype)


def select_state(condition: ir.Value, a: State, b: State) -> State:
    return [ir.select(condition, x, y) for x, y in zip(a, b, strict=True)]


class Custom(NamedTuple):
    """A monoid's op that is a formula. It need not commute, so only scans and segments can take it."""

    formula: formulas.Formula
    identity: bytes = b""  # Segments need none.

    def __str__(self) -> str:
        return formulas.describe(self.formula)


@dataclass(frozen=True)
class Monoid:
    """An associative op with its identity, for elements of one dtype. 16-bit floats combine in float32,
    unless the op is a `Custom`.

    A `scaled` product keeps its exponent apart, as an integer. Without that, a product is right only from
    left to right: part of a row may overflow where no running product does, as in 0 * 1 * 2 * ... * 999.
    """

    op: str | Custom
    dtype: str
    scaled: bool = False
    position: str | None = None  # The dtype of the position that argmax and argmin carry.
    from_zero: bool = False  # Whether a sum starts from +0.0, as NumPy's reductions do and its scans do not.
    is_gpu: bool = True  # Whether a `Custom` op uses the driver's own transcendental functions.

    @classmethod
    def of(cls, term: Term, dtype: str) -> Monoid:
        """The monoid of a "reduce" term whose operand has this dtype."""
        op = "multiply" if term.attribute in PRODUCT_PARTS else str(term.attribute)
        plain = cls(op, dtype, position=term.dtype if op in POSITIONS else None, from_zero=op == "add")
        return replace(plain, scaled=plain.can_overflow)

    def __str__(self) -> str:
        return f"{self.op} {self.dtype}"

    @property
    def part(self) -> ir.DType:
        return part_dtype(self.dtype if isinstance(self.op, Custom) else widened(self.dtype))

    @property
    def commutes(self) -> bool:
        return not isinstance(self.op, Custom)

    @property
    def cost(self) -> int:
        if isinstance(self.op, Custom):
            return sum([cost_of(op, dtype, detail) for op, dtype, _, detail in self.op.formula])
        return cost_of(self.op, self.dtype)

    @property
    def dtypes(self) -> list[ir.DType]:
        """The dtype of each value in a state."""
        extra = "int64" if self.scaled else self.position
        return [self.part] * part_count(self.dtype) + ([ir.as_dtype(extra)] if extra else [])

    @property
    def can_overflow(self) -> bool:
        """Whether elements must be combined from left to right, lest a partial result leave the range."""
        return self.op == "multiply" and self.part.kind == "f" and not self.scaled

    def identity(self, build: ir.Builder, lanes: int = 1) -> State:
        if isinstance(self.op, Custom):
            return [
                build.const(x, self.part, lanes) for x in np.frombuffer(self.op.identity, self.part.numpy)
            ]
        first = 0 if self.from_zero else identity(POSITIONS.get(self.op, self.op), self.part)
        numbers = [first, 0 if self.op == "multiply" else first][: part_count(self.dtype)]
        # The position starts at 0: if nothing beats the identity, all elements equal it and the first wins.
        return [build.const(*pair, lanes) for pair in zip([*numbers, 0], self.dtypes, strict=False)]

    def lift(self, element: Element, extra: Element | None = None) -> State:
        """The state of one element. `extra` is its position, or an exponent that scales it."""
        state = [part.astype(self.part) for part in elements.parts(element)]
        rest = [] if extra is None else [elements.real(extra)]
        return _normalized(state, *rest) if self.scaled else state + rest

    def lower(self, state: State, wanted: object = None) -> Element:
        """The result of a state, or else the one of PRODUCT_PARTS that is `wanted`."""
        if self.position or wanted == "exponent":
            return state[-1]
        if wanted == "mantissa":
            return elements.join(state[:-1])
        if self.scaled:
            exponent = ir.minimum(ir.maximum(state[-1], -_FAR_EXPONENT), _FAR_EXPONENT).astype("int32")
            state = [ir.ldexp(part, exponent) for part in state[:-1]]
        return elements.cast(elements.join(state), self.dtype)

    def combine(self, a: State, b: State, *, in_order: bool = False) -> State:
        """Two partial results as one. `in_order` promises that all of `a` came before `b`."""
        count = part_count(self.dtype)
        x, y = elements.join(a[:count]), elements.join(b[:count])
        if isinstance(self.op, Custom):
            return elements.parts(formulas.apply(self.op.formula, [x, y], is_gpu=self.is_gpu))
        if not self.position:
            result = elements.parts(elements.apply(self.op, [x, y]))
            return _normalized(result, a[-1] + b[-1]) if self.scaled else result

        def beats(old: Element, new: Element) -> ir.Value:
            stays = elements.apply("greater_equal" if self.op == "argmax" else "less_equal", [old, new])
            return ~(elements.real(stays) | elements.real(elements.apply("isnan", [old])))

        return select_state(beats(x, y) if in_order else beats(x, y) | (~beats(y, x) & (b[-1] < a[-1])), b, a)

    def combine_all(self, states: list[State]) -> State:
        """Combine a power of two of partial results, as a tree."""
        while half := len(states) // 2:
            states = [self.combine(states[at], states[at + half]) for at in range(half)]
        return states[0]

    def combine_lanes(self, state: State) -> State:
        while half := state[0].lanes // 2:
            state = self.combine([part[:half] for part in state], [part[half:] for part in state])
        return state


def _normalized(parts: State, exponent: ir.Operand = 0) -> State:
    """Move a power of two from a number to its exponent, so that the product of two such stays in range.

    The power comes from the exponent bits, since `frexp` is a slow library call on a CPU. Zeros, infinities
    and NaNs keep their value under any scale.
    """
    dtype = parts[0].dtype
    integer, digits, bias = FLOAT_FORMATS[dtype]
    fields = [part.bitcast(integer) >> digits & 2 * bias + 1 for part in parts]
    field = ir.minimum(ir.maximum(fields[0], fields[-1]), 2 * bias - 1)
    scale = (2 * bias - field << digits).bitcast(dtype)
    return [*(part * scale for part in parts), (field - bias).astype("int64") + exponent]


def fold(build: ir.Builder, term: Term, dtype: str, operands: Sequence[Element]) -> Element:
    """An unrolled reduction. It goes from left to right, so a product needs no scaling."""
    monoid = replace(Monoid.of(term, dtype), scaled=False)
    states = [
        monoid.lift(operand, build.const(at, term.dtype) if monoid.position else None)
        for at, operand in enumerate(operands)
    ]
    state = monoid.identity(build) if monoid.from_zero else states.pop(0)
    for other in states:
        state = monoid.combine(state, other, in_order=True)
    return monoid.lower(state)


class Running:
    """Values that a loop carries, such as a state."""

    def __init__(self, build: ir.Builder, start: Iterable[ir.Value], name: str = "running") -> None:
        self.variables = [build.variable(part, name=name) for part in start]

    @property
    def value(self) -> State:
        return [variable.value for variable in self.variables]

    @value.setter
    def value(self, state: Sequence[ir.Value]) -> None:
        for variable, part in zip(self.variables, state, strict=True):
            variable.value = part


class PartArrays:
    """An array for each part of a state or an element. `declare` is a builder's `register` or `local`."""

    def __init__(self, declare: Callable[..., ir.Array], name: str, dtypes: Sequence[str], size: int) -> None:
        self.arrays = [declare(name, dtype, size) for dtype in dtypes]

    def load(self, at: ir.Value, lanes: int = 1, *, aligned: bool = False) -> State:
        return [array.load(at, lanes, aligned=aligned) for array in self.arrays]

    def store(self, at: ir.Value, state: Sequence[ir.Value], *, aligned: bool = False) -> None:
        for array, part in zip(self.arrays, state, strict=True):
            array.store(at, part, aligned=aligned)


class Accumulator:
    """A work-item's running result.

    A float sum has two levels. Elements are added plainly to the lower, and `flush` moves that to the upper,
    leaving behind what rounding lost. So the error is that of the few additions between flushes, however
    long the row is. A short row needs no upper level.
    """

    def __init__(self, build: ir.Builder, monoid: Monoid, lanes: int, is_short: bool) -> None:
        self.monoid, start = monoid, monoid.identity(build, lanes)
        self.needs_flush = monoid.op == "add" and monoid.part.kind == "f" and not is_short
        self._lower = Running(build, start, "partial")
        self._upper = Running(build, start if self.needs_flush else [], "total")
        self.variables = self._lower.variables + self._upper.variables

    def add(self, operands: Sequence[Element], where: ir.Value | None = None) -> None:
        old = self._lower.value
        new = self.monoid.combine(old, self.monoid.lift(*operands), in_order=True)
        self._lower.value = new if where is None else select_state(where, new, old)

    def flush(self) -> None:
        for lower, upper in zip(self._lower.variables, self._upper.variables, strict=False):
            before, block = upper.value, lower.value
            upper.value = after = before + block
            lost = block - (after - before)
            lower.value = ir.select(abs(lost) < math.inf, lost, 0)

    def state(self) -> State:
        if not self.needs_flush:
            return self._lower.value
        return [a.value + b.value for a, b in zip(self._upper.variables, self._lower.variables, strict=True)]
