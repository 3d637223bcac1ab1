"""The functions that compiled code can call. Each module has a table of them, and of what emits each."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from clcore.lang.library import arrays, python, work_items

_ADVICE = {
    "print": "Store the values in an array, and print that after the loop",
    "append": "Make an array of the largest size before the loop, and count its elements in use",
    "random": "Use lang.random(seed, counter) or its like, or draw an array before the loop",
    "reshape": "Reshape the array before the loop",
}
_ELSEWHERE = "Call it outside the loop, or write it as a loop. The manual lists the functions that compile"


def emitter_of(function: Any) -> Callable[..., Any] | None:
    """What emits a call of a function. It takes the Code, and then the call's arguments."""
    with suppress(TypeError):  # The function may not be hashable.
        if found := python.FUNCTIONS.get(function) or work_items.FUNCTIONS.get(function):
            return found
    return arrays.emitter_of(function)


def is_foldable(function: Any) -> bool:
    """Whether Python may call it at compile time, when all of its arguments are constants."""
    if isinstance(function, np.ufunc) or (isinstance(function, type) and issubclass(function, np.generic)):
        return True
    is_numpys = any(function is each for each in (np.finfo, np.iinfo, np.dtype, np.result_type))
    return is_numpys or getattr(function, "__module__", None) in ("math", "cmath") or python.is_pure(function)


def advice_for(name: str) -> str:
    return next((text for word, text in _ADVICE.items() if word in name.split(".")), _ELSEWHERE)
