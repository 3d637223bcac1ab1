"""Converts what users pass into what the core takes: arrays, numbers and shapes."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from clcore.array._support.dtype_rules import (
    BOOL,
    KIND,
    WEAK_TYPES,
    DType,
    DTypeLike,
    check_cast,
    common_dtype,
)
from clcore.array.core.engine import Engine, engine_for
from clcore.array.core.exchange import upload
from clcore.array.core.ndarray import Array
from clcore.array.core.precision import is_double, narrow
from clcore.array.core.primitives import allocate, assign, cast, constant
from clcore.array.core.writes import assign_together

ArrayLike: TypeAlias = Any
ShapeLike: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = int | Sequence[int] | None

# The pieces that one kernel stores. A CPU's prefetcher follows only a few streams, which shows in large ones.
_PIECES, _LARGE_PIECES, _LARGE_PIECE = 8, 4, 1 << 16

_NUMBERS = frozenset({bool, *WEAK_TYPES, *(dtype.type for dtype in KIND), np.longlong, np.ulonglong})


def engine_of(*values: Any) -> Engine:
    """Return the engine of the first Array among the values, or else the default engine."""
    for value in values:
        if type(value) is Array:
            return value._engine
    return engine_for()


def nested_array(value: Any) -> Array | None:
    """Return an Array that is inside nested lists and tuples, or None."""
    level = value if isinstance(value, list | tuple) else ()
    for _ in range(64):  # A list may hold itself.
        types = set(map(type, level))
        if Array in types:
            return next(each for each in level if type(each) is Array)
        if not any(issubclass(each, list | tuple) for each in types):
            break
        level = list(chain.from_iterable(each for each in level if isinstance(each, list | tuple)))
    return None


def from_host(value: Any, engine: Engine | None, dtype: DTypeLike = None) -> Array:
    """Make a new array from anything but an Array. Arrays inside a list stay on their device."""
    if hasattr(value, "_as_array"):  # Array.flat
        return from_host([value._as_array()], engine, dtype)[0]
    inner = nested_array(value)
    engine = engine or engine_of(inner)
    wanted = None if dtype is None else engine.dtype(dtype)
    if inner is not None:
        return _assembled(value, engine, wanted)
    if not engine.float64 and (dtype is None or is_double(np.dtype(dtype))):
        host = np.asarray(value)
        if dtype is None or (is_double(host.dtype) and np.can_cast(host.dtype, dtype)):
            value = narrow(engine, host, "literal" if _is_literal(value) else "array")
    host = np.asarray(value, wanted)
    if host.ndim == 0:
        return constant(engine, (), engine.dtype(host.dtype).type(host[()]))
    return upload(engine, host)


def _is_literal(value: Any) -> bool:
    """Whether host data are a number or lists of numbers, which take the default float with no warning."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, list | tuple) or np.isscalar(value)


def _assembled(values: Sequence[Any], engine: Engine, dtype: DType | None) -> Array:
    pieces = [each if type(each) is Array else from_host(each, engine, dtype) for each in values]
    shapes = {piece.shape for piece in pieces}
    if len(shapes) > 1:
        raise ValueError(f"setting an array element with a sequence: the items have shapes {sorted(shapes)}")
    dtype = common_dtype(engine, *pieces) if dtype is None else dtype
    result = allocate(engine, (len(pieces), *pieces[0].shape), dtype)
    fill_pieces([result[index, ...] for index in range(len(pieces))], pieces)
    return result


def fill_pieces(targets: Sequence[Array], pieces: Sequence[Array]) -> None:
    """Write the parts of a new array, several to a launch where that cannot take many kinds of kernel."""
    pairs = list(zip(targets, pieces, strict=True))
    most = _LARGE_PIECES if pieces[0].size >= _LARGE_PIECE else _PIECES
    if len(pairs) <= most:
        assign_together(pairs)
        return
    batched = len(pairs) // most * most if all(piece.shape == pieces[0].shape for piece in pieces) else 0
    for start in range(0, batched, most):
        assign_together(pairs[start : start + most])
    for target, piece in pairs[batched:]:
        assign(target, piece)


def as_array(value: ArrayLike, engine: Engine | None = None) -> Array:
    return value if type(value) is Array else from_host(value, engine)


def as_arrays(*values: ArrayLike) -> list[Array]:
    """Convert the values to arrays. Host data goes to the device of the first Array."""
    engine = engine_of(*values)
    return [value if type(value) is Array else from_host(value, engine) for value in values]


def as_operand(value: ArrayLike, engine: Engine) -> Any:
    """Return an Array or a number. Python numbers are kept, since they take the other operand's dtype."""
    return value if type(value) is Array or type(value) in _NUMBERS else from_host(value, engine)


def where_mask(where: ArrayLike, x: Array) -> Array:
    """A `where` argument as a boolean array on the device of `x`. Only lists and numbers are converted."""
    if type(where) is Array or isinstance(where, np.ndarray):
        check_cast(where.dtype, BOOL, "safe", "`where`")
    return where if type(where) is Array else from_host(where, x._engine, BOOL)


def as_dtype(x: Array, dtype: DType) -> Array:
    return x if x.dtype == dtype else cast(x, dtype)


def as_number(value: Any) -> Any:
    """Read a parameter to the host if it is an Array, because it decides a shape."""
    return value.dtype.type(value.item()) if type(value) is Array else value


def as_shape(shape: ShapeLike) -> Shape:
    if type(shape) is not tuple:
        if type(shape) is Array:
            shape = shape.tolist()
        if type(shape) is int or not np.iterable(shape):
            return (operator.index(shape),)
    return tuple(map(operator.index, shape))


def promoted(*values: ArrayLike) -> list[Array]:
    """Convert the values to arrays of their common dtype."""
    arrays = as_arrays(*values)
    dtype = common_dtype(arrays[0]._engine, *arrays)
    return [as_dtype(each, dtype) for each in arrays]


@lru_cache(1024)
def common_shape(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                listed = " ".join(map(str, shapes))
                raise ValueError(f"operands could not be broadcast together with shapes {listed}")
    return tuple(result)


def device_or_host(engine: Engine, host: Any) -> Any:
    """A NumPy array of numbers goes to the device. Any other stays as it is, such as one of strings."""
    if type(host) is not np.ndarray or host.dtype.newbyteorder("=") not in KIND:
        return host
    return upload(engine, narrow(engine, host, "default"))
