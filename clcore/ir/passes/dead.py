"""Dead code: whatever cannot affect a buffer goes, blocks and private or local memory included."""

from __future__ import annotations

from collections import defaultdict

from clcore.ir.kernel import LOOPS, OPENERS, PARAMETERS, Kernel, reorder
from clcore.ir.table import ROLES


def remove_dead(kernel: Kernel) -> Kernel:
    ops = kernel.ops
    pending: list[int] = []
    brings: defaultdict[int, list[int]] = defaultdict(list)  # what an op needs, beyond its operands
    blocks: list[int] = []
    for position, op in enumerate(ops):
        code = op.code
        if blocks:
            brings[position].append(blocks[-1])
        if code in OPENERS:
            blocks.append(position)
        elif code == "end" or code == "else":
            brings[blocks.pop() if code == "end" else blocks[-1]].append(position)
        elif code == "break_if":
            brings[next(at for at in reversed(blocks) if ops[at].code in LOOPS)].append(position)
        elif code == "write" or code == "store":
            # It matters if its target does: a buffer always, other memory when something reads it.
            brings[op.args[0]].append(position)
        elif code in PARAMETERS or ROLES[code] == "effect":
            pending.append(position)

    live = [False] * len(ops)
    while pending:
        position = pending.pop()
        if not live[position]:
            live[position] = True
            pending += ops[position].args
            pending += brings.get(position, ())
    return kernel._with(reorder(ops, [position for position, keep in enumerate(live) if keep]))
