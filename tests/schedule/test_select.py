"""The kernels of the `ranked` op, and the medians and quantiles that use them."""

import warnings
from functools import partial

import numpy as np
import pytest

import clcore.array as xp
from tests.schedule.by_hand import CPU, DTYPES, GPU, SMALL_GPU, every_choice, on_device, ranked
from tests.schedule.test_sort import awkward

LONG = 33_001


def job(dtype, *shape):
    """Awkward rows, and ranks: the ends, a random one twice, and its neighbour."""
    some = np.random.default_rng(shape).integers(shape[-1] - 1, size=shape[:-1])
    return awkward(dtype, *shape), np.stack([some, 0 * some, some + 1, 0 * some + shape[-1] - 1, some], -1)


def check(got, x, ranks):
    with np.errstate(invalid="ignore"):
        got, x = (each.astype("float32") if x.dtype.name == "bfloat16" else each for each in (got, x))
    expected = np.take_along_axis(x, np.take_along_axis(np.lexsort((~np.signbit(x), x)), ranks, -1), -1)
    np.testing.assert_array_equal(got, expected, f"{x.dtype} {x.shape}")
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


@pytest.mark.parametrize(
    ("machine", "dtypes"),
    [(CPU, [each for each in DTYPES if "complex" not in each]), (GPU, ["int8", "float64"])],
    ids=["cpu", "gpu"],
)
def test_every_dtype_and_layout(queue, machine, dtypes):
    jobs = [job(dtype, *shape) for dtype in dtypes for shape in [(40, 37), (2, 5003)]]
    x, ranks = job("float64", 3, 4, 501)
    jobs += [(x[::-1, 1:, ::-1], ranks[:, 1:, ::2]), (x.T, np.full((501, 4, 1), 2)), job("float64", 70_001)]
    # These differ only in their last bits, so that every pass has many candidates.
    close = 1 + np.random.default_rng(0).integers(5000, size=70_001) * 2.0**-52
    jobs += [(values, jobs[-1][1]) for values in (close, -close, np.zeros(70_001))]
    for got, each in zip(on_device(queue, [ranked(machine, *each) for each in jobs]), jobs, strict=True):
        check(got, *each)


@pytest.mark.parametrize("machine", [CPU, GPU, SMALL_GPU], ids=["cpu", "gpu", "small"])
def test_no_access_strays_or_races(machine):
    x, ranks = job("float16", 2, 2100 if machine is GPU else 1100)
    check(ranked(machine, x, ranks[:, :3].copy()).interpreted(), x, ranks[:, :3])


@pytest.mark.parametrize("machine", [CPU, GPU], ids=["cpu", "gpu"])
def test_every_schedule_on_offer_is_right(queue, machine):
    x, ranks = job("float32", 2, 70_001)
    for got in on_device(queue, every_choice(partial(ranked, machine, x, ranks))):
        check(got, x, ranks)


@pytest.mark.parametrize(
    ("name", "shape", "arguments", "options"),
    [
        ("median", (LONG,), (), {}),
        ("median", (LONG + 1, 4), (), {"axis": 0, "keepdims": True}),
        ("nanmedian", (2, 4, LONG), (), {"axis": (0, 2)}),
        ("quantile", (4, LONG), (1.0,), {"axis": 1}),
        ("quantile", (4, 4 * LONG), ([[0.7], [0]],), {"axis": 1, "method": "nearest"}),
        ("nanpercentile", (2, 2, 4 * LONG), ([99.9, 25],), {"axis": -1, "keepdims": True}),
    ],
)
def test_long_rows_are_selected_from(name, shape, arguments, options):
    host = np.random.default_rng(0).standard_normal(shape, "float32")
    if host.ndim > 1:  # One slice has a NaN, and another nothing else.
        rows = np.moveaxis(host, 0 if options["axis"] == 0 else -1, -1)
        rows[..., 1, 5] = -np.nan
        rows[(slice(None),) * (name == "nanmedian") + (-1,)] = np.nan
    found = getattr(xp, name)(xp.asarray(host), *arguments, **options)
    plan = xp.explain(found, source=False)
    assert "count candidates" in plan
    assert "sort" not in plan
    with warnings.catch_warnings(action="ignore"):
        expected = getattr(np, name)(host, *arguments, **options)
    assert found.shape == expected.shape
    assert np.isfinite(expected).any()
    np.testing.assert_allclose(xp.to_numpy(found), expected, rtol=1e-4)


def test_the_median_of_long_integer_rows_of_any_length():
    host = np.random.default_rng(0).integers(-30_000, 30_000, LONG + 4, "int16")
    x = xp.asarray(host)
    for start in range(4):
        assert float(xp.median(x[start:])) == np.median(host[start:])


def test_a_partition_is_a_full_sort():
    host = np.random.default_rng(0).standard_normal(LONG, "float32")
    np.testing.assert_array_equal(xp.to_numpy(xp.partition(xp.asarray(host), 10)), np.sort(host))
