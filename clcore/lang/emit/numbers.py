"""Numbers in compiled code, with NumPy 2's promotion and Python's operators.

A constant is the Python or NumPy number itself. A value that only the device knows is a Number.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import clcore.array as xp
from clcore import ir
from clcore.array._support.comparisons import COMPARISONS
from clcore.array._ufunc_calls import resolve
from clcore.array.control import eager_setting
from clcore.array.core.formulas import formula_of
from clcore.array.core.primitives import cast, placeholder
from clcore.ir.dtypes import PARTS, part_dtype
from clcore.lang.analysis.source import CompileError
from clcore.lang.emit.code import Code
from clcore.schedule.math import elements
from clcore.schedule.math.elements import Element

INTEGERS = frozenset(str(dtype) for dtype in ir.DTYPES if dtype.is_integer)
_WIDE = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
_NARROW = {"float64": "float32", "complex128": "complex64"}
_PYTHON_TYPES = {"b": bool, "i": int, "f": float, "c": complex}
_NOT_NEGATIVE = dict.fromkeys(("left_shift", "right_shift"), "negative shift count")
_NOT_NEGATIVE["power"] = "an int to a negative power would be a float; make the base a float, as in 2.0 ** n"
_GROWING = ("add", "subtract", "multiply", "power", "left_shift")
_OVERFLOW = "this int does not fit 64 bits. To keep its low bits, use np.uint64, or `&` in this expression"
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")


@dataclass(frozen=True, eq=False)
class Number:
    element: Element
    dtype: str
    is_weak: bool = False  # It stands for a Python number, which takes the dtype of what it is combined with.
    fits: frozenset[str] | None = None  # Of a weak int: the dtypes that it may take where paths meet.

    @property
    def value(self) -> ir.Value:
        return elements.real(self.element)


def is_constant(x: object) -> bool:
    return isinstance(x, int | float | complex) or (isinstance(x, np.generic) and x.dtype.kind in "biufcV")


def is_number(x: object) -> bool:
    return isinstance(x, Number) or is_constant(x)


def describe(x: object) -> str:
    if isinstance(x, Number):
        return kind_of(x).__name__ if x.is_weak else x.dtype
    return "None" if x is None else getattr(x, "description", None) or type(x).__name__


def kind_of(x: Any) -> Any:
    """The Python type of a weak number, or the dtype of any other."""
    if isinstance(x, Number):
        return _PYTHON_TYPES[np.dtype(x.dtype).kind] if x.is_weak else np.dtype(x.dtype)
    if not is_constant(x):
        raise CompileError(f"expected a number; got {describe(x)}")
    return x.dtype if isinstance(x, np.generic) else next(kind for kind in _WIDE if isinstance(x, kind))


def is_weak(x: Any) -> bool:
    return isinstance(kind_of(x), type)


def default_dtype(code: Code, kind: Any) -> str:
    """The dtype that holds a kind of number on this device."""
    name = _WIDE[kind] if isinstance(kind, type) else kind.name
    return name if code.engine.float64 else _NARROW.get(name, name)


def dtype_of(code: Code, x: Any) -> str:
    return default_dtype(code, kind_of(x))


def promoted(code: Code, kinds: Sequence[Any]) -> str:
    """The dtype that NumPy gives to a mixture of kinds."""
    return default_dtype(
        code, np.result_type(*[kind() if isinstance(kind, type) else kind for kind in kinds])
    )


def bounds_of(code: Code, x: Any) -> tuple[int, int]:
    return code.facts.bounds(x.value._position) if isinstance(x, Number) else (x, x)


def fitting_dtypes(low: int, high: int) -> frozenset[str]:
    """The integer dtypes that hold `low` and `high`. Given them the other way round, those that hold any."""
    return frozenset(
        d for d in INTEGERS if part_dtype(d).limits[0] <= low and high <= part_dtype(d).limits[1]
    )


def convert(code: Code, x: Any, dtype: str | None = None) -> Number:
    """A number in a dtype, by default its own. As in NumPy, a Python int must fit."""
    kind, dtype = kind_of(x), dtype or dtype_of(code, x)
    if not isinstance(x, Number):
        if kind is int and dtype in INTEGERS and dtype not in fitting_dtypes(x, x):
            raise CompileError(f"the Python integer {x} is out of bounds for {dtype}")
        if dtype in PARTS:
            return Number(elements.join([code.const(part, PARTS[dtype]) for part in (x.real, x.imag)]), dtype)
        with np.errstate(all="ignore"):
            return Number(code.const(np.array(x).astype(dtype).flat[0], dtype), dtype)
    if kind is int and dtype in INTEGERS and dtype != "int64":
        code.narrow_operand(x.value, dtype)
        low, high = part_dtype(dtype).limits
        is_inside = (x.value >= low) & (x.value <= min(high, (1 << 63) - 1))
        code.require(is_inside, OverflowError, f"Python integer {{}} out of bounds for {dtype}", x.value)
    return Number(elements.cast(x.element, dtype), dtype)


def weak(code: Code, x: Any, kind: type) -> Number:
    """A number as a Python bool, int, float or complex."""
    if kind is int and dtype_of(code, x) == "uint64":
        message = "in compiled code an int is an int64, which cannot hold this uint64"
        code.require(convert(code, x).value < 1 << 63, OverflowError, message)
    return replace(convert(code, x, default_dtype(code, kind)), is_weak=True)


def python_int(value: ir.Value) -> Number:
    return Number(value.astype("int64"), "int64", True)


def truth(code: Code, x: Any) -> ir.Value:
    return convert(code, x, "bool").value


def index(code: Code, x: Any, role: str = "an index") -> ir.Value:
    """An integer as an int64. A uint64 that is too large stays too large, and never counts from the end."""
    if not is_number(x) or (dtype_of(code, x) not in INTEGERS and kind_of(x) is not bool):
        raise CompileError(f"{role} must be an integer; got {describe(x)}. Use int() or // to get one")
    value = convert(code, x).value
    return code.integer(ir.minimum(value, (1 << 63) - 1) if value.dtype == "uint64" else value)


def traced(code: Code, function: Callable[..., Any], *operands: Any, **options: Any) -> Number:
    """Apply an elementwise function of clcore.array, by recording it on placeholders and emitting its ops."""
    unknown = [x for x in operands if isinstance(x, Number)] or [convert(code, operands[0])]
    with eager_setting.lock, eager_setting.override(False):
        arrays = {x: placeholder(code.engine, np.dtype(x.dtype)) for x in unknown}
        given = [arrays[x] if isinstance(x, Number) else x for x in operands]
        given[0] = arrays[unknown[0]] if not any(isinstance(x, Number) for x in operands) else given[0]
        result = function(*given, **options)
        steps = formula_of(cast(result, result.dtype), *arrays.values())
    if steps is None:
        raise CompileError(f"{function.__name__}() cannot be compiled for these operands")
    known = [x.element for x in arrays]
    return Number(elements.apply_formula(code, steps, known, is_gpu=_are_scalars(known)), result.dtype.name)


def _are_scalars(inputs: Sequence[Element]) -> bool:
    """Our own math functions for CPUs gain only on vectors."""
    return all(elements.real(each).lanes == 1 for each in inputs)


def apply_ufunc(code: Code, name: str, *operands: Any) -> Number:
    """NumPy's ufunc of this name."""
    kinds = [np.dtype(bool) if (kind := kind_of(x)) is bool else kind for x in operands]
    are_integers = all(dtype_of(code, x) in INTEGERS for x in operands)
    if name in COMPARISONS and are_integers and any(kind is int for kind in kinds):
        operands = _comparable(code, *operands)  # NumPy compares a Python int exactly.
        kinds = [kind_of(x) for x in operands]
    if all(isinstance(kind, type) for kind in kinds):
        kinds = [np.dtype(kind) for kind in kinds]
    work, dtypes = resolve(name, tuple(kinds), code.engine.float64)
    names = [default_dtype(code, dtype) for dtype in dtypes]
    if name == "power" and isinstance(operands[1], Number):
        work, exponent = name, convert(code, operands[1], names[1]).value
        if exponent.dtype.kind == "i":
            code.require(exponent >= 0, ValueError, "Integers to negative integer powers are not allowed.")
    if not isinstance(work, str):
        pairs = zip(operands, names, strict=False)
        given = [convert(code, x, dtype) if isinstance(x, Number) and x.is_weak else x for x, dtype in pairs]
        return traced(code, getattr(xp, name), *given)
    inputs = [convert(code, x, dtype).element for x, dtype in zip(operands, names, strict=False)]
    result = inputs[0] if work == "cast" else elements.apply(work, inputs, is_gpu=_are_scalars(inputs))
    return Number(result, names[-1])


def _comparable(code: Code, *operands: Any) -> tuple[Any, ...]:
    """Two integers, of which one is a Python int, in dtypes that hold them."""
    shared = INTEGERS.intersection(*[fitting_dtypes(*bounds_of(code, x)) for x in operands if is_weak(x)])
    if all(is_weak(x) or dtype_of(code, x) in shared for x in operands) and not all(map(is_weak, operands)):
        dtype = next(dtype_of(code, x) for x in operands if not is_weak(x))
        return tuple([convert(code, x, dtype) for x in operands])
    is_large = [is_constant(x) and x >= 1 << 63 for x in operands]
    return tuple(
        [convert(code, x, "uint64" if big else None) for x, big in zip(operands, is_large, strict=True)]
    )


def _require_no_overflow(code: Code, name: str, result: ir.Value, *operands: Any) -> None:
    """Python's ints have no limit, so one that leaves 64 bits is an error and does not wrap."""
    a, b = (convert(code, x).value for x in operands)
    least_reach = min(max(map(abs, bounds_of(code, x))) for x in operands)
    # Adding a modest number, as a counter does, would take billions of steps to overflow.
    if code.facts.cannot_wrap(result._position) or (name in ("add", "subtract") and least_reach <= 1 << 32):
        return
    if name == "power":
        fits = abs(a.astype("float32")) ** b.astype("float32") < 0.9999 * 2.0**63
    elif name == "multiply":
        fits = ir.multiply_high(a, b) == result >> 63
    elif name == "left_shift":
        fits = result >> b == a
    else:
        fits = (a ^ result) & (b ^ result if name == "add" else a ^ b) >= 0
    code.require(fits, OverflowError, _OVERFLOW)


def apply_operator(code: Code, name: str, *operands: Any, may_wrap: bool = False) -> Number:
    """The Python operator that a ufunc stands for. Between Python numbers it gives a Python number.

    An int `may_wrap` if only its low bits are used.
    """
    if not all(map(is_weak, operands)):
        return apply_ufunc(code, name, *operands)
    if name not in _BITWISE or any(kind_of(x) is not bool for x in operands):
        operands = tuple([weak(code, x, int) if kind_of(x) is bool else x for x in operands])
    last = operands[-1]
    if name == "power" and is_constant(last) and kind_of(last) is int and last < 0:
        operands = (operands[0], float(last))
    elif name in _NOT_NEGATIVE and all(kind_of(x) is int for x in operands):
        code.require(convert(code, last).value >= 0, ValueError, _NOT_NEGATIVE[name])
    elif name in ("divide", "floor_divide", "remainder") and kind_of(last) is int:
        divisor = convert(code, last).value
        code.require((divisor > 0) | (divisor < 0), ZeroDivisionError, "division by zero")
    result = apply_ufunc(code, name, *operands)
    if result.dtype == "int64" and name in _GROWING and code.is_checked and not may_wrap:
        _require_no_overflow(code, name, result.value, *operands)
    return replace(result, is_weak=True)


def select(code: Code, condition: ir.Value, a: Any, b: Any, dtype: str) -> Number:
    pairs = zip(*[elements.parts(convert(code, x, dtype).element) for x in (a, b)], strict=True)
    return Number(elements.join([ir.select(condition, x, y) for x, y in pairs]), dtype)
