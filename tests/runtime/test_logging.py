import logging

import pytest

import clcore as cl
from tests.runtime.support import ints


def test_a_failed_call_is_named_with_its_status_and_logged(context, queue, add, caplog):
    too_many = 2 * queue.device.max_work_group_size
    with pytest.raises(
        cl.Error, match=r"clEnqueueNDRangeKernel failed with INVALID_WORK_.*add\(\)"
    ) as caught:
        add(queue, too_many, too_many, ints(context, range(too_many)), 1)
    assert caught.value.call == "clEnqueueNDRangeKernel"
    assert caught.value.status.reason in str(caught.value)
    assert caplog.record_tuples == [("clcore", logging.ERROR, str(caught.value))]


def test_debug_topics_reach_stderr_and_the_others_stay_quiet(run_opened):
    script = "add(queue, 4, 2, cl.Buffer(context, 16), 77)"
    output = run_opened(script, CLCORE_DEBUG="launch,Memory,device,typo").stderr
    assert "clcore.launch: add over 4 in groups of 2: (<clcore.Buffer of 16 bytes>, 77)" in output
    assert "clcore.memory: allocated 16 bytes" in output
    assert "clcore.device: chose <clcore.Device" in output
    assert "got typo" in output
    assert "clcore.source" not in output


def test_source_is_logged_on_request(context, caplog):
    caplog.set_level(logging.DEBUG, "clcore.source")
    cl.Program(context, "kernel void k() {}", defines={"SIZE": 3})
    assert "#define SIZE 3" in caplog.text
