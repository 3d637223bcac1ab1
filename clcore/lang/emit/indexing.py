"""Subscripts of arrays: integers, slices and arrays of integers, as in NumPy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from clcore import ir
from clcore.lang.analysis.facts import ONE
from clcore.lang.analysis.formulas import formula
from clcore.lang.analysis.source import CompileError
from clcore.lang.emit.code import Code
from clcore.lang.emit.numbers import INTEGERS, Number, describe, index, is_number
from clcore.lang.emit.sweeps import copy, in_memory
from clcore.lang.emit.tensors import Point, Tensor, View, broadcast, fetch, operand


def checked_index(
    code: Code, position: ir.Value, extent: ir.Value, where: str
) -> tuple[ir.Value, ir.Value | None]:
    """An index counted from the start, and its mask if it needs one."""
    message = f"index {{}} is out of bounds for {where} with size {{}}"
    if code.holds(position >= 0):
        return position, code.require(position < extent, IndexError, message, position, extent)
    wrapped = code.pick(position < 0, position + extent, position)
    if code.holds(wrapped < extent) or code.holds(position < extent):
        is_inside = position + extent >= 0 if code.constant(position) is not None else wrapped >= 0
    else:
        is_inside = wrapped.astype("uint64") < extent.astype("uint64")
    return wrapped, code.require(is_inside, IndexError, message, position, extent)


def take(view: View, axis: int, position: ir.Value) -> View:
    """The view without an axis, at a position on it that is in bounds."""
    facts, others = view.code.facts, [at for at in range(len(view.shape)) if at != axis]
    form, turns = facts.form(position._position), view.turns
    varying = [atom for atom in form if atom != ONE and facts.host_formula(atom) is None]
    if len(varying) == 1 and view.starts is not None:
        how: Any = (
            view.memories,
            view.starts,
            *[frozenset(x.items()) for x in (form, facts.form(view.strides[axis]._position))],
        )
        turns |= {(varying[0], how)}
    return replace(view.with_axes(others), offset=view.offset + position * view.strides[axis], turns=turns)


def _indexed(code: Code, view: View, axis: int, key: Any, original_axis: int) -> View:
    if is_number(key) and describe(key) == "bool":
        raise CompileError("a bool cannot be an index; use int() to get 0 or 1")
    given = index(code, key)
    position, mask = checked_index(code, given, view.shape[axis], f"axis {original_axis}")
    # Counting from the end does not make two turns meet, so the index as it was given decides that.
    return replace(take(view, axis, position), turns=take(view, axis, given).turns).masked(mask)


def sliced(code: Code, view: View, axis: int, key: slice) -> View:
    extent = view.shape[axis]
    start, stop, step = (
        x if x is None else index(code, operand(x), "a slice's bound")
        for x in (key.start, key.stop, key.step)
    )
    step = code.integer(1) if step is None else step
    code.require((step > 0) | (step < 0), ValueError, "slice step cannot be zero")
    is_backward = step < 0
    low = code.pick(is_backward, -1, 0)
    ends = low, extent + low

    def clamped(bound: ir.Value | None, default: int) -> ir.Value:
        if bound is None:
            return code.pick(is_backward, ends[1 - default], ends[default])
        if code.holds(bound >= 0):
            return code.lesser(bound, ends[1])
        return code.pick(bound < 0, code.greater(bound + extent, low), code.lesser(bound, ends[1]))

    first, last = clamped(start, 0), clamped(stop, 1)
    length = code.greater(code.pick(is_backward, first - last, last - first), 0)
    code.learn_order(length, extent)
    if start is not None and stop is not None and code.holds(~is_backward):
        if code.holds(stop >= start):
            code.learn_order(length, stop - start)
        if not code.holds(stop < 0):  # A length that depends on the data is taken to be small.
            code.typical[length._position] = formula(
                "minimum", code.most(stop - start) or 1, code.guess(extent)
            )
    if code.constant(step) not in (1, -1):
        span, distance = length, code.pick(is_backward, -step, step)
        length = (
            (span - 1) // distance + 1
            if code.holds(distance > 0)
            else code.pick(step == 0, 0, (span - 1) // distance + 1)
        )
        length = code.greater(length, 0)
        code.learn_order(length, span)
        code.typical[length._position] = code.guess(span)
    shape, strides = list(view.shape), list(view.strides)
    shape[axis], strides[axis] = length, strides[axis] * step
    start_formula = code.facts.host_formula(first._position)
    starts = (
        None
        if view.starts is None or start_formula is None
        else (*view.starts, *[(axis, start_formula)] * (start_formula != 0))
    )
    offset = view.offset + first * view.strides[axis]
    return replace(view, shape=tuple(shape), strides=tuple(strides), offset=offset, starts=starts)


@dataclass(eq=False, kw_only=True)
class Selection(Tensor):
    """The elements of a view that arrays of indices pick."""

    view: View
    locate: Callable[[Point], View]  # Gives the view of one element.
    indices: list[Tensor]

    @property
    def reads(self) -> list[tuple[View, bool]]:
        return [(view, False) for x in (self.view, *self.indices) for view, _ in x.reads]

    def at(self, point: Point) -> Number:
        return self.locate(point).at(Point(()))

    def store(self, point: Point, value: Any) -> None:
        self.locate(point).store(Point(()), value)

    def update(self, op: str, point: Point, value: Any) -> Number:
        return self.locate(point).update(op, Point(()), value)


def _selection(code: Code, view: View, keys: dict[int, tuple[Tensor, int]], is_together: bool) -> Selection:
    """`keys` has an array of indices for some axes of the view, with the axis's number in the source."""
    keys = {
        axis: (copy(code, x) if any(each.groups & view.groups for each, _ in x.reads) else x, original)
        for axis, (x, original) in keys.items()
    }
    indices = [x for x, _ in keys.values()]
    picked, conditions = broadcast(code, indices)
    others = [extent for axis, extent in enumerate(view.shape) if axis not in keys]
    first = min(keys) if is_together else 0

    def locate(point: Point) -> View:
        coordinates, element = list(point.coordinates), view
        inner = Point(coordinates[first : first + len(picked)], 1, point.is_regular)
        del coordinates[first : first + len(picked)]
        for axis in reversed(range(len(view.shape))):
            if axis in keys:
                element = _indexed(code, element, axis, fetch(keys[axis][0], picked, inner), keys[axis][1])
            else:
                element = take(element, axis, coordinates.pop())
        return element

    shape = (*others[:first], *picked, *others[first:])
    return Selection(
        code=code,
        dtype=view.dtype,
        shape=shape,
        conditions=conditions,
        has_lanes=False,
        view=view,
        locate=locate,
        indices=indices,
    )


def subscript(code: Code, array: Tensor, key: Any) -> View | Selection:
    """The part of an array that a key selects. One element is a view with no axes."""
    view: View = in_memory(code, array)
    parts = [operand(x) for x in (key if type(key) is tuple or hasattr(key, "_fields") else (key,))]
    used = sum(x is not None and x is not Ellipsis for x in parts)
    if used > len(view.shape):
        raise CompileError(f"too many indices: this is {view.description}, but {used} were given")
    axis = original = 0
    keys, advanced = {}, []
    for number, part in enumerate(parts):
        if part is None:
            view = view.with_axes([*range(axis), None, *range(axis, len(view.shape))])
        elif part is Ellipsis:
            skipped = len(array.shape) - used
            axis, original, used = axis + skipped - 1, original + skipped - 1, len(array.shape)
        elif isinstance(part, slice):
            view = sliced(code, view, axis, part)
        elif isinstance(part, Tensor):
            if part.dtype not in INTEGERS:
                raise CompileError(
                    f"an index cannot be {part.description}. In place of a mask, use np.where() or a loop"
                )
            keys[axis] = part, original
            advanced.append(number)
        else:
            view, axis = _indexed(code, view, axis, part, original), axis - 1
            advanced.append(number)
        axis, original = axis + 1, original + (part is not None)
    return _selection(code, view, keys, advanced[-1] - advanced[0] < len(advanced)) if keys else view


def is_element(key: Any) -> bool:
    """Whether a key that leaves no axes gives a number, and not a view."""
    return not any(x is Ellipsis for x in (key if isinstance(key, tuple) else (key,)))
