"""Each pass does its job, and no more. That none changes a result is in test_random.py."""

import numpy as np
import pytest

from clcore import ir
from clcore.ir.passes import fold, hoist_invariants, remove_dead, share_common


def codes(kernel):
    return [op.code for op in kernel.ops if op.code not in ("buffer", "scalar", "const")]


def simplified(expression, dtype="int64"):
    """The ops left of an expression in `row` (0 to 999), `column` (0 to 11) and an unbounded `n`."""
    build = ir.Builder("k")
    bounds = [(0, 999), (0, 11), None] if dtype == "int64" else [None] * 3
    value = expression(build, *(build.scalar("x", dtype, bounds=each) for each in bounds))
    build.buffer("out", value.dtype)[0] = value
    return codes(remove_dead(fold(build.finish())))[:-1]


@pytest.mark.parametrize(
    ("expression", "left"),
    [
        (lambda build, row, column, n: (build.const(7) // -2 + 1) * 3, []),
        (lambda build, row, column, n: (n + 0) * 1 // 1 << 0, []),
        (lambda build, row, column, n: n * 0, []),
        (lambda build, row, column, n: (n + 3) - (n + 1), []),
        (lambda build, row, column, n: 1 + (n + 2) - 4, ["add"]),
        (lambda build, row, column, n: (row * 12 + column) // 12, []),
        (lambda build, row, column, n: (row * 12 + column) % 12, []),
        (lambda build, row, column, n: (row * 24 + column) // 12, ["multiply"]),
        (
            lambda build, row, column, n: (n * 12 + column) // 12,
            ["multiply", "add", "floor_divide"],
        ),  # may wrap
        (lambda build, row, column, n: n // 8, ["right_shift"]),
        (lambda build, row, column, n: n % 8, ["bitwise_and"]),
        (lambda build, row, column, n: row % 7, ["fmod"]),
        (lambda build, row, column, n: row // column, ["truncate_divide"]),
        (lambda build, row, column, n: ir.select((column < 12) & (row >= 0), n, row * n), []),
        (lambda build, row, column, n: ir.minimum(column, 11), []),
        (lambda build, row, column, n: ir.vectorize(n, row)[1], []),
    ],
)
def test_indices_are_simplified(expression, left):
    assert simplified(expression) == left


@pytest.mark.parametrize(
    ("expression", "left"),
    [
        (lambda build, x, y, z: build.const(0.1) * 3 + 1, []),
        (lambda build, x, y, z: x + 0, ["add"]),  # -0.0 + 0 is 0.0
        (lambda build, x, y, z: x * 0, ["multiply"]),
        (lambda build, x, y, z: x - x, ["subtract"]),
        (lambda build, x, y, z: x != x, ["not_equal"]),
        (lambda build, x, y, z: x + 1 + 2, ["add", "add"]),
        (lambda build, x, y, z: x / 3, ["divide"]),
        (lambda build, x, y, z: x.astype("float16").astype("float32"), ["cast", "cast"]),
        (
            lambda build, x, y, z: ir.sin(build.const(1.0)),
            ["sin"],
        ),  # the device's last bit may not be NumPy's
    ],
)
def test_floats_are_folded_only_where_the_bits_are_certain(expression, left):
    assert simplified(expression, "float32") == left


def test_a_known_condition_leaves_one_branch():
    for limit, left in ((64, "negative"), (0, "abs")):
        build = ir.Builder("k", local_size=64)
        x = build.buffer("x", "float32")
        with build.when(build.local_id(0) < limit):
            x[0] = -x[0]
        with build.otherwise():
            x[0] = abs(x[0])
        assert codes(ir.optimize(build.finish())) == ["load", left, "store"]


def test_common_values_are_shared_but_not_loads_across_a_store_or_a_block():
    build = ir.Builder("k")
    x, n = build.buffer("x", "int32"), build.scalar("n", "int32")
    x[0] = x[n * n] + x[n * n]
    with build.when(x[n * n] > 0):
        x[1] = -n
    x[2] = -n
    found = codes(share_common(build.finish()))
    assert [found.count(code) for code in ("multiply", "load", "negative")] == [1, 2, 2]


def test_dead_code_goes_with_its_blocks_and_memory():
    build = ir.Builder("k")
    x, n = build.buffer("x", "int64"), build.scalar("n", "int64")
    total, tile = build.variable(0), build.local("tile", "int64", 4)
    with build.loop(n) as i, build.when(i > 2):
        total.value += x[i]
        tile[0] = total.value
    x.atomic_add(0, 1)
    kernel = remove_dead(build.finish())
    assert codes(kernel) == ["atomic_add"]
    assert len(kernel.parameters) == 2


def test_invariants_leave_each_loop_that_they_can():
    build = ir.Builder("k")
    x, n = build.buffer("x", "int64"), build.scalar("n", "int64")
    with build.loop(n) as i, build.loop(n) as j:
        x[n * n + (i ^ n) - j] = x[0] // ir.assume(n, 1, 9)
        with build.when(j > 0):
            x[0] = n**n
    assert " ".join(codes(hoist_invariants(build.finish()))) == (
        "multiply loop bitwise_xor add loop load assume floor_divide subtract store "
        "greater if power store end end end"
    )


def test_unrolling_reaches_a_loop_whose_bound_is_an_outer_counter():
    build = ir.Builder("k")
    x = build.buffer("x", "int64")
    with build.loop(4, unroll=True) as i, build.loop(i, unroll=True) as j:
        x[i * 4 + j] = j + 1
    kernel = ir.optimize(build.finish())
    assert codes(kernel) == ["store"] * 6
    out = np.zeros((4, 4), "int64")
    ir.interpret(kernel, 1, 1, out)
    np.testing.assert_array_equal(out, np.tril(np.tile([1, 2, 3, 4], (4, 1)), -1))


@pytest.mark.parametrize(("most", "dtype"), [(2**21 - 1, "int32"), (2**21, "int64")])
def test_an_index_is_32_bit_only_when_that_is_proved_enough(most, dtype):
    build = ir.Builder("k", local_size=1024)
    row = build.scalar("row", "int64", bounds=(0, most))
    build.buffer("x", "int8")[row * 1024 + build.local_id(0)] = 1
    ops = ir.optimize(build.finish()).ops
    assert ops[ops[-1].args[1]].dtype == dtype


@pytest.mark.parametrize(("stop", "dtype"), [(2**31 - 4, "int32"), (2**31 - 1, "int64")])
def test_a_counter_is_32_bit_only_if_its_last_step_fits(stop, dtype):
    build = ir.Builder("k")
    with build.loop(0, stop, 4) as i:
        build.buffer("x", "int8")[i] = 1
    assert [op.dtype for op in ir.optimize(build.finish()).ops if op.code == "loop"] == [dtype]
