"""Triangular solves and the factor-and-solve pairs agree with SciPy's."""

import numpy as np
import pytest
import scipy.linalg

import clcore.array as xp
from clcore.array.linalg import triangular
from tests.array.test_linalg import matrix, positive

CASES = [(5, "complex64"), (40, "float32")]


def assert_close(found, expected):
    np.testing.assert_allclose(xp.to_numpy(found), expected, 0, 1e-3 * abs(expected).max(), strict=True)


@pytest.mark.parametrize(("n", "dtype"), CASES)
def test_a_solve_reads_one_triangle(n, dtype):
    a, b = matrix(n, n, dtype=dtype) / n + 2 * np.eye(n, dtype=dtype), matrix(n, 3, dtype=dtype, seed=1)
    for trans, lower, unit in np.ndindex(3, 2, 2):
        given = np.where(np.tri(n, k=-unit) if lower else np.tri(n, k=-unit).T, a, np.nan)
        found = triangular.solve_triangular(given, b, trans, lower, unit, check_finite=False)
        assert_close(found, scipy.linalg.solve_triangular(a, b, trans, lower, unit))


@pytest.mark.parametrize(("n", "dtype"), CASES)
def test_lu_has_lapack_s_factors_and_pivots(n, dtype):
    a, b = matrix(n, n, dtype=dtype), matrix(n, 3, dtype=dtype, seed=1)
    ours, theirs = triangular.lu_factor(a), scipy.linalg.lu_factor(a)
    assert_close(ours[0], theirs[0])
    np.testing.assert_array_equal(xp.to_numpy(ours[1]), theirs[1], strict=True)
    for trans in range(3):
        assert_close(triangular.lu_solve(ours, b, trans), scipy.linalg.lu_solve(theirs, b, trans))


@pytest.mark.parametrize("lower", [False, True])
def test_cholesky_s_pair(lower):
    a, b = positive(5, 5, dtype="complex64"), matrix(5, 3, dtype="complex64")
    for factor in (triangular.cho_factor(a, lower), scipy.linalg.cho_factor(a, lower)):
        assert_close(triangular.cho_solve(factor, b), np.linalg.solve(a, b))


def test_stacks_vectors_and_empty_operands(gpu_schedules):
    a, b = matrix(2, 9, 9, dtype="float32"), matrix(9, dtype="float32")
    factors = triangular.lu_factor(a)
    assert_close(triangular.lu_solve(factors, b), np.linalg.solve(a, b))
    assert_close(triangular.lu_solve(factors, b, 1), np.linalg.solve(a.mT, b))
    assert triangular.lu_solve(factors, a[..., :0]).shape == (2, 9, 0)
    assert triangular.lu_solve(triangular.lu_factor(a[0, :0, :0]), b[:0]).shape == (0,)


def test_bad_operands():
    a, b = np.diag(np.array([1, 0, 1], "float32")), np.ones(3, "float32")
    with pytest.raises(np.linalg.LinAlgError, match="diagonal 1"):
        triangular.solve_triangular(a, b)
    with pytest.warns(RuntimeWarning, match="Diagonal number 2 is exactly zero"):
        triangular.lu_factor(a)
    for call, message in [
        (lambda: triangular.solve_triangular(a, b * np.inf), "infs or NaNs"),
        (lambda: triangular.solve_triangular(a, b[1:]), "as many rows"),
        (lambda: triangular.solve_triangular(a, b, "H"), "trans must be"),
        (lambda: triangular.lu_solve((a, [0, 1, -1]), b), "from 0 to 2"),
        (lambda: triangular.lu_solve((a, [0, 1]), b), "a pivot for each row"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
