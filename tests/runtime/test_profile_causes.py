"""The lines that cl.profile() blames for builds, waits, host copies and tiny launches."""

import importlib
import linecache
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp

SOURCE = "kernel void bump(global int *data) { data[get_global_id(0)] += 1; }"
LIBRARY = """
import numpy as np
import clcore as cl

def plot(a):
    return np.asarray(a)

def main(a):
    with cl.profile(quiet=True) as found:
        plot(a)
    return found
"""


def blamed(found, kind):
    """The text of each line that caused this kind of cost, with its count."""
    causes = [each for each in found.causes if each.kind == kind]
    return [(linecache.getline(each.file, each.line).strip(), each.count) for each in causes]


@pytest.fixture
def library(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "plotting.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(folder)
    yield importlib.import_module("plotting")
    del sys.modules["plotting"]


def test_each_cost_goes_to_its_own_line(context, queue):
    small, big = cl.Buffer(context, 64), cl.Buffer(context, 1 << 20)
    with cl.profile(quiet=True) as found:
        bump = cl.Program(context, SOURCE).kernel("bump")
        for step in range(120):
            bump(queue, 16, 16, small)
            if step % 10 == 0:
                bump(queue, 1 << 18, 16, big)
                queue.finish()
                queue.finish()  # The queue is idle, so this is no wait.
        queue.marker().wait()
    assert blamed(found, "builds") == [('bump = cl.Program(context, SOURCE).kernel("bump")', 1)]
    assert blamed(found, "tiny launches") == [("bump(queue, 16, 16, small)", 120)]
    assert blamed(found, "waits") == [("queue.finish()", 12), ("queue.marker().wait()", 1)]
    _, builds, waits, tiny = str(found).split("\n\n")
    assert builds.startswith("builds: 1\n")
    assert "disk cache" in builds
    assert waits.startswith("waits: 13\n")
    assert "Keep values on the device" in waits
    heading, row, *remedy = tiny.splitlines()
    place = f"test_profile_causes.py:{found.causes[0].line}"
    assert heading == "tiny launches: 120"
    assert "Replace the loop" in remedy[0]
    assert row.split(maxsplit=5) == ["120", "64", "B", "each", place, "bump(queue, 16, 16, small)"]


def test_a_long_kernel_over_few_bytes_is_not_tiny(context, queue):
    source = "kernel void spin(global uint *a) { for (int i = 0; i < 3000000; i++) *a = *a * *a + i; }"
    with cl.profile(quiet=True) as found:
        cl.Program(context, source).kernel("spin")(queue, 1, 1, cl.Buffer(context, 4))
    assert len(found.launches) == 1
    assert blamed(found, "tiny launches") == []


def test_array_code_is_blamed_on_the_caller_and_agrees_with_stats():
    large = xp.asarray(np.ones(1 << 20, "float32"))
    before = cl.stats()
    with cl.profile(quiet=True) as found:
        for _ in range(3):
            total = (large * 2).sum()
            assert total > 0
        np.asarray(large)
    after = cl.stats()
    assert blamed(found, "host copies") == [("assert total > 0", 3), ("np.asarray(large)", 1)]
    assert [each.nbytes for each in found.causes if each.kind == "host copies"] == [3, large.nbytes]
    assert sum(count for _, count in blamed(found, "builds")) == after.builds - before.builds
    assert {each.file for each in found.causes} == {__file__}


def test_a_library_is_named_beside_the_line_that_called_it(library, monkeypatch):
    large = xp.asarray(np.ones(1 << 20, "float32"))
    monkeypatch.setattr("clcore.runtime.causes.own_packages", set())
    with cl.profile(quiet=True) as found, ThreadPoolExecutor(1) as thread:
        library.plot(large)
        thread.submit(library.plot, large).result()  # This thread has no line of the user's.
    assert blamed(found, "host copies") == [("library.plot(large)", 1), ("return np.asarray(a)", 1)]
    assert ", in plotting  library.plot(large)" in str(found)
    assert blamed(library.main(large), "host copies") == [("return np.asarray(a)", 1)]


def test_the_summary_says_how_many_ops_ran_on_the_host():
    with xp.device_only(False):
        small, large = xp.asarray(np.ones(8, "float32")), xp.asarray(np.ones(1 << 20, "float32"))
        xp.evaluate(-small, -large)
        with cl.profile(quiet=True) as found:
            xp.evaluate(small + small, small * small, -large)
    assert (found.host_ops, found.device_ops, len(found.launches)) == (2, 1, 1)
    assert "2 of 3 array ops were small, and ran on the host" in str(found)


def test_nested_blocks_each_see_their_own_part(queue):
    with cl.profile(quiet=True) as outer:
        with cl.profile(quiet=True) as inner:
            pass
        queue.marker().wait()
    queue.marker().wait()
    assert (inner.causes, blamed(outer, "waits")) == ([], [("queue.marker().wait()", 1)])
