"""How each kind of reduction starts, takes an element and combines partial results."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from clcore import ir
from clcore.schedule.expression import Term
from clcore.schedule.math import elements
from clcore.schedule.math.elements import Element

# A partial result: an element's parts, then for argmax and argmin its position.
State: TypeAlias = list[ir.Value]

POSITIONS = {"argmax": "maximum", "argmin": "minimum"}

_IDENTITIES: dict[str, Callable[[ir.DType], float]] = {
    "add": lambda dtype: 0,
    "multiply": lambda dtype: 1,
    "maximum": lambda dtype: -math.inf if dtype.kind == "f" else dtype.limits[0],
    "minimum": lambda dtype: math.inf if dtype.kind == "f" else dtype.limits[1],
    "fmax": lambda dtype: math.nan if dtype.kind == "f" else dtype.limits[0],
    "fmin": lambda dtype: math.nan if dtype.kind == "f" else dtype.limits[1],
    "bitwise_and": lambda dtype: -1 if dtype.kind == "i" else dtype.limits[1],
    "bitwise_or": lambda dtype: 0,
    "bitwise_xor": lambda dtype: 0,
}


def identity(build: ir.Builder, op: str, dtypes: Sequence[str], lanes: int = 1) -> State:
    """The state that changes nothing, for operands of these dtypes."""
    dtype = ir.as_dtype(elements.part_dtype(dtypes[0]))
    number = _IDENTITIES[POSITIONS.get(op, op)](dtype)
    numbers = [number, 0 if op == "multiply" else number][: elements.part_count(dtypes[0])]
    # If nothing beats the identity then all elements equal it, and the first of them is the answer.
    positions = [build.const(0, name, lanes) for name in dtypes[1:]]
    return [build.const(each, dtype, lanes) for each in numbers] + positions


def state_of(operands: Sequence[Element]) -> State:
    return [part for operand in operands for part in elements.parts(operand)]


def result_of(op: str, state: State) -> Element:
    return state[-1] if op in POSITIONS else elements.join(state)


def combine(op: str, a: State, b: State, *, in_order: bool = False) -> State:
    """Two partial results as one. `in_order` promises that all of `a` came before `b`."""
    if op not in POSITIONS:
        return elements.parts(elements.apply(op, [elements.join(a), elements.join(b)]))
    x, y = elements.join(a[:-1]), elements.join(b[:-1])

    def beats(old: Element, new: Element) -> ir.Value:
        stays = elements.apply("greater_equal" if op == "argmax" else "less_equal", [old, new])
        return ~(elements.real(stays) | elements.real(elements.apply("isnan", [old])))

    takes = beats(x, y) if in_order else beats(x, y) | (~beats(y, x) & (b[-1] < a[-1]))
    return [ir.select(takes, new, old) for old, new in zip(a, b, strict=True)]


def combine_all(op: str, states: list[State]) -> State:
    """A power of two of partial results, half against half."""
    while half := len(states) // 2:
        states = [combine(op, states[at], states[at + half]) for at in range(half)]
    return states[0]


def combine_lanes(op: str, state: State) -> State:
    while half := state[0].lanes // 2:
        state = combine(op, [part[:half] for part in state], [part[half:] for part in state])
    return state


def fold(build: ir.Builder, term: Term, operands: Sequence[Element]) -> Element:
    op = str(term.attribute)
    states = [
        state_of([operand, build.const(at, term.dtype)] if op in POSITIONS else [operand])
        for at, operand in enumerate(operands)
    ]
    # NumPy's sums start from 0, which shows in the sum of negative zeros.
    state = identity(build, op, [term.dtype]) if op == "add" else states.pop(0)
    for other in states:
        state = combine(op, state, other, in_order=True)
    return result_of(op, state)


class Accumulator:
    """A work-item's running result.

    A float sum has two levels. Elements are added plainly to the lower, and `flush` moves that to the upper,
    leaving behind what rounding lost. So the error is that of the few additions between flushes, however
    long the row is. A short one needs no upper level.
    """

    def __init__(self, build: ir.Builder, op: str, dtypes: Sequence[str], lanes: int, is_short: bool) -> None:
        self.op, self.lanes = op, lanes
        self._identity = identity(build, op, dtypes, lanes)
        self._lower = [build.variable(part, name="partial") for part in self._identity]
        self.needs_flush = op == "add" and self._identity[0].dtype.kind == "f" and not is_short
        self._upper = [build.variable(part, name="total") for part in self._identity if self.needs_flush]

    def add(self, operands: Sequence[Element], where: ir.Value | None = None) -> None:
        old = [variable.value for variable in self._lower]
        new = combine(self.op, old, state_of(operands), in_order=True)
        for variable, before, after in zip(self._lower, old, new, strict=True):
            variable.value = after if where is None else ir.select(where, after, before)

    @property
    def variables(self) -> list[ir.Variable]:
        return self._lower + self._upper

    def flush(self) -> None:
        for lower, upper in zip(self._lower, self._upper, strict=False):
            before, block = upper.value, lower.value
            upper.value = after = before + block
            lost = block - (after - before)
            lower.value = ir.select(abs(lost) < math.inf, lost, 0)

    def state(self) -> State:
        if self.needs_flush:
            return [upper.value + lower.value for lower, upper in zip(self._lower, self._upper, strict=True)]
        return [variable.value for variable in self._lower]
