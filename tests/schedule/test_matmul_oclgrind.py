"""The GPU's matrix kernels under Oclgrind, which finds data races and accesses out of bounds."""

import pytest

import clcore as cl
from clcore.schedule.kernels.matmul import gpu
from clcore.schedule.kernels.matmul.dmma import DmmaTiles
from clcore.schedule.kernels.matmul.gpu import Tiles
from clcore.schedule.kernels.matmul.mma import MmaTiles
from tests.oclgrind import findings
from tests.schedule.matmul_cases import AMPERE, GPU, on_device, product, whole

pytestmark = pytest.mark.oclgrind


def products(queue):
    gpu._ALIGNING_SIDE = 15
    cases = [
        product(20, 36, 12, schedule=Tiles(32, 32, 4, 4, 4), bias=whole((36,))),
        product(9, 11, 200, order="TT", schedule=Tiles(8, 8, 4, 2, 2)),
        product(17, 15, 19, schedule=Tiles(16, 16, 16, 2, 2)),
    ]
    for_tensor_cores = [
        product(24, 16, 40, "bfloat16", schedule=MmaTiles(16, 32, 32, 1, 1)),
        product(13, 14, 43, "float64", schedule=DmmaTiles(16, 16, 1, 1, 2)),
    ]
    for chosen, machine in ((cases, GPU), (for_tensor_cores, AMPERE)):
        for case, result in zip(chosen, on_device(queue, chosen, machine), strict=True):
            case.check(result)


def test_matrix_kernels_run_clean(tmp_path):
    assert findings(tmp_path, __name__) == ""


if __name__ == "__main__":
    with cl.Context() as context:
        queue = cl.Queue(context)
        print(queue.device.name)
        products(queue)
