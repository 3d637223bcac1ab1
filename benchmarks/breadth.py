"""Everyday calls of NumPy's functions, beside CuPy on a GPU and NumPy on a CPU.

Each call is forced and waited for, and its result must agree with the peer's. A wrong row is not timed, and
makes the script exit with 1. The geometric mean is over the 45 main rows, and leaves out those marked with +.
With --odd, a GPU's targets are a fifth lower, and Fourier transforms have no prime factors but 3, 5 and 7.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

import clcore.array as ours
import harness
from peers import as_tuple, peer_of

CPU_EACH, CPU_MEAN, GPU_MEAN = 0.7, 2, 1.6
# The greatest error, as a share of the greatest element. Integers must be equal.
TOLERANCES = {"float32": 2e-4, "complex64": 2e-4, "float64": 1e-9, "complex128": 1e-9}


class WrongResult(Exception):
    pass


class Row(NamedTuple):
    name: str
    call: Callable  # It takes the library, and then the inputs.
    inputs: Callable  # It gives them as NumPy arrays.
    target: float | None = None  # On a GPU, as times CuPy's speed.
    unique: Callable = lambda *results: results  # What any right answer has, whatever signs it chose.


class Data:
    """Random inputs. An extent that is a power of two above 16 is made odd, if `odd`."""

    def __init__(self, odd):
        self.odd, self.random = odd, np.random.default_rng(0)

    def extent(self, n):
        return n - n // 32 | 1 if self.odd and n > 16 and n.bit_count() == 1 else n

    def smooth(self, n):
        """The extent of a Fourier transform."""
        odd = [3**a * 5**b * 7**c for a in range(9) for b in range(6) for c in range(5)]
        return min(odd, key=lambda each: abs(each - n)) if self.odd else n

    def floats(self, dtype, *shape):
        shape, part = [self.extent(n) for n in shape], np.finfo(dtype).dtype
        real = self.random.random(shape, part)
        return real if part == dtype else real + 1j * self.random.random(shape, part)

    def integers(self, high, *shape, dtype="int64"):
        return self.random.integers(self.extent(high), size=[self.extent(n) for n in shape], dtype=dtype)

    def definite(self, *shape):
        """Symmetric matrices whose diagonals dominate."""
        a = self.floats("float64", *shape, shape[-1])
        return a + a.mT + 2 * a.shape[-1] * np.eye(a.shape[-1])


def product(xp, a, b):
    return a @ b


def attention(xp, queries, keys, values):
    scores = queries @ keys.transpose(0, 2, 1) / 8
    weights = xp.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ values


def added_at(xp, values, positions):
    totals = xp.zeros_like(values, shape=1 << 16)
    xp.add.at(totals, positions, values)
    return totals


def masked_copy(xp, a):
    a = a.copy()
    a[a > 0.5] = 0
    return a


def laplacian(xp, a):
    return xp.roll(a, 1, 0) + xp.roll(a, -1, 0) + xp.roll(a, 1, 1) + xp.roll(a, -1, 1) - 4 * a


def brightest(xp, image):
    return (image.astype("float32") * 1.2).clip(0, 255).astype("uint8").max(-1)


def named(path, *arguments, **options):
    """A call of the function at this path in a library, with these arguments after the inputs."""
    return lambda xp, *inputs: attrgetter(path)(xp)(*inputs, *arguments, **options)


def of_qr(q, r):
    return abs(r), q @ r


def of_eigh(values, vectors):
    return values, vectors * values[..., None, :] @ vectors.mT


def of_svd(u, values, vh):
    return values, u * values[..., None, :] @ vh


def rows(data, n, m, huge):
    """The table, for vectors of `n` elements, matrices of side about `m`, and a matrix of side `huge`."""
    f, d, c, z = (partial(data.floats, dtype) for dtype in ("float32", "float64", "complex64", "complex128"))
    i, definite, smooth = data.integers, data.definite, data.smooth
    solve, inv, qr, eigh = (named(f"linalg.{name}") for name in ("solve", "inv", "qr", "eigh"))
    svd, tall = named("linalg.svd", full_matrices=False), (16 * m, min(256, m))
    # fmt: off
    return [
        Row("matmul float64", product, lambda: (d(2 * m, 2 * m), d(2 * m, 2 * m)), 0.85),
        Row("+ matmul complex128", product, lambda: (z(m, m), z(m, m)), 0.85),
        Row("matmul complex64", product, lambda: (c(m, m), c(m, m))),
        Row("matmul batched 32x32", product, lambda: (f(n >> 10, 32, 32), f(n >> 10, 32, 32))),
        Row("matmul batched 3x3", product, lambda: (f(n >> 4, 3, 3), f(n >> 4, 3, 3))),
        Row("matmul tall a.T @ a", lambda xp, a: a.T @ a, lambda: f(n >> 6, 64)),
        Row("matmul 512", product, lambda: (f(512, 512), f(512, 512))),
        Row("matvec", product, lambda: (d(2 * m, 2 * m), d(2 * m))),
        Row("+ matrix times vector, huge", product, lambda: (d(huge, huge), d(huge)), 0.95),
        Row("+ vector times matrix, huge", product, lambda: (d(huge), d(huge, huge)), 0.95),
        Row("attention", attention, lambda: (f(16, m, 64), f(16, m, 64), f(16, m, 64))),
        Row("einsum ijk,ikl,il->ij", lambda xp, *a: xp.einsum("ijk,ikl,il->ij", *a, optimize=True),
            lambda: (f(m, 64, 64), f(m, 64, 64), f(m, 64))),
        Row("solve", solve, lambda: (definite(2 * m), d(2 * m)), 0.5),
        Row("inv", inv, lambda: definite(m), 0.5),
        Row("cholesky", named("linalg.cholesky"), lambda: definite(2 * m), 0.5),
        Row("qr", qr, lambda: d(2 * m, m // 2), 0.4, of_qr),
        Row("lstsq", lambda xp, a, b: xp.linalg.lstsq(a, b, rcond=None)[0],
            lambda: (d(*tall), d(tall[0])), 0.4),
        Row("eigh", eigh, lambda: (lambda a: a @ a.T + len(a) * np.eye(len(a)))(d(m, m)), 0.25, of_eigh),
        Row("svd tall", svd, lambda: d(*tall), 0.25, of_svd),
        Row("solve batched 8x8", solve, lambda: (definite(n >> 8, 8), d(n >> 8, 8, 1)), 1),
        Row("eigh batched 3x3", eigh, lambda: (lambda a: a + a.mT)(d(min(n, 1 << 14), 3, 3)), 1, of_eigh),
        Row("+ svd batched 3x3", svd, lambda: d(min(n, 1 << 14), 3, 3), 1, of_svd),
        Row("+ qr batched 8x8", qr, lambda: d(min(n, 1 << 12), 8, 8), 1, of_qr),
        Row("+ det batched 8x8", named("linalg.det"), lambda: d(n >> 8, 8, 8), 1),
        Row("+ inv batched 8x8", inv, lambda: definite(n >> 8, 8), 1),
        Row("fft batched", named("fft.fft"), lambda: c(n >> 10, smooth(1024)), 0.9),
        Row("rfft2", named("fft.rfft2"), lambda: f(*[smooth(2 * m)] * 2), 0.9),
        Row("fftn", named("fft.fftn"), lambda: c(*[smooth(m // 8)] * 3)),
        Row("argsort", lambda xp, a: a[xp.argsort(a)], lambda: f(n), 0.95),
        Row("sort float64", named("sort"), lambda: d(n), 0.95),
        Row("sort rows", named("sort"), lambda: f(n >> 7, 128)),
        Row("median", named("median"), lambda: f(n), 2),
        Row("median of 9", named("median", axis=0), lambda: f(9, n >> 3)),
        Row("top 10 of rows", lambda xp, a: xp.sort(xp.partition(a, 10, axis=1)[:, :10]),
            lambda: f(256, n >> 8), 2),
        Row("unique", named("unique"), lambda: i(1 << 20, n), 0.95),
        Row("searchsorted", named("searchsorted"), lambda: (np.sort(f(1 << 20)), f(n))),
        Row("histogram", lambda xp, a: xp.histogram(a, 256, (0, 1))[0], lambda: f(n)),
        Row("bincount weights", named("bincount"), lambda: (i(1000, n), d(n))),
        Row("add.at", added_at, lambda: (f(n), i(1 << 16, n)), 0.95),
        Row("gather", lambda xp, a, positions: a[positions], lambda: (f(n), i(n, n)), 0.95),
        Row("a[mask]", lambda xp, a: a[a > 0.5], lambda: f(n)),
        Row("a[mask] = 0", masked_copy, lambda: f(n)),
        Row("convolve 101", named("convolve", "same"), lambda: (f(n), f(101)), 2),
        Row("interp", named("interp"), lambda: (d(n), np.sort(d(4096)), d(4096))),
        Row("cumsum axis 0", named("cumsum", 0), lambda: f(2 * m, 2 * m)),
        Row("std axis 0", named("std", 0), lambda: f(n >> 6, 64)),
        Row("roll stencil", laplacian, lambda: f(2 * m, 2 * m)),
        Row("pad, gradient", lambda xp, a: xp.hypot(*xp.gradient(xp.pad(a, 2, "reflect"))),
            lambda: f(2 * m, 2 * m)),
        Row("stack 64", lambda xp, a: xp.stack([a * k for k in range(64)], -1), lambda: f(n >> 6)),
        Row("sin, cos float64", lambda xp, a: xp.sin(a) * xp.cos(a), lambda: d(n)),
        Row("uint8 image", brightest, lambda: i(255, 2 * m, 2 * m, 3, dtype="uint8")),
        Row("float(a.sum()), small", lambda xp, a: float(a.sum()), lambda: f(1000)),
    ]
    # fmt: on


def check(row, found, expected):
    for mine, theirs in zip(row.unique(*found), row.unique(*expected), strict=True):
        if mine.shape != theirs.shape:
            raise WrongResult(f"its shape is {mine.shape}, and the peer's is {theirs.shape}")
        error, scale = abs(mine * 1.0 - theirs).max(), abs(theirs).max()
        # A Python float may hold a float32's value.
        if not error <= TOLERANCES.get(mine.dtype.name if mine.ndim else "float32", 0) * scale:
            raise WrongResult(f"it is off by {error:.3g}, among values of up to {scale:.3g}")


def compare(bench, peer, row):
    """The row's times, once its result has been checked."""
    inputs = as_tuple(row.inputs())
    mine, theirs = [ours.asarray(a, device=bench.queue) for a in inputs], [peer.upload(a) for a in inputs]

    def run_ours():
        results = as_tuple(row.call(ours, *mine))
        if type(results[0]) is not float:  # A Python number has been waited for.
            ours.evaluate(*results)
            ours.synchronize(bench.queue)
        return results

    def run_theirs():
        results = as_tuple(row.call(peer.xp, *theirs))
        if type(results[0]) is not float:
            peer.wait()
        return results

    found = [
        ours.to_numpy(each) if isinstance(each, ours.ndarray) else np.asarray(each) for each in run_ours()
    ]
    check(row, found, [peer.download(each) for each in run_theirs()])
    cleanup = harness.wait_until_idle if peer.xp is np and bench.options.effort else lambda: None
    return bench.time_repeated({"clcore": run_ours, peer.name: run_theirs}, cleanup=cleanup, seconds=0.3)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", nargs="*", help="run only the rows whose names contain one of these")
    parser.add_argument("--odd", action="store_true", help="use odd sizes")
    parser.add_argument("--tiny", action="store_true", help="use tiny sizes, to check the benchmark")
    with harness.Bench(__doc__, parser) as bench:
        options, peer = bench.options, peer_of(bench)
        sizes = (1 << 24, 2048, 1 << 14) if peer.name == "CuPy" else (1 << 21, 512, 1 << 12)
        table = rows(Data(options.odd), *((1 << 14, 32, 128) if options.tiny else sizes))
        chosen = [row for row in table if any(part in row.name for part in options.rows or [""])]
        if not chosen:
            parser.error(f"no such row. The rows are: {'; '.join(row.name for row in table)}")

        def targets(on_cpu, on_gpu):
            factor = on_gpu and on_gpu * (0.8 if options.odd else 1) if bench.is_gpu else on_cpu
            applies = factor and not options.tiny and bench.is_gpu == (peer.name == "CuPy")
            return {peer.name: harness.speedup(factor)} if applies else None

        counted, wrong = [], []
        for row in chosen:
            try:
                times = compare(bench, peer, row)
            except WrongResult as reason:
                print(f"{row.name} is WRONG: {reason}", flush=True)
                wrong.append(row.name)
                continue
            bench.report(row.name, times, targets(CPU_EACH, row.target))
            counted += [] if row.name.startswith("+") else [times]
        if counted:
            means = {name: statistics.geometric_mean(each[name] for each in counted) for name in counted[0]}
            goal = targets(CPU_MEAN, GPU_MEAN) if chosen == table and not wrong else None
            bench.report(f"geometric mean of {len(counted)}", means, goal)
    if wrong:
        sys.exit(f"Wrong: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
