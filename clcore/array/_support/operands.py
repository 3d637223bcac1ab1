"""From what users pass to what the core takes: arrays, dtypes, shapes and `out`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from clcore.array.core.engine import Engine, all_dtypes, engine_for
from clcore.array.core.errors import HostOnlyError
from clcore.array.core.exchange import upload
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, assign, cast, constant, record
from clcore.runtime.errors import OutOfMemoryError

ArrayLike: TypeAlias = Any
DTypeLike: TypeAlias = Any
ShapeLike: TypeAlias = Any
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = int | Sequence[int] | None

BOOL: DType = np.dtype("bool")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
UINT64: DType = np.dtype("uint64")
FLOAT16: DType = np.dtype("float16")
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
COMPLEX64: DType = np.dtype("complex64")
COMPLEX128: DType = np.dtype("complex128")

# NumPy's own `kind` calls bfloat16 "V".
KIND: dict[DType, str] = {dtype: "f" if dtype == BFLOAT16 else dtype.kind for dtype in all_dtypes()}
PARTS: dict[DType, DType] = {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}
HALVES = frozenset({FLOAT16, BFLOAT16})
SINGLES: dict[DType, DType] = {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}

_WEAK = (int, float, complex)
_PLAIN = frozenset({Array, np.ndarray, bool, int, float, str, type, type(None)})
_NUMBERS = frozenset({bool, *_WEAK, *(dtype.type for dtype in KIND), np.longlong, np.ulonglong})


def narrowed(dtype: DType, engine: Engine) -> DType:
    """A dtype that nobody asked for by name, in the precision that the device has."""
    return dtype if engine.float64 else SINGLES.get(dtype, dtype)


def default_float(engine: Engine) -> DType:
    return FLOAT64 if engine.float64 else FLOAT32


def inexact_dtype(x: Array) -> DType:
    """The dtype of a mean."""
    return x.dtype if KIND[x.dtype] in "fc" else default_float(x._engine)


def working_dtype(dtype: DType) -> DType:
    """What a result of several steps is computed in, so that it is rounded to 16 bits only once."""
    return FLOAT32 if dtype in HALVES else dtype


def engine_of(*values: Any) -> Engine:
    """That of the first Array, or the default."""
    for value in values:
        if type(value) is Array:
            return value._engine
    return engine_for()


@cache
def has_own_protocols(kind: type) -> bool:
    """Whether a type of array means more to NumPy than its elements, by labels, a mask or units, say."""
    if issubclass(kind, np.ndarray):
        return kind is not np.ndarray and kind is not np.memmap
    return kind is not Array and (hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array_function__"))


def is_labelled(value: object) -> bool:
    return has_own_protocols(type(value))  # type: ignore[arg-type]


def has_labels(arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Whether a call has such an operand, also in a sequence, as concatenate() takes them."""
    for value in (*arguments, *options.values()) if options else arguments:
        kind = type(value)
        if kind in _PLAIN:
            continue
        if any(map(has_own_protocols, set(map(type, value)) if kind in (list, tuple) else (kind,))):
            return True
    return False


def nested_array(value: Any) -> Array | None:
    """An Array inside nested lists and tuples, if there is one."""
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
    """A new array from anything but an Array. Those inside lists stay on their device."""
    if hasattr(value, "_as_array"):  # Array.flat
        return from_host([value._as_array()], engine, dtype)[0]
    inner = nested_array(value)
    engine = engine or engine_of(inner)
    dtype = None if dtype is None else engine.dtype(dtype)
    if inner is not None:
        return _assembled(value, engine, dtype)
    host = np.asarray(value, dtype)
    if not engine.float64 and not isinstance(value, np.ndarray):
        host = host.astype(narrowed(host.dtype, engine), copy=False)
    if host.ndim == 0:
        return constant(engine, (), engine.dtype(host.dtype).type(host[()]))
    return upload(engine, host)


def _assembled(values: Sequence[Any], engine: Engine, dtype: DType | None) -> Array:
    pieces = [each if type(each) is Array else from_host(each, engine, dtype) for each in values]
    shapes = {piece.shape for piece in pieces}
    if len(shapes) > 1:
        raise ValueError(f"setting an array element with a sequence: the items have shapes {sorted(shapes)}")
    dtype = common_dtype(engine, *pieces) if dtype is None else dtype
    result = allocate(engine, (len(pieces), *pieces[0].shape), dtype)
    for index, piece in enumerate(pieces):
        assign(result[index, ...], piece)
    return result


def as_array(value: ArrayLike, engine: Engine | None = None) -> Array:
    return value if type(value) is Array else from_host(value, engine)


def as_arrays(*values: ArrayLike) -> list[Array]:
    """Host data goes to the device of the first Array."""
    engine = engine_of(*values)
    return [value if type(value) is Array else from_host(value, engine) for value in values]


def as_operand(value: ArrayLike, engine: Engine) -> Any:
    """An Array or a number. Python's numbers stay as they are, since they take the other operand's dtype."""
    return value if type(value) is Array or type(value) in _NUMBERS else from_host(value, engine)


def as_dtype(x: Array, dtype: DType) -> Array:
    return x if x.dtype == dtype else cast(x, dtype)


def as_number(value: Any) -> Any:
    """A parameter that decides a shape, and so is needed on the host."""
    return value.dtype.type(value.item()) if type(value) is Array else value


def as_scalar(value: Any, dtype: DType) -> np.generic:
    """Raises OverflowError for a Python integer that an integer dtype cannot hold."""
    scalar: np.generic = dtype.type(float(value) if dtype is BFLOAT16 else value)
    return scalar


def as_shape(shape: ShapeLike) -> Shape:
    if type(shape) is not tuple:
        if type(shape) is Array:
            shape = shape.tolist()
        if type(shape) is int or not np.iterable(shape):
            return (operator.index(shape),)
    return tuple(map(operator.index, shape))


def kind_of(operand: Any) -> Any:
    """An operand's dtype, or its type if it is a Python number that has none."""
    kind = type(operand)
    return kind if kind in _WEAK else BOOL if kind is bool else operand.dtype


@cache
def _promoted(float64: bool, kinds: frozenset[Any]) -> DType:
    dtype = np.result_type(*[kind(0) if isinstance(kind, type) else kind for kind in kinds])
    return dtype if float64 else SINGLES.get(dtype, dtype)


def common_dtype(engine: Engine, *operands: Any) -> DType:
    """NumPy's promotion of arrays and numbers."""
    return _promoted(engine.float64, frozenset(map(kind_of, operands)))


def promoted(*values: ArrayLike) -> list[Array]:
    """Arrays of one dtype."""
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


def compute(op: str, result: DType, operands: Sequence[Any], dtypes: Sequence[DType]) -> Array:
    """Record an elementwise op of the graph on at least one Array, with each operand in the dtype given."""
    shape: Shape = ()
    inputs: list[Any] = []
    for value, dtype in zip(operands, dtypes):  # noqa: B905
        if type(value) is Array:
            array, own = value, value.shape
            if own != shape:
                shape = common_shape(shape, own) if shape else own
            inputs.append(value if value.dtype is dtype else as_dtype(value, dtype))
        else:
            inputs.append(as_scalar(value, dtype))
    return record(array._engine, op, result, shape, inputs)


def choose_where(condition: Array, chosen: Any, otherwise: Any, dtype: DType | None = None) -> Array:
    """where(), for operands that are Arrays or numbers."""
    dtype = common_dtype(condition._engine, chosen, otherwise) if dtype is None else dtype
    return compute("select", dtype, (condition, chosen, otherwise), (BOOL, dtype, dtype))


def part_of(z: Array, part: str) -> Array:
    """The "real" or "imag" part as a value, which unlike a view leaves `z` pending."""
    return record(z._engine, part, PARTS.get(z.dtype, z.dtype), z.shape, (z,))


def complex_from(real: Array, imag: Array) -> Array:
    dtype = COMPLEX128 if real.dtype == FLOAT64 else COMPLEX64
    return compute("complex", dtype, (real, imag), (PARTS[dtype], PARTS[dtype]))


def filled(engine: Engine, shape: Shape, value: Any, dtype: DType) -> Array:
    """A computed result that is the same everywhere."""
    result = constant(engine, shape, as_scalar(value, dtype))
    result._is_scalar = not shape
    return result


def storable(x: Array) -> Array:
    """Refuse a new array that could never be stored, on the line that asks for it."""
    if x.nbytes > x._engine.max_bytes:
        raise OutOfMemoryError(
            f"cannot make an array of {x.nbytes} bytes: the device's limit for one is {x._engine.max_bytes}"
        )
    return x


def checked_out(out: Any) -> Array:
    if type(out) is tuple and len(out) == 1:
        out = out[0]
    if type(out) is not Array:
        error = HostOnlyError if isinstance(out, np.ndarray) else TypeError
        raise error(f"out must be a clcore Array; got {type(out).__name__}")
    return out


def check_cast(source: DType, target: DType, casting: Any, what: str = "array data") -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"cannot cast {what} from {source} to {target} with casting rule {casting!r}")


def into(out: Any, result: Array, casting: str = "unsafe") -> Array:
    """The result, by way of `out` if there is one."""
    if out is None:
        return result
    target = checked_out(out)
    if target.shape != result.shape:
        raise ValueError(f"out has shape {target.shape}, but the result has shape {result.shape}")
    check_cast(result.dtype, target.dtype, casting, "the result")
    assign(target, result)
    return target


def device_or_host(engine: Engine, host: Any) -> Any:
    """A NumPy array of numbers goes to the device. Any other stays as it is, such as one of strings."""
    if type(host) is not np.ndarray or host.dtype.newbyteorder("=") not in KIND:
        return host
    return upload(engine, host.astype(narrowed(host.dtype.newbyteorder("="), engine), copy=False))
