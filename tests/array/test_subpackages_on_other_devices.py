"""fft, linalg, random and special on a device without double precision, and under Oclgrind."""

import dataclasses

import numpy as np
import pytest

import clcore.array as xp
from clcore.array.core.engine import engine_for
from tests.array.test_decompositions import check_eigh, check_svd
from tests.oclgrind import findings


def test_a_device_without_double_precision(run_python):
    run_python("""
        import numpy as np
        from clcore.runtime.info import summary

        real = summary.summarize
        summary.summarize = lambda device: real(device)._replace(dtypes=real(device).dtypes[:-1])
        import clcore.array as xp

        rng, a = xp.random.default_rng(0), np.array([[4, 1], [1, 3]])
        for found, expected, dtype in [
            (xp.fft.fft(np.arange(11)), np.fft.fft(np.arange(11)), "complex64"),
            (xp.fft.fftfreq(5), np.fft.fftfreq(5), "float32"),
            (xp.linalg.inv(a), np.linalg.inv(a), "float32"),
            (xp.linalg.svdvals(a), np.linalg.svdvals(a), "float32"),
            (xp.special.ndtri(0.975), 1.959964, "float32"),
            (rng.normal(np.arange(2.0), 0), [0, 1], "float32"),
            (rng.choice(3, 2, p=np.array([0.0, 1, 0])), [1, 1], "int64"),
        ]:
            assert found.dtype == dtype
            np.testing.assert_allclose(xp.to_numpy(found), expected, rtol=1e-5)
    """)


@xp.device_only()
def transforms_and_factors():
    planner, random = engine_for().planner, np.random.default_rng(0)
    for is_gpu in (False, True):
        planner.machine = dataclasses.replace(planner.machine, is_gpu=is_gpu, local_mem_size=1024)
        for shape in ((5, 6, 1), (1, 280, 1), (2, 18, 5)):
            host = random.random(shape).astype("complex64")
            np.testing.assert_allclose(xp.fft.fft(host, axis=1), np.fft.fft(host, axis=1), atol=1e-4)
        host = random.random((3, 13, 2), "float32")
        filtered = xp.fft.irfft(xp.fft.rfft(xp.asarray(host) * 2, 20, 1) * 3, axis=1)
        np.testing.assert_allclose(filtered, np.pad(host * 6, ((0, 0), (0, 7), (0, 0))), atol=1e-4)
        for shape in ((3, 3, 3), (2, 12, 12)):
            a, b = random.random(shape), random.random((shape[-1], 3))
            np.testing.assert_allclose(xp.linalg.solve(a, b), np.linalg.solve(a, b))
            np.testing.assert_allclose(xp.linalg.det(a), np.linalg.det(a))
            np.testing.assert_allclose(xp.linalg.cholesky(a @ a.mT), np.linalg.cholesky(a @ a.mT))
            check_eigh(a)
            check_svd(a)


@pytest.mark.oclgrind
def test_kernels_run_clean(tmp_path):
    assert findings(tmp_path, __name__) == ""


if __name__ == "__main__":
    print(xp.get_queue().device.name)
    transforms_and_factors()
