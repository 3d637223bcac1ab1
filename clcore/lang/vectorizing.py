"""`vectorize`: compiles a function of numbers into an elementwise op of the arrays' graph."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any, overload

from clcore.array.core.engine import Engine
from clcore.ir.dtypes import part_dtype, part_dtypes
from clcore.lang.analysis.source import CompileError, Place, error_at
from clcore.lang.core.keys import Guards
from clcore.lang.emit.code import Code, Unreachable
from clcore.lang.emit.numbers import Number, convert, default_dtype, describe, is_number
from clcore.lang.translation.passes import settled
from clcore.lang.translation.statements import Statements, analysis_of
from clcore.lang.ufunc import Vectorized
from clcore.schedule.math import elements
from clcore.schedule.math.functions import Function


def _specialize(function: FunctionType, kinds: Sequence[Any], engine: Engine) -> tuple[Function, Guards]:
    def start(hints: dict[Hashable, Any]) -> Code:
        hints["cannot raise"] = True
        return Code(function.__name__, engine, hints)

    def emit(code: Code) -> tuple[tuple[str, ...], str]:
        signature = inspect.signature(function, follow_wrapped=False)
        dtypes, operands = [], []
        for name, kind in zip(signature.parameters, kinds, strict=True):
            dtype = default_dtype(code, kind)
            dtypes.append(code.hints.get(("operand", name), dtype))
            parts = [code.scalar(name, part) for part in part_dtypes(dtypes[-1])]
            operands.append(Number(elements.cast(elements.join(parts), dtype), dtype, isinstance(kind, type)))
        bound, result = signature.bind(*operands), None
        bound.apply_defaults()
        with suppress(Unreachable):
            result = Statements(code).inline(function, dict(bound.arguments))
        if not is_number(result):
            place = Place(function.__code__.co_filename, analysis_of(function)[0].lineno, function.__name__)
            raise code.unbound or error_at(
                f"a vectorized function returns one number; got {describe(result)}", [place]
            )
        number = convert(code, result)
        out = code.buffer("result", part_dtype(number.dtype))
        for at, part in enumerate(elements.parts(number.element)):
            out[at] = part
        return tuple(dtypes), number.dtype

    code, dtypes = settled(start, emit)
    return Function(code.finish(), *dtypes), Guards(code.guards.values())


def _vectorize(function: Any, identity: Any) -> Vectorized:
    analysis_of(function := getattr(function, "py_func", function))
    parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    count = sum(each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters)
    if not count or any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters):
        raise CompileError(f"{function.__name__}() must take a fixed number of operands, and at least one")
    return Vectorized(function, count, functools.partial(_specialize, function), identity)


@overload
def vectorize(function: Callable[..., Any], /) -> Vectorized: ...
@overload
def vectorize(*, identity: Any = None) -> Callable[[Callable[..., Any]], Vectorized]: ...
def vectorize(function: Any = None, /, *, identity: Any = None) -> Any:
    """Make a function of numbers into a ufunc, which broadcasts and fuses with the array ops around it.

    With an `identity`, a function of two operands must be associative, and has `reduce`, `accumulate` and
    `reduceat`. It need not be commutative.
    """
    return (
        functools.partial(_vectorize, identity=identity)
        if function is None
        else _vectorize(function, identity)
    )
