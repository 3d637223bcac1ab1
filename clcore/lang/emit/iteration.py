"""What a `for` loop can run over. Each is a count and a function that gives an item."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from clcore import ir
from clcore.lang.analysis.source import CompileError
from clcore.lang.emit.code import Code
from clcore.lang.emit.indexing import take
from clcore.lang.emit.joins import choose
from clcore.lang.emit.numbers import describe, index, python_int
from clcore.lang.emit.sweeps import in_memory
from clcore.lang.emit.tensors import Tensor, operand

Counted = tuple[tuple[ir.Value, ...], Callable[[ir.Value], Any]]


@dataclass(eq=False)
class Items:
    code: Code
    count: ir.Value
    item: Callable[[ir.Value], Any]
    arrays: tuple[Any, ...] = ()  # Those that it reads.
    is_parallel: bool = False
    description = "an iterator"

    def as_loop(self, few: int) -> Counted:
        """The bounds of an IR loop over the items, and a function that starts a turn and gives its item."""
        return (self.count,), self.item


class Range(Items):
    description = "a range"

    def __init__(self, code: Code, *bounds: Any) -> None:
        if not 1 <= len(bounds) <= 3:
            raise CompileError(f"range() takes one to three integers; got {len(bounds)}")
        values = [
            index(code, operand(x), "a bound of a range") for x in (0, *bounds, 1)[len(bounds) > 1 :][:3]
        ]
        self.start, self.stop, self.step = start, stop, step = values
        code.require((step > 0) | (step < 0), ValueError, "range() arg 3 must not be zero")
        # The host can compute these, as it could not a choice by the step's sign.
        sign = code.greater(code.lesser(step, 1), -1)
        span = (stop - start) * sign
        count = span if code.constant(step) in (1, -1) else (span - 1) // (step * sign) + 1
        super().__init__(code, code.greater(count * sign * sign, 0), self._item)

    @property
    def _counts_up(self) -> bool:
        """Whether the IR's own loop can run it, whose counter goes one step past the end."""
        stop, step = (self.code.facts.bounds(x._position)[1] for x in (self.stop, self.step))
        return stop + step <= 1 << 63 and self.code.holds(self.step > 0)

    def as_loop(self, few: int) -> Counted:
        """A loop of at most `few` turns gets a constant bound, so that the driver can unroll it.

        A CPU then runs work-items side by side even if they start at different places, as in loading a tile.
        """
        if not self._counts_up:
            return super().as_loop(few)
        code, most = self.code, self.code.facts.bounds(self.count._position)[1]
        if code.constant(self.start) is not None or most > few:
            return (self.start, self.stop, self.step), python_int

        def item_or_break(number: ir.Value) -> Any:
            code.break_if(self.start + number * self.step >= self.stop)
            return self._item(number)

        return (code.integer(most),), item_or_break

    def _item(self, number: ir.Value) -> Any:
        code, value = self.code, self.start + number * self.step
        if code.holds(self.step > 0):
            code.learn_order(self.start, value)
            code.learn_order(value, self.stop, 1)
        elif code.holds(self.step < 0):
            code.learn_order(value, self.start)
            code.learn_order(self.stop, value, 1)
        return python_int(value)


class Grid(Items):
    """Every index of a shape, in C order."""

    def __init__(self, code: Code, shape: tuple[Any, ...]) -> None:
        self.extents = [code.greater(index(code, operand(x), "an extent"), 0) for x in shape]
        super().__init__(code, code.product(self.extents), self._item)

    def _item(self, number: ir.Value) -> Any:
        code, coordinates = self.code, []
        for extent in self.extents[:0:-1]:
            code.learn_order(code.integer(1), extent)
            coordinates.append(number % extent)
            number //= extent
        coordinates += [number] * bool(self.extents)
        for coordinate, extent in zip(reversed(coordinates), self.extents, strict=True):
            code.learn_order(code.integer(0), coordinate)
            code.learn_order(coordinate, extent, 1)
        return tuple(map(python_int, reversed(coordinates)))


def items_in(code: Code, x: Any) -> Items:
    if isinstance(x, Items):
        return x
    if isinstance(x, tuple):
        return Items(
            code, code.integer(len(x)), lambda at: choose(code, at, held), held := in_memory(code, x)
        )
    if not isinstance(x, Tensor) or not x.shape:
        raise CompileError(
            f"cannot loop over {describe(x)}; a loop takes a range, an array or a tuple, or enumerate(), "
            "zip() or reversed() of those"
        )
    view = in_memory(code, x)
    return Items(code, view.shape[0], lambda at: operand(take(view, 0, at)), (view,))


def _sequential(code: Code, x: Any) -> Items:
    items = items_in(code, x)
    if items.is_parallel:
        raise CompileError("prange() must be all that its loop runs over; index the arrays in the loop")
    return items


def enumerated(code: Code, iterable: Any, start: Any = 0) -> Items:
    items, first = _sequential(code, iterable), index(code, start, "the start")
    return Items(code, items.count, lambda at: (python_int(first + at), items.item(at)), items.arrays)


def zipped(code: Code, *iterables: Any, strict: bool = False) -> Items:
    parts = [_sequential(code, x) for x in iterables]
    for part in parts[1:] if strict else ():
        message = "zip() has arguments of {} and {} items"
        code.require(part.count == parts[0].count, ValueError, message, parts[0].count, part.count)
    count = reduce(code.lesser, [part.count for part in parts])
    return Items(code, count, lambda at: tuple([x.item(at) for x in parts]), tuple([x.arrays for x in parts]))


def backwards(code: Code, iterable: Any) -> Items:
    items = _sequential(code, iterable)
    return Items(code, items.count, lambda at: items.item(items.count - 1 - at), items.arrays)


def parallel(code: Code, *bounds: Any) -> Items:
    items = (
        Grid(code, bounds[0]) if len(bounds) == 1 and isinstance(bounds[0], tuple) else Range(code, *bounds)
    )
    items.is_parallel = True
    return items


def unpacked(code: Code, value: Any, count: int) -> tuple[Any, ...]:
    """The items of a value that is assigned to so many names."""
    if isinstance(value, tuple):
        if len(value) != count:
            raise CompileError(f"cannot unpack {len(value)} values into {count} names")
        return value
    if not isinstance(value, Tensor) or not value.shape:
        raise CompileError(f"cannot unpack {describe(value)}")
    view = in_memory(code, value)
    message = f"cannot unpack {{}} values into {count} names"
    mask = code.require(view.shape[0] == count, ValueError, message, view.shape[0])
    return tuple([operand(take(view.masked(mask), 0, code.integer(at))) for at in range(count)])
