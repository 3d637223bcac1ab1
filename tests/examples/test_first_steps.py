"""The three short examples, each in a process of its own."""

import json
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(run_python):
    """Gives what an example printed, and its variable `result`."""

    def run(name):
        script = f"import runpy; print(runpy.run_path({str(EXAMPLES / name)!r})['result'].tolist())"
        printed, result = run_python(script).stdout.rstrip().rsplit("\n", 1)
        return printed, json.loads(result)

    return run


def test_axpy_runs_both_launches_and_prints_a_duration(run_example):
    printed, result = run_example("axpy.py")
    np.testing.assert_array_equal(result, 1 + 2.5 * np.arange(8))
    assert int(printed.split()[-1]) > 0


def test_op_ir_prints_its_source_and_matches_numpy(run_example):
    printed, result = run_example("op_ir.py")
    np.testing.assert_allclose(result, 2 * np.sqrt(np.arange(100)), rtol=1e-6)
    assert "void scaled_root(" in printed


def test_softmax_explains_one_launch_and_its_rows_sum_to_one(run_python):
    script = f"import runpy; print(runpy.run_path({str(EXAMPLES / 'softmax.py')!r})['p'].sum(1).tolist())"
    printed = run_python(script).stdout
    assert printed.startswith("1 launch\n")
    np.testing.assert_allclose(json.loads(printed.splitlines()[-1]), np.ones(512), rtol=1e-5)
