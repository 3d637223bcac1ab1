"""Keeps a loop that makes ever longer chains of one step, as Python's `sum` does, from building for each.

The first few lengths of a chain are fused whole, like any expression. Further lengths are evaluated a few
steps at a time, which takes only a handful of kernels. Every op rounds to its dtype, so a cut changes no bits
of an elementwise result.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from clcore.schedule.graph import Graph

_STEPS = 4  # In one piece. A chain that is no longer than this is never cut.
_LONGEST_STEP = 16  # In ops.
_FUSED_LENGTHS = 4
# What a launch and a build cost, as the bytes that an evaluation could write in that time.
_LAUNCH_COST = 64 << 10
_BUILD_COST = 1 << 30


class Cuts:
    """The nodes to evaluate, in order, before the rest of a graph."""

    def __init__(self, numbers: list[int], is_final: bool) -> None:
        self.numbers = numbers
        self._is_final = is_final
        self._cost = 0

    def charge(self, nbytes: int) -> bool:
        """Count one use that stores so many bytes. False once the cuts have cost as much as a build."""
        self._cost += nbytes + len(self.numbers) * _LAUNCH_COST
        return self._is_final or self._cost < _BUILD_COST


class Chains:
    """The lengths of each kind of chain that one engine has fused whole."""

    def __init__(self) -> None:
        self._fused: dict[Hashable, set[Hashable]] = {}

    def cuts(self, graph: Graph) -> Cuts | None:
        if len(graph.outputs) > 1:
            return None
        nodes, path = graph.nodes, _longest_path(graph)
        ops = [
            (nodes[number].op, nodes[number].dtype, *[nodes[edge.source].op for edge in nodes[number].inputs])
            for number in path
        ]
        start, stop, period = _longest_repetition(ops)
        piece = _STEPS * period
        numbers = [path[at] for at in range(piece - 1, stop - 1, piece) if at >= start]
        if stop - start < piece or not numbers:
            return None
        kind = frozenset(ops[start:stop]), tuple(ops[stop:]), len(nodes[path[start]].shape)
        fused = self._fused.setdefault(kind, set())
        if len(fused) < _FUSED_LENGTHS:
            fused.add(tuple(ops))
        if tuple(ops) in fused:
            return None
        # The order of a sum can depend on what is fused into it, and must not change from call to call.
        is_final = any(node.reduced for node in nodes)
        return Cuts(numbers, is_final)


def _longest_path(graph: Graph) -> list[int]:
    """The ops on the longest way from a leaf to the output."""
    depths, path, number = graph.depths(), [], graph.outputs[0]
    while depths[number]:
        path.append(number)
        number = max([edge.source for edge in graph.nodes[number].inputs], key=depths.__getitem__)
    return path[::-1]


def _longest_repetition(items: Sequence[Hashable]) -> tuple[int, int, int]:
    """The start, stop and period of the longest stretch that repeats with a short period."""
    best, most = (0, 0, 1), 0
    for period in range(1, min(len(items) // _STEPS, _LONGEST_STEP) + 1):
        matches = 0
        for at in range(period, len(items)):
            matches = matches + 1 if items[at] == items[at - period] else 0
            if matches > most:
                best, most = (at + 1 - matches - period, at + 1, period), matches
    return best
