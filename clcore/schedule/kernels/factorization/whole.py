"""A whole solve or determinant of each small matrix of a stack, in one launch."""

from __future__ import annotations

from dataclasses import dataclass

from clcore import ir
from clcore.schedule.emit.expressions import ExpressionEmitter, Point
from clcore.schedule.emit.loops import declare_counts, unravel
from clcore.schedule.expression import Expression
from clcore.schedule.kernels.factorization.kernels import (
    MAX_COUNT,
    Determinants,
    Panel,
    Stack,
    Team,
    substitute,
)
from clcore.schedule.math.elements import parts


@dataclass(frozen=True)
class Whole:
    """It computes its operands into scratch memory, side by side, and then does what the other kernels do.

    With a second operand it stores the solution, and without one the determinant's results.
    """

    panel: Panel
    operands: tuple[Expression, ...]

    def __str__(self) -> str:
        return f"{'solve' if self.operands[1:] else 'determinant'} by one {self.panel}"

    def build(self) -> ir.Kernel:
        panel, rank = self.panel, self.operands[0].rank
        build = ir.Builder("whole_lu", local_size=panel.group)
        stack = Stack(build, panel.dtype, woven=not panel.is_team)
        status, n, width = build.buffer("status", "int32", restrict=True), stack.rows, stack.pitch
        team = Team(stack, panel, build.const(0), n, width)
        extents = declare_counts(build, ["extent"] * max(rank - 3, 0), MAX_COUNT)
        emitters = [ExpressionEmitter(build, operand) for operand in self.operands]
        if self.operands[1:]:
            solution = build.buffer("solution", stack.numbers.dtype, restrict=True)
        else:
            determinants = Determinants(stack)

        matrix = ir.assume(build.group_id(0) if panel.is_team else build.global_id(0), 0, MAX_COUNT)
        with build.when(panel.is_team or matrix < stack.count):
            stack.choose(matrix)
            batch = unravel(matrix, extents)[: rank - 2]
            for emitter, (first, last) in zip(emitters, [(build.const(0), n), (n, width)], strict=False):
                with build.loop(n, unroll=False) as row, team.share(first, last) as column:
                    stack.store(row, column, *emitter.results(Point([*batch, row, column - first])))
            team.meet()
            with build.loop(n) as j:
                team.lu_column(j)
            with build.when(team.member == 0):
                status[matrix] = team.flags.value
                if not self.operands[1:]:
                    determinants.store(matrix, team.flags.value)
            if self.operands[1:]:
                with team.share(n, width) as column:
                    for is_backward in (False, True):
                        flags = build.const(is_backward), build.const(not is_backward)
                        substitute(stack, team.start, n, column, 1, *flags)
                    with build.loop(n, unroll=False) as row:
                        at = ((matrix * n + row) * (width - n) + column - n) * stack.parts
                        for part, value in enumerate(parts(stack.load(row, column))):
                            solution[at + part] = value
        return build.finish()
