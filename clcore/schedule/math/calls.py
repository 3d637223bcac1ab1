"""Emits a call of a user's function, for any number of lanes.

Control flow that differs between lanes runs under masks, as in ISPC. What is the same in all lanes stays
scalar, and so do the branches and loops that depend only on that. No loop runs while every lane is off.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from clcore import ir
from clcore.ir.dtypes import UNSIGNED, decode, part_dtypes
from clcore.ir.kernel import OPENERS, block_ends
from clcore.schedule.math import elements
from clcore.schedule.math.divergence import analyse
from clcore.schedule.math.elements import Element
from clcore.schedule.math.functions import Function, cost_of_ops, has_loops

_WORTH_SKIPPING = 16  # The cost from which a test for an empty mask repays its branch.


def call(
    build: ir.Builder,
    function: Function,
    inputs: Sequence[Element],
    *,
    is_gpu: bool,
    where: ir.Value | None = None,
) -> Element:
    """The function's result. Where the scalar `where` is false, the inputs are not real, and no loop runs."""
    parts = [part for element in inputs for part in elements.parts(element)]
    lanes = max([part.lanes for part in parts])
    if where is None or not has_loops(function):
        return elements.broadcast(elements.join(_Call(build, function, parts, is_gpu).result()), lanes)
    kept = [build.variable(0, dtype, lanes, name="result") for dtype in part_dtypes(function.result)]
    with build.when(where):
        for variable, part in zip(kept, _Call(build, function, parts, is_gpu).result(), strict=True):
            variable.value = part
    return elements.join([variable.value for variable in kept])


def _any(mask: ir.Value) -> ir.Value:
    if mask.lanes not in (2, 4, 8, 16):
        return ir.reduce_lanes("bitwise_or", mask)
    return ir.reduce_lanes("bitwise_or", mask.astype("uint8").bitcast(UNSIGNED[min(8 * mask.lanes, 64)])) != 0


class _Call:
    def __init__(self, build: ir.Builder, function: Function, parts: list[ir.Value], is_gpu: bool) -> None:
        self._build, self._ops, self._is_gpu = build, function.body.ops, is_gpu
        self._ends, self._lanes = block_ends(self._ops), max([part.lanes for part in parts])
        parameters = [at for at, op in enumerate(self._ops) if op.code == "scalar"]
        self._values: dict[int, Any] = dict(zip(parameters, parts, strict=True))
        vectors = [at for at in parameters if self._values[at].lanes > 1]
        self._varying, self._divergent = analyse(self._ops, vectors) if vectors else (set(), set())
        # The lanes that are on are those that are in all of these. A variable holds those still in a loop.
        self._masks: list[ir.Value | ir.Variable] = []
        self._stored: dict[int, ir.Value] = {}

    def result(self) -> list[ir.Value]:
        self._run(0, len(self._ops))
        return [self._stored[part] for part in sorted(self._stored)]

    def _mask(self) -> ir.Value:
        masks = [each.value if isinstance(each, ir.Variable) else each for each in self._masks]
        return reduce(operator.and_, masks) if masks else self._build.const(True, lanes=self._lanes)

    def _run(self, at: int, stop: int) -> None:
        while at < stop:
            code, args = self._ops[at].code, [self._values[arg] for arg in self._ops[at].args]
            if code in OPENERS:
                (self._branch if code == "if" else self._loop)(at, *args)
                while self._ops[at].code != "end":
                    at = self._ends[at]
            elif code != "scalar":
                self._values[at] = self._emit(at, *args)
            at += 1

    def _run_block(self, at: int) -> None:
        self._run(at + 1, self._ends[at])

    def _emit(self, at: int, *args: Any) -> Any:
        op, build = self._ops[at], self._build
        match op.code:
            case "const":
                return build.const(decode(op.dtype, op.attr).flat[0], op.dtype)
            case "cast":
                return args[0].astype(op.dtype)
            case "bitcast":
                return args[0].bitcast(op.dtype)
            case "assume":  # The promise need not hold in a lane that is off, or past the end of an array.
                return args[0]
            case "variable":
                lanes = self._lanes if at in self._varying else 1
                return build.variable(args[0], op.dtype, lanes, name=op.attr.name)
            case "read":
                return args[0].value
            case "write":
                variable, value = args
                is_masked = variable.lanes > 1 and self._masks
                variable.value = ir.select(self._mask(), value, variable.value) if is_masked else value
            case "buffer":
                pass
            case "store":
                self._stored[self._ops[op.args[1]].attr] = args[2]
            case "break_if":
                self._leave(at, args[0])
            case _:
                return elements.apply(op.code, args, is_gpu=self._is_gpu)
        return None

    def _leave(self, at: int, condition: ir.Value) -> None:
        if at in self._divergent:
            looping = next(each for each in reversed(self._masks) if isinstance(each, ir.Variable))
            looping.value = looping.value & ~(self._mask() & condition)
            condition = ~_any(looping.value)
        self._build.break_if(condition)

    @contextlib.contextmanager
    def _under(self, mask: ir.Value | ir.Variable) -> Iterator[None]:
        self._masks.append(mask)
        yield
        self._masks.pop()

    def _unless_all_off(self) -> contextlib.AbstractContextManager[Any]:
        return self._build.when(_any(self._mask())) if self._masks else contextlib.nullcontext()

    def _branch(self, at: int, condition: ir.Value) -> None:
        other = self._ends[at]
        for block in (at, other) if self._ops[other].code == "else" else (at,):
            if at not in self._divergent:
                with self._build.when(condition) if block == at else self._build.otherwise():
                    self._run_block(block)
                continue
            start, stop = block + 1, self._ends[block]
            is_short = cost_of_ops(self._ops, start, stop) < _WORTH_SKIPPING
            is_plain = is_short and all(op.code != "break_if" for op in self._ops[start:stop])
            with (
                self._under(condition if block == at else ~condition),
                contextlib.nullcontext() if is_plain else self._unless_all_off(),
            ):
                self._run_block(block)

    def _loop(self, at: int, *bounds: ir.Value) -> None:
        with self._unless_all_off(), contextlib.ExitStack() as stack:
            build = self._build
            if at in self._divergent:
                looping = build.variable(self._mask(), name="looping")
                outer, self._masks = self._masks, [looping]
                stack.callback(setattr, self, "_masks", outer)
            if any(bound.lanes > 1 for bound in bounds):
                self._count_apart(at, looping, *bounds)
                return
            with build.loop(*bounds) if bounds else build.forever() as self._values[at]:
                self._run_block(at)

    def _count_apart(
        self, at: int, looping: ir.Variable, start: ir.Value, stop: ir.Value, step: ir.Value
    ) -> None:
        """A counted loop whose bounds differ between lanes."""
        build, given = self._build, self._ops[self._ops[at].args[2]]
        descends, unsigned = given.code == "const" and given.attr < 0, UNSIGNED[start.dtype.bits]
        counter = build.variable(start, lanes=max(start.lanes, step.lanes), name="counter")
        looping.value = looping.value & (start > stop if descends else start < stop)
        with build.forever():
            build.break_if(~_any(looping.value))
            self._values[at] = now = counter.value
            self._run_block(at)
            # The distance that is left decides, since the next value may be past the dtype's range.
            left, stride = (now - stop, -step) if descends else (stop - now, step)
            looping.value = looping.value & (left.astype(unsigned) > stride.astype(unsigned))
            counter.value = now + step
