"""A user's function of scalars, which is the attribute of the graph's "call" op."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from clcore import ir
from clcore.ir.dtypes import BOOL, part_count, part_dtype
from clcore.ir.kernel import LOOPS, OPENERS, Declaration, Op, block_ends, renumber
from clcore.ir.table import ELEMENTWISE
from clcore.schedule.graph import OPS, Node

_TURNS = 64  # What a loop is taken to run if its bounds are not constants.
_MOST_COST = 1 << 20


@dataclass(frozen=True)
class Function:
    """The body takes a scalar for each part of each input, and then a buffer. Its last ops store the parts of
    the result there. All else in it is scalar arithmetic, variables and control flow."""

    body: ir.Kernel  # Its name is that of the user's function.
    inputs: tuple[str, ...]  # The dtypes of arrays, complex64 and complex128 included.
    result: str

    def __str__(self) -> str:
        return self.body.name


def runs_once(ops: Sequence[Op], end: int) -> bool:
    """Whether the loop that ends here is only a block to break out of, since its last op leaves it."""
    last = ops[end - 1]
    return last.code == "break_if" and ops[last.args[0]].code == "const" and bool(ops[last.args[0]].attr)


@lru_cache(256)
def has_loops(function: Function) -> bool:
    """Whether any op may run twice. Such a function may never end for inputs that its user did not pass."""
    ops = function.body.ops
    return any(ops[at].code in LOOPS and not runs_once(ops, end) for at, end in block_ends(ops).items())


def cost_of_ops(ops: Sequence[Op], start: int, stop: int) -> int:
    """The cost of some whole blocks, in additions."""
    ends, repeats, total = block_ends(ops), [1], 0
    for at in range(start, stop):
        code = ops[at].code
        if code in OPENERS:
            repeats.append(repeats[-1] * (1 if code == "if" or runs_once(ops, ends[at]) else _turns(ops, at)))
        total += repeats[-1] * (
            OPS[code].cost if code in ELEMENTWISE else code in LOOPS or code == "break_if"
        )
        if code == "end":
            repeats.pop()
    return min(total, _MOST_COST)


def _turns(ops: Sequence[Op], at: int) -> int:
    bounds = [ops[arg] for arg in ops[at].args]
    if not bounds or any(bound.code != "const" for bound in bounds):
        return _TURNS
    start, stop, step = (bound.attr for bound in bounds)
    return max(-((start - stop) // step), 0)


@lru_cache(256)
def measure(function: Function) -> tuple[int, int]:
    """The cost of a call, and the terms that it adds to a kernel's source."""
    ops = function.body.ops
    return max(cost_of_ops(ops, 0, len(ops)), 1), 1 + sum([op.code in ELEMENTWISE for op in ops])


@lru_cache(256)
def guarded(function: Function) -> Function:
    """The function with a bool as a new first input. Where that is false, it does nothing and gives zero."""
    old, dtype = function.body.ops, part_dtype(function.result)
    ops = [Op("scalar", BOOL, 1, (), Declaration("where")), Op("const", dtype, 1, (), 0)]
    moved, variables = [-1] * len(old), {}

    def add(op: Op) -> int:
        ops.append(op)
        return len(ops) - 1

    for at, op in enumerate(old):
        if op.code in ("scalar", "buffer", "const"):
            moved[at] = add(op)
        elif op.code == "store":
            variables[at] = add(Op("variable", dtype, 1, (1,), Declaration("result")))
    add(Op("if", args=(0,)))
    for at, op in enumerate(old):
        if op.code == "store":
            add(Op("write", args=(variables[at], moved[op.args[2]])))
        elif moved[at] < 0:
            moved[at] = add(renumber(op, moved))
    add(Op("end"))
    for at, variable in variables.items():
        buffer, index, _ = old[at].args
        add(old[at]._replace(args=(moved[buffer], moved[index], add(Op("read", dtype, 1, (variable,))))))
    return Function(ir.Kernel(function.body.name, tuple(ops)), ("bool", *function.inputs), function.result)


def interpreted(node: Node, *inputs: Any) -> Any:
    """The op's reference, which runs the body in the IR's interpreter for each element."""
    function = node.attribute
    assert isinstance(function, Function)

    def element(*numbers: Any) -> Any:
        result = np.zeros(part_count(function.result), part_dtype(function.result).numpy)
        pairs = zip(numbers, function.inputs, strict=True)
        parts = [part for x, dtype in pairs for part in np.array([x], dtype).view(part_dtype(dtype).numpy)]
        ir.interpret(function.body, 1, 1, *parts, result)
        return result.view(function.result)[0]

    return np.vectorize(element, [np.dtype(function.result)])(*inputs)
