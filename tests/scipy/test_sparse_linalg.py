"""Operators and iterative solvers beside SciPy's."""

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg as theirs

import clcore as cl
import clcore.array as xp
from clcore.scipy import sparse
from clcore.scipy.sparse import linalg

N = 60
SOLVERS = ("cg", "bicgstab", "gmres")
DTYPES = ["float32", pytest.param("complex64", marks=pytest.mark.thorough)]


def problem(name, dtype="float32"):
    rng = np.random.default_rng(0)
    above = -1 + 0.3j if dtype == "complex64" else -1
    below = np.conj(above) if name == "cg" else -0.4
    diagonals = [below, 2.2 + 5 * rng.random(N) ** 3, above]
    a = scipy.sparse.diags_array(diagonals, offsets=[-1, 0, 1], shape=(N, N), format="csr", dtype=dtype)
    return a, rng.standard_normal(N).astype(dtype)


def close(found, expected, tolerance=2e-5):
    assert type(found) is xp.Array
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(np.asarray(found), expected, rtol=0, atol=tolerance * abs(expected).max())


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", SOLVERS)
def test_solvers_stop_at_scipys_step(name, dtype):
    """The tolerance is coarse, so that one step more or less would show."""
    a, b = problem(name, dtype)
    jacobi = scipy.sparse.diags_array(1 / a.diagonal())
    restart = {"restart": 4} if name == "gmres" else {}
    for options in ({}, {"M": jacobi}, {"x0": b}, {"maxiter": 2, "rtol": 1e-9}, {"rtol": 0, "atol": 0.1}):
        options = {"rtol": 1e-2, **restart, **options}
        with xp.forbid_host_copies():
            x, info = getattr(linalg, name)(sparse.csr_array(a), b, **options)
        expected, expected_info = getattr(theirs, name)(a, b, **options)
        assert info == expected_info
        close(x, expected)


@pytest.mark.parametrize("name", SOLVERS)
def test_steps_after_an_exact_solution_leave_it_alone(name):
    solve, b = getattr(linalg, name), np.zeros(N, "float32")
    double = 2 * sparse.eye_array(N, dtype="float32")
    x, info = solve(double, b, x0=b + 1)
    assert (info, x.tolist()) == (0, b.tolist())
    b[3] = 4
    x, info = solve(double, b, rtol=0)
    assert (info, x.tolist()) == (0, (b / 2).tolist())
    x, info = solve(0 * double, b, maxiter=15)
    assert info != 0
    assert xp.isfinite(x).all()
    assert solve(np.nan * double, b)[1] == 10 * N


@pytest.mark.parametrize("name", SOLVERS)
def test_a_tolerance_beyond_the_dtype_gives_a_finite_solution(name):
    a, b = problem(name)
    x, _ = getattr(linalg, name)(a, b * np.float32(1e-9), rtol=0, maxiter=3 if name == "gmres" else 120)
    close(x * 1e9, np.linalg.solve(a.toarray(), b))


@pytest.mark.parametrize("name", SOLVERS)
def test_the_units_of_b_do_not_matter(name):
    """The squares of these residuals underflow or overflow, and one of 0 would pass for convergence."""
    (a, b), seen = problem(name), []
    options = {"callback": seen.append, **({"callback_type": "x"} if name == "gmres" else {})}
    expected = getattr(theirs, name)(a, b, x0=b, rtol=0, atol=1e-2)[0]
    for unit in (2.0**-73, 2.0**-100, 2.0**70):
        x, info = getattr(linalg, name)(a, b * unit, x0=b * unit, rtol=0, atol=1e-2 * unit, **options)
        assert info == 0
        close(x, expected * unit)
        close(seen[-1], expected * unit)


@pytest.mark.parametrize(("name", "options"), [("cg", {}), ("gmres", {"callback_type": "pr_norm"})])
def test_callbacks_get_scipys_values(name, options):
    (a, b), found, expected = problem(name), [], []
    getattr(linalg, name)(a, b, rtol=1e-4, callback=lambda x: found.append(np.array(x)), **options)
    getattr(theirs, name)(a, b, rtol=1e-4, callback=lambda x: expected.append(np.array(x)), **options)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("name", [*SOLVERS, "lsqr"])
def test_most_steps_do_not_wait(name):
    a, b = problem(name)
    a = sparse.csr_array(a)

    def waits(steps):
        options = (
            {"rtol": 0, "maxiter": 1, "restart": steps} if name == "gmres" else {"rtol": 0, "maxiter": steps}
        )
        options = {"atol": 0, "btol": 0, "iter_lim": steps} if name == "lsqr" else options
        before = cl.stats().host_copies
        getattr(linalg, name)(a, b, **options)
        return cl.stats().host_copies - before

    waits(10)
    assert 0 < waits(20) - waits(10) <= 2


@pytest.mark.parametrize("dtype", DTYPES)
def test_lsqr_gives_all_of_scipys_results(dtype):
    a, b = problem("lsqr", dtype)
    a = a[:, :40]
    for options in ({}, {"damp": 0.5, "calc_var": True}, {"x0": b[:40]}, {"iter_lim": 3}, {"conlim": 5}):
        options = {"atol": 1e-2, "btol": 1e-2, **options}
        x, *numbers, variances = linalg.lsqr(sparse.csr_array(a), b, **options)
        options["calc_var"] = options.get("calc_var") and dtype == "float32"
        expected = theirs.lsqr(a, b, **options)
        close(x, expected[0].astype(dtype), 1e-3)
        np.testing.assert_allclose(numbers, expected[1:-1], rtol=1e-2)
        if options["calc_var"]:
            close(variances, expected[-1].astype(dtype), 1e-2)
    exact = np.eye(N, 40, dtype=dtype)[:, 3]
    x, stop, count, *_ = linalg.lsqr(2 * sparse.eye_array(N, 40, dtype=dtype), exact, atol=0, btol=0)
    assert (x.tolist(), stop, count) == ((exact[:40] / 2).tolist(), 1, 1)
    assert linalg.lsqr(a, 0 * b)[1:3] == (0, 0)


def test_operators_combine_as_matrices_do():
    rng = np.random.default_rng(1)
    m, x = (
        rng.integers(-3, 4, (*shape, 2)).astype("float32").view("complex64")[..., 0]
        for shape in [(4, 3), (3, 2)]
    )

    class Subclass(linalg.LinearOperator):
        def __init__(self):
            super().__init__(m.dtype, m.shape)

        def _matmat(self, x):
            return m @ x

        def _adjoint(self):
            return linalg.aslinearoperator(m.conj().T)

    functions = linalg.LinearOperator(m.shape, lambda v: m @ v, lambda v: m.conj().T @ v)
    for a in (functions, Subclass(), linalg.aslinearoperator(m)):
        assert a.dtype == m.dtype
        close(a @ x[:, 0], m @ x[:, 0])
        close((a.H @ (2j * a - a)).H @ x, (m.conj().T @ (2j * m - m)).conj().T @ x)
        close(x.T @ a.T, x.T @ m.T)


def test_bad_arguments():
    a, b = problem("cg")
    forward = linalg.LinearOperator((N, N), lambda x: x)
    for call, error, message in [
        (lambda: linalg.cg(a[:5], b), ValueError, "square"),
        (lambda: linalg.cg(a, b[1:]), ValueError, "of b"),
        (lambda: linalg.cg(a, b * np.inf), ValueError, "finite"),
        (lambda: linalg.gmres(a, b, M=a[:5, :5]), ValueError, "preconditioner"),
        (lambda: linalg.bicgstab(a, b, atol=-1), ValueError, "not negative"),
        (lambda: linalg.lsqr(forward, b), NotImplementedError, "rmatvec"),
        (lambda: linalg.LinearOperator((3, N), lambda x: x), ValueError, "gave shape"),
    ]:
        with pytest.raises(error, match=message):
            call()
