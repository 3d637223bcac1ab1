"""Writes the C expression for each op that has a result."""

from __future__ import annotations

import re

from clcore.codegen import syntax
from clcore.codegen.preamble import Preamble
from clcore.codegen.syntax import PREFIX, WIDTHS, Expression, c_cast, c_type, call, infix, prefix
from clcore.ir.dtypes import BOOL, SIGNED, DType
from clcore.ir.kernel import Op
from clcore.ir.ranges import Ranges
from clcore.ir.table import ATOMICS, ELEMENTWISE

SPACES = {"buffer": "global", "local": "local", "register": "private"}

_NEGATIVE_INTEGER = re.compile(r"-\d+L?")
_WRAPPING = frozenset({"+", "-", "*", "<<"})
_DIVISIONS = {"truncate_divide": "/", "fmod": "%"}
_SHIFTS = {"left_shift": "<<", "right_shift": ">>"}


def _convert(operand: Expression, dtype: DType, lanes: int) -> Expression:
    return (
        c_cast(c_type(dtype), operand) if lanes == 1 else call(f"convert_{c_type(dtype, lanes)}", [operand])
    )


def _truth(test: Expression, lanes: int) -> Expression:
    """Convert the result of a C comparison to 0 or 1. In a vector, OpenCL C gives -1 for true."""
    return test if lanes == 1 else _convert(prefix("-", test), BOOL, lanes)


def _zero(dtype: DType, lanes: int) -> Expression:
    return Expression("0") if lanes == 1 else Expression(f"({c_type(dtype, lanes)})0", PREFIX)


def element(array: Expression, index: Expression, offset: int = 0) -> Expression:
    start = f"(&{array.text}[{index.text}])[{offset}]" if offset else f"{array.text}[{index.text}]"
    return Expression(start)


def aligned_vector(declaration: Op, array: Expression, index: Expression, lanes: int) -> Expression:
    const = "const " * declaration.attr.readonly
    pointer = f"{SPACES[declaration.code]} {const}{c_type(declaration.dtype, lanes)} *"
    return Expression(f"*({pointer})&{element(array, index).text}", PREFIX)


class Expressions:
    def __init__(self, ranges: Ranges, preamble: Preamble) -> None:
        self.ops, self.bounds, self.exact, self.preamble = ranges.ops, ranges.bounds, ranges.exact, preamble

    def of(self, position: int, args: list[Expression]) -> Expression:
        op = self.ops[position]
        if op.code in ELEMENTWISE:
            return self._elementwise(position, op, args)
        match op.code:
            case "const":
                scalar = syntax.literal(op.dtype, op.attr)
                return scalar if op.lanes == 1 else syntax.vector(op.dtype, op.lanes, [scalar])
            case "load":
                return self._load(op, *args)
            case "read" | "assume":
                return args[0]
            case "cast":
                return self._cast(self.ops[op.args[0]].dtype, op.dtype, op.lanes, args[0])
            case "bitcast":
                source, wanted = self.ops[op.args[0]], c_type(op.dtype, op.lanes)
                return args[0] if c_type(source.dtype, source.lanes) == wanted else call(f"as_{wanted}", args)
            case "vectorize":
                return syntax.vector(op.dtype, op.lanes, args[:1] if len(set(op.args)) == 1 else args)
            case "devectorize":
                return syntax.lane(args[0], op.attr)
            case "shuffle":
                return call(self.preamble.shuffle(), [*args, Expression(str(op.attr))])
            case "unordered_reduce":
                return call(
                    self.preamble.reduction(op.attr[0], op.dtype), [*args, Expression(str(op.attr[1]))]
                )
            case "match":
                return call(self.preamble.match(op.attr), args)
            case "wmma":
                return call(self.preamble.wmma(self.ops[op.args[0]].dtype), args)
            case "load_matrices":
                return call(self.preamble.load_matrices(op.attr), [prefix("&", element(args[0], args[1]))])
        assert op.code in ATOMICS, op
        function = self.preamble.atomic(op.code, op.dtype, SPACES[self.ops[op.args[0]].code])
        return call(function, [prefix("&", element(args[0], args[1])), *args[2:]])

    def _load(self, op: Op, array: Expression, index: Expression, *masked: Expression) -> Expression:
        if op.lanes == 1:
            value = element(array, index)
        elif op.attr:
            value = aligned_vector(self.ops[op.args[0]], array, index, op.lanes)
        elif op.lanes in WIDTHS:
            value = Expression(f"vload{op.lanes}(0, &{element(array, index).text})")
        else:
            value = syntax.vector(
                op.dtype, op.lanes, [element(array, index, lane) for lane in range(op.lanes)]
            )
        if op.dtype is BOOL:
            value = _truth(infix("!=", value, _zero(BOOL, op.lanes)), op.lanes)
        return self._choice(op, masked[0], value, masked[1]) if masked else value

    def _choice(self, op: Op, condition: Expression, a: Expression, b: Expression) -> Expression:
        return self._demoted(op, syntax.choice(condition, a, b))

    def _demoted(self, op: Op, value: Expression) -> Expression:
        """Undo C's promotion of narrow scalars to int."""
        narrow = op.lanes == 1 and op.dtype.bits < 32 and op.dtype is not BOOL
        return c_cast(c_type(op.dtype), value) if narrow else value

    def _cast(self, source: DType, dtype: DType, lanes: int, value: Expression) -> Expression:
        if source.is_half or dtype.is_half:
            return call(self.preamble.half_conversion(source, dtype, lanes), [value])
        if dtype is BOOL:
            return _truth(infix("!=", value, _zero(source, lanes)), lanes)
        if source.kind == "f" and dtype.is_integer:
            return call(self.preamble.saturation(source, dtype, lanes), [value])
        return _convert(value, dtype, lanes)

    def _unguarded(self, op: Op) -> str | None:
        """Return C's plain operator if the second operand's bounds show that no guard is needed."""
        low, high = self.bounds[op.args[1]]
        if op.code in _DIVISIONS:
            return _DIVISIONS[op.code] if low > 0 or high < -1 else None
        return _SHIFTS[op.code] if low >= 0 and high < op.dtype.bits else None

    def _elementwise(self, position: int, op: Op, args: list[Expression]) -> Expression:
        row, dtype = ELEMENTWISE[op.code], self.ops[op.args[op.code == "select"]].dtype
        form = row.c[dtype.kind]
        if dtype.is_integer and (op.code in _DIVISIONS or op.code in _SHIFTS):
            form = self._unguarded(op) or form
        if form == "?":
            condition = args[0]
            if self.ops[op.args[0]].lanes > 1:  # C needs a mask as wide as the lanes, and tests its top bits.
                condition = prefix("-", _convert(condition, SIGNED[dtype.bits], op.lanes))
            return self._choice(op, condition, args[1], args[2])
        if form[-1] == ";":
            return call(self.preamble.elementwise(op.code, dtype, op.lanes), args)
        if form[0].isalpha():
            value = call(self.preamble.built_in(form, dtype, op.lanes, row.operands), args)
            return _truth(value, op.lanes) if row.result == "B" else value
        if form == "+" and _NEGATIVE_INTEGER.fullmatch(args[1].text):  # Folding turns x - 1 into x + -1.
            form, args = "-", [args[0], Expression(args[1].text[1:])]
        if form in _WRAPPING and dtype.is_integer and self._may_overflow(position, op, form):
            return self._wrapping(op, form, args)
        value = prefix(form, args[0]) if len(args) == 1 else infix(form, args[0], args[1])
        return _truth(value, op.lanes) if row.result == "B" or form == "!" else self._demoted(op, value)

    def _may_overflow(self, position: int, op: Op, operator: str) -> bool:
        """Whether C would compute this in a signed type that might overflow, which is undefined."""
        if op.dtype.kind == "u" and (op.lanes > 1 or op.dtype.bits >= 32):
            return False
        return not self.exact[position] or (operator == "<<" and self.bounds[op.args[0]][0] < 0)

    def _wrapping(self, op: Op, operator: str, args: list[Expression]) -> Expression:
        wide, own = syntax.wrapping_type(op.dtype, op.lanes), c_type(op.dtype, op.lanes)
        if op.lanes > 1:
            operands = [arg.unsigned or call(f"as_{wide}", [arg]) for arg in args]
        else:  # One unsigned operand is enough, because C converts the other.
            operands = [arg.unsigned or arg for arg in args]
            if operator == "<<" or not any(arg.unsigned for arg in args):
                operands = [args[0].unsigned or c_cast(wide, args[0]), *args[1:]]
        unsigned = prefix(operator, operands[0]) if len(args) == 1 else infix(operator, *operands)
        value = c_cast(own, unsigned) if op.lanes == 1 else call(f"as_{own}", [unsigned])
        return Expression(value.text, value.level, unsigned)
