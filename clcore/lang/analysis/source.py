"""Finds a function's syntax tree, and describes places in it for error messages."""

from __future__ import annotations

import ast
import dis
import linecache
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType
from typing import NamedTuple

_NAME_FIELDS: dict[type, str] = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}
_OPERATORS = ("BINARY_OP", "COMPARE_OP")


class CompileError(TypeError):
    """A function uses Python that cannot run on a device. The message shows the line, and what to write."""

    __module__ = "clcore.lang"
    has_place = False


class Place(NamedTuple):
    file: str
    line: int
    function: str


def located(message: str, places: Sequence[Place]) -> str:
    """A message followed by the lines that led to it, as a traceback shows them."""
    for file, line, function in places:
        message += (
            f'\n  File "{file}", line {line}, in {function}\n    {linecache.getline(file, line).strip()}'
        )
    return message


def error_at(message: str, places: Sequence[Place]) -> CompileError:
    error = CompileError(located(message, places))
    error.has_place = True
    return error


@lru_cache(16)
def _parsed(text: str, file: str) -> tuple[ast.Module, CodeType]:
    tree = ast.parse(text, file)
    return tree, compile(tree, file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from nested_code(each)


def _outline(code: CodeType) -> list[object]:
    """Enough of a function's code to notice an edit. Its bytes would also differ with the code around it."""
    steps = list(dis.get_instructions(code))
    numbers = [step.argval for step in steps if step.opname.startswith(("LOAD_CONST", "LOAD_SMALL_INT"))]
    operators = [step.argrepr for step in steps if step.opname in _OPERATORS]
    return [code.co_names, code.co_varnames, operators, [x for x in numbers if isinstance(x, int | float)]]


def _is_definition(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = min([node.lineno, *[each.lineno for each in node.decorator_list]])
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    if not isinstance(node, ast.Lambda) or ("<lambda>", node.lineno) != (code.co_name, code.co_firstlineno):
        return False
    # A line may have several lambdas. This one's instructions lie within its body.
    start, end = (node.body.lineno, node.body.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
    return all(start <= (line or 0, left or 0) < end for line, _, left, right in code.co_positions() if right)


def tree_of(function: object) -> ast.FunctionDef:
    """The definition of a function or a lambda, with the line numbers of its file. Do not change it."""
    if not isinstance(function, FunctionType):
        raise TypeError(f"expected a function written in Python; got {type(function).__name__}")
    code, name = function.__code__, function.__name__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if not text:
        raise CompileError(
            f"Python has kept no source for {name}(), which comes from {code.co_filename}. That is so for "
            "exec(), standard input and some interactive prompts. Define it in a file or a notebook"
        )
    for is_retry in (False, True):
        if is_retry:  # The module may have been edited and imported again since its lines were cached.
            linecache.checkcache(code.co_filename)
            text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        if node := _find(text, code):
            break
    else:
        raise CompileError(
            f"{code.co_filename} has no plain `def {name}` at line {code.co_firstlineno} that matches the "
            "running function. If the file has changed since it was imported, import it again"
        )
    _mangle(node, code.co_qualname)
    if isinstance(node, ast.FunctionDef):
        return node
    body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
    return ast.copy_location(ast.FunctionDef("function", node.args, body, []), node)


def _mangle(tree: ast.AST, qualname: str) -> None:
    """Spell private names, such as `self.__x`, as Python does within a class."""
    classes = [a for a, b in pairwise(qualname.split(".")) if "<locals>" not in (a, b)]
    for node in ast.walk(tree) if classes else ():
        field = _NAME_FIELDS.get(type(node), "")
        if (name := getattr(node, field, "")).startswith("__") and not name.endswith("__"):
            setattr(node, field, f"_{classes[-1].lstrip('_')}{name}")


def _find(text: str, code: CodeType) -> ast.FunctionDef | ast.Lambda | None:
    try:
        tree, module = _parsed(text, code.co_filename)
    except SyntaxError:
        return None
    is_rewritten = any(name.startswith("@") for name in code.co_varnames)  # pytest rewrites each `assert`.
    twins = [each for each in nested_code(module) if each.co_firstlineno == code.co_firstlineno]
    if not is_rewritten and _outline(code) not in map(_outline, twins):
        return None
    found = [node for node in ast.walk(tree) if _is_definition(node, code)]
    return found[-1] if found else None  # type: ignore[return-value]
