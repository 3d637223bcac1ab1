"""Loop-invariant motion: a pure op moves out of each loop that its operands do not depend on.

No pure op can trap, so a loop that never runs does no harm. Loads stay, since they can. Nothing leaves an
`if`, which may be there to skip costly work.
"""

from __future__ import annotations

from clcore.ir.kernel import LOOPS, OPENERS, Kernel, reorder
from clcore.ir.table import ROLES


def hoist_invariants(kernel: Kernel) -> Kernel:
    if not any(op.code in LOOPS for op in kernel.ops):
        return kernel
    blocks: list[list[int]] = [[]]  # the ops of each open block; an inner one joins the outer when it ends
    floors = [0]  # for each open block, the depth of the innermost `if`
    depths: list[int] = []
    for position, op in enumerate(kernel.ops):
        if op.code in OPENERS:
            floors.append(len(blocks) if op.code == "if" else floors[-1])
            blocks.append([])
        depth = len(blocks) - 1
        if depth and ROLES[op.code] == "pure":
            depth = max(floors[-1], *[depths[arg] for arg in op.args]) if op.args else 0
        depths.append(depth)
        blocks[depth].append(position)
        if op.code == "end":
            floors.pop()
            finished = blocks.pop()
            blocks[-1] += finished
    return kernel._with(reorder(kernel.ops, blocks[0]))
