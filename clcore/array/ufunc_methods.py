"""The methods of ufuncs (reduce, accumulate, outer, at and reduceat) and their attributes."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any

import numpy as np

from clcore.array._indexing.advanced import Key, indexed_rows, is_array
from clcore.array._indexing.updates import is_parallel, should_sort, update_in_order
from clcore.array._support.dtype_rules import BOOL, KIND, UINT64, DType, DTypeLike, common_dtype
from clcore.array._support.operands import ArrayLike, Axes, as_array, as_arrays, as_dtype
from clcore.array._support.results import checked_out, choose_where, filled, into
from clcore.array.control import eager_setting
from clcore.array.core.errors import HostOnlyError
from clcore.array.core.formulas import formula_of
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, cast, constant, evaluate, placeholder
from clcore.array.core.ufunc import Ufunc
from clcore.array.indexing import checked_target, fit_rank, parts_of, warn_of_lost_parts
from clcore.array.reductions import as_mask, layout_of, reduce_fully, reduced_last, scan, sum_dtype
from clcore.array.segments import checked_starts, only_axis, reduce_segments
from clcore.array.views import align_axes, moveaxis, reshape
from clcore.schedule.emit.monoids import Custom
from clcore.schedule.kernels.segments import Segmented
from clcore.schedule.math.formulas import Formula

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
# The keyword arguments of a call, with their defaults.
OPTIONS = {
    "where": True,
    "casting": "same_kind",
    "order": "K",
    "dtype": None,
    "subok": True,
    "signature": None,
}
_FORMULAS: dict[tuple[Any, ...], Formula] = {}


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
    layout, identity = layout_of(x, axis, keepdims), function.identity
    if layout.reduced > 1 and name not in _ASSOCIATIVE:
        raise ValueError(f"reduction operation {name!r} is not reorderable, so it takes at most one axis")
    if identity is None and where is not True and initial is not None:
        raise HostOnlyError(f"{name}.reduce() has no identity, so it takes `where` only on the host")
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
    function: Ufunc, array: ArrayLike, axis: Axes = 0, dtype: DTypeLike = None, out: Array | None = None
) -> Array:
    """The running result along an axis."""
    name, x = _binary(function, "accumulate"), as_array(array)
    axis, dtype = only_axis("accumulate", x, axis), _running_dtype(function, x, dtype)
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
    return function(align_axes(a, 0, a.ndim + b.ndim), b, **options)


def _formula(function: Ufunc, a: Array, others: list[Array]) -> Formula:
    """The ops that give the new value of an element of `a`, found by recording one call on placeholders."""
    engine, dtypes = a._engine, [x.dtype for x in (a, *others)]
    key = (function, engine.float64, *dtypes)
    if key not in _FORMULAS:
        with eager_setting.lock, eager_setting.override(False):
            old, value = (placeholder(engine, dtype) for dtype in (dtypes[0], dtypes[-1]))
            formula = formula_of(cast(function(*(old, value)[: function.nin]), a.dtype), old, value)
        if formula is None:
            raise HostOnlyError(f"this method of {function.__name__} runs only on the host for {a.dtype}")
        _FORMULAS[key] = formula
    return _FORMULAS[key]


def _atomic_op(name: str, a: Array, result: DType, is_parallel_update: bool) -> str | None:
    """Return the op with which an atomic scatter can do this ufunc's work, or None."""
    kind, is_same_kind = KIND[a.dtype], KIND[result].replace("u", "i") == KIND[a.dtype].replace("u", "i")
    if a.itemsize < 4 or not is_same_kind:
        return None
    if name in ("add", "subtract"):
        # The order of a float sum shows in its rounding. Only a GPU gains enough to give up NumPy's order.
        return "add" if kind in "iu" or is_parallel_update else None
    is_exact = kind == "f" or (kind != "c" and result == a.dtype)
    return name if name in ("maximum", "minimum") and is_exact else None


def at(function: Ufunc, a: Array, indices: Any, b: ArrayLike = None, /) -> None:
    """Update a[indices] in place, once for each time that an index occurs, in the order of the indices.

    Each update is computed in the dtype that `a` and `b` promote to, and then cast to that of `a`. On a GPU,
    a large `add.at` or `subtract.at` of floats sums in no fixed order.
    """
    a, name = checked_target(a), function.__name__
    if (b is None) != (function.nin == 1):
        raise ValueError(f"{name}.at() takes {function.nin} operand(s)")
    if type(b) is int and b >= 0 and a.dtype == UINT64:
        b = np.uint64(b)  # As an int64, it would take the update through floats and lose the low bits.
    parts, others = parts_of(a, indices), [] if b is None else [as_array(b, a._engine)]
    if not any(map(is_array, parts)):
        a[tuple(parts)] = function(a[tuple(parts)], *others)
        return
    # This call is never evaluated. It checks the operands, and gives the dtype.
    sample = function(filled(a._engine, (), 0, a.dtype), *others)
    warn_of_lost_parts(sample, a.dtype)
    selected = indexed_rows(a, indices) or Key(a, parts).select().selected
    value = fit_rank(others[0] if others else filled(a._engine, (), 0, a.dtype), selected.shape)
    op = _atomic_op(name, a, sample.dtype, is_parallel(selected))
    if op and not should_sort(selected, op):
        value = as_dtype(value, a.dtype)
        selected.write(-value if name == "subtract" else value, combine=op)
    else:
        update_in_order(selected, value, _formula(function, a, others))


def reduceat(
    function: Ufunc, array: ArrayLike, indices: Any, axis: int = 0, dtype: DTypeLike = None, out: Any = None
) -> Any:
    """Combine the elements from each index up to the next, or take just one if the next is not greater."""
    name, x = _binary(function, "reduceat"), as_array(array)
    if dtype is None and out is not None:
        dtype = common_dtype(x._engine, x, checked_out(out))
    axis, x = only_axis("reduceat", x, axis), as_dtype(x, _running_dtype(function, x, dtype))
    formula = _formula(function, x, [x])  # This also refuses a dtype that the ufunc does not take.
    op = _REDUCE_OPS.get(name) or (name if name in ("subtract", "divide") else Custom(formula))
    starts = checked_starts(indices, x, axis)
    return into(out, reduce_segments(x, starts, Segmented(op, axis, name in _ASSOCIATIVE)))


def _signature(function: Ufunc) -> inspect.Signature:
    parameter, names = inspect.Parameter, ["x"] if function.nin == 1 else ["x1", "x2"]
    return inspect.Signature(
        [parameter(name, parameter.POSITIONAL_ONLY) for name in names]
        + [parameter("out", parameter.POSITIONAL_OR_KEYWORD, default=None)]
        + [parameter(name, parameter.KEYWORD_ONLY, default=value) for name, value in OPTIONS.items()]
    )


_METHODS: dict[str, Any] = {method.__name__: method for method in (reduce, accumulate, outer, at, reduceat)}
# These describe the ufunc's dtypes and arguments, which are those of NumPy's.
_NUMPY_ATTRIBUTES = ("identity", "nargs", "nout", "ntypes", "resolve_dtypes", "signature", "types")


def ufunc_method(function: Ufunc, name: str) -> Any:
    """A ufunc's method or attribute."""
    if name in _METHODS:
        method = partial(_METHODS[name], function)
        method.__doc__ = method.func.__doc__
        return method
    if name in _NUMPY_ATTRIBUTES:
        return getattr(getattr(np, function.__name__), name)
    if name == "__signature__":
        return _signature(function)
    raise AttributeError(f"ufunc {function.__name__!r} has no attribute {name!r}")
