"""A parameter's type is the one that the compiler saw at its kernel, and one probe build finds them all."""

import os

import numpy as np
import pytest

import clcore as cl
from tests.runtime.support import fetch, ints

# For each declaration: an argument, and the expression that makes an int of it.
CASES = {
    "wide": (3, "x"),
    "narrow": (-3, "x"),
    "signed char": (-4, "x"),
    "later_hidden": (5.5, "2 * x"),
    "CHANGING": (6.5, "2 * x"),
    "complex_t": (np.complex64(1 + 7j), "x.im"),
    "struct tagged": (np.array((0, 8), "i4,i4"), "x.b"),
    "union either": (np.int32(9).tobytes(), "x.i"),
    "enum sign": (-1, "x"),
    "lanes": ((1, 2, 10), "x.z"),
}
EXPECTED = [3, -3, -4, 11, 13, 7, 8, 9, -1, 10]
DECLARATIONS = """
typedef double wide;
typedef signed char narrow;
typedef float later_hidden;
#define CHANGING float
typedef struct { float re, im; } complex_t;
struct tagged { int a, b; };
union either { int i; float f; };
enum sign { MINUS = -1, PLUS = 1 };
typedef short lanes __attribute__((ext_vector_type(3)));
kernel void unnamed(struct { int a; } x, global float (*rows)[4]) {}
"""
AFTERWARDS = """
#undef CHANGING
#define CHANGING int
#define later_hidden int
#define tagged other
#define float int
#undef uint
#define uint char
#define sizeof(x) 1
// The file ends in a continued comment \\"""


def salt():
    return f"constant int salt = {int.from_bytes(os.urandom(3))};\n"


def result(queue, kernel, argument):
    kernel(queue, 1, 1, out := ints(queue.context, [0]), argument)
    return fetch(queue, out)[0]


def test_every_kernels_types_come_from_one_probe(context, queue):
    kernels = "".join(
        f"kernel void k{at}(global int *out, {name} x) {{ *out = {expression}; }}\n"
        for at, (name, (_, expression)) in enumerate(CASES.items())
    )
    builds = cl.stats().builds
    program = cl.Program(context, salt() + DECLARATIONS + kernels + AFTERWARDS, options="-Ddouble=float -w")
    got = [result(queue, program.kernel(f"k{at}"), value) for at, (value, _) in enumerate(CASES.values())]
    assert got == EXPECTED
    assert cl.stats().builds - builds == 2


def test_types_are_learnt_before_a_header_can_change(context, queue, tmp_path):
    (tmp_path / "real.h").write_text("typedef float real;")
    (tmp_path / "k.cl").write_text('#include "real.h"\nkernel void k(global int *out, real x) { *out = x; }')
    program = cl.Program.from_file(context, tmp_path / "k.cl")
    (tmp_path / "real.h").write_text("typedef int real;")
    assert result(queue, program.kernel("k"), 3) == 3


def test_the_parts_of_a_program_may_give_one_name_different_types(context, queue):
    texts = [
        "typedef float T; kernel void first(global int *out, T x) { *out = x; } // Unlike second().",
        "typedef int T; typedef short S; kernel void second(global int *out, T x) { *out = x; }"
        "kernel void third(global int *out, S x) { *out = x; }",
    ]
    program = cl.Program.link(context, [cl.Program.compile(context, text) for text in texts])
    assert [result(queue, program.kernel(name), 3) for name in ("first", "second", "third")] == [3, 3, 3]


def test_a_sampler_may_have_a_typedef(context, device):
    if not device.image_support:
        pytest.skip("the device has no images")
    program = cl.Program(context, "typedef sampler_t picker; kernel void k(picker x) {}")
    assert program.kernel("k").parameters[0].kind == "sampler"
