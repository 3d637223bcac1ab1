"""Proves that a whole work-group reaches each barrier and collective op together."""

from __future__ import annotations

from collections import defaultdict

from clcore.ir.kernel import LOOPS, OPENERS, Kernel, VerifyError
from clcore.ir.table import ATOMICS, RING_OPS, ROLES

_SOURCES = frozenset(
    {"local_id", "global_id", "shuffle", "subgroup_reduce", "wmma", "load_matrices", "wgmma", *ATOMICS}
)
_TOGETHER = frozenset({"barrier", *RING_OPS, *(code for code, role in ROLES.items() if role == "collective")})


def check_uniformity(kernel: Kernel) -> None:
    ops = kernel.ops
    if not any(op.code in _TOGETHER for op in ops):
        return

    # A graph of what makes what differ between work-items. Node p is the value of op p, and node ~p is
    # whether a work-item is in the block that op p opens.
    taints: defaultdict[int, list[int]] = defaultdict(list)
    blocks: list[int] = []
    guarded: list[tuple[int, int]] = []
    for position, op in enumerate(ops):
        inside = [~blocks[-1]] if blocks else []
        causes, effect = list(op.args), position
        if op.code in OPENERS:
            for cause in causes + inside:
                taints[cause].append(~position)
            blocks.append(position)
        elif op.code == "end":
            blocks.pop()
        elif op.code == "break_if":
            causes, effect = causes + inside, ~next(at for at in reversed(blocks) if ops[at].code in LOOPS)
        elif op.code == "write" or (op.code == "store" and ops[op.args[0]].code == "register"):
            # Shared memory is different: work-items that load the same element see the same value.
            causes, effect = causes + inside, op.args[0]
        elif blocks and op.code in _TOGETHER:
            guarded.append((position, blocks[-1]))
        if op.code == "wgmma":
            taints[position].append(op.args[0])
        for cause in causes:
            taints[cause].append(effect)

    pending = [
        position
        for position, op in enumerate(ops)
        if op.code in _SOURCES
        and not (
            op.code in ("local_id", "global_id") and kernel.local_size and kernel.local_size[op.attr] == 1
        )
    ]
    divergent = set(pending)
    while pending:
        fresh = set(taints[pending.pop()]) - divergent
        divergent |= fresh
        pending += fresh

    for position, block in guarded:
        if ~block in divergent:
            raise VerifyError(
                f"{kernel._describe(position)}: the whole work-group must reach it, but work-items may "
                f"diverge at or around %{block} ({ops[block].code})"
            )
