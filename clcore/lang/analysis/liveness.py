"""Which names a statement assigns, and which are still to be read at each point of a function."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import TypeAlias

Names: TypeAlias = frozenset[str]
Loop: TypeAlias = ast.For | ast.While
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp)


def _names(node: ast.AST, context: type) -> Names:
    return frozenset(x.id for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, context))


def updates(node: ast.AST) -> Iterator[tuple[str, ast.AugAssign]]:
    """The statements such as `x += y` within a node, each with its name."""
    for each in ast.walk(node):
        if isinstance(each, ast.AugAssign) and isinstance(each.target, ast.Name):
            yield each.target.id, each


def read_in(node: ast.AST) -> Names:
    return _names(node, ast.Load) | _names(node, ast.Del) | {name for name, _ in updates(node)}


def assigned_in(node: ast.AST) -> Names:
    return _names(node, ast.Store)


def only_updated_in(node: ast.AST) -> Names:
    """The names that only statements such as `x += y` assign. One that holds an array keeps that array."""
    targets = {each.target for _, each in updates(node)}
    others = [x for x in ast.walk(node) if isinstance(x, ast.Name) and x not in targets]
    return assigned_in(node) - {x.id for x in others if isinstance(x.ctx, ast.Store)}


def contains(node: ast.AST, kind: type) -> bool:
    """Whether a statement has a `return`, or a `break` or `continue` of the loop around it."""
    if isinstance(node, kind):
        return True
    is_own_loop = isinstance(node, Loop) and kind is not ast.Return
    children = node.orelse if is_own_loop else ast.iter_child_nodes(node)  # type: ignore[attr-defined]
    return any(contains(child, kind) for child in children)


class Liveness:
    """The live names after each statement of a function, and at the head of each loop."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.head: dict[ast.stmt, Names] = {}
        inside = [each for statement in function.body for each in ast.walk(statement)]
        self.declared = frozenset(
            name for each in inside if isinstance(each, ast.Global | ast.Nonlocal) for name in each.names
        )
        # Other functions may read these at any time.
        self._always = self.declared.union(*[read_in(each) for each in inside if isinstance(each, SCOPES)])
        self._block(function.body, frozenset(), (frozenset(), frozenset()))

    def _block(self, statements: Sequence[ast.stmt], live: Names, loop: tuple[Names, Names]) -> Names:
        """The live names before some statements. `loop` has those after a `break` and after a `continue`."""
        for statement in reversed(statements):
            live = self.after[statement] = live | self._always
            live = self._before(statement, live, loop)
        return live | self._always

    def _before(self, node: ast.stmt, live: Names, loop: tuple[Names, Names]) -> Names:
        match node:
            case ast.If():
                arms = self._block(node.body, live, loop) | self._block(node.orelse, live, loop)
                return read_in(node.test) | arms
            case ast.For() | ast.While():
                first = node.target if isinstance(node, ast.For) else node.test
                head, before = read_in(first) | self._block(node.orelse, live, loop), None
                while head != before:
                    head, before = (
                        head | self._block(node.body, head, (live, head)) - assigned_in(first),
                        head,
                    )
                self.head[node] = head
                return head | read_in(node.iter) if isinstance(node, ast.For) else head
            case ast.Break() | ast.Continue():
                return loop[isinstance(node, ast.Continue)]
            case ast.Assign():
                return live.difference(*map(assigned_in, node.targets)) | read_in(node)
            case ast.Return():
                return read_in(node)
        # In a `try`, a `with` or a `match`, control may leave a block anywhere.
        always, live = self._always, live | read_in(node)
        if contains(node, ast.Break) or contains(node, ast.Continue):
            live = live.union(*loop)
        self._always = live
        for each in () if isinstance(node, SCOPES) else (node, *ast.iter_child_nodes(node)):
            if each is node or not isinstance(each, ast.stmt | ast.expr):
                for field in ("body", "orelse", "finalbody"):
                    self._block(getattr(each, field, ()), live, loop)
        self._always = always
        return live
