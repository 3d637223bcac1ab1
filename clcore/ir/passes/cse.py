"""Common subexpression elimination replaces an op by an equal one that is still in scope."""

from __future__ import annotations

from clcore.ir.kernel import OPENERS, Kernel, Op, renumber
from clcore.ir.table import ROLES


def share_common(kernel: Kernel) -> Kernel:
    ops: list[Op] = []
    moved: list[int] = []
    known: dict[Op, int] = {}
    scopes: list[list[Op]] = [[]]
    reads: dict[Op, int] = {}  # The reads since memory last could have changed.
    for op in kernel.ops:
        op = renumber(op, moved)
        role, position = ROLES[op.code], len(ops)
        if role == "pure" or role == "anchored":
            position = known.setdefault(op, position)
            if position == len(ops):
                scopes[-1].append(op)
        elif role == "read":
            position = reads.setdefault(op, position)
        elif role == "effect" or role == "control":
            reads.clear()
            if op.code == "end" or op.code == "else":
                for stale in scopes.pop():
                    del known[stale]
            if op.code in OPENERS or op.code == "else":
                scopes.append([])
        if position == len(ops):
            ops.append(op)
        moved.append(position)
    return kernel._with(ops)
