"""Includes mean what they mean to the bare driver, and no cache hides a change to them."""

import os
import warnings

import numpy as np
import pyopencl
import pytest

import clcore as cl
from clcore.interop.pyopencl import to_pyopencl
from tests.runtime.support import fetch, ints, set_quirks

STORE = "\nkernel void k(global int *out) { *out = V; }\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def value(queue, program):
    program.kernel("k")(queue, 1, 1, out := ints(queue.context, [0]))
    return fetch(queue, out)[0]


def bare_value(queue, text, options):
    with warnings.catch_warnings(action="ignore"):
        program = pyopencl.Program(to_pyopencl(queue.context), text).build(options, cache_dir=False)
    theirs, host = pyopencl.CommandQueue(program.context), np.zeros(1, "int32")
    out = pyopencl.Buffer(program.context, pyopencl.mem_flags.READ_WRITE, 4)
    pyopencl.Kernel(program, "k")(theirs, (1,), (1,), out)
    pyopencl.enqueue_copy(theirs, host, out)
    return host[0]


LAYERS = {
    f"h{at}.h": f"#if !defined(H{at})\n#define H{at}\n"
    + "".join(f'#include "h{below}.h"\n' for below in range(at))
    + f"constant int x{at} = 1;\n#endif\n"
    for at in range(30)
}
# Each part of this program adds one bit to the result.
FILES = {
    **LAYERS,
    "asked.h": "#define ASKED 1",
    "sub/computed.h": '#define NAME "near.h"\n#include NAME',
    "sub/near.h": "#define NEAR 2",
    "near.h": "#define NEAR 0",
    "self.h": '#ifndef A\n#define A\n#include "self.h"\n#elif !defined(B)\n#define B\n#include "self.h"\n'
    "#else\n#define DEEP 4\n#endif",
    "ping.h": '#ifndef PONG\n#include "pong.h"\n#else\n#define MUTUAL 8\n#endif',
    "pong.h": '#define PONG\n#include "ping.h"',
    "once.h": "#pragma once\nconstant int once = 16;",
    "unused.h": "\0",
    "main.cl": """
        #if __has_include("asked.h") && !__has_include("absent.h")
        #include "asked.h"
        #endif
        #include "sub/computed.h"
        #include "self.h"
        #include "ping.h"
        #include "once.h"
        #include "sub/../once.h"
        #include "h29.h"
        #if 0
        #include "unused.h"
        #include "absent.h"
        #endif
        #define V (ASKED + NEAR + DEEP + MUTUAL + once + 32 * x0 + FIRST + SECOND)"""
    + STORE,
}


def test_a_program_means_what_it_means_to_the_bare_driver(context, queue, tmp_path):
    write(plain := tmp_path / "plain", FILES)
    write(odd := tmp_path / "it's ü -D", FILES)
    options = ["-DFIRST=64 -DSECOND=128"]
    assert bare_value(queue, FILES["main.cl"], [*options, f"-I{plain}"]) == 255
    assert value(queue, cl.Program.from_file(context, odd / "main.cl", options=options)) == 255
    assert value(queue, cl.Program(context, FILES["main.cl"], options=[*options, "-I", str(odd)])) == 255


def test_the_log_names_a_header_by_its_own_path(context, tmp_path):
    write(folder := tmp_path / "my headers", {"bad.h": "\nconstant int a = oops;"})
    with pytest.raises(cl.BuildError) as caught:
        cl.Program(context, "#include <bad.h>", include_dirs=folder)
    assert f"{folder / 'bad.h'}:2:" in caught.value.log


def test_the_current_folder_comes_last(context, queue, tmp_path, monkeypatch):
    files = {"here/v.h": "#define V 1", "own/v.h": "#define V 2", "own/main.cl": f'#include "v.h"{STORE}'}
    write(tmp_path, files)
    monkeypatch.chdir(tmp_path / "here")
    with warnings.catch_warnings(action="error"):
        assert value(queue, cl.Program(context, files["own/main.cl"])) == 1
        assert value(queue, cl.Program(context, files["own/main.cl"], include_dirs="../own")) == 2
        assert value(queue, cl.Program.from_file(context, "../own/main.cl")) == 2
    with pytest.warns(RuntimeWarning, match=r"current folder has a header 'v\.h'"):
        program = cl.Program(context, files["own/main.cl"], options=f"-I {tmp_path}/own")
    assert value(queue, program) == bare_value(queue, files["own/main.cl"], [f"-I{tmp_path}/own"])


ONE, TWO = "#define V 1\n", "#define V 2\n"
OPTIONAL = '#if __has_include({0})\n#include "v.h"\n#else\n#define V 1\n#endif'
# The source, the files at first, and the change that takes V from 1 to 2. The folders are a/ and then b/.
CHANGES = {
    "nested": ('#include "n.h"', {"b/n.h": '#/**/ inc\\\nlude "s/v.h"', "b/s/v.h": ONE}, {"b/s/v.h": TWO}),
    "computed": ('#define NAME "v.h"\n#include NAME', {"a/v.h": ONE}, {"a/v.h": TWO}),
    "asked for": (OPTIONAL.format('"flag.h"'), {"a/v.h": TWO}, {"b/flag.h": ""}),
    "asked by macro": (f"#define F <flag.h>\n{OPTIONAL.format('F')}", {"a/v.h": TWO}, {"b/flag.h": ""}),
    "shadowed": ("#include <v.h>", {"b/v.h": ONE}, {"a/v.h": TWO}),
    "shadowed beside": ("#include <s/n.h>", {"b/s/n.h": '#include "v.h"', "a/v.h": ONE}, {"b/s/v.h": TWO}),
}


@pytest.mark.parametrize(("text", "before", "change"), CHANGES.values(), ids=CHANGES)
def test_no_cache_hides_a_change(context, queue, tmp_path, text, before, change):
    """On Intel's runtime that is clcore's cache, and on PoCL and NVIDIA the driver's own."""
    for expected, files in ((1, before), (2, change)):
        write(tmp_path, files)
        for name in files:
            os.utime(tmp_path / name, (1, 1))
        program = cl.Program(context, text + STORE, include_dirs=[tmp_path / "a", tmp_path / "b"])
        assert value(queue, program) == expected


def test_a_program_with_unchanged_headers_is_cached(context, queue, tmp_path, monkeypatch, caplog):
    set_quirks(monkeypatch, prefers_source=False)
    text = '#if defined(__has_include)\n#include "v.h" // We include it.\n#endif'
    write(tmp_path, {"v.h": ONE, "main.cl": text + STORE})
    caplog.set_level("DEBUG", "clcore.source")
    assert [value(queue, cl.Program.from_file(context, tmp_path / "main.cl")) for _ in range(2)] == [1, 1]
    assert [message.split()[0] for message in caplog.messages] == ["building", "loaded"]


def test_the_main_files_folder_is_searched_by_every_header(queue, tmp_path):
    files = {"a.h": "#define A 1", "b.h": "#define B 2", "sub/c.h": "#define C 4"}
    files["sub/all.h"] = '#include "b.h"\n#include "sub/c.h"'
    files["main.cl"] = '#include <a.h>\n#include "sub/all.h"\n#define V (A + B + C + D)' + STORE
    write(tmp_path, files)
    program = cl.Program.from_file(queue.context, tmp_path / "main.cl", options=["-DI=1", "-DD=(9 -I)"])
    assert value(queue, program) == 15
