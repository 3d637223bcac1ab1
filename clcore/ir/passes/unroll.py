"""Unrolls each loop with constant bounds that asks for it or runs at most once."""

from __future__ import annotations

from collections.abc import Iterator

from clcore.ir.kernel import MAX_OPS, OPENERS, Kernel, Op, VerifyError, block_ends, break_targets, renumber


def _loops_to_unroll(ops: tuple[Op, ...]) -> dict[int, range]:
    chosen: dict[int, range] = {}
    for position, op in enumerate(ops):
        if op.code == "loop" and all(ops[arg].code == "const" for arg in op.args) and ops[op.args[2]].attr:
            counts = range(*(ops[arg].attr for arg in op.args))
            if op.attr == "full" or not counts[1:]:
                chosen[position] = counts
    for loop in break_targets(ops).values() if chosen else ():
        chosen.pop(loop, None)
    return chosen


def _check_size(kernel: Kernel, chosen: dict[int, range]) -> None:
    """Raise, before anything is copied, if the result would be too large. Name the loop copied most."""
    copies, total, most = [1], 0, (0, 0)
    for position, op in enumerate(kernel.ops):
        if position in chosen:
            copies.append(copies[-1] * len(chosen[position][: MAX_OPS + 1]))
            most = max(most, (copies[-1], position))
        elif op.code in OPENERS:
            copies.append(copies[-1])
        total += copies.pop() if op.code == "end" else copies[-1]
    if total > MAX_OPS and most[0] > 1:
        raise VerifyError(f"{kernel._describe(most[1])}: unrolling gives over {MAX_OPS} ops")


def unroll(kernel: Kernel) -> Kernel:
    """Return the unrolled kernel, or `kernel` itself if there is nothing to unroll."""
    chosen = _loops_to_unroll(kernel.ops)
    if not chosen:
        return kernel
    _check_size(kernel, chosen)
    ends = block_ends(kernel.ops)
    ops: list[Op] = []
    moved = [-1] * len(kernel.ops)
    running: list[tuple[int, Iterator[int]]] = []
    position = 0
    while position < len(kernel.ops):
        if position in chosen:
            running.append((position, iter(chosen[position])))
            position = ends[position]
        if running and position == ends[running[-1][0]]:
            loop, counts = running[-1]
            count = next(counts, None)
            if count is None:
                running.pop()
            else:
                position, moved[loop] = loop, len(ops)
                ops.append(Op("const", kernel.ops[loop].dtype, 1, (), count))
        else:
            moved[position] = len(ops)
            ops.append(renumber(kernel.ops[position], moved))
        position += 1
    return kernel._with(ops)
