"""Symbolic range analysis, which proves indices to be in bounds and finds the largest size of a temporary.

An integer is a linear form over atoms, which are the ops that are not sums or multiples of others. A fact is
a form that is not negative. Facts come from the ops as they are emitted, and last until their block ends. A
proof eliminates one atom at a time, the latest first.

A proof may end in a form that the host can compute, such as the difference of two arrays' sizes. If that is
not negative in the call being compiled, it becomes a precondition, which each launch checks on the host.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias

from clcore.ir.dtypes import BOOL
from clcore.ir.kernel import OPENERS, Op
from clcore.ir.ranges import MAX_LOCAL_SIZE, Bounds, Ranges
from clcore.lang.analysis.formulas import OPERATIONS, Formula, evaluate, formula

Form: TypeAlias = dict[int, int]  # The coefficient of each atom, by position.

ONE = -1  # The atom whose coefficient is the constant term.
_STEPS = 200  # For one proof.
_MODEST = 1 << 16  # A greater constant is too loose to size an array by.
# For each comparison: whether it makes the second operand the greater, and by how much at least.
_ORDER = {"less": (True, 1), "less_equal": (True, 0), "greater": (False, 1), "greater_equal": (False, 0)}


def combined(a: Form, m: int, b: Form, n: int) -> Form:
    """a * m + b * n."""
    return {atom: c for atom in a | b if (c := a.get(atom, 0) * m + b.get(atom, 0) * n)}


class Facts:
    def __init__(self, ops: Sequence[Op], local_size: tuple[int, int, int] | None) -> None:
        self._ops, self._ranges = ops, Ranges(local_size, MAX_LOCAL_SIZE)
        self.on_host: dict[int, Formula | None] = {}  # The ops that the host can compute too.
        self.copies: dict[int, int] = {}  # For an op that only renames a value, the original.
        self.junctions: dict[
            int, Op
        ] = {}  # For the result of a short circuit, the logical op that equals it.
        self._forms: dict[int, Form] = {}
        # By an atom: the facts in which it comes last. Also ("truth", op) and ("limit", atom).
        self._known: defaultdict[Any, list[Any]] = defaultdict(list)
        self._blocks: list[tuple[Op, list[Any]]] = [(Op("kernel"), [])]  # With the keys that each added to.
        self._condition = self._steps = 0
        self.preconditions: list[Formula] = []
        self.inputs: dict[Formula, int] | None = None  # Their present values, if preconditions are allowed.
        self._may_assume = False

    def bounds(self, position: int) -> Bounds:
        while len(self._ranges.ops) <= position:
            self._ranges.append(self._ops[len(self._ranges.ops)])
        return self._ranges.bounds[position]

    def form(self, position: int) -> Form:
        if position not in self._forms:
            self._forms[position] = self._linear(self.copies.get(position, position))
        return self._forms[position]

    def _linear(self, position: int) -> Form:
        (low, high), op = self.bounds(position), self._ops[position]
        if low == high:
            return {ONE: low} if low else {}
        if not self._ranges.exact[position] or op.dtype is BOOL:
            return {position: 1}
        if op.code in ("cast", "assume", "negative"):
            return combined(self.form(op.args[0]), -1 if op.code == "negative" else 1, {}, 0)
        if op.code in ("add", "subtract", "multiply"):
            a, b = map(self.form, op.args)
            if op.code != "multiply":
                return combined(a, 1, b, 1 if op.code == "add" else -1)
            for factor, other in ((a, b), (b, a)):
                if factor.keys() <= {ONE}:
                    return combined(other, factor.get(ONE, 0), {}, 0)
        return {position: 1}

    def difference(self, a: int, b: int, plus: int = 0) -> Form:
        """The form of op a less op b, plus a constant."""
        return combined(combined(self.form(a), 1, self.form(b), -1), 1, {ONE: plus}, 1)

    def cannot_wrap(self, position: int) -> bool:
        self.bounds(position)
        return self._ranges.exact[position] or self._ops[position].code == "floor_divide"

    def host_formula(self, position: int) -> Formula | None:
        if position not in self.on_host:
            op, found = self._ops[position], None
            if position in self.copies:
                found = self.host_formula(self.copies[position])
            elif op.code == "const" and op.dtype.kind == "i":
                found = op.attr
            elif op.code in OPERATIONS and op.dtype == "int64" and self.cannot_wrap(position):
                operands = [each for arg in op.args if (each := self.host_formula(arg)) is not None]
                found = formula(op.code, *operands) if len(operands) == 2 else None
            elif op.code == "cast" and op.dtype == "int64":
                found = self.host_formula(op.args[0])
            self.on_host[position] = found
        return self.on_host[position]

    # Learning

    def _add(self, key: Any, entry: Any) -> None:
        self._known[key].append(entry)
        self._blocks[-1][1].append(key)

    def _last(self, form: Form) -> int:
        """The atom to eliminate first. Those that the host knows are left until the end."""
        atoms = form.keys() - {ONE}
        return max(atoms, key=lambda atom: (self.host_formula(atom) is None, atom), default=ONE)

    def last_atom(self, position: int) -> int:
        return self._last(self.form(position))

    def _interval(self, atom: int) -> list[Form]:
        low, high = self.bounds(atom)
        return [{atom: 1, ONE: -low}, {atom: -1, ONE: high}]

    def learn(self, fact: Form) -> None:
        """Note that a form is not negative, and what that means for its other atoms."""
        while (atom := self._last(fact)) != ONE:
            self._add(atom, fact)
            bound = self._interval(atom)[fact[atom] > 0]
            if abs(bound[ONE]) > _MODEST:
                break
            fact = combined(fact, 1, bound, abs(fact[atom]))

    def limit(self, position: int, most: Formula | None) -> None:
        """Note the greatest value of an atom."""
        if most is not None:
            self._add(("limit", position), most)

    def _logical(self, condition: int) -> Op:
        condition = self.copies.get(condition, condition)
        return self.junctions.get(condition) or self._ops[condition]

    def _meaning(self, op: Op, truth: bool) -> list[Form] | None:
        """The facts that together say the same as a comparison of integers."""
        if len(op.args) != 2 or op.lanes > 1 or not self._ops[op.args[0]].dtype.is_integer:
            return None
        a, b = op.args
        if op.code in _ORDER:
            is_rising, gap = _ORDER[op.code]
            gap = gap if truth else 1 - gap
            return [self.difference(b, a, -gap) if is_rising == truth else self.difference(a, b, -gap)]
        is_equality = op.code == ("equal" if truth else "not_equal")
        return [self.difference(a, b), self.difference(b, a)] if is_equality else None

    def know(self, condition: int, truth: bool) -> None:
        op = self._logical(condition)
        self._add(("truth", condition), truth)
        if op.code.endswith(("_not", "_and" if truth else "_or")):
            for arg in op.args:
                self.know(arg, truth != op.code.endswith("_not"))
        for fact in self._meaning(op, truth) or ():
            self.learn(fact)

    def note(self, position: int) -> None:
        """Learn from the op that has just been emitted."""
        op = self._ops[position]
        if op.code == "end":
            self._end(position)
        elif op.code == "else":
            self._blocks.append((op._replace(args=(self._condition,)), []))
            self.know(self._condition, False)
        elif op.code in OPENERS:
            self._blocks.append((op, []))
        if op.code in ("if", "break_if"):
            self.know(op.args[0], op.code == "if")
        elif op.lanes == 1 and op.dtype.is_integer:
            self._note_integer(position, op)

    def _end(self, position: int) -> None:
        opener, keys = self._blocks.pop()
        for key in keys:
            self._known[key].pop()
        if opener.code in ("if", "else"):
            self._condition, last = opener.args[0], self._ops[position - 1]
            if last.code == "break_if" and self.bounds(last.args[0]) == (1, 1):  # Only the other arm goes on.
                self.know(self._condition, opener.code == "else")

    def _note_integer(self, position: int, op: Op) -> None:
        if op.code == "loop":  # Its step is positive.
            self.learn(self.difference(position, op.args[0]))
            self.learn(self.difference(op.args[1], position, -1))
        elif op.code in ("minimum", "maximum"):
            for arg in op.args:
                self.learn(self.difference(*(arg, position)[:: 1 if op.code == "minimum" else -1]))
        elif op.code == "remainder" and self.proves(combined(self.form(op.args[1]), 1, {ONE: -1}, 1)):
            self.learn(self.form(position))
            self.learn(self.difference(op.args[1], position, -1))
        elif op.code in ("floor_divide", "right_shift"):
            low, high = self.bounds(op.args[1])
            if low != high and self.proves(self.form(op.args[0])):
                self.learn(self.difference(op.args[0], position))
            if 0 < low == high < 1 << 30:
                divisor = low if op.code == "floor_divide" else 1 << min(low, 64)
                rest = combined(self.form(op.args[0]), 1, self.form(position), -divisor)
                self.learn(rest)
                self.learn(combined(rest, -1, {ONE: divisor - 1}, 1))

    # Proving

    def holds(self, condition: int, truth: bool = True, *, is_expected: bool = False) -> bool:
        """Whether a condition is sure to have this truth value here, if need be under preconditions.

        Unless that `is_expected`, they are made only for a condition that changes as the kernel runs.
        """
        if self._holds(condition, truth):
            return True
        facts = self._meaning(self._logical(condition), truth) or ()
        varies = any(atom != ONE and self.host_formula(atom) is None for fact in facts for atom in fact)
        if self.inputs is None or not (is_expected or varies):
            return False
        count, self._may_assume = len(self.preconditions), True
        is_proved, self._may_assume = self._holds(condition, truth), False
        if not is_proved:
            del self.preconditions[count:]
        return is_proved

    def _assume(self, form: Form) -> bool:
        assert self.inputs is not None
        if sum(abs(c) * max(map(abs, self.bounds(at))) for at, c in form.items() if at != ONE) > 1 << 61:
            return False
        terms = [formula("multiply", self.host_formula(at) or 0, c) for at, c in form.items() if at != ONE]
        precondition = formula("add", *terms, form.get(ONE, 0))
        if is_met := evaluate(precondition, self.inputs) >= 0:
            self.preconditions.append(precondition)
        return is_met

    def _holds(self, condition: int, truth: bool) -> bool:
        op = self._logical(condition)
        if truth in self._known["truth", condition] or self.bounds(condition) == (truth, truth):
            return True
        if op.code.endswith("_not"):
            return self._holds(op.args[0], not truth)
        if op.code.endswith(("_and", "_or")):
            each = all if op.code.endswith("_and") == truth else any
            return each(self._holds(arg, truth) for arg in op.args)
        facts = self._meaning(op, truth)
        return facts is not None and all(map(self.proves, facts))

    def proves(self, form: Form) -> bool:
        """Whether a form is sure not to be negative here."""
        self._steps = _STEPS
        return self._proves(form)

    def _proves(self, form: Form) -> bool:
        self._steps -= 1
        if sum(c if at == ONE else c * self.bounds(at)[c < 0] for at, c in form.items()) >= 0:
            return True
        if (atom := self._last(form)) == ONE or self._steps < 0:
            return False
        if self._may_assume and self.host_formula(atom) is not None:
            return self._assume(form)
        c, op = form[atom], self._ops[atom]
        for fact in (*reversed(self._known[atom]), *self._interval(atom)):
            if fact[atom] * c > 0 and self._proves(combined(form, abs(fact[atom]), fact, -abs(c))):
                return True
        if op.code in ("select", "minimum" if c > 0 else "maximum"):
            return all(self._proves(combined(form, 1, self.difference(x, atom), c)) for x in op.args[-2:])
        return False

    def most(self, form: Form) -> Formula | None:
        """An upper bound that the host can compute, or None. It is a constant if a modest one is known."""
        self._steps = _STEPS
        return self._most(form)

    def _most(self, form: Form) -> Formula | None:
        self._steps -= 1
        high = sum(c if at == ONE else c * self.bounds(at)[c > 0] for at, c in form.items())
        if (atom := self._last(form)) == ONE or self._steps < 0:
            return high if atom == ONE else None
        c, found = form[atom], list[Formula | None]([high] if high <= _MODEST else [])
        own = self.host_formula(atom)
        for most in [own] if own is not None else self._known["limit", atom][: c > 0]:
            if (rest := self._most(combined(form, 1, {atom: c}, -1))) is not None:
                # A bound that fell with each turn of a loop would never settle.
                rest = max(rest, 0) if isinstance(rest, int) and own is None else rest
                found.append(formula("add", formula("multiply", most, c), rest))
        has_floor = c < 0 and self.bounds(atom)[0] > -_MODEST
        for fact in (*reversed(self._known[atom]), *self._interval(atom)[:has_floor]) if own is None else ():
            if (
                fact[atom] * c < 0
                and (most := self._most(combined(form, abs(fact[atom]), fact, abs(c)))) is not None
            ):
                found.append(most if abs(fact[atom]) == 1 else formula("maximum", most, 0))
        if own is None and c > 0 and not any(found) and self._ops[atom].code in ("maximum", "select"):
            arms = [
                self._most(combined(form, 1, self.difference(x, atom), c)) for x in self._ops[atom].args[-2:]
            ]
            found.append(None if None in arms else formula("maximum", *arms))  # type: ignore[arg-type]
        constant = min([each for each in found if isinstance(each, int)], default=None)
        if constant is not None and constant <= _MODEST:
            return constant
        return next(
            (each for each in found if isinstance(each, tuple)),
            constant if not high > _MODEST << 14 else None,
        )
