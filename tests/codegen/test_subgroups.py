"""Shuffles, reductions and wmma, by the device's own instructions and through local memory."""

import dataclasses
import itertools

import numpy as np
import pytest

import clcore as cl
from clcore import codegen, ir
from clcore.compiler import target_of
from tests.codegen import kernels
from tests.codegen.running import check_case, checked, on_device


def targets(device):
    """Each way that this device can run sub-group ops."""
    own = target_of(device)
    portable = dataclasses.replace(own, ptx=0, sub_group_sizes=())
    if "cl_khr_subgroup_shuffle" in device.extensions:
        # Intel's CPU runtime is not trusted with this by default, but gets these simple kernels right.
        own = dataclasses.replace(own, sub_group_sizes=device.summary.sub_group_sizes)
    return {own, portable}


@pytest.mark.parametrize("dtype", ir.DTYPES)
def test_shuffle_and_reduce(queue, dtype):
    for target in targets(queue.device):
        check_case(queue, kernels.subgroups(dtype), target=target)


def test_subgroups_span_the_rows_of_a_work_group(queue):
    for target in targets(queue.device):
        check_case(queue, kernels.subgroups(ir.as_dtype("int32"), (8, 4, 2)), target=target)


def test_match_finds_the_work_items_with_the_same_low_bits(queue):
    build = ir.Builder("k", local_size=64)
    x = build.buffer("x", "uint32")
    x[build.global_id(0)] = build._match(x[build.global_id(0)], 3)
    data = np.random.default_rng(0).integers(1 << 32, size=(4, 32), dtype="uint32")
    expected = (data[:, None] % 8 == data[..., None] % 8) @ (1 << np.arange(32))
    for target in targets(queue.device):
        np.testing.assert_array_equal(
            checked(queue, build.finish(), 128, 64, data, target=target)[0], expected
        )


def test_a_float_sum_has_the_same_bits_every_way(queue):
    build = ir.Builder("k", local_size=32)
    x = build.buffer("x", "float32")
    x[build.global_id(0)] = build.subgroup_reduce("add", x[build.global_id(0)])
    data = np.random.default_rng(0).standard_normal((8, 32), "float32")
    halves = data
    while halves.shape[1] > 1:
        halves = np.add(*np.hsplit(halves, 2))
    for target in targets(queue.device):
        got = checked(queue, build.finish(), 256, 32, data, target=target)[0]
        np.testing.assert_array_equal(got, halves.repeat(32, axis=1))


@pytest.mark.parametrize(
    "dtype", ["float32", *(pytest.param(each, marks=pytest.mark.thorough) for each in ("int32", "uint64"))]
)
def test_unordered_reductions_take_sub_groups_of_any_size(queue, dtype):
    functions, widths = {"add": np.sum, "maximum": np.max, "minimum": np.min}, (16, 64)
    build = ir.Builder("k", local_size=64)
    x, out, at = build.buffer("x", dtype, readonly=True), build.buffer("out", dtype), build.global_id(0)
    data = np.random.default_rng(0).integers(-(1 << 31), 1 << 31, 256).astype(dtype)
    if dtype == "float32":
        data = data % 1024 - 1024  # The sums are exact, and 0 is no start for a maximum.
        data[[0, 77]] = np.nan
    expected = []
    for (op, function), width in itertools.product(functions.items(), widths):
        out[len(expected) * 256 + at] = build._unordered_reduce(op, x[at], width)
        expected.append(function(data.reshape(-1, width), axis=1).astype(dtype).repeat(width))
    kernel, expected = build.finish(), np.concatenate(expected)
    found = np.zeros_like(expected)
    ir.interpret(kernel, 256, 64, data, found)
    np.testing.assert_array_equal(found, expected)

    if "cl_intel_required_subgroup_size" not in queue.device.extensions:
        pytest.skip("needs sub-groups of a chosen size")
    source = codegen.generate(kernel, codegen.Target(sub_group_language="CL3.0"))
    assert source.text.count("sub_group_reduce_") == 3
    assert source.text.count("barrier(") == 6
    sizes = queue.device.summary.sub_group_sizes
    for size in (min(sizes), max(sizes)):
        text = source.text.replace(
            "kernel void", f"__attribute__((intel_reqd_sub_group_size({size}))) kernel void"
        )
        built = cl.Program(queue.context, text, options=[*source.options, "-w"]).kernel("k")
        assert built.sub_group_size(64) == size
        buffers = [cl.Buffer.from_host(queue.context, each) for each in (data, np.zeros_like(found))]
        built(queue, 256, 64, *buffers)
        queue.read(buffers[1], found)
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_wmma_multiplies_matrices(queue, dtype):
    dtype, random = ir.as_dtype(dtype), np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(dtype.numpy) for shape in ((32, 256), (24, 256)))
    inexact = kernels.wmma_matmul(a, b, np.zeros((32, 24), "float32"))
    for target in targets(queue.device):
        check_case(queue, kernels.exact_wmma(dtype), target=target)
        got = on_device(queue, *inexact.launch, target=target)[2]
        np.testing.assert_allclose(got, inexact.expected[2], rtol=0, atol=1e-4)


def test_nvidia_gets_its_own_instructions_and_no_local_memory():
    wmma, shuffles = (
        kernels.exact_wmma(ir.as_dtype("bfloat16")),
        kernels.subgroups(ir.as_dtype("int8"), widths=(32,)),
    )
    both = [wmma.launch[0], shuffles.launch[0]]
    source = codegen.render(both, codegen.Target(ptx=80))
    assert "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32" in source
    assert "shfl.sync" in source
    assert "barrier" not in source
    assert "mma.sync" not in codegen.render(both, codegen.Target(ptx=75))
    assert "asm" not in codegen.render(both)


def test_the_portable_paths_local_memory_counts_against_the_limit():
    kernel = kernels.exact_wmma(ir.as_dtype("float16")).launch[0]
    with pytest.raises(ir.VerifyError, match=r"sub-group scratch.*the limit is 1024"):
        codegen.render(kernel, codegen.Target(local_mem_size=1024))
