"""The op table: what the builder, verifier, interpreter, passes, renderer and docs/ops.md know about each op.

An elementwise row gives its OpenCL C for each kind of dtype that it takes, in one of three forms:

- an operator, which the renderer keeps from overflowing;
- the name of a built-in function;
- the body of a function of `a`, `b` and `c`. There T is the operands' type, U the unsigned type of that size,
  W an unsigned type that C does not promote to int, and BITS the size. A body serves scalars and vectors
  alike, unless it has a loop: then it is called for each lane.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from clcore.ir import reference


class Elementwise(NamedTuple):
    """An op that works on each lane by itself.

    `operands` and `result` hold a letter a value: T for the op's dtype, B for bool and I for int32.
    """

    operands: str
    result: str
    c: Mapping[str, str]  # The OpenCL C for each kind of dtype.
    reference: Callable[..., Any]
    meaning: str
    ulps: float  # The error that OpenCL allows in a float result. Only exact ops are constant-folded.


ELEMENTWISE: dict[str, Elementwise] = {}


def _row(
    name: str, signature: str, function: Callable[..., Any], meaning: str, ulps: float = 0, **c: str
) -> None:
    operands, result = signature.split(">")
    by_kind = {kind: text for kinds, text in c.items() for kind in kinds}
    ELEMENTWISE[name] = Elementwise(operands, result, by_kind, function, meaning, ulps)


def _math(name: str, function: Callable[..., Any], meaning: str, ulps: float = 0, arity: int = 1) -> None:
    _row(name, "T" * arity + ">T", function, meaning, ulps, f=name)


_NEGATED = "as_T((U)-as_U(a))"
# Dividing by 0, or the minimum by -1, traps on CPUs.
_SIGNED_DIVISOR = "T d = (b == (T)0 || b == (T)-1) ? (T)1 : b;\n"
_UNSIGNED_DIVIDE = "return b == (T)0 ? (T)0 : a / max(b, (T)1);"
_UNSIGNED_REMAINDER = "return a % max(b, (T)1);"
_SPECIAL_QUOTIENTS = f"return b == (T)0 ? (T)0 : b == (T)-1 ? {_NEGATED} : q;"

_row("add", "TT>T", np.add, "a + b. Integers wrap; for bool, a or b.", iuf="+", b="|")
_row("subtract", "TT>T", np.subtract, "a - b. Integers wrap.", iuf="-")
_row("multiply", "TT>T", np.multiply, "a * b. Integers wrap; for bool, a and b.", iuf="*", b="&")
_row("divide", "TT>T", np.divide, "a / b.", f="/")
_row(
    "floor_divide",
    "TT>T",
    np.floor_divide,
    "a // b, rounded down. For integers, a // 0 is 0 and MIN // -1 is MIN; for floats, a // 0 is a / 0.",
    i=_SIGNED_DIVISOR
    + "T q = a / d;\nq = (q * d != a && (a ^ d) < (T)0) ? q - (T)1 : q;\n"
    + _SPECIAL_QUOTIENTS,
    u=_UNSIGNED_DIVIDE,
    f="T r = fmod(a, b);\n"
    "T q = (a - r) / b;\n"
    "q = (r != (T)0 && (b < (T)0) != (r < (T)0)) ? q - (T)1 : q;\n"
    "T whole = floor(q);\n"
    "whole = q - whole > (T)0.5f ? whole + (T)1 : whole;\n"
    "return b == (T)0 ? a / b : q == (T)0 ? copysign((T)0, a / b) : whole;",
)
_row(
    "remainder",
    "TT>T",
    np.remainder,
    "a % b, with the sign of b. a % 0 is 0 for integers and NaN for floats.",
    i=_SIGNED_DIVISOR + "T r = a % d;\nreturn (r != (T)0 && (r ^ d) < (T)0) ? r + d : r;",
    u=_UNSIGNED_REMAINDER,
    f="T r = fmod(a, b);\nreturn r == (T)0 ? copysign((T)0, b) : (b < (T)0) != (r < (T)0) ? r + b : r;",
)
_row(
    "truncate_divide",
    "TT>T",
    reference.truncate_divide,
    "a / b, rounded toward zero. Dividing by 0 gives 0, and MIN by -1 gives MIN.",
    i=_SIGNED_DIVISOR + "T q = a / d;\n" + _SPECIAL_QUOTIENTS,
    u=_UNSIGNED_DIVIDE,
)
_row(
    "fmod",
    "TT>T",
    np.fmod,
    "The remainder with the sign of a. For b = 0 it is 0 for integers and NaN for floats.",
    i=_SIGNED_DIVISOR + "return a % d;",
    u=_UNSIGNED_REMAINDER,
    f="fmod",
)
_POWER_LOOP = (
    "W product = 1, square = a;\n"
    "for (U n = b; n != 0; n >>= 1, square *= square)\n"
    "    product *= n & 1 ? square : 1;\n"
)
_row(
    "power",
    "TT>T",
    reference.power,
    "a ** b. Integers wrap, and a negative exponent gives 0 unless a is 1 or -1.",
    16,
    i=_POWER_LOOP + "return b < 0 && a != 1 && a != -1 ? 0 : product;",
    u=_POWER_LOOP + "return product;",
    f="pow",
)
_row(
    "multiply_add",
    "TTT>T",
    reference.multiply_add,
    "a * b + c, rounded once. Integers wrap. Nothing else is ever fused.",
    iu="return as_T((U)((W)as_U(a) * as_U(b) + as_U(c)));",
    f="fma",
)
_row("negative", "T>T", np.negative, "-a. Integers wrap, so -MIN is MIN.", iuf="-")
_row(
    "abs",
    "T>T",
    np.abs,
    "The magnitude; abs(MIN) is MIN.",
    i=f"return a < (T)0 ? {_NEGATED} : a;",
    ub="return a;",
    f="fabs",
)
_row(
    "sign",
    "T>T",
    np.sign,
    "-1, 0 or 1; NaN for NaN, and 0.0 for either zero.",
    iuf="return a > (T)0 ? (T)1 : a == (T)0 ? (T)0 : a < (T)0 ? (T)-1 : a;",
)
_row("reciprocal", "T>T", np.reciprocal, "1 / a.", f="return (T)1 / a;")
_row(
    "maximum",
    "TT>T",
    lambda a, b: np.where((a > b) | (a != a), a, b),
    "The greater; NaN if either is NaN; b if they are equal, as 0.0 and -0.0 are.",
    iu="max",
    b="|",
    f="return (a > b || a != a) ? a : b;",
)
_row(
    "minimum",
    "TT>T",
    lambda a, b: np.where((a < b) | (a != a), a, b),
    "The lesser; NaN if either is NaN; b if they are equal.",
    iu="min",
    b="&",
    f="return (a < b || a != a) ? a : b;",
)
_row(
    "fmax",
    "TT>T",
    lambda a, b: np.where((a > b) | (b != b), a, b),
    "As maximum, but NaN only if both are.",
    f="return (a > b || b != b) ? a : b;",
)
_row(
    "fmin",
    "TT>T",
    lambda a, b: np.where((a < b) | (b != b), a, b),
    "As minimum, but NaN only if both are.",
    f="return (a < b || b != b) ? a : b;",
)

_row(
    "maxmag",
    "TT>T",
    lambda a, b: np.where((abs(a) > abs(b)) | (b != b) | ((a == -b) & (a > b)), a, b),
    "The one of greater magnitude; otherwise fmax(a, b).",
    f="return (fabs(a) > fabs(b) || b != b || (a == -b && a > b)) ? a : b;",
)
_row(
    "minmag",
    "TT>T",
    lambda a, b: np.where((abs(a) < abs(b)) | (b != b) | ((a == -b) & (a < b)), a, b),
    "The one of lesser magnitude; otherwise fmin(a, b).",
    f="return (fabs(a) < fabs(b) || b != b || (a == -b && a < b)) ? a : b;",
)

_row("less", "TT>B", np.less, "a < b; false with a NaN.", biuf="<")
_row("less_equal", "TT>B", np.less_equal, "a <= b; false with a NaN.", biuf="<=")
_row("greater", "TT>B", np.greater, "a > b; false with a NaN.", biuf=">")
_row("greater_equal", "TT>B", np.greater_equal, "a >= b; false with a NaN.", biuf=">=")
_row("equal", "TT>B", np.equal, "a == b; false with a NaN.", biuf="==")
_row("not_equal", "TT>B", np.not_equal, "a != b; true with a NaN.", biuf="!=")
_row("isnan", "T>B", np.isnan, "Whether a is NaN.", f="isnan")
_row("isinf", "T>B", np.isinf, "Whether a is an infinity.", f="isinf")
_row("isfinite", "T>B", np.isfinite, "Whether a is neither NaN nor an infinity.", f="isfinite")
_row("signbit", "T>B", np.signbit, "Whether the sign bit is set, as in -0.0.", f="signbit")
_row("logical_and", "TT>T", np.logical_and, "a and b.", b="&")
_row("logical_or", "TT>T", np.logical_or, "a or b.", b="|")
_row("logical_xor", "TT>T", np.logical_xor, "a or b, but not both.", b="^")
_row("logical_not", "T>T", np.logical_not, "not a.", b="!")
_row(
    "select", "BTT>T", np.where, "b where the bool a is true, else c. A scalar a serves all lanes.", biuf="?"
)

_row("bitwise_and", "TT>T", np.bitwise_and, "a & b.", biu="&")
_row("bitwise_or", "TT>T", np.bitwise_or, "The bits set in a or in b.", biu="|")
_row("bitwise_xor", "TT>T", np.bitwise_xor, "a ^ b.", biu="^")
_row("bitwise_not", "T>T", np.invert, "~a; for bool, not a.", iu="~", b="!")
_row(
    "left_shift",
    "TT>T",
    np.left_shift,
    "a << b, wrapping. A negative b, or one of the dtype's bits or more, gives 0.",
    iu="return as_U(b) < (U)BITS ? as_T((U)((W)as_U(a) << as_U(b))) : (T)0;",
)
_row(
    "right_shift",
    "TT>T",
    np.right_shift,
    "a >> b, keeping the sign. A negative or oversized b gives 0, or -1 for a negative a.",
    i="return a >> as_T(min(as_U(b), (U)(BITS - 1)));",
    u="return b < (T)BITS ? a >> b : (T)0;",
)
_row("rotate_left", "TT>T", reference.rotate_left, "a rotated by b modulo the dtype's bits.", iu="rotate")
_row("multiply_high", "TT>T", reference.multiply_high, "The upper half of the full product.", iu="mul_hi")
_row("clz", "T>T", reference.count_leading_zeros, "The leading zero bits: all of them for 0.", iu="clz")
_row("popcount", "T>T", reference.popcount, "The bits that are set, in two's complement.", iu="popcount")

_math("floor", np.floor, "Rounded down.")
_math("ceil", np.ceil, "Rounded up.")
_math("trunc", np.trunc, "Rounded toward zero.")
_math("rint", np.rint, "Rounded to the nearest whole number, ties to even, like NumPy's round.")
_row("round_away", "T>T", reference.round_away, "As rint, but ties go away from zero.", f="round")
_math("copysign", np.copysign, "The magnitude of a with the sign of b.", arity=2)
_math(
    "nextafter",
    lambda a, b: np.where(a == b, b, np.nextafter(a, b)),
    "The dtype's next value after a toward b; b if they are equal.",
    arity=2,
)
_math("fdim", lambda a, b: np.where(a <= b, 0, a - b), "0 if a <= b, else a - b.", arity=2)
_row("ieee_remainder", "TT>T", reference.ieee_remainder, "a - b * rint(a / b), exactly.", f="remainder")
_row("ldexp", "TI>T", np.ldexp, "a * 2 ** b, for an int32 b.", f="ldexp")
_math("logb", reference.logb, "floor(log2(abs(a))), exactly.")
_math("sqrt", np.sqrt, "The square root.")
_math("rsqrt", lambda a: 1 / np.sqrt(a), "1 / sqrt(a).", 2)
_math("cbrt", np.cbrt, "The cube root.", 2)
_math("hypot", np.hypot, "sqrt(a * a + b * b), without overflow on the way.", 4, arity=2)
_row("pown", "TI>T", np.power, "a ** b, for an int32 b.", 16, f="pown")
_math("powr", reference.powr, "exp(b * log(a)): NaN for a < 0, 0 ** 0, inf ** 0 and 1 ** inf.", 16, arity=2)
_row(
    "rootn",
    "TI>T",
    reference.rootn,
    "a ** (1 / b), for an int32 b. An odd root keeps the sign; NaN for b = 0.",
    16,
    f="rootn",
)
_math("exp", np.exp, "e ** a.", 3)
_math("exp2", np.exp2, "2 ** a.", 3)
_math("exp10", lambda a: np.power(10.0, a), "10 ** a.", 3)
_math("expm1", np.expm1, "exp(a) - 1, accurate near 0.", 3)
_math("log", np.log, "The natural logarithm.", 3)
_math("log2", np.log2, "The logarithm to base 2.", 3)
_math("log10", np.log10, "The logarithm to base 10.", 3)
_math("log1p", np.log1p, "log(1 + a), accurate near 0.", 2)
_math("sin", np.sin, "The sine.", 4)
_math("cos", np.cos, "The cosine.", 4)
_math("tan", np.tan, "The tangent.", 5)
_math("asin", np.arcsin, "The inverse sine.", 4)
_math("acos", np.arccos, "The inverse cosine.", 4)
_math("atan", np.arctan, "The inverse tangent.", 5)
_math("atan2", np.arctan2, "The angle of the point (b, a).", 6, arity=2)
_math("sinh", np.sinh, "The hyperbolic sine.", 4)
_math("cosh", np.cosh, "The hyperbolic cosine.", 4)
_math("tanh", np.tanh, "The hyperbolic tangent.", 5)
_math("asinh", np.arcsinh, "The inverse hyperbolic sine.", 4)
_math("acosh", np.arccosh, "The inverse hyperbolic cosine.", 4)
_math("atanh", np.arctanh, "The inverse hyperbolic tangent.", 5)
_math("sinpi", reference.sinpi, "sin(pi * a).", 4)
_math("cospi", reference.cospi, "cos(pi * a).", 4)
_math("tanpi", lambda a: reference.sinpi(a) / reference.cospi(a), "tan(pi * a).", 6)
_math("asinpi", lambda a: np.arcsin(a) / np.pi, "asin(a) / pi.", 5)
_math("acospi", lambda a: np.arccos(a) / np.pi, "acos(a) / pi.", 5)
_math("atanpi", lambda a: np.arctan(a) / np.pi, "atan(a) / pi.", 5)
_math("atan2pi", lambda a, b: np.arctan2(a, b) / np.pi, "atan2(a, b) / pi.", 6, arity=2)
_math("erf", reference.each(math.erf), "The error function.", 16)
_math("erfc", reference.each(math.erfc), "1 - erf(a), accurate for large a.", 16)
_math("tgamma", reference.tgamma, "The gamma function.", 16)
_math("lgamma", reference.lgamma, "log(abs(tgamma(a))).", math.inf)

REDUCTIONS: tuple[str, ...] = ("add", "multiply", "maximum", "minimum", "fmax", "fmin")
REDUCTIONS += ("bitwise_and", "bitwise_or", "bitwise_xor")


class Atomic(NamedTuple):
    """An indivisible update of one 32 or 64-bit element, which gives the element's old value."""

    operands: int
    kinds: str
    c: str  # The built-in's name, after atomic_ or atom_.
    combine: str | None  # The elementwise op that computes the new value.


ATOMICS = {
    "atomic_add": Atomic(1, "iuf", "add", "add"),
    "atomic_max": Atomic(1, "iuf", "max", "maximum"),
    "atomic_min": Atomic(1, "iuf", "min", "minimum"),
    "atomic_and": Atomic(1, "iu", "and", "bitwise_and"),
    "atomic_or": Atomic(1, "iu", "or", "bitwise_or"),
    "atomic_xor": Atomic(1, "iu", "xor", "bitwise_xor"),
    "atomic_exchange": Atomic(1, "iuf", "xchg", None),
    "atomic_compare_exchange": Atomic(2, "iuf", "cmpxchg", None),
    "atomic_load": Atomic(0, "iuf", "add", None),
}

# What a pass may do with an op follows from its role:
#   pure        depends on its operands alone, and is safe to run anywhere
#   anchored    depends on its operands alone, but must not be moved out of its block
#   declare     names memory or a parameter
#   read        depends on memory
#   collective  reads other work-items' values, so the whole work-group must reach it
#   effect      changes or orders memory
#   control     starts, leaves or ends a block
STRUCTURAL: dict[str, tuple[str, str]] = {
    "const": ("pure", "A number, rounded once to its dtype, in every lane."),
    "buffer": ("declare", "A parameter: an array in global memory."),
    "scalar": ("declare", "A parameter: one value."),
    "local": ("declare", "An array that a work-group shares. It holds nothing until stored to."),
    "register": ("declare", "An array for one work-item. It holds nothing until stored to."),
    "variable": ("declare", "A value that can change, for one work-item."),
    "read": ("read", "A variable's value now."),
    "write": ("effect", "Sets a variable."),
    "load": (
        "read",
        "Lane k is element index + k. Under a false mask nothing is read. Any non-zero bool is true.",
    ),
    "store": ("effect", "Element index + k becomes lane k."),
    "cast": (
        "pure",
        "Integer to integer wraps. Float to integer rounds toward zero and saturates, and NaN gives 0. "
        "To a float rounds once, to nearest even. To bool is a != 0.",
    ),
    "bitcast": (
        "pure",
        "The same bytes, little-endian, as another dtype. Lanes split or merge to fit. Not for bool.",
    ),
    "vectorize": ("pure", "A vector of 2 to 16 scalars."),
    "devectorize": ("pure", "One lane of a vector."),
    "assume": ("anchored", "The integer itself, with a promise of its bounds."),
    "local_id": ("pure", "The work-item's index in its group, on one axis."),
    "local_size": ("pure", "The work-items in a group, on one axis."),
    "group_id": ("pure", "The group's index, on one axis."),
    "group_count": ("pure", "The groups, on one axis: at most 2 ** 40."),
    "global_id": ("pure", "The work-item's index in the launch, on one axis."),
    "global_size": ("pure", "The work-items in the launch, on one axis: at most 2 ** 48."),
    "loop": ("control", "Runs its block for each value of range(start, stop, step)."),
    "forever": ("control", "Runs its block until a break_if."),
    "break_if": ("control", "Leaves the innermost loop if its operand is true."),
    "if": ("control", "Runs its block if its operand is true."),
    "else": ("control", "Runs its block if the if's was not run."),
    "end": ("control", "Ends a block, and the scope of the values made in it."),
    "barrier": ("effect", "Waits for the whole work-group, and shows it the stores made so far."),
    "fence": ("effect", "Orders this work-item's global loads and stores, before it against after it."),
    "shuffle": ("collective", "The value in the sub-group's work-item number source % width."),
    "subgroup_reduce": (
        "collective",
        "For d = width / 2, ..., 2, 1, each work-item combines its value with that of number (its own ^ d).",
    ),
    "unordered_reduce": (
        "collective",
        "Internal. A subgroup_reduce in an order that the device chooses, which shows in a float sum's "
        "rounding and in the sign of a zero.",
    ),
    "match": (
        "collective",
        "Internal. A mask with bit i set if work-item i of 32 has a uint32 whose low bits, as many as the "
        "attribute says, equal this work-item's.",
    ),
    "wmma": (
        "collective",
        "A (16 x 16) @ B (16 x 8) + C, spread over 32 work-items. Products of float16 or bfloat16 are "
        "summed in float32. Tensor cores order and round that sum in their own way, which shows only where "
        "it is inexact. An internal form multiplies 16 x 4 by 4 x 8 in float64.",
    ),
    "load_matrices": (
        "collective",
        "Internal. Work-item i of 32 gives the aligned index of row i % 8 of matrix i // 8, in a local array "
        "of uint32 that hold two 16-bit elements each. Its lane j is pair i % 4 of row i // 4 of matrix j, "
        "or of its transpose.",
    ),
    "start_copy": (
        "effect",
        "Internal. Starts to copy 4, 8 or 16 aligned bytes from a buffer to a local array. Under a false "
        "mask nothing is read, and zeros are stored.",
    ),
    "wait_copies": (
        "effect",
        "Internal. Ends a batch of this work-item's copies, and waits for all but the latest few batches.",
    ),
    "tensor": ("effect", "Internal. Three axes of a buffer of 16-bit floats, to fetch blocks from."),
    "ring": ("effect", "Internal. Stages of 64 x 64 blocks in local memory, which turns use in rotation."),
    "fetch_block": (
        "effect",
        "Internal. Starts to copy a block of a tensor into a turn's stage, with zeros for what lies outside.",
    ),
    "wait_blocks": ("effect", "Internal. Waits until all of a turn's blocks have arrived."),
    "wgmma": (
        "effect",
        "Internal. Starts to add A @ B.T to float32 sums that are spread over 128 work-items. A is a block, "
        "and B one to four; each block may be transposed first. It rounds as wmma does.",
    ),
    "wait_wgmma": ("effect", "Internal. Waits for all but the latest few of this work-item's wgmmas."),
    **{
        name: ("effect", f"Replaces an element by {row.combine}(element, value), and gives the old one.")
        for name, row in ATOMICS.items()
        if row.combine
    },
    "atomic_exchange": ("effect", "Replaces an element, and gives the old one."),
    "atomic_compare_exchange": (
        "effect",
        "Replaces an element if it has the expected bits, and gives the old one.",
    ),
    "atomic_load": ("effect", "Reads an element that other work-groups may be updating."),
}

ROLES = dict.fromkeys(ELEMENTWISE, "pure") | {name: role for name, (role, _) in STRUCTURAL.items()}
# As with a barrier, the whole work-group must reach these.
RING_OPS = frozenset({"tensor", "ring", "fetch_block", "wait_blocks", "wgmma", "wait_wgmma"})
COPY_OPS = frozenset({"start_copy", "wait_copies"})
INDICES = frozenset({"local_id", "local_size", "group_id", "group_count", "global_id", "global_size"})
