"""cl.profile(), on queues that were made without profiling."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp

SOURCE = """
kernel void advance(global uint *data, global const uint *addend, int rounds) {
    size_t i = get_global_id(0);
    uint value = data[i];
    for (int round = 0; round < rounds; round++) value = value * 3 + addend[i];
    data[i] = value;
}
kernel void clear(global uint *data, global uint *optional) { data[get_global_id(0)] = 0; }
"""
ONES = np.ones(256, "uint32")


@pytest.fixture
def program(context):
    return cl.Program(context, SOURCE)


def read(queue, buffer):
    host = np.empty_like(ONES)
    queue.read(buffer, host)
    return host


def test_launches_keep_their_place_among_transfers_and_are_listed(queue, program, capsys):
    data, addend = cl.Buffer(queue.context, 1024), cl.Buffer.from_host(queue.context, ONES)
    advance, results = program.kernel("advance"), np.empty((20, 256), "uint32")
    advance(queue, 256, None, data, addend, 0)
    with cl.profile() as found:
        for value, result in enumerate(results):
            queue.fill(data, np.uint32(value), blocking=False)
            advance(queue, 256, 64, data, addend, 1)
            queue.read(data, result, blocking=False)
        program.kernel("clear")(queue, 256, None, data, None)
    advance(queue, 256, None, data, addend, 1)
    assert (read(queue, data) == 1).all()
    assert (3 * np.arange(20) + 1 == results.T).all()
    assert [(each.name, each.nbytes, each.global_size, each.local_size) for each in found.launches] == [
        *[("advance", 2048, (256,), (64,))] * 20,
        ("clear", 1024, (256,), None),
    ]
    rows = {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines()}
    assert {name: row[0] for name, row in rows.items()} == {
        "kernel": "launches", "advance": "20", "clear": "1", "total": "21",
    }  # fmt: skip
    bandwidth = 20 * 2048 / sum(each.duration_ns for each in found.launches[:20])
    assert rows["advance"][-2:] == [f"{bandwidth:.2f}", "GB/s"]


@pytest.mark.parametrize("profiling", [False, True])
def test_the_times_are_the_drivers_and_lie_within_the_block(context, program, profiling):
    queue, data = cl.Queue(context, profiling=profiling), cl.Buffer.from_host(context, ONES)
    began = time.perf_counter_ns()
    with cl.profile(quiet=True) as found:
        events = [program.kernel("advance")(queue, 256, None, data, data, 1000, event=True) for _ in range(2)]
    elapsed = time.perf_counter_ns() - began
    first, second = found.launches
    assert [first.duration_ns, second.duration_ns] == [each.end_ns - each.start_ns for each in events]
    assert 0 < first.start_ns < first.start_ns + first.duration_ns <= second.start_ns < elapsed
    assert first.nbytes == 1024


@pytest.mark.parametrize("out_of_order", [False, True])
def test_a_launch_still_waits_for_its_events_and_no_others(context, program, out_of_order):
    queue, user_event = cl.Queue(context, out_of_order=out_of_order), cl.UserEvent(context)
    data, other = cl.Buffer.from_host(context, ONES), cl.Buffer.from_host(context, ONES)
    with cl.profile(quiet=True) as found:
        program.kernel("clear")(queue, 256, None, other, None, event=True).wait()
        held_back = program.kernel("advance")(
            queue, 256, None, data, data, 1, wait_for=[user_event], event=True
        )
        time.sleep(0.05)
        assert not held_back.done
        user_event.complete()
        queue.finish()
        assert held_back.done
    assert [each.name for each in found.launches] == ["clear", "advance"]
    assert (read(queue, data) == 4).all()


def test_replays_threads_and_nested_blocks_are_covered(queue, program):
    data = cl.Buffer.from_host(queue.context, ONES)
    recording = cl.Recording(queue)
    recording.launch(program.kernel("clear"), 256, None, cl.Placeholder("data", data), None)
    recording.launch(program.kernel("advance"), 256, None, data, cl.Buffer.from_host(queue.context, ONES), 1)
    with cl.profile(quiet=True) as outer, ThreadPoolExecutor(1) as thread:
        with cl.profile(quiet=True) as inner:
            recording.replay()
        thread.submit(recording.replay).result()
    assert [(each.name, each.nbytes) for each in inner.launches] == [("clear", 1024), ("advance", 2048)]
    assert [each.name for each in outer.launches] == ["clear", "advance"] * 2
    assert (read(queue, data) == 1).all()


def test_a_context_may_come_and_go_within_the_block(device):
    with cl.profile(quiet=True) as found, cl.Context(device) as context:
        cl.Program(context, SOURCE).kernel("clear")(cl.Queue(context), 8, None, cl.Buffer(context, 32), None)
    assert [(each.name, each.device) for each in found.launches] == [("clear", device.name)]


def test_an_error_passes_through_and_ends_the_profile(queue, program, capsys):
    clear, data = program.kernel("clear"), cl.Buffer(queue.context, 1024)
    with pytest.raises(cl.Error, match=r"clear\(\) over"), cl.profile():
        clear(queue, 1 << 20, 1 << 20, data, None)
    assert capsys.readouterr().out == ""
    assert clear(queue, 256, None, data, None, event=True).command_queue == queue


@pytest.mark.device_only
def test_an_array_kernel_counts_only_the_elements_that_it_touches():
    x = xp.from_dlpack(np.ones((64, 1024), "float32"))
    with cl.profile(quiet=True) as found:
        xp.evaluate(x[:8] + x[9])
    assert [each.nbytes for each in found.launches] == [4 * 1024 * (8 + 1 + 8)]


def test_the_trace_has_a_named_track_for_each_queue(context, program, tmp_path):
    queues, data = [cl.Queue(context), cl.Queue(context)], cl.Buffer(context, 1024)
    with cl.profile(tmp_path / "trace.json", quiet=True) as found:
        for queue in queues * 2:
            program.kernel("clear")(queue, 256, None, data, None)
            queue.finish()
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {each.get("tid"): each["args"]["name"] for each in events if each["ph"] == "M"}
    spans = [each for each in events if each["ph"] == "X"]
    assert names[None] == queues[0].device.name
    assert [names[each["tid"]] for each in spans] == ["queue 0", "queue 1"] * 2
    assert [(each["name"], round(each["ts"] * 1000), round(each["dur"] * 1000)) for each in spans] == [
        ("clear", each.start_ns, each.duration_ns) for each in found.launches
    ]


def test_an_empty_block_prints_a_total_of_none(capsys):
    with cl.profile():
        pass
    assert capsys.readouterr().out.splitlines()[-1].split()[:2] == ["total", "0"]
