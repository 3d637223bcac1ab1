"""The general path of a ufunc call, which the compiled core falls back on. NumPy decides the dtypes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from clcore.array._indexing.updates import write_where
from clcore.array._support import composites
from clcore.array._support.comparisons import COMPARISONS, compare, integers_and_doubles, is_integer
from clcore.array._support.dtype_rules import (
    BOOL,
    INT64,
    KIND,
    DType,
    as_scalar,
    check_cast,
    narrowed,
    promotion_type,
)
from clcore.array._support.operands import (
    as_array,
    as_dtype,
    as_operand,
    common_shape,
    engine_of,
    nested_array,
    where_mask,
)
from clcore.array._support.results import checked_out, choose_where, filled
from clcore.array.core.engine import Engine
from clcore.array.core.ndarray import Array
from clcore.array.core.precision import SINGLES
from clcore.array.core.primitives import assign
from clcore.array.core.ufunc import Ufunc
from clcore.array.indexing import checked_target
from clcore.array.ufunc_methods import OPTIONS
from clcore.array.views import is_fortran

# Each ufunc's graph op, or a function of the resolved dtypes and the operands. A ufunc that is not listed is
# the op of its own name.
_IMPLEMENTATIONS: dict[str, str | Callable[..., Array]] = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "absolute": "abs",
    "fabs": "abs",
    "conjugate": "conj",
    "invert": "bitwise_not",
    "positive": "cast",
    "power": composites.power,
    "float_power": composites.power,
    "bitwise_count": composites.bitwise_count,
    "spacing": composites.spacing,
    **dict.fromkeys(("deg2rad", "radians"), partial(composites.scaled, np.pi, 180)),
    **dict.fromkeys(("rad2deg", "degrees"), partial(composites.scaled, 180, np.pi)),
}


def _numpy_ufunc(name: str) -> np.ufunc:
    """NumPy's ufunc, which decides the dtypes."""
    model: np.ufunc = getattr(np, name)
    return model


def resolve(name: str, kinds: tuple[Any, ...], float64: bool) -> tuple[Any, tuple[DType, ...]]:
    """Return the op or function for operands of these types, and the dtypes of its inputs and output."""
    dtypes = _numpy_ufunc(name).resolve_dtypes((*kinds, None))
    if not float64:
        if name in COMPARISONS and dtypes[0] in SINGLES and any(map(is_integer, kinds)):
            return partial(compare, name), dtypes
        dtypes = tuple(SINGLES.get(dtype, dtype) for dtype in dtypes)
    work = _IMPLEMENTATIONS.get(name, name)
    if name.startswith("logical_"):
        dtypes = (BOOL,) * len(dtypes)
    elif name in COMPARISONS and dtypes[0] != dtypes[1]:
        work = partial(composites.compare_across_signs, name)
    elif name == "reciprocal" and KIND[dtypes[0]] in "iu":
        work = composites.integer_reciprocal
    elif name == "ldexp" and dtypes[1] == INT64:
        work = composites.long_ldexp
    return work if isinstance(work, str) else partial(work, dtypes), dtypes


class Elementwise(Protocol):
    """A built-in ufunc, or a user's vectorized function."""

    @property
    def __name__(self) -> str: ...
    @property
    def nin(self) -> int: ...


def deliver(
    function: Elementwise,
    result: Array,
    out: Array | None,
    casting: str = "same_kind",
    mask: Array | None = None,
) -> Array:
    """Write the result to `out` if there is one, and return it. A mask selects the elements to write."""
    if out is None:
        return result if mask is None else choose_where(mask, result, 0, result.dtype)
    check_cast(result.dtype, out.dtype, casting, f"ufunc {function.__name__!r} output")
    shape = common_shape(result.shape, out.shape, () if mask is None else mask.shape)
    if shape != out.shape:
        raise ValueError(
            f"non-broadcastable output of shape {out.shape} doesn't match the broadcast shape {shape}"
        )
    if mask is None:
        assign(out, result)
    else:
        write_where(out, mask, result)
    return out


def _output(out: Any) -> Array | None:
    """The array in an `out` argument, which may be a tuple of one."""
    if type(out) is tuple:
        if len(out) != 1:
            raise ValueError("The 'out' tuple must have exactly one entry per ufunc output")
        out = out[0]
    if out is None or out is Ellipsis:
        return None
    return checked_target(out) if isinstance(out, np.ndarray) else checked_out(out)


def _fixed_dtypes(
    function: Ufunc, options: dict[str, Any], engine: Engine
) -> tuple[DType | None, ...] | None:
    """For each input and the output, the dtype that `dtype` or `signature` asks for. None if neither does."""
    dtype, signature = options.get("dtype"), options.get("signature")
    if signature is None:
        return None if dtype is None else (*[None] * function.nin, engine.dtype(dtype))
    if dtype is not None:
        raise TypeError("cannot specify both 'signature' and 'dtype'")
    if isinstance(signature, str) and signature[function.nin : -1] == "->":
        signature = tuple(signature.replace("->", ""))
    if type(signature) is not tuple or len(signature) != function.nin + 1:
        example = "f" * function.nin + "->f"
        raise TypeError(
            f"signature must be like {example!r}, or {function.nin + 1} dtypes; got {signature!r}"
        )
    return tuple(None if each is None else engine.dtype(each) for each in signature)


def split_arguments(
    function: Elementwise, operands: tuple[Any, ...], out: Any, options: dict[str, Any]
) -> tuple[tuple[Any, ...], Array | None]:
    """Check the arguments of a call, and return its operands and its output, which may follow them."""
    name, count = function.__name__, function.nin
    if len(operands) == count + 1 and out is None:
        operands, out = operands[:count], operands[count]
    if len(operands) != count:
        raise TypeError(f"{name}() takes {count} operand(s) and one `out`; got {len(operands)} arguments")
    for option in options.keys() - OPTIONS.keys():
        raise TypeError(f"{name}() got an unexpected keyword argument {option!r}")
    is_fortran(options.get("order"))  # This only checks it. Results are in C order.
    return operands, _output(out)


def apply_generally(function: Ufunc, operands: tuple[Any, ...], out: Any, options: dict[str, Any]) -> Array:
    """Handle a call that has host data, no Array at all, or options."""
    name, wants_array = function.__name__, out is Ellipsis or (len(operands) > 1 and operands[-1] is Ellipsis)
    operands, out = split_arguments(function, operands, out, options)
    mask, casting = options.get("where", True), options.get("casting", "same_kind")
    engine = engine_of(*operands, out, mask, *map(nested_array, operands))
    is_exact = not engine.float64 and name in COMPARISONS and options.get("signature") is None
    pair = integers_and_doubles(engine, *operands) if is_exact else None
    values = pair or [as_operand(each, engine) for each in operands]
    if Array not in map(type, values):
        values = [as_array(each, engine) if isinstance(each, np.generic) else each for each in values]
    has_array = Array in map(type, values)
    fixed = _fixed_dtypes(function, options, engine)
    if not has_array or fixed or casting != "same_kind":
        wanted = {"signature": fixed} if fixed else {}
        kinds = [promotion_type(each) for each in values]
        if all(isinstance(kind, type) for kind in kinds) and (not fixed or name in COMPARISONS):
            kinds = [np.dtype(kind) for kind in kinds]
        resolved = _numpy_ufunc(name).resolve_dtypes((*kinds, None), casting=casting, **wanted)  # type: ignore[arg-type]
        for index, each in enumerate(values):
            target = narrowed(resolved[index], engine)
            if is_exact and has_array and target != resolved[index]:
                continue  # Narrowing would round integers before they are compared.
            if type(each) is Array:
                values[index] = as_dtype(each, target)
            elif has_array or index:
                values[index] = as_scalar(each, target)
            else:
                values[index] = filled(engine, (), each, target)
    if mask is True and casting == "same_kind" and not pair:
        result = function(*values, out=out)
    else:
        result = compare(name, *pair) if pair else function(*values)
        result = deliver(function, result, out, casting, None if mask is True else where_mask(mask, result))
    if wants_array:
        result._is_scalar = False
    return result


def apply_out_of_range(
    function: Ufunc, operands: tuple[Any, ...], dtypes: tuple[DType, ...], out: Array | None
) -> Array:
    """Handle a call with a Python number that does not fit the resolved dtype."""
    place = 1 if type(operands[0]) is Array else 0
    array, number, dtype = operands[1 - place], operands[place], dtypes[place]
    if function.__name__ in COMPARISONS and KIND[dtype] in "iu":
        # The number lies beyond every element, so the answer is the same for all of them.
        sign = 1 if number > 0 else -1
        truth = _numpy_ufunc(function.__name__)(*((0, sign) if place else (sign, 0)))
        return deliver(function, filled(array._engine, array.shape, truth, BOOL), out)
    scalar = as_scalar(number, dtype)
    return function(*((array, scalar) if place else (scalar, array)), out=out)
