"""A scan across the work-items of a group, through local memory, which GPU scans and sorts are built on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from clcore import ir
from clcore.schedule.emit.monoids import PartArrays, State, select_state

_FAN = 4


def add_states(a: State, b: State) -> State:
    return [x + y for x, y in zip(a, b, strict=True)]


def group_scan(
    build: ir.Builder,
    state: State,
    combine: Callable[[State, State], State],
    identity: Sequence[ir.Value],
    group: int,
    team: int,
) -> tuple[State, State]:
    """The states of the work-items before this one in its team, combined; and those of the whole team.

    A team is a run of `team` work-items, a power of two. It takes under 1.5 states of local memory for each
    work-item, and at least one barrier unless the team is one work-item.
    """
    item, before, lanes = build.local_id(), list(identity), state[0].lanes
    block = 1  # Each run of `block` work-items holds its total in `state`.
    while block < team:
        fan = min(_FAN, team // block)
        shared = PartArrays(build.local, "totals", [part.dtype for part in state], group // block * lanes)
        number = item // block
        with build.when(item % block == 0):
            shared.store(number * lanes, state, aligned=True)
        build.barrier("local")
        totals = [shared.load((number // fan * fan + at) * lanes, lanes, aligned=True) for at in range(fan)]
        earlier = list(identity)
        for sibling in range(1, fan):
            earlier = select_state(number % fan >= sibling, reduce(combine, totals[:sibling]), earlier)
        before = combine(earlier, before) if block > 1 else earlier
        state = reduce(combine, totals)
        block *= fan
    if 1 < team <= _FAN:  # A loop reuses the memory. With several levels, their barriers protect it.
        build.barrier("local")
    return before, state
