"""A setting that blocks change for the whole process ends as it began, however the blocks overlap."""

import itertools
import threading

import pytest

import clcore.array as xp
from clcore.array._support.settings import Setting


def is_eager():
    return xp.explain(xp.asarray([1, 2, 3]) + 1, source=False).startswith("0 launches")


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_newest_open_block_decides(order):
    seen = []
    setting = Setting("default", seen.append)
    blocks = {number: setting.override(number) for number in range(3)}
    for block in blocks.values():
        block.__enter__()
    for number in order:
        blocks.pop(number).__exit__(None, None, None)
        assert setting.value == seen[-1] == max(blocks, default="default")


def test_eager_ends_with_the_last_of_two_threads_blocks():
    entered, may_leave = threading.Event(), threading.Event()

    def second():
        with xp.eager():
            entered.set()
            may_leave.wait()

    before, thread = is_eager(), threading.Thread(target=second)
    with xp.eager():
        thread.start()
        entered.wait()
    while_the_other_is_open = is_eager()
    may_leave.set()
    thread.join()
    assert while_the_other_is_open
    assert is_eager() == before


@pytest.mark.device_only
def test_eager_can_be_lifted_for_a_block_that_raises():
    with xp.eager():
        with pytest.raises(KeyError), xp.eager(False):
            raise KeyError(is_eager())
        assert is_eager()
        with xp.eager(False):
            assert not is_eager()
