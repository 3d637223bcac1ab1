"""How long values live: which are inlined, where the others are last used, and which a loop carries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from clcore.codegen.syntax import WIDTHS
from clcore.ir.kernel import LOOPS, OPENERS, Op, block_ends
from clcore.ir.table import INDICES, ROLES

_MAX_EXPRESSION = 7  # This many ops in one statement are enough for an address, and still readable.


class Liveness(NamedTuple):
    uses: list[int]
    inlined: list[bool]
    last_uses: dict[int, list[int]]  # For each statement, the values that are not needed after it.


def _mentions(op: Op, ops: Sequence[Op]) -> Sequence[int]:
    """Return the operands, repeating any that the C code evaluates more than once."""
    if op.code == "vectorize":
        if len(set(op.args)) == 1:
            return op.args[:1]
        return op.args if op.lanes in WIDTHS else op.args + op.args[-1:]
    if op.code == "loop":
        return op.args + op.args[1:]
    if (op.code == "load" and op.lanes not in WIDTHS) or (
        op.code == "store" and ops[op.args[2]].lanes not in WIDTHS
    ):
        return op.args * 2
    return op.args


def accumulates_floats(ops: Sequence[Op], loop: int) -> bool:
    """Whether a loop may carry a scalar float from one iteration to the next, in a variable or an element."""
    depth, moving = 1, {loop}
    for position in range(loop + 1, len(ops)):
        op = ops[position]
        depth += (op.code in OPENERS) - (op.code == "end")
        if not depth:
            break
        if not moving.isdisjoint(op.args):
            moving.add(position)
        is_float = op.code in ("write", "store") and (value := ops[op.args[-1]]).dtype.kind == "f"
        if is_float and value.lanes == 1 and (op.code == "write" or op.args[1] not in moving):
            return True
    return False


def analyze(ops: Sequence[Op]) -> Liveness:
    count = len(ops)
    uses, user = [0] * count, [0] * count
    blocks, effects = [0] * count, [0] * count  # The block boundaries and effects before each op.
    boundaries = changes = 0
    for position, op in enumerate(ops):
        blocks[position], effects[position] = boundaries, changes
        role = ROLES[op.code]
        boundaries += role == "control"
        changes += role == "effect"
        for arg in _mentions(op, ops):
            uses[arg] += 1
            user[arg] = position

    inlined = [False] * count
    sizes = [0] * count
    reads = [False] * count  # An expression that reads memory cannot move past an effect.
    for position, op in enumerate(ops):
        role = ROLES[op.code]
        if (
            uses[position] != 1
            or role not in ("pure", "anchored", "read")
            or op.code == "const"
            or op.code in INDICES
        ):
            continue
        size, reading = int(op.code != "read"), role == "read"
        for arg in op.args:
            if inlined[arg]:
                size += sizes[arg]
                reading = reading or reads[arg]
        sizes[position], reads[position] = size, reading
        target = user[position]
        if size < _MAX_EXPRESSION and blocks[position] == blocks[target]:
            # A load inside ?: would become a branch.
            conditional = (
                ops[target].code == "select" and ops[target].args[0] != position and op.code != "read"
            )
            inlined[position] = not reading or (effects[position] == effects[target] and not conditional)

    statement = list(range(count))
    for position in reversed(range(count)):
        if inlined[position]:
            statement[position] = statement[user[position]]

    ends = block_ends(ops)
    last = [-1] * count
    loops: list[int] = []
    for position, op in enumerate(ops):
        if op.code in LOOPS:
            loops.append(position)
        for arg in op.args:
            until = statement[position]
            for loop in loops:
                if loop > arg:  # It was made outside this loop, so the next iteration needs it again.
                    until = ends[loop]
                    break
            if until > last[arg]:
                last[arg] = until
        if loops and ends[loops[-1]] == position:
            loops.pop()
    last_uses = defaultdict(list)
    for position, until in enumerate(last):
        if until >= 0 and not inlined[position]:
            last_uses[until].append(position)
    return Liveness(uses, inlined, last_uses)
