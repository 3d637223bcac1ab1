"""In the Oclgrind simulator, generated kernels touch no memory that is not theirs, and have no races."""

import random
import sys

import numpy as np
import pytest

import clcore as cl
from clcore import ir
from tests.codegen import kernels
from tests.codegen.running import check_case, checked, on_device
from tests.ir.programs import random_launch
from tests.oclgrind import findings

pytestmark = pytest.mark.oclgrind


def generated(queue):
    for name in ("bool", "int8", "uint64", "bfloat16", "float32"):
        for case in (kernels.every_width, kernels.aligned_and_masked, kernels.subgroups):
            check_case(queue, case(ir.as_dtype(name)))
    for name in ("int32", "uint64", "float32", "float64"):
        check_case(queue, kernels.atomics(ir.as_dtype(name)))
    for name in ("float16", "bfloat16"):
        check_case(queue, kernels.exact_wmma(ir.as_dtype(name)))
    for seed in range(20):
        on_device(queue, *random_launch(random.Random(seed), 40))
    for dtype in ir.DTYPES:
        buffer = cl.Buffer(queue.context, 1001 * dtype.itemsize)
        cl.fill(queue, buffer, 1, dtype)
        cl.add(queue, buffer, buffer, buffer, dtype)


def reversal(barrier, overshoot):
    build = ir.Builder("reverse", local_size=8)
    x, tile, item = build.buffer("x", "int32"), build.local("tile", "int32", 8), build.local_id(0)
    tile[item] = x[item]
    if barrier:
        build.barrier()
    x[item + overshoot] = tile[7 - item]
    return build.finish(), 8, 8, np.arange(8, dtype="int32")


def without_a_fault(queue):
    checked(queue, *reversal(True, 0))


def without_a_barrier(queue):
    on_device(queue, *reversal(False, 0))


def past_the_end(queue):
    on_device(queue, *reversal(True, 1))


@pytest.mark.parametrize("scenario", [generated, without_a_fault])
def test_kernels_run_clean(scenario, tmp_path):
    assert findings(tmp_path, __name__, scenario.__name__) == ""


@pytest.mark.parametrize(
    ("scenario", "finding"), [(without_a_barrier, "data race"), (past_the_end, "Invalid write")]
)
def test_a_planted_fault_is_found(scenario, finding, tmp_path):
    assert finding in findings(tmp_path, __name__, scenario.__name__)


if __name__ == "__main__":
    with cl.Context() as context:
        queue = cl.Queue(context)
        print(queue.device.name)
        globals()[sys.argv[1]](queue)
        queue.finish()
