import json
import os
import subprocess
import sys

import pytest

import clcore as cl
from clcore.cli import main
from clcore.runtime.build import cache


@pytest.fixture
def run(capsys):
    def run(*arguments):
        return (main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run


def run_module(*arguments, **settings):
    command = [sys.executable, "-m", "clcore", *arguments]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)


def test_info_lists_every_device_and_marks_the_default(run):
    status, out, _ = run("info")
    assert status == 0
    assert all(device.name.strip() in out for device in cl.devices())
    assert out.count("(default)") == 1
    assert f"{cl.default_device().name.strip()} (default)" in out


def test_info_all_shows_attributes_under_their_python_names(run, device):
    rows = [line.split() for line in run("info", "--all")[1].splitlines()]
    assert ["max_work_group_size", str(device.max_work_group_size)] in rows


def test_info_json_is_plain_data_and_its_numbers_choose_the_device(run):
    status, out, _ = run("info", "--json")
    report, device = json.loads(out), cl.default_device()
    assert (status, report["error"]) == (0, None)
    first, second = map(int, report["default_device"].split(":"))
    listed = report["platforms"][first]["devices"][second]
    assert listed["name"] == device.name
    assert listed["max_work_item_sizes"] == list(device.max_work_item_sizes)
    assert listed["extensions"] == list(device.extensions)
    assert listed["local_mem_type"] in ("LOCAL", "GLOBAL")
    assert "INF_NAN" in listed["single_fp_config"]
    with cl.Context(report["default_device"]) as context:
        assert context.devices == (device,)


def test_info_without_a_driver_says_where_it_looked_and_what_to_install(tmp_path):
    missing = str(tmp_path / "libnothing.so")
    readable, as_json = (run_module("info", *flag, CLCORE_LIBRARY=missing) for flag in ([], ["--json"]))
    assert (readable.returncode, readable.stdout) == (1, "")
    assert missing in readable.stderr
    assert "Install" in readable.stderr
    report = json.loads(as_json.stdout)
    assert (as_json.returncode, report["platforms"], report["default_device"]) == (1, [], None)
    assert missing in report["searched"][0]


def test_build_prints_signatures_with_includes_macros_and_options(run, tmp_path):
    (tmp_path / "my héaders").mkdir()
    (tmp_path / "my héaders/name.h").write_text("#define NAME scale\n")
    source = """\ufeff#include "name.h"
        #if !defined(FLAG) || !defined(__FAST_RELAXED_MATH__)
        #error an option was lost
        #endif
        kernel void NAME(global T *y, global const T *x, T a) { y[0] = a * x[0]; }
        kernel void idle() {}"""
    path = tmp_path / "my kernel.cl"
    path.write_text(source, encoding="utf-8", newline="\r\n")
    options = ["-I", tmp_path / "my héaders", "-DT=float", "-D", "FLAG", "-cl-fast-relaxed-math"]
    assert run("build", path, *options) == (
        0,
        "idle()\nscale(global float *y, global const float *x, float a)\n",
        "",
    )


def test_build_shows_errors_with_the_file_and_line(run, tmp_path):
    (tmp_path / "bad.cl").write_text("kernel void k(global int *y) {\n\n    y[0] = oops;\n}\n")
    status, out, err = run("build", tmp_path / "bad.cl", "-DUNUSED")
    assert (status, out) == (1, "")
    assert "bad.cl:3:" in err
    assert "oops" in err


def test_build_of_a_file_of_helpers_says_that_it_has_no_kernels(run, tmp_path):
    path = tmp_path / "helpers.cl"
    path.write_text("int twice(int x) { return 2 * x; }")
    assert run("build", path) == (0, "", f"clcore: {path} builds, but has no kernels\n")


def test_build_names_an_option_that_the_compiler_refuses(run, tmp_path):
    (tmp_path / "k.cl").write_text("kernel void k() {}")
    status, _, err = run("build", tmp_path / "k.cl", "-cl-no-such-option")
    assert status == 1
    assert "-cl-no-such-option" in err


@pytest.mark.parametrize(
    ("name", "cause"), [("missing.cl", "No such file"), ("", "Is a directory"), ("wide.cl", "UTF-16")]
)
def test_build_of_an_unreadable_file_is_one_line(run, tmp_path, name, cause):
    (tmp_path / "wide.cl").write_text("kernel void k() {}", encoding="utf-16")
    status, out, err = run("build", tmp_path / name)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert str(tmp_path / name) in err
    assert cause in err


def test_build_on_an_unknown_device_lists_the_real_ones(run, device):
    status, _, err = run("build", "k.cl", "--device", "abacus")
    assert status == 1
    assert "'abacus'" in err
    assert device.name in err


def test_cache_shows_and_clears_only_its_own_files(run, tmp_path, monkeypatch):
    monkeypatch.setenv("CLCORE_CACHE_DIR", str(tmp_path))
    assert "programs  0\n" in run("cache")[1]
    for key in ("a" * 64, "b" * 64):
        cache.store(key, cache.Entry([bytes(1 << 20)], {}, ""))
    (cache.folder() / "notes.txt").touch()
    assert run("cache", "show") == (
        0,
        f"folder    {cache.folder()}\nprograms  2\nsize      2 MiB of 1 GiB\n",
        "",
    )
    assert "Removed 2 programs (2 MiB)" in run("cache", "clear")[1]
    assert [path.name for path in cache.folder().iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    "arguments",
    [[], ["build"], ["build", "a.cl", "b.cl"], ["build", "a.cl", "--fast"], ["info", "-w"], ["cache", "x"]],
)
def test_a_wrong_command_line_gives_the_usage(arguments, capsys):
    with pytest.raises(SystemExit) as raised:
        main(arguments)
    assert raised.value.code == 2
    assert "usage: clcore" in capsys.readouterr().err
