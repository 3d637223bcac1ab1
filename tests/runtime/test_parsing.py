"""The text that clcore itself parses: options, parameter lists and device names."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clcore as cl
from clcore.runtime import device_selection
from clcore.runtime.build import source
from clcore.runtime.build.signature import VALUE_TYPES, parse_parameters
from tests.runtime.seeded import seeded


@pytest.mark.parametrize(
    ("items", "words"),
    [
        (["-DN=4 -DFAST", " -cl-mad-enable  -w "], ["-DN=4", "-DFAST", "-cl-mad-enable", "-w"]),
        (["-D N=4 -I inc -cl-std=CL1.2"], ["-D N=4", "-I inc", "-cl-std=CL1.2"]),
        (["-DB=(4 + x -1)", "-I", "my headers"], ["-DB=(4 + x -1)", "-I", "my headers"]),
        (['-DS="a -Db" -DT'], ['-DS="a -Db"', "-DT"]),
    ],
)
def test_an_item_is_split_only_where_another_option_starts(items, words):
    assert source.split_options(items) == words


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
