"""What the interpreter reports. Its results are checked beside the device's, in tests/codegen."""

import numpy as np
import pytest

from clcore import ir
from tests.codegen.running import interpreted


def run(body, size=8):
    build = ir.Builder("k")
    body(build, build.buffer("x", "int64"), build.local_id(0))
    return interpreted(build.finish(), 8, 4, np.arange(size))[0]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            lambda build, x, i: x[build.global_id(0) + 1],
            r"\(load .*index 8 is out .* 'x', of 8 .*\(7, 0, 0\)",
        ),
        (lambda build, x, i: x.store(i - 1, 0), r"\(store .*index -1 is out of bounds"),
        (lambda build, x, i: x.load(5, 4), r"\(load .*index 5 with 4 lanes"),
        (lambda build, x, i: x.atomic_add(8, 1), r"\(atomic_add .*index 8"),
        (lambda build, x, i: build.local("tile", "int8", 3)[i], "index 3 is out of bounds for 'tile'"),
        (lambda build, x, i: build.register("r", "int8", 2)[i], "index 2 is out of bounds for 'r'"),
    ],
)
def test_out_of_bounds_names_the_op_and_index(body, message):
    with pytest.raises(ir.OutOfBoundsError, match=message):
        run(body)


def count_past_the_end(build, x, i):
    with build.loop(build.const(0, "int8"), 127, 100):
        pass


def step_by_zero(build, x, i):
    with build.loop(0, 4, i):
        pass


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda build, x, i: x.load(i, 2, aligned=True), "index 1 with 2 lanes is not aligned"),
        (lambda build, x, i: ir.assume(i, 0, 2), "3 is outside the promised bounds"),
        (
            lambda build, x, i: build.local("tile", "int64", 1).store(0, i),
            "another work-item stores to index 0",
        ),
        (count_past_the_end, "overflows int8"),
        (step_by_zero, "must be positive, not 0"),
    ],
)
def test_a_broken_promise_is_reported(body, message):
    with pytest.raises(ir.InterpretError, match=message):
        run(body)


@pytest.mark.parametrize(("left_out", "verb"), [(0, "stores to"), (1, "loads from"), (None, None)])
def test_a_missing_barrier_is_reported(left_out, verb):
    def reverse(build, x, i):
        tile = build.local("tile", "int64", 4)
        tile[i] = x[build.global_id(0)]
        if left_out != 0:
            build.barrier()
        x[build.global_id(0)] = tile[3 - i]
        if left_out != 1:
            build.barrier()
        tile[i] = 0

    if verb is None:
        assert run(reverse).tolist() == [3, 2, 1, 0, 7, 6, 5, 4]
    else:
        with pytest.raises(ir.InterpretError, match=f"another work-item {verb} index . with no barrier"):
            run(reverse)


def test_a_launch_larger_than_one_batch_covers_every_item():
    build = ir.Builder("k")
    build.buffer("x", "int64")[build.global_id(0)] = build.group_id(0)
    got = interpreted(build.finish(), 100_000, 100, np.zeros(100_000, "int64"))[0]
    np.testing.assert_array_equal(got, np.arange(100_000) // 100)


@pytest.mark.parametrize(
    ("launch", "error", "message"),
    [
        ((4, 2, np.zeros(4, "f4")), TypeError, "takes 2 arguments; got 1"),
        (
            (4, 2, np.zeros(4), 1),
            TypeError,
            "argument 1 'x' must be a NumPy array of float32; got .* float64",
        ),
        ((4, 2, np.zeros(8, "f4")[::2], 1), ValueError, "'x' must be C-contiguous"),
        ((4, 2, np.zeros(4, "f4"), 1.5), TypeError, "argument 2 'n': int8 needs an integer"),
        ((4, 2, np.zeros(4, "f4"), 200), OverflowError, "argument 2 'n': 200 is out of range"),
        ((4, 2, np.zeros(4, "f4"), 10), ValueError, "'n' is 10, outside its bounds"),
        ((5, 2, np.zeros(4, "f4"), 1), ValueError, "not a multiple"),
        ((4, 4, np.zeros(4, "f4"), 1), ValueError, "built for local size"),
        ((-2, 2, np.zeros(4, "f4"), 1), ValueError, "global_size"),
    ],
)
def test_a_wrong_launch_is_refused(launch, error, message):
    build = ir.Builder("k", local_size=2)
    build.buffer("x", "float32")
    build.scalar("n", "int8", bounds=(0, 9))
    with pytest.raises(error, match=message):
        ir.interpret(build.finish(), *launch)
