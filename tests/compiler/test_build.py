"""cl.compile: from op IR to something to launch."""

import logging
import uuid

import numpy as np
import pytest

import clcore as cl
from clcore import codegen, ir
from clcore.compiler import compile_all, target_of


def setter(value, **options):
    build = ir.Builder("set", **options)
    build.buffer("x", "int32")[0] = value
    return build.finish()


def test_equal_kernels_are_built_once_for_a_context(context, device):
    before = cl.stats().builds
    assert cl.compile(context, setter(1)) is cl.compile(context, setter(1))
    assert cl.stats().builds == before + 1
    assert cl.compile(context, setter(1), fast_math=True) is not cl.compile(context, setter(1))
    with cl.Context(device) as other:
        assert cl.compile(other, setter(1)) is not cl.compile(context, setter(1))


def test_a_released_kernel_is_built_again(queue):
    cl.compile(queue.context, setter(1)).release()
    assert not cl.compile(queue.context, setter(1)).released


def test_kernels_of_one_name_share_one_build(queue):
    before = cl.stats().builds
    kernels = compile_all(queue.context, map(setter, [3, 4, 3, 5]))
    assert cl.stats().builds == before + 1
    buffer, host, seen = cl.Buffer(queue.context, 4), np.zeros(1, "int32"), []
    for kernel in kernels:
        kernel(queue, 1, 1, buffer)
        queue.read(buffer, host)
        seen += host.tolist()
    assert seen == [3, 4, 3, 5]


def test_kept_kernels_do_not_keep_a_context_alive(device):
    before = cl.stats().live
    cl.compile(cl.Context(device), setter(1))
    assert cl.stats().live == before


def test_limits_come_from_the_device(context, device):
    assert target_of(device).float64 == ("cl_khr_fp64" in device.extensions)
    with pytest.raises(ir.VerifyError, match=f"allows {device.max_work_group_size} work-items"):
        cl.compile(context, setter(1, local_size=device.max_work_group_size + 1))
    build = ir.Builder("k")
    build.local("tile", "int8", device.local_mem_size + 1)
    with pytest.raises(ir.VerifyError, match=f"'tile'.*the limit is {device.local_mem_size}"):
        cl.compile(context, build.finish())


def test_wrong_arguments_are_named(context):
    with pytest.raises(TypeError, match="must be a Context; got Kernel"):
        cl.compile(setter(1), context)
    with pytest.raises(TypeError, match=r"expected an ir\.Kernel.*got str"):
        cl.compile(context, "kernel void k() {}")


def test_the_ir_is_logged(context, caplog):
    with caplog.at_level(logging.DEBUG, "clcore.ir"):
        cl.compile(context, setter(12345))
    assert "const int32 12345" in caplog.text


def test_compiling_prints_no_warnings(context, capfd):
    build = ir.Builder("k")
    x, i = build.buffer("x", "int32"), build.global_id(0)
    x[0] = x.load(i, where=(i > 2) & (i < 9)) + (x[1] < x[1]).astype("int32")
    x[1] = uuid.uuid4().int % 2**31  # a driver is silent about what it has cached
    kernel = build.finish()
    assert "((global_id0 > 2L) & (global_id0 < 9L)) ?" in codegen.render(kernel)
    cl.compile(context, kernel)
    assert capfd.readouterr().err == ""
