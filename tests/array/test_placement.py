"""Small work runs on the host, and gives what the device would."""

import contextlib
import types
import warnings

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from tests.array.comparing import HAS_FLOAT64

FLOATS = ["float32", "float64"][: 1 + HAS_FLOAT64]
LARGE = np.arange(512 * 512, dtype="float32").reshape(512, 512) % 97


@pytest.fixture(autouse=True)
def placed():
    with xp.device_only(False):
        yield


@contextlib.contextmanager
def counting():
    counts, before = types.SimpleNamespace(), cl.stats()
    yield counts
    for name in ("launches", "builds", "host_copies", "host_ops", "device_ops"):
        setattr(counts, name, getattr(cl.stats(), name) - getattr(before, name))


def test_a_script_of_small_arrays_builds_and_launches_nothing(run_python):
    script = """
        import clcore, clcore.array as np
        x = np.linspace(0, 1, 50)
        y = np.sin(3 * x) + np.random.default_rng(0).normal(0, 0.01, 50)
        a = np.stack([x**0, x, x**2], axis=1)
        fit = np.linalg.solve(a.T @ a, a.T @ y)
        print(float(np.abs(a @ fit - y).max()) < 0.1, np.argmax(np.sort(y)[::-1]), np.cumsum(y > 2)[-1])
        print(clcore.stats().builds, clcore.stats().launches)
    """
    assert run_python(script, CLCORE_DEVICE_ONLY=None).stdout.split() == ["True", "0", "0", "0", "0"]


@pytest.mark.parametrize("switch", [xp.device_only, xp.eager])
def test_the_switch_keeps_small_work_on_the_device(switch):
    x = xp.asarray([1, 2, 3], "int32")
    assert "on the host" in xp.explain(x + 1)
    with switch(), counting() as counts:
        assert (x + 1).tolist() == [2, 3, 4]
    assert (counts.launches, counts.host_ops) == (1, 0)


def test_large_work_stays_on_the_device_and_takes_small_results_as_arguments():
    x = xp.asarray(LARGE)
    with counting() as counts:
        found = xp.to_numpy(x * xp.asarray([1, 2], "float32").sum())
    np.testing.assert_array_equal(found, LARGE * 3)
    assert (counts.launches, counts.host_ops) == (1, 1)


def test_a_bool_of_any_byte_is_true_as_an_argument():
    flags, ones = xp.asarray([2, 255], "uint8").view(bool), xp.asarray(np.ones(LARGE.size, bool))
    for flag in (flags[:1], flags[1]):
        assert [int(x.sum()) for x in (ones & flag, ones == flag, ones ^ flag)] == [ones.size, ones.size, 0]


def test_iterating_launches_nothing_for_each_element():
    x = xp.asarray(LARGE[:40]).ravel()
    with counting() as counts:
        assert [float(each) for each in x] == LARGE[:40].ravel().tolist()
    assert counts.launches == 0


def test_an_array_moves_to_the_host_for_a_loop_and_back_for_large_work():
    def program(np):
        a = np.array(LARGE) * 2
        for i in range(1, len(a)):
            a[i, :i] += a[i - 1, :i]
            a[i, i] = a[i, :i].max()
        return a

    with counting() as counts:
        found = program(xp)
    assert counts.launches < len(LARGE) // 4
    assert counts.host_copies == 0
    with counting() as counts:
        np.testing.assert_array_equal(found + 1, program(np) + 1)
    assert (counts.launches, counts.host_ops) == (1, 0)


def test_a_loop_over_new_arrays_of_moderate_size_needs_no_kernel():
    with counting() as counts:
        a, b = xp.asarray(LARGE), xp.zeros(LARGE.shape, "float32")
        for i in range(len(a)):
            b[:, i] = a[i]
        np.testing.assert_array_equal(b, LARGE.T)
    assert counts.launches == 0


def test_an_array_stays_on_the_device_while_large_work_alternates_with_small():
    x, expected = xp.asarray(LARGE) + 1, LARGE + 1
    with counting() as counts:
        for each in (x, expected):
            for step in range(200):
                each[0, :2] = step
                each += 1
    assert counts.host_ops == 0
    np.testing.assert_array_equal(x, expected)


def test_metropolis_steps_launch_nothing():
    generator, x, accepted = xp.random.default_rng(1), xp.zeros(3, "float32"), 0
    with counting() as counts:
        for _ in range(400):
            proposal = x + generator.standard_normal(3, "float32")
            if generator.random() < xp.exp((x @ x - proposal @ proposal) / 2):
                x, accepted = proposal, accepted + 1
    assert counts.launches == 0
    assert 120 < accepted < 240  # The rate for a normal distribution of three dimensions is 0.45.


def test_a_move_is_no_host_copy_and_a_conversion_still_is():
    x = xp.asarray(LARGE)
    with xp.forbid_host_copies():
        for i in range(300):
            x[i, 0] += 1
        assert x._is_on_host
        with pytest.raises(RuntimeError, match="copies are forbidden"):
            np.asarray(x[0])


def test_the_host_gives_no_floating_point_warnings_and_saturates_as_the_device_does():
    def work():
        x = xp.asarray([0, -1, 1e30, np.nan], "float32")
        return [
            xp.to_numpy(y) for y in (1 / x, xp.sqrt(x) > 0, x * x, x.astype("int8"), x.astype("int32") // 0)
        ]

    with warnings.catch_warnings(), np.errstate(all="raise"), counting() as counts:
        warnings.simplefilter("error")
        on_host = work()
    assert counts.launches == 0
    with xp.device_only():
        for found, expected in zip(on_host, work(), strict=True):
            np.testing.assert_allclose(found, expected, 1e-6, strict=True)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["negative", "isnan", "isinf", "isfinite", "signbit"])
def test_a_ufunc_of_a_few_columns_is_right_whatever_the_steps(name, dtype):
    ours, theirs = getattr(xp, name), getattr(np, name)
    for width in (4, 8):
        host = np.random.default_rng(0).choice([-2, 3, np.nan, np.inf], (600, width)).astype(dtype)
        x, expected = xp.asarray(host), theirs(host)
        np.testing.assert_array_equal(ours(x[:, :3]), expected[:, :3], strict=True)
        out = xp.zeros((600, 2), expected.dtype)
        ours(x[:, 0], out=out[::-1, 1])
        np.testing.assert_array_equal(out, np.stack([np.zeros(600), expected[::-1, 0]], 1))
        column = x[:, 1]
        ours(column, out=column)
        host[:, 1] = expected[:, 1]
        np.testing.assert_array_equal(x, host)


def test_a_seed_gives_the_same_bits_in_both_places():
    def draws():
        generator = xp.random.default_rng(7)
        generator.bit_generator.advance(2**32 - 1000)
        methods = [generator.random, generator.standard_exponential, generator.standard_normal]
        found = [method(4000, dtype) for dtype in FLOATS for method in methods]
        found += [generator.integers(high, size=4000, dtype="uint64") for high in (10, 2**64 - 59, 2**64)]
        xp.evaluate(*found)
        return [*map(xp.to_numpy, found), generator.bytes(64)]

    with counting() as counts:
        on_host = draws()
    assert counts.launches == 0
    with xp.device_only():
        on_device = draws()
    is_exact = "CORRECTLY_ROUNDED" in repr(cl.default_device().single_fp_config)
    for at, (found, expected) in enumerate(zip(on_host, on_device, strict=True)):
        if at in (1, 2) and not is_exact:  # These divide in float32.
            np.testing.assert_allclose(found, expected, 1e-6)
        else:
            np.testing.assert_array_equal(found, expected, strict=True)
