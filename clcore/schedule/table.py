"""The ops of an array graph. graph.Op describes the columns. Inputs have the dtype that an op works in."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from clcore.ir.table import ELEMENTWISE
from clcore.schedule.costs import STORING
from clcore.schedule.graph import OPS, Node, Op
from clcore.schedule.kernels import (
    decomposition,
    factorization,
    fft,
    matmul,
    scan,
    scatter,
    segments,
    sort,
    stencil,
)
from clcore.schedule.kernels.scatter.compress import schedule_compress
from clcore.schedule.kernels.sort import select
from clcore.schedule.kernels.stencil import windows
from clcore.schedule.math import functions
from clcore.schedule.math.elements import REAL
from clcore.schedule.math.sampling import SAMPLER_COSTS
from clcore.schedule.math.special import SPECIAL_COSTS


def define(name: str, kind: Any, inputs: str, meaning: str, reference: Any = None, **columns: Any) -> None:
    OPS[name] = Op(kind, tuple(inputs.split()), meaning, reference, **columns)


# Elementwise ops are the IR's own and those that math/elements.py builds from them. Any not listed costs 1.
_COSTS = {
    **{name: 20 for name, row in ELEMENTWISE.items() if row.ulps},
    **dict.fromkeys(("divide", "reciprocal", "sqrt", "rsqrt"), 6),
    **dict.fromkeys(("floor_divide", "truncate_divide", "remainder", "fmod", "ieee_remainder"), 20),
    **dict.fromkeys(("power", "logaddexp", "logaddexp2"), 50),
    **dict.fromkeys(("gcd", "lcm"), 200),
    **dict.fromkeys(("real", "imag", "complex"), 0),
    **SPECIAL_COSTS,
    **SAMPLER_COSTS,
}


def _define_elementwise(name: str) -> None:
    function: Callable[..., Any] | None = np.vectorize(complex) if name == "complex" else vars(np).get(name)
    if name in ELEMENTWISE:
        row = ELEMENTWISE[name]
        inputs, meaning = " ".join("abc"[: len(row.operands)]), row.meaning
        function = function if isinstance(function, np.ufunc) else row.reference
    else:
        inputs, meaning = " ".join(_parameters(REAL[name])), "See math/elements.py."
    # NumPy has neither the special functions nor the samplers, so those have no reference.
    reference = function and (lambda node, *operands: function(*operands))
    define(name, "elementwise", inputs, meaning, reference, cost=_COSTS.get(name, 1))


def _parameters(function: Callable[..., Any]) -> list[str]:
    given = inspect.signature(function).parameters.values()
    required = [each.name for each in given if each.default is each.empty and each.kind <= 1]
    return required + ["*others"] * (len(required) < len(given))


def _reduced(node: Node, x: Any, op: object) -> Any:
    rows = x.reshape(*node.shape, -1)
    if op in ("argmax", "argmin"):
        return getattr(rows, str(op))(-1)
    wide = {"f": "float64", "V": "float64", "c": "complex128"}.get(x.dtype.kind, x.dtype)
    return getattr(np, str(op)).reduce(rows, -1, wide)


def _searched(node: Node, source: Any, values: Any, counts: Any) -> Any:
    return np.vectorize(lambda x, count: source[:count].searchsorted(x, node.attribute))(values, counts)


def _scattered(node: Any, target: Any, position: Any, value: Any, mask: Any) -> Any:
    result, combine = target.copy(), node.attribute
    if combine is None:
        result[position[mask]] = value[mask]
    else:
        getattr(np, combine).at(result, position[mask], value[mask])
    return result


def _order(node: Node, x: Any) -> Any:
    return np.argsort(x if not node.attribute else ~x if x.dtype.kind in "biu" else -x, kind="stable")


for _name in {**ELEMENTWISE, **REAL}:
    _define_elementwise(_name)

# fmt: off
define("buffer", "leaf", "", "Device memory. An edge's offset is 0, and a run adds its own.", cost=4)
define("index", "leaf", "", "The int64 element number itself, plus any offset that a run adds.")
define("scalar", "leaf", "", "One value, whatever the coordinates.", cost=0)
define("cast", "elementwise", "x", "x in the node's dtype. If that is x's own, a copy.",
       lambda node, x: x, cost=0)
define("call", "elementwise", "x *others", "A user's function of scalars. The attribute is its Function.",
       functions.interpreted, measure=functions.measure)
define("gather", "lookup", "source position", "The element at a position, which has been checked.",
       lambda node, source, position: source[position], cost=16, direct=range(1))
define("search", "lookup", "source value count",
       "Where searchsorted puts a value among `count` sorted elements. The attribute is the side.",
       _searched, cost=200, direct=range(1))
define("reduce", "reduction", "x",
       "x combined by the attribute, an op of emit/monoids.py. argmax and argmin give the int64 position in "
       "C order of the first extreme or the first NaN.",
       lambda node, x: _reduced(node, x, node.attribute))
define("contract", "reduction", "a b", "The sum of a * b, which may use fused multiply-add.",
       lambda node, a, b: _reduced(node, a * b, "add"),
       schedule=matmul.schedule_matmul, applies=matmul.is_matmul, has_epilogue=True)
define("assign", "write", "target value",
       "Stores the value. Only the node `value` itself may read the target, and only through the target's "
       "own leaf and strides, so that each element is read before it is written.",
       lambda node, target, value: value)
define("scatter", "write", "target position value mask",
       "Where the mask holds, updates the element at a position. Nothing else reads the target. The "
       "attribute is None to store any one of a position's values, or an op or an InOrder to combine them "
       "all with what is there. The node's extent bounds the positions.",
       _scattered, schedule=scatter.schedule_scatter, direct=range(1))
define("compress", "kernel", "x mask position fits",
       "Over (the count, *the mask's axes): the elements of x where the mask holds. `position` is where each "
       "goes, and `fits` whether that lies in the result.",
       lambda node, x, mask, *_: x[0][mask[0]], schedule=schedule_compress, operand_cost=math.inf)
define("scan", "kernel", "x", "The inclusive running result. The attribute is (a Monoid's op, axis).",
       lambda node, x: getattr(np, node.attribute[0]).accumulate(x, node.attribute[1], x.dtype),
       schedule=scan.schedule_scan, operand_cost=STORING)  # A scan may read its operand twice.
define("segments", "kernel", "x starts",
       "Over (*the result's axes, the axis of x): NumPy's reduceat, for checked int64 starts. The attribute "
       "is a Segmented.",
       segments.reference, schedule=segments.schedule_segments, operand_cost=math.inf)
define("stencil", "kernel", "x fill taps weights",
       "For each element, a combination of those around it. The attribute is a Window, which describes the "
       "other inputs. `weights` is not read unless the window is weighted.",
       windows.reference, schedule=stencil.schedule_stencil, direct=range(1, 4), operand_cost=2 * STORING,
       has_epilogue=True)
define("sort", "kernel", "x",
       "x stably sorted along its last axis, NaN last. If the attribute is true it descends.",
       lambda node, x: np.take_along_axis(x, _order(node, x), -1), schedule=sort.schedule_sort)
define("argsort", "kernel", "x", "The int64 positions that `sort` would take its elements from.",
       _order, schedule=sort.schedule_sort)
define("ranked", "kernel", "x rank",
       "Over (*rows, ranks, the axis of x): the element at a checked int64 rank of a real row. "
       "The order is that of `sort`, but with -0.0 before 0.0, and the NaNs in an order of their bits. "
       "If the attribute is true, a row that has a NaN gives NaN.",
       select.reference, schedule=select.schedule_select)
define("fft", "kernel", "x scale *tables",
       "The scaled transform along an axis, of a smooth length. The attribute is a Transform. If x has "
       "another length than the result, its axis is a reduced one.",
       fft.reference, schedule=fft.schedule_fft, direct=range(1, 1 << 30), operand_cost=math.inf,
       has_epilogue=True)
define("solve", "kernel", "a b",
       "Over (*batch, row, column of b, column of a): the x with a @ x == b, and each matrix's status.",
       factorization.solved, schedule=factorization.schedule_solve, operand_cost=math.inf, results=2)
define("determinant", "kernel", "a",
       "Over (*batch, row, column): the determinant, its sign, its magnitude's logarithm, and the status.",
       factorization.determinants, schedule=factorization.schedule_determinant, operand_cost=math.inf,
       results=4)
define("cholesky", "kernel", "a",
       "Over (*batch, row, column, column of a): the lower triangular factor, and the status.",
       factorization.factored, schedule=factorization.schedule_cholesky, operand_cost=math.inf, results=2)
define("lu", "kernel", "a",
       "Over (*batch, row, column): LAPACK's packed factors, its pivots as int64 from 0, and the status.",
       factorization.lu_factors, schedule=factorization.schedule_lu, operand_cost=math.inf, results=3)
define("triangular", "kernel", "a b",
       "Over the axes of `solve`: the solution for one triangle of a. The attribute is a Triangle.",
       factorization.substituted, schedule=factorization.schedule_triangular, operand_cost=math.inf)
define("qr", "kernel", "a", "Over (*the result's axes, matrix, row, column): Q and R, reduced or complete.",
       decomposition.reference, schedule=decomposition.schedule_qr, results=2, has_own_shapes=True)
define("reflectors", "kernel", "a", "Over the axes of `qr`: the two results of NumPy's raw mode.",
       decomposition.reference, schedule=decomposition.schedule_reflectors, results=2, has_own_shapes=True)
define("eigh", "kernel", "a",
       "Over the axes of `qr`: the eigenvalues and the eigenvectors, from a lower triangle.",
       decomposition.reference, schedule=decomposition.schedule_eigh, results=2, has_own_shapes=True)
define("svd", "kernel", "a", "Over the axes of `qr`: U, the singular values and V^H, reduced or full.",
       decomposition.reference, schedule=decomposition.schedule_svd, results=3, has_own_shapes=True)
# fmt: on
