"""Recognizes the statements by which the turns of a `prange` may share a number."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from clcore.lang.analysis.liveness import read_in

# For each operator, the ufunc that combines the workers' results.
_COMBINED_BY: dict[type, str] = {
    **dict.fromkeys((ast.Add, ast.Sub), "add"),
    **dict.fromkeys((ast.Mult, ast.Div), "multiply"),
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
}


def _assignments(loop: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each target with its value. `x += y` is given as `x = x + y`."""
    for node in ast.walk(loop):
        match node:
            case ast.AugAssign(ast.Name(name) as target, op, value):
                yield target, ast.BinOp(ast.Name(name, ast.Load()), op, value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                yield from zip(targets, values, strict=True)
            case ast.Assign([target], value):
                yield target, value


def _ops_above(node: ast.expr, name: str, extreme: Callable[[ast.expr], str | None]) -> list[str | None]:
    """The ops from an expression down to its one use of a name. None is one that does not reduce."""
    match node:
        case ast.Name():
            return []
        case ast.BinOp(left, op, right):
            operands, found = [left, right], _COMBINED_BY.get(type(op))
            found = None if isinstance(op, ast.Sub | ast.Div) and name in read_in(right) else found
        case ast.Call(function, operands, []) if len(operands) > 1:
            found = extreme(function)
        case _:
            return [None]
    uses = [each for each in operands if name in read_in(each)]
    return [found, *_ops_above(uses[0], name, extreme)] if len(uses) == 1 else [None]


def reduction_of(
    loop: ast.For, name: str, extreme: Callable[[ast.expr], str | None]
) -> str | ast.Name | None:
    """The one op by which a loop updates a name, or else a use of the name that is no such update, if any.

    `extreme` gives "minimum" or "maximum" for an expression that names such a function.
    """
    ops: set[str | None] = set()
    inside: set[ast.AST] = set()
    for target, value in _assignments(loop):
        is_update = isinstance(target, ast.Name) and target.id == name and name in read_in(value)
        if is_update and None not in (found := _ops_above(value, name, extreme)):
            ops.update(found)
            inside.update([target], ast.walk(value))
    uses = [x for x in ast.walk(loop) if isinstance(x, ast.Name) and x.id == name and x not in inside]
    return uses[0] if uses else ops.pop() if len(ops) == 1 else None
