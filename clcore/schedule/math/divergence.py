"""Finds what differs between the lanes of a vector when they all run one scalar function together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from clcore.ir.kernel import LOOPS, OPENERS, Op, block_ends, break_targets
from clcore.schedule.math.functions import runs_once


class Divergence(NamedTuple):
    varying: set[int]  # The values and variables that need a vector. A loop's value is its counter.
    divergent: set[int]  # The blocks that lanes may enter or leave apart, and the breaks that only some take.


def analyse(ops: Sequence[Op], varying_parameters: Iterable[int]) -> Divergence:
    varying, divergent = set(varying_parameters), set[int]()
    ends, loop_of, live = block_ends(ops), break_targets(ops), _live_variables(ops)
    count = -1
    while count != len(varying) + len(divergent):
        count = len(varying) + len(divergent)
        blocks: list[int] = []
        for at, (code, _, _, args, _) in enumerate(ops):
            differs = not varying.isdisjoint(args)
            if code in OPENERS:
                blocks.append(at)
                if differs:
                    divergent.add(at)
                if code == "loop" and not varying.isdisjoint(args[::2]):
                    varying.add(at)
            elif code == "else":
                if blocks.pop() in divergent:
                    divergent.add(at)
                blocks.append(at)
            elif code == "end":
                blocks.pop()
            elif code == "break_if":
                if differs or not divergent.isdisjoint(blocks[blocks.index(loop_of[at]) + 1 :]):
                    divergent.update((at, loop_of[at]))
            elif code == "write":
                # The lanes that are off go on after a block's end. If they need the old value, it must stay.
                waiting = [ends[block] + 1 for block in blocks if block in divergent]
                if differs or any(args[0] in live[place] for place in waiting):
                    varying.add(args[0])
            elif differs:
                varying.add(at)
    return Divergence(varying, divergent)


def _live_variables(ops: Sequence[Op]) -> list[set[int]]:
    """For each position, the variables that may be read from there on before they are written."""
    ends = block_ends(ops)
    following = [[at + 1] for at in range(len(ops))]
    for at, end in ends.items():
        if ops[at].code == "else":
            following[at] = [end]
        elif ops[at].code != "forever":
            following[at].append(end + 1)
        if ops[at].code in LOOPS and not runs_once(ops, end):
            following[end].append(at + 1)
    for at, loop in break_targets(ops).items():
        following[at].append(ends[loop] + 1)
    live: list[set[int]] = [set() for _ in range(len(ops) + 1)]
    has_changed = True
    while has_changed:
        has_changed = False
        for at, op in reversed(list(enumerate(ops))):
            found = set[int]().union(*[live[after] for after in following[at]])
            if op.code == "read":
                found.add(op.args[0])
            elif op.code in ("write", "variable"):
                found.discard(op.args[0] if op.code == "write" else at)
            has_changed |= found != live[at]
            live[at] = found
    return live
