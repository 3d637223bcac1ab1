"""Every elementwise op of a graph, on IR values. A complex element is a pair of them.

An op on real values is a row of `REAL`, or else the IR's own. One on complex values is a row of `COMPLEX`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from clcore import ir
from clcore.ir.dtypes import PARTS, part_dtype
from clcore.schedule.math.complexes import COMPLEX, Complex, constant
from clcore.schedule.math.exponentials import ON_CPU
from clcore.schedule.math.sampling import SAMPLERS
from clcore.schedule.math.special import SPECIAL

__all__ = ["COMPLEX", "REAL", "Complex", "Element"]

Element: TypeAlias = ir.Value | Complex
Steps: TypeAlias = tuple[tuple[str, str, tuple[int, ...], bytes], ...]


def parts(element: Element) -> list[ir.Value]:
    return list(element) if isinstance(element, Complex) else [element]


def join(values: Sequence[ir.Value]) -> Element:
    return Complex(*values) if len(values) == 2 else values[0]


def real(element: Element) -> ir.Value:
    return element.re if isinstance(element, Complex) else element


def broadcast(element: Element, lanes: int) -> Element:
    return join([part.broadcast(lanes) for part in parts(element)])


def cast(element: Element, dtype: str) -> Element:
    if dtype in PARTS:
        values = [part.astype(PARTS[dtype]) for part in parts(element)]
        return Complex(values[0], values[1] if len(values) == 2 else constant(values[0], 0))
    if dtype == "bool" and isinstance(element, Complex):
        return (element.re != 0) | (element.im != 0)
    return real(element).astype(dtype)


def _in_float32(function: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    """A function of several steps that rounds to a 16-bit float only once."""

    def rounded(*values: ir.Value) -> ir.Value:
        dtype = values[0].dtype
        return function(*[x.astype("float32") if dtype.is_half else x for x in values]).astype(dtype)

    return rounded


def _logaddexp(a: ir.Value, b: ir.Value) -> ir.Value:
    # Equal infinities have no difference.
    return ir.select(a == b, a + math.log(2), ir.maximum(a, b) + ir.log1p(ir.exp(-abs(a - b))))


def _logaddexp2(a: ir.Value, b: ir.Value) -> ir.Value:
    return ir.select(a == b, a + 1, ir.maximum(a, b) + ir.log1p(ir.exp2(-abs(a - b))) * math.log2(math.e))


def _heaviside(x: ir.Value, at_zero: ir.Value) -> ir.Value:
    return ir.select(x == 0, at_zero, ir.select(x != x, x, (x > 0).astype(x.dtype)))


def _magnitude(x: ir.Value) -> ir.Value:
    return abs(x).astype(f"uint{x.dtype.bits}")


def _euclid(a: ir.Value, b: ir.Value) -> ir.Value:
    build, lanes = a._builder, max(a.lanes, b.lanes)
    assert isinstance(build, ir.Builder)
    larger, smaller = build.variable(a, lanes=lanes), build.variable(b, lanes=lanes)
    with build.forever():
        x, y = larger.value, smaller.value
        build.break_if(ir.reduce_lanes("bitwise_or", y) == 0)
        larger.value, smaller.value = ir.select(y == 0, x, y), x % y
    return larger.value


def _lcm(a: ir.Value, b: ir.Value) -> ir.Value:
    x, y = _magnitude(a), _magnitude(b)
    return (x // _euclid(x, y) * y).astype(a.dtype)


def _or_exact(name: str, exact: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
    """The IR's op for floats, and another for the dtypes that it leaves out."""
    return lambda *values: ir.apply(name, *values) if values[0].dtype.kind == "f" else exact(*values)


def _always(truth: bool) -> Callable[[ir.Value], ir.Value]:
    return lambda x: x._builder._coerce(truth, ir.as_dtype("bool"))


REAL: dict[str, Callable[..., Element]] = {
    "square": lambda x: x * x,
    "conj": lambda x: x,
    "real": lambda x: x,
    "imag": lambda x: constant(x, 0),
    "complex": lambda re, im: Complex(*[x.broadcast(max(re.lanes, im.lanes)) for x in (re, im)]),
    "logaddexp": _in_float32(_logaddexp),
    "logaddexp2": _in_float32(_logaddexp2),
    "heaviside": _heaviside,
    "gcd": lambda a, b: _euclid(_magnitude(a), _magnitude(b)).astype(a.dtype),
    "lcm": _lcm,
    "fmax": _or_exact("fmax", ir.maximum),
    "fmin": _or_exact("fmin", ir.minimum),
    "isnan": _or_exact("isnan", _always(False)),
    "isinf": _or_exact("isinf", _always(False)),
    "isfinite": _or_exact("isfinite", _always(True)),
    **{name: _or_exact(name, lambda x: x) for name in ("floor", "ceil", "trunc", "rint")},
    **SPECIAL,
    **SAMPLERS,
}


def apply_formula(build: ir.Builder, steps: Steps, operands: Sequence[Element], *, is_gpu: bool) -> Element:
    """The last of some steps, each an op, its dtype, its inputs and the bytes of a "scalar".

    An input is a number, which counts the operands first and then the steps.
    """
    known = list(operands)
    for op, dtype, inputs, raw in steps:
        if op == "scalar":
            part = part_dtype(dtype)
            known.append(join([build.const(x, part) for x in np.frombuffer(raw, part.numpy).tolist()]))
        elif op == "cast":
            known.append(cast(known[inputs[0]], dtype))
        else:
            known.append(apply(op, [known[at] for at in inputs], is_gpu=is_gpu))
    return known[-1]


def apply(op: str, operands: Sequence[Element], *, is_gpu: bool = True) -> Element:
    if any(isinstance(operand, Complex) for operand in operands):
        if op not in COMPLEX:
            raise TypeError(f"{op} is not defined for complex numbers")
        return COMPLEX[op](*operands)
    if op in REAL:
        return REAL[op](*operands)
    values = [real(operand) for operand in operands]
    if not is_gpu and op in ON_CPU and values[0].dtype.kind == "f":
        return _in_float32(ON_CPU[op])(*values)
    return ir.apply(op, *values)
