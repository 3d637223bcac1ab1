"""Range analysis of integers, which shows where a kernel can omit guards, wrapping and 64-bit indices."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from clcore.ir.kernel import Kernel, Op
from clcore.ir.table import INDICES

Bounds: TypeAlias = tuple[int, int]

MAX_LOCAL_SIZE = 1 << 24  # This exceeds any device's limit, and is used when the target is unknown.
_MAX_COUNT = {"group": 1 << 40, "global": 1 << 48}


def _corners(function: Callable[[int, int], int], a: Bounds, b: Bounds) -> Bounds:
    results = function(a[0], b[0]), function(a[0], b[1]), function(a[1], b[0]), function(a[1], b[1])
    return min(results), max(results)


def _quotient(a: Bounds, b: Bounds) -> Bounds | None:
    if b[0] > 0:
        return _corners(int.__floordiv__, a, b)
    return (0, a[1]) if a[0] >= 0 and b[0] >= 0 else None


def _remainder(a: Bounds, b: Bounds) -> Bounds | None:
    if b[0] < 0:
        return None
    return 0, max(min(a[1], b[1] - 1) if a[0] >= 0 else b[1] - 1, 0)


def _and(a: Bounds, b: Bounds) -> Bounds | None:
    highs = [high for low, high in (a, b) if low >= 0]
    return (0, min(highs)) if highs else None


def _or(a: Bounds, b: Bounds) -> Bounds | None:
    return (0, (1 << max(a[1], b[1]).bit_length()) - 1) if a[0] >= 0 and b[0] >= 0 else None


def _less(a: Bounds, b: Bounds) -> Bounds:
    return int(a[1] < b[0]), int(a[0] < b[1])


def _equal(a: Bounds, b: Bounds) -> Bounds:
    return int(a[0] == a[1] == b[0] == b[1]), int(a[0] <= b[1] and b[0] <= a[1])


def _not(a: Bounds) -> Bounds:
    return 1 - a[1], 1 - a[0]


def _union(*parts: Bounds) -> Bounds:
    return min(part[0] for part in parts), max(part[1] for part in parts)


# The bounds of the mathematical result, before it wraps.
_RULES: dict[str, Callable[..., Bounds | None]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "subtract": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "multiply": lambda a, b: _corners(int.__mul__, a, b),
    "negative": lambda a: (-a[1], -a[0]),
    "floor_divide": _quotient,
    "truncate_divide": lambda a, b: _quotient(a, b) if a[0] >= 0 else None,
    "remainder": _remainder,
    "fmod": lambda a, b: _remainder(a, b) if a[0] >= 0 else None,
    "maximum": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "minimum": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "bitwise_and": _and,
    "bitwise_or": _or,
    "bitwise_xor": _or,
    "left_shift": lambda a, b: _corners(int.__lshift__, a, b) if b[0] >= 0 and b[1] < 64 else None,
    "right_shift": lambda a, b: _corners(int.__rshift__, a, b) if b[0] >= 0 and b[1] < 64 else None,
    "clz": lambda a: (0, 64),
    "popcount": lambda a: (0, 64),
    "less": _less,
    "greater": lambda a, b: _less(b, a),
    "less_equal": lambda a, b: _not(_less(b, a)),
    "greater_equal": lambda a, b: _not(_less(a, b)),
    "equal": _equal,
    "not_equal": lambda a, b: _not(_equal(a, b)),
    "select": lambda condition, a, b: _union(a, b),
    "vectorize": _union,
    "devectorize": lambda a: a,
    "cast": lambda a: a,
}


class Ranges:
    """The least and greatest value of each integer or bool op in a growing list, over all its lanes."""

    def __init__(self, local_size: tuple[int, int, int] | None, max_local_size: int) -> None:
        self._local_size, self._max_local_size = local_size, max_local_size
        self.ops: list[Op] = []
        self.bounds: list[Bounds] = []
        self.exact: list[bool] = []  # Whether each op is known not to wrap.

    @classmethod
    def of(cls, kernel: Kernel, max_local_size: int) -> Ranges:
        ranges = cls(kernel.local_size, max_local_size)
        for op in kernel.ops:
            ranges.append(op)
        return ranges

    def append(self, op: Op) -> int:
        limits = op.dtype.limits
        found = None if op.dtype.kind == "f" else self._infer(op)
        if found is not None and (found[0] < limits[0] or found[1] > limits[1]):
            found = None
        self.ops.append(op)
        self.bounds.append(found or limits)
        self.exact.append(found is not None)
        return len(self.ops) - 1

    def _infer(self, op: Op) -> Bounds | None:
        code = op.code
        if code == "const":
            return op.attr, op.attr
        args = [self.bounds[arg] for arg in op.args]
        if code in _RULES:
            return None if self.ops[op.args[-1]].dtype.kind == "f" else _RULES[code](*args)
        if code in INDICES:
            scope, quantity = code.split("_")
            fixed = self._local_size[op.attr] if scope == "local" and self._local_size else None
            most = fixed or _MAX_COUNT.get(scope, self._max_local_size)
            return (0, most - 1) if quantity == "id" else (fixed or 1, most)
        if code == "scalar":
            return op.attr.bounds  # type: ignore[no-any-return]
        if code == "assume":
            low, high = max(args[0][0], op.attr[0]), min(args[0][1], op.attr[1])
            return (low, high) if low <= high else args[0]
        if code == "loop":
            start, stop, step = args
            if step[1] < 0:
                return min(stop[0] + 1, start[1]), start[1]
            last = max(stop[1] - 1, start[0])
            if start[0] == start[1] and step[0] == step[1] != 0:
                last -= (last - start[0]) % step[0]
            return start[0], last
        return None
