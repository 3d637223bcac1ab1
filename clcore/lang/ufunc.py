"""The ufunc that `vectorize` makes of a function of scalars. Each call records the graph's "call" op."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clcore import ir
from clcore.array._indexing.advanced import Key, is_array
from clcore.array._indexing.updates import update_in_order
from clcore.array._support.dtype_rules import (
    KIND,
    WEAK_TYPES,
    DType,
    DTypeLike,
    as_scalar,
    check_cast,
    integer_limits,
    narrowed,
)
from clcore.array._support.operands import (
    ArrayLike,
    Axes,
    as_array,
    as_arrays,
    as_dtype,
    as_operand,
    common_shape,
    engine_of,
    nested_array,
    where_mask,
)
from clcore.array._support.results import choose_where, filled, into
from clcore.array._ufunc_calls import deliver, split_arguments
from clcore.array.core.engine import Engine
from clcore.array.core.foreign import has_labels
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import cast, record
from clcore.array.indexing import checked_target, fit_rank, parts_of, warn_of_lost_parts
from clcore.array.reductions import as_mask, layout_of, reduced_last
from clcore.array.segments import checked_starts, only_axis, reduce_segments
from clcore.array.views import align_axes, broadcast_to, is_only_axis, reshape
from clcore.lang.recorder import Recorder, Specialization
from clcore.schedule.emit.monoids import Custom
from clcore.schedule.kernels.segments import Segmented
from clcore.schedule.math.formulas import Formula
from clcore.schedule.math.functions import Function, guarded, has_loops

# For each operand, a dtype or else the type of a Python number, which is weak.
Kinds: TypeAlias = tuple[Any, ...]
Specializer: TypeAlias = Callable[[Kinds, Engine], tuple[Function, Callable[[], bool]]]


class _Body(NamedTuple):
    """A kernel spec for a function by itself."""

    function: Function

    def build(self) -> ir.Kernel:
        return self.function.body


class Vectorized(Recorder):
    """A function of scalars as a ufunc. With an identity it must be associative, but need not commute."""

    __name__: str
    __qualname__: str
    nout = 1

    def __init__(
        self, py_func: Callable[..., Any], nin: int, specialize: Specializer, identity: Any = None
    ) -> None:
        functools.update_wrapper(self, py_func, updated=())
        if nin < 1:
            raise TypeError(f"{self.__name__}() must take at least one argument to be vectorized")
        if identity is not None and nin != 2:
            raise TypeError(
                f"only a function of two arguments has an identity; {self.__name__}() takes {nin}"
            )
        self.py_func, self.nin, self.identity, self._specialize = py_func, nin, identity, specialize
        self._known: dict[tuple[Any, ...], Specialization] = {}

    def __repr__(self) -> str:
        return f"<clcore vectorized function {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__qualname__

    @property
    def source(self) -> str:
        """The OpenCL C of the function, for the dtypes of its latest use."""
        if self._latest is None:
            raise RuntimeError(f"{self.__name__}() has no source until it is called, which gives it dtypes")
        return self._latest.engine.planner.source(_Body(self._latest.function))

    def _specialized(self, engine: Engine, kinds: Kinds, operands: Sequence[Any] = ()) -> Function:
        key = (engine.float64, kinds, *map(type, kinds))  # A dtype is equal to a Python type, as float64 is.
        found = self._known.get(key)
        if found is None or not found.is_current():
            found = self._known[key] = Specialization(*self._specialize(kinds, engine), engine)
        self._note(tuple(operands), found)
        return found.function

    def _check_plain(self, *values: Any) -> None:
        if has_labels(values, {}):
            raise TypeError(
                f"{self.__name__}() would lose an operand's labels, mask or units; pass its plain array"
            )

    def _call(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Array:
        operands, out = split_arguments(self, arguments, options.pop("out", None), options)
        if options.get("signature") is not None:
            raise TypeError(f"{self.__name__}() takes no `signature`; convert its operands, or pass `dtype`")
        where, casting = options.get("where", True), options.get("casting", "same_kind")
        self._check_plain(*operands, where)
        engine = engine_of(*operands, out, where, *map(nested_array, operands))
        values = [as_operand(each, engine) for each in operands]
        dtype = None if options.get("dtype") is None else engine.dtype(options["dtype"])
        if dtype is not None:  # As in NumPy, the work is done in that dtype, if the operands allow.
            values = [
                _converted(each, dtype)
                if hasattr(each, "dtype") and np.can_cast(each.dtype, dtype, casting)
                else each
                for each in values
            ]
        function = self._specialized(engine, _kinds(engine, values), values)
        inputs = [_converted(*pair) for pair in zip(values, map(np.dtype, function.inputs), strict=True)]
        mask = None if where is True else where_mask(where, filled(engine, (), 0, np.dtype(bool)))
        if mask is not None and has_loops(function):  # The loops may never end for the other elements.
            function, inputs = guarded(function), [mask, *inputs]
        shape = common_shape(*[each.shape for each in inputs])
        result = record(engine, "call", function.result, shape, inputs, 0, function)
        if dtype is not None:
            check_cast(result.dtype, dtype, casting, f"the result of {self.__name__}()")
            result = as_dtype(result, dtype)
        return deliver(self, result, out, casting, mask)

    def outer(self, first: ArrayLike, second: ArrayLike, /, **options: Any) -> Array:
        """The result for every pair of elements."""
        if self.nin != 2:
            raise ValueError("outer product only supported for binary functions")
        self._check_plain(first, second)
        a, b = as_arrays(first, second)
        return self(align_axes(a, 0, a.ndim + b.ndim), b, **options)

    def at(self, a: Array, indices: Any, b: ArrayLike = None, /) -> None:
        """Update a[indices] in place, once for each time that an index occurs, in the indices' order."""
        a = checked_target(a)
        if self.nin != 1 + (b is not None):
            raise ValueError(
                f"at() passes {1 + (b is not None)} operand(s); {self.__name__}() takes {self.nin}"
            )
        self._check_plain(b)
        engine, parts = a._engine, parts_of(a, indices)
        others = [] if b is None else [as_operand(b, engine)]
        if not any(map(is_array, parts)):
            a[tuple(parts)] = self(a[tuple(parts)], *others)
            return
        function = self._specialized(engine, _kinds(engine, [a, *others]))
        warn_of_lost_parts(filled(engine, (), 0, np.dtype(function.result)), a.dtype)
        value = as_array(_converted(others[0] if others else 0, np.dtype(function.inputs[-1])), engine)
        selected = Key(a, parts).select().selected
        update_in_order(selected, fit_rank(value, selected.shape), _formula(function, a.dtype))

    def _running(self, method: str, array: ArrayLike, dtype: DTypeLike) -> tuple[Array, Formula]:
        """The elements in the dtype of the running result, and what combines two of those."""
        if self.identity is None:
            raise ValueError(
                f"{self.__name__}.{method}() needs an identity, as in vectorize(identity=0), which promises "
                "that the function is associative"
            )
        self._check_plain(array)
        x = as_array(array)
        tried = [x.dtype if dtype is None else x._engine.dtype(dtype)]
        while True:
            function = self._specialized(x._engine, (tried[-1], tried[-1]))
            if dtype is not None or function.result == tried[-1].name:
                break
            if function.result in [each.name for each in tried]:
                raise TypeError(f"the results of {self.__name__}() settle on no dtype; pass `dtype`")
            tried.append(np.dtype(function.result))
        if dtype is None and not np.can_cast(x.dtype, tried[-1], "same_kind"):
            raise TypeError(
                f"{self.__name__}() turns {x.dtype} into {tried[-1]}, which cannot hold the elements; "
                "pass `dtype` to choose the dtype that they are combined in"
            )
        return as_dtype(x, tried[-1]), _formula(function, tried[-1])

    def _identity_in(self, dtype: DType) -> np.generic:
        if KIND[dtype] not in "biu":
            return as_scalar(self.identity, dtype)
        least, greatest = integer_limits(dtype)
        number = {-math.inf: least, math.inf: greatest}.get(self.identity, self.identity)
        if isinstance(number, complex) or not least <= number <= greatest or number != int(number):
            raise ValueError(f"{dtype} cannot hold {self.identity!r}, the identity of {self.__name__}()")
        return as_scalar(int(number), dtype)

    def reduce(
        self,
        array: ArrayLike,
        axis: Axes = 0,
        dtype: DTypeLike = None,
        out: Array | None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: ArrayLike = True,
    ) -> Array:
        """Combine the elements along some axes, in C order and after `initial`. None give the identity."""
        x, formula = self._running("reduce", array, dtype)
        engine, layout = x._engine, layout_of(x, None if is_only_axis(x, axis) else axis, keepdims)
        if where is not True:
            x = choose_where(as_mask(where, x), x, self._identity_in(x.dtype), x.dtype)
        if initial is None and layout.terms < 2:
            initial = self._identity_in(x.dtype)
        if initial is not None:
            initial = as_array(_converted(as_operand(initial, engine), x.dtype), engine)
        if not layout.terms:
            return into(out, cast(broadcast_to(initial, layout.shape), x.dtype)[()])
        lines = reshape(reduced_last(x, layout), (*layout.shape, layout.terms))
        first = filled(engine, (1,), 0, np.dtype("int64"))
        result = reduce_segments(lines, first, Segmented(Custom(formula), lines.ndim - 1))[..., 0]
        if initial is not None:
            result = as_dtype(self(initial, result), x.dtype)
        result._is_scalar = not result.ndim
        return into(out, result)

    def accumulate(
        self, array: ArrayLike, axis: Axes = 0, dtype: DTypeLike = None, out: Array | None = None
    ) -> Array:
        """The running result along an axis."""
        x, formula = self._running("accumulate", array, dtype)
        attribute = Custom(formula, self._identity_in(x.dtype).tobytes()), only_axis("accumulate", x, axis)
        return into(out, record(x._engine, "scan", x.dtype, x.shape, (x,), 0, attribute))

    def reduceat(
        self, array: ArrayLike, indices: Any, axis: int = 0, dtype: DTypeLike = None, out: Array | None = None
    ) -> Array:
        """Combine the elements from each index up to the next, or take one if the next is not greater."""
        x, formula = self._running("reduceat", array, dtype)
        axis = only_axis("reduceat", x, axis)
        return into(
            out, reduce_segments(x, checked_starts(indices, x, axis), Segmented(Custom(formula), axis))
        )


def _kinds(engine: Engine, values: Sequence[Any]) -> Kinds:
    return tuple(
        [type(each) if type(each) in (bool, *WEAK_TYPES) else narrowed(each.dtype, engine) for each in values]
    )


def _converted(value: Any, dtype: DType) -> Any:
    return as_dtype(value, dtype) if type(value) is Array else as_scalar(value, dtype)


def _formula(function: Function, dtype: DType) -> Formula:
    """A call on the first one or two operands, whose result is converted to a dtype."""
    casts = [("cast", name, (at,), None) for at, name in enumerate(function.inputs)]
    end = 2 + len(casts)
    return (
        *casts,
        ("call", function.result, tuple(range(2, end)), function),
        ("cast", dtype.name, (end,), None),
    )
