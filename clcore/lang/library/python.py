"""Python's built-in functions, and those of `math` and `cmath`."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from clcore import ir
from clcore.array.core.ndarray import Array
from clcore.lang.analysis.formulas import formula
from clcore.lang.analysis.source import CompileError
from clcore.lang.emit import iteration
from clcore.lang.emit.code import Code
from clcore.lang.emit.joins import branch
from clcore.lang.emit.numbers import (
    INTEGERS,
    Number,
    apply_operator,
    apply_ufunc,
    convert,
    describe,
    dtype_of,
    index,
    is_weak,
    kind_of,
    python_int,
    truth,
    weak,
)
from clcore.lang.emit.tensors import Tensor, elementwise, operand
from clcore.lang.library import arrays
from clcore.schedule.math import elements
from clcore.schedule.math.elements import Complex


def _real(code: Code, x: Any, kind: type = float) -> Number:
    if dtype_of(code, x := operand(x)).startswith("complex"):
        raise CompileError("expected a real number; got a complex one. Use cmath or NumPy's function")
    return weak(code, x, kind)


def _int(code: Code, x: Any = 0) -> Number:
    return _real(code, x, int)


def _complex(code: Code, real: Any = 0.0, imag: Any = None) -> Number:
    z = weak(code, operand(real), complex)
    return (
        z if imag is None else replace(z, element=Complex(_real(code, real).value, _real(code, imag).value))
    )


def _len(code: Code, x: Any) -> Any:
    if isinstance(x, tuple | str):
        return len(x)
    if isinstance(x, iteration.Range) or (isinstance(x, Tensor) and x.shape):
        return python_int(x.shape[0] if isinstance(x, Tensor) else x.count)
    raise CompileError(f"{describe(x)} has no len()")


def _isinstance(code: Code, x: Any, types: Any) -> bool:
    if isinstance(x, Tensor):
        return issubclass(np.ndarray, types) or issubclass(Array, types)
    if isinstance(x, Number):
        return issubclass(kind_of(x) if x.is_weak else kind_of(x).type, types)
    return isinstance(x, types)


def _extreme(comparison: str, name: str, code: Code, *values: Any) -> Any:
    """Python's min or max, which keeps the first operand unless a later one beats it."""
    if len(values) == 1 and isinstance(values[0], Tensor):
        return arrays.FUNCTIONS[name](code, _vector(name, values[0]))

    def better(a: Any, b: Any) -> Any:
        a, b = operand(a), operand(b)
        if all(is_weak(x) and kind_of(x) is int for x in (a, b)):
            return apply_operator(code, f"{name}imum", a, b)
        is_better = apply_operator(code, comparison, b, a).value
        (found,) = branch(code, is_better, [name], lambda: [b], lambda: [a])
        if found.dtype in INTEGERS - {"uint64"}:
            pair = [convert(code, x).value for x in (a, b)]
            for each in pair:
                code.learn_order(found.value, each) if name == "min" else code.learn_order(each, found.value)
            if name == "max" and None not in (most := list(map(code.most, pair))):
                code.facts.limit(found.value._position, formula("maximum", *most))  # type: ignore[arg-type]
        return found

    return reduce(better, values[0] if len(values) == 1 else values)


def _vector(name: str, x: Tensor) -> Tensor:
    if len(x.shape) != 1:
        raise CompileError(f"{name}() of {describe(x)} is not supported; use np.{name}()")
    return x


def _sum(code: Code, values: Any, start: Any = 0) -> Any:
    if isinstance(values, Tensor):  # Python's sum keeps a small integer dtype, and NumPy's does not.
        dtype = None if values.dtype == "bool" else values.dtype
        values = (arrays.FUNCTIONS["sum"](code, values, axis=0, dtype=dtype),)
    return reduce(partial(elementwise, code, partial(apply_operator, code, "add")), values, start)


def _truths(name: str, code: Code, values: Any) -> Number:
    if isinstance(values, Tensor):
        values = (arrays.FUNCTIONS[name](code, _vector(name, values)),)
    combine = ir.bitwise_or if name == "any" else ir.bitwise_and
    return Number(reduce(combine, [truth(code, operand(x)) for x in values]), "bool", True)


def _whole(name: str, code: Code, x: Any) -> Number:
    x = operand(x)
    return _int(code, x if dtype_of(code, x) in {*INTEGERS, "bool"} else apply_ufunc(code, name, x))


def _round(code: Code, x: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _whole("rint", code, x)
    return replace(arrays.FUNCTIONS["round"](code, x, ndigits), is_weak=is_weak(operand(x)))


def _divmod(code: Code, a: Any, b: Any) -> tuple[Any, ...]:
    return tuple([_operator(name, code, a, b) for name in ("floor_divide", "remainder")])


def _operator(name: str, code: Code, *operands: Any) -> Any:
    return elementwise(code, partial(apply_operator, code, name), *operands)


def _in(kind: type, name: str, code: Code, *operands: Any) -> Number:
    """A function of `math` or `cmath`: NumPy's ufunc or the IR's op, on Python's own type."""
    given = [weak(code, operand(x), kind) if kind is complex else _real(code, x, kind) for x in operands]
    if hasattr(np, name):
        return replace(apply_ufunc(code, name, *given), is_weak=True)
    return replace(given[0], element=elements.apply(name, [x.element for x in given]))


def _folded(kind: type, name: str, code: Code, *operands: Any) -> Any:
    return reduce(partial(_in, kind, name, code), operands, *[0] * (len(operands) < 2 and name != "lcm"))


def _log(kind: type, code: Code, x: Any, base: Any = None) -> Number:
    found = _in(kind, "log", code, x)
    return found if base is None else apply_operator(code, "divide", found, _in(kind, "log", code, base))


def _pair(function: Callable[[ir.Value], tuple[ir.Value, ir.Value]], code: Code, x: Any) -> tuple[Any, ...]:
    parts = function(_real(code, x).value)
    return tuple([python_int(x) if x.dtype.is_integer else Number(x, str(x.dtype), True) for x in parts])


def _isqrt(code: Code, n: Any) -> Number:
    whole = index(code, operand(n), "the argument of isqrt()")
    code.require(whole >= 0, ValueError, "isqrt() argument must be nonnegative")
    root = ir.sqrt(whole.astype("float32")).astype("int64") + 1
    for _ in range(2):  # Newton's steps leave it exact, or one too large.
        root = (root + whole // root) >> 1
    return python_int(root - (root > whole // root).astype("int64"))


def _isclose(code: Code, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Number:
    x, y, relative, absolute = (_real(code, each).value for each in (a, b, rel_tol, abs_tol))
    is_near = abs(x - y) <= ir.maximum(relative * ir.maximum(abs(x), abs(y)), absolute)
    return Number((x == y) | (is_near & ir.isfinite(x) & ir.isfinite(y)), "bool", True)


def _phase(code: Code, z: Any) -> Number:
    real, imag = elements.parts(_complex(code, z).element)
    return Number(ir.atan2(imag, real), str(real.dtype), True)


def _rect(code: Code, r: Any, phi: Any) -> Number:
    parts = [
        apply_operator(code, "multiply", _real(code, r), _in(float, f, code, phi)) for f in ("cos", "sin")
    ]
    return _complex(code, *parts)


_TRIGONOMETRY = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_SHARED = {name: name for name in (*_TRIGONOMETRY, "sqrt", "exp", "log10", "isnan", "isinf", "isfinite")}
_SHARED |= {f"a{name}": f"arc{name}" for name in _TRIGONOMETRY}
_REAL = {name: name for name in ("exp2", "expm1", "log2", "log1p", "cbrt", "fabs", "copysign", "fmod")}
_REAL |= {name: name for name in ("degrees", "radians", "nextafter", "erf", "erfc", "lgamma")}
_REAL |= {"atan2": "arctan2", "pow": "power", "gamma": "tgamma", "remainder": "ieee_remainder"}

_PURE: dict[Any, Callable[..., Any]] = {
    abs: partial(_operator, "absolute"),
    all: partial(_truths, "all"),
    any: partial(_truths, "any"),
    bool: lambda code, x=False: weak(code, operand(x), bool),
    complex: _complex,
    divmod: _divmod,
    float: lambda code, x=0.0: _real(code, x),
    int: _int,
    max: partial(_extreme, "greater", "max"),
    min: partial(_extreme, "less", "min"),
    pow: lambda code, base, exp: _operator("power", code, base, exp),
    round: _round,
    sum: _sum,
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **_PURE,
    enumerate: iteration.enumerated,
    isinstance: _isinstance,
    len: _len,
    range: iteration.Range,
    reversed: iteration.backwards,
    slice: lambda code, *bounds: slice(*bounds),
    zip: iteration.zipped,
    np.ndindex: lambda code, *shape: iteration.Grid(code, shape[0] if isinstance(shape[0], tuple) else shape),
    **{getattr(math, name): partial(_in, float, op) for name, op in (_SHARED | _REAL).items()},
    **{getattr(cmath, name): partial(_in, complex, op) for name, op in _SHARED.items()},
    **{getattr(math, name): partial(_whole, name) for name in ("floor", "ceil", "trunc")},
    math.log: partial(_log, float),
    math.hypot: partial(_folded, float, "hypot"),
    math.gcd: partial(_folded, int, "gcd"),
    math.lcm: partial(_folded, int, "lcm"),
    math.frexp: partial(_pair, ir.frexp),
    math.modf: partial(_pair, ir.modf),
    math.ldexp: lambda code, x, i: replace(
        apply_ufunc(code, "ldexp", _real(code, x), convert(code, i)), is_weak=True
    ),
    math.isqrt: _isqrt,
    math.isclose: _isclose,
    cmath.log: partial(_log, complex),
    cmath.phase: _phase,
    cmath.polar: lambda code, z: (_in(complex, "absolute", code, z), _phase(code, z)),
    cmath.rect: _rect,
}


def is_pure(function: Any) -> bool:
    return any(function is each for each in _PURE)
