from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.mark.thorough
def test_rows_are_timed_until_one_is_wrong(run_python):
    arguments = ["scipy_rows.py", "--side", "64", "--effort", "0", "--rows", "fftconvolve", "sosfilt"]
    script = f"""
        import sys
        sys.path.insert(0, {str(BENCHMARKS)!r})
        sys.argv = {arguments!r}
        import clcore.scipy.signal, scipy_rows
        clcore.scipy.signal.sosfilt = lambda sections, x: x
        scipy_rows.main()
    """
    result = run_python(script, check=False, CLCORE_DEVICE_ONLY=None)
    assert "fftconvolve" in result.stdout
    assert (result.returncode, result.stderr.splitlines()[-1]) == (1, "sosfilt is wrong")
