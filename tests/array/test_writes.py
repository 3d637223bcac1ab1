"""Writes, views and pending work together behave as NumPy's eager arrays do."""

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp

# Each is run on `a`, a 6 x 6 array. Every array that it names is compared.
SCRIPTS = [
    "b = a + 1; v = a[:]; a[0] = 9; a[1:] = a[:-1].copy()",
    "a[1:] = a[:-1]",
    "a[:-1] += a[1:]",
    "a[...] = a.T",
    "a += a.T",
    "a[::-1] = a",
    "b = a * 2; a[:] = b; b += 1",
    "b = a * 2; c = b + 1; b[2, 3] = -1; d = b + c",
    "s = a.sum(); a -= s",
    "a -= a.max(axis=0)",
    "a[2] -= a[:, 2].sum() + a[2, 1]",
    "v = a[2:5]; v += 1; w = v * 2; v[0] = 9",
    "a[0, 0], a[1, 1] = a[1, 1], a[0, 0]",
    "s = a[1, 2]; t = s; s += 1; a[1, 2] = 0",
    "z = a[1, 2, ...]; z += 100",
    "b = a[:, None] - a[None]; a[0, 0] = 7",
    "np.add(a[:3], a[1:4], out=a[2:5])",
    "b = a + 1; v = b[::2]; b *= b; v[1] = 0",
    "b = a + 0; v = b.view('uint8'); c = b * 2; v[0, 1] = 1; d = v + 0",
    "b = a + 1; a[a > 20] = 0; c = a + 1; a[[0, 1]] = a[[1, 0]]",
    "a[1:-1, 1:-1] += a[2:, 1:-1] + a[:-2, 1:-1] - 2 * a[1:-1, 1:-1]",
]


@pytest.mark.parametrize("script", SCRIPTS)
def test_script_matches_numpy(script):
    start = np.arange(36, dtype="int32").reshape(6, 6)
    expected, got = {"a": start.copy()}, {"a": xp.asarray(start)}
    exec(script, {"np": np}, expected)
    exec(script, {"np": xp}, got)
    for name in reversed(expected):
        np.testing.assert_array_equal(np.asarray(got[name]), expected[name], err_msg=name, strict=True)


def test_writes_to_most_of_a_large_array_keep_the_rest():
    script = """
view, before = a[1], a + 1
a[1:-1, 1:-1, 1:-1] += a[2:, 1:-1, 1:-1] - a[1:-1, 1:-1, :-2]
a[1:] = a[:-1]
a[:, :-1] = a[:, 1:]
a[None, ..., 3:] = a[..., :-3]
a[::-1][1:] = a[1:]
a.T[1:] = a.T[:-1]
"""
    start = np.random.default_rng(0).integers(0, 1000, (33, 130, 257), "int32")
    expected, got = {"a": start.copy()}, {"a": xp.asarray(start)}
    exec(script, {}, expected)
    exec(script, {}, got)
    for name in expected:
        np.testing.assert_array_equal(np.asarray(got[name]), expected[name], err_msg=name)


def test_a_stencil_in_place_passes_over_a_large_array_once():
    u = xp.asarray(np.ones((1024, 1024), "float32"))
    with cl.profile(quiet=True) as profile:
        u[1:-1, 1:-1] += u[2:, 1:-1] + u[:-2, 1:-1]
    assert 2 * u.nbytes * 0.99 < sum(launch.nbytes for launch in profile.launches) < 2.1 * u.nbytes
    assert float(u.sum()) == 1024**2 + 2 * 1022**2


def test_an_update_in_place_takes_one_launch_and_no_new_memory():
    a, b = xp.asarray(np.ones(1 << 16, "float32")), xp.asarray(np.ones(1 << 16, "float32"))
    pool = xp.get_pool()
    pool.trim()
    used, launches = pool.used_bytes, cl.stats().launches
    a += b * 2
    assert (cl.stats().launches - launches, pool.used_bytes, pool.cached_bytes) == (1, used, 0)
    assert (np.asarray(a) == 3).all()


def test_the_host_array_may_change_once_it_is_uploaded():
    for size in (10, 1 << 20):
        host = np.ones(size, "float32")
        array = xp.asarray(host)
        host[:] = 0
        assert np.asarray(array).all()


def test_a_failed_write_changes_nothing():
    a = xp.asarray(np.arange(6, dtype="int32"))
    with pytest.raises(ValueError, match=r"shape \(4,\) into shape \(6,\)"):
        a[:] = a[:4]
    with pytest.raises(TypeError):
        a += 0.5
    with pytest.raises(ValueError, match="read-only"):
        xp.broadcast_to(a, (2, 6))[0] = 1
    with pytest.raises(IndexError, match="index 6 is out of bounds for axis 0 with size 6"):
        a[6] = 1
    np.testing.assert_array_equal(a, np.arange(6))
