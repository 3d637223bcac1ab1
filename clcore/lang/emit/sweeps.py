"""Statements on whole arrays, as loops over their elements: assignment, copies and reductions."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES, PARTS, widened
from clcore.lang.analysis.formulas import formula
from clcore.lang.analysis.source import CompileError
from clcore.lang.emit.code import Code
from clcore.lang.emit.numbers import Number, convert
from clcore.lang.emit.tensors import (
    Computed,
    Point,
    Shape,
    Tensor,
    View,
    checked_extent,
    fetch,
    map_leaves,
    operand,
    storable,
)
from clcore.schedule.emit.loops import unravel
from clcore.schedule.emit.monoids import Accumulator, Monoid
from clcore.schedule.expression import Term
from clcore.schedule.math import elements

_FEW = 16  # So few elements gain nothing from vectors or from a team.
_MISMATCH = "could not broadcast an axis of {} elements into one of {}"
_WIDER = {"float32": "float64", "complex64": "complex128"}


def _is_few(code: Code, shape: Shape) -> bool:
    most = [code.most(extent) for extent in shape]
    return all(isinstance(each, int) for each in most) and formula("multiply", *most) <= _FEW  # type: ignore[arg-type,operator]


def _announce(code: Code, shape: Shape) -> None:
    """Tell the loops around a statement how large it is."""
    if not _is_few(code, shape):
        for loop in code.loops:
            code.decide(("has slices", loop))
        if all(opener not in ("if", "else") for opener, _ in code._verifier.blocks):
            code.work.append(formula("multiply", *map(code.guess, shape)))


def _lanes(code: Code, shape: Shape, tensors: Sequence[Tensor], dtype: str) -> int:
    if not (code.has_vectors and shape and all(x.has_lanes for x in tensors)) or _is_few(code, shape[-1:]):
        return 1
    views = [view for x in tensors for view, _ in x.reads if view.shape]
    dtypes = [dtype, *[x.dtype for x in (*views, *tensors)]]
    lanes = code.machine.vector_bytes // max(ITEMSIZES[each] for each in dtypes)
    is_strided = any(code.constant(view.strides[-1]) not in (0, 1, -1) for view in views)
    return max(min(lanes, 4 if is_strided else 8 if PARTS.keys() & set(dtypes) else 16), 1)


def _sweep(
    code: Code,
    shape: Shape,
    conditions: Sequence[ir.Value],
    lanes: int,
    body: Callable[[Point], None],
    team: int = 0,
) -> None:
    """Emit `body` for each element. The loop that takes what vectors leave also takes any broadcasting."""
    if team:
        with code.breakable(code.loop(code.local_id(), code.product(shape), team)) as loop:
            body(Point(unravel(loop.value, shape[1:]) if shape else ()))
        return
    with ExitStack() as loops:
        outer = [loops.enter_context(code.breakable(code.loop(extent))).value for extent in shape[:-1]]
        start = code.integer(0)
        if lanes > 1:
            start = shape[-1] & -lanes
            for condition in conditions:
                start = ir.select(condition, start, 0)
            with code.breakable(code.loop(0, start, lanes, unroll=False)) as loop:
                body(Point([*outer, loop.value], lanes, True))
        for extent in shape[-1:]:
            rest = code.loop(start, extent, unroll=False if lanes > 1 else None)
            outer.append(loops.enter_context(code.breakable(rest)).value)
        body(Point(outer))


def _groups(x: Any) -> set[Hashable]:
    return {group for view, _ in x.reads for group in view.groups} if isinstance(x, Tensor) else set()


@contextmanager
def _shared(code: Code, source: Any, target: Tensor | None = None) -> Iterator[int]:
    """Open the code of one statement, once the team's earlier accesses are done. Gives the team's size."""
    if not (team := code.team):
        yield 0
        return
    written = _groups(target)
    code.touch(written, "write")
    code.touch(_groups(source) - written, "read")
    with code.apart():
        yield team


def _apart_from(code: Code, target: Tensor, value: Tensor) -> Tensor:
    """The value, or a copy of it if storing to the target could change elements that are yet to be read."""
    groups = _groups(target)
    for view, is_aligned in value.reads:
        if view.groups & groups and not (is_aligned and isinstance(target, View) and view.is_same(target)):
            return copy(code, value)
    return value


def assign(
    code: Code, target: Any, value: Any, atomic: str | None = None, mask: Tensor | None = None
) -> None:
    """`target[...] = value`, or an atomic op in place of the store. A `mask` is for a number."""
    value, shape, conditions = operand(value), list(target.shape), list(target.conditions)
    if isinstance(value, Tensor):
        value = _apart_from(code, target, value)
        if len(value.shape) > len(shape):
            raise CompileError(f"cannot assign {value.description} to {target.description}; index it first")
        conditions += value.conditions
        for axis, extent in enumerate(value.shape, len(shape) - len(value.shape)):
            if code.constant(extent) != 1 and not code.holds(is_same := extent == shape[axis]):
                conditions.append(is_same)
                fits = code.require(is_same | (extent == 1), ValueError, _MISMATCH, extent, shape[axis])
                shape[axis] = checked_extent(code, shape[axis], fits)
    else:
        value = storable(target, value)
    if mask:
        mask = _apart_from(code, target, mask)
        for axis, (a, b) in enumerate(zip(target.shape, mask.shape, strict=True)):
            message = f"axis {axis} has {{}} elements, but that of the boolean index has {{}}"
            shape[axis] = checked_extent(code, a, code.require(a == b, IndexError, message, a, b))

    def body(point: Point) -> None:
        element = fetch(value, target.shape, point) if isinstance(value, Tensor) else value
        with code.when(mask.at(point).value) if mask else nullcontext():
            target.update(atomic, point, element) if atomic else target.store(point, element)

    if not shape:
        return body(Point(()))
    _announce(code, target.shape)
    tensors = [x for x in (target, value) if isinstance(x, Tensor)]
    lanes = 1 if atomic or mask else _lanes(code, target.shape, tensors, target.dtype)
    with _shared(code, mask or value, target) as team, ExitStack() as blocks:
        if team and not isinstance(target, View):  # An index may be repeated, and then its last value wins.
            blocks.enter_context(code.when(code.local_id() == 0))
            team = 0
        _sweep(code, tuple(shape), conditions, lanes, body, team)


def allocate(code: Code, shape: Shape, dtype: str, is_private: bool = False) -> View:
    if code.hints.get("cannot raise"):
        raise CompileError(
            "a vectorized function works on numbers. Use a tuple here, or make it a clcore.kernel"
        )
    return code.parameters.allocate(shape, dtype, is_private)


def copy(code: Code, x: Tensor, dtype: str | None = None) -> View:
    code.frames[-1].held.append(tuple([view for view, _ in x.reads]))
    target = allocate(code, x.shape, dtype or x.dtype)
    code.frames[-1].held.pop()
    assign(code, target, x)
    return target


def in_memory(code: Code, value: Any) -> Any:
    """The same value, with any array in it stored, so that later writes cannot change it."""
    return map_leaves(
        lambda x: copy(code, x) if isinstance(x, Tensor) and not isinstance(x, View) else x, value
    )


def reduce(code: Code, op: str, x: Tensor, dtype: str, axes: Sequence[int], keepdims: bool = False) -> Any:
    """Combine the elements along some axes with an op of `Monoid`, after converting them to a dtype."""
    shape = list(x.shape)
    if op in ("maximum", "minimum", "argmax", "argmin"):
        for axis in axes:
            code.require(shape[axis] > 0, ValueError, f"an empty array has no {op}")
    _announce(code, x.shape)
    if len(axes) == len(shape) and not keepdims:
        return _total(code, op, x, dtype)
    kept = [axis for axis in range(len(shape)) if axis not in axes]

    def compute(point: Point) -> Number:
        def inner(inside: Point) -> Number:
            places = dict(zip([*kept, *axes], [*point.coordinates, *inside.coordinates], strict=True))
            coordinates = [places[axis] for axis in range(len(shape))]
            return x.at(Point(coordinates, inside.lanes, inside.is_regular))

        row = replace(result, shape=tuple([shape[axis] for axis in axes]), compute=inner, dtype=x.dtype)
        row.conditions, row.has_lanes = x.conditions, x.has_lanes and axes[-1:] == [len(shape) - 1]
        return _total(code, op, row, dtype)

    axes = sorted(axes)
    result = Computed(
        code=code,
        dtype="int64" if op.startswith("arg") else dtype,
        shape=tuple([shape[axis] for axis in kept]),
        has_lanes=False,
        compute=compute,
        sources=[(view, False) for view, _ in x.reads],
    )
    order = [kept.index(axis) if axis in kept else None for axis in range(len(shape))]
    return copy(code, result).with_axes(order if keepdims else range(len(kept)))


def _total(code: Code, op: str, x: Tensor, dtype: str) -> Number:
    lanes = 1 if op.startswith("arg") else _lanes(code, x.shape, [x], dtype)
    working = widened(dtype)
    if op == "add" and code.has_vectors and code.engine.float64 and not _is_few(code, x.shape):
        working = _WIDER.get(working, working)  # This is at least as accurate as NumPy's pairwise sum.
    monoid = Monoid.of(Term("reduce", "int64", attribute=op), working)
    if lanes == 1 and not code.team:
        monoid = replace(monoid, scaled=False)
    # Where float32 cannot be widened, a long sum keeps what each addition loses.
    is_short = monoid.part.bits == 64 or _is_few(code, x.shape)
    totals = {count: Accumulator(code, monoid, count, is_short) for count in {1, lanes}}

    def body(point: Point) -> None:
        element = elements.cast(convert(code, x.at(point), dtype).element, working)
        position = code.integer(0)
        for coordinate, extent in zip(point.coordinates, x.shape, strict=True):
            position = position * extent + coordinate
        totals[point.lanes].add(
            [elements.broadcast(element, point.lanes), position][: 1 + bool(monoid.position)]
        )
        totals[point.lanes].flush()

    with _shared(code, x) as team:
        _sweep(code, x.shape, x.conditions, lanes, body, team)
    state = totals[1].state()
    if lanes > 1:
        state = monoid.combine(monoid.combine_lanes(totals[lanes].state()), state)
    result = monoid.lower(code.combine_over_group(monoid, state) if team else state)
    return Number(result, "int64") if monoid.position else Number(elements.cast(result, dtype), dtype)
