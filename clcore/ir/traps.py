"""Warns of Python that seems to act on the device, but runs only once, while the kernel is built."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager
from types import FrameType
from typing import Any

import numpy as np

from clcore.ir.bytecode import WithStatement, with_statement
from clcore.ir.values import PLAIN_PYTHON, Value

_NUMBERS = (int, float, np.number, np.bool_)
_JUMP = (
    "Python's break, continue or return leaves `with build.{method}()`. Python runs once, while the kernel "
    "is built, so the jump happens for every work-item, whatever the block's condition or count. Use "
    "build.break_if(condition) to leave a build.loop(), and put the code to skip under build.otherwise() or "
    "build.when(~condition)"
)
_REBINDING = (
    "the Python name {name!r} is assigned in `with build.{method}()`. Python runs once, while the kernel is "
    "built, so that happens once for every work-item, whatever the block's condition or count. Use "
    "{name} = build.variable(...) before the block, and assign {name}.value"
)


def _is_used_since(value: Value, start: int) -> bool:
    return any(value._position in op.args for op in value._builder._verifier.ops[start:])


class WatchedBlock(AbstractContextManager[Value]):
    """A block that the user opened. `loops` is the builder's list of the frames that have a loop open."""

    def __init__(self, block: AbstractContextManager[Value], method: str, loops: list[FrameType]) -> None:
        self._block, self._method, self._loops = block, method, loops
        self._is_loop = method in ("loop", "forever")
        self._statement: WithStatement | None = None

    def __enter__(self) -> Value:
        opener, frame = self._block.__enter__(), sys._getframe(1)
        self._start = opener._position + 1
        self._statement = statement = with_statement(frame.f_code, frame.f_lasti)
        if statement is not None:
            names = statement.escaping + statement.carried * self._is_loop
            self._before = {name: frame.f_locals.get(name) for name in names}
            if self._is_loop:
                self._loops.append(frame)
        return opener

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool | None:
        frame = sys._getframe(1)
        if self._statement is not None and self._is_loop:
            self._loops.pop()
        result = self._block.__exit__(kind, error, traceback)
        if self._statement is not None and kind is None:
            for message in self._traps(self._statement, frame):
                warnings.warn(f"{message}. {PLAIN_PYTHON}", RuntimeWarning, stacklevel=2)
        return result

    def _traps(self, statement: WithStatement, frame: FrameType) -> Iterator[str]:
        skips, returns = statement.jump(frame.f_lasti)
        # A return that skips nothing is harmless, unless it is meant to end a loop early.
        if skips or (returns and not self._is_loop and frame in self._loops):
            yield _JUMP.format(method=self._method)
        for name, old in self._before.items():
            new = frame.f_locals.get(name)
            if new is old or not isinstance(new, (Value, *_NUMBERS)):
                continue
            if isinstance(old, Value):
                was_read = _is_used_since(old, self._start)
            elif isinstance(old, _NUMBERS) and (isinstance(new, Value) or new != old):
                was_read = True
            else:
                continue
            is_carried = self._is_loop and was_read and name in statement.carried
            # The verifier refuses a Value that is used after its block, but knows nothing of a number.
            if is_carried or (name in statement.escaping and not isinstance(new, Value)):
                yield _REBINDING.format(name=name, method=self._method)
