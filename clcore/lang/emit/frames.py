"""The state of one function call while it is translated."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from clcore.lang.analysis.liveness import Liveness, Names
from clcore.lang.analysis.source import Place


@dataclass(eq=False)
class Frame:
    function: FunctionType
    liveness: Liveness
    locals: Names
    names: dict[str, Any]  # The values of the local names that are bound.
    node: ast.stmt | ast.expr  # What is being translated.
    held: list[Any] = field(default_factory=list)  # Values in use that have no name, such as a loop's array.
    # For `break`, `continue` and `return`: what to call before the jump, and the jump's target.
    exits: dict[type, Any] = field(default_factory=dict)

    @property
    def place(self) -> Place:
        return Place(self.function.__code__.co_filename, self.node.lineno, self.function.__name__)
