"""A GPU's LU and Cholesky on matrices that are hard for them, judged by LAPACK's scaled residuals."""

import dataclasses

import numpy as np
import pytest
import scipy.linalg

import clcore.array as xp
from clcore.array.core.engine import engine_for
from clcore.array.linalg import triangular
from tests.array.test_linalg import call, matrix, positive

pytestmark = pytest.mark.device_only

THRESHOLD = 2  # LAPACK's own tests allow 30.
# Orders up to 32 take one launch. With groups of 32, the others take several blocks.
CASES = [(7, "float32"), (41, "float32")]
THOROUGH = [(7, "complex64"), (30, "float64"), (41, "complex128"), (75, "float64")]


@pytest.fixture(params=[*CASES, *(pytest.param(x, marks=pytest.mark.thorough) for x in THOROUGH)], ids=str)
def case(request, gpu_schedules, monkeypatch):
    planner = engine_for().planner
    if request.param[1] in ("float64", "complex128") and not planner.target.float64:
        pytest.skip("it needs float64")
    monkeypatch.setattr(planner, "machine", dataclasses.replace(planner.machine, max_work_group_size=32))
    return request.param


def norm(a):
    return abs(a).sum(-2).max(-1)


def widened(*arrays):
    return [x.astype(np.result_type(x, np.float64)) for x in arrays]


def with_condition(n, dtype, condition, *, hermitian=False):
    u, v = (np.linalg.qr(matrix(n, n, dtype=dtype, seed=seed))[0] for seed in (1, 2))
    return (u * np.geomspace(1, 1 / condition, n) @ (u if hermitian else v).conj().T).astype(dtype)


def scales(dtype):
    """Powers of two that leave little room above and below."""
    return np.ldexp(1.0, [0, np.finfo(dtype).minexp + 60, np.finfo(dtype).maxexp - 10])[:, None, None]


def test_solutions_are_backward_stable_at_any_condition_and_scale(case):
    n, dtype = case
    eps, graded = np.finfo(dtype).eps, np.geomspace(1, 1e-8, n)
    for a in (with_condition(n, dtype, 0.1 / eps), matrix(n, n, dtype=dtype) * graded[:, None]):
        a = a.astype(dtype)
        b = a @ matrix(n, 3, dtype=dtype, seed=3)
        x = call("solve", *[(each * scales(dtype)).astype(dtype) for each in (a, b)])
        a, b, x = widened(a, b, x)
        assert (norm(b - a @ x) <= THRESHOLD * n * eps * norm(a) * norm(x)).all()


def test_cholesky_is_backward_stable_at_any_condition_and_scale(case):
    n, dtype = case
    eps = np.finfo(dtype).eps
    a = with_condition(n, dtype, 0.01 / eps, hermitian=True)
    a = (a + a.conj().T) / 2
    (lower,) = widened(call("cholesky", (a * scales(dtype)).astype(dtype)))
    lower /= np.sqrt(scales(dtype))
    assert (norm(lower @ lower.conj().mT - a) <= THRESHOLD * n * eps * norm(a)).all()
    assert not np.triu(lower, 1).any()
    assert not np.diagonal(lower, 0, 1, 2).imag.any()


def test_inverses_have_small_residuals(case):
    n, dtype = case
    eps = np.finfo(dtype).eps
    a = np.stack([with_condition(n, dtype, condition) for condition in (2, eps**-0.5, 0.1 / eps)])
    a, inverse = widened(a, call("inv", a))
    assert (norm(np.eye(n) - a @ inverse) <= THRESHOLD * n * eps * norm(a) * norm(inverse)).all()


def test_pivots_whose_reciprocals_overflow_or_underflow(case):
    n, dtype = case
    info = np.finfo(dtype)
    for pivot in (info.smallest_normal / 16, info.max / 1.5):
        if xp.to_numpy(xp.asarray(np.array([pivot])) * 0.5) == 0:
            continue  # The device flushes such numbers to zero.
        a = np.stack([np.eye(n, dtype=dtype) * pivot] * 3)
        a[:, 1, 0] = pivot / 2
        np.testing.assert_allclose(call("solve", a, a[..., :3]), [np.eye(n, 3)] * 3, 0, 4 * info.eps)


def test_failures_are_found_in_any_column(case):
    n, dtype = case
    for column in (0, n // 2, n - 1):
        a, hermitian = matrix(3, n, n, dtype=dtype), positive(3, n, n, dtype=dtype)
        a[1, :, column], hermitian[2, column, column] = 0, -1
        with pytest.raises(np.linalg.LinAlgError, match=r"Singular matrix, at index \(1,\)"):
            call("solve", a, a[..., :3])
        with pytest.raises(np.linalg.LinAlgError, match=r"not positive definite, at index \(2,\)"):
            call("cholesky", hermitian)


def test_equal_rows_cancel_exactly(case):
    n, dtype = case
    a = np.stack([np.eye(n, dtype=dtype)] * 3)
    a[1, 2:4, 2:4] = 49  # Its product with its reciprocal is not 1.
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        call("solve", a, a[..., :3])
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        call("cholesky", a)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_leaves_its_stack_alone(case, bad):
    n, dtype = case
    a, b = positive(3, n, n, dtype=dtype), matrix(3, n, 3, dtype=dtype)
    expected = call("solve", a, b), call("cholesky", a)
    a[1, 3, 1] = a[1, 3, 3] = a[1, 4, 1] = bad
    for found, clean in zip((call("solve", a, b), call("cholesky", a)), expected, strict=True):
        np.testing.assert_array_equal(found[::2], clean[::2])
        assert np.isnan(found[1]).any()


def test_an_infinite_pivot_gives_zero_as_lapack_does(case):
    n, dtype = case
    if np.dtype(dtype).kind == "c":
        pytest.skip("LAPACK's builds differ on complex infinities")
    a, b = np.stack([np.eye(n, dtype=dtype) + 1] * 3), matrix(3, n, 3, dtype=dtype)
    a[0, 2, 2] = a[1, -1, -1] = np.inf
    for sides in (b, a[2]):
        np.testing.assert_allclose(call("solve", a, sides), np.linalg.solve(a, sides), 0, 1e-4)


def test_triangular_solves_and_lu_s_factors(case):
    n, dtype = case
    a, b = matrix(3, n, n, dtype=dtype), matrix(3, n, 3, dtype=dtype)
    factors, pivots = map(xp.to_numpy, triangular.lu_factor(a))
    np.testing.assert_array_equal(pivots, [scipy.linalg.lu_factor(each)[1] for each in a])
    for lower, triangle in ((True, np.tril(factors)), (False, np.triu(factors))):
        given = np.where(triangle != 0, triangle, np.nan)
        x = xp.to_numpy(triangular.solve_triangular(given, b, lower=lower, check_finite=False))
        triangle, x = widened(triangle, x)
        assert (
            norm(b - triangle @ x) <= THRESHOLD * n * np.finfo(dtype).eps * norm(triangle) * norm(x)
        ).all()


def test_a_failure_in_a_long_stack_is_named(gpu_schedules):
    a = np.tile(np.eye(2, dtype="float32")[::-1], (5000, 1, 1))
    np.testing.assert_array_equal(call("inv", a), a)
    a[4321] = 1
    with pytest.raises(np.linalg.LinAlgError, match=r"at index \(4321,\)"):
        call("inv", a)
