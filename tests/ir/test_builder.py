"""The builder's conveniences, and what it refuses."""

import pickle

import numpy as np
import pytest

from clcore import ir
from tests.codegen.running import interpreted


def scaled(factor):
    build = ir.Builder("scaled")
    x = build.buffer("x", "float32")
    x[build.global_id(0)] *= factor
    return build.finish()


def test_kernels_are_immutable_values():
    assert len({scaled(np.nan), scaled(np.nan), pickle.loads(pickle.dumps(scaled(np.nan)))}) == 1
    assert scaled(0.0) != scaled(-0.0)
    with pytest.raises(AttributeError):
        scaled(1).name = "other"


def test_str_lists_the_ops():
    assert [line.split()[1] for line in str(scaled(2)).splitlines()[1:]] == [
        *("buffer", "global_id", "const", "load", "multiply", "store")
    ]


@pytest.mark.parametrize("given", ["float16", np.float16, np.dtype("f2"), "f2"])
def test_a_dtype_can_be_spelled_as_numpy_allows(given):
    assert np.dtype(ir.as_dtype(given)) == np.float16


@pytest.mark.parametrize("given", ["complex64", "float33", None, ">f4"])
def test_other_dtypes_are_refused(given):
    with pytest.raises(TypeError, match=str(given)):
        ir.as_dtype(given)


def test_numbers_follow_values_and_only_integers_widen():
    build = ir.Builder("k")
    small, wide, half = (build.scalar("x", dtype) for dtype in ("uint8", "int32", "float16"))
    assert [x.dtype for x in (small + 1, small * wide, half * 0.1, np.float64(2) * half, 2 - small)] == [
        *("uint8", "int32", "float16", "float16", "uint8")
    ]
    assert (half + half.broadcast(4)).lanes == 4
    assert [ir.select(small > 0, *pair).dtype for pair in [(1, 0), (1.5, 0), (np.int8(1), 0)]] == [
        *("int64", "float32", "int8")
    ]
    with pytest.raises(OverflowError, match="op add: 300 is out of range for uint8"):
        small + 300
    with pytest.raises(TypeError, match="op multiply: int32 needs an integer; got float"):
        wide * 0.5
    with pytest.raises(TypeError, match=r"use its \.value"):
        wide + build.variable(wide)
    with pytest.raises(TypeError, match=r"build\.when"):
        bool(wide > 0)
    with pytest.raises(TypeError, match="needs an IR value"):
        ir.sqrt(2.0)


def test_operators_mean_what_they_do_in_numpy():
    def results(a, b):
        arithmetic = [
            a + b,
            a - b,
            a * b,
            a // b,
            a % b,
            a**b,
            a & b,
            a | b,
            a ^ b,
            a << b,
            a >> b,
            -a,
            ~a,
            abs(a),
        ]
        reflected = [9 + b, 9 - b, 9 * b, 9 // b, 9 % b, 9**b, 9 & b, 9 | b, 9 ^ b, 9 << b, 9 >> b]
        return [
            x.astype("int32") for x in (*arithmetic, *reflected, a < b, a <= b, a > b, a >= b, a == b, a != b)
        ]

    a, b = np.array([-7, 5, 3, 100], "int32"), np.array([2, 3, 3, 5], "int32")
    build = ir.Builder("k")
    x, y, out = (build.buffer(name, "int32") for name in ("x", "y", "out"))
    for row, value in enumerate(results(x.load(0, 4), y.load(0, 4))):
        out[row * 4] = value
    expected = np.array(results(a, b))
    np.testing.assert_array_equal(
        interpreted(build.finish(), 1, 1, a, b, np.zeros_like(expected))[2], expected
    )


def test_lanes_can_be_picked_joined_and_reduced():
    build = ir.Builder("k")
    out = build.buffer("out", "int64")
    v = build.const([1, 2, 4, 8, 16, 32, 64])
    out[0] = ir.vectorize(v[-1], v[1:6:2], v[[0, 0]], 9, ir.reduce_lanes("add", v), ir.devectorize(v)[2])
    assert interpreted(build.finish(), 1, 1, np.zeros(9, "int64"))[0].tolist() == [
        64,
        2,
        8,
        32,
        1,
        1,
        9,
        127,
        4,
    ]
    with pytest.raises(IndexError, match="lane 7"):
        v[7]


def test_parameters_made_inside_a_block_serve_outside_it():
    build = ir.Builder("k")
    with build.when(build.global_id(0) == 0):
        out, n = build.buffer("out", "int64"), build.scalar("n", "int64")
    out[build.global_id(0)] = n
    kernel = build.finish()
    ir.verify(kernel)
    assert interpreted(kernel, 2, 1, np.zeros(2, "int64"), 7)[0].tolist() == [7, 7]


def test_lanes_under_a_vector_mask_do_not_wrap_with_a_narrow_index():
    build = ir.Builder("k")
    x, at, mask = build.buffer("x", "int32"), build.scalar("at", "uint8"), build.const(True, lanes=4)
    x.store(at, -x.load(at, where=mask), where=mask)
    got = interpreted(build.finish(), 1, 1, np.arange(258, dtype="int32"), 254)[0]
    assert got.tolist() == [*range(254), -254, -255, -256, -257]


def test_otherwise_does_not_attach_itself_to_a_masked_store():
    build = ir.Builder("k")
    build.buffer("x", "int32").store(0, 1, where=build.global_id(0) == 0)
    with pytest.raises(ir.VerifyError, match="straight after a when"):
        build.otherwise()


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda build, x: x[-1], ir.VerifyError, "do not count from the end"),
        (lambda build, x: build.register("r", "int8", 4).load(1, 4), ir.VerifyError, "index 4 is out of"),
        (lambda build, x: build.local("l", "int8", 4).store(4, 0), ir.VerifyError, "index 4 is out of"),
        (lambda build, x: x.load(0, 2.0), TypeError, "'float' object cannot be interpreted as an integer"),
        (lambda build, x: build.const([1, 2], lanes=4), ValueError, "2 numbers do not make 4 lanes"),
        (lambda build, x: build.subgroup_lane(3), ValueError, "power of two"),
        (lambda build, x: build.shuffle(1.0, 0), TypeError, r"shuffle\(\) needs an IR value"),
        (lambda build, x: build.subgroup_reduce("add", build.variable(0)), TypeError, r"use its \.value"),
        (lambda build, x: ir.reduce_lanes("add", build.variable(0)), TypeError, r"use its \.value"),
        (lambda build, x: build.wmma(x, x), TypeError, "index it for a value"),
        (lambda build, x: ir.assume(3, 0, 4), TypeError, r"assume\(\) needs an IR value"),
        (lambda build, x: (build.loop(4), build.finish()), ir.VerifyError, "needs a `with`"),
        (lambda build, x: ir.interpret(build, 1, 1), TypeError, r"finish\(\) gives; got Builder"),
        (lambda build, x: ir.optimize(build), TypeError, "got Builder"),
        (lambda build, x: ir.verify(build), TypeError, "got Builder"),
    ],
)
def test_misuse_names_its_cause(misuse, error, message):
    build = ir.Builder("k", local_size=32)
    with pytest.raises(error, match=message):
        misuse(build, build.buffer("x", "float32"))


def test_a_narrow_constant_can_be_a_negative_step():
    build = ir.Builder("k")
    x = build.buffer("x", "int64")
    with build.loop(build.scalar("n", "int64"), 0, build.const(-1, "int32")) as i:
        x[i] = i
    assert interpreted(build.finish(), 1, 1, np.zeros(3, "int64"), 2)[0].tolist() == [0, 1, 2]
