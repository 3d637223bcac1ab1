"""The text that we parse. Pasted includes are compared with the C preprocessor's own reading of the files."""

import contextlib
import os
import shlex
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clcore as cl
from clcore.runtime import device_selection
from clcore.runtime.build import source
from clcore.runtime.build.signature import VALUE_TYPES, parse_parameters
from tests.runtime.seeded import seeded


def prepared(path, **defines):
    return source.prepare(path.read_bytes(), path, (), defines, ())


def preprocessed(path):
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
    command = [*compiler, "-E", "-P", "-w", "-x", "c", path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def lines_of(number):
    """A header's lines. It includes only later ones, and may touch their guards."""
    later = st.integers(number + 1, 4)
    plain = st.sampled_from(
        ["here __FILE__ __LINE__", '// #include "0.h"', '/* a\n#include "0.h"\n*/', "#define ON", "#undef ON"]
    )
    if number < 4:
        includes = later.map('#include "{}.h"'.format) | later.map(' # include "{}.h" /* a\nb */'.format)
        includes |= later.map('/* a\n*/ #/**/ \\\ninclude /* b */ "{}.h"'.format)
        plain = st.one_of(
            plain, includes, includes, later.map("#define G{}".format), later.map("#undef G{}".format)
        )
    return st.recursive(
        st.lists(plain, max_size=4).map("\n".join),
        lambda inner: st.tuples(
            inner, st.sampled_from(["#if 0", "/* a */ #if 0", "#if 1", "#ifdef ON"]), inner, inner, inner
        ).map(lambda parts: "{}\n{}\n{}\n#else\n{}\n#endif\n{}".format(*parts)),
        max_leaves=5,
    )


GUARDS = ["{1}", "#pragma once\n{1}", "// top\n#ifndef G{0}\n#define G{0}\n{1}\n#endif // G{0}"]


@settings(seeded, max_examples=40)
@given(st.tuples(*(st.tuples(st.sampled_from(GUARDS), lines_of(number)) for number in range(5))))
def test_pasting_means_what_the_preprocessor_means(headers):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, (guard, body) in enumerate(headers):
            (folder / f"{number}.h").write_text(guard.format(number, f"file{number}\n{body}"))
        (folder / "main.cl").write_text('#include "0.h"\n#include "1.h"\n#include "0.h"\nend __LINE__\n')
        (folder / "pasted").write_text(prepared(folder / "main.cl").text)
        expected = preprocessed(folder / "main.cl")
        for header in folder.glob("*.h"):
            header.unlink()
        assert preprocessed(folder / "pasted") == expected


def chain(folder, count, text):
    for number in range(count):
        (folder / f"{number}.h").write_text(text(number))
    return folder / f"{count - 1}.h"


@pytest.mark.parametrize("guard", GUARDS[1:])
def test_guarded_headers_that_all_include_one_another_are_pasted_once(tmp_path, guard):
    def text(number):
        return guard.format(
            number, "".join(f'#include "{each}.h"\n' for each in range(number)) + f"int x{number};"
        )

    assert prepared(chain(tmp_path, 60, text)).text.count("int x0;") == 1


def test_headers_may_include_each_other(tmp_path):
    top = chain(tmp_path, 2, lambda number: GUARDS[2].format(number, f'#include "{1 - number}.h"\nx{number}'))
    (tmp_path / "pasted").write_text(prepared(top).text)
    assert preprocessed(tmp_path / "pasted") == preprocessed(top) == ["x0", "x1"]


def test_a_template_may_include_itself_once(tmp_path):
    top = chain(tmp_path, 1, lambda _: '#ifdef T\nT x;\n#else\n#define T int\n#include "0.h"\n#endif')
    (tmp_path / "pasted").write_text(prepared(top).text)
    assert preprocessed(tmp_path / "pasted") == preprocessed(top) == ["int", "x;"]
    top.write_text('#include "0.h"')
    (tmp_path / "pasted").write_text(prepared(top).text)
    with pytest.raises(subprocess.CalledProcessError) as caught:
        preprocessed(tmp_path / "pasted")
    assert "only one level deep" in caught.value.stderr


def test_the_limits_on_includes_give_clear_refusals(tmp_path, monkeypatch):
    top = chain(tmp_path, 203, lambda number: f'#include "{number - 1}.h"' if number else "deepest")
    assert "deepest" in prepared(tmp_path / "200.h").text
    with pytest.raises(ValueError, match="depth of more than 200"):
        prepared(top)
    top = chain(tmp_path, 40, lambda number: f'#include "{number - 1}.h"\n' * 2 if number else "")
    with pytest.raises(ValueError, match="more than 5000 includes"):
        prepared(top)
    monkeypatch.setattr(source, "MAX_TEXT_LENGTH", 1 << 20)
    (tmp_path / "0.h").write_text(" " * 100_000)
    with pytest.raises(ValueError, match="exceed 1 MiB"):
        prepared(top)


FRAGMENTS = [
    *"#\"<>/*\\'\n\r \t,()=\0\ufeffé",
    "include",
    "pragma once",
    "if",
    "ifndef ",
    "else",
    "endif",
    "define ",
]
FRAGMENTS += [
    "-I",
    "-D",
    "global ",
    "const ",
    "float",
    "unsigned ",
    "pipe ",
    "image2d_t",
    "x",
    "0",
    ":",
    "gpu",
]
text = st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join) | st.text(max_size=20)


@settings(seeded, max_examples=400)
@given(text)
def test_any_text_is_parsed_or_refused(text):
    with contextlib.suppress(ValueError):
        assert source.prepare(text, None, (), None, ()).text.startswith("#line 1")
    with contextlib.suppress(ValueError):
        assert source.prepare("int kept;", None, text, None, ()).text.endswith("\nint kept;\n")
    with contextlib.suppress(ValueError):
        assert len(parse_parameters(text)) == (text.count(",") + 1 if text.strip() else 0)
    with contextlib.suppress(cl.NoDeviceError):
        assert device_selection.choose_device(text) in cl.devices()


@seeded
@given(
    st.sampled_from(["", "global ", "__global const ", "constant ", "local "]),
    st.sampled_from([*VALUE_TYPES, "unsigned", "unsigned char", "struct point"]),
    st.from_regex(r"x[a-z0-9_]{0,4}", fullmatch=True),
)
def test_a_parameter_is_read_back_from_its_own_text(space, type_name, name):
    (parameter,) = parse_parameters(f"{space}{type_name}{'*' if space else ' '}{name}")
    assert parse_parameters(str(parameter)) == (parameter,)
    assert parameter.name == name
    value_kind = "struct" if "struct" in type_name else "value"
    assert parameter.kind == ("local" if "local" in space else "buffer" if space else value_kind)
