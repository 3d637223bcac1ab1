"""Oclgrind finds no race and no access out of bounds in the kernels of signal and sparse."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

from clcore.array.core.engine import engine_for


@pytest.mark.oclgrind
@pytest.mark.parametrize("schedules", ["gpu", pytest.param("cpu", marks=pytest.mark.thorough)])
def test_the_kernels_run_clean(tmp_path, schedules):
    log = tmp_path / "oclgrind.log"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CLCORE_")}
    environment |= {"CLCORE_CACHE_DIR": str(tmp_path), "CLCORE_DEVICE": "Oclgrind", "CLCORE_DEVICE_ONLY": "1"}
    options = ["--data-races", "--uniform-writes", "--build-options", "-cl-opt-disable", "--log", log]
    command = ["oclgrind", *options, sys.executable, "-m", f"tests.scipy.{Path(__file__).stem}", schedules]
    result = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr
    assert log.read_text() == ""


def main(schedules):
    import numpy as np
    import scipy.sparse

    from tests.scipy.test_signal import agree, noise
    from tests.scipy.test_sparse import ours, same

    planner = engine_for().planner
    assert "Oclgrind" in planner.queue.device.name
    planner.machine = dataclasses.replace(planner.machine, is_gpu=schedules == "gpu")
    matrix = scipy.sparse.csr_array((np.ones(2000), np.arange(2000) % 7, [0, 3, 3, 1990, 2000]))
    for x in (np.arange(7.0), np.ones((7, 16))):
        same(ours(matrix) @ x, matrix @ x)
    agree("convolve", noise(2, 70), noise(2, 3), method="direct")
    agree("sosfilt", np.float32([[1, 2, 1, 1, -0.5, 0.2]]), noise(1100))
    agree("resample_poly", noise(20), 3, 2)


if __name__ == "__main__":
    main(sys.argv[1])
