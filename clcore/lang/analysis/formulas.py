"""Integers that the host computes from a call's arguments before the launch, such as sizes of scratch memory.

A formula is an int, or a tuple of an operation and its operands. launcher.pyx evaluates them. The inputs are
("offset", argument), ("extent", argument, axis), ("stride", argument, axis), ("integer", argument) and, for
the size that a kernel is launched with, ("size", axis).
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, TypeAlias

Formula: TypeAlias = int | tuple[Any, ...]

OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": lambda a, b: a // b if b else 0,
    "minimum": min,
    "maximum": max,
}
_NEUTRAL = {"add": 0, "multiply": 1}


def formula(operation: str, *operands: Formula) -> Formula:
    """An operation on any number of operands. Equal extremes give equal formulas, however they are nested."""
    if operation in ("minimum", "maximum"):
        nested = [x[1:] if isinstance(x, tuple) and x[0] == operation else (x,) for x in operands]
        operands = tuple(sorted(set().union(*nested), key=repr))
    elif operation in _NEUTRAL:
        operands = tuple([x for x in operands if x != _NEUTRAL[operation]]) or (_NEUTRAL[operation],)
    if len(operands) == 1 or all(isinstance(x, int) for x in operands):
        return reduce(OPERATIONS[operation], operands)  # type: ignore[arg-type]
    return (operation, *operands)


def evaluate(value: Formula, inputs: Mapping[Formula, int]) -> int:
    if isinstance(value, int):
        return value
    if value in inputs:
        return inputs[value]
    return reduce(OPERATIONS[value[0]], [evaluate(each, inputs) for each in value[1:]])
