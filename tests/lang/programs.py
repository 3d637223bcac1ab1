"""Loop programs, each with its arguments, that Python on NumPy's arrays gives the right answers for."""

import cmath
import math
from collections import namedtuple

import ml_dtypes
import numpy as np

import clcore as cl
from clcore import lang

_random = np.random.default_rng(0)
V, W = _random.normal(size=(2, 37))
M = _random.normal(size=(21, 37))
S = _random.normal(size=(19, 19)) + 19 * np.eye(19)
T = _random.normal(size=(3, 5, 18))
Z = V + 1j * W
INTS = _random.integers(-20, 20, 37)
PICKS = _random.integers(-37, 37, 25)
BYTES = _random.integers(0, 256, 37).astype("uint8")
Particle = namedtuple("Particle", "position mass")
STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0))
PROGRAMS = {}


def program(*arguments, ulps=0):
    def register(function):
        PROGRAMS[function.__name__] = function, arguments, ulps
        return function

    return register


# Control


@program(INTS)
def breaks_continues_and_else(a):
    found = total = 0
    for i in range(a.size):
        if a[i] % 3 == 0:
            continue
        for j in range(i):
            if a[j] == a[i]:
                found += 1
                break
            if j > 20:
                continue
            total += j
        else:
            total -= 100
            if i > 33:
                break
            continue
        total += 1000
    else:
        total = -1
    return found, total, i


@program(27, 1000)
def while_with_else(n, most):
    steps = 0
    while n != 1:
        if steps == most:
            break
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    else:
        most = -most
    return n, steps, most


@program(M, 1.9)
def return_from_two_loops(m, least):
    for i, row in enumerate(m):
        for j, x in enumerate(row, 100):
            if x > least:
                return i, j, x
    return None


@program(M, 99.0)
def no_return_after_all(m, least):
    for row in m:
        for x in row:
            if x > least:
                return x
    return "none"


@program(V, W[:30], INTS)
def zip_reversed_and_steps(a, b, c):
    total = 0.0
    for k in range(-3, 4):
        for (x, y), n in zip(zip(a, b), reversed(c)):  # noqa: B905
            total += x * y - n
        if k:
            for i in range(5 * k, -7, k - 4 if k < 2 else k):
                total += a[i]
    return total


@program(INTS)
def tuples_swap_and_unpack(a):
    x, y = 0, 1
    best = (0, (0.5, -1))
    for i in range(a.size):
        x, y = y, (x + y) % 1000
        for di, dj in STEPS:
            a[i] += di * x + dj * STEPS[i % 4][1]
        q, r = divmod(a[i], 7)
        if (q, r) != (0, 0) and q > best[0]:
            best = (int(q), (r / 2, i))
    return x, y, best


@program(INTS, V)
def short_circuits_guard_indices(a, v):
    out = np.zeros_like(v)
    for i in range(-2, a.size + 2):
        if 0 <= i < a.size > 3 and (i + 1 >= a.size or a[i + 1] > 0):
            out[i] = (a[i] and v[i]) or -1.0
        elif not (i < 0 or i >= a.size) and a[i] in (1, 2, 3, -4) and i not in a:
            out[i] = 7
    return out


def _clamped(x, low=-0.5, *, high):
    if x < low:
        return low
    for _ in range(2):
        if x > high:
            return high
    return x


def _scale(row, factor, weights=BYTES):
    row *= factor * weights[1]


@cl.jit
def _first_positive(row):
    for j in range(len(row)):
        if row[j] > 0:
            return j
    return -1


@program(M)
def calls(m):
    for i in range(m.shape[0]):
        _scale(m[i], _clamped(m[i, _first_positive(m[i])], high=0.75))
        m[i, 0] = _clamped(*(m[i, 1], -1.0), high=1.0)


@program(V)
def a_value_from_the_last_turn(v):
    for i in range(v.size):
        if i > 0 and previous > v[i]:  # noqa: F821
            v[i] = 0
        previous = v[i]
    return previous


@program(V, None, "sum")
def constant_arguments_choose_branches(v, weights, mode):
    total = 0.0
    for i in range(v.size):
        if weights is not None:
            total += weights[i, 0]
        elif mode == "sum" and v.ndim == 1 and isinstance(v[i], np.floating):
            total += v[i]
    return total


@program(Particle(M, V[:21]), [2, 3], slice(1, None, 2), range(2, 9, 3))
def containers_as_arguments(particles, factors, part, turns):
    for i in turns:
        particles.position[i, part] *= particles.mass[i] * factors[i % 2]


@program(V, INTS, ())
def any_iterable_of_the_outermost_loop(v, n, nothing):
    for rank, i in enumerate(np.argsort(v)[::-1]):
        n[i] = rank
        for x in nothing:
            n[i] = x
        for array in (v, n):
            array[i] += 1


@program(V, 1)
def errors_in_turns_that_skip_them(v, first):
    for i in range(v.size):
        for k in range(3):
            if first <= k < first + 1:
                v[i] += math.log(k) + 1 / k + (8 >> k - 1) + STEPS[k + 2][0]


# Numbers


@program(V.astype("float32"), BYTES, INTS.astype("int16"))
def python_numbers_are_weak(f, u, s):
    total, count, wrapped, best = 0.0, 0, 0, -1
    for i in range(f.size):
        total += f[i] * 0.1 + i
        count += s[i] > 0
        wrapped += u[i]
        if u[i] > best and u[i] != 300:
            best = int(u[i])
        last = u[i] + s[i], s[i] / 2, u[i] * f[i], s[i] * 1.5, (i > 3) + (i > 4), -(i > 2), s[i] << 14
    return total, count, wrapped, best, last


@program(BYTES)
def a_hash_in_uint64(data):
    h = np.uint64(14695981039346656037)
    for b in data:
        h = (h ^ b) * 1099511628211
        if h > 1 << 63 and h > -1:
            h ^= h >> 29
    return h


@program(BYTES)
def hashes_in_pythons_ints(data):
    h = x = 2166136261
    for b in data:
        h = (h * 0x9E3779B97F4A7C1 + (int(b) << 60) ^ h) & 0xFFFFFFFFFFFF
        x = (6364136223846793005 * x + h) % 2**48
    return h, x


@program(INTS)
def integer_arithmetic(a):
    out = np.zeros_like(a, shape=(a.size, 12))
    for i in range(a.size):
        n = int(a[i])
        out[i, :6] = n // 7, n % -7, n**3, abs(n) ** (i % 4), ~n & 0xFF, round(n / 4)
        out[i, 6:] = (
            math.gcd(n, 12),
            math.lcm(n, 4, 6),
            math.isqrt(n * n * 10**15 + i),
            min(n, 3, i),
            max((n, 0)),
            n >> 2,
        )
    return out


@program(np.abs(V) / 4 + 0.01, ulps=16)
def the_math_module(v):
    out = np.zeros_like(v, shape=(v.size, 24))
    for i, x in enumerate(v):
        out[i, :6] = math.sqrt(x), math.exp(x), math.log(x), math.log(x, 3), math.asin(x), math.tanh(x)
        out[i, 6:11] = math.hypot(x, i, 2), math.atan2(x, -i), math.erf(x), math.gamma(x), math.pow(x, 1.7)
        out[i, 11:16] = (
            math.floor(-9 * x),
            math.ceil(9 * x),
            math.fmod(i, 0.75),
            math.isnan(x),
            math.degrees(x),
        )
        out[i, 16:20] = *math.frexp(x), *math.modf(9 * x)
        out[i, 20:] = (
            math.ldexp(x, i % 5),
            math.isclose(x, x + 1e-12),
            round(float(x), 2),
            2**-3 * i + i**-2.0 if i else math.pi,
        )
    return out


@program(Z, Z.astype("complex64"), ulps=32)
def complex_numbers(z, small):
    total = 0j
    for i in range(z.size):
        total = total * 0.5 + cmath.exp(z[i]) / cmath.sqrt(z[i]) + cmath.rect(*cmath.polar(z[i])) + z[i] ** 2
        small[i] = small[i].conjugate() * 2 + complex(z[i].imag, abs(small[i])) - total.real
        if i % 9 == 0:
            z[i:] = z[i:][::-1] * 1j
            z.imag[:i] += z.real[:i]
    return total, np.vdot(z, z)


@program(V.astype("float16"), W.astype(ml_dtypes.bfloat16), V > 0)
def half_floats_and_bools(h, b, mask):
    flag = False
    for i in range(h.size):
        h[i] = h[i] * h[i - 1] + 0.25
        b[i] = b[i] * b[i] - b[i - 1]
        flag ^= mask[i]
        mask[i] = not mask[i] or mask[i - 1] + flag
    return flag


@program(V, INTS.astype("int32"), ulps=8)
def ufuncs_on_numbers(v, n):
    for i in range(v.size):
        v[i] = (
            np.where(n[i] > 0, np.arctan2(v[i], n[i]), np.clip(v[i], -0.5, 0.5))
            + np.sqrt(i)
            + np.deg2rad(v[i])
        )
        v[i] += (
            np.float32(v[i]) ** 2 + np.sign(n[i]) + np.round(v[i], 1) + np.finfo(v.dtype).eps + np.sinc(v[i])
        )
        n[i] = np.maximum(n[i], -3) + np.bitwise_count(n[i]) + np.iinfo(np.int8).max + n.dtype.type(v[i])


# Slices


@program(V)
def overlapping_slices(a):
    for k in range(1, 9):
        a[k:] += a[:-k]
        a[:-k] = a[k:]
        a[: 4 * k] -= np.flip(a[: 4 * k]) / 2
        a[::k] *= a[0:1]
        a[:5], a[5:10] = a[5:10] + 1, a[:5] * 2


@program(INTS)
def every_kind_of_slice(a):
    out = np.zeros_like(a, shape=(9, 9, 7))
    for i in range(9):
        for j in range(9):
            for step in range(-3, 4):
                part = a[(i - 4) * 12 : (j - 4) * 11 : step] if step else a[: j - 4 : -2]
                out[i, j, step] = part.size * 1000 + (part * np.arange(len(part))).sum()
    return out


@program(V, 2**63 - 1, -(2**63))
def the_largest_bounds(v, most, least):
    for i in cl.prange(most - 3, most):
        v[most - i] += 1
    for i in range(v.size):
        v[least:most] += v[i:most].size
        v[i // 2 : i] = v[least:most:most] * 2


@program(M, V, T)
def broadcasting(m, v, t):
    for i in range(1, 4):
        m[i:] += v[: 1 if i == 2 else v.size] * m[i - 1, :1]
        m[:i, None, :] = m[-i:, None, 3:4] - v
        t[..., i] = t[..., 0].T.T + t[0, :, i - 1]
        m[m > 2] = -1.0


@program(M, M.astype("float32"), INTS.astype("int8"), ulps=32)
def reductions(m, f, small):
    out = np.zeros_like(m, shape=(m.shape[0], 12))
    for i in range(1, m.shape[0]):
        row = m[i, : i + 10]
        out[i, :6] = row.sum(), np.prod(row), row.max(), min(row), row.argmax(), np.argmin(m[:i])
        out[i, 6:] = (
            row.mean(),
            row.std(ddof=1),
            np.linalg.norm(m[:, i]),
            (row > 2).any(),
            all(row > -2),
            sum(row),
        )
        last = f[:i].sum(), small[:i].sum(), small[:i].mean(), np.count_nonzero(small > i), f[i].var()
    return out, last


@program(T, ulps=16)
def reductions_along_axes(t):
    for i in range(t.shape[0]):
        t[i] -= t[i].mean(axis=0) + t[i].max(axis=-1, keepdims=True)
        t[i, :, 0] += t.sum(axis=(0, 2)) * t[i].argmax(1)


@program(S, V[:19], ulps=64)
def products(s, v):
    for i in range(1, 5):
        v[:] = s @ v / np.linalg.norm(v) / 19 + v[: 19 - i] @ s[i:] / 19
        s[i:, i:] -= np.outer(s[i:, i], s[i, i:]) / 400
        s[:3, :i] = np.dot(s[:3, 5:], s[5:, :i]) / 19 + np.cross(v[:3], s[i, :3])[:, None]


@program(V, PICKS, M, ulps=8)
def gathers_and_scatters(v, picks, m):
    for i in range(4):
        some = picks[i:]
        v[some] += v[some[::-1]] * 0.5
        m[some % 21, i] = v[some]
        m[:2, : some.size] = m[[i, -1]][:, some] + m[some // 2, some]


@program(V, W)
def arrays_swap(old, new):
    for _ in range(5):
        new[1:-1] = (old[:-2] + old[2:]) / 2
        old, new = new, old
    old[0] = 5
    return old


@program(V, S, ulps=16)
def temporaries_outlive_their_turn(v, s):
    x = v[:19]
    older = x
    for i in range(6):
        oldest, older = older, x
        x = s @ x / 19 + oldest
        change = x - older
        small = np.zeros(3)
        small[i % 3] = 1
        v[20:23] += small + np.array([change[0], i, 2.0])
    return x, older, small


def _doubled_after_clearing(row):
    row[:] = 0
    return 2.0


@program(M)
def operands_are_read_in_order(m):
    for i in range(1, 4):
        m[i - 1] = (m[i] + 1) * _doubled_after_clearing(m[i]) + m[i]


@program(S, ulps=64)
def cholesky(a):
    for i in range(a.shape[0]):
        for j in range(i):
            a[i, j] -= np.dot(a[i, :j], a[j, :j])
            a[i, j] /= a[j, j]
        a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])


@program(M)
def scalar_loops_between_slices(m):
    for i in range(1, m.shape[0]):
        m[i, 1:] += m[i - 1, :-1]
        for j in range(1, m.shape[1]):
            m[i, j] = (m[i, j] + m[i, j - 1]) / 4
        while m[i, 0] < 1:
            m[i, 0] += 0.5
        m[0] += m[i]


@program(S[0])
def a_product_reads_its_operands_in_order(v):
    for _ in range(v.size - 17):
        total = (v[:2] + 1) @ (v[2:4] + _doubled_after_clearing(v[:2]))
        v[:2] = 1
    return total


@program(Z[:32], np.abs(INTS).astype("int32"), ulps=64)
def sizes_from_data_and_from_while_loops(z, sizes):
    m = 2
    while m <= z.size:
        turns = np.exp(-2j * np.pi * np.arange(m // 2) / m)
        z[: m // 2] *= turns
        ones = np.ones(max(min(sizes[m % 37], z.size), 1))
        z[0] += ones.sum() + np.zeros(z.size // m).size
        m *= 2


# prange


@program(np.zeros(300, "int32"), np.int32([100]))
def the_bounds_of_a_prange_are_read_once(queue, count):
    with np.errstate(all="ignore"):
        for i in cl.prange(count[0]):
            mark: int = 1
            queue[i] = mark
            count[0] += 1
    return [i for i in range(2)]  # noqa: C416


@program(np.zeros(200, "int32"))
def symmetric_updates(forces):
    for i in cl.prange(forces.size):
        for j in range(i + 1, forces.size):
            forces[i] += j
            forces[j] -= 1


@program(np.zeros(37, "int32"), np.abs(INTS))
def masks_that_do_not_meet(out, labels):
    low, high, total = 99, -99, 0
    for k in cl.prange(20):
        out[labels == k] = k
        low, high, total = min(low, k), max(k, high), total + k + 1
    return low, high, total


@program(M, T)
def grids(m, t):
    out = np.zeros_like(m)
    for i, j in cl.prange(m.shape):
        if m[i, j] < 0:
            continue
        out[i, j] = m[i, j - 1] + i
    for index in cl.prange(t.shape):
        t[index] *= index[1]
    for i in cl.prange(m.shape[0] - 1, 2, -3):
        m[i, 0] = i
    return out


@program(_random.normal(size=5000), _random.integers(1, 99, 5000).astype("int32"), ulps=1024)
def parallel_reductions(v, n):
    total, count, least, most, bits, product = 10.0, 3, math.inf, 0, 0, 1.0
    for i in cl.prange(v.size):
        total -= v[i]
        if v[i] > 0:
            count = count + 1
        for j in range(2):
            least = min(least, v[i] + j)
        most = max(n[i], most)
        bits ^= i
        product *= 1 + v[i] / 1000
    return total, count, least, most, bits, product


@program(M, PICKS, ulps=16)
def parallel_rows_with_temporaries(m, picks):
    for i in cl.prange(picks[0] * 0 + m.shape[0]):
        deviations = m[i] - m[i].mean()
        m[i] = deviations[::-1] / np.abs(deviations).max()


@program(_random.integers(0, 5, 3000), _random.integers(0, 9, (3000, 3)))
def updates_that_meet(labels, rows):
    counts, sums, most = (np.zeros_like(rows, "int32", shape=shape) for shape in (5, (5, 3), 5))
    total = sums[0] * 0
    for i in cl.prange(labels.size):
        counts[labels[i]] += 1
        sums[labels[i]] -= rows[i]
        total += rows[i]
        lang.atomic_max(most, labels[i], i)
    return counts, sums, most, total


@program(V, W)
def time_steps_around_a_prange(old, new):
    names = []
    for step in range(3):
        for i in cl.prange(1, old.size - 1):
            new[i] = old[i - 1] + old[i + 1]
        old, new = new, old
        names.append(f"step {step}")
    return old, names


@program(np.zeros((6, 3)), 2**40 + 3)
def random_numbers(out, seed):
    for i in cl.prange(out.shape[0]):
        out[i, 0] = lang.random(seed, i, out.dtype)
        out[i, 1] = lang.standard_normal(-1, 100 - i, np.float32)
        out[i, 2] = lang.integers(seed, i, -5, i * 100)
