"""The checks of the array kernels. Each row is one expression, which runs on the device and in NumPy.

The sizes are odd, to leave partial vectors and tiles, and large enough to reach every kind of kernel on a CPU
and on a GPU. tests/test_check.py fails if an op or a kind of kernel is not reached.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import clcore.array as xp
from clcore import ir
from clcore.array.core.primitives import record
from clcore.array.linalg.triangular import lu_factor, solve_triangular
from clcore.check.comparing import Check, compare, require, sample, widened
from clcore.runtime.queue import Queue
from clcore.schedule.math.functions import Function
from clcore.scipy import ndimage

LONG = 2_000_003
WIDE = (1031, 1543)


class Case(NamedTuple):
    name: str
    dtypes: str  # Each is a check of its own.
    shapes: list[Any]  # Those of the operands.
    ulps: float  # The error allowed to floats. With 0 they must be equal.
    compute: Callable[..., Any]  # It takes clcore.array or NumPy, and then the operands.
    reference: Callable[..., Any] | None = None  # It takes the operands, where NumPy lacks the function.


def _run(case: Case, dtype: str, queue: Queue) -> None:
    require(dtype not in ("float64", "complex128") or "float64" in queue.device.summary.dtypes, "float64")
    operands = [sample(shape, dtype, seed) for seed, shape in enumerate(case.shapes)]
    found = case.compute(xp, *map(xp.asarray, operands))
    expected = (case.reference or partial(case.compute, np))(*map(widened, operands))
    if not isinstance(found, tuple):
        found, expected = (found,), (expected,)
    xp.evaluate(*found)
    for ours, theirs in zip(found, expected, strict=True):
        compare(ours.to_numpy(), theirs, case.ulps)


def _positions(count: int, extent: int) -> Any:
    return np.random.default_rng(7).integers(extent, size=count)


def _assigned(target: Any, index: Any, value: Any) -> Any:
    target[index] = value
    return target


def _updated(ufunc: str, m: Any, target: Any, values: Any) -> Any:
    getattr(m, ufunc).at(target, _positions(values.size, target.size), values)
    return target


def _softmax(m: Any, x: Any) -> Any:
    powers = m.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def _invertible(m: Any, x: Any) -> Any:
    """Well-conditioned matrices, with determinants near 1 in magnitude, that need pivoting."""
    n = x.shape[-1]
    return x / (2 * math.sqrt(n)) + m.eye(n, dtype=x.dtype)[::-1]


def _cholesky(m: Any, x: Any) -> Any:
    n = x.shape[-1]
    return m.linalg.cholesky((x + m.conj(x.mT)) / (4 * math.sqrt(n)) + 2 * m.eye(n, dtype=x.dtype))


def _positive_part(m: Any, x: Any) -> Any:
    """A function of the eigenvectors that does not depend on their signs."""
    values, vectors = m.linalg.eigh(x)
    return vectors * m.maximum(values, 0)[..., None, :] @ vectors.mT


def _polar_factors(m: Any, x: Any) -> Any:
    u, values, vh = m.linalg.svd(x, full_matrices=False)
    return values, u @ vh


def _philox(count: int) -> Any:
    """The first 64 bits of each Philox4x32-10 block in the stream of seed 1."""
    key = int(np.random.SeedSequence(1).generate_state(1, np.uint64)[0])
    low = 0xFFFFFFFF
    a: Any = np.arange(count, dtype=np.uint64)
    b = c = d = np.zeros_like(a)
    for turn in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a = second >> 32 ^ b ^ (key + turn * 0x9E3779B9) & low
        c = first >> 32 ^ d ^ ((key >> 32) + turn * 0xBB67AE85) & low
        b, d = second & low, first & low
    return b << 32 | a


def _moments(m: Any) -> Any:
    """Means and variances of samplers, rounded to far more than their standard errors."""
    random = m.random.default_rng(1)
    draws = random.standard_normal(LONG, "float32"), random.standard_gamma(2.5, LONG, "float32")
    return tuple(m.round(10 * moment) for each in draws for moment in (each.mean(), each.var()))


def _bit_length(m: Any, x: Any) -> Any:
    """A call of a function whose loop ends at another turn in each lane."""
    build = ir.Builder("bit_length")
    rest, count = build.variable(build.scalar("x", "uint32")), build.variable(0, "int32")
    with build.forever():
        build.break_if(rest.value == 0)
        rest.value, count.value = rest.value >> 1, count.value + 1
    build.buffer("result", "int32")[0] = count.value
    function = Function(build.finish(), ("uint32",), "int32")
    return record(x._engine, "call", "int32", x.shape, [x >> x % 32], 0, function)


def _boxes(x: Any) -> Any:
    """On a new last axis, the 3 by 5 elements around each, with the edges joined."""
    padded = np.pad(x, ((1, 1), (2, 2)), "wrap")
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 5)).reshape(*x.shape, -1)


def _product(m: Any, a: Any, b: Any) -> Any:
    return a @ b


def _sorted(m: Any, x: Any) -> Any:
    return m.sort(x)


def _order(m: Any, x: Any) -> Any:
    return m.argsort(x, stable=True)


def _solved(m: Any, a: Any, b: Any) -> Any:
    return m.linalg.solve(_invertible(m, a), b)


# fmt: off
CASES = {
    "elementwise": [
        Case("arithmetic", "float32 float64 complex64 int8 int64", [LONG, LONG], 8,
             lambda m, x, y: x * y + x - 3),
        Case("rounding to 16 bits", "float16 bfloat16", [LONG, LONG], 1, lambda m, x, y: x * y),
        Case("functions", "float32 float64", [LONG // 8], 32,
             lambda m, x: (m.exp(x), m.log(x + 2), m.sin(8 * x), m.tanh(x), m.sqrt(x + 2), (x + 2) ** x)),
        Case("special functions", "float32", [100_003], 64,
             lambda m, x: (m.special.erf(x), m.special.gammaln(x + 4)),
             lambda x: (np.vectorize(math.erf)(x), np.vectorize(math.lgamma)(x + 4))),
        Case("division and bits", "int32 uint64", [LONG, LONG], 0,
             lambda m, x, y: (x // (y >> 12 | 1), x % 1009, m.where(x < y, x ^ y, x << 3))),
        Case("strides and broadcasts", "float32", [WIDE, WIDE[1]], 4,
             lambda m, x, y: x[::-1, 1::2] * y[:-1:2]),
        Case("a user's loop", "uint32", [LONG // 8], 0, _bit_length, lambda x: np.frexp(x >> x % 32)[1]),
        Case("transpose", "float32 int16", [WIDE, WIDE[::-1]], 4, lambda m, x, y: x.T + y),
    ],
    "reduction": [
        Case("whole array", "float32 float64 int32", [LONG], 1024, lambda m, x: x.sum()),
        Case("rows", "float32 int64", [WIDE], 256, lambda m, x: x.sum(axis=1)),
        Case("columns", "float32 uint8", [WIDE], 256, lambda m, x: x.sum(axis=0)),
        Case("extremes", "float32 int16", [(7, 300_007)], 0, lambda m, x: (x.argmax(axis=1), x.min(axis=1))),
        Case("softmax", "float32", [WIDE], 64, _softmax),
    ],
    "indexing": [
        Case("gather", "float32", [LONG], 0, lambda m, x: x[_positions(500_009, LONG)]),
        Case("mask", "int32", [LONG], 0, lambda m, x: x[x > 0]),
        Case("mask from the host", "float32", [LONG], 0, lambda m, x: x[_positions(LONG, 3) > 0]),
        Case("join", "int32", [(31, 43), (31, 17)], 0, lambda m, x, y: m.hstack([x, y + 1, x[:, :5]])),
        Case("search", "float32", [LONG // 8], 0,
             lambda m, x: m.searchsorted(m.asarray(np.sort(sample(1009, "float32", 1))), x)),
        Case("write to a slice", "float32", [WIDE, 771], 0, lambda m, x, y: _assigned(x, np.s_[3:, 1::2], y)),
    ],
    "scatter": [
        Case("store", "float32", [LONG, 500_009], 0,
             lambda m, x, y: _assigned(x, np.arange(y.size) * 1009 % LONG, y)),
        Case("few bins", "float32 int64", [251, LONG], 1024, partial(_updated, "add")),
        Case("many bins", "float32 float64 int32", [300_007, 500_009], 16, partial(_updated, "add")),
        Case("maximum", "int16", [1009, 500_009], 0, partial(_updated, "maximum")),
        Case("in order", "int32", [5003, 20_011], 0,
             lambda m, x, y: _updated("floor_divide", m, x, y >> 29 | 1)),
    ],
    "scan": [
        Case("one long line", "float32 int32", [LONG], 2048, lambda m, x: m.cumsum(x)),
        Case("rows", "float64 int8", [WIDE], 256, lambda m, x: m.cumsum(x, axis=1)),
        Case("columns", "float32", [WIDE], 256, lambda m, x: m.cumsum(x, axis=0)),
    ],
    "segments": [
        Case("one long line", "float32 int32", [LONG], 2048,
             lambda m, x: m.add.reduceat(x, _positions(101, LONG))),
        Case("columns", "int16", [WIDE], 0, lambda m, x: m.maximum.reduceat(x, _positions(23, WIDE[0]))),
    ],
    "stencil": [
        Case("weights", "float32 float64", [WIDE], 64,
             lambda m, x: ndimage.correlate(x, np.ones((3, 5)), mode="wrap"), lambda x: _boxes(x).sum(-1)),
        Case("median", "float32 uint8", [(331, 543)], 0,
             lambda m, x: ndimage.median_filter(x, (3, 5), mode="wrap"),
             lambda x: np.sort(_boxes(x))[..., 7]),
    ],
    "sort": [
        Case("short rows", "float32", [(10_007, 23)], 0, _sorted),
        Case("positions in short rows", "float32", [(10_007, 23)], 0, _order),
        Case("rows", "int16", [(211, 1543)], 0, _order),
        Case("values of rows", "float32 int64", [(211, 1543)], 0, _sorted),
        Case("one long row", "float32 int64", [LONG // 2], 0, _sorted),
        Case("wide keys", "int64 float64", [LONG], 0, _sorted),
        Case("positions in a long row", "float32", [LONG // 4], 0, _order),
        Case("columns", "uint8", [(1031, 67)], 0, lambda m, x: m.sort(x, axis=0)),
        Case("largest of rows", "float32", [(3, 100_003)], 0, lambda m, x: _order(m, x)[:, -9:].copy()),
        Case("one rank of rows", "float32", [(3, 100_003)], 0, lambda m, x: m.sort(x)[:, 30_000].copy()),
        Case("medians", "float32 float64", [(3, 100_003)], 0, lambda m, x: m.median(x, axis=1)),
    ],
    "matmul": [
        Case("matrices", "float32 float64 float16 complex64 int32", [(517, 389), (389, 643)], 256, _product),
        Case("an update", "float64 complex128", [(264, 136), (200, 136), (264, 200)], 256,
             lambda m, a, b, c: c - a @ b.T),
        Case("small matrices", "float16", [(264, 136), (136, 200)], 128, _product),
        Case("large matrices", "float32 bfloat16", [(1160, 1032), (1032, 1096)], 512, _product),
        Case("transposed, with a bias", "float32", [(389, 517), (643, 389), 643], 256,
             lambda m, a, b, bias: m.maximum(a.T @ b.T + bias, 0)),
        Case("long sums", "float32 float16", [(24, 50_024), (50_024, 40)], 2048, _product),
        Case("a stack", "float32", [(101, 33, 47), (101, 47, 29)], 64, _product),
        Case("by a vector", "float32", [WIDE, WIDE[1]], 256, _product),
    ],
    "fft": [
        Case("rows", "complex64 complex128", [(1031, 1024)], 64, lambda m, x: m.fft.fft(x)),
        Case("one long line", "complex64", [3**4 * 5**3 * 7**2], 64, lambda m, x: m.fft.ifft(x)),
        Case("prime length", "complex64", [(7, 10_007)], 128, lambda m, x: m.fft.fft(x)),
        Case("real, padded", "float32", [(243, 601)], 64, lambda m, x: m.fft.rfft2(x, (243, 630))),
        Case("long rows", "complex64", [(37, 16_384)], 64, lambda m, x: m.fft.fft(x)),
        Case("a filter", "float32", [(1031, 600), 600], 128,
             lambda m, x, window: m.fft.irfft(m.fft.rfft(x * window) * window[:301]) + x),
    ],
    "linalg": [
        Case("solve", "float32 float64", [(131, 131), (131, 37)], 512, _solved),
        Case("solve a stack", "complex64", [(5003, 5, 5), (5003, 5, 3)], 512, _solved),
        Case("determinant", "float32", [(211, 29, 29)], 512, lambda m, x: m.linalg.det(_invertible(m, x))),
        Case("cholesky", "float32", [(131, 131)], 512, _cholesky),
        Case("blocked det", "float32", [(3, 67, 67)], 512, lambda m, x: m.linalg.det(_invertible(m, x))),
        Case("factors of LU", "float32", [(67, 67)], 512,
             lambda m, x: lu_factor(m.triu(_invertible(m, x)[::-1])[::-1], check_finite=False)[0],
             lambda x: np.triu(_invertible(np, x)[::-1])),
        Case("triangular", "float32", [(67, 67), (67, 37)], 512,
             lambda m, a, b: solve_triangular(a / 16, b, unit_diagonal=True, check_finite=False),
             lambda a, b: np.linalg.solve(np.triu(a / 16, 1) + np.eye(67), b)),
        Case("qr", "float32", [(601, 67)], 512, lambda m, x: tuple(m.linalg.qr(x))),
        Case("reflectors of a stack", "complex64", [(211, 13, 7)], 512, lambda m, x: m.linalg.qr(x, "raw")),
        Case("eigh of a stack", "float32", [(5003, 3, 3)], 512, _positive_part),
        Case("svd", "float32", [(211, 67)], 2048, _polar_factors),
    ],
    "random": [
        Case("bits", "uint64", [], 0,
             lambda m: m.random.default_rng(1).integers(1 << 64, size=500_009, dtype="uint64"),
             partial(_philox, 500_009)),
        Case("distributions", "float32", [], 0, _moments, lambda: (0, 10, 25, 25)),
    ],
}
# fmt: on

CHECKS = [
    Check(family, f"{case.name}, {dtype}", partial(_run, case, dtype))
    for family, cases in CASES.items()
    for case in cases
    for dtype in case.dtypes.split()
]
