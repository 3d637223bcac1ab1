"""The methods of ufuncs: reduce, accumulate, outer, at and reduceat."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from clcore.array._support.advanced_index import Key, is_array
from clcore.array._support.operands import (
    BOOL,
    FLOAT32,
    INT32,
    KIND,
    ArrayLike,
    Axes,
    DType,
    DTypeLike,
    as_array,
    as_arrays,
    as_dtype,
    as_operand,
    choose_where,
    filled,
    into,
)
from clcore.array._support.positions import winners
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, assign, cast, constant, evaluate
from clcore.array.core.ufunc import Ufunc
from clcore.array.host_functions import hosted
from clcore.array.indexing import fitted, parts_of
from clcore.array.reductions import as_mask, layout_of, reduce_fully, reduced_last, scan, sum_dtype
from clcore.array.views import imag, lying_along, moveaxis, real, reshape

_REDUCE_OPS = {
    **{name: name for name in ("add", "multiply", "maximum", "minimum", "fmax", "fmin")},
    **{
        f"{kind}_{name}": f"bitwise_{name}"
        for kind in ("bitwise", "logical")
        for name in ("and", "or", "xor")
    },
}
_SCAN_OPS = {
    **{name: name for name in ("add", "multiply", "maximum", "minimum")},
    "logical_or": "maximum",
    "logical_and": "minimum",
}
_ASSOCIATIVE = {*_REDUCE_OPS, "logaddexp", "logaddexp2", "hypot", "gcd", "lcm"}


def _identity(function: Ufunc) -> Any:
    return getattr(getattr(np, function.__name__, None), "identity", None)


def _binary(function: Ufunc, method: str) -> str:
    if function.nin != 2:
        raise ValueError(f"{method} only supported for binary functions")
    return function.__name__


def _running_dtype(function: Ufunc, x: Array, dtype: DTypeLike) -> DType:
    if function.__name__ in ("add", "multiply"):
        return sum_dtype(x, dtype)
    sample = constant(x._engine, (0,), x._engine.dtype(x.dtype if dtype is None else dtype).type(0))
    result = function(sample, sample).dtype
    if result == BOOL and sample.dtype != BOOL and not function.__name__.startswith("logical_"):
        raise TypeError(f"{function.__name__} cannot combine its own results with {sample.dtype}")
    return result


def _fold(function: Ufunc, rows: Array) -> Array:
    """Combine the slices along the first axis."""
    if function.__name__ not in _ASSOCIATIVE:
        result = rows[0].copy()
        for row in rows[1:]:
            result = function(result, row)
        return result
    while len(rows) > 1:
        half, odd = divmod(len(rows), 2)
        pairs = function(rows[:half], rows[half : 2 * half])
        evaluate(pairs)
        if odd:
            function(pairs[:1], rows[-1:], out=pairs[:1])
        rows = pairs
    return rows[0].copy()


def reduce(
    function: Ufunc,
    array: ArrayLike,
    axis: Axes = 0,
    dtype: DTypeLike = None,
    out: Array | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: ArrayLike = True,
) -> Array:
    """Combine the elements along some axes."""
    name, x = _binary(function, "reduce"), as_array(array)
    axis = None if not x.ndim and axis in (0, -1) else axis
    dtype = _running_dtype(function, x, dtype)
    if name in _REDUCE_OPS:
        op = {"fmax": "maximum", "fmin": "minimum"}.get(name) if KIND[dtype] in "biu" else None
        return reduce_fully(op or _REDUCE_OPS[name], x, axis, dtype, out, keepdims, initial, where)
    layout, identity = layout_of(x, axis, keepdims), _identity(function)
    if layout.reduced > 1 and name not in _ASSOCIATIVE:
        raise ValueError(f"reduction operation {name!r} is not reorderable, so it takes at most one axis")
    if identity is None and (where is not True or (initial is None and not layout.terms)):
        raise ValueError(f"reduction operation {name!r} has no identity, so it needs elements and no `where`")
    x = cast(x, dtype) if where is True else choose_where(as_mask(where, x), x, identity, dtype)
    rows = moveaxis(reshape(reduced_last(x, layout), (*layout.shape, layout.terms)), -1, 0)
    initial = identity if initial is None else initial
    if initial is not None:
        longer = allocate(x._engine, (len(rows) + 1, *layout.shape), dtype)
        longer[0], longer[1:] = initial, rows
        rows = longer
    return into(out, _fold(function, rows))


def accumulate(
    function: Ufunc, array: ArrayLike, axis: int = 0, dtype: DTypeLike = None, out: Array | None = None
) -> Array:
    """The running result along an axis."""
    name, x = _binary(function, "accumulate"), as_array(array)
    if not x.ndim:
        raise TypeError("cannot accumulate on a scalar")
    axis, dtype = normalize_axis_index(axis, x.ndim), _running_dtype(function, x, dtype)
    if name in _SCAN_OPS:
        return into(out, scan(_SCAN_OPS[name], x, axis, dtype))
    result = cast(x, dtype)
    rows = moveaxis(result, axis, 0)
    if name in _ASSOCIATIVE:
        for step in (1 << power for power in range(max(len(rows) - 1, 0).bit_length())):
            rows[step:] = function(rows[:-step], rows[step:])
    else:
        for index in range(1, len(rows)):
            rows[index] = function(rows[index - 1], rows[index])
    return into(out, result)


def outer(function: Ufunc, first: ArrayLike, second: ArrayLike, /, **options: Any) -> Array:
    """The result for every pair of elements."""
    _binary(function, "outer product")
    a, b = as_arrays(first, second)
    return function(lying_along(a, 0, a.ndim + b.ndim), b, **options)


def _combine_at(op: str, x: Array, parts: list[Any], value: Array) -> None:
    """With atomics, which need real elements of 32 or 64 bits."""
    if KIND[x.dtype] == "c":
        _combine_at(op, real(x), parts, real(value))
        _combine_at(op, imag(x), parts, imag(value))
    elif x.itemsize < 4:
        wide = cast(x, FLOAT32 if KIND[x.dtype] == "f" else INT32)
        _combine_at(op, wide, parts, value)
        assign(x, wide)
    else:
        places = Key(x, parts).select().places
        places.write(fitted(value, places.shape), combine=op)


def at(function: Ufunc, a: Array, indices: Any, b: ArrayLike = None, /) -> None:
    """Update a[indices] in place, once for each time that an index occurs."""
    if type(a) is not Array:
        raise TypeError(f"first operand must be a clcore Array; got {type(a).__name__}")
    if (b is None) != (function.nin == 1):
        raise ValueError(f"{function.__name__}.at() takes {function.nin} operand(s)")
    name, parts = function.__name__, parts_of(a, indices)
    others = [] if b is None else [as_operand(b, a._engine)]
    if not any(map(is_array, parts)):
        a[tuple(parts)] = function(a[tuple(parts)], *others)
        return
    kind = KIND[a.dtype]
    if name in ("add", "subtract") or (name in ("maximum", "minimum") and kind != "c"):
        value = as_array(others[0], a._engine)
        if KIND[function(filled(a._engine, (), 0, a.dtype), value).dtype] in ("iu" if kind in "iu" else kind):
            value = as_dtype(value, a.dtype)
            _combine_at(*(("add", a, parts, -value) if name == "subtract" else (name, a, parts, value)))
            return
    selection = Key(a, parts).select()
    places = selection.places
    if 0 in places.shape:
        return
    others = [fitted(each, places.shape).copy() if type(each) is Array else each for each in others]
    slot, slots = selection.slots()
    waiting = constant(a._engine, slot.shape, np.True_)
    # Each round serves, for every element, the first of its updates that are still waiting.
    while waiting.any():
        served = winners(slot, slots, "minimum", waiting)
        places.write(function(places.read(), *others), selection.spread(served))
        waiting &= ~served


def reduceat(function: Ufunc, *arguments: Any, **options: Any) -> Any:
    """Combine the elements between some indices, on the host."""
    return hosted(getattr(np, function.__name__).reduceat, "reduceat")(*arguments, **options)


def _signature(function: Ufunc) -> inspect.Signature:
    parameter, names = inspect.Parameter, ["x"] if function.nin == 1 else ["x1", "x2"]
    options = {"where": True, "casting": "same_kind", "dtype": None}
    return inspect.Signature(
        [parameter(name, parameter.POSITIONAL_ONLY) for name in names]
        + [parameter("out", parameter.POSITIONAL_OR_KEYWORD, default=None)]
        + [parameter(name, parameter.KEYWORD_ONLY, default=value) for name, value in options.items()]
    )


_METHODS: dict[str, Any] = {method.__name__: method for method in (reduce, accumulate, outer, at, reduceat)}
_ATTRIBUTES: dict[str, Any] = {"identity": _identity, "nout": lambda _: 1, "__signature__": _signature}


def ufunc_method(function: Ufunc, name: str) -> Any:
    if name in _METHODS:
        return partial(_METHODS[name], function)
    if name in _ATTRIBUTES:
        return _ATTRIBUTES[name](function)
    raise AttributeError(f"ufunc {function.__name__!r} has no attribute {name!r}")
