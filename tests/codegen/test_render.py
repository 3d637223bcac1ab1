"""The source itself: constants, names, variables, and what a target forbids."""

import contextlib
import re
import sys

import numpy as np
import pytest

from clcore import codegen, ir
from clcore.compiler import compile_all
from tests.codegen.running import assert_same, checked, on_device
from tests.ir import cases


def test_constants_are_exact(queue):
    build, expected = ir.Builder("constants"), []
    for dtype in ir.DTYPES:
        values = cases.edge_values(dtype)
        if dtype.kind == "f":
            values = np.concatenate([values, np.array([1e-30, 1 / 3, 1e-5, 6e4]).astype(dtype.numpy)])
        out = build.buffer("out", dtype)
        for at, value in enumerate(values):
            out[at * 3] = value
            out[at * 3 + 1] = build.const(value, dtype, lanes=2)
        expected.append(values.repeat(3))
    got = on_device(queue, build.finish(), 1, 1, *map(np.zeros_like, expected))
    assert [array.tobytes() for array in got] == [array.tobytes() for array in expected]


def test_constants_ignore_numpys_print_options():
    build = ir.Builder("k")
    build.buffer("x", "float32")[0] = 1 / 3
    with np.printoptions(legacy="1.13"):
        assert "= 0.33333334f;" in codegen.render(build.finish())


def test_scalars_of_every_dtype_arrive(queue):
    build, numbers = ir.Builder("scalars"), []
    for dtype in ir.DTYPES:
        build.buffer("out", dtype).store(0, build.scalar("value", dtype))
        numbers.append(
            True if dtype == "bool" else 0.1 if dtype.kind == "f" else dtype.limits[0] or dtype.limits[1]
        )
    args = [
        x
        for dtype, number in zip(ir.DTYPES, numbers, strict=True)
        for x in (np.zeros(1, dtype.numpy), number)
    ]
    expected = [
        np.array([number]).astype(dtype.numpy) for dtype, number in zip(ir.DTYPES, numbers, strict=True)
    ]
    assert_same(checked(queue, build.finish(), 1, 1, *args)[::2], expected)


HOSTILE = [
    *(
        "float",
        "kernel",
        "for",
        "half",
        "int4",
        "size_t",
        "true",
        "NULL",
        "M_PI",
        "INFINITY",
        "linux",
        "main",
    ),
    *("sqrt", "max", "barrier", "get_global_id", "vload4", "as_uint", "cl_khr_fp64", "__kernel", "_Bool"),
    *("v0", "i0", "global_id0", "floor_divide_int", "clcore_bool", "x", "x", "x_2_", "x_2", "", "9", "µ²"),
    *("a b", "a-b", "a[0]", "x) { return; } //", "*/", "\n#define x 1\n", "a\\", '"', "\0", "y" * 5000),
]


def test_any_name_is_safe(queue):
    build = ir.Builder("any; name")
    out = build.buffer("out", "int32")
    for at, name in enumerate(HOSTILE):
        own = build.register(name, "int32", 4)
        own[0] = build.variable(build.scalar(name, "int32"), name=name).value.broadcast(4)
        with build.loop(build.global_id(0) + 1):
            value = own.load(0, 4)[1]
            out[at] = ir.maximum(value // -1, -value) + ir.sqrt(value.astype("float32") * 0).astype("int32")
    build.barrier()
    got = checked(queue, build.finish(), 1, 1, np.zeros(len(HOSTILE), "int32"), *range(len(HOSTILE)))[0]
    assert got.tolist() == [-at for at in range(len(HOSTILE))]


def test_any_kernel_name_is_safe(context):
    kernels = []
    for at, name in enumerate([*HOSTILE, "dot", "sinf", "memcpy"]):
        build = ir.Builder(name)
        build.buffer("x", "float32")[0] = ir.sqrt(build.scalar("y", "float32")) + at
        kernels.append(build.finish())
    assert len(set(compile_all(context, kernels))) == len(kernels)


def test_plain_names_are_kept():
    build = ir.Builder("scaled_root", local_size=64)
    x, y = build.buffer("x", "float32", readonly=True), build.buffer("y", "float32", restrict=True)
    i = build.group_id(0) * 64 + build.local_id(0)
    with build.when(i < build.scalar("n", "int64")):
        y[i] = ir.sqrt(x[i]) * 2
    source = codegen.render(build.finish())
    assert "kernel void scaled_root(global const float *x, global float *restrict y, long n) {" in source
    assert "        y[v0] = sqrt(x[v0]) * 2.0f;\n" in source


def chain(value, length):
    for step in range(length // 4):
        value = (value ^ value >> 3) * 5 + step
    return value


def test_a_chain_of_1000_ops_declares_a_handful(queue):
    build = ir.Builder("chain")
    x = build.buffer("x", "int32")
    x[build.global_id(0)] = chain(x[build.global_id(0)], 1000)
    kernel, data = build.finish(), np.arange(8, dtype="int32")
    assert len(set(re.findall(r"\bv\d+", codegen.render(kernel)))) <= 3
    np.testing.assert_array_equal(checked(queue, kernel, 8, 8, data)[0], chain(data, 1000))


def test_nothing_recurses_over_a_chain_or_a_nest(monkeypatch):
    depth = sys.getrecursionlimit() + 100
    monkeypatch.setattr("clcore.ir.verifier.MAX_DEPTH", depth)
    build = ir.Builder("deep")
    x = build.buffer("x", "int32")
    value = chain(x[0], 4 * depth)
    with contextlib.ExitStack() as blocks:
        for level in range(depth):
            blocks.enter_context(build.when(value != level))
        x[0] = value
    kernel, data = build.finish(), np.ones(1, "int32")
    assert codegen.render(kernel).count("if (") == depth
    ir.interpret(kernel, 1, 1, data)
    assert data == chain(np.ones(1, "int32"), 4 * depth)


def test_a_value_that_a_loop_needs_again_keeps_its_variable(queue):
    build = ir.Builder("k")
    x = build.buffer("x", "int32")
    factor, rounds = x[0] + 1, x[1] + 1
    with build.loop(rounds):
        first = x[2] * factor  # the last mention of `factor` and of `rounds`, and not their last use
        second = first * first
        x[2] = second - first + second
    assert checked(queue, build.finish(), 1, 1, np.array([1, 2, 1], "int32"))[0][2] == 608856


def test_a_load_does_not_move_past_a_store(queue):
    build = ir.Builder("swap")
    x = build.buffer("x", "int32")
    a, b = build.variable(x[2]), build.variable(x[3])
    x[0], x[1] = x[1], x[0]
    a.value, b.value = b.value, a.value
    x[2], x[3] = a.value, b.value
    assert checked(queue, build.finish(), 1, 1, np.arange(4, dtype="int32"))[0].tolist() == [1, 0, 3, 2]


def test_overflow_wraps_where_c_would_assume_it_away(queue):
    build = ir.Builder("k")
    x, out = build.buffer("x", "int32"), build.buffer("out", "bool")
    out[0] = ir.vectorize(x[0] + 1 > x[0], x[0] * 2 // 2 == x[0], -x[1] > 0, abs(x[1]) >= 0)
    got = checked(queue, build.finish(), 1, 1, np.array([2**31 - 1, -(2**31)], "int32"), np.ones(4, bool))[1]
    assert not got.any()


def test_nothing_is_fused_or_relaxed_unless_asked(queue):
    build = ir.Builder("k")
    x = build.buffer("x", "float32")
    x[0], x[1], x[2] = x[0] * x[0] - 1, ir.multiply_add(x[0], x[0], -1), x[2] * 0
    kernel, data = build.finish(), np.array([1 + 2**-12, 0, np.inf], "float32")
    np.testing.assert_array_equal(checked(queue, kernel, 1, 1, data)[0], [2**-11, 2**-11 + 2**-24, np.nan])
    assert codegen.generate(kernel).options == ()
    assert codegen.generate(kernel, fast_math=True).options == ("-cl-fast-relaxed-math",)
    assert on_device(queue, kernel, 1, 1, data, fast_math=True)[0][0] == pytest.approx(2**-11, rel=1e-3)


def test_bounded_indices_have_no_guards_and_no_wrapping():
    build = ir.Builder("transpose")
    x, out = build.buffer("x", "float32"), build.buffer("out", "float32")
    rows, columns = (build.scalar(name, "int64", bounds=(1, 2**15)) for name in ("rows", "columns"))
    i = ir.assume(build.global_id(0), 0, 2**15)
    out[i % columns * rows + i // columns] = x[i]
    source = codegen.render(build.finish())
    assert "inline" not in source
    assert "ulong" not in source
    assert re.search(r"out\[\w+ % (\w+) \* \(int\)rows \+ \w+ / \1\]", source)


def test_without_float64_no_kernel_mentions_double():
    target = codegen.Target(name="a phone", float64=False)
    for dtype in ir.DTYPES[:-1]:
        chosen = [case for case in cases.cases(dtype) if case[1] != "float64"]
        source = codegen.render([cases.table_kernel(dtype, lanes, chosen, 1) for lanes in (1, 4)], target)
        code = re.sub("#.*", "", source)
        assert not re.search(r"double|fp64|(?<![\w.])\d+\.\d*(e[-+]?\d+)?(?![\w.])", code)
        assert "fp64" not in source
    with pytest.raises(ir.VerifyError, match=r"buffer float64 'in'.*a phone has no float64"):
        codegen.render(cases.table_kernel(ir.as_dtype("float64"), 1, [], 1), target)


def test_a_target_refuses_what_it_cannot_run():
    build = ir.Builder("k", local_size=(4, 128))
    build.buffer("x", "int64").atomic_add(0, build.local("tile", "int64", 1024)[0])
    kernel = build.finish()
    for limit, message in (
        ({"max_work_group_size": 256}, r"local size \(4, 128, 1\) is too large"),
        ({"max_work_item_sizes": (1024, 64, 64)}, "too large"),
        ({"local_mem_size": 4096}, "'tile'.*8192 bytes"),
        ({"int64_atomics": False}, "atomic_add.*no 64-bit atomics"),
    ):
        with pytest.raises(ir.VerifyError, match=message):
            codegen.render(kernel, codegen.Target(**limit))
    with pytest.raises(TypeError, match=r"Builder\.finish\(\) gives; got Builder"):
        codegen.render(build)
