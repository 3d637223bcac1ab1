"""Which names a statement assigns, and which are still to be read at each point of a function."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import TypeAlias

Names: TypeAlias = frozenset[str]
Loop: TypeAlias = ast.For | ast.While
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp)
_OWN_NAMES = (*SCOPES, ast.ListComp, ast.SetComp, ast.DictComp)


def _names(node: ast.AST, contexts: type | tuple[type, ...]) -> Names:
    """The names that a node uses in some ways. Those that belong to an inner scope are left out."""
    if isinstance(node, ast.Name):
        return frozenset([node.id] * isinstance(node.ctx, contexts))
    found = frozenset[str]().union(*[_names(child, contexts) for child in ast.iter_child_nodes(node)])
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        return found | {node.target.id}
    if not isinstance(node, _OWN_NAMES):
        return found
    inside = list(ast.walk(node))
    own = {x.arg for x in inside if isinstance(x, ast.arg)}
    own |= {x.id for x in inside if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
    own -= {name for x in inside if isinstance(x, ast.Nonlocal) for name in x.names}
    # Defaults, and a comprehension's first iterable, are evaluated outside. A deeper scope may hide less.
    outside = [
        x for each in inside if isinstance(each, ast.arguments) for x in each.defaults + each.kw_defaults if x
    ]
    outside += [each.iter for each in inside if isinstance(each, ast.comprehension)][:1]
    has_deeper = any(isinstance(x, _OWN_NAMES) for x in inside[1:])
    return (
        found
        if has_deeper and contexts is not ast.Store
        else (found - own).union(*[_names(x, contexts) for x in outside])
    )


def updates(node: ast.AST) -> Iterator[tuple[str, ast.AugAssign]]:
    """The statements such as `x += y` within a node, each with its name."""
    for each in ast.walk(node):
        if isinstance(each, ast.AugAssign) and isinstance(each.target, ast.Name):
            yield each.target.id, each


def read_in(node: ast.AST) -> Names:
    return _names(node, (ast.Load, ast.Del))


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
        self.leaving: dict[
            ast.stmt, Names
        ] = {}  # Those that may be read after a statement returns or raises.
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
            self.leaving[statement] = self._always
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
            case ast.AnnAssign(target, _, ast.expr()):
                return live - assigned_in(target) | read_in(node)
            case ast.Return():
                return read_in(node)
            case ast.With():  # Its manager may suppress an exception.
                return self._interruptible(node.body, live, loop, live).union(*map(read_in, node.items))
            case ast.Try() | ast.TryStar():
                final = self._block(node.finalbody, live, loop)
                cleanup = final - live | frozenset[str]().union(*map(read_in, node.finalbody))
                caught = cleanup.union(
                    *[self._interruptible(each.body, final, loop, cleanup) for each in node.handlers],
                    *[read_in(each.type) for each in node.handlers if each.type],
                )
                return self._interruptible(
                    node.body, self._interruptible(node.orelse, final, loop, cleanup), loop, caught
                )
            case ast.Match():
                return live.union(read_in(node), *[self._block(case.body, live, loop) for case in node.cases])
        return live | read_in(node)

    def _interruptible(
        self, statements: Sequence[ast.stmt], live: Names, loop: tuple[Names, Names], caught: Names
    ) -> Names:
        """As `_block`, where control may leave at any point, for code that reads the `caught` names."""
        always, self._always = self._always, self._always | caught
        live, self._always = self._block(statements, live, loop), always
        return live
