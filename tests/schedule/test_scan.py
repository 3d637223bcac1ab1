from functools import partial

import numpy as np
import pytest

from tests.schedule.by_hand import CPU, DTYPES, GPU, SMALL_GPU, every_choice, on_device, scan

FAMILIES = pytest.mark.parametrize("machine", [CPU, GPU], ids=["cpu", "gpu"])


def exact(dtype, op, *shape):
    """Numbers whose running results do not depend on the order of the work."""
    rng, dtype = np.random.default_rng(shape), np.dtype(dtype)
    if dtype.kind == "b":
        return (rng.random(shape) < 0.01) ^ (op in ("multiply", "minimum"))
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype) | (op == "multiply")
    return rng.choice([1, -1, 1j, -1j] if dtype.kind == "c" else [1, -1], shape).astype(dtype)


def check(got, x, op="add", axis=-1):
    wide = x.astype("float32") if x.dtype.name in ("float16", "bfloat16") else x
    with np.errstate(all="ignore"):
        expected = getattr(np, op).accumulate(wide, axis, wide.dtype).astype(x.dtype)
    np.testing.assert_array_equal(got, expected, f"{op} {x.dtype} {x.shape} {x.strides} {axis=}", strict=True)


def check_on_device(queue, machine, jobs):
    for got, job in zip(on_device(queue, [scan(machine, *job) for job in jobs]), jobs, strict=True):
        check(got, *job)


@FAMILIES
def test_every_dtype_and_op(queue, machine):
    ops = ["add", "multiply", "maximum", "minimum"]
    pairs = [(dtype, ops[number % 4]) for number, dtype in enumerate(DTYPES[:-2])]
    pairs += [("complex64", "multiply"), ("complex128", "add")]
    jobs = [(exact(dtype, op, 3, 1100), op) for dtype, op in pairs]
    if machine.is_gpu:  # Its barriers make a CPU's compiler slower than the interpreter.
        for job in jobs:
            check(scan(machine, *job).interpreted(), *job)
    else:
        check_on_device(queue, machine, jobs)


@FAMILIES
def test_any_axis_length_and_layout(queue, machine):
    numbers = partial(exact, "int32", "add")
    rows = [(1,), (7, 1), (2000, 3), (50, 33), (9, 300), (4096,), (300_001,), (2, 150_001)]
    columns = [(5, 1030), (5001, 37), (70_001, 2)]
    base = numbers(6, 50, 70)
    jobs = [(numbers(*shape), "add", -1) for shape in rows] + [
        (numbers(*shape), "add", 0) for shape in columns
    ]
    jobs += [(base, "add", 1), (base[::2, 1:, ::-1], "add", 2), (base.T, "add", 1)]
    jobs += [
        (np.broadcast_to(base[0, :, :1], (50, 90)), "add", 1),
        (exact("complex64", "add", 90, 41), "add", 0),
    ]
    check_on_device(queue, machine, jobs)


@FAMILIES
def test_nan_zero_and_overflow_behave_as_in_numpy(queue, machine):
    spoiled = np.arange(200_000, dtype="float32")
    spoiled[123_456] = np.nan
    counting = np.arange(50_000, dtype="float32")
    infinite = np.array([complex(np.inf, 1), 2], "complex64")
    jobs = [
        (spoiled, "maximum"),
        (counting, "multiply"),
        (counting[:900], "multiply"),
        (infinite, "multiply"),
    ]
    check_on_device(queue, machine, jobs)
    (zeros,) = on_device(queue, [scan(machine, np.full(200_000, -0.0, "float32"))])
    assert np.signbit(zeros).all()


@FAMILIES
def test_a_long_sum_stays_accurate(queue, machine):
    x = np.full(1 << 21, 0.1, "float32")
    (got,) = on_device(queue, [scan(machine, x)])
    np.testing.assert_allclose(got, np.cumsum(x, dtype="float64"), rtol=2e-5)  # NumPy's own is off by 2e-2.


@pytest.mark.parametrize("machine", [CPU, GPU, SMALL_GPU], ids=["cpu", "gpu", "small"])
@pytest.mark.parametrize(("shape", "axis"), [((5, 70), 1), ((4501,), 0), ((70, 35), 0)])
def test_no_access_strays_or_races(machine, shape, axis):
    x = exact("int64", "add", *shape)
    check(scan(machine, x, "add", axis).interpreted(), x, "add", axis)


@FAMILIES
def test_every_schedule_on_offer_is_right(queue, machine):
    x = exact("int64", "add", 9001 if machine.is_gpu else 140_001)
    cases = every_choice(partial(scan, machine, x))
    for got in [case.interpreted() for case in cases] if machine.is_gpu else on_device(queue, cases):
        check(got, x)
