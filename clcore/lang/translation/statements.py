"""Translates Python's statements, and inlines the functions that they call."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import Any

from clcore import ir
from clcore.lang.analysis.liveness import Liveness, Loop, Names, assigned_in, contains, only_updated_in
from clcore.lang.analysis.source import CompileError, tree_of
from clcore.lang.emit import sweeps
from clcore.lang.emit.code import Target, Unreachable
from clcore.lang.emit.frames import Frame
from clcore.lang.emit.iteration import Items, items_in
from clcore.lang.emit.joins import UNBOUND, Join, branch
from clcore.lang.emit.numbers import INTEGERS, Number, index, kind_of
from clcore.lang.emit.tensors import View, map_leaves, operand
from clcore.lang.translation import outside
from clcore.lang.translation.assignments import Assignments
from clcore.lang.translation.expressions import is_static

_VOTE_EVERY = 1024
_MOST_TURNS, _MOST_UNROLLED_NODES = 8, 1000


@lru_cache(512)
def _analyzed(code: CodeType, file: str) -> list[tuple[ast.FunctionDef, Liveness]]:
    return []


def analysis_of(function: FunctionType) -> tuple[ast.FunctionDef, Liveness]:
    """A function's tree and liveness. They are kept, since its file may change later."""
    if not isinstance(function, FunctionType):
        tree_of(function)
    if not (found := _analyzed(function.__code__, function.__code__.co_filename)):
        found.append((tree := tree_of(function), Liveness(tree)))
    return found[0]


def frame_for(function: FunctionType, tree: ast.FunctionDef, liveness: Liveness) -> Frame:
    local = {*function.__code__.co_varnames, *function.__code__.co_cellvars, *liveness.declared}
    local.update(*map(assigned_in, tree.body))
    return Frame(function, liveness, frozenset(local), {}, tree)


class Statements(Assignments):
    _copies = 1  # How many times the open unrolled loops repeat the present code.

    def inline(self, function: FunctionType, arguments: dict[str, Any]) -> Any:
        """Emit a call of a function, and give its result."""
        code, (tree, liveness) = self.code, analysis_of(function)
        outside.read(code, function, "__code__")  # IPython's autoreload replaces it.
        arguments = {name: sweeps.in_memory(code, value) for name, value in arguments.items()}
        code.frames.append(frame := frame_for(function, tree, liveness))
        frame.names = arguments
        try:
            *body, last = tree.body
            if not isinstance(last, ast.Return):
                body, last = [*body, last], ast.copy_location(ast.Return(), last)
            if not any(contains(each, ast.Return) for each in body):
                self.block(body)
                frame.node = last
                return last.value and self.translate(last.value)
            join = Join(code)
            self._leavable([*body, last], ast.Return, lambda value: join.arrive({"the result": value}))
            if not join.is_reached:
                raise Unreachable
            return join.leave(["the result"])["the result"]
        finally:
            code.frames.pop()

    def block(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            self.translate(statement)

    def _leavable(self, statements: Sequence[ast.stmt], kind: type, arrive: Callable[..., None]) -> None:
        """Emit statements that a `return` or a `continue` leaves. It calls `arrive` first."""
        code, exits = self.code, self.frame.exits
        first = next((at for at, each in enumerate(statements) if contains(each, kind)), len(statements))
        outer = exits.get(kind)
        with ExitStack() as stack, suppress(Unreachable):
            # What comes before the first jump stays outside the block, where all work-items reach a barrier.
            self.block(statements[:first])
            if first < len(statements):
                exits[kind] = arrive, stack.enter_context(code.once())
                self.block(statements[first:])
            arrive()
        exits[kind] = outer

    def _exit(self, node: ast.stmt, *values: Any) -> None:
        if not (found := self.frame.exits.get(type(node))):
            raise CompileError(f"`{type(node).__name__.lower()}` cannot leave this loop; set a flag instead")
        arrive, target = found
        arrive(*values)
        self.code.jump(target)
        raise Unreachable

    _Break = _Continue = _exit

    def _Return(self, node: ast.Return) -> None:
        self._exit(node, node.value and self.translate(node.value))

    def _Pass(self, node: ast.Pass) -> None:
        pass

    def _Expr(self, node: ast.Expr) -> None:
        self.translate(node.value)

    # Errors

    def _fail(self, error: Any, message: ast.expr | None) -> None:
        if not (isinstance(error, type) and issubclass(error, BaseException)):
            raise CompileError('`raise` takes a class and a message here, as in raise ValueError("message")')
        text, details = "", list[ir.Value]()
        for part in message.values if isinstance(message, ast.JoinedStr) else filter(None, [message]):
            value = operand(self.translate(part.value if isinstance(part, ast.FormattedValue) else part))
            if is_static(value):
                text += str(value).replace("{", "{{").replace("}", "}}")
            elif isinstance(value, Number) and value.dtype in INTEGERS and len(details) < 2:
                text, details = text + "{}", [*details, index(self.code, value)]
            else:
                raise CompileError("a message can show constants and at most two integers")
        self.code.hints["raises"] = True
        self.code.fail(error, text, *details)
        if not self.code.is_masked:
            raise Unreachable

    def _Raise(self, node: ast.Raise) -> None:
        call = node.exc if isinstance(node.exc, ast.Call) and len(node.exc.args) < 2 else None
        error = call.func if call else node.exc
        self._fail(error and self.translate(error), call.args[0] if call and call.args else None)

    def _Assert(self, node: ast.Assert) -> None:
        if __debug__ and (test := self.condition(node.test)) is not True:
            self._if(node, test, lambda: None, partial(self._fail, AssertionError, node.msg))

    # Control

    def changed_by(self, node: ast.stmt) -> Names:
        names = self.frame.names
        return assigned_in(node) - {x for x in only_updated_in(node) if isinstance(names.get(x), View)}

    def _values(self, names: Iterable[str]) -> dict[str, Any]:
        return {repr(name): self.frame.names.get(name, UNBOUND) for name in sorted(names)}

    def _resume(
        self, before: dict[str, Any], changed: Names, names: Iterable[str], values: Iterable[Any]
    ) -> None:
        kept = {name: value for name, value in before.items() if name not in changed}
        self.frame.names = kept | dict(zip(sorted(names), values, strict=True))

    def _If(self, node: ast.If) -> None:
        self._if(
            node, self.condition(node.test), partial(self.block, node.body), partial(self.block, node.orelse)
        )

    def _if(self, node: ast.stmt, test: Any, *arms: Callable[[], None]) -> None:
        if isinstance(test, bool):
            return arms[not test]()
        before, changed = self.frame.names, self.changed_by(node)
        live = changed & self.frame.liveness.after[node]

        def run(arm: Callable[[], None]) -> list[Any]:
            self.frame.names = dict(before)
            arm()
            return list(self._values(live).values())

        values = branch(self.code, test.value, list(self._values(live)), *[partial(run, arm) for arm in arms])
        self._resume(before, changed, live, values)

    def _For(self, node: ast.For) -> None:
        code, items = self.code, items_in(self.code, self.translate(node.iter))
        count, size = code.constant(items.count), sum(1 for each in node.body for _ in ast.walk(each))
        has_jumps = any(contains(each, kind) for each in node.body for kind in (ast.Break, ast.Continue))
        is_short = (
            count is not None and count <= _MOST_TURNS and count * size * self._copies <= _MOST_UNROLLED_NODES
        )
        if count == 0 or (is_short and not has_jumps):
            return self._unroll(node, items, count or 0)
        bounds, item = items.as_loop(_MOST_TURNS)

        def start_turn(loop: Target) -> bool:
            self.assign(node.target, item(loop.value))
            return True

        self.frame.held.append(items.arrays)
        self.loop(node, lambda: code.breakable(code.loop(*bounds)), start_turn)
        self.frame.held.pop()

    def _unroll(self, node: ast.For, items: Items, count: int) -> None:
        """Emit each turn of a short loop. Its counter is then a constant, and its items can vary in type."""
        code, copies = self.code, self._copies

        def as_constant(x: Any) -> Any:
            known = code.constant(x.value) if isinstance(x, Number) and kind_of(x) is int else None
            return x if known is None else known

        with ExitStack() as stack:
            for listed, entry in ((self.frame.held, items.arrays), (code.loops, code.key("loop"))):
                listed.append(entry)
                stack.callback(listed.pop)
            stack.callback(setattr, self, "_copies", copies)
            self._copies *= count
            for turn in range(count):
                self.assign(node.target, map_leaves(as_constant, items.item(code.integer(turn))))
                self.block(node.body)
        self.block(node.orelse)

    def _While(self, node: ast.While) -> None:
        code, key = self.code, self.code.key("while")

        def start_turn(loop: Target) -> bool:
            code.while_loops[key] = loop.value._position
            if code.is_masked and code.hints.get("has checks"):
                self._stop_after_failure(key, loop)
            test = self.condition(node.test)
            if test is not True:
                code.break_if(~test.value if isinstance(test, Number) else True)
            return test is not True

        self.loop(node, lambda: code.breakable(code.forever()), start_turn)

    def _stop_after_failure(self, key: Any, loop: Target) -> None:
        """Where code goes on after a failed check, its wrong values could keep a loop running for ever."""
        code = self.code
        if code.hints.get(("diverges", key)):
            code.break_if(code.failure[0].value != 0)
        elif ("diverges", key) in code.hints:  # The work-items run it together, so they must stop together.
            turns = code.slot("turns", "int32")
            turns.value = (turns.value + 1) % _VOTE_EVERY
            with code.when(turns.value == 0):
                code.break_if(code.has_any_failed())

    def loop(
        self,
        node: Loop,
        open_loop: Callable[[], AbstractContextManager[Target]],
        start_turn: Callable[[Target], bool],
    ) -> None:
        """Emit a loop. `start_turn` emits the start of its body, and tells whether the loop can run out."""
        code, frame, key = self.code, self.frame, self.code.key("loop")
        before, changed, outer_break = frame.names, self.changed_by(node), frame.exits.get(ast.Break)
        head, after = changed & frame.liveness.head[node], changed & frame.liveness.after[node]
        is_left, joined = [False], set(code.joined)

        def arrive(names: Names, is_leaving: bool = False) -> None:
            join.arrive(self._values(names))
            is_left[0] |= is_leaving

        def resume(names: Names) -> None:
            self._resume(before, changed, names, join.leave(self._values(names)).values())

        with ExitStack() as blocks:
            is_alone = code.team and not (
                code.hints.get(("has slices", key)) or after or contains(node, ast.Return)
            )
            if is_alone and not any(contains(node, kind) for kind in (ast.Break, ast.Continue)):
                # Without slices, a team would only wait for one another.
                if code.accesses:
                    code.synchronize()
                blocks.enter_context(code.apart())
                blocks.enter_context(code.when(code.local_id() == 0))
            join = Join(code)
            join.arrive(self._values(head), is_entry=True)
            end = blocks.enter_context(code.once()) if node.orelse else None
            code.loops.append(key)
            with open_loop() as loop, suppress(Unreachable):
                resume(head)
                can_run_out = False
                can_run_out = start_turn(loop)
                join.arrive({})
                frame.exits[ast.Break] = partial(arrive, after, True), end or loop
                self._leavable(node.body, ast.Continue, partial(arrive, head))
            code.loops.pop()
            frame.exits[ast.Break] = outer_break
            join.forget_later_joins(joined)
            with suppress(Unreachable):
                if can_run_out and node.orelse:
                    resume(head)
                    self.block(node.orelse)
                    arrive(after)
                is_left[0] |= can_run_out
        if not is_left[0]:
            raise Unreachable
        resume(after)
