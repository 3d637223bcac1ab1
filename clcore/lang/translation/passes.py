"""Translates a function again and again, until its hints are settled."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from clcore.ir.kernel import Kernel
from clcore.ir.uniformity import divergence
from clcore.lang.analysis.source import CompileError, error_at
from clcore.lang.emit.code import Code

Result = TypeVar("Result")

_MOST_PASSES = 64


def settled(
    start: Callable[[dict[Hashable, Any]], Code], emit: Callable[[Code], Result]
) -> tuple[Code, Result]:
    """The last pass, and what `emit` gave in it. `start` makes the Code of a pass from the hints."""
    hints: dict[Hashable, Any] = {}
    for _ in range(_MOST_PASSES):
        code = start(hints)
        try:
            result = emit(code)
            _check_divergence(code)
        except CompileError:
            if code.is_settled:  # Otherwise a wrong hint may be the cause.
                raise
        else:
            if code.is_settled and code.unbound:
                raise code.unbound
            if code.is_settled:
                return code, result
    raise CompileError(
        f"the types and sizes in {code._verifier.name}() keep changing from one turn to the next"
    )


def _check_divergence(code: Code) -> None:
    if not (code.is_masked and code.is_settled):
        return
    verifier = code._verifier
    blocks, unreached = divergence(Kernel(verifier.name, tuple(verifier.ops), verifier.local_size))
    for position, _ in unreached:
        raise error_at(
            "every work-item of a group must reach this, but some may have taken another branch, left a "
            "loop or returned. Put only the work under the `if`, and this call after it",
            code.place_of[position],
        )
    for key, position in code.while_loops.items():
        code.decide(("diverges", key), position in blocks)
