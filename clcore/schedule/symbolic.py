"""Integers that record what the planner does with them, so that one plan can serve many shapes.

The planner runs on `Size`s in place of ints. Arithmetic gives further `Size`s, each with its formula.
Whatever looks at a value, as a comparison or `int()` does, leaves a guard: a range in which that value must
stay. For any inputs that pass every guard, the planner would take the same path, so the formulas give its
plan. A schedule need not know of this, but its plans serve more shapes if it uses the functions of sizes.py.
"""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from clcore.schedule.graph import Edge, Graph

LOWEST, HIGHEST = -(1 << 63), (1 << 63) - 1

# What a formula can do. array/core/size_formulas.pyx does the same in 64 bits.
OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "lshift": operator.lshift,
    "rshift": operator.rshift,
    "and": operator.and_,
    "or": operator.or_,
    "less": lambda a, b: int(a < b),
    "equal": lambda a, b: int(a == b),
    "min": min,
    "max": max,
    "gcd": math.gcd,
    "bit_length": lambda a, _: a.bit_length(),
    "isqrt": lambda a, _: math.isqrt(a),
}
_IDENTITIES = {"add": 0, "sub": 0, "mul": 1, "floordiv": 1}
_HASHED_BY_VALUE = 4


class Formula(NamedTuple):
    """Its operands are the numbers of earlier formulas, or else a constant's value or an input's position."""

    operation: str  # One of OPERATIONS, "constant" or "input".
    first: int
    second: int
    low: int
    high: int


def apply(operation: str, a: Any, b: Any = 0) -> Any:
    """An operation on ints or Sizes, which looks at neither value."""
    if type(b) is not Size:
        if type(a) is not Size:
            return OPERATIONS[operation](a, b)
        if _IDENTITIES.get(operation) == b:
            return a
        if operation == "mul" and b == 0:
            return 0
        b = a.trace.constant(int(b))
    elif type(a) is not Size:
        if operation in ("add", "mul"):
            return apply(operation, b, a)
        a = b.trace.constant(int(a))
    key = operation, a.number, b.number
    found = a.trace.known.get(key)
    return a.trace.add(key, OPERATIONS[operation](a.value, b.value)) if found is None else found


def _operator(operation: str) -> tuple[Callable[[Size, Any], Any], Callable[[Size, Any], Any]]:
    """A method and its reflection. With an operand that is no integer, or no formula, the size is pinned."""
    function = getattr(operator, f"__{operation}__")
    kinds = (Size, int) if operation in OPERATIONS else ()

    def method(self: Size, other: Any) -> Any:
        return apply(operation, self, other) if isinstance(other, kinds) else function(int(self), other)

    def reflected(self: Size, other: Any) -> Any:
        return apply(operation, other, self) if isinstance(other, kinds) else function(other, int(self))

    return method, reflected


class Size:
    """An integer with the formula that made it, and the range in which it must stay."""

    __slots__ = ("formula", "high", "low", "number", "trace", "value")

    def __init__(self, trace: Trace, formula: tuple[str, int, int], value: int) -> None:
        self.trace, self.formula, self.value, self.number = trace, formula, value, len(trace.known)
        self.low, self.high = LOWEST, HIGHEST

    def restrict(self, low: int, high: int) -> None:
        self.low, self.high = max(self.low, low), min(self.high, high)

    def __index__(self) -> int:
        """Pins the size: the plan then holds only for this value."""
        self.low = self.high = self.value
        return self.value

    def __lt__(self, other: Any) -> bool:
        if type(other) is Size:
            return other is not self and bool(apply("less", self, other))
        if abs(other) != math.inf:
            if self.value < other:
                self.high = min(self.high, math.ceil(other) - 1)
            else:
                self.low = max(self.low, math.ceil(other))
        return bool(self.value < other)

    def __gt__(self, other: Any) -> bool:
        if type(other) is Size:
            return other < self
        return other < 0 if abs(other) == math.inf else not self < math.floor(other) + 1

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __eq__(self, other: object) -> bool:
        if type(other) is Size:
            return other is self or bool(apply("equal", self, other))
        if not isinstance(other, int):
            return hasattr(other, "__float__") and int(self) == other
        if self.value != other and self.low < other < self.high and self.formula[0] not in ("less", "equal"):
            return bool(apply("equal", self, other))
        return not (self < other or self > other)

    def __bool__(self) -> bool:
        return self != 0

    def __hash__(self) -> int:
        """Sizes hash alike, so that a dict compares them. Small ones must also meet equal constants."""
        return hash(int(self)) if abs(self) <= _HASHED_BY_VALUE else id(self.trace)

    def __neg__(self) -> Any:
        return apply("sub", 0, self)

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return apply("floordiv", self, other), apply("mod", self, other)

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return apply("floordiv", other, self), apply("mod", other, self)

    def bit_length(self) -> Any:
        return apply("bit_length", self)

    def __format__(self, form: str) -> str:
        return format(int(self), form) if self.trace.has_text else "?"

    def __repr__(self) -> str:
        return format(self)


for _name in (
    "add",
    "sub",
    "mul",
    "floordiv",
    "mod",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
    "truediv",
    "pow",
):
    for _prefix, _method in zip(("", "r"), _operator(_name), strict=True):
        setattr(Size, f"__{_prefix}{_name}__", _method)


class Trace:
    """The formulas of one run of the planner.

    Text that shows a size is needed only to look up tuning records, and pins that size. Without `has_text`
    every size prints as "?".
    """

    def __init__(self, has_text: bool = True) -> None:
        self.has_text = has_text
        self.known: dict[tuple[str, int, int], Size] = {}
        self.inputs: list[int] = []

    def add(self, formula: tuple[str, int, int], value: int) -> Size:
        size = self.known[formula] = Size(self, formula, value)
        return size

    def constant(self, value: int) -> Size:
        found = self.known.get(("constant", value, 0))
        return self.add(("constant", value, 0), value) if found is None else found

    def input(self, value: int) -> Any:
        """The next input. -1, 0 and 1 are part of a graph's structure, so they stay as they are."""
        if -1 <= value <= 1:
            return value
        self.inputs.append(value)
        size = self.add(("input", len(self.inputs) - 1, 0), value)
        size.restrict(*(2, HIGHEST) if value > 0 else (LOWEST, -2))
        return size

    def graph(self, graph: Graph) -> Graph:
        """The graph with inputs for its extents, offsets and strides, in the order that its key has them."""
        seen: dict[tuple[str, tuple[int, ...]], tuple[Any, ...]] = {}

        def traced(role: str, values: tuple[int, ...]) -> tuple[Any, ...]:
            """Most nodes repeat an earlier shape. Requiring that they go on doing so saves many formulas."""
            sizes = tuple([self.input(value) for value in values])
            first = seen.setdefault((role, values), sizes)
            return first if first == sizes else sizes

        nodes = []
        for node in graph.nodes:
            extent, domain, kept = self.input(node.extent), traced("domain", node.domain), len(node.shape)
            edges = []
            for source, strides, offset in node.inputs:
                start = self.input(offset)
                edges.append(Edge(source, traced("strides", strides), start))
            nodes.append(
                node._replace(shape=domain[:kept], reduced=domain[kept:], inputs=tuple(edges), extent=extent)
            )
        return Graph(tuple(nodes), graph.outputs)

    def formulas(self, results: Iterable[Size]) -> tuple[list[Formula], list[int]]:
        """Those that the results and the ranges need, and the number of each result among them."""
        sizes, wanted = list(self.known.values()), [size.number for size in results]
        needed = set(wanted)
        for size in reversed(sizes):
            if size.number in needed or (size.low, size.high) != (LOWEST, HIGHEST):
                needed.update(
                    (size.number, *size.formula[1:]) if size.formula[0] in OPERATIONS else [size.number]
                )
        numbers = {old: new for new, old in enumerate(sorted(needed))}
        found = []
        for size in [sizes[old] for old in numbers]:
            operation, first, second = size.formula
            operands = (numbers[first], numbers[second]) if operation in OPERATIONS else (first, second)
            found.append(Formula(operation, *operands, size.low, size.high))
        return found, [numbers[old] for old in wanted]


def value_of(number: Any) -> Any:
    """A Size's value in this trace, which does not pin it, or any other number as it is."""
    return number.value if type(number) is Size else number


def replaced(value: Any, convert: Callable[[Size], int] = int) -> Any:
    """Plain data with an int for each Size in it. By default that pins the size."""
    if type(value) is Size:
        return convert(value)
    if isinstance(value, tuple | list):
        items: Sequence[Any] = [replaced(each, convert) for each in value]
        return getattr(type(value), "_make", type(value))(items)
    if hasattr(value, "__dataclass_fields__") and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return dataclasses.replace(value, **{name: replaced(getattr(value, name), convert) for name in names})
    return value
