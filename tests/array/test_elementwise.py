"""Ufuncs: their dtypes, their options and their methods. The ops' own accuracy is tested with the IR."""

import cmath

import numpy as np

import clcore.array as xp
from tests.array.comparing import agree, needs_float64, refuse


def test_python_numbers_take_the_arrays_dtype():
    agree(
        """
        f * 0.5, i8 + 1, 2 - u8, h * 3, bf * 0.5, b + 1, i8 / 2, f + 1j, np.maximum(f, 0), f * np.float64(2)
        f * 1e300, h + 10**6, np.logical_and(v, 5), np.logical_or(0.0, i)
        """
    )


def test_arrays_promote():
    agree(
        """
        i8 + u8, i8 * h, b + b, ~b, u8 // i8, h + bf, i + v, v + [1, 2, 3, 4, 5, 6, 7], range(7) * i
        np.add(1, 2), np.sqrt(4), np.less(1, 2.5), np.add([1], 2.0)
        np.sqrt(np.float32(4)), np.floor(i8), np.isnan(i)
        """
    )


def test_integer_comparisons_are_exact():
    agree(
        """
        u8 < 300, u8 == -1, -1 < u8, 2**70 >= i, i8 != 128
        big > long, long == big, long <= big
        big > np.int64(-1), long < np.uint64(2**63), np.less(-3, np.uint64(3))
        """,
        big=np.array([2**63, 2**63 - 1, 0], "uint64"),
        long=np.array([2**63 - 1, 2**63 - 1, -1]),
    )


def test_powers_that_are_exact():
    agree(
        """
        odd**2, odd**0.5, odd**-1, odd**0, odd**1, i8**3, i**i, 2**i, b**3
        c = v**1; c[0] = 9; v
        """
    )


def test_powers_by_multiplication():
    agree(
        """
        odd**3, odd**4, odd**-2, odd**-3, odd**1.5, odd**-0.5, odd**-1.5, h**3, z**2, z**-1
        """,
        ulps=4,
    )


def test_ufuncs_of_several_steps():
    agree(
        """
        np.bitwise_count(i8), np.spacing(odd), np.reciprocal(i8[3:]), np.ldexp(v, i * 2**40)
        np.ldexp(b, 2), np.deg2rad(v), np.degrees(v), np.degrees(f)
        np.modf(odd), np.frexp(odd)[0], np.frexp(odd[3:]), divmod(k, 4), divmod(7.5, v), np.fix(odd)
        """
    )
    # C leaves these exponents open. NumPy has 0 on Linux, and -1 on Windows.
    assert xp.frexp(xp.asarray([np.nan, np.inf, -np.inf]))[1].tolist() == [0, 0, 0]


def test_rounding_and_clipping():
    agree(
        """
        np.round(odd), np.round(v, 2), np.round(k * 7, -1), i.round(1)
        np.round(z, 1), round(v[0], 2), round(v[0] * 9)
        np.clip(odd, -1, 1), v.clip(w), np.clip(v, None, 0)
        np.clip(u8, -5, 300), np.clip(k, 0.5, 2), np.clip(v)
        np.clip(v, a_min=0, a_max=1), np.clip(v, 1, -1)
        np.clip(i8, u8, h), np.clip(u8, 300, 400.0), np.round(v, 400)
        np.nan_to_num(odd), np.nan_to_num(odd, nan=1, posinf=2)
        np.nan_to_num(odd, copy=False); odd
        """
    )


def test_tests_of_elements():
    agree(
        """
        np.isposinf(odd), np.isneginf(odd), np.iscomplex(z)
        np.isreal(v), np.isclose(odd, odd), np.isclose(u8, 1, atol=1)
        np.isclose(odd, odd + 1e-9, equal_nan=True), np.isclose(odd, inf), np.isclose(1.5, odd)
        """
    )


def test_other_functions():
    agree(
        """
        np.sinc(i / 2), np.angle(z), np.angle(v, deg=True), abs(z), np.float_power(i8, 2), abs(v) ** 2.5
        """,
        ulps=8,
    )


@needs_float64
def test_a_subnormal_part_survives_a_huge_factor():
    z = np.array([complex(np.inf, 5e-324), complex(-1e4, 5e-324), complex(710.2, 1)])
    for name in ("cosh", "sinh"):
        with np.errstate(over="ignore"):
            expected = getattr(np, name)(z)
        expected[2] = getattr(cmath, name)(z[2])  # On Windows, NumPy's overflows too early.
        np.testing.assert_allclose(
            xp.to_numpy(getattr(xp, name)(z)).view(float), expected.view(float), rtol=1e-14
        )


def test_out_and_options():
    agree(
        """
        np.add(v, 1, out=w) is w, w
        np.add(v, 1, w), np.sqrt(4, out=(v,)), np.add(m, 1, out=f)
        np.add(v, 1, out=w, where=b), np.add(i8, i8, dtype="int16"), np.add(v, 1, out=i, casting="unsafe")
        v **= 2; v
        """
    )


def test_reduce_accumulate_and_outer():
    agree(
        """
        np.add.reduce(m), np.maximum.reduce(m, None), np.logical_xor.reduce(i), np.bitwise_and.reduce(i8[:0])
        np.subtract.reduce(v), np.hypot.reduce(m, 1, keepdims=True), np.add.identity
        np.maximum.accumulate(m, 1), np.logical_or.accumulate(v > 0)
        np.fmax.accumulate(odd), np.subtract.accumulate(i)
        np.subtract.outer(v, m), np.add.outer([1, 2], i)
        """,
        ulps=8,
    )


def test_at_applies_every_occurrence():
    agree(
        """
        np.add.at(v, i, w); v
        np.subtract.at(v, [0, 0, -1], 1); v
        np.add.at(m, (i, i), v); m
        np.maximum.at(u8, i, u8[::-1]); u8
        np.multiply.at(v, i, w); v
        np.negative.at(v, i); v
        """,
        ulps=8,
    )


def test_bad_operands():
    refuse(
        """
        i8 + 300
        u8 + -1
        v + m
        -b
        b - b
        v & v
        i**-1
        i ** (i - 1)
        i += 0.5; i
        np.add(v, v, out=m)
        np.add(v[None], 1, out=w)
        np.add(v, 1, out=i)
        np.add(v, 1, dtype=int)
        np.add(v)
        np.add(v, v, colour=1)
        np.add(v, v, out=w, where=v)
        np.floor(z)
        np.round(v, 1.5)
        np.sin.reduce(v)
        np.subtract.reduce(m, None)
        np.add.at(v, i + 4, 1)
        """
    )


def test_every_ufunc_is_numpys_of_that_name():
    names = {getattr(np, name).__name__ for name in xp.ufuncs.__all__}
    assert all(getattr(xp, name) is getattr(xp, getattr(np, name).__name__) for name in xp.ufuncs.__all__)
    lines = []
    for function in (getattr(np, name) for name in sorted(names)):
        operands = ["x", "y"] if any(types[0] == "f" for types in function.types) else ["i", "i[::-1]"]
        operands[1] = "i" if function is np.ldexp else operands[1]
        lines.append(f"np.{function.__name__}({', '.join(operands[: function.nin])})")
    agree(lines, 16, x=np.linspace(-1.5, 1.5, 7, dtype="float32"), y=np.linspace(4, 1, 7, dtype="float32"))
