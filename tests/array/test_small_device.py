"""Arrays on the OpenCL 1.2 device that tests/faulty emulates: no fp64, groups of 64, 8 KiB of local memory.

The library refuses a launch beyond those limits and a build that names `double`, and aborts at a newer call.
`python -m tests.faulty [--gpu] pytest tests/array` runs the other array tests there, as CI does with --gpu.
"""

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from tests.array.comparing import HAS_FLOAT64, agree


def check_each_family_of_kernels():
    """At sizes that take several work-groups, and more local memory than this device has."""
    assert not HAS_FLOAT64
    assert cl.default_device().max_work_group_size == 64
    random = np.random.default_rng(0)
    inputs = {
        "a": random.integers(-9, 10, (300, 333)).astype("float32"),
        "c": random.integers(-9, 10, (333, 260)).astype("float32"),
        "n": random.integers(0, 5000, 70_001),
    }
    agree(
        """
        a.T * 0.5 + 1, (a * 3).astype("float16") * 0.1, n / 4
        a.sum(), a.max(axis=0), a.argmin(axis=1), a @ c
        n.cumsum(), np.sort(n), n[n > 2500], np.bincount(n)
        """,
        **inputs,
    )
    agree(
        """
        p = np.exp(a - a.max(axis=1, keepdims=True)); p / p.sum(axis=1, keepdims=True), n.std()
        np.fft.fft(a.reshape(-1)[:4096] / 512)
        np.linalg.solve(a[:40, :40] + np.eye(40, dtype="f4") * 200, a[0, :40])
        """,
        ulps=16,
        **inputs,
    )
    normal = xp.random.default_rng(0).normal(size=70_001)
    assert normal.dtype == "float32"
    assert abs(float(normal.std()) - 1) < 0.02


def check_factorisations():
    """The other tests make the large ones in double precision."""
    from tests.array import test_linalg

    for shape, dtype in (((150, 150), "float32"), ((2, 48, 48), "complex64"), ((3, 20, 20), "float32")):
        test_linalg.check_factorisations(shape, dtype)


@pytest.mark.parametrize("kind", ["gpu", pytest.param("cpu", marks=pytest.mark.thorough)])
def test_each_family_of_kernels_keeps_to_the_limits(run_python, faulty_driver, kind):
    script = "from tests.array import test_small_device as here; here.check_each_family_of_kernels()"
    run_python(script, timeout=300, **faulty_driver, FAULTY_DEVICE=kind)


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["gpu", "cpu"])
def test_large_factorisations_keep_to_the_limits(run_python, faulty_driver, kind):
    script = "from tests.array import test_small_device as here; here.check_factorisations()"
    run_python(script, timeout=300, **faulty_driver, FAULTY_DEVICE=kind)
