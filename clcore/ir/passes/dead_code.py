"""Dead code elimination removes the ops, blocks and memory that cannot affect a buffer."""

from __future__ import annotations

from collections import defaultdict

from clcore.ir.kernel import OPENERS, PARAMETERS, Kernel, break_targets, reorder
from clcore.ir.table import ROLES


def remove_dead(kernel: Kernel) -> Kernel:
    ops, loop_of = kernel.ops, break_targets(kernel.ops)
    pending: list[int] = []
    # The ops that a live op keeps, beside its operands.
    needs: defaultdict[int, list[int]] = defaultdict(list)
    blocks: list[int] = []
    for position, op in enumerate(ops):
        code = op.code
        if blocks:
            needs[position].append(blocks[-1])
        if code in OPENERS:
            blocks.append(position)
        elif code == "end" or code == "else":
            needs[blocks.pop() if code == "end" else blocks[-1]].append(position)
        elif code == "break_if":
            needs[loop_of[position]].append(position)
        elif code == "write" or code == "store":
            # A write is live if its target is. Buffers always are, and other memory is if it is read.
            needs[op.args[0]].append(position)
        elif code in PARAMETERS or ROLES[code] == "effect":
            pending.append(position)

    live = [False] * len(ops)
    while pending:
        position = pending.pop()
        if not live[position]:
            live[position] = True
            pending += ops[position].args
            pending += needs.get(position, ())
    return kernel._with(reorder(ops, [position for position, keep in enumerate(live) if keep]))
