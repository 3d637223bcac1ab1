"""Oclgrind finds no race and no access out of bounds in the kernels of signal and sparse."""

import dataclasses
import sys

import pytest

from clcore.array.core.engine import engine_for
from tests.oclgrind import findings


@pytest.mark.oclgrind
@pytest.mark.parametrize("schedules", ["gpu", pytest.param("cpu", marks=pytest.mark.thorough)])
def test_the_kernels_run_clean(tmp_path, schedules):
    assert findings(tmp_path, __name__, schedules) == ""


def main(schedules):
    import numpy as np
    import scipy.sparse

    from tests.scipy.test_signal import agree, noise
    from tests.scipy.test_sparse import ours, same

    planner = engine_for().planner
    print(planner.queue.device.name)
    planner.machine = dataclasses.replace(planner.machine, is_gpu=schedules == "gpu")
    matrix = scipy.sparse.csr_array((np.ones(2000), np.arange(2000) % 7, [0, 3, 3, 1990, 2000]))
    for x in (np.arange(7.0), np.ones((7, 16))):
        same(ours(matrix) @ x, matrix @ x)
    agree("convolve", noise(2, 70), noise(2, 3), method="direct")
    agree("sosfilt", np.float32([[1, 2, 1, 1, -0.5, 0.2]]), noise(1100))
    agree("resample_poly", noise(20), 3, 2)


if __name__ == "__main__":
    main(sys.argv[1])
