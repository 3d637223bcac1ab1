"""What the functions of primitives.py emit."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from clcore import ir
from clcore.ir.dtypes import ITEMSIZES
from clcore.ir.table import ATOMICS
from clcore.lang import primitives
from clcore.lang.analysis.source import CompileError
from clcore.lang.emit import iteration
from clcore.lang.emit.code import Code
from clcore.lang.emit.indexing import subscript
from clcore.lang.emit.numbers import (
    Number,
    apply_ufunc,
    convert,
    describe,
    index,
    is_weak,
    python_int,
    select,
)
from clcore.lang.emit.sweeps import allocate
from clcore.lang.emit.tensors import Point, View, operand, storable
from clcore.lang.library.arrays import constant, dtype_name
from clcore.schedule.math import elements
from clcore.schedule.math.sampling import SAMPLERS


def _need_kernel(code: Code, name: str, needs_group: bool = True) -> None:
    if not code.ids:
        raise CompileError(
            f"lang.{name}() is for a clcore.kernel. In a jit function, use a loop with prange()"
        )
    if needs_group and not code._verifier.local_size:
        raise CompileError(
            f"lang.{name}() needs a work-group of a known size: use @clcore.kernel(local_size=...)"
        )


def _index(name: str, code: Code, axis: Any = 0) -> Any:
    _need_kernel(code, name, not name.startswith("global"))
    if constant("an axis", axis) not in (0, 1, 2):
        raise CompileError(f"the axis is 0, 1 or 2; got {axis!r}")
    code.hints["axes"] = {axis, *code.hints.get("axes", ())}
    value = code.ids[name][axis]
    return python_int(value) if (known := code.constant(value)) is None else known


def _barrier(code: Code) -> None:
    _need_kernel(code, "barrier")
    code.decide("has barriers")
    code.barrier()


def _fixed_array(space: str, code: Code, shape: Any, dtype: Any) -> View:
    if space == "local":
        _need_kernel(code, "local_array")
    extents = constant("the shape", shape if isinstance(shape, tuple) else (shape,))
    if not all(index(code, extent, "an extent") is not None and extent >= 0 for extent in extents):
        raise CompileError(f"negative dimensions are not allowed; got {shape}")
    if space == "private":
        return allocate(code, tuple(map(code.integer, extents)), dtype_name(code, dtype), is_private=True)
    memory = code.parameters.memory(code.key(space), "local array", dtype_name(code, dtype), space)
    memory.size = int(math.prod(extents))
    if (nbytes := memory.size * ITEMSIZES[memory.dtype]) > code.machine.local_mem_size:
        raise CompileError(f"this array has {nbytes} bytes, and the device has {code.machine.local_mem_size}")
    return code.parameters.dense([memory], tuple(map(code.integer, extents)))


def _collective(name: str, emit: Callable[[ir.Value], ir.Value], code: Code, value: Any) -> Number:
    _need_kernel(code, name)
    code.decide("has barriers")
    number = convert(code, value := operand(value))
    parts = [emit(part) for part in elements.parts(number.element)]
    return replace(number, element=elements.join(parts), is_weak=is_weak(value))


def _shuffle(code: Code, value: Any, source: Any, width: Any = 32) -> Number:
    lane = index(code, operand(source), "the source")
    return _collective("shuffle", lambda x: code.shuffle(x, lane, constant("the width", width)), code, value)


def _subgroup_reduce(name: str, op: str, code: Code, value: Any, width: Any = 32) -> Number:
    if describe(value).startswith("complex") and op != "add":
        raise CompileError(f"lang.{name}() takes a real number")
    value = python_int(convert(code, value).value) if describe(value) == "bool" and op == "add" else value
    return _collective(name, lambda x: code.subgroup_reduce(op, x, constant("the width", width)), code, value)


def _subgroup_lane(code: Code, width: Any = 32) -> Number:
    _need_kernel(code, "subgroup_lane")
    return python_int(code.subgroup_lane(constant("the width", width)))


def _atomic(name: str, code: Code, array: Any, index: Any, *values: Any) -> Number:
    element = subscript(code, array, index) if isinstance(array, View) else None
    if not isinstance(element, View) or element.shape:
        raise CompileError(
            f"lang.{name}() takes an array and the index of one element; got {describe(array)}"
        )
    operands = [storable(element, operand(x)) for x in values]
    if (code.ids or code.turns) and any(each.space in ("argument", "local") for each in element.memories):
        if element.dtype.startswith("complex") and name != "atomic_add":
            raise CompileError(f"lang.{name}() takes a real array")
        code.decide_atomic(element.groups, None)
        return element.update(name, Point(()), *operands)
    old = element.at(Point(()))  # No other work-item can reach this element.
    if not operands:
        return old
    new = operands[-1]
    if combine := ATOMICS[name].combine:
        new = apply_ufunc(code, combine, old, new)
    elif len(operands) == 2:
        bits = [x.value.bitcast(f"uint{x.value.dtype.bits}") for x in (old, operands[0])]
        new = select(code, bits[0] == bits[1], new, old, element.dtype)
    element.store(Point(()), new)
    return old


def _sample(name: str, code: Code, seed: Any, counter: Any, *span: ir.Value) -> ir.Value:
    key, position = (
        code.const(x % (1 << 64), "uint64") if isinstance(x, int) else _bits(code, x) for x in (seed, counter)
    )
    return SAMPLERS[name](position.astype("int64"), key, *span)


def _bits(code: Code, x: Any) -> ir.Value:
    index(code, x := operand(x), "a seed or a counter")
    return convert(code, x).value.astype("uint64")


def _float(name: str, code: Code, seed: Any, counter: Any, dtype: Any = float) -> Number:
    dtype = dtype_name(code, dtype)
    return Number(_sample(f"{name}{primitives.float_bits(dtype)}", code, seed, counter), dtype)


def _integers(code: Code, seed: Any, counter: Any, low: Any, high: Any) -> Number:
    least, bound = (index(code, operand(x), "a bound") for x in (low, high))
    code.require(least < bound, ValueError, "low >= high")
    drawn = _sample("random_below", code, seed, counter, (bound - least).astype("uint64"))
    return python_int(least + drawn.astype("int64"))


_EMITTERS: dict[str, Callable[..., Any]] = {
    "prange": iteration.parallel,
    **{
        f"{scope}_{what}": partial(_index, f"{scope}_{what}")
        for scope in ("global", "local")
        for what in ("id", "size")
    },
    **{name: partial(_index, name) for name in ("group_id", "group_count")},
    "barrier": _barrier,
    **{f"{space}_array": partial(_fixed_array, space) for space in ("local", "private")},
    "shuffle": _shuffle,
    "subgroup_lane": _subgroup_lane,
    **{
        f"subgroup_{name}": partial(_subgroup_reduce, f"subgroup_{name}", op)
        for name, op in (("sum", "add"), ("min", "minimum"), ("max", "maximum"))
    },
    **{
        name: lambda code, array, index, value, name=name: _atomic(name, code, array, index, value)
        for name, row in ATOMICS.items()
        if row.operands == 1
    },
    "atomic_load": lambda code, array, index: _atomic("atomic_load", code, array, index),
    "atomic_compare_exchange": lambda code, array, index, expected, value: _atomic(
        "atomic_compare_exchange", code, array, index, expected, value
    ),
    "random": partial(_float, "random_uniform"),
    "standard_normal": partial(_float, "random_normal"),
    "integers": _integers,
}
FUNCTIONS = {getattr(primitives, name): emitter for name, emitter in _EMITTERS.items()}
