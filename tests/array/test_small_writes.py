"""A write of a few elements neither copies nor allocates in proportion to the array."""

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp

SIDE = 1024
RANDOM = np.random.default_rng(0)
INPUTS = {
    "i": RANDOM.integers(0, 200, 300),
    "values": RANDOM.integers(0, 100, 300).astype("uint8"),
    "rows": np.arange(SIDE) == 7,
}
ANY_DTYPE = "np.add.at(a, ([3, 3], [1, 1]), values[:2]); a[i, i] = values"
SCRIPTS = [
    "np.maximum.at(a.T, (i, i), values)",
    "a.T.flat[3] = 1; a[:, 1:].flat[-1] += 2",
    "a.T.flat[5:900:7] = values[:9]",
    "a[::-1, ::2].flat[i * 999] = values",
    "a.T.flat[i] = a.T.flat[i + 1] + a.T.take(i)",
    "a.T.put(i * 999, values); np.put(a[:, 1:], -i, 5, mode='wrap')",
    "np.put_along_axis(a.reshape(2, -1), np.stack([i, i]), values, 1)",
    "np.put_along_axis(a, i, values, None)",
    "np.fill_diagonal(a.T, values); np.fill_diagonal(a[:, 1:], values[:3], wrap=True)",
    "a[[4, 9, 4]] = values[:3, None]",
    "a[host_rows] = 9",
]


@pytest.mark.parametrize(
    ("dtype", "script"),
    [("uint8", script) for script in SCRIPTS]
    + [(dtype, ANY_DTYPE) for dtype in ("bool", "uint8", "int16", "float16", "complex64")],
)
@pytest.mark.device_only
def test_cost_follows_the_number_of_elements_written(dtype, script):
    start = RANDOM.integers(0, 2 if dtype == "bool" else 100, (SIDE, SIDE)).astype(dtype)
    expected = {"np": np, "a": start.copy(), "host_rows": INPUTS["rows"], **INPUTS}
    got = expected | {name: xp.asarray(expected[name]) for name in ("a", *INPUTS)} | {"np": xp}
    exec(script, expected)
    pool = xp.get_pool()
    pool.trim()
    before = pool.used_bytes
    with cl.profile(quiet=True) as profile, xp.forbid_host_copies():
        exec(script, got)
    assert pool.used_bytes + pool.cached_bytes - before < start.size // 8
    assert 0 < sum(launch.nbytes for launch in profile.launches) < start.size // 8
    np.testing.assert_array_equal(got["a"], expected["a"], strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int16", "complex64"])
def test_a_mask_of_rows_stores_only_those_rows(dtype):
    script = "a[a[:, 3] == a[7, 3]] = a[1]; np.copyto(a[::-1, 1:], True, where=rows[:, None])"
    start = RANDOM.integers(0, 2 if dtype == "bool" else 100, (SIDE, SIDE + 3)).astype(dtype)
    expected = {"np": np, "a": start.copy(), "rows": INPUTS["rows"]}
    got = {"np": xp, "a": xp.asarray(start), "rows": xp.asarray(INPUTS["rows"])}
    exec(script, expected)
    pool = xp.get_pool()
    pool.trim()
    before = pool.used_bytes
    with cl.profile(quiet=True) as profile:
        exec(script, got)
    assert pool.used_bytes + pool.cached_bytes - before < start.size // 8
    assert sum(launch.name.startswith("scatter") for launch in profile.launches) == 2
    np.testing.assert_array_equal(got["a"], expected["a"], strict=True)


@pytest.mark.parametrize("size", [50, 1 << 20], ids=["dense", "sparse"])
def test_the_last_of_many_repeats_remains(size):
    index, values = RANDOM.integers(-25, 25, 70_000), RANDOM.integers(0, 1 << 30, 70_000, "int32")
    expected, got = np.zeros(size, "int32"), xp.zeros(size, "int32")
    expected[index], got[xp.asarray(index)] = values, values
    np.testing.assert_array_equal(got, expected)
