"""What the bytecode of a `with` statement shows: the jumps out of it, and the names that it rebinds.

Each way out of a `with` has its own call of __exit__, and the path for a suppressed exception always leads to
the statement after the block. So an exit is a jump if it leads anywhere else. No source is needed.
"""

from __future__ import annotations

import dis
import re
from bisect import bisect_right
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
_ENDS = ("RAISE_VARARGS", "RERAISE", "RETURN_CONST", "RETURN_VALUE")
# What leaving a block or a loop does to the stack. Among these, a call can only be that of an __exit__.
_UNWINDING = (
    "CALL", "EXTENDED_ARG", "NOP", "NOT_TAKEN", "POP_EXCEPT", "POP_ITER", "POP_TOP", "PRECALL", "SWAP",
)  # fmt: skip
_ACCESS = re.compile(r"(LOAD|STORE)_(?:FAST(?!_AND_CLEAR)|NAME|DEREF)")


class _Path(NamedTuple):
    """Where execution next does anything, and the offsets of the calls of __exit__ on the way."""

    destination: object  # None if that is the function's end.
    exits: list[int]


def _accesses(step: dis.Instruction) -> list[tuple[str, str]]:
    """The ("LOAD" or "STORE", name) pairs of an instruction, in order. A superinstruction has two."""
    names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
    return list(zip(_ACCESS.findall(step.opname), names, strict=False))


class _Code:
    """The instructions of a code object, which the methods know by their indices."""

    def __init__(self, code: CodeType) -> None:
        bytecode: Any = dis.Bytecode(code)
        self.steps: list[dis.Instruction] = list(bytecode)
        self.offsets = [step.offset for step in self.steps]
        self.accesses = [_accesses(step) for step in self.steps]
        self.handlers = {
            at: self.index(entry.target)
            for entry in bytecode.exception_entries
            for at in range(self.index(entry.start), self.index(entry.end - 1) + 1)
        }

    def index(self, offset: int) -> int:
        return bisect_right(self.offsets, offset) - 1

    def is_guarded(self, at: int, handler: int) -> bool:
        """Whether an exception in an instruction would reach a handler."""
        while at in self.handlers and at != handler:
            at = self.handlers[at]
        return at == handler

    def follow(self, at: int) -> _Path:
        exits: list[int] = []
        for _ in self.steps:  # The bound is for a loop that does nothing.
            step = self.steps[at]
            is_none = step.opname.endswith("_CONST") and step.argval is None
            if step.opname == "RETURN_VALUE" or (step.opname == "RETURN_CONST" and is_none):
                return _Path(None, exits)
            if not (is_none or step.opname in _JUMPS or step.opname in _UNWINDING):
                break
            if step.opname == "CALL":
                exits.append(step.offset)
            at = self.index(step.argval) if step.opname in _JUMPS else at + 1
        # The compiler copies some code, so a place is known by its source and not by its offset.
        return _Path((step.positions, step.argrepr), exits)

    def is_live(self, name: str, start: int) -> bool:
        """Whether some path from an instruction reads a name before it assigns it."""
        waiting, seen = [start], set()
        while waiting:
            if (at := waiting.pop()) in seen:
                continue
            seen.add(at)
            step = self.steps[at]
            first = next((access for access, each in self.accesses[at] if each == name), None)
            if first == "LOAD":
                return True
            if first is None and step.opcode in dis.hasjrel:
                waiting.append(self.index(step.argval))
            if first is None and step.opname not in _JUMPS + _ENDS:
                waiting.append(at + 1)
        return False


_read = lru_cache(16)(_Code)


class WithStatement:
    """One item of a `with` statement."""

    def __init__(self, code: _Code, body: int, handler: int) -> None:
        branch = next(step for step in code.steps[handler:] if step.opname.endswith("IF_TRUE"))
        after = code.index(branch.argval)
        self._code, self._usual = code, code.follow(after)
        self._jumps: dict[int, tuple[bool, bool]] = {}
        assigned = {
            name
            for at, accesses in enumerate(code.accesses)
            for access, name in accesses
            if access == "STORE" and code.is_guarded(at, handler)
        }
        # Of the names that the block assigns, those that it reads first, and those that are read after it.
        self.carried = sorted(name for name in assigned if code.is_live(name, body))
        self.escaping = sorted(name for name in assigned if code.is_live(name, after))

    def jump(self, offset: int) -> tuple[bool, bool]:
        """Whether the exit at an offset skips any code, and whether it returns through an outer `with`."""
        if offset not in self._jumps:
            taken = self._code.follow(self._code.index(offset) + 1)
            returns = taken.destination is None and taken.exits != self._usual.exits
            self._jumps[offset] = taken.destination != self._usual.destination, returns
        return self._jumps[offset]


@lru_cache(256)
def with_statement(code: CodeType, offset: int) -> WithStatement | None:
    """The statement that calls __enter__ at an offset, or None if the call is an ordinary one."""
    found = _read(code)
    at = found.index(offset)
    handler = found.handlers.get(at + 1)
    if handler is None or handler == found.handlers.get(at):
        return None
    is_with = found.steps[handler + 1].opname == "WITH_EXCEPT_START"
    return WithStatement(found, at + 1, handler) if is_with else None
