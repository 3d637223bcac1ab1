"""Loop-invariant code motion moves a pure op out of each loop that its operands do not depend on.

A pure op cannot trap, so moving it is safe even if the loop never runs. Loads can trap, so they stay. Nothing
is moved out of an `if`, which may be there to skip expensive work.
"""

from __future__ import annotations

from clcore.ir.kernel import LOOPS, OPENERS, Kernel, reorder
from clcore.ir.table import ROLES


def hoist_invariants(kernel: Kernel) -> Kernel:
    if not any(op.code in LOOPS for op in kernel.ops):
        return kernel
    blocks: list[list[int]] = [[]]  # The ops of each open block. When one ends, they join the enclosing one.
    floors = [0]  # For each open block, the depth of the innermost `if`.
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
