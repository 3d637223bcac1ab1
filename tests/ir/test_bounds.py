"""Whatever is concluded from the bounds of integers holds, in every integer dtype and next to its limits."""

import random

import numpy as np
import pytest

from clcore import ir
from tests.codegen.running import assert_same, checked, interpreted

INTEGERS = [dtype for dtype in ir.DTYPES if dtype.is_integer]
ITEMS, INPUTS = 64, 6
OPS = ["add", "subtract", "multiply", "floor_divide", "remainder"] * 3 + [
    *("truncate_divide", "fmod", "minimum", "maximum", "left_shift", "right_shift"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "less", "greater_equal", "equal"),
]


def landmarks(dtype):
    low, high = dtype.limits
    points = [
        0,
        1,
        2,
        3,
        4,
        6,
        8,
        12,
        24,
        31,
        32,
        63,
        100,
        2**15,
        2**31 - 1,
        2**31,
        high // 2,
        high - 1,
        high,
    ]
    return [x for x in (*points, *(-x for x in points), low) if low <= x <= high]


def bounded_launch(seed, dtype, lanes, results):
    """Chains of ops on values with promised bounds, and inputs that reach both ends of each promise."""
    chance, points = random.Random(seed), landmarks(dtype)
    build = ir.Builder("bounded")
    x, out = build.buffer("x", dtype, readonly=True), build.buffer("out", dtype)
    start, size = build.global_id(0) * lanes, ITEMS * lanes
    leaves, data = [], []
    for row in range(INPUTS):
        low, high = sorted(chance.choices(points if row % 2 else points[:10], k=2))
        leaves.append(ir.assume(x.load(row * size + start, lanes), low, high))
        data.append([chance.choice([low, high, chance.randint(low, high)]) for _ in range(size)])
    for row in range(results):
        value = chance.choice(leaves)
        for _ in range(chance.randint(2, 7)):
            other = chance.choice(chance.choice([leaves, points, points[:9]]))
            result = ir.apply(
                chance.choice(OPS), *((value, other) if chance.random() < 0.8 else (other, value))
            )
            value = ir.select(result, -value, other) if result.dtype == "bool" else result
            if chance.random() < 0.1:
                value = value.astype(chance.choice(INTEGERS)).astype(dtype)
        out[row * size + start] = value
    return build.finish(), ITEMS, 1, np.array(data, dtype), np.zeros((results, size), dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_the_passes_change_no_result(dtype):
    for seed in range(10):
        kernel, *launch = bounded_launch(seed, dtype, 1 + seed % 2, 40)
        assert_same(interpreted(ir.optimize(kernel), *launch), interpreted(kernel, *launch))


@pytest.mark.parametrize(("dtype", "lanes"), [("int8", 1), ("uint16", 1), ("int16", 5), ("int64", 1)])
def test_a_device_needs_none_of_the_guards_that_were_dropped(queue, dtype, lanes):
    checked(queue, *bounded_launch(0, ir.as_dtype(dtype), lanes, 60))
