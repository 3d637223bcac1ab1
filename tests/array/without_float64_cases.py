"""The rules for a device without float64. tests/test_without_float64.py runs this file on one."""

import io
import math
import operator
import pickle
import warnings
from functools import partial

import dask
import dask.array as da
import numpy as np
import pytest

import clcore.array as xp
from clcore.array.pickling import _rebuild
from tests.array.comparing import REFUSAL, agree

DOUBLES = np.linspace(0, 1, 4)
BIG = 2**24  # Beyond this, float32 skips integers.
COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt]

pytestmark = pytest.mark.filterwarnings("error")


def assert_narrowed(found, expected):
    single = expected.astype("complex64" if expected.dtype.kind == "c" else "float32")
    np.testing.assert_array_equal(xp.to_numpy(found), single, strict=True)


def test_pythons_types_and_numbers_mean_the_defaults():
    agree(
        """
        np.array([1.5, 2.5]), np.zeros(4, dtype=float), np.zeros(4, dtype=complex), i.astype(float)
        v * 2**0.5, v * np.float64(2**0.5), v + i, v * i, i / 2, i * 0.5, np.sqrt(i), np.mean(v, dtype=float)
        np.where(i > 1, np.float64(0.1), v), np.fft.fftfreq(4), np.concatenate([i, i], dtype=float)
        i.astype("float"), np.ones(2, "complex")
        np.fromiter(range(3), float), np.loadtxt(["1.1 2"]), np.array([1.1, 2], complex)
        """,
        ulps=2,
    )
    assert_narrowed(xp.ones_like(DOUBLES), np.ones(4))
    assert xp.finfo(float).eps == xp.finfo(complex).eps == 2.0**-23
    assert xp.result_type(float) == xp.result_type(xp.arange(2), float) == "float32"
    assert xp.asarray([1 + 2j]).view(float).tolist() == [1, 2]


def test_a_range_keeps_its_step():
    """In float32, 1000.001 - 1000 is 2% less than 0.001."""
    for dtype in (None, float):
        found = xp.arange(1000, 1001, 0.001, dtype)
        np.testing.assert_allclose(xp.to_numpy(found), np.arange(1000, 1001, 0.001), rtol=2e-7)


def test_ranges_of_integers_are_numpys():
    agree(
        """
        np.linspace(0, 10**9 + 1, 7, dtype=int), np.linspace(0, 100, 31, dtype="int16")
        np.linspace([0, 5], 2**24 + 1, 3, False, True, "uint32", 1)[0]
        np.logspace(0, 12, 9, dtype=int), np.geomspace(3, 10**9, 9, dtype=int)
        """
    )


@pytest.mark.thorough
def test_large_integers_keep_their_last_digits():
    """In float32, all of these timestamps are the same number."""
    times = np.array([0, 1, 5, 15, 16, 25, 35, 41]) + 1_700_000_000
    inputs = {"t": times, "u": times.astype("uint32"), "far": np.array([-(2**63), 2**63 - 1, 0])}
    agree(
        """
        t.round(-1), u.round(-2), (-t).round(-1), i8[1:-1].round(-1), u8.round(-3), t.round(-18), t.round(-30)
        np.isclose(t, 1_700_000_001, 0, 0.5), np.isclose(u, u[::-1], 0, 1), np.isclose(far, far[1], 0, 9)
        np.isclose(b, b[::-1]), np.isclose(t, 2**70 * 1.0), np.allclose(t, t + 1, 0)
        """,
        **inputs,
    )
    agree(
        """
        t.var(), u.std(ddof=1), t.reshape(2, 4).var(1), np.nanstd(t), far.std(), np.cov(t, u[::-1])
        np.where(t % 2, t, 0).std(where=t % 2 == 1), np.corrcoef(t[:7], v)
        np.gradient(u[::-1]), np.gradient(v, t[:7]), np.gradient(t, t[::-1], edge_order=2), np.gradient(far)
        np.interp(t + 2, t[:7], v), np.interp(1_700_000_003, u[:7], z, left=0)
        """,
        ulps=16,
        **inputs,
    )


@pytest.mark.thorough
def test_histograms_count_integers_exactly():
    """Many of these small integers lie on an edge, which float32 would move."""
    inputs = {"n": np.arange(101), "t": np.arange(9) + 2**30}
    agree(
        """
        [np.histogram(n, count) for count in (30, 70, 110)], np.histogram_bin_edges(n, 30)
        np.histogram(t, 4), np.histogram(t, 3, (2**30 + 1, 2**30 + 7)), np.histogram(t, [0, 2**30 + 2.5, inf])
        np.histogram(t, 4, density=True), np.histogram2d(t, t[::-1], 2, density=True), np.histogram(n[:0], 2)
        """,
        **inputs,
    )


def assigned(x):
    x[:] = DOUBLES
    return x


@pytest.mark.parametrize(
    "use",
    [
        lambda x: xp.asarray(DOUBLES),
        lambda x: xp.asarray(DOUBLES.astype(">f8"), float),
        lambda x: xp.asarray([DOUBLES])[0],
        lambda x: xp.from_dlpack(DOUBLES),
        lambda x: x * DOUBLES,
        lambda x: DOUBLES * x,
        assigned,
    ],
)
def test_host_doubles_narrow_with_one_warning(use):
    x = xp.ones(4)
    with pytest.warns(xp.PrecisionWarning, match="narrowed.*silence.*CLCORE_ALLOW_NARROWING") as caught:
        found = use(x)
    assert [each.filename for each in caught] == [__file__]
    assert_narrowed(found, DOUBLES)
    assert_narrowed(xp.asarray(DOUBLES * 1j), DOUBLES * 1j)


def test_converting_doubles_oneself_gives_no_warning():
    assert_narrowed(xp.asarray(DOUBLES, "float32"), DOUBLES)
    assert xp.asarray(np.array([BIG + 1.0]), int).tolist() == [BIG + 1]


@pytest.mark.thorough
def test_functions_take_host_doubles():
    with pytest.warns(xp.PrecisionWarning):
        assert_narrowed(xp.eye(2) @ np.eye(2), np.eye(2))
    assert xp.histogram(xp.ones(4), bins=np.linspace(0, 2, 3))[0].tolist() == [0, 4]
    random = xp.random.default_rng(0)
    assert random.choice(4, 2, p=np.array([0.0, 0, 1, 0])).tolist() == [2, 2]
    assert (
        xp.random.rand(4).dtype == random.normal(size=4).dtype == random.random(4, float).dtype == "float32"
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda dtype: xp.zeros(2, dtype),
        lambda dtype: xp.asarray(DOUBLES, dtype),
        lambda dtype: xp.arange(2).astype(dtype),
        lambda dtype: xp.arange(2).sum(dtype=dtype),
        lambda dtype: xp.add(xp.arange(2), 1, dtype=dtype),
        lambda dtype: xp.loadtxt(["1 2"], dtype),
    ],
)
def test_a_named_double_is_refused_unless_narrowing_is_allowed(make):
    for double, single in [("float64", "float32"), (xp.float64, "float32"), (np.dtype(complex), "complex64")]:
        with xp.allow_narrowing():
            assert make(double).dtype == single
        with pytest.raises(TypeError, match=f"{REFUSAL}.*allow_narrowing"):
            make(double)


@pytest.mark.parametrize(
    ("values", "loss"),
    [
        ([1, -1e300], "overflow"),
        ([np.nan, np.inf, 1e39], "overflow"),
        ([1e300j], "overflow"),
        ([0, 1e-50], "underflow"),
        ([np.nan, 1, 1_700_000_001], "whole numbers"),
        ([np.nan, -np.inf, 0], None),
        ([1, 1e-50], None),
        ([2.0**40, 3], None),
        ([BIG + 1, 0.5], None),
        ([1e30], None),
        ([], None),
    ],
)
def test_a_loss_beyond_rounding_is_always_reported(values, loss):
    with xp.allow_narrowing(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            xp.asarray(np.array(values))
    assert [each.category for each in caught] == [RuntimeWarning] * (2 if loss else 0)
    assert all(loss in str(each.message) for each in caught)


def test_a_number_that_overflows_is_reported():
    for use in (xp.asarray, partial(xp.full, 2), partial(operator.mul, xp.ones(2))):
        with pytest.warns(RuntimeWarning, match="overflow"):
            use(np.float64(1e300))


def test_stored_doubles_keep_their_values_and_warn_each_time(tmp_path):
    class Pickled:
        def __reduce__(self):
            return _rebuild, (1, "float64", (4,), DOUBLES.astype("<f8").tobytes())

    np.save(tmp_path / "a.npy", DOUBLES)
    np.savez(tmp_path / "a.npz", a=DOUBLES)
    DOUBLES.tofile(tmp_path / "raw")
    for read in (
        lambda: xp.load(tmp_path / "a.npy"),
        lambda: xp.load(tmp_path / "a.npz")["a"],
        lambda: xp.fromfile(tmp_path / "raw", "float64"),
        lambda: pickle.loads(pickle.dumps(Pickled())),
    ):
        with pytest.warns(xp.PrecisionWarning):
            assert_narrowed(read(), DOUBLES)
        with xp.allow_narrowing():
            assert_narrowed(read(), DOUBLES)
    with pytest.warns(RuntimeWarning, match="whole numbers"):
        xp.loadtxt(io.StringIO("1700000001 2"))


def test_bytes_are_never_silently_read_at_another_size(tmp_path):
    DOUBLES.tofile(tmp_path / "raw")
    with xp.allow_narrowing():
        assert_narrowed(xp.frombuffer(DOUBLES, "float64"), DOUBLES)
        for read in (
            xp.arange(2).view,
            partial(xp.frombuffer, DOUBLES),
            partial(xp.fromfile, tmp_path / "raw"),
        ):
            with pytest.raises(TypeError, match=REFUSAL):
                read(float)
        with pytest.warns(RuntimeWarning, match="give a dtype"):
            xp.fromfile(tmp_path / "raw")


def neighbours(dtype):
    """Integers of a dtype and sorted doubles, which lie too close together for float32 to tell apart."""
    low, high = (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    centers = [0, BIG, -BIG, 2**31, 2**40, low, high]
    integers = sorted(
        {each + step for each in centers for step in range(-3, 4) if low <= each + step <= high}
    )
    doubles = sorted({each + step for each in centers for step in (-1.0, -0.5, 0.0, 1.0, 2.5)})
    return np.array(integers, dtype), np.array([-np.inf, -1e30, *doubles, 1e30, np.inf, np.nan])


def check_together(cases):
    xp.evaluate(*[found for found, _ in cases])
    for found, expected in cases:
        assert found.tolist() == expected


@pytest.mark.parametrize(
    "dtype",
    [
        "int64",
        *[pytest.param(each, marks=pytest.mark.thorough) for each in ("uint64", "int32", "int8", "bool")],
    ],
)
def test_integers_compare_exactly_with_floats(dtype):
    """The oracle is Python, whose comparisons of an int with a float are exact."""
    integers, doubles = neighbours(dtype)
    singles, column = doubles.astype("float32"), xp.asarray(integers)[:, None]
    cases = []
    for compare in COMPARISONS:
        for floats, operand in ((singles, xp.asarray(singles)), (doubles, doubles)):
            expected = [[compare(i, f) for f in floats.tolist()] for i in integers.tolist()]
            cases.append((compare(column, operand), expected))
        for number in (np.float32(BIG), BIG + 1.0):
            cases.append((compare(number, column), [[compare(float(number), i)] for i in integers.tolist()]))
    check_together(cases)


@pytest.mark.thorough
def test_integers_compare_exactly_in_other_forms():
    agree(
        """
        n == c, n != c, n < c, c <= n, n == 2**24 + 1 + 0j, n >= 2**24 + 1 + 1j
        np.equal(n, g, out=np.zeros(4, bool), where=n > 0), np.less(g, n, casting="safe")
        np.equal(2**24 + 1, 2.0**24), np.array_equal(n, g), np.array_equiv(n, n.tolist()[:3] + [2**24 + 3.0])
        np.equal.outer(n, g), np.setdiff1d(n, g), np.setdiff1d(n, [2**24 + 1.0])
        """,
        n=np.arange(BIG, BIG + 4),
        g=np.arange(BIG, BIG + 4).astype("float32"),
        c=np.array([BIG, BIG, BIG + 2 + 1j, BIG + 4], "complex64"),
    )


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["int64", "uint32"])
def test_searches_compare_integers_exactly_with_floats(dtype):
    integers, doubles = neighbours(dtype)
    singles, ours = doubles.astype("float32"), xp.asarray(integers)
    cases = []
    for floats, operand in ((singles, xp.asarray(singles)), (doubles, doubles)):
        whole, real = integers.tolist(), floats.tolist()
        for side, precedes in (("left", operator.lt), ("right", operator.le)):
            places = [sum(math.isnan(f) or precedes(i, f) for i in whole) for f in real]
            cases.append((xp.searchsorted(ours, operand, side), places))
            places = [sum(precedes(f, i) for f in real) for i in whole]
            cases.append((xp.searchsorted(operand, ours, side), places))
        cases.append((xp.digitize(ours, operand[:-1]), [sum(f <= i for f in real) for i in whole]))
        cases.append((xp.digitize(ours, operand[-2::-1]), [sum(f > i for f in real) for i in whole]))
        cases.append((xp.isin(ours, operand), [i in real for i in whole]))
        cases.append((xp.isin(operand, ours), [f in whole for f in real]))
    check_together(cases)


@pytest.mark.thorough
def test_dask_works_in_single_precision():
    host = np.arange(64, dtype="float32").reshape(8, 8)
    x = da.from_array(xp.asarray(host), chunks=4, asarray=False)

    def check(found, expected):
        found = found.compute(scheduler="sync")
        assert (type(found), found.dtype) == (xp.Array, "float32")
        np.testing.assert_allclose(xp.to_numpy(found), expected, rtol=1e-6)

    for name in ("sum", "mean", "std", "nanmean", "nanstd"):
        check(getattr(da, name)(x), getattr(np, name)(host))
    check(x.var(0), host.var(0))
    with pytest.warns(xp.PrecisionWarning):  # Dask asks for float64 by name.
        check(x.astype("int32").mean(), 31.5)
    with dask.config.set({"array.backend": "clcore"}):
        check(da.ones(8, chunks=4), np.ones(8))
        draws = da.random.default_rng(0).random(8, chunks=4).compute(scheduler="sync")
    assert draws.dtype == "float32"
    assert len({each for each in draws.tolist() if 0 <= each < 1}) == 8
