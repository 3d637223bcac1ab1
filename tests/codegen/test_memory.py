"""Loads, stores, atomics, indices and control flow, on the device and in the interpreter."""

import numpy as np
import pytest

from clcore import ir
from tests.codegen import kernels
from tests.codegen.running import check_case, checked, on_device


@pytest.mark.parametrize("dtype", ir.DTYPES)
def test_each_lane_of_every_width_has_its_own_element(queue, dtype):
    check_case(queue, kernels.every_width(dtype))


@pytest.mark.parametrize("dtype", ["bool", "int8", "bfloat16", "float32", "uint64"])
def test_aligned_masked_and_gathered_access(queue, dtype):
    check_case(queue, kernels.aligned_and_masked(ir.as_dtype(dtype)))


@pytest.mark.parametrize("dtype", [dtype for dtype in ir.DTYPES if dtype.bits >= 32])
def test_atomics(queue, dtype):
    check_case(queue, kernels.atomics(dtype, groups=32))


def test_any_nonzero_byte_is_a_true_bool(queue):
    build = ir.Builder("k")
    flags, out = build.buffer("flags", "bool", readonly=True), build.buffer("out", "int32")
    out[0] = ir.vectorize(flags[1], flags.load(0, 4)).astype("int32")
    raw = np.array([0, 2, 255, 1], "uint8").view(bool)
    assert checked(queue, build.finish(), 1, 1, raw, np.zeros(5, "int32"))[1].tolist() == [1, 0, 1, 1, 1]


def test_bitcasts_split_and_merge_lanes(queue):
    build = ir.Builder("k")
    x, words, halves = (
        build.buffer("x", "uint8"),
        build.buffer("words", "uint64"),
        build.buffer("halves", "float16"),
    )
    words[0] = x.load(0, 16).bitcast("uint64")
    words[2] = x.load(0, 8).bitcast("uint64")
    halves[0] = words[1].bitcast("float16")
    data = np.arange(16, dtype="uint8")
    _, merged, split = checked(
        queue, build.finish(), 1, 1, data, np.zeros(3, "uint64"), np.zeros(4, "float16")
    )
    assert merged.tobytes() + split.tobytes() == data.tobytes() * 2


def test_indices_on_three_axes(queue):
    names = ["local_id", "local_size", "group_id", "group_count", "global_id", "global_size"]
    total, local = np.array([8, 9, 4]), np.array([4, 3, 2])
    build = ir.Builder("k")
    out = build.buffer("out", "int64")
    item = (build.global_id(0) * 9 + build.global_id(1)) * 4 + build.global_id(2)
    for row, name in enumerate(names):
        out[(item * 6 + row) * 3] = ir.vectorize(*(getattr(build, name)(axis) for axis in range(3)))
    got = checked(queue, build.finish(), (8, 9, 4), (4, 3, 2), np.zeros((8, 9, 4, 6, 3), "int64"))[0]
    ids = np.moveaxis(np.indices(total), 0, -1)
    expected = np.broadcast_arrays(ids % local, local, ids // local, total // local, ids, total)
    np.testing.assert_array_equal(got, np.stack(expected, axis=3))


def test_an_index_past_32_bits_is_not_cut(queue):
    build = ir.Builder("k")
    x, back = build.buffer("x", "int64"), build.scalar("back", "int64")
    far = build.group_id(0) * 2**31 + build.local_id(0) * 2**30
    x[(far + back) // 2**30] = far
    got = on_device(queue, build.finish(), 6, 2, np.zeros(7, "int64"), 2**30)[0]
    assert got.tolist() == [0, *range(0, 6 * 2**30, 2**30)]


def test_loops_count_like_range(queue):
    bounds = [(5,), (0,), (2, 9, 3), (9, 2, -3), (3, 3), (4, 1), (-3, 0)]
    build = ir.Builder("k")
    out, zero = build.buffer("out", "int64"), build.scalar("zero", "int64")
    variants = [(0, None), (0, True), (0, False), (zero, None), (zero, 4), (zero, True)]
    for row, (first, *rest) in enumerate(bounds):
        for column, (offset, unroll) in enumerate(variants):
            digits = build.variable(1)
            with build.loop(first + offset, *rest, unroll=unroll) as i:
                digits.value = digits.value * 100 + i + 50
            out[row * len(variants) + column] = digits.value
    got = checked(queue, build.finish(), 1, 1, np.zeros((len(bounds), len(variants)), "int64"), 0)[0]
    expected = [int("1" + "".join(str(i + 50) for i in range(*each))) for each in bounds]
    assert got.tolist() == [[each] * len(variants) for each in expected]


def test_work_items_leave_a_loop_one_by_one(queue):
    build = ir.Builder("collatz")
    out = build.buffer("out", "int64")
    n, steps = build.variable(build.global_id(0) + 1), build.variable(0)
    with build.forever():
        with build.when(n.value % 2 == 0):
            n.value //= 2
        with build.otherwise():
            build.break_if(n.value == 1)
            n.value = 3 * n.value + 1
        steps.value += 1
    out[build.global_id(0)] = steps.value
    assert checked(queue, build.finish(), 9, 3, np.zeros(9, "int64"))[0].tolist() == [
        0,
        1,
        7,
        2,
        5,
        8,
        16,
        3,
        19,
    ]
