"""A kernel as data: a flat tuple of ops that refer to earlier ops by position.

Nothing is nested. A block is the run of ops from a `loop`, `forever` or `if` to its `end`. Hashing, comparing
and freeing a kernel therefore never recurse, and a pass is one loop over the tuple.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from clcore.ir.dtypes import BOOL, DType, decode

OPENERS = frozenset({"loop", "forever", "if"})
LOOPS = frozenset({"loop", "forever"})
PARAMETERS = frozenset({"buffer", "scalar"})

MAX_OPS = 250_000  # With more, a device's compiler would take many minutes.
MAX_DEPTH = 200  # Clang, which most drivers use, allows blocks to nest 256 deep.


class VerifyError(ValueError):
    """A kernel breaks a rule of the IR, or needs something that its target lacks."""


class Declaration(NamedTuple):
    """The attribute of an op that declares a parameter, an array or a variable."""

    name: str
    size: int = 0
    readonly: bool = False
    restrict: bool = False
    bounds: tuple[int, int] | None = None


class RingShape(NamedTuple):
    name: str
    stages: int
    blocks: int  # The number in each stage.


class Op(NamedTuple):
    """One instruction. An op with no result has zero lanes, and its dtype is ignored."""

    code: str
    dtype: DType = BOOL
    lanes: int = 0
    args: tuple[int, ...] = ()
    attr: Any = None

    @property
    def type_name(self) -> str:
        return f"{self.dtype}x{self.lanes}" if self.lanes > 1 else str(self.dtype)

    def __str__(self) -> str:
        words = [self.code, *([self.type_name] if self.lanes else []), *(f"%{arg}" for arg in self.args)]
        if self.code == "const":
            words.append(str(decode(self.dtype, self.attr)))
        elif isinstance(self.attr, Declaration):
            words.append(repr(self.attr.name))
            words += [f"{key}={value}" for key, value in list(self.attr._asdict().items())[1:] if value]
        elif self.code in ("load", "store"):
            words += ["aligned"] * self.attr
        elif self.attr is not None:
            words.append(f"unroll={self.attr}" if self.code == "loop" else str(self.attr))
        return " ".join(words)


@dataclass(frozen=True, repr=False)
class Kernel:
    """An immutable kernel from `Builder.finish`. Two are equal if their name, local size and ops are."""

    name: str
    ops: tuple[Op, ...]
    local_size: tuple[int, int, int] | None = None

    @cached_property
    def _hash(self) -> int:
        return hash((self.name, self.ops, self.local_size))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        # Strings hash differently in each process, so the cached hash must not be pickled.
        return Kernel, (self.name, self.ops, self.local_size)

    @property
    def parameters(self) -> tuple[Op, ...]:
        """The buffers and scalars, in the order that a launch takes them."""
        return tuple(op for op in self.ops if op.code in PARAMETERS)

    def _with(self, ops: Iterable[Op]) -> Kernel:
        return Kernel(self.name, tuple(ops), self.local_size)

    def _describe(self, position: int) -> str:
        return f"kernel {self.name!r}, op %{position} ({self.ops[position]})"

    def __repr__(self) -> str:
        return f"<ir.Kernel {self.name!r}, {len(self.ops)} ops>"

    def __str__(self) -> str:
        lines = [f"kernel {self.name!r}" + (f" local_size={self.local_size}" if self.local_size else "")]
        depth = 1
        for position, op in enumerate(self.ops):
            depth -= op.code in ("else", "end")
            lines.append(f"{f'%{position}':>5}{'  ' * depth}{op}")
            depth += op.code in OPENERS or op.code == "else"
        return "\n".join(lines)


def require_kernel(kernel: object) -> None:
    if not isinstance(kernel, Kernel):
        raise TypeError(f"expected an ir.Kernel, as Builder.finish() gives; got {type(kernel).__name__}")


def renumber(op: Op, moved: Sequence[int]) -> Op:
    """Return `op` with each argument replaced by its entry in `moved`."""
    code, dtype, lanes, args, attr = op
    if not args:
        return op
    # Every pass calls this for every op. So it skips a comprehension for the commonest case, and it skips the
    # NamedTuple's slow Python constructor.
    new = (moved[args[0]], moved[args[1]]) if len(args) == 2 else tuple([moved[arg] for arg in args])
    return op if new == args else tuple.__new__(Op, (code, dtype, lanes, new, attr))


def reorder(ops: Sequence[Op], order: Sequence[int]) -> list[Op]:
    """Return the ops at the positions in `order`, with their arguments renumbered to match."""
    moved = [-1] * len(ops)
    for new, old in enumerate(order):
        moved[old] = new
    return [renumber(ops[old], moved) for old in order]


def block_ends(ops: Sequence[Op]) -> dict[int, int]:
    """Map the position of each op that opens a block to that of the `else` or `end` that closes it."""
    ends: dict[int, int] = {}
    opened: list[int] = []
    for position, op in enumerate(ops):
        if op.code == "end" or op.code == "else":
            ends[opened.pop()] = position
        if op.code in OPENERS or op.code == "else":
            opened.append(position)
    return ends


def break_targets(ops: Sequence[Op]) -> dict[int, int]:
    """Map the position of each `break_if` to that of the loop that it leaves."""
    targets: dict[int, int] = {}
    opened: list[int] = []
    for position, op in enumerate(ops):
        if op.code in OPENERS:
            opened.append(position)
        elif op.code == "end":
            opened.pop()
        elif op.code == "break_if":
            targets[position] = next(at for at in reversed(opened) if ops[at].code in LOOPS)
    return targets
