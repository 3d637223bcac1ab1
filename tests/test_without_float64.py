"""Runs tests on the device without float64 that tests/faulty emulates. That takes a process of its own."""

import re
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
SUITES = [
    pytest.param("array/without_float64_cases.py", "not thorough", id="rules"),
    *[
        pytest.param(path, marks, id=name, marks=pytest.mark.thorough)
        for name, path, marks in [
            ("slow_rules", "array/without_float64_cases.py", "thorough"),
            ("programs", "examples/test_programs.py", "thorough or not thorough"),
            ("dask", "interop/test_dask.py", "thorough or not thorough"),
            ("cluster", "interop/test_cluster.py", "not thorough"),
        ]
    ],
]


@pytest.mark.parametrize(("path", "marks"), SUITES)
def test_a_suite_passes_without_float64(run_python, faulty_driver, path, marks):
    script = f"""
        import sys, pytest, clcore as cl
        assert "cl_khr_fp64" not in cl.default_device().extensions
        sys.exit(pytest.main([{str(TESTS / path)!r}, "-q", "-p", "no:cacheprovider", "-m", {marks!r}]))
    """
    settings = {"FAULTY_DEVICE": "gpu", "CLCORE_ALLOW_NARROWING": None, "PYTEST_ADDOPTS": None}
    output = run_python(script, timeout=900, **faulty_driver, **settings).stdout
    assert not re.search(r"\d+ skipped", output), output


def test_the_environment_can_allow_narrowing(run_python, faulty_driver):
    script = """
        import numpy as np, clcore.array as xp
        assert xp.empty(2, "float64").dtype == xp.asarray(np.ones(2)).dtype == "float32"
    """
    result = run_python(script, **faulty_driver, FAULTY_DEVICE="gpu", CLCORE_ALLOW_NARROWING=1)
    assert "Warning" not in result.stderr
