"""Oclgrind finds no race and no access out of bounds in ndimage's measurements and interpolation."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

from clcore.array.core.engine import engine_for


@pytest.mark.oclgrind
def test_the_kernels_run_clean(tmp_path):
    log = tmp_path / "oclgrind.log"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CLCORE_")}
    environment |= {"CLCORE_CACHE_DIR": str(tmp_path), "CLCORE_DEVICE": "Oclgrind", "CLCORE_DEVICE_ONLY": "1"}
    options = ["--data-races", "--uniform-writes", "--build-options", "-cl-opt-disable", "--log", log]
    command = ["oclgrind", *options, sys.executable, "-m", f"tests.scipy.{Path(__file__).stem}"]
    result = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr
    assert log.read_text() == ""


def main():
    import numpy as np

    from tests.scipy import test_interpolation, test_label, test_measurements

    planner = engine_for().planner
    assert "Oclgrind" in planner.queue.device.name
    planner.machine = dataclasses.replace(planner.machine, is_gpu=True)
    image = np.random.default_rng(0).random((7, 35), "float32")
    labels = (image * 4).astype("int32")
    test_label.check(image > 0.5, np.ones((3, 3)))
    test_measurements.check("mean", image, labels, [3, 1])
    test_measurements.check("distance_transform_edt", image > 0.1)
    assert test_label.ndimage.find_objects(labels) == test_label.reference.find_objects(labels)
    test_interpolation.check("rotate", image[:, :6], 30, order=2, mode="reflect", prefilter=False)
    test_interpolation.check("shift", image, (-1.5, 40), order=2, mode="grid-wrap")


if __name__ == "__main__":
    main()
