"""Arrays in compiled code: views of memory, and expressions that are computed where they are used."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from clcore import ir
from clcore.ir.dtypes import part_count, part_dtype, part_dtypes
from clcore.lang.analysis.formulas import Formula, formula
from clcore.lang.analysis.source import CompileError
from clcore.lang.emit.code import Code
from clcore.lang.emit.numbers import Number, convert, describe, is_number
from clcore.schedule.math import elements

Shape = tuple[ir.Value, ...]
_MISMATCH = "operands could not be broadcast together: their axes have {} and {} elements"


@dataclass(eq=False)
class Memory:
    """Where the elements of some views are. It lasts from pass to pass."""

    number: int
    name: str
    dtype: str
    space: Literal["argument", "scratch", "private", "local"]
    group: Hashable  # Memories that may overlap have the same group.
    size: Formula = 0  # The elements that each worker needs, unless it is an argument.
    site: Hashable = None  # Of a temporary: the place in the source that makes it.
    argument: int = -1  # Of an argument: its number, and that of the first argument with the same storage.
    storage: int = -1


class Point(NamedTuple):
    """Where to evaluate an array: at some coordinates, or at `lanes` positions along the last axis."""

    coordinates: Sequence[ir.Value]
    lanes: int = 1
    is_regular: bool = False  # Whether the `conditions` of the array are known to hold.


@dataclass(eq=False, kw_only=True)
class Tensor:
    code: Code
    dtype: str
    shape: Shape
    # For each pair of axes that were broadcast together, whether they turn out to have the same extent.
    conditions: tuple[ir.Value, ...] = ()
    has_lanes: bool = True

    @property
    def description(self) -> str:
        return f"a {len(self.shape)}-dimensional array of {self.dtype}"

    @property
    def reads(self) -> list[tuple[View, bool]]:
        """The views that it reads, and whether each is read only at the coordinates that are asked for."""
        raise NotImplementedError

    def at(self, point: Point) -> Number:
        raise NotImplementedError


@dataclass(eq=False, kw_only=True)
class View(Tensor):
    strides: Shape
    offset: ir.Value
    memories: tuple[Memory, ...]
    which: ir.Value | None = None  # The number of its memory, if that is not known. After a failed check, -1.
    # Each counter of a `prange` that gives different turns different elements, with that index.
    turns: frozenset[tuple[int, Hashable]] = frozenset()
    starts: tuple[Hashable, ...] | None = ()  # Those of the slices that led to it, unless one of them varies.

    @property
    def reads(self) -> list[tuple[View, bool]]:
        return [(self, True)]

    @property
    def groups(self) -> set[Hashable]:
        return {memory.group for memory in self.memories}

    @property
    def number(self) -> ir.Value:
        return self.code.integer(self.memories[0].number) if self.which is None else self.which

    def masked(self, mask: ir.Value | None) -> View:
        return self if mask is None else replace(self, which=ir.select(mask, self.number, -1))

    def with_axes(self, axes: Sequence[int | None]) -> View:
        """The view with some of its axes in another order, and a new one for each None."""
        shape = tuple([self.code.integer(1) if at is None else self.shape[at] for at in axes])
        strides = tuple([self.code.integer(0) if at is None else self.strides[at] for at in axes])
        return replace(self, shape=shape, strides=strides)

    def is_same(self, other: View) -> bool:
        own, others = ((x.number, x.offset, *x.shape, *x.strides) for x in (self, other))
        return (self.dtype, len(own)) == (other.dtype, len(others)) and all(map(self.code.same, own, others))

    def _positions(self, point: Point) -> tuple[ir.Value, int | None]:
        """The position of each lane's first part, or only of the first lane's, with the constant stride."""
        position = self.offset
        for coordinate, stride in zip(point.coordinates, self.strides, strict=True):
            position += coordinate * stride
        step = self.code.constant(self.strides[-1]) if point.lanes > 1 else 0
        if step not in (0, 1, -1):
            lanes = [position + self.strides[-1] * lane for lane in range(point.lanes)]
            return ir.vectorize(*lanes) * part_count(self.dtype), None
        return (position - (point.lanes - 1) * (step < 0)) * part_count(self.dtype), step

    def _arrays(self) -> Iterator[tuple[Memory, ir.Array, ir.Value | None]]:
        for memory in self.memories:
            is_chosen = None if self.which is None else self.which == memory.number
            yield memory, self.code.parameters.array_of(memory), is_chosen

    def at(self, point: Point) -> Number:
        self.code.touch(self.groups, "read")
        (start, step), count = self._positions(point), part_count(self.dtype)
        loaded: list[Any] = [0] * count
        for _, array, where in self._arrays():
            if step is None:
                loaded = [array.load(start + k, where=where, other=loaded[k]) for k in range(count)]
            else:
                loaded[0] = array.load(
                    start, count * (point.lanes if step else 1), where=where, other=loaded[0]
                )
        if step is not None:
            loaded = [loaded[0]] if count == 1 else [loaded[0][::2], loaded[0][1::2]]
        return Number(elements.join([x[::-1] for x in loaded] if step == -1 else loaded), self.dtype)

    def _writable(self) -> Iterator[tuple[ir.Array, ir.Value | None]]:
        code = self.code
        code.touch(self.groups, "lead" if code.team else "write")
        code.stores += self.groups
        for memory, array, where in self._arrays():
            code.parameters.written.add(memory)
            masks = [] if where is None else [where]
            if code.team:
                masks.append(code.local_id() == 0)
            elif code.is_masked and code.hints.get("has checks") and memory.space == "argument":
                masks.append(code.failure[0].value == 0)
            yield array, masks[0] & masks[-1] if masks else None

    def store(self, point: Point, value: Any) -> None:
        parts = elements.parts(elements.broadcast(storable(self, value).element, point.lanes))
        start, step = self._positions(point)
        order = range(point.lanes)[:: step or 1] if step else range(point.lanes)[-1:]
        for array, where in self._writable():
            if step is None:
                for k, part in enumerate(parts):
                    array.store(start + k, part, where=where)
            else:
                is_whole = len(parts) == 1 and (step == 1 or point.lanes == 1)
                vector = parts[0] if is_whole else ir.vectorize(*[x[lane] for lane in order for x in parts])
                array.store(start, vector, where=where)

    def update(self, op: str, point: Point, *values: Any) -> Number:
        """Apply an atomic op of the IR to an element, and give the old one."""
        code, start = self.code, self._positions(point)[0]
        given = [elements.parts(storable(self, x).element) for x in values]
        olds = [code.variable(0, dtype, name="old") for dtype in part_dtypes(self.dtype)]
        if part_dtype(self.dtype).bits == 64 and not code.machine.int64_atomics:
            raise CompileError(
                f"this update of {self.dtype} elements must be atomic, and the device has no 64-bit atomics; "
                "use an array of int32 or float32"
            )
        code.parameters.has_atomics = True
        for array, where in self._writable():
            with code.when(True if where is None else where):
                for k, old in enumerate(olds):
                    old.value = array._atomic(op, start + k, *[parts[k] for parts in given])
        return Number(elements.join([old.value for old in olds]), self.dtype)


def storable(target: Tensor, value: Any) -> Number:
    if not is_number(value):
        raise CompileError(f"an element of an array is a number; got {describe(value)}")
    if not target.dtype.startswith(("complex", "bool")) and describe(value).startswith("complex"):
        raise CompileError(
            f"a complex number does not fit an array of {target.dtype}; store its .real or abs()"
        )
    return convert(target.code, value, target.dtype)


@dataclass(eq=False, kw_only=True)
class Computed(Tensor):
    """An array that has no memory. It is valid only until something that it reads is written."""

    compute: Callable[[Point], Number]
    sources: list[tuple[View, bool]]
    origin: Hashable = None  # The key of the expression that gave it.
    stores_before: int = -1

    def __post_init__(self) -> None:
        if self.stores_before < 0:
            self.stores_before = len(self.code.stores)

    @property
    def reads(self) -> list[tuple[View, bool]]:
        """If a store has made the array stale, the next pass stores its elements when they are computed."""
        written = set(self.code.stores[self.stores_before :])
        if self.origin and any(view.groups & written for view, _ in self.sources):
            self.code.decide(self.origin)
        return self.sources

    def at(self, point: Point) -> Number:
        return self.compute(point)


def operand(x: Any) -> Any:
    """An array of no axes as its number, and anything else as it is."""
    return x.at(Point(())) if isinstance(x, Tensor) and not x.shape else x


def fetch(x: Tensor, shape: Shape, point: Point) -> Number:
    """An element of an array that is broadcast to a shape."""
    code, coordinates, lanes = x.code, [], point.lanes
    skipped = len(shape) - len(x.shape)
    for own, extent, coordinate in zip(x.shape, shape[skipped:], point.coordinates[skipped:], strict=True):
        lanes = point.lanes
        if code.constant(own) == 1:
            coordinate, lanes = code.integer(0), 1
        elif not (point.is_regular or code.same(own, extent)):
            coordinate = ir.select(own == 1, 0, coordinate)
        coordinates.append(coordinate)
    return x.at(Point(coordinates, lanes, point.is_regular))


def checked_extent(code: Code, extent: ir.Value, mask: ir.Value | None) -> ir.Value:
    """An extent that is 0 if its check has failed, so that no element is touched."""
    if mask is not None:
        most, extent = code.most(extent), ir.select(mask, extent, 0)
        code.facts.limit(extent._position, most)
    return extent


def broadcast(code: Code, tensors: Sequence[Tensor]) -> tuple[Shape, tuple[ir.Value, ...]]:
    """The shape that some arrays broadcast to, and the conditions of a result of that shape."""
    shape: list[ir.Value] = []
    conditions = [each for x in tensors for each in x.conditions]
    for x in tensors:
        shape[:0] = x.shape[: max(len(x.shape) - len(shape), 0)]
        for axis, b in enumerate(x.shape, len(shape) - len(x.shape)):
            a = shape[axis]
            if code.constant(a) == 1:
                shape[axis] = b
            elif code.constant(b) != 1 and not code.holds(a == b):
                conditions.append(a == b)
                mask = code.require((a == b) | (a == 1) | (b == 1), ValueError, _MISMATCH, a, b)
                extent = code.pick(a == 1, b, a)
                most = [bound for each in (a, b) if (bound := code.most(each)) is not None]
                code.facts.limit(extent._position, formula("maximum", *most) if len(most) == 2 else None)
                code.typical[extent._position] = formula("minimum", code.guess(a), code.guess(b))
                shape[axis] = checked_extent(code, extent, mask)
    return tuple(shape), tuple(conditions)


def elementwise(code: Code, function: Callable[..., Number], *operands: Any, is_plain: bool = True) -> Any:
    """Apply a function of numbers to numbers, or to the elements of arrays that broadcast together.

    Unless it `is_plain`, it may branch and fail.
    """
    operands = tuple(map(operand, operands))
    tensors = [x for x in operands if isinstance(x, Tensor)]
    if not tensors:
        return function(*operands)
    shape, conditions = broadcast(code, tensors)

    def compute(point: Point) -> Number:
        return function(*[fetch(x, shape, point) if isinstance(x, Tensor) else x for x in operands])

    # The function is tried on ones to learn its dtype. That code is dead, and so is removed.
    with nullcontext() if is_plain else code.when(False):
        dtype = function(*[convert(code, 1, x.dtype) if isinstance(x, Tensor) else x for x in operands]).dtype
    return Computed(
        code=code,
        dtype=dtype,
        shape=shape,
        conditions=conditions,
        has_lanes=is_plain and all(x.has_lanes for x in tensors),
        compute=compute,
        sources=[each for x in tensors for each in x.reads],
    )


class FrozenList(tuple[Any, ...]):
    """A list, which compiled code can read but not change."""

    description = "a list"


def leaves(value: Any) -> Iterator[Any]:
    """The values within tuples."""
    if isinstance(value, tuple):
        for each in value:
            yield from leaves(each)
    else:
        yield value


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """The same tuples, named or not, with a function applied to the values within them."""
    if not isinstance(value, tuple):
        return function(value)
    return tuple.__new__(type(value), [map_leaves(function, each) for each in value])
