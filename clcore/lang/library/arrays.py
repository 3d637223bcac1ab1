"""The functions of NumPy and clcore.array, and the attributes and methods of arrays and numbers."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import clcore.array as xp
from clcore.array import special
from clcore.array.core.ufunc import Ufunc
from clcore.ir.dtypes import ITEMSIZES, PARTS
from clcore.lang.analysis.source import CompileError
from clcore.lang.emit import sweeps
from clcore.lang.emit.code import Code
from clcore.lang.emit.indexing import sliced, take
from clcore.lang.emit.iteration import Range, unpacked
from clcore.lang.emit.numbers import (
    INTEGERS,
    Number,
    apply_ufunc,
    convert,
    default_dtype,
    describe,
    dtype_of,
    index,
    is_constant,
    is_number,
    is_weak,
    kind_of,
    promoted,
    python_int,
    select,
    traced,
    truth,
)
from clcore.lang.emit.tensors import (
    Computed,
    Point,
    Tensor,
    View,
    checked_extent,
    elementwise,
    leaves,
    operand,
)


def dtype_name(code: Code, dtype: Any, default: Any = float) -> str:
    return (
        code.engine.dtype(default if dtype is None else dtype).name
        if dtype is not float
        else default_dtype(code, float)
    )


def _dtype_of(code: Code, x: Any) -> str:
    return x.dtype if isinstance(x, Tensor) else dtype_of(code, x)


def constant(name: str, value: Any) -> Any:
    if any(isinstance(each, Number | Tensor) for each in leaves(value)):
        raise CompileError(f"{name} must be a constant, such as a literal or a global, and not an argument")
    return value


def _tensor(code: Code, x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else _array(code, x)


# Elementwise


def check_result(code: Code, name: str, out: Any, result: Any) -> None:
    if not hasattr(out, "store"):
        raise CompileError(f"out must be an array or a slice of one; got {describe(out)}")
    if not np.can_cast(dtype := _dtype_of(code, result), out.dtype, "same_kind"):
        raise CompileError(
            f"cannot cast the {dtype} result of {name} to {out.dtype} with the rule 'same_kind'"
        )


def ufunc(name: str, code: Code, *operands: Any, out: Any = None) -> Any:
    count = getattr(np, name).nin
    if len(operands) == count + 1 and out is None:
        *operands, out = operands  # type: ignore[assignment]
    if len(operands) != count:
        raise CompileError(f"{name}() takes {count} operand(s); got {len(operands)}")
    given = [_array(code, x) if isinstance(x, tuple) else x for x in operands]
    result = elementwise(code, partial(apply_ufunc, code, name), *given)
    if out is not None:
        check_result(code, name, out, result)
        sweeps.assign(code, out, result)
    return result if out is None else out


def _traced(function: Callable[..., Any], code: Code, *operands: Any, **options: Any) -> Any:
    """An elementwise function of clcore.array. A Python number takes the dtype of the other operands."""

    def apply(*numbers: Any) -> Number:
        dtype = promoted(code, [kind_of(x) for x in numbers if is_number(x)])
        given = [convert(code, x, dtype) if isinstance(x, Number) and x.is_weak else x for x in numbers]
        return traced(code, function, *given, **{name: constant(name, x) for name, x in options.items()})

    return elementwise(code, apply, *operands)


def _where(code: Code, condition: Any, x: Any, y: Any) -> Any:
    def choose(test: Any, a: Any, b: Any) -> Number:
        return select(code, truth(code, test), a, b, promoted(code, [kind_of(a), kind_of(b)]))

    return elementwise(code, choose, condition, x, y)


def _clip(
    code: Code, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    a = _copy(code, a) if isinstance(a, Tensor) else a
    for name, bound in (("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max)):
        a = a if bound is None else ufunc(name, code, a, bound)
    return a


def _astype(code: Code, x: Any, dtype: Any) -> Any:
    return elementwise(code, partial(convert, code, dtype=dtype_name(code, dtype)), x)


def _part(number: int, code: Code, z: Any) -> Any:
    if isinstance(z, View) and z.dtype in PARTS:
        strides = tuple([stride * 2 for stride in z.strides])
        return replace(z, dtype=str(PARTS[z.dtype]), strides=strides, offset=z.offset * 2 + number)
    if isinstance(z, View) and not number:
        return z

    def part(x: Any) -> Number:
        whole = convert(code, x)
        if whole.dtype in PARTS:
            return Number(whole.element[number], str(PARTS[whole.dtype]), is_weak(x))
        return replace(convert(code, 0, whole.dtype) if number else whole, is_weak=is_weak(x))

    return elementwise(code, part, z)


# Creation and views


def _shape(code: Code, shape: Any) -> tuple[Any, ...]:
    extents = [
        index(code, operand(x), "an extent") for x in (shape if isinstance(shape, tuple) else (shape,))
    ]
    masks = [code.require(x >= 0, ValueError, "negative dimensions are not allowed") for x in extents]
    return tuple([checked_extent(code, *pair) for pair in zip(extents, masks, strict=True)])


def _full(code: Code, shape: Any, fill_value: Any, dtype: Any = None) -> View:
    default = float if fill_value is None else _dtype_of(code, fill_value)
    made = sweeps.allocate(code, _shape(code, shape), dtype_name(code, default if dtype is None else dtype))
    if fill_value is not None:
        sweeps.assign(code, made, fill_value)
    return made


def _filled(value: Any, code: Code, shape: Any, dtype: Any = None) -> View:
    return _full(code, shape, value, float if dtype is None else dtype)


def _full_like(code: Code, a: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> View:
    shape = attribute(code, a, "shape") if shape is None else shape
    return _full(code, shape, fill_value, _dtype_of(code, a) if dtype is None else dtype)


def _filled_like(value: Any, code: Code, a: Any, dtype: Any = None, shape: Any = None) -> View:
    return _full_like(code, a, value, dtype, shape)


def _array(code: Code, object: Any, dtype: Any = None) -> View:
    if isinstance(object, Tensor):
        return sweeps.copy(code, object, None if dtype is None else dtype_name(code, dtype))
    shape, first = [], object
    while isinstance(first, tuple):
        shape.append(len(first))
        first = first[0] if first else 0.0
    dtypes = [np.dtype(_dtype_of(code, x)) for x in [*leaves(object)] or [0.0]]
    extents = (*shape, *attribute(code, first, "shape"))
    made = _full(code, extents, None, promoted(code, dtypes) if dtype is None else dtype)

    def fill(target: View, value: Any, depth: int) -> None:
        if depth == len(shape):
            return sweeps.assign(code, target, value)
        for at, item in enumerate(unpacked(code, value, shape[depth])):
            fill(take(target, 0, code.integer(at)), item, depth + 1)

    fill(made, object, 0)
    return made


def _asarray(code: Code, a: Any, dtype: Any = None) -> Tensor:
    is_same = isinstance(a, Tensor) and (dtype is None or dtype_name(code, dtype) == a.dtype)
    return a if is_same else _array(code, a, dtype)


def _copy(code: Code, a: Any) -> Any:
    return elementwise(code, partial(convert, code), a)


def _arange(code: Code, *bounds: Any, dtype: Any = "int64") -> Computed:
    steps, name = Range(code, *bounds), dtype_name(code, dtype)

    def compute(point: Point) -> Number:
        lanes = code.const(list(range(point.lanes)), "int64")
        return convert(code, Number(steps.start + (point.coordinates[0] + lanes) * steps.step, "int64"), name)

    return Computed(code=code, dtype=name, shape=(steps.count,), compute=compute, sources=[])


def _axes(x: Tensor, axis: Any) -> Sequence[int]:
    rank = len(x.shape)
    return range(rank) if axis is None else normalize_axis_tuple(constant("an axis", axis), rank)


def _flip(code: Code, m: Any, axis: Any = None) -> View:
    view: View = sweeps.in_memory(code, _tensor(code, m))
    for each in _axes(view, axis):
        view = sliced(code, view, each, slice(None, None, -1))
    return view


def _transpose(code: Code, a: Any, axes: Any = None) -> View:
    view: View = sweeps.in_memory(code, _tensor(code, a))
    order = _axes(view, axes)
    if len(order) != len(view.shape):
        raise CompileError(f"the axes {axes} do not match {view.description}")
    return view.with_axes(order[::-1] if axes is None else order)


# Reductions


def _reduction(
    op: str, code: Code, a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False
) -> Any:
    x = _tensor(code, a)
    if dtype is None and op in ("add", "multiply") and x.dtype in {*INTEGERS, "bool"}:
        dtype = "uint64" if x.dtype.startswith("uint") else "int64"
    axes = _axes(x, axis)
    return operand(
        sweeps.reduce(code, op, x, dtype_name(code, dtype, x.dtype), axes, constant("keepdims", keepdims))
    )


def _untyped(op: str, dtype: Any, code: Code, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _reduction(op, code, a, axis, dtype, keepdims)


def _count(code: Code, x: Tensor, axis: Any) -> Number:
    return python_int(code.product([x.shape[each] for each in _axes(x, axis)]))


def _mean(code: Code, a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    x = _tensor(code, a)
    name = dtype_name(code, dtype or (float if x.dtype in {*INTEGERS, "bool"} else x.dtype))
    total = _reduction("add", code, x, axis, "float32" if ITEMSIZES[name] == 2 else name, keepdims)
    return _astype(code, ufunc("divide", code, total, _count(code, x, axis)), name)


def _squares(code: Code, x: Any) -> Any:
    return ufunc("square", code, ufunc("absolute", code, x) if x.dtype in PARTS else x)


def _var(code: Code, a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    x = sweeps.in_memory(code, _tensor(code, a))
    deviations = ufunc("subtract", code, x, _mean(code, x, axis, keepdims=axis is not None))
    total = _reduction("add", code, _squares(code, deviations), axis, None, keepdims)
    count = code.greater(_count(code, x, axis).value - index(code, ddof, "ddof"), 0)
    return ufunc("divide", code, total, python_int(count))


def _norm(code: Code, x: Any, *, axis: Any = None, keepdims: bool = False) -> Any:
    x = _tensor(code, x)
    x = _astype(code, x, float) if x.dtype in {*INTEGERS, "bool"} else x
    return ufunc("sqrt", code, _reduction("add", code, _squares(code, x), axis, None, keepdims))


def matmul(code: Code, a: Any, b: Any) -> Any:
    a, b = _tensor(code, a), _tensor(code, b)
    if not {len(a.shape), len(b.shape)} <= {1, 2}:
        raise CompileError(f"a product takes vectors and matrices; got {describe(a)} and {describe(b)}")
    if len(b.shape) == 2:  # The axes are then those of a, followed by b's columns.
        a = sweeps.in_memory(code, a)
        a = a.with_axes([*range(len(a.shape)), None])
    axis = -len(b.shape)
    inner, message = a.shape[axis], "a product needs inner axes of one length; got {} and {}"
    inner = checked_extent(
        code, inner, code.require(inner == b.shape[0], ValueError, message, inner, b.shape[0])
    )
    a = replace(a, shape=(*a.shape[:axis], inner, *a.shape[axis:][1:]))
    products = ufunc("multiply", code, a, replace(b, shape=(inner, *b.shape[1:])))
    return _reduction("add", code, products, axis, products.dtype)


def _dot(code: Code, a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    return ufunc("multiply", code, a, b) if is_number(a) or is_number(b) else matmul(code, a, b)


def _vectors(name: str, code: Code, *operands: Any) -> list[Tensor]:
    found = [_tensor(code, x) for x in operands]
    if any(len(x.shape) != 1 for x in found):
        raise CompileError(f"{name}() takes vectors here; got {' and '.join(map(describe, found))}")
    return found


def _outer(code: Code, a: Any, b: Any) -> Any:
    a, b = _vectors("outer", code, a, b)
    return ufunc("multiply", code, sweeps.in_memory(code, a).with_axes([0, None]), b)


def _vdot(code: Code, a: Any, b: Any) -> Any:
    a, b = _vectors("vdot", code, a, b)
    return matmul(code, ufunc("conjugate", code, a) if a.dtype in PARTS else a, b)


def _cross(code: Code, a: Any, b: Any) -> View:
    x, y = (unpacked(code, each, 3) for each in _vectors("cross", code, a, b))
    pairs = [
        [apply_ufunc(code, "multiply", x[i], y[j]) for i, j in ((k - 2, k - 1), (k - 1, k - 2))]
        for k in range(3)
    ]
    return _array(code, tuple([apply_ufunc(code, "subtract", *pair) for pair in pairs]))


def _fill(code: Code, a: Any, value: Any) -> None:
    sweeps.assign(code, sweeps.in_memory(code, a), value)


def _item(code: Code, a: Any) -> Number:
    kind = type(np.zeros((), dtype_of(code, x := operand(a))).item())
    return replace(convert(code, x, default_dtype(code, kind)), is_weak=True)


_METHODS: dict[str, Callable[..., Any]] = {
    "sum": partial(_reduction, "add"),
    "prod": partial(_reduction, "multiply"),
    "max": partial(_untyped, "maximum", None),
    "min": partial(_untyped, "minimum", None),
    "argmax": partial(_untyped, "argmax", None),
    "argmin": partial(_untyped, "argmin", None),
    "any": partial(_untyped, "bitwise_or", bool),
    "all": partial(_untyped, "bitwise_and", bool),
    "mean": _mean,
    "var": _var,
    "std": lambda code, *given, **options: ufunc("sqrt", code, _var(code, *given, **options)),
    "dot": _dot,
    "clip": _clip,
    "copy": _copy,
    "astype": _astype,
    "transpose": _transpose,
    "round": lambda code, a, decimals=0: _traced(xp.round, code, a, decimals=decimals),
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_METHODS,
    **{f"a{name}": _METHODS[name] for name in ("max", "min", "round")},
    **{name: partial(_filled, value) for name, value in (("empty", None), ("zeros", 0), ("ones", 1))},
    **{f"{name}_like": partial(_filled_like, x) for name, x in (("empty", None), ("zeros", 0), ("ones", 1))},
    **{name: partial(_traced, getattr(xp, name)) for name in ("angle", "isclose", "nan_to_num", "sinc")},
    "full": _full,
    "full_like": _full_like,
    "array": _array,
    "asarray": _asarray,
    "arange": _arange,
    "flip": _flip,
    "where": _where,
    "real": partial(_part, 0),
    "imag": partial(_part, 1),
    "count_nonzero": lambda code, a, axis=None: _reduction("add", code, _astype(code, a, bool), axis),
    "matmul": matmul,
    "outer": _outer,
    "vdot": _vdot,
    "inner": lambda code, a, b: matmul(code, *_vectors("inner", code, a, b)),
    "cross": _cross,
    "norm": _norm,
}
_METHODS |= {"fill": _fill, "item": _item}
_METHODS["transpose"] = lambda code, a, *axes: _transpose(
    code, a, axes if len(axes) > 1 else (*axes, None)[0]
)
_METHODS |= {
    name: lambda code, z: elementwise(code, partial(_conjugate, code), z) for name in ("conj", "conjugate")
}
_NOT_ELEMENTWISE = ("softmax", "log_softmax", "logsumexp")


def _conjugate(code: Code, z: Any) -> Number:
    found = apply_ufunc(code, "conjugate", z) if dtype_of(code, z) in PARTS else convert(code, z)
    return replace(found, is_weak=is_weak(z))


def emitter_of(function: Any) -> Callable[..., Any] | None:
    name = getattr(function, "__name__", "")
    if isinstance(function, type) and issubclass(function, np.generic):
        return lambda code, x=0: _astype(code, x, function)

    def belongs_to(*modules: Any) -> bool:
        return any(getattr(module, name, None) is function for module in modules)

    if name in FUNCTIONS and belongs_to(np, xp, np.linalg, xp.linalg):
        return FUNCTIONS[name]
    if (
        isinstance(function, np.ufunc | Ufunc)
        and belongs_to(np, xp)
        and isinstance(getattr(xp, name, 0), Ufunc)
    ):
        return partial(ufunc, name)
    if (
        name in special.__all__
        and name not in _NOT_ELEMENTWISE
        and belongs_to(special, sys.modules.get("scipy.special"))
    ):
        return partial(_traced, getattr(special, name))
    return None


class Method(partial[Any]):
    description = "a method"


def attribute(code: Code, x: Any, name: str) -> Any:
    """An attribute of an array or a number, or None if compiled code has none of that name."""
    shape, dtype = x.shape if isinstance(x, Tensor) else (), np.dtype(_dtype_of(code, x))

    def integer(extent: Any) -> Any:
        return python_int(extent) if (known := code.constant(extent)) is None else known

    getters: dict[str, Callable[[], Any]] = {
        "shape": lambda: tuple(map(integer, shape)),
        "size": lambda: integer(code.product(shape)),
        "ndim": lambda: len(shape),
        "dtype": lambda: dtype,
        "itemsize": lambda: dtype.itemsize,
        "T": lambda: _transpose(code, x),
        "real": lambda: x.real if is_constant(x) else _part(0, code, x),
        "imag": lambda: x.imag if is_constant(x) else _part(1, code, x),
    }
    if name in _METHODS:
        return Method(_METHODS[name], code, x)
    return getters[name]() if name in getters else None
