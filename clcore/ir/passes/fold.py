"""Constant folding and index simplification.

Floats are folded only where every device must give the same bits, and are never rearranged. Integers wrap, so
sums may be reassociated freely. Constants move to the end of a sum, so that neighbouring addresses share the
rest of it as a common subexpression.
"""

from __future__ import annotations

import numpy as np

from clcore.ir.dtypes import BOOL, DType, encode, holds, wrap
from clcore.ir.kernel import OPENERS, Kernel, Op, block_ends, renumber
from clcore.ir.pure_ops import compute_op
from clcore.ir.ranges import MAX_LOCAL_SIZE, Ranges
from clcore.ir.table import ELEMENTWISE, ROLES

_AND, _OR = ("bitwise_and", "logical_and"), ("bitwise_or", "logical_or")
_COMMUTATIVE = frozenset({"add", "multiply", "bitwise_xor", *_AND, *_OR})
_ZERO_IS_NEUTRAL = frozenset({"add", "subtract", "bitwise_xor", "left_shift", "right_shift", *_OR})
_ONE_IS_NEUTRAL = frozenset({"multiply", "floor_divide", "truncate_divide", "power"})
_TRUNCATING = {"floor_divide": "truncate_divide", "remainder": "fmod"}
_MAX_TERMS = 8  # A division examines only this many terms of a sum, which keeps the pass linear.


def fold(kernel: Kernel, max_work_group_size: int = MAX_LOCAL_SIZE) -> Kernel:
    folder = _Folder(kernel.local_size, max_work_group_size)
    ends = block_ends(kernel.ops)
    moved = [-1] * len(kernel.ops)
    removed: list[bool] = []  # For each open block, whether it is an `if` with a constant condition.
    position = 0
    with np.errstate(all="ignore"):
        while position < len(kernel.ops):
            op = renumber(kernel.ops[position], moved)
            if ROLES[op.code] != "control":
                moved[position] = folder.add(op)
            elif op.code == "if" and (condition := folder.constant(op.args[0])) is not None:
                if not condition:
                    position = ends[position]
                if kernel.ops[position].code != "end":
                    removed.append(True)
            elif op.code in ("else", "end") and removed[-1]:
                position = ends.get(position, position)
                removed.pop()
            elif op.code != "break_if" or folder.constant(op.args[0]) != 0:
                moved[position] = folder.append(op)
                if op.code in OPENERS:
                    removed.append(False)
                elif op.code == "end":
                    removed.pop()
            position += 1
    return kernel._with(folder.ops)


class _Folder(Ranges):
    def constant(self, position: int) -> int | None:
        op = self.ops[position]
        return op.attr if op.code == "const" else None

    def add(self, op: Op) -> int:
        """Append `op` or a simpler equivalent, and return the position of its value."""
        simpler = self._simplify(op) if op.args else None
        if simpler is not None:
            return simpler
        position = self.append(op)
        low, high = self.bounds[position]
        if low == high and ROLES[op.code] == "pure":
            self.ops[position] = Op("const", op.dtype, op.lanes, (), low)
        return position

    def _const(self, like: Op, value: int) -> int:
        return self.append(Op("const", like.dtype, like.lanes, (), wrap(like.dtype, value)))

    def _make(self, code: str, like: Op, a: int, b: int) -> int:
        return self.add(Op(code, like.dtype, like.lanes, (a, b)))

    def _plus(self, like: Op, a: int, constant: int) -> int:
        return self._make("add", like, a, self._const(like, constant))

    def _simplify(self, op: Op) -> int | None:
        code, args, ops = op.code, op.args, self.ops
        first = ops[args[0]]
        if code == "load" and len(args) == 4 and (mask := self.constant(args[2])) is not None:
            return self.append(op._replace(args=args[:2])) if mask else args[3]
        if code == "assume":
            low, high = self.bounds[args[0]]
            return args[0] if op.attr[0] <= low and high <= op.attr[1] else None
        if ROLES[code] != "pure":
            return None
        if first.code == "const" and all(ops[arg].code == "const" for arg in args):
            return self._fold_constants(op)
        if code == "select":
            if first.code == "const":
                return args[1] if first.attr else args[2]
            return args[1] if args[1] == args[2] else None
        if code == "devectorize":
            return first.args[op.attr] if first.code == "vectorize" else None
        if code == "vectorize":
            whole = first.args[0] if first.code == "devectorize" else None
            if whole is None or ops[whole].lanes != op.lanes:
                return None
            intact = all(ops[arg] == first._replace(attr=lane) for lane, arg in enumerate(args))
            return whole if intact else None
        if code == "cast" or code == "bitcast":
            if first.code != code or ops[first.args[0]].dtype is not op.dtype:
                return None
            return first.args[0] if code == "bitcast" or _round_trips(op.dtype, first.dtype) else None
        if len(args) == 2 and op.dtype.kind != "f" and first.dtype is op.dtype:
            return self._integer(op)
        return None

    def _fold_constants(self, op: Op) -> int | None:
        if op.code in ELEMENTWISE and ELEMENTWISE[op.code].ulps and op.dtype.kind == "f":
            return None
        result = compute_op(op, [compute_op(self.ops[arg], ()) for arg in op.args])[0]
        if result.tobytes() != result[:1].tobytes() * op.lanes:
            return None
        return self._const(op, encode(op.dtype, result[0]))

    def _offset(self, position: int) -> tuple[int, int]:
        """Split a value into a base and a constant that is added to it."""
        op = self.ops[position]
        if op.code == "add" and (constant := self.constant(op.args[1])) is not None:
            return op.args[0], constant
        return position, 0

    def _integer(self, op: Op) -> int | None:
        code, (a, b) = op.code, op.args
        if code in _COMMUTATIVE and self.ops[a].code == "const":
            return self._make(code, op, b, a)
        constant = self.constant(b)
        if (
            (constant == 0 and code in _ZERO_IS_NEUTRAL)
            or (constant == 1 and code in _ONE_IS_NEUTRAL)
            or (constant == wrap(op.dtype, -1) and code in _AND)
        ):
            return a
        if op.dtype is BOOL:
            return b if constant is not None and (code in _AND or code in _OR) else None
        if code in _TRUNCATING:
            return self._division(op, constant)
        (a_low, a_high), (b_low, b_high) = self.bounds[a], self.bounds[b]
        if code in ("maximum", "minimum") and (a_high <= b_low or b_high <= a_low):
            return a if (a_high <= b_low) == (code == "minimum") else b
        # Regrouping an unsigned sum would turn x - 1 into an overflow, and lose its bounds.
        if op.dtype.kind == "i" and code in ("add", "subtract", "multiply"):
            return self._regroup(op, constant)
        return None

    def _regroup(self, op: Op, constant: int | None) -> int | None:
        a, a_offset = self._offset(op.args[0])
        if op.code == "multiply":
            inner = self.ops[a]
            if constant is None:
                return None
            if a_offset:
                return self._plus(op, self._make("multiply", op, a, op.args[1]), a_offset * constant)
            if inner.code == "multiply" and (factor := self.constant(inner.args[1])) is not None:
                return self._make("multiply", op, inner.args[0], self._const(op, factor * constant))
            return None
        sign = 1 if op.code == "add" else -1
        if constant is not None:
            return self._plus(op, a, a_offset + sign * constant) if a_offset or sign < 0 else None
        b, b_offset = self._offset(op.args[1])
        if sign < 0 and a == b:
            return self._const(op, a_offset - b_offset)
        if a_offset or b_offset:
            return self._plus(op, self._make(op.code, op, a, b), a_offset + sign * b_offset)
        return None

    def _division(self, op: Op, divisor: int | None) -> int | None:
        if divisor is None or divisor <= 0:
            unsigned = self.bounds[op.args[0]][0] >= 0 and self.bounds[op.args[1]][0] >= 0
            return self._make(_TRUNCATING[op.code], op, *op.args) if unsigned else None
        # (q * d + r) // d is q + r // d, and (q * d + r) % d is r % d, provided that nothing wraps.
        multiples, rest = self._split(op.args[0], divisor)
        reach = sum(max(-self.bounds[term][0], self.bounds[term][1]) for term in rest)
        if not multiples or reach > op.dtype.limits[1]:
            return self._divide(op, op.args[0], divisor)
        total = self._const(op, 0)
        for term in rest:
            total = self._make("add", op, total, term)
        total = self._divide(op, total, divisor)
        if op.code == "floor_divide":
            for term, factor in multiples:
                product = self._make("multiply", op, term, self._const(op, factor))
                total = self._make("add", op, product, total)
        return total

    def _split(self, position: int, divisor: int) -> tuple[list[tuple[int, int]], list[int]]:
        """Split a sum into its terms of the form value * factor * divisor, and the other terms."""
        multiples: list[tuple[int, int]] = []
        rest: list[int] = []
        pending = [position]
        while pending:
            position = pending.pop()
            op, exact = self.ops[position], self.exact[position]
            factor = self.constant(op.args[1]) if op.code == "multiply" and exact else None
            if op.code == "add" and exact and len(multiples) + len(rest) + len(pending) < _MAX_TERMS:
                pending += op.args
            elif factor is not None and factor % divisor == 0:
                multiples.append((op.args[0], factor // divisor))
            else:
                rest.append(position)
        return multiples, rest

    def _divide(self, op: Op, dividend: int, divisor: int) -> int:
        low, high = self.bounds[dividend]
        quotient = op.code == "floor_divide"
        if low >= 0 and high < divisor:
            return self._const(op, 0) if quotient else dividend
        if divisor.bit_count() == 1:
            code, operand = (
                ("right_shift", divisor.bit_length() - 1) if quotient else ("bitwise_and", divisor - 1)
            )
            return self._make(code, op, dividend, self._const(op, operand))
        args = dividend, self._const(op, divisor)
        if low >= 0:
            return self._make(_TRUNCATING[op.code], op, *args)
        return self.append(op._replace(args=args))


def _round_trips(dtype: DType, through: DType) -> bool:
    return (
        dtype is BOOL
        or holds(through, dtype)
        or (dtype.kind == through.kind == "f" and through.bits > dtype.bits)
    )
