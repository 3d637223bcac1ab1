"""A kernel's parameters: what a launch passes for the call's arguments and for the kernel's own memory."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from clcore import ir
from clcore.array.core.strided import Strided
from clcore.ir.dtypes import ITEMSIZES, part_count, part_dtype
from clcore.ir.kernel import PARAMETERS, Declaration, Op, reorder
from clcore.ir.passes.dead_code import remove_dead
from clcore.lang.analysis.formulas import Formula, formula
from clcore.lang.analysis.source import CompileError
from clcore.lang.core.keys import NARROW, has_unit_stride, is_container, is_exported, items_of
from clcore.lang.emit.code import Code
from clcore.lang.emit.iteration import Range
from clcore.lang.emit.numbers import Number, default_dtype, fitting_dtypes, is_constant, kind_of
from clcore.lang.emit.tensors import FrozenList, Memory, Shape, View, leaves, operand
from clcore.schedule.math import elements

_FAR = 1 << 56  # Beyond any extent or offset, yet a sum of a few cannot wrap.
_PRIVATE_BYTES = 1024  # A larger temporary is not worth a work-item's registers or stack.


class Source(NamedTuple):
    """Where a launch gets a parameter. launcher.pyx has a branch for each role."""

    role: str  # "integer", "number", "array", "scratch" or "status".
    first: Any = 0  # The formula of an integer or of a size in bytes, or else the argument's number.
    second: Any = 0  # The part of a complex number, or the Memory that scratch is.


class Parameters:
    def __init__(self, code: Code, arguments: Sequence[Any], is_narrow: bool) -> None:
        """`arguments` are the leaves of the call's. If `is_narrow`, no extent or stride is large."""
        self.code, self.arguments, self.most = code, arguments, NARROW if is_narrow else _FAR
        code.parameters = self
        self.memories: dict[Hashable, Memory] = code.hints.setdefault("memories", {})
        self.written: set[Memory] = set()
        self.escaping: set[Memory] = set()  # The temporaries that the caller gets.
        self.has_atomics = False
        # Each worker has scratch memory of its own.
        self.worker: ir.Value = code.integer(0)
        self.workers: Formula = 1
        self._sources: dict[int, Source] = {}  # By the position of the parameter's op.
        self._arrays: dict[Hashable, ir.Array] = {}
        self._integers: dict[Formula, ir.Value] = {}
        self._next = 0
        self.inputs: dict[Formula, int] = {}  # The values of formulas' inputs in the call being compiled.
        self._given: dict[int, tuple[int, int]] = {}  # For the op of an int argument, its number and value.
        self._joined: set[tuple[int, int]] = set()

    def integer(self, name: str, value: Formula, low: int = 0, high: int | None = None) -> ir.Value:
        """An int64 that the host computes."""
        if isinstance(value, int):
            return self.code.integer(value)
        if value not in self._integers:
            high = self.most if high is None else high
            is_short = self.code.machine.is_gpu and low >= -NARROW and high <= NARROW
            scalar = self.code.scalar(name, "int32" if is_short else "int64", bounds=(low, high))
            self._sources[scalar._position] = Source("integer", value)
            self.code.facts.on_host[scalar._position], self._integers[value] = value, scalar
        return self.code.integer(self._integers[value])

    def scalar(self, name: str, dtype: str, source: Source) -> ir.Value:
        scalar = self.code.scalar(name, dtype)
        self._sources[scalar._position] = source
        return scalar

    def buffer(self, name: str, dtype: str, source: Source) -> ir.Array:
        array = self.code.buffer(name, dtype)
        self._sources[array._declaration._position] = source
        return array

    # The call's arguments

    def bind(self, name: str, value: Any) -> Any:
        """The next argument, as the function sees it. This visits the leaves in the dispatcher's order."""
        if is_container(value):
            items = [self.bind(f"{name}{at}", each) for at, each in enumerate(items_of(value))]
            if isinstance(value, slice | range):
                return slice(*items) if isinstance(value, slice) else Range(self.code, *items)
            return tuple.__new__(type(value) if isinstance(value, tuple) else FrozenList, items)
        number, self._next = self._next, self._next + 1
        value = self.arguments[number]
        if isinstance(value, Strided):
            view = self._view(name, number, value)
            return operand(view) if value._is_scalar else view
        return self._number(name, number, value) if is_constant(value) else value

    def _number(self, name: str, number: int, value: Any) -> Number:
        kind = kind_of(value)
        dtype = default_dtype(self.code, kind)
        if kind is int or (dtype in ("int64", "int32") and -NARROW < value < NARROW):
            limits = (-NARROW, NARROW) if -NARROW < value < NARROW else part_dtype(dtype).limits
            whole = self.integer(name, ("integer", number), *limits).astype(dtype)
            self.inputs["integer", number] = int(value)
            self._given[whole._position] = number, int(value)
            return Number(whole, dtype, kind is int, fitting_dtypes(value, value))
        sources = [Source("number", number, part) for part in ((0, 1) if part_count(dtype) > 1 else (-1,))]
        parts = [self.scalar(name, part_dtype(dtype), source) for source in sources]
        return Number(elements.join(parts), dtype, isinstance(kind, type))

    def depend_on(self, x: Any) -> bool:
        """Note that a Python int takes the dtype that it meets, if it fits. Tells if it is an argument."""
        position = x.value._position if isinstance(x, Number) and x.is_weak else -1
        given = self._given.get(self.code.facts.copies.get(position, position))
        self._joined.update([given] if given else [])
        return given is not None

    def misfit(self) -> Formula:
        """What is positive if an int argument now fits other dtypes, of those that it met, than it did."""
        cuts = [limit + at for dtype in self.code.met for at, limit in enumerate(part_dtype(dtype).limits)]
        cuts, found = [cut for cut in cuts if abs(cut) < _FAR], list[Formula]([0])
        for number, value in self._joined:
            now = formula("minimum", formula("maximum", ("integer", number), -_FAR), _FAR)
            found += [formula("subtract", *((cut, now) if value >= cut else (now, cut - 1))) for cut in cuts]
        return formula("maximum", *found)

    def _view(self, name: str, number: int, array: Any) -> View:
        def holder(x: Any) -> object:
            return x.base if x.base is not None else x

        # Two arrays over memory that other libraries hold may overlap without our knowing.
        first = next(
            at for at, x in enumerate(self.arguments) if isinstance(x, Strided) and holder(x) is holder(array)
        )
        group = "exported" if is_exported(array) else first
        memory = self.memory(("argument", number), name, array.dtype.name, "argument", group)
        memory.argument, memory.storage = number, first
        axes = range(array.ndim)
        self.inputs["offset", number] = array._offset
        for kind, values in (("extent", array.shape), ("stride", array._strides)):
            self.inputs |= {(kind, number, axis): value for axis, value in enumerate(values)}
        shape = [self.integer(f"{name}_shape{axis}", ("extent", number, axis)) for axis in axes]
        strides = [
            self.code.integer(1)
            if axis == array.ndim - 1 and has_unit_stride(array)
            else self.integer(f"{name}_stride{axis}", ("stride", number, axis), -self.most)
            for axis in axes
        ]
        offset = self.integer(f"{name}_offset", ("offset", number), 0, _FAR)
        self.array_of(memory)
        return View(
            code=self.code,
            dtype=memory.dtype,
            shape=tuple(shape),
            strides=tuple(strides),
            offset=offset,
            memories=(memory,),
        )

    # Memory

    def memory(self, key: Hashable, name: str, dtype: str, space: Any, group: Hashable = None) -> Memory:
        if key not in self.memories:
            self.memories[key] = Memory(
                len(self.memories), name, dtype, space, key if group is None else group
            )
        return self.memories[key]

    def _declaration_key(self, memory: Memory) -> Hashable:
        """The views of one storage share a pointer, so that the driver knows that they overlap."""
        return (memory.storage, part_dtype(memory.dtype)) if memory.space == "argument" else memory

    def array_of(self, memory: Memory) -> ir.Array:
        key, code, dtype = self._declaration_key(memory), self.code, part_dtype(memory.dtype)
        if key not in self._arrays:
            if memory.space in ("private", "local"):
                assert isinstance(memory.size, int)
                declaration = Declaration(memory.name, max(memory.size, 1) * part_count(memory.dtype))
                op = Op("local" if memory.space == "local" else "register", dtype, 1, (), declaration)
                self._arrays[key] = ir.Array(code._declare(op, share=False))
            elif memory.space == "scratch":
                size = formula("multiply", memory.size, ITEMSIZES[memory.dtype], self.workers)
                self._arrays[key] = self.buffer(memory.name, dtype, Source("scratch", size, memory))
            else:
                self._arrays[key] = self.buffer(memory.name, dtype, Source("array", memory.argument))
        return self._arrays[key]

    def dense(self, memories: Sequence[Memory], shape: Shape, which: ir.Value | None = None) -> View:
        code, first = self.code, memories[0]
        strides = tuple([code.product(shape[axis + 1 :]) for axis in range(len(shape))])
        is_scratch = first.space == "scratch" and self.workers != 1
        offset = self.worker * self.integer("room", first.size, 0, _FAR) if is_scratch else code.integer(0)
        if first.space == "local" and not code.machine.is_gpu:
            # A CPU's driver sees that work-items touch neighbouring elements only in a sum of 64 bits. A zero
            # that might be large keeps the sum from being narrowed.
            offset = ir.assume(code.variable(offset, name="start").value, 0, _FAR)
        return View(
            code=code,
            dtype=first.dtype,
            shape=shape,
            strides=strides,
            offset=offset,
            memories=tuple(memories),
            which=which,
        )

    def allocate(self, shape: Shape, dtype: str, is_private: bool) -> View:
        """A new array. Each place in the source has its own memory, of the largest size that it can need."""
        code, key = self.code, (self.code.key("temporary"), dtype)
        extents = [formula("maximum", most, 0) for x in shape if (most := code.most(x)) is not None]
        if len(extents) < len(shape):
            raise CompileError(
                "this needs a temporary array whose largest size is not known before the loop starts. Limit "
                "the size, as in min(int(n), a.size), or make the array before the loop and use a slice of it"
            )
        size = formula("multiply", *extents)
        is_small = isinstance(size, int) and (is_private or size * ITEMSIZES[dtype] <= _PRIVATE_BYTES)
        is_private = is_small and not code.hints.get("team") and not code.hints.get(("escapes", key))
        # An array that this place made in an earlier turn may still be in use. If so, it takes other memory.
        values = [x for frame in code.frames for x in leaves((*frame.names.values(), *frame.held))]
        views = [getattr(x, "bound_value", x) for x in values]
        live = [
            x for x in leaves(tuple(views)) if isinstance(x, View) and key in [m.site for m in x.memories]
        ]
        memories = [self.memory((key, at), "temporary", dtype, "scratch") for at in range(len(live) + 1)]
        which = None
        for memory in reversed(memories):
            memory.site, wanted = key, ("private" if is_private else "scratch", size)
            if (memory.space, memory.size) != wanted:
                code.is_settled &= memory not in self._arrays and wanted[0] == "private"
                memory.space, memory.size = wanted  # type: ignore[assignment]
            if live:
                is_free = math.prod([x.number != memory.number for x in live], start=code.const(True))
                which = (
                    code.integer(memory.number) if which is None else ir.select(is_free, memory.number, which)
                )
        return self.dense(memories, shape, which)

    def scratch_bytes(self) -> Formula:
        """What each worker needs."""
        used = [each for each in self.memories.values() if each.space == "scratch"]
        return formula("add", *[formula("multiply", each.size, ITEMSIZES[each.dtype]) for each in used])

    # The finished kernel

    def finish(self) -> tuple[ir.Kernel, list[Source]]:
        """The kernel, without the parameters that it does not use, and the source of each that is left."""
        code = self.code
        needed = {self.array_of(memory)._declaration._position for memory in self.escaping}
        sources = {position: self._sources[position] for position in sorted(self._sources)}
        stored = {self._declaration_key(memory) for memory in self.written}
        arguments = {self._declaration_key(x): x for x in self.memories.values() if x.space == "argument"}
        # Compilers assume that nothing else changes a `restrict` array, not even across a barrier.
        is_cooperative = code.is_masked or code.hints.get("team") or self.has_atomics
        for key, memory in arguments.items():
            others = [(at, x) for at, x in arguments.items() if x.group == memory.group and at != key]
            is_written = key in stored or any(at in stored for at, _ in others)
            if is_written and any(x.storage == memory.storage for _, x in others):
                raise CompileError(
                    f"{memory.name!r} is written, and has another argument's memory in another dtype"
                )
            position = self._arrays[key]._declaration._position
            op = code._verifier.ops[position]
            is_alone = not (is_written and (others or is_cooperative))
            code._verifier.ops[position] = op._replace(
                attr=op.attr._replace(readonly=key not in stored, restrict=is_alone)
            )
        kernel = remove_dead(code.finish())
        used = {arg for op in kernel.ops for arg in op.args}
        declared = [position for position, op in enumerate(kernel.ops) if op.code in PARAMETERS]
        used |= {new for new, old in zip(declared, sources, strict=True) if old in needed}
        kept = [source for at, source in zip(declared, sources.values(), strict=True) if at in used]
        unused = set(declared) - used
        return kernel._with(
            reorder(kernel.ops, [at for at in range(len(kernel.ops)) if at not in unused])
        ), kept
