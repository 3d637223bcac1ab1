"""The NumPy functions that compute graph ops on the host, where no compiled loop of host_ops.pyx does.

An op with neither a ufunc nor a function here runs on the device, however small it is. A function takes the
op's attribute, the array for its result and its inputs. It may leave a hard case to the device by raising one
of `_REFUSALS`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clcore.ir import dtypes
from clcore.ir.pure_ops import cast_values
from clcore.schedule.emit.monoids import Custom
from clcore.schedule.graph import Node
from clcore.schedule.kernels import segments
from clcore.schedule.kernels.scatter.ordered import InOrder

Function = Callable[..., Any]
_REFUSALS = (FloatingPointError, NotImplementedError, np.linalg.LinAlgError)
_NUMPY_NAMES = {"contract": "matmul", "bitwise_not": "invert"}


def ufunc_for(op: str, attribute: Any = None) -> np.ufunc | None:
    """The ufunc whose loops compute an elementwise op, a reduction or a contraction."""
    found = vars(np).get(attribute if op == "reduce" else _NUMPY_NAMES.get(op, op))
    return found if isinstance(found, np.ufunc) else None


def has_loop(op: str, attribute: Any, dtype: np.dtype[Any]) -> bool:
    """Whether the ufunc's loop for a dtype, if it has one, means what the op does."""
    if op in ("expm1", "log1p"):
        return dtype.kind != "c"  # NumPy's special values are not the Array API standard's.
    return not (op == "reduce" and attribute == "multiply")


def function_for(op: str, attribute: Any) -> Function | None:
    if op in ("scan", "segments") and _combining_ufunc(attribute[0]) is None:
        return None
    ufunc = ufunc_for(op)
    if op in _FUNCTIONS or ufunc is None:
        return _FUNCTIONS.get(op)

    def elementwise(attribute: None, out: Any, *inputs: Any) -> Any:
        if not has_loop(op, attribute, inputs[0].dtype):
            raise NotImplementedError
        return ufunc(*inputs)

    return elementwise


def _combining_ufunc(op: str | Custom) -> np.ufunc | None:
    """The ufunc that does what a monoid's op does."""
    if isinstance(op, str):
        return ufunc_for(op)
    (name, dtype, operands, _), *others = op.formula
    is_plain = operands == (0, 1) and all(step[:2] == ("cast", dtype) for step in others)
    # With AVX-512, NumPy's reductions by these two skip elements.
    return ufunc_for(name) if is_plain and name not in ("power", "atan2") else None


def call(function: Function, attribute: Any, out: Any, inputs: Sequence[Any]) -> bool:
    """Put a function's result in `out`, which is None for a write. Tells whether the function gave one."""
    try:
        with np.errstate(all="ignore"):
            result = function(attribute, out, *inputs)
            if out is not None:
                out[...] = result
    except _REFUSALS:
        return False
    return True


def _in_range(function: Function, *arguments: Any) -> Any:
    """A product, unless a partial one leaves the range of floats. The device keeps the exponent apart."""
    with np.errstate(over="raise", under="raise"):
        return function(*arguments)


def _reference(op: str) -> Function:
    """The op's row has a reference that is fast enough."""

    def reference(attribute: Any, out: Any, *inputs: Any) -> Any:
        node = Node(op, out.dtype.name, out.shape, (), inputs[0].shape[out.ndim :], attribute)
        return (node.row.reference or _refuse)(node, *inputs)

    return reference


def _refuse(*_: object) -> Any:
    raise NotImplementedError


def _cast(_: None, out: Any, x: Any) -> Any:
    if out.dtype.kind == "c":
        return x.astype(np.float32)  # Only the 16-bit floats come here.
    return cast_values(x.real, dtypes.as_dtype(out.dtype))


def _reduce(op: str, out: Any, x: Any) -> Any:
    rows = x.reshape(*out.shape, -1)
    if op in ("argmax", "argmin"):
        return getattr(rows.astype(np.float32) if x.dtype.kind == "V" else rows, op)(-1)
    return _in_range(getattr(np, op).reduce, rows, -1, out.dtype)


def _contract(_: None, out: Any, a: Any, b: Any) -> Any:
    axes = list(range(a.ndim))
    wide = np.float32 if a.dtype.itemsize == 2 and a.dtype.kind in "fV" else a.dtype
    return np.einsum(a.astype(wide, copy=False), axes, b.astype(wide, copy=False), axes, axes[: out.ndim])


def _scan(attribute: tuple[str, int], out: Any, x: Any) -> Any:
    op, axis = attribute
    return _in_range(getattr(np, op).accumulate, x, axis, x.dtype)


def _segments(attribute: segments.Segmented, out: Any, x: Any, starts: Any) -> Any:
    op, axis, _ = attribute
    x, starts = segments.operands_of(axis, x, starts)
    dtype = np.dtype(dtypes.widened(x.dtype.name)) if isinstance(op, str) else x.dtype
    return _in_range(getattr(_combining_ufunc(op), "reduceat", _refuse), x, starts, axis, dtype)


def _sort(descends: bool, out: Any, x: Any) -> Any:
    # NumPy's fastest sort is not stable, which shows only among zeros and among NaNs.
    if not descends and (x.dtype.kind in "biu" or (x.dtype.kind == "f" and (abs(x) > 0).all())):
        return np.sort(x)
    return np.take_along_axis(x, _argsort(descends, out, x), -1)


def _argsort(descends: bool, out: Any, x: Any) -> Any:
    return _reference("argsort")(descends, out, x.astype(np.float32) if x.dtype.kind == "V" else x)


def _search(side: Any, out: Any, source: Any, values: Any, counts: Any) -> Any:
    if any(counts.strides) or source.dtype.kind == "V":
        raise NotImplementedError
    return source[: counts.flat[0]].searchsorted(values, side)


def _scatter(combine: Any, _: None, target: Any, position: Any, value: Any, mask: Any) -> None:
    if isinstance(combine, InOrder) and combine.formula:
        (op, dtype, operands, _scalar), *others = combine.formula
        if others or operands != (0, 1) or not dtype == target.dtype.name == value.dtype.name:
            raise NotImplementedError
        combine = op
    if not isinstance(combine, str):
        target[position[mask]] = value[mask]
    else:
        getattr(ufunc_for(combine), "at", _refuse)(target, position[mask], value[mask])


def _finite(result: Any) -> Any:
    """What a factorization does with infinities and NaNs is left to the device's own."""
    return result if np.isfinite(result).all() else _refuse()


def _solve(number: int, out: Any, a: Any, b: Any) -> Any:
    solution = _finite(np.linalg.solve(_finite(a[..., 0, :]), b[..., 0]))
    return 0 if number else solution


def _determinant(number: int, out: Any, a: Any) -> Any:
    sign, logarithm = np.linalg.slogdet(_finite(a))
    return (_finite(np.linalg.det(a)) if number == 0 else None, sign, _finite(logarithm), 0)[number]


def _cholesky(number: int, out: Any, a: Any) -> Any:
    factor = _finite(np.linalg.cholesky(a[..., 0, :]))
    return 0 if number else factor


_FUNCTIONS: dict[str, Function] = {
    **{op: _reference(op) for op in ("truncate_divide", "popcount", "clz", "rsqrt", "real", "imag", "fft")},
    "argsort": _argsort,
    "cast": _cast,
    "cholesky": _cholesky,
    "contract": _contract,
    "determinant": _determinant,
    "reduce": _reduce,
    "scan": _scan,
    "scatter": _scatter,
    "search": _search,
    "segments": _segments,
    "solve": _solve,
    "sort": _sort,
}
