"""scikit-learn and SciPy give the same results for our arrays as for NumPy's."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

from tests.interop import library_cases

CORE = {
    "StandardScaler", "LogisticRegression", "PCA", "Ridge", "KMeans", "train_test_split", "metrics.roc_curve",
    "metrics.r2_score", "pairwise.rbf_kernel", "stats.zscore", "special.erf", "special.softmax",
    "signal.fftconvolve", "signal.welch",
}  # fmt: skip


@pytest.fixture(scope="module")
def process():
    """SciPy reads this setting as it is imported, and it would change SciPy for every other test."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SCIPY_ARRAY_API", "1")
            assert CORE.issubset(process.submit(library_cases.names).result(120))
        yield process


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in CORE else pytest.mark.thorough)
        for name in library_cases.names()
    ],
)
def test_the_results_match_numpys(name, process):
    pairs = process.submit(library_cases.compare, name).result(300)
    assert pairs
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9, strict=True)


def test_scipy_needs_its_coefficients_on_the_device_too(run_python):
    script = """
        import numpy as np, pytest, clcore.array as xp
        from scipy import signal

        x, taps = np.arange(50, dtype="float32"), signal.firwin(5, 0.1).astype("float32")
        with pytest.raises(TypeError, match="Multiple namespaces"):
            signal.fftconvolve(xp.asarray(x), taps)
        found = signal.fftconvolve(xp.asarray(x), xp.asarray(taps))
        np.testing.assert_allclose(xp.to_numpy(found), signal.fftconvolve(x, taps), atol=1e-4)
    """
    run_python(script, SCIPY_ARRAY_API=1)
