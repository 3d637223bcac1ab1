"""The range of an array of integers, worked out from the ops that make it, to spare an index its check."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clcore.array._support.dtype_rules import KIND, integer_limits
from clcore.array.core.facts import Input, Value, describe, facts_of
from clcore.array.core.ndarray import Array

_MOST_CHECKED = 4  # The parts of one storage whose checks are remembered.


class Bounds(NamedTuple):
    """Every element is from `low` to `high`, inclusive. If `is_distinct`, no two are equal."""

    low: int
    high: int
    is_distinct: bool = False

    def is_within(self, start: int, stop: int) -> bool:
        return start <= self.low and self.high < stop


def bounds_of(x: Array) -> Bounds:
    """What is known of an array of integers or bools. At worst, that is the range of its dtype."""
    return _of_view(describe(x))


def with_bounds(x: Array, low: int, high: int, is_distinct: bool = False) -> Array:
    """Return a new array, which is no view, after noting bounds that hold by the way that it was made."""
    facts_of(x)["bounds"] = Bounds(low, high, is_distinct)
    return x


def note_checked(view: Input, start: int, stop: int) -> None:
    """Remember that a check found a view within a range, if the view has no gaps."""
    first, last = _reach(view)
    if view.dtype == view.source.dtype and math.prod(view.shape) == last + 1 - first and _never_repeats(view):
        earlier = view.source.facts.get("checked", [])[1 - _MOST_CHECKED :]
        view.source.facts["checked"] = [*earlier, (first, last, start, stop - 1)]


def _never_repeats(view: Input) -> bool:
    """Whether a view is sure to read each element at most once."""
    reach = 0
    for stride, extent in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if extent > 1 and stride <= reach:
            return False
        reach += stride * (extent - 1)
    return True


def _reach(view: Input) -> tuple[int, int]:
    """The least and the greatest position that a view reads."""
    moves = [stride * (extent - 1) for stride, extent in zip(view.strides, view.shape, strict=True)]
    back = sum([move for move in moves if move < 0])
    return view.offset + back, view.offset + sum(moves) - back


def _of_view(view: Input) -> Bounds:
    if view.source.op == "index":
        return Bounds(*_reach(view), _never_repeats(view))
    if view.dtype != view.source.dtype:
        return Bounds(*integer_limits(view.dtype))
    low, high, is_distinct = _of_value(view.source)
    for first, last, least, greatest in view.source.facts.get("checked", ()):
        start, end = _reach(view)
        if first <= start and end <= last:
            low, high = max(low, least), min(high, greatest)
    return Bounds(low, high, is_distinct and _never_repeats(view))


def _of_value(value: Value) -> Bounds:
    if value.op == "scalar":
        number = int(np.frombuffer(value.attribute, value.dtype)[0])
        return Bounds(number, number)
    found: Bounds | None = value.facts.get("bounds")
    if found is None:
        limits = Bounds(*integer_limits(value.dtype))
        found = None if KIND[value.dtype] == "b" else _derived(value)
        if found is None or not found.is_within(limits.low, limits.high + 1):  # It may have wrapped around.
            found = limits
        if value.inputs:
            value.facts["bounds"] = found
    return found


def _derived(value: Value) -> Bounds | None:
    op, inputs = value.op, value.inputs
    if op == "argsort":
        return Bounds(0, inputs[0].shape[-1] - 1, value.size == inputs[0].shape[-1])
    if op == "reduce" and value.attribute in ("argmax", "argmin"):
        return Bounds(0, math.prod(inputs[0].shape) // value.size - 1)
    if op == "search":
        return Bounds(0, _of_view(inputs[2]).high)
    if op == "gather":  # It may read any element of its source.
        return _either(_of_view(inputs[0]._replace(offset=0, shape=(inputs[0].source.size,), strides=(1,))))
    rule = _RULES.get(value.attribute if op == "reduce" and value.attribute in _EXTREMES else op)
    if rule is None or any(KIND[each.dtype] not in "biu" for each in inputs):
        return None
    return _either(_of_view(inputs[0])) if op == "reduce" else rule(*map(_of_view, inputs))


def _either(*options: Bounds) -> Bounds:
    return Bounds(min(each.low for each in options), max(each.high for each in options))


def _monotonic(function: Callable[[int, int], int], a: Bounds, b: Bounds) -> Bounds:
    """For a function that is monotonic in each operand, so that its extremes lie at the corners."""
    corners = list(itertools.starmap(function, itertools.product(a[:2], b[:2])))
    return Bounds(min(corners), max(corners))


def _affine(function: Callable[[int, int], int], a: Bounds, b: Bounds) -> Bounds:
    """With one constant operand, the result is distinct if the other is, unless it is constant too."""
    low, high, _ = _monotonic(function, a, b)
    return Bounds(
        low, high, low < high and any(x.is_distinct and y.low == y.high for x, y in ((a, b), (b, a)))
    )


def _bitwise_and(a: Bounds, b: Bounds) -> Bounds | None:
    highs = [each.high for each in (a, b) if each.low >= 0]
    return Bounds(0, min(highs)) if highs else None


_EXTREMES = ("maximum", "minimum")
_RULES: dict[str, Callable[..., Bounds | None]] = {
    "cast": lambda a: a,
    "positive": lambda a: a,
    "sort": _either,
    "select": lambda condition, a, b: _either(a, b),
    "negative": lambda a: Bounds(-a.high, -a.low, a.is_distinct),
    "add": lambda a, b: _affine(operator.add, a, b),
    "subtract": lambda a, b: _affine(operator.sub, a, b),
    "multiply": lambda a, b: _affine(operator.mul, a, b),
    "maximum": lambda a, b: _monotonic(max, a, b),
    "minimum": lambda a, b: _monotonic(min, a, b),
    "floor_divide": lambda a, b: _monotonic(operator.floordiv, a, b) if b.low > 0 else None,
    "remainder": lambda a, b: Bounds(0, b.high - 1) if b.low > 0 else None,
    "bitwise_and": _bitwise_and,
}
