"""Index narrowing turns int64 arithmetic into int32, a GPU's native width, where the bounds allow it."""

from __future__ import annotations

from clcore.ir.dtypes import INT32, INT64, DType
from clcore.ir.kernel import Kernel, Op, renumber
from clcore.ir.ranges import MAX_LOCAL_SIZE, Ranges
from clcore.ir.table import ATOMICS, INDICES

_COMPARISONS = frozenset({"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"})
_SHIFTS = frozenset({"left_shift", "right_shift"})
# Ops whose result depends on the values alone, and not on the width that holds them.
_WIDTH_FREE = frozenset(
    {"add", "subtract", "multiply", "negative", "floor_divide", "truncate_divide", "remainder", "fmod"}
    | {"maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor", "select", "cast", "assume", "loop"}
    | _SHIFTS
    | INDICES
)
# The operand, if any, that may be an integer of any width.
_ANY_WIDTH = dict.fromkeys(("load", "store", "shuffle", "load_matrices", *ATOMICS), 1) | {"cast": 0}


def narrow_indices(kernel: Kernel, max_work_group_size: int = MAX_LOCAL_SIZE) -> Kernel:
    old, bounds = kernel.ops, Ranges.of(kernel, max_work_group_size).bounds
    low, high = INT32.limits
    fits = [low <= least and greatest <= high for least, greatest in bounds]
    ops: list[Op] = []
    moved: list[int] = []
    narrowed: set[int] = set()

    def can_narrow(position: int, op: Op) -> bool:
        if op.lanes != 1 or not fits[position] or not all(fits[arg] for arg in op.args):
            return False
        if op.code == "loop":  # The counter goes one step past its last value.
            step = bounds[op.args[2]]
            return low <= bounds[position][0] + min(step[0], 0) and bounds[position][1] + step[1] <= high
        return op.code not in _SHIFTS or 0 <= bounds[op.args[1]][0] <= bounds[op.args[1]][1] < 32

    def converted(arg: int, dtype: DType) -> int:
        source = ops[moved[arg]]
        if old[arg].dtype is not INT64 or source.dtype is dtype:
            return moved[arg]
        ops.append(
            source._replace(dtype=dtype) if source.code == "const" else Op("cast", dtype, 1, (moved[arg],))
        )
        return len(ops) - 1

    for position, op in enumerate(old):
        code, dtype, lanes, args, attr = op
        if dtype is INT64 and code in _WIDTH_FREE and can_narrow(position, op):
            if code == "assume":
                attr = bounds[position]
            narrowed.add(position)
            op = Op(code, INT32, lanes, tuple([converted(arg, INT32) for arg in args]), attr)
        elif code in _COMPARISONS and old[args[0]].dtype is INT64 and can_narrow(position, op):
            op = Op(code, dtype, lanes, tuple([converted(arg, INT32) for arg in args]), attr)
        elif not narrowed.isdisjoint(args):
            free = _ANY_WIDTH.get(code)
            new = [moved[arg] if number == free else converted(arg, INT64) for number, arg in enumerate(args)]
            op = Op(code, dtype, lanes, tuple(new), attr)
        else:
            op = renumber(op, moved)
        if code == "cast" and ops[op.args[0]].dtype is op.dtype:
            moved.append(op.args[0])
        else:
            moved.append(len(ops))
            ops.append(op)
    return kernel._with(ops)
