"""The IR builder that Python is translated into. It adds jumps, run-time checks and sharing by a work-group.

A function is translated several times. Some choices, such as a variable's dtype in a loop, depend on code
that comes later. Each is a hint, which a pass takes from the one before. The last pass changes none.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from clcore import ir
from clcore.ir.dtypes import INT64, DType
from clcore.ir.kernel import Declaration, Op
from clcore.ir.table import ROLES
from clcore.lang.analysis.facts import ONE, Facts
from clcore.lang.analysis.formulas import Formula
from clcore.lang.analysis.source import CompileError, Place
from clcore.schedule.emit.monoids import Monoid, PartArrays, Running, State

if TYPE_CHECKING:
    from clcore.array.core.engine import Engine
    from clcore.lang.emit.frames import Frame
    from clcore.lang.emit.parameters import Parameters

_FAN = 16


class Unreachable(Exception):
    """Control does not get past the code that has just been emitted."""


class Check(NamedTuple):
    """An error that a kernel may meet. Its message has a {} for each integer that the kernel reports."""

    error: type[BaseException]
    message: str
    places: tuple[Place, ...]


@dataclass(eq=False)
class Target:
    """An open block that a jump can leave."""

    value: ir.Value
    flag: ir.Variable | None = None  # It is set while a jump from an inner block is on its way.
    passing: dict[Target, None] = field(default_factory=dict)  # The outer targets of the jumps inside.


class Code(ir.Builder):
    _warns_of_exits = False

    def __init__(
        self, name: str, engine: Engine, hints: dict[Hashable, Any], local_size: Sequence[int] | None = None
    ) -> None:
        super().__init__(name, local_size=local_size)
        self.engine, self.machine, self.hints = engine, engine.planner.machine, hints
        self.facts = Facts(self._verifier.ops, self._verifier.local_size)
        self.is_settled = True
        self.frames: list[Frame] = []
        self.guards: dict[Hashable, tuple[Any, Any, Any]] = {}  # Each holder, name and value that was read.
        self.captured: dict[Hashable, Any] = {}  # The values from outside that each call fetches anew.
        self.shared_names: frozenset[str] = frozenset()  # Those that a loop assigns and others can read.
        self.place_of: dict[int, tuple[Place, ...]] = {}  # For the ops that a whole work-group must reach.
        self.unbound: CompileError | None = None  # For the first name that was read before it had a value.
        self.checks: dict[Check, int] = {}
        self.is_checked = False
        self.abort: Target | None = None  # Where a failed check jumps. Without one, accesses are masked.
        self.team = 0  # The number of work-items that run the present code in step, to share its slices.
        self.accesses: set[tuple[Hashable, str]] = set()  # A team's accesses since its last barrier.
        self.parameters: Parameters  # A vectorized function has none.
        self.ids: dict[str, list[ir.Value]] = {}  # In a `kernel`: global_id and the like, for each axis.
        self.loops: list[Hashable] = []  # The keys of the open loops of the source.
        self.while_loops: dict[Hashable, int] = {}  # The position of each one's op.
        self.turns: list[int] = []  # In a `prange`, the atoms that tell one turn from another.
        self.updates: dict[Hashable, Hashable] = {}  # There, how `+=` and the like index each group.
        self.has_vectors = False  # Whether to use vectors, rather than leave that to the driver.
        self.stores: list[Hashable] = []  # The group of memory that each store so far went to.
        self.typical: dict[int, Formula] = {}  # A guess at each extent that may be far below its bound.
        self.work: list[Formula] = []  # The typical size of each statement on slices that always runs.
        self.met: set[str] = set()  # The integer dtypes that Python ints have met at joins.
        self.joined: set[Hashable] = set()  # The keys of the joins so far.
        self._pure: dict[Op, ir.Value] = {}
        self._targets: list[Target] = []
        self._keys: Counter[Hashable] = Counter()
        self._failures = 0
        self._failure: list[ir.Variable] = []
        self._partials: dict[tuple[DType, ...], PartArrays] = {}

    def _emit(
        self, code: str, dtype: DType, lanes: int, args: Sequence[ir.Value] = (), attr: Any = None
    ) -> ir.Value:
        """Equal pure ops are one op, so that what is known of one holds for all."""
        op = Op(code, dtype, lanes, tuple([arg._position for arg in args]), attr)
        value = self._pure.get(op)
        if value is None or not self._verifier.visible[value._position]:
            value = super()._emit(code, dtype, lanes, args, attr)
            self.facts.note(value._position)
            if ROLES[code] == "pure":
                self._pure[op] = value
            elif code == "barrier" or ROLES[code] == "collective":
                self.place_of[value._position] = self.places()
        return value

    def places(self) -> tuple[Place, ...]:
        return tuple([frame.place for frame in self.frames])

    # Hints

    def key(self, purpose: str) -> Hashable:
        """A name for something that the present node needs, which is the same in each pass."""
        site = (purpose, *[frame.node for frame in self.frames])
        self._keys[site] += 1
        return (*site, self._keys[site])

    def decide(self, key: Hashable, value: Any = True) -> None:
        """Set a hint. If it is new, the code so far may be wrong, and there will be another pass."""
        if self.hints.get(key) != value:
            self.hints[key], self.is_settled = value, False

    @contextmanager
    def expecting_pure_ops(self, key: Hashable) -> Iterator[None]:
        """Open code that is safe to run needlessly. If it is not, set a hint for the next pass."""
        start, is_pure = len(self._verifier.ops), False
        try:
            yield
            is_pure = all(ROLES[op.code] in ("pure", "declare") for op in self._verifier.ops[start:])
        finally:
            if not is_pure:
                self.decide(key)

    # Integers

    def integer(self, value: ir.Value | int) -> ir.Value:
        return value.astype(INT64) if isinstance(value, ir.Value) else self.const(value, INT64)

    def constant(self, value: ir.Value) -> int | None:
        form = self.facts.form(value._position)
        return form.get(ONE, 0) if form.keys() <= {ONE} else None

    def same(self, a: ir.Value, b: ir.Value) -> bool:
        return not self.facts.difference(a._position, b._position)

    def holds(self, condition: ir.Value) -> bool:
        return self.facts.holds(condition._position)

    def most(self, value: ir.Value) -> Formula | None:
        return self.facts.most(self.facts.form(value._position))

    def guess(self, extent: ir.Value) -> Formula:
        return self.typical.get(extent._position) or self.most(extent) or 1

    def pick(self, condition: ir.Value, a: ir.Value | int, b: ir.Value | int) -> ir.Value:
        """One of two integers. The choice is made now if it can be."""
        for chosen, truth_value in ((a, True), (b, False)):
            if self.facts.holds(condition._position, truth_value):
                return self.integer(chosen)
        return ir.select(condition, self.integer(a), self.integer(b))

    def lesser(self, a: ir.Value, b: ir.Value | int) -> ir.Value:
        return a if self.holds(a <= b) else self.integer(b) if self.holds(a >= b) else ir.minimum(a, b)

    def greater(self, a: ir.Value, b: ir.Value | int) -> ir.Value:
        return a if self.holds(a >= b) else self.integer(b) if self.holds(a <= b) else ir.maximum(a, b)

    def learn_order(self, lesser: ir.Value, greater: ir.Value, gap: int = 0) -> None:
        self.facts.learn(self.facts.difference(greater._position, lesser._position, -gap))

    def product(self, values: Iterable[ir.Value]) -> ir.Value:
        return math.prod(values, start=self.integer(1))

    # Variables and jumps

    def slot(self, name: str, dtype: str) -> ir.Variable:
        """A variable that every block can use. It starts as zero."""
        zero = self.const(0, dtype)
        op = Op("variable", zero.dtype, 1, (zero._position,), Declaration(name))
        return ir.Variable(self._declare(op, share=False))

    def named(self, name: str, value: ir.Value) -> ir.Value:
        """The same value, which the OpenCL C calls by a name."""
        if self._verifier.ops[value._position].code in ("const", "scalar", "read"):
            return value
        copy = self.variable(value, name=name).value
        if value.dtype.is_integer:
            copy = ir.assume(copy, *self.facts.bounds(value._position))
        self.facts.copies[copy._position] = self.facts.copies.get(value._position, value._position)
        return copy

    @contextmanager
    def breakable(self, loop: AbstractContextManager[ir.Value]) -> Iterator[Target]:
        """Open a loop. The IR leaves one loop at a time, so a jump that goes further sets a flag."""
        try:
            with loop as value:
                self._targets.append(target := Target(value))
                yield target
        finally:
            if target.flag:
                target.flag.value = False
            self._targets.pop()
            for outer in target.passing:
                assert outer.flag
                self._leave(outer, outer.flag.value)

    @contextmanager
    def once(self) -> Iterator[Target]:
        """Open a block that runs once, to jump to the end of."""
        with self.breakable(self.forever()) as target:
            try:
                yield target
            finally:
                self.break_if(True)

    def jump(self, target: Target) -> None:
        if target is not self._targets[-1]:
            target.flag = target.flag or self.slot("leaving", "bool")
            target.flag.value = True
        self._leave(target, True)

    def _leave(self, target: Target, condition: ir.Operand) -> None:
        if target is not self._targets[-1]:
            self._targets[-1].passing[target] = None
        self.break_if(condition)

    # Checks

    @property
    def failure(self) -> list[ir.Variable]:
        """The number of the check that this work-item failed, or 0, and the two integers of its message."""
        if not self._failure:
            self._failure = [self.slot("failed", "int32"), *(self.slot("detail", "int64") for _ in "ab")]
        return self._failure

    @property
    def is_masked(self) -> bool:
        """A work-item must reach every barrier. So in a kernel that has one, it goes on after a failure."""
        return bool(self.hints.get("has barriers"))

    def fail(self, error: type[BaseException], message: str, *details: ir.Value) -> None:
        if self.hints.get("cannot raise"):
            raise CompileError("a vectorized function cannot raise; return a value such as math.nan instead")
        self.decide("has checks")
        self._failures += 1
        number = self.checks.setdefault(Check(error, message, self.places()), len(self.checks) + 1)
        is_first = self.failure[0].value == 0 if self.is_masked else self.const(True)
        with self.when(is_first):
            values = [self.const(number, "int32"), *map(self.integer, details)]
            for variable, value in zip(self.failure, values, strict=False):
                variable.value = value
        if self.abort:
            self.jump(self.abort)

    def require(
        self,
        condition: ir.Value,
        error: type[BaseException],
        message: str,
        *details: ir.Value,
        always: bool = False,
    ) -> ir.Value | None:
        """Check a condition. If code may go on although it is false, returns it as a mask for accesses."""
        if condition.lanes > 1:
            condition, details = ir.reduce_lanes("bitwise_and", condition), tuple([x[0] for x in details])
        if not (self.is_checked or always) or self.facts.holds(condition._position, is_expected=True):
            return None
        with self.when(~condition):
            self.fail(error, message, *details)
        return condition if self.is_masked else None

    def narrow_operand(self, value: ir.Value, dtype: str) -> None:
        """If a vectorized function always converts a Python int operand to a dtype, let the host check it."""
        op, blocks = self._verifier.ops[value._position], [opener for opener, _ in self._verifier.blocks]
        if self.hints.get("cannot raise") and op.code == "scalar" and not {"if", "else"} & set(blocks):
            self.decide(("operand", op.attr.name), self.hints.get(("operand", op.attr.name), dtype))

    def decide_atomic(self, groups: Iterable[Hashable], how: Hashable) -> bool:
        """Whether an update in a `prange` must be atomic.

        `how` describes indices that keep turns apart, or is None. They do so only if all updates use them.
        """
        for group in groups if self.turns else ():
            if how is None or self.updates.setdefault(group, how) != how:
                self.decide(("atomic", group))
        return any(self.hints.get(("atomic", group)) for group in groups)

    # Teams

    def touch(self, groups: Iterable[Hashable], kind: str) -> None:
        """Order a team's access to memory after those that conflict with it.

        The kinds are "read", "write" and "lead", which is a write by the first work-item alone.
        """
        wanted = {(group, kind) for group in groups}
        if self.team and any(
            (group, kind) in wanted and (other != kind or kind == "write") for group, other in self.accesses
        ):
            self.synchronize()
        if self.hints.get("team"):
            self.accesses |= wanted

    def synchronize(self) -> None:
        self.barrier()
        self.accesses = set()

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Open code that the members of a team run each by itself. If one fails in it, all stop after it."""
        team, abort, before = self.team, self.abort, self._failures
        self.team = 0
        try:
            with self.once() as self.abort:
                yield
        finally:
            self.team, self.abort = team, abort
        if abort and self._failures > before:
            with self.when(self.has_any_failed()):
                self.jump(abort)

    def has_any_failed(self) -> ir.Value:
        return self.combine_over_group(Monoid("maximum", "int32"), [self.failure[0].value])[0] != 0

    def combine_over_group(self, monoid: Monoid, state: State) -> State:
        """Combine the states of a whole work-group. Each work-item gets the result."""
        assert self._verifier.local_size
        size, item, dtypes = math.prod(self._verifier.local_size), self.flat_local_id(), tuple(monoid.dtypes)
        fan = min(size, _FAN)
        if dtypes not in self._partials:
            self._partials[dtypes] = PartArrays(self.local, "partials", dtypes, size + fan)
        partials = self._partials[dtypes]

        def combined(first: ir.Value, stop: int, step: int) -> State:
            total = Running(self, partials.load(first), "total")
            with self.loop(first + step, stop, step) as at:
                total.value = monoid.combine(total.value, partials.load(at))
            return total.value

        partials.store(item, state)
        self.synchronize()
        with self.when(item < fan):
            partials.store(size + item, combined(item, size, fan))
        self.synchronize()
        return combined(self.integer(size), size + fan, 1)
