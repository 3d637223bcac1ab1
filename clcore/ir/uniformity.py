"""Proves that a whole work-group reaches each barrier and collective op together."""

from __future__ import annotations

from collections import defaultdict

from clcore.ir.kernel import OPENERS, Kernel, VerifyError, break_targets
from clcore.ir.table import ATOMICS, RING_OPS, ROLES

_DIVERGENT = frozenset(
    {"local_id", "global_id", "wgmma", *ATOMICS}
    | {code for code, role in ROLES.items() if role == "collective"}
)
_CONVERGENT = frozenset(
    {"barrier", "wait_copies", *RING_OPS, *(code for code, role in ROLES.items() if role == "collective")}
)


def divergence(kernel: Kernel) -> tuple[set[int], list[tuple[int, int]]]:
    """Return the blocks that only some work-items may enter, and the ops that all must reach but lie in one.

    A block is the position of the op that opens it. Each op is given as its position and its block.
    """
    ops = kernel.ops
    # The edges say what makes what differ between work-items. Node p stands for the value of op p, and node
    # ~p for whether a work-item enters the block that op p opens.
    affects: defaultdict[int, list[int]] = defaultdict(list)
    loop_of = break_targets(ops)
    blocks: list[int] = []
    guarded: list[tuple[int, int]] = []
    for position, op in enumerate(ops):
        inside = [~blocks[-1]] if blocks else []
        causes, effect = list(op.args), position
        if op.code in OPENERS:
            for cause in causes + inside:
                affects[cause].append(~position)
            blocks.append(position)
        elif op.code == "end":
            blocks.pop()
        elif op.code == "break_if":
            causes, effect = causes + inside, ~loop_of[position]
        elif op.code == "write" or (op.code == "store" and ops[op.args[0]].code == "register"):
            # Only private memory counts. Work-items that load one shared element all see the same value.
            causes, effect = causes + inside, op.args[0]
        elif blocks and op.code in _CONVERGENT:
            guarded.append((position, blocks[-1]))
        if op.code == "wgmma":
            affects[position].append(op.args[0])
        for cause in causes:
            affects[cause].append(effect)

    pending = [
        position
        for position, op in enumerate(ops)
        if op.code in _DIVERGENT
        and not (
            op.code in ("local_id", "global_id") and kernel.local_size and kernel.local_size[op.attr] == 1
        )
    ]
    divergent = set(pending)
    while pending:
        fresh = set(affects[pending.pop()]) - divergent
        divergent |= fresh
        pending += fresh

    return {~node for node in divergent if node < 0}, [pair for pair in guarded if ~pair[1] in divergent]


def check_uniformity(kernel: Kernel) -> None:
    if any(op.code in _CONVERGENT for op in kernel.ops):
        for position, block in divergence(kernel)[1]:
            raise VerifyError(
                f"{kernel._describe(position)}: the whole work-group must reach it, but work-items may "
                f"diverge at or around %{block} ({kernel.ops[block].code})"
            )
