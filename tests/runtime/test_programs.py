"""Building from source, files, parts, binaries and SPIR-V."""

import os
import struct

import numpy as np
import pytest

import clcore as cl
from clcore.runtime.build import cache
from tests.runtime.support import KERNELS, fetch, ints

ANSWER = "kernel void answer(global int *out) { out[0] = VALUE; }\n"


def answer(queue, program):
    out = ints(queue.context, [0])
    program.kernel("answer")(queue, 1, 1, out)
    return fetch(queue, out)[0]


def test_a_kernel_is_the_same_object_each_time(program):
    assert program.kernel("add") is program.kernel("add")
    program.kernel("add").release()
    assert not program.kernel("add").released
    with pytest.raises(ValueError, match=r"no kernel 'sub'; it has .*twice"):
        program.kernel("sub")


def test_defines_and_options_reach_the_compiler(context, queue):
    source = f"#ifdef __FAST_RELAXED_MATH__\n#define VALUE (SQUARE(A) + B * C + FLAG EMPTY)\n#endif\n{ANSWER}"
    defines = {"SQUARE(x)": "((x) *\n (x))", "A": 3, "FLAG": True, "EMPTY": None}
    program = cl.Program(context, source, options="-cl-fast-relaxed-math -D B='(4 + 6)' -DC", defines=defines)
    assert answer(queue, program) == 20


@pytest.mark.parametrize("cached", [True, False])
def test_a_failed_build_shows_the_log_with_the_users_line(context, monkeypatch, cached):
    if not cached:
        monkeypatch.setattr(cache, "key_for", lambda *_: None)
    for _ in range(2):
        with pytest.raises(cl.BuildError, match="oops") as caught:
            cl.Program(
                context, "kernel void k(global int *o) {\n\n  o[0] = oops;\n}", defines={"A": 1, "B": 2}
            )
        assert "<source>:3:" in caught.value.log
        assert (caught.value.status.name, caught.value.call) == ("BUILD_PROGRAM_FAILURE", "clBuildProgram")


def test_errors_in_and_after_an_include_name_their_own_file_and_line(context, tmp_path):
    (tmp_path / "header.h").write_text("// one\nconstant int a = first_oops;\n")
    (tmp_path / "main.cl").write_text(
        '#include "header.h"\n#if 0\n#include "header.h"\n#endif\nconstant int b = second_oops;\n'
    )
    with pytest.raises(cl.BuildError) as caught:
        cl.Program.from_file(context, tmp_path / "main.cl")
    assert "header.h:2:" in caught.value.log
    assert "main.cl:5:" in caught.value.log


@pytest.mark.parametrize("encode", [str, str.encode])
def test_a_byte_order_mark_and_crlf_build(context, encode):
    assert cl.Program(context, encode("\ufeff// µ²\r\nkernel void k(){}")).kernel_names == ("k",)


def test_files_as_editors_save_them_under_any_path(context, queue, tmp_path):
    folder = tmp_path / "mes données"
    headers = tmp_path / ("more 'headers'" if os.name == "nt" else 'more "headers"')
    folder.mkdir()
    headers.mkdir()
    (headers / "far.h").write_bytes("#pragma once\r\n// caf\xe9\r\nconstant int far = 40;".encode("latin-1"))
    (folder / "near.h").write_text("#include <far.h>\n#define VALUE (far + 2)", "utf-8-sig")
    main = f'#include <far.h>\n#include "near.h" // why\n{ANSWER}'
    (folder / "noyau é.cl").write_text(main, "utf-8-sig", newline="\r\n")
    assert answer(queue, cl.Program.from_file(context, folder / "noyau é.cl", include_dirs=[headers])) == 42


def test_wrong_input_is_explained(context, tmp_path):
    for build, error, message in [
        (lambda: cl.Program(context, tmp_path), TypeError, "from_file"),
        (lambda: cl.Program(context, ANSWER.encode("utf-16")), ValueError, "UTF-16"),
        (
            lambda: cl.Program(context, ANSWER, defines={"1x": 1}),
            ValueError,
            "'1x' is not the name of a macro",
        ),
        (lambda: cl.Program(context, ANSWER, options="-I"), ValueError, "-I needs a value"),
        (lambda: cl.Program(context, '#include "absent.h"'), cl.BuildError, r"absent\.h"),
        (lambda: cl.Program(context, KERNELS, options="-cl-abacus"), cl.BuildError, "-cl-abacus"),
        (lambda: cl.Program.from_file(context, tmp_path / "absent.cl"), FileNotFoundError, r"absent\.cl"),
        (lambda: cl.Program.link(context, []), TypeError, "list of Programs"),
        (lambda: cl.Program.from_binaries(context, [b"a", b"b"]), ValueError, "1 devices; got 2 binaries"),
        (lambda: cl.Program.from_binaries(context, b"not a binary" * 9), cl.Error, "INVALID_BINARY|BUILD"),
    ]:
        with pytest.raises(error, match=message):
            build()


def test_parts_are_compiled_apart_and_linked(context, queue, tmp_path):
    (tmp_path / "helper.cl").write_text("float scaled(float x) { return FACTOR * x; }")
    helper = cl.Program.compile(context, tmp_path / "helper.cl", defines={"FACTOR": 2})
    main = cl.Program.compile(
        context,
        "typedef float real; real scaled(real); kernel void k(global int *out, real x) { *out = scaled(x); }",
    )
    library, out = cl.Program.link(context, [helper], library=True), ints(context, [0])
    cl.Program.link(context, [main, library]).kernel("k")(queue, 1, 1, out, 21)
    assert fetch(queue, out).tolist() == [42]
    assert (repr(main), repr(library)) == ("<clcore.Program COMPILED_OBJECT>", "<clcore.Program LIBRARY>")
    with pytest.raises(cl.BuildError):
        cl.Program.link(context, [main])


def test_a_binary_runs_in_another_context(program, add, device):
    queue = cl.Queue(cl.Context(device))
    loaded, total = (
        cl.Program.from_binaries(queue.context, program.binaries).kernel("add"),
        ints(queue.context, [1]),
    )
    if "?" in repr(loaded):
        with pytest.raises(cl.UnsupportedError, match=r"kernel\.declare"):
            loaded(queue, 1, None, total, 2)
    with pytest.raises(ValueError, match="has 2 parameters; got 1"):
        loaded.declare("int amount")
    loaded.declare(add.parameters)(queue, 1, None, total, 2)
    loaded.declare("__global int* restrict total, const int amount")(queue, 1, None, total, 4)
    assert fetch(queue, total).tolist() == [7]


def spirv():
    """kernel void k(global uint *out) { *out = C; }, where C is specialization constant 7, by default 42."""
    void, uint, pointer, function_type, constant, function, out, label, bound = range(1, 10)
    instructions = [
        (17, 4),  # OpCapability Addresses
        (17, 6),  # OpCapability Kernel
        (14, 2, 2),  # OpMemoryModel Physical64 OpenCL
        (15, 6, function, ord("k")),  # OpEntryPoint Kernel
        (71, constant, 1, 7),  # OpDecorate SpecId
        (19, void),  # OpTypeVoid
        (21, uint, 32, 0),  # OpTypeInt
        (32, pointer, 5, uint),  # OpTypePointer CrossWorkgroup
        (33, function_type, void, pointer),  # OpTypeFunction
        (50, uint, constant, 42),  # OpSpecConstant
        (54, void, function, 0, function_type),  # OpFunction
        (55, pointer, out),  # OpFunctionParameter
        (248, label),  # OpLabel
        (62, out, constant),  # OpStore
        (253,),  # OpReturn
        (56,),  # OpFunctionEnd
    ]
    words = [0x07230203, 0x10000, 0, bound, 0]
    for opcode, *operands in instructions:
        words += [(1 + len(operands)) << 16 | opcode, *operands]
    return struct.pack(f"{len(words)}I", *words)


def test_spirv_runs_with_its_specialization_constants(context, queue, device):
    if device._api_version < (2, 1) or not device.il_version:
        with pytest.raises(cl.UnsupportedError, match="SPIR-V"):
            cl.Program.from_il(context, spirv())
        pytest.skip("the device has no SPIR-V")
    out = ints(context, [0])
    for constants, expected in ((None, 42), ({7: np.uint32(5)}, 5)):
        program = cl.Program.from_il(context, spirv(), constants=constants)
        program.kernel("k").declare("global uint *out")(queue, 1, 1, out)
        assert fetch(queue, out).tolist() == [expected]
    with pytest.raises(ValueError, match="SPIR-V module"):
        cl.Program.from_il(context, KERNELS.encode())
    with pytest.raises(TypeError, match="constant 7 must be a NumPy scalar"):
        cl.Program.from_il(context, spirv(), constants={7: 5})
