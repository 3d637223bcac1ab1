"""A write leaves every element that it does not select alone: to the bit, and whatever other threads do."""

import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import clcore as cl
import clcore.array as xp

# Each adds 1 to the elements a[k::2], which `mask` marks and `index` lists.
INCREMENTS = [
    "xp.add(a, 1, out=a, where=mask)",
    "a[mask] = a[k] + 1",
    "xp.copyto(a, a + 1, where=mask)",
    "xp.putmask(a, mask, a + 1)",
    "xp.place(a, mask, a[k] + 1)",
    "xp.add.at(a, index, np.int16(1))",
    "a[::-1].reshape(10, -1)[::-1, ::-1].T.flat[transposed] = a[k] + 1",
    "reader = a * 2; a[k::2] += 1",
]


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("script", INCREMENTS)
def test_threads_that_write_different_elements_lose_nothing(script, frequent_switches):
    a, code = xp.asarray(np.zeros(1000, "int16")), compile(script, "script", "exec")

    def work(k):
        mask = np.arange(1000) % 2 == k
        names = {"xp": xp, "np": np, "a": a, "k": k, "mask": xp.asarray(mask), "index": np.flatnonzero(mask)}
        names["transposed"] = np.flatnonzero(mask.reshape(10, -1).T)
        for _ in range(200):
            exec(code, names)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, (0, 1)))
    np.testing.assert_array_equal(a, np.full(1000, 200))


@pytest.mark.parametrize("script", ["a[a > 5] = 0", "xp.add(a, 1, out=a, where=a > 5)", "b[b & (a > 5)] = 0"])
@pytest.mark.device_only
def test_a_masked_write_is_one_launch(script):
    names = {"xp": xp, "a": xp.asarray(np.arange(1000, dtype="int16")), "b": xp.asarray(np.ones(1000, bool))}
    before = cl.stats().launches
    exec(script, names)
    assert cl.stats().launches - before == 1


def test_an_array_does_not_move_from_under_a_launch_that_is_being_prepared():
    a = xp.asarray(np.zeros(4, "int32"))
    kernel = cl.Program(a.queue.context, "kernel void mark(global int *a) { a[0] = 7; }").kernel("mark")
    argument = a._kernel_argument(a.queue, True)  # One thread has come this far when another writes.
    reader = a + 1
    a[3] = 5
    kernel(a.queue, 1, None, argument)
    assert (a.tolist(), reader.tolist()) == ([7, 0, 0, 5], [1] * 4)


def test_memory_that_another_library_shares_gets_only_the_selected_stores():
    a, mask = xp.asarray(np.arange(6, dtype="int32")), xp.asarray([True, False] * 3)
    xp.core.exchange.export_buffer(a)
    with cl.profile(quiet=True) as profile:
        xp.copyto(a[::-1], xp.asarray(np.arange(10, 16, dtype="int32")), where=mask)
    assert [launch.name.startswith("scatter") for launch in profile.launches] == [True]
    assert a.tolist() == [0, 14, 2, 12, 4, 10]


# These bytes are no valid bool, and in the float types they are NaNs, signalling ones among them.
PATTERN = np.array([0x7C01, 0x7F81, 0x0001, 0x7F80, 0xFD02, 0xFF83, 0x0203, 0xFFF1], "uint16").view("uint8")


@pytest.mark.parametrize("dtype", ["bool", "float16", ml_dtypes.bfloat16, "float32", "complex64"])
@pytest.mark.parametrize(
    ("script", "nbytes"),
    [
        ("reader = raw + 1; raw[0] = 9", 64),
        ("a[np.arange(a.size) % 4 == 1] = 0", 64),
        ("reader = raw + 1; a[40:] = 0", 8 << 20),
    ],
    ids=["move", "mask", "margins"],
)
def test_other_elements_keep_their_bits(dtype, script, nbytes):
    results = []
    for module in (np, xp):
        a = module.empty(nbytes // np.dtype(dtype).itemsize, dtype)
        raw = a.view("uint8")
        raw[:] = np.tile(PATTERN, nbytes // PATTERN.size)
        exec(script, {"np": module, "a": a, "raw": raw})
        results.append(np.asarray(raw))
    np.testing.assert_array_equal(*results)
