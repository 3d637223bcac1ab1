"""The ops that are built from the IR's own agree with NumPy."""

import itertools

import numpy as np
import pytest

from clcore.schedule.math.elements import COMPLEX
from clcore.schedule.math.exponentials import ON_CPU
from tests.schedule.traced import CPU, GPU, Case, check, compiled

SPECIAL = [0.0, 1.0, 0.5, 2.0, 1e-20, 30.0, 1e20, np.inf]
UFUNCS = {"abs": np.abs, "real": np.real, "imag": np.imag}


def numpy_function(name):
    return UFUNCS.get(name) or getattr(np, name)


def complex_grid(dtype):
    limits = np.finfo(dtype)
    parts = [sign * x for x in (*SPECIAL, limits.max, limits.smallest_subnormal * 4096) for sign in (1, -1)]
    special = [complex(*pair) for pair in itertools.product([*parts, np.nan], repeat=2)]
    rng = np.random.default_rng(0)
    ordinary = rng.normal(size=(300, 2)) * 10.0 ** rng.integers(-3, 2, (300, 2))
    return np.concatenate([special, ordinary @ [1, 1j]]).astype(dtype)


def results(queue, machine, names, reference, *hosts):
    """Each op's result and reference, all from one kernel."""

    def program(*arrays):
        with np.errstate(all="ignore"):
            return tuple(arrays[0].trace.record(name, reference(name, *hosts), arrays) for name in names)

    case = Case(machine, program, *hosts)
    found = {
        id(expected): result for result, expected in case.results(queue, compiled(queue.context, [case]))
    }
    for name, number in zip(names, case.plan.graph.outputs, strict=True):
        yield name, found[id(case.trace.expected[number])], case.trace.expected[number]


def mismatches(found, expected, ulps, signed_zeros):
    """Where a part is not the same special value, or is off by more than `ulps` of the magnitude."""
    if expected.dtype.kind == "b":
        return found != expected
    limits, wrong = np.finfo(expected.dtype), np.zeros(expected.shape, bool)
    size = np.maximum(*(np.where(np.isfinite(part), abs(part), 0) for part in (expected.real, expected.imag)))
    with np.errstate(all="ignore"):
        for a, b in ((found.real, expected.real), (found.imag, expected.imag)):
            close = abs(a - b) <= ulps * (limits.eps * size + limits.smallest_subnormal)
            wrong |= ~(close | (a == b) | (np.isnan(a) & np.isnan(b)))
            wrong |= signed_zeros & (b == 0) & (np.signbit(a) != np.signbit(b))
    return wrong


def in_double(name, z):
    """NumPy's answer from complex128. Its expm1 and log1p ignore the standard's special values."""
    wide = z.astype("complex128")
    if name == "expm1":
        value = np.where(abs(wide.real) < 1, np.expm1(wide), np.exp(wide) - 1)
    elif name == "log1p":
        series = sum((-1) ** (k + 1) * wide**k / k for k in range(1, 40))
        shifted = wide.copy()
        shifted.real += 1
        value = np.where(abs(wide) < 0.3, series, np.log(shifted))
    elif name == "sign":
        value = np.sign(np.where(np.isfinite(wide) & (abs(wide) > 1e300), wide / 4, wide))
        value = np.where(np.isfinite(wide) & (abs(wide) < 1e-300), np.sign(wide * 2.0**100), value)
    else:
        value = numpy_function(name)(z if name == "reciprocal" else wide)
    return value.astype({"b": bool, "f": z.real.dtype, "c": z.dtype}[value.dtype.kind])


BINARY = [name for name in COMPLEX if getattr(getattr(np, name, None), "nin", 1) == 2]
UNARY = [name for name in COMPLEX if name not in (*BINARY, "select", "square", "exp2")]


def assert_agree(name, inputs, found, expected, ulps, signed_zeros=True):
    wrong = mismatches(found, expected, ulps, signed_zeros)
    assert not wrong.any(), (name, [x[wrong][:4] for x in inputs], found[wrong][:4], expected[wrong][:4])


def in_numpy(name, *operands):
    return numpy_function(name)(*operands)


def pairs(numbers):
    return np.repeat(numbers, len(numbers)), np.tile(numbers, len(numbers))


@pytest.mark.parametrize(("dtype", "machine"), [("complex64", CPU), ("complex128", GPU)])
def test_complex_functions_have_the_right_values_and_special_values(queue, dtype, machine):
    z = complex_grid(dtype)
    for name, found, expected in results(queue, machine, UNARY, in_double, z):
        # The standard leaves some signs open beside a NaN, and NumPy's differ among systems.
        if expected.dtype.kind == "c":
            is_open = np.isnan(expected)
            for x in (found, expected):
                x.real[is_open], x.imag[is_open] = abs(x.real[is_open]), abs(x.imag[is_open])
        assert_agree(
            name, [z], found, expected, 16, np.isfinite(z) & (name not in ("expm1", "log1p", "sign"))
        )


def test_complex_arithmetic_and_order_are_numpys(queue):
    parts = [0.0, -0.0, 1.0, -2.0, 3.0, 0.3, np.inf, np.nan]
    a, b = pairs(np.array([complex(*pair) for pair in itertools.product(parts, repeat=2)], "complex64"))
    for name, found, expected in results(queue, CPU, BINARY, in_numpy, a, b):
        # Past its rules for zero, NumPy leaves the special values of a power to the C library.
        keep = np.isfinite(a) & np.isfinite(b) if name == "power" else slice(None)
        assert_agree(name, [a[keep], b[keep]], found[keep], expected[keep], 16, False)
        if name == "power":
            assert found[(a == 1j) & (b == -2)].tolist() == [-1, -1, -1, -1]


def test_casts_to_and_from_complex(queue):
    def casts(z, x):
        joined = x.trace.record("complex", x.value + 1j * x.value[::-1], [x, x[::-1]])
        return z.astype("complex128"), z.astype("bool"), x.astype("complex64"), joined

    z = np.array([0, 1j, 2, -1.5 + 2j] * 5, "complex64")
    check(queue, [Case(CPU, casts, z, np.arange(20, dtype="float32"))], 0, 0)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_composite_float_ops(queue, dtype):
    a, b = pairs(np.array([0.0, -0.0, 1, -1, 0.25, 3, 200, -200, np.inf, -np.inf, np.nan], dtype))
    for name, found, expected in results(
        queue, CPU, ["logaddexp", "logaddexp2", "heaviside"], in_numpy, a, b
    ):
        assert_agree(name, [a, b], found, expected, 8, False)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64"])
def test_gcd_and_lcm(queue, dtype):
    limits = np.iinfo(dtype)
    a, b = pairs(
        np.r_[np.array([0, 1, 12, 18, 89, 55, -1, -30]).astype(dtype), np.array([limits.max], dtype)]
    )
    check(queue, [Case(machine, lambda a, b: (np.gcd(a, b), np.lcm(a, b)), a, b) for machine in (CPU, GPU)])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_cpus_own_exponentials_are_within_three_ulps(queue, dtype):
    rng, limits, count = np.random.default_rng(0), np.finfo(dtype), 5001
    edge = np.log(limits.max)
    special = np.array(
        [0, 1, 2, 3, 0.5, 1e10, edge, limits.max, limits.smallest_subnormal, np.inf, np.nan], dtype
    )
    bases, exponents = pairs(np.r_[special, -special])
    with np.errstate(all="ignore"):
        anything = rng.integers(0, 256, count * limits.bits // 8, "uint8").view(dtype)
        x = np.r_[rng.normal(size=count), rng.uniform(-1.2, 1.1, count) * edge, anything].astype(dtype)
        y = (rng.uniform(-1.1, 1.1, x.size) * edge / np.log(abs(x))).astype(dtype)
    x, y = np.r_[x, bases], np.r_[y, exponents]

    def longer(name, *operands):
        return getattr(np, name)(*[x.astype(np.longdouble) for x in operands]).astype(dtype)

    for names, operands in ((sorted(ON_CPU.keys() - {"power"}), [x]), (["power"], [x, y])):
        for name, found, expected in results(queue, CPU, names, longer, *operands):
            assert_agree(name, operands, found, expected, 3)


def test_powers_that_can_be_exact_are(queue):
    base, exponent = (x.ravel().astype("float32") for x in np.meshgrid(np.arange(-10, 11), np.arange(8)))
    ((_, found, _),) = results(queue, CPU, ["power"], in_numpy, base, exponent)
    np.testing.assert_array_equal(found, base.astype(int) ** exponent.astype(int))


def test_an_op_that_complex_numbers_lack_is_named():
    z = np.ones(3, "complex64")
    case = Case(CPU, lambda x: x.trace.record("floor", z, [x]), z)
    with pytest.raises(TypeError, match="floor is not defined for complex"):
        case.plan.launches[0].spec.build()
