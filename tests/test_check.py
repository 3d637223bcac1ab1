"""`clcore check` reaches every kind of kernel, and reports each kind of fault."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import clcore as cl
from clcore.check.comparing import WrongResult, compare
from clcore.check.report import without_paths
from clcore.check.worker import CHECKS
from clcore.cli import main

# Plans the first evaluation of every array check for five machines, and builds nothing.
PLANNING = """
    import contextlib, dataclasses, json, sys
    import clcore.array as xp
    from clcore.check.kernels import CASES
    from clcore.compiler.planner import Planner
    from clcore.schedule.graph import OPS
    from clcore.schedule.plans import Machine
    from clcore.array.core.engine import engine_for

    engine, reached = engine_for(), set()

    class Planned(Exception):
        pass

    def build(planner, plan, may_wait):
        reached.update(node.op for node in plan.graph.nodes)
        reached.update(type(launch.spec) for launch in plan.launches)
        raise Planned

    Planner.build = build
    gpu = Machine(is_gpu=True, compute_units=24)
    nvidia = [dataclasses.replace(gpu, ptx=ptx, local_mem_size=48 << 10) for ptx in (80, 90)]
    for machine in (Machine(), gpu, *nvidia, dataclasses.replace(nvidia[1], has_fast_float64=True)):
        engine.planner.machine = machine
        engine.forget_plans()
        for case in sum(CASES.values(), []):
            for dtype in {*case.dtypes.split()} - {"float64", "complex128"}:
                with contextlib.suppress(Planned):
                    found = case.compute(xp, *(xp.empty(shape, dtype) for shape in case.shapes))
                    xp.evaluate(*found if isinstance(found, tuple) else [found])

    ops = [name for name, row in OPS.items() if row.schedule or row.kind not in ("leaf", "elementwise")]
    kernels = {
        each
        for name, module in list(sys.modules.items()) if name.startswith("clcore.schedule.kernels")
        for each in vars(module).values() if dataclasses.is_dataclass(each) and "build" in vars(each)
    }
    missed = [str(each) for each in (*ops, *kernels) if each not in reached]
    print(json.dumps([len(ops), len(kernels), missed]))
"""


@pytest.fixture
def check(capsys, monkeypatch, tmp_path):
    """Run the command with these settings. Gives its status, its output and errors, and its report."""

    def check(*arguments, **settings):
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(tmp_path)
        status, report = main(["check", *arguments]), tmp_path / "clcore-check.txt"
        return status, *capsys.readouterr(), report.read_text("utf-8") if report.exists() else None

    return check


def test_every_op_and_kind_of_kernel_has_a_check(run_python):
    ops, kernels, missed = json.loads(run_python(PLANNING, CLCORE_DEVICE_ONLY=1).stdout)
    assert ops > 10
    assert kernels > 20
    assert missed == [], "add a row to CASES in clcore/check/kernels.py that reaches each of these"


def test_each_fault_is_reported_and_the_rest_still_run(check, faulty_driver, tmp_path):
    faults = {"CRASH": "grid", "BUILD": "void mirror", "WRONG": "arguments"}
    settings = {f"FAULTY_{name}": value for name, value in faults.items()}
    status, out, _, report = check("launches", **faulty_driver, **settings)
    assert status == 1
    assert "launches     FAIL     3 passed, 3 failed" in out
    assert "FAIL     each kind of argument: WrongResult: 1 of 10 values are wrong" in out
    assert "CRASH    three axes with offsets: the process ended with SIGABRT" in out
    assert "FAIL     local memory: BuildError" in out
    for detail in ("in _grid", "this compiler refuses", "at (9,): 0, and NumPy has 9"):
        assert detail in report
    for fact in (cl.__version__, np.__version__, cl.default_device().driver_version, "device.extensions"):
        assert fact in report
    for private in (tmp_path.parent, Path(cl.__file__).parent, sys.prefix, "uuid:"):
        assert str(private) not in report


@pytest.mark.thorough
def test_a_hang_is_ended_and_the_rest_still_run(check, faulty_driver):
    status, out, _, report = check("mapping", "images", "--timeout=5", **faulty_driver, FAULTY_HANG="triple")
    assert status == 1
    assert "HANG     a buffer: no answer in 5 s\nimages  " in out
    assert "in _mapped" in report


@pytest.mark.thorough
def test_a_wrong_array_kernel_is_reported_with_its_schedule(check, faulty_driver):
    status, out, _, report = check("scan", **faulty_driver, FAULTY_WRONG="")
    assert status == 1
    assert not re.search(r"scan .* passed", out)
    assert re.search(r"== scan: rows, int8 \(FAIL\) ==(?s:.*)\nBuilt \w+: ", report)


def test_a_missing_feature_is_skipped_and_is_no_failure(check, faulty_driver):
    status, out, _, _ = check("images", "--device=gpu", **faulty_driver, FAULTY_DEVICE="gpu")
    assert status == 0
    assert "images       skipped  1 skipped (no images)\n" in out


def test_ctrl_c_ends_the_child_and_leaves_a_report(faulty_driver, tmp_path):
    command = [sys.executable, "-m", "clcore", "check", "mapping", "--report", tmp_path / "report.txt"]
    settings = os.environ | faulty_driver | {"FAULTY_HANG": "triple", "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command,
        env=settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as process:
        assert process.stdout.readline().startswith("device       pass")
        children = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=60)
    assert (process.returncode, err) == (130, "")
    assert children
    assert not any(child.is_running() for child in children)
    assert re.search("Interrupted.*1 passed, 1 not run", (tmp_path / "report.txt").read_text())
    assert not list(tmp_path.glob("clcore-check-*"))


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--device=abacus", "No OpenCL device matches 'abacus'"),
        ("sorting", "no family of checks called 'sorting'; there are device, transfers"),
        ("--timeout=nan", "--timeout must be above 0"),
        ("--report=missing/report.txt", "cannot write the report"),
    ],
)
def test_a_wrong_argument_is_explained(check, argument, cause):
    status, out, err, report = check(argument)
    assert (status, out, report) == (1, "", None)
    assert cause in err


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (np.float32([1, np.nan]), [1.0, 1.0]),
        (np.float32([1, 1.001]), [1.0, 1.0]),
        (np.float16([1, 1.01]), [1.0, 1.0]),
        (np.complex64([1 + 0.001j]), [1 + 0j]),
        (np.int64([2**60 + 1]), [2**60]),
        (np.float32([1]), [1.0, 1.0]),
    ],
)
def test_the_comparison_refuses(found, expected):
    with pytest.raises(WrongResult):
        compare(found, expected, 2048)


@pytest.mark.parametrize(
    "line",
    [
        "error: /home/ada/.cache/pocl/k.cl:3:1: oops",
        'File "/opt/ada lovelace/ada/k.cl", line 3',
        r'File "C:\Users\Ada Lovelace\ada\k.cl", line 3',
        r"cannot open 'C:\\Users\\ada\\k.cl'",
        r"\\server\ada\k.cl(3): oops",
        "options: -I/srv/ada/include k.cl",
        f"{Path.home()}/ada/k.cl:3: oops",
    ],
)
def test_the_report_keeps_only_the_file_of_a_path(line):
    assert "ada" not in without_paths(line).lower()
    assert "k.cl" in without_paths(line)


def test_the_report_keeps_what_is_no_path():
    text = "9.0 GB/s, a / b, x[i]/n/2, // note\n/* note */ clcore/check/worker.py"
    assert without_paths(text) == text


@pytest.mark.thorough
def test_the_whole_check_passes(check):
    status, out, _, report = check()
    assert status == 0, report
    assert f"{len(CHECKS)} checks in" in out
    assert "not run" not in out
    for unit in ("GB/s to the device", "GB/s read", "us each", "GFLOP/s"):
        assert float(re.search(rf"([\d.,]+) {unit}", out)[1].replace(",", "")) > 0
