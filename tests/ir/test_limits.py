"""The documented limits on a kernel: what is within them works, and what is past them is refused."""

import contextlib

import numpy as np
import pytest

import clcore as cl
from clcore import codegen, ir
from tests.codegen.running import checked, on_device


def nested(depth):
    build = ir.Builder("nested")
    x = build.buffer("x", "int32")
    with contextlib.ExitStack() as blocks:
        for level in range(depth):
            blocks.enter_context(build.when(x[0] != level))
        x[1] = 7
    return build.finish()


def test_the_deepest_nest_builds(queue):
    assert checked(queue, nested(200), 1, 1, np.array([-1, 0], "int32"))[0][1] == 7
    with pytest.raises(ir.VerifyError, match=r"op if .*nest at most 200 deep"):
        nested(201)


def test_a_runaway_python_loop_is_stopped():
    build = ir.Builder("k")
    with pytest.raises(ir.VerifyError, match=r"op fence \(%250000\).*at most 250000 ops"), build.loop(2):
        list(iter(build.fence, "for ever"))


@pytest.mark.parametrize("counts", [[2**63 - 1], [100, 100, 100]])
def test_unrolling_is_bounded(counts):
    build = ir.Builder("k")
    with contextlib.ExitStack() as blocks:
        build.buffer("x", "int64")[0] = sum(blocks.enter_context(build.loop(n, unroll=True)) for n in counts)
    with pytest.raises(ir.VerifyError, match=r"loop.*unrolling gives over 250000 ops"):
        codegen.render(build.finish())
    with pytest.raises(ir.VerifyError, match="up to 1024, not 1025"):
        build.loop(2, unroll=1025)


def staged(size, local_size):
    """Its register array is alive across a barrier, so a CPU must hold it for the whole group at once."""
    build = ir.Builder("staged", local_size=local_size)
    x, own, i = build.buffer("x", "int32"), build.register("own", "int32", size), build.global_id(0)
    with build.loop(size) as at:
        own[at] = x[i] + at.astype("int32")
    build.barrier()
    x[i] = own[x[i]]
    return build.finish()


def test_register_arrays_are_counted_for_the_whole_group():
    target = codegen.Target(max_work_group_size=64, register_mem_size=1024)
    assert "own[16]" in codegen.render(staged(16, 16), target)
    for kernel, words in ((staged(17, 16), "68 bytes for each of 16"), (staged(16, None), "each of 64")):
        with pytest.raises(ir.VerifyError, match=f"'own'.*{words} work-items"):
            codegen.render(kernel, target)


def test_register_arrays_do_not_overflow_pocls_stack(queue):
    data = np.arange(256, dtype="int32")
    np.testing.assert_array_equal(on_device(queue, staged(4096, 256), 256, 256, data)[0], 2 * data)
    if queue.device.summary.platform_name == "Portable Computing Language":
        with pytest.raises(ir.VerifyError, match="register arrays"):
            cl.compile(queue.context, staged(16384, 256))
