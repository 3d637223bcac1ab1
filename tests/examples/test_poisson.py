import re
import runpy
import sys
from pathlib import Path

import pytest

import clcore.array as xp
from clcore.scipy.sparse.linalg import cg

SCRIPT = str(Path(__file__).parents[2] / "examples/poisson.py")


@pytest.fixture(autouse=True)
def small_work_on_the_host():
    with xp.device_only(False):
        yield


def test_the_error_falls_with_the_square_of_the_spacing(monkeypatch, capsys):
    for side in ("15", "31"):
        monkeypatch.setattr(sys, "argv", [SCRIPT, side])
        runpy.run_path(SCRIPT, run_name="__main__")
    plain, multigrid, *finer = map(float, re.findall(r"largest error (\S+)", capsys.readouterr().out))
    assert plain == pytest.approx(multigrid, rel=0.01)
    assert finer == pytest.approx([plain / 4] * 2, rel=0.05)


def test_multigrid_takes_few_steps():
    example = runpy.run_path(SCRIPT)
    matrix, b = example["laplacian"](31), example["problem"](31)[0]
    assert cg(matrix, b, maxiter=12, M=example["multigrid"](31))[1] == 0
    assert cg(matrix, b, maxiter=12)[1] == 12
