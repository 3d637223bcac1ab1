"""The rows of the array benchmark: programs as a NumPy user writes them, their sizes and their targets."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

from harness import Target, at_most, speedup

SIZES = ("usual", "odd", "tenfold", "tiny")
Size = tuple[int, ...]


class Workload(NamedTuple):
    name: str
    program: Callable  # (xp, *inputs), which gives an array or a tuple of them.
    inputs: Callable  # (*size), which gives NumPy arrays.
    cpu_sizes: tuple[Size, ...]  # In the order of SIZES. It is empty for a row that is only for GPUs.
    gpu_sizes: tuple[Size, ...]
    cpu_targets: Mapping[str, Target]
    gpu_targets: Mapping[str, Target]
    tolerance: float = 1e-5  # The limit on the largest error divided by the largest element of the reference.
    traffic: int = 0  # How many arrays must be read or written, for rows that are compared with a copy.
    peak: Callable[..., int] = lambda *size: int(np.prod(size))  # The elements of NumPy's largest array.


@lru_cache(maxsize=2)
def _random(shape, seed=0):
    return np.random.default_rng(seed).random(shape, "float32")


def one_array(*shape):
    return (_random(shape),)


def two_arrays(*shape):
    return _random(shape), _random(shape, 1)


def matrices(dtype):
    return lambda m, k, n: ((_random((m, k)) - 0.5).astype(dtype), (_random((k, n), 1) - 0.5).astype(dtype))


def with_weights(rows, columns):
    return _random((rows, columns)), *np.random.default_rng(1).random((2, columns), "float32")


def options(count):
    price, strike, years = np.random.default_rng(0).random((3, count), "float32")
    return 5 + 25 * price, 1 + 99 * strike, 0.25 + 9.75 * years


def bodies(count):
    rng = np.random.default_rng(0)
    return *rng.standard_normal((2, count, 3), "float32"), rng.random(count, "float32")


def clusters(count, features=8, groups=16):
    """Return points in clusters that are so far apart that rounding cannot change any point's cluster."""
    rng = np.random.default_rng(0)
    centres = 10 * rng.standard_normal((groups, features), "float32")
    points = centres[rng.integers(0, groups, count)] + rng.standard_normal((count, features), "float32")
    return points, centres + 0.5, np.arange(groups, dtype="int32")


def chain(xp, a, b):
    return (a * b + a) * 2 - xp.exp(-b)


def softmax(xp, a):
    e = xp.exp(a - xp.max(a, axis=1, keepdims=True))
    return e / xp.sum(e, axis=1, keepdims=True)


def layer_norm(xp, a, weight, bias):
    centred = a - xp.mean(a, axis=1, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred * centred, axis=1, keepdims=True) + 1e-5) * weight + bias


def matmul(xp, a, b):
    return a @ b


HEAT_STEPS = 10


def laplacian(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


def heat(xp, start):
    u = xp.copy(start)
    for _ in range(HEAT_STEPS):
        u[1:-1, 1:-1] += 0.2 * laplacian(u)
    return u


def black_scholes(xp, price, strike, years, rate=0.02, volatility=0.3):
    def normal_cdf(d):  # Abramowitz and Stegun, 26.2.17.
        k = 1 / (1 + 0.2316419 * xp.abs(d))
        series = k * (
            0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429)))
        )
        tail = 0.3989422804014327 * xp.exp(-0.5 * d * d) * series
        return xp.where(d > 0, 1 - tail, tail)

    spread = volatility * xp.sqrt(years)
    d = (xp.log(price / strike) + (rate + 0.5 * volatility**2) * years) / spread
    first, second, discounted = normal_cdf(d), normal_cdf(d - spread), strike * xp.exp(-rate * years)
    return price * first - discounted * second, discounted * (1 - second) - price * (1 - first)


def n_body(xp, position, velocity, mass, steps=2, dt=1e-3):
    for _ in range(steps):
        apart = position[None, :, :] - position[:, None, :]
        squared = xp.sum(apart * apart, axis=2) + 0.01
        pull = mass / (squared * xp.sqrt(squared))
        velocity = velocity + dt * xp.sum(apart * pull[:, :, None], axis=1)
        position = position + dt * velocity
    return position, velocity


def k_means(xp, points, centres, labels, steps=3):
    for _ in range(steps):
        nearest = xp.argmin(xp.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=2), axis=1)
        members = xp.astype(nearest[:, None] == labels[None, :], points.dtype)
        centres = members.T @ points / xp.sum(members, axis=0)[:, None]
    return centres


def _lines(usual, odd, tenfold, tiny):
    return (usual,), (odd,), (tenfold,), (tiny,)


def _cubes(usual, odd, tenfold):
    return (usual,) * 3, odd, (tenfold,) * 3, (48, 40, 56)


_GRIDS = (
    ((4096, 2048), (4099, 2039), (40960, 2048), (33, 65)),
    ((16384, 4096), (16381, 4099), (163840, 4096), (33, 65)),
)
_FLAT = tuple(tuple((rows * columns,) for rows, columns in sizes) for sizes in _GRIDS)
_SORTS = (_lines(1 << 22, 4_190_209, 10 << 22, 5000),) * 2
# Ten times the elements.
_CPU_PRODUCTS, _GPU_PRODUCTS = _cubes(1024, (1021, 1031, 1019), 3238), _cubes(4096, (4093, 4099, 4091), 12952)
_PLATES = (
    ((2048, 2048), (2039, 2053), (20480, 2048), (33, 65)),
    ((8192, 8192), (8191, 8209), (81920, 8192), (33, 65)),
)
_OPTIONS = _lines(1 << 22, 4_190_209, 10 << 22, 999), _lines(1 << 24, 16_777_259, 10 << 24, 999)
_BODIES = _lines(1024, 1031, 3238, 50), _lines(8192, 8191, 25905, 50)
_POINTS = _lines(1 << 16, 65_521, 10 << 16, 999), _lines(1 << 19, 524_309, 10 << 19, 999)

_CHAIN = (
    {"NumPy": speedup(8), "numexpr": speedup(1)},
    {"copy": speedup(0.9), "PyTorch": speedup(4), "torch.compile": at_most(1.05)},
)
_ROWS = {"NumPy": speedup(5)}, {"copy": speedup(0.85), "PyTorch": speedup(1)}
_SUMS = {"PyTorch": at_most(1.1)}
_TRANSPOSE = {"NumPy": speedup(3)}, {"copy": speedup(0.8)}
_CUMSUM = {"NumPy": speedup(1.5)}, {"CuPy": speedup(1)}
_SORT = {"NumPy": speedup(0.5)}, {"CuPy": at_most(2)}
_SINGLE = {"NumPy": speedup(0.8), "CLBlast": speedup(5)}, {"PyTorch": speedup(0.85), "CLBlast": speedup(1)}
_HALF = {}, {"PyTorch": speedup(0.8)}
_PROGRAMS = {"NumPy": speedup(3)}, {"CuPy": speedup(2)}

EVERY_ROW = {"unfused": speedup(1), "PyOpenCL": speedup(1), "tinygrad": speedup(1)}


def _product(name, dtype, cpu_sizes, targets, tolerance):
    sizes = cpu_sizes, _GPU_PRODUCTS
    return Workload(name, matmul, matrices(dtype), *sizes, *targets, tolerance, peak=lambda m, k, n: m * n)


WORKLOADS = [
    Workload("chain", chain, two_arrays, *_GRIDS, *_CHAIN, traffic=3),
    Workload("softmax", softmax, one_array, *_GRIDS, *_ROWS, traffic=2),
    Workload("layer-norm", layer_norm, with_weights, *_GRIDS, *_ROWS, traffic=2),
    Workload("sum", lambda xp, a: xp.sum(a), one_array, *_GRIDS, {"NumPy": speedup(1.5)}, _SUMS),
    Workload("column-sum", lambda xp, a: xp.sum(a, axis=0), one_array, *_GRIDS, {"NumPy": speedup(1)}, _SUMS),
    Workload("transpose", lambda xp, a: xp.ascontiguousarray(a.T), one_array, *_GRIDS, *_TRANSPOSE, 0, 2),
    Workload("cumsum", lambda xp, a: xp.cumsum(a, axis=0), one_array, *_FLAT, *_CUMSUM),
    Workload("sort", lambda xp, a: xp.sort(a), one_array, *_SORTS, *_SORT, 0),
    _product("matmul", np.float32, _CPU_PRODUCTS, _SINGLE, 2e-5),
    _product("matmul-float16", np.float16, (), _HALF, 2e-3),
    _product("matmul-bfloat16", ml_dtypes.bfloat16, (), _HALF, 1e-2),
    Workload("heat", heat, one_array, *_PLATES, *_PROGRAMS),
    Workload("black-scholes", black_scholes, options, *_OPTIONS, *_PROGRAMS, peak=lambda count: 3 * count),
    Workload("n-body", n_body, bodies, *_BODIES, *_PROGRAMS, 1e-4, peak=lambda count: 3 * count * count),
    Workload("k-means", k_means, clusters, *_POINTS, *_PROGRAMS, 1e-4, peak=lambda count: 128 * count),
]
