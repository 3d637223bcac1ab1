"""Arrays of more than 2**32 elements. They take about 13 GB of the device's memory."""

import numpy as np
import psutil
import pytest
from distributed.system import memory_limit

import clcore.array as xp

SIZE = 2**32 + 1000
NEEDED = 14 << 30


@pytest.fixture
def enough_memory(device):
    """A CPU device uses the host's memory, of which a container may be allowed only a part."""
    available = device.global_mem_size
    if not device.summary.is_gpu:
        used = psutil.Process().memory_info().rss
        available = min(available, psutil.virtual_memory().available, memory_limit() - used)
    if available < NEEDED or device.max_mem_alloc_size < SIZE:
        pytest.skip(
            f"it needs {NEEDED >> 30} GiB, with over 4 GiB in one buffer; the device has "
            f"{available / 2**30:.1f} GiB, with {device.max_mem_alloc_size / 2**30:.1f} GiB in one"
        )


@pytest.mark.thorough
def test_positions_beyond_32_bits(enough_memory):
    # arange(SIZE) would be refused unless the device allowed 32 GiB in one buffer.
    positions = xp.arange(0, SIZE, SIZE // 8)[:, None] + xp.arange(SIZE // 8)
    x = (positions % 251).astype("uint8").reshape(-1)
    xp.evaluate(x)
    last = np.arange(SIZE - 2000, SIZE) % 251
    np.testing.assert_array_equal(x[-2000:], last)
    periods, rest = divmod(SIZE, 251)
    total = periods * sum(range(251)) + sum(range(rest))
    assert int(x.sum()) == total
    assert int(x.reshape(8, -1).sum(axis=1).sum()) == total

    y = x[::-1] + 1
    xp.evaluate(y)
    np.testing.assert_array_equal(y[:2000], last[::-1] + 1)
    np.testing.assert_array_equal(y[-3:], [3, 2, 1])
    del y

    x[[5, SIZE - 7]] = xp.asarray([252, 255], "uint8")
    assert int(x.argmax()) == SIZE - 7
    assert x[[SIZE - 7, SIZE - 1]].tolist() == [255, last[-1]]
    assert int(xp.cumsum(x, dtype="uint8")[-1]) == (total + 252 - 5 + 255 - int(last[-7])) % 256
    columns = x.reshape(-1, 8)
    np.testing.assert_array_equal(columns.max(axis=0), [250, 255, 250, 250, 250, 252, 250, 250])
    del x, columns
    xp.get_pool().trim()
