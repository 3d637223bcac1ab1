"""How OpenCL C spells types, constants and operators.

A bool is a uchar that is 0 or 1, in every lane. A 16-bit float is its bits, in a ushort. A vector of a width
that C lacks is the next wider one, padded with copies of its last lane, so the padding is as safe to divide
by as that lane. Every expression has exactly its C type, except that a scalar bool may be an int.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from clcore.ir.dtypes import DTYPES, FLOAT32, FLOAT64, UINT32, UNSIGNED, DType, decode

WIDTHS = (1, 2, 3, 4, 8, 16)
PADDED = {lanes: min(width for width in WIDTHS if width >= lanes) for lanes in range(1, 17)}
_SIZES = {8: "char", 16: "short", 32: "int", 64: "long"}
_SCALARS = {dtype: "u" * (dtype.kind != "i") + _SIZES[dtype.bits] for dtype in DTYPES}
_SCALARS |= {FLOAT32: "float", FLOAT64: "double"}
_SUFFIXES = {"int": "", "uint": "u", "long": "L", "ulong": "UL"}
PTX_FLOATS = {"float16": "f16", "bfloat16": "bf16"}

# Precedence levels, from the tightest to the loosest.
ATOM, PREFIX, PRODUCT, SUM, OTHER, CHOICE = range(6)
_LEVELS = {"*": PRODUCT, "/": PRODUCT, "%": PRODUCT, "+": SUM, "-": SUM}


class Expression(NamedTuple):
    text: str
    level: int = ATOM
    unsigned: Expression | None = None  # The same bits, before the cast back to a signed or narrow type.

    def within(self, level: int) -> str:
        return self.text if self.level <= level else f"({self.text})"


def suffix(lanes: int) -> str:
    return "" if lanes == 1 else str(PADDED[lanes])


def c_type(dtype: DType, lanes: int = 1) -> str:
    return _SCALARS[dtype] + suffix(lanes)


def wrapping_type(dtype: DType, lanes: int) -> str:
    """Return an unsigned type to compute `dtype` in. C promotes narrow scalars to int, which can overflow."""
    return c_type(UINT32 if lanes == 1 and dtype.bits < 32 else UNSIGNED[dtype.bits], lanes)


def call(function: str, args: Iterable[Expression]) -> Expression:
    return Expression(f"{function}({', '.join([arg.text for arg in args])})")


def prefix(operator: str, operand: Expression) -> Expression:
    return Expression(operator + operand.within(ATOM), PREFIX)


def c_cast(type_name: str, operand: Expression) -> Expression:
    return Expression(f"({type_name}){operand.within(PREFIX)}", PREFIX)


def infix(operator: str, a: Expression, b: Expression) -> Expression:
    """Parenthesize all but sums and products, since few readers remember the rest of C's precedence."""
    level = _LEVELS.get(operator, OTHER)
    if level == OTHER:
        loosest = SUM if operator in ("<", "<=", ">", ">=", "==", "!=") else PREFIX
        return Expression(f"{a.within(loosest)} {operator} {b.within(loosest)}", level)
    return Expression(f"{a.within(level)} {operator} {b.within(level - 1)}", level)


def choice(condition: Expression, a: Expression, b: Expression) -> Expression:
    # Clang warns about `a & b ? c : d`, and PoCL prints the count of warnings.
    loosest = SUM if " & " in condition.text or " | " in condition.text else OTHER
    return Expression(f"{condition.within(loosest)} ? {a.within(SUM)} : {b.within(SUM)}", CHOICE)


def vector(dtype: DType, lanes: int, parts: list[Expression]) -> Expression:
    """Return a vector literal, from one scalar or from `lanes` of them."""
    if len(parts) > 1:
        parts = parts + parts[-1:] * (PADDED[lanes] - lanes)
    return Expression(call(f"({c_type(dtype, lanes)})", parts).text, PREFIX)


def lane(operand: Expression, number: int) -> Expression:
    return Expression(f"{operand.within(ATOM)}.s{number:x}")


def literal(dtype: DType, stored: int) -> Expression:
    """Return the exact C literal for a scalar constant."""
    name = _SCALARS[dtype]
    if dtype.is_half:
        return Expression(f"(ushort){stored:#06x}", PREFIX)
    if dtype.kind == "f":
        number = decode(dtype, stored).flat[0]
        if math.isnan(number):
            return Expression(f"as_{name}({stored:#x}{'u' if dtype is FLOAT32 else 'UL'})")
        if math.isinf(number):
            text = "-" * bool(number < 0) + "(double)" * (dtype is FLOAT64) + "INFINITY"
        else:  # Use the fewest digits that round-trip. str() would obey NumPy's print options.
            text = repr(float(np.format_float_scientific(number))) + "f" * (dtype is FLOAT32)
    elif name not in _SUFFIXES:
        text = f"({name}){stored}"
    elif stored == dtype.limits[0] < 0:  # C negates a positive literal, which would not fit.
        text = f"({stored + 1}{_SUFFIXES[name]} - 1)"
    else:
        text = f"{stored}{_SUFFIXES[name]}"
    return Expression(text, PREFIX if text[0] in "-(" else ATOM)
