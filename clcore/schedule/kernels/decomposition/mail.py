"""How the teams of one matrix pass a message from each step of a method to the next.

On most devices a step is a launch. On NVIDIA's, the teams take all steps in one launch and wait for each
other's messages, so that their parts of the matrix stay in registers.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from clcore import ir
from clcore.schedule.kernels.decomposition.numbers import Number, join, padded, pairwise
from clcore.schedule.kernels.decomposition.team import Index, Matrix, Team

# The most reads that a team spends on waiting for the others to start, and then for a message.
_START_PATIENCE, _PATIENCE = 1 << 16, 1 << 22
_CLOSED = -(1 << 20)


@contextmanager
def convened(team: Team, gate: Matrix, waits: int) -> Iterator[Team]:
    """The team, once all of its matrix's teams are running. They count themselves in `gate[0]`, from zero.

    A device need not run them together. So a team that runs out of patience closes the gate, and does the
    work of all by itself. The others then skip the block.
    """
    if not waits:
        yield team
        return
    build, (count, *_) = team.build, gate.places(0)
    verdict, everyone = (
        build.local("teams", "int32", 1),
        ir.maximum(team.teams, build.const(1)).astype(gate.part),
    )
    with build.when(team.member == 0):
        seen, closes = build.variable(gate.array.atomic_add(count, 1) + 1), build.variable(False)
        with team.each(0, _START_PATIENCE):
            build.break_if((seen.value == everyone) | (seen.value < 0))
            seen.value = gate.array.atomic_load(count)
        with team.each(0, team.teams):  # Closing fails only if another team has just come.
            build.break_if((seen.value == everyone) | (seen.value < 0))
            old = gate.array.atomic_compare_exchange(count, seen.value, _CLOSED)
            closes.value = old == seen.value
            seen.value = ir.select(closes.value, _CLOSED, old)
        verdict[0] = ir.select(seen.value == everyone, team.teams, closes.value.astype("int64")).astype(
            "int32"
        )
    build.barrier("local")
    teams = verdict[0].astype("int64")
    with build.when(teams > 0):
        place = ir.assume(ir.select(teams == 1, 0, team.place), 0, -_CLOSED)
        yield Team(build, team.size, place, ir.assume(teams, 1, -_CLOSED), team.lanes)


class Mail:
    """Messages in a matrix that starts as zeros. Even and odd steps take turns in its rows of `pitch`.

    Where teams wait, the last bit of each float tells a message from the one before it in the same place.
    That costs less than a flag and a fence. The bits repeat after four steps, and step -1 finds zeros. So
    that no message is overwritten too soon, a team must wait in each step for a post of every other.
    """

    def __init__(self, team: Team, box: Matrix, pitch: Index, waits: int) -> None:
        self._build, self._box, self._waits, self._word = team.build, box, waits, f"int{box.part.bits}"
        self._pitch = pitch
        box.promise_dense_rows()
        self._patience = team.build.variable(_PATIENCE, "int32")

    def _places(self, step: ir.Value, row: Index, column: Index) -> list[ir.Value]:
        return self._box.places((step & 1) * self._pitch + column + 2 * row * self._pitch)

    def _stamp(self, step: ir.Value) -> ir.Value:
        return (step + 2 >> 1 & 1).astype(self._word)

    def post(self, step: ir.Value, row: Index, column: Index, number: Number) -> None:
        places, box = self._places(step, row, column), self._box
        for place, part in zip(places, padded(number, len(places)), strict=True):
            if self._waits:
                bits = self._build.variable(part, box.part).value.bitcast(self._word)
                box.array[place] = (bits & -2 | self._stamp(step)).bitcast(box.part)
            else:
                box.array[place] = part

    def collect(self, step: ir.Value, wanted: Sequence[tuple[Index, Index, ir.Value]]) -> list[Number]:
        """The numbers at some rows and columns, each with a mask. They are NaNs if they never come.

        Reads of one address take turns, so no team should read a number twice.
        """
        build, box, stamp = self._build, self._box, self._stamp(step)
        places = [(place, mask) for row, column, mask in wanted for place in self._places(step, row, column)]
        if self._waits:
            words = [build.variable(stamp) for _ in places]
            is_late = build.variable(True)
            with build.loop(self._patience.value, unroll=False):
                for word, (place, mask) in zip(words, places, strict=True):
                    with build.when(mask):
                        word.value = box.array.atomic_load(place).bitcast(self._word)
                ones = pairwise([word.value.astype("int32") & 1 for word in words])
                is_late.value = ones != stamp.astype("int32") * len(words)
                build.break_if(~is_late.value)
            with build.when(is_late.value):
                self._patience.value = 1
                for word in words:
                    word.value = build.const(math.nan, box.part).bitcast(self._word)
            found = [(word.value & -2).bitcast(box.part) for word in words]
        else:
            found = [box.array.load(place, where=mask) for place, mask in places]
        count = len(places) // len(wanted)
        return [join(found[at : at + count]) for at in range(0, len(found), count)]
