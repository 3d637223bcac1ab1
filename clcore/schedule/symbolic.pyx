"""Integers that record what the planner does with them, so that one plan can serve many shapes.

The planner runs on `Size`s in place of ints. Arithmetic gives further `Size`s, each with its formula.
Whatever looks at a value, as a comparison or `int()` does, leaves a guard: a range in which that value must
stay. For any inputs that pass every guard, the planner would take the same path, so the formulas give its
plan. A schedule need not know of this, but its plans serve more shapes if it uses the functions of sizes.py.
"""

cimport cython

import dataclasses
import math
import operator
from collections import namedtuple

from clcore.schedule.graph import Edge, Graph

cdef object LOWEST = -0x8000000000000000, HIGHEST = 0x7FFFFFFFFFFFFFFF

# What a formula can do. array/core/size_formulas.pyx does the same in 64 bits.
OPERATIONS = {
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
cdef dict _IDENTITIES = {"add": 0, "sub": 0, "mul": 1, "floordiv": 1}
_HASHED_BY_VALUE = 4

# The operation is one of OPERATIONS, "constant" or "input". The operands are the numbers of earlier formulas,
# or else a constant's value or an input's position.
Formula = namedtuple("Formula", "operation first second low high")


cpdef apply(str operation, a, b=0):
    """An operation on ints or Sizes, which looks at neither value."""
    if not isinstance(b, _Size):
        if not isinstance(a, _Size):
            return OPERATIONS[operation](a, b)
        if _IDENTITIES.get(operation) == b:
            return a
        if operation == "mul" and b == 0:
            return 0
        b = (<_Size>a).trace.constant(int(b))
    elif not isinstance(a, _Size):
        if operation in ("add", "mul"):
            return apply(operation, b, a)
        a = (<_Size>b).trace.constant(int(a))
    cdef _Size first = <_Size>a, second = <_Size>b
    key = operation, first.number, second.number
    found = first.trace.known.get(key)
    return first.trace.add(key, OPERATIONS[operation](first.value, second.value)) if found is None else found


def _operator(operation):
    """A method and its reflection. With an operand that is no integer, or no formula, the size is pinned."""
    function = getattr(operator, f"__{operation}__")
    kinds = (Size, int) if operation in OPERATIONS else ()

    def method(self, other):
        return apply(operation, self, other) if isinstance(other, kinds) else function(int(self), other)

    def reflected(self, other):
        return apply(operation, other, self) if isinstance(other, kinds) else function(other, int(self))

    return method, reflected


cdef class _Size:
    cdef readonly Trace trace
    cdef readonly tuple formula
    cdef readonly object value, number, low, high

    cpdef restrict(self, low, high):
        self.low, self.high = max(self.low, low), min(self.high, high)

    cdef bint is_below(self, bound) except -1:
        """Compare with an int, and require the same answer of any other value."""
        if self.value < bound:
            self.high = min(self.high, bound - 1)
            return True
        self.low = max(self.low, bound)
        return False

    def __index__(self):
        """Pins the size: the plan then holds only for this value."""
        self.low = self.high = self.value
        return self.value

    def __lt__(self, other):
        if type(other) is int:
            return self.is_below(other)
        if isinstance(other, _Size):
            return other is not self and bool(apply("less", self, other))
        return other > 0 if abs(other) == math.inf else self.is_below(math.ceil(other))

    def __gt__(self, other):
        if type(other) is int:
            return not self.is_below(other + 1)
        if isinstance(other, _Size):
            return other < self
        return other < 0 if abs(other) == math.inf else not self.is_below(math.floor(other) + 1)

    def __le__(self, other):
        return not self > other

    def __ge__(self, other):
        return not self < other

    def __eq__(self, other):
        if isinstance(other, _Size):
            return other is self or bool(apply("equal", self, other))
        if not isinstance(other, int):
            return hasattr(other, "__float__") and int(self) == other
        if self.value != other and self.low < other < self.high and self.formula[0] not in ("less", "equal"):
            return bool(apply("equal", self, other))
        return not self.is_below(other) and self.is_below(other + 1)

    def __bool__(self):
        return not self == 0

    def __hash__(self):
        """Sizes hash alike, so that a dict compares them. Small ones must also meet equal constants."""
        return hash(int(self)) if abs(self) <= _HASHED_BY_VALUE else id(self.trace)

    def __neg__(self):
        return apply("sub", 0, self)

    def __abs__(self):
        return -self if self < 0 else self

    def __divmod__(self, other):
        return apply("floordiv", self, other), apply("mod", self, other)

    def __rdivmod__(self, other):
        return apply("floordiv", other, self), apply("mod", other, self)

    def bit_length(self):
        return apply("bit_length", self)

    def __format__(self, form):
        return format(int(self), form) if self.trace.has_text else "?"

    def __repr__(self):
        return format(self)


class Size(_Size):
    """An integer with the formula that made it, and the range in which it must stay."""

    __slots__ = ()


for _name in "add sub mul floordiv mod lshift rshift and or xor truediv pow".split():
    for _prefix, _method in zip(("", "r"), _operator(_name), strict=True):
        setattr(Size, f"__{_prefix}{_name}__", _method)


@cython.final
cdef class Trace:
    """The formulas of one run of the planner.

    Text that shows a size is needed only to look up tuning records, and pins that size. Without `has_text`
    every size prints as "?".
    """

    cdef bint has_text
    cdef dict known
    cdef readonly list inputs

    def __init__(self, has_text=True):
        self.has_text, self.known, self.inputs = has_text, {}, []

    cpdef _Size add(self, tuple formula, value):
        cdef _Size size = Size()
        size.trace, size.formula, size.value, size.number = self, formula, value, len(self.known)
        size.low, size.high = LOWEST, HIGHEST
        self.known[formula] = size
        return size

    cpdef constant(self, value):
        found = self.known.get(("constant", value, 0))
        return self.add(("constant", value, 0), value) if found is None else found

    cpdef input(self, value):
        """The next input. -1, 0 and 1 are part of a graph's structure, so they stay as they are."""
        if -1 <= value <= 1:
            return value
        self.inputs.append(value)
        size = self.add(("input", len(self.inputs) - 1, 0), value)
        size.low, size.high = (2, HIGHEST) if value > 0 else (LOWEST, -2)
        return size

    def graph(self, graph):
        """The graph with inputs for its extents, offsets and strides, in the order that its key has them."""
        seen = {}

        def traced(role, values):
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

    def formulas(self, results):
        """Those that the results and the ranges need, and the number of each result among them."""
        cdef _Size size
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


def value_of(number):
    """A Size's value in this trace, which does not pin it, or any other number as it is."""
    return number.value if type(number) is Size else number


cpdef replaced(value, convert=int):
    """Plain data with an int for each Size in it. By default that pins the size."""
    if isinstance(value, _Size):
        return convert(value)
    if value is None or type(value) in (int, str, bool):
        return value
    if isinstance(value, (tuple, list)):
        items = [replaced(each, convert) for each in value]
        return getattr(type(value), "_make", type(value))(items)
    if hasattr(value, "__dataclass_fields__") and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return dataclasses.replace(value, **{name: replaced(getattr(value, name), convert) for name in names})
    return value
