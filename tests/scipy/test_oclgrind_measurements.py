"""Oclgrind finds no race and no access out of bounds in ndimage's measurements and interpolation."""

import dataclasses

import pytest

from clcore.array.core.engine import engine_for
from tests.oclgrind import findings


@pytest.mark.oclgrind
def test_the_kernels_run_clean(tmp_path):
    assert findings(tmp_path, __name__) == ""


def main():
    import numpy as np

    from tests.scipy import test_interpolation, test_label, test_measurements

    planner = engine_for().planner
    print(planner.queue.device.name)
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
