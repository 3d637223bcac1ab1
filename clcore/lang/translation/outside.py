"""What a function reads from outside itself: globals, closures and attributes.

Most such values are compiled in, with a guard that each call checks. An array, or a number in an object or a
dict, is captured instead: each call fetches it and passes it as one more argument.
"""

from __future__ import annotations

import builtins
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from clcore.array.core.strided import Strided
from clcore.lang.analysis.source import CompileError
from clcore.lang.core.keys import MISSING, fetch
from clcore.lang.emit.code import Code
from clcore.lang.emit.numbers import is_constant
from clcore.lang.emit.tensors import FrozenList, leaves


class NewCapture(Exception):
    """Translation must start again with one more argument. The exception has its holder and its name."""


def _copied(value: Any, list_type: type) -> Any:
    if isinstance(value, list):
        return list_type([_copied(each, list_type) for each in value])
    return (
        tuple.__new__(type(value), [_copied(x, list_type) for x in value])
        if isinstance(value, tuple)
        else value
    )


def read(code: Code, holder: Any, name: Any, is_variable: bool = False) -> Any:
    """An item of a dict or an attribute of another holder, or MISSING."""
    if isinstance(holder, ModuleType) and name in vars(holder):
        holder = vars(holder)
    key = id(holder), name
    if key in code.captured:
        return code.captured[key]
    frozen = _copied(value := fetch(holder, name), FrozenList)
    has_arrays = any(isinstance(x, Strided) or type(x) in (np.ndarray, np.memmap) for x in leaves(frozen))
    if has_arrays and code.hints.get("cannot raise"):
        raise CompileError(
            "a vectorized function cannot read an array; pass it as an operand, or use a tuple"
        )
    if has_arrays or (is_variable and is_constant(value) and not code.hints.get("cannot raise")):
        raise NewCapture(holder, name)
    has_lists = isinstance(frozen, tuple) and frozen != _copied(value, list)
    code.guards[key] = holder, name, _copied(value, list) if has_lists else value
    return frozen


def read_name(code: Code, function: FunctionType, name: str) -> Any:
    if name in code.shared_names and function.__globals__ is (outer := code.frames[0].function).__globals__:
        is_cell = name in (*outer.__code__.co_cellvars, *outer.__code__.co_freevars)
        if is_cell == (name in function.__code__.co_freevars):
            raise CompileError(
                f"{name!r} changes in the loop, so pass it to {function.__name__}() as an argument"
            )
    if name in (free := function.__code__.co_freevars):
        cell: CellType = function.__closure__[free.index(name)]  # type: ignore[index]
        value = read(code, cell, "cell_contents")
    elif (value := read(code, function.__globals__, name)) is MISSING:
        value = vars(builtins).get(name, MISSING)
    if value is MISSING:
        raise CompileError(f"name {name!r} is not defined")
    return value


def read_attribute(code: Code, holder: Any, name: str) -> Any:
    if isinstance(holder, tuple | str | range | slice) or type(holder).__module__.startswith(
        ("numpy", "ml_dtypes")
    ):
        return getattr(holder, name, MISSING)  # These never change.
    if type(holder) is dict:
        raise CompileError("a dict can only be indexed here, and with a constant key")
    return read(code, holder, name, not isinstance(holder, ModuleType | type))
