"""Arrays that follow from their indices: ranges, grids, diagonals and triangles. They need no memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clcore.array._indexing.masks import true_indices
from clcore.array._indexing.positions import coordinates_of, index_range
from clcore.array._support.dtype_rules import (
    BOOL,
    INT64,
    KIND,
    DTypeLike,
    as_scalar,
    common_dtype,
    default_float,
    narrowed,
    working_dtype,
)
from clcore.array._support.operands import (
    ArrayLike,
    Shape,
    ShapeLike,
    as_array,
    as_arrays,
    as_dtype,
    as_number,
    as_operand,
    as_shape,
    engine_of,
    nested_array,
)
from clcore.array._support.results import check_size, choose_where, filled
from clcore.array.control import DeviceLike
from clcore.array.core.engine import Engine, engine_for
from clcore.array.core.errors import HostOnlyError
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import cast, iota
from clcore.array.core.ufunc import ufunc
from clcore.array.creation import asarray, device_of, engine_and_dtype, ones, zeros
from clcore.array.views import (
    align_axes,
    broadcast_to,
    dense_strides,
    diagonal,
    diagonal_view,
    is_fortran,
    moveaxis,
    ravel,
    reshape,
)

__all__ = [
    "arange", "diag", "diag_indices", "diag_indices_from", "diagflat", "eye", "fromfunction", "geomspace",
    "identity", "indices", "ix_", "linspace", "logspace", "mask_indices", "meshgrid", "mgrid", "ogrid",
    "ravel_multi_index", "tri", "tril", "tril_indices", "tril_indices_from", "triu", "triu_indices",
    "triu_indices_from", "unravel_index", "vander",
]  # fmt: skip


def _engine(device: DeviceLike, *values: Any) -> Engine:
    return engine_of(*values) if device is None else engine_for(device)


def _needs_host(engine: Engine, dtype: DTypeLike, *ends: Any) -> bool:
    """Whether a range of integers is left to NumPy, because rounding down from float32 would give others."""
    is_whole = dtype is not None and np.dtype(dtype).kind in "iu"
    return is_whole and not engine.float64 and nested_array(ends) is None


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = 1,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> Array:
    """Evenly spaced values from `start` up to, but not including, `stop`."""
    engine = _engine(device, like, start, stop, step)
    if stop is None and start is None:
        raise TypeError("arange() requires stop to be specified.")
    given = (0, start, step) if stop is None else (0 if start is None else start, stop, step)
    numbers = [np.asarray(1 if each is None else as_number(each)) for each in given]
    if any(KIND.get(each.dtype, "c") == "c" for each in numbers):
        raise HostOnlyError("arange() on a device takes real numbers of up to 64 bits")
    nominal = np.result_type(INT64, *numbers) if dtype is None else np.dtype(dtype)
    dtype = engine.dtype(narrowed(nominal, engine) if dtype is None else dtype)
    start, stop, step = (each.item() for each in numbers)
    is_whole = all(isinstance(each, int) for each in (start, stop, step))
    length = -((start - stop) // step) if is_whole else (stop - start) / step
    if not math.isfinite(length):
        raise ValueError("arange: cannot compute length")
    count = max(math.ceil(length), int(length == 0 and stop != start and (stop > start) == (step > 0)))
    if dtype == BOOL and count > 2:
        raise TypeError("arange() is only supported for booleans when the result has at most length 2.")
    # As NumPy does, take the step between the first two values once they are in the dtype.
    first = as_scalar(start if count else 0, dtype)
    second = as_scalar(start + step, dtype) if count > 1 else first
    if KIND[dtype] in "biu":
        origin, delta = int(first.item()), int(second.item()) - int(first.item())
        if delta == 1 and abs(origin) < 1 << 62:
            return check_size(as_dtype(index_range(engine, count, origin), dtype))
        wrapped = np.array([origin % (1 << 64), delta % (1 << 64)], np.uint64).view(INT64)
        return check_size(as_dtype(index_range(engine, count) * wrapped[1] + wrapped[0], dtype))
    work = working_dtype(dtype)
    low = work.type(first)
    # If single precision stands in for double, rounding `second` would put a large error in the step.
    is_narrowed = dtype.itemsize < nominal.itemsize and count > 1
    stride = work.type(step) if is_narrowed else work.type(second) - low
    return check_size(as_dtype(cast(index_range(engine, count), work) * stride + low, dtype))


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`."""
    engine, num = _engine(device, start, stop), operator.index(num)
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    if _needs_host(engine, dtype, start, stop):
        values, spacing = np.linspace(start, stop, num, endpoint, retstep=True, dtype=dtype, axis=axis)
        return (as_array(values, engine), spacing) if retstep else as_array(values, engine)
    start, stop = as_operand(start, engine), as_operand(stop, engine)
    work = common_dtype(engine, start, stop, 1.0)
    low, high = (as_dtype(x, work) if type(x) is Array else as_scalar(x, work) for x in (start, stop))
    span: Any = high - low  # type: ignore[operator]
    intervals = num - 1 if endpoint else num
    step = span / intervals if intervals > 0 else math.nan
    index = align_axes(index_range(engine, num), 0, span.ndim + 1)
    result = cast(index, work)
    if intervals > 0 and type(step) is not Array and step == 0:  # The step may have underflowed.
        result = result / intervals * span + low
    else:
        result = result * (step if intervals > 0 else span) + low
    if endpoint and num > 1:
        result = choose_where(index == num - 1, high, result, work)
    if dtype is not None:
        dtype = engine.dtype(dtype)
        result = as_dtype(ufunc("floor", 1)(result) if KIND[dtype] in "iu" else result, dtype)
    result = check_size(moveaxis(result, 0, axis) if axis else result)
    return (result, step) if retstep else result


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Array:
    """`base` to the powers that linspace() gives."""
    engine = _engine(device, start, stop, base)
    if _needs_host(engine, dtype, start, stop, base):
        return as_array(np.logspace(start, stop, num, endpoint, base, dtype, axis), engine)
    start, stop, base = (as_operand(x, engine) for x in (start, stop, base))
    exponents = linspace(start, stop, num, endpoint, device=device)
    if getattr(base, "ndim", 0) >= exponents.ndim:
        exponents = exponents[(slice(None), *[None] * (base.ndim + 1 - exponents.ndim))]
    return asarray(moveaxis(base**exponents, 0, axis), dtype)


def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    device: DeviceLike = None,
) -> Array:
    """`num` values from `start` to `stop`, with a constant ratio."""
    engine = _engine(device, start, stop)
    if _needs_host(engine, dtype, start, stop):
        return as_array(np.geomspace(start, stop, num, endpoint, dtype, axis), engine)
    ends = [as_array(each, engine) for each in (start, stop)]
    work = common_dtype(engine, *ends, default_float(engine).type(0))
    low, high = (as_dtype(each, work) for each in ends)
    if ((low == 0) | (high == 0)).any():
        raise ValueError("Geometric sequence cannot include zero")
    sign, log10 = ufunc("sign", 1)(low), ufunc("log10", 1)
    result = logspace(log10(low / sign), log10(high / sign), num, endpoint) * sign
    index = align_axes(index_range(engine, num), 0, result.ndim)
    result = choose_where(index == 0, low, choose_where(index == (num - 1 if endpoint else -1), high, result))
    return asarray(moveaxis(result, 0, axis), dtype)


def _diagonal_numbers(engine: Engine, rows: int, columns: int | None) -> Array:
    """Return each element's column minus its row."""
    return iota(engine, as_shape((rows, rows if columns is None else columns)), (-1, 1))


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> Array:
    """A matrix with ones on the k-th diagonal."""
    engine, dtype = engine_and_dtype(device_of(like, device), dtype)
    result = check_size(as_dtype(_diagonal_numbers(engine, N, M) == operator.index(k), dtype))
    return asarray(result, order="F") if is_fortran(order) else result


def identity(n: int, dtype: DTypeLike = None, *, device: DeviceLike = None, like: Any = None) -> Array:
    """The identity matrix with n rows."""
    return eye(n, dtype=dtype, device=device, like=like)


def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> Array:
    """A matrix with ones on and below the k-th diagonal."""
    engine, dtype = engine_and_dtype(device_of(like, device), dtype)
    return check_size(as_dtype(_diagonal_numbers(engine, N, M) <= operator.index(k), dtype))


def _diagonals_of(x: Array) -> Array:
    if not x.ndim:
        raise ValueError("a triangle needs an array with at least one axis")
    return _diagonal_numbers(x._engine, x.shape[-2:][0], x.shape[-1])


def tril(m: ArrayLike, k: int = 0) -> Array:
    """A copy with zeros above the k-th diagonal."""
    x = as_array(m)
    return choose_where(_diagonals_of(x) <= operator.index(k), x, 0, x.dtype)


def triu(m: ArrayLike, k: int = 0) -> Array:
    """A copy with zeros below the k-th diagonal."""
    x = as_array(m)
    return choose_where(_diagonals_of(x) >= operator.index(k), x, 0, x.dtype)


def diag(v: ArrayLike, k: int = 0) -> Array:
    """A matrix's k-th diagonal, or a matrix that has a vector there."""
    x = as_array(v)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    size = len(x) + abs(k)
    if not k:
        return check_size(choose_where(_diagonal_numbers(x._engine, size, size) == 0, x, 0, x.dtype))
    result = zeros((size, size), x.dtype, device=x.device)
    diagonal_view(result, k, 0, 1, writeable=True)[...] = x
    return result


def diagflat(v: ArrayLike, k: int = 0) -> Array:
    """A matrix with all the elements on its k-th diagonal."""
    return diag(ravel(v), k)


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    """A matrix whose columns are the powers of a vector."""
    x = as_array(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    is_first = index_range(x._engine, len(x) if N is None else N) == 0
    powers = choose_where(is_first, 1, x[:, None], common_dtype(x._engine, x, np.int64(0))).cumprod(1)
    return powers if increasing else powers[:, ::-1].copy()


def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    """Coordinate arrays from coordinate vectors."""
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    vectors, axes = [reshape(each, -1) for each in as_arrays(*xi)], list(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        axes[:2] = 1, 0
    shape = [len(vectors[axis]) for axis in axes]
    grids = [
        reshape(vector, [len(vector) if place == axis else 1 for place in range(len(xi))])
        for vector, axis in zip(vectors, axes, strict=True)
    ]
    grids = grids if sparse else [broadcast_to(grid, shape) for grid in grids]
    return tuple(check_size(grid).copy() if copy else grid for grid in grids)


def indices(
    dimensions: ShapeLike, dtype: DTypeLike = int, sparse: bool = False, *, device: DeviceLike = None
) -> Any:
    """For each axis of a shape, every element's index along it."""
    vectors = [arange(extent, dtype=dtype, device=device) for extent in as_shape(dimensions)]
    grids = meshgrid(*vectors, sparse=sparse, indexing="ij")
    return grids if sparse else asarray(grids, dtype, device=device)


def fromfunction(
    function: Callable[..., Any],
    shape: ShapeLike,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    like: Any = None,
    **options: Any,
) -> Any:
    """Call a function with one index array for each axis of `shape`, and return its result."""
    device = device_of(like, device)
    dtype = engine_and_dtype(device, dtype)[1]
    vectors = [arange(extent, dtype=dtype, device=device) for extent in as_shape(shape)]
    return function(*meshgrid(*vectors, indexing="ij"), **options)


def range_of(key: slice) -> Array:
    """Expand a slice as mgrid does. An imaginary step is a number of points, and includes the end."""
    start = 0 if key.start is None else key.start
    if isinstance(key.step, complex):
        return as_array(linspace(start, key.stop, int(abs(key.step))))
    return arange(start, key.stop, key.step)


class _Grid:
    """Index it with slices to get coordinate arrays: mgrid gives dense ones, and ogrid broadcastable ones."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, slice):
            return range_of(key)
        vectors = [range_of(each) for each in key]
        dtype = common_dtype(engine_for(), *vectors)
        grids = meshgrid(*[as_dtype(each, dtype) for each in vectors], sparse=self._sparse, indexing="ij")
        return grids if self._sparse else asarray(grids)


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)


def ix_(*args: ArrayLike) -> tuple[Array, ...]:
    """Index arrays that select every combination of some vectors of indices or masks."""
    vectors = as_arrays(*args)
    if any(vector.ndim != 1 for vector in vectors):
        raise ValueError("Cross index must be 1 dimensional")
    vectors = [true_indices(x) if x.dtype == BOOL else x if x.size else cast(x, INT64) for x in vectors]
    return meshgrid(*vectors, copy=False, sparse=True, indexing="ij")


def diag_indices(n: int, ndim: int = 2, *, device: DeviceLike = None) -> tuple[Array, ...]:
    """The indices of the main diagonal."""
    return (arange(n, device=device),) * ndim


def diag_indices_from(arr: ArrayLike) -> tuple[Array, ...]:
    """The indices of an array's main diagonal."""
    x = as_array(arr)
    if x.ndim < 2 or len(set(x.shape)) > 1:
        raise ValueError(f"the array must have at least two axes, all of one length; got shape {x.shape}")
    return diag_indices(len(x), x.ndim, device=x.device)


def tril_indices(n: int, k: int = 0, m: int | None = None, *, device: DeviceLike = None) -> tuple[Array, ...]:
    """The rows and columns on and below the k-th diagonal."""
    return tri(n, m, k, BOOL, device=device).nonzero()


def triu_indices(n: int, k: int = 0, m: int | None = None, *, device: DeviceLike = None) -> tuple[Array, ...]:
    """The rows and columns on and above the k-th diagonal."""
    return (~tri(n, m, k - 1, BOOL, device=device)).nonzero()


def tril_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Array, ...]:
    """tril_indices() for a matrix."""
    x = as_array(arr)
    rows, columns = x.shape
    return tril_indices(rows, k, columns, device=x.device)


def triu_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Array, ...]:
    """triu_indices() for a matrix."""
    x = as_array(arr)
    rows, columns = x.shape
    return triu_indices(rows, k, columns, device=x.device)


def mask_indices(n: int, mask_func: Callable[[Array, Any], Any], k: Any = 0) -> tuple[Array, ...]:
    """The rows and columns that a function such as triu() keeps of a square matrix with n rows."""
    return as_array(mask_func(ones((n, n), INT64), k)).nonzero()


def _checked_dims(dims: ShapeLike) -> Shape:
    shape = as_shape(dims)
    if min(shape, default=0) < 0 or math.prod(shape) >= 1 << 63:
        raise ValueError(f"invalid dims {shape}: none may be negative, and their product must be below 2**63")
    return shape


def _integers(x: Array) -> Array:
    if KIND[x.dtype] not in "biu":
        raise TypeError("only int indices permitted")
    return cast(x, INT64)


def unravel_index(indices: ArrayLike, shape: ShapeLike, order: str = "C") -> tuple[Array, ...]:
    """Convert flat indices into an index array for each axis of `shape`."""
    flat, shape, direction = (
        _integers(as_array(indices)),
        _checked_dims(shape),
        -1 if is_fortran(order) else 1,
    )
    if flat.ndim and not shape:
        raise ValueError("a 0-d array has no index for each of several places")
    if ((flat < 0) | (flat >= math.prod(shape))).any():
        raise ValueError(f"an index is out of bounds for an array with size {math.prod(shape)}")
    return tuple(coordinates_of(flat, shape[::direction])[::direction]) if shape else ()


def ravel_multi_index(
    multi_index: Sequence[ArrayLike], dims: ShapeLike, mode: str | Sequence[str] = "raise", order: str = "C"
) -> Array:
    """Convert an index array for each axis of `dims` into flat indices."""
    shape, direction = _checked_dims(dims), -1 if is_fortran(order) else 1
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    if len(multi_index) != len(shape) or not set(modes) <= {"raise", "wrap", "clip"}:
        raise ValueError(f"need {len(shape)} index arrays, and modes 'raise', 'wrap' or 'clip'")
    parts, strides = [], dense_strides(shape[::direction])[::direction]
    for x, extent, stride, axis_mode in zip(as_arrays(*multi_index), shape, strides, modes, strict=True):
        index = _integers(x)
        if axis_mode != "raise" and extent:
            index = index % extent if axis_mode == "wrap" else index.clip(0, extent - 1)
        elif ((index < 0) | (index >= extent)).any():
            raise ValueError("invalid entry in coordinates array")
        parts.append(index * stride)
    return sum(parts[1:], parts[0]) if parts else filled(engine_for(), (), 0, INT64)
